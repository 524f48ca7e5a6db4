//! Starts a worker. Rust's own `Command` cannot give a child another token.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, Read, Write};
use std::os::windows::ffi::OsStrExt;
use std::os::windows::io::{AsRawHandle, OwnedHandle};
use std::os::windows::process::ExitStatusExt;
use std::path::Path;
use std::process::ExitStatus;
use std::ptr::{null, null_mut};
use std::time::Duration;

use windows_sys::Win32::Foundation::{
    FILETIME, HANDLE, HANDLE_FLAG_INHERIT, SetHandleInformation, WAIT_TIMEOUT,
};
use windows_sys::Win32::System::JobObjects::{
    JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE, JOBOBJECT_EXTENDED_LIMIT_INFORMATION,
};
use windows_sys::Win32::System::Threading::{
    CREATE_SUSPENDED, CREATE_UNICODE_ENVIRONMENT, CreateProcessAsUserW, DETACHED_PROCESS,
    DeleteProcThreadAttributeList, EXTENDED_STARTUPINFO_PRESENT, GetExitCodeProcess, GetProcessTimes,
    INFINITE, InitializeProcThreadAttributeList, PROC_THREAD_ATTRIBUTE_HANDLE_LIST, PROCESS_INFORMATION,
    ResumeThread, STARTF_USESTDHANDLES, STARTUPINFOEXW, SetThreadToken, TerminateProcess,
    UpdateProcThreadAttribute, WaitForSingleObject,
};

use super::{Job, owned, succeeded, tokens, wide};

pub struct Child {
    process: OwnedHandle,
    /// Closing it ends the child, also if we are killed.
    _job: Job,
}

/// Starts a child with no environment and no console, so that it sees neither the parent's keys nor its terminal. Returns it
/// with its input and its output. Unless `is_confined`, it has our own token.
pub fn spawn(
    program: &Path,
    arguments: &[&OsStr],
    is_confined: bool,
) -> io::Result<(Child, impl Write + use<>, impl Read + use<>)> {
    let tokens = is_confined.then(tokens::for_worker).transpose()?;
    let mut limits = JOBOBJECT_EXTENDED_LIMIT_INFORMATION::default();
    limits.BasicLimitInformation.LimitFlags = JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE;
    let job = Job::new(&limits)?;
    let ((its_input, input), (output, its_output)) = (io::pipe()?, io::pipe()?);
    let nowhere = File::options().write(true).open("NUL")?;
    let streams = [its_input.as_raw_handle(), its_output.as_raw_handle(), nowhere.as_raw_handle()];
    let token = tokens.as_ref().map_or(null_mut(), |it| it.locked.0.as_raw_handle());
    let (process, thread) = create_suspended(program, arguments, token, streams)?;

    let added = job.add(process.as_raw_handle());
    let mut child = Child { process, _job: job };
    let thread = thread.as_raw_handle();
    // SAFETY: the thread's handle and the token are open.
    let resume = || unsafe {
        tokens
            .iter()
            .try_for_each(|it| succeeded(SetThreadToken(&raw const thread, it.lent.0.as_raw_handle())))?;
        succeeded((ResumeThread(thread) != u32::MAX).into())
    };
    added.and_then(|()| resume()).inspect_err(|_| drop(child.end()))?;
    Ok((child, input, output))
}

/// Returns the process and its thread. It inherits the three streams and no other handle.
fn create_suspended(
    program: &Path,
    arguments: &[&OsStr],
    token: HANDLE,
    streams: [HANDLE; 3],
) -> io::Result<(OwnedHandle, OwnedHandle)> {
    let mut line = command_line([program.as_os_str()].iter().chain(arguments));
    let (program, environment) = (wide(program), [0_u16; 2]);
    let flags =
        CREATE_SUSPENDED | CREATE_UNICODE_ENVIRONMENT | DETACHED_PROCESS | EXTENDED_STARTUPINFO_PRESENT;
    let mut startup = STARTUPINFOEXW::default();
    startup.StartupInfo.cb = size_of::<STARTUPINFOEXW>() as u32;
    startup.StartupInfo.dwFlags = STARTF_USESTDHANDLES;
    [startup.StartupInfo.hStdInput, startup.StartupInfo.hStdOutput, startup.StartupInfo.hStdError] = streams;
    let (mut size, mut made) = (0, PROCESS_INFORMATION::default());
    // SAFETY: the list has the size that the system asks for, and it and all that it points to outlive the start. Each text
    // ends in a zero. The two new handles have no other owner.
    unsafe {
        streams.iter().try_for_each(|it| {
            succeeded(SetHandleInformation(*it, HANDLE_FLAG_INHERIT, HANDLE_FLAG_INHERIT))
        })?;
        InitializeProcThreadAttributeList(null_mut(), 1, 0, &raw mut size);
        let mut words = vec![0_u64; size.div_ceil(8)];
        let list = words.as_mut_ptr().cast();
        succeeded(InitializeProcThreadAttributeList(list, 1, 0, &raw mut size))?;
        startup.lpAttributeList = list;
        let (attribute, handles) = (PROC_THREAD_ATTRIBUTE_HANDLE_LIST as usize, streams.as_ptr().cast());
        let listed =
            UpdateProcThreadAttribute(list, 0, attribute, handles, size_of_val(&streams), null_mut(), null());
        let started = succeeded(listed).and_then(|()| {
            succeeded(CreateProcessAsUserW(
                token,
                program.as_ptr(),
                line.as_mut_ptr(),
                null(),
                null(),
                true.into(),
                flags,
                environment.as_ptr().cast(),
                null(),
                (&raw const startup).cast(),
                &raw mut made,
            ))
        });
        DeleteProcThreadAttributeList(list);
        started?;
        Ok((owned(made.hProcess)?, owned(made.hThread)?))
    }
}

/// Each argument is in quotes. They are numbers and the paths of files, which have no quote and end in no backslash.
fn command_line<'a>(arguments: impl Iterator<Item = &'a &'a OsStr>) -> Vec<u16> {
    let [quote, space] = [b'"', b' '].map(u16::from);
    let quoted = arguments.flat_map(|it| [quote].into_iter().chain(it.encode_wide()).chain([quote, space]));
    quoted.chain([0]).collect()
}

impl Child {
    pub fn has_ended(&mut self) -> bool {
        // SAFETY: the handle is open.
        unsafe { WaitForSingleObject(self.process.as_raw_handle(), 0) != WAIT_TIMEOUT }
    }

    pub fn end(&mut self) -> io::Result<ExitStatus> {
        let (process, mut code) = (self.process.as_raw_handle(), 0);
        // SAFETY: the handle is open, and the last call writes only to `code`.
        unsafe {
            TerminateProcess(process, 1);
            WaitForSingleObject(process, INFINITE);
            succeeded(GetExitCodeProcess(process, &raw mut code))?;
        }
        Ok(ExitStatus::from_raw(code))
    }

    /// How long it has run on any core.
    pub fn cpu_time(&self) -> Option<Duration> {
        let mut times = [FILETIME::default(); 4];
        let [start, end, kernel, user] = times.each_mut();
        // SAFETY: the handle is open, and the call writes only to the four times.
        succeeded(unsafe { GetProcessTimes(self.process.as_raw_handle(), start, end, kernel, user) }).ok()?;
        let ticks =
            times[2..].iter().map(|it| u64::from(it.dwHighDateTime) << 32 | u64::from(it.dwLowDateTime));
        Some(Duration::from_nanos(100 * ticks.sum::<u64>()))
    }
}
