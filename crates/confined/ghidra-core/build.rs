//! Compiles the decompiler half of the Ghidra source that `libsla-sys` ships but does not build.

use std::collections::BTreeMap;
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

/// Each `wrong` in the file becomes `right`.
struct Mend {
    file: &'static str,
    wrong: &'static str,
    right: &'static str,
}

/// Faults that no step of our own can reach.
const MENDS: &[Mend] = &[
    // The core remembers whether two variables overlap under both orders of the pair, but forgets only one when a variable
    // grows. The other can allow a wrong merge, and outlives its variable.
    Mend {
        file: "variable.cc",
        wrong: "highedgemap.erase( iter++ );",
        right: "{ highedgemap.erase(HighEdge(iter->first.b, high1)); highedgemap.erase(iter++); }",
    },
    // In collecting the accesses to the stack whose reach is not yet known, it steps back one too far. It then looks up a
    // result for that one, and takes its reach from whatever lies behind the end of the map.
    Mend {
        file: "heritage.cc",
        wrong: "--loadIter;",
        right: "if (std::prev(loadIter)->analysisState != 0) break; --loadIter;",
    },
    Mend {
        file: "heritage.cc",
        wrong: "--storeIter;",
        right: "if (std::prev(storeIter)->analysisState != 0) break; --storeIter;",
    },
    // A load or a store of a vector's upper half is split into lanes at the offsets that those have in the whole vector.
    Mend {
        file: "subflow.cc",
        wrong: "int4 bytePos = description.getPosition(skipLanes + i);",
        right: "int4 bytePos = description.getPosition(skipLanes + i) - description.getPosition(skipLanes);",
    },
    // It tracks which of a value's low 64 bits are used. If none is, it takes what a wider value is computed from for unused.
    Mend {
        file: "coreaction.cc",
        wrong: "uintb outc = vn->getConsume();",
        right: "OpCode code = vn->getDef()->code(); \
                bool keepsPlaces = code == CPUI_COPY || code == CPUI_PIECE || code == CPUI_SUBPIECE || code == CPUI_INT_ZEXT || \
                  code == CPUI_INT_AND || code == CPUI_INT_OR || code == CPUI_INT_XOR || code == CPUI_INT_NEGATE || \
                  vn->getDef()->isMarker(); \
                uintb outc = vn->getSize() <= sizeof(uintb) || keepsPlaces ? vn->getConsume() : ~(uintb)0;",
    },
    // It makes copies in the order of their variables' addresses in our memory.
    Mend {
        file: "merge.cc",
        wrong: "sort(correctable.begin(),correctable.end(),PcodeOpNode::compareByHigh);",
        right: "auto age = [](const PcodeOpNode &it) { \
                  return it.op->getIn(it.slot)->getHigh()->getInstance(0)->getCreateIndex(); }; \
                stable_sort(correctable.begin(), correctable.end(), \
                  [&](const PcodeOpNode &a, const PcodeOpNode &b) { return age(a) < age(b); });",
    },
];

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::rerun-if-changed=src/negation.cc");
    let source = source_folder();
    println!("cargo::metadata=include={}", source.display());

    let out = PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets OUT_DIR"));
    let mut build = cc::Build::new();
    mend(&source, &out);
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

/// Writes mended copies of the files. The units include those, since they lie beside them.
fn mend(source: &Path, out: &Path) {
    let mut files = BTreeMap::new();
    for Mend { file, wrong, right } in MENDS {
        let read = || fs::read_to_string(source.join(file)).expect("the core has each mended file");
        let text: &mut String = files.entry(file).or_insert_with(read);
        assert!(text.contains(wrong), "the core's version of {file} has changed");
        *text = text.replace(wrong, right);
    }
    for (file, text) in files {
        fs::write(out.join(file), text).expect("OUT_DIR is writable");
    }
}

fn source_folder() -> PathBuf {
    const INSIDE: &str = "libsla-sys/ghidra/Ghidra/Features/Decompiler/src/decompile/cpp";
    env::vars()
        .filter(|(name, _)| name.starts_with("DEP_SLA_CXXBRIDGE_DIR"))
        .find_map(|(_, folder)| Path::new(&folder).join(INSIDE).canonicalize().ok())
        .expect("libsla-sys exports the folder that holds Ghidra's source")
}
