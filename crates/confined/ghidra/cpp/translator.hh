// SLEIGH, loaded from memory, with the plan's rewrites applied to the p-code that it makes.
#pragma once

#include "register_list.hh"
#include "sleigh.hh"

namespace reswarm {

// Reads bytes where they lie.
class ByteStream : private std::streambuf, public std::istream {
public:
  explicit ByteStream(rust::Slice<const uint8_t> bytes) : std::istream(this) {
    char *start = const_cast<char *>(reinterpret_cast<const char *>(bytes.data()));
    setg(start, start, start + bytes.size());
  }
};

// The p-code of one instruction, open to change.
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

class Translator : public g::Sleigh {
public:
  Translator(g::LoadImage *image, Modes *modes, const Context &context, rust::Slice<const uint8_t> sla)
      : Sleigh(image, modes), context(context), modes(*modes) {
    ByteStream stream(sla);
    g::sla::FormatDecode decoder(this);
    decoder.ingestStream(stream);
    decode(decoder);
  }

  // SLEIGH does not check for the end of its pool of 75 parser states, and a list of registers needs more.
  void initialize(g::DocumentStorage &store) override {
    constexpr g::int4 STATES = 256, OPERANDS = 20;
    Sleigh::initialize(store);
    for (g::int4 index = 0; index < discache->minimumreuse; ++index)
      discache->list[index]->initialize(STATES, OPERANDS, getConstantSpace());
  }

  g::int4 oneInstruction(g::PcodeEmit &emit, const g::Address &address) const override {
    pcode.clear();
    const Switch *shared = context.switchAt(address.getOffset());
    g::int4 length = 1;
    if (shared != nullptr && isOnlyAnAddress(*shared)) {
      pcode.ops.push_back(dispatch(*shared));
    } else {
      length = lift(address);
      dropReturnAddress(address + length);
      mend(address);
      dropWindowSpills();
      context.eachRewrite(address.getOffset(),
                          [&](const Rewrite &rewrite) { apply(rewrite, address + length); });
    }
    pcode.emit(address, emit);
    return length;
  }

  // SLEIGH's own p-code, with no rewrites.
  g::int4 plainInstruction(g::PcodeEmit &emit, const g::Address &address) const {
    if (address != lastEnd && address != lastStart)
      startAfresh();
    if (auto list = OverlongList::at(*loader, modes, address))
      list->refuse();
    tryDelaySlot(address);
    g::int4 length = Sleigh::oneInstruction(emit, address);
    lastStart = address;
    lastEnd = address + length;
    return length;
  }

  // As that, with only the mends that change what it computes. The bytes may have changed since last time.
  g::int4 exactInstruction(g::PcodeEmit &emit, const g::Address &address) const {
    if (address != lastEnd)
      startAfresh();
    pcode.clear();
    g::int4 length = plainInstruction(pcode, address);
    mend(address);
    pcode.emit(address, emit);
    return length;
  }

  void startAfresh() const {
    modes.forget();
    lastStart = lastEnd = g::Address(g::Address::m_minimal);
    for (g::int4 index = 0; index < discache->minimumreuse; ++index)
      discache->list[index]->addr = g::Address(g::Address::m_minimal);
  }

private:
  // Temporaries of our own lie just below those that the core allocates.
  static constexpr g::uintb SCRATCH = 0x0ff00000;

  const Context &context;
  Modes &modes;
  mutable Pcode pcode, trial;
  // Where the instruction that was read last starts and ends.
  mutable g::Address lastStart, lastEnd;

  // SLEIGH uses a dead stack frame to describe an instruction in a delay slot that has no p-code. Alone, such
  // an instruction is refused safely.
  void tryDelaySlot(const g::Address &address) const {
    if (maxdelayslotbytes == 0 || address.getOffset() % alignment != 0)
      return;
    g::ParserContext *branch = obtainContext(address, g::ParserContext::pcode);
    if (branch->getDelaySlot() == 0)
      return;
    branch->applyCommits();
    g::int4 length = branch->getLength();
    if (obtainContext(address + length, g::ParserContext::pcode)->getDelaySlot() > 0)
      throw g::BadDataError("a branch is in a delay slot");
    try {
      trial.clear();
      Sleigh::oneInstruction(trial, address + length);
    } catch (g::UnimplError &error) {
      error.instruction_length += length;
      throw;
    }
  }

  g::int4 lift(const g::Address &address) const {
    try {
      return plainInstruction(pcode, address);
    } catch (const g::DataUnavailError &error) {
      throw g::BadDataError(error.explain);
    }
  }

  g::uint4 word() const { return getDefaultCodeSpace()->getAddrSize(); }
  g::VarnodeData constant(g::uintb value, g::uint4 size) const { return {getConstantSpace(), value, size}; }
  g::VarnodeData code(g::uintb address) const { return {getDefaultCodeSpace(), address, word()}; }

  g::VarnodeData indexOf(const Switch &table) const {
    return {getUniqueSpace(),
            SCRATCH + 16 * (1 + static_cast<g::uintb>(&table - context.job->switches.data())), word()};
  }

  bool isOnlyAnAddress(const Switch &table) const {
    bool isJump = false;
    context.eachRewrite(table.address,
                        [&](const Rewrite &it) { isJump |= it.kind == RewriteKind::Dispatch; });
    return !isJump;
  }

  // The op that passes control to another instruction, other than the next.
  Pcode::Op *transfer(const g::Address &next) const {
    for (auto op = pcode.ops.rbegin(); op != pcode.ops.rend(); ++op) {
      if (op->code < g::CPUI_BRANCH || op->code > g::CPUI_RETURN || op->code == g::CPUI_CALLOTHER)
        continue;
      const g::VarnodeData &target = pcode.input(*op, 0);
      bool isBranch = op->code == g::CPUI_BRANCH || op->code == g::CPUI_CBRANCH;
      bool isLocal =
          target.space == getConstantSpace() || (target.getAddr() == next && op != pcode.ops.rbegin());
      // A SPARC call ends in a return that applies only if its delay slot restores the window.
      bool followsCall =
          op->code == g::CPUI_RETURN && std::any_of(op, pcode.ops.rend(), [](const Pcode::Op &it) {
            return it.code == g::CPUI_CALL || it.code == g::CPUI_CALLIND;
          });
      if ((!isBranch || !isLocal) && !followsCall)
        return &*op;
    }
    return nullptr;
  }

  // A call's push of its return address would become a stack variable, at every call.
  void dropReturnAddress(const g::Address &next) const {
    size_t count = pcode.ops.size();
    if (count < 2 || (pcode.ops.back().code != g::CPUI_CALL && pcode.ops.back().code != g::CPUI_CALLIND))
      return;
    const Pcode::Op &store = pcode.ops[count - 2];
    if (store.code == g::CPUI_STORE && pcode.input(store, 2) == constant(next.getOffset(), word()))
      pcode.ops.erase(pcode.ops.end() - 2);
  }

  // Mistakes in the descriptions that change what an instruction computes.
  void mend(const g::Address &address) const {
    mendFloatMove();
    mendConversion();
    mendMultiplyAdd(address);
    mendRegisterBranch(address);
  }

  // RISC-V's `fcvt.w` leaves its result in a copy of the register that should get it.
  void mendConversion() const {
    if (pcode.ops.empty() || pcode.ops.back().code != g::CPUI_FLOAT_TRUNC ||
        pcode.ops.back().out.space != getUniqueSpace())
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

  // AArch64's `fmadd` on singles has a factor and the addend the wrong way round.
  void mendMultiplyAdd(const g::Address &address) const {
    g::uint1 bytes[4] = {};
    if (pcode.ops.size() != 2 || pcode.ops[0].code != g::CPUI_FLOAT_MULT ||
        pcode.ops[1].code != g::CPUI_FLOAT_ADD || word() != 8)
      return;
    loader->loadFill(bytes, sizeof bytes, address);
    if (bytes[3] == 0x1f && bytes[2] < 0x20 && bytes[1] < 0x80)
      std::swap(pcode.input(pcode.ops[0], 1), pcode.input(pcode.ops[1], 0));
  }

  // RISC-V's `fmv` copies its source to a temporary, and then loads from the temporary's offset in the
  // space of registers, which holds something else.
  void mendFloatMove() const {
    if (pcode.ops.size() < 2 || pcode.ops[1].code != g::CPUI_LOAD)
      return;
    Pcode::Op &load = pcode.ops[1];
    g::VarnodeData source = pcode.ops[0].out, place = pcode.input(load, 1);
    // SLEIGH sets bits in a temporary's offset to tell instructions apart.
    g::uintb offset = source.offset & ~(static_cast<g::uintb>(unique_allocatemask) << 4);
    if (source.space == getUniqueSpace() && place == constant(offset, place.size) &&
        load.out.size == source.size && pcode.input(load, 0).getSpaceFromConst()->getName() == "register")
      load = pcode.make(g::CPUI_COPY, {source}, load.out);
  }

  // SPARC's branch on a register tests it only after the delay slot, which often overwrites it.
  void mendRegisterBranch(const g::Address &address) const {
    g::uint1 bytes[2] = {};
    if (!context.isSparc || pcode.ops.size() < 3 || pcode.ops.back().code != g::CPUI_CBRANCH)
      return;
    loader->loadFill(bytes, sizeof bytes, address);
    if ((bytes[0] & 0xf1) == 0 && (bytes[1] & 0xc0) == 0xc0)
      std::rotate(pcode.ops.begin(), pcode.ops.end() - 2, pcode.ops.end() - 1);
  }

  // SPARC's `save` and `restore` rotate the windows on a path that only emulators take. Until the core
  // finds that out, it takes every register to be overwritten.
  void dropWindowSpills() const {
    for (Pcode::Op &op : pcode.ops)
      if (context.isSparc && (op.code == g::CPUI_STORE || op.code == g::CPUI_LOAD) &&
          pcode.input(op, 0).getSpaceFromConst() == context.registers[1].space)
        op = nothing();
  }

  Pcode::Op nothing() const {
    return pcode.make(g::CPUI_COPY, {constant(0, 1)}, {getUniqueSpace(), SCRATCH, 1});
  }

  void apply(const Rewrite &rewrite, const g::Address &next) const {
    switch (rewrite.kind) {
    case RewriteKind::Skip:
      pcode.ops.clear();
      return;
    case RewriteKind::Assign:
      pcode.ops = {pcode.make(g::CPUI_COPY, {constant(rewrite.value, word())},
                              context.registerPart(rewrite.register_number, word()))};
      return;
    case RewriteKind::Trap:
      pcode.ops = {pcode.make(g::CPUI_CALL, {code(rewrite.value)})};
      return;
    case RewriteKind::Canary:
      for (const Pcode::Op &op : pcode.ops)
        if (op.code == g::CPUI_STORE)
          pcode.input(op, 2) = constant(0, pcode.input(op, 2).size);
      return;
    case RewriteKind::SaveIndex: {
      g::VarnodeData index = context.registerPart(rewrite.register_number, rewrite.size);
      g::OpCode copy = index.size == word() ? g::CPUI_COPY : g::CPUI_INT_ZEXT;
      pcode.ops.insert(pcode.ops.begin(),
                       pcode.make(copy, {index}, indexOf(context.job->switches[rewrite.value])));
      return;
    }
    default:
      if (Pcode::Op *op = transfer(next))
        redirect(rewrite, *op, next);
    }
  }

  void redirect(const Rewrite &rewrite, Pcode::Op &op, const g::Address &next) const {
    bool isCall = op.code == g::CPUI_CALL || op.code == g::CPUI_CALLIND;
    switch (rewrite.kind) {
    case RewriteKind::Call: {
      g::VarnodeData target = sourceOf(op);
      op = pcode.make(isCall ? g::CPUI_CALL : g::CPUI_BRANCH, {code(rewrite.value)});
      const Function *callee = context.callee(code(rewrite.value).getAddr());
      if (callee != nullptr && !callee->declared && callee->parameters.empty() &&
          context.function->getArch()->defaultfp->possibleInputParam(target.getAddr(),
                                                                     static_cast<g::int4>(target.size)))
        forget(target, op);
      break;
    }
    case RewriteKind::CallRegister:
      op = pcode.make(isCall ? g::CPUI_CALLIND : g::CPUI_BRANCHIND,
                      {context.registerPart(rewrite.register_number, rewrite.size)});
      break;
    case RewriteKind::TailCall:
      tailCall(op, next);
      break;
    case RewriteKind::NoReturn:
      stopAfter(op, g::Address(next.getSpace(), rewrite.address));
      break;
    case RewriteKind::Always:
    case RewriteKind::Never:
      decide(op, rewrite.kind == RewriteKind::Always);
      break;
    case RewriteKind::Dispatch: {
      const Switch &table = context.job->switches[rewrite.value];
      g::VarnodeData target = pcode.input(op, 0);
      op = table.address == rewrite.address ? dispatch(table, &op)
                                            : pcode.make(g::CPUI_BRANCH, {code(table.address)});
      if (table.has_index)
        forget(target, op);
      break;
    }
    default:
      break;
    }
  }

  // What a jump or call takes its target from, looking through a copy into the program counter.
  g::VarnodeData sourceOf(const Pcode::Op &transfer) const {
    g::VarnodeData target = pcode.input(transfer, 0);
    for (const Pcode::Op &op : pcode.ops)
      if (op.code == g::CPUI_COPY && op.out == target)
        return pcode.input(op, 0);
    return target;
  }

  // A register that held only a target now seems set and unused, and would pass for an argument.
  void forget(g::VarnodeData target, const Pcode::Op &transfer) const {
    g::VarnodeData undefined{getUniqueSpace(), SCRATCH - 16, target.size};
    if (target.space == context.registers[1].space && &transfer == &pcode.ops.back())
      pcode.ops.insert(pcode.ops.end() - 1, pcode.make(g::CPUI_COPY, {undefined}, target));
  }

  // Settles a conditional branch: either one op, or one that skips a plain branch.
  void decide(Pcode::Op &branch, bool isTaken) const {
    if (branch.code != g::CPUI_CBRANCH)
      for (Pcode::Op &skip : pcode.ops)
        skip = skip.code == g::CPUI_CBRANCH ? nothing() : skip;
    branch = isTaken ? pcode.make(g::CPUI_BRANCH, {pcode.input(branch, 0)}) : nothing();
  }

  void tailCall(Pcode::Op &op, const g::Address &next) const {
    g::VarnodeData target = pcode.input(op, 0);
    vector<Pcode::Op> call;
    if (op.code == g::CPUI_CBRANCH) {
      g::VarnodeData untaken{getUniqueSpace(), SCRATCH, 1};
      call.push_back(pcode.make(g::CPUI_BOOL_NEGATE, {pcode.input(op, 1)}, untaken));
      call.push_back(pcode.make(g::CPUI_CBRANCH, {code(next.getOffset()), untaken}));
    }
    bool isDirect = op.code == g::CPUI_BRANCH || op.code == g::CPUI_CBRANCH || op.code == g::CPUI_CALL;
    call.push_back(pcode.make(isDirect ? g::CPUI_CALL : g::CPUI_CALLIND, {target}));
    const Function *callee = isDirect ? context.callee(target.getAddr()) : nullptr;
    if (callee == nullptr || callee->returns)
      call.push_back(pcode.make(g::CPUI_RETURN, {constant(0, 1)}));
    pcode.ops.insert(pcode.ops.erase(pcode.ops.begin() + (&op - pcode.ops.data())), call.begin(), call.end());
  }

  // Gives this one call a prototype that does not return.
  void stopAfter(const Pcode::Op &call, const g::Address &at) const {
    g::Architecture *arch = context.function->getArch();
    g::Funcdata *callee = nullptr;
    if (call.code == g::CPUI_CALL)
      callee = arch->symboltab->getGlobalScope()->queryFunction(pcode.input(call, 0).getAddr());
    if (callee != nullptr && callee->getFuncProto().isNoReturn())
      return;
    auto *prototype = new g::FuncProto();
    if (callee != nullptr && callee != context.function)
      prototype->copy(callee->getFuncProto());
    else
      prototype->setInternal(arch->defaultfp, arch->types->getTypeVoid());
    prototype->setNoReturn(true);
    context.function->getOverride().insertProtoOverride(at, prototype);
  }

  // Hands the table to the core, which would otherwise analyse the whole function again to find it.
  // With an index, the jump is on that, so that the cases get their real values.
  Pcode::Op dispatch(const Switch &table, const Pcode::Op *original = nullptr) const {
    auto *known = new g::JumpTable(context.function->getArch(), code(table.address).getAddr());
    context.function->jumpvec.push_back(known);
    for (const Case &option : table.cases)
      known->addresstable.push_back(code(option.target).getAddr());
    bool keepsTarget = original != nullptr && !table.has_index;
    return pcode.make(g::CPUI_BRANCHIND, {keepsTarget ? pcode.input(*original, 0) : indexOf(table)});
  }
};

} // namespace reswarm
