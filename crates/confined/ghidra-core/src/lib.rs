//! Ghidra's decompiler core as a static library. It is a crate of its own so that a change to the
//! bridge in `ghidra` does not compile the core again.

// The core calls into the SLEIGH half, which this crate builds.
use libsla_sys as _;
