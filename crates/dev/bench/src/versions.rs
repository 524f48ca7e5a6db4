//! How well functions are matched between versions, and fitting the model that matches them.

use std::collections::HashMap;
use std::time::Instant;

use fixtures::{Fixture, Subject, Target};
use program::{Address, OpenOptions};

use crate::tools::{Reswarm, list};
use crate::{heading, row};

type Build = (Subject, Target, &'static str);

const fn gcc(subject: Subject) -> Build {
    (subject, Target::Gcc, "-O2")
}

const fn clang(subject: Subject) -> Build {
    (subject, Target::Clang, "-O2")
}

const ARM64: Target = Target::Cross("aarch64-linux-gnu");

const MEASURED: &[(&str, Build, Build)] = &[
    ("Lua 5.3 and 5.4", gcc(Subject::OtherLua("5.3")), gcc(Subject::Lua)),
    ("Lua 5.4 and 5.5", gcc(Subject::Lua), gcc(Subject::OtherLua("5.5"))),
    ("SQLite 3.53 and 3.55", gcc(Subject::OlderSqlite), gcc(Subject::Sqlite)),
    ("Lua 5.3 and 5.4, AArch64", (Subject::OtherLua("5.3"), ARM64, "-O2"), (Subject::Lua, ARM64, "-O2")),
    ("Lua 5.4, gcc and clang", gcc(Subject::Lua), clang(Subject::Lua)),
    ("SQLite, gcc and clang", gcc(Subject::Sqlite), clang(Subject::Sqlite)),
];

/// None of these pairs is measured.
const FITTED: &[(Build, Build)] = &[
    (gcc(Subject::OtherLua("5.1")), gcc(Subject::OtherLua("5.2"))),
    (gcc(Subject::OtherLua("5.2")), gcc(Subject::OtherLua("5.3"))),
    (gcc(Subject::OtherLua("5.1")), gcc(Subject::OtherLua("5.3"))),
    (clang(Subject::OtherLua("5.2")), clang(Subject::OtherLua("5.3"))),
    (gcc(Subject::OtherLua("5.2")), clang(Subject::OtherLua("5.2"))),
    (gcc(Subject::Zlib), clang(Subject::Zlib)),
];

fn build((subject, target, flags): Build) -> Fixture {
    fixtures::build(subject, target, flags)
}

pub fn matching() {
    heading(
        "Matching functions",
        &["Builds", "In both", "Precision", "Recall", "Recall at 0.9", "Same name", "Time"],
    );
    for (label, old, new) in MEASURED {
        let (old, new) = (build(*old), build(*new));
        let (other, start) = (new.stripped.to_string_lossy(), Instant::now());
        let printed =
            Reswarm::cold("match", &old.stripped, &[&other, "--json"]).expect("reswarm matches them");
        let (seconds, items) = (start.elapsed().as_secs_f64(), list(&printed, "items"));
        let [all, sure] = [0.0, 0.9].map(|threshold| old.score_matches(&new, &items, threshold));
        let figures = [all.precision, all.recall, sure.recall, all.same_name].map(|it| format!("{it:.3}"));
        row([(*label).to_owned(), all.in_both.to_string()]
            .into_iter()
            .chain(figures)
            .chain([format!("{seconds:.1} s")]));
    }
}

/// Prints what belongs in `crates/host/diff/src/weights.txt`.
pub fn fit() {
    let ((engine, _store), mut examples) = (crate::tools::engine(), Vec::new());
    for (old, new) in FITTED {
        let (old, new) = (build(*old), build(*new));
        let truth: HashMap<_, _> =
            old.shared_with(&new).into_iter().map(|(a, b)| (Address(a), Address(b))).collect();
        let [old, new] = [old, new].map(|it| {
            engine.open(&it.stripped, &OpenOptions::default()).and_then(|it| it.view()).expect("it opens")
        });
        examples.extend(diff::matching_examples(&old, &new, &truth).expect("its functions can be surveyed"));
    }
    println!("{:.2?}", conditional_logit(&examples));
}

/// The weights that make the true choices likeliest, by Newton's method on one weight at a time, with a
/// penalty on large weights.
fn conditional_logit<const N: usize>(examples: &[(Vec<[f32; N]>, Option<usize>)]) -> [f64; N] {
    const PENALTY: f64 = 2.0;
    const SWEEPS: usize = 150;
    let mut weights = [0.0; N];
    let mut odds = Vec::from_iter(examples.iter().map(|it| vec![1.0_f64; it.0.len()]));
    for index in (0..N).cycle().take(N * SWEEPS) {
        let (mut slope, mut curve) = (PENALTY * weights[index], PENALTY);
        for ((candidates, partner), odds) in examples.iter().zip(&odds) {
            let total = 1.0 + odds.iter().sum::<f64>();
            let mean = |power| {
                candidates
                    .iter()
                    .zip(odds)
                    .map(|(it, odds)| f64::from(it[index]).powi(power) * odds)
                    .sum::<f64>()
                    / total
            };
            slope += mean(1) - partner.map_or(0.0, |it| candidates[it][index].into());
            curve += mean(2) - mean(1).powi(2);
        }
        let step = (-slope / curve).clamp(-1.0, 1.0);
        weights[index] += step;
        for (measures, odds) in examples.iter().flat_map(|it| &it.0).zip(odds.iter_mut().flatten()) {
            *odds *= (step * f64::from(measures[index])).exp();
        }
    }
    weights
}
