// Finds the operations that p-code has no name for, once the core has simplified all that it can. Each
// becomes an `EXTRACT`, which nothing else makes, and which the core takes for any other computation.
#pragma once

#include <array>
#include <optional>
#include <unordered_map>

#include "context.hh"

namespace reswarm {

// For a value that is made only of the bits of one other, where each of its bits comes from.
struct Shuffle {
  static constexpr int8_t ZERO = -1, OTHER = -2;
  g::Varnode *source = nullptr;
  std::array<int8_t, 64> bits{};
};

class Idioms {
public:
  Idioms(const Context &context, g::Funcdata &data) : context(context), data(data) {}

  int find() {
    vector<g::PcodeOp *> all(data.beginOpAlive(), data.endOpAlive());
    for (g::PcodeOp *op : all)
      if (op->getOut() != nullptr && op->getOut()->getSize() <= 8)
        note(*op);
    for (const auto &[op, with] : found)
      replace(*op, with);
    for (g::PcodeOp *op : all)
      if (!op->isDead() && op->code() == g::CPUI_CALL)
        simplifyOrder(*op);
      else if (!op->isDead() && op->code() == g::CPUI_INT_ADD)
        simplifyLength(*op);
    // Dropping one can leave its operands without a use too.
    while (!unused.empty()) {
      g::PcodeOp *op = unused.back();
      unused.pop_back();
      if (!op->isDead() && op->getOut()->hasNoDescend() && !op->getOut()->isAddrTied()) {
        release(*op);
        data.opDestroy(op);
      }
    }
    return 0;
  }

private:
  struct Replacement {
    Idiom idiom;
    g::Varnode *operand;
    // The operand is so many bytes of that value, above so many others.
    g::int4 size, dropped;
    g::uintb count;
  };
  static constexpr int MAX_DEPTH = 40;

  const Context &context;
  g::Funcdata &data;
  std::unordered_map<const g::Varnode *, Shuffle> shuffles;
  vector<std::pair<g::PcodeOp *, Replacement>> found;
  vector<g::PcodeOp *> unused;

  static bool is(const g::Varnode *value, g::OpCode code) {
    return value->isWritten() && value->getDef()->code() == code;
  }

  const Shuffle &shuffleOf(g::Varnode *value, int depth = 0) {
    if (auto known = shuffles.find(value); known != shuffles.end())
      return known->second;
    Shuffle own;
    if (!value->isWritten() || value->getSize() > 8 || depth > MAX_DEPTH ||
        !follow(*value->getDef(), depth + 1, own)) {
      own.source = value;
      for (int bit = 0; bit < 64; ++bit)
        own.bits[bit] = static_cast<int8_t>(bit);
    }
    std::fill(own.bits.begin() + std::min(64, 8 * value->getSize()), own.bits.end(), Shuffle::ZERO);
    return shuffles[value] = own;
  }

  bool follow(g::PcodeOp &op, int depth, Shuffle &own) {
    auto moved = [&](g::int4 slot, int places, int8_t filler = Shuffle::ZERO) {
      Shuffle from = shuffleOf(op.getIn(slot), depth), to{from.source, {}};
      int width = 8 * op.getIn(slot)->getSize();
      for (int bit = 0; bit < 64; ++bit)
        to.bits[bit] = bit < places ? Shuffle::ZERO : bit - places < width ? from.bits[bit - places] : filler;
      return to;
    };
    auto join = [&](const Shuffle &other) {
      for (int bit = 0; bit < 64; ++bit) {
        if (own.bits[bit] != Shuffle::ZERO && other.bits[bit] != Shuffle::ZERO &&
            bit < 8 * op.getOut()->getSize())
          return false;
        own.bits[bit] = own.bits[bit] == Shuffle::ZERO ? other.bits[bit] : own.bits[bit];
      }
      return own.source == other.source;
    };
    if (op.numInput() == 0 || op.getIn(0)->getSize() > 8 || op.getIn(0)->isConstant())
      return false;
    bool hasNumber = op.numInput() == 2 && op.getIn(1)->isConstant();
    g::uintb number = hasNumber ? op.getIn(1)->getOffset() : 0;
    int places = static_cast<int>(std::min<g::uintb>(number, 64));
    switch (op.code()) {
    case g::CPUI_INT_ZEXT:
      return own = moved(0, 0), true;
    case g::CPUI_SUBPIECE:
      return own = moved(0, -8 * places), true;
    case g::CPUI_INT_LEFT:
      return hasNumber && (own = moved(0, places), true);
    case g::CPUI_INT_MULT:
      return g::popcount(number) == 1 && (own = moved(0, g::leastsigbit_set(number)), true);
    case g::CPUI_INT_RIGHT:
    case g::CPUI_INT_SRIGHT:
      return hasNumber &&
             (own = moved(0, -places, op.code() == g::CPUI_INT_RIGHT ? Shuffle::ZERO : Shuffle::OTHER), true);
    case g::CPUI_INT_AND:
      own = hasNumber ? moved(0, 0) : own;
      for (int bit = 0; bit < 64; ++bit)
        own.bits[bit] = (number >> bit & 1) != 0 ? own.bits[bit] : Shuffle::ZERO;
      return hasNumber;
    case g::CPUI_PIECE:
      return own = moved(0, 8 * op.getIn(1)->getSize()), join(moved(1, 0));
    case g::CPUI_INT_OR:
    case g::CPUI_INT_XOR:
    case g::CPUI_INT_ADD:
      return !hasNumber && (own = moved(0, 0), join(moved(1, 0)));
    default:
      return false;
    }
  }

  // A shuffle of whole bytes of its source, with nothing above them.
  std::optional<Replacement> named(g::Varnode *value) {
    const Shuffle &own = shuffleOf(value);
    int width =
        static_cast<int>(std::find(own.bits.begin(), own.bits.end(), Shuffle::ZERO) - own.bits.begin());
    int lowest = width > 0 ? *std::min_element(own.bits.begin(), own.bits.begin() + width) : 0;
    auto isAll = [&](auto from) {
      for (int bit = 0; bit < 64; ++bit)
        if (own.bits[bit] != (bit < width ? lowest + from(bit) : Shuffle::ZERO))
          return false;
      return true;
    };
    if (own.source == value || width < 8 || g::popcount(width) != 1 || lowest < 0 || lowest % 8 != 0)
      return std::nullopt;
    auto as = [&](Idiom idiom, int count) {
      return Replacement{idiom, own.source, width / 8, lowest / 8, static_cast<g::uintb>(count)};
    };
    int places = (width - (own.bits[0] - lowest)) % width;
    if (width > 8 && isAll([&](int bit) { return bit ^ (width - 8); }))
      return as(Idiom::SwapBytes, 0);
    if (isAll([&](int bit) { return width - 1 - bit; }))
      return as(Idiom::ReverseBits, 0);
    if (places != 0 && isAll([&](int bit) { return (bit + width - places) % width; }))
      return as(Idiom::RotateLeft, places);
    return std::nullopt;
  }

  void note(g::PcodeOp &op) {
    g::Varnode *out = op.getOut(), *operand = op.numInput() > 0 ? op.getIn(0) : nullptr;
    switch (op.code()) {
    case g::CPUI_LZCOUNT:
      if (auto own = named(operand);
          own && own->idiom == Idiom::ReverseBits && own->size == operand->getSize())
        found.emplace_back(&op, Replacement{Idiom::TrailingZeros, own->operand, own->size, own->dropped, 0});
      return;
    case g::CPUI_POPCOUNT:
      if (g::Varnode *value = belowLowestBit(operand))
        found.emplace_back(&op, Replacement{Idiom::TrailingZeros, value, value->getSize(), 0, 0});
      return;
    case g::CPUI_PIECE:
    case g::CPUI_INT_OR:
    case g::CPUI_INT_XOR:
    case g::CPUI_INT_ADD:
    case g::CPUI_INT_AND:
    case g::CPUI_SUBPIECE:
      if (auto own = named(out))
        found.emplace_back(&op, *own);
      return;
    default:
      return;
    }
  }

  // The `x` of `~x & (x - 1)`.
  static g::Varnode *belowLowestBit(const g::Varnode *mask) {
    for (g::int4 slot = 0; slot < 2 && is(mask, g::CPUI_INT_AND) && mask->getSize() <= 8; ++slot) {
      const g::Varnode *inverse = mask->getDef()->getIn(slot), *less = mask->getDef()->getIn(1 - slot);
      if (is(inverse, g::CPUI_INT_NEGATE) && is(less, g::CPUI_INT_ADD) &&
          less->getDef()->getIn(0) == inverse->getDef()->getIn(0) &&
          less->getDef()->getIn(1)->constantMatch(g::calc_mask(mask->getSize())))
        return const_cast<g::Varnode *>(less->getDef()->getIn(0));
    }
    return nullptr;
  }

  void release(g::PcodeOp &op) {
    for (g::int4 slot = 0; slot < op.numInput(); ++slot)
      if (g::PcodeOp *own = op.getIn(slot)->getDef();
          own != nullptr && own->getEvalType() != g::PcodeOp::special)
        unused.push_back(own);
  }

  g::Varnode *before(g::PcodeOp &op, g::OpCode code, const vector<g::Varnode *> &inputs, g::int4 size) {
    g::PcodeOp *added = data.newOp(static_cast<g::int4>(inputs.size()), op.getAddr());
    data.opSetOpcode(added, code);
    data.opSetAllInput(added, inputs);
    data.opInsertBefore(added, &op);
    return data.newUniqueOut(size, added);
  }

  void become(g::PcodeOp &op, g::OpCode code, const vector<g::Varnode *> &inputs) {
    release(op);
    data.opSetOpcode(&op, code);
    data.opSetAllInput(&op, inputs);
  }

  void replace(g::PcodeOp &op, const Replacement &with) {
    g::Varnode *operand = with.operand;
    if (with.size != operand->getSize())
      operand = before(op, g::CPUI_SUBPIECE, {operand, data.newConstant(4, with.dropped)}, with.size);
    vector<g::Varnode *> inputs = {operand, data.newConstant(4, static_cast<g::uintb>(with.idiom)),
                                   data.newConstant(4, with.count)};
    if (with.idiom == Idiom::TrailingZeros || with.size == op.getOut()->getSize())
      become(op, g::CPUI_EXTRACT, inputs);
    else
      become(op, g::CPUI_INT_ZEXT, {before(op, g::CPUI_EXTRACT, inputs, with.size)});
  }

  // `rep scasb` leaves `~(length + 1)`, which some compilers subtract from -2.
  void simplifyLength(g::PcodeOp &sum) {
    auto with = [](const g::Varnode *value, g::OpCode code, g::intb number) -> g::Varnode * {
      g::uintb bits = static_cast<g::uintb>(number) & g::calc_mask(value->getSize());
      bool isIt = is(value, code) && value->getDef()->getIn(1)->constantMatch(bits);
      return isIt ? const_cast<g::Varnode *>(value->getDef()->getIn(0)) : nullptr;
    };
    g::Varnode *negated = with(sum.getOut(), g::CPUI_INT_ADD, -2);
    g::Varnode *count = negated == nullptr ? nullptr : with(negated, g::CPUI_INT_MULT, -1);
    if (count != nullptr && is(count, g::CPUI_INT_NEGATE))
      if (g::Varnode *length = with(count->getDef()->getIn(0), g::CPUI_INT_ADD, 1))
        become(sum, g::CPUI_COPY, {length});
  }

  // What is computed from the flags after `rep cmpsb` is known for each of its three outcomes.
  void simplifyOrder(g::PcodeOp &call) {
    using Outcomes = std::array<g::uintb, 3>;
    bool isComparison = false;
    context.eachRewrite(call.getAddr().getOffset(),
                        [&](const Rewrite &it) { isComparison |= it.kind == RewriteKind::Memcmp; });
    g::Varnode *order = call.getOut();
    if (!isComparison || order == nullptr || order->getSize() != 4)
      return;
    std::unordered_map<const g::Varnode *, Outcomes> known = {{order, {0xffffffff, 0, 1}}};
    vector<g::Varnode *> values = {order};
    auto isKnown = [&](const g::Varnode *value) { return value->isConstant() || known.count(value) != 0; };
    for (size_t index = 0; index < values.size(); ++index) {
      for (g::PcodeOp *op : values[index]->descend) {
        bool isUnary = op->getEvalType() == g::PcodeOp::unary;
        bool isPlain = op->code() <= g::CPUI_INT_MULT ||
                       (op->code() >= g::CPUI_BOOL_NEGATE && op->code() <= g::CPUI_BOOL_OR) ||
                       op->code() == g::CPUI_SUBPIECE;
        if (!isPlain || (!isUnary && op->getEvalType() != g::PcodeOp::binary) ||
            op->getOut()->getSize() > 8 || isKnown(op->getOut()) || !isKnown(op->getIn(0)) ||
            (!isUnary && !isKnown(op->getIn(1))))
          continue;
        Outcomes own{};
        for (size_t outcome = 0; outcome < own.size(); ++outcome) {
          auto input = [&](g::int4 slot) {
            return op->getIn(slot)->isConstant() ? op->getIn(slot)->getOffset()
                                                 : known[op->getIn(slot)][outcome];
          };
          g::int4 size = op->getOut()->getSize(), inputSize = op->getIn(0)->getSize();
          own[outcome] = isUnary ? op->getOpcode()->evaluateUnary(size, inputSize, input(0))
                                 : op->getOpcode()->evaluateBinary(size, inputSize, input(0), input(1));
        }
        known[op->getOut()] = own;
        values.push_back(op->getOut());
      }
    }
    for (size_t index = 1; index < values.size(); ++index) {
      g::PcodeOp &op = *values[index]->getDef();
      const Outcomes &own = known[values[index]];
      g::int4 size = values[index]->getSize();
      auto zero = [&] { return data.newConstant(4, 0); };
      if (own == Outcomes{g::calc_mask(size), 0, 1} && size == 4)
        become(op, g::CPUI_COPY, {order});
      else if (own == Outcomes{g::calc_mask(size), 0, 1} && size < 4)
        become(op, g::CPUI_SUBPIECE, {order, zero()});
      else if (size == 1 && (own == Outcomes{0, 1, 0} || own == Outcomes{1, 0, 1}))
        become(op, own[1] == 1 ? g::CPUI_INT_EQUAL : g::CPUI_INT_NOTEQUAL, {order, zero()});
      else if (size == 1 && own == Outcomes{0, 0, 1})
        become(op, g::CPUI_INT_SLESS, {zero(), order});
    }
  }
};

inline int findIdioms(const Context &context, g::Funcdata &data) { return Idioms(context, data).find(); }

} // namespace reswarm
