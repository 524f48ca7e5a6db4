//! Compiles the SLEIGH specifications that we use, and gathers the files that go with them.

use std::path::{Path, PathBuf};
use std::{env, fs};

/// Files to embed, by processor folder. A `.slaspec` is compiled to a `.sla`; the rest are copied.
const FILES: &[(&str, &[&str])] =
    &[("x86", &["x86-64.slaspec", "x86-64.pspec", "x86-64-gcc.cspec", "x86-64-win.cspec"])];

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    let out = PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets OUT_DIR"));
    let processors = processors_folder();
    for (processor, files) in FILES {
        for file in *files {
            let source = processors.join(processor).join("data/languages").join(file);
            let result = if file.ends_with(".slaspec") {
                let target = out.join(file).with_extension("sla");
                let compiled = sleigh_compiler::SleighCompiler::default().compile(&source, target);
                compiled.map(drop).map_err(|error| error.to_string())
            } else {
                fs::copy(&source, out.join(file)).map(drop).map_err(|error| error.to_string())
            };
            result.unwrap_or_else(|error| panic!("{}: {error}", source.display()));
        }
    }
}

/// `sleigh-config` does not say where it is unpacked, but `libsla-sys` does, and cargo puts the two
/// side by side, whether they come from a registry or a vendor folder.
fn processors_folder() -> PathBuf {
    env::vars()
        .filter(|(name, _)| name.starts_with("DEP_SLA_CXXBRIDGE_DIR"))
        .filter_map(|(_, folder)| Path::new(&folder).join("libsla-sys/ghidra").canonicalize().ok())
        .flat_map(|ghidra| ["../../sleigh-config-1.0.1", "../../sleigh-config"].map(|up| ghidra.join(up)))
        .map(|package| package.join("ghidra/Ghidra/Processors"))
        .find(|folder| folder.is_dir())
        .expect("sleigh-config is unpacked beside libsla-sys")
}
