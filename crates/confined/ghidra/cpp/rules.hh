// Stands in for those of the core's rules that change what a function computes.
#pragma once

#include "blockaction.hh"
#include "lean.hh"
#include "subflow.hh"

namespace reswarm {

// What a value is the negative of, if anything.
inline const g::Varnode *negated(const g::Varnode &value) {
  const g::PcodeOp *op = value.getDef();
  bool isNegative = op != nullptr && op->code() == g::CPUI_INT_MULT &&
                    op->getIn(1)->constantMatch(g::calc_mask(value.getSize()));
  return isNegative ? op->getIn(0) : nullptr;
}

// It takes `-x < 0` for `0 < x`, but the lowest number is its own negative.
class NegativesWrap : public g::RuleSLess2Zero {
public:
  using RuleSLess2Zero::RuleSLess2Zero;

  g::int4 applyOp(g::PcodeOp *op, g::Funcdata &data) override {
    const g::Varnode *negative = op->getIn(op->getIn(0)->isConstant() ? 1 : 0);
    const g::Varnode *value = negated(*negative);
    bool mayBeLowest = value != nullptr &&
                       (value->getSize() > 8 || g::signbit_negative(value->getNZMask(), value->getSize()));
    return !mayBeLowest || onlyChoosesSign(*op, *negative) ? RuleSLess2Zero::applyOp(op, data) : 0;
  }

private:
  // As `abs` does. Either choice then gives the lowest number.
  static bool onlyChoosesSign(const g::PcodeOp &test, const g::Varnode &negative) {
    const g::PcodeOp *branch = test.getOut()->loneDescend();
    if (branch == nullptr || branch->code() != g::CPUI_CBRANCH || branch->getParent()->sizeOut() != 2)
      return false;
    auto end = [&](g::int4 edge) {
      auto *block = static_cast<const g::BlockBasic *>(branch->getParent()->getOut(edge));
      auto isIdle = [](const g::PcodeOp *op) {
        return op->code() == g::CPUI_COPY && !op->getOut()->isAddrTied();
      };
      bool isPassed = block->sizeIn() == 1 && block->sizeOut() == 1 &&
                      std::all_of(block->op.begin(), block->op.end(), isIdle);
      return isPassed ? static_cast<const g::BlockBasic *>(block->getOut(0)) : block;
    };
    auto isEither = [&](const g::Varnode *value) { return value == &negative || value == negated(negative); };
    auto isHarmless = [&](const g::PcodeOp *op) {
      return op->code() != g::CPUI_MULTIEQUAL || std::all_of(op->inrefs.begin(), op->inrefs.end(), isEither);
    };
    return end(0) == end(1) && std::all_of(end(0)->op.begin(), end(0)->op.end(), isHarmless);
  }
};

// The core holds that `0 - x` never overflows, and drops the branch that Rust takes when it does.
class NegationOverflows : public g::RuleSborrow {
public:
  using RuleSborrow::RuleSborrow;

  g::int4 applyOp(g::PcodeOp *op, g::Funcdata &data) override {
    g::Varnode *flag = op->getOut(), *value = op->getIn(1);
    if (!op->getIn(0)->constantMatch(0) || value->getSize() > 8)
      return RuleSborrow::applyOp(op, data);
    // Compared with the sign, the flag is part of `0 < x`.
    for (auto it = flag->beginDescend(); it != flag->endDescend(); ++it) {
      g::PcodeOp *use = *it;
      if (use->code() == g::CPUI_COPY && !use->getOut()->hasNoDescend() && !use->getOut()->isAddrTied())
        return 0;
      bool isEqual = use->code() == g::CPUI_INT_EQUAL;
      if ((!isEqual && use->code() != g::CPUI_INT_NOTEQUAL && use->code() != g::CPUI_BOOL_XOR) ||
          use->getIn(1)->isConstant() || areBothOverflows(*use))
        continue;
      const g::PcodeOp *sign = use->getIn(1 - use->getSlot(flag))->getDef();
      if (sign == nullptr || sign->code() != g::CPUI_INT_SLESS || !sign->getIn(1)->constantMatch(0) ||
          negated(*sign->getIn(0)) != value)
        return 0;
      g::Varnode *zero = data.newConstant(value->getSize(), 0);
      data.opSetOpcode(use, isEqual ? g::CPUI_INT_SLESSEQUAL : g::CPUI_INT_SLESS);
      data.opSetAllInput(use, {isEqual ? value : zero, isEqual ? zero : value});
      return 1;
    }
    data.opSetOpcode(op, g::CPUI_INT_EQUAL);
    data.opSetInput(op, data.newConstant(value->getSize(), g::uintb{1} << (value->getSize() * 8 - 1)), 0);
    return 1;
  }

private:
  // A subtraction with a borrow has two steps that can overflow.
  static bool areBothOverflows(const g::PcodeOp &op) {
    auto isOne = [&](g::int4 slot) {
      return op.getIn(slot)->isWritten() && op.getIn(slot)->getDef()->code() == g::CPUI_INT_SBORROW;
    };
    return isOne(0) && isOne(1);
  }
};

// It follows a widened value to all that depends on it, to see whether those can be narrow too. If they
// cannot, it starts again from each other widened value among them, in each round. This remembers the long
// searches that failed.
class NarrowsOnce : public g::RuleSubvarZext {
public:
  NarrowsOnce() : RuleSubvarZext("subvar") {}

  void reset(g::Funcdata & /*data*/) override { failed.clear(); }

  g::int4 applyOp(g::PcodeOp *op, g::Funcdata &data) override {
    if (std::exchange(pass, data.getHeritagePass()) != data.getHeritagePass())
      failed.clear();
    g::uintb mask = g::calc_mask(op->getIn(0)->getSize());
    if (failed.count({op->getOut()->getCreateIndex(), mask}) != 0)
      return 0;
    g::SubvariableFlow flow(&data, op->getOut(), mask, op->getIn(0)->isPtrFlow(), false, false);
    if (flow.doTrace()) {
      flow.doReplacement();
      return 1;
    }
    if (flow.varmap.size() > LONG_SEARCH)
      for (const auto &[value, part] : flow.varmap)
        failed.emplace(value->getCreateIndex(), part.mask);
    return 0;
  }

private:
  static constexpr size_t LONG_SEARCH = 100;

  g::int4 pass = 0;
  std::set<std::pair<g::uint4, g::uintb>> failed;
};

// These follow a flag through the wider values that hold it. Where such a value is cut to a byte, they put
// the flag in its place, although the byte's other bits may count too.
template <typename Rule> class NarrowsOnlyFlags : public Rule {
public:
  NarrowsOnlyFlags() : Rule("subvar") {}

  g::int4 applyOp(g::PcodeOp *op, g::Funcdata &data) override {
    g::Varnode *value = op->getIn(0);
    g::uintb bit = op->code() == g::CPUI_INT_AND ? op->getOut()->getConsume() : value->getNZMask();
    if (op->code() == g::CPUI_INT_RIGHT && op->getIn(1)->isConstant() && op->getIn(1)->getOffset() < 8)
      bit &= ~g::uintb{0} << op->getIn(1)->getOffset();
    if (!op->getIn(1)->isConstant() || g::popcount(bit) != 1)
      return Rule::applyOp(op, data);
    g::SubvariableFlow trial(&data, value, bit, false, false, false);
    auto losesBits = [](const g::SubvariableFlow::PatchRecord &patch) {
      const g::Varnode *out = patch.patchOp->getOut();
      return patch.type == patch.copy_patch && (out->getNZMask() & out->getConsume()) > 1;
    };
    bool isSound = trial.doTrace() && std::none_of(trial.patchlist.begin(), trial.patchlist.end(), losesBits);
    return isSound ? Rule::applyOp(op, data) : 0;
  }
};

// It widens a load to all that its pointer is taken to point to, which may be a whole structure, or more
// than there is. Only of a member that is a number is that both safe and better to read.
class WidensOnlyMembers : public g::RuleExpandLoad {
public:
  using RuleExpandLoad::RuleExpandLoad;

  g::int4 applyOp(g::PcodeOp *op, g::Funcdata &data) override {
    const g::Varnode &pointer = *op->getIn(1);
    const auto *type = dynamic_cast<const g::TypePointer *>(pointer.getType());
    bool isMember = pointer.isWritten() && pointer.getDef()->code() == g::CPUI_PTRSUB && type != nullptr;
    g::type_metatype kind = isMember ? type->getPtrTo()->getMetatype() : g::TYPE_VOID;
    return kind == g::TYPE_INT || kind == g::TYPE_UINT ? RuleExpandLoad::applyOp(op, data) : 0;
  }
};

// It holds that a float equals itself, which is how ARM tests for a NaN.
class AllowsForNan : public g::RuleTrivialArith {
public:
  using RuleTrivialArith::RuleTrivialArith;

  g::int4 applyOp(g::PcodeOp *op, g::Funcdata &data) override {
    g::OpCode code = op->code();
    bool holdsOnlyForNumbers =
        code == g::CPUI_FLOAT_EQUAL || code == g::CPUI_FLOAT_NOTEQUAL || code == g::CPUI_FLOAT_LESSEQUAL;
    return holdsOnlyForNumbers ? 0 : RuleTrivialArith::applyOp(op, data);
  }
};

// It writes the upper part of an extension as a shift of what is extended, even if the two differ in size.
class SpreadsSigns : public g::RuleSignForm {
public:
  using RuleSignForm::RuleSignForm;

  g::int4 applyOp(g::PcodeOp *op, g::Funcdata &data) override {
    if (RuleSignForm::applyOp(op, data) == 0)
      return 0;
    g::Varnode *value = op->getIn(0);
    g::int4 size = value->getSize();
    if (size == op->getOut()->getSize())
      return 1;
    g::Varnode *sign =
        insertOp(data, op, g::CPUI_INT_SRIGHT, size, {value, data.newConstant(4, 8 * size - 1)});
    bool isWider = op->getOut()->getSize() > size;
    data.opSetOpcode(op, isWider ? g::CPUI_INT_SEXT : g::CPUI_SUBPIECE);
    isWider ? data.opSetAllInput(op, {sign}) : data.opSetAllInput(op, {sign, data.newConstant(4, 0)});
    return 1;
  }
};

// It moves a mask from a part of a value to the whole, but a constant has only eight bytes.
class MasksOnlyWords : public g::RuleAndCompare {
public:
  using RuleAndCompare::RuleAndCompare;

  g::int4 applyOp(g::PcodeOp *op, g::Funcdata &data) override {
    const g::PcodeOp *mask = op->getIn(0)->getDef();
    const g::PcodeOp *part =
        mask != nullptr && mask->code() == g::CPUI_INT_AND ? mask->getIn(0)->getDef() : nullptr;
    return part != nullptr && part->getIn(0)->getSize() > 8 ? 0 : RuleAndCompare::applyOp(op, data);
  }
};

// The image is not where the program will run, so no part of an address is a constant.
class KeepsAddressesWhole : public g::RuleCollapseConstants {
public:
  explicit KeepsAddressesWhole(const Context &context)
      : RuleCollapseConstants("analysis"), context(context) {}

  g::int4 applyOp(g::PcodeOp *op, g::Funcdata &data) override {
    auto isAddress = [&](g::int4 slot) {
      const g::Varnode &value = *op->getIn(slot);
      return value.isConstant() && value.getSize() == wordOf(data) && context.isAddress(value.getOffset());
    };
    switch (op->code()) {
    case g::CPUI_SUBPIECE:
    case g::CPUI_INT_RIGHT:
    case g::CPUI_INT_ZEXT:
      return isAddress(0) ? 0 : RuleCollapseConstants::applyOp(op, data);
    case g::CPUI_PIECE:
      if (rejoin(op, data))
        return 1;
      return isAddress(0) || isAddress(1) ? 0 : RuleCollapseConstants::applyOp(op, data);
    default:
      return RuleCollapseConstants::applyOp(op, data);
    }
  }

private:
  const Context &context;

  // The core rejoins the halves of a value only if both are taken from the very same constant.
  static bool rejoin(g::PcodeOp *op, g::Funcdata &data) {
    const g::PcodeOp *high = op->getIn(0)->getDef(), *low = op->getIn(1)->getDef();
    if (high == nullptr || low == nullptr || high->code() != g::CPUI_SUBPIECE ||
        low->code() != g::CPUI_SUBPIECE)
      return false;
    const g::Varnode &whole = *low->getIn(0);
    if (!whole.isConstant() || whole.getSize() != op->getOut()->getSize() ||
        !high->getIn(0)->constantMatch(whole.getOffset()) || !low->getIn(1)->constantMatch(0) ||
        !high->getIn(1)->constantMatch(low->getOut()->getSize()))
      return false;
    data.opSetOpcode(op, g::CPUI_COPY);
    data.opSetAllInput(op, {data.newConstant(whole.getSize(), whole.getOffset())});
    return true;
  }
};

// It divides a constant that is added to a pointer by the size of what that points to. A large one is an
// address, which must stay whole, or else a mask, on which the division overflows.
class IndexesOnlyNear : public g::RulePtrArith {
public:
  using RulePtrArith::RulePtrArith;

  g::int4 applyOp(g::PcodeOp *op, g::Funcdata &data) override {
    return hasFarTerm(*op, MAX_DEPTH) ? 0 : RulePtrArith::applyOp(op, data);
  }

private:
  static constexpr g::int4 MAX_DEPTH = 5;
  static constexpr g::intb FAR = 0x100000;

  static bool hasFarTerm(const g::PcodeOp &sum, g::int4 depth) {
    for (g::int4 slot = 0; slot < 2; ++slot) {
      const g::Varnode &term = *sum.getIn(slot);
      const g::PcodeOp *inner = term.getDef();
      g::intb value = g::sign_extend(static_cast<g::intb>(term.getOffset()), term.getSize() * 8 - 1);
      if (term.isConstant() && term.getType()->getMetatype() != g::TYPE_PTR &&
          (value >= FAR || value <= -FAR))
        return true;
      bool isPart =
          inner != nullptr && (inner->code() == g::CPUI_INT_ADD || inner->code() == g::CPUI_INT_MULT);
      if (isPart && depth > 0 && hasFarTerm(*inner, depth - 1))
        return true;
    }
    return false;
  }
};

// A store that covers several members reads better as one for each, if it copies them or sets them to
// constants. The core would also take a computed value apart, and an array byte by byte.
class SplitsPlainStores : public g::RuleSplitStore {
public:
  using RuleSplitStore::RuleSplitStore;

  g::int4 applyOp(g::PcodeOp *op, g::Funcdata &data) override {
    const g::Varnode &value = *op->getIn(2);
    bool isCopy = value.isWritten() && value.getDef()->code() == g::CPUI_LOAD && value.loneDescend() == op;
    bool isPlain =
        value.isConstant() || (isCopy && hasOnlyScalars(op->getIn(2)->getDef(), value.getSize(), data));
    return isPlain && hasOnlyScalars(op, value.getSize(), data) ? RuleSplitStore::applyOp(op, data) : 0;
  }

private:
  static bool hasOnlyScalars(g::PcodeOp *access, g::int4 size, g::Funcdata &data) {
    const g::Datatype *whole = g::SplitDatatype::getValueDatatype(access, size, data.getArch()->types);
    for (g::int8 offset = 0, inner = 0; whole != nullptr && offset < size;) {
      const g::Datatype *part = whole->getSubType(offset, &inner);
      if (part == nullptr || inner != 0 || part->isPieceStructured() || offset + part->getSize() > size)
        return false;
      offset += part->getSize();
    }
    return whole != nullptr;
  }
};

// It turns a choice between 0 and 1 into the condition. If the arms do anything, that only tests it twice.
class MovesOnlyPlainChoices : public g::RuleConditionalMove {
public:
  using RuleConditionalMove::RuleConditionalMove;

  g::int4 applyOp(g::PcodeOp *op, g::Funcdata &data) override {
    auto acts = [](const g::PcodeOp *it) { return it->isCall() || it->code() == g::CPUI_STORE; };
    for (g::int4 slot = 0; op->numInput() == 2 && slot < 2; ++slot) {
      const auto &arm = static_cast<const g::BlockBasic &>(*op->getParent()->getIn(slot));
      bool isConstant =
          op->getIn(0)->isConstant() || op->getIn(1)->isConstant() || isCopiedConstant(*op->getIn(slot));
      if (isConstant && arm.sizeOut() == 1 && std::any_of(arm.beginOp(), arm.endOp(), acts))
        return 0;
    }
    return RuleConditionalMove::applyOp(op, data);
  }

private:
  static bool isCopiedConstant(const g::Varnode &value) {
    return value.isWritten() && value.getDef()->code() == g::CPUI_COPY &&
           value.getDef()->getIn(0)->isConstant();
  }
};

// Joins two blocks that test the same condition and have the same exits. The core also joins two whose exits
// are the other way round, which reverses the meaning of one.
inline int joinEqualBranches(const Context & /*context*/, g::Funcdata &data) {
  const g::BlockGraph &blocks = data.getBasicBlocks();
  g::ConditionalJoin join(data);
  int changes = 0;
  for (g::int4 index = 0; index < blocks.getSize(); ++index) {
    auto *block = static_cast<g::BlockBasic *>(blocks.getBlock(index));
    if (block->sizeOut() != 2)
      continue;
    g::FlowBlock *exit = block->getOut(block->getOut(0)->sizeIn() < block->getOut(1)->sizeIn() ? 0 : 1);
    for (g::int4 edge = 0; edge < exit->sizeIn(); ++edge) {
      auto *twin = static_cast<g::BlockBasic *>(exit->getIn(edge));
      if (twin->sizeOut() == 2 && twin->getOut(0) == block->getOut(0) && join.match(block, twin)) {
        join.execute();
        join.clear();
        ++changes;
        break;
      }
    }
  }
  return changes;
}

} // namespace reswarm
