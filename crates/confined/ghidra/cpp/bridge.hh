// The C++ side of src/ffi.rs. This header keeps Ghidra's own out of the generated code.
#pragma once

#include <memory>

#include "rust/cxx.h"

namespace reswarm {

struct Exact;
struct Host;
struct Job;
struct NamedRegister;
struct Output;
struct PcodeOp;
struct Specification;
class Machine;

class Decompiler {
public:
  explicit Decompiler(const Specification &specification);
  ~Decompiler();
  Output decompile(const Host &host, const Job &job);
  uint8_t lift(const Host &host, uint64_t address, bool thumb, rust::Vec<PcodeOp> &ops);
  uint8_t text(const Host &host, uint64_t address, bool thumb, rust::String &text);
  Exact exact(const Host &host, uint64_t address, bool thumb);
  void start_afresh();
  rust::Vec<NamedRegister> registers() const;
  uint64_t register_offset(rust::Str name) const;

private:
  std::unique_ptr<Machine> machine;
};

std::unique_ptr<Decompiler> new_decompiler(const Specification &specification);

} // namespace reswarm
