//! Whole programs, built from their exports and run beside the originals.

use std::path::{Path, PathBuf};
use std::process::Command;

use fixtures::workloads::{self, outcome};
use fixtures::{Subject, Target, csmith};

use super::{CROSS, export, folder, in_parallel};
use crate::{heading, is_chosen, measure, row, share};

const SECONDS: u32 = 20;
/// Each with the arguments of its runs. It also reads a text.
const COREUTILS: [(&str, &[&str]); 20] = [
    ("base64", &["-w 50", "-d -i"]),
    ("cat", &["-", "-n -A -s"]),
    ("cksum", &["-", "-a bsd", "-a blake2b"]),
    ("cut", &["-c 3-9,20-", "-d , -f 2,4 -s"]),
    ("date", &["-u -d @1000000000", "-u -d 2020-02-28+3days +%A_%j_%V"]),
    ("expr", &["12 * 345 + 6 / 4", "abcdef : a.*\\(e.\\)"]),
    ("factor", &["600851475143 18446744073709551615 97"]),
    ("fold", &["-w 30 -s"]),
    ("head", &["-n 25", "-c -1000"]),
    ("ls", &["-l -n --time-style=+ /usr/share/common-licenses", "-R -C -F -v /usr/include/arpa"]),
    ("md5sum", &["-", "--tag"]),
    ("nl", &["-b a -n rz", "-b pif"]),
    ("od", &["-N 500 -t x2z -t f8 -t a"]),
    ("printf", &["%5d|%-8s|%.3f|%x|%b\\n 42 ab 2.5 255 a\\tb"]),
    ("seq", &["1 7 200", "-w 0.5 0.25 3"]),
    ("sort", &["-u", "-r -k 2,3 -f", "-n -s"]),
    ("tail", &["-n 30", "-c +50000"]),
    ("tr", &["a-z A-Z", "-c -s [:alnum:] _"]),
    ("uniq", &["-c", "-d -i -f 1"]),
    ("wc", &["-", "-l", "-m -L"]),
];

fn rebuilt(program: &Path, folder: &Path) -> Result<PathBuf, &'static str> {
    let project = folder.join("project");
    export(program, &project).ok_or("is not exported")?;
    measure::discarding(Command::new("make").arg("-C").arg(&project)).ok_or("does not build")?;
    Ok(project.join("program"))
}

fn judge(is_same: bool) -> Result<(), &'static str> {
    is_same.then_some(()).ok_or("differs")
}

pub fn real_programs() {
    heading("Programs rebuilt from their exports", &["Program", "Result"]);
    let subjects = [Subject::Lua, Subject::Minigzip, Subject::SqliteShell].into_iter();
    let builds = subjects
        .flat_map(|subject| ["-O0", "-O2"].map(|it| (format!("{} {it}", subject.name()), subject, it)));
    let results = in_parallel(builds.filter(|it| is_chosen(&it.0)).collect(), |(label, subject, level)| {
        let (original, folder) = (fixtures::build(subject, Target::Gcc, level).stripped, folder(&label));
        let run = |program: &Path| {
            workloads::outcomes(subject, &folder, &|| Target::Gcc.runner(program, &[], SECONDS))
        };
        [
            label,
            rebuilt(&original, &folder)
                .and_then(|it| judge(run(&it) == run(&original)))
                .err()
                .unwrap_or("passes")
                .into(),
        ]
    });
    results.into_iter().for_each(row);

    let chosen = Vec::from_iter(COREUTILS.into_iter().filter(|it| is_chosen(&format!("coreutils {}", it.0))));
    let results = in_parallel(chosen, |(name, runs)| {
        let (original, folder) = (Path::new("/usr/bin").join(name), folder(name));
        let run = |program: &Path, arguments: &str| {
            let mut command = Target::Gcc.runner(program, &["LC_ALL=C.UTF-8".into()], SECONDS);
            command.args(arguments.split(' '));
            outcome(command, &folder, &workloads::sample_text())
        };
        let runs = runs.iter().chain(&["--version", "--no-such-option"]);
        let result = rebuilt(&original, &folder)
            .and_then(|new| judge(runs.into_iter().all(|it| run(&new, it) == run(&original, it))));
        result.err().map(|why| format!("; {name} {why}"))
    });
    let failures = Vec::from_iter(results.iter().flatten().map(String::as_str));
    let passed = results.len() - failures.len();
    row(["Debian's coreutils".into(), format!("{passed} of {} pass{}", results.len(), failures.concat())]);
}

/// `BENCH_SEEDS` can give the first seed and the last, as `1-20`.
pub fn random_programs() {
    heading(
        "Csmith programs rebuilt from their exports",
        &["Processor", "Programs", "Same checksum", "Seeds that fail"],
    );
    let seeds = std::env::var("BENCH_SEEDS").ok().and_then(|it| {
        let (first, last) = it.split_once('-')?;
        Some(first.parse().ok()?..last.parse::<u32>().ok()? + 1)
    });
    let own = [("x86-64", 500, super::builds()[..6].iter().map(|it| (it.1, it.2)).collect())];
    let cross = CROSS.map(|(name, target)| (name, 100, vec![(target, "-O2")]));
    for (name, count, builds) in own.into_iter().chain(cross).filter(|it| is_chosen(&format!("{} ", it.0))) {
        let attempt = |seed: u32| {
            let (folder, (target, level)) =
                (folder(&format!("csmith {name} {seed}")), builds[seed as usize % builds.len()]);
            let result = csmith::build(seed, target, level, &folder).map(|(original, expected)| {
                let run = |new: &Path| outcome(target.runner(new, &[], SECONDS), &folder, b"");
                rebuilt(&original, &folder).and_then(|new| judge(run(&new) == expected))
            });
            if !matches!(result, Some(Err(_))) {
                std::fs::remove_dir_all(folder).ok();
            }
            Some(result?.err().map(|why| format!("{seed} {why}")))
        };
        // A program that does not end is replaced by the next seed's.
        let (mut results, mut next) = (Vec::new(), seeds.clone().unwrap_or(1000..1000 + count));
        while !next.is_empty() {
            results.extend(in_parallel(next.clone().collect(), attempt).into_iter().flatten());
            next = next.end..next.end + if seeds.is_some() { 0 } else { count - results.len() as u32 };
        }
        let failures = Vec::from_iter(results.iter().flatten().map(String::as_str));
        row([
            name.into(),
            results.len().to_string(),
            share(results.len() - failures.len(), results.len()),
            failures.join(", "),
        ]);
    }
}
