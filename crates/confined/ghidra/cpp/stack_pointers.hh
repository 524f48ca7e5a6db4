// Helps the core with addresses on the stack.
#pragma once

#include "lean.hh"

namespace reswarm {

// How far a pointer is stepped down at a time, if it is: in a loop, or by an index. Zero if it is not.
inline g::uintb downwardStep(const g::Varnode &pointer) {
  auto negated = [](const g::Varnode &number) {
    bool isNegative = number.isConstant() && g::signbit_negative(number.getOffset(), number.getSize());
    return isNegative ? -number.getOffset() & g::calc_mask(number.getSize()) : 0;
  };
  for (const g::PcodeOp *join : pointer.descend)
    for (g::int4 slot = 0; join->code() == g::CPUI_MULTIEQUAL && slot < join->numInput(); ++slot)
      if (const g::PcodeOp *step = join->getIn(slot)->getDef();
          step != nullptr && step->code() == g::CPUI_INT_ADD && step->getIn(0) == join->getOut())
        return negated(*step->getIn(1));
  vector<const g::Varnode *> terms = {&pointer};
  for (size_t next = 0; next < terms.size() && next < 16; ++next) {
    const g::PcodeOp *op = terms[next]->getDef();
    if (op != nullptr && op->code() == g::CPUI_INT_MULT && negated(*op->getIn(1)) != 0)
      return negated(*op->getIn(1));
    if (op != nullptr && op->code() == g::CPUI_INT_ADD)
      terms.insert(terms.end(), {op->getIn(0), op->getIn(1)});
  }
  return 0;
}

// The core takes a store of the entry's stack pointer for the saving of a register, and drops the whole
// object that holds it. On AArch64 that is where a `va_list` points, or the end of the frame's last array.
// Processors that do save it, as PowerPC does, have another name for it.
template <bool isSaved> int setWhetherStackPointerIsSaved(const Context &context, g::Funcdata &data) {
  g::Varnode *base = data.findSpacebaseInput(data.getArch()->getStackSpace());
  if (base != nullptr && context.family != Family::Sparc &&
      data.getArch()->translate->getRegisterName(base->getSpace(), base->getOffset(), 8) == "sp" &&
      base->getSize() == 8)
    base->flags = isSaved ? base->flags | g::Varnode::unaffected : base->flags & ~g::Varnode::unaffected;
  return 0;
}

// The core holds that a pointer reaches only upwards, and drops stores below the lowest. But code that fills
// a buffer from its end takes only the end's address. This takes that of its start too.
//
// Likewise it keeps the start of the lowest array, which the core may come to index from a later element.
inline int reachDownwards(const Context &context, g::Funcdata &data) {
  g::AddrSpace *stack = data.getArch()->getStackSpace();
  g::Varnode *base = data.getHeritagePass() == 1 ? data.findSpacebaseInput(stack) : nullptr;
  if (base == nullptr)
    return 0;
  g::AliasChecker aliases;
  aliases.gather(&data, stack, false);
  g::intb lowest = 0;
  g::uintb step = 0;
  bool isIndexed = false;
  for (size_t index = 0; index < aliases.getAlias().size(); ++index) {
    g::intb offset = signedOffset(stack, aliases.getAlias()[index]);
    if (offset <= lowest)
      step = std::max(offset < lowest ? 0 : step, downwardStep(*aliases.getAddBase()[index].base));
    if (offset <= lowest)
      isIndexed = (isIndexed && offset == lowest) || aliases.getAddBase()[index].index != nullptr;
    lowest = std::min(lowest, offset);
  }
  if (step == 0 && (!isIndexed || lowest == 0))
    return 0;
  // It ends above the first slot that cannot be one of its elements.
  g::intb start = step == 0 ? lowest : std::min<g::intb>(context.job->frame_bottom, lowest);
  for (auto it = data.beginLoc(stack); it != data.endLoc(stack); ++it) {
    g::intb end = signedOffset(stack, (*it)->getOffset()) + (*it)->getSize();
    if (end < lowest - 1 && (*it)->getSize() >= 4 && static_cast<g::uintb>((*it)->getSize()) != step)
      start = std::max(start, end);
  }
  g::PcodeOp *op = data.newOp(3, data.getAddress());
  data.opSetOpcode(op, g::CPUI_CALLOTHER);
  data.opInsertBegin(op, static_cast<g::BlockBasic *>(data.getBasicBlocks().getBlock(0)));
  g::Varnode *offset = data.newConstant(base->getSize(), stack->wrapOffset(start));
  data.opSetAllInput(op, {data.newConstant(4, context.numberOf(REACHES)),
                          insertOp(data, op, g::CPUI_INT_ADD, base->getSize(), {base, offset}),
                          data.newConstant(4, step)});
  return 1;
}

// The core judges by an access's first byte whether a pointer can reach it. This splits each that starts
// below the lowest place whose address is taken, and ends above it.
inline int splitAtSharedSlots(const Context &context, g::Funcdata &data) {
  g::AddrSpace *stack = data.getArch()->getStackSpace();
  g::intb lowest = data.getHeritagePass() == 1 ? lowestShared(data) : 0;
  if (lowest == 0)
    return 0;
  context.lowestShared = lowest;
  for (g::Varnode *access : vector<g::Varnode *>(data.beginLoc(stack), data.endLoc(stack))) {
    g::intb distance = lowest - signedOffset(stack, access->getOffset());
    g::PcodeOp *op = access->isWritten() ? access->getDef() : access->loneDescend();
    if (distance <= 0 || distance >= access->getSize() || op == nullptr || op->code() != g::CPUI_COPY ||
        access->isInput() || (access->isWritten() && !access->hasNoDescend()))
      continue;
    auto below = static_cast<g::int4>(distance), size = access->getSize();
    std::pair<g::Address, g::int4> low = {access->getAddr(), below},
                                   high = {access->getAddr() + below, size - below};
    if (stack->isBigEndian())
      std::swap(low, high);
    if (access->isWritten()) {
      data.opUnsetOutput(op);
      g::Varnode *whole = data.newUniqueOut(size, op);
      for (const auto &[part, dropped] : {std::make_pair(low, 0), std::make_pair(high, low.second)}) {
        g::PcodeOp *piece = data.newOp(2, op->getAddr());
        data.opSetOpcode(piece, g::CPUI_SUBPIECE);
        data.opSetAllInput(piece, {whole, data.newConstant(4, dropped)});
        data.newVarnodeOut(part.second, part.first, piece);
        data.opInsertAfter(piece, op);
      }
    } else {
      data.opSetOpcode(op, g::CPUI_PIECE);
      data.opSetAllInput(op,
                         {data.newVarnode(high.second, high.first), data.newVarnode(low.second, low.first)});
    }
    data.deleteVarnode(access);
  }
  return 0;
}

// Drops the stack pointer from a sum that adds it as often as it subtracts it. The core does so only where no
// part of the sum has another use.
class CancelsStackPointers : public g::Rule {
public:
  CancelsStackPointers() : Rule("analysis", 0, "cancelsstackpointers") {}
  Rule *clone(const g::ActionGroupList & /*groups*/) const override { return new CancelsStackPointers(); }
  void getOpList(vector<g::uint4> &codes) const override { codes.push_back(g::CPUI_INT_ADD); }

  g::int4 applyOp(g::PcodeOp *op, g::Funcdata &data) override {
    g::int4 size = op->getOut()->getSize();
    if (op->getIn(1)->isConstant() || size != wordOf(data))
      return 0;
    Sum sum;
    sum.add(op->getOut(), 1, MAX_DEPTH);
    if (sum.stackPointers < 2 || sum.stackFactor != 0)
      return 0;
    g::uintb mask = g::calc_mask(size);
    g::Varnode *total = nullptr;
    for (auto [term, factor] : sum.terms) {
      if ((factor & mask) != 1)
        term = insertOp(data, op, g::CPUI_INT_MULT, size, {term, data.newConstant(size, factor & mask)});
      total = total == nullptr ? term : insertOp(data, op, g::CPUI_INT_ADD, size, {total, term});
    }
    data.opSetAllInput(op, {total != nullptr ? total : data.newConstant(size, 0),
                            data.newConstant(size, sum.constant & mask)});
    return 1;
  }

private:
  static constexpr int MAX_DEPTH = 5;

  struct Sum {
    vector<std::pair<g::Varnode *, g::uintb>> terms;
    g::uintb constant = 0;
    int stackPointers = 0;
    g::uintb stackFactor = 0;

    void add(g::Varnode *value, g::uintb factor, int depth) {
      g::PcodeOp *op = depth > 0 ? value->getDef() : nullptr;
      if (value->isConstant()) {
        constant += factor * value->getOffset();
      } else if (value->isSpacebase() && value->isInput()) {
        ++stackPointers;
        stackFactor = (stackFactor + factor) & g::calc_mask(value->getSize());
      } else if (op != nullptr && op->code() == g::CPUI_INT_ADD && isSettled(*op)) {
        add(op->getIn(0), factor, depth - 1);
        add(op->getIn(1), factor, depth - 1);
      } else if (op != nullptr && op->code() == g::CPUI_INT_MULT && op->getIn(1)->isConstant() &&
                 isSettled(*op)) {
        add(op->getIn(0), factor * op->getIn(1)->getOffset(), depth - 1);
      } else {
        terms.emplace_back(value, factor);
      }
    }

    // An input that is not yet tied to its definition cannot be read elsewhere.
    static bool isSettled(const g::PcodeOp &op) {
      return op.getIn(0)->isHeritageKnown() && op.getIn(1)->isHeritageKnown();
    }
  };
};

} // namespace reswarm
