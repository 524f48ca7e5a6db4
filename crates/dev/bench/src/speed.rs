//! How fast files open and decompile.

use std::path::Path;

use fixtures::{Subject, Target};
use serde_json::Value;

use crate::measure::{Run, median, once, peak_memory};
use crate::tools::{self, Reswarm, peer};
use crate::{heading, row};

const RUNS: usize = 5;
/// Seconds for each function, for everyone.
const DEADLINE: &str = "10";
const ABSENT: &str = "not run";

/// A time, and how many times ours it is.
fn compared(run: Option<&Run>, ours: &Run) -> [String; 2] {
    match run {
        Some(run) => [format!("{:.2} s", run.seconds), format!("{:.2}", run.seconds / ours.seconds)],
        None => [ABSENT.into(), String::new()],
    }
}

fn megabytes(peak: Option<f64>) -> String {
    peak.map(|peak| format!("{peak:.0} MB")).unwrap_or_default()
}

pub fn open() {
    heading("Opening a file", &["File", "Tool", "Time", "Times ours", "Peak memory"]);
    let lua = fixtures::build(Subject::Lua, Target::Gcc, "-O2").stripped;
    let llvm = fixtures::libllvm();
    for file in [&lua, Path::new("/usr/bin/gdb"), &llvm] {
        let size = file.metadata().expect("scripts/setup installs it").len() as f64 / 1e6;
        let name = format!("{} ({size:.1} MB)", file.file_name().unwrap_or_default().display());
        // The slow peers would take hours on the largest file.
        let (runs, is_small) = (if size > 50.0 { 1 } else { RUNS }, size < 1.0);
        let ours = median(runs, || Reswarm::cold("info", file, &[])).expect("reswarm opens the file");
        let show = |tool: &str, run: Option<&Run>, peak| {
            row([name.clone(), tool.into()].into_iter().chain(compared(run, &ours)).chain([megabytes(peak)]))
        };

        let warm = Reswarm::new();
        show("reswarm", Some(&ours), peak_memory(&mut warm.command("info", file, &[])));
        show(
            "reswarm, second open",
            median(runs, || once(&mut warm.command("info", file, &[]))).as_ref(),
            None,
        );
        show(
            "objdump -d",
            median(runs, || crate::measure::discarding(&mut peer("objdump", "-d", file, &[]))).as_ref(),
            None,
        );
        if size < 50.0 {
            show("kuna", once(&mut peer("kuna", "functions", file, &["--json"])).as_ref(), None);
        }
        if is_small {
            show("angr", once(&mut tools::angr(file)).as_ref(), None);
        }
    }
}

pub fn first_function() {
    heading("The first function, from a cold start", &["Function", "Tool", "Time", "Times ours"]);
    let lua = fixtures::build(Subject::Lua, Target::Gcc, "-O2");
    for name in ["main", "luaH_resize"] {
        let target = format!("{:#x}", lua.address_of(name));
        let ours = median(RUNS, || Reswarm::cold("decompile", &lua.stripped, &[&target]))
            .expect("reswarm decompiles it");
        let kuna = median(RUNS, || once(&mut peer("kuna", "decompile", &lua.stripped, &[&target, "--addr"])));
        for (tool, run) in [("reswarm", Some(&ours)), ("kuna", kuna.as_ref())] {
            row([format!("Lua's `{name}`"), tool.into()].into_iter().chain(compared(run, &ours)));
        }
    }
}

pub fn whole_program() {
    heading(
        &format!("A whole program, with {DEADLINE} s for each function"),
        &["Program", "Tool", "Time", "Times ours", "Succeed"],
    );
    let share =
        |good: usize, all: usize| format!("{good} of {all} ({:.2}%)", 100.0 * good as f64 / all as f64);
    for subject in [Subject::Lua, Subject::Sqlite] {
        let file = fixtures::build(subject, Target::Gcc, "-O2").stripped;
        let with_jobs = |jobs| {
            Reswarm::cold("decompile", &file, &["--all", "--json", "--timeout", DEADLINE, "--jobs", jobs])
        };
        let (ours, alone) = (with_jobs("2").expect("reswarm decompiles it"), with_jobs("1"));
        let kuna = once(&mut peer("kuna", "decompile-all", &file, &["--json", "--max-fn-seconds", DEADLINE]));

        let our_share = |run: &Run| {
            let results: Vec<Value> =
                run.printed.lines().filter_map(|line| serde_json::from_str(line).ok()).collect();
            share(results.iter().filter(|result| tools::is_whole(result)).count(), results.len())
        };
        let kuna_share = |run: &Run| {
            let results = tools::list(run, "functions");
            share(results.iter().filter(|result| result["error"].is_null()).count(), results.len())
        };
        let rows = [
            ("reswarm, 2 jobs", Some(&ours), Some(our_share(&ours))),
            ("reswarm, 1 job", alone.as_ref(), alone.as_ref().map(our_share)),
            ("kuna", kuna.as_ref(), kuna.as_ref().map(kuna_share)),
        ];
        for (tool, run, share) in rows {
            row([subject.name().into(), tool.into()]
                .into_iter()
                .chain(compared(run, &ours))
                .chain([share.unwrap_or_default()]));
        }
    }
}
