//! Runs the machine code on what the C has been given, and compares each thing that it does.

use std::rc::Rc;

use program::calling::{Place, Scalar};
use program::checking::{Content, Difference, Input};
use program::emulation::Stop;
use program::plan::{Plan, Rewrite};
use program::processor::{Abi, FLOAT, Registers, SystemCalls};
use program::{Address, Arch, Function, Span};
use rustc_hash::{FxHashMap, FxHashSet};

use super::code::{Call, Code};
use super::run::{Deed, Event, Trace};
use crate::Halt;
use crate::machine::{Hook, Machine};
use crate::overlay::{JUNK, Layout, Overlay};
use crate::slots::Bits;
use crate::translate::Exit;

const TOC_SAVE: i32 = 24;

/// How many instructions the machine code may take for each step of the C, and besides.
const STEPS_A_STEP: i64 = 100;
const SPARE_STEPS: i64 = 20_000;
const MAX_CONTENTS_SHOWN: usize = 64;

pub enum Verdict {
    Same,
    Different(Difference),
    Unknown(String),
}

/// What the machine code has come to.
#[derive(Clone, Copy)]
enum Arrival {
    /// With its target.
    Call(u64),
    SystemCall,
    Return,
    Trap,
}

enum Failure {
    Differs(String),
    Unknown(String),
}

impl From<Halt> for Failure {
    fn from(Halt(_, why): Halt) -> Self {
        Self::Unknown(if why.is_empty() { "the machine code does not end".into() } else { why })
    }
}

pub struct Replay<'r> {
    code: &'r Code,
    plan: &'r Plan,
    layout: Rc<Layout>,
    rewrites: FxHashMap<u64, Vec<Rewrite>>,
    /// As the function finds them, apart from its parameters.
    registers: Vec<u64>,
    /// Those that a callee may change, by their numbers.
    volatile: Vec<(u8, Vec<Bits>)>,
    /// The stretches of code that compared runs have been through, and those that this one has since its last event.
    reached: FxHashSet<(u64, u64)>,
    passed: Vec<(u64, u64)>,
    /// The function's instruction that has run last.
    site: u64,
}

impl<'r> Replay<'r> {
    pub fn new(machine: &mut Machine, layout: &Rc<Layout>, code: &'r Code, plan: &'r Plan) -> Self {
        let (abi, names) = (Abi::of(machine.subject.memory.image), Registers::of(machine.arch));
        let mut rewrites = FxHashMap::<_, Vec<_>>::default();
        plan.rewrites.iter().for_each(|(at, it)| rewrites.entry(at.0).or_default().push(*it));
        let is_volatile = |number: &u8| {
            abi.volatile >> number & 1 == 1
                && Some(*number) != abi.extended_result
                && (*number < FLOAT || machine.arch != Arch::X86)
        };
        let numbers = Vec::from_iter((0..64).filter(is_volatile));
        // 16-bit x86 code can use all 32 bits of a register.
        let name = |it: u8| {
            if machine.arch == Arch::X86_16 && it < 8 && it != abi.stack_pointer {
                names.sized_name(it, 4)
            } else {
                names.name(it).into()
            }
        };
        let all = Vec::from_iter((0..FLOAT).map(name).filter(|it| !it.is_empty()));
        let volatile = Vec::from_iter(numbers.into_iter().map(|it| (it, name(it))));
        let volatile = Vec::from_iter(volatile.into_iter().map(|it| (it.0, machine.slots.bits(&it.1))));
        machine.start_stepping();
        let before = machine.slots.save();
        // Those that the emulator has set, such as the thread's pointer, stay.
        for name in all.iter().map(String::as_str) {
            if machine.slots.get(name) == Some(0) && !["zero", "g0"].contains(&name) {
                machine.slots.set(name, u128::from_le_bytes([JUNK; 16]));
            }
        }
        volatile.iter().for_each(|it| machine.slots.fill(&it.1, JUNK));
        let known = plan.pinned.iter().chain(&plan.at_entry).map(|(number, value)| (*number, value.0));
        let floats = abi.float_count.filter(|_| plan.frame.unnamed.is_some()).map(|number| (number, 0));
        known
            .chain(floats)
            .for_each(|(number, value)| _ = machine.slots.set(names.name(number), value.into()));
        machine.slots.set(machine.convention.stack_pointer, layout.entry.into());
        let registers = machine.slots.save();
        machine.slots.restore(&before);
        let (reached, passed) = Default::default();
        Self { code, plan, layout: layout.clone(), rewrites, registers, volatile, reached, passed, site: 0 }
    }

    /// Sorted and merged.
    pub fn reached(&self) -> Vec<Span> {
        Span::merge(
            self.reached
                .iter()
                .map(|(start, end)| Span { start: Address(*start), end: Address(*end) })
                .collect(),
        )
    }

    pub fn compare(&mut self, machine: &mut Machine, trace: &Trace) -> Verdict {
        let before = machine.slots.save();
        let mut overlay = Overlay::new(self.layout.clone());
        overlay.clear(trace.seed);
        machine.memory.set_overlay(Some(overlay));
        self.passed.clear();
        let outcome = self.follow(machine, trace);
        machine.memory.set_overlay(None);
        machine.slots.restore(&before);
        machine.state.windows.clear();
        match outcome {
            Ok(()) => Verdict::Same,
            Err(Failure::Unknown(why)) => Verdict::Unknown(why),
            Err(Failure::Differs(message)) => {
                self.reached.extend(&self.passed);
                Verdict::Different(Difference {
                    address: Address(self.site),
                    message,
                    input: self.input(trace),
                })
            }
        }
    }

    fn input(&self, trace: &Trace) -> Input {
        let hex = |bits: &u128| format!("{bits:#x}");
        let content = |it: &super::run::Made| {
            it.place.map(|(at, size)| Content { address: Address(at), size, value: hex(&it.bits) })
        };
        let result = |it: &Event| {
            if let Deed::Call(.., results) = &it.deed {
                Some(Vec::from_iter(results.iter().map(hex)).join(", "))
            } else {
                None
            }
        };
        Input {
            arguments: trace.made.iter().take(self.code.parameters.len()).map(|it| hex(&it.bits)).collect(),
            memory: trace.made.iter().filter_map(content).take(MAX_CONTENTS_SHOWN).collect(),
            call_results: trace.events.iter().filter_map(result).collect(),
        }
    }

    fn follow(&mut self, machine: &mut Machine, trace: &Trace) -> Result<(), Failure> {
        let function = machine
            .subject
            .facts
            .function(self.plan.entry)
            .ok_or(Failure::Unknown("it is no function".into()))?;
        machine.slots.restore(&self.registers);
        (machine.steps, machine.max_steps) =
            (0, SPARE_STEPS + STEPS_A_STEP * i64::from(trace.steps + trace.repeats));
        machine.go_to(function.entry.0 | u64::from(function.thumb));
        machine.return_to_us()?;
        self.code
            .parameters
            .iter()
            .zip(&trace.made)
            .try_for_each(|((_, passed, _), made)| machine.give(passed, made.bits))?;
        machine.memory.overlay.iter_mut().for_each(|it| drop(it.take_written(&[self.layout.stack])));
        if let Some([Rewrite::KnowsSign(number)]) = self.rewrites.get(&function.entry.0).map(Vec::as_slice) {
            let sign = machine.register(Registers::of(machine.arch).name(*number)) >> 31;
            machine.slots.set("NG", sign.into());
        }
        for event in &trace.events {
            machine
                .memory
                .overlay
                .iter_mut()
                .for_each(|overlay| event.made.iter().for_each(|it| overlay.put(*it)));
            let arrival = self.advance(machine, function)?;
            self.compare_deed(machine, &event.deed, arrival)?;
            compare_stores(machine, function, &self.plan.frame.reserved, event)?;
            self.reached.extend(self.passed.drain(..));
            if let Deed::Call(index, _, _, results) = &event.deed {
                self.come_back(machine, &self.code.calls[*index], results)?;
                machine.memory.overlay.iter_mut().for_each(|it| it.forget(&event.filled));
            }
        }
        Ok(())
    }

    /// Runs until the function calls or returns. A compiler's helper is no callee, since the C does not show it.
    fn advance(&mut self, machine: &mut Machine, function: &Function) -> Result<Arrival, Failure> {
        let thumb_bit = machine.arch.mode_bit();
        loop {
            machine.pc &= !thumb_bit;
            match machine.hooks.get(&machine.pc).copied() {
                Some(Hook::Return) => return Ok(Arrival::Return),
                Some(Hook::Import(index)) if machine.pc != function.entry.0 => {
                    machine.call_import(index)?;
                    continue;
                }
                _ if machine.steps > machine.max_steps => {
                    return Err(Halt(Stop::StepLimit, String::new()).into());
                }
                _ => {}
            }
            let key = machine.key();
            let first = machine.translate(key)?;
            let block = machine.block(key).ok_or(Failure::Unknown("its code is not mapped".into()))?;
            let halt = machine.execute(first).err();
            // A conditional instruction of ARM's can leave a block before its end.
            let last = if halt.is_some() { machine.pc } else { machine.came_from };
            let exit = if last == block.last { block.exit } else { Exit::Other };
            self.passed.push((key.0, if last == block.last { block.next } else { last + 1 }));
            let is_own = function.contains(Address(last));
            let rewrites = self.rewrites.get(&last).filter(|_| is_own).map_or(&[][..], Vec::as_slice);
            self.site = if is_own { last } else { self.site };
            match halt {
                _ if rewrites.contains(&Rewrite::Trap) => return Ok(Arrival::Trap),
                Some(Halt(Stop::SystemCall, _)) => return Ok(Arrival::SystemCall),
                Some(halt) => return Err(halt.into()),
                None => {}
            }
            // A call to the next instruction is a real one only if nothing follows it.
            let has_left = machine.pc & !1 != block.next & !1 || !function.contains(Address(block.next));
            let mut is_call = is_own && has_left && exit == Exit::Call;
            let mut target = machine.pc;
            for rewrite in rewrites {
                match (rewrite, exit) {
                    (Rewrite::Always, Exit::Branch(to)) => machine.pc = to,
                    (Rewrite::Never, _) => machine.pc = block.next,
                    (Rewrite::TailCall, _) => is_call = has_left,
                    (Rewrite::CallRegister(number), _) => {
                        target = machine.register(Registers::of(machine.arch).name(*number))
                    }
                    (Rewrite::Call(callee), _) if machine.arch.is_powerpc64() && target == callee.0 + 8 => {
                        target = callee.0
                    }
                    (Rewrite::Skip, _) if is_call => {
                        return_to_caller(machine, 0)?;
                        is_call = false;
                    }
                    (Rewrite::Call(_) | Rewrite::NoReturn | Rewrite::LoopsBack(_), _) => {}
                    _ => is_call = false,
                }
            }
            match self.plan.switches.iter().find(|it| it.jump.0 == last && !it.tables.is_empty()) {
                Some(switch)
                    if !is_call
                        && !machine.arch.is_avr()
                        && switch.cases.iter().all(|it| it.1.0 != machine.pc & !thumb_bit)
                        && has_left =>
                {
                    return Err(Failure::Unknown("its index leaves a table of jumps".into()));
                }
                _ if is_call && self.plan.switches.iter().all(|it| it.jump.0 != last) => {
                    return Ok(Arrival::Call(target));
                }
                _ => {}
            }
        }
    }

    fn compare_deed(&self, machine: &mut Machine, deed: &Deed, arrival: Arrival) -> Result<(), Failure> {
        let differs = |what: String, ours: u128, theirs: u128| {
            Err(Failure::Differs(format!("{what} {ours:#x} in the C, and {theirs:#x} in the machine code")))
        };
        match (deed, arrival) {
            (Deed::Trap, Arrival::Trap) => Ok(()),
            (Deed::Return(None), Arrival::Return) if !self.code.results.is_empty() => {
                Err(Failure::Differs("the C returns no value".into()))
            }
            (Deed::Return(value), Arrival::Return) => self.code.results.iter().try_for_each(|passed| {
                let (ours, theirs) =
                    (value.unwrap_or(0) >> passed.shift & passed.kind.mask(), machine.take(passed)?);
                if passed.agree(ours, theirs) {
                    Ok(())
                } else {
                    differs("the result is".into(), ours, theirs)
                }
            }),
            (Deed::Call(index, target, arguments, _), Arrival::Call(_) | Arrival::SystemCall)
                if self.code.calls[*index].is_system_call == matches!(arrival, Arrival::SystemCall) =>
            {
                let number = SystemCalls::of(machine.subject.memory.image)
                    .map(|it| Registers::of(machine.arch).name(it.number));
                let (is_same, theirs) = match arrival {
                    Arrival::Call(theirs) => {
                        (callee(machine, *target as u64) == callee(machine, theirs), theirs)
                    }
                    _ => {
                        let theirs = machine.register(number.unwrap_or_default());
                        (*target == u128::MAX || *target as u32 == theirs as u32, theirs)
                    }
                };
                if !is_same {
                    return differs("the callee is".into(), *target, theirs.into());
                }
                for ((passed, ours), position) in
                    self.code.calls[*index].arguments.iter().zip(arguments).zip(1..)
                {
                    let theirs = machine.take(passed)?;
                    if !passed.agree(*ours, theirs) {
                        return differs(format!("argument {position} of this call is"), *ours, theirs);
                    }
                }
                Ok(())
            }
            _ => {
                let ours = match deed {
                    Deed::Call(index, ..) => self.code.calls[*index]
                        .site
                        .map_or("makes a call".into(), |it| format!("makes the call at {it}")),
                    Deed::Return(_) => "returns".into(),
                    Deed::Trap => "traps".into(),
                };
                let theirs = match arrival {
                    Arrival::Call(_) | Arrival::SystemCall => "makes this call",
                    Arrival::Return => "returns",
                    Arrival::Trap => "traps",
                };
                Err(Failure::Differs(format!("the C {ours} where the machine code {theirs}")))
            }
        }
    }

    fn come_back(&self, machine: &mut Machine, call: &Call, results: &[u128]) -> Result<(), Failure> {
        if call.is_system_call {
            machine.skip_instruction();
        } else {
            // A far call, or one with a 32-bit operand, has pushed two bytes more.
            let is_long =
                machine.arch == Arch::X86_16 && matches!(machine.number(self.site, 1)?, 0x66 | 0x9a);
            return_to_caller(machine, call.pops + 2 * u16::from(is_long))?;
        }
        // The stub that leads to another file keeps the caller's `r2` in its frame.
        if machine.arch.is_powerpc64() && !call.is_system_call {
            let place = (Place::Stack(TOC_SAVE), 8);
            let table = machine.register("r2");
            machine.deliver(&vec![place], Scalar::integer(8), table)?;
        }
        let changed = self.volatile.iter().filter(|it| call.preserves >> it.0 & 1 == 0);
        changed.for_each(|it| machine.slots.fill(&it.1, JUNK));
        Ok(call
            .results
            .iter()
            .zip(results)
            .try_for_each(|((_, passed), bits)| machine.give(passed, *bits))?)
    }
}

fn return_to_caller(machine: &mut Machine, pops: u16) -> Result<(), Failure> {
    let (back, pointer) = (machine.return_address()?, machine.convention.stack_pointer);
    if machine.convention.link.is_none() {
        let top = machine
            .register(pointer)
            .wrapping_add(u64::from(machine.convention.return_address_size) + u64::from(pops));
        machine.slots.set(pointer, top.into());
    }
    machine.slots.values[usize::from(machine.mode)] = back & machine.arch.mode_bit();
    machine.pc = back;
    Ok(())
}

/// One number for a function and all the stubs that lead to it.
fn callee(machine: &mut Machine, target: u64) -> u64 {
    const AVR_BANKS: u64 = 2;
    let (facts, target) = (
        machine.subject.facts,
        Address(match machine.arch {
            // The C has a pointer as the program does, which says nothing of which 128 KB of flash it is in.
            arch if arch.is_avr() => {
                let pointer = if target <= arch.last_pointer() { target } else { arch.code_pointer(target) };
                let mut places = (0..AVR_BANKS).map(|bank| arch.code_address(bank << 16 | pointer & 0xffff));
                let entry = places.find(|it| machine.subject.facts.function(Address(*it)).is_some());
                entry.unwrap_or(arch.code_address(pointer & 0xffff))
            }
            arch if arch.is_small() => target,
            arch if arch.pointer_size() == 4 || arch == Arch::RiscV64 || arch.is_mips() => target & !1,
            _ => target,
        }),
    );
    let chain = std::iter::successors(Some(target), |it| facts.function(*it)?.thunk_to);
    let real = chain.take(8).last().unwrap_or(target);
    match facts.image.import_at(real) {
        Some(_) => machine.number(real.0, machine.word()).unwrap_or_default(),
        None => real.0,
    }
}

/// A store of what was there already need not be in both.
fn compare_stores(
    machine: &mut Machine,
    function: &Function,
    reserved: &[i32],
    event: &Event,
) -> Result<(), Failure> {
    // A register that any function may change, as one for a `switch` does.
    const AVR_RAMPZ: u64 = 0x5b;
    let (word, arch, back) = (machine.word(), machine.arch, machine.stubs);
    let endian = arch.endian();
    let Some(overlay) = &mut machine.memory.overlay else { return Ok(()) };
    for piece in &event.stores {
        let mut theirs = [0; 8];
        overlay.read(piece.start, &mut theirs);
        if let Some((at, ours)) = piece.iter().find(|(at, ours)| theirs[(at - piece.start) as usize] != *ours)
        {
            let theirs = theirs[(at - piece.start) as usize];
            return Err(Failure::Differs(format!(
                "by here the byte at {at:#x} is {ours:#x} in the C, and {theirs:#x} in the machine code"
            )));
        }
    }
    for (mut piece, before) in overlay.take_written(&event.shared) {
        piece.mask &= !event
            .stores
            .binary_search_by_key(&piece.start, |it| it.start)
            .map_or(0, |found| event.stores[found].mask);
        // A return address, a saved register or the stack protector's value can lie where the C has an object.
        let is_hidden = |at: u64| {
            let place = (at / word * word).wrapping_sub(overlay.layout.entry) as i32;
            let value = endian.number(&piece.bytes[(at % 8 / word * word) as usize..][..word as usize]);
            let is_kept =
                reserved.contains(&place) || value & !1 == back || function.contains(Address(value));
            (overlay.layout.is_stack(at) && is_kept) || (arch.is_avr() && at == AVR_RAMPZ)
        };
        if let Some((at, byte)) =
            piece.iter().find(|(at, byte)| before[(at - piece.start) as usize] != *byte && !is_hidden(*at))
        {
            return Err(Failure::Differs(format!(
                "by here the machine code has stored {byte:#x} at {at:#x}, and the C has not"
            )));
        }
    }
    Ok(())
}
