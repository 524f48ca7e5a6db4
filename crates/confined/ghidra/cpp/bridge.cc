// The bridge's one translation unit, and the place where every exception is caught.
#include "bridge.hh"

#include <mutex>

#include "allocator.hh"
#include "machine.hh"

namespace reswarm {
namespace {

// Few of the core's exceptions share a base class, and none is a standard one.
template <typename Work> auto guarded(Work work) {
  try {
    return work();
  } catch (const g::LowlevelError &error) {
    throw std::runtime_error(error.explain);
  } catch (const g::DecoderError &error) {
    throw std::runtime_error(error.explain);
  } catch (const std::bad_alloc &) {
    throw std::runtime_error("it reached the worker's memory limit");
  } catch (const std::exception &) {
    throw;
  } catch (...) {
    throw std::runtime_error("unknown error");
  }
}

// Bytes that are no instruction are common, and no error.
template <typename Work> uint8_t lengthOrZero(Work work) {
  try {
    return static_cast<uint8_t>(work());
  } catch (...) {
    return 0;
  }
}

void startCore() {
  static std::once_flag once;
  std::call_once(once, [] {
    g::AttributeId::initialize();
    g::ElementId::initialize();
    g::CapabilityPoint::initializeAll();
  });
}

} // namespace

Decompiler::Decompiler(const Specification &specification)
    : machine(std::make_unique<Machine>(specification)) {}

Decompiler::~Decompiler() = default;

Output Decompiler::decompile(const Host &host, const Job &job) {
  return guarded([&] { return machine->decompile(host, job); });
}

uint8_t Decompiler::lift(const Host &host, uint64_t address, bool thumb, rust::Vec<PcodeOp> &ops) {
  return lengthOrZero([&] { return machine->lift(host, address, thumb, ops); });
}

uint8_t Decompiler::text(const Host &host, uint64_t address, bool thumb, rust::String &text) {
  return lengthOrZero([&] { return machine->text(host, address, thumb, text); });
}

Exact Decompiler::exact(const Host &host, uint64_t address, bool thumb) {
  Exact result{};
  result.length = lengthOrZero([&] { return machine->exact(host, address, thumb, result); });
  return result;
}

void Decompiler::start_afresh() { machine->startAfresh(); }

rust::Vec<NamedRegister> Decompiler::registers() const {
  std::map<g::VarnodeData, string> all;
  machine->translate->getAllRegisters(all);
  rust::Vec<NamedRegister> registers;
  for (const auto &[place, name] : all)
    registers.push_back({name, StepWriter::varnode(*machine->translate, &place)});
  return registers;
}

uint64_t Decompiler::register_offset(rust::Str name) const {
  return guarded([&] { return machine->translate->getRegister(string(name)).offset; });
}

std::unique_ptr<Decompiler> new_decompiler(const Specification &specification) {
  // The core's parsers keep their state in globals.
  static std::mutex parsers;
  std::lock_guard<std::mutex> held(parsers);
  return guarded([&] {
    startCore();
    return std::make_unique<Decompiler>(specification);
  });
}

} // namespace reswarm
