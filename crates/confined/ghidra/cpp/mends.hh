// Mends what the processors' descriptions get wrong, or say in a way that misleads the core. Mistakes in
// single instructions are mended in their text, by the crate `ghidra-processors`.
#pragma once

#include "roundings.hh"
#include "upper_parts.hh"

namespace reswarm {

class Mends : Editor {
public:
  using Editor::Editor;

  // The mistakes that change what an instruction computes.
  void correct(g::LoadImage &image, const g::Address &address) const {
    mendFloatMove();
    mendConversion();
    mendRegisterBranch(image, address);
    mendFloatComparison();
    UpperParts(sleigh, context, pcode).clear(address);
  }

  // What only the decompiler needs.
  void simplify(const g::Address &address) const {
    Roundings(sleigh, context, pcode).mend(address);
    countWithoutLoop(address);
    gatherSigns(address);
    dropWindowSpills();
    bypassFloatStatus();
    accessOnceIfLocked();
    ignoreDestination();
    readThreadPointer();
    copyPointerResult();
  }

  // A call's push of its return address would become a stack variable, at every call.
  void dropReturnAddress() const {
    size_t count = pcode.ops.size();
    if (count < 2 || (pcode.ops.back().code != g::CPUI_CALL && pcode.ops.back().code != g::CPUI_CALLIND))
      return;
    const Pcode::Op &store = pcode.ops[count - 2];
    if (context.pushesReturnAddress && store.code == g::CPUI_STORE &&
        pcode.input(store, 2).space == sleigh.getConstantSpace())
      pcode.ops.erase(pcode.ops.end() - 2);
  }

private:
  // The 68000's callers take a pointer from `A0`, where a callee puts a copy of its result.
  void copyPointerResult() const {
    if (context.family == Family::M68k && !pcode.ops.empty() &&
        (pcode.ops.back().code == g::CPUI_CALL || pcode.ops.back().code == g::CPUI_CALLIND))
      append(g::CPUI_COPY, {sleigh.getRegister("D0")}, sleigh.getRegister("A0"));
  }

  // RISC-V's `fcvt.w` leaves its result in a copy of the register that should get it.
  void mendConversion() const {
    if (pcode.ops.empty() || pcode.ops.back().code != g::CPUI_FLOAT_TRUNC ||
        pcode.ops.back().out.space != sleigh.getUniqueSpace())
      return;
    g::VarnodeData result = pcode.ops.back().out;
    auto isCopy = [&](const Pcode::Op &op) { return op.out == result; };
    const Pcode::Op &copy = *std::find_if(pcode.ops.begin(), pcode.ops.end(), isCopy);
    g::VarnodeData target = pcode.input(copy, 0);
    target.size = word();
    if (&copy != &pcode.ops.back() && target.space == context.registers[1].space)
      pcode.ops.push_back(
          pcode.make(result.size == word() ? g::CPUI_COPY : g::CPUI_INT_SEXT, {result}, target));
  }

  // RISC-V's `fmv` copies its source to a temporary, and then loads from the temporary's offset in the
  // space of registers, which holds something else.
  void mendFloatMove() const {
    if (pcode.ops.size() < 2 || pcode.ops[1].code != g::CPUI_LOAD)
      return;
    Pcode::Op &load = pcode.ops[1];
    g::VarnodeData source = pcode.ops[0].out, place = pcode.input(load, 1);
    // SLEIGH sets bits in a temporary's offset to tell instructions apart.
    g::uintb offset = source.offset & ~(static_cast<g::uintb>(sleigh.unique_allocatemask) << 4);
    if (source.space == sleigh.getUniqueSpace() && place == constant(offset, place.size) &&
        load.out.size == source.size && pcode.input(load, 0).getSpaceFromConst()->getName() == "register")
      load = pcode.make(g::CPUI_COPY, {source}, load.out);
  }

  // SPARC's branch on a register tests it only after the delay slot, which often overwrites it.
  void mendRegisterBranch(g::LoadImage &image, const g::Address &address) const {
    g::uint1 bytes[2] = {};
    if (context.family != Family::Sparc || pcode.ops.size() < 3 || pcode.ops.back().code != g::CPUI_CBRANCH)
      return;
    image.loadFill(bytes, sizeof bytes, address);
    if ((bytes[0] & 0xf1) == 0 && (bytes[1] & 0xc0) == 0xc0)
      std::rotate(pcode.ops.begin(), pcode.ops.end() - 2, pcode.ops.end() - 1);
  }

  // SPARC's `save` and `restore` rotate the windows on a path that only emulators take. Until the core
  // finds that out, it takes every register to be overwritten.
  void dropWindowSpills() const {
    for (Pcode::Op &op : pcode.ops)
      if (context.family == Family::Sparc && (op.code == g::CPUI_STORE || op.code == g::CPUI_LOAD) &&
          pcode.input(op, 0).getSpaceFromConst() == context.registers[1].space)
        op = nothing();
  }

  // The carry flag says "not less", so ARM sets it for a NaN, which its description does not. AArch64's
  // branches round the comparison instead, which hides from the core what each flag means.
  void mendFloatComparison() const {
    Pcode::Op *less = pcode.find(g::CPUI_FLOAT_LESS), *carry = pcode.find(g::CPUI_FLOAT_LESSEQUAL);
    Pcode::Op *firstNan = pcode.find(g::CPUI_FLOAT_NAN);
    if (less == nullptr || carry != less + 2 || firstNan == nullptr ||
        (less + 1)->code != g::CPUI_FLOAT_EQUAL)
      return;
    *carry = pcode.make(g::CPUI_BOOL_NEGATE, {less->out}, carry->out);
    Pcode::Op &overflow = pcode.ops.back();
    if (firstNan < less && (less - 1)->code == g::CPUI_CBRANCH && &overflow == carry + 1) {
      overflow = pcode.make(g::CPUI_COPY, {pcode.input(*(less - 1), 1)}, overflow.out);
      *(less - 1) = nothing();
    }
  }

  // ARM's `vcmp` packs four flags into a status word, and `vmrs` takes them out again.
  void bypassFloatStatus() const {
    if (context.family != Family::Arm || pcode.ops.size() < 4)
      return;
    const char *const flags[] = {"NG", "ZR", "CY", "OV"};
    Pcode::Op *less = pcode.find(g::CPUI_FLOAT_LESS), *firstNan = pcode.find(g::CPUI_FLOAT_NAN);
    if (less != nullptr && firstNan == less + 3 && pcode.ops.back().out == sleigh.getRegister("fpscr")) {
      const g::VarnodeData values[] = {less->out, (less + 1)->out, (less + 2)->out, (firstNan + 2)->out};
      for (g::uintb index = 0; index < 4; ++index)
        append(g::CPUI_COPY, {values[index]}, scratch(FLOAT_FLAGS + index, 1));
    } else if (pcode.ops.back().out == sleigh.getRegister("OV") && reads(sleigh.getRegister("fpscr"))) {
      for (g::uintb index = 0; index < 4; ++index)
        append(g::CPUI_COPY, {scratch(FLOAT_FLAGS + index, 1)}, sleigh.getRegister(flags[index]));
    }
  }

  bool reads(const g::VarnodeData &whole) const {
    return std::any_of(pcode.ops.begin(), pcode.ops.end(), [&](const Pcode::Op &op) {
      return op.inputCount > 0 && whole.contains(pcode.input(op, 0));
    });
  }

  // ARM has it in a coprocessor: `mrc p15, 0, REGISTER, c13, c0, 3`.
  void readThreadPointer() const {
    Pcode::Op *op = context.family == Family::Arm ? pcode.find(g::CPUI_CALLOTHER) : nullptr;
    if (op != nullptr && op->inputCount == 6 && op->out.space != nullptr &&
        pcode.input(*op, 4) == sleigh.getRegister("cr13"))
      *op = pcode.make(g::CPUI_COPY, {pcode.input(*op, 4)}, op->out);
  }

  // The description of x86 looks for a bit in a loop, and gives the first place that it tries if there is
  // none.
  void countWithoutLoop(const g::Address &address) const {
    auto isLoop = [&](const Pcode::Op &op) {
      return op.code == g::CPUI_BRANCH && pcode.input(op, 0).space == sleigh.getConstantSpace();
    };
    auto end = std::find_if(pcode.ops.begin(), pcode.ops.end(), isLoop);
    if (end == pcode.ops.end())
      return;
    InstructionText text;
    sleigh.printAssembly(text, address);
    bool isCount = text.mnemonic == "TZCNT", isFromTop = text.mnemonic == "BSR";
    if (!isCount && !isFromTop && text.mnemonic != "BSF")
      return;
    auto first = std::min(end + static_cast<int32_t>(pcode.input(*end, 0).offset),
                          pcode.ops.begin() + (pcode.find(g::CPUI_CBRANCH) - pcode.ops.data()));
    auto isStep = [](const Pcode::Op &op) {
      return op.code == g::CPUI_INT_ADD || op.code == g::CPUI_INT_SUB;
    };
    auto isTest = [](const Pcode::Op &op) { return op.code == g::CPUI_INT_EQUAL; };
    g::VarnodeData index = std::find_if(std::make_reverse_iterator(end), pcode.ops.rend(), isStep)->out;
    g::VarnodeData value = pcode.input(isCount ? *first : *std::find_if(pcode.ops.begin(), first, isTest), 0);
    g::VarnodeData inverse = scratch(PASSING, value.size), less = scratch(SECOND, value.size);
    g::VarnodeData last = constant(8 * g::uintb{value.size} - 1, index.size);
    vector<Pcode::Op> rest(end + 1, pcode.ops.end());
    pcode.ops.erase(first, pcode.ops.end());
    if (isFromTop) {
      append(g::CPUI_LZCOUNT, {value}, index);
    } else {
      append(g::CPUI_INT_NEGATE, {value}, inverse);
      append(g::CPUI_INT_SUB, {value, constant(1, value.size)}, less);
      append(g::CPUI_INT_AND, {inverse, less}, less);
      append(g::CPUI_POPCOUNT, {less}, index);
    }
    if (!isCount)
      append(g::CPUI_INT_AND, {index, last}, index);
    if (isFromTop)
      append(g::CPUI_INT_XOR, {index, last}, index);
    pcode.ops.insert(pcode.ops.end(), rest.begin(), rest.end());
  }

  // The description of `pmovmskb` shifts all sixteen bytes for each sign. The core then builds that value
  // from its lanes each time.
  void gatherSigns(const g::Address &address) const {
    const Pcode::Op *shift = pcode.find(g::CPUI_INT_RIGHT);
    if (shift == nullptr || pcode.ops.size() < 48 || pcode.input(*shift, 0).size != 16)
      return;
    InstructionText text;
    sleigh.printAssembly(text, address);
    if (text.mnemonic != "PMOVMSKB")
      return;
    g::VarnodeData lane = pcode.input(*shift, 0), sign = scratch(PASSING, 1), bit = scratch(SECOND, 4);
    g::VarnodeData all = scratch(THIRD, 4),
                   result = sleigh.getRegister(text.operands.substr(0, text.operands.find(',')));
    lane.size = 1;
    result.size = word();
    pcode.ops.clear();
    append(g::CPUI_COPY, {constant(0, 4)}, all);
    for (g::uintb place = 0; place < 16; ++place, ++lane.offset) {
      append(g::CPUI_INT_SLESS, {lane, constant(0, 1)}, sign);
      append(g::CPUI_INT_ZEXT, {sign}, bit);
      append(g::CPUI_INT_LEFT, {bit, constant(place, 4)}, bit);
      append(g::CPUI_INT_OR, {all, bit}, all);
    }
    append(word() == 4 ? g::CPUI_COPY : g::CPUI_INT_ZEXT, {all}, result);
  }

  // The description of x86 gives these their destination as an operand, although they only write it.
  void ignoreDestination() const {
    const Pcode::Op *op = pcode.find(g::CPUI_CALLOTHER);
    if (op == nullptr || op->inputCount < 3 || pcode.input(*op, 1) != op->out)
      return;
    const string &name = context.function->getArch()->userops.getOp(pcode.input(*op, 0).offset)->getName();
    for (const char *start :
         {"pshufl", "pshufh", "pmovzx", "pmovsx", "pabs", "sqrtp", "roundp", "lddqu", "movntdqa", "movmskp"})
      if (name.rfind(start, 0) == 0 && (op->out.size == 16 || name.rfind("movmskp", 0) == 0))
        pcode.input(*op, 1) = constant(0, op->out.size);
  }

  // An x86 instruction's p-code reads its operand again for each flag. With `lock`, it matters that there is
  // one read and one write.
  void accessOnceIfLocked() const {
    const Pcode::Op *lock = pcode.find(g::CPUI_CALLOTHER);
    if (lock == nullptr || lock->inputCount != 1 || pcode.find(g::CPUI_CBRANCH) != nullptr ||
        context.function->getArch()->userops.getOp(pcode.input(*lock, 0).offset)->getName() != "LOCK")
      return;
    vector<Pcode::Op> original = std::exchange(pcode.ops, {});
    g::VarnodeData held{};
    for (Pcode::Op &op : original) {
      // An operand at a fixed address is a plain input or output.
      for (size_t slot = 0; slot < op.inputCount; ++slot) {
        g::VarnodeData input = pcode.input(op, slot);
        if (input.space != sleigh.getDefaultDataSpace())
          continue;
        if (held.space == nullptr)
          append(g::CPUI_COPY, {input}, held = scratch(SECOND, input.size));
        pcode.input(op, slot) = held;
      }
      if (op.code == g::CPUI_LOAD && held.space != nullptr)
        op = pcode.make(g::CPUI_COPY, {held}, op.out);
      g::VarnodeData result = op.out;
      if (result.space == sleigh.getDefaultDataSpace())
        op.out = held = scratch(SECOND, result.size);
      pcode.ops.push_back(op);
      if (result.space == sleigh.getDefaultDataSpace()) {
        append(g::CPUI_COPY, {held}, result);
      } else if (op.code == g::CPUI_LOAD || op.code == g::CPUI_STORE) {
        g::VarnodeData value = op.code == g::CPUI_LOAD ? result : pcode.input(op, 2);
        append(g::CPUI_COPY, {value}, held = scratch(SECOND, value.size));
      }
    }
  }
};

} // namespace reswarm
