// Steps of our own in the core's sequence of actions.
#pragma once

#include "lean.hh"
#include "readable.hh"
#include "symbols.hh"

namespace reswarm {

// An action that is a plain function, which says how many changes it made.
class Step : public g::Action {
public:
  using Run = int (*)(const Context &, g::Funcdata &);

  Step(const Context &context, Run run) : Action(0, "reswarm", "base"), context(context), run(run) {}
  Action *clone(const g::ActionGroupList & /*groups*/) const override { return new Step(context, run); }

  g::int4 apply(g::Funcdata &data) override {
    count += run(context, data);
    return 0;
  }

private:
  const Context &context;
  Run run;
};

// A recursive call would copy the function's own prototype, which is still empty.
inline int describeRecursiveCalls(const Context &context, g::Funcdata &data) {
  for (g::int4 index = 0; index < data.numCalls(); ++index) {
    g::FuncCallSpecs &call = *data.getCallSpecs(index);
    if (call.getEntryAddress() == data.getAddress() && !call.hasModel())
      Symbols(*data.getArch(), context).describeCallee(*context.callee(data.getAddress()), call);
  }
  return 0;
}

// The constant that a call's format parameter holds, looking through copies and translation.
inline const g::Varnode *formatOf(const Context &context, const g::FuncCallSpecs &call,
                                  const Function &callee) {
  const g::PcodeOp *op = call.getOp();
  if (callee.format_parameter + 1 >= op->numInput())
    return nullptr;
  const g::Varnode *value = op->getIn(callee.format_parameter + 1);
  while (value->isWritten() && value->getDef()->code() == g::CPUI_COPY)
    value = value->getDef()->getIn(0);
  if (!value->isWritten() || value->getDef()->code() != g::CPUI_CALL)
    return value->isConstant() ? value : nullptr;
  const g::FuncCallSpecs *inner = context.function->getCallSpecs(value->getDef());
  const Function *source = inner != nullptr ? context.callee(inner->getEntryAddress()) : nullptr;
  bool translates = source != nullptr && source->format_style == FormatStyle::Translate;
  return translates ? formatOf(context, *inner, *source) : nullptr;
}

// Gives each call to a `printf` or `scanf` the arguments that its format asks for.
inline int applyFormats(const Context &context, g::Funcdata &data) {
  int changes = 0;
  g::Architecture &arch = *data.getArch();
  for (g::int4 index = 0; index < data.numCalls(); ++index) {
    g::FuncCallSpecs &call = *data.getCallSpecs(index);
    const Function *callee =
        call.isDotdotdot() && call.isInputActive() ? context.callee(call.getEntryAddress()) : nullptr;
    if (callee == nullptr ||
        (callee->format_style != FormatStyle::Print && callee->format_style != FormatStyle::Scan))
      continue;
    const g::Varnode *format = formatOf(context, call, *callee);
    auto width = static_cast<uint8_t>(callee->parameters[callee->format_parameter].steps[0].size);
    rust::Vec<Value> arguments;
    if (format == nullptr || width == 0 ||
        !context.host->format_arguments(callee->format_style, format->getOffset(), width, arguments))
      continue;
    g::PrototypePieces pieces = Symbols(arch, context).pieces(*callee, false);
    for (const Value &argument : arguments)
      pieces.intypes.push_back(buildType(arch, argument.steps));
    g::FuncProto exact;
    exact.setInternal(arch.defaultfp, arch.types->getTypeVoid());
    exact.setPieces(pieces);
    exact.setDotdotdot(false);
    exact.setNoReturn(call.isNoReturn());
    call.setDotdotdot(false);
    call.forceSet(data, exact);
    ++changes;
  }
  return changes;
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

inline int labelSwitches(const Context &context, g::Funcdata &data) {
  int changes = 0;
  for (g::int4 index = 0; index < data.numJumpTables(); ++index) {
    g::JumpTable &table = *data.getJumpTable(index);
    const Switch *known = context.switchAt(table.getOpAddress().getOffset());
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

template <typename Rule> void replaceRule(g::ActionGroup &root) {
  auto &pool = dynamic_cast<g::ActionPool &>(*root.getSubAction("oppool2"));
  auto *replacement = new StackOnly<Rule>("stackvars");
  pool.getSubRule(replacement->getName())->setDisable();
  pool.addRule(replacement);
}

inline void addActions(g::Architecture &arch, const Context &context) {
  const std::pair<const char *, Step::Run> steps[] = {
      {"constbase", slimRawCode},
      {"defaultparams", describeRecursiveCalls},
      {"heritage", shieldPrivateSlots},
      {"activeparam", applyFormats},
      {"switchnorm", labelSwitches},
      {"namevars", orderParameters},
      {"stop", hideCanary},
      {"stop", inlineCalls},
  };
  auto &root = dynamic_cast<g::ActionRestartGroup &>(*arch.allacts.getCurrent());
  // A format that is found late starts the function again, and so can what that in turn reveals.
  root.maxrestarts = 4;
  for (const auto &[before, run] : steps)
    if (!insertBefore(root, before, new Step(context, run)))
      throw g::LowlevelError(string("the core has no action named ") + before);
  replaceRule<g::RuleLoadVarnode>(root);
  replaceRule<g::RuleStoreVarnode>(root);
}

} // namespace reswarm
