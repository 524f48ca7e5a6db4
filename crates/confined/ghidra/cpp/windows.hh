// Xtensa's register windows are described as copies, at a function's entry and at its return. The core takes
// a copy for a sign that a value is meant to be passed.
#pragma once

#include "context.hh"

namespace reswarm {

// Every function would return two registers. The second is a result only if it has no other use.
inline int discountWindowCopies(const Context &context, g::Funcdata &data) {
  if (context.family != Family::Xtensa || data.getHeritagePass() != 0)
    return 0;
  auto is = [&](const g::Varnode *value, const char *name) {
    return value->getAddr() == data.getArch()->translate->getRegister(name).getAddr();
  };
  auto discount = [&](const g::Address &instruction, const char *to, const char *from) {
    for (auto it = data.beginOp(instruction); it != data.endOp(instruction); ++it)
      if (g::PcodeOp *op = it->second;
          !op->isDead() && op->code() == g::CPUI_COPY && is(op->getOut(), to) && is(op->getIn(0), from))
        op->setAdditionalFlag(g::PcodeOp::incidental_copy);
  };
  discount(data.getAddress(), "a3", "a11");
  for (auto it = data.beginOp(g::CPUI_RETURN); it != data.endOp(g::CPUI_RETURN); ++it)
    discount((*it)->getAddr(), "a11", "a3");
  return 0;
}

} // namespace reswarm
