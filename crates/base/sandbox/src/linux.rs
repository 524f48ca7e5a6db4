//! Confinement on Linux: resource limits, Landlock and a seccomp allow-list.

#![allow(unsafe_code)]

use std::collections::BTreeMap;
use std::io;

use landlock::{ABI, Access, AccessFs, AccessNet, Ruleset, RulesetAttr, RulesetError, RulesetStatus};
use seccompiler::{
    BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter, SeccompRule,
};

use crate::Confinement;

/// Decompiling recurses as deep as the code nests.
const STACK_BYTES: u64 = 256 << 20;

/// Everything else fails with `EPERM`, io_uring included. A call made through another
/// architecture's numbering, such as `int 0x80`, kills the process.
const ALLOWED: &[libc::c_long] = &[
    libc::SYS_read,
    libc::SYS_write,
    libc::SYS_writev,
    libc::SYS_close,
    libc::SYS_brk,
    libc::SYS_mmap,
    libc::SYS_munmap,
    libc::SYS_mremap,
    libc::SYS_mprotect,
    libc::SYS_madvise,
    libc::SYS_futex,
    libc::SYS_sched_yield,
    libc::SYS_clock_gettime,
    libc::SYS_getrandom,
    libc::SYS_getpid,
    libc::SYS_gettid,
    libc::SYS_sigaltstack,
    libc::SYS_rt_sigaction,
    libc::SYS_rt_sigprocmask,
    libc::SYS_rt_sigreturn,
    libc::SYS_restart_syscall,
    libc::SYS_exit,
    libc::SYS_exit_group,
];

pub fn confine(memory_bytes: u64, start_threads: impl FnOnce() -> io::Result<()>) -> io::Result<Confinement> {
    close_inherited_descriptors()?;
    // SAFETY: this call takes plain numbers.
    unsafe { libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL) };
    // Landlock binds only the threads that are started after it. The limits and the filter bind all.
    let files = deny_all_paths().unwrap_or(false);
    start_threads()?;
    let memory = limit(libc::RLIMIT_DATA as _, memory_bytes);
    limit(libc::RLIMIT_STACK as _, STACK_BYTES);
    limit(libc::RLIMIT_CORE as _, 0);
    // Shared mappings escape the data limit. This one is looser, as allocators reserve ahead.
    limit(libc::RLIMIT_AS as _, memory_bytes.saturating_mul(2).saturating_add(2 << 30));
    filter_system_calls().map_err(|error| io::Error::other(format!("seccomp is not available: {error}")))?;
    Ok(Confinement { system_calls: true, files, memory })
}

/// Those that the parent's own parent left open would otherwise be reachable.
fn close_inherited_descriptors() -> io::Result<()> {
    // SAFETY: these calls take plain numbers, and no descriptor above the standard three is in use.
    let close_range = || unsafe { libc::syscall(libc::SYS_close_range, 3, u32::MAX, 0) } == 0;
    if close_range() {
        return Ok(());
    }
    // That call came with Linux 5.9.
    let open = std::fs::read_dir("/proc/self/fd")?.flatten();
    let open = Vec::from_iter(open.filter_map(|it| it.file_name().to_str()?.parse::<i32>().ok()));
    for descriptor in open.into_iter().filter(|it| *it > 2) {
        // SAFETY: as above.
        unsafe { libc::close(descriptor) };
    }
    Ok(())
}

/// Sets a limit, or the tightest one that is already in force if that is lower.
fn limit(resource: libc::c_int, value: u64) -> bool {
    let mut limits = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
    // SAFETY: both calls get a pointer to a live `rlimit`.
    unsafe {
        if libc::getrlimit(resource as _, &raw mut limits) != 0 {
            return false;
        }
        limits.rlim_max = limits.rlim_max.min(value);
        limits.rlim_cur = limits.rlim_max;
        libc::setrlimit(resource as _, &raw const limits) == 0
    }
}

fn deny_all_paths() -> Result<bool, RulesetError> {
    let status = Ruleset::default()
        .handle_access(AccessFs::from_all(ABI::V5))?
        .handle_access(AccessNet::from_all(ABI::V5))?
        .create()?
        .restrict_self()?;
    Ok(status.ruleset != RulesetStatus::NotEnforced)
}

fn filter_system_calls() -> Result<(), seccompiler::Error> {
    let mut rules: BTreeMap<_, _> = ALLOWED.iter().map(|&call| (call, Vec::new())).collect();
    // `abort` signals the process itself; no other process may be signalled.
    let own = SeccompCondition::new(0, SeccompCmpArgLen::Dword, SeccompCmpOp::Eq, std::process::id().into())?;
    rules.insert(libc::SYS_tgkill, vec![SeccompRule::new(vec![own])?]);
    let otherwise = SeccompAction::Errno(libc::EPERM as u32);
    let filter =
        SeccompFilter::new(rules, otherwise, SeccompAction::Allow, std::env::consts::ARCH.try_into()?)?;
    seccompiler::apply_filter_all_threads(&BpfProgram::try_from(filter)?)
}

pub fn allow_huge_pages(allowed: bool) {
    // SAFETY: this request takes numbers only. A kernel that lacks it has no huge pages to forbid.
    unsafe { libc::prctl(libc::PR_SET_THP_DISABLE, libc::c_ulong::from(!allowed), 0u64, 0u64, 0u64) };
}

pub fn most_descriptors() -> Option<usize> {
    let mut limits = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
    // SAFETY: the call only writes to `limits`.
    let is_known = unsafe { libc::getrlimit(libc::RLIMIT_NOFILE, &raw mut limits) } == 0;
    limits.rlim_cur.try_into().ok().filter(|_| is_known)
}

pub fn is_ignored(signal: i32) -> bool {
    // SAFETY: all zeros are a valid `sigaction`, and the call only writes to it.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(signal, std::ptr::null(), &raw mut action) == 0
            && action.sa_sigaction == libc::SIG_IGN
    }
}
