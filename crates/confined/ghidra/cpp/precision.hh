// Keeps floating-point arithmetic in the precision that the machine has it in. The core narrows whole chains
// of operations, and drops conversions that round.
#pragma once

#include <optional>

#include "lean.hh"

namespace reswarm {

inline g::int4 significantBits(g::int4 floatSize) { return floatSize <= 4 ? 24 : floatSize <= 8 ? 53 : 64; }

// Joins two conversions only if the first is exact.
class JoinsExactConversions : public g::RuleFloatCast {
public:
  using RuleFloatCast::RuleFloatCast;

  g::int4 applyOp(g::PcodeOp *op, g::Funcdata &data) override {
    const g::PcodeOp *first = op->getIn(0)->getDef();
    if (first == nullptr)
      return 0;
    g::int4 from = first->getIn(0)->getSize(), to = op->getIn(0)->getSize();
    bool isExact = first->code() == g::CPUI_FLOAT_INT2FLOAT
                       ? 8 * from <= significantBits(to) || first->getIn(0)->getNZMask() >> 24 == 0
                       : from < to;
    return isExact ? RuleFloatCast::applyOp(op, data) : 0;
  }
};

// Does one operation on widened values in their own precision, where that gives the same result. A comparison
// always does. So does arithmetic that is rounded back to a single, since a double has more than twice its
// bits.
class NarrowsFloats : public g::Rule {
public:
  NarrowsFloats() : Rule("cleanup", 0, "narrowsfloats") {}
  Rule *clone(const g::ActionGroupList & /*groups*/) const override { return new NarrowsFloats(); }

  void getOpList(vector<g::uint4> &codes) const override {
    codes = {g::CPUI_FLOAT_FLOAT2FLOAT, g::CPUI_FLOAT_NAN,  g::CPUI_FLOAT_EQUAL,
             g::CPUI_FLOAT_NOTEQUAL,    g::CPUI_FLOAT_LESS, g::CPUI_FLOAT_LESSEQUAL};
  }

  g::int4 applyOp(g::PcodeOp *op, g::Funcdata &data) override {
    if (op->code() != g::CPUI_FLOAT_FLOAT2FLOAT)
      return narrow(data, *op, *op, 4) || narrow(data, *op, *op, 8) ? 1 : 0;
    const g::PcodeOp *wide = op->getIn(0)->getDef();
    g::int4 size = op->getOut()->getSize();
    if (wide == nullptr || size >= op->getIn(0)->getSize() || op->getIn(0)->loneDescend() == nullptr)
      return 0;
    const g::OpCode rounding[] = {g::CPUI_FLOAT_ADD, g::CPUI_FLOAT_SUB, g::CPUI_FLOAT_MULT, g::CPUI_FLOAT_DIV,
                                  g::CPUI_FLOAT_SQRT};
    bool isSame = wide->code() == g::CPUI_FLOAT_NEG || wide->code() == g::CPUI_FLOAT_ABS ||
                  (size == 4 && std::count(std::begin(rounding), std::end(rounding), wide->code()) > 0);
    // A compiler for 32-bit x86 rounds only where it assigns or casts.
    auto computes = [](const g::PcodeOp *user) { return user->getOpcode()->isFloatingPointOp(); };
    const auto &users = op->getOut()->descend;
    bool needsCast = op->getIn(0)->getSize() == 10 && data.getArch()->types->getSizeOfPointer() == 4 &&
                     std::any_of(users.begin(), users.end(), computes);
    return isSame && !needsCast && narrow(data, *op, *wide, size) ? 1 : 0;
  }

private:
  // The bits of a constant as a float of this size, if it is one exactly.
  static std::optional<g::uintb> constantIn(const g::Translate &formats, const g::Varnode &value,
                                            g::int4 size) {
    const g::PcodeOp *op = value.getDef();
    bool isConverted =
        op != nullptr && (op->code() == g::CPUI_FLOAT_INT2FLOAT || op->code() == g::CPUI_FLOAT_FLOAT2FLOAT);
    const g::Varnode &source = isConverted ? *op->getIn(0) : value;
    const g::FloatFormat *from = formats.getFloatFormat(source.getSize()), *to = formats.getFloatFormat(size);
    if (!source.isConstant() || source.getSize() > 8 || to == nullptr ||
        (isConverted && value.getSize() < source.getSize()))
      return std::nullopt;
    if (isConverted && op->code() == g::CPUI_FLOAT_INT2FLOAT) {
      bool isSmall = source.getOffset() >> 24 == 0;
      return isSmall ? std::optional(to->opInt2Float(source.getOffset(), source.getSize())) : std::nullopt;
    }
    if (from == nullptr)
      return std::nullopt;
    g::uintb bits = from->opFloat2Float(source.getOffset(), *to);
    return to->opFloat2Float(bits, *from) == source.getOffset() ? std::optional(bits) : std::nullopt;
  }

  // Makes `op` do what `wide` does, on operands of this size.
  static bool narrow(g::Funcdata &data, g::PcodeOp &op, const g::PcodeOp &wide, g::int4 size) {
    const g::Translate &formats = *data.getArch()->translate;
    auto source = [&](g::int4 slot) -> g::Varnode * {
      g::PcodeOp *widening = const_cast<g::Varnode *>(wide.getIn(slot))->getDef();
      bool isIt = widening != nullptr && widening->code() == g::CPUI_FLOAT_FLOAT2FLOAT &&
                  widening->getIn(0)->getSize() == size && !widening->getIn(0)->isFree();
      return isIt ? widening->getIn(0) : nullptr;
    };
    for (g::int4 slot = 0; slot < wide.numInput(); ++slot)
      if (wide.getIn(slot)->getSize() <= size ||
          (source(slot) == nullptr && !constantIn(formats, *wide.getIn(slot), size)))
        return false;
    vector<g::Varnode *> inputs;
    for (g::int4 slot = 0; slot < wide.numInput(); ++slot) {
      std::optional<g::uintb> bits = constantIn(formats, *wide.getIn(slot), size);
      inputs.push_back(bits ? data.newConstant(size, *bits) : source(slot));
      if (bits)
        inputs.back()->updateType(data.getArch()->types->getBase(size, g::TYPE_FLOAT));
    }
    vector<g::Varnode *> old;
    old.reserve(op.numInput());
    for (g::int4 slot = 0; slot < op.numInput(); ++slot)
      old.push_back(op.getIn(slot));
    data.opSetOpcode(&op, wide.code());
    data.opSetAllInput(&op, inputs);
    // No action removes dead code this late.
    vector<g::PcodeOp *> scratch;
    old.erase(std::unique(old.begin(), old.end()), old.end());
    for (g::Varnode *unused : old)
      if (unused->isWritten() && unused->hasNoDescend() && !unused->isAddrTied())
        data.opDestroyRecursive(unused->getDef(), scratch);
    return true;
  }
};

} // namespace reswarm
