// P-code has one conversion from a float to an integer, which is signed and rounds toward zero. The
// descriptions use it for all the others too, and for rounding to a whole float. The instruction's text says
// which is meant.
#pragma once

#include <optional>

#include "instruction.hh"

namespace reswarm {

class Roundings : Editor {
public:
  using Editor::Editor;

  void mend(const g::Address &address) const {
    auto isRelevant = [&](const Pcode::Op &op) {
      return op.code == g::CPUI_FLOAT_TRUNC || op.code == g::CPUI_FLOAT_ROUND || isFromInteger(op);
    };
    if (std::none_of(pcode.ops.begin(), pcode.ops.end(), isRelevant))
      return;
    // Jumps within an instruction count operations.
    auto isLocalJump = [&](const Pcode::Op &op) { return pcode.isLocalJump(op); };
    if (std::any_of(pcode.ops.begin(), pcode.ops.end(), isLocalJump))
      return;
    InstructionText text;
    sleigh.printAssembly(text, address);
    for (const Pcode::Op &op : std::exchange(pcode.ops, {})) {
      if (isFromInteger(op))
        fromInteger(op);
      else if (isRelevant(op))
        fromFloat(op, text);
      else
        pcode.ops.push_back(op);
    }
  }

private:
  string nameOf(const Pcode::Op &op) const {
    return context.function->getArch()->userops.getOp(pcode.input(op, 0).offset)->getName();
  }

  bool isFromInteger(const Pcode::Op &op) const {
    return op.code == g::CPUI_CALLOTHER && op.inputCount == 2 && op.out.space != nullptr &&
           op.out.size >= 4 && op.out.size <= 8 && (nameOf(op) == "NEON_ucvtf" || nameOf(op) == "NEON_scvtf");
  }

  void fromInteger(const Pcode::Op &op) const {
    g::VarnodeData number = pcode.input(op, 1);
    if (nameOf(op) == "NEON_ucvtf") {
      append(g::CPUI_INT_ZEXT, {number}, scratch(PASSING, 2 * number.size));
      number = scratch(PASSING, 2 * number.size);
    }
    append(g::CPUI_FLOAT_INT2FLOAT, {number}, op.out);
  }

  void round(char mode, g::VarnodeData value, g::VarnodeData to) const {
    if (mode == 'z' || mode == 'a')
      append(g::CPUI_CALLOTHER,
             {constant(context.numberOf(mode == 'z' ? ROUND_TOWARD_ZERO : ROUND_AWAY), 4), value}, to);
    else
      append(mode == 'm'   ? g::CPUI_FLOAT_FLOOR
             : mode == 'p' ? g::CPUI_FLOAT_CEIL
                           : g::CPUI_FLOAT_ROUND,
             {value}, to);
  }

  void fromFloat(const Pcode::Op &op, const InstructionText &text) const {
    g::VarnodeData value = pcode.input(op, 0);
    std::optional<char> mode = text.mode();
    if (op.code == g::CPUI_FLOAT_ROUND || text.has("rint"))
      return round(mode.value_or('n'), value, op.out);
    if (mode && mode != 'z') {
      round(*mode, value, scratch(SECOND, value.size));
      value = scratch(SECOND, value.size);
    }
    if (!text.isUnsigned())
      return append(g::CPUI_FLOAT_TRUNC, {value}, op.out);
    // Twice the bytes have room for the sign.
    append(g::CPUI_FLOAT_TRUNC, {value}, scratch(PASSING, 2 * op.out.size));
    append(g::CPUI_SUBPIECE, {scratch(PASSING, 2 * op.out.size), constant(0, 4)}, op.out);
  }
};

} // namespace reswarm
