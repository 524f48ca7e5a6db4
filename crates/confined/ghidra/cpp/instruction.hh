// The p-code of one instruction, and what it takes to edit that.
#pragma once

#include "context.hh"
#include "sleigh.hh"

namespace reswarm {

class Pcode : public g::PcodeEmit {
public:
  struct Op {
    g::OpCode code;
    g::VarnodeData out; // Its space is null if there is none.
    size_t firstInput;
    size_t inputCount;
  };
  vector<Op> ops;

  void dump(const g::Address & /*address*/, g::OpCode code, g::VarnodeData *out, g::VarnodeData *in,
            g::int4 count) override {
    ops.push_back(
        {code, out != nullptr ? *out : g::VarnodeData{}, inputs.size(), static_cast<size_t>(count)});
    inputs.insert(inputs.end(), in, in + count);
  }

  Op make(g::OpCode code, std::initializer_list<g::VarnodeData> in, g::VarnodeData out = {}) {
    inputs.insert(inputs.end(), in);
    return {code, out, inputs.size() - in.size(), in.size()};
  }

  g::VarnodeData &input(const Op &op, size_t slot) { return inputs[op.firstInput + slot]; }

  // Jumps within the instruction keep their targets, and pass over it.
  void insert(size_t place, const Op &added) {
    for (size_t index = 0; index < ops.size(); ++index) {
      if (!isLocalJump(ops[index]))
        continue;
      g::VarnodeData &distance = input(ops[index], 0);
      size_t target = index + static_cast<int32_t>(distance.offset);
      distance.offset += static_cast<g::uintb>(target >= place) - static_cast<g::uintb>(index >= place);
      distance.offset &= g::calc_mask(static_cast<g::int4>(distance.size));
    }
    ops.insert(ops.begin() + static_cast<std::ptrdiff_t>(place), added);
  }

  bool isLocalJump(const Op &op) {
    return (op.code == g::CPUI_BRANCH || op.code == g::CPUI_CBRANCH) &&
           input(op, 0).space->getType() == g::IPTR_CONSTANT;
  }

  Op *find(g::OpCode code) {
    auto found = std::find_if(ops.begin(), ops.end(), [&](const Op &op) { return op.code == code; });
    return found != ops.end() ? &*found : nullptr;
  }

  void replaceInputs(const g::VarnodeData &old, const g::VarnodeData &with) {
    for (g::VarnodeData &input : inputs)
      if (old.contains(input))
        input = {with.space, with.offset, input.size};
  }

  void clear() {
    ops.clear();
    inputs.clear();
  }

  void emit(const g::Address &address, g::PcodeEmit &to) {
    for (Op &op : ops)
      to.dump(address, op.code, op.out.space != nullptr ? &op.out : nullptr, inputs.data() + op.firstInput,
              static_cast<g::int4>(op.inputCount));
  }

private:
  vector<g::VarnodeData> inputs;
};

struct InstructionText : g::AssemblyEmit {
  string mnemonic, operands;

  void dump(const g::Address & /*address*/, const string &name, const string &body) override {
    mnemonic = name;
    operands = body;
  }

  bool has(const char *part) const { return mnemonic.find(part) != string::npos; }

  // As in `v0.S[1]`, and unlike an address.
  bool namesLane() const {
    size_t bracket = operands.find('[');
    return bracket != string::npos && std::isdigit(operands[bracket + 1]) != 0;
  }

  // As ARM's letters have it: `m` is down, `p` up, `z` toward zero, `a` to the nearest and a half away, and
  // `n` a half to even.
  std::optional<char> mode() const {
    for (const auto &[name, letter] :
         {std::pair{"rdn", 'm'}, {"rup", 'p'}, {"rtz", 'z'}, {"rmm", 'a'}, {"rne", 'n'}, {"dyn", 'n'}})
      if (has("fcvt.") && operands.size() > 3 && operands.compare(operands.size() - 3, 3, name) == 0)
        return letter;
    for (const string stem : {"frint", "fcvt", "vrint", "vcvt"})
      if (char letter = mnemonic.rfind(stem, 0) == 0 ? mnemonic[stem.size()] : '.'; std::isalpha(letter) != 0)
        return string("mpza").find(letter) != string::npos ? letter : 'n';
    return mnemonic == "frin" ? std::optional('a') : std::nullopt;
  }

  bool isUnsigned() const {
    return (has("fcvt") && mnemonic.back() == 'u') || has(".u32.") || has(".wu.") || has(".lu.") ||
           has("fctiwu") || has("fctidu");
  }
};

class Editor {
public:
  Editor(const g::Sleigh &sleigh, const Context &context, Pcode &pcode)
      : sleigh(sleigh), context(context), pcode(pcode) {}

  // Makes the instruction the last of one of Xtensa's loops.
  void loopBack(const g::Address &next, g::uintb start) const {
    for (size_t index = 0; index < pcode.ops.size(); ++index)
      if (const Pcode::Op &op = pcode.ops[index];
          (op.code == g::CPUI_BRANCH || op.code == g::CPUI_CBRANCH) && pcode.input(op, 0).getAddr() == next)
        pcode.input(op, 0) = constant(pcode.ops.size() - index, 4);
    g::VarnodeData count = sleigh.getRegister("LCOUNT"), goesOn = scratch(PASSING, 1);
    append(g::CPUI_INT_NOTEQUAL, {count, constant(0, 4)}, goesOn);
    append(g::CPUI_INT_SUB, {count, constant(1, 4)}, count);
    append(g::CPUI_CBRANCH, {code(start), goesOn});
  }

protected:
  // Our own temporaries. Those from `FLOAT_FLAGS` on carry a value from one instruction to another.
  enum Scratch : std::uint8_t {
    PASSING,
    SECOND,
    THIRD,
    UNDEFINED,
    FLOAT_FLAGS,
    ALLOCATION = FLOAT_FLAGS + 4,
    SAVED_REGISTERS,
    SWITCH_INDICES = SAVED_REGISTERS + FIRST_FLOAT_REGISTER
  };

  const g::Sleigh &sleigh;
  const Context &context;
  Pcode &pcode;

  g::uint4 word() const { return sleigh.getDefaultDataSpace()->getAddrSize(); }
  g::VarnodeData constant(g::uintb value, g::uint4 size) const {
    return {sleigh.getConstantSpace(), value, size};
  }
  g::VarnodeData code(g::uintb address) const { return {sleigh.getDefaultCodeSpace(), address, word()}; }

  // They lie just below those that the core allocates.
  g::VarnodeData scratch(g::uintb number, g::uint4 size) const {
    return {sleigh.getUniqueSpace(), 0x0ff00000 + 16 * number, size};
  }

  Pcode::Op nothing() const { return pcode.make(g::CPUI_COPY, {constant(0, 1)}, scratch(PASSING, 1)); }

  void append(g::OpCode operation, std::initializer_list<g::VarnodeData> in, g::VarnodeData out = {}) const {
    pcode.ops.push_back(pcode.make(operation, in, out));
  }
};

} // namespace reswarm
