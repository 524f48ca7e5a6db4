//! Which path is run next, and when one has shown all that it will.

mod observing;

use std::hash::BuildHasher;
use std::rc::Rc;

use program::activity::Deed;
use program::calling::Scalar;
use program::emulation::Stop;
use program::{Address, Format, Function, FunctionKind, Span};
use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};

use super::harvest::Harvest;
use super::origins::Origins;
use super::{MAX_STEPS, MAX_TRANSLATED, Swept, Wanted};
use crate::machine::{Hook, Machine, State};
use crate::translate::{Block, Exit, Key};
use crate::{Flow, Halt};

/// How many steps a path may take without finding anything new. That must be enough for a cipher's set-up. A
/// function that has used them up once is probably looping on something unknown, and gets less afterwards.
const FUEL: i64 = 400_000;
const LITTLE_FUEL: i64 = 10_000;
/// How many blocks a path may go along where another has been. What it has made may be used just after they join.
const MAX_STALE_BLOCKS: u32 = 8;
const MAX_FORKS: usize = 1500;
const MAX_DEPTH: usize = 48;
const MAX_NULL_OFFSET: u64 = 0x10_0000;

/// A call that is under way.
struct Frame {
    entry: Address,
    /// The instruction that made it, and where it returns to.
    site: u64,
    back: u64,
    /// Branches are taken anew for each place that a function is called from. Zero if none is forced.
    context: u64,
    /// Of all the sites that lead here.
    chain: u64,
    depth: usize,
    is_own: bool,
    /// It is inside a library's function whose call has been recorded.
    is_summed_up: bool,
    caller: Option<Rc<Frame>>,
}

enum Resume {
    At(Key),
    /// As if the function that has just been called had returned.
    Return {
        back: u64,
        pops: u16,
    },
    /// A thread or a handler, with its argument.
    Callback(Address, u64),
}

/// A way that has not been gone yet.
struct Fork {
    resume: Resume,
    /// Its context and its address. If that has been visited by the time the fork comes up, it is dropped.
    goal: (u64, u64),
    registers: Vec<u64>,
    /// With one, memory has been marked. Without, it goes on in the memory that the path before it leaves.
    state: Option<State>,
    frame: Rc<Frame>,
}

pub struct Sweeper<'a, 'w> {
    machine: Machine<'a>,
    wanted: &'w Wanted,
    forced: FxHashSet<Address>,
    may_fork: bool,
    /// For each context and block, the first path to get there.
    visited: FxHashMap<(u64, u64), u32>,
    pending: FxHashSet<(u64, u64)>,
    forks: Vec<Fork>,
    entered: FxHashSet<Address>,
    tiring: FxHashSet<Address>,
    /// The calls of the outside that have been made, by their chains. One that is made again fails.
    made: FxHashSet<u64>,
    calls: FxHashMap<Address, Vec<Deed>>,
    harvest: Harvest,
    origins: Origins,
    /// Memory whose permissions it has changed.
    protected: Vec<Span>,
    path: Path,
}

struct Path {
    number: u32,
    frame: Rc<Frame>,
    /// The depth of the frame that it started in, or has since returned to.
    base: usize,
    stale: u32,
    /// The step at which it last found something new, less what it has been charged since.
    fed: i64,
    /// The step at which memory was last looked at, and whether any code has run twice since then.
    looked: i64,
    has_looped: bool,
    /// The last instruction of the last block.
    last: u64,
}

fn ended<T>() -> Flow<T> {
    Err(Halt(Stop::Reached, String::new()))
}

impl Frame {
    fn root(entry: Address) -> Rc<Self> {
        Rc::new(Self {
            entry,
            site: entry.0,
            back: 0,
            context: 1,
            chain: entry.0,
            depth: 0,
            is_own: true,
            is_summed_up: false,
            caller: None,
        })
    }
}

impl<'a, 'w> Sweeper<'a, 'w> {
    pub fn new(mut machine: Machine<'a>, wanted: &'w Wanted) -> Self {
        machine.start_stepping();
        machine.slots.marks = vec![0; crate::slots::COUNT];
        machine.memory.keep_marks();
        machine.memory.is_lenient = true;
        // Much that is unknown is zero, and offsets from that would read the loader's tables.
        let code = machine.subject.memory.image.sections.iter().find(|it| it.permissions.execute);
        if let Some(code) = code.filter(|_| machine.memory.null_end > 0) {
            machine.memory.null_end = code.span.start.0.min(MAX_NULL_OFFSET);
        }
        // Nothing says that a raw blob may not change itself.
        let image = machine.subject.memory.image;
        for segment in image.segments.iter().filter(|_| image.format == Format::Raw) {
            machine.memory.protect(crate::memory::pages_of(segment.span.start.0, segment.span.size()), true);
        }
        machine.memory.news(1);
        let path = Path {
            number: 0,
            frame: Frame::root(Address(0)),
            base: 0,
            stale: 0,
            fed: 0,
            looked: 0,
            has_looped: false,
            last: 0,
        };
        Self {
            machine,
            wanted,
            path,
            forced: wanted.roots.iter().copied().collect(),
            may_fork: true,
            visited: FxHashMap::default(),
            pending: FxHashSet::default(),
            forks: Vec::new(),
            entered: FxHashSet::default(),
            tiring: FxHashSet::default(),
            made: FxHashSet::default(),
            calls: FxHashMap::default(),
            harvest: Harvest::default(),
            origins: Origins::default(),
            protected: Vec::new(),
        }
    }

    /// Runs a function along its own path, and keeps what it has done to memory.
    pub fn initialise(&mut self, entry: Address) {
        let registers = self.machine.slots.save();
        self.may_fork = false;
        self.follow(&Resume::Callback(entry, 0), Frame::root(entry));
        self.may_fork = true;
        self.entered.remove(&entry);
        self.visited.clear();
        self.machine.slots.restore(&registers);
    }

    /// Runs every branch of a function, unless another has led there. Says whether the budget allows for more.
    pub fn explore(&mut self, root: Address) -> bool {
        if self.entered.contains(&root) {
            return true;
        }
        let (registers, state) = (self.machine.slots.save(), self.machine.state.clone());
        self.machine.memory.mark();
        self.follow(&Resume::Callback(root, self.machine.unknown(0)), Frame::root(root));
        while let Some(fork) = self.forks.pop() {
            if let Some(state) = fork.state {
                self.machine.memory.roll_back();
                self.machine.state = state;
            }
            self.pending.remove(&fork.goal);
            if !self.visited.contains_key(&fork.goal) && self.has_budget() {
                self.machine.slots.restore(&fork.registers);
                self.follow(&fork.resume, fork.frame);
            }
        }
        self.machine.memory.roll_back();
        self.machine.slots.restore(&registers);
        self.machine.state = state;
        self.has_budget()
    }

    pub fn finish(self, is_whole: bool) -> Swept {
        let mut deeds = Vec::from_iter(self.calls.into_values().flatten());
        deeds.extend(self.harvest.finish(self.machine.subject, &deeds));
        Swept {
            deeds,
            entered: self.entered.iter().filter(|it| self.wanted.own.contains(it)).count(),
            is_whole,
        }
    }

    fn has_budget(&self) -> bool {
        self.machine.steps < MAX_STEPS && self.machine.translated < MAX_TRANSLATED
    }

    fn function(&self, entry: Address) -> Option<&'a Function> {
        self.machine.subject.facts.function(entry)
    }

    /// Runs one path to its end.
    fn follow(&mut self, resume: &Resume, frame: Rc<Frame>) {
        let (steps, number) = (self.machine.steps, self.path.number + 1);
        self.path = Path {
            number,
            base: frame.depth,
            last: frame.entry.0,
            frame,
            stale: 0,
            fed: steps,
            looked: steps,
            has_looped: false,
        };
        self.machine.memory.news(1);
        self.origins.start_path();
        let mut outcome = self.resume(resume);
        while outcome.is_ok() {
            outcome = self.step();
        }
        // What a loop has left when its fuel ran out is not a result.
        if outcome.is_err_and(|halt| halt.0 != Stop::StepLimit) {
            self.look(None);
        }
    }

    fn resume(&mut self, resume: &Resume) -> Flow<()> {
        let word = Scalar::integer(self.machine.convention.word);
        match *resume {
            Resume::At((address, thumb)) => {
                self.machine.pc = address;
                self.machine.slots.values[usize::from(self.machine.mode)] = thumb.into();
                Ok(())
            }
            Resume::Return { back, pops } => {
                self.machine.leave_assuming(back, (word, self.machine.unknown(8)), pops)
            }
            Resume::Callback(entry, argument) => {
                self.entered.insert(entry);
                self.machine.enter(entry.0 | u64::from(self.function(entry).is_some_and(|it| it.thumb)))?;
                let mut places = self.machine.convention.arguments();
                (0..6).try_for_each(|index| {
                    let value = if index == 0 { argument } else { self.machine.unknown(index) };
                    self.machine.assume(|machine| machine.deliver(&places.place(word), word, value))
                })
            }
        }
    }

    fn fork(&mut self, resume: Resume, goal: (u64, u64), frame: Rc<Frame>) {
        let is_open = self.may_fork && self.forks.len() < MAX_FORKS && !self.visited.contains_key(&goal);
        if is_open && self.pending.insert(goal) {
            let state = (!matches!(resume, Resume::Return { .. })).then(|| self.machine.state.clone());
            state.iter().for_each(|_| self.machine.memory.mark());
            self.forks.push(Fork { resume, goal, registers: self.machine.slots.save(), state, frame });
        }
    }

    fn feed(&mut self) {
        (self.path.fed, self.path.stale) = (self.machine.steps, 0);
    }

    fn step(&mut self) -> Flow<()> {
        if self.machine.arch.has_modes() {
            self.machine.pc &= !1;
        }
        let (frame, key) = (self.path.frame.clone(), self.machine.key());
        let fuel = if self.tiring.contains(&frame.entry) { LITTLE_FUEL } else { FUEL };
        self.machine.max_steps = self.path.fed + fuel;
        if self.machine.steps > self.machine.max_steps || !self.has_budget() {
            self.tiring.insert(frame.entry);
            return Err(Halt(Stop::StepLimit, String::new()));
        }
        if let Some(caller) = frame.caller.clone().filter(|_| key.0 == frame.back) {
            self.path.base = self.path.base.min(caller.depth);
            (self.path.frame, self.path.last) = (caller, frame.site);
            self.path.has_looped |= frame.is_own;
            self.look_unless_busy(key.0);
            return Ok(());
        }
        match self.machine.hooks.get(&key.0).copied() {
            Some(Hook::Import(index)) => self.call_outside(index),
            Some(Hook::Indirect(resolver)) => self.machine.resolve_indirect(resolver),
            Some(Hook::Return | Hook::Until) => ended(),
            None if !self.may_be_code(key.0) => ended(),
            None => self.visit(&frame, key.0).and_then(|()| self.run_block(&frame, key)),
        }
    }

    fn visit(&mut self, frame: &Frame, address: u64) -> Flow<()> {
        match self.visited.get(&(frame.context, address)) {
            None => {
                self.visited.insert((frame.context, address), self.path.number);
                self.feed();
                if self.is_written(address) {
                    self.sign("runs code that it has written");
                    return ended();
                }
            }
            Some(number) if *number == self.path.number => self.path.has_looped = true,
            Some(_) => self.path.stale += u32::from(frame.depth <= self.path.base),
        }
        if self.path.stale > MAX_STALE_BLOCKS { ended() } else { Ok(()) }
    }

    /// A pointer that has been guessed leads to zeros or to data, which is not worth running.
    fn may_be_code(&mut self, address: u64) -> bool {
        let (image, region) = (self.machine.subject.memory.image, self.machine.memory.region(address));
        let is_executable = image.segment(Address(address)).is_some_and(|it| it.permissions.execute);
        let is_allowed = is_executable
            || region.is_some_and(|it| it.name == "mapped")
            || self.protected.iter().any(|it| it.contains(Address(address)));
        let is_known = self.machine.block((address, false)).is_some() && !self.machine.memory.is_stale;
        is_known
            || (is_allowed
                && (address >= 0x100 || image.format == Format::Raw)
                && self.machine.number(address, 8).is_ok_and(|it| it != 0))
    }

    fn is_written(&mut self, address: u64) -> bool {
        let now = self.machine.memory.bytes(address, 8).unwrap_or_default();
        let own = self.machine.subject.memory.slice(Address(address), 8);
        let image = self.machine.subject.memory.image;
        now.iter().any(|it| *it != 0)
            && own.map_or(!image.is_mapped(Address(address)), |own| {
                own != now && image.import_at(Address(address)).is_none()
            })
    }

    fn run_block(&mut self, frame: &Rc<Frame>, key: Key) -> Flow<()> {
        let (first, before) = (self.machine.translate(key)?, self.machine.steps);
        let block = self.machine.block(key).map_or_else(ended, Ok)?;
        let outcome = self.machine.execute(first);
        self.path.has_looped |= self.machine.steps - before > block.count + 1;
        self.path.last = block.last;
        match outcome {
            Ok(is_call) if is_call => self.call(frame, block),
            Ok(_) => {
                self.branch(frame, block, key.1);
                Ok(())
            }
            Err(Halt(Stop::SystemCall, _)) => self.call_kernel(),
            Err(Halt(Stop::Unsupported, _)) => {
                self.machine.steps += 1;
                self.machine.skip_instruction();
                Ok(())
            }
            Err(halt @ Halt(Stop::StepLimit, _)) => {
                self.tiring.insert(frame.entry);
                self.branch(frame, block, key.1);
                Err(halt)
            }
            Err(halt) => Err(halt),
        }
    }

    /// Keeps the ways out of a block that were not taken.
    fn branch(&mut self, frame: &Rc<Frame>, block: Block, thumb: bool) {
        if frame.context == 0 {
            return;
        }
        let (facts, taken) = (self.machine.subject.facts, self.machine.pc);
        let others = match block.exit {
            Exit::Branch(target) => vec![target, block.next],
            Exit::Other => {
                let switches = self.function(frame.entry).into_iter().flat_map(|it| &it.switches);
                switches
                    .filter(|it| it.jump.0 == block.last)
                    .flat_map(|it| &it.cases)
                    .map(|it| it.1.0)
                    .collect()
            }
            Exit::Call | Exit::Return => Vec::new(),
        };
        // A loop that has just ended may have decoded something that the next one overwrites.
        if self.path.has_looped
            && !self.visited.contains_key(&(frame.context, taken))
            && matches!(block.exit, Exit::Branch(_))
        {
            self.look(None);
        }
        for other in others.into_iter().filter(|it| *it != taken) {
            self.fork(Resume::At((other, thumb)), (frame.context, other), frame.clone());
        }
        // After a tail call, the callee has the frame.
        let callee = facts
            .function(Address(taken))
            .filter(|it| it.entry != frame.entry && !self.machine.hooks.contains_key(&taken));
        if let Some(callee) = callee.filter(|_| block.exit == Exit::Other) {
            self.path.frame =
                self.frame_for(callee.entry, (block.last, frame.back), frame, frame.caller.clone());
        }
    }

    fn frame_for(
        &mut self,
        entry: Address,
        (site, back): (u64, u64),
        from: &Frame,
        caller: Option<Rc<Frame>>,
    ) -> Rc<Frame> {
        self.entered.insert(entry);
        let is_own = self.wanted.own.contains(&entry);
        let is_library = self.function(entry).is_some_and(|it| it.kind == FunctionKind::Library);
        let is_summed_up =
            !is_own && (from.is_summed_up || (from.is_own && is_library && self.note_library_call(entry)));
        Rc::new(Frame {
            entry,
            site,
            back,
            context: if self.forced.contains(&entry) { site } else { 0 },
            chain: FxBuildHasher.hash_one((from.chain, site)),
            depth: caller.as_ref().map_or(0, |it| it.depth + 1),
            is_own,
            is_summed_up,
            caller,
        })
    }

    fn call(&mut self, frame: &Rc<Frame>, block: Block) -> Flow<()> {
        let (back, thumb) = (self.machine.return_address()?, self.machine.arch.mode_bit());
        let (target, next) = (self.machine.pc & !thumb, back & !thumb);
        // Code finds out where it is by a call of the next instruction.
        if target == next {
            return Ok(());
        }
        self.look_unless_busy(next);
        if self.machine.hooks.contains_key(&target) {
            return Ok(());
        }
        let function = self.function(Address(target));
        let skip = Resume::Return { back, pops: function.map_or(0, |it| it.signature.pops) };
        if !self.may_be_code(target) || frame.depth >= MAX_DEPTH {
            return self.resume(&skip);
        }
        if function.is_none_or(|it| it.returns) && frame.context != 0 {
            self.fork(skip, (frame.context, next), frame.clone());
        }
        self.path.frame = self.frame_for(Address(target), (block.last, next), frame, Some(frame.clone()));
        Ok(())
    }
}
