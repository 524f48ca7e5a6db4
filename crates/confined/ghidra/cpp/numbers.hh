// Keeps numbers from being taken for pointers. The core passes a pointer's type on to all that is stored
// where one can be, or is compared with one, and a union or a wrong guess makes that a counter or a length.
#pragma once

#include <unordered_set>

#include "context.hh"

namespace reswarm {

// Values that are copies of each other, or differ by a constant.
class Kin {
public:
  Kin(g::Funcdata &data, g::Varnode *first, std::unordered_set<g::Varnode *> &seen) : data(data), seen(seen) {
    add(first);
    // The list grows on the way.
    for (size_t next = 0; next < values.size(); ++next) { // NOLINT(modernize-loop-convert)
      g::Varnode *value = values[next];
      isAddress |= value->isSpacebase() || (value->isTypeLock() && isPointer(*value->getType()));
      if (value->isWritten())
        noteSource(*value->getDef());
      for (auto user = value->beginDescend(); user != value->endDescend(); ++user)
        noteUse(**user, (*user)->getSlot(value));
    }
  }

  static bool isPointer(const g::Datatype &type) { return type.getMetatype() == g::TYPE_PTR; }

  void typeIfNumbers() const {
    g::Datatype *type =
        data.getArch()->types->getBase(values[0]->getSize(), isSigned ? g::TYPE_INT : g::TYPE_UINT);
    for (g::Varnode *value : values)
      if (isNumber && !isAddress && !value->isTypeLock())
        value->updateType(type, true, true);
  }

private:
  g::Funcdata &data;
  std::unordered_set<g::Varnode *> &seen;
  vector<g::Varnode *> values;
  bool isNumber = false, isSigned = false, isAddress = false;

  void add(g::Varnode *value) {
    if (!value->isConstant() && seen.insert(value).second)
      values.push_back(value);
  }

  static bool passesOn(const g::PcodeOp &op) {
    bool isSum = op.code() == g::CPUI_INT_ADD || op.code() == g::CPUI_PTRSUB || op.code() == g::CPUI_PTRADD;
    return op.code() == g::CPUI_COPY || op.code() == g::CPUI_MULTIEQUAL || op.code() == g::CPUI_INDIRECT ||
           (isSum && op.getIn(1)->isConstant());
  }

  static bool isSmall(const g::Varnode &value) {
    return value.isConstant() && value.getOffset() > 1 && value.getOffset() < 0x1000;
  }

  void noteSource(g::PcodeOp &op) {
    for (g::int4 slot = 0; passesOn(op) && slot < (op.code() == g::CPUI_MULTIEQUAL ? op.numInput() : 1);
         ++slot)
      add(op.getIn(slot));
    switch (op.code()) {
    case g::CPUI_INT_SEXT:
    case g::CPUI_INT_SRIGHT:
    case g::CPUI_INT_SDIV:
    case g::CPUI_INT_SREM:
      isSigned = true;
      [[fallthrough]];
    case g::CPUI_INT_ZEXT:
    case g::CPUI_INT_MULT:
    case g::CPUI_INT_LEFT:
    case g::CPUI_INT_RIGHT:
    case g::CPUI_INT_DIV:
    case g::CPUI_INT_REM:
      isNumber = true;
      break;
    default:
      break;
    }
  }

  void noteUse(g::PcodeOp &op, g::int4 slot) {
    if (passesOn(op))
      return add(op.getOut());
    switch (op.code()) {
    case g::CPUI_LOAD:
    case g::CPUI_STORE:
      isAddress |= slot == 1;
      break;
    case g::CPUI_INT_SLESS:
    case g::CPUI_INT_SLESSEQUAL:
      isSigned = true;
      [[fallthrough]];
    case g::CPUI_INT_LESS:
    case g::CPUI_INT_LESSEQUAL:
    case g::CPUI_INT_MULT:
      isNumber |= isSmall(*op.getIn(1 - slot));
      break;
    case g::CPUI_CALLIND:
      isAddress |= slot == 0;
      break;
    case g::CPUI_CALL:
      if (const g::FuncCallSpecs *call = data.getCallSpecs(&op); slot <= call->numParams()) {
        const g::ProtoParameter &parameter = *call->getParam(slot - 1);
        g::type_metatype kind =
            parameter.isTypeLocked() ? parameter.getType()->getMetatype() : g::TYPE_UNKNOWN;
        isNumber |= kind == g::TYPE_INT || kind == g::TYPE_UINT;
        isAddress |= kind == g::TYPE_PTR;
      }
      break;
    default:
      break;
    }
  }
};

inline int keepNumbers(const Context & /*context*/, g::Funcdata &data) {
  std::unordered_set<g::Varnode *> seen;
  for (auto it = data.beginLoc(); data.hasTypeRecoveryStarted() && it != data.endLoc(); ++it)
    if (!(*it)->isFree() && Kin::isPointer(*(*it)->getType()) && seen.count(*it) == 0)
      Kin(data, *it, seen).typeIfNumbers();
  return 0;
}

// The core cannot name a value with a locked type if it shares its register and its instruction with another.
// By now each variable has its type.
inline int unlockTypes(const Context & /*context*/, g::Funcdata &data) {
  for (auto it = data.beginLoc(); it != data.endLoc(); ++it) {
    g::Varnode &value = **it;
    if (value.isTypeLock() && value.isWritten() && value.isExplicit() && value.getSymbolEntry() == nullptr) {
      value.getHigh()->getType();
      value.clearFlags(g::Varnode::typelock);
    }
  }
  return 0;
}

} // namespace reswarm
