//! Runs one of the user's programs on a sample, under bubblewrap.

use std::fs;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::{Duration, Instant};

use program::text::{shorten, squeezed};
use program::{Error, ErrorCode, Result};
use sandbox::Jail;
use worker::Watch;

/// Its result goes through a pipe, since a file that it leaves could be a link to one of the user's.
const SCRIPT: &str = r#"ulimit -f 1048576; "$@" >printed 2>messages; [ -s "$0" ] && exec cat "$0"; cat printed messages | tail -c 400 >&2"#;
const MAX_RESULT_BYTES: u64 = 256 << 20;
const POLL: Duration = Duration::from_millis(20);
/// These say where a runtime is.
const HOMES: [&str; 2] = ["JAVA_HOME", "DOTNET_ROOT"];
/// Runtimes keep their settings in the folders of `/etc` whose names start so.
const SETTINGS: [&str; 3] = ["java", "mono", "dotnet"];

pub struct Job<'j> {
    pub program: &'j Path,
    pub arguments: &'j [&'j str],
    /// It is `/sample`.
    pub sample: Option<&'j Path>,
    /// What is put in its folder, by paths that have been checked.
    pub files: &'j [(PathBuf, &'j [u8])],
    /// The file that it writes. Without one, its result is what it prints.
    pub result: Option<&'j str>,
    pub timeout: Duration,
}

impl Job<'_> {
    fn jail(&self, program: &Path) -> io::Result<Jail> {
        let settings = fs::read_dir("/etc")?
            .flatten()
            .filter(|it| SETTINGS.iter().any(|start| it.file_name().to_string_lossy().starts_with(start)));
        // One that is installed by hand has its libraries beside it, or beside its folder.
        let own = program
            .parent()
            .into_iter()
            .flat_map(|it| [it.with_file_name("lib"), it.join(".store"), program.into()]);
        let homes = HOMES.iter().filter_map(std::env::var_os).map(PathBuf::from);
        let paths = settings
            .map(|it| it.path())
            .chain(own)
            .chain(homes)
            .filter(|it| it.is_absolute() && it.exists() && !it.starts_with("/usr"));
        let jail = paths.fold(Jail::new()?, |jail, path| jail.readable(&path, &path)).with_own_processes();
        Ok(self.sample.iter().fold(jail, |jail, it| jail.readable(it, "/sample")))
    }

    fn start(&self, scratch: &Path) -> io::Result<std::process::Child> {
        for (path, bytes) in self.files {
            let path = scratch.join(path);
            path.parent().map_or(Ok(()), fs::create_dir_all).and_then(|()| fs::write(&path, bytes))?;
        }
        let program = self.program.canonicalize()?;
        let mut command = self.jail(&program)?.command(Path::new("/usr/bin/env"), scratch);
        command.args(HOMES.iter().filter_map(|it| Some(format!("{it}={}", std::env::var(it).ok()?))));
        command
            .args(["LC_ALL=C.UTF-8", "/bin/sh", "-c", SCRIPT, self.result.unwrap_or("printed")])
            .arg(program)
            .args(self.arguments);
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()
    }

    pub fn run(&self) -> Result<Vec<u8>> {
        let failed = |why: String| {
            Error::new(ErrorCode::DecompileFailed, why)
                .about(self.program.file_name().unwrap_or_default().display())
        };
        let scratch =
            tempfile::tempdir().map_err(|error| failed(format!("cannot make a scratch folder: {error}")))?;
        let (mut child, start) =
            (self.start(scratch.path()).map_err(|error| failed(error.to_string()))?, Instant::now());
        let (output, errors) = (child.stdout.take(), child.stderr.take());
        let all = |from: &mut dyn Read| {
            let mut bytes = Vec::new();
            from.take(MAX_RESULT_BYTES).read_to_end(&mut bytes).map_or_else(|_| Vec::new(), |_| bytes)
        };
        std::thread::scope(|scope| {
            let reader =
                scope.spawn(|| (output.map(|mut it| all(&mut it)), errors.map(|mut it| all(&mut it))));
            let mut ending = Ok(());
            while !reader.is_finished() && ending.is_ok() {
                std::thread::sleep(POLL);
                let late = || Error {
                    code: ErrorCode::Timeout,
                    ..failed(format!("no result within {} s", self.timeout.as_secs_f64()))
                };
                ending = Watch::check()
                    .and_then(|()| if start.elapsed() < self.timeout { Ok(()) } else { Err(late()) });
            }
            child.kill().and_then(|()| child.wait()).ok();
            let (result, messages) = reader.join().unwrap_or_default();
            let messages = squeezed(&String::from_utf8_lossy(&messages.unwrap_or_default()));
            ending.and(
                result
                    .filter(|it| !it.is_empty())
                    .ok_or_else(|| failed(format!("it gave nothing: {}", shorten(&messages, 400)))),
            )
        })
    }
}
