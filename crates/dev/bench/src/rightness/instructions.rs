//! Each form of instruction that compilers and the C library use, run beside its C.

use std::path::{Path, PathBuf};

use fixtures::instructions::{self, PROCESSORS, Processor, Verdict};
use fixtures::{Subject, Target};

use super::{export, folder, in_parallel};
use crate::{heading, is_chosen, row};

/// What both compilers make of loops over arrays.
fn vectorised(target: Target, folder: &Path) -> Vec<PathBuf> {
    let options: &[&str] = if target == Target::Gcc { &["-O3", "-O3 -msse4.2"] } else { &["-O3"] };
    let mut objects = Vec::new();
    for options in options {
        let mut clang = Target::Clang.compiler(false);
        if let Target::Cross(triple) = target {
            clang.arg(format!("--target={triple}"));
        }
        for mut compiler in [target.compiler(false), clang] {
            let object = folder.join(format!("lanes{}.o", objects.len()));
            compiler.args(options.split(' ')).args(["-w", "-ffreestanding", "-c", "-o"]);
            fixtures::run(compiler.arg(&object).arg(fixtures::source("lanes.c")));
            objects.push(object);
        }
    }
    objects
}

fn corpus(target: Target, folder: &Path) -> Vec<PathBuf> {
    let archive =
        |name| fixtures::run(target.compiler(false).arg(format!("-print-file-name={name}"))).trim().into();
    let mut builds = vec![(Subject::Sqlite, target, "-O2"), (Subject::Lua, target, "-O3")];
    if target == Target::Gcc {
        builds.extend([target, Target::Clang].map(|it| (Subject::Sqlite, it, "-O3")));
    }
    let programs = builds.into_iter().map(|it| fixtures::build(it.0, it.1, it.2).with_symbols);
    programs
        .chain(["libc.a", "libgcc.a", "libm.so.6"].map(archive))
        .chain(vectorised(target, folder))
        .collect()
}

pub fn measure() {
    heading(
        "Single instructions beside their C",
        &["Processor", "Tried", "Right", "Right on ordinary numbers", "Marked", "Wrong"],
    );
    let judge = |processor: &'static Processor| {
        let folder = folder(&format!("instructions {}", processor.name));
        let lines = instructions::sample(processor, &corpus(processor.target, &folder));
        let verdicts = instructions::judge(processor, &lines, &folder, |program, project| {
            export(program, project).expect("reswarm exports it")
        });
        let judged = verdicts.iter().zip(&lines).enumerate();
        let list = String::from_iter(
            judged.map(|(number, (verdict, line))| format!("{number} {verdict:?} {line}\n")),
        );
        std::fs::write(folder.join("verdicts.txt"), list).expect("the folder is writable");
        let counts = [Verdict::Right, Verdict::Ordinary, Verdict::Marked, Verdict::Wrong]
            .map(|kind| verdicts.iter().filter(|it| **it == kind).count());
        let cells = [counts.iter().sum()].into_iter().chain(counts).map(|it| it.to_string());
        row([processor.name.into()].into_iter().chain(cells));
    };
    in_parallel(PROCESSORS.into_iter().filter(|it| is_chosen(it.name)).collect(), judge);
}
