// The state that decides how bytes decode: Thumb or not, and what an `it` or the like left behind.
#pragma once

#include "context.hh"

namespace reswarm {

// SLEIGH would remember such state for ever and spread it over later addresses, so that one call to
// ARM code could turn the rest of a Thumb function into nonsense. Here the mode is given, and the
// rest lasts only while instructions are read in a row.
class Modes : public g::ContextInternal {
public:
  // Makes what the processor's description set at `origin` the state of every address.
  void settle(const g::Address &origin, bool hasModes) {
    vector<g::uintm> initial(getContext(origin), getContext(origin) + getContextSize());
    std::copy(initial.begin(), initial.end(), getDefaultValue());
    database.clear();
    isArm = variables.count("TMode") != 0;
    thumbBit = hasModes ? &variables.at(isArm ? "TMode" : "ISA_MODE") : nullptr;
  }

  void forget() { database.clear(); }

  bool isArm = false;
  bool isCodeBigEndian = false;
  // On MIPS, this is MIPS16 or microMIPS.
  bool thumb = false;

  using ContextInternal::getContext;
  const g::uintm *getContext(const g::Address &address, g::uintb &first, g::uintb &last) const override {
    const g::uintm *stored = ContextInternal::getContext(address);
    current.assign(stored, stored + getContextSize());
    if (thumbBit != nullptr)
      thumbBit->setValue(current.data(), thumb ? 1 : 0);
    // An empty range, so that SLEIGH asks every time.
    first = 1;
    last = 0;
    return current.data();
  }

private:
  const g::ContextBitRange *thumbBit = nullptr;
  mutable vector<g::uintm> current;
};

} // namespace reswarm
