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

std::unique_ptr<Decompiler> new_decompiler(const Specification &specification) {
  return guarded([&] {
    startCore();
    return std::make_unique<Decompiler>(specification);
  });
}

} // namespace reswarm
