//! The emulator against real processors and qemu, on seeded random inputs.

use std::io::Write;
use std::process::Stdio;

use fixtures::processors::FOR_BE32;
use fixtures::{Fixture, Subject, Target};
use serde_json::{Value, json};

use crate::support::{Home, hex, text};

const KERNELS: &str = "crc_by_bits crc_of_zlib adler_of_zlib fnv64 murmur rc4 xtea chacha base64 deflate_and_inflate sort_and_search \
    sort_by_recursion divisions bit_tricks carries interpreter lanes vectors doubles singles conversions comparisons texts thread_storage frames many_integers \
    mixed_floats two_singles";
const SUPERH: Target = Target::Cross("sh4-linux-gnu");
const RUNS: usize = 6;
/// Makes many calls in one process.
const SCRIPT: &str = "import json\nprint(json.dumps([reswarm.emulate(**call)['items'] for call in json.load(open('calls.json'))]))";

fn really_run(fixture: &Fixture, target: Target, input: &str) -> String {
    let mut command = target.runner(&fixture.stripped, &[], 120);
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let (mut stdin, input) = (child.stdin.take().unwrap(), input.to_owned());
    std::thread::spawn(move || stdin.write_all(input.as_bytes()));
    text(&child.wait_with_output().unwrap().stdout).into()
}

/// The arguments of `emulate`, and what `each` has for a seed and some bytes.
fn call(name: &str, seed: u32, bytes: &str) -> (Value, String) {
    let (number, wide) = (seed as i32, u64::from(seed) << 31);
    let (arguments, result, item) = match name {
        "many_integers" => {
            ("i32:{0} i64:{1} -3 i64:{1} 5 i32:{0} i64:{1} -8 9 i64:{1}", "i64", format!("{number} {wide}"))
        }
        "mixed_floats" => ("f64:{} f32:0.25 7 f64:1.5 f32:-2 f64:{}", "f64", number.to_string()),
        "two_singles" => ("f32:{} f32:3", "f32", (number >> 8).to_string()),
        _ => ("hex:{0} i32:{1}", "i32", format!("{bytes} {seed}")),
    };
    (json!({ "arguments": Vec::from_iter(arguments.split(' ')), "result": result }), item)
}

/// Windows programs cannot run here, Debian's C library for SuperH crashes under qemu, and that has no microMIPS with
/// floating point. They are held to what the same source does on x86-64.
fn compare(target: Target, flags: &str, left_out: &[&str]) {
    let (home, fixture, mut random) =
        (Home::new(), fixtures::build(Subject::Kernels, target, flags), fastrand::Rng::with_seed(11));
    let (mut calls, mut input, names) =
        (Vec::new(), String::new(), Vec::from_iter(KERNELS.split(' ').filter(|it| !left_out.contains(it))));
    for name in &names {
        let cases = Vec::from_iter((0..RUNS).map(|_| {
            (random.u32(..), String::from_iter((0..256).map(|_| format!("{:02x}", random.u8(..)))))
        }));
        input.extend(cases.iter().map(|(seed, bytes)| format!("{name} {seed} {bytes}\n")));
        let (mut all, each): (Vec<_>, Vec<_>) =
            cases.iter().map(|(seed, bytes)| call(name, *seed, bytes)).unzip();
        (all[0]["each"], all[0]["target"]) = (json!(each), json!(hex(fixture.address_of(name))));
        calls.push(all.swap_remove(0));
    }
    let truth = match target.is_windows() || target == SUPERH || flags.contains("micromips") {
        true => really_run(&fixtures::build(Subject::Kernels, Target::Gcc, "-O2"), Target::Gcc, &input),
        false => really_run(&fixture, target, &input),
    };
    home.write("calls.json", json!(calls).to_string());
    home.write("all.py", SCRIPT);
    let emulated: Vec<Vec<Value>> =
        serde_json::from_str(&home.printed("script", &fixture.stripped, &["all.py", "--scratch", "."]))
            .unwrap();

    let (truth, mut faults) =
        (Vec::from_iter(truth.lines().filter_map(|line| line.split_once(' '))), Vec::new());
    assert_eq!(truth.len(), names.len() * RUNS);
    for ((name, runs), truth) in names.iter().zip(emulated).zip(truth.chunks(RUNS)) {
        let differs = |(run, (result, bytes)): &(&Value, &(&str, &str))| {
            let mut real = u64::from_str_radix(result.trim_start_matches("0x"), 16).unwrap();
            // The program prints it as a double.
            if *name == "two_singles" {
                real = (f64::from_bits(real) as f32).to_bits().into();
            }
            run["return_value"] != hex(real)
                || run["buffers"][0]["hex"].as_str().is_some_and(|own| own != *bytes)
        };
        let describe = |(run, truth): (&Value, &(&str, &str))| {
            format!(
                "{name}: {} at {} {} {}, not {}",
                run["stop"], run["address"], run["detail"], run["return_value"], truth.0
            )
        };
        faults.extend(runs.iter().zip(truth).find(differs).map(describe));
    }
    assert!(
        faults.is_empty(),
        "{target:?} {flags} ({}):\n{}",
        fixture.with_symbols.display(),
        faults.join("\n")
    );
}

const PROTECTED: &str = "-O2 -fstack-protector-all";

macro_rules! platforms {
    ($($name:ident: $target:expr, $flags:expr, $left_out:expr;)*) => {
        $(#[test]
        fn $name() {
            compare($target, $flags, $left_out);
        })*
    };
}

/// A static C library has not been started, and so cannot allocate.
const ALLOCATING: &[&str] = &["texts", "deflate_and_inflate", "sort_and_search"];

// Only 64-bit x86 has the real `vectors`.
platforms! {
    x86_64: Target::Gcc, PROTECTED, &[];
    x86_64_unoptimised: Target::Gcc, "-O0", &[];
    x86_64_vectorised: Target::Clang, "-O3", &[];
    x86_64_static: Target::Gcc, "-O2 -static", ALLOCATING;
    x86: Target::Cross("i686-linux-gnu"), PROTECTED, &[];
    arm: Target::Cross("arm-linux-gnueabihf"), "-O2 -marm -fstack-protector-all", &[];
    thumb: Target::Cross("arm-linux-gnueabihf"), PROTECTED, &[];
    aarch64: Target::Cross("aarch64-linux-gnu"), PROTECTED, &[];
    aarch64_vectorised: Target::Cross("aarch64-linux-gnu"), "-O3", &[];
    mips: Target::Cross("mips-linux-gnu"), PROTECTED, &[];
    powerpc: Target::Cross("powerpc-linux-gnu"), PROTECTED, &[];
    riscv64: Target::Cross("riscv64-linux-gnu"), PROTECTED, &[];
    sparc64: Target::Cross("sparc64-linux-gnu"), PROTECTED, &[];
    // docs/files.md has these limits.
    m68k: Target::Cross("m68k-linux-gnu"), PROTECTED, &["singles", "thread_storage"];
    // When it optimises, Debian's gcc 12 for SuperH drops comparisons, and its libgcc converts doubles wrongly.
    sh4: SUPERH, "-O0", &["vectors", "conversions"];
    loongarch64: Target::Musl("loongarch64-linux-musl"), "-O2 -mcpu=generic_la64-lsx", ALLOCATING;
    mips_release_6: Target::Musl("mipsel-linux-musleabi"), "-O2 -mcpu=mips32r6", ALLOCATING;
    mips64: Target::Musl("mips64-linux-muslabi64"), "-O2 -ftls-model=local-exec -fno-pic", ALLOCATING;
    // MIPS16 code is given floats in general registers, by a stub.
    mips16: Target::Cross("mips-linux-gnu"), "-O2 -mips16 -fno-pic -no-pie", &["mixed_floats", "two_singles"];
    micromips: Target::Cross("mips-linux-gnu"), "-O2 -mmicromips", &["vectors"];
    powerpc64: Target::Musl("powerpc64-linux-musl"), "-O2 -mcpu=pwr5-altivec", ALLOCATING;
    riscv32: Target::Musl("riscv32-linux-musl"), "-O2", ALLOCATING;
    arm_be8: Target::Musl("armeb-linux-musleabihf"), "-O2 -mcpu=baseline-neon", ALLOCATING;
    arm_be32: Target::Musl("armeb-linux-musleabi"), &format!("-O2 {FOR_BE32}"), ALLOCATING;
    windows_x86_64: Target::Mingw, "-O2", &[];
    windows_x86: Target::Cross("i686-w64-mingw32"), "-O2 -msse2 -mfpmath=sse", &["vectors"];
}
