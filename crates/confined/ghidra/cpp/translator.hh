// SLEIGH, loaded from memory, with the plan's rewrites applied to the p-code that it makes.
#pragma once

#include "landings.hh"
#include "mends.hh"
#include "real_mode.hh"
#include "register_list.hh"
#include "rewrites.hh"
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

class Translator : public g::Sleigh {
public:
  Translator(g::LoadImage *image, Modes *modes, const Context &context, rust::Slice<const uint8_t> sla)
      : Sleigh(image, modes), context(context), modes(*modes) {
    ByteStream stream(sla);
    g::sla::FormatDecode decoder(this);
    decoder.ingestStream(stream);
    decode(decoder);
  }

  using Sleigh::setDefaultDataSpace;

  // SLEIGH does not check for the end of its pool of 75 parser states, and a list of registers needs more.
  // Nor does it count operands, of which a vector instruction can have one for each lane of each register.
  void initialize(g::DocumentStorage &store) override {
    constexpr g::int4 STATES = 256, OPERANDS = 72;
    Sleigh::initialize(store);
    for (g::int4 index = 0; index < discache->minimumreuse; ++index)
      discache->list[index]->initialize(STATES, OPERANDS, getConstantSpace());
  }

  g::int4 oneInstruction(g::PcodeEmit &emit, const g::Address &address) const override {
    pcode.clear();
    const Switch *shared = context.switchAt(address.getOffset());
    g::int4 length = 1;
    if (shared != nullptr && isOnlyAnAddress(*shared)) {
      pcode.ops.push_back(Rewrites(*this, context, pcode).dispatch(*shared));
    } else if (const Rewrite *trap = illegalTrapAt(address)) {
      Rewrites(*this, context, pcode).apply(*trap, address + length);
    } else {
      length = lift(address);
      Mends mends(*this, context, pcode);
      mends.dropReturnAddress();
      mends.correct(*loader, address);
      mends.simplify(address);
      if (context.family == Family::RealMode)
        RealMode(*this, context, pcode).balanceCall();
      Rewrites rewrites(*this, context, pcode);
      context.eachRewrite(address.getOffset(),
                          [&](const Rewrite &rewrite) { rewrites.apply(rewrite, address + length); });
      Landings(*this, context, pcode).add(address.getOffset());
    }
    pcode.emit(address, emit);
    return length;
  }

  // Some programs trap with bits that are no instruction.
  const Rewrite *illegalTrapAt(const g::Address &address) const {
    const Rewrite *trap = nullptr;
    context.eachRewrite(address.getOffset(),
                        [&](const Rewrite &it) { trap = it.kind == RewriteKind::Trap ? &it : trap; });
    try {
      if (trap != nullptr)
        instructionLength(address);
      return nullptr;
    } catch (const g::BadDataError &) {
      return trap;
    }
  }

  // What analysis reads: SLEIGH's own p-code, with no rewrites.
  g::int4 plainInstruction(g::PcodeEmit &emit, const g::Address &address) const {
    if (context.family != Family::RealMode && !(context.family == Family::Mips && modes.thumb))
      return rawInstruction(emit, address);
    Pcode own;
    g::int4 length = rawInstruction(own, address);
    if (context.family == Family::RealMode)
      RealMode(*this, context, own).flatten(*loader, address);
    else
      own.replaceInputs(getRegister("zero"), {getConstantSpace(), 0, 4});
    own.emit(address, emit);
    return length;
  }

  g::int4 rawInstruction(g::PcodeEmit &emit, const g::Address &address) const {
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
    Mends(*this, context, pcode).correct(*loader, address);
    if (context.family == Family::Xtensa)
      followLoops(address + length);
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
  const Context &context;
  Modes &modes;
  mutable Pcode pcode, trial;
  // Where the instruction that was read last starts and ends.
  mutable g::Address lastStart, lastEnd;

  // The starts of Xtensa's loops that have been met, by their ends.
  mutable std::map<g::uintb, g::uintb> loops;

  void followLoops(const g::Address &next) const {
    if (auto found = loops.find(next.getOffset()); found != loops.end())
      Editor(*this, context, pcode).loopBack(next, found->second);
    for (const Pcode::Op &op : pcode.ops)
      if (op.code == g::CPUI_COPY && op.out == getRegister("LEND") &&
          pcode.input(op, 0).space == getConstantSpace())
        loops[pcode.input(op, 0).offset] = next.getOffset();
  }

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

  bool isOnlyAnAddress(const Switch &table) const {
    bool isJump = false;
    context.eachRewrite(table.address,
                        [&](const Rewrite &it) { isJump |= it.kind == RewriteKind::Dispatch; });
    return !isJump;
  }
};

} // namespace reswarm
