// Copies a decompiled function's p-code out of the core.
#pragma once

#include "expressions.hh"

namespace reswarm {

class PcodeWriter {
public:
  PcodeWriter(TypeTable &types, const VariableNumbers &variables, Output &output)
      : types(types), variables(variables), output(output) {}

  void write(const g::Funcdata &data) {
    for (const g::FlowBlock *block : data.getBasicBlocks().getList())
      for (const g::PcodeOp *op : static_cast<const g::BlockBasic *>(block)->op)
        write(*op, block->getIndex());
  }

private:
  TypeTable &types;
  const VariableNumbers &variables;
  Output &output;
  std::unordered_map<const g::Varnode *, uint32_t> numbers;

  void write(const g::PcodeOp &op, g::int4 block) {
    Operation written{
        op.getAddr().getOffset(), static_cast<uint32_t>(block), static_cast<uint8_t>(op.code()), -1, {}};
    if (op.getOut() != nullptr)
      written.output = static_cast<int32_t>(number(*op.getOut()));
    bool skipsFirst = op.code() == g::CPUI_LOAD || op.code() == g::CPUI_STORE || op.code() == g::CPUI_RETURN;
    for (g::int4 slot = skipsFirst ? 1 : 0; slot < (op.code() == g::CPUI_INDIRECT ? 1 : op.numInput());
         ++slot)
      written.inputs.push_back(number(*op.getIn(slot)));
    output.operations.push_back(std::move(written));
  }

  uint32_t number(const g::Varnode &value) {
    auto [known, isNew] = numbers.emplace(&value, output.values.size());
    if (!isNew)
      return known->second;
    Datum datum{static_cast<uint32_t>(value.getSize()),
                value.isConstant() || value.isAnnotation(),
                value.getOffset(),
                -1,
                value.isInput(),
                -1,
                value.getSpace()->getType() == g::IPTR_SPACEBASE,
                value.isPersist() &&
                    value.getSpace() == value.getSpace()->getManager()->getDefaultDataSpace(),
                value.isInput() && value.isSpacebase()};
    if (datum.on_stack) {
      auto topBit = static_cast<g::int4>(8 * value.getSpace()->getAddrSize() - 1);
      datum.constant = static_cast<uint64_t>(g::sign_extend(static_cast<g::intb>(value.getOffset()), topBit));
    }
    if (value.getSpace()->getType() == g::IPTR_FSPEC) {
      datum.constant = g::FuncCallSpecs::getFspecFromConst(value.getAddr())->getEntryAddress().getOffset();
    } else if (!value.isAnnotation()) {
      auto variable = variables.find(value.getHigh()->getSymbol());
      datum.variable = variable != variables.end() ? static_cast<int32_t>(variable->second) : -1;
      datum.ty = types.indexOf(value.getHigh()->getType());
    }
    output.values.push_back(datum);
    return known->second;
  }
};

} // namespace reswarm
