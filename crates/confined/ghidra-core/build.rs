//! Compiles the decompiler half of the Ghidra source that `libsla-sys` ships but does not build.

mod mends;

use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::{env, fs};

/// Each row is compiled as one translation unit. That parses the headers once a row instead of once
/// a file, and lets the compiler inline across the files that call each other most.
const UNITS: &[&str] = &[
    "varnode op funcdata funcdata_op funcdata_varnode funcdata_block heritage action coreaction \
     block cover variable merge typeop type",
    "ruleaction subflow double constseq condexe transform prefersplit rangeutil multiprecision \
     blockaction jumptable flow",
    "architecture capability options database varmap fspec modelrules cast cpool comment \
     stringmanage userop unionresolve override dynamic crc32 emulateutil",
    "prettyprint printlanguage printc pcodeinject inject_sleigh",
];

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::rerun-if-changed=mends.rs");
    println!("cargo::rerun-if-changed=src/negation.cc");
    let source = source_folder();
    println!("cargo::metadata=include={}", source.display());

    let out = PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets OUT_DIR"));
    let mut build = cc::Build::new();
    mends::apply(&source, &out);
    for (number, unit) in UNITS.iter().enumerate() {
        let mut text = String::new();
        for file in unit.split_whitespace() {
            writeln!(text, "#include \"{file}.cc\"").expect("writing to a string");
        }
        let path = out.join(format!("unit{number}.cc"));
        fs::write(&path, text).expect("OUT_DIR is writable");
        build.file(path);
    }
    build
        .cpp(true)
        .std("c++14")
        .include(&source)
        .define("LOCAL_ZLIB", "1")
        .file("src/negation.cc")
        .define("get_booleanflip", "exact_negation")
        // Optimised in every profile: unoptimised, the tests would take minutes longer.
        .opt_level(2)
        .debug(false)
        // It tests for overflow after the fact. Without this, `x <= INT64_MAX` becomes `x < INT64_MIN`.
        .flag_if_supported("-fwrapv")
        .flag_if_supported("-fvisibility=hidden")
        .flag_if_supported("-fno-semantic-interposition")
        .warnings(false)
        // The C printer registers itself from a static object that nothing refers to.
        .link_lib_modifier("+whole-archive")
        .compile("ghidra_core");
}

fn source_folder() -> PathBuf {
    const INSIDE: &str = "libsla-sys/ghidra/Ghidra/Features/Decompiler/src/decompile/cpp";
    env::vars()
        .filter(|(name, _)| name.starts_with("DEP_SLA_CXXBRIDGE_DIR"))
        .find_map(|(_, folder)| Path::new(&folder).join(INSIDE).canonicalize().ok())
        .expect("libsla-sys exports the folder that holds Ghidra's source")
}
