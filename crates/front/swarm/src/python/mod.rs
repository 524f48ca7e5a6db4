//! CPython under bubblewrap, with a socket on which it calls tools.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use program::{Error, ErrorCode, Result};
use sandbox::Jail;
use serde_json::{Value, json};

const WHERE: &str =
    "import os, sys; print(os.path.realpath(sys.executable)); print(os.path.realpath(sys.base_prefix))";
const MAX_REQUEST_BYTES: u64 = 64 << 20;
const TICK: Duration = Duration::from_millis(5);

/// Calls a tool by its name.
type Tools<'t> = &'t (dyn Fn(&str, Value) -> Result<Value> + Sync);

pub struct Python {
    executable: PathBuf,
    /// Its library, which the jail must show.
    #[cfg_attr(not(unix), expect(dead_code))]
    library: PathBuf,
}

pub struct Script<'s> {
    pub code: &'s str,
    pub arguments: &'s [String],
    pub sample: &'s Path,
    pub scratch: &'s Path,
    pub timeout: Option<Duration>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Stream {
    Output,
    Errors,
}

fn unusable(why: impl std::fmt::Display) -> Error {
    Error::new(ErrorCode::NotAllowed, format!("Python cannot be run confined: {why}"))
        .hint("it needs Linux, with python3 and bubblewrap installed")
}

impl Python {
    /// Finds the interpreter, and proves that it starts in the jail.
    pub fn find() -> Result<Self> {
        Jail::new().map_err(|error| match error.kind() {
            std::io::ErrorKind::Unsupported => Error { hint: None, ..unusable(error) },
            _ => unusable(error),
        })?;
        let found =
            sandbox::find_program(&["python3"]).ok_or_else(|| unusable("`python3` is not on the path"))?;
        let printed = Command::new(found)
            .args(["-I", "-S", "-c", WHERE])
            .stdin(Stdio::null())
            .output()
            .map_err(unusable)?
            .stdout;
        let printed = String::from_utf8_lossy(&printed);
        let (executable, prefix) =
            printed.trim().split_once('\n').ok_or_else(|| unusable("`python3` does not start"))?;
        let (python, scratch) = (
            Self { executable: executable.into(), library: Path::new(prefix).join("lib") },
            tempfile::tempdir().map_err(unusable)?,
        );
        let trial = Script {
            code: "",
            arguments: &[],
            sample: &python.executable,
            scratch: scratch.path(),
            timeout: Some(Duration::from_secs(30)),
        };
        match python.capture(&trial, &|_, _| Ok(Value::Null), 1000) {
            (_, Ok(0)) => Ok(python),
            (printed, Ok(_)) => Err(unusable(printed.trim())),
            (_, Err(error)) => Err(error),
        }
    }

    /// Returns the start and the end of what it printed, on either stream, and its exit status.
    pub fn capture(&self, script: &Script, tools: Tools, bytes: usize) -> (String, Result<i32>) {
        let printed = Mutex::new(Vec::new());
        let status = self.run(script, tools, &|_, line| {
            let mut printed = printed.lock();
            printed.extend_from_slice(line);
            if printed.len() > 4 * bytes {
                let end = printed.len() - bytes;
                printed.drain(bytes..end);
            }
        });
        (agent::clip(&String::from_utf8_lossy(&printed.into_inner()), bytes).into(), status)
    }

    /// `print` gets each line. Returns the exit status.
    pub fn run(&self, script: &Script, tools: Tools, print: &(dyn Fn(Stream, &[u8]) + Sync)) -> Result<i32> {
        let folder = tempfile::tempdir().map_err(unusable)?;
        let (mut child, channel) = self.start(script, folder.path()).map_err(unusable)?;
        let (output, errors) = (child.stdout.take(), child.stderr.take());
        std::thread::scope(|scope| {
            scope.spawn(|| output.map(|it| each_line(it, 1 << 16, |line| print(Stream::Output, line))));
            scope.spawn(|| errors.map(|it| each_line(it, 1 << 16, |line| print(Stream::Errors, line))));
            scope.spawn(|| {
                each_line(&channel, MAX_REQUEST_BYTES, |line| {
                    let request = serde_json::from_slice::<(String, Value)>(line)
                        .map_err(|error| Error::invalid(error.to_string()));
                    let result = request.and_then(|(tool, arguments)| tools(&tool, arguments));
                    let reply = result
                        .map_or_else(|error| tools::failure(&error), |result| json!({ "result": result }));
                    (&channel).write_all(format!("{reply}\n").as_bytes()).ok();
                });
            });
            wait(&mut child, script.timeout)
        })
    }

    #[cfg(unix)]
    fn start(&self, script: &Script, folder: &Path) -> io::Result<(Child, std::os::unix::net::UnixStream)> {
        const START: &str = "import sys; sys.path.insert(0, '/reswarm'); import reswarm; reswarm._run()";
        std::fs::write(folder.join("reswarm.py"), include_str!("reswarm.py"))?;
        std::fs::write(folder.join("script.py"), script.code)?;
        let (ours, theirs) = std::os::unix::net::UnixStream::pair()?;
        let jail =
            Jail::new()?.readable(&self.library, &self.library).readable(&self.executable, &self.executable);
        let mut command = jail
            .readable(folder, "/reswarm")
            .readable(script.sample, "/sample")
            .command(&self.executable, script.scratch);
        command.args(["-I", "-B", "-u", "-X", "utf8", "-c", START]).args(script.arguments);
        Ok((
            command
                .stdin(std::os::fd::OwnedFd::from(theirs))
                .stdout(Stdio::piped())
                .stderr(Stdio::piped())
                .spawn()?,
            ours,
        ))
    }

    #[cfg(not(unix))]
    fn start(&self, _: &Script, _: &Path) -> io::Result<(Child, std::fs::File)> {
        Err(io::ErrorKind::Unsupported.into())
    }
}

/// A line that is longer than `most` comes in parts.
fn each_line(from: impl Read, most: u64, mut each: impl FnMut(&[u8])) {
    let (mut reader, mut line) = (BufReader::new(from), Vec::new());
    while (&mut reader).take(most).read_until(b'\n', &mut line).is_ok_and(|count| count > 0) {
        each(&line);
        line.clear();
    }
}

/// Ending bubblewrap ends all that it has started.
fn wait(child: &mut Child, timeout: Option<Duration>) -> Result<i32> {
    let start = Instant::now();
    while timeout.is_none_or(|timeout| start.elapsed() < timeout) {
        if let Some(status) = child.try_wait().map_err(unusable)? {
            return Ok(status.code().unwrap_or(1));
        }
        std::thread::sleep(TICK);
    }
    child.kill().and_then(|()| child.wait()).map_err(unusable)?;
    Err(Error::new(
        ErrorCode::Timeout,
        format!("the script was ended after {:.0} s", start.elapsed().as_secs_f64()),
    ))
}
