// The core holds that `a < b` is the opposite of `b <= a` for floats too, but with a NaN both are false. The
// build script has all of its calls come here instead.
#undef get_booleanflip
#include "opcodes.hh"

namespace ghidra {

OpCode exact_negation(OpCode code, bool &reorder) {
  return code == CPUI_FLOAT_LESS || code == CPUI_FLOAT_LESSEQUAL ? CPUI_MAX : get_booleanflip(code, reorder);
}

} // namespace ghidra
