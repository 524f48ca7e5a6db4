// Steps of our own in the core's sequence of actions.
#pragma once

#include "calls.hh"
#include "carries.hh"
#include "float_conditions.hh"
#include "idioms.hh"
#include "memory_order.hh"
#include "merges.hh"
#include "numbers.hh"
#include "precision.hh"
#include "readable.hh"
#include "results.hh"
#include "rules.hh"
#include "slots.hh"
#include "stack_pointers.hh"
#include "wide_comparisons.hh"
#include "windows.hh"

namespace reswarm {

// An action that is a plain function, which says how many changes it made.
class Pass : public g::Action {
public:
  using Run = int (*)(const Context &, g::Funcdata &);

  Pass(const Context &context, Run run) : Action(0, "reswarm", "base"), context(context), run(run) {}
  Action *clone(const g::ActionGroupList & /*groups*/) const override { return new Pass(context, run); }

  g::int4 apply(g::Funcdata &data) override {
    count += run(context, data);
    return 0;
  }

private:
  const Context &context;
  Run run;
};

// Some of the core's rules can undo each other for ever.
inline int stopLivelock(const Context & /*context*/, g::Funcdata &data) {
  constexpr g::int4 PATIENCE = 40, MAX_PASSES = 250;
  // This one is the usual culprit, and a later action does its work.
  g::Rule &undo = *data.getArch()->allacts.getCurrent()->getSubAction("oppool1")->getSubRule("ptrsubundo");
  data.getHeritagePass() > PATIENCE ? undo.setDisable() : undo.clearDisable();
  if (data.getHeritagePass() > MAX_PASSES)
    throw g::LowlevelError("its simplification does not settle");
  return 0;
}

inline bool isSite(const Site &site, const g::PcodeOp &op) {
  auto isSum = [](int code) {
    return code == g::CPUI_INT_ADD || code == g::CPUI_PTRADD || code == g::CPUI_PTRSUB;
  };
  const g::Varnode *value = op.getOut();
  if (op.isDead() || value == nullptr || value->getSize() != static_cast<g::int4>(site.size))
    return false;
  // The core numbers temporaries anew each time.
  if (site.register_name.empty())
    return op.code() == site.code || (isSum(op.code()) && isSum(site.code));
  return value->getSpace()->getType() == g::IPTR_PROCESSOR && value->getOffset() == site.offset;
}

// Gives variables outside the stack the types that were chosen for them.
inline int applyTypes(const Context &context, g::Funcdata &data) {
  int changes = 0;
  for (const Typed &typed : context.job->typed) {
    g::Datatype *type = Types(*data.getArch(), context).build(typed.steps);
    for (const Site &site : typed.sites) {
      if (!data.hasTypeRecoveryStarted() || type->getSize() != static_cast<g::int4>(site.size))
        continue;
      g::Address address(data.getAddress().getSpace(), site.address);
      g::Varnode *last = nullptr;
      for (auto it = data.beginOp(address); it != data.endOp(address); ++it)
        if (isSite(site, *it->second) && (last == nullptr || !last->isTypeLock()))
          last = it->second->getOut();
      if (last != nullptr && !last->isTypeLock())
        changes += last->updateType(type, true, true) ? 1 : 0;
    }
  }
  return changes;
}

// The core lets unrelated values share a variable if their types agree. No name fits such a variable,
// and a new type anywhere would regroup them all. In a very large function the C is too long otherwise.
inline int keepValuesApart(const Context & /*context*/, g::Funcdata &data) {
  constexpr g::int4 MANY_BLOCKS = 600;
  g::Action &merge = *data.getArch()->allacts.getCurrent()->getSubAction("mergetype");
  merge.status =
      data.getBasicBlocks().getSize() < MANY_BLOCKS ? g::Action::status_end : g::Action::status_start;
  return 0;
}

// The core copies a `return` to save a `goto`. Code that is not optimised has one for each of the source's.
inline int keepReturnsShared(const Context &context, g::Funcdata &data) {
  g::Action &split = *data.getArch()->allacts.getCurrent()->getSubAction("returnsplit");
  split.status = context.job->is_optimised ? g::Action::status_start : g::Action::status_end;
  return 0;
}

// The core's model of a switch, if it leads from a guarded variable to exactly our index. It then
// knows the variable before any offset was taken off it, and can fold the guard into `default`.
inline std::unique_ptr<g::JumpBasic> matchSwitch(g::Funcdata &data, g::JumpTable &table, size_t count) {
  auto model = std::make_unique<g::JumpBasic>(&table);
  vector<g::Address> indices;
  try {
    if (!model->recoverModel(&data, table.indirect, count, count * 2 + 256))
      return nullptr;
    model->buildAddresses(&data, table.indirect, indices, nullptr, nullptr);
  } catch (const g::LowlevelError &) {
    return nullptr;
  }
  for (size_t index = 0; index < count; ++index)
    if (index >= indices.size() || indices[index].getOffset() != index)
      return nullptr;
  // Folding a guard that lets more through would turn cases that we do not know into `default`.
  if (indices.size() > count)
    model->selectguards.clear();
  return model;
}

// The core folds a guard into `default` even if a variable there has another value by way of the table.
inline void keepDistinctGuards(g::JumpTable &table) {
  auto *model = dynamic_cast<g::JumpBasic *>(table.jmodel);
  if (model == nullptr)
    return;
  const g::FlowBlock *own = table.getIndirectOp()->getParent();
  for (g::GuardRecord &guard : model->selectguards) {
    if (guard.getBranch() == nullptr || guard.getBranch()->isDead())
      continue;
    const g::FlowBlock *tester = guard.getBranch()->getParent();
    for (g::int4 edge = 0; edge < tester->sizeOut(); ++edge) {
      const auto *target = static_cast<const g::BlockBasic *>(tester->getOut(edge));
      g::int4 direct = target->getInIndex(tester), indirect = target->getInIndex(own);
      auto differs = [&](const g::PcodeOp *op) {
        return op->code() == g::CPUI_MULTIEQUAL && op->getIn(direct) != op->getIn(indirect);
      };
      if (indirect >= 0 && std::any_of(target->op.begin(), target->op.end(), differs))
        guard.clear();
    }
  }
}

inline int labelSwitches(const Context &context, g::Funcdata &data) {
  int changes = 0;
  for (g::int4 index = 0; index < data.numJumpTables(); ++index) {
    g::JumpTable &table = *data.getJumpTable(index);
    const Switch *known = context.switchAt(table.getOpAddress().getOffset());
    keepDistinctGuards(table);
    if (table.isLabelled() || known == nullptr || !known->has_index)
      continue;
    size_t count = known->cases.back().value + 1;
    vector<g::uintb> labels;
    if (auto model = matchSwitch(data, table, count)) {
      vector<g::Address> places(count, table.getOpAddress());
      model->findUnnormalized(table.maxaddsub, table.maxleftright, table.maxext);
      model->buildLabels(&data, places, labels, model.get());
      table.jmodel = model.release();
    } else {
      table.jmodel = new g::JumpModelTrivial(&table);
      g::Varnode *value = table.indirect->getIn(0);
      if (value->isWritten() && value->getDef()->code() == g::CPUI_INT_ZEXT &&
          value->getDef()->getIn(0)->isHeritageKnown())
        data.opSetInput(table.indirect, value->getDef()->getIn(0), 0);
    }
    for (const Case &option : known->cases)
      table.label.push_back(labels.empty() ? option.value : labels[option.value]);
    table.foldInNormalization(&data);
    keepDistinctGuards(table);
    ++changes;
  }
  return changes;
}

// Puts `action` before the first one with this name, at any depth, and says whether there was one.
inline bool insertBefore(g::ActionGroup &group, const string &name, g::Action *action) {
  for (auto it = group.list.begin(); it != group.list.end(); ++it) {
    if ((*it)->getName() == name) {
      group.list.insert(it, action);
      return true;
    }
    auto *inner = dynamic_cast<g::ActionGroup *>(*it);
    if (inner != nullptr && insertBefore(*inner, name, action))
      return true;
  }
  return false;
}

inline void insertAfterEach(g::ActionGroup &group, const string &name, const Context &context,
                            Pass::Run run) {
  for (auto it = group.list.begin(); it != group.list.end(); ++it) {
    if ((*it)->getName() == name)
      it = group.list.insert(it + 1, new Pass(context, run));
    else if (auto *inner = dynamic_cast<g::ActionGroup *>(*it))
      insertAfterEach(*inner, name, context, run);
  }
}

inline void removeAction(g::ActionGroup &group, const string &name) {
  for (auto it = group.list.begin(); it != group.list.end(); ++it) {
    if ((*it)->getName() == name) {
      delete *it;
      group.list.erase(it);
      return;
    }
    if (auto *inner = dynamic_cast<g::ActionGroup *>(*it))
      removeAction(*inner, name);
  }
}

inline void replaceRule(g::ActionGroup &root, const char *poolName, g::Rule *replacement) {
  auto &pool = dynamic_cast<g::ActionPool &>(*root.getSubAction(poolName));
  pool.getSubRule(replacement->getName())->setDisable();
  pool.addRule(replacement);
}

inline void addActions(g::Architecture &arch, const Context &context) {
  const std::pair<const char *, Pass::Run> steps[] = {
      {"constbase", slimRawCode},
      {"constbase", discountWindowCopies},
      {"defaultparams", describeRecursiveCalls},
      {"extrapopsetup", endFlagsAtCalls},
      {"funclink", separateResults},
      {"infertypes", rejoinResults},
      {"heritage", stopLivelock},
      {"heritage", reachDownwards},
      {"heritage", splitAtSharedSlots},
      {"heritage", promoteSlots},
      {"heritage", shieldPrivateSlots},
      {"heritage", guardSharedSlots},
      {"activeparam", applyFormats},
      {"infertypes", applyTypes},
      {"infertypes", typeFoundParameters},
      {"infertypes", typeReceivedValues},
      {"infertypes", typeFoundArguments},
      {"deindirect", applyPointerTypes},
      {"nodejoin", joinEqualBranches},
      {"startcleanup", findIdioms},
      {"assignhigh", typeArraysAsNumbers},
      {"mergemultientry", keepLoadsInPlace},
      {"mergerequired", countLoadsAsUses},
      {"mergecopy", withholdCopiedSlots},
      {"mergeadjacent", withholdSlots},
      {"mergetype", keepValuesApart},
      {"returnsplit", keepReturnsShared},
      {"restrictlocal", setWhetherStackPointerIsSaved<false>},
      {"switchnorm", labelSwitches},
      {"namevars", unlockTypes},
      {"namevars", orderParameters},
      {"stop", hideCanary},
      {"stop", inlineCalls},
      {"stop", typeUntrackedSlots},
  };
  auto &root = dynamic_cast<g::ActionRestartGroup &>(*arch.allacts.getCurrent());
  // A format that is found late starts the function again, and so can what that in turn reveals.
  root.maxrestarts = 4;
  for (const auto &[before, run] : steps)
    if (!insertBefore(root, before, new Pass(context, run)))
      throw g::LowlevelError(string("the core has no action named ") + before);
  insertAfterEach(root, "restrictlocal", context, setWhetherStackPointerIsSaved<true>);
  insertAfterEach(root, "directwrite", context, keepSlotsThatCalleesFill);
  insertAfterEach(root, "heritage", context, joinComparisons);
  insertAfterEach(root, "heritage", context, joinCarries);
  insertAfterEach(root, "infertypes", context, keepNumbers);
  insertAfterEach(root, "mergecopy", context, releaseSlots);
  insertAfterEach(root, "mergeadjacent", context, releaseSlots);
  // It takes a parameter in EAX or ECX for rubbish if the function only stores it in a local object.
  removeAction(root, "likelytrash");
  replaceRule(root, "oppool1", new KeepsAddressesWhole(context));
  removeAction(root, "nodejoin");
  replaceRule(root, "oppool1", new NegationOverflows("analysis"));
  replaceRule(root, "oppool1", new NegativesWrap("analysis"));
  replaceRule(root, "oppool1", new NarrowsOnce());
  replaceRule(root, "oppool1", new NarrowsOnlyFlags<g::RuleSubvarAnd>());
  replaceRule(root, "oppool1", new NarrowsOnlyFlags<g::RuleSubvarCompZero>());
  replaceRule(root, "oppool1", new NarrowsOnlyFlags<g::RuleSubvarShift>());
  replaceRule(root, "cleanup", new WidensOnlyMembers("cleanup"));
  replaceRule(root, "oppool1", new AllowsForNan("analysis"));
  replaceRule(root, "oppool1", new SpreadsSigns("analysis"));
  replaceRule(root, "oppool1", new MasksOnlyWords("analysis"));
  auto &pool = dynamic_cast<g::ActionPool &>(*root.getSubAction("oppool1"));
  pool.getSubRule("ignorenan")->setDisable();
  pool.getSubRule("subfloat_convert")->setDisable();
  replaceRule(root, "oppool1", new JoinsExactConversions("floatprecision"));
  dynamic_cast<g::ActionPool &>(*root.getSubAction("cleanup")).addRule(new NarrowsFloats());
  replaceRule(root, "oppool1", new MovesOnlyPlainChoices("conditionalexe"));
  replaceRule(root, "oppool2", new IndexesOnlyNear("typerecovery"));
  replaceRule(root, "cleanup", new SplitsPlainStores("splitpointer"));
  root.getSubAction("cleanup")->getSubRule("splitload")->setDisable();
  pool.addRule(new FloatConditions());
  pool.addRule(new CancelsStackPointers());
  pool.addRule(new SplitsWideJoins());
  pool.addRule(new JoinsAccesses(context));
  replaceRule(root, "oppool2", new StackOnly<g::RuleLoadVarnode>(context));
  replaceRule(root, "oppool2", new StackOnly<g::RuleStoreVarnode>(context));
}

} // namespace reswarm
