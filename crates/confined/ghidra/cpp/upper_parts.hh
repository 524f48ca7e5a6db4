// On x86-64 and AArch64, writing the low part of a register clears the rest. The descriptions have to say so
// for each instruction, and forget it for many.
#pragma once

#include "instruction.hh"

namespace reswarm {

class UpperParts : Editor {
public:
  using Editor::Editor;

  void clear(const g::Address &address) const {
    if (context.family != Family::X86_64 && context.family != Family::AArch64)
      return;
    for (size_t index = pcode.ops.size(); index-- > 0;) {
      g::VarnodeData low = pcode.ops[index].out;
      if (low.space != context.registers[1].space)
        continue;
      if (low.size == 4 && isInteger(low) && !isWritten(low, 4, 8))
        pcode.insert(index + 1, pcode.make(g::CPUI_INT_ZEXT, {low}, {low.space, low.offset, 8}));
      else if (context.family == Family::AArch64 && low.size <= 8)
        clearVector(low, address);
    }
  }

private:
  static constexpr g::uint4 VECTOR_BYTES = 16, VECTOR_DISTANCE = 32, VECTOR_COUNT = 32;

  bool isInteger(const g::VarnodeData &low) const {
    auto isWhole = [&](const g::VarnodeData &it) { return it.space == low.space && it.offset == low.offset; };
    return std::any_of(context.registers.begin(), context.registers.begin() + FIRST_FLOAT_REGISTER, isWhole);
  }

  // Whether the instruction writes any of these bytes of a register.
  bool isWritten(const g::VarnodeData &start, g::uint4 first, g::uint4 end) const {
    return std::any_of(pcode.ops.begin(), pcode.ops.end(), [&](const Pcode::Op &op) {
      return op.out.space == start.space && op.out.offset < start.offset + end &&
             op.out.offset + op.out.size > start.offset + first;
    });
  }

  // Only an instruction that names a lane keeps the others.
  void clearVector(const g::VarnodeData &low, const g::Address &address) const {
    g::uintb distance = low.offset - context.registers[FIRST_FLOAT_REGISTER].offset;
    if (distance >= g::uintb{VECTOR_COUNT} * VECTOR_DISTANCE || distance % VECTOR_DISTANCE != 0 ||
        isWritten(low, 8, VECTOR_BYTES))
      return;
    InstructionText text;
    sleigh.printAssembly(text, address);
    if (text.namesLane())
      return;
    for (g::uint4 size = 1; size < VECTOR_BYTES; size *= 2)
      if (!isWritten(low, size, 2 * size))
        append(g::CPUI_COPY, {constant(0, size)}, {low.space, low.offset + size, size});
  }
};

} // namespace reswarm
