// Adds the ways of exceptions to an instruction's p-code. `thrown` says which clause is taken, and `caught`
// and `selector` give what the unwinder puts in a handler's registers. Our passes make `try` and `catch` of
// the branches on those.
#pragma once

#include "instruction.hh"

namespace reswarm {

class Landings : Editor {
public:
  using Editor::Editor;

  void add(uint64_t address) const {
    const Landing *end = context.job->landings.data() + context.job->landings.size();
    auto isBefore = [](const Landing &it, uint64_t at) { return it.address < at; };
    std::ptrdiff_t early = 0;
    for (const Landing *it = std::lower_bound(context.job->landings.data(), end, address, isBefore);
         it != end && it->address == address; ++it) {
      auto count = static_cast<std::ptrdiff_t>(pcode.ops.size());
      apply(*it);
      if (it->is_early)
        early = std::rotate(pcode.ops.begin() + early, pcode.ops.begin() + count, pcode.ops.end()) -
                pcode.ops.begin();
    }
  }

private:
  void apply(const Landing &landing) const {
    g::VarnodeData stack = context.function->getArch()->getStackSpace()->getSpacebase(0);
    auto own = [&] { return context.registerPart(landing.register_number, word()); };
    g::VarnodeData saved = scratch(SAVED_REGISTERS + landing.register_number, word());
    g::VarnodeData value = constant(landing.value & g::calc_mask(static_cast<g::int4>(word())), word());
    g::VarnodeData first = scratch(PASSING, word()), second = scratch(SECOND, word());
    auto memory = reinterpret_cast<g::uintp>(sleigh.getDefaultDataSpace());
    switch (landing.kind) {
    case LandingKind::Throws:
      return operate(THROWN, second);
    case LandingKind::Jumps:
      return append(g::CPUI_BRANCH, {code(landing.target)});
    case LandingKind::JumpsForClause:
    case LandingKind::JumpsForValue:
      append(g::CPUI_INT_EQUAL, {landing.kind == LandingKind::JumpsForValue ? saved : second, value},
             scratch(PASSING, 1));
      return append(g::CPUI_CBRANCH, {code(landing.target), scratch(PASSING, 1)});
    case LandingKind::MovesStack:
      return append(g::CPUI_INT_ADD, {stack, value}, stack);
    case LandingKind::SetsStack:
      return append(g::CPUI_INT_ADD, {saved, value}, stack);
    case LandingKind::Catches:
      return operate(CAUGHT, own());
    case LandingKind::Selects:
      return operate(SELECTOR, own());
    case LandingKind::FindsFrame:
      return append(g::CPUI_INT_ADD, {stack, value}, own());
    case LandingKind::CatchesInFrame:
      operate(CAUGHT, second);
      append(g::CPUI_INT_ADD, {stack, value}, first);
      return append(g::CPUI_STORE, {constant(memory, sizeof memory), first, second});
    case LandingKind::Clears:
      return append(g::CPUI_COPY, {constant(0, word())}, own());
    case LandingKind::Saves:
      return append(g::CPUI_COPY, {own()}, saved);
    case LandingKind::Restores:
      return append(g::CPUI_COPY, {saved}, own());
    case LandingKind::Stops:
      // A jump to itself needs no values, as a return would.
      return append(g::CPUI_BRANCH, {constant(0, 4)});
    }
  }

  void operate(OwnOperation operation, g::VarnodeData result) const {
    append(g::CPUI_CALLOTHER, {constant(context.numberOf(operation), 4)}, result);
  }
};

} // namespace reswarm
