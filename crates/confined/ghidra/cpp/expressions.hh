// Has the core's printer turn p-code into expressions. Every leaf is pushed from here, as a node and not as
// text.
#pragma once

#include <cmath>

#include "nodes.hh"
#include "slots.hh"

namespace reswarm {

using VariableNumbers = std::unordered_map<const g::Symbol *, size_t>;

class Expressions : public g::PrintC {
public:
  NodeWriter *nodes;
  // The type of each use of a global that has none of its own, in the last function.
  vector<std::pair<g::uintb, const g::Datatype *>> globals;

  Expressions(g::Architecture *arch, const Context &context) : PrintC(arch, "c-language"), context(context) {
    delete emit;
    emit = nodes = new NodeWriter(revpol, context);
    setInplaceOps(true);
    setNamespaceStrategy(NO_NAMESPACES);
  }

  void start(rust::Vec<Node> &to, TypeTable &types, const VariableNumbers &variables) {
    nodes->start(to, types);
    numbers = &variables;
    globals.clear();
  }

  // Each of these writes one expression. This one has the assignment of the operation's output, if it has
  // one.
  void writeEffect(const g::PcodeOp &op) { emitExpression(&op); }

  void writeInput(const g::PcodeOp &op, g::int4 slot) {
    pushVn(op.getIn(slot), &op, mods);
    recurse();
  }

  void writeCase(g::uintb number, const g::Datatype *type) {
    pushConstant(number, type, casetoken, nullptr, nullptr);
    recurse();
  }

  void opLoad(const g::PcodeOp *op) override {
    if (!pushGlobal(op) && !pushUntracked(op, op->getOut()))
      PrintC::opLoad(op);
  }

  void opStore(const g::PcodeOp *op) override {
    if (untypedGlobal(op->getIn(1)) == 0 && untrackedVariable(context, *op).first == nullptr)
      return PrintC::opStore(op);
    pushOp(&assignment, op);
    if (!pushGlobal(op))
      pushUntracked(op, op->getIn(2));
    pushVn(op->getIn(2), op, mods);
  }

  // A plain cast between a float and an integer would read as a conversion of its value.
  void opCast(const g::PcodeOp *op) override {
    const g::Datatype *to = op->getOut()->getHighTypeDefFacing(),
                      *from = op->getIn(0)->getHighTypeReadFacing(op);
    if (onlyPassesOnGlobal(op))
      return pushVn(op->getIn(0), op, mods);
    if ((to->getMetatype() == g::TYPE_FLOAT) == (from->getMetatype() == g::TYPE_FLOAT))
      return PrintC::opCast(op);
    pushOp(&function_call, op);
    pushLeaf(node(NodeKind::BitCast, op));
    pushOp(&comma, op);
    pushType(to);
    pushVn(op->getIn(0), op, mods);
  }

  // The core turns stores that build a string into a copy from a literal, which this operation stands for.
  void opCallother(const g::PcodeOp *op) override {
    if (glb->userops.getOp(op->getIn(0)->getOffset())->getDisplay() != g::UserPcodeOp::display_string)
      return PrintC::opCallother(op);
    const g::Datatype *type = op->getOut()->getType();
    if (type->getMetatype() != g::TYPE_PTR ||
        !pushText(op->getIn(1)->getAddr(), static_cast<const g::TypePointer *>(type)->getPtrTo(),
                  op->getOut(), op))
      throw g::LowlevelError("a string that the function builds cannot be shown");
  }

protected:
  void pushType(const g::Datatype *type) override {
    Node leaf = node(NodeKind::Type);
    leaf.ty = nodes->typeIndex(type);
    pushLeaf(std::move(leaf));
  }

  void pushSymbol(const g::Symbol *symbol, const g::Varnode * /*value*/, const g::PcodeOp *op) override {
    if (symbol->getScope()->isGlobal())
      return pushAddressed(symbol->getFirstWholeMap()->getAddr().getOffset(), op);
    Node variable = node(NodeKind::Variable, op);
    variable.value = numbers->at(symbol);
    variable.ty = nodes->typeIndex(symbol->getType());
    pushLeaf(std::move(variable));
  }

  string unnamedField(g::int4 offset, g::int4 size) override {
    Node bytes = node(NodeKind::Bytes);
    bytes.value = offset;
    bytes.size = static_cast<uint32_t>(size);
    return nodes->hold(std::move(bytes));
  }

  void push_integer(g::uintb number, g::int4 size, bool isSigned, tagtype /*tag*/, const g::Varnode *value,
                    const g::PcodeOp *op) override {
    Node integer = node(NodeKind::Integer, op);
    g::uintb mask = g::calc_mask(size);
    integer.is_negative = isSigned && number > mask / 2;
    integer.value = integer.is_negative ? (mask ^ number) + 1 : number;
    bool isDecimal = integer.value <= 10 || isSet(force_dec) || mostNaturalBase(integer.value) == 10;
    integer.is_hex = isSet(force_hex) || !isDecimal;
    if (value != nullptr && !value->isAnnotation()) {
      integer.is_unsigned = !isSigned && value->isUnsignedPrint();
      integer.longs = value->isLongPrint() ? static_cast<uint8_t>(sizeSuffix.size()) : 0;
    }
    pushLeaf(std::move(integer), value);
  }

  void push_float(g::uintb bits, g::int4 size, tagtype tag, const g::Varnode *value,
                  const g::PcodeOp *op) override {
    const g::FloatFormat *format = glb->translate->getFloatFormat(size);
    if (format == nullptr)
      return PrintC::push_float(bits, size, tag, value, op);
    g::FloatFormat::floatclass kind{};
    Node real = node(NodeKind::Float, op);
    real.real = std::copysign(format->getHostFloat(bits, &kind), format->extractSign(bits) ? -1 : 1);
    real.size = static_cast<uint32_t>(size);
    pushLeaf(std::move(real), value);
  }

  bool pushPtrCharConstant(g::uintb number, const g::TypePointer *type, const g::Varnode *value,
                           const g::PcodeOp *op) override {
    g::Address address(glb->getDefaultDataSpace(), number);
    return number != 0 && glb->symboltab->getGlobalScope()->isReadOnly(address, 1, {}) &&
           pushText(address, type->getPtrTo(), value, op);
  }

  void pushUnnamedLocation(const g::Address &address, const g::Varnode *value,
                           const g::PcodeOp *op) override {
    if (address.getSpace() == glb->getDefaultDataSpace())
      return pushAddressed(address.getOffset(), op);
    if (address.getSpace() == glb->getStackSpace()) {
      g::intb offset =
          g::sign_extend(static_cast<g::intb>(address.getOffset()), address.getAddrSize() * 8 - 1);
      return pushValued(NodeKind::Frame, offset, value, op);
    }
    string name = glb->translate->getRegisterName(address.getSpace(), address.getOffset(),
                                                  value ? value->getSize() : 1);
    if (name.empty())
      PrintC::pushUnnamedLocation(address, value, op);
    else
      pushAtom(Atom(name, vartoken, g::Emit::var_color, op, value));
  }

  // An access that is wider than the variable it starts at.
  void pushMismatchSymbol(const g::Symbol *symbol, g::int4 offset, g::int4 size, const g::Varnode *value,
                          const g::PcodeOp *op) override {
    if (offset != 0)
      return PrintC::pushMismatchSymbol(symbol, offset, size, value, op);
    pushOp(&dereference, op);
    pushOp(&typecast, op);
    pushType(glb->types->getTypePointer(glb->types->getSizeOfPointer(), value->getHigh()->getType(), 1));
    pushOp(&addressof, op);
    pushSymbol(symbol, value, op);
  }

  // A number that is known to be an address is shown by name, unless it is shown as a string.
  void pushConstant(g::uintb number, const g::Datatype *type, tagtype tag, const g::Varnode *value,
                    const g::PcodeOp *op) override {
    if (tag != casetoken && (pushNames(number, value, op) || pushLiteral(number, op)))
      return;
    bool isPointer = type->getMetatype() == g::TYPE_PTR;
    const rust::Vec<uint64_t> &mentioned = context.job->mentioned;
    bool isAddress = context.isStandIn(number) ||
                     std::binary_search(mentioned.data(), mentioned.data() + mentioned.size(), number) ||
                     (isPointer && number >= LOWEST_POINTER && context.host->is_mapped(number));
    if (!isAddress || number == 0 || tag == casetoken || type->getSize() != glb->types->getSizeOfPointer() ||
        type->getMetatype() == g::TYPE_FLOAT)
      return pushNumber(number, type, tag, value, op);
    const auto *pointer = isPointer ? static_cast<const g::TypePointer *>(type) : pointerToText(number);
    if (pointer != nullptr && pointer->getPtrTo()->isCharPrint() &&
        pushPtrCharConstant(number, pointer, value, op))
      return;
    if (const Function *function = context.pointedTo(glb->getDefaultCodeSpace(), number))
      number = function->address;
    else
      pushOp(&addressof, op);
    pushAddressed(number, op);
  }

private:
  // Smaller numbers are more often offsets, even where a file's first page is mapped at zero.
  static constexpr g::uintb LOWEST_POINTER = 0x2000;

  static constexpr g::uintb SMALL = 1000;

  const Context &context;
  const VariableNumbers *numbers = nullptr;

  void pushLeaf(Node leaf, const g::Varnode *value = nullptr) {
    if (value != nullptr && !value->isAnnotation() && leaf.ty < 0)
      leaf.ty = nodes->typeIndex(value->getHigh()->getType());
    pushAtom(Atom(nodes->hold(std::move(leaf)), vartoken, NodeWriter::HELD, nullptr, value));
  }

  void pushValued(NodeKind kind, uint64_t number, const g::Varnode *value, const g::PcodeOp *op) {
    Node leaf = node(kind, op);
    leaf.value = number;
    pushLeaf(std::move(leaf), value);
  }

  void pushAddressed(g::uintb address, const g::PcodeOp *op) {
    pushValued(NodeKind::Global, address, nullptr, op);
  }

  bool pushText(const g::Address &address, g::Datatype *character, const g::Varnode *value,
                const g::PcodeOp *op) {
    Node text = node(NodeKind::Text, op);
    const vector<g::uint1> &bytes = glb->stringManager->getStringData(address, character, text.is_cut);
    if (bytes.empty())
      return false;
    text.text = rust::String::lossy(string(bytes.begin(), std::find(bytes.begin(), bytes.end(), 0)));
    text.size = static_cast<uint32_t>(character->getSize());
    pushLeaf(std::move(text), value);
    return true;
  }

  // The core does not take a round number for an address.
  const g::TypePointer *pointerToText(g::uintb number) const {
    g::SymbolEntry *entry =
        glb->symboltab->getGlobalScope()->findAddr(g::Address(glb->getDefaultDataSpace(), number), {});
    g::Datatype *type = entry != nullptr ? entry->getSymbol()->getType() : nullptr;
    if (type == nullptr || type->getMetatype() != g::TYPE_ARRAY)
      return nullptr;
    return glb->types->getTypePointer(glb->types->getSizeOfPointer(), type->getDepend(0), 1);
  }

  // An argument, as the constants that its parameter takes.
  bool pushNames(g::uintb number, const g::Varnode *value, const g::PcodeOp *op) {
    const Function *callee = op != nullptr && value != nullptr && op->code() == g::CPUI_CALL
                                 ? context.callee(context.function->getCallSpecs(op)->getEntryAddress())
                                 : nullptr;
    if (callee == nullptr || static_cast<size_t>(op->getSlot(value) - 1) >= callee->parameters.size())
      return false;
    const rust::Vec<Constant> &constants = callee->parameters[op->getSlot(value) - 1].constants;
    rust::Vec<rust::String> names = spell({constants.data(), constants.size()}, number);
    for (size_t count = 1; count < names.size(); ++count)
      pushOp(&enum_cat, op);
    for (const rust::String &name : names)
      pushAtom(Atom(string(name), vartoken, g::Emit::const_color, op, value));
    return !names.empty();
  }

  bool pushLiteral(g::uintb number, const g::PcodeOp *op) {
    for (const Literal &literal : context.job->literals) {
      if (literal.address != number)
        continue;
      if (literal.is_header)
        pushOp(&addressof, op);
      Node text = node(NodeKind::Text, op);
      text.text = literal.text;
      text.is_cut = literal.is_cut;
      pushLeaf(std::move(text));
      return true;
    }
    return false;
  }

  void pushNumber(g::uintb number, const g::Datatype *type, tagtype tag, const g::Varnode *value,
                  const g::PcodeOp *op) {
    bool isNegative =
        type->getSize() >= 4 && type->getSize() <= 8 && g::calc_mask(type->getSize()) - number < SMALL;
    if (type->getMetatype() == g::TYPE_UNKNOWN && isNegative)
      return push_integer(number, type->getSize(), true, tag, value, op);
    if (type->getMetatype() == g::TYPE_BOOL)
      return pushValued(NodeKind::Bool, number, value, op);
    if (type->getMetatype() == g::TYPE_PTR && number == 0)
      return pushValued(NodeKind::Null, 0, value, op);
    if (type->isCharPrint() && (type->getSize() > 1 || number < 0x80)) {
      Node character = node(NodeKind::Character, op);
      character.value = number;
      character.size = static_cast<uint32_t>(type->getSize());
      return pushLeaf(std::move(character), value);
    }
    pushMod();
    if (tag == casetoken && number < SMALL)
      setMod(force_dec);
    PrintC::pushConstant(number, type, tag, value, op);
    popMod();
  }

  // The fixed address that a pointer is, unless a variable with a type of its own is there; or zero.
  g::uintb untypedGlobal(const g::Varnode *pointer) const {
    if (pointer->isConstant())
      return context.host->is_mapped(pointer->getOffset()) || context.isStandIn(pointer->getOffset())
                 ? pointer->getOffset()
                 : 0;
    const g::PcodeOp *op = pointer->isImplied() ? pointer->getDef() : nullptr;
    if (op != nullptr && op->code() == g::CPUI_CAST)
      return untypedGlobal(op->getIn(0));
    if (op == nullptr || op->code() != g::CPUI_PTRSUB || !op->getIn(0)->isConstant() ||
        op->getIn(0)->getOffset() != 0)
      return 0;
    const g::Symbol *symbol = op->getIn(1)->getHigh()->getSymbol();
    return symbol != nullptr && symbol->isTypeLocked() ? 0 : op->getIn(1)->getOffset();
  }

  // A global with no type of its own needs no cast to be passed, returned or assigned.
  bool onlyPassesOnGlobal(const g::PcodeOp *cast) const {
    const g::Varnode *value = cast->getIn(0), *result = cast->getOut();
    if (!value->isImplied() || value->getDef()->code() != g::CPUI_LOAD ||
        untypedGlobal(value->getDef()->getIn(1)) == 0)
      return false;
    const g::PcodeOp *user = result->isImplied() ? result->loneDescend() : cast;
    return user == cast || (user != nullptr && (user->isCall() || user->code() == g::CPUI_RETURN));
  }

  bool pushUntracked(const g::PcodeOp *access, const g::Varnode *value) {
    auto [symbol, offset] = untrackedVariable(context, *access);
    if (symbol == nullptr)
      return false;
    const g::Datatype *declared = symbol->getType(), *used = value->getHigh()->getType();
    if (offset == 0 && value->getSize() == declared->getSize()) {
      // Each read has a type of its own, which arithmetic on it depends on.
      if (access->code() == g::CPUI_LOAD && used != declared &&
          (used->getMetatype() != g::TYPE_UNKNOWN || declared->getMetatype() == g::TYPE_PTR)) {
        pushOp(&typecast, access);
        pushType(used);
      }
      pushSymbol(symbol, value, access);
    } else if (offset + value->getSize() <= declared->getSize()) {
      pushPartialSymbol(symbol, offset, value->getSize(), value, access, -1, false);
    } else {
      pushMismatchSymbol(symbol, offset, value->getSize(), value, access);
    }
    return true;
  }

  bool pushGlobal(const g::PcodeOp *access) {
    g::uintb address = untypedGlobal(access->getIn(1));
    if (address == 0)
      return false;
    pushAddressed(address, access);
    globals.emplace_back(
        address,
        (access->code() == g::CPUI_LOAD ? access->getOut() : access->getIn(2))->getHigh()->getType());
    return true;
  }
};

} // namespace reswarm
