// Tells the core about the functions, data and types that a job mentions.
#pragma once

#include "context.hh"

namespace reswarm {

// Names what the core discovers by itself with a mark, like everything else that has an address.
class GlobalScope : public g::ScopeInternal {
public:
  explicit GlobalScope(g::Architecture *arch) : ScopeInternal(0, "", arch) {}

  string buildVariableName(const g::Address &address, const g::Address &use, g::Datatype *type,
                           g::int4 &index, g::uint4 flags) const override {
    if (address.getSpace() == glb->getDefaultDataSpace())
      return mark(Mark::Global, address.getOffset());
    return ScopeInternal::buildVariableName(address, use, type, index, flags);
  }
};

// One name can stand for two types, such as a union that is an integer by value and opaque behind a
// pointer. The first to be used keeps the name.
inline g::Datatype *named(g::TypeFactory &types, g::Datatype *type, const TypeStep &step) {
  g::Datatype *taken = types.findByName(string(step.name));
  if (taken == nullptr)
    return types.getTypedef(type, string(step.name), 0, 0);
  return taken->getTypedef() == type || step.kind == TypeKind::Opaque ? taken : type;
}

inline g::Datatype *buildType(g::Architecture &arch, const rust::Vec<TypeStep> &steps) {
  g::TypeFactory &types = *arch.types;
  g::Datatype *type = nullptr;
  for (const TypeStep &step : steps) {
    auto size = static_cast<g::int4>(step.size);
    switch (step.kind) {
    case TypeKind::Void:
      type = types.getTypeVoid();
      break;
    case TypeKind::Bool:
      type = types.getBase(size, g::TYPE_BOOL);
      break;
    case TypeKind::Char:
      type = types.getTypeChar(size);
      break;
    case TypeKind::Signed:
      type = types.getBaseNoChar(size, g::TYPE_INT);
      break;
    case TypeKind::Unsigned:
      type = types.getBase(size, g::TYPE_UINT);
      break;
    case TypeKind::Float:
      type = types.getBase(size, g::TYPE_FLOAT);
      break;
    case TypeKind::Unknown:
      type = types.getBase(size, g::TYPE_UNKNOWN);
      break;
    case TypeKind::Code:
      type = types.getTypeCode();
      break;
    case TypeKind::Opaque:
      type = named(types, types.getTypeVoid(), step);
      break;
    case TypeKind::Pointer:
      type = types.getTypePointer(types.getSizeOfPointer(), type, 1);
      break;
    case TypeKind::Array:
      type = types.getTypeArray(size, type);
      break;
    case TypeKind::Typedef:
      type = named(types, type, step);
      break;
    }
  }
  return type;
}

class Symbols {
public:
  Symbols(g::Architecture &arch, const Context &context) : arch(arch), context(context) {}

  // Fills the global scope, and returns the function to decompile.
  g::Funcdata *install() {
    g::Scope &scope = *arch.symboltab->getGlobalScope();
    g::Funcdata *own = nullptr;
    for (const Function &function : context.job->functions) {
      g::Funcdata *data =
          scope.addFunction(at(function.address), mark(Mark::Global, function.address))->getFunction();
      if (function.address == context.job->entry) {
        own = data;
        describeOwn(function, data->getFuncProto());
      } else {
        describeCallee(function, data->getFuncProto());
      }
    }
    for (const Global &global : context.job->globals) {
      g::Datatype *type = buildType(arch, global.steps);
      g::SymbolEntry *entry =
          scope.addSymbol(mark(Mark::Global, global.address), type, at(global.address), {});
      if (type->getMetatype() != g::TYPE_UNKNOWN)
        scope.setAttribute(entry->getSymbol(), g::Varnode::typelock);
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
      fresh.setPieces(pieces(function, false));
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
    g::PrototypePieces all{arch.defaultfp, "", buildType(arch, function.result.at(0).steps), {}, {}, -1};
    for (const Value &parameter : function.parameters) {
      all.intypes.push_back(buildType(arch, parameter.steps));
      all.innames.push_back(withNames ? string(parameter.name) : "");
    }
    if (function.variadic)
      all.firstVarArgSlot = static_cast<g::int4>(all.intypes.size());
    return all;
  }

private:
  g::Architecture &arch;
  const Context &context;

  g::Address at(uint64_t address) const { return {arch.getDefaultCodeSpace(), address}; }

  // Inferred parameters are left to the core, which finds their types as well, unless some are floats:
  // it cannot tell those from the vector registers that they arrive in.
  void describeOwn(const Function &function, g::FuncProto &prototype) {
    auto isFloat = [](const Value &parameter) { return parameter.steps[0].kind == TypeKind::Float; };
    if (function.declared) {
      prototype.setPieces(pieces(function, true));
    } else {
      if (!function.variadic && std::any_of(function.parameters.begin(), function.parameters.end(), isFloat))
        lockParameters(function, prototype);
      lockResult(function, prototype);
    }
    prototype.setNoReturn(!function.returns);
  }

  void lockParameters(const Function &function, g::FuncProto &prototype) {
    for (size_t slot = 0; slot < function.parameters.size(); ++slot)
      prototype.setParam(static_cast<g::int4>(slot), "", place(function.parameters[slot]));
    prototype.setInputLock(function.has_parameters);
    prototype.setDotdotdot(function.variadic);
  }

  void lockResult(const Function &function, g::FuncProto &prototype) {
    for (const Value &result : function.result) {
      prototype.setOutput(place(result));
      prototype.setOutputLock(true);
    }
  }

  g::ParameterPieces place(const Value &value) {
    g::Datatype *type = buildType(arch, value.steps);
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
