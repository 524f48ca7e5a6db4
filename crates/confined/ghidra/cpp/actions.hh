// Steps of our own in the core's sequence of actions.
#pragma once

#include <optional>

#include "lean.hh"
#include "readable.hh"
#include "slots.hh"
#include "symbols.hh"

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

// A recursive call would copy the function's own prototype, which is still empty.
inline int describeRecursiveCalls(const Context &context, g::Funcdata &data) {
  for (g::int4 index = 0; index < data.numCalls(); ++index) {
    g::FuncCallSpecs &call = *data.getCallSpecs(index);
    if (call.getEntryAddress() == data.getAddress() && !call.hasModel())
      Symbols(*data.getArch(), context).describeCallee(*context.callee(data.getAddress()), call);
  }
  return 0;
}

// A value made of sums and of loads from constant memory, which the core folds too late for a format.
inline std::optional<g::uintb> constantOf(g::Architecture &arch, const g::Varnode &value, int depth = 8) {
  if (value.isConstant())
    return value.getOffset();
  auto read = [&](g::uintb offset) -> std::optional<g::uintb> {
    g::Address place(arch.getDefaultDataSpace(), offset);
    if ((arch.symboltab->getProperty(place) & g::Varnode::readonly) == 0 || value.getSize() > 8)
      return std::nullopt;
    return g::MemoryImage(place.getSpace(), 4, 16, arch.loader).getValue(offset, value.getSize());
  };
  if (!value.isWritten())
    return value.getSpace() == arch.getDefaultDataSpace() ? read(value.getOffset()) : std::nullopt;
  const g::PcodeOp &op = *value.getDef();
  auto input = [&](int slot) {
    return depth > 0 ? constantOf(arch, *op.getIn(slot), depth - 1) : std::nullopt;
  };
  if (op.code() == g::CPUI_COPY)
    return input(0);
  if (op.code() != g::CPUI_LOAD && op.code() != g::CPUI_INT_ADD)
    return std::nullopt;
  auto left = input(0), right = input(1);
  if (!left || !right)
    return std::nullopt;
  return op.code() == g::CPUI_LOAD ? read(*right) : (*left + *right) & g::calc_mask(value.getSize());
}

// The address that a call's format parameter holds, looking through copies and translation.
inline std::optional<g::uintb> formatOf(const Context &context, const g::FuncCallSpecs &call,
                                        const Function &callee) {
  const g::PcodeOp *op = call.getOp();
  if (callee.format_parameter + 1 >= op->numInput())
    return std::nullopt;
  const g::Varnode *value = op->getIn(callee.format_parameter + 1);
  while (value->isWritten() && value->getDef()->code() == g::CPUI_COPY)
    value = value->getDef()->getIn(0);
  if (!value->isWritten() || value->getDef()->code() != g::CPUI_CALL)
    return constantOf(*context.function->getArch(), *value);
  const g::FuncCallSpecs *inner = context.function->getCallSpecs(value->getDef());
  const Function *source = inner != nullptr ? context.callee(inner->getEntryAddress()) : nullptr;
  bool translates = source != nullptr && source->format_style == FormatStyle::Translate;
  return translates ? formatOf(context, *inner, *source) : std::nullopt;
}

// The prototype of one call to a variadic function, with these arguments after the declared ones.
inline void spellOut(const Context &context, g::Architecture &arch, const Function &callee,
                     const rust::Vec<Value> &arguments, g::FuncProto &prototype) {
  g::PrototypePieces pieces = Symbols(arch, context).pieces(callee, false);
  auto first = static_cast<g::int4>(pieces.intypes.size());
  for (const Value &argument : arguments) {
    g::Datatype *type = Types(arch, context).build(argument.steps);
    bool travelsAsInteger =
        type->getMetatype() == g::TYPE_FLOAT && context.variadics == Variadics::AsIntegers;
    pieces.intypes.push_back(travelsAsInteger ? arch.types->getBase(type->getSize(), g::TYPE_UINT) : type);
  }
  prototype.setInternal(arch.defaultfp, arch.types->getTypeVoid());
  prototype.setPieces(pieces);
  prototype.setDotdotdot(false);
  for (g::int4 slot = first; slot < prototype.numParams(); ++slot) {
    g::Address place = prototype.getParam(slot)->getAddress();
    if (context.variadics == Variadics::OnStack)
      place = g::Address(arch.getStackSpace(),
                         static_cast<g::uintb>(slot - first) * arch.types->getSizeOfPointer());
    prototype.setParam(
        slot, "",
        {place, Types(arch, context).build(arguments[slot - first].steps), g::ParameterPieces::typelock});
  }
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
    auto format = formatOf(context, call, *callee);
    auto width = static_cast<uint8_t>(callee->parameters[callee->format_parameter].steps[0].size);
    rust::Vec<Value> arguments;
    if (!format || width == 0 ||
        !context.host->format_arguments(callee->format_style, *format, width, arguments))
      continue;
    g::FuncProto exact;
    spellOut(context, arch, *callee, arguments, exact);
    exact.setExtraPop(call.getExtraPop());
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

// The core holds that `0 - x` never overflows, and drops the branch that Rust takes when it does.
class NegationOverflows : public g::RuleSborrow {
public:
  using RuleSborrow::RuleSborrow;

  g::int4 applyOp(g::PcodeOp *op, g::Funcdata &data) override {
    g::Varnode *flag = op->getOut(), *value = op->getIn(1);
    if (!op->getIn(0)->constantMatch(0) || value->getSize() > 8)
      return RuleSborrow::applyOp(op, data);
    // Compared with the sign, the flag is part of `0 < x`.
    for (auto it = flag->beginDescend(); it != flag->endDescend(); ++it) {
      g::OpCode use = (*it)->code();
      if (use == g::CPUI_COPY && !(*it)->getOut()->hasNoDescend() && !(*it)->getOut()->isAddrTied())
        return 0;
      if ((use == g::CPUI_INT_EQUAL || use == g::CPUI_INT_NOTEQUAL || use == g::CPUI_BOOL_XOR) &&
          !(*it)->getIn(1)->isConstant())
        return RuleSborrow::applyOp(op, data);
    }
    data.opSetOpcode(op, g::CPUI_INT_EQUAL);
    data.opSetInput(op, data.newConstant(value->getSize(), g::uintb{1} << (value->getSize() * 8 - 1)), 0);
    return 1;
  }
};

inline void replaceRule(g::ActionGroup &root, const char *poolName, g::Rule *replacement) {
  auto &pool = dynamic_cast<g::ActionPool &>(*root.getSubAction(poolName));
  pool.getSubRule(replacement->getName())->setDisable();
  pool.addRule(replacement);
}

inline void addActions(g::Architecture &arch, const Context &context) {
  const std::pair<const char *, Pass::Run> steps[] = {
      {"constbase", slimRawCode},
      {"defaultparams", describeRecursiveCalls},
      {"heritage", stopLivelock},
      {"heritage", promoteSlots},
      {"heritage", shieldPrivateSlots},
      {"activeparam", applyFormats},
      {"infertypes", applyTypes},
      {"mergetype", keepValuesApart},
      {"switchnorm", labelSwitches},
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
  replaceRule(root, "oppool1", new NegationOverflows("analysis"));
  replaceRule(root, "oppool2", new StackOnly<g::RuleLoadVarnode>(context));
  replaceRule(root, "oppool2", new StackOnly<g::RuleStoreVarnode>(context));
}

} // namespace reswarm
