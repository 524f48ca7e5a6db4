// A small processor works on a wide value a byte at a time. These follow such parts, and put them together
// again.
#pragma once

#include "memory_order.hh"

namespace reswarm {

// What has these bytes of a value and no others, looking through copies and through a register being put
// together and taken apart. Null if nothing has.
inline g::Varnode *partOf(g::Varnode *within, g::int4 offset, g::int4 size) {
  g::Varnode *found = within->getSize() == size ? within : nullptr;
  while (within->isWritten()) {
    g::PcodeOp &op = *within->getDef();
    g::int4 low = op.code() == g::CPUI_PIECE ? op.getIn(1)->getSize() : 0;
    if (op.code() == g::CPUI_SUBPIECE)
      offset += static_cast<g::int4>(op.getIn(1)->getOffset());
    else if (op.code() != g::CPUI_COPY && (low == 0 || (offset < low && offset + size > low)))
      break;
    within = op.getIn(offset < low ? 1 : 0);
    offset -= offset < low ? 0 : low;
    found = within->getSize() == size ? within : found;
  }
  return found;
}

inline g::Varnode *origin(g::Varnode *value) { return partOf(value, 0, value->getSize()); }

inline g::PcodeOp *definition(g::Varnode *value, g::OpCode code) {
  g::PcodeOp *op = origin(value)->getDef();
  return op != nullptr && op->code() == code ? op : nullptr;
}

inline void become(g::Funcdata &data, g::PcodeOp &op, g::OpCode code, const vector<g::Varnode *> &inputs) {
  data.opSetOpcode(&op, code);
  data.opSetAllInput(&op, inputs);
}

// The core merges a pair of registers as one value wherever paths meet, if anything uses it as one. That ties
// together bytes that have nothing to do with each other. So all merges are split into bytes, and joined
// again for each whole.
class Wholes {
public:
  explicit Wholes(g::Funcdata &data) : data(data) {}

  g::Varnode *make(g::PcodeOp &before, g::Varnode *high, g::Varnode *low) {
    g::Varnode *whole = insertOp(data, &before, g::CPUI_PIECE, high->getSize() + low->getSize(), {high, low});
    pending.push_back(whole->getDef());
    return whole;
  }

  void splitMerges(g::int4 unit) {
    vector<g::PcodeOp *> merges;
    std::copy_if(data.beginOpAlive(), data.endOpAlive(), std::back_inserter(merges),
                 [](const g::PcodeOp *op) { return op->code() == g::CPUI_MULTIEQUAL; });
    const g::VarnodeData &stack = data.getArch()->getStackSpace()->getSpacebase(0);
    for (size_t next = 0; next < merges.size(); ++next) {
      g::Varnode &value = *merges[next]->getOut();
      if (value.getSize() > unit && value.getSize() % (2 * unit) == 0 && !value.isAddrTied() &&
          value.getAddr() != stack.getAddr())
        split(*merges[next], merges);
    }
  }

  // Asks for each operand of two or four parts as a whole.
  void findUses(g::int4 unit) {
    for (g::PcodeOp *op : vector<g::PcodeOp *>(data.beginOpAlive(), data.endOpAlive())) {
      g::OpCode code = op->code();
      if (op->isMarker() || code == g::CPUI_COPY || code == g::CPUI_PIECE || code == g::CPUI_SUBPIECE)
        continue;
      for (g::int4 slot = 0; slot < op->numInput(); ++slot)
        if (g::Varnode *input = op->getIn(slot); input->isWritten() && input->getSize() > unit)
          if (g::PcodeOp *whole = definition(input, g::CPUI_PIECE))
            pending.push_back(even(*whole, unit));
    }
  }

  void join() {
    for (size_t next = 0; next < pending.size() && next < MAX_WHOLES; ++next)
      if (pending[next]->code() == g::CPUI_PIECE)
        join(*pending[next]);
  }

private:
  static constexpr size_t MAX_WHOLES = 16384;

  g::Funcdata &data;
  vector<g::PcodeOp *> pending;

  g::Varnode *atEnd(g::FlowBlock &block, g::OpCode code, g::int4 size, const vector<g::Varnode *> &inputs) {
    auto &basic = static_cast<g::BlockBasic &>(block);
    g::PcodeOp *op = data.newOp(static_cast<g::int4>(inputs.size()), basic.getStop());
    become(data, *op, code, inputs);
    data.opInsertEnd(op, &basic);
    return data.newUniqueOut(size, op);
  }

  template <typename Input> g::Varnode *merge(g::PcodeOp &beside, g::int4 size, Input input) {
    g::BlockBasic &block = *beside.getParent();
    g::PcodeOp *op = data.newOp(block.sizeIn(), beside.getAddr());
    data.opSetOpcode(op, g::CPUI_MULTIEQUAL);
    for (g::int4 slot = 0; slot < block.sizeIn(); ++slot)
      data.opSetInput(op, input(*block.getIn(slot), slot), slot);
    data.opInsertBegin(op, &block);
    return data.newUniqueOut(size, op);
  }

  // Makes a merge an ordinary operation, which comes after all merges.
  void replaceMerge(g::PcodeOp &op, g::OpCode code, const vector<g::Varnode *> &inputs) {
    g::BlockBasic *block = op.getParent();
    data.opUninsert(&op);
    become(data, op, code, inputs);
    data.opInsertBegin(&op, block);
  }

  void split(g::PcodeOp &op, vector<g::PcodeOp *> &merges) {
    g::int4 size = op.getOut()->getSize() / 2;
    vector<g::Varnode *> halves;
    for (g::int4 offset : {size, 0}) {
      halves.push_back(merge(op, size, [&](g::FlowBlock &from, g::int4 slot) {
        return atEnd(from, g::CPUI_SUBPIECE, size, {op.getIn(slot), data.newConstant(4, offset)});
      }));
      merges.push_back(halves.back()->getDef());
    }
    replaceMerge(op, g::CPUI_PIECE, halves);
  }

  // Gives a whole its parts one by one, the most significant first, as a chain of carries has them.
  g::PcodeOp *even(g::PcodeOp &whole, g::int4 unit) {
    vector<g::Varnode *> parts;
    for (g::int4 offset = 0; offset < whole.getOut()->getSize(); offset += unit)
      parts.push_back(partOf(whole.getOut(), offset, unit));
    if (whole.getOut()->getSize() % unit != 0 || parts.size() < 3 ||
        std::count(parts.begin(), parts.end(), nullptr) > 0)
      return &whole;
    g::Varnode *low = parts[0];
    for (size_t index = 1; index + 1 < parts.size(); ++index)
      low = make(whole, parts[index], low);
    data.opSetAllInput(&whole, {parts.back(), low});
    return &whole;
  }

  void join(g::PcodeOp &whole) {
    if (g::PcodeOp *inner = definition(whole.getIn(1), g::CPUI_PIECE))
      join(*inner);
    if (g::PcodeOp *inner = definition(whole.getIn(0), g::CPUI_PIECE))
      join(*inner);
    g::PcodeOp *high = origin(whole.getIn(0))->getDef(), *low = origin(whole.getIn(1))->getDef();
    if (high == nullptr || low == nullptr || high == low || high->code() != low->code())
      return;
    g::int4 size = whole.getOut()->getSize();
    switch (high->code()) {
    case g::CPUI_SUBPIECE:
      if (origin(high->getIn(0)) == origin(low->getIn(0)) &&
          high->getIn(1)->getOffset() == low->getIn(1)->getOffset() + low->getOut()->getSize())
        become(data, whole, g::CPUI_SUBPIECE,
               {low->getIn(0), data.newConstant(4, low->getIn(1)->getOffset())});
      if (whole.code() == g::CPUI_SUBPIECE && whole.getIn(0)->getSize() == size)
        become(data, whole, g::CPUI_COPY, {whole.getIn(0)});
      return;
    case g::CPUI_INT_AND:
    case g::CPUI_INT_OR:
    case g::CPUI_INT_XOR:
    case g::CPUI_INT_NEGATE: {
      vector<g::Varnode *> operands;
      for (g::int4 slot = 0; slot < high->numInput() && high->getParent() == low->getParent(); ++slot)
        operands.push_back(make(whole, high->getIn(slot), low->getIn(slot)));
      if (!operands.empty())
        become(data, whole, high->code(), operands);
      return;
    }
    case g::CPUI_MULTIEQUAL:
      if (high->getParent() == low->getParent() && !high->getOut()->isAddrTied() &&
          !low->getOut()->isAddrTied())
        joinMerges(whole, *high, *low);
      return;
    default:
      return;
    }
  }

  void joinMerges(g::PcodeOp &whole, g::PcodeOp &high, g::PcodeOp &low) {
    g::int4 size = whole.getOut()->getSize();
    g::Varnode *merged = merge(high, size, [&](g::FlowBlock &from, g::int4 slot) {
      g::Varnode *joined = atEnd(from, g::CPUI_PIECE, size, {high.getIn(slot), low.getIn(slot)});
      pending.push_back(joined->getDef());
      return joined;
    });
    replaceMerge(high, g::CPUI_SUBPIECE, {merged, data.newConstant(4, low.getOut()->getSize())});
    replaceMerge(low, g::CPUI_SUBPIECE, {merged, data.newConstant(4, 0)});
    become(data, whole, g::CPUI_COPY, {merged});
  }
};

// Joins the loads, or the stores, of a value's two halves, if nothing comes between them that could notice.
class JoinsAccesses : public g::Rule {
public:
  explicit JoinsAccesses(const Context &context) : Rule("analysis", 0, "joinaccesses"), context(context) {}
  g::Rule *clone(const g::ActionGroupList & /*groups*/) const override { return new JoinsAccesses(context); }
  void getOpList(vector<g::uint4> &codes) const override { codes = {g::CPUI_PIECE, g::CPUI_STORE}; }

  g::int4 applyOp(g::PcodeOp *op, g::Funcdata &data) override {
    return context.isSmall && (op->code() == g::CPUI_PIECE ? joinLoads(*op, data) : joinStores(*op, data))
               ? 1
               : 0;
  }

private:
  static constexpr int MAX_DISTANCE = 32;
  const Context &context;

  static bool isEffect(const g::PcodeOp &op) { return op.isCall() || op.code() == g::CPUI_STORE; }

  static bool isBig(const g::PcodeOp &access) { return access.getIn(0)->getSpaceFromConst()->isBigEndian(); }

  static bool adjoin(const g::PcodeOp &high, const g::PcodeOp &low) {
    Access first(isBig(low) ? high : low), second(isBig(low) ? low : high);
    return first.base == second.base && ((first.offset + first.size - second.offset) & first.mask) == 0;
  }

  // That of the whole, from that of one half.
  static g::Varnode *pointerFrom(g::Funcdata &data, g::PcodeOp &own, const g::PcodeOp &high,
                                 const g::PcodeOp &low) {
    const g::PcodeOp &first = isBig(low) ? high : low;
    g::int4 size = own.getIn(1)->getSize();
    g::Varnode *back =
        &own == &first ? nullptr : data.newConstant(size, -Access(first).size & g::calc_mask(size));
    return back == nullptr ? own.getIn(1) : insertOp(data, &own, g::CPUI_INT_ADD, size, {own.getIn(1), back});
  }

  static bool joinLoads(g::PcodeOp &whole, g::Funcdata &data) {
    g::PcodeOp *high = whole.getIn(0)->getDef(), *low = whole.getIn(1)->getDef();
    if (high == nullptr || low == nullptr || high->code() != g::CPUI_LOAD || low->code() != g::CPUI_LOAD ||
        high->getParent() != low->getParent() || !adjoin(*high, *low))
      return false;
    bool isLowFirst = low->getSeqNum().getOrder() < high->getSeqNum().getOrder();
    g::PcodeOp &first = isLowFirst ? *low : *high;
    if (std::any_of(first.basiciter, (isLowFirst ? high : low)->basiciter,
                    [](g::PcodeOp *op) { return isEffect(*op); }))
      return false;
    g::Varnode *pointer = pointerFrom(data, first, *high, *low),
               *space = data.newVarnodeSpace(first.getIn(0)->getSpaceFromConst());
    g::Varnode *value = insertOp(data, &first, g::CPUI_LOAD, whole.getOut()->getSize(), {space, pointer});
    become(data, *high, g::CPUI_SUBPIECE, {value, data.newConstant(4, low->getOut()->getSize())});
    become(data, *low, g::CPUI_SUBPIECE, {value, data.newConstant(4, 0)});
    return true;
  }

  // The value that a stored one is the low or the high part of.
  static g::Varnode *wholeOf(const g::PcodeOp &store, g::uintb &offset) {
    g::PcodeOp *part = const_cast<g::Varnode *>(store.getIn(2))->getDef();
    offset = part != nullptr && part->code() == g::CPUI_SUBPIECE ? part->getIn(1)->getOffset() : 0;
    return part != nullptr && part->code() == g::CPUI_SUBPIECE ? part->getIn(0) : nullptr;
  }

  static bool joinStores(g::PcodeOp &second, g::Funcdata &data) {
    g::PcodeOp *first = second.previousOp();
    for (int passed = 0; first != nullptr && !isEffect(*first) && first->code() != g::CPUI_LOAD; ++passed)
      first = passed < MAX_DISTANCE ? first->previousOp() : nullptr;
    if (first == nullptr || first->code() != g::CPUI_STORE)
      return false;
    g::uintb firstOffset = 0, secondOffset = 0;
    g::Varnode *whole = wholeOf(second, secondOffset);
    if (whole == nullptr || whole != wholeOf(*first, firstOffset))
      return false;
    g::PcodeOp &low = firstOffset < secondOffset ? *first : second,
               &high = firstOffset < secondOffset ? second : *first;
    g::uintb start = std::min(firstOffset, secondOffset);
    g::int4 size = low.getIn(2)->getSize() + high.getIn(2)->getSize();
    if (std::max(firstOffset, secondOffset) != start + low.getIn(2)->getSize() || !adjoin(high, low))
      return false;
    data.opSetInput(&second, pointerFrom(data, second, high, low), 1);
    if (size != whole->getSize())
      whole = insertOp(data, &second, g::CPUI_SUBPIECE, size, {whole, data.newConstant(4, start)});
    data.opSetInput(&second, whole, 2);
    data.opDestroy(first);
    return true;
  }
};

} // namespace reswarm
