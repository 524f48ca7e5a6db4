// Checks that the core's structured blocks, read as C, have just the edges of the function's basic blocks.
//
// For about one tangled function in a hundred they do not: a `break` or a `goto` lands in the wrong part of a
// loop, or a case of a switch is left out.
#pragma once

#include "readable.hh"

namespace reswarm {

inline const g::FlowBlock &part(const g::FlowBlock &block, g::int4 index) { return *block.subBlock(index); }

inline bool endsInEndlessLoop(const g::FlowBlock &block) {
  const auto *graph = dynamic_cast<const g::BlockGraph *>(&block);
  if (graph == nullptr || block.getType() == g::FlowBlock::t_infloop)
    return graph != nullptr;
  const vector<g::FlowBlock *> &parts = graph->getList();
  auto first = block.getType() == g::FlowBlock::t_ls ? parts.end() - 1 : parts.begin();
  return std::any_of(first, parts.end(), [](const g::FlowBlock *it) { return endsInEndlessLoop(*it); });
}

// Whether a case needs a `break` after it. The core lets one from a loop at its end stand for one from the
// switch.
inline bool needsBreak(const g::BlockSwitch &block, g::int4 index) {
  const g::FlowBlock &body = *block.getCaseBlock(index);
  return (block.isExit(index) || (body.sizeOut() == 0 && endsInEndlessLoop(body))) &&
         index + 1 < block.getNumCaseBlocks();
}

class StructureCheck {
public:
  explicit StructureCheck(const g::BlockGraph &structure) { check(structure, nullptr, nullptr); }

  bool isFaithful = true;
  // The operations that the core has taken out of their blocks, for the heads of `for` loops.
  vector<const g::PcodeOp *> inLoopHeads;

private:
  // A basic block.
  using Place = const g::FlowBlock *;

  // The indirect jump of the switch whose head is being checked.
  const g::PcodeOp *switchJump = nullptr;

  static Place start(const g::FlowBlock &block) { return block.getFrontLeaf()->subBlock(0); }

  static Place landing(const g::FlowBlock &target, g::uint4 type, Place onBreak) {
    return type == g::FlowBlock::f_goto_goto ? start(target) : onBreak;
  }

  void check(const g::FlowBlock &block, Place next, Place onBreak) { check(block, next, next, onBreak); }

  // The C goes on at `yes` or at `no`, by the condition that the block ends with. Without one, they are the
  // same.
  void check(const g::FlowBlock &block, Place yes, Place no, Place onBreak) {
    switch (block.getType()) {
    case g::FlowBlock::t_copy:
      return checkEdges(part(block, 0), yes, no);
    case g::FlowBlock::t_goto: {
      const auto &jump = static_cast<const g::BlockGoto &>(block);
      Place next = jump.gotoPrints() ? landing(*jump.getGotoTarget(), jump.getGotoType(), onBreak) : yes;
      return check(part(block, 0), next, onBreak);
    }
    case g::FlowBlock::t_condition: {
      bool isAnd = static_cast<const g::BlockCondition &>(block).getOpcode() == g::CPUI_BOOL_AND;
      Place second = start(part(block, 1));
      check(part(block, 0), isAnd ? second : yes, isAnd ? no : second, onBreak);
      return check(part(block, 1), yes, no, onBreak);
    }
    case g::FlowBlock::t_if:
      return checkIf(static_cast<const g::BlockIf &>(block), yes, onBreak);
    case g::FlowBlock::t_whiledo: {
      const auto &loop = static_cast<const g::BlockWhileDo &>(block);
      if (loop.getIterateOp() != nullptr)
        inLoopHeads.insert(inLoopHeads.end(), {loop.getIterateOp(), loop.getInitializeOp()});
      Place body = start(part(block, 1));
      bool isExit = loop.getIterateOp() == nullptr && loop.hasOverflowSyntax();
      check(part(block, 0), isExit ? yes : body, isExit ? body : yes, yes);
      return check(part(block, 1), start(block), yes);
    }
    case g::FlowBlock::t_dowhile:
      return check(part(block, 0), start(block), yes, yes);
    case g::FlowBlock::t_infloop:
      return check(part(block, 0), start(block), yes);
    case g::FlowBlock::t_switch:
      return checkSwitch(static_cast<const g::BlockSwitch &>(block), yes, onBreak);
    default:
      const vector<g::FlowBlock *> &parts = static_cast<const g::BlockGraph &>(block).getList();
      for (size_t index = 0; index + 1 < parts.size(); ++index)
        check(*parts[index], start(*parts[index + 1]), onBreak);
      if (!parts.empty())
        check(*parts.back(), yes, no, onBreak);
    }
  }

  void checkEdges(const g::FlowBlock &basic, Place yes, Place no) {
    const g::PcodeOp *last = basic.lastOp();
    if (last != nullptr && last->code() == g::CPUI_BRANCHIND && basic.sizeOut() > 0)
      isFaithful &= last == switchJump;
    else if (basic.sizeOut() > 0)
      isFaithful &= basic.getOut(0) == no && basic.getOut(basic.sizeOut() - 1) == yes;
  }

  void checkIf(const g::BlockIf &block, Place next, Place onBreak) {
    Place yes = block.getGotoTarget() != nullptr
                    ? landing(*block.getGotoTarget(), block.getGotoType(), onBreak)
                    : start(part(block, 1));
    check(part(block, 0), yes, block.getSize() > 2 ? start(part(block, 2)) : next, onBreak);
    for (g::int4 index = 1; index < block.getSize(); ++index)
      check(part(block, index), next, onBreak);
  }

  void checkSwitch(const g::BlockSwitch &block, Place next, Place onBreak) {
    const g::PcodeOp *outer = std::exchange(switchJump, block.jump->getIndirectOp());
    check(*block.getSwitchBlock(), nullptr, onBreak);
    const g::FlowBlock &head = *std::exchange(switchJump, outer)->getParent();
    const auto &cases = block.caseblocks;
    Place following = next;
    for (g::int4 index = block.getNumCaseBlocks() - 1; index >= 0; --index) {
      const g::FlowBlock &body = *block.getCaseBlock(index);
      g::uint4 type = block.getGotoType(index);
      if (type == 0)
        check(body, needsBreak(block, index) ? next : following, next);
      following = type == 0 ? start(body) : landing(body, type, next);
      isFaithful &= following == cases[index].basicblock;
    }
    for (g::int4 edge = 0; edge < head.sizeOut(); ++edge) {
      auto isCase = [&](const auto &it) { return it.basicblock == head.getOut(edge); };
      isFaithful &= head.getOut(edge) == next || std::any_of(cases.begin(), cases.end(), isCase);
    }
  }
};

} // namespace reswarm
