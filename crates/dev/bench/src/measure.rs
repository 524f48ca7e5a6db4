//! Times a command, and finds the peak memory of its whole process tree.

use std::fs;
use std::process::{Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};

#[derive(Clone)]
pub struct Run {
    pub seconds: f64,
    pub printed: String,
}

/// `None` if the command fails. Its output goes to a file, so that no reader slows it.
pub fn once(command: &mut Command) -> Option<Run> {
    let output = tempfile::NamedTempFile::new().ok()?;
    let run = timed(command.stdout(output.reopen().ok()?))?;
    Some(Run { printed: String::from_utf8_lossy(&fs::read(output).ok()?).into_owned(), ..run })
}

/// As [`once`], for a command whose large output should cost it nothing.
pub fn discarding(command: &mut Command) -> Option<Run> {
    timed(command.stdout(Stdio::null()))
}

fn timed(command: &mut Command) -> Option<Run> {
    let start = Instant::now();
    let status = command.stderr(Stdio::null()).status().ok()?;
    status.success().then(|| Run { seconds: start.elapsed().as_secs_f64(), printed: String::new() })
}

/// The run with the median time.
pub fn median(runs: usize, mut run: impl FnMut() -> Option<Run>) -> Option<Run> {
    let mut all = (0..runs).map(|_| run()).collect::<Option<Vec<_>>>()?;
    all.sort_by(|a, b| a.seconds.total_cmp(&b.seconds));
    all.into_iter().nth(runs / 2)
}

/// In megabytes: the largest sum seen of the high-water marks of all its live processes. It is a
/// run of its own, because watching takes time.
pub fn peak_memory(command: &mut Command) -> Option<f64> {
    watch(command.stdout(Stdio::null()), Duration::from_millis(2)).map(|(_, peak)| peak)
}

/// Runs a command, and looks at its memory at this interval.
pub fn watch(command: &mut Command, interval: Duration) -> Option<(ExitStatus, f64)> {
    let (mut child, mut peak) = (command.stderr(Stdio::null()).spawn().ok()?, 0);
    loop {
        if let Some(status) = child.try_wait().ok()? {
            return Some((status, peak as f64 / 1024.0));
        }
        peak = peak.max(tree_kilobytes(&child.id().to_string()));
        std::thread::sleep(interval);
    }
}

fn tree_kilobytes(process: &str) -> u64 {
    let status = fs::read_to_string(format!("/proc/{process}/status")).unwrap_or_default();
    let own = status
        .lines()
        .find_map(|line| line.strip_prefix("VmHWM:")?.trim_end_matches("kB").trim().parse().ok());
    let tasks = fs::read_dir(format!("/proc/{process}/task")).into_iter().flatten().flatten();
    let children: String =
        tasks.filter_map(|task| fs::read_to_string(task.path().join("children")).ok()).collect();
    own.unwrap_or(0) + children.split_whitespace().map(tree_kilobytes).sum::<u64>()
}
