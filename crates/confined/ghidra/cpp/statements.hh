// Turns the core's structured blocks into statements.
//
// A block that ends in a branch has two parts: what it does first, and the condition of the branch. `write`
// gives the first, and `writeCondition` the second.
#pragma once

#include "expressions.hh"
#include "readable.hh"
#include "structure.hh"

namespace reswarm {

class Statements {
public:
  explicit Statements(Expressions &expressions) : expressions(expressions), nodes(*expressions.nodes) {}

  // Where the core's structure is wrong, each edge is a `goto`. The C is given its structure again later in
  // any case.
  void writeFunction(g::Funcdata &function) {
    StructureCheck check(function.getStructure());
    if (check.isFaithful)
      return writeBlock(function.getStructure());
    g::int4 first = nodes.position();
    writeGoto(nullptr, *function.getBasicBlocks().getStartBlock());
    for (const g::FlowBlock *basic : function.getBasicBlocks().getList()) {
      nodes.add(labelled(node(NodeKind::Label), *basic));
      const auto &moved = check.inLoopHeads;
      for (const g::PcodeOp *op : static_cast<const g::BlockBasic *>(basic)->op)
        if (hasEffect(*op) || std::find(moved.begin(), moved.end(), op) != moved.end())
          writeOperation(*op);
      writeEdges(function, *basic);
    }
    nodes.add(node(NodeKind::Block), first);
  }

private:
  Expressions &expressions;
  NodeWriter &nodes;
  // The blocks that have a label, by their addresses.
  std::unordered_map<uint64_t, vector<const g::BlockBasic *>> labels;

  static const std::list<g::PcodeOp *> &operations(const g::FlowBlock &copy) {
    return static_cast<const g::BlockBasic &>(part(copy, 0)).op;
  }

  static bool hasEffect(const g::PcodeOp &op) { return isStatement(op) && !op.isBranch(); }

  void writeGoto(const g::PcodeOp *from, const g::FlowBlock &basic) {
    nodes.add(labelled(node(NodeKind::Goto, from), basic));
  }

  void writeEdges(const g::Funcdata &function, const g::FlowBlock &basic) {
    if (basic.sizeOut() == 0)
      return;
    const g::PcodeOp *last = basic.lastOp();
    auto writeEdge = [&](g::int4 edge) {
      g::int4 first = nodes.position();
      writeGoto(last, *basic.getOut(edge));
      nodes.add(node(NodeKind::Block), first);
    };
    g::int4 first = nodes.position();
    if (last != nullptr && last->code() == g::CPUI_BRANCHIND) {
      const g::JumpTable &table = *function.findJumpTable(last);
      expressions.writeInput(*last, 0);
      for (g::int4 edge = 0; edge < basic.sizeOut(); ++edge) {
        g::int4 firstLabel = nodes.position();
        const g::FlowBlock *target = basic.getOut(edge);
        bool isDefault = basic.isDefaultBranch(edge);
        for (g::int4 label = 0; !isDefault && label < table.numIndicesByBlock(target); ++label)
          expressions.writeCase(table.getLabelByIndex(table.getIndexByBlock(target, label)),
                                last->getIn(0)->getHighTypeReadFacing(last));
        writeEdge(edge);
        nodes.add(node(NodeKind::Case), firstLabel);
      }
      return nodes.add(node(NodeKind::Switch, last), first);
    }
    if (basic.sizeOut() == 2) {
      expressions.writeEffect(*last);
      writeEdge(1);
      nodes.add(node(NodeKind::If, last), first);
    }
    writeGoto(last, *basic.getOut(0));
  }

  void writeBlock(const g::FlowBlock &block) {
    g::int4 first = nodes.position();
    write(block);
    nodes.add(node(NodeKind::Block), first);
  }

  void write(const g::FlowBlock &block) {
    switch (block.getType()) {
    case g::FlowBlock::t_copy:
      writeLabel(block);
      for (const g::PcodeOp *op : operations(block))
        if (hasEffect(*op))
          writeOperation(*op);
      return;
    case g::FlowBlock::t_goto: {
      const auto &jump = static_cast<const g::BlockGoto &>(block);
      write(part(block, 0));
      if (jump.gotoPrints())
        writeJump(part(block, 0), jump.getGotoTarget(), jump.getGotoType());
      return;
    }
    case g::FlowBlock::t_condition:
    case g::FlowBlock::t_multigoto:
      return write(part(block, 0));
    case g::FlowBlock::t_if:
      return writeIf(static_cast<const g::BlockIf &>(block));
    case g::FlowBlock::t_whiledo:
      return writeWhile(static_cast<const g::BlockWhileDo &>(block));
    case g::FlowBlock::t_dowhile:
    case g::FlowBlock::t_infloop:
      return writeDoWhile(block);
    case g::FlowBlock::t_switch:
      return writeSwitch(static_cast<const g::BlockSwitch &>(block));
    default:
      for (const g::FlowBlock *inner : static_cast<const g::BlockGraph &>(block).getList())
        write(*inner);
    }
  }

  void writeOperation(const g::PcodeOp &op) {
    g::int4 first = nodes.position();
    // Where the core could not go on, a return stands for a call such as `halt_baddata()`.
    if (op.code() == g::CPUI_RETURN && op.getHaltType() == 0) {
      if (op.numInput() > 1)
        expressions.writeInput(op, 1);
      return nodes.add(node(NodeKind::Return, &op), first);
    }
    expressions.writeEffect(op);
    nodes.add(node(NodeKind::Expression, &op), first);
  }

  // With `withEffects`, what the block does first goes into the condition, before a comma.
  void writeCondition(const g::FlowBlock &block, bool withEffects) {
    g::int4 first = nodes.position();
    if (block.getType() == g::FlowBlock::t_condition) {
      writeCondition(part(block, 0), withEffects);
      writeCondition(part(block, 1), true);
      bool isAnd = static_cast<const g::BlockCondition &>(block).getOpcode() == g::CPUI_BOOL_AND;
      return nodes.add(node(isAnd ? NodeKind::And : NodeKind::Or), first);
    }
    if (block.getType() == g::FlowBlock::t_copy) {
      if (withEffects)
        writeEffects(block);
      expressions.writeEffect(*block.lastOp());
    } else if (block.getType() == g::FlowBlock::t_ls) {
      g::int4 last = static_cast<const g::BlockGraph &>(block).getSize() - 1;
      for (g::int4 index = 0; withEffects && index < last; ++index)
        writeEffects(part(block, index));
      writeCondition(part(block, last), withEffects);
    } else {
      throw g::LowlevelError("a condition does not end in a branch");
    }
    if (nodes.position() > first + 1)
      nodes.add(node(NodeKind::Sequence), first);
  }

  void writeEffects(const g::FlowBlock &block) {
    if (block.getType() != g::FlowBlock::t_copy)
      throw g::LowlevelError("a condition has statements in it");
    for (const g::PcodeOp *op : operations(block))
      if (hasEffect(*op))
        expressions.writeEffect(*op);
  }

  void writeTrue() {
    Node always = node(NodeKind::Bool);
    always.value = 1;
    nodes.add(std::move(always));
  }

  // `if (condition) goto target;`
  void writeExit(const g::FlowBlock &test, const g::FlowBlock *target, g::uint4 type) {
    g::int4 first = nodes.position();
    writeCondition(test, false);
    writeJump(test, target, type);
    nodes.add(node(NodeKind::Block), first + 1);
    nodes.add(node(NodeKind::If, test.lastOp()), first);
  }

  void writeIf(const g::BlockIf &block) {
    const g::FlowBlock &test = part(block, 0);
    write(test);
    if (block.getGotoTarget() != nullptr)
      return writeExit(test, block.getGotoTarget(), block.getGotoType());
    g::int4 first = nodes.position();
    writeCondition(test, false);
    for (g::int4 index = 1; index < block.getSize(); ++index)
      writeBlock(part(block, index));
    nodes.add(node(NodeKind::If, test.lastOp()), first);
  }

  void writeWhile(const g::BlockWhileDo &loop) {
    const g::FlowBlock &test = part(loop, 0), &body = part(loop, 1);
    writeLabel(loop);
    g::int4 first = nodes.position();
    if (const g::PcodeOp *step = loop.getIterateOp()) {
      if (loop.getInitializeOp() != nullptr)
        expressions.writeEffect(*loop.getInitializeOp());
      writeCondition(test, true);
      expressions.writeEffect(*step);
      writeBlock(body);
      return nodes.add(node(NodeKind::For, test.lastOp()), first);
    }
    if (loop.hasOverflowSyntax()) {
      // The test does too much to fit between the brackets.
      writeTrue();
      write(test);
      writeExit(test, nullptr, g::FlowBlock::f_break_goto);
      write(body);
      nodes.add(node(NodeKind::Block), first + 1);
      return nodes.add(node(NodeKind::While), first);
    }
    writeCondition(test, true);
    writeBlock(body);
    nodes.add(node(NodeKind::While, test.lastOp()), first);
  }

  void writeDoWhile(const g::FlowBlock &loop) {
    const g::FlowBlock &body = part(loop, 0);
    writeLabel(loop);
    g::int4 first = nodes.position();
    writeBlock(body);
    if (loop.getType() == g::FlowBlock::t_infloop)
      writeTrue();
    else
      writeCondition(body, false);
    nodes.add(node(NodeKind::DoWhile, body.lastOp()), first);
  }

  void writeSwitch(const g::BlockSwitch &block) {
    const g::FlowBlock &head = *block.getSwitchBlock();
    const g::PcodeOp *jump = block.jump->getIndirectOp();
    write(head);
    g::int4 first = nodes.position();
    expressions.writeInput(*jump, 0);
    writeCasesThatLeave(block);
    for (g::int4 index = 0; index < block.getNumCaseBlocks(); ++index)
      writeCase(block, index);
    nodes.add(node(NodeKind::Switch, jump), first);
  }

  // The core leaves out those that go straight to what follows the switch, at times even beside a `default`.
  void writeCasesThatLeave(const g::BlockSwitch &block) {
    const auto &cases = block.caseblocks;
    if (std::none_of(cases.begin(), cases.end(), [](const auto &it) { return it.isdefault; }))
      return;
    const g::FlowBlock &head = *block.jump->getIndirectOp()->getParent();
    for (g::int4 edge = 0; edge < head.sizeOut(); ++edge) {
      const g::FlowBlock *target = head.getOut(edge);
      g::int4 first = nodes.position(), count = block.jump->numIndicesByBlock(target);
      if (count == 0 ||
          std::any_of(cases.begin(), cases.end(), [&](const auto &it) { return it.basicblock == target; }))
        continue;
      for (g::int4 label = 0; label < count; ++label)
        expressions.writeCase(block.jump->getLabelByIndex(block.jump->getIndexByBlock(target, label)),
                              block.getSwitchType());
      g::int4 firstStatement = nodes.position();
      writeJump(*block.getSwitchBlock(), nullptr, g::FlowBlock::f_break_goto);
      nodes.add(node(NodeKind::Block), firstStatement);
      nodes.add(node(NodeKind::Case), first);
    }
  }

  void writeCase(const g::BlockSwitch &block, g::int4 index) {
    const g::FlowBlock &body = *block.getCaseBlock(index);
    g::int4 first = nodes.position();
    for (g::int4 label = 0; !block.isDefaultCase(index) && label < block.getNumLabels(index); ++label)
      expressions.writeCase(block.getLabel(index, label), block.getSwitchType());
    g::int4 firstStatement = nodes.position();
    if (block.getGotoType(index) != 0) {
      writeJump(*block.getSwitchBlock(), &body, block.getGotoType(index));
    } else {
      write(body);
      if (needsBreak(block, index))
        writeJump(body, nullptr, g::FlowBlock::f_break_goto);
    }
    nodes.add(node(NodeKind::Block), firstStatement);
    nodes.add(node(NodeKind::Case), first);
  }

  void writeJump(const g::FlowBlock &from, const g::FlowBlock *target, g::uint4 type) {
    if (type == g::FlowBlock::f_goto_goto)
      writeGoto(from.lastOp(), part(*target->getFrontLeaf(), 0));
    else
      nodes.add(
          node(type == g::FlowBlock::f_break_goto ? NodeKind::Break : NodeKind::Continue, from.lastOp()));
  }

  // The label of a loop's first block goes before the loop.
  void writeLabel(const g::FlowBlock &block) {
    const g::FlowBlock *front = block.getFrontLeaf();
    if (!block.isLabelBumpUp() && front != nullptr && front->isUnstructuredTarget())
      nodes.add(labelled(node(NodeKind::Label), part(*front, 0)));
  }

  Node labelled(Node made, const g::FlowBlock &basic) {
    const auto &block = static_cast<const g::BlockBasic &>(basic);
    made.value = block.getEntryAddr().getOffset();
    vector<const g::BlockBasic *> &alike = labels[made.value];
    made.size = static_cast<uint32_t>(std::find(alike.begin(), alike.end(), &block) - alike.begin());
    if (made.size == alike.size())
      alike.push_back(&block);
    return made;
  }
};

} // namespace reswarm
