// Prints C with marks in place of names, one statement to a line.
#pragma once

#include <unordered_map>

#include "printc.hh"
#include "slots.hh"

namespace reswarm {

using VariableNumbers = std::unordered_map<const g::Symbol *, size_t>;

class Emitter : public g::EmitNoMarkup {
public:
  string text;
  const VariableNumbers *numbers = nullptr;

  Emitter() { setIndentIncrement(2); }

  void tagLine() override { tagLine(indentlevel); }
  void tagLine(g::int4 indent) override {
    emitPending();
    text.append(1, '\n').append(indent == indentlevel || indent == 0 ? indent : indentlevel, ' ');
    lastAnchor = 0;
  }

  g::int4 beginStatement(const g::PcodeOp *op) override {
    anchor(op);
    return 0;
  }

  g::int4 beginVarDecl(const g::Symbol *symbol) override {
    if (symbol->getCategory() != g::Symbol::function_parameter && !inPrototype)
      text += mark(Mark::Declares, numbers->at(symbol));
    return 0;
  }

  g::int4 beginFuncProto() override {
    inPrototype = true;
    return 0;
  }
  void endFuncProto(g::int4 /*id*/) override { inPrototype = false; }

  void tagVariable(const string &name, syntax_highlight, const g::Varnode *, const g::PcodeOp *op) override {
    word(name, op);
  }
  void tagOp(const string &name, syntax_highlight, const g::PcodeOp *op) override {
    if (name == "." || name == "->")
      unwrapMember();
    word(name, op);
  }
  void tagFuncName(const string &name, syntax_highlight, const g::Funcdata *, const g::PcodeOp *op) override {
    word(name, op);
  }
  void tagType(const string &name, syntax_highlight, const g::Datatype *) override { text += name; }
  void tagField(const string &name, syntax_highlight, const g::Datatype *, g::int4,
                const g::PcodeOp *op) override {
    word(name, op);
  }
  void tagComment(const string &, syntax_highlight, const g::AddrSpace *, g::uintb) override {}
  void tagCaseLabel(const string &name, syntax_highlight, const g::PcodeOp *, g::uintb) override {
    text += name;
  }
  void print(const string &data, syntax_highlight) override { word(data, nullptr); }

  void tagLabel(const string &name, syntax_highlight, const g::AddrSpace *, g::uintb offset) override {
    string kind = name.substr(0, name.find('_'));
    text += kind == "code" ? mark(Mark::Global, offset) : kind + "_" + hex(offset);
  }

  g::int4 openParen(const string &paren, g::int4 id) override {
    text += paren;
    parenlevel += 1;
    return id;
  }

  void closeParen(const string &paren, g::int4 /*id*/) override {
    if (text.back() == ' ')
      text.pop_back();
    text += paren;
    parenlevel -= 1;
  }

  // Never two in a row, and none after an opening bracket.
  void spaces(g::int4 count, g::int4 /*bump*/) override {
    if (count > 0 && !text.empty() && text.back() != ' ' && text.back() != '(')
      text += ' ';
  }

private:
  bool inPrototype = false;
  g::uintb lastAnchor = 0;

  void anchor(const g::PcodeOp *op) {
    if (op != nullptr && op->getAddr().getOffset() != lastAnchor) {
      lastAnchor = op->getAddr().getOffset();
      // Marks go before any space, so that the space can still be seen and trimmed.
      text.insert(text.find_last_not_of(" (") + 1, mark(Mark::Anchor, lastAnchor));
    }
  }

  // The core writes `(a->b).c`.
  void unwrapMember() {
    size_t open = text.rfind('(');
    if (text.back() != ')' || open == string::npos || open == 0 ||
        text.find_first_of(" *&)[\"", open) != text.size() - 1)
      return;
    size_t before = open - 1;
    while (text[before] == static_cast<char>(Mark::End)) {
      size_t start = text.find_last_not_of("0123456789abcdef", before - 1);
      if (text[start] != static_cast<char>(Mark::Anchor) || start == 0)
        return;
      before = start - 1;
    }
    if (string(" \n(&*!-~[").find(text[before]) != string::npos)
      text.erase(text.size() - 1).erase(open, 1);
  }

  void word(const string &name, const g::PcodeOp *op) {
    anchor(op);
    text += name;
    if (name == "," || name == "switch" || name == "while" || name == "for")
      text += ' ';
  }
};

class Printer : public g::PrintC {
public:
  // The type of each use of a global that has none of its own, in the last function.
  vector<std::pair<g::uintb, const g::Datatype *>> globals;

  Printer(g::Architecture *arch, const Context &context) : PrintC(arch, "c-language"), context(context) {
    delete emit;
    emit = emitter = new Emitter();
    setNULLPrinting(true);
    setInplaceOps(true);
    setConvention(false);
    setBraceFormatFunction(g::Emit::next_line);
    // Warnings travel beside the text, not in it.
    setInstructionComment(0);
    setHeaderComment(0);
  }

  string print(const g::Funcdata &function, const VariableNumbers &numbers) {
    emitter->text.clear();
    emitter->numbers = &numbers;
    globals.clear();
    docFunction(&function);
    return std::move(emitter->text);
  }

  string typeName(const g::Datatype *type) {
    emitter->text.clear();
    pushType(type);
    recurse();
    return std::move(emitter->text);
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
    pushAtom(Atom("bit_cast", optoken, g::Emit::funcname_color, op));
    pushOp(&comma, op);
    pushType(to);
    pushVn(op->getIn(0), op, mods);
  }

  void opIntLess(const g::PcodeOp *op) override { compare(less_than, greater_than, op); }
  void opIntSless(const g::PcodeOp *op) override { compare(less_than, greater_than, op); }
  void opFloatLess(const g::PcodeOp *op) override { compare(less_than, greater_than, op); }
  void opIntLessEqual(const g::PcodeOp *op) override { compare(less_equal, greater_equal, op); }
  void opIntSlessEqual(const g::PcodeOp *op) override { compare(less_equal, greater_equal, op); }
  void opFloatLessEqual(const g::PcodeOp *op) override { compare(less_equal, greater_equal, op); }

protected:
  // A hex escape would swallow any hex digits that follow it.
  void printUnicode(std::ostream &to, g::int4 character) const override {
    bool hasShortEscape = character == 0 || (character >= '\a' && character <= '\r');
    if (hasShortEscape || !unicodeNeedsEscape(character) || (character >= ' ' && character < 0x7f))
      return PrintC::printUnicode(to, character);
    char escape[16];
    const char *form = character < 0x80 ? "\\%03o" : character <= 0xffff ? "\\u%04x" : "\\U%08x";
    std::snprintf(escape, sizeof escape, form, character);
    to << escape;
  }

  string genericFunctionName(const g::Address &address) override {
    return mark(Mark::Global, address.getOffset());
  }

  string genericTypeName(const g::Datatype *type) override {
    string bits = std::to_string(8 * type->getSize());
    switch (type->getMetatype()) {
    case g::TYPE_INT:
      return "int" + bits + "_t";
    case g::TYPE_UINT:
    case g::TYPE_UNKNOWN:
      return "uint" + bits + "_t";
    case g::TYPE_FLOAT:
      return "float" + bits + "_t";
    default:
      return "void";
    }
  }

  void pushUnnamedLocation(const g::Address &address, const g::Varnode *value,
                           const g::PcodeOp *op) override {
    string name;
    if (address.getSpace() == glb->getDefaultDataSpace()) {
      name = mark(Mark::Global, address.getOffset());
    } else if (address.getSpace() == glb->getStackSpace()) {
      g::intb offset =
          g::sign_extend(static_cast<g::intb>(address.getOffset()), address.getAddrSize() * 8 - 1);
      name = offset < 0 ? "frame_" + hex(-offset) : "caller_frame_" + hex(offset);
    } else {
      name = glb->translate->getRegisterName(address.getSpace(), address.getOffset(),
                                             value ? value->getSize() : 1);
    }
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
    if (tag != casetoken && (pushNames(number, value, op) || pushLiteral(number, value, op)))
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
    pushAtom(Atom(mark(Mark::Global, number), vartoken, g::Emit::global_color, op, value));
  }

private:
  // Smaller numbers are more often offsets, even where a file's first page is mapped at zero.
  static constexpr g::uintb LOWEST_POINTER = 0x2000;

  static constexpr g::uintb SMALL = 1000;

  const Context &context;
  Emitter *emitter;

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
      pushOp(&bitwise_or, op);
    for (const rust::String &name : names)
      pushAtom(Atom(string(name), vartoken, g::Emit::const_color, op, value));
    return !names.empty();
  }

  bool pushLiteral(g::uintb number, const g::Varnode *value, const g::PcodeOp *op) {
    for (const Literal &literal : context.job->literals) {
      if (literal.address != number)
        continue;
      if (literal.is_header)
        pushOp(&addressof, op);
      pushAtom(Atom(string(literal.text), vartoken, g::Emit::const_color, op, value));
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
    pushMod();
    if (tag == casetoken && number < SMALL)
      setMod(force_dec);
    PrintC::pushConstant(number, type, tag, value, op);
    popMod();
  }

  // Writes `3 < x` as `x > 3`, and `-1 < x` as `x >= 0`.
  void compare(const g::OpToken &forward, const g::OpToken &backward, const g::PcodeOp *op) {
    if (!op->getIn(0)->isConstant())
      return opBinary(&forward, op);
    g::int4 size = op->getIn(0)->getSize();
    bool testsSign = op->code() == g::CPUI_INT_SLESS && op->getIn(0)->getOffset() == g::calc_mask(size);
    const g::OpToken &token = testsSign ? greater_equal : backward;
    pushOp(isSet(negatetoken) ? token.negate : &token, op);
    unsetMod(negatetoken);
    if (testsSign) {
      pushVn(op->getIn(1), op, mods);
      return push_integer(0, size, true, vartoken, nullptr, op);
    }
    pushVn(op->getIn(0), op, mods);
    pushVn(op->getIn(1), op, mods);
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
    pushAtom(Atom(mark(Mark::Global, address), vartoken, g::Emit::global_color, access, access->getIn(1)));
    globals.emplace_back(
        address,
        (access->code() == g::CPUI_LOAD ? access->getOut() : access->getIn(2))->getHigh()->getType());
    return true;
  }
};

} // namespace reswarm
