// Tells the core about the functions and data that a job mentions.
#pragma once

#include "types.hh"

namespace reswarm {

// The tree has addresses in place of names, so a global's name only has to be unique.
class GlobalScope : public g::ScopeInternal {
public:
  explicit GlobalScope(g::Architecture *arch) : ScopeInternal(0, "", arch) {}

  string buildVariableName(const g::Address &address, const g::Address &use, g::Datatype *type,
                           g::int4 &index, g::uint4 flags) const override {
    if (address.getSpace() == glb->getDefaultDataSpace())
      return hex(address.getOffset());
    return ScopeInternal::buildVariableName(address, use, type, index, flags);
  }
};

class Symbols {
public:
  Symbols(g::Architecture &arch, const Context &context)
      : arch(arch), context(context), types(arch, context) {}

  // Fills the global scope, and returns the function to decompile.
  g::Funcdata *install() {
    g::Scope &scope = *arch.symboltab->getGlobalScope();
    g::Funcdata *own = nullptr;
    for (const Function &function : context.job->functions) {
      g::Funcdata *data = scope.addFunction(at(function.address), hex(function.address))->getFunction();
      if (function.address == context.job->entry) {
        own = data;
        describeOwn(function, data->getFuncProto());
      } else {
        describeCallee(function, data->getFuncProto());
      }
    }
    if (own == nullptr)
      throw g::LowlevelError("the job does not describe its own function");
    for (const Global &global : context.job->globals) {
      g::Datatype *type = types.build(global.steps);
      if (!Types::isSized(type))
        continue;
      g::SymbolEntry *entry = scope.addSymbol(hex(global.address), type, dataAt(global.address), {});
      if (type->getMetatype() != g::TYPE_UNKNOWN)
        scope.setAttribute(entry->getSymbol(), g::Varnode::typelock);
    }
    for (const Value &local : context.job->locals)
      addLocal(local, *own->getScopeLocal());
    for (const Function &call : context.job->calls) {
      auto prototype = std::make_unique<g::FuncProto>();
      prototype->setInternal(arch.defaultfp, arch.types->getTypeVoid());
      describeCallee(call, *prototype);
      own->getOverride().insertProtoOverride(at(call.address), prototype.release());
    }
    g::FuncProto &trap =
        scope.addFunction(at(context.standIns.first), "__builtin_trap")->getFunction()->getFuncProto();
    trap.setInputLock(true);
    trap.setOutputLock(true);
    trap.setNoReturn(true);
    return own;
  }

  // How a call to the function looks from outside.
  void describeCallee(const Function &function, g::FuncProto &prototype) {
    g::FuncProto fresh;
    fresh.setInternal(arch.defaultfp, arch.types->getTypeVoid());
    if (function.declared) {
      declare(function, false, fresh);
    } else {
      lockParameters(function, fresh);
      lockResult(function, fresh);
    }
    if (function.is_instruction)
      fresh.setExtraPop(0);
    else if (function.pops >= 0)
      fresh.setExtraPop(arch.types->getSizeOfPointer() + function.pops);
    fresh.setNoReturn(!function.returns);
    // One that nothing is known of may be a helper with a convention of its own.
    if (function.has_parameters || function.preserves != 0)
      setEffects(function.preserves, fresh);
    prototype.copy(fresh);
  }

  // Where the core finds the function's parameters by itself, those whose types are known get them once it
  // has.
  int typeFoundParameters(g::Funcdata &data) {
    const Function *own = context.callee(data.getAddress());
    if (own == nullptr || !data.hasTypeRecoveryStarted() || data.getFuncProto().isInputLocked())
      return 0;
    int changes = 0;
    for (const Value &parameter : own->parameters) {
      g::ParameterPieces placed = place(parameter);
      g::Varnode *input = data.findVarnodeInput(placed.type->getSize(), placed.addr);
      if (isTelling(*placed.type) && input != nullptr && !input->isTypeLock())
        changes += input->updateType(placed.type, true, true) ? 1 : 0;
    }
    return changes;
  }

  g::PrototypePieces pieces(const Function &function, bool withNames) {
    g::PrototypePieces all{arch.defaultfp, "", types.build(function.result.at(0).steps), {}, {}, -1};
    for (const Value &parameter : function.parameters) {
      all.intypes.push_back(types.build(parameter.steps));
      all.innames.push_back(withNames ? string(parameter.name) : "");
    }
    if (function.variadic)
      all.firstVarArgSlot = static_cast<g::int4>(all.intypes.size());
    return all;
  }

  // Puts the parameters from `slot` on where they say, if they say.
  void placeParameters(const rust::Vec<Value> &parameters, g::int4 slot, bool withNames,
                       g::FuncProto &prototype) {
    for (const Value &parameter : parameters) {
      if (parameter.place != Place::ByConvention && slot >= 0) {
        g::ParameterPieces placed = place(parameter);
        placed.flags = g::ParameterPieces::typelock | (withNames ? g::ParameterPieces::namelock : 0);
        prototype.setParam(slot, withNames ? string(parameter.name) : "", placed);
      }
      ++slot;
    }
  }

private:
  g::Architecture &arch;
  const Context &context;
  Types types;

  static bool isTelling(const g::Datatype &type) {
    return type.getMetatype() == g::TYPE_PTR || type.getMetatype() == g::TYPE_INT ||
           type.getMetatype() == g::TYPE_UINT;
  }

  g::Address at(uint64_t address) const { return {arch.getDefaultCodeSpace(), address}; }

  g::Address dataAt(uint64_t address) const {
    g::AddrSpace *data = arch.getDefaultDataSpace();
    return address <= data->getHighest() ? g::Address(data, address) : at(address);
  }

  void declare(const Function &function, bool withNames, g::FuncProto &prototype) {
    g::PrototypePieces all = pieces(function, withNames);
    if (function.result[0].place != Place::ByConvention)
      all.outtype = arch.types->getTypeVoid();
    prototype.setPieces(all);
    // The convention may have put a pointer for the result in front.
    g::int4 first = prototype.numParams() - static_cast<g::int4>(function.parameters.size());
    placeParameters(function.parameters, first, withNames, prototype);
    if (function.result[0].place != Place::ByConvention) {
      g::ParameterPieces placed = place(function.result[0]);
      placed.flags = g::ParameterPieces::typelock;
      prototype.setOutput(placed);
    }
  }

  void addLocal(const Value &local, g::ScopeLocal &scope) {
    g::ParameterPieces placed = place(local);
    if (!Types::isSized(placed.type) || scope.findOverlap(placed.addr, placed.type->getSize()) != nullptr)
      return;
    g::SymbolEntry *entry = scope.addSymbol(string(local.name), placed.type, placed.addr, {});
    scope.setAttribute(entry->getSymbol(), g::Varnode::typelock | g::Varnode::namelock);
  }

  // Its parameters must be those that its callers pass. Only if it may have more are they left to the core.
  void describeOwn(const Function &function, g::FuncProto &prototype) {
    if (function.declared) {
      declare(function, true, prototype);
    } else {
      if (context.job->fixes_parameters || context.job->knows_parameters)
        lockParameters(function, prototype);
      lockResult(function, prototype);
    }
    prototype.setNoReturn(!function.returns);
  }

  void lockParameters(const Function &function, g::FuncProto &prototype) {
    for (size_t slot = 0; slot < function.parameters.size(); ++slot) {
      g::ParameterPieces placed = place(function.parameters[slot]);
      bool isGiven = context.job->fixes_parameters && function.address == context.job->entry &&
                     placed.type->getMetatype() != g::TYPE_UNKNOWN;
      isGiven |= placed.type->getMetatype() == g::TYPE_FLOAT || isTelling(*placed.type);
      placed.flags = isGiven ? g::ParameterPieces::typelock : 0;
      prototype.setParam(static_cast<g::int4>(slot), "", placed);
    }
    prototype.setInputLock(function.has_parameters);
    prototype.setDotdotdot(function.variadic);
  }

  void lockResult(const Function &function, g::FuncProto &prototype) {
    if (function.result.empty())
      return;
    if (function.result[0].place != Place::ByConvention)
      prototype.setOutput(place(function.result[0]));
    prototype.setOutputLock(true);
  }

  g::ParameterPieces place(const Value &value) {
    g::Datatype *type = types.build(value.steps);
    g::AddrSpace *stack = arch.getStackSpace();
    if (value.place == Place::Stack)
      return {g::Address(stack, stack->wrapOffset(value.position)), type, 0};
    if (value.place == Place::Register)
      return {context.registerPart(value.position, type->getSize()).getAddr(), type, 0};
    vector<g::VarnodeData> parts;
    for (const Part &part : value.parts)
      parts.push_back(part.register_name.empty()
                          ? g::VarnodeData{stack, stack->wrapOffset(part.offset), part.size}
                          : lowBytes(arch.translate->getRegister(string(part.register_name)), part.size));
    if (auto room = static_cast<g::int4>(parts[0].size);
        type->getMetatype() == g::TYPE_FLOAT && type->getSize() < room)
      return {arch.constructFloatExtensionAddress(parts[0].getAddr(), room, type->getSize()), type, 0};
    // The core does not join what lies in one piece.
    if (context.isSmall && parts.size() == 2 &&
        parts[0].getAddr().isContiguous(static_cast<g::int4>(parts[0].size), parts[1].getAddr(),
                                        static_cast<g::int4>(parts[1].size)))
      return {std::min(parts[0].getAddr(), parts[1].getAddr()), type, 0};
    return {parts.size() == 1 ? parts[0].getAddr() : arch.findAddJoin(parts, 0)->getUnified().getAddr(), type,
            0};
  }

  // Compilers keep values in scratch registers across calls that they know leave them alone. Of the others,
  // the core would show most as kept too.
  void setEffects(uint64_t kept, g::FuncProto &prototype) {
    // Left to itself, the core takes a call to change every register that could hold a result.
    if (kept != 0)
      prototype.flags &= ~g::FuncProto::auto_killedbycall;
    const vector<g::VarnodeData> &all = context.registers;
    // A floating-point register may be the first part of a vector.
    g::uintb stride = all.size() > FIRST_FLOAT_REGISTER + 1
                          ? all[FIRST_FLOAT_REGISTER + 1].offset - all[FIRST_FLOAT_REGISTER].offset
                          : 0;
    vector<g::EffectRecord> effects(prototype.effectBegin(), prototype.effectEnd());
    for (size_t number = 0; number < all.size(); ++number) {
      g::VarnodeData whole = all[number];
      if (((kept | context.volatileRegisters) >> number & 1) == 0 || whole.space == nullptr)
        continue;
      if (number >= FIRST_FLOAT_REGISTER && stride > whole.size && stride <= 64 &&
          !whole.space->isBigEndian())
        whole.size = static_cast<g::uint4>(stride);
      // 16-bit x86 code can use EAX to EBX, and an effect counts only if it covers all that is used.
      if (context.family == Family::RealMode && number < 4)
        whole.size = 4;
      auto overlaps = [&](const g::EffectRecord &effect) {
        return effect.getAddress().overlap(0, whole.getAddr(), static_cast<g::int4>(whole.size)) >= 0;
      };
      effects.erase(std::remove_if(effects.begin(), effects.end(), overlaps), effects.end());
      bool isKept = (kept >> number & 1) != 0;
      effects.emplace_back(whole, isKept ? g::EffectRecord::unaffected : g::EffectRecord::killedbycall);
    }
    std::sort(effects.begin(), effects.end(), g::EffectRecord::compareByAddress);
    prototype.effectlist = effects;
  }
};

} // namespace reswarm
