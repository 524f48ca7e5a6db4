// What the parts of the bridge share while one function is decompiled.
#pragma once

#include <algorithm>
#include <charconv>
#include <set>

#include "architecture.hh"
#include "funcdata.hh"
#include "ghidra/src/ffi.rs.h"

namespace reswarm {

namespace g = ghidra;
using std::string;
using std::vector;

inline string hex(uint64_t number) {
  char digits[16];
  return {digits, std::to_chars(digits, digits + sizeof digits, number, 16).ptr};
}

inline g::VarnodeData lowBytes(g::VarnodeData whole, g::uint4 size) {
  size = std::min(size, whole.size);
  if (whole.space->isBigEndian())
    whole.offset += whole.size - size;
  whole.size = size;
  return whole;
}

// The size of a pointer to data. An AVR's code has wider addresses.
inline g::int4 wordOf(const g::Funcdata &data) {
  return static_cast<g::int4>(data.getArch()->getDefaultDataSpace()->getAddrSize());
}

constexpr size_t FIRST_FLOAT_REGISTER = 32;

// Operations that we add to the processor's. `reaches` only keeps an address alive, and is not shown.
constexpr const char *OWN_OPERATIONS[] = {
    "alloca", "reaches", "TRUNC", "ROUND_AWAY", "thrown", "caught", "selector", "results", "peekb", "peek",
    "peekl",  "pokeb",   "poke",  "pokel",      "set_ds", "set_es", "set_ss",   "set_fs",  "set_gs"};
enum OwnOperation : std::uint8_t {
  ALLOCA,
  REACHES,
  ROUND_TOWARD_ZERO,
  ROUND_AWAY,
  THROWN,
  CAUGHT,
  SELECTOR,
  RESULTS,
  PEEKB,
  PEEK,
  PEEKL,
  POKEB,
  POKE,
  POKEL,
  SET_DS,
  SET_ES,
  SET_SS,
  SET_FS,
  SET_GS
};

struct Context {
  const Host *host = nullptr;
  const Job *job = nullptr;
  g::Funcdata *function = nullptr;
  // By the numbers that analysis uses.
  vector<g::VarnodeData> registers;
  Range standIns{};
  // It has two modes, and a pointer to code says which.
  bool hasModes = false;
  bool pushesReturnAddress = false;
  // It has 8 or 16 bits, and its arithmetic is on so many bytes.
  bool isSmall = false;
  g::int4 partSize = 0;
  Family family = Family::Other;
  // The convention says nothing of what is above a narrow argument.
  bool leavesUpperHalves = false;
  bool positionalArguments = false;
  // One bit for each register that a callee may change.
  uint64_t volatileRegisters = 0;
  g::uintb firstOwnOperation = 0;
  // The calls that have been given the prototype of the pointer that they go through.
  mutable std::set<uint64_t> typedCalls;

  // How far above the stack pointer the stack really starts.
  g::intb stackBias = 0;
  // The offsets of the stack that are left as loads and stores: from the first, and below the second.
  mutable std::pair<g::intb, g::intb> untracked;

  // The values that the core is not to merge for now.
  mutable vector<g::Varnode *> withheld;

  // The lowest place in the frame whose address is taken, once that is known. Else zero.
  mutable g::intb lowestShared = 0;

  bool isUntracked(g::intb offset) const { return offset >= untracked.first && offset < untracked.second; }

  g::uintb numberOf(OwnOperation operation) const { return firstOwnOperation + operation; }

  bool isStandIn(uint64_t address) const { return address >= standIns.first && address <= standIns.last; }

  // Whether its value alone shows a number to be an address.
  bool isAddress(uint64_t number) const {
    const rust::Vec<uint32_t> &plain = job->numbers;
    return (isStandIn(number) || (number >= job->displaced.first && number <= job->displaced.last)) &&
           !std::binary_search(plain.data(), plain.data() + plain.size(), number);
  }

  bool isInRegister(const g::Address &address) const {
    return std::any_of(registers.begin(), registers.end(), [&](const g::VarnodeData &it) {
      return address.overlap(0, it.getAddr(), static_cast<g::int4>(it.size)) >= 0;
    });
  }

  bool isFloatRegister(const g::Address &address) const {
    auto holds = [&](const g::VarnodeData &it) {
      return address.overlap(0, it.getAddr(), static_cast<g::int4>(it.size)) >= 0;
    };
    if (address.isJoin())
      return isFloatRegister(function->getArch()->findJoin(address.getOffset())->getPiece(0).getAddr());
    return std::any_of(registers.begin() + FIRST_FLOAT_REGISTER, registers.end(), holds);
  }

  // A value in a register of one kind must have a type of that kind, or C would pass it in one of the other.
  const g::Datatype *asStored(const g::Datatype *type, const g::Address &storage) const {
    g::int4 size = type->getSize();
    bool isFloat = type->getMetatype() == g::TYPE_FLOAT;
    if ((size != 4 && size != 8 && size != 10) || storage.isInvalid() ||
        storage.getSpace() == function->getArch()->getStackSpace() || isFloat == isFloatRegister(storage) ||
        type->getMetatype() == g::TYPE_STRUCT)
      return type;
    return function->getArch()->types->getBase(size, isFloat ? g::TYPE_UNKNOWN : g::TYPE_FLOAT);
  }

  g::VarnodeData registerPart(size_t number, g::uint4 size) const {
    g::VarnodeData whole = registers.at(number);
    // ARM has a double in two singles.
    if (number >= FIRST_FLOAT_REGISTER && whole.size == 4) {
      whole.offset -= family == Family::Arm && whole.space->isBigEndian() ? 4 : 0;
      whole.size = 8;
    }
    if (family == Family::RealMode && whole.size == 2)
      whole.size = 4;
    return lowBytes(whole, size);
  }

  // Calls `visit` with each rewrite of the instruction at `address`.
  template <typename Visit> void eachRewrite(uint64_t address, Visit visit) const {
    const Rewrite *end = job->rewrites.data() + job->rewrites.size();
    auto isBefore = [](const Rewrite &rewrite, uint64_t at) { return rewrite.address < at; };
    for (const Rewrite *it = std::lower_bound(job->rewrites.data(), end, address, isBefore);
         it != end && it->address == address; ++it)
      visit(*it);
  }

  const Function *callee(const g::Address &address) const {
    for (const Function &candidate : job->functions)
      if (!address.isInvalid() && candidate.address == address.getOffset())
        return &candidate;
    return nullptr;
  }

  // The prototype that the job has for this one call.
  const Function *callAt(uint64_t site) const {
    const Function *end = job->calls.data() + job->calls.size();
    auto isBefore = [](const Function &call, uint64_t at) { return call.address < at; };
    const Function *found = std::lower_bound(job->calls.data(), end, site, isBefore);
    return found != end && found->address == site ? found : nullptr;
  }

  // A pointer to Thumb code is odd.
  const Function *pointedTo(g::AddrSpace *space, uint64_t pointer) const {
    const Function *exact = callee(g::Address(space, pointer));
    return exact != nullptr || !hasModes ? exact : callee(g::Address(space, pointer & ~uint64_t{1}));
  }

  const Switch *switchAt(uint64_t address) const {
    for (const Switch &candidate : job->switches)
      if (candidate.address == address)
        return &candidate;
    return nullptr;
  }
};

} // namespace reswarm
