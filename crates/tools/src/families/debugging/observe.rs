//! The `observe` tool: records the calls of one function in a real run.

use std::collections::{BTreeMap, HashMap};
use std::fmt;
use std::time::Instant;

use debugger::{Halt, Motion, Point};
use engine::View;
use program::calling::{Convention, Operand, Scalar, Shape};
use program::text::{quoted, shorten};
use program::{Address, Function, ReferenceKind, Result};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::Start;
use super::live::{Live, Spot, State};
use super::verdicts::{self, Block, Finding, Seen};
use crate::Context;
use crate::families::{Target, bare};

const DEFAULT_CALLS: usize = 20;
const MAX_CALLS: usize = 1000;
const CALLS_SHOWN: usize = 20;
/// Each stop takes milliseconds, so a place in a hot loop is let go after this many.
const MAX_HITS: u64 = 200;
const TEXT_BYTES: usize = 128;
/// How the instructions start that can leave a function, on the processors that LLDB knows.
const LEAVING: &[&str] = &["call", "jmp", "notrack", "bl", "br", "bx", "jal", "jr", "c.j"];

/// Each with the argument that it frees, and those whose product it allocates.
const ALLOCATORS: &[(&str, Option<usize>, &[usize])] = &[
    ("malloc", None, &[0]),
    ("calloc", None, &[0, 1]),
    ("realloc", Some(0), &[1]),
    ("reallocarray", Some(0), &[1, 2]),
    ("aligned_alloc", None, &[1]),
    ("free", Some(0), &[]),
    ("operator new", None, &[0]),
    ("operator delete", Some(0), &[]),
    ("_Znw", None, &[0]),
    ("_Zna", None, &[0]),
    ("_Zdl", Some(0), &[]),
    ("_Zda", Some(0), &[]),
];

#[derive(Deserialize, JsonSchema)]
pub struct Input {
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

#[derive(Serialize)]
pub struct Call {
    pub return_address: Spot,
    pub arguments: Vec<Seen>,
    pub has_returned: bool,
    pub result: Option<Seen>,
}

#[derive(Serialize)]
struct Callee {
    from: Address,
    to: Spot,
    /// At least.
    count: u64,
}

#[derive(Serialize)]
pub struct Observed {
    function: String,
    calls: Vec<Call>,
    callees: Vec<Callee>,
    findings: Vec<Finding>,
    /// For `annotate`: the calls that the analysis does not have.
    edits: Vec<Value>,
    state: State,
    printed: String,
}

#[derive(Clone, Copy)]
enum Awaited {
    Call(usize),
    Allocation(u64),
}

struct Pending {
    address: u64,
    thread: u64,
    stack: u64,
    what: Awaited,
}

/// Its addresses are the process's.
struct Recorder<'r> {
    live: &'r mut Live,
    view: &'r View,
    function: &'r Function,
    shape: Shape,
    max_calls: usize,
    points: HashMap<u64, Point>,
    entry: u64,
    /// The function's own calls, with how often each has run.
    sites: HashMap<u64, u64>,
    /// By row of [`ALLOCATORS`]. True for a call through the import's slot, and false for an entry.
    allocators: HashMap<u64, (usize, bool)>,
    pending: Vec<Pending>,
    blocks: BTreeMap<u64, u64>,
    calls: Vec<Call>,
    callees: BTreeMap<(u64, Spot), u64>,
}

fn allocator(name: &str) -> Option<usize> {
    let is_family = |own: &str| own.starts_with("_Z") || own.starts_with("operator");
    ALLOCATORS.iter().position(|it| name == it.0 || (is_family(it.0) && name.starts_with(it.0)))
}

impl Recorder<'_> {
    fn trap(&mut self, address: u64) -> Result<u64> {
        if !self.points.contains_key(&address) {
            self.points.insert(address, self.live.session.break_at(address)?);
        }
        Ok(address)
    }

    fn trap_static(&mut self, address: Address) -> Result<u64> {
        self.live.runtime(self.view, address).and_then(|it| self.trap(it))
    }

    fn set_traps(&mut self, follows_allocations: bool) -> Result<()> {
        let (view, function) = (self.view, self.function);
        self.entry = self.trap_static(function.entry)?;
        for instruction in view.program().function_listing(function.entry)? {
            let text = instruction.text.to_lowercase();
            let stays = instruction.mentions.iter().any(|it| function.contains(*it) && *it != function.entry);
            let is_branch = text.starts_with('b')
                && instruction.mentions.iter().any(|it| view.facts().function(*it).is_some());
            if (is_branch || LEAVING.iter().any(|it| text.starts_with(it))) && !stays {
                let site = self.trap_static(instruction.address)?;
                self.sites.insert(site, 0);
            }
        }
        if !follows_allocations {
            return Ok(());
        }
        let mut places = Vec::from_iter(
            view.facts()
                .functions
                .iter()
                .filter_map(|it| Some((it.entry, allocator(&view.name(it.entry))?, false))),
        );
        for (import, row) in view.image().imports.iter().filter_map(|it| Some((it, allocator(&it.name)?))) {
            let is_direct =
                |from| view.program().function_around(from).is_some_and(|it| it.thunk_to.is_none());
            let calls = view.program().references()?.iter().filter(|it| {
                it.to == import.slot
                    && matches!(it.kind, ReferenceKind::Call | ReferenceKind::Jump)
                    && is_direct(it.from)
            });
            places.extend(calls.map(|it| (it.from, row, true)));
        }
        for (address, row, is_call) in places {
            let address = self.trap_static(address)?;
            self.allocators.insert(address, (row, is_call));
        }
        Ok(())
    }

    fn await_return(&mut self, what: Awaited) -> Result<u64> {
        let (address, stack) = (self.live.return_address(self.view)?, self.live.session.register("sp")?);
        self.pending.push(Pending { address, thread: self.live.session.thread(), stack, what });
        self.trap(address)
    }

    fn see(&mut self, operand: &Operand, bits: Option<u64>) -> Seen {
        let pointer = bits.filter(|it| !operand.scalar.is_float && *it >= verdicts::LOWEST_POINTER);
        let bytes = pointer.and_then(|it| self.live.session.read(it, TEXT_BYTES).ok());
        let block = pointer.and_then(|it| {
            let (start, size) = self.blocks.range(..=it).next_back()?;
            Some(Block { size: *size, offset: it - start }).filter(|it| it.offset < it.size)
        });
        let place = pointer.map(|it| self.live.spot(self.view, it)).filter(|it| it.address.is_some());
        Seen::new(operand, bits, bytes.as_deref(), block, place)
    }

    fn result(&mut self, scalar: Scalar) -> Result<u64> {
        self.live.value(self.view, &Convention::of(self.view.image()).result(scalar))
    }

    fn note_returns(&mut self, pc: u64) -> Result<()> {
        if self.pending.iter().all(|it| it.address != pc) {
            return Ok(());
        }
        let (thread, stack) = (self.live.session.thread(), self.live.session.register("sp")?);
        // A tail call makes two return at once.
        let is_done = |it: &mut Pending| it.address == pc && it.thread == thread && it.stack <= stack;
        for Pending { what, .. } in Vec::from_iter(self.pending.extract_if(.., is_done)).into_iter().rev() {
            match what {
                Awaited::Allocation(size) => {
                    let start = self.result(Scalar::integer(self.view.image().arch.pointer_size()))?;
                    self.blocks.insert(start, size);
                }
                Awaited::Call(index) => {
                    // x87's registers have a format of their own.
                    let is_x87 =
                        |it: &Operand| it.scalar.is_float && self.view.image().arch == program::Arch::X86;
                    let result = self.shape.result.clone().filter(|it| !is_x87(it)).map(|operand| {
                        let bits = self.result(operand.scalar).ok();
                        self.see(&operand, bits)
                    });
                    (self.calls[index].has_returned, self.calls[index].result) = (true, result);
                }
            }
        }
        Ok(())
    }

    fn note_call(&mut self) -> Result<()> {
        let shape = self.shape.clone();
        let values = self.live.arguments(self.view, &shape);
        let arguments = shape.parameters.iter().zip(values).map(|(it, bits)| self.see(it, bits)).collect();
        let address = self.await_return(Awaited::Call(self.calls.len()))?;
        let return_address = self.live.spot(self.view, address);
        self.calls.push(Call { return_address, arguments, has_returned: false, result: None });
        Ok(())
    }

    fn note_allocator(&mut self, row: usize) -> Result<()> {
        let (convention, (_, freed, factors)) = (Convention::of(self.view.image()), ALLOCATORS[row]);
        let mut places = convention.arguments();
        let places = [(); 3].map(|()| places.place(Scalar::integer(convention.word)));
        if let Some(index) = freed {
            self.blocks.remove(&self.live.value(self.view, &places[index])?);
        }
        let sizes =
            factors.iter().map(|it| self.live.value(self.view, &places[*it])).collect::<Result<Vec<_>>>()?;
        if let Some(size) = sizes.into_iter().reduce(u64::saturating_mul) {
            self.await_return(Awaited::Allocation(size))?;
        }
        Ok(())
    }

    fn note_callee(&mut self, site: u64) -> Result<()> {
        let to = self.live.here(self.view)?;
        if to.address.is_none_or(|it| it == self.function.entry || !self.function.contains(it)) {
            *self.callees.entry((site, to)).or_default() += 1;
        }
        let hits = self.sites.entry(site).or_default();
        *hits += 1;
        let is_needed = site == self.entry
            || self.allocators.contains_key(&site)
            || self.pending.iter().any(|it| it.address == site);
        if *hits >= MAX_HITS
            && !is_needed
            && let Some(point) = self.points.remove(&site)
        {
            self.sites.remove(&site);
            self.live.session.remove(point)?;
        }
        Ok(())
    }

    fn record(&mut self, deadline: Instant) -> Result<()> {
        loop {
            let pc = self.live.session.register("pc")?;
            self.note_returns(pc)?;
            let is_full = self.calls.len() >= self.max_calls;
            if is_full && self.calls.iter().all(|it| it.has_returned) {
                return Ok(());
            }
            if pc == self.entry && !is_full {
                self.note_call()?;
            }
            let allocator = self.allocators.get(&pc).copied();
            if let Some((row, false)) = allocator {
                self.note_allocator(row)?;
            }
            let steps = self.sites.contains_key(&pc) || matches!(allocator, Some((_, true)));
            match self.live.session.run(if steps { Motion::Step } else { Motion::Continue }, deadline)? {
                Halt::Stopped(why) if !why.starts_with("signal") => {}
                _ => return Ok(()),
            }
            if self.sites.contains_key(&pc) {
                self.note_callee(pc)?;
            }
            if let Some((row, true)) = allocator {
                self.note_allocator(row)?;
            }
        }
    }
}

/// The edits for calls whose target is a function of the file, but is not what the analysis has there.
fn offers(view: &View, callees: &[Callee]) -> Result<Vec<Value>> {
    let mut edits = Vec::new();
    for (from, to) in callees.iter().filter_map(|it| Some((it.from, it.to.address?))) {
        let is_known = view.references_from(from)?.iter().any(|it| {
            it.from == from
                && matches!(it.kind, ReferenceKind::Call | ReferenceKind::Jump)
                && view.through_thunks(to).any(|to| to == it.to)
        });
        edits.extend(
            (!is_known)
                .then(|| json!({ "action": "reference", "target": from, "value": format!("call {to}") })),
        );
    }
    Ok(edits)
}

pub fn observe(
    context: &Context,
    Input { at, max_calls, skip_allocations, start }: Input,
) -> Result<Observed> {
    let view = &context.view(&at.of.binary)?;
    let function = view.resolve_function(&at.target)?;
    let shape = view.shape(function.entry)?;
    start.with_process(context, view, |live, deadline| {
        let mut recorder = Recorder {
            live,
            view,
            function,
            shape,
            max_calls: max_calls.unwrap_or(DEFAULT_CALLS).clamp(1, MAX_CALLS),
            points: HashMap::new(),
            entry: 0,
            sites: HashMap::new(),
            allocators: HashMap::new(),
            pending: Vec::new(),
            blocks: BTreeMap::new(),
            calls: Vec::new(),
            callees: BTreeMap::new(),
        };
        let outcome = recorder.set_traps(!skip_allocations).and_then(|()| recorder.record(deadline));
        let Recorder { live, shape, points, calls, callees, .. } = recorder;
        if !live.session.is_over() {
            points.into_values().try_for_each(|it| live.session.remove(it))?;
        }
        outcome?;
        let callee = |((from, to), count)| Some(Callee { from: live.fixed(view, from)?, to, count });
        let callees = Vec::from_iter(callees.into_iter().filter_map(callee));
        Ok(Observed {
            function: view.name(function.entry).into(),
            findings: verdicts::judge(view, &shape, &calls),
            edits: offers(view, &callees)?,
            calls,
            callees,
            state: live.state(view)?,
            printed: live.session.take_printed(),
        })
    })
}

impl fmt::Display for Observed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "calls of {}: {}; then {}", bare(&self.function), self.calls.len(), self.state)?;
        for (call, number) in self.calls.iter().take(CALLS_SHOWN).zip(1..) {
            let arguments =
                Vec::from_iter(call.arguments.iter().map(|it| format!("{}={it}", bare(&it.name))));
            let result = match &call.result {
                Some(result) => format!(" = {result}"),
                None if call.has_returned => String::new(),
                None => " has not returned".into(),
            };
            let caller = call
                .return_address
                .name
                .as_ref()
                .map(|it| format!(", from {}", bare(it)))
                .unwrap_or_default();
            writeln!(f, "{number}. ({}){result}{caller}", arguments.join(", "))?;
        }
        for Callee { from, to, count } in &self.callees {
            let address = to.address.unwrap_or(to.runtime);
            writeln!(
                f,
                "{from} called {address} {} x{count}",
                bare(to.name.as_deref().unwrap_or("outside the file"))
            )?;
        }
        self.findings.iter().try_for_each(|it| writeln!(f, "{it}"))?;
        if !self.edits.is_empty() {
            writeln!(f, "edits for annotate: {}", json!(self.edits))?;
        }
        if self.printed.is_empty() {
            Ok(())
        } else {
            write!(f, "printed {}", quoted(&shorten(&self.printed, 2000)))
        }
    }
}
