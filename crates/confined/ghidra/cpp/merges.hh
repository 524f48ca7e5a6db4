// Keeps other values out of the slots whose addresses are taken. The core lets a temporary share such a
// variable once it sees no more reads of that, although a load through a pointer may yet come.
#pragma once

#include "lean.hh"

namespace reswarm {

inline bool isSharedSlot(const g::Varnode &value) {
  return value.isAddrTied() && !value.hasNoLocalAlias() && value.getSpace()->getType() == g::IPTR_SPACEBASE;
}

// The core knows that a value which is live across a call or a store cannot be kept in such a slot.
inline int countLoadsAsUses(const Context & /*context*/, g::Funcdata &data) {
  g::StackAffectingOps &uses = data.getMerge().stackAffectingOps;
  if (uses.isPopulated())
    return 0;
  for (const g::LoadGuard &guard : data.getLoadGuards())
    if (guard.isValid(g::CPUI_LOAD))
      uses.addOp(guard.getOp());
  uses.populate();
  return 0;
}

// The core merges nothing that has this flag.
inline void withhold(const Context &context, g::Varnode &value) {
  if (!value.isProtoPartial())
    context.withheld.push_back(&value);
  value.setProtoPartial();
}

inline int releaseSlots(const Context &context, g::Funcdata & /*data*/) {
  for (g::Varnode *value : std::exchange(context.withheld, {}))
    value->clearProtoPartial();
  return 0;
}

inline int withholdSlots(const Context &context, g::Funcdata &data) {
  g::AddrSpace *stack = data.getArch()->getStackSpace();
  for (auto it = data.beginLoc(stack); it != data.endLoc(stack); ++it)
    if (isSharedSlot(**it) && !(*it)->isProtoPartial())
      for (g::Varnode *instance : (*it)->getHigh()->inst)
        withhold(context, *instance);
  return 0;
}

// The other side of a copy may become the slot only if it has no other value, and takes that in the same
// block.
inline int withholdCopiedSlots(const Context &context, g::Funcdata &data) {
  for (auto it = data.beginOpAlive(); it != data.endOpAlive(); ++it) {
    if ((*it)->code() != g::CPUI_COPY)
      continue;
    g::Varnode &to = *(*it)->getOut(), &from = *(*it)->getIn(0);
    bool isRemote = from.isWritten() && from.getDef()->getParent() != (*it)->getParent();
    if (isSharedSlot(to) && (from.getHigh()->numInstances() > 1 || isRemote))
      withhold(context, to);
    if (isSharedSlot(from) && to.getHigh()->numInstances() > 1)
      withhold(context, from);
  }
  return 0;
}

} // namespace reswarm
