// Makes one address space of 64 KB out of x86's real mode. What is reached through DS, SS or CS is in that
// space. Through ES, FS or GS it is a call of `peek` or `poke`, as Turbo C had those, and changing a segment
// is a call too.
#pragma once

#include "instruction.hh"

#include <optional>

namespace reswarm {

class RealMode : Editor {
public:
  using Editor::Editor;

  void flatten(g::LoadImage &image, const g::Address &address) {
    readPrefixes(image, address);
    for (size_t index = 0; index < pcode.ops.size(); ++index)
      index = narrowStackPointer(index);
    for (Pcode::Op &op : pcode.ops)
      if (op.code == g::CPUI_CALLOTHER && op.inputCount == 3 && isSegmentOperation(op))
        op = pcode.make(g::CPUI_INT_ZEXT, {pcode.input(op, 2)}, op.out);
    for (size_t index = 0; index < pcode.ops.size(); ++index)
      index = showSegmentChange(reachFixed(reachThroughPointer(index)));
  }

  // A far call, or one with a 32-bit operand, pushes two bytes more than the convention takes off.
  void balanceCall() const {
    const Pcode::Op *last = pcode.ops.empty() ? nullptr : &pcode.ops.back();
    if (last == nullptr || (last->code != g::CPUI_CALL && last->code != g::CPUI_CALLIND))
      return;
    g::uint4 pushed = 0;
    for (const Pcode::Op &op : pcode.ops)
      pushed +=
          op.code == g::CPUI_INT_SUB && isStackPointer(pcode.input(op, 0)) ? pcode.input(op, 1).offset : 0;
    if (pushed > 2)
      append(g::CPUI_INT_ADD, {named("SP"), constant(pushed - 2, 2)}, named("SP"));
  }

private:
  std::optional<g::VarnodeData> override;
  bool isString = false;

  g::VarnodeData named(const char *name) const { return sleigh.getRegister(name); }
  g::VarnodeData wideStackPointer() const { return scratch(SAVED_REGISTERS, 4); }
  bool isStackPointer(const g::VarnodeData &it) const {
    return it == named("SP") || it == wideStackPointer();
  }
  g::VarnodeData operation(OwnOperation own) const { return constant(context.numberOf(own), 4); }

  bool isSegmentOperation(const Pcode::Op &op) const {
    return sleigh.userop.at(pcode.input(op, 0).offset) == "segment";
  }

  void readPrefixes(g::LoadImage &image, const g::Address &address) {
    g::uint1 bytes[8] = {};
    image.loadFill(bytes, sizeof bytes, address);
    for (g::uint1 byte : bytes) {
      if (byte == 0x26 || byte == 0x64 || byte == 0x65)
        override = named(byte == 0x26 ? "ES" : byte == 0x64 ? "FS" : "GS");
      else if (string("\x2e\x36\x3e\x66\x67\xf0\xf2\xf3").find(static_cast<char>(byte)) == string::npos) {
        isString = (byte >= 0xa4 && byte <= 0xaf && (byte & 0xfe) != 0xa8) || (byte & 0xfc) == 0x6c;
        return;
      }
    }
  }

  // Each of these returns the index of the last operation that it has dealt with.
  size_t narrowStackPointer(size_t index) const {
    for (size_t slot = 0; slot < pcode.ops[index].inputCount; ++slot) {
      g::VarnodeData input = pcode.input(pcode.ops[index], slot);
      if (input == named("FS_OFFSET") || input == named("GS_OFFSET"))
        pcode.input(pcode.ops[index], slot) = constant(0, input.size);
      if (input != named("ESP"))
        continue;
      pcode.input(pcode.ops[index], slot) = wideStackPointer();
      pcode.insert(index++, pcode.make(g::CPUI_INT_ZEXT, {named("SP")}, wideStackPointer()));
    }
    if (pcode.ops[index].out.space == nullptr || pcode.ops[index].out != named("ESP"))
      return index;
    pcode.ops[index].out = wideStackPointer();
    pcode.insert(++index, pcode.make(g::CPUI_SUBPIECE, {wideStackPointer(), constant(0, 4)}, named("SP")));
    return index;
  }

  // The segment of an access, unless it is the one that is shown as memory.
  std::optional<g::VarnodeData> segmentOf(size_t index, g::VarnodeData pointer) const {
    while (index-- > 0 && pointer.space == sleigh.getUniqueSpace())
      if (const Pcode::Op &op = pcode.ops[index]; op.out.space != nullptr && op.out == pointer)
        pointer = pcode.input(op, 0);
    if (isString && named("EDI").contains(pointer))
      return named("ES");
    return isStackPointer(pointer) ? std::nullopt : override;
  }

  Pcode::Op peek(g::VarnodeData segment, g::VarnodeData offset, g::VarnodeData out) const {
    return pcode.make(g::CPUI_CALLOTHER,
                      {operation(out.size == 1   ? PEEKB
                                 : out.size == 2 ? PEEK
                                                 : PEEKL),
                       segment, offset},
                      out);
  }

  Pcode::Op poke(g::VarnodeData segment, g::VarnodeData offset, g::VarnodeData value) const {
    OwnOperation own = value.size == 1 ? POKEB : value.size == 2 ? POKE : POKEL;
    return pcode.make(g::CPUI_CALLOTHER, {operation(own), segment, offset, value});
  }

  size_t reachThroughPointer(size_t index) const {
    Pcode::Op op = pcode.ops[index];
    bool isAccess = op.code == g::CPUI_LOAD || op.code == g::CPUI_STORE;
    if (!isAccess && op.code != g::CPUI_CALLIND && op.code != g::CPUI_BRANCHIND && op.code != g::CPUI_RETURN)
      return index;
    size_t slot = isAccess ? 1 : 0;
    g::VarnodeData pointer = pcode.input(op, slot), offset = scratch(SAVED_REGISTERS + 1, 2);
    std::optional<g::VarnodeData> segment = isAccess ? segmentOf(index, pointer) : std::nullopt;
    pcode.input(op, slot) = offset;
    if (segment)
      pcode.ops[index] = op.code == g::CPUI_LOAD ? peek(*segment, offset, op.out)
                                                 : poke(*segment, offset, pcode.input(op, 2));
    // A jump to this operation must not pass over the one that is put before it.
    pcode.insert(index + 1, pcode.ops[index]);
    pcode.ops[index] = pointer.size == 2 ? pcode.make(g::CPUI_COPY, {pointer}, offset)
                                         : pcode.make(g::CPUI_SUBPIECE, {pointer, constant(0, 4)}, offset);
    return index + 1;
  }

  // An operand at a fixed address is a plain input or output.
  size_t reachFixed(size_t index) const {
    g::OpCode code = pcode.ops[index].code;
    if (!override || code == g::CPUI_BRANCH || code == g::CPUI_CBRANCH || code == g::CPUI_CALL)
      return index;
    for (size_t slot = 0; slot < pcode.ops[index].inputCount; ++slot)
      if (g::VarnodeData input = pcode.input(pcode.ops[index], slot);
          input.space == sleigh.getDefaultDataSpace()) {
        g::VarnodeData value = pcode.input(pcode.ops[index], slot) =
            scratch(SAVED_REGISTERS + 2 + slot, input.size);
        pcode.insert(index++, peek(*override, constant(input.offset, 2), value));
      }
    if (g::VarnodeData out = pcode.ops[index].out; out.space == sleigh.getDefaultDataSpace()) {
      g::VarnodeData value = pcode.ops[index].out = scratch(SAVED_REGISTERS + 2, out.size);
      pcode.insert(++index, poke(*override, constant(out.offset, 2), value));
    }
    return index;
  }

  size_t showSegmentChange(size_t index) const {
    g::VarnodeData out = pcode.ops[index].out;
    for (auto [name, own] :
         {std::pair{"DS", SET_DS}, {"ES", SET_ES}, {"SS", SET_SS}, {"FS", SET_FS}, {"GS", SET_GS}})
      if (out.space != nullptr && out == named(name))
        pcode.insert(++index, pcode.make(g::CPUI_CALLOTHER, {operation(own), out}));
    return index;
  }
};

} // namespace reswarm
