// Keeps a function's several results apart up to its return. The core would join them with shifts and masks.
#pragma once

#include "stack_pointers.hh"

namespace reswarm {

// The lowest byte of a member, as `SUBPIECE` counts.
inline g::uintb significance(const g::Funcdata &data, const g::TypeStruct &whole, const g::TypeField &member) {
  bool isBig = data.getArch()->getDefaultDataSpace()->isBigEndian();
  return isBig ? whole.getSize() - member.offset - member.type->getSize() : member.offset;
}

inline const g::TypeStruct *severalResults(const Context &context, const g::Funcdata &data) {
  const auto *type = dynamic_cast<const g::TypeStruct *>(data.getFuncProto().getOutputType());
  return context.callee(data.getAddress())->declared ? nullptr : type;
}

inline int separateResults(const Context &context, g::Funcdata &data) {
  const g::TypeStruct *type = severalResults(context, data);
  for (auto it = data.beginOp(g::CPUI_RETURN); type != nullptr && it != data.endOp(g::CPUI_RETURN); ++it) {
    g::PcodeOp *exit = *it;
    if (exit->isDead() || exit->numInput() != 2 || exit->getIn(1)->getSize() != type->getSize())
      continue;
    g::Address storage = exit->getIn(1)->getAddr();
    g::Varnode *whole = insertOp(data, exit, g::CPUI_COPY, type->getSize(), {data.newVarnode(type->getSize(), storage)});
    vector<g::Varnode *> operands = {data.newConstant(4, context.numberOf(RESULTS))};
    for (auto member = type->beginField(); member != type->endField(); ++member)
      operands.push_back(insertOp(data, exit, g::CPUI_SUBPIECE, member->type->getSize(), {whole, data.newConstant(4, significance(data, *type, *member))}));
    g::PcodeOp *op = data.newOp(static_cast<g::int4>(operands.size()), exit->getAddr());
    data.opSetOpcode(op, g::CPUI_CALLOTHER);
    data.opSetAllInput(op, operands);
    data.opInsertBefore(op, exit);
    g::Varnode *old = exit->getIn(1);
    data.opSetInput(exit, data.newUniqueOut(type->getSize(), op), 1);
    data.deleteVarnode(old);
  }
  return 0;
}

// Those that are all the results of one call are that call's value again.
inline int rejoinResults(const Context &context, g::Funcdata &data) {
  const g::TypeStruct *type = severalResults(context, data);
  int changes = 0;
  for (auto it = data.beginOp(g::CPUI_RETURN); type != nullptr && it != data.endOp(g::CPUI_RETURN); ++it) {
    g::PcodeOp *op = (*it)->isDead() || (*it)->numInput() != 2 ? nullptr : (*it)->getIn(1)->getDef();
    if (op == nullptr || op->code() != g::CPUI_CALLOTHER || op->getIn(0)->getOffset() != context.numberOf(RESULTS))
      continue;
    g::Varnode *whole = nullptr;
    g::int4 slot = 1;
    for (auto member = type->beginField(); member != type->endField(); ++member, ++slot) {
      g::PcodeOp *part = op->getIn(slot)->getDef();
      if (part == nullptr || part->code() != g::CPUI_SUBPIECE || part->getIn(1)->getOffset() != significance(data, *type, *member) ||
          (whole != nullptr && part->getIn(0) != whole))
        break;
      whole = part->getIn(0);
    }
    if (slot == op->numInput() && whole->getSize() == type->getSize() && whole->isWritten() && whole->getDef()->isCall()) {
      data.opSetAllInput(op, {whole});
      data.opSetOpcode(op, g::CPUI_COPY);
      ++changes;
    }
  }
  return changes;
}

} // namespace reswarm
