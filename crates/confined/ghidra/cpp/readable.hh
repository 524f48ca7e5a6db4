// Last touches that make the C shorter and more like its source. None changes what it means.
#pragma once

#include "context.hh"

namespace reswarm {

// The protector's slot stays a variable to the end, because it bounds the buffer below it.
inline int hideCanary(const Context &context, g::Funcdata &data) {
  for (const Rewrite &rewrite : context.job->rewrites) {
    if (rewrite.kind != RewriteKind::Canary)
      continue;
    g::Address address(data.getAddress().getSpace(), rewrite.address);
    for (auto it = data.beginOp(address); it != data.endOp(address); ++it) {
      g::PcodeOp *op = it->second;
      if (!op->isDead() &&
          (op->code() == g::CPUI_STORE ||
           (op->code() == g::CPUI_COPY && op->getOut()->getSpace() == data.getArch()->getStackSpace())))
        data.opMarkNonPrinting(op);
    }
  }
  return 0;
}

// Where the convention does not order floats among integers, the core lists floats first. Source
// code, and our calls, have them last.
inline int orderParameters(const Context &context, g::Funcdata &data) {
  auto &categories = data.getScopeLocal()->category;
  if (data.getFuncProto().isInputLocked() || categories.empty() || context.positionalArguments)
    return 0;
  vector<g::Symbol *> &parameters = categories[g::Symbol::function_parameter];
  auto isInteger = [&](const g::Symbol *symbol) {
    return symbol == nullptr || !context.isFloatRegister(symbol->getFirstWholeMap()->getAddr());
  };
  auto isOnStack = [&](const g::Symbol *symbol) {
    return symbol == nullptr ||
           symbol->getFirstWholeMap()->getAddr().getSpace() == data.getArch()->getStackSpace();
  };
  std::stable_partition(parameters.begin(), std::find_if(parameters.begin(), parameters.end(), isOnStack),
                        isInteger);
  for (size_t index = 0; index < parameters.size(); ++index)
    if (parameters[index] != nullptr)
      parameters[index]->catindex = static_cast<g::uint2>(index);
  return 0;
}

// A value gets the type of the bytes that it was read from. In C an array is no value, but an address.
inline int typeArraysAsNumbers(const Context & /*context*/, g::Funcdata &data) {
  for (auto it = data.beginLoc(); it != data.endLoc(); ++it)
    if ((*it)->getType()->getMetatype() == g::TYPE_ARRAY && (*it)->getSize() <= 16)
      (*it)->updateType(data.getArch()->types->getBase((*it)->getSize(), g::TYPE_UNKNOWN));
  return 0;
}

inline bool isStatement(const g::PcodeOp &op) {
  return !op.notPrinted() && op.code() != g::CPUI_BRANCH &&
         (op.getOut() == nullptr || !op.getOut()->isImplied());
}

// Whether an expression, `result` aside, could read anything that a call changes.
inline bool dependsOnMemory(const g::PcodeOp &op, const g::Varnode *result) {
  for (g::int4 slot = 0; slot < op.numInput(); ++slot) {
    const g::Varnode *input = op.getIn(slot);
    if (input == result || input->isConstant() || input->isAnnotation())
      continue;
    if (!input->isImplied()
            ? input->getHigh()->isAddrTied()
            : input->getDef()->isCall() || dependsOnMemory(*input->getDef(), result) ||
                  (input->getDef()->code() == g::CPUI_LOAD && input->getDef()->getIn(1) != result))
      return true;
  }
  return false;
}

// The one statement that uses a value, unless a `&&` or `||` in it might skip the use.
inline const g::PcodeOp *onlyStatementUsing(const g::Varnode *value) {
  const g::PcodeOp *user = value->loneDescend();
  if (user == nullptr || user->code() == g::CPUI_BOOL_AND || user->code() == g::CPUI_BOOL_OR)
    return nullptr;
  return user->getOut() != nullptr && user->getOut()->isImplied() ? onlyStatementUsing(user->getOut()) : user;
}

// Writes `v = f(); g(v);` as `g(f());` where nothing could tell the difference.
inline int inlineCalls(const Context & /*context*/, g::Funcdata &data) {
  for (const g::FlowBlock *block : data.getBasicBlocks().getList()) {
    g::Varnode *pending = nullptr;
    for (g::PcodeOp *op : static_cast<const g::BlockBasic *>(block)->op) {
      if (!isStatement(*op))
        continue;
      if (pending != nullptr && onlyStatementUsing(pending) == op && !dependsOnMemory(*op, pending)) {
        pending->clearExplicit();
        pending->setImplied();
      }
      g::Varnode *result = op->getOut();
      bool isCall = op->code() == g::CPUI_CALL || op->code() == g::CPUI_CALLIND;
      // The core gives a call whose result needs a cast a second op, which is then the statement.
      if (op->code() == g::CPUI_CAST && op->getIn(0)->isImplied())
        isCall = op->getIn(0)->getDef()->isCall();
      pending = isCall && result != nullptr && !result->getHigh()->isAddrTied() ? result : nullptr;
    }
  }
  return 0;
}

} // namespace reswarm
