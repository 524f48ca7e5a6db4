//! Decompiling recurses as deep as the code nests, on a worker's first thread. Only on Linux can a process enlarge that stack itself.

const STACK_BYTES: u32 = 256 << 20;

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    match std::env::var("CARGO_CFG_TARGET_OS").as_deref() {
        Ok("windows") => println!("cargo::rustc-link-arg-bins=-Wl,--stack,{STACK_BYTES}"),
        Ok("macos") => println!("cargo::rustc-link-arg-bins=-Wl,-stack_size,{STACK_BYTES:#x}"),
        _ => {}
    }
}
