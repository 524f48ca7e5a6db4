//! The triage pipeline: beside FLOSS on the look-alikes, and on harmless programs.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};
use std::process::Command;

use fixtures::lookalikes::{self, Packing};
use serde_json::Value;

use crate::tools::{Reswarm, list};
use crate::{heading, is_chosen, measure, row};

const PROGRAMS: usize = 500;
const MODULES: usize = 50;

/// FLOSS reads only PE files, and unpacks nothing.
pub fn against_floss() {
    let columns = [
        "Look-alike",
        "Planted: ours",
        "FLOSS's",
        "Of all FLOSS's: ours",
        "Time",
        "FLOSS's",
        "Ratio",
        "Memory",
        "FLOSS's",
        "Ratio",
    ];
    heading("Hidden strings, beside FLOSS", &columns);
    for lookalike in lookalikes::ALL.into_iter().filter(|it| it.0.is_windows() && it.2 == Packing::Plain) {
        let (file, label) = (
            lookalike.plain(),
            format!("{} {}", if lookalike.0 == lookalikes::MINGW32 { "PE32" } else { "PE32+" }, lookalike.1),
        );
        let floss = || {
            let mut command = Command::new(fixtures::target_folder().join("floss/bin/floss"));
            command.args(["-q", "-j"]).arg(&file);
            command
        };
        let Some(theirs) =
            is_chosen(&label).then(|| measure::median(3, || measure::once(&mut floss()))).flatten()
        else {
            row([label, "not run".into()]);
            continue;
        };
        let ours =
            measure::median(9, || Reswarm::cold("analyze", &file, &["--json"])).expect("reswarm succeeds");
        let printed: Value = serde_json::from_str(&theirs.printed).expect("FLOSS prints JSON");
        let kinds = ["stack_strings", "tight_strings", "decoded_strings"]
            .map(|kind| printed["strings"][kind].as_array());
        let found =
            BTreeSet::from_iter(kinds.into_iter().flatten().flatten().filter_map(|it| it["string"].as_str()));
        let findings = list(&ours, "findings");
        let values = Vec::from_iter(findings.iter().filter_map(|it| it["value"].as_str()));
        let has = |text: &&&str| values.iter().any(|it| it.contains(**text));
        found.iter().filter(|it| !has(it)).for_each(|it| eprintln!("{label}: only FLOSS has {it:?}"));
        let planted = lookalike.planted().hidden;
        let memory = [
            measure::peak_memory(&mut Reswarm::new().command("analyze", &file, &["--json"])),
            measure::peak_memory(&mut floss()),
        ];
        let [our_memory, their_memory] = memory.map(|it| it.expect("it has run before"));
        row([
            label,
            format!("{} of {}", planted.iter().filter(has).count(), planted.len()),
            planted.iter().filter(|text| found.iter().any(|it| it.contains(*text))).count().to_string(),
            format!("{} of {}", found.iter().filter(has).count(), found.len()),
            format!("{:.2} s", ours.seconds),
            format!("{:.1} s", theirs.seconds),
            format!("{:.0}", theirs.seconds / ours.seconds),
            format!("{our_memory:.0} MB"),
            format!("{their_memory:.0} MB"),
            format!("{:.2}", our_memory / their_memory),
        ]);
    }
}

/// The regular files that start with `magic`, at any depth.
pub fn files(folder: &Path, magic: &[u8]) -> Vec<PathBuf> {
    let starts = |path: &Path| {
        let mut start = vec![0; magic.len()];
        File::open(path).and_then(|mut it| it.read_exact(&mut start)).is_ok() && start == magic
    };
    let entry = |entry: fs::DirEntry| match entry.file_type() {
        Ok(kind) if kind.is_dir() => files(&entry.path(), magic),
        kind => {
            Vec::from_iter(Some(entry.path()).filter(|it| kind.is_ok_and(|it| it.is_file()) && starts(it)))
        }
    };
    fs::read_dir(folder).into_iter().flatten().flatten().flat_map(entry).collect()
}

/// Evenly spread, in the order of their paths.
pub fn some(mut all: Vec<PathBuf>, count: usize) -> Vec<PathBuf> {
    all.sort();
    (0..count.min(all.len())).map(|index| all[index * all.len() / count.min(all.len())].clone()).collect()
}

pub fn system_programs() -> Vec<PathBuf> {
    ["/usr/bin", "/usr/sbin"].into_iter().flat_map(|it| files(Path::new(it), b"\x7fELF")).collect()
}

pub fn benign() {
    heading(
        "Harmless programs",
        &["Files", "Count", "Nothing found", "Suspicious", "Undetermined", "Malicious", "Time"],
    );
    let mut modules = files(&fixtures::target_folder().join("wheels/corpus"), b"MZ");
    modules.retain(|it| it.extension().is_some_and(|it| it == "pyd"));
    // Mono's folder has links into its cache of assemblies.
    let libraries = fs::read_dir("/usr/lib/mono/4.5").into_iter().flatten().flatten().map(|it| it.path());
    let libraries = libraries.filter(|it| it.extension().is_some_and(|it| it == "dll")).collect();
    for (label, all) in [
        ("Debian programs", some(system_programs(), PROGRAMS)),
        ("Windows modules", some(modules, MODULES)),
        ("Mono's class libraries", some(libraries, PROGRAMS)),
        ("Debian jars", some(files(Path::new("/usr/share/java"), b"PK"), MODULES)),
    ] {
        let run = all.split_first().filter(|_| is_chosen(label)).and_then(|(first, rest)| {
            measure::once(Reswarm::new().command("analyze", first, &["--json"]).args(rest))
        });
        let Some(run) = run else {
            row([label.into(), "not run".into()]);
            continue;
        };
        let verdict = |(line, file): (&str, &PathBuf)| {
            let verdict = serde_json::from_str::<Value>(line).expect("it prints JSON")["verdict"].take();
            (verdict["classification"] != "nothing_found")
                .then(|| eprintln!("{}: {}", file.display(), verdict["rationale"]));
            verdict["classification"].clone()
        };
        let verdicts = Vec::from_iter(run.printed.lines().zip(&all).map(verdict));
        let counts = ["nothing_found", "suspicious", "undetermined", "malicious"]
            .map(|name| verdicts.iter().filter(|it| *it == name).count().to_string());
        row([label.into(), all.len().to_string()]
            .into_iter()
            .chain(counts)
            .chain([format!("{:.0} s", run.seconds)]));
    }
}

/// Files that no rule and no filter was written for. It prints a hundred of their indicators, to be judged by reading.
pub fn unseen() {
    const SAMPLED: usize = 100;
    heading(
        "Harmless files that are kept for measuring",
        &["Files", "Count", "Nothing found", "Malicious", "Hidden strings", "Indicators", "Verified"],
    );
    let target = fixtures::target_folder();
    let wheels = |platform: &str, magic: &[u8]| files(&target.join("wheels/held").join(platform), magic);
    let tools = fixtures::run(Command::new("go").args(["env", "GOTOOLDIR"]));
    let mut go = files(Path::new(tools.trim()), b"\x7fELF");
    go.retain(|it| it.metadata().is_ok_and(|it| it.len() < 6 << 20));
    let mut alone = files(&target.join("debian/static"), b"\x7fELF");
    let is_static =
        |file: &PathBuf| !fixtures::run(Command::new("readelf").arg("-lW").arg(file)).contains("DYNAMIC");
    alone.retain(is_static);
    let mut all = vec![
        ("PE", wheels("win_amd64", b"MZ")),
        (
            "Mach-O",
            [b"\xcf\xfa\xed\xfe", b"\xca\xfe\xba\xbe"]
                .into_iter()
                .flat_map(|it| wheels("macosx_11_0_arm64", it))
                .collect(),
        ),
        ("ELF, from wheels", wheels("manylinux2014_x86_64", b"\x7fELF")),
        ("ELF, Go's tools", some(go, 10)),
        ("ELF, static", alone),
    ];
    let others = 150_usize.saturating_sub(all.iter().map(|it| it.1.len()).sum());
    all.push((
        "ELF, helpers of the system",
        some(
            [
                "/usr/libexec",
                "/usr/lib/apt",
                "/usr/lib/x86_64-linux-gnu/security",
                "/usr/lib/x86_64-linux-gnu/perl-base",
            ]
            .iter()
            .flat_map(|it| files(Path::new(it), b"\x7fELF"))
            .filter(|it| it.metadata().is_ok_and(|it| it.len() < 2 << 20))
            .collect(),
            others,
        ),
    ));
    let mut indicators = Vec::new();
    for (label, all) in all.into_iter().filter(|it| is_chosen(it.0)) {
        let mut counts = [0; 6];
        for file in all {
            let (reswarm, folder) =
                (Reswarm::new(), tempfile::tempdir().expect("there is a folder for temporary files"));
            let run = measure::once(reswarm.command("analyze", &file, &["--json", "-o"]).arg(folder.path()));
            let report: Value = run.and_then(|it| serde_json::from_str(&it.printed).ok()).unwrap_or_default();
            let is_verified =
                measure::once(reswarm.command("verify", &folder.path().join("report.json"), &[]).arg(&file))
                    .is_some();
            let of = |kinds: &[&str]| {
                let all = report["findings"]
                    .as_array()
                    .into_iter()
                    .flatten()
                    .filter(|it| kinds.iter().any(|kind| it["kind"] == *kind));
                Vec::from_iter(all.map(|it| {
                    format!("{}: {} {} ({})", file.display(), it["kind"], it["value"], it["claim"])
                }))
            };
            let (verdict, hidden, found) = (
                &report["verdict"]["classification"],
                of(&["hidden_string"]),
                of(&["network_ioc", "host_ioc"]),
            );
            (verdict != "nothing_found")
                .then(|| eprintln!("{}: {verdict} {}", file.display(), report["verdict"]["rationale"]));
            hidden.iter().for_each(|it| eprintln!("{it}"));
            let own = [
                1,
                (verdict == "nothing_found").into(),
                (verdict == "malicious").into(),
                hidden.len(),
                found.len(),
                is_verified.into(),
            ];
            counts.iter_mut().zip(own).for_each(|(all, it)| *all += it);
            indicators.extend(found);
        }
        row([label.to_owned()].into_iter().chain(counts.map(|it| it.to_string())));
    }
    (0..SAMPLED.min(indicators.len()))
        .for_each(|it| eprintln!("{}", indicators[it * indicators.len() / SAMPLED.min(indicators.len())]));
}
