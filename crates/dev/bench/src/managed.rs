//! Listing a large DEX file, beside androguard.

use std::path::Path;
use std::process::Command;

use fixtures::managed::{automator, run_in};

use crate::measure::{self, Run};
use crate::tools::Reswarm;
use crate::{heading, row};

/// Ours is two commands, the first on an empty store. Both print every row.
pub fn listing() {
    let folder = tempfile::tempdir().expect("there is a folder for temporary files");
    run_in(folder.path(), "unzip -q", &[&automator("u2.jar"), Path::new("classes.dex")]);
    let file = folder.path().join("classes.dex");
    let androguard = || {
        let mut command = Command::new(fixtures::target_folder().join("androguard/bin/python"));
        command.arg(fixtures::root().join("scripts/androguard_list.py")).arg(&file);
        command
    };
    let both = || {
        let ours = Reswarm::new();
        let [methods, strings] =
            ["functions", "strings"].map(|it| measure::once(&mut ours.command(it, &file, &[])));
        methods
            .zip(strings)
            .map(|(a, b)| Run { seconds: a.seconds + b.seconds, printed: a.printed + &b.printed })
    };
    heading("Listing a DEX file's methods and strings", &["Tool", "Lines", "Time", "Ratio", "Memory"]);
    let ours = measure::median(9, both).expect("reswarm succeeds");
    let rows = [
        ("reswarm", Some(ours.clone()), Reswarm::new()),
        ("androguard", measure::median(3, || measure::once(&mut androguard())), Reswarm::new()),
    ];
    for (label, run, store) in rows {
        let Some(run) = run else {
            row([label.into(), "not run".into()]);
            continue;
        };
        let memory = measure::peak_memory(&mut if label == "reswarm" {
            store.command("functions", &file, &[])
        } else {
            androguard()
        });
        row([
            label.into(),
            run.printed.lines().count().to_string(),
            format!("{:.2} s", run.seconds),
            format!("{:.1}", run.seconds / ours.seconds),
            format!("{:.0} MB", memory.expect("it has run before")),
        ]);
    }
}
