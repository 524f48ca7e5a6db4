// Lists a decompiled function's variables, and its parameters.
#pragma once

#include "expressions.hh"

namespace reswarm {

// By the whole register's name, so that a change of type does not change an id. Empty if it is in none.
inline string registerName(const g::Architecture &arch, const g::Address &storage, g::int4 size) {
  string name = arch.translate->getRegisterName(storage.getSpace(), storage.getOffset(),
                                                std::max(size, arch.types->getSizeOfPointer()));
  return name.empty() ? arch.translate->getRegisterName(storage.getSpace(), storage.getOffset(), 1) : name;
}

inline void addSites(const g::Architecture &arch, const g::HighVariable &high, rust::Vec<Site> &sites) {
  for (g::int4 index = 0; index < high.numInstances(); ++index) {
    const g::Varnode &value = *high.getInstance(index);
    const g::PcodeOp *op = value.getDef();
    if (op != nullptr && op->code() == g::CPUI_CAST && op->getIn(0)->isImplied() && op->getIn(0)->isWritten())
      op = op->getIn(0)->getDef();
    if (op != nullptr)
      sites.push_back({op->getAddr().getOffset(), registerName(arch, value.getAddr(), value.getSize()),
                       value.getOffset(), static_cast<uint32_t>(value.getSize()),
                       static_cast<uint8_t>(op->code())});
  }
}

inline Variable describeVariable(const Context &context, const g::Funcdata &data, const g::Symbol &symbol,
                                 const g::Varnode *first) {
  const g::Architecture &arch = *data.getArch();
  const g::SymbolEntry *entry = symbol.getFirstWholeMap();
  g::Address storage = entry->isDynamic() && first != nullptr ? first->getAddr() : entry->getAddr();
  Variable variable{};
  variable.origin = Origin::Local;
  variable.register_number = -1;
  variable.size = symbol.getType()->getSize();
  variable.name = symbol.isNameLocked() && !symbol.isNameUndefined() ? symbol.getName() : "";
  if (symbol.getCategory() == g::Symbol::function_parameter) {
    variable.origin = Origin::Parameter;
  } else if (first != nullptr && first->isInput()) {
    variable.origin = Origin::Input;
  } else if (symbol.getName().rfind("extraout_", 0) == 0) {
    variable.origin = Origin::SideEffect;
  }
  if (first != nullptr && first->isWritten())
    variable.defined_at = first->getDef()->getAddr().getOffset();
  if (storage.getSpace() == arch.getStackSpace()) {
    variable.on_stack = true;
    variable.stack_offset =
        g::sign_extend(static_cast<g::intb>(storage.getOffset()), storage.getAddrSize() * 8 - 1);
  } else if (!storage.isInvalid()) {
    variable.register_name = registerName(arch, storage, entry->getSize());
    for (size_t number = 0; number < context.registers.size(); ++number) {
      const g::VarnodeData &whole = context.registers[number];
      if (whole.space != nullptr &&
          storage.overlap(0, whole.getAddr(), static_cast<g::int4>(whole.size)) >= 0)
        variable.register_number = static_cast<int32_t>(number);
    }
    if (first != nullptr)
      addSites(arch, *first->getHigh(), variable.sites);
  }
  return variable;
}

// Each variable's first value: an input, else the earliest that an instruction really computes.
inline std::unordered_map<const g::Symbol *, const g::Varnode *> firstValues(const g::Funcdata &data) {
  auto rank = [](const g::Varnode *value) {
    const g::PcodeOp *op = value->getDef();
    return std::make_tuple(op != nullptr, op != nullptr && op->isMarker(),
                           op != nullptr ? op->getAddr().getOffset() : 0);
  };
  std::unordered_map<const g::Symbol *, const g::Varnode *> first;
  for (auto it = data.beginLoc(); it != data.endLoc(); ++it) {
    const g::Varnode *value = *it;
    if (value->isFree() || value->isAnnotation() || value->getHigh()->getSymbol() == nullptr)
      continue;
    const g::Varnode *&best = first[value->getHigh()->getSymbol()];
    if (best == nullptr || rank(value) < rank(best))
      best = value;
  }
  return first;
}

inline VariableNumbers listVariables(const Context &context, g::Funcdata &data, TypeTable &types,
                                     rust::Vec<Variable> &variables) {
  auto first = firstValues(data);
  VariableNumbers numbers;
  for (g::Symbol *symbol : data.getScopeLocal()->nametree) {
    if (symbol->numEntries() == 0)
      continue;
    Variable variable = describeVariable(context, data, *symbol, first[symbol]);
    bool isFree =
        variable.origin == Origin::Parameter && (!symbol->isTypeLocked() || symbol->isSizeTypeLocked());
    const g::Datatype *type = symbol->getType();
    // The core may settle a slot's type before that of its values.
    if (const g::Varnode *value = first[symbol];
        value != nullptr && !symbol->isTypeLocked() && type->getMetatype() == g::TYPE_UNKNOWN &&
        value->getSize() == type->getSize() && variable.origin == Origin::Local &&
        !value->getHigh()->getType()->isPieceStructured() &&
        value->getHigh()->getType()->getMetatype() != g::TYPE_PARTIALSTRUCT)
      type = value->getHigh()->getType();
    variable.ty =
        types.indexOf(isFree ? context.asStored(type, symbol->getFirstWholeMap()->getAddr()) : type);
    numbers[symbol] = variables.size();
    variables.push_back(std::move(variable));
  }
  return numbers;
}

inline Heading describeHeading(const Context &context, const g::FuncProto &prototype,
                               const VariableNumbers &numbers, TypeTable &types) {
  const g::Datatype *result = prototype.getOutputType();
  if (!context.callee(context.function->getAddress())->declared)
    result = context.asStored(result, prototype.getOutput()->getAddress());
  Heading heading{types.indexOf(result), {}, prototype.isDotdotdot()};
  for (g::int4 index = 0; index < prototype.numParams(); ++index) {
    const g::ProtoParameter &parameter = *prototype.getParam(index);
    auto variable = numbers.find(parameter.getSymbol());
    heading.parameters.push_back({types.indexOf(parameter.getType()),
                                  variable != numbers.end() ? static_cast<int32_t>(variable->second) : -1});
  }
  return heading;
}

} // namespace reswarm
