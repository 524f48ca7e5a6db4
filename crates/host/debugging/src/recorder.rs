//! Records one function's calls, and the allocations around them, with breakpoints.

use std::collections::{BTreeMap, HashMap};
use std::time::Instant;

use debugger::{Halt, Motion, Point};
use engine::View;
use program::calling::{Convention, Operand, Scalar, Shape};
use program::{Address, Function, ReferenceKind, Result};
use schemars::JsonSchema;
use serde::Serialize;

use crate::live::{Live, Spot};
use crate::verdicts::{self, Block, Seen};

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

#[derive(Serialize, JsonSchema)]
pub struct Call {
    pub return_address: Spot,
    pub arguments: Vec<Seen>,
    pub has_returned: bool,
    pub result: Option<Seen>,
}

pub struct Record {
    pub calls: Vec<Call>,
    /// How often each place in the process led to each other.
    pub callees: BTreeMap<(u64, Spot), u64>,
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

/// Leaves none of its breakpoints behind.
pub fn record(
    live: &mut Live,
    view: &View,
    (function, shape): (&Function, &Shape),
    max_calls: usize,
    follows_allocations: bool,
    deadline: Instant,
) -> Result<Record> {
    let mut recorder = Recorder {
        live,
        view,
        function,
        shape: shape.clone(),
        max_calls,
        points: HashMap::new(),
        entry: 0,
        sites: HashMap::new(),
        allocators: HashMap::new(),
        pending: Vec::new(),
        blocks: BTreeMap::new(),
        calls: Vec::new(),
        callees: BTreeMap::new(),
    };
    let outcome = recorder.set_traps(follows_allocations).and_then(|()| recorder.record(deadline));
    let Recorder { live, points, calls, callees, .. } = recorder;
    if !live.session.is_over() {
        points.into_values().try_for_each(|it| live.session.remove(it))?;
    }
    outcome.map(|()| Record { calls, callees })
}
