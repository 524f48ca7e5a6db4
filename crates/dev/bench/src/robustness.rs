//! What damaged files do.

use std::fs::{self, File};
use std::time::{Duration, Instant};

use fixtures::Original;
use serde_json::Value;

use crate::measure::watch;
use crate::tools::Reswarm;
use crate::{heading, is_chosen, row};

const BATCHES: u64 = 20;
const BATCH: u64 = 50;
const WORKER_MEMORY_MB: &str = "512";

#[derive(Default)]
struct Tally {
    opened: usize,
    refused: usize,
    /// With a description of each.
    failed: Vec<String>,
    /// Files that got no answer, because the command itself died.
    lost: usize,
    slowest_batch: f64,
    peak: f64,
}

pub fn mutation() {
    let columns = [
        "Format",
        "Opened",
        "Refused",
        "Worker failed or was late",
        "Parent crashed",
        "Slowest 50",
        "Peak memory",
    ];
    heading(&format!("Mutated files, with {WORKER_MEMORY_MB} MB for each worker"), &columns);
    let scratch = tempfile::tempdir().expect("there is a folder for temporary files");
    let originals = fixtures::originals(scratch.path()).into_iter().filter(|it| is_chosen(it.name));
    for pair in Vec::from_iter(originals).chunks(2) {
        let tallies = std::thread::scope(|scope| {
            let running: Vec<_> = pair.iter().map(|original| scope.spawn(|| damage(original))).collect();
            running.into_iter().map(|it| it.join().expect("the run has ended")).collect::<Vec<_>>()
        });
        for (original, tally) in pair.iter().zip(tallies) {
            tally.failed.iter().for_each(|failure| eprintln!("{}, {failure}", original.name));
            let counts =
                [tally.opened, tally.refused, tally.failed.len(), tally.lost].map(|count| count.to_string());
            let costs = [format!("{:.1} s", tally.slowest_batch), format!("{:.0} MB", tally.peak)];
            row([original.name.to_owned()].into_iter().chain(counts).chain(costs));
        }
    }
}

fn damage(original: &Original) -> Tally {
    let mut tally = Tally::default();
    for first in (0..BATCHES).map(|batch| batch * BATCH) {
        let (folder, store) =
            (tempfile::tempdir().expect("there is a folder for temporary files"), Reswarm::new());
        let write = |seed: u64| {
            let path = folder.path().join(seed.to_string());
            fs::write(&path, fixtures::mutate(&original.bytes, seed))
                .map(|()| path)
                .expect("the folder is writable")
        };
        let (mutants, printed): (Vec<_>, _) =
            ((first..first + BATCH).map(write).collect(), folder.path().join("printed"));
        let mut command = store.command("analyze", &mutants[0], &[]);
        command.args(&mutants[1..]).args(original.arguments).args([
            "--json",
            "--worker-memory-mb",
            WORKER_MEMORY_MB,
        ]);
        let start = Instant::now();
        let output = File::create(&printed).expect("the folder is writable");
        let (_, peak) = watch(command.stdout(output), Duration::from_millis(20)).expect("reswarm starts");
        (tally.slowest_batch, tally.peak) =
            (tally.slowest_batch.max(start.elapsed().as_secs_f64()), tally.peak.max(peak));

        let printed = fs::read_to_string(printed).unwrap_or_default();
        let results: Vec<Value> =
            printed.lines().filter_map(|line| serde_json::from_str(line).ok()).collect();
        tally.lost += mutants.len() - results.len();
        for (result, seed) in results.iter().zip(first..) {
            match result["error"]["code"].as_str() {
                None => tally.opened += 1,
                Some("unsupported_file" | "invalid_argument") => tally.refused += 1,
                Some(_) => {
                    let kept = fixtures::target_folder()
                        .join(format!("tmp/{}-{seed}", original.name.replace(' ', "-")));
                    fs::create_dir_all(fixtures::target_folder().join("tmp"))
                        .and_then(|()| fs::copy(&mutants[(seed - first) as usize], &kept))
                        .ok();
                    tally.failed.push(format!("{}: {}", kept.display(), result["error"]["message"]));
                }
            }
        }
    }
    tally
}
