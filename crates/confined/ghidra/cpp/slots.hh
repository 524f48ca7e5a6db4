// Takes the slots of a very large function's frame away from the core. It would give each one a node at
// nearly every join, call and store, wherever it is used, and an interpreter has hundreds. Those that
// nothing can point to become temporaries, and the others loads and stores.
#pragma once

#include <map>

#include "lean.hh"

namespace reswarm {

class LargeFrame {
public:
  LargeFrame(const Context &context, g::Funcdata &data)
      : context(context), data(data), stack(data.getArch()->getStackSpace()) {}

  void run() {
    vector<Slot> slots = gather();
    auto stores = static_cast<size_t>(std::distance(data.beginOp(g::CPUI_STORE), data.endOp(g::CPUI_STORE)));
    if (slots.size() * (data.getBasicBlocks().getSize() + stores) < WORTHWHILE ||
        data.findSpacebaseInput(stack) == nullptr)
      return;
    g::AliasChecker aliases;
    aliases.gather(&data, stack, false);
    data.getScopeLocal()->clearUnlockedCategory(g::Symbol::no_category);
    context.untracked = {context.stackBias, context.stackBias};
    for (g::uintb alias : aliases.getAlias())
      context.untracked.first = std::min(context.untracked.first, signedOffset(stack, alias));
    for (Slot &slot : slots) {
      // Any slot above one whose address is taken could be a field of that.
      bool isPrivate = slot.isWhole && !isDeclared(slot) &&
                       (savesRegister(slot) || !context.isUntracked(signedOffset(stack, slot.offset)));
      if (isPrivate && findLifetime(slot))
        promote(slot);
      else if (context.isUntracked(signedOffset(stack, slot.offset)))
        isPrivate ? rename(slot) : untrack(slot);
    }
  }

private:
  // Slots times blocks and stores.
  static constexpr size_t WORTHWHILE = 40000;
  static constexpr size_t MAX_LIVE_BLOCKS = 400;

  // Ordered by index, so that the result does not depend on where blocks were allocated.
  struct ByIndex {
    bool operator()(const g::FlowBlock *a, const g::FlowBlock *b) const {
      return a->getIndex() < b->getIndex();
    }
  };
  template <typename Value> using PerBlock = std::map<g::FlowBlock *, Value, ByIndex>;

  struct Slot {
    g::uintb offset;
    g::int4 size;
    // Every access is to all of it, and to nothing else.
    bool isWhole;
    // In the order in which they happen.
    PerBlock<vector<g::Varnode *>> accesses;
    // The blocks that it is live into, and its value there.
    PerBlock<g::Varnode *> liveIn;
  };

  const Context &context;
  g::Funcdata &data;
  g::AddrSpace *stack;

  bool isDeclared(const Slot &slot) const {
    return !context.job->locals.empty() &&
           data.getScopeLocal()->findOverlap(g::Address(stack, slot.offset), slot.size) != nullptr;
  }

  static const g::Varnode *throughCopies(const g::Varnode *value) {
    return value->isWritten() && value->getDef()->code() == g::CPUI_COPY
               ? throughCopies(value->getDef()->getIn(0))
               : value;
  }

  static bool savesRegister(const Slot &slot) {
    for (const auto &[block, accesses] : slot.accesses)
      for (const g::Varnode *access : accesses)
        if (throughCopies(access)->isUnaffected())
          return true;
    return false;
  }

  // Moves a slot to where calls do not affect it, and leaves its joins to the core.
  void rename(const Slot &slot) {
    g::Varnode *model = data.newUnique(slot.size);
    g::Address place = model->getAddr();
    data.deleteVarnode(model);
    for (const auto &[block, accesses] : slot.accesses) {
      for (g::Varnode *access : accesses) {
        g::PcodeOp *op = opOf(access);
        if (access->isWritten()) {
          data.opUnsetOutput(op);
          data.newVarnodeOut(slot.size, place, op);
        } else {
          data.opSetInput(op, data.newVarnode(slot.size, place), op->getSlot(access));
        }
        data.deleteVarnode(access);
      }
    }
  }

  void untrack(const Slot &slot) {
    g::Varnode *base = data.findSpacebaseInput(stack);
    g::ScopeLocal &scope = *data.getScopeLocal();
    g::Address place(stack, slot.offset);
    // It bounds the variable below it, and gives the printer a name.
    if (slot.offset + slot.size - 1 >= slot.offset && scope.findOverlap(place, slot.size) == nullptr)
      scope.setAttribute(
          scope.addSymbol("", data.getArch()->types->getBase(slot.size, g::TYPE_UNKNOWN), place, {})
              ->getSymbol(),
          g::Varnode::typelock);
    for (const auto &[block, accesses] : slot.accesses)
      for (g::Varnode *access : accesses)
        accessByPointer(data, access, [&](g::PcodeOp *user) {
          return insertOp(data, user, g::CPUI_INT_ADD, base->getSize(),
                          {base, data.newConstant(base->getSize(), slot.offset)});
        });
  }

  static g::PcodeOp *opOf(g::Varnode *access) {
    return access->isWritten() ? access->getDef() : access->loneDescend();
  }

  vector<Slot> gather() const {
    vector<Slot> slots;
    g::uintb end = 0;
    for (auto it = data.beginLoc(stack); it != data.endLoc(stack); ++it) {
      g::Varnode *access = *it;
      if (slots.empty() || slots.back().offset != access->getOffset() ||
          slots.back().size != access->getSize()) {
        bool overlaps = !slots.empty() && access->getOffset() < end;
        if (overlaps)
          slots.back().isWhole = false;
        slots.push_back({access->getOffset(), access->getSize(), !overlaps, {}, {}});
        end = std::max(end, access->getOffset() + access->getSize());
      }
      const g::PcodeOp *op = opOf(access);
      if (op == nullptr || access->isInput() || op->isMarker() ||
          (access->isWritten() && !access->hasNoDescend()))
        slots.back().isWhole = false;
      else
        slots.back().accesses[opOf(access)->getParent()].push_back(access);
    }
    return slots;
  }

  // Says whether every read has a write before it, and every write a read after it.
  static bool findLifetime(Slot &slot) {
    auto when = [](g::Varnode *it) {
      return std::make_pair(opOf(it)->getSeqNum().getOrder(), it->isWritten());
    };
    vector<g::FlowBlock *> queue;
    for (auto &[block, accesses] : slot.accesses) {
      std::sort(accesses.begin(), accesses.end(), [&](auto *a, auto *b) { return when(a) < when(b); });
      if (!accesses.front()->isWritten() && slot.liveIn.emplace(block, nullptr).second)
        queue.push_back(block);
    }
    while (!queue.empty()) {
      g::FlowBlock *block = queue.back();
      queue.pop_back();
      if (block->sizeIn() == 0 || slot.liveIn.size() > MAX_LIVE_BLOCKS)
        return false;
      for (g::int4 edge = 0; edge < block->sizeIn(); ++edge)
        if (lastWrite(slot, block->getIn(edge)) == nullptr &&
            slot.liveIn.emplace(block->getIn(edge), nullptr).second)
          queue.push_back(block->getIn(edge));
    }
    // A write that nothing here reads may be an argument of a call.
    for (auto &[block, accesses] : slot.accesses) {
      bool isLiveOut = false;
      for (g::int4 edge = 0; edge < block->sizeOut(); ++edge)
        isLiveOut |= slot.liveIn.count(block->getOut(edge)) != 0;
      for (size_t index = 0; index < accesses.size(); ++index)
        if (accesses[index]->isWritten() &&
            (index + 1 < accesses.size() ? accesses[index + 1]->isWritten() : !isLiveOut))
          return false;
    }
    return true;
  }

  static g::Varnode *lastWrite(const Slot &slot, g::FlowBlock *block) {
    auto found = slot.accesses.find(block);
    if (found == slot.accesses.end())
      return nullptr;
    auto last =
        std::find_if(found->second.rbegin(), found->second.rend(), [](auto *it) { return it->isWritten(); });
    return last == found->second.rend() ? nullptr : *last;
  }

  static g::Varnode *valueAfter(const Slot &slot, g::FlowBlock *block) {
    g::Varnode *written = lastWrite(slot, block);
    return written != nullptr ? written : slot.liveIn.at(block);
  }

  // There is one way into the block, and it has been visited.
  static bool inherits(const g::FlowBlock &block) {
    return block.sizeIn() == 1 && block.getIn(0)->getIndex() < block.getIndex();
  }

  void promote(Slot &slot) {
    for (auto &[block, accesses] : slot.accesses)
      for (g::Varnode *&access : accesses)
        if (access->isWritten())
          access = moveOffStack(access);
    for (auto &[block, value] : slot.liveIn)
      value = inherits(*block) ? valueAfter(slot, block->getIn(0)) : merge(slot, *block);
    for (auto &[block, value] : slot.liveIn)
      for (g::int4 edge = 0; !inherits(*block) && edge < block->sizeIn(); ++edge)
        data.opSetInput(value->getDef(), valueAfter(slot, block->getIn(edge)), edge);
    for (auto &[block, accesses] : slot.accesses) {
      g::Varnode *value = accesses.front()->isWritten() ? nullptr : slot.liveIn.at(block);
      for (g::Varnode *access : accesses) {
        if (access->isWritten()) {
          value = access;
        } else {
          data.opSetInput(opOf(access), value, opOf(access)->getSlot(access));
          data.deleteVarnode(access);
        }
      }
    }
  }

  g::Varnode *moveOffStack(g::Varnode *written) {
    g::PcodeOp *op = written->getDef();
    g::int4 size = written->getSize();
    data.opUnsetOutput(op);
    data.deleteVarnode(written);
    return data.newUniqueOut(size, op);
  }

  g::Varnode *merge(const Slot &slot, g::FlowBlock &block) {
    g::PcodeOp *op = data.newOp(block.sizeIn(), block.getStart());
    data.opSetOpcode(op, g::CPUI_MULTIEQUAL);
    data.opInsertBegin(op, static_cast<g::BlockBasic *>(&block));
    return data.newUniqueOut(slot.size, op);
  }
};

// The variable that a load or store of an untracked slot is in, and how far into it.
inline std::pair<g::Symbol *, g::int4> untrackedVariable(const Context &context, const g::PcodeOp &access) {
  auto bare = [](const g::Varnode *value) {
    return value->isWritten() && value->getDef()->code() == g::CPUI_CAST ? value->getDef()->getIn(0) : value;
  };
  const g::PcodeOp *sum = bare(access.getIn(1))->getDef();
  if (sum == nullptr || sum->code() != g::CPUI_INT_ADD || !bare(sum->getIn(0))->isSpacebase() ||
      !bare(sum->getIn(0))->isInput() || !sum->getIn(1)->isConstant())
    return {};
  g::Address place(context.function->getArch()->getStackSpace(), sum->getIn(1)->getOffset());
  g::SymbolEntry *entry = context.function->getScopeLocal()->findContainer(place, 1, {});
  if (entry == nullptr)
    return {};
  return {entry->getSymbol(), static_cast<g::int4>(place.getOffset() - entry->getFirst())};
}

// Gives each untracked slot the type that it is most often read as.
inline int typeUntrackedSlots(const Context &context, g::Funcdata &data) {
  std::map<std::pair<g::Symbol *, g::Datatype *>, int> votes;
  std::map<g::Symbol *, int> most;
  for (auto it = data.beginOp(g::CPUI_LOAD); it != data.endOp(g::CPUI_LOAD); ++it) {
    g::Symbol *symbol = (*it)->isDead() ? nullptr : untrackedVariable(context, **it).first;
    if (symbol == nullptr || !symbol->isSizeTypeLocked() ||
        symbol->getType()->getSize() != (*it)->getOut()->getSize())
      continue;
    g::Datatype *type = (*it)->getOut()->getHigh()->getType();
    if (int count = ++votes[{symbol, type}]; count > most[symbol]) {
      most[symbol] = count;
      symbol->type = type;
    }
  }
  return 0;
}

inline int promoteSlots(const Context &context, g::Funcdata &data) {
  if (data.getHeritagePass() == 1 && !context.job->cautious)
    LargeFrame(context, data).run();
  return 0;
}

} // namespace reswarm
