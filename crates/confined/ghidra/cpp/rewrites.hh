// Applies the plan's rewrites to an instruction's p-code.
#pragma once

#include "repeats.hh"

namespace reswarm {

class Rewrites : Editor {
public:
  using Editor::Editor;

  void apply(const Rewrite &rewrite, const g::Address &next) const {
    switch (rewrite.kind) {
    case RewriteKind::Skip:
      pcode.ops.clear();
      return;
    case RewriteKind::Assign:
      pcode.ops = {pcode.make(g::CPUI_COPY, {constant(rewrite.value, word())},
                              context.registerPart(rewrite.register_number, word()))};
      return;
    case RewriteKind::Trap:
      pcode.ops = {pcode.make(g::CPUI_CALL, {code(rewrite.value)})};
      return;
    case RewriteKind::Canary:
      for (const Pcode::Op &op : pcode.ops)
        if (op.code == g::CPUI_STORE)
          pcode.input(op, 2) = constant(0, pcode.input(op, 2).size);
      return;
    case RewriteKind::Divides:
    case RewriteKind::DividesSigned:
      return divide(rewrite);
    case RewriteKind::MakesRoom:
      *(pcode.find(g::CPUI_STORE) != nullptr ? pcode.find(g::CPUI_STORE) : &pcode.ops.back()) = nothing();
      return;
    case RewriteKind::SaveIndex: {
      g::VarnodeData index = context.registerPart(rewrite.register_number, rewrite.size);
      g::OpCode copy = index.size == word() ? g::CPUI_COPY : g::CPUI_INT_ZEXT;
      pcode.ops.insert(pcode.ops.begin(),
                       pcode.make(copy, {index}, indexOf(context.job->switches[rewrite.value])));
      return;
    }
    case RewriteKind::SystemCall:
      keepCondition();
      return append(g::CPUI_CALL, {code(rewrite.value)});
    case RewriteKind::CopyWords:
    case RewriteKind::Memcpy:
    case RewriteKind::Memset:
    case RewriteKind::Fill:
    case RewriteKind::Strlen:
    case RewriteKind::Memcmp:
      return Repeats(sleigh, context, pcode).replace(rewrite);
    case RewriteKind::Copy:
      pcode.ops.clear();
      return append(g::CPUI_COPY, {context.registerPart(rewrite.value, word())}, first(rewrite));
    case RewriteKind::LowersStack:
      pcode.ops.clear();
      return append(g::CPUI_INT_SUB, {stackPointer(), first(rewrite)}, stackPointer());
    case RewriteKind::Allocates:
      return allocate(rewrite);
    case RewriteKind::FindsAllocation:
      return findAllocation(rewrite.value);
    case RewriteKind::Rounds:
      return round(static_cast<Rounding>(rewrite.value));
    case RewriteKind::FindsThreadLocal:
      // The host puts the address of the block in place of the module's number.
      pcode.ops.clear();
      loadWord(first(rewrite), 0, scratch(SECOND, word()));
      loadWord(first(rewrite), 1, scratch(PASSING, word()));
      return append(g::CPUI_INT_ADD, {scratch(SECOND, word()), scratch(PASSING, word())},
                    context.registerPart(rewrite.value, word()));
    case RewriteKind::KnowsSign:
      pcode.ops.insert(pcode.ops.begin(), pcode.make(g::CPUI_INT_SLESS, {first(rewrite), constant(0, word())},
                                                     sleigh.getRegister("NG")));
      return;
    case RewriteKind::LoopsBack:
      return loopBack(next, rewrite.value);
    case RewriteKind::CallsDescriptor:
      pcode.ops.clear();
      return loadWord(first(rewrite), 1, first(rewrite));
    default:
      if (Pcode::Op *op = transfer(next))
        redirect(rewrite, *op, next);
      else if (rewrite.kind == RewriteKind::Return)
        append(g::CPUI_RETURN, {constant(0, 1)});
    }
  }

  // Hands the table to the core, which would otherwise analyse the whole function again to find it.
  // With an index, the jump is on that, so that the cases get their real values.
  Pcode::Op dispatch(const Switch &table, const Pcode::Op *original = nullptr) const {
    auto *known = new g::JumpTable(context.function->getArch(), code(table.address).getAddr());
    context.function->jumpvec.push_back(known);
    for (const Case &option : table.cases)
      known->addresstable.push_back(code(option.target).getAddr());
    bool keepsTarget = original != nullptr && !table.has_index;
    return pcode.make(g::CPUI_BRANCHIND, {keepsTarget ? pcode.input(*original, 0) : indexOf(table)});
  }

private:
  static constexpr g::uintb NO_REGISTER = 0xff;

  g::VarnodeData first(const Rewrite &rewrite) const {
    return context.registerPart(rewrite.register_number, word());
  }

  g::VarnodeData stackPointer() const {
    return context.function->getArch()->getStackSpace()->getSpacebase(0);
  }

  g::VarnodeData indexOf(const Switch &table) const {
    return scratch(SWITCH_INDICES + static_cast<g::uintb>(&table - context.job->switches.data()), word());
  }

  // Leaves only what skips a conditional instruction.
  void keepCondition() const {
    const Pcode::Op *skip = pcode.find(g::CPUI_CBRANCH);
    bool isFirst = skip != nullptr && skip < pcode.find(g::CPUI_CALLOTHER) && context.family == Family::Arm;
    pcode.ops.resize(isFirst ? skip - pcode.ops.data() + 1 : 0);
  }

  void loadWord(g::VarnodeData pointer, g::uintb index, g::VarnodeData to) const {
    auto memory = reinterpret_cast<g::uintp>(sleigh.getDefaultDataSpace());
    append(g::CPUI_INT_ADD, {pointer, constant(index * word(), word())}, scratch(PASSING, word()));
    append(g::CPUI_LOAD, {constant(memory, sizeof memory), scratch(PASSING, word())}, to);
  }

  // The stack pointer stays where it is, so that the core can still follow it to the arguments of later
  // calls.
  void allocate(const Rewrite &rewrite) const {
    g::VarnodeData old = scratch(SECOND, word()), size = scratch(PASSING, word());
    pcode.ops.insert(pcode.ops.begin(), pcode.make(g::CPUI_COPY, {stackPointer()}, old));
    append(g::CPUI_INT_SUB, {old, stackPointer()}, size);
    append(g::CPUI_COPY, {old}, stackPointer());
    if (rewrite.value != NO_REGISTER) {
      append(g::CPUI_INT_SUB, {old, context.registerPart(rewrite.value, word())}, old);
      append(g::CPUI_INT_ADD, {size, old}, size);
    }
    append(g::CPUI_CALLOTHER, {constant(context.numberOf(ALLOCA), 4), size}, old);
    if (rewrite.register_number != NO_REGISTER)
      append(g::CPUI_COPY, {old}, first(rewrite));
    append(g::CPUI_INT_SUB, {old, stackPointer()}, scratch(ALLOCATION, word()));
  }

  // The last allocation has left how far its memory is from the stack pointer.
  void findAllocation(g::uintb distance) const {
    g::VarnodeData lowered = scratch(SECOND, word());
    for (const Pcode::Op &op : pcode.ops)
      for (size_t slot = 0; slot < op.inputCount; ++slot)
        if (pcode.input(op, slot) == stackPointer())
          pcode.input(op, slot) = lowered;
    pcode.ops.insert(pcode.ops.begin(),
                     {pcode.make(g::CPUI_INT_ADD, {stackPointer(), scratch(ALLOCATION, word())}, lowered),
                      pcode.make(g::CPUI_INT_SUB, {lowered, constant(distance, word())}, lowered)});
  }

  // The quotient takes the place of the dividend, and the remainder that of the divisor.
  void divide(const Rewrite &rewrite) const {
    auto size = static_cast<g::uint4>(rewrite.value);
    bool isSigned = rewrite.kind == RewriteKind::DividesSigned;
    g::VarnodeData operands[] = {scratch(PASSING, size), scratch(SECOND, size)};
    g::uint4 swap = size == 8 && sleigh.isBigEndian() ? 1 : 0;
    auto half = [&](g::uint4 operand, g::uint4 part) {
      return context.registers[operand * size / 4 + (part ^ swap)];
    };
    pcode.ops.clear();
    for (g::uint4 index = 0; index < 2; ++index)
      size == 4 ? append(g::CPUI_COPY, {half(index, 0)}, operands[index])
                : append(g::CPUI_PIECE, {half(index, 1), half(index, 0)}, operands[index]);
    const g::OpCode codes[] = {isSigned ? g::CPUI_INT_SDIV : g::CPUI_INT_DIV,
                               isSigned ? g::CPUI_INT_SREM : g::CPUI_INT_REM};
    for (g::uint4 index = 0; index < 2; ++index) {
      g::VarnodeData result = scratch(THIRD, size);
      append(codes[index], {operands[0], operands[1]}, size == 4 ? half(index, 0) : result);
      for (g::uint4 part = 0; size == 8 && part < 2; ++part)
        append(g::CPUI_SUBPIECE, {result, constant(g::uintb{4} * part, 4)}, half(index, part));
    }
    if (rewrite.register_number == 1)
      append(g::CPUI_RETURN, {constant(0, 1)});
  }

  // The description of x87 always rounds to the nearest.
  void round(Rounding mode) const {
    Pcode::Op *op = pcode.find(g::CPUI_FLOAT_ROUND);
    if (op == nullptr)
      return;
    if (mode != Rounding::TowardZero) {
      op->code = mode == Rounding::Down ? g::CPUI_FLOAT_FLOOR : g::CPUI_FLOAT_CEIL;
    } else if (pcode.find(g::CPUI_FLOAT_TRUNC) != nullptr) {
      op->code = g::CPUI_COPY;
    } else {
      Pcode::Op back = pcode.make(g::CPUI_FLOAT_INT2FLOAT, {scratch(PASSING, 8)}, op->out);
      *op = pcode.make(g::CPUI_FLOAT_TRUNC, {pcode.input(*op, 0)}, scratch(PASSING, 8));
      pcode.ops.insert(pcode.ops.begin() + (op - pcode.ops.data()) + 1, back);
    }
  }

  // The op that passes control to another instruction, other than the next.
  Pcode::Op *transfer(const g::Address &next) const {
    for (auto op = pcode.ops.rbegin(); op != pcode.ops.rend(); ++op) {
      if (op->code < g::CPUI_BRANCH || op->code > g::CPUI_RETURN || op->code == g::CPUI_CALLOTHER)
        continue;
      const g::VarnodeData &target = pcode.input(*op, 0);
      bool isBranch = op->code == g::CPUI_BRANCH || op->code == g::CPUI_CBRANCH;
      bool isLocal =
          target.space == sleigh.getConstantSpace() || (target.getAddr() == next && op != pcode.ops.rbegin());
      // A SPARC call ends in a return that applies only if its delay slot restores the window.
      bool followsCall =
          op->code == g::CPUI_RETURN && std::any_of(op, pcode.ops.rend(), [](const Pcode::Op &it) {
            return it.code == g::CPUI_CALL || it.code == g::CPUI_CALLIND;
          });
      if ((!isBranch || !isLocal) && !followsCall)
        return &*op;
    }
    return nullptr;
  }

  void redirect(const Rewrite &rewrite, Pcode::Op &op, const g::Address &next) const {
    bool isCall = op.code == g::CPUI_CALL || op.code == g::CPUI_CALLIND;
    switch (rewrite.kind) {
    case RewriteKind::Call: {
      g::VarnodeData target = sourceOf(op);
      op = pcode.make(isCall ? g::CPUI_CALL : g::CPUI_BRANCH, {code(rewrite.value)});
      const Function *callee = context.callee(code(rewrite.value).getAddr());
      if (callee != nullptr && !callee->declared && callee->parameters.empty() &&
          context.function->getArch()->defaultfp->possibleInputParam(target.getAddr(),
                                                                     static_cast<g::int4>(target.size)))
        forget(target, op);
      break;
    }
    case RewriteKind::CallRegister:
      op = pcode.make(isCall ? g::CPUI_CALLIND : g::CPUI_BRANCHIND,
                      {context.registerPart(rewrite.register_number, rewrite.size)});
      break;
    case RewriteKind::TailCall:
      tailCall(op, next);
      break;
    case RewriteKind::Return:
      replaceTransfer(op, next, {pcode.make(g::CPUI_RETURN, {constant(0, 1)})});
      break;
    case RewriteKind::NoReturn:
      stopAfter(op, g::Address(next.getSpace(), rewrite.address));
      break;
    case RewriteKind::Always:
    case RewriteKind::Never:
      decide(op, rewrite.kind == RewriteKind::Always);
      break;
    case RewriteKind::Dispatch: {
      const Switch &table = context.job->switches[rewrite.value];
      g::VarnodeData target = pcode.input(op, 0);
      op = table.address == rewrite.address ? dispatch(table, &op)
                                            : pcode.make(g::CPUI_BRANCH, {code(table.address)});
      if (table.has_index)
        forget(target, op);
      break;
    }
    default:
      break;
    }
  }

  // What a jump or call takes its target from, looking through a copy into the program counter.
  g::VarnodeData sourceOf(const Pcode::Op &transfer) const {
    g::VarnodeData target = pcode.input(transfer, 0);
    for (const Pcode::Op &op : pcode.ops)
      if (op.code == g::CPUI_COPY && op.out == target)
        return pcode.input(op, 0);
    return target;
  }

  // A register that held only a target now seems set and unused, and would pass for an argument.
  void forget(g::VarnodeData target, const Pcode::Op &transfer) const {
    g::VarnodeData undefined = scratch(UNDEFINED, target.size);
    if (target.space == context.registers[1].space && &transfer == &pcode.ops.back())
      pcode.ops.insert(pcode.ops.end() - 1, pcode.make(g::CPUI_COPY, {undefined}, target));
  }

  // Settles a conditional branch: either one op, or one that skips a plain branch.
  void decide(Pcode::Op &branch, bool isTaken) const {
    if (branch.code != g::CPUI_CBRANCH)
      for (Pcode::Op &skip : pcode.ops)
        skip = skip.code == g::CPUI_CBRANCH ? nothing() : skip;
    branch = isTaken ? pcode.make(g::CPUI_BRANCH, {pcode.input(branch, 0)}) : nothing();
  }

  void tailCall(Pcode::Op &op, const g::Address &next) const {
    g::VarnodeData target = pcode.input(op, 0);
    bool isDirect = op.code == g::CPUI_BRANCH || op.code == g::CPUI_CBRANCH || op.code == g::CPUI_CALL;
    vector<Pcode::Op> call = {pcode.make(isDirect ? g::CPUI_CALL : g::CPUI_CALLIND, {target})};
    const Function *callee = isDirect ? context.callee(target.getAddr()) : nullptr;
    if (callee == nullptr || callee->returns)
      call.push_back(pcode.make(g::CPUI_RETURN, {constant(0, 1)}));
    replaceTransfer(op, next, call);
  }

  // What takes its place has the same condition.
  void replaceTransfer(Pcode::Op &op, const g::Address &next, vector<Pcode::Op> with) const {
    if (op.code == g::CPUI_CBRANCH)
      with.insert(with.begin(), {pcode.make(g::CPUI_BOOL_NEGATE, {pcode.input(op, 1)}, scratch(PASSING, 1)),
                                 pcode.make(g::CPUI_CBRANCH, {code(next.getOffset()), scratch(PASSING, 1)})});
    pcode.ops.insert(pcode.ops.erase(pcode.ops.begin() + (&op - pcode.ops.data())), with.begin(), with.end());
  }

  // Gives this one call a prototype that does not return.
  void stopAfter(const Pcode::Op &call, const g::Address &at) const {
    if (context.callAt(at.getOffset()) != nullptr)
      return;
    g::Architecture *arch = context.function->getArch();
    g::Funcdata *callee = nullptr;
    if (call.code == g::CPUI_CALL)
      callee = arch->symboltab->getGlobalScope()->queryFunction(pcode.input(call, 0).getAddr());
    if (callee != nullptr && callee->getFuncProto().isNoReturn())
      return;
    auto *prototype = new g::FuncProto();
    if (callee != nullptr && callee != context.function)
      prototype->copy(callee->getFuncProto());
    else
      prototype->setInternal(arch->defaultfp, arch->types->getTypeVoid());
    prototype->setNoReturn(true);
    context.function->getOverride().insertProtoOverride(at, prototype);
  }
};

} // namespace reswarm
