//! Whether the C is right, with a compiler and real runs as the judges.

pub mod checking;
pub mod instructions;
pub mod rebuild;
pub mod swap;

use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::{fs, thread};

use fixtures::Target;

use crate::tools::Reswarm;

const CROSS: [(&str, Target); 3] = [
    ("x86", Target::Cross("i686-linux-gnu")),
    ("ARM", Target::Cross("arm-linux-gnueabihf")),
    ("AArch64", Target::Cross("aarch64-linux-gnu")),
];

/// Each with its label and its options.
fn builds() -> Vec<(String, Target, &'static str)> {
    let own = [("gcc", Target::Gcc), ("clang", Target::Clang)].into_iter();
    let own = own.flat_map(|(name, target)| {
        ["-O0", "-O2", "-O3"].map(|it| (format!("x86-64 {name} {it}"), target, it))
    });
    own.chain(CROSS.map(|(name, target)| (format!("{name} gcc -O2"), target, "-O2"))).collect()
}

/// An empty folder. It stays after the run, so that a failure can be looked into.
fn folder(label: &str) -> PathBuf {
    let folder = fixtures::target_folder().join("rightness").join(label.replace(' ', "_"));
    fs::remove_dir_all(&folder).ok();
    fs::create_dir_all(&folder).expect("the target folder is writable");
    folder
}

fn export(program: &Path, folder: &Path) -> Option<()> {
    Reswarm::cold("export", program, &["c", folder.to_str()?]).map(drop)
}

/// Does the work on every core. The results are in order.
fn in_parallel<I: Send, T: Send>(items: Vec<I>, work: impl Fn(I) -> T + Sync) -> Vec<T> {
    let pending = Mutex::new(items.into_iter().enumerate());
    let next = || pending.lock().ok()?.next();
    let share = || Vec::from_iter(std::iter::from_fn(next).map(|(index, item)| (index, work(item))));
    let mut all = thread::scope(|scope| {
        let threads = Vec::from_iter(
            (0..thread::available_parallelism().map_or(1, usize::from)).map(|_| scope.spawn(share)),
        );
        Vec::from_iter(threads.into_iter().flat_map(|it| it.join().expect("the work does not panic")))
    });
    all.sort_by_key(|(index, _)| *index);
    all.into_iter().map(|(_, result)| result).collect()
}
