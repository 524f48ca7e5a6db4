//! capa's rules, as capa itself and `analyze` match them. They are in no package, so `CAPA_RULES` names their folder.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;

use crate::tools::Reswarm;
use crate::triage::{files, some};
use crate::{heading, is_chosen, measure, row, share};

/// capa takes minutes for a larger file.
const SIZES: std::ops::Range<u64> = 20_000..90_000;
/// The features were written while looking at these.
const TUNED: &str = "win32inet win32process pythonservice win32clipboard _psutil_windows _raw_aes _SHA1 hostname logger wall \
    getconf base32 gacutil certmgr xsd System.ServiceProcess";

fn chosen(mut all: Vec<PathBuf>, count: usize) -> Vec<PathBuf> {
    let is_tuned = |file: &Path| TUNED.split(' ').any(|it| file.file_stem().is_some_and(|stem| stem == it));
    all.retain(|it| it.metadata().is_ok_and(|it| SIZES.contains(&it.len())) && !is_tuned(it));
    some(all, count)
}

/// Without the rules that are only parts of others.
fn theirs(printed: &str) -> Option<BTreeSet<String>> {
    let result: Value = serde_json::from_str(printed).ok()?;
    let is_shown = |meta: &Value| {
        meta["lib"] != true && !meta["namespace"].as_str().unwrap_or_default().starts_with("internal/")
    };
    Some(
        result["rules"]
            .as_object()?
            .iter()
            .filter(|it| is_shown(&it.1["meta"]))
            .map(|it| it.0.clone())
            .collect(),
    )
}

/// Without those that only a recovered string or call gives, unless capa has them too.
fn ours(printed: &str, theirs: &BTreeSet<String>) -> Option<BTreeSet<String>> {
    let report: Value = serde_json::from_str(printed).ok()?;
    let own = report["findings"]
        .as_array()?
        .iter()
        .filter(|it| it["kind"] == "capability" && it["artifact"] == report["sample"]["sha256"]);
    Some(
        own.filter_map(|it| {
            it["claim"].as_str().filter(|name| it["recovered"] != true || theirs.contains(*name))
        })
        .map(Into::into)
        .collect(),
    )
}

pub fn measure() {
    heading(
        "capa's rules",
        &[
            "Files",
            "Count",
            "capa's",
            "Ours",
            "Of capa's, ours too",
            "Of ours, capa's too",
            "Time",
            "capa's",
            "Ratio",
        ],
    );
    let Ok(rules) = std::env::var("CAPA_RULES") else { return row(["not run: set CAPA_RULES".to_owned()]) };
    let target = fixtures::target_folder();
    let signatures = files(&target.join("floss/lib"), b"IDASGN");
    // capa's own release has FLARE's signatures, and its wheel does not.
    let folder = signatures.first().and_then(|it| it.parent()?.to_str()).expect("FLOSS has them");
    let (mut total, mut times) = ([0; 4], [0.0; 2]);
    let print = |label: &str, [count, theirs, ours, both]: [usize; 4], [own, peers]: [f64; 2]| {
        let cells = [count, theirs, ours]
            .map(|it| it.to_string())
            .into_iter()
            .chain([share(both, theirs), share(both, ours)]);
        row([label.into()].into_iter().chain(cells).chain([
            format!("{own:.1} s"),
            format!("{peers:.0} s"),
            format!("{:.0}", peers / own),
        ]));
    };
    for (label, all) in [
        ("PE", chosen(files(&target.join("wheels/corpus"), b"MZ"), 12)),
        ("ELF", chosen(files(Path::new("/usr/bin"), b"\x7fELF"), 10)),
        (".NET", chosen(files(Path::new("/usr/lib/mono/4.5"), b"MZ"), 8)),
    ] {
        let (mut counts, mut seconds) = ([0; 4], [0.0; 2]);
        for file in all.iter().filter(|_| is_chosen(label)) {
            let mut capa = Command::new(target.join("capa/bin/capa"));
            capa.args(["-q", "-j", "-r", &rules, "-s", folder]);
            let compare = || {
                let (peer, own) = (
                    measure::once(capa.arg(file))?,
                    Reswarm::cold("analyze", file, &["--json", "--rules", &rules])?,
                );
                let theirs = theirs(&peer.printed)?;
                Some((ours(&own.printed, &theirs)?, theirs, [own.seconds, peer.seconds]))
            };
            let Some((ours, theirs, took)) = { compare }() else {
                eprintln!("{} was not compared", file.display());
                continue;
            };
            (&theirs - &ours).iter().for_each(|it| eprintln!("{}: only capa has `{it}`", file.display()));
            (&ours - &theirs).iter().for_each(|it| eprintln!("{}: only we have `{it}`", file.display()));
            counts
                .iter_mut()
                .zip([1, theirs.len(), ours.len(), (&ours & &theirs).len()])
                .for_each(|(all, it)| *all += it);
            seconds.iter_mut().zip(took).for_each(|(all, it)| *all += it);
        }
        print(label, counts, seconds);
        total.iter_mut().zip(counts).for_each(|(all, it)| *all += it);
        times.iter_mut().zip(seconds).for_each(|(all, it)| *all += it);
    }
    print("All", total, times);
}
