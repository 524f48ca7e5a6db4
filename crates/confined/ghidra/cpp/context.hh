// What the parts of the bridge share while one function is decompiled.
#pragma once

#include <algorithm>
#include <charconv>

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

constexpr size_t FIRST_FLOAT_REGISTER = 32;

struct Context {
  const Host *host = nullptr;
  const Job *job = nullptr;
  g::Funcdata *function = nullptr;
  // By the numbers that analysis uses.
  vector<g::VarnodeData> registers;
  Range standIns{};
  bool hasThumb = false;
  bool isSparc = false;
  bool positionalArguments = false;
  Variadics variadics = Variadics::AsDeclared;

  // How far above the stack pointer the stack really starts.
  g::intb stackBias = 0;
  // The offsets of the stack that are left as loads and stores: from the first, and below the second.
  mutable std::pair<g::intb, g::intb> untracked;

  bool isUntracked(g::intb offset) const { return offset >= untracked.first && offset < untracked.second; }

  bool isStandIn(uint64_t address) const { return address >= standIns.first && address <= standIns.last; }

  bool isFloatRegister(const g::Address &address) const {
    auto holds = [&](const g::VarnodeData &it) {
      return address.overlap(0, it.getAddr(), static_cast<g::int4>(it.size)) >= 0;
    };
    return std::any_of(registers.begin() + FIRST_FLOAT_REGISTER, registers.end(), holds);
  }

  // The low bytes of a register.
  g::VarnodeData registerPart(size_t number, g::uint4 size) const {
    g::VarnodeData part = registers.at(number);
    size = std::min(size, part.size);
    if (part.space->isBigEndian())
      part.offset += part.size - size;
    part.size = size;
    return part;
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

  // A pointer to Thumb code is odd.
  const Function *pointedTo(g::AddrSpace *space, uint64_t pointer) const {
    const Function *exact = callee(g::Address(space, pointer));
    return exact != nullptr || !hasThumb ? exact : callee(g::Address(space, pointer & ~uint64_t{1}));
  }

  const Switch *switchAt(uint64_t address) const {
    for (const Switch &candidate : job->switches)
      if (candidate.address == address)
        return &candidate;
    return nullptr;
  }
};

} // namespace reswarm
