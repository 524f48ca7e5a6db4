// The core's idea of a whole program, built from memory instead of from files.
#pragma once

#include "actions.hh"
#include "cells.hh"
#include "flow.hh"
#include "inject_sleigh.hh"
#include "pcode.hh"
#include "statements.hh"
#include "steps.hh"
#include "translator.hh"
#include "variables.hh"

namespace reswarm {

class HostImage : public g::LoadImage {
public:
  explicit HostImage(const Context &context) : LoadImage("image"), context(context) {}

  // SLEIGH reads ahead of an instruction, so only a read that starts unmapped is an error.
  void loadFill(g::uint1 *buffer, g::int4 size, const g::Address &address) override {
    size_t count = context.host->read(address.getOffset(), {buffer, static_cast<size_t>(size)});
    if (count == 0)
      throw g::DataUnavailError("nothing is mapped at 0x" + hex(address.getOffset()));
    std::fill(buffer + count, buffer + size, 0);
  }

  string getArchType() const override { return ""; }
  void adjustVma(long /*adjust*/) override {}

private:
  const Context &context;
};

class Machine : public g::Architecture {
public:
  explicit Machine(const Specification &specification) : specification(&specification) {
    g::DocumentStorage documents;
    print = expressions = new Expressions(this, shared);
    printlist.push_back(expressions);
    init(documents);
    this->specification = nullptr;

    for (const rust::String &name : specification.registers)
      shared.registers.push_back(name.empty() ? g::VarnodeData{} : translate->getRegister(string(name)));
    shared.positionalArguments = specification.positional_arguments;
    modes->settle(g::Address(getDefaultCodeSpace(), 0), specification.has_modes);
    modes->isCodeBigEndian = specification.is_code_big_endian;
    shared.partSize = specification.part_size;
    shared.isSmall = shared.partSize <= 2;
    translator->setDefaultDataSpace(getDefaultDataSpace()->getIndex());
    shared.hasModes = specification.has_modes;
    shared.pushesReturnAddress = specification.pushes_return_address;
    shared.stackBias = specification.stack_bias;
    shared.family = specification.family;
    shared.leavesUpperHalves = specification.leaves_upper_halves;
    // A structure has no size until it has members, and the core divides by its alignment.
    types->alignMap[0] = 1;
    shared.volatileRegisters = specification.volatile_registers;
    shared.firstOwnOperation = userops.useroplist.size();
    for (const char *name : OWN_OPERATIONS)
      userops.registerOp(
          new g::UnspecializedPcodeOp(name, this, static_cast<g::int4>(userops.useroplist.size())));
    // Clearing a buffer would take a line for each byte.
    split_datatype_config &= ~g::OptionSplitDatatypes::option_array;
    // The value in a vector register is a number, and no array of bytes.
    max_basetype_size = MAX_REGISTER_BYTES;
    shared.standIns = specification.stand_ins;
    for (const Range &range : specification.constant)
      symboltab->setPropertyRange(g::Varnode::readonly,
                                  g::Range(getDefaultDataSpace(), range.first, range.last));
    // Some conventions leave this out, and the result of a call to an unknown function goes missing.
    for (auto &[name, model] : protoModels)
      if (auto *results = dynamic_cast<g::ParamListStandard *>(model->output))
        results->autoKilledByCall = true;
    readonlypropagate = true;
    // An instruction that SLEIGH knows but has no p-code for is passed over, with a warning.
    flowoptions |= g::FlowInfo::ignore_unimplemented;
    max_instructions = MAX_INSTRUCTIONS;
    addActions(*this, shared);
    ownJoins = splitlist.size();
    ownJoinEnd = joinallocate;
  }

  Output decompile(const Host &host, const Job &job) {
    forget();
    shared.host = &host;
    shared.job = &job;
    shared.typedCalls.clear();
    modes->thumb = job.thumb;
    translator->startAfresh();
    g::Funcdata &function = *(shared.function = Symbols(*this, shared).install());
    // Stack accesses that resolve late can meet the remains of ones that were removed as dead.
    if (job.keeps_stores)
      function.getOverride().insertDeadcodeDelay(getStackSpace(), CAUTIOUS_PASSES);
    allacts.setCurrent("decompile");
    allacts.getCurrent()->reset(function);
    allacts.getCurrent()->perform(function);

    Output output;
    TypeTable table(output.types);
    VariableNumbers numbers = listVariables(shared, function, table, output.variables);
    output.heading = describeHeading(shared, function.getFuncProto(), numbers, table);
    if (function.hasNoStructBlocks())
      throw g::LowlevelError("the function has no structure");
    expressions->start(output.nodes, table, numbers);
    Statements(*expressions).writeFunction(function);
    if (job.wants_pcode)
      PcodeWriter(table, numbers, output).write(function);
    for (auto it = commentdb->beginComment(function.getAddress());
         it != commentdb->endComment(function.getAddress()); ++it)
      if (!isOurOwnDoing(**it))
        output.notes.push_back({(*it)->getAddr().getOffset(), rust::String::lossy((*it)->getText())});
    return output;
  }

  g::int4 lift(const Host &host, uint64_t address, bool thumb, rust::Vec<PcodeOp> &ops) {
    shared.host = &host;
    if (std::exchange(modes->thumb, thumb) != thumb)
      translator->startAfresh();
    CellWriter writer(shared, *translator, ops);
    try {
      return translator->plainInstruction(writer, g::Address(getDefaultCodeSpace(), address));
    } catch (const g::UnimplError &error) {
      // It is an instruction all the same, though nobody has written down what it does.
      return error.instruction_length;
    }
  }

  g::int4 text(const Host &host, uint64_t address, bool thumb, rust::String &text) {
    // Lifting sets up the state that the instruction's predecessor left, and passes it on.
    rust::Vec<PcodeOp> unused;
    lift(host, address, thumb, unused);
    return assembly(g::Address(getDefaultCodeSpace(), address), text);
  }

  g::int4 exact(const Host &host, uint64_t offset, bool thumb, Exact &to) {
    g::Address address(getDefaultCodeSpace(), offset);
    shared.host = &host;
    if (std::exchange(modes->thumb, thumb) != thumb)
      translator->startAfresh();
    StepWriter writer(*this, to);
    try {
      g::int4 length = translator->exactInstruction(writer, address);
      assembly(address, to.text);
      to.is_understood = true;
      return length;
    } catch (const g::UnimplError &) {
      return assembly(address, to.text);
    }
  }

  void startAfresh() { translator->startAfresh(); }

  void printMessage(const string & /*message*/) const override {}

protected:
  void buildLoader(g::DocumentStorage &) override { loader = new HostImage(shared); }
  void buildContext(g::DocumentStorage &) override { context = modes = new Modes(); }
  void buildTypegrp(g::DocumentStorage &) override { types = new g::TypeFactory(this); }
  void buildCommentDB(g::DocumentStorage &) override { commentdb = new g::CommentDatabaseInternal(); }
  void buildConstantPool(g::DocumentStorage &) override { cpool = new g::ConstantPoolInternal(); }
  void buildSymbols(g::DocumentStorage &) override {}
  void modifySpaces(g::Translate *translate) override {
    if (specification->family != Family::RealMode)
      return;
    translate->getDefaultCodeSpace()->truncateSpace(2);
    // The p-code's pointers are narrow already. The core would widen the stack pointer to itself, and lose
    // it.
    translate->getDefaultCodeSpace()->clearFlags(g::AddrSpace::truncated);
  }
  void resolveArchitecture() override {}
  g::PcodeInjectLibrary *buildPcodeInjectLibrary() override { return new g::PcodeInjectLibrarySleigh(this); }

  void buildStringManager(g::DocumentStorage &) override {
    stringManager = new g::StringManagerUnicode(this, MAX_LITERAL_BYTES);
  }

  g::Translate *buildTranslator(g::DocumentStorage &) override {
    return translator = new Translator(loader, modes, shared, specification->sla);
  }

  void buildSpecFile(g::DocumentStorage &documents) override {
    for (const rust::Vec<uint8_t> *bytes : {&specification->pspec, &specification->cspec}) {
      ByteStream stream({bytes->data(), bytes->size()});
      documents.registerTag(documents.parseDocument(stream)->getRoot());
    }
  }

  g::Scope *buildDatabase(g::DocumentStorage &) override {
    symboltab = new g::Database(this, true);
    auto *scope = new GlobalScope(this);
    symboltab->attachScope(scope, nullptr);
    return scope;
  }

  void buildCoreTypes(g::DocumentStorage &) override {
    types->setCoreType("void", 1, g::TYPE_VOID, false);
    types->setCoreType("bool", 1, g::TYPE_BOOL, false);
    types->setCoreType("code", 1, g::TYPE_CODE, false);
    types->setCoreType("char", 1, g::TYPE_INT, true);
    types->setCoreType(types->getSizeOfWChar() == 2 ? "wchar_t" : "char16_t", 2, g::TYPE_INT, true);
    types->setCoreType(types->getSizeOfWChar() == 4 ? "wchar_t" : "char32_t", 4, g::TYPE_INT, true);
    types->setCoreType("float", 4, g::TYPE_FLOAT, false);
    types->setCoreType("double", 8, g::TYPE_FLOAT, false);
    types->setCoreType("long double", 10, g::TYPE_FLOAT, false);
    types->setCoreType("__float128", 16, g::TYPE_FLOAT, false);
    for (g::int4 size : {1, 2, 4, 8}) {
      string name = "int" + std::to_string(8 * size) + "_t";
      types->setCoreType(name, size, g::TYPE_INT, false);
      types->setCoreType("u" + name, size, g::TYPE_UINT, false);
      // A value of unknown type reads best as an unsigned one of its size.
      types->setCoreType("unknown_" + name, size, g::TYPE_UNKNOWN, false);
      types->findByName("unknown_" + name)->displayName = "u" + name;
    }
    types->cacheCoreTypes();
  }

private:
  static constexpr g::uint4 MAX_INSTRUCTIONS = 250000;
  static constexpr g::int4 MAX_REGISTER_BYTES = 64;
  static constexpr g::int4 CAUTIOUS_PASSES = 5;
  static constexpr g::int4 MAX_LITERAL_BYTES = 8192;

  const Specification *specification;
  Context shared;
  Expressions *expressions;
  Modes *modes = nullptr;
  Translator *translator = nullptr;
  // The register pairs that the compiler's description defines, as opposed to one function.
  size_t ownJoins;
  g::uintb ownJoinEnd;

  g::int4 assembly(const g::Address &address, rust::String &text) const {
    struct Writer : g::AssemblyEmit {
      string text;
      void dump(const g::Address & /*address*/, const string &mnemonic, const string &body) override {
        text = body.empty() ? mnemonic : mnemonic + " " + body;
      }
    } writer;
    if (auto list = OverlongList::at(*loader, *modes, address)) {
      text = list->text();
      return OverlongList::LENGTH;
    }
    g::int4 length = translator->printAssembly(writer, address);
    text = rust::String::lossy(writer.text);
    return length;
  }

  // The place where several jumps share a switch lies inside an instruction.
  bool isOurOwnDoing(const g::Comment &warning) const {
    const string &text = warning.getText();
    auto isNamed = [&](const Switch &table) { return text.find(hex(table.address) + ")") != string::npos; };
    return text.find("overlaps instruction") != string::npos &&
           std::any_of(shared.job->switches.begin(), shared.job->switches.end(), isNamed);
  }

  // Drops everything that the last function left behind, so that it cannot affect the next.
  void forget() {
    expressions->clear();
    symboltab->getGlobalScope()->clear();
    commentdb->clear();
    stringManager->clear();
    types->clearNoncore();
    for (; splitlist.size() > ownJoins; splitlist.pop_back()) {
      splitset.erase(splitlist.back());
      delete splitlist.back();
    }
    joinallocate = ownJoinEnd;
  }
};

} // namespace reswarm
