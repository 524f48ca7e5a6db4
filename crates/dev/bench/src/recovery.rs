//! How much is recovered from stripped files, on every platform that a compiler here can target.

use std::collections::BTreeSet;
use std::path::Path;

use fixtures::controllers::{Controller, SMALL_PROCESSORS};
use fixtures::processors::{MORE_PROCESSORS, build_for};
use fixtures::{Fixture, Subject, Symbol, Target};
use serde_json::Value;

use crate::measure::once;
use crate::tools::{self, Reswarm, peer};
use crate::{heading, row};

const PLATFORMS: &[(&str, Target)] = &[
    ("x86-64 ELF, gcc", Target::Gcc),
    ("x86-64 ELF, clang", Target::Clang),
    ("x86-64 PE", Target::Mingw),
    ("x86 PE", Target::Cross("i686-w64-mingw32")),
    ("x86 ELF", Target::Cross("i686-linux-gnu")),
    ("Thumb", Target::Cross("arm-linux-gnueabihf")),
    ("AArch64 ELF", Target::Cross("aarch64-linux-gnu")),
    ("MIPS", Target::Cross("mips-linux-gnu")),
    ("PowerPC", Target::Cross("powerpc-linux-gnu")),
    ("RISC-V 64", Target::Cross("riscv64-linux-gnu")),
    ("SPARC64", Target::Cross("sparc64-linux-gnu")),
];
const UNWIND: &[(&str, &str)] = &[
    ("no tables", "-fno-asynchronous-unwind-tables -fno-unwind-tables"),
    ("with tables", "-fasynchronous-unwind-tables -funwind-tables"),
];

struct Build {
    label: String,
    fixture: Fixture,
    /// The peers are too slow to be run on every build.
    is_shared: bool,
}

/// The builds for one platform.
fn builds(platform: &str, target: Target) -> Vec<Build> {
    let mut builds = Vec::new();
    for subject in [Subject::Zlib, Subject::Lua, Subject::Sqlite] {
        for level in ["-O0", "-O2", "-Os"] {
            for (unwind, flags) in UNWIND {
                let label = format!("{} {level}, {unwind}", subject.name());
                if crate::is_chosen(&format!("{platform} {label}")) {
                    let fixture = fixtures::build(subject, target, &format!("{level} {flags}"));
                    builds.push(Build {
                        label,
                        fixture,
                        is_shared: subject != Subject::Sqlite && level == "-O2",
                    });
                }
            }
        }
    }
    builds
}

fn address(text: &str) -> Option<u64> {
    u64::from_str_radix(text.strip_prefix("0x")?, 16).ok()
}

/// Each entry that we find, and whether it is a thunk.
fn our_entries(file: &Path) -> Vec<(u64, bool)> {
    let run = Reswarm::cold("functions", file, &["--json"]).expect("reswarm opens the file");
    let entry = |it: &Value| Some((address(it["address"].as_str()?)?, it["kind"] == "thunk"));
    tools::list(&run, "items").iter().filter_map(entry).collect()
}

/// Import stubs count neither way for anyone. They are the thunks that have no symbol.
fn f1(fixture: &Fixture, ours: &[(u64, bool)], found: impl IntoIterator<Item = u64>) -> f64 {
    let real: BTreeSet<_> = fixture.functions().iter().map(|symbol| symbol.address).collect();
    let stubs: BTreeSet<_> = ours.iter().filter(|it| it.1 && !real.contains(&it.0)).map(|it| it.0).collect();
    fixture.score(found.into_iter().filter(|entry| !stubs.contains(entry))).f1()
}

fn mean(scores: impl Iterator<Item = Option<f64>>) -> String {
    match scores.collect::<Option<Vec<_>>>().filter(|scores| !scores.is_empty()) {
        Some(scores) => format!("{:.2}", scores.iter().sum::<f64>() / scores.len() as f64),
        None => "not run".into(),
    }
}

pub fn discovery() {
    let columns = ["Platform", "Builds", "Mean", "Lowest", "Shared: reswarm", "angr", "kuna"];
    heading("Function entries: F1 against the symbols", &columns);
    for (platform, target) in PLATFORMS {
        let builds = builds(platform, *target);
        let scored = builds.iter().map(|build| {
            let entries = our_entries(&build.fixture.stripped);
            (build, f1(&build.fixture, &entries, entries.iter().map(|it| it.0)), entries)
        });
        let scored: Vec<_> = scored.collect();
        let Some((worst, lowest, _)) = scored.iter().min_by(|a, b| a.1.total_cmp(&b.1)) else { continue };
        let shared = || scored.iter().filter(|it| it.0.is_shared);
        let of_peer =
            |entries: fn(&Path) -> Option<Vec<u64>>| {
                mean(shared().map(|(build, _, ours)| {
                    Some(f1(&build.fixture, ours, entries(&build.fixture.stripped)?))
                }))
            };
        row([
            (*platform).to_owned(),
            scored.len().to_string(),
            mean(scored.iter().map(|it| Some(it.1))),
            format!("{lowest:.2} ({})", worst.label),
            mean(shared().map(|it| Some(it.1))),
            of_peer(|file| Some(once(&mut tools::angr(file))?.printed.lines().filter_map(address).collect())),
            of_peer(|file| {
                let run = once(&mut peer("kuna", "functions", file, &["--json"]))?;
                Some(tools::list(&run, "functions").iter().filter_map(|it| it["address"].as_u64()).collect())
            }),
        ]);
    }
}

pub fn decompilation() {
    heading("Functions that decompile whole", &["Platform", "Functions", "Whole", "Lowest", "Interpreters"]);
    for (platform, target) in PLATFORMS {
        let (mut total, mut whole, mut interpreters, mut shares) = (0, 0, Vec::new(), Vec::new());
        for Build { label, fixture, .. } in builds(platform, *target) {
            let run = Reswarm::cold("decompile", &fixture.stripped, &["--all", "--json"]);
            let printed = run.expect("reswarm decompiles it").printed;
            let results = printed.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
            let good: BTreeSet<_> =
                results.filter(tools::is_whole).filter_map(|it| address(it["address"].as_str()?)).collect();
            // A function that was not even found counts as a failure too.
            let mut symbols = fixture.functions();
            symbols.retain(|symbol| !symbol.name.contains(".cold"));
            let is_interpreter = |name: &str| ["luaV_execute", "sqlite3VdbeExec"].contains(&name);
            interpreters.extend(
                symbols.iter().filter(|it| is_interpreter(&it.name)).map(|it| good.contains(&it.address)),
            );
            let all: BTreeSet<_> = symbols.iter().map(|symbol| symbol.address).collect();
            let count = all.intersection(&good).count();
            (total, whole) = (total + all.len(), whole + count);
            shares.push((100.0 * count as f64 / all.len() as f64, label));
        }
        let Some((lowest, label)) = shares.iter().min_by(|a, b| a.0.total_cmp(&b.0)) else { continue };
        row([
            (*platform).to_owned(),
            total.to_string(),
            format!("{:.2}%", 100.0 * whole as f64 / total as f64),
            format!("{lowest:.2}% ({label})"),
            format!("{} of {}", interpreters.iter().filter(|it| **it).count(), interpreters.len()),
        ]);
    }
}

/// `f1` is given what has been found.
fn processor_row(name: &str, file: &Path, real: &[Symbol], f1: impl Fn(&[(u64, bool)]) -> f64) {
    let real = BTreeSet::from_iter(real.iter().map(|it| it.address));
    let is_real = |it: &Value| it["address"].as_str().and_then(address).is_some_and(|it| real.contains(&it));
    let run = |command| Reswarm::cold(command, file, &["--all", "--json"]).expect("reswarm opens it");
    let lines = |command| {
        let printed: String = run(command).printed;
        Vec::from_iter(printed.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok()))
    };
    let (results, checked) = (lines("decompile"), lines("check"));
    let status = |wanted: &str| checked.iter().filter(|it| is_real(it) && it["status"] == wanted).count();
    row([
        name.to_owned(),
        real.len().to_string(),
        format!("{:.1}", f1(&our_entries(file))),
        crate::share(results.iter().filter(|it| is_real(it) && tools::is_whole(it)).count(), real.len()),
        crate::share(status("agrees"), real.len()),
        crate::share(status("differs"), real.len()),
    ]);
}

pub fn more_processors() {
    let columns = ["Processor", "Functions", "F1", "Whole", "`check` agrees", "Differs"];
    for subject in crate::subjects(&[Subject::Zlib, Subject::Bzip2]) {
        heading(&format!("More processors, on stripped {}", subject.name()), &columns);
        for (name, _, target, flags) in
            MORE_PROCESSORS.iter().filter(|it| crate::is_chosen(&format!("{} {}", it.0, subject.name())))
        {
            let fixture = build_for(subject, *target, flags);
            let score = |ours: &[(u64, bool)]| f1(&fixture, ours, ours.iter().map(|it| it.0));
            processor_row(name, &fixture.stripped, &fixture.functions(), score);
        }
    }
    heading("Small processors, on controller.c", &columns);
    for arch in SMALL_PROCESSORS.iter().filter(|it| crate::is_chosen(it)) {
        let controller = Controller::build(arch);
        let score =
            |ours: &[(u64, bool)]| controller.score(ours.iter().filter(|it| !it.1).map(|it| it.0)).f1();
        processor_row(arch, &controller.file, &controller.functions, score);
    }
}
