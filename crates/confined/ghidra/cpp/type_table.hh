// Copies the core's types out, each once.
#pragma once

#include <unordered_map>

#include "context.hh"

namespace reswarm {

class TypeTable {
public:
  explicit TypeTable(rust::Vec<Steps> &table) : table(table) {}

  int32_t indexOf(const g::Datatype *type) {
    auto [known, isNew] = indices.emplace(type, table.size());
    if (isNew) {
      Steps written;
      write(*type, written.steps);
      table.push_back(std::move(written));
    }
    return known->second;
  }

private:
  rust::Vec<Steps> &table;
  std::unordered_map<const g::Datatype *, int32_t> indices;

  static void write(const g::Datatype &type, rust::Vec<TypeStep> &steps) {
    if (const g::Datatype *aliased = type.getTypedef())
      write(*aliased, steps);
    else if (type.hasStripped())
      return write(*type.getStripped(), steps);
    else
      steps.push_back(lastStep(type, steps));
    if (type.getTypedef() != nullptr || type.getName() == "wchar_t" || type.getName() == "__float128")
      steps.push_back({TypeKind::Typedef, 0, rust::String::lossy(type.getDisplayName())});
  }

  // Writes the types that it is made of.
  static TypeStep lastStep(const g::Datatype &type, rust::Vec<TypeStep> &steps) {
    auto size = static_cast<uint32_t>(type.getSize());
    switch (type.getMetatype()) {
    case g::TYPE_BOOL:
      return {TypeKind::Bool, size, {}};
    case g::TYPE_FLOAT:
      return {TypeKind::Float, size, {}};
    case g::TYPE_UNKNOWN:
      return {TypeKind::Unknown, size, {}};
    case g::TYPE_INT:
    case g::TYPE_UINT:
      if (type.isEnumType())
        return {TypeKind::Enum, size, rust::String::lossy(type.getDisplayName())};
      if (type.isCharPrint())
        return {TypeKind::Char, size, {}};
      return {type.getMetatype() == g::TYPE_INT ? TypeKind::Signed : TypeKind::Unsigned, size, {}};
    case g::TYPE_STRUCT:
    case g::TYPE_UNION:
      return {TypeKind::Record, size, rust::String::lossy(type.getDisplayName())};
    case g::TYPE_PTR:
      write(*static_cast<const g::TypePointer &>(type).getPtrTo(), steps);
      return {TypeKind::Pointer, size, {}};
    case g::TYPE_ARRAY: {
      const auto &array = static_cast<const g::TypeArray &>(type);
      write(*array.getBase(), steps);
      return {TypeKind::Array, static_cast<uint32_t>(array.numElements()), {}};
    }
    case g::TYPE_CODE:
      return function(static_cast<const g::TypeCode &>(type).getPrototype(), steps);
    default:
      return {TypeKind::Void, 0, {}};
    }
  }

  static TypeStep function(const g::FuncProto *prototype, rust::Vec<TypeStep> &steps) {
    if (prototype == nullptr)
      return {TypeKind::Code, 0, {}};
    write(*prototype->getOutputType(), steps);
    for (g::int4 index = 0; index < prototype->numParams(); ++index)
      write(*prototype->getParam(index)->getType(), steps);
    TypeKind kind = prototype->isDotdotdot() ? TypeKind::VariadicFunction : TypeKind::Function;
    return {kind, static_cast<uint32_t>(prototype->numParams()), {}};
  }
};

} // namespace reswarm
