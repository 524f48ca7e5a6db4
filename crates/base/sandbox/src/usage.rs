//! What a jail's processes use together. Resource limits hold for each alone, and a process can fork.

use std::fs;

#[derive(Default)]
pub struct Usage {
    pub processes: usize,
    /// What is in memory and in no file.
    pub memory_bytes: u64,
}

/// Of a process and its descendants, as far as Linux's `/proc` shows them. It counts no more than `most`.
pub fn usage_under(process: u32, most: usize) -> Usage {
    let mut usage = Usage::default();
    let mut pending = vec![process.to_string()];
    while let Some(id) = pending.pop().filter(|_| usage.processes < most) {
        usage.processes += 1;
        for line in fs::read_to_string(format!("/proc/{id}/status")).unwrap_or_default().lines() {
            if let Some(("RssAnon" | "RssShmem" | "VmSwap", amount)) = line.split_once(':') {
                usage.memory_bytes += amount.trim_end_matches("kB").trim().parse::<u64>().unwrap_or(0) << 10;
            }
        }
        for thread in fs::read_dir(format!("/proc/{id}/task")).into_iter().flatten().flatten() {
            let children = fs::read_to_string(thread.path().join("children")).unwrap_or_default();
            pending.extend(children.split_whitespace().map(String::from));
        }
    }
    usage
}
