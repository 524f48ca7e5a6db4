//! `reswarm doctor`: checks the installation by using it.

use std::fmt;
use std::net::TcpListener;
use std::process::ExitCode;

use engine::{Engine, Folders, Probe, Settings};
use program::{Arch, Error, ErrorCode, OpenOptions, Result};
use serde::Serialize;

use super::Session;
use crate::agent_flags::AgentFlags;
use crate::{config, output};

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
enum Status {
    Ok,
    Warning,
    Failed,
}

#[derive(Serialize)]
struct Check {
    name: &'static str,
    status: Status,
    detail: String,
}

#[derive(Serialize)]
struct Diagnosis {
    version: &'static str,
    ok: bool,
    checks: Vec<Check>,
}

fn check(name: &'static str, outcome: Result<String>) -> Check {
    match outcome {
        Ok(detail) => Check { name, status: Status::Ok, detail },
        Err(error) => Check { name, status: Status::Failed, detail: error.to_string() },
    }
}

pub fn run(session: &Session, flags: &AgentFlags) -> Result<ExitCode> {
    let (folders, config_file) = config::places()?;
    let settings = config::settings(&session.limits);
    let presence = if config_file.exists() { "" } else { " (not present, and not needed)" };
    let mut checks = vec![check(
        "configuration",
        settings.clone().map(|_| format!("{}{presence}", config_file.display())),
    )];
    if let Ok(settings) = settings {
        checks.push(check("store", store(session, &folders)));
        checks.push(check("cache", cache(&folders)));
        checks.extend(try_workers(&settings).unwrap_or_else(|error| vec![check("workers", Err(error))]));
        checks.push(check("model", model(session, flags)));
        checks.push(match sandbox::Jail::new() {
            Ok(_) => check("jail", Ok("bubblewrap has started one, as outside programs need".into())),
            Err(error) => Check { name: "jail", status: Status::Warning, detail: error.to_string() },
        });
        checks.push(match tools::find_patching_tools() {
            Ok(paths) => {
                check("patching", Ok(Vec::from_iter(paths.iter().map(|it| it.to_string_lossy())).join(", ")))
            }
            Err(error) => Check { name: "patching", status: Status::Warning, detail: error.to_string() },
        });
        checks.push(match debugger::find_adapter() {
            Ok(path) => check("debugger", Ok(format!("{}, for --allow-execute", path.display()))),
            Err(error) => Check { name: "debugger", status: Status::Warning, detail: error.to_string() },
        });
        checks.push(check("managed source", Ok(outside_decompilers())));
        checks.push(match swarm::Python::find() {
            Ok(_) => check("python", Ok("runs confined, for `script` and --allow-python".into())),
            Err(error) => Check { name: "python", status: Status::Warning, detail: error.to_string() },
        });
    }
    let ok = checks.iter().all(|check| check.status != Status::Failed);
    session.printer.result(&Diagnosis { version: engine::VERSION, ok, checks });
    Ok(if ok { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn store(session: &Session, folders: &Folders) -> Result<String> {
    let engine = session.engine()?;
    let health = output::while_waiting("reading the store".into(), || engine.health())?;
    if !health.unusable.is_empty() {
        return Err(super::upkeep::unusable_files(&health.unusable));
    }
    Ok(format!(
        "{} ({} programs and {} files, all read and sound)",
        folders.data.display(),
        health.program_count,
        health.file_count
    ))
}

fn outside_decompilers() -> String {
    let found = Vec::from_iter(
        engine::Outside::ALL.iter().filter_map(|it| it.find()).map(|it| it.display().to_string()),
    );
    if found.is_empty() {
        "pseudo-code only; ilspycmd, jadx or procyon would give source".into()
    } else {
        found.join(", ")
    }
}

/// Starts the outside servers, but asks no model.
fn model(session: &Session, flags: &AgentFlags) -> Result<String> {
    let config = flags.config()?;
    match config.model_for(swarm::Role::Orchestrator) {
        Some(name) => swarm::Crew::new(&session.engine()?, &config, &[])
            .map(|_| format!("{} (not contacted)", program::text::one_line(name))),
        None => {
            config.check().map(|()| "none; only `ask` and `document` need one, which --model names".into())
        }
    }
}

fn unwritable(error: std::io::Error) -> Error {
    Error::new(ErrorCode::Storage, format!("cannot write a scratch file: {error}"))
}

fn cache(folders: &Folders) -> Result<String> {
    let writable =
        std::fs::create_dir_all(&folders.cache).and_then(|()| tempfile::tempfile_in(&folders.cache));
    writable.map_err(|error| unwritable(error).about(folders.cache.display()))?;
    Ok(format!("{} (safe to delete)", folders.cache.display()))
}

/// Uses a scratch store, so that the user's is left as it is.
fn try_workers(settings: &Settings) -> Result<Vec<Check>> {
    let memory_mb = settings.launcher.memory_bytes >> 20;
    let (engine, scratch) = Engine::disposable(settings)?;
    let file = scratch.path().join("program");
    std::fs::write(&file, tiny_program()).map_err(unwritable)?;

    let listener = TcpListener::bind("127.0.0.1:0").ok();
    let probed = engine.probe(Probe {
        file: file.clone(),
        listener: listener.as_ref().and_then(|it| it.local_addr().ok()),
    })?;
    // What the user has allowed, or the host cannot do, is no failure of the installation.
    let has_failed = probed.confinement.failure.is_some();
    let confined = |name, escaped: bool, is_expected: bool, cannot: &str| match escaped {
        false => Check { name, status: Status::Ok, detail: format!("a worker tried, and cannot {cannot}") },
        true => Check {
            name,
            status: if is_expected { Status::Warning } else { Status::Failed },
            detail: format!("a worker can {cannot}; do not open hostile files here"),
        },
    };
    let files = "read or write a file that it was not given";
    let mut checks = vec![
        check("decompiler", decompile(&engine, &file)),
        match &probed.confinement.failure {
            None => check("confinement", Ok(format!("by {}", sandbox::MEANS))),
            Some(why) => Check {
                name: "confinement",
                status: Status::Warning,
                detail: format!("none, as you have allowed: {why}"),
            },
        },
        confined("network", probed.opened_socket, has_failed, "open a socket"),
        confined("files", probed.read_file || probed.wrote_file, has_failed, files),
        confined("programs", probed.started_program, has_failed, "start a program"),
        confined("environment", probed.saw_environment, has_failed, "see environment variables"),
        match probed.exceeded_memory && cfg!(target_os = "macos") {
            true => {
                check("memory", Ok(format!("macOS has no cap, so a worker ends itself at {memory_mb} MB")))
            }
            false => confined(
                "memory",
                probed.exceeded_memory,
                has_failed,
                &format!("use more than {memory_mb} MB"),
            ),
        },
    ];
    let (status, detail) = match probed.confinement.has_landlock {
        true => (Status::Ok, "denies every path, behind the filter on system calls"),
        false => (
            Status::Warning,
            "not available, so only the filter on system calls guards files; it needs Linux 5.13",
        ),
    };
    checks.extend(cfg!(target_os = "linux").then(|| Check {
        name: "landlock",
        status,
        detail: detail.into(),
    }));
    Ok(checks)
}

fn decompile(engine: &Engine, file: &std::path::Path) -> Result<String> {
    let view = engine.open(file, &OpenOptions::default())?.view()?;
    let lines = view.decompile(view.resolve_function("entry")?, None)?.lines;
    if !lines.iter().any(|line| line.contains("return a1 + a2;")) {
        return Err(Error::new(
            ErrorCode::DecompileFailed,
            format!("a test function came out as `{}`", lines.concat()),
        ));
    }
    Ok(format!("works, for {}", Arch::all().map(Arch::name).collect::<Vec<_>>().join(", ")))
}

/// An x86-64 ELF file whose one function adds two numbers.
fn tiny_program() -> Vec<u8> {
    const BASE: u64 = 0x40_0000;
    const CODE: &[u8] = &[0x89, 0xf8, 0x01, 0xf0, 0xc3];
    const HEADERS: u64 = 64 + 56;
    let size = HEADERS + CODE.len() as u64;
    // After the magic: type and machine, entry, where the one program header is and how long.
    let file = [0x1_003e_0002, BASE + HEADERS, 64, 0, 0x0038_0040_0000_0000, 1];
    // A readable, executable segment that holds the whole file.
    let segment = [0x5_0000_0001, 0, BASE, BASE, size, size, 0x1000];
    let words = file.into_iter().chain(segment).flat_map(u64::to_le_bytes);
    b"\x7fELF\x02\x01\x01\0\0\0\0\0\0\0\0\0"
        .iter()
        .copied()
        .chain(words)
        .chain(CODE.iter().copied())
        .collect()
}

impl fmt::Display for Diagnosis {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "reswarm {}", self.version)?;
        self.checks.iter().try_for_each(|check| {
            let status = match check.status {
                Status::Ok => "ok",
                Status::Warning => "warning",
                Status::Failed => "FAILED",
            };
            writeln!(f, "{status:8}{:15}{}", check.name, check.detail)
        })
    }
}
