// Turns an x86 instruction with `rep` from a loop into a call, which the plan has a prototype for.
#pragma once

#include "instruction.hh"

namespace reswarm {

class Repeats : Editor {
public:
  using Editor::Editor;

  // The call changes no register, but for a result in that of the count.
  void replace(const Rewrite &rewrite) const {
    g::VarnodeData count = whole("CX"), from = whole("SI"), to = whole("DI");
    auto scale = [&] { append(g::CPUI_INT_MULT, {count, constant(rewrite.size, word())}, count); };
    pcode.ops.clear();
    if (rewrite.kind == RewriteKind::CopyWords)
      return copyWords(rewrite.value);
    if (rewrite.kind == RewriteKind::Memcpy || rewrite.kind == RewriteKind::Memset)
      scale();
    callKeepingFlags(rewrite.value);
    switch (rewrite.kind) {
    case RewriteKind::Memcmp:
      return compare();
    case RewriteKind::Strlen:
      // The count has gone down from all ones, also for the terminator.
      append(g::CPUI_INT_ADD, {count, constant(1, word())}, count);
      append(g::CPUI_INT_ADD, {to, count}, to);
      append(g::CPUI_INT_NEGATE, {count}, count);
      append(g::CPUI_COPY, {constant(1, 1)}, sleigh.getRegister("ZF"));
      return append(g::CPUI_COPY, {constant(0, 1)}, sleigh.getRegister("CF"));
    case RewriteKind::Memcpy:
      append(g::CPUI_INT_ADD, {from, count}, from);
      break;
    case RewriteKind::Fill:
      scale();
      break;
    default:
      break;
    }
    append(g::CPUI_INT_ADD, {to, count}, to);
    append(g::CPUI_COPY, {constant(0, word())}, count);
  }

private:
  g::VarnodeData whole(const string &name) const {
    return sleigh.getRegister((word() == 8 ? "R" : "E") + name);
  }

  void copyWords(g::uintb count) const {
    g::VarnodeData from = whole("SI"), to = whole("DI"), value = scratch(PASSING, word());
    g::VarnodeData memory =
        constant(reinterpret_cast<uintptr_t>(sleigh.getDefaultDataSpace()), sizeof(uintptr_t));
    while (count-- > 0) {
      append(g::CPUI_LOAD, {memory, from}, value);
      append(g::CPUI_STORE, {memory, to, value});
      append(g::CPUI_INT_ADD, {from, constant(word(), word())}, from);
      append(g::CPUI_INT_ADD, {to, constant(word(), word())}, to);
    }
    append(g::CPUI_COPY, {constant(0, word())}, whole("CX"));
  }

  // Compilers put a move or a store between a comparison and its jump.
  void callKeepingFlags(g::uintb callee) const {
    vector<std::pair<g::VarnodeData, g::VarnodeData>> kept;
    for (const char *flag : {"CF", "ZF", "SF", "OF", "PF"}) {
      g::VarnodeData copy = scratch(PASSING, 1);
      copy.offset += kept.size();
      kept.emplace_back(sleigh.getRegister(flag), copy);
      append(g::CPUI_COPY, {kept.back().first}, copy);
    }
    append(g::CPUI_CALL, {code(callee)});
    for (const auto &[flag, copy] : kept)
      append(g::CPUI_COPY, {copy}, flag);
  }

  // Analysis has found that nothing reads where it has stopped. A flag for signed bytes would get a warning.
  void compare() const {
    g::VarnodeData result = sleigh.getRegister("ECX");
    append(g::CPUI_INT_EQUAL, {result, constant(0, 4)}, sleigh.getRegister("ZF"));
    append(g::CPUI_INT_SLESS, {result, constant(0, 4)}, sleigh.getRegister("CF"));
    for (const char *flag : {"SF", "OF", "PF"})
      append(g::CPUI_COPY, {scratch(UNDEFINED, 1)}, sleigh.getRegister(flag));
  }
};

} // namespace reswarm
