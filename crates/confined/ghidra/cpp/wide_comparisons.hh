// A 32-bit processor compares eight bytes by subtracting the low halves, and then the high halves with the
// borrow. This computes the second instruction's flags from the whole values, so that the core sees one
// comparison.
#pragma once

#include "lean.hh"

namespace reswarm {

inline g::PcodeOp *definitionBehindCopies(g::Varnode *value) {
  while (value->isWritten() && value->getDef()->code() == g::CPUI_COPY)
    value = value->getDef()->getIn(0);
  return value->getDef();
}

// The low halves, if the flag says that the first is less than the second. ARM's says the opposite.
inline std::pair<g::Varnode *, g::Varnode *> borrowingHalves(g::Varnode *flag) {
  g::PcodeOp *op = definitionBehindCopies(flag);
  if (op != nullptr && op->code() == g::CPUI_INT_LESS)
    return {op->getIn(0), op->getIn(1)};
  op = op != nullptr && op->code() == g::CPUI_BOOL_NEGATE ? definitionBehindCopies(op->getIn(0)) : nullptr;
  if (op != nullptr && op->code() == g::CPUI_INT_LESSEQUAL)
    return {op->getIn(1), op->getIn(0)};
  return {};
}

inline int joinComparison(g::Funcdata &data, g::PcodeOp &borrow) {
  auto [lowLeft, lowRight] = borrowingHalves(borrow.getIn(0));
  g::PcodeOp *high = nullptr;
  for (g::PcodeOp *user : borrow.getOut()->descend)
    if ((user->code() == g::CPUI_INT_SBORROW || user->code() == g::CPUI_INT_LESS) &&
        user->getAddr() == borrow.getAddr())
      high = definitionBehindCopies(user->getIn(0));
  if (lowLeft == nullptr || lowLeft->getSize() != 4 || high == nullptr || high->code() != g::CPUI_INT_SUB ||
      high->getAddr() != borrow.getAddr())
    return 0;
  vector<g::PcodeOp *> flags;
  for (auto it = data.beginOp(borrow.getAddr()); it != data.endOp(borrow.getAddr()); ++it) {
    g::PcodeOp *op = it->second;
    auto joins = [&](g::OpCode code) {
      const g::PcodeOp *step = definitionBehindCopies(op->getIn(1));
      return step != nullptr && step->code() == code && step->getIn(1) == borrow.getOut();
    };
    if (!op->isDead() && ((op->code() == g::CPUI_BOOL_XOR && joins(g::CPUI_INT_SBORROW)) ||
                          (op->code() == g::CPUI_BOOL_OR && joins(g::CPUI_INT_LESS)) ||
                          (op->code() == g::CPUI_INT_SLESS && op->getIn(1)->constantMatch(0))))
      flags.push_back(op);
  }
  if (flags.empty())
    return 0;
  g::Varnode *left = insertOp(data, high, g::CPUI_PIECE, 8, {high->getIn(0), lowLeft});
  g::Varnode *right = insertOp(data, high, g::CPUI_PIECE, 8, {high->getIn(1), lowRight});
  for (g::PcodeOp *op : flags) {
    if (op->code() == g::CPUI_INT_SLESS) {
      data.opSetAllInput(op, {insertOp(data, op, g::CPUI_INT_SUB, 8, {left, right}), data.newConstant(8, 0)});
    } else {
      data.opSetOpcode(op, op->code() == g::CPUI_BOOL_XOR ? g::CPUI_INT_SBORROW : g::CPUI_INT_LESS);
      data.opSetAllInput(op, {left, right});
    }
  }
  return 1;
}

// It must run before any rule, while each instruction still has all of its own operations.
inline int joinComparisons(const Context &context, g::Funcdata &data) {
  if (data.getHeritagePass() != 1 || wordOf(data) != 4 || context.isSmall)
    return 0;
  vector<g::PcodeOp *> borrows;
  for (auto it = data.beginOpAlive(); it != data.endOpAlive(); ++it)
    if ((*it)->code() == g::CPUI_INT_ZEXT && (*it)->getIn(0)->getSize() == 1 &&
        (*it)->getOut()->getSize() == 4)
      borrows.push_back(*it);
  for (g::PcodeOp *borrow : borrows)
    joinComparison(data, *borrow);
  return 0;
}

} // namespace reswarm
