// Raw p-code in the form that the emulator reads.
#pragma once

#include "context.hh"

namespace reswarm {

class StepWriter : public g::PcodeEmit {
public:
  StepWriter(const g::Architecture &arch, Exact &to) : arch(arch), to(to) {}

  static Varnode varnode(const g::Translate &sleigh, const g::VarnodeData *data) {
    if (data == nullptr)
      return {Space::None, 0, 0};
    return {space(sleigh, data->space), data->offset, data->size};
  }

  void dump(const g::Address & /*address*/, g::OpCode code, g::VarnodeData *out, g::VarnodeData *in,
            g::int4 count) override {
    Step step{static_cast<uint8_t>(code), varnode(*arch.translate, out), {}, {}};
    for (g::int4 index = 0; index < count; ++index)
      step.inputs.push_back(varnode(*arch.translate, in + index));
    if (code == g::CPUI_LOAD || code == g::CPUI_STORE)
      step.inputs[0] = {space(*arch.translate, in->getSpaceFromConst()), 0, 0};
    if (code == g::CPUI_CALLOTHER)
      step.name = arch.userops.getOp(static_cast<g::uint4>(in->offset))->getName();
    to.operations.push_back(std::move(step));
  }

private:
  const g::Architecture &arch;
  Exact &to;

  static Space space(const g::Translate &sleigh, const g::AddrSpace *space) {
    if (space == sleigh.getConstantSpace())
      return Space::Constant;
    if (space == sleigh.getUniqueSpace())
      return Space::Unique;
    if (space == sleigh.getDefaultDataSpace() || space == sleigh.getDefaultCodeSpace())
      return Space::Memory;
    return space->getName() == "register" ? Space::Register : Space::None;
  }
};

} // namespace reswarm
