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
      g::SymbolEntry *entry = scope.addSymbol(hex(global.address), type, at(global.address), {});
      if (type->getMetatype() != g::TYPE_UNKNOWN)
        scope.setAttribute(entry->getSymbol(), g::Varnode::typelock);
    }
    for (const Value &local : context.job->locals)
      addLocal(local, *own->getScopeLocal());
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
    if (function.pops >= 0)
      fresh.setExtraPop(arch.types->getSizeOfPointer() + function.pops);
    fresh.setNoReturn(!function.returns);
    preserve(function.preserves, fresh);
    prototype.copy(fresh);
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

private:
  g::Architecture &arch;
  const Context &context;
  Types types;

  g::Address at(uint64_t address) const { return {arch.getDefaultCodeSpace(), address}; }

  void declare(const Function &function, bool withNames, g::FuncProto &prototype) {
    prototype.setPieces(pieces(function, withNames));
    // The convention may have put a pointer for the result in front.
    g::int4 slot = prototype.numParams() - static_cast<g::int4>(function.parameters.size());
    for (const Value &parameter : function.parameters) {
      if (parameter.place != Place::ByConvention && slot >= 0) {
        g::ParameterPieces placed = place(parameter);
        placed.flags = g::ParameterPieces::typelock | (withNames ? g::ParameterPieces::namelock : 0);
        prototype.setParam(slot, withNames ? string(parameter.name) : "", placed);
      }
      ++slot;
    }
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

  // Inferred parameters are left to the core, which finds their types as well, unless some are floats:
  // it cannot tell those from the vector registers that they arrive in.
  void describeOwn(const Function &function, g::FuncProto &prototype) {
    auto isFloat = [](const Value &parameter) { return parameter.steps.back().kind == TypeKind::Float; };
    if (function.declared) {
      declare(function, true, prototype);
    } else {
      if (context.job->fixes_parameters ||
          (!function.variadic &&
           std::any_of(function.parameters.begin(), function.parameters.end(), isFloat)))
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
      placed.flags = isGiven ? g::ParameterPieces::typelock : 0;
      prototype.setParam(static_cast<g::int4>(slot), "", placed);
    }
    prototype.setInputLock(function.has_parameters);
    prototype.setDotdotdot(function.variadic);
  }

  void lockResult(const Function &function, g::FuncProto &prototype) {
    if (function.result.empty())
      return;
    prototype.setOutput(function.result.size() == 1 ? place(function.result[0]) : join(function.result));
    prototype.setOutputLock(true);
  }

  // Several results, as the fields of one structure.
  g::ParameterPieces join(const rust::Vec<Value> &results) {
    g::int4 word = arch.types->getSizeOfPointer();
    vector<g::VarnodeData> parts;
    for (const Value &result : results)
      parts.insert(parts.begin(), context.registerPart(result.position, word));
    return {arch.findAddJoin(parts, 0)->getUnified().getAddr(),
            types.results(static_cast<g::int4>(parts.size())), 0};
  }

  g::ParameterPieces place(const Value &value) {
    g::Datatype *type = types.build(value.steps);
    g::AddrSpace *stack = arch.getStackSpace();
    if (value.place == Place::Stack)
      return {g::Address(stack, stack->wrapOffset(value.position)), type, 0};
    return {context.registerPart(value.position, type->getSize()).getAddr(), type, 0};
  }

  // Compilers keep values in scratch registers across calls that they know leave them alone.
  void preserve(uint64_t registers, g::FuncProto &prototype) {
    vector<g::EffectRecord> effects(prototype.effectBegin(), prototype.effectEnd());
    for (size_t number = 0; number < context.registers.size(); ++number) {
      const g::VarnodeData &kept = context.registers[number];
      if ((registers >> number & 1) == 0 || kept.space == nullptr)
        continue;
      auto overlaps = [&](const g::EffectRecord &effect) {
        return effect.getAddress().overlap(0, kept.getAddr(), static_cast<g::int4>(kept.size)) >= 0;
      };
      effects.erase(std::remove_if(effects.begin(), effects.end(), overlaps), effects.end());
      effects.emplace_back(kept, g::EffectRecord::unaffected);
    }
    std::sort(effects.begin(), effects.end(), g::EffectRecord::compareByAddress);
    if (registers != 0)
      prototype.effectlist = effects;
  }
};

} // namespace reswarm
