// Builds the core's types from a job's descriptions of them.
#pragma once

#include "context.hh"

namespace reswarm {

class Types {
public:
  Types(g::Architecture &arch, const Context &context)
      : factory(*arch.types), model(arch.defaultfp), context(context) {}

  // Whether a variable can have this type.
  static bool isSized(const g::Datatype *type) {
    return type->getSize() > 0 && !type->isIncomplete() && type->getMetatype() != g::TYPE_VOID &&
           type->getMetatype() != g::TYPE_CODE;
  }

  g::Datatype *build(const rust::Vec<TypeStep> &steps) {
    g::Datatype *type = wrap(steps, 0);
    while (!unfinished.empty()) {
      const Definition &next = *unfinished.back();
      unfinished.pop_back();
      record(next, true, 0);
    }
    return type;
  }

private:
  // How deeply records may hold one another, which a damaged file can make endless.
  static constexpr int MAX_NESTING = 32;

  g::TypeFactory &factory;
  g::ProtoModel *model;
  const Context &context;
  // Records that only pointers have led to so far. A pointer needs no members, which breaks cycles.
  vector<const Definition *> unfinished;
  vector<const Definition *> underWay;

  const Definition *find(const rust::String &name) const {
    const Definition *first = context.job->definitions.data(), *end = first + context.job->definitions.size();
    auto isBefore = [](const Definition &it, const rust::String &wanted) { return it.name < wanted; };
    const Definition *found = std::lower_bound(first, end, name, isBefore);
    return found != end && found->name == name ? found : nullptr;
  }

  g::Datatype *wrap(const rust::Vec<TypeStep> &steps, int nesting) {
    vector<g::Datatype *> stack;
    for (size_t index = 0; index < steps.size(); ++index) {
      const TypeStep &step = steps[index];
      switch (step.kind) {
      case TypeKind::Pointer:
        stack.back() = factory.getTypePointer(factory.getSizeOfPointer(), stack.back(), 1);
        break;
      case TypeKind::Array:
        stack.back() = array(stack.back(), step.size);
        break;
      case TypeKind::Typedef:
        if (!stack.back()->isIncomplete())
          stack.back() = alias(stack.back(), string(step.name));
        break;
      case TypeKind::Function:
      case TypeKind::VariadicFunction: {
        vector<g::Datatype *> parameters(stack.end() - step.size, stack.end());
        stack.resize(stack.size() - step.size);
        stack.back() = function(stack.back(), parameters, step.kind == TypeKind::VariadicFunction);
        break;
      }
      default:
        bool isPointedTo = index + 1 < steps.size() && steps[index + 1].kind == TypeKind::Pointer;
        stack.push_back(base(step, !isPointedTo, nesting));
      }
    }
    return stack.back();
  }

  g::Datatype *array(g::Datatype *element, uint32_t count) {
    if (!isSized(element) || count == 0 ||
        count >= INT32_MAX / static_cast<g::uint4>(element->getAlignSize()))
      return factory.getTypeVoid();
    return factory.getTypeArray(static_cast<g::int4>(count), element);
  }

  // In C, `()` may also mean that the parameters are not stated, so such a function's calls are left to be
  // guessed.
  g::Datatype *function(g::Datatype *result, const vector<g::Datatype *> &parameters, bool variadic) {
    bool hasResult = isSized(result) || result->getMetatype() == g::TYPE_VOID;
    if (!hasResult || parameters.empty() || !std::all_of(parameters.begin(), parameters.end(), isSized))
      return factory.getTypeCode();
    g::int4 firstVariadic = variadic ? static_cast<g::int4>(parameters.size()) : -1;
    return factory.getTypeCode(
        {model, "", result, parameters, vector<string>(parameters.size()), firstVariadic});
  }

  g::Datatype *base(const TypeStep &step, bool needsMembers, int nesting) {
    auto size = static_cast<g::int4>(step.size);
    switch (step.kind) {
    case TypeKind::Bool:
      return factory.getBase(size, g::TYPE_BOOL);
    case TypeKind::Char:
      return factory.getTypeChar(size);
    case TypeKind::Signed:
      return factory.getBaseNoChar(size, g::TYPE_INT);
    case TypeKind::Unsigned:
      return factory.getBase(size, g::TYPE_UINT);
    case TypeKind::Float:
      return factory.getBase(size, g::TYPE_FLOAT);
    case TypeKind::Unknown:
      return factory.getBase(size, g::TYPE_UNKNOWN);
    case TypeKind::Code:
      return factory.getTypeCode();
    case TypeKind::Record: {
      const Definition *definition = find(step.name);
      return definition != nullptr ? record(*definition, needsMembers, nesting)
                                   : alias(factory.getTypeVoid(), string(step.name));
    }
    case TypeKind::Enum:
      return enumeration(step);
    default:
      return factory.getTypeVoid();
    }
  }

  // One name can stand for two types, such as a union that is an integer by value and opaque behind a
  // pointer. The first to be used keeps the name.
  g::Datatype *alias(g::Datatype *type, const string &name) {
    g::Datatype *taken = factory.findByName(name);
    if (taken == nullptr)
      return factory.getTypedef(type, name, 0, 0);
    return taken->getTypedef() == type ? taken : type;
  }

  // Tags have names of their own, apart from typedefs.
  static string tag(const rust::String &name) { return "tag " + string(name); }

  g::Datatype *enumeration(const TypeStep &step) {
    auto size = static_cast<g::int4>(step.size);
    const Definition *definition = find(step.name);
    if (definition == nullptr || definition->values.empty() || definition->size != step.size)
      return factory.getBase(size, g::TYPE_UINT);
    if (g::Datatype *known = factory.findByName(tag(step.name)))
      return known;
    g::TypeEnum type(size,
                     definition->kind == DefinitionKind::SignedEnum ? g::TYPE_ENUM_INT : g::TYPE_ENUM_UINT,
                     tag(step.name));
    type.id = g::Datatype::hashName(type.name);
    type.displayName = string(step.name);
    for (const Enumerator &it : definition->values)
      type.namemap.emplace(it.value & g::calc_mask(size), string(it.name));
    return factory.findAdd(type);
  }

  g::Datatype *record(const Definition &definition, bool needsMembers, int nesting) {
    bool isUnion = definition.kind == DefinitionKind::Union;
    if (!isUnion && definition.kind != DefinitionKind::Struct)
      return factory.getTypeVoid();
    g::Datatype *type = factory.findByName(tag(definition.name));
    if (type == nullptr) {
      type = isUnion ? static_cast<g::Datatype *>(factory.getTypeUnion(tag(definition.name)))
                     : factory.getTypeStruct(tag(definition.name));
      type->displayName = string(definition.name);
      unfinished.push_back(&definition);
    }
    if (!needsMembers || !type->isIncomplete() || nesting > MAX_NESTING ||
        std::find(underWay.begin(), underWay.end(), &definition) != underWay.end())
      return type;
    underWay.push_back(&definition);
    vector<g::TypeField> fields = members(definition, nesting);
    underWay.pop_back();
    // An array's stride is the size rounded up to this, so it must divide the size.
    g::int4 size = std::max<g::int4>(static_cast<g::int4>(definition.size), 1), alignment = 1;
    for (const g::TypeField &field : fields)
      alignment = size % field.type->getAlignment() == 0 ? std::max(alignment, field.type->getAlignment())
                                                         : alignment;
    if (isUnion)
      factory.setFields(fields, static_cast<g::TypeUnion *>(type), size, alignment, 0);
    else
      factory.setFields(fields, static_cast<g::TypeStruct *>(type), size, alignment, 0);
    return type;
  }

  vector<g::TypeField> members(const Definition &definition, int nesting) {
    vector<g::TypeField> fields;
    uint64_t free = 0;
    for (const Field &field : definition.fields) {
      g::Datatype *type = wrap(field.steps, nesting + 1);
      uint64_t end = uint64_t{field.offset} + type->getSize();
      if (!isSized(type) || field.offset < free || end > definition.size)
        continue;
      fields.emplace_back(static_cast<g::int4>(fields.size()), field.offset, string(field.name), type);
      free = definition.kind == DefinitionKind::Union ? 0 : end;
    }
    if (fields.empty())
      fields.emplace_back(0, 0, "bits", factory.getBase(1, g::TYPE_UNKNOWN));
    return fields;
  }
};

} // namespace reswarm
