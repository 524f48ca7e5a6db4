//! The ways to get hold of a process.

use std::fs;
use std::io;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;
use std::time::{Duration, Instant};

use program::text::{one_line, shorten};
use program::{Arch, Error, FileKind, Format, Image, Result};
use sandbox::{Jail, find_program};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::adapter::Adapter;
use crate::child::{Helper, MAX_MEMORY_BYTES, Printed};
use crate::link::{Stream, over_standard_streams};
use crate::{Device, Lease, Session, failed};

const SETTINGS: &[&str] = &[
    "settings set target.load-script-from-symbol-file false",
    "settings set symbols.enable-external-lookup false",
    "settings set target.exec-search-paths /sample",
    "settings set stop-disassembly-display never",
];
/// No sample has this name in the jail.
const HOST: &str = "host=program";
const CONNECT_TIME: Duration = Duration::from_secs(20);
const POLL: Duration = Duration::from_millis(10);
/// Runs in the jail, with the most kilobytes of memory, LLDB, and any command that starts a stub. A file can have
/// 256 MB, also one that is only in memory.
const START: &str = r#"ulimit -d "$1"; ulimit -f 524288; ulimit -c 0; adapter=$2; shift 2
if [ $# -gt 0 ]; then
  (trap - INT QUIT; exec "$@") </link/input >&2 &
  until [ -S /scratch/stub ]; do kill -0 $! 2>/dev/null || exit; sleep 0.01; done
fi
exec "$adapter""#;

/// How LLDB comes by the process.
enum Start {
    /// With the arguments of the request.
    Launch(Value),
    /// The command runs in LLDB's jail, and listens at `/scratch/stub`.
    Qemu(PathBuf, Vec<String>),
    /// A stub waits behind `/link/stub`.
    Relay,
}

/// The bytes of an ELF file that tell it from others in memory: program headers, which stripping leaves alone.
pub const LANDMARK: Range<u32> = 64..256;

/// The file whose addresses a session translates.
pub struct Subject<'s> {
    pub file: &'s Path,
    pub name: &'s str,
    pub image: &'s Image,
    /// Its [`LANDMARK`], or nothing if it has to be known by its name.
    pub landmark: Vec<u8>,
}

pub enum Way<'w> {
    /// In a jail, and under qemu if it is for another processor.
    Launch {
        arguments: &'w [String],
        input: &'w [u8],
    },
    Attach(u32),
    Connect(&'w Device, Lease),
}

/// What must last as long as a session, in the order in which it ends.
pub struct Holdings {
    helpers: Vec<Helper>,
    relay: Arc<()>,
    folder: TempDir,
    pub lease: Option<Lease>,
    pub printed: Printed,
}

/// Distributions put LLVM's version in the name.
fn find_llvm(name: &str) -> Result<PathBuf> {
    let names =
        Vec::from_iter([name.into()].into_iter().chain((19..40).rev().map(|it| format!("{name}-{it}"))));
    find_program(&Vec::from_iter(names.iter().map(String::as_str))).ok_or_else(|| {
        failed(format!("the debugger needs LLDB, and `{name}` is not on the path"))
            .hint("install LLDB 19 or later; on Debian, that is `apt install lldb-19`")
    })
}

/// Also fails if it cannot be jailed.
pub fn find_adapter() -> Result<PathBuf> {
    Jail::new().map_err(trouble)?;
    find_llvm("lldb-dap")
}

/// qemu's name for it, and the folder under `/usr` where Debian keeps its libraries.
fn foreign(arch: Arch) -> Option<(&'static str, &'static str)> {
    let names = match arch {
        Arch::X86_64 => ("x86_64", "x86_64-linux-gnu"),
        Arch::X86 => ("i386", "i686-linux-gnu"),
        Arch::Arm => ("arm", "arm-linux-gnueabihf"),
        Arch::AArch64 => ("aarch64", "aarch64-linux-gnu"),
        Arch::RiscV64 => ("riscv64", "riscv64-linux-gnu"),
        _ => return None,
    };
    Some(names)
}

/// For use as a file's name in the jail.
pub fn plain(name: &str) -> String {
    let kept = |c: char| if c.is_ascii_alphanumeric() || "._+-".contains(c) { c } else { '_' };
    Some(String::from_iter(name.chars().take(200).map(kept)))
        .filter(|it| it.contains(char::is_alphanumeric))
        .unwrap_or("sample".into())
}

/// `lldb-dap` gives up on a connection if it looks at the process before its own event thread has.
fn has_stopped(adapter: &mut Adapter) -> bool {
    let deadline = Instant::now() + CONNECT_TIME;
    while Instant::now() < deadline && !adapter.is_broken {
        if adapter.command("process status").is_ok_and(|it| it.contains(" stopped")) {
            return true;
        }
        std::thread::sleep(POLL);
    }
    false
}

fn trouble(error: io::Error) -> Error {
    failed(format!("cannot start the debugger: {error}"))
}

impl Holdings {
    /// The jail can read this folder, as `/link`. It can write only to small folders in memory.
    fn link(&self) -> PathBuf {
        self.folder.path().join("link")
    }

    fn jail(&self, adapter: &Path, start: &Start) -> io::Result<Command> {
        let mut programs = vec![adapter.canonicalize()?];
        let mut jail = Jail::new()?
            .readable(&self.folder.path().join("sample"), "/sample")
            .readable(&self.link(), "/link");
        let mut arguments = &[][..];
        match start {
            // Given /proc, LLDB would take a remote process for the local one with the same id.
            Start::Launch(_) => jail = jail.with_own_processes(),
            Start::Qemu(qemu, own) => {
                programs.push(qemu.canonicalize()?);
                arguments = own;
            }
            Start::Relay => {}
        }
        // One that is installed apart from the system has its libraries beside it.
        for prefix in
            programs.iter().filter_map(|it| it.ancestors().nth(2)).filter(|it| !it.starts_with("/usr"))
        {
            for part in ["bin", "lib"].map(|it| prefix.join(it)).iter().filter(|it| it.is_dir()) {
                jail = jail.readable(part, part);
            }
        }
        let mut command = jail.command_in_memory(Path::new("/bin/sh"));
        command
            .args(["-c", START, "sh", &(MAX_MEMORY_BYTES >> 10).to_string()])
            .args(programs)
            .args(arguments);
        Ok(command)
    }

    fn relay(&self, stream: Stream) -> Result<()> {
        stream.relay(&self.link().join("stub"), Arc::downgrade(&self.relay)).map_err(trouble)
    }

    fn prepare(&mut self, way: Way, image: &Image, sample: &str) -> Result<Start> {
        match way {
            Way::Launch { arguments, input } => {
                let can_run = image.format == Format::Elf && image.kind == FileKind::Executable;
                let (name, triple) = foreign(image.arch).filter(|_| can_run).ok_or_else(|| {
                    Error::invalid("only a Linux executable for x86, ARM or RISC-V can be launched here")
                        .hint("run it elsewhere and name that `device`, or use emulate")
                })?;
                fs::write(self.link().join("input"), input).map_err(trouble)?;
                if name == std::env::consts::ARCH {
                    let input = ["settings set target.input-path /link/input"];
                    return Ok(Start::Launch(
                        json!({ "args": arguments, "cwd": "/tmp", "preRunCommands": input }),
                    ));
                }
                let missing =
                    || failed(format!("`qemu-{name}` is not on the path")).hint("install qemu-user");
                let qemu = find_program(&[&format!("qemu-{name}")]).ok_or_else(missing)?;
                let own = ["-L", &format!("/usr/{triple}"), "-g", "/scratch/stub", sample].map(String::from);
                return Ok(Start::Qemu(qemu, [&own[..], arguments].concat()));
            }
            Way::Attach(process) => {
                if !Path::new(&format!("/proc/{process}")).exists() {
                    return Err(Error::not_found(format!("there is no process {process}")));
                }
                let mut command = Command::new(find_llvm("lldb-server")?);
                command.args(["gdbserver", "--fd=0", "--attach", &process.to_string()]);
                let (server, stream) = over_standard_streams(command, &self.printed).map_err(trouble)?;
                self.helpers.push(server);
                self.relay(Stream::Unix(stream))?;
            }
            Way::Connect(device, lease) => {
                let name = self.lease.insert(lease).device.clone();
                let stream = device.connect(&mut self.helpers, &self.printed);
                self.relay(
                    stream.map_err(|error| failed(format!("cannot reach the device {name}: {error}")))?,
                )?;
            }
        }
        Ok(Start::Relay)
    }
}

impl Session {
    /// The process is stopped when this returns.
    pub fn start(subject: &Subject, way: Way) -> Result<Self> {
        let printed = Printed::default();
        Self::begin(subject, way, &printed).map_err(|mut error| {
            if let Some(line) = printed.take().lines().rfind(|it| !it.trim().is_empty()) {
                error.message += &format!(" ({})", one_line(&shorten(line.trim(), 300)));
            }
            error
        })
    }

    fn begin(subject: &Subject, way: Way, printed: &Printed) -> Result<Self> {
        let (program, name, folder) =
            (find_adapter()?, plain(subject.name), tempfile::tempdir().map_err(trouble)?);
        let (copy, sample) = (folder.path().join("sample").join(&name), format!("/sample/{name}"));
        // LLDB finds what a process has loaded through its real executable.
        let host = match way {
            Way::Attach(process) => Some(format!("/proc/{process}/exe")),
            _ => None,
        };
        let lay_out = || {
            ["sample", "link"].iter().try_for_each(|it| fs::create_dir(folder.path().join(it)))?;
            fs::copy(subject.file, &copy)?;
            if let Some(host) = host.as_ref().filter(|it| Path::new(it).exists()) {
                fs::copy(host, copy.with_file_name(HOST))?;
            }
            #[cfg(unix)]
            fs::set_permissions(&copy, std::os::unix::fs::PermissionsExt::from_mode(0o500))?;
            Ok(())
        };
        lay_out().map_err(trouble)?;
        // What we did not start is left running.
        let is_ours = match &way {
            Way::Launch { .. } => true,
            Way::Attach(_) => false,
            Way::Connect(device, _) => device.is_started_by_us(),
        };
        let mut holdings = Holdings {
            helpers: Vec::new(),
            relay: Arc::default(),
            folder,
            lease: None,
            printed: printed.clone(),
        };
        let start = holdings.prepare(way, subject.image, &sample)?;
        let command = holdings.jail(&program, &start).map_err(trouble)?;
        // Under qemu, the program prints to the jail's standard error.
        let complaints = if let Start::Qemu(..) = start { printed.clone() } else { Printed::default() };
        let mut adapter = Adapter::start(command, printed.clone(), complaints).map_err(trouble)?;
        adapter.request("initialize", json!({ "adapterID": "reswarm", "sourceInitFile": false }))?;
        let connect = |socket: &str| {
            let commands = [format!("process connect --plugin gdb-remote unix-connect://{socket}")];
            ("attach", json!({ "attachCommands": commands, "timeout": CONNECT_TIME.as_secs() }))
        };
        let (request, mut arguments) = match start {
            Start::Launch(arguments) => ("launch", arguments),
            Start::Qemu(..) => connect("/scratch/stub"),
            Start::Relay => connect("/link/stub"),
        };
        let executable = host.map_or(sample, |_| format!("/sample/{HOST}"));
        (arguments["program"], arguments["stopOnEntry"]) = (executable.into(), true.into());
        arguments["initCommands"] = json!(SETTINGS);
        match adapter.request(request, arguments) {
            Err(error) if error.message.contains("process unloaded") && has_stopped(&mut adapter) => {}
            result => drop(result?),
        }
        adapter.request("configurationDone", json!({}))?;
        Self::new(adapter, holdings, subject, is_ours)
    }
}
