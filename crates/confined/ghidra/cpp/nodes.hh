// Writes a syntax tree as a list of nodes, each after its operands.
//
// The core's printer decides how an operation reads in C: which member a pointer reaches, or which cast can
// be left out. It keeps the operators that are still open on a stack, and tells an emitter as each opens and
// closes. This emitter prints nothing. It counts the operands between those two calls, and takes the operator
// from the top of that stack.
#pragma once

#include "printc.hh"
#include "type_table.hh"

namespace reswarm {

inline Node node(NodeKind kind, const g::PcodeOp *op = nullptr) {
  Node made{};
  made.kind = kind;
  made.ty = -1;
  made.has_address = op != nullptr;
  made.address = op != nullptr ? op->getAddr().getOffset() : 0;
  return made;
}

class NodeWriter : public g::EmitNoMarkup {
public:
  // The colour of an atom that `hold` has named.
  static constexpr syntax_highlight HELD = error_color;

  NodeWriter(const vector<g::PrintLanguage::ReversePolish> &operators, const Context &context)
      : operators(operators), context(context) {}

  void start(rust::Vec<Node> &to, TypeTable &table) {
    nodes = &to;
    types = &table;
    held.clear();
    depth = 0;
  }

  int32_t typeIndex(const g::Datatype *type) { return types->indexOf(type); }

  // Where the operands of a node that is added later begin.
  g::int4 position() const { return depth; }

  void add(Node parent, g::int4 firstOperand) {
    parent.operands = static_cast<uint32_t>(depth - firstOperand);
    nodes->push_back(std::move(parent));
    depth = firstOperand + 1;
  }

  void add(Node leaf) { add(std::move(leaf), depth); }

  // The printer may first finish other operands, so a leaf waits until the atom of this name comes back.
  string hold(Node leaf) {
    held.push_back(std::move(leaf));
    return std::to_string(held.size() - 1);
  }

  g::int4 openGroup() override { return depth; }
  g::int4 openParen(const string & /*paren*/, g::int4 /*id*/) override { return depth; }
  void spaces(g::int4 /*count*/, g::int4 /*bump*/) override {}

  void closeGroup(g::int4 firstOperand) override {
    // A comma only separates the arguments of the call around it.
    if (operators.empty() || operators.back().tok == &g::PrintC::comma)
      return;
    add(operation(*operators.back().tok, operators.back().op), firstOperand);
  }

  // The brackets of a call, an index or a cast are other strings than those that group.
  void closeParen(const string &paren, g::int4 firstOperand) override {
    if (&paren == &g::PrintLanguage::CLOSE_PAREN)
      closeGroup(firstOperand);
  }

  void print(const string &name, syntax_highlight) override { release(name); }

  void tagVariable(const string &name, syntax_highlight colour, const g::Varnode *value,
                   const g::PcodeOp *op) override {
    if (colour == HELD)
      return release(name);
    addNamed(colour == const_color ? NodeKind::Constant : NodeKind::Register, name, op);
    if (value != nullptr && !value->isAnnotation())
      nodes->back().ty = typeIndex(value->getHigh()->getType());
  }

  void tagCaseLabel(const string &name, syntax_highlight, const g::PcodeOp *, g::uintb) override {
    addNamed(NodeKind::Constant, name, nullptr);
  }

  void tagField(const string &name, syntax_highlight, const g::Datatype *record, g::int4 number,
                const g::PcodeOp *op) override {
    const auto *structure = dynamic_cast<const g::TypeStruct *>(record);
    auto isIt = [&](const g::TypeField &field) { return field.name == name; };
    if (structure == nullptr || std::any_of(structure->beginField(), structure->endField(), isIt))
      return addNamed(NodeKind::Field, name, op);
    // For a gap between members, the printer makes up a name, and gives the offset as its number.
    Node gap = node(NodeKind::Bytes, op);
    gap.value = static_cast<uint64_t>(number);
    gap.size = 1;
    add(std::move(gap));
  }

  void tagFuncName(const string &, syntax_highlight, const g::Funcdata *function,
                   const g::PcodeOp *op) override {
    Node callee = node(NodeKind::Global, op);
    callee.value =
        (function != nullptr ? function->getAddress() : context.function->getCallSpecs(op)->getEntryAddress())
            .getOffset();
    add(std::move(callee));
  }

  // This is either an operator's own sign, or the name of an operation that reads as a call.
  void tagOp(const string &name, syntax_highlight, const g::PcodeOp *op) override {
    if (!operators.empty() && &name == &operators.back().tok->print1)
      return;
    Node intrinsic = node(NodeKind::Intrinsic, op);
    intrinsic.text = rust::String::lossy(name);
    intrinsic.value = op->code();
    intrinsic.size = static_cast<uint32_t>(op->getIn(0)->getSize());
    const g::Varnode *other = op->code() == g::CPUI_PIECE ? op->getIn(1) : op->getOut();
    intrinsic.other_size = other != nullptr ? static_cast<uint32_t>(other->getSize()) : 0;
    add(std::move(intrinsic));
  }

private:
  const vector<g::PrintLanguage::ReversePolish> &operators;
  const Context &context;
  rust::Vec<Node> *nodes = nullptr;
  TypeTable *types = nullptr;
  vector<Node> held;
  // How many nodes are no operand of another yet.
  g::int4 depth = 0;

  void release(const string &name) { add(std::move(held.at(std::stoul(name)))); }

  void addNamed(NodeKind kind, const string &name, const g::PcodeOp *op) {
    Node named = node(kind, op);
    named.text = rust::String::lossy(name);
    add(std::move(named));
  }

  // Its value has a bit for each argument that has no declared type, and that C would pass elsewhere as a
  // float.
  void describeCall(const g::PcodeOp &op, Node &call) {
    const g::FuncCallSpecs &callee = *context.function->getCallSpecs(&op);
    const g::AddrSpace *stack = context.function->getArch()->getStackSpace();
    bool hasFloatsOnStack = stack->getAddrSize() == 4;
    for (g::int4 slot = 0; slot < std::min(callee.numParams(), 64); ++slot) {
      const g::ProtoParameter &parameter = *callee.getParam(slot);
      g::Address place = parameter.getAddress();
      bool isGeneral = place.getSpace() == stack ? !hasFloatsOnStack : !context.isFloatRegister(place);
      if (isGeneral && parameter.getType()->getMetatype() == g::TYPE_UNKNOWN)
        call.value |= uint64_t{1} << slot;
    }
    const g::Varnode *result = op.getOut();
    if (result == nullptr)
      return;
    const g::Datatype *stated = callee.getOutputType();
    if (callee.isOutputLocked() && stated->getMetatype() != g::TYPE_UNKNOWN &&
        stated->getSize() == result->getSize()) {
      call.ty = typeIndex(stated);
      return;
    }
    // A cast moves the result to a temporary.
    const g::PcodeOp *cast =
        result->getSpace()->getType() == g::IPTR_INTERNAL ? result->loneDescend() : nullptr;
    const g::Varnode *stored = cast != nullptr && cast->code() == g::CPUI_CAST ? cast->getOut() : result;
    g::Address place = callee.isOutputLocked() ? callee.getOutput()->getAddress() : stored->getAddr();
    call.ty = typeIndex(context.asStored(result->getHighTypeDefFacing(), place));
  }

  // In C an array or a function is no value, but an address.
  const g::Datatype *accessed(const g::Varnode &value) const {
    const g::Datatype *type = value.getHigh()->getType();
    return type->getMetatype() != g::TYPE_ARRAY && type->getMetatype() != g::TYPE_CODE
               ? type
               : context.function->getArch()->types->getBase(value.getSize(), g::TYPE_UNKNOWN);
  }

  Node operation(const g::OpToken &token, const g::PcodeOp *op) {
    using C = g::PrintC;
    using Kinds = std::unordered_map<const g::OpToken *, NodeKind>;
    // These give the value of their p-code operation.
    static const Kinds computing = {{&C::multiply, NodeKind::Multiply},
                                    {&C::divide, NodeKind::Divide},
                                    {&C::modulo, NodeKind::Remainder},
                                    {&C::binary_plus, NodeKind::Add},
                                    {&C::binary_minus, NodeKind::Subtract},
                                    {&C::shift_left, NodeKind::ShiftLeft},
                                    {&C::shift_right, NodeKind::ShiftRight},
                                    {&C::shift_sright, NodeKind::ShiftRight},
                                    {&C::less_than, NodeKind::Less},
                                    {&C::less_equal, NodeKind::LessEqual},
                                    {&C::greater_than, NodeKind::Greater},
                                    {&C::greater_equal, NodeKind::GreaterEqual},
                                    {&C::equal, NodeKind::Equal},
                                    {&C::not_equal, NodeKind::NotEqual},
                                    {&C::bitwise_and, NodeKind::BitAnd},
                                    {&C::bitwise_xor, NodeKind::BitXor},
                                    {&C::bitwise_or, NodeKind::BitOr},
                                    {&C::boolean_and, NodeKind::And},
                                    {&C::boolean_or, NodeKind::Or},
                                    {&C::boolean_xor, NodeKind::NotEqual},
                                    {&C::bitwise_not, NodeKind::Complement},
                                    {&C::boolean_not, NodeKind::Not},
                                    {&C::unary_minus, NodeKind::Negate},
                                    {&C::function_call, NodeKind::Call}};
    static const Kinds others = {
        {&C::object_member, NodeKind::Member},    {&C::pointer_member, NodeKind::PointerMember},
        {&C::subscript, NodeKind::Index},         {&C::addressof, NodeKind::AddressOf},
        {&C::dereference, NodeKind::Dereference}, {&C::typecast, NodeKind::Cast},
        {&C::assignment, NodeKind::Assign},       {&C::enum_cat, NodeKind::BitOr}};

    for (const Kinds *kinds : {&computing, &others}) {
      auto found = kinds->find(&token);
      if (found == kinds->end())
        continue;
      Node made = node(found->second, op);
      if (op == nullptr)
        return made;
      bool takesAddress = made.kind == NodeKind::AddressOf && op->code() == g::CPUI_PTRSUB;
      if (kinds == &computing)
        made.code = static_cast<uint8_t>(op->code());
      if ((kinds == &computing || takesAddress) && op->getOut() != nullptr)
        made.ty = typeIndex(op->getOut()->getHighTypeDefFacing());
      if (made.kind == NodeKind::Dereference && (op->code() == g::CPUI_LOAD || op->code() == g::CPUI_STORE))
        made.ty = typeIndex(accessed(*(op->code() == g::CPUI_LOAD ? op->getOut() : op->getIn(2))));
      if (made.kind == NodeKind::Call && (op->code() == g::CPUI_CALL || op->code() == g::CPUI_CALLIND))
        describeCall(*op, made);
      return made;
    }
    throw g::LowlevelError("C has no operator `" + token.print1 + "`");
  }
};

} // namespace reswarm
