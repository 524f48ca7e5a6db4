//! Confinement on Windows: a restricted token at the untrusted level of integrity, and a job object.
//!
//! A process's token is fixed when it starts, and one that can open nothing cannot even load its libraries. So the parent
//! starts the child with a token that is denied everything, and lends its first thread one that is not. The child gives that
//! up in [`confine`]. At the untrusted level it also cannot open the driver behind sockets.

#![allow(unsafe_code)]

mod peer;
mod process;
mod tokens;

use std::ffi::OsStr;
use std::io;
use std::os::windows::ffi::OsStrExt;
use std::os::windows::io::{AsRawHandle, FromRawHandle, OwnedHandle};
use std::ptr::null;

use windows_sys::Win32::Foundation::HANDLE;
use windows_sys::Win32::Networking::WinSock::{WSADATA, WSAStartup};
use windows_sys::Win32::Security::RevertToSelf;
use windows_sys::Win32::System::JobObjects::{
    AssignProcessToJobObject, CreateJobObjectW, JOB_OBJECT_LIMIT_ACTIVE_PROCESS,
    JOB_OBJECT_LIMIT_DIE_ON_UNHANDLED_EXCEPTION, JOB_OBJECT_LIMIT_PROCESS_MEMORY, JOB_OBJECT_UILIMIT_DESKTOP,
    JOB_OBJECT_UILIMIT_DISPLAYSETTINGS, JOB_OBJECT_UILIMIT_EXITWINDOWS, JOB_OBJECT_UILIMIT_GLOBALATOMS,
    JOB_OBJECT_UILIMIT_HANDLES, JOB_OBJECT_UILIMIT_READCLIPBOARD, JOB_OBJECT_UILIMIT_SYSTEMPARAMETERS,
    JOB_OBJECT_UILIMIT_WRITECLIPBOARD, JOBOBJECT_BASIC_UI_RESTRICTIONS, JOBOBJECT_EXTENDED_LIMIT_INFORMATION,
    JOBOBJECTINFOCLASS, JobObjectBasicUIRestrictions, JobObjectExtendedLimitInformation,
    SetInformationJobObject,
};
use windows_sys::Win32::System::Threading::GetCurrentProcess;

pub use self::peer::is_own_user;
pub use self::process::{Child, spawn};
pub use self::tokens::close_to_others;
use crate::Confinement;

pub const MEANS: &str = "a restricted token and a job object";
pub const OWN_VARIABLES: &[&str] = &["PROCESSOR_ARCHITECTURE", "SystemRoot", "SystemDrive"];

/// No clipboard, no other program's windows, and no settings.
const NO_INTERFACE: u32 = JOB_OBJECT_UILIMIT_DESKTOP
    | JOB_OBJECT_UILIMIT_DISPLAYSETTINGS
    | JOB_OBJECT_UILIMIT_EXITWINDOWS
    | JOB_OBJECT_UILIMIT_GLOBALATOMS
    | JOB_OBJECT_UILIMIT_HANDLES
    | JOB_OBJECT_UILIMIT_READCLIPBOARD
    | JOB_OBJECT_UILIMIT_SYSTEMPARAMETERS
    | JOB_OBJECT_UILIMIT_WRITECLIPBOARD;

pub fn confine(memory_bytes: u64, start_threads: impl FnOnce() -> io::Result<()>) -> io::Result<Confinement> {
    // The source of random numbers opens a device when it is first used.
    std::hint::black_box(std::hash::RandomState::new());
    start_threads()?;
    let job = enter_job(memory_bytes).map_err(|error| format!("a job object cannot be entered: {error}"));
    let lowered = tokens::become_untrusted().map_err(|error| format!("the token cannot be lowered: {error}"));
    // SAFETY: the call takes nothing.
    succeeded(unsafe { RevertToSelf() })?;
    Ok(Confinement { failure: job.and(lowered).err(), has_landlock: false })
}

/// The job's handle is closed again, so nothing can change its limits.
fn enter_job(memory_bytes: u64) -> io::Result<()> {
    let mut limits = JOBOBJECT_EXTENDED_LIMIT_INFORMATION::default();
    limits.BasicLimitInformation.LimitFlags = JOB_OBJECT_LIMIT_ACTIVE_PROCESS
        | JOB_OBJECT_LIMIT_PROCESS_MEMORY
        | JOB_OBJECT_LIMIT_DIE_ON_UNHANDLED_EXCEPTION;
    limits.BasicLimitInformation.ActiveProcessLimit = 1;
    limits.ProcessMemoryLimit = memory_bytes.try_into().unwrap_or(usize::MAX);
    let job = Job::new(&limits)?;
    // SAFETY: the call takes nothing, and returns a handle that need not be closed.
    job.add(unsafe { GetCurrentProcess() })?;
    // A job that has these cannot be nested in another, and the parent's is around it. The untrusted level bars most of the same.
    job.set(
        JobObjectBasicUIRestrictions,
        &JOBOBJECT_BASIC_UI_RESTRICTIONS { UIRestrictionsClass: NO_INTERFACE },
    )
    .ok();
    Ok(())
}

struct Job(OwnedHandle);

impl Job {
    fn new(limits: &JOBOBJECT_EXTENDED_LIMIT_INFORMATION) -> io::Result<Self> {
        // SAFETY: both arguments may be null, and the new handle has no other owner.
        let job = Self(unsafe { owned(CreateJobObjectW(null(), null())) }?);
        job.set(JobObjectExtendedLimitInformation, limits).map(|()| job)
    }

    fn set<T>(&self, class: JOBOBJECTINFOCLASS, value: &T) -> io::Result<()> {
        let (job, size) = (self.0.as_raw_handle(), size_of::<T>() as u32);
        // SAFETY: the call reads `size` bytes of a live value.
        succeeded(unsafe { SetInformationJobObject(job, class, std::ptr::from_ref(value).cast(), size) })
    }

    fn add(&self, process: HANDLE) -> io::Result<()> {
        // SAFETY: the system checks both handles.
        succeeded(unsafe { AssignProcessToJobObject(self.0.as_raw_handle(), process) })
    }
}

pub fn starts_sockets() -> bool {
    const VERSION: u16 = 0x202;
    let mut about = WSADATA::default();
    // SAFETY: the call writes only to `about`.
    unsafe { WSAStartup(VERSION, &raw mut about) == 0 }
}

pub fn most_descriptors() -> Option<usize> {
    None
}

fn succeeded(result: i32) -> io::Result<()> {
    if result == 0 { Err(io::Error::last_os_error()) } else { Ok(()) }
}

/// For the calls that return their error's number.
fn no_error(code: u32) -> io::Result<()> {
    if code == 0 { Ok(()) } else { Err(io::Error::from_raw_os_error(code as i32)) }
}

/// # Safety
/// The handle is null, or open and has no other owner.
unsafe fn owned(handle: HANDLE) -> io::Result<OwnedHandle> {
    // SAFETY: the caller has said so.
    if handle.is_null() {
        Err(io::Error::last_os_error())
    } else {
        Ok(unsafe { OwnedHandle::from_raw_handle(handle) })
    }
}

/// With a zero at its end.
fn wide(text: impl AsRef<OsStr>) -> Vec<u16> {
    text.as_ref().encode_wide().chain([0]).collect()
}
