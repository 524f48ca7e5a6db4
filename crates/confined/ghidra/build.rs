//! Compiles the bridge against the core's headers.

use std::path::PathBuf;
use std::{env, fs};

/// The bridge reads a few of the core's private fields, which is why the core's version is pinned.
const FLAGS: &[&str] = &["-std=c++17", "-fno-access-control", "-DLOCAL_ZLIB=1"];

fn main() {
    println!("cargo::rerun-if-changed=cpp");
    println!("cargo::rerun-if-changed=src/ffi.rs");
    let core = env::var("DEP_GHIDRA_CORE_INCLUDE").expect("ghidra-core exports its headers");
    let mut build = cxx_build::bridge("src/ffi.rs");
    build
        .file("cpp/bridge.cc")
        .flags(FLAGS)
        .flags(["-isystem", &core])
        .opt_level(2)
        .debug(false)
        .compile("bridge");

    // For clang-tidy and editors.
    let out = PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets OUT_DIR"));
    let bridge = out.join("cxxbridge");
    let folders = format!("-isystem{core}\n-isystem{0}/include\n-I{0}/crate", bridge.display());
    fs::write(out.join("compile_flags.txt"), format!("{}\n{folders}\n", FLAGS.join("\n")))
        .expect("OUT_DIR is writable");
}
