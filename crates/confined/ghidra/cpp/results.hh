// Keeps a function's several results apart up to its return. The core would join them with shifts and masks.
#pragma once

#include "stack_pointers.hh"

namespace reswarm {

// The lowest byte of a member, as `SUBPIECE` counts.
inline g::uintb significance(const g::Funcdata &data, const g::TypeStruct &whole,
                             const g::TypeField &member) {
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
    g::Varnode *whole =
        insertOp(data, exit, g::CPUI_COPY, type->getSize(), {data.newVarnode(type->getSize(), storage)});
    vector<g::Varnode *> operands = {data.newConstant(4, context.numberOf(RESULTS))};
    for (auto member = type->beginField(); member != type->endField(); ++member)
      operands.push_back(insertOp(data, exit, g::CPUI_SUBPIECE, member->type->getSize(),
                                  {whole, data.newConstant(4, significance(data, *type, *member))}));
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
    if (op == nullptr || op->code() != g::CPUI_CALLOTHER ||
        op->getIn(0)->getOffset() != context.numberOf(RESULTS))
      continue;
    g::Varnode *whole = nullptr;
    g::int4 slot = 1;
    for (auto member = type->beginField(); member != type->endField(); ++member, ++slot) {
      g::PcodeOp *part = op->getIn(slot)->getDef();
      if (part == nullptr || part->code() != g::CPUI_SUBPIECE ||
          part->getIn(1)->getOffset() != significance(data, *type, *member) ||
          (whole != nullptr && part->getIn(0) != whole))
        break;
      whole = part->getIn(0);
    }
    if (slot == op->numInput() && whole->getSize() == type->getSize() && whole->isWritten() &&
        whole->getDef()->isCall()) {
      data.opSetAllInput(op, {whole});
      data.opSetOpcode(op, g::CPUI_COPY);
      ++changes;
    }
  }
  return changes;
}

// Results in neighbouring registers are put together in pieces that need not end where a result does.
class SplitsWideJoins : public g::Rule {
public:
  SplitsWideJoins() : Rule("analysis", 0, "splitswidejoins") {}
  Rule *clone(const g::ActionGroupList & /*groups*/) const override { return new SplitsWideJoins(); }
  void getOpList(vector<g::uint4> &codes) const override { codes.push_back(g::CPUI_SUBPIECE); }

  g::int4 applyOp(g::PcodeOp *op, g::Funcdata &data) override {
    g::PcodeOp *join = op->getIn(0)->getDef();
    if (join == nullptr || join->code() != g::CPUI_PIECE || op->getIn(0)->getSize() <= 8 ||
        op->getOut()->getSize() > 8)
      return 0;
    g::Varnode *high = join->getIn(0), *low = join->getIn(1);
    g::uintb dropped = op->getIn(1)->getOffset();
    g::int4 below = low->getSize() - static_cast<g::int4>(dropped), above = op->getOut()->getSize() - below;
    if (below <= 0 || above <= 0 || high->isFree() || low->isFree())
      return 0;
    high = insertOp(data, op, g::CPUI_SUBPIECE, above, {high, data.newConstant(4, 0)});
    low = insertOp(data, op, g::CPUI_SUBPIECE, below, {low, data.newConstant(4, dropped)});
    data.opSetOpcode(op, g::CPUI_PIECE);
    data.opSetAllInput(op, {high, low});
    return 1;
  }
};

} // namespace reswarm
