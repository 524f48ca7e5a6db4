//! Prints our figures beside our peers', as Markdown. `scripts/bench` runs it, and
//! `docs/benchmarks.md` explains the method. A peer that is not installed is "not run".

mod capa;
mod emulation;
mod fleet;
mod handlers;
mod imports;
mod libraries;
mod managed;
mod measure;
mod reading;
mod recovery;
mod rightness;
mod robustness;
mod saved;
mod serving;
mod speed;
mod swarm;
mod tools;
mod triage;
mod versions;

use std::process::ExitCode;

const PARTS: &[(&str, fn())] = &[
    ("open", speed::open),
    ("revision", speed::revision),
    ("first", speed::first_function),
    ("all", speed::whole_program),
    ("discovery", recovery::discovery),
    ("decompilation", recovery::decompilation),
    ("processors", recovery::more_processors),
    ("swap", rightness::swap::measure),
    ("rebuild", rightness::rebuild::real_programs),
    ("csmith", rightness::rebuild::random_programs),
    ("instructions", rightness::instructions::measure),
    ("check", rightness::checking::measure),
    ("reading", reading::measure),
    ("libraries", libraries::measure),
    ("handlers", handlers::measure),
    ("saved", saved::compare),
    ("mutation", robustness::mutation),
    ("matching", versions::matching),
    ("import", imports::il2cpp),
    ("swarm", swarm::schedule),
    ("input", swarm::input),
    ("emulation", emulation::speed),
    ("floss", triage::against_floss),
    ("benign", triage::benign),
    ("unseen", triage::unseen),
    ("capa", capa::measure),
    ("dex", managed::listing),
    ("server", serving::latency),
    ("soak", serving::soak),
    ("fleet", fleet::throughput),
    ("outage", fleet::outage),
];

fn main() -> ExitCode {
    let chosen: Vec<_> = std::env::args().skip(1).collect();
    if chosen == ["fit"] {
        versions::fit();
        return ExitCode::SUCCESS;
    }
    if chosen == ["save"] {
        saved::save();
        return ExitCode::SUCCESS;
    }
    if let Some(unknown) = chosen.iter().find(|name| PARTS.iter().all(|(part, _)| part != name)) {
        let names: Vec<_> = PARTS.iter().map(|(name, _)| *name).collect();
        eprintln!("no part `{unknown}`; choose from {}", names.join(", "));
        return ExitCode::from(2);
    }
    PARTS
        .iter()
        .filter(|(name, _)| chosen.is_empty() || chosen.iter().any(|it| it == name))
        .for_each(|(_, run)| run());
    ExitCode::SUCCESS
}

fn heading(title: &str, columns: &[&str]) {
    println!("\n## {title}\n");
    row(columns.iter().map(|column| (*column).to_owned()));
    row(columns.iter().map(|_| "---".to_owned()));
}

fn row(cells: impl IntoIterator<Item = String>) {
    println!("| {} |", Vec::from_iter(cells).join(" | "));
}

fn share(part: usize, whole: usize) -> String {
    format!("{:.1}%", 100.0 * part as f64 / whole.max(1) as f64)
}

/// `BENCH_ONLY` keeps the rows whose label has each of its phrases, which have commas between them.
fn is_chosen(label: &str) -> bool {
    std::env::var("BENCH_ONLY").unwrap_or_default().split(',').all(|phrase| label.contains(phrase.trim()))
}

/// `BENCH_PROGRAMS` names folders of C files, with commas between them, to be measured in place of the usual programs.
fn subjects(usual: &[fixtures::Subject]) -> Vec<fixtures::Subject> {
    match std::env::var("BENCH_PROGRAMS") {
        Ok(folders) => folders.leak().split(',').map(fixtures::Subject::Folder).collect(),
        Err(_) => usual.to_vec(),
    }
}
