// Keeps the core's SSA form small. Left alone, the core gives every flag, temporary, stack slot and
// global a node at every join, and most of them another at every call and store, only to delete
// nearly all of them again. In a large function that is most of its time.
#pragma once

#include <unordered_map>
#include <utility>

#include "context.hh"
#include "ruleaction.hh"

namespace reswarm {

// Removes dead flags and temporaries from raw p-code, and ties the rest to their readers wherever
// both are in one block.
class LocalValues {
public:
  LocalValues(const Context &context, g::Funcdata &data)
      : context(context), data(data), blocks(data.getBasicBlocks()) {}

  void run() {
    findFlags();
    vector<uint64_t> liveIn = flagLiveness();
    for (g::FlowBlock *block : blocks.getList())
      link(*static_cast<g::BlockBasic *>(block), liveAfter(*block, liveIn));
    // Only now is it known which temporaries another block reads.
    for (g::FlowBlock *block : blocks.getList())
      sweep(*static_cast<g::BlockBasic *>(block));
  }

  // A flag that is read after a call is the callee's answer. The core would take it for the one from before.
  void endFlagsAtCalls() {
    findFlags();
    for (g::int4 index = 0; !flags.empty() && index < data.numCalls(); ++index) {
      g::FuncCallSpecs &call = *data.getCallSpecs(index);
      vector<g::EffectRecord> effects(call.effectBegin(), call.effectEnd());
      for (const auto &flag : flags)
        effects.emplace_back(g::VarnodeData{registers, flag.first, 1}, g::EffectRecord::killedbycall);
      std::sort(effects.begin(), effects.end(), g::EffectRecord::compareByAddress);
      call.effectlist = effects;
    }
  }

private:
  const Context &context;
  g::Funcdata &data;
  const g::BlockGraph &blocks;
  // A bit for each one-byte register that no wider access overlaps and that carries no argument.
  std::unordered_map<g::uintb, uint64_t> flags;
  g::AddrSpace *registers = data.getArch()->getSpaceByName("register");
  // The temporaries that are read without a definition of the same size earlier in the block.
  g::RangeList escaping;

  void findFlags() {
    g::uintb coveredUntil = 0;
    const g::FuncProto &prototype = data.getFuncProto();
    for (auto it = data.beginLoc(registers); it != data.endLoc(registers);) {
      g::Address address = (*it)->getAddr();
      it = data.endLoc(address);
      g::int4 widest = (*std::prev(it))->getSize();
      bool isWhole =
          widest == 1 && address.getOffset() >= coveredUntil &&
          !(context.isSmall && context.isInRegister(address)) &&
          !data.getArch()->translate->getExactRegisterName(registers, address.getOffset(), 1).empty() &&
          prototype.hasEffect(address, 1) != g::EffectRecord::unaffected &&
          !prototype.possibleInputParam(address, 1) && !prototype.possibleOutputParam(address, 1);
      if (isWhole && flags.size() < 64)
        flags.emplace(address.getOffset(), uint64_t{1} << flags.size());
      coveredUntil = std::max(coveredUntil, address.getOffset() + widest);
    }
  }

  uint64_t flag(const g::Varnode *value) const {
    if (value == nullptr || value->getSize() != 1 || value->getSpace() != registers)
      return 0;
    auto found = flags.find(value->getOffset());
    return found == flags.end() ? 0 : found->second;
  }

  static bool isTemporary(const g::Varnode *value) {
    return value->getSpace()->getType() == g::IPTR_INTERNAL;
  }

  static uint64_t liveAfter(const g::FlowBlock &block, const vector<uint64_t> &liveIn) {
    uint64_t live = 0;
    for (g::int4 edge = 0; edge < block.sizeOut(); ++edge)
      live |= liveIn[block.getOut(edge)->getIndex()];
    return live;
  }

  vector<uint64_t> flagLiveness() const {
    vector<uint64_t> liveIn(blocks.getSize()), written(blocks.getSize());
    for (g::FlowBlock *block : blocks.getList()) {
      g::int4 index = block->getIndex();
      for (const g::PcodeOp *op : static_cast<g::BlockBasic *>(block)->op) {
        for (g::int4 slot = 0; slot < op->numInput(); ++slot)
          liveIn[index] |= flag(op->getIn(slot)) & ~written[index];
        written[index] |= flag(op->getOut());
      }
    }
    for (bool changed = true; std::exchange(changed, false);) {
      for (auto block = blocks.getList().rbegin(); block != blocks.getList().rend(); ++block) {
        g::int4 index = (*block)->getIndex();
        uint64_t live = liveIn[index] | (liveAfter(**block, liveIn) & ~written[index]);
        changed |= std::exchange(liveIn[index], live) != live;
      }
    }
    return liveIn;
  }

  void link(g::BlockBasic &block, uint64_t liveOut) {
    vector<g::Varnode *> defined;
    for (g::PcodeOp *op : block.op) {
      for (g::int4 slot = 0; slot < op->numInput(); ++slot) {
        g::Varnode *input = op->getIn(slot);
        if (!input->isFree() || (flag(input) == 0 && !isTemporary(input)))
          continue;
        auto last = std::find_if(defined.rbegin(), defined.rend(),
                                 [&](g::Varnode *it) { return it->intersects(*input); });
        if (last != defined.rend() && (*last)->getAddr() == input->getAddr() &&
            (*last)->getSize() == input->getSize()) {
          data.opSetInput(op, *last, slot);
          data.deleteVarnode(input);
        } else if (isTemporary(input)) {
          escaping.insertRange(input->getSpace(), input->getOffset(),
                               input->getOffset() + input->getSize() - 1);
        }
      }
      // A callee may set a flag as its answer.
      if (op->code() == g::CPUI_CALL || op->code() == g::CPUI_CALLIND)
        defined.erase(
            std::remove_if(defined.begin(), defined.end(), [&](g::Varnode *it) { return flag(it) != 0; }),
            defined.end());
      if (op->getOut() != nullptr && (flag(op->getOut()) != 0 || isTemporary(op->getOut())))
        defined.push_back(op->getOut());
    }
    // The last value of each flag that a later block reads must stay in its register.
    for (auto it = defined.rbegin(); it != defined.rend(); ++it) {
      if ((flag(*it) & liveOut) != 0)
        (*it)->setMark();
      liveOut &= ~flag(*it);
    }
  }

  bool escapes(const g::Varnode &value) const {
    g::Address last = value.getAddr() + (value.getSize() - 1);
    auto after = escaping.tree.upper_bound(g::Range(last.getSpace(), last.getOffset(), last.getOffset()));
    return after != escaping.tree.begin() && std::prev(after)->getLast() >= value.getOffset();
  }

  void sweep(g::BlockBasic &block) {
    vector<g::PcodeOp *> ops(block.op.rbegin(), block.op.rend());
    for (g::PcodeOp *op : ops) {
      g::Varnode *result = op->getOut();
      if (result == nullptr || (flag(result) == 0 && !isTemporary(result)))
        continue;
      if (result->isMark() || (isTemporary(result) && escapes(*result))) {
        result->clearMark();
      } else if (result->hasNoDescend() && !op->isCall()) {
        data.opDestroy(op);
      } else if (!isTemporary(result)) {
        data.opUnsetOutput(op);
        data.totalReplace(result, data.newUniqueOut(1, op));
      }
    }
  }
};

// Computes a value just before `user`.
inline g::Varnode *insertOp(g::Funcdata &data, g::PcodeOp *user, g::OpCode code, g::int4 size,
                            const vector<g::Varnode *> &inputs) {
  g::PcodeOp *op = data.newOp(static_cast<g::int4>(inputs.size()), user->getAddr());
  data.opSetOpcode(op, code);
  data.opSetAllInput(op, inputs);
  data.opInsertBefore(op, user);
  return data.newUniqueOut(size, op);
}

// The value of constant memory, if that is what lies there.
inline g::Varnode *constantAt(g::Funcdata &data, const g::Address &address, g::int4 size, g::PcodeOp *user) {
  g::Architecture &arch = *data.getArch();
  auto isFixed = [&](const g::Address &at) {
    return (arch.symboltab->getProperty(at) & g::Varnode::readonly) != 0;
  };
  if ((size > 8 && size != 16) || !isFixed(address) || !isFixed(address + (size - 1)))
    return nullptr;
  if (size == 16) {
    g::Varnode *first = constantAt(data, address, 8, user), *second = constantAt(data, address + 8, 8, user);
    if (first == nullptr || second == nullptr)
      return nullptr;
    if (!address.isBigEndian())
      std::swap(first, second);
    return insertOp(data, user, g::CPUI_PIECE, 16, {first, second});
  }
  g::uint1 bytes[8] = {};
  try {
    arch.loader->loadFill(bytes, size, address);
  } catch (const g::DataUnavailError &) {
    return nullptr;
  }
  g::uintb value = 0;
  for (g::int4 index = 0; index < size; ++index)
    value = value << 8 | bytes[address.isBigEndian() ? index : size - 1 - index];
  return data.newConstant(size, value);
}

// Replaces one read or write of a variable with a load or a store. `pointer` makes its address, just
// before the op that it is given.
template <typename Pointer> void accessByPointer(g::Funcdata &data, g::Varnode *access, Pointer pointer) {
  g::AddrSpace *memory = data.getArch()->getDefaultDataSpace();
  g::PcodeOp *op = access->isWritten() ? access->getDef() : access->loneDescend();
  g::int4 size = access->getSize();
  if (access->isWritten()) {
    data.opUnsetOutput(op);
    g::PcodeOp *store = data.newOp(3, op->getAddr());
    data.opSetOpcode(store, g::CPUI_STORE);
    data.opInsertAfter(store, op);
    data.opSetAllInput(store, {data.newVarnodeSpace(memory), pointer(store), data.newUniqueOut(size, op)});
  } else {
    g::Varnode *value = insertOp(data, op, g::CPUI_LOAD, size, {data.newVarnodeSpace(memory), pointer(op)});
    data.opSetInput(op, value, op->getSlot(access));
  }
  data.deleteVarnode(access);
}

inline g::intb signedOffset(const g::AddrSpace *space, g::uintb offset) {
  return g::sign_extend(static_cast<g::intb>(offset), static_cast<g::int4>(space->getAddrSize()) * 8 - 1);
}

// Turns each use of a global into a load or a store, which the SSA form does not track. The printer
// shows it by name again.
inline void untrackGlobals(g::Funcdata &data) {
  g::AddrSpace *memory = data.getArch()->getDefaultDataSpace();
  vector<g::Varnode *> globals(data.beginLoc(memory), data.endLoc(memory));
  for (g::Varnode *global : globals) {
    g::PcodeOp *op = global->isWritten() ? global->getDef() : global->loneDescend();
    if (op == nullptr || global->isAnnotation())
      continue;
    g::Address address = global->getAddr();
    if (g::Varnode *value =
            global->isWritten() ? nullptr : constantAt(data, address, global->getSize(), op)) {
      data.opSetInput(op, value, op->getSlot(global));
      data.deleteVarnode(global);
    } else {
      accessByPointer(data, global, [&](g::PcodeOp *) {
        return data.newConstant(address.getAddrSize(), address.getOffset());
      });
    }
  }
}

// Puts in the registers whose values the calling convention, not the code, decides.
inline void supplyKnownRegisters(const Context &context, g::Funcdata &data) {
  g::uint4 word = wordOf(data);
  auto named = [&](const RegisterValue &known) {
    return data.getArch()->translate->getRegister(string(known.name));
  };
  for (const RegisterValue &known : context.job->pinned) {
    g::VarnodeData whole = named(known);
    g::Address place = lowBytes(whole, word).getAddr();
    for (g::Varnode *use :
         vector<g::Varnode *>(data.beginLoc(whole.getAddr()), data.beginLoc(whole.getAddr() + whole.size))) {
      g::PcodeOp *op = use->isWritten() ? use->getDef() : use->loneDescend();
      g::int4 size = use->getSize();
      // Every part of zero is zero.
      if (op == nullptr ||
          (known.value != 0 && (use->getAddr() != place || size != static_cast<g::int4>(word))))
        continue;
      if (use->isWritten()) {
        data.opUnsetOutput(op);
        data.newUniqueOut(size, op);
      } else {
        data.opSetInput(op, data.newConstant(size, known.value), op->getSlot(use));
      }
      data.deleteVarnode(use);
    }
  }
  for (const RegisterValue &known : context.job->at_entry) {
    g::PcodeOp *op = data.newOp(1, data.getAddress());
    data.opSetOpcode(op, g::CPUI_COPY);
    g::VarnodeData place = lowBytes(named(known), word);
    data.opSetInput(op, data.newConstant(static_cast<g::int4>(place.size), known.value), 0);
    data.newVarnodeOut(static_cast<g::int4>(place.size), place.getAddr(), op);
    data.opInsertBegin(op, static_cast<g::BlockBasic *>(data.getBasicBlocks().getBlock(0)));
  }
}

// Nothing reads the rest of a narrow parameter's register, but the core would give it a variable where paths
// join.
inline void extendNarrowParameters(const Context &context, g::Funcdata &data) {
  const Function &own = *context.callee(data.getAddress());
  const g::FuncProto &prototype = data.getFuncProto();
  auto *start = static_cast<g::BlockBasic *>(data.getBasicBlocks().getBlock(0));
  for (g::int4 slot = 0; !own.declared && prototype.isInputLocked() && slot < prototype.numParams(); ++slot) {
    const g::ProtoParameter &parameter = *prototype.getParam(slot);
    g::Address place = parameter.getAddress();
    if (wordOf(data) != 8 || parameter.getSize() >= 8 || context.isFloatRegister(place) ||
        place.getSpace() != context.registers[1].space || place.isBigEndian() || !context.leavesUpperHalves)
      continue;
    g::PcodeOp *op = data.newOp(1, data.getAddress());
    data.opSetOpcode(op, g::CPUI_INT_ZEXT);
    data.opSetInput(op, data.newVarnode(parameter.getSize(), place), 0);
    data.newVarnodeOut(8, place, op);
    data.opInsertBegin(op, start);
  }
}

inline int slimRawCode(const Context &context, g::Funcdata &data) {
  context.untracked = {};
  context.lowestShared = 0;
  context.withheld.clear();
  supplyKnownRegisters(context, data);
  extendNarrowParameters(context, data);
  LocalValues(context, data).run();
  untrackGlobals(data);
  return 0;
}

inline int endFlagsAtCalls(const Context &context, g::Funcdata &data) {
  LocalValues(context, data).endFlagsAtCalls();
  return 0;
}

// The core's rule that makes a variable of an access at a known address, for the stack only.
template <typename Base> class StackOnly : public Base {
public:
  explicit StackOnly(const Context &context) : Base("stackvars"), context(context) {}

  g::int4 applyOp(g::PcodeOp *op, g::Funcdata &data) override {
    g::uintb offset = 0;
    const g::AddrSpace *stack = data.getArch()->getStackSpace();
    if (context.untracked.first < context.untracked.second &&
        g::RuleLoadVarnode::checkSpacebase(data.getArch(), op, offset) == stack &&
        context.isUntracked(signedOffset(stack, offset)))
      return 0;
    g::Varnode *pointer = op->getIn(1);
    g::AddrSpace *space = op->getIn(0)->getSpaceFromConst();
    if (!pointer->isConstant() || space != data.getArch()->getDefaultDataSpace())
      return op->code() == g::CPUI_STORE ? storeInFrame(op, data) : Base::applyOp(op, data);
    if (op->code() != g::CPUI_LOAD)
      return 0;
    // Reading a device's register can be an act in itself.
    if (context.host->is_device(pointer->getOffset()))
      op->getOut()->setAutoLiveHold();
    else
      op->getOut()->clearAutoLiveHold();
    // The core lets go of that hold once the address has become that of a register with a name.
    if (op->getOut()->isAutoLiveHold() && op->getOut()->hasNoDescend() &&
        context.host->is_mapped(pointer->getOffset()))
      op->getOut()->setAddrForce();
    g::Varnode *value =
        constantAt(data, g::Address(space, pointer->getOffset()), op->getOut()->getSize(), op);
    if (value == nullptr)
      return 0;
    data.opSetOpcode(op, g::CPUI_COPY);
    data.opSetAllInput(op, {value});
    return 1;
  }

private:
  const Context &context;

  // A store through a pointer that was itself kept on the stack is found when the core has already decided
  // which slots a call can read. It would drop what it does not see being read.
  g::int4 storeInFrame(g::PcodeOp *op, g::Funcdata &data) {
    if (Base::applyOp(op, data) == 0)
      return 0;
    g::Varnode &slot = *op->getOut();
    if (context.lowestShared < 0 && slot.getSpace() == data.getArch()->getStackSpace() &&
        signedOffset(slot.getSpace(), slot.getOffset()) >= context.lowestShared) {
      slot.setAddrForce();
      slot.setAutoLiveHold();
    }
    return 1;
  }
};

// The lowest place in the frame whose address is taken, or else zero.
inline g::intb lowestShared(g::Funcdata &data) {
  g::AddrSpace *stack = data.getArch()->getStackSpace();
  g::AliasChecker aliases;
  aliases.gather(&data, stack, false);
  g::intb lowest = 0;
  for (g::uintb offset : aliases.getAlias())
    lowest = std::min(lowest, signedOffset(stack, offset));
  return lowest;
}

// Tells the core, just before it tracks the stack, that no call can change the slots below the
// lowest one whose address is taken. It would come to that itself, after building a node for each.
inline int shieldPrivateSlots(const Context &context, g::Funcdata &data) {
  g::AddrSpace *stack = data.getArch()->getStackSpace();
  if (data.getHeritagePass() != 1 || context.job->cautious)
    return 0;
  g::intb lowest = lowestShared(data);
  for (g::int4 index = 0; index < data.numCalls(); ++index) {
    g::FuncCallSpecs &call = *data.getCallSpecs(index);
    if (call.getSpacebaseOffset() == g::FuncCallSpecs::offset_unknown)
      continue;
    // Effects count from the stack pointer at the call, where the return address may lie.
    g::intb first = call.getExtraPop() == 0 ? 0 : static_cast<g::intb>(stack->getAddrSize());
    g::intb size = lowest - signedOffset(stack, call.getSpacebaseOffset()) - first;
    if (size <= 0 || size > INT32_MAX)
      continue;
    vector<g::EffectRecord> effects(call.effectBegin(), call.effectEnd());
    effects.emplace_back(g::VarnodeData{stack, static_cast<g::uintb>(first), static_cast<g::uint4>(size)},
                         g::EffectRecord::unaffected);
    std::sort(effects.begin(), effects.end(), g::EffectRecord::compareByAddress);
    call.effectlist = effects;
  }
  return 0;
}

} // namespace reswarm
