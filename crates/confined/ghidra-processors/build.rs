//! Compiles the SLEIGH specifications that we use, and gathers the files that go with them.

mod mends;

use std::collections::BTreeSet;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::{env, fs};

/// The folder of the descriptions that are written here.
const OWN: &str = "descriptions";

/// Files to embed, by processor folder. A `.slaspec` is compiled to a `.sla`; the rest are copied.
const FILES: &[(&str, &str)] = &[
    ("x86", "x86.slaspec x86.pspec x86gcc.cspec x86win.cspec"),
    ("x86", "x86-64.slaspec x86-64.pspec x86-64-gcc.cspec x86-64-win.cspec x86-64-golang.cspec"),
    ("ARM", "ARM8_le.slaspec ARM8_be.slaspec ARM8_be8.slaspec ARMt.pspec ARM.cspec ARM_v45.cspec"),
    (
        "AARCH64",
        "AARCH64_AppleSilicon.slaspec AARCH64.pspec AARCH64.cspec AARCH64_win.cspec AARCH64_golang.cspec",
    ),
    ("MIPS", "mips32be.slaspec mips32le.slaspec mips32.pspec mips32micro.pspec mips32be.cspec"),
    ("MIPS", "mips32le.cspec mips64be.slaspec mips64le.slaspec mips64.pspec mips64.cspec"),
    ("MIPS", "mips32R6be.slaspec mips32R6le.slaspec mips32R6.pspec mips64R6.pspec mips32_fp64.cspec"),
    ("PowerPC", "ppc_32_be.slaspec ppc_32.pspec ppc_32_be.cspec"),
    ("PowerPC", "ppc_64_isa_altivec_be.slaspec ppc_64_isa_altivec_le.slaspec ppc_64.pspec ppc_64.cspec"),
    ("RISCV", "riscv.ilp32d.slaspec riscv.lp64d.slaspec RV32GC.pspec RV64GC.pspec"),
    ("RISCV", "riscv32.cspec riscv32-fp.cspec riscv64.cspec riscv64-fp.cspec"),
    ("Sparc", "SparcV9_32.slaspec SparcV9_64.slaspec SparcV9.pspec SparcV9_32.cspec"),
    ("Sparc", "SparcV9_64.cspec"),
    ("Loongarch", "loongarch32_f64.slaspec loongarch64_f64.slaspec"),
    ("68000", "68040.slaspec 68000.cspec"),
    ("SuperH4", "SuperH4_le.slaspec SuperH4_be.slaspec"),
    ("Xtensa", "xtensa_le.slaspec xtensa_be.slaspec"),
    (OWN, "bpf.slaspec msp430.slaspec avr.slaspec avr6.slaspec 8051.slaspec x86-real.pspec"),
];

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::rerun-if-changed=mends.rs");
    println!("cargo::rerun-if-changed={OWN}");
    let out = PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets OUT_DIR"));
    let processors = processors_folder();
    let mut table = String::from("&[\n");
    for (processor, files) in FILES {
        let folder = if *processor == OWN { OWN.into() } else { mended_copy(&processors, processor, &out) };
        let digest = digest(&folder);
        for file in files.split(' ') {
            let source = folder.join(file);
            let result = if file.ends_with(".slaspec") {
                let target = out.join(file).with_extension("sla");
                compile(&source, &target, &digest)
            } else {
                fs::copy(&source, out.join(file)).map(drop).map_err(|error| error.to_string())
            };
            result.unwrap_or_else(|error| panic!("{}: {error}", source.display()));
            let name = file.replace(".slaspec", ".sla");
            table += &format!("({name:?}, include_bytes!({:?})),\n", out.join(&name));
        }
    }
    fs::write(out.join("files.rs"), table + "]").expect("OUT_DIR is writable");
}

/// Compiling them all takes a minute, so one that is made from the same text is kept.
fn compile(source: &Path, target: &Path, digest: &str) -> Result<(), String> {
    let stamp = target.with_extension("digest");
    if fs::read_to_string(&stamp).is_ok_and(|it| it == digest) {
        return Ok(());
    }
    sleigh_compiler::SleighCompiler::default()
        .compile(source, target)
        .map_err(|error| format!("{error:?}"))?;
    fs::write(stamp, digest).map_err(|error| error.to_string())
}

fn digest(folder: &Path) -> String {
    let files = BTreeSet::from_iter(fs::read_dir(folder).expect("it is there").flatten().map(|it| it.path()));
    let mut hasher = DefaultHasher::new();
    files.iter().for_each(|file| fs::read(file).expect("it can be read").hash(&mut hasher));
    hasher.finish().to_string()
}

fn mended_copy(processors: &Path, processor: &str, out: &Path) -> PathBuf {
    let copy = out.join(processor);
    fs::create_dir_all(&copy).expect("OUT_DIR is writable");
    let entries =
        fs::read_dir(processors.join(processor).join("data/languages")).expect("the processor is there");
    for entry in entries.flatten().filter(|it| it.path().is_file()) {
        fs::write(copy.join(entry.file_name()), fs::read(entry.path()).expect("it can be read"))
            .expect("OUT_DIR is writable");
    }
    mends::apply(processor, &copy);
    copy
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
