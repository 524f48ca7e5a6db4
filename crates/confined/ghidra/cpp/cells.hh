// Raw p-code in the form that analysis reads.
#pragma once

#include "context.hh"

namespace reswarm {

class CellWriter : public g::PcodeEmit {
public:
  CellWriter(const Context &context, const g::Translate &sleigh, rust::Vec<PcodeOp> &ops)
      : context(context), sleigh(sleigh), ops(ops) {}

  void dump(const g::Address & /*address*/, g::OpCode code, g::VarnodeData *out, g::VarnodeData *in,
            g::int4 count) override {
    PcodeOp op{static_cast<uint8_t>(code), cell(out), {}, {}};
    if (code == g::CPUI_LOAD || code == g::CPUI_STORE) {
      // Some descriptions index their own registers as if they were memory.
      if (in->getSpaceFromConst() != sleigh.getDefaultDataSpace())
        op.code = g::CPUI_CALLOTHER;
      ++in;
      --count;
    } else if (code == g::CPUI_CALLOTHER) {
      ++in;
      --count;
    }
    op.a = cell(count > 0 ? in : nullptr);
    op.b = cell(count > 1 ? in + 1 : nullptr);
    ops.push_back(op);
  }

private:
  const Context &context;
  const g::Translate &sleigh;
  rust::Vec<PcodeOp> &ops;

  Cell cell(const g::VarnodeData *data) const {
    if (data == nullptr)
      return {CellKind::None, 0, 0};
    auto size = static_cast<uint8_t>(std::min(data->size, 64U));
    if (data->space == sleigh.getConstantSpace())
      return {CellKind::Constant, size, data->offset};
    if (data->space == sleigh.getUniqueSpace())
      return {CellKind::Temporary, size, data->offset};
    if (data->space == sleigh.getDefaultDataSpace() || data->space == sleigh.getDefaultCodeSpace())
      return {CellKind::Memory, size, data->offset};
    for (size_t number = 0; number < context.registers.size(); ++number) {
      const g::VarnodeData &whole = context.registers[number];
      if (whole.space == data->space && data->offset < whole.offset + whole.size &&
          whole.offset < data->offset + data->size)
        return {context.registerPart(number, data->size).offset == data->offset ? CellKind::Register
                                                                                : CellKind::Part,
                size, number};
    }
    return {CellKind::Other, size, data->offset};
  }
};

} // namespace reswarm
