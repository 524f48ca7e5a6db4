// Keeps loads and stores in their order. The core is cavalier about that in ways that change what the C does.
#pragma once

#include <unordered_set>

#include "lean.hh"

namespace reswarm {

// The values that come from memory or from a call, or are computed from such.
inline std::unordered_set<const g::Varnode *> valuesFromOutside(g::Funcdata &data) {
  g::AddrSpace *stack = data.getArch()->getStackSpace();
  vector<const g::Varnode *> pending(data.beginLoc(stack), data.endLoc(stack));
  for (auto it = data.beginOpAlive(); it != data.endOpAlive(); ++it)
    if ((*it)->getOut() != nullptr &&
        ((*it)->code() == g::CPUI_LOAD || (*it)->isCall() || (*it)->isIndirectCreation()))
      pending.push_back((*it)->getOut());
  std::unordered_set<const g::Varnode *> found(pending.begin(), pending.end());
  while (!pending.empty()) {
    const g::Varnode *value = pending.back();
    pending.pop_back();
    for (const g::PcodeOp *user : value->descend) {
      // These scale or widen an index.
      bool isIndex = user->code() == g::CPUI_INT_MULT || user->code() == g::CPUI_INT_LEFT ||
                     user->code() == g::CPUI_INT_ZEXT || user->code() == g::CPUI_INT_SEXT;
      if (!isIndex && user->getOut() != nullptr && found.insert(user->getOut()).second)
        pending.push_back(user->getOut());
    }
  }
  return found;
}

// The address of a local can be stored, and come back in any pointer that is loaded. The core lets only those
// accesses reach the frame whose address it sees being computed from the stack pointer. This adds the others.
inline int guardSharedSlots(const Context &context, g::Funcdata &data) {
  g::AddrSpace *stack = data.getArch()->getStackSpace();
  g::intb lowest = data.getHeritagePass() == 1 && context.untracked.first == context.untracked.second
                       ? lowestShared(data)
                       : 0;
  if (lowest == 0)
    return 0;
  vector<g::PcodeOp *> unused;
  data.heritage.discoverIndexedStackPointers(stack, unused, false);
  data.heritage.getInfo(stack)->loadGuardSearch = true;
  auto fromOutside = valuesFromOutside(data);
  for (g::OpCode code : {g::CPUI_LOAD, g::CPUI_STORE}) {
    for (auto it = data.beginOp(code); it != data.endOp(code); ++it) {
      if ((*it)->isDead() || (*it)->usesSpacebasePtr() || fromOutside.count((*it)->getIn(1)) == 0)
        continue;
      g::LoadGuard guard{};
      guard.set(*it, stack, stack->wrapOffset(lowest));
      guard.minimumOffset = guard.pointerBase;
      guard.analysisState = 1;
      (code == g::CPUI_LOAD ? data.heritage.loadGuard : data.heritage.storeGuard).push_front(guard);
      data.opMarkSpacebasePtr(*it);
    }
  }
  return 0;
}

// A call can change a slot whose address is taken. The core forgets that unless the function itself has
// written the slot. So after `f(&x); y = x; f(&x);` it shows `x` in place of `y`, and it keeps other values
// in `x` across calls.
inline int keepSlotsThatCalleesFill(const Context & /*context*/, g::Funcdata &data) {
  g::AddrSpace *stack = data.getArch()->getStackSpace();
  g::intb lowest = data.getHeritagePass() > 1 ? lowestShared(data) : 0;
  auto it = data.beginLoc(g::Address(stack, stack->wrapOffset(lowest)));
  while (lowest < 0 && it != data.endLoc(stack)) {
    vector<g::Varnode *> versions(it, data.endLoc((*it)->getSize(), (*it)->getAddr()));
    std::advance(it, versions.size());
    // This is how the core knows a saved register.
    auto isSave = [](const g::Varnode *value) {
      return value->isWritten() && !value->getDef()->isMarker() && !value->isDirectWrite() &&
             value->getDef()->code() == g::CPUI_COPY && value->getDef()->getIn(0)->isInput();
    };
    if (std::none_of(versions.begin(), versions.end(), isSave))
      for (g::Varnode *value : versions)
        if (value->isAddrForce() && !value->hasNoLocalAlias())
          value->setDirectWrite();
  }
  return 0;
}

// The bytes that a load or a store accesses. A fixed address has no base.
struct Access {
  const g::Varnode *base;
  g::uintb offset = 0;
  g::uintb size;
  g::uintb mask;

  explicit Access(const g::PcodeOp &op)
      : base(op.getIn(1)), size((op.code() == g::CPUI_LOAD ? op.getOut() : op.getIn(2))->getSize()),
        mask(g::calc_mask(base->getSize())) {
    while (const g::PcodeOp *sum = base->getDef()) {
      bool isSum =
          sum->code() == g::CPUI_INT_ADD || sum->code() == g::CPUI_PTRSUB || sum->code() == g::CPUI_PTRADD;
      if (!isSum || !sum->getIn(1)->isConstant())
        break;
      offset += sum->getIn(1)->getOffset() * (sum->code() == g::CPUI_PTRADD ? sum->getIn(2)->getOffset() : 1);
      base = sum->getIn(0);
    }
    if (base->isConstant())
      offset += std::exchange(base, nullptr)->getOffset();
  }

  bool isSame(const Access &other) const { return base == other.base && offset == other.offset; }

  bool mayOverlap(const Access &other) const {
    return base != other.base || ((other.offset - offset) & mask) < size ||
           ((offset - other.offset) & mask) < other.size;
  }
};

inline bool isDeviceAccess(const Context &context, const g::PcodeOp &op) {
  if (op.code() != g::CPUI_LOAD && op.code() != g::CPUI_STORE)
    return false;
  Access access(op);
  return access.base == nullptr && context.host->is_device(access.offset & access.mask);
}

// Whether it is in a small loop that neither stores nor calls.
inline bool isInQuietLoop(const g::BlockBasic &start) {
  constexpr size_t MAX_BLOCKS = 16;
  auto changesMemory = [](const g::PcodeOp *op) {
    return op->code() == g::CPUI_STORE || op->code() == g::CPUI_CALL || op->code() == g::CPUI_CALLIND;
  };
  vector<const g::BlockBasic *> reached{&start};
  for (size_t next = 0; next < reached.size() && next < MAX_BLOCKS; ++next) {
    const g::BlockBasic &block = *reached[next];
    if (std::any_of(block.op.begin(), block.op.end(), changesMemory))
      continue;
    for (g::int4 edge = 0; edge < block.sizeOut(); ++edge) {
      const auto *to = static_cast<const g::BlockBasic *>(block.getOut(edge));
      if (to == &start)
        return true;
      if (std::find(reached.begin(), reached.end(), to) == reached.end())
        reached.push_back(to);
    }
  }
  return false;
}

// Whether a load would read something else, or at another time, if it were written where its value is used.
inline bool cannotMove(const Context &context, g::Funcdata &data, const g::PcodeOp &load) {
  const g::Cover &cover = *load.getOut()->getCover();
  Access read(load);
  bool isDevice = isDeviceAccess(context, load);
  if (isDevice && (load.getOut()->loneDescend() == nullptr || cover.cover.size() > 1))
    return true;
  // Whether it may leave a loop depends on what that waits for, which is judged later.
  if (context.job->is_optimised && cover.cover.size() > 1 &&
      (read.base == nullptr || !read.base->isWritten() ||
       read.base->getDef()->getParent() != load.getParent()) &&
      isInQuietLoop(*load.getParent()))
    return true;
  auto interferes = [&](const g::PcodeOp *op) {
    const g::Varnode *result = op->getOut();
    bool writesSharedSlot =
        result != nullptr && !op->isMarker() && result->isAddrTied() && !result->hasNoLocalAlias();
    return ((op->code() == g::CPUI_STORE && read.mayOverlap(Access(*op))) ||
            (op->code() == g::CPUI_LOAD && context.job->is_optimised && read.isSame(Access(*op))) ||
            (op->code() == g::CPUI_CALLOTHER && result == nullptr) ||
            (writesSharedSlot && read.base != nullptr) || (isDevice && isDeviceAccess(context, *op))) &&
           cover.contain(op, 2);
  };
  for (const auto &[index, part] : cover.cover) {
    const auto &block = *static_cast<const g::BlockBasic *>(data.getBasicBlocks().getBlock(index));
    bool isOwn = &block == load.getParent();
    // In a loop, it would be read again each time round.
    if (!isOwn && block.hasLoopIn())
      return true;
    g::uintm last = g::CoverBlock::getUIndex(part.getStop());
    for (auto it = isOwn ? std::next(load.basiciter) : block.op.begin();
         it != block.op.end() && (*it)->getSeqNum().getOrder() <= last; ++it)
      if (interferes(*it))
        return true;
  }
  return false;
}

inline int keepLoadsInPlace(const Context &context, g::Funcdata &data) {
  for (auto it = data.beginOp(g::CPUI_LOAD); it != data.endOp(g::CPUI_LOAD); ++it) {
    g::Varnode *value = (*it)->getOut();
    if (!(*it)->isDead() && value->isImplied() && cannotMove(context, data, **it)) {
      value->clearImplied();
      value->setExplicit();
    }
  }
  return 0;
}

} // namespace reswarm
