//! How fast files open and decompile.

use std::path::Path;

use fixtures::{Subject, Target};
use serde_json::{Value, json};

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
    for file in [&lua, Path::new("/usr/bin/python3"), Path::new("/usr/bin/gdb"), &llvm] {
        let size = file.metadata().expect("scripts/setup installs it").len() as f64 / 1e6;
        let name = format!("{} ({size:.1} MB)", file.file_name().unwrap_or_default().display());
        // The slow peers would take hours on the largest file.
        let (runs, is_small) = (if size > 50.0 { 1 } else { RUNS }, size < 1.0);
        // The two take turns, so that both meet the same load on the machine.
        let mut theirs = Vec::new();
        let ours = median(runs, || {
            theirs.push(crate::measure::discarding(&mut peer("objdump", "-d", file, &[])));
            Reswarm::cold("info", file, &[])
        });
        let ours = ours.expect("reswarm opens the file");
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
        show("reswarm, 1 job", median(runs, || Reswarm::cold("info", file, &["--jobs", "1"])).as_ref(), None);
        show("objdump -d", median(runs, || theirs.pop()?).as_ref(), None);
        if size < 50.0 {
            show("kuna", once(&mut peer("kuna", "functions", file, &["--json"])).as_ref(), None);
        }
        if is_small {
            show("angr", once(&mut tools::angr(file)).as_ref(), None);
        }
    }
}

fn bytes_under(path: &Path) -> u64 {
    let inner = std::fs::read_dir(path).map(|all| all.flatten().map(|it| bytes_under(&it.path())).sum());
    inner.unwrap_or_else(|_| path.metadata().map_or(0, |it| it.len()))
}

/// Each change is to a function of its own, and is made on top of the earlier ones.
pub fn revision() {
    let columns =
        ["After", "The change", "First `decompile`", "Times one with no change", "The cache grows by"];
    heading("Corrections and patches of libLLVM", &columns);
    let (reswarm, llvm) = (Reswarm::new(), fixtures::libllvm());
    let run =
        |name, rest: &[&str]| once(&mut reswarm.command(name, &llvm, rest)).expect("the command succeeds");
    let functions = tools::list(&run("functions", &["--json", "--filter", "/^LLVMBuild/"]), "items");
    let mut entries =
        functions.iter().filter(|it| it["kind"] == "code").filter_map(|it| it["address"].as_str());
    let correct = |entry: &str, action: &str, value: &str| {
        let edits =
            json!({ "binary": llvm, "edits": [{ "action": action, "target": entry, "value": value }] });
        once(&mut reswarm.command("call", Path::new("annotate"), &[&edits.to_string()]))
            .expect("it is corrected")
    };
    type Change<'c> = &'c dyn Fn(&str) -> Run;
    let changes: [(&str, Change); 5] = [
        ("No change", &|_| Run { seconds: 0.0, printed: String::new() }),
        ("`returns no`", &|entry| correct(entry, "returns", "no")),
        ("`function_size`", &|entry| correct(entry, "function_size", "8")),
        ("`data`", &|entry| correct(&format!("{entry}+8"), "data", "4")),
        ("A patch of one byte", &|entry| run("patch", &[entry, "bytes", "c3", "--apply"])),
    ];
    // The first function also pays for inferring types.
    run("decompile", &["LLVMContextCreate"]);
    let mut unchanged = None;
    for (name, change) in changes {
        let (mut changing, before) = (Vec::new(), bytes_under(&reswarm.cache()));
        let first = median(RUNS, || {
            let entry = entries.next()?;
            changing.push(change(entry));
            Some(run("decompile", &[entry]))
        });
        let first = first.expect("there are enough functions");
        let grown = bytes_under(&reswarm.cache()).saturating_sub(before) / RUNS as u64;
        let change = median(RUNS, || changing.pop()).map_or(0.0, |it| it.seconds);
        let times = compared(Some(&first), unchanged.get_or_insert(first.clone()));
        row([name.into(), format!("{change:.2} s")]
            .into_iter()
            .chain(times)
            .chain([format!("{} kB", grown / 1000)]));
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
