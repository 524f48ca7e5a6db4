// Gives single calls their prototypes, as the core finds out more about them.
#pragma once

#include <optional>

#include "symbols.hh"

namespace reswarm {

// A recursive call would copy the function's own prototype, which is still empty.
inline int describeRecursiveCalls(const Context &context, g::Funcdata &data) {
  for (g::int4 index = 0; index < data.numCalls(); ++index) {
    g::FuncCallSpecs &call = *data.getCallSpecs(index);
    if (call.getEntryAddress() == data.getAddress() && !call.hasModel())
      Symbols(*data.getArch(), context).describeCallee(*context.callee(data.getAddress()), call);
  }
  return 0;
}

// A value made of sums and of loads from constant memory, which the core folds too late for a format.
inline std::optional<g::uintb> constantOf(g::Architecture &arch, const g::Varnode &value, int depth = 8) {
  if (value.isConstant())
    return value.getOffset();
  auto read = [&](g::uintb offset) -> std::optional<g::uintb> {
    g::Address place(arch.getDefaultDataSpace(), offset);
    if ((arch.symboltab->getProperty(place) & g::Varnode::readonly) == 0 || value.getSize() > 8)
      return std::nullopt;
    return g::MemoryImage(place.getSpace(), 4, 16, arch.loader).getValue(offset, value.getSize());
  };
  if (!value.isWritten())
    return value.getSpace() == arch.getDefaultDataSpace() ? read(value.getOffset()) : std::nullopt;
  const g::PcodeOp &op = *value.getDef();
  auto input = [&](int slot) {
    return depth > 0 ? constantOf(arch, *op.getIn(slot), depth - 1) : std::nullopt;
  };
  if (op.code() == g::CPUI_COPY)
    return input(0);
  if (op.code() != g::CPUI_LOAD && op.code() != g::CPUI_INT_ADD)
    return std::nullopt;
  auto left = input(0), right = input(1);
  if (!left || !right)
    return std::nullopt;
  return op.code() == g::CPUI_LOAD ? read(*right) : (*left + *right) & g::calc_mask(value.getSize());
}

// The address that a call's format parameter holds, looking through copies and translation.
inline std::optional<g::uintb> formatOf(const Context &context, const g::FuncCallSpecs &call,
                                        const Function &callee) {
  const g::PcodeOp *op = call.getOp();
  if (callee.format_parameter + 1 >= op->numInput())
    return std::nullopt;
  const g::Varnode *value = op->getIn(callee.format_parameter + 1);
  while (value->isWritten() && value->getDef()->code() == g::CPUI_COPY)
    value = value->getDef()->getIn(0);
  if (!value->isWritten() || value->getDef()->code() != g::CPUI_CALL)
    return constantOf(*context.function->getArch(), *value);
  const g::FuncCallSpecs *inner = context.function->getCallSpecs(value->getDef());
  const Function *source = inner != nullptr ? context.callee(inner->getEntryAddress()) : nullptr;
  bool translates = source != nullptr && source->format_style == FormatStyle::Translate;
  return translates ? formatOf(context, *inner, *source) : std::nullopt;
}

// The arguments that a call's format asks for. It may have one of several formats, if all ask for the same.
inline bool argumentsOf(const Context &context, const g::FuncCallSpecs &call, const Function &callee,
                        rust::Vec<Value> &arguments) {
  if (auto format = formatOf(context, call, callee))
    return context.host->format_arguments(callee, *format, arguments);
  const g::PcodeOp *op = call.getOp();
  const g::PcodeOp *choice = callee.format_parameter + 1 < op->numInput()
                                 ? op->getIn(callee.format_parameter + 1)->getDef()
                                 : nullptr;
  while (choice != nullptr && choice->code() == g::CPUI_COPY)
    choice = choice->getIn(0)->getDef();
  if (choice == nullptr || choice->code() != g::CPUI_MULTIEQUAL)
    return false;
  auto isAlike = [](const Value &a, const Value &b) {
    return a.steps.back().size == b.steps.back().size &&
           (a.steps.back().kind == TypeKind::Float) == (b.steps.back().kind == TypeKind::Float);
  };
  for (g::int4 slot = 0; slot < choice->numInput(); ++slot) {
    auto format = constantOf(*context.function->getArch(), *choice->getIn(slot));
    rust::Vec<Value> own;
    if (!format || !context.host->format_arguments(callee, *format, own) ||
        (slot > 0 && !std::equal(own.begin(), own.end(), arguments.begin(), arguments.end(), isAlike)))
      return false;
    arguments = std::move(own);
  }
  return true;
}

// The prototype of one call to a variadic function, with these arguments after the declared ones.
inline void spellOut(const Context &context, g::Architecture &arch, const Function &callee,
                     const rust::Vec<Value> &arguments, g::FuncProto &prototype) {
  g::PrototypePieces pieces = Symbols(arch, context).pieces(callee, false);
  for (const Value &argument : arguments)
    pieces.intypes.push_back(Types(arch, context).build(argument.steps));
  prototype.setInternal(arch.defaultfp, arch.types->getTypeVoid());
  prototype.setPieces(pieces);
  prototype.setDotdotdot(false);
  Symbols symbols(arch, context);
  symbols.placeParameters(callee.parameters, 0, false, prototype);
  symbols.placeParameters(arguments, static_cast<g::int4>(callee.parameters.size()), false, prototype);
}

// Gives each call to a `printf` or `scanf` the arguments that its format asks for.
inline int applyFormats(const Context &context, g::Funcdata &data) {
  int changes = 0;
  g::Architecture &arch = *data.getArch();
  for (g::int4 index = 0; index < data.numCalls(); ++index) {
    g::FuncCallSpecs &call = *data.getCallSpecs(index);
    const Function *callee =
        call.isDotdotdot() && call.isInputActive() ? context.callee(call.getEntryAddress()) : nullptr;
    if (callee == nullptr ||
        (callee->format_style != FormatStyle::Print && callee->format_style != FormatStyle::Scan))
      continue;
    rust::Vec<Value> arguments;
    if (!argumentsOf(context, call, *callee, arguments))
      continue;
    g::FuncProto exact;
    spellOut(context, arch, *callee, arguments, exact);
    exact.setExtraPop(call.getExtraPop());
    exact.setNoReturn(call.isNoReturn());
    call.setDotdotdot(false);
    call.forceSet(data, exact);
    ++changes;
  }
  return changes;
}

// Gives each call a parameter for each argument that the core has found. One in a floating-point register is
// a float, even if it is only passed on.
inline int typeFoundArguments(const Context &context, g::Funcdata &data) {
  int changes = 0;
  for (g::int4 index = 0; data.hasTypeRecoveryStarted() && index < data.numCalls(); ++index) {
    g::FuncCallSpecs &call = *data.getCallSpecs(index);
    const g::PcodeOp &op = *call.getOp();
    const g::ParamActive &found = *call.getActiveInput();
    if (call.isInputActive() || found.getNumTrials() != op.numInput() - 1)
      continue;
    for (g::int4 slot = call.numParams(); slot < found.getNumTrials(); ++slot, ++changes) {
      g::int4 size = op.getIn(slot + 1)->getSize();
      const g::Address &place = found.trial[slot].getAddress();
      bool isFloat = context.isFloatRegister(place) && (size == 4 || size == 8);
      g::Datatype *type = data.getArch()->types->getBase(size, isFloat ? g::TYPE_FLOAT : g::TYPE_UNKNOWN);
      call.setParam(slot, "", {place, type, isFloat ? g::uint4{g::ParameterPieces::typelock} : 0});
    }
  }
  return changes;
}

inline int typeFoundParameters(const Context &context, g::Funcdata &data) {
  return Symbols(*data.getArch(), context).typeFoundParameters(data);
}

// Whether a load goes through a pointer to a structure that nobody has stated.
inline bool isOfInferredStructure(const Context &context, const g::PcodeOp &load) {
  const g::Varnode *pointer = load.getIn(1);
  for (int depth = 0; depth < 4; ++depth) {
    const g::Datatype *type = pointer->getType();
    if (type->getMetatype() == g::TYPE_PTR && type->getDepend(0)->getMetatype() == g::TYPE_STRUCT)
      return std::binary_search(context.job->inferred.begin(), context.job->inferred.end(),
                                rust::String(type->getDepend(0)->getDisplayName()));
    g::OpCode code = pointer->isWritten() ? pointer->getDef()->code() : g::CPUI_LOAD;
    if (code != g::CPUI_INT_ADD && code != g::CPUI_PTRSUB && code != g::CPUI_PTRADD && code != g::CPUI_COPY)
      break;
    pointer = pointer->getDef()->getIn(0);
  }
  return false;
}

// Gives the result of a call such as `malloc` the type that is inferred for that one call. Likewise for what
// is read from a member that can point to several types.
inline int typeReceivedValues(const Context &context, g::Funcdata &data) {
  int changes = 0;
  for (const Global &received : context.job->received) {
    g::Address site(data.getAddress().getSpace(), received.address);
    for (auto it = data.beginOp(site); data.hasTypeRecoveryStarted() && it != data.endOp(site); ++it) {
      g::PcodeOp &op = *it->second;
      bool isLoad = op.code() == g::CPUI_LOAD;
      if (op.isDead() || op.code() == g::CPUI_CALLOTHER || !(op.isCall() || isLoad) ||
          op.getOut() == nullptr || op.getOut()->isTypeLock())
        continue;
      // A call through memory has a load too.
      auto isCall = [](const auto &other) { return !other.second->isDead() && other.second->isCall(); };
      if (isLoad &&
          (std::any_of(data.beginOp(site), data.endOp(site), isCall) || !isOfInferredStructure(context, op)))
        continue;
      const g::Datatype *own = op.outputTypeLocal();
      bool saysNothing = own->getMetatype() == g::TYPE_PTR ? own->getDepend(0)->getMetatype() == g::TYPE_VOID
                                                           : own->getMetatype() == g::TYPE_UNKNOWN;
      g::Datatype *type = Types(*data.getArch(), context).build(received.steps);
      if (saysNothing && type->getSize() == op.getOut()->getSize())
        changes += op.getOut()->updateType(type, true, true) ? 1 : 0;
    }
  }
  return changes;
}

// A pointer whose type has a prototype knows better than the plan's guess.
inline int applyPointerTypes(const Context &context, g::Funcdata &data) {
  int changes = 0;
  for (g::int4 index = 0; data.hasTypeRecoveryStarted() && index < data.numCalls(); ++index) {
    g::FuncCallSpecs &call = *data.getCallSpecs(index);
    const g::PcodeOp &op = *call.getOp();
    if (op.code() != g::CPUI_CALLIND || context.callAt(op.getAddr().getOffset()) == nullptr)
      continue;
    const g::Datatype *type = op.getIn(0)->getTypeReadFacing(&op);
    const auto *code =
        type->getMetatype() == g::TYPE_PTR ? dynamic_cast<const g::TypeCode *>(type->getDepend(0)) : nullptr;
    if (code == nullptr || code->getPrototype() == nullptr ||
        !context.typedCalls.insert(op.getAddr().getOffset()).second)
      continue;
    auto stated = std::make_unique<g::FuncProto>();
    stated->copy(*code->getPrototype());
    stated->setExtraPop(call.getExtraPop());
    stated->setNoReturn(call.isNoReturn());
    data.getOverride().insertProtoOverride(op.getAddr(), stated.release());
    data.setRestartPending(true);
    ++changes;
  }
  return changes;
}

} // namespace reswarm
