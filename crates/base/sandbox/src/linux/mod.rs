//! Confinement on Linux: resource limits, Landlock and a seccomp allow-list.

#![allow(unsafe_code)]

mod peer;

use std::collections::BTreeMap;
use std::io;
use std::time::Duration;

use landlock::{ABI, Access, AccessFs, AccessNet, Ruleset, RulesetAttr, RulesetError, RulesetStatus};
use seccompiler::{
    BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter, SeccompRule,
};

pub use self::peer::is_own_user;
use crate::Confinement;
use crate::unix::{close_descriptors_in, limit};

pub const MEANS: &str = "a filter on system calls";
pub const OWN_VARIABLES: &[&str] = &[];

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
    let has_landlock = deny_all_paths().unwrap_or(false);
    start_threads()?;
    limit(libc::RLIMIT_DATA as _, memory_bytes);
    limit(libc::RLIMIT_STACK as _, STACK_BYTES);
    limit(libc::RLIMIT_CORE as _, 0);
    // Shared mappings escape the data limit. This one is looser, as allocators reserve ahead.
    limit(libc::RLIMIT_AS as _, memory_bytes.saturating_mul(2).saturating_add(2 << 30));
    let failure = filter_system_calls().err().map(|error| format!("seccomp is not available: {error}"));
    Ok(Confinement { failure, has_landlock })
}

fn close_inherited_descriptors() -> io::Result<()> {
    // SAFETY: the call takes plain numbers, and no descriptor above the standard three is in use.
    let is_done = unsafe { libc::syscall(libc::SYS_close_range, 3, u32::MAX, 0) } == 0;
    // That call came with Linux 5.9.
    if is_done { Ok(()) } else { close_descriptors_in("/proc/self/fd") }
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

pub fn cpu_time(process: u32) -> Option<Duration> {
    let (mut clock, mut time) = (0, libc::timespec { tv_sec: 0, tv_nsec: 0 });
    let process = process.try_into().ok()?;
    // SAFETY: each call writes only to the local that it is given.
    let is_read = unsafe {
        libc::clock_getcpuclockid(process, &mut clock) == 0 && libc::clock_gettime(clock, &mut time) == 0
    };
    is_read.then(|| Duration::new(time.tv_sec as u64, time.tv_nsec as u32))
}
