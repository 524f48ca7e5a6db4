//! Really running a program, under the debugger.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Instant;

use debugger::{LANDMARK, Session, Subject, Way};
use debugging::{Debugged, Live, Observed, Script, bytes};
use engine::View;
use parking_lot::Mutex;
use program::{BinaryId, Error, ErrorCode, FileOffset, Format, Result};
use schemars::JsonSchema;
use serde::Deserialize;

use super::{Binary, Target};
use crate::{Context, Effect, Reader, Tool, page};

pub fn tools() -> Vec<Tool> {
    let debugs = "Really run the program under LLDB, and do these commands in order. The first call starts it, stopped; \
        later ones go on with the same process until it exits or `end`. Places are our names and static addresses, \
        whatever ASLR does, or the process's own addresses, or $REGISTER+OFFSET.";
    let observes = "Really run the program, and check what is known of a function against its calls. Records its \
        arguments, results, callees and the allocations that it is handed, says where they contradict its prototype or \
        struct, and offers indirect calls as edits for annotate. It goes on with debug's process, if there is one.";
    vec![
        Tool::new("debug", Effect::Execute, debug, debugs).command(
            "debug",
            &["commands"],
            &["./server --allow-execute 'break check_key' continue registers 'read $rdi 32' finish"],
        ),
        Tool::new("observe", Effect::Execute, observe, observes).command(
            "observe",
            &["target"],
            &["./server parse_request --allow-execute --stdin 'GET /'"],
        ),
    ]
}

type Slot = Arc<Mutex<Option<Live>>>;

/// One caller's processes, one for each program. They end, and free their devices, with the last clone.
#[derive(Clone, Default)]
pub struct Processes(Arc<Mutex<HashMap<BinaryId, Slot>>>);

/// How to get a process, if there is none yet.
#[derive(Deserialize, JsonSchema)]
struct Start {
    /// The command line for a launch, which is confined and has no network.
    #[serde(default)]
    arguments: Vec<String>,
    /// Its standard input: text, or hex:00ff.
    stdin: Option<String>,
    /// Connect to this configured device instead, or to `any` that is free.
    device: Option<String>,
    /// Attach to this process instead. Not for agents.
    pid: Option<u32>,
    /// How many seconds the call may take. Then the process is interrupted.
    timeout_s: Option<f64>,
}

impl Start {
    fn is_launch(&self) -> bool {
        !self.arguments.is_empty() || self.stdin.is_some()
    }

    fn session(&self, context: &Context, view: &View, deadline: Instant) -> Result<Session> {
        let (settings, program) = (context.engine.settings(), view.program());
        let input = self.stdin.as_deref().unwrap_or_default();
        let input = input.strip_prefix("hex:").map_or(Ok(input.into()), bytes)?;
        let way = match (&self.device, self.pid) {
            (None, None) => Way::Launch { arguments: &self.arguments, input: &input },
            // A process of the user's own is a way out of every jail.
            (None, Some(_)) if context.workspace.is_some() || context.reader == Reader::Model => {
                return Err(Error::new(
                    ErrorCode::NotAllowed,
                    "an agent or a script may not attach to a process",
                )
                .hint("launch the program, or name a configured `device`"));
            }
            (None, Some(pid)) if !self.is_launch() => Way::Attach(pid),
            (Some(name), None) if !self.is_launch() => {
                let all = Vec::from_iter(settings.devices.keys().map(String::as_str));
                let wanted = Vec::from_iter(all.iter().copied().filter(|it| name == "any" || it == name));
                if wanted.is_empty() {
                    let hint = match all.is_empty() {
                        true => "config.toml has none under [devices]".into(),
                        false => format!("the devices are {}", all.join(", ")),
                    };
                    return Err(Error::not_found(format!("no device `{name}`")).hint(hint));
                }
                let lease = debugger::lease(&settings.folders.data.join("devices"), &wanted, deadline)?;
                Way::Connect(&settings.devices[&lease.device], lease)
            }
            _ => {
                return Err(Error::invalid("give only one of `device`, `pid`, and `arguments` with `stdin`"));
            }
        };
        let image = view.image();
        let landmark = match image.format == Format::Elf
            && image.file_offset(image.base) == Some(FileOffset(0))
        {
            true => program.read_file(FileOffset(LANDMARK.start.into()), LANDMARK.end - LANDMARK.start)?,
            false => Vec::new(),
        };
        Session::start(
            &Subject { file: program.patched_sample()?, name: program.file_name(), image, landmark },
            way,
        )
    }

    /// Lets `work` have the caller's process for this program, with the call's deadline.
    fn with_process<T>(
        &self,
        context: &Context,
        view: &View,
        work: impl FnOnce(&mut Live, Instant) -> Result<T>,
    ) -> Result<T> {
        let timeout = page::seconds(self.timeout_s)?.unwrap_or(context.engine.settings().timeout);
        let slot = context.processes.0.lock().entry(view.program().id().clone()).or_default().clone();
        let (mut slot, request) =
            (slot.lock(), format!("{:?}", (&self.arguments, &self.stdin, &self.device, self.pid)));
        let is_given = self.is_launch() || self.device.is_some() || self.pid.is_some();
        let live = match &mut *slot {
            Some(live) if is_given && live.request != request => {
                return Err(Error::invalid("a process that was started in another way is still there")
                    .hint("end it first, with debug's command `end`"));
            }
            Some(live) => live,
            none => none.insert(Live::new(self.session(context, view, Instant::now() + timeout)?, request)),
        };
        let result = work(live, Instant::now() + timeout);
        live.is_new = false;
        slot.take_if(|live| live.is_ended || live.session.is_over());
        result
    }
}

impl Processes {
    fn has(&self, view: &View) -> bool {
        let slot = self.0.lock().get(view.program().id()).cloned();
        slot.is_some_and(|it| it.lock().is_some())
    }
}

#[derive(Deserialize, JsonSchema)]
struct Debug {
    #[serde(flatten)]
    of: Binary,
    /// Each is break PLACE, watch PLACE [SIZE] [read], delete PLACE, continue, step [N], next [N], finish, registers [NAME...], set REGISTER VALUE, read PLACE [SIZE], write PLACE HEX, stack or end.
    #[serde(default)]
    commands: Vec<String>,
    #[serde(flatten)]
    start: Start,
}

fn debug(context: &Context, Debug { of, commands, start }: Debug) -> Result<Debugged> {
    let script = Script::parse(&commands)?;
    let view = context.view(&of.binary)?;
    if script.only_ends() && !context.processes.has(&view) {
        return Err(Error::not_found("there is no process to end"));
    }
    start.with_process(context, &view, |live, deadline| script.run(live, &view, deadline))
}

#[derive(Deserialize, JsonSchema)]
struct Observe {
    #[serde(flatten)]
    at: Target,
    /// How many calls to record. The default is 20.
    max_calls: Option<usize>,
    /// Do not follow malloc and the like, which is slow in a program that allocates much.
    #[serde(default)]
    skip_allocations: bool,
    #[serde(flatten)]
    start: Start,
}

fn observe(
    context: &Context,
    Observe { at, max_calls, skip_allocations, start }: Observe,
) -> Result<Observed> {
    let view = context.view(&at.of.binary)?;
    let function = view.resolve_function(&at.target)?;
    start.with_process(context, &view, |live, deadline| {
        debugging::observe(live, &view, function, max_calls, !skip_allocations, deadline)
    })
}
