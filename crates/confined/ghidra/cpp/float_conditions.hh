// Processors give the outcome of comparing two floats as flags, each of which is set for some of "less",
// "equal", "greater" and "unordered". The core makes C of those by assuming that there are no NaNs. This rule
// instead works out for which outcomes a condition holds, and writes the one comparison that holds for just
// those.
#pragma once

#include <optional>

#include "lean.hh"

namespace reswarm {

class FloatConditions : public g::Rule {
public:
  FloatConditions() : Rule("analysis", 0, "floatconditions") {}
  Rule *clone(const g::ActionGroupList & /*groups*/) const override { return new FloatConditions(); }

  void getOpList(vector<g::uint4> &codes) const override {
    codes = {g::CPUI_BOOL_AND, g::CPUI_BOOL_OR,   g::CPUI_BOOL_XOR,     g::CPUI_INT_AND,
             g::CPUI_INT_OR,   g::CPUI_INT_EQUAL, g::CPUI_INT_NOTEQUAL, g::CPUI_FLOAT_NAN};
  }

  g::int4 applyOp(g::PcodeOp *op, g::Funcdata &data) override {
    if (op->code() == g::CPUI_FLOAT_NAN) {
      if (mayBeNan(*op->getIn(0)))
        return 0;
      data.opSetOpcode(op, g::CPUI_COPY);
      data.opSetInput(op, data.newConstant(1, 0), 0);
      return 1;
    }
    const g::PcodeOp *comparison = op->getIn(0)->getSize() == 1 ? findComparison(*op, MAX_DEPTH) : nullptr;
    if (comparison == nullptr)
      return 0;
    a = const_cast<g::Varnode *>(comparison->getIn(0));
    b = const_cast<g::Varnode *>(comparison->getIn(1));
    leaves = 0;
    std::optional<unsigned> holds =
        a->isHeritageKnown() && b->isHeritageKnown() ? outcomes(*op->getOut(), MAX_DEPTH) : std::nullopt;
    unsigned possible = (mayBeNan(*a) ? FIRST_NAN : 0) | (mayBeNan(*b) ? SECOND_NAN : 0);
    if (!holds || isNan(*a) || isNan(*b) || ((*holds & possible) != 0 && (*holds & possible) != possible))
      return 0;
    bool isNegated = (*holds & possible) != 0;
    return rewrite(*op, data, (isNegated ? ~*holds : *holds) & ORDERED, isNegated);
  }

private:
  static constexpr unsigned LESS = 1, EQUAL = 2, GREATER = 4, FIRST_NAN = 8, SECOND_NAN = 16;
  static constexpr unsigned ORDERED = 7, ALL = 31;
  static constexpr int MAX_DEPTH = 6;

  g::Varnode *a = nullptr, *b = nullptr;
  int leaves = 0;

  static bool isComparison(g::OpCode code) {
    return code >= g::CPUI_FLOAT_EQUAL && code <= g::CPUI_FLOAT_LESSEQUAL;
  }

  static bool isLogic(const g::PcodeOp &op) {
    g::OpCode code = op.code();
    return op.getIn(0)->getSize() == 1 &&
           ((code >= g::CPUI_BOOL_NEGATE && code <= g::CPUI_BOOL_OR) || code == g::CPUI_INT_AND ||
            code == g::CPUI_INT_OR || code == g::CPUI_INT_EQUAL || code == g::CPUI_INT_NOTEQUAL);
  }

  static const g::PcodeOp *findComparison(const g::PcodeOp &op, int depth) {
    if (isComparison(op.code()))
      return &op;
    for (g::int4 slot = 0; depth > 0 && slot < op.numInput() && isLogic(op); ++slot)
      if (const g::PcodeOp *source = op.getIn(slot)->getDef())
        if (const g::PcodeOp *found = findComparison(*source, depth - 1))
          return found;
    return nullptr;
  }

  static bool isNan(const g::Varnode &value) {
    const g::FloatFormat *format = value.getSpace()->getTrans()->getFloatFormat(value.getSize());
    return value.isConstant() && (format == nullptr || format->opNan(value.getOffset()) != 0);
  }

  static bool mayBeNan(const g::Varnode &value) {
    const g::PcodeOp *op = value.getDef();
    if (op == nullptr)
      return !value.isConstant() || isNan(value);
    return op->code() == g::CPUI_FLOAT_FLOAT2FLOAT ? mayBeNan(*op->getIn(0))
                                                   : op->code() != g::CPUI_FLOAT_INT2FLOAT;
  }

  // An x86 instruction's p-code loads its operand again for each flag, and x87's converts it again.
  static bool isSame(const g::Varnode *one, const g::Varnode *other) {
    if (one == other || one->isConstant())
      return one == other || (other->isConstant() && one->getOffset() == other->getOffset());
    const g::PcodeOp *first = one->getDef(), *second = other->getDef();
    if (first == nullptr || second == nullptr || first->code() != second->code() ||
        first->getAddr() != second->getAddr())
      return false;
    g::int4 last = first->numInput() - 1;
    return (first->code() == g::CPUI_LOAD || first->code() == g::CPUI_FLOAT_FLOAT2FLOAT) &&
           isSame(first->getIn(last), second->getIn(last));
  }

  std::optional<unsigned> ofComparison(const g::PcodeOp &op) {
    bool isStraight = isSame(op.getIn(0), a) && isSame(op.getIn(1), b);
    if (!isStraight && !(isSame(op.getIn(0), b) && isSame(op.getIn(1), a)))
      return std::nullopt;
    ++leaves;
    if (op.code() == g::CPUI_FLOAT_EQUAL || op.code() == g::CPUI_FLOAT_NOTEQUAL)
      return op.code() == g::CPUI_FLOAT_EQUAL ? EQUAL : ALL ^ EQUAL;
    return (isStraight ? LESS : GREATER) | (op.code() == g::CPUI_FLOAT_LESSEQUAL ? EQUAL : 0);
  }

  // Those for which the value is true, if it depends on nothing else.
  std::optional<unsigned> outcomes(const g::Varnode &value, int depth) {
    if (value.isConstant())
      return value.getOffset() > 1 ? std::nullopt : std::optional(value.getOffset() != 0 ? ALL : 0);
    const g::PcodeOp *op = value.getDef();
    if (op == nullptr)
      return std::nullopt;
    if (isComparison(op->code()))
      return ofComparison(*op);
    if (op->code() == g::CPUI_FLOAT_NAN) {
      unsigned which = (isSame(op->getIn(0), a) ? FIRST_NAN : 0) | (isSame(op->getIn(0), b) ? SECOND_NAN : 0);
      // It counts for two, so that a condition with one is always written anew.
      leaves += 2;
      return which != 0 ? std::optional(which) : std::nullopt;
    }
    auto left = depth > 0 && isLogic(*op) ? outcomes(*op->getIn(0), depth - 1) : std::nullopt;
    if (!left || op->code() == g::CPUI_BOOL_NEGATE)
      return left ? std::optional(ALL ^ *left) : std::nullopt;
    auto right = outcomes(*op->getIn(1), depth - 1);
    if (!right)
      return std::nullopt;
    switch (op->code()) {
    case g::CPUI_BOOL_AND:
    case g::CPUI_INT_AND:
      return *left & *right;
    case g::CPUI_BOOL_OR:
    case g::CPUI_INT_OR:
      return *left | *right;
    default:
      return *left ^ *right ^ (op->code() == g::CPUI_INT_EQUAL ? ALL : 0);
    }
  }

  g::int4 rewrite(g::PcodeOp &op, g::Funcdata &data, unsigned ordered, bool isNegated) const {
    // These two take more than one comparison.
    if (ordered == ORDERED || (ordered == (LESS | GREATER) && leaves <= 2))
      return 0;
    auto compare = [&](g::OpCode code, g::Varnode *left, g::Varnode *right) {
      return insertOp(data, &op, code, 1, {left, right});
    };
    g::Varnode *test = nullptr;
    if (ordered == 0)
      test = data.newConstant(1, 0);
    else if (ordered == EQUAL)
      test = compare(g::CPUI_FLOAT_EQUAL, a, b);
    else if (ordered == (LESS | GREATER))
      test = compare(g::CPUI_BOOL_OR, compare(g::CPUI_FLOAT_LESS, a, b), compare(g::CPUI_FLOAT_LESS, b, a));
    else
      test = compare((ordered & EQUAL) != 0 ? g::CPUI_FLOAT_LESSEQUAL : g::CPUI_FLOAT_LESS,
                     (ordered & LESS) != 0 ? a : b, (ordered & LESS) != 0 ? b : a);
    data.opSetOpcode(&op, isNegated ? g::CPUI_BOOL_NEGATE : g::CPUI_COPY);
    data.opSetAllInput(&op, {test});
    return 1;
  }
};

} // namespace reswarm
