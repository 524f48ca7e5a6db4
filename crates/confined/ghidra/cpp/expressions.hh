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

  Expressions(g::Architecture *arch, const Context &context) : PrintC(arch, "c-language"), context(context) {
    delete emit;
    emit = nodes = new NodeWriter(revpol, context);
    setNamespaceStrategy(NO_NAMESPACES);
  }

  void start(rust::Vec<Node> &to, TypeTable &types, const VariableNumbers &variables) {
    nodes->start(to, types);
    numbers = &variables;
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
    if (pushGlobal(op) || pushUntracked(op, op->getOut()))
      return;
    pushMod();
    keepPointerToArray(op);
    PrintC::opLoad(op);
    popMod();
  }

  // An element that is itself an array stands for its address in C, so `p[1]` cannot mean its bytes.
  void keepPointerToArray(const g::PcodeOp *access) {
    const g::Varnode *pointer = access->getIn(1);
    auto *type = dynamic_cast<const g::TypePointer *>(pointer->getHighTypeReadFacing(access));
    if (type != nullptr && type->getPtrTo()->getMetatype() == g::TYPE_ARRAY && pointer->isWritten() &&
        pointer->getDef()->code() == g::CPUI_PTRADD)
      setMod(force_pointer);
  }

  void opStore(const g::PcodeOp *op) override {
    if (untypedGlobal(op->getIn(1)) == 0 && untrackedVariable(context, *op).first == nullptr) {
      pushMod();
      keepPointerToArray(op);
      PrintC::opStore(op);
      return popMod();
    }
    pushOp(&assignment, op);
    if (!pushGlobal(op))
      pushUntracked(op, op->getIn(2));
    pushVn(op->getIn(2), op, mods);
  }

  // The core leaves an address on the stack as a sum if it has no variable there.
  void opIntAdd(const g::PcodeOp *op) override {
    const g::Varnode *base = op->getIn(0);
    if (base->isImplied() && base->getDef()->code() == g::CPUI_CAST)
      base = base->getDef()->getIn(0);
    if (!base->isSpacebase() || !base->isInput() || !op->getIn(1)->isConstant())
      return PrintC::opIntAdd(op);
    pushFrameAddress(op->getIn(1)->getOffset(), op->getOut()->getHighTypeDefFacing(), g::CPUI_PTRSUB, op);
  }

  // Conversions are written as casts that know their operation. A later pass makes C of them that means the
  // same.
  void opIntZext(const g::PcodeOp *op, const g::PcodeOp * /*reader*/) override { convert(op); }
  void opIntSext(const g::PcodeOp *op, const g::PcodeOp * /*reader*/) override { convert(op); }
  void opFloatInt2Float(const g::PcodeOp *op) override { convert(op); }
  void opFloatFloat2Float(const g::PcodeOp *op) override { convert(op); }
  void opFloatTrunc(const g::PcodeOp *op) override { convert(op); }

  // Of a structure that is no variable, the core shows a whole member where only its first bytes are taken.
  void opSubpiece(const g::PcodeOp *op) override {
    const g::Varnode *whole = op->getIn(0);
    g::Datatype *type = whole->getHighTypeReadFacing(op);
    if (!op->doesSpecialPrinting() || !type->isPieceStructured() ||
        (whole->isExplicit() && whole->getHigh()->getSymbol() != nullptr))
      return PrintC::opSubpiece(op);
    g::int8 inside = 0;
    g::int4 size = op->getOut()->getSize();
    const g::TypeField *field =
        type->findTruncation(g::TypeOpSubpiece::computeByteOffsetForComposite(op), size, op, 1, inside);
    if (field == nullptr || inside != 0 || field->type->getSize() == size)
      return PrintC::opSubpiece(op);
    g::Datatype *result = op->getOut()->getHighTypeDefFacing();
    if (!castStrategy->isSubpieceCastEndian(result, field->type, 0,
                                            glb->getDefaultDataSpace()->isBigEndian()))
      return opFunc(op);
    pushOp(&typecast, op);
    pushType(result);
    pushOp(&object_member, op);
    pushVn(whole, op, mods);
    pushAtom(Atom(field->name, fieldtoken, g::EmitMarkup::no_color, type, field->ident, op));
  }

  // A global with no type of its own needs no cast.
  void opCast(const g::PcodeOp *op) override {
    const g::Varnode *value = op->getIn(0);
    const g::PcodeOp *load =
        value->isImplied() && value->getDef()->code() == g::CPUI_LOAD ? value->getDef() : nullptr;
    if (g::uintb address = load != nullptr ? untypedGlobal(load->getIn(1)) : 0)
      return pushAddressed(address, load, asValue(op->getOut()->getHighTypeDefFacing()));
    convert(op);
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
  void pushType(const g::Datatype *type) override { pushCastType(type, g::CPUI_CAST); }

  void pushSymbol(const g::Symbol *symbol, const g::Varnode *value, const g::PcodeOp *op) override {
    // In C, an array's name alone would be its address.
    bool isWholeArray =
        value != nullptr && partOf != value && symbol->getType()->getMetatype() == g::TYPE_ARRAY;
    if (isWholeArray)
      pushOp(&object_member, op);
    if (symbol->getScope()->isGlobal()) {
      pushAddressed(symbol->getFirstWholeMap()->getAddr().getOffset(), op, symbol->getType());
    } else {
      Node variable = node(NodeKind::Variable, op);
      variable.value = numbers->at(symbol);
      // The casts around it were chosen for the type of this value, which a slot on the stack need not have.
      bool isScalar = value != nullptr && value->getSize() == symbol->getType()->getSize() &&
                      !symbol->getType()->isPieceStructured();
      variable.ty = nodes->typeIndex(isScalar ? value->getHigh()->getType() : symbol->getType());
      pushLeaf(std::move(variable));
    }
    if (isWholeArray)
      pushAtom(Atom(unnamedField(0, value->getSize()), syntax, g::Emit::no_color, op));
  }

  void pushPartialSymbol(const g::Symbol *symbol, g::int4 offset, g::int4 size, const g::Varnode *value,
                         const g::PcodeOp *op, g::int4 slot, bool mayCast) override {
    if (pending < static_cast<g::int4>(nodepend.size()))
      recurse();
    // The core shows the whole of an array of one as its element.
    bool isWhole = offset == 0 && size == symbol->getType()->getSize();
    partOf = isWhole && symbol->getType()->getMetatype() != g::TYPE_ARRAY ? nullptr : value;
    // In C, a member that is an array would be its address.
    const g::Datatype *piece = glb->types->getExactPiece(symbol->getType(), offset, size);
    // The printer may also choose such a member of a union.
    bool isWholeArray = value != nullptr && piece != nullptr &&
                        (piece->getMetatype() == g::TYPE_ARRAY || piece->needsResolution());
    if (isWholeArray)
      pushOp(&object_member, op);
    // The core steps from a pointer by that value's type, which the member that holds it need not have.
    const g::Datatype *own = value != nullptr ? value->getHigh()->getType() : nullptr;
    if (partOf != nullptr && piece != nullptr && !isWholeArray && own != piece &&
        own->getMetatype() == g::TYPE_PTR && op != nullptr && op->getOut() != value) {
      pushOp(&typecast, op);
      pushType(own);
    }
    PrintC::pushPartialSymbol(symbol, offset, size, value, op, slot, mayCast);
    if (isWholeArray)
      pushAtom(Atom(unnamedField(0, size), syntax, g::Emit::no_color, op));
    partOf = nullptr;
  }

  string unnamedField(g::int4 offset, g::int4 size) override {
    Node bytes = node(NodeKind::Bytes);
    bytes.value = offset;
    bytes.size = static_cast<uint32_t>(size);
    if (partOf != nullptr)
      bytes.ty = nodes->typeIndex(partOf->getHigh()->getType());
    return nodes->hold(std::move(bytes));
  }

  void push_integer(g::uintb number, g::int4 size, bool isSigned, tagtype /*tag*/, const g::Varnode *value,
                    const g::PcodeOp *op) override {
    Node integer = node(NodeKind::Integer, op);
    g::uintb mask = g::calc_mask(size);
    integer.is_negative = isSigned && size <= 8 && number > mask / 2;
    integer.value = integer.is_negative ? (mask ^ number) + 1 : number;
    bool isDecimal = integer.value <= 10 || isSet(force_dec) || mostNaturalBase(integer.value) == 10;
    integer.is_hex = isSet(force_hex) || !isDecimal;
    pushLeaf(std::move(integer), value);
  }

  void push_float(g::uintb bits, g::int4 size, tagtype tag, const g::Varnode *value,
                  const g::PcodeOp *op) override {
    const g::FloatFormat *format = glb->translate->getFloatFormat(size);
    // No literal has a NaN's payload.
    if (format == nullptr || (format->opNan(bits) != 0 && bits != format->getNaNEncoding(false)))
      return push_integer(bits, size, false, tag, value, op);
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
      return pushAddressed(address.getOffset(), op, nullptr);
    if (value != nullptr && value->isSpacebase() && value->isInput())
      return pushFrameAddress(0, value->getHigh()->getType(), g::CPUI_PTRSUB, op);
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

  // An access that is wider than the variable that it starts in.
  void pushMismatchSymbol(const g::Symbol *symbol, g::int4 offset, g::int4 size, const g::Varnode *value,
                          const g::PcodeOp *op) override {
    g::Address start = symbol->getFirstWholeMap()->getAddr();
    if (offset != 0 && start.getSpace() != glb->getStackSpace())
      return PrintC::pushMismatchSymbol(symbol, offset, size, value, op);
    pushOp(&dereference, nullptr);
    g::Datatype *pointer =
        glb->types->getTypePointer(glb->types->getSizeOfPointer(), value->getHigh()->getType(), 1);
    if (offset != 0)
      return pushFrameAddress(start.getOffset() + offset, pointer, g::CPUI_CAST, op);
    pushOp(&typecast, op);
    pushType(pointer);
    pushOp(&addressof, nullptr);
    pushSymbol(symbol, nullptr, op);
  }

  // A number that is known to be an address is shown by name, unless it is shown as a string.
  void pushConstant(g::uintb number, const g::Datatype *type, tagtype tag, const g::Varnode *value,
                    const g::PcodeOp *op) override {
    if (tag != casetoken && (pushNames(number, value, op) || pushLiteral(number, op)))
      return;
    bool isPointer = type->getMetatype() == g::TYPE_PTR;
    const rust::Vec<uint64_t> &mentioned = context.job->mentioned;
    bool isTable = op != nullptr && op->code() == g::CPUI_INT_ADD && number >= LOWEST_TABLE;
    bool isAddress =
        context.isAddress(number) ||
        std::binary_search(mentioned.data(), mentioned.data() + mentioned.size(), number) ||
        (((isPointer && number >= LOWEST_POINTER) || isTable) && context.host->is_mapped(number));
    if (!isAddress || number == 0 || tag == casetoken || type->getSize() != glb->types->getSizeOfPointer() ||
        type->getMetatype() == g::TYPE_FLOAT)
      return pushNumber(number, type, tag, value, op);
    const auto *pointer = isPointer ? static_cast<const g::TypePointer *>(type) : pointerToText(number);
    if (pointer != nullptr && pointer->getPtrTo()->isCharPrint() &&
        pushPtrCharConstant(number, pointer, value, op))
      return;
    // The cast says what the core takes it for, which matters only to arithmetic and accesses.
    pushOp(&typecast, op);
    pushCastType(type, g::CPUI_PTRSUB);
    if (const Function *function = context.pointedTo(glb->getDefaultCodeSpace(), number))
      return pushAddressed(function->address, op, glb->types->getTypeCode());
    pushOp(&addressof, nullptr);
    pushAddressed(number, op, nullptr);
  }

private:
  // Smaller numbers are more often offsets, even where a file's first page is mapped at zero.
  static constexpr g::uintb LOWEST_POINTER = 0x2000;
  static constexpr g::uintb LOWEST_TABLE = 0x100000;

  static constexpr g::uintb SMALL = 1000;
  static constexpr g::uintb MAX_WIDE_CHARACTER = 0x10000;

  const Context &context;
  const VariableNumbers *numbers = nullptr;
  // The value that is being written as a part of a variable.
  const g::Varnode *partOf = nullptr;

  void pushCastType(const g::Datatype *type, g::OpCode operation) {
    Node leaf = node(NodeKind::Type);
    leaf.ty = nodes->typeIndex(type);
    leaf.code = static_cast<uint8_t>(operation);
    pushLeaf(std::move(leaf));
  }

  void pushFrameAddress(g::uintb offset, const g::Datatype *type, g::OpCode cast, const g::PcodeOp *op) {
    pushOp(&typecast, op);
    pushCastType(type, cast);
    pushOp(&addressof, nullptr);
    pushValued(NodeKind::Frame, signedOffset(glb->getStackSpace(), offset), nullptr, op);
  }

  void convert(const g::PcodeOp *op) {
    pushOp(&typecast, op);
    pushCastType(op->getOut()->getHighTypeDefFacing(), op->code());
    pushVn(op->getIn(0), op, mods);
  }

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

  // The type is the one that it is used as here.
  void pushAddressed(g::uintb address, const g::PcodeOp *op, const g::Datatype *type) {
    Node global = node(NodeKind::Global, op);
    global.value = address;
    global.ty = type != nullptr ? nodes->typeIndex(type) : -1;
    pushLeaf(std::move(global));
  }

  bool pushText(const g::Address &address, g::Datatype *character, const g::Varnode *value,
                const g::PcodeOp *op) {
    Node text = node(NodeKind::Text, op);
    const vector<g::uint1> &bytes = glb->stringManager->getStringData(address, character, text.is_cut);
    if (bytes.empty())
      return false;
    text.text = rust::String::lossy(string(bytes.begin(), std::find(bytes.begin(), bytes.end(), 0)));
    text.size = static_cast<uint32_t>(character->getSize());
    text.value = address.getSpace() == glb->getDefaultDataSpace() ? address.getOffset() : 0;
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
    if (op == nullptr || value == nullptr || op->code() != g::CPUI_CALL)
      return false;
    const Function *callee = context.callAt(op->getAddr().getOffset());
    callee =
        callee != nullptr ? callee : context.callee(context.function->getCallSpecs(op)->getEntryAddress());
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
        pushOp(&addressof, nullptr);
      Node text = node(NodeKind::Text, op);
      text.value = number;
      text.size = 1;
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
      return number <= 1 ? pushValued(NodeKind::Bool, number, value, op)
                         : push_integer(number, 1, false, tag, value, op);
    if (type->getMetatype() == g::TYPE_PTR && number == 0)
      return pushValued(NodeKind::Null, 0, value, op);
    // Without an escape of its own, a control character is most likely a count.
    bool isControl = (number > 0 && number < '\t') || (number > '\r' && number < ' ') || number == 0x7f;
    if (type->isCharPrint() && (isControl || number >= (type->getSize() > 1 ? MAX_WIDE_CHARACTER : 0x80)))
      return push_integer(number, type->getSize(), true, tag, value, op);
    if (type->isCharPrint()) {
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
      return context.host->is_mapped(pointer->getOffset()) || context.isAddress(pointer->getOffset())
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
    const g::Datatype *type =
        (access->code() == g::CPUI_LOAD ? access->getOut() : access->getIn(2))->getHigh()->getType();
    pushAddressed(address, access, asValue(type));
    return true;
  }

  // An array would stand for its address.
  const g::Datatype *asValue(const g::Datatype *type) const {
    return type->getMetatype() == g::TYPE_ARRAY ? glb->types->getBaseNoChar(type->getSize(), g::TYPE_UINT)
                                                : type;
  }
};

} // namespace reswarm
