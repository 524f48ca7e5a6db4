// A small processor adds, subtracts, compares and shifts a wide value a part at a time, and links the parts
// by its carry flag. This computes each later part, and the flags, from the whole values:
//
//   low = a + c;  high = b + d + CARRY(a, c)     becomes     whole = b:a + d:c;  low, high = its parts
//
// It follows the values and not the order of instructions, so it holds wherever the flag has come from.
#pragma once

#include "parts.hh"

#include <map>
#include <optional>

namespace reswarm {

class Carries {
public:
  Carries(g::Funcdata &data, Wholes &wholes) : data(data), wholes(wholes) {}

  void join() {
    for (g::FlowBlock *block : data.getBasicBlocks().getList()) {
      auto &ops = static_cast<g::BlockBasic *>(block)->op;
      for (g::PcodeOp *op : vector<g::PcodeOp *>(ops.begin(), ops.end()))
        if (op->code() == g::CPUI_INT_ADD || op->code() == g::CPUI_INT_SUB)
          extendSum(*op);
        else if (op->code() == g::CPUI_INT_OR)
          extendShift(*op);
    }
  }

private:
  static constexpr g::int4 MAX_BYTES = 8;

  // What has been done so far, and its results from the least significant on.
  struct Chain {
    g::OpCode code;
    g::Varnode *left, *right;
    vector<g::Varnode *> results;
  };

  g::Funcdata &data;
  Wholes &wholes;
  // By the operation that computes the carry.
  std::map<const g::PcodeOp *, Chain> chains;

  static bool isSame(g::Varnode *a, g::Varnode *b) {
    a = origin(a), b = origin(b);
    return a == b || (a->isConstant() && b->constantMatch(a->getOffset())) ||
           (a->isWritten() && b->isWritten() && a->getDef()->code() == g::CPUI_SUBPIECE &&
            g::functionalEquality(a, b));
  }

  // The others of its instruction.
  vector<g::PcodeOp *> siblings(const g::PcodeOp &op) const {
    vector<g::PcodeOp *> all;
    for (auto it = data.beginOp(op.getAddr()); it != data.endOp(op.getAddr()); ++it)
      if (!it->second->isDead() && it->second->getParent() == op.getParent())
        all.push_back(it->second);
    return all;
  }

  // The chain that a carry comes from, which may be only one instruction.
  std::optional<Chain> chainOf(g::Varnode *flag, g::OpCode code) {
    bool isNegated = false;
    g::PcodeOp *op = origin(flag)->getDef();
    for (; op != nullptr && (op->code() == g::CPUI_INT_ZEXT || op->code() == g::CPUI_BOOL_NEGATE);
         op = origin(op->getIn(0))->getDef())
      isNegated ^= op->code() == g::CPUI_BOOL_NEGATE;
    g::OpCode wanted = code == g::CPUI_INT_ADD ? g::CPUI_INT_CARRY
                       : isNegated             ? g::CPUI_INT_LESSEQUAL
                                               : g::CPUI_INT_LESS;
    if (op == nullptr || op->code() != wanted || (isNegated && code == g::CPUI_INT_ADD))
      return std::nullopt;
    if (auto known = chains.find(op); known != chains.end())
      return known->second;
    Chain chain{code, op->getIn(isNegated ? 1 : 0), op->getIn(isNegated ? 0 : 1), {}};
    for (g::PcodeOp *other : siblings(*op))
      if (other->code() == code && isSame(other->getIn(0), chain.left) &&
          isSame(other->getIn(1), chain.right))
        chain.results = {other->getOut()};
    // The 8051 has no comparison with a result, and then only the later parts are replaced.
    if (chain.results.empty())
      chain.results = {nullptr};
    return chain;
  }

  // Has all that comes after `whole` use its part in place of `result`.
  void redirect(g::Varnode *result, g::PcodeOp &after, g::Varnode *whole, g::int4 offset) {
    if (result == nullptr || result->getDef()->getParent() != after.getParent())
      return;
    g::Varnode *part = nullptr;
    vector<g::Varnode *> holders{result};
    for (size_t next = 0; next < holders.size(); ++next)
      for (g::PcodeOp *user :
           vector<g::PcodeOp *>(holders[next]->descend.begin(), holders[next]->descend.end())) {
        bool isNear = user->getParent() == after.getParent() && !user->isMarker();
        bool isLater = !isNear || user->getSeqNum().getOrder() > after.getSeqNum().getOrder();
        bool isMove =
            user->code() == g::CPUI_COPY || user->code() == g::CPUI_PIECE || user->code() == g::CPUI_SUBPIECE;
        if (isLater && origin(holders[next]) == result && !holders[next]->isAddrTied() &&
            user->code() != g::CPUI_INDIRECT) {
          part = part != nullptr ? part
                                 : insertOp(data, &after, g::CPUI_SUBPIECE, result->getSize(),
                                            {whole, data.newConstant(4, offset)});
          data.opSetInput(user, part, user->getSlot(holders[next]));
        } else if (isNear && isMove) {
          holders.push_back(user->getOut());
        }
      }
  }

  void takeApart(const Chain &chain, g::PcodeOp &last, g::Varnode *whole) {
    g::int4 size = last.getOut()->getSize(), offset = 0;
    for (g::Varnode *result : chain.results) {
      if (result == last.getOut())
        become(data, last, g::CPUI_SUBPIECE, {whole, data.newConstant(4, offset)});
      else
        redirect(result, last, whole, offset);
      offset += size;
    }
  }

  // The operations of an instruction that have `high`'s result and the carry as their operands.
  g::PcodeOp *withCarry(g::PcodeOp &high, g::OpCode code) const {
    for (g::PcodeOp *op : siblings(high))
      if (op->code() == code && origin(op->getIn(0)) == high.getOut())
        return op;
    return nullptr;
  }

  // `high` adds or subtracts the operands. Its instruction goes on to do the carry, for what is used of the
  // result and the flags.
  void extendSum(g::PcodeOp &high) {
    bool isSum = high.code() == g::CPUI_INT_ADD;
    g::OpCode carry = isSum ? g::CPUI_INT_CARRY : g::CPUI_INT_LESS,
              overflow = isSum ? g::CPUI_INT_SCARRY : g::CPUI_INT_SBORROW;
    g::PcodeOp *result = withCarry(high, high.code()), *carryStep = withCarry(high, carry),
               *overflowStep = withCarry(high, overflow);
    g::PcodeOp *any = result != nullptr ? result : carryStep != nullptr ? carryStep : overflowStep;
    if (any == nullptr)
      return;
    bool isFirst = origin(any->getIn(1))->constantMatch(0);
    std::optional<Chain> before = chainOf(any->getIn(1), high.code());
    g::int4 size = high.getOut()->getSize();
    if (!isFirst && (!before || before->left->getSize() + size > MAX_BYTES ||
                     before->left->getSize() != size * static_cast<g::int4>(before->results.size())))
      return;
    Chain chain{high.code(), high.getIn(0), high.getIn(1), {}};
    if (!isFirst)
      chain = {high.code(), wholes.make(high, high.getIn(0), before->left),
               wholes.make(high, high.getIn(1), before->right), before->results};
    chain.results.push_back(result != nullptr ? result->getOut() : nullptr);
    g::Varnode *whole = insertOp(data, &high, high.code(), chain.left->getSize(), {chain.left, chain.right});
    for (g::PcodeOp *flag : siblings(high)) {
      auto ends = [&](const g::PcodeOp *step) {
        return step != nullptr && origin(flag->getIn(1)) == step->getOut() &&
               isSame(const_cast<g::Varnode *>(step->getIn(1)), any->getIn(1));
      };
      g::PcodeOp *test =
          flag->code() == g::CPUI_BOOL_AND ? definition(flag->getIn(0), g::CPUI_INT_EQUAL) : nullptr;
      if (flag->code() == g::CPUI_BOOL_OR && ends(carryStep)) {
        become(data, *flag, carry, {chain.left, chain.right});
        chains.emplace(flag, chain);
      } else if (flag->code() == g::CPUI_BOOL_XOR && ends(overflowStep)) {
        become(data, *flag, overflow, {chain.left, chain.right});
      } else if (flag->code() == g::CPUI_INT_SLESS && result != nullptr && flag->getIn(1)->constantMatch(0) &&
                 origin(flag->getIn(0)) == result->getOut()) {
        become(data, *flag, g::CPUI_INT_SLESS, {whole, data.newConstant(whole->getSize(), 0)});
      } else if (test != nullptr && before && !isSum && isSame(test->getIn(0), before->left) &&
                 isSame(test->getIn(1), before->right)) {
        become(data, *flag, g::CPUI_INT_EQUAL, {chain.left, chain.right});
      }
    }
    if (result != nullptr && !isFirst)
      takeApart(chain, *result, whole);
  }

  // The operand of a flag that is `(operand & 1) != 0`.
  static g::Varnode *lowestBitOf(const g::PcodeOp *flag) {
    g::PcodeOp *mask =
        flag != nullptr && flag->code() == g::CPUI_INT_NOTEQUAL && flag->getIn(1)->constantMatch(0)
            ? definition(const_cast<g::Varnode *>(flag->getIn(0)), g::CPUI_INT_AND)
            : nullptr;
    return mask != nullptr && mask->getIn(1)->constantMatch(1) ? mask->getIn(0) : nullptr;
  }

  static bool halves(const g::PcodeOp *op) {
    return op != nullptr && (op->code() == g::CPUI_INT_RIGHT || op->code() == g::CPUI_INT_SRIGHT) &&
           op->getIn(1)->constantMatch(1);
  }

  // A shift to the right starts at the top: `op` is `low >> 1 | carry << 7`.
  void extendShift(g::PcodeOp &op) {
    g::PcodeOp *low = definition(op.getIn(0), g::CPUI_INT_RIGHT),
               *top = definition(op.getIn(1), g::CPUI_INT_LEFT);
    g::int4 size = op.getOut()->getSize();
    if (!halves(low) || top == nullptr || !top->getIn(1)->constantMatch(8 * size - 1))
      return;
    g::PcodeOp *widened = definition(top->getIn(0), g::CPUI_INT_ZEXT);
    g::PcodeOp *flag = origin(widened != nullptr ? widened->getIn(0) : top->getIn(0))->getDef();
    g::Varnode *high = lowestBitOf(flag);
    if (high == nullptr)
      return;
    Chain chain{g::CPUI_INT_RIGHT, high, nullptr, {nullptr}};
    if (auto known = chains.find(flag); known != chains.end())
      chain = known->second;
    else
      for (g::PcodeOp *other : siblings(*flag))
        if (halves(other) && isSame(other->getIn(0), high))
          chain = {other->code(), high, nullptr, {other->getOut()}};
    if (chain.left->getSize() + size > MAX_BYTES ||
        chain.left->getSize() != size * static_cast<g::int4>(chain.results.size()))
      return;
    g::Varnode *operand = low->getIn(0);
    chain.left = wholes.make(op, chain.left, operand);
    chain.results.insert(chain.results.begin(), op.getOut());
    for (g::PcodeOp *other : siblings(op))
      if (g::Varnode *tested = lowestBitOf(other); tested != nullptr && isSame(tested, operand))
        chains.emplace(other, chain);
    takeApart(chain, op,
              insertOp(data, &op, chain.code, chain.left->getSize(), {chain.left, data.newConstant(4, 1)}));
  }
};

// It must run before any rule, while each instruction still has all of its own operations.
inline int joinCarries(const Context &context, g::Funcdata &data) {
  if (data.getHeritagePass() != 1 || !context.isSmall)
    return 0;
  Wholes wholes(data);
  g::int4 unit = context.partSize;
  wholes.splitMerges(unit);
  Carries(data, wholes).join();
  wholes.findUses(unit);
  wholes.join();
  return 0;
}

} // namespace reswarm
