//! Interprets the C, and notes all that the machine code needs to do the same.

use std::rc::Rc;

use program::nesting::with_stack;
use program::syntax::Binary;
use program::{Address, Span};
use rustc_hash::FxHashMap;

use super::code::{Access, Code, Node, Passed, Source, Step, Test};
use super::value::{self, Kind, Origin, Value};
use crate::float;
use crate::machine::Machine;
use crate::overlay::{JUNK, Layout, Overlay, Piece, mix};

const MAX_STEPS: u32 = 3000;
const MAX_CALLS: usize = 100;
/// A loop whose end depends on the input is given up after so many rounds. Another input makes it shorter.
const MAX_ROUNDS: u16 = 12;
/// How many elements one instruction may go through.
const MAX_REPEATS: u32 = 2048;
/// A callee is taken to fill at most so much of what it is given.
const MAX_FILLED: u64 = 256;

/// A source, and how many values it has made before.
pub type Key = (Source, u32);

#[derive(Clone, Default)]
pub struct Input {
    /// Decides each value that has not been chosen.
    pub seed: u64,
    pub chosen: FxHashMap<Key, u128>,
}

pub struct Made {
    pub key: Key,
    pub bits: u128,
    /// For memory, where it is and its size.
    pub place: Option<(u64, u8)>,
    pub is_compared: bool,
}

/// One outcome of a test.
pub struct Sighting {
    pub test: Test,
    pub kind: Kind,
    pub is_true: bool,
    pub operands: [Value; 2],
    /// How many events came before it.
    pub after: usize,
}

pub enum Deed {
    /// Its index in the code, its target, its arguments and its results.
    Call(usize, u128, Vec<u128>, Vec<u128>),
    Return(Option<u128>),
    Trap,
}

pub struct Event {
    /// The memory that has been made up since the event before.
    pub made: Vec<Piece>,
    pub stores: Vec<Piece>,
    /// The parts of the stack that a callee can see by now, and those that this one changes.
    pub shared: Vec<Span>,
    pub filled: Vec<Span>,
    pub deed: Deed,
}

#[derive(Default)]
pub struct Trace {
    pub seed: u64,
    /// The parameters come first.
    pub made: Vec<Made>,
    pub events: Vec<Event>,
    pub sightings: Vec<Sighting>,
    pub steps: u32,
    /// The elements that single instructions have gone through.
    pub repeats: u32,
    /// Why it has not reached its end.
    pub obstacle: Option<String>,
}

/// Why a run stops: an obstacle, or else its end.
type Stopped<T> = Result<T, Option<String>>;

fn obstacle<T>(why: &str) -> Stopped<T> {
    Err(Some(why.into()))
}

struct Runner<'r, 'a> {
    code: &'r Code,
    input: &'r Input,
    machine: &'r mut Machine<'a>,
    /// Whether there is more to learn of a test.
    is_open: &'r [bool],
    memory: Overlay,
    /// The last value that was stored at each address, or made up there.
    stored: FxHashMap<u64, Value>,
    variables: Vec<Value>,
    counts: Vec<u32>,
    /// How often each step has gone round its loop on an input's account.
    rounds: Vec<u16>,
    has_compared_input: bool,
    pieces: Vec<Piece>,
    shared: Vec<Span>,
    trace: Trace,
}

pub fn run(
    code: &Code,
    input: &Input,
    is_open: &[bool],
    machine: &mut Machine,
    layout: &Rc<Layout>,
) -> Trace {
    let mut runner = Runner {
        code,
        input,
        machine,
        is_open,
        memory: Overlay::new(layout.clone()),
        stored: FxHashMap::default(),
        variables: vec![u128::from_le_bytes([JUNK; 16]).into(); code.variables],
        counts: vec![0; code.sources as usize],
        rounds: vec![0; code.steps.len()],
        has_compared_input: false,
        pieces: Vec::new(),
        shared: Vec::new(),
        trace: Trace { seed: input.seed, ..Trace::default() },
    };
    let Err(obstacle) = runner.run();
    Trace { obstacle, ..runner.trace }
}

/// Most values of a pointer's size look like pointers, each to memory of its own. Most others are small.
fn make_up(kind: Kind, word: u8, random: u64) -> u128 {
    let (dice, number) = (random % 100, random >> 8);
    let bits: u128 = match kind {
        Kind::Bool => (number & 1).into(),
        Kind::Float(size) => {
            let odd = [0.0, -0.0, 1.0, f64::NAN, f64::INFINITY, 1e10, -3e9];
            let value =
                if dice < 20 { odd[number as usize % odd.len()] } else { (number % 257) as f64 / 4.0 - 16.0 };
            float::convert(value.to_bits().into(), 8, size)
        }
        _ if kind.size() > 8 => u128::from(mix(random)) << 64 | u128::from(mix(!random)),
        _ if kind.size() == word && word == 2 && dice >= 50 => (0x8000 + (number & 0x3ff0)).into(),
        _ if kind.size() == word && word > 2 && dice >= 25 => {
            (0x7000_0000 + (number & 0xfff_fff0) + (number & 0x7f << 32)).into()
        }
        _ => match dice % 25 {
            0..5 => 0,
            5..16 => (number % 9).into(),
            16..18 => u128::MAX - u128::from(number % 3),
            18..21 => (number % 300).into(),
            _ => mix(random).into(),
        },
    };
    bits & kind.mask()
}

impl Runner<'_, '_> {
    fn make(&mut self, source: Source, kind: Kind, place: Option<(u64, u8)>) -> Value {
        let key = (source, self.counts[source as usize]);
        self.counts[source as usize] += 1;
        let random = mix(self.input.seed ^ mix(u64::from(key.0) << 32 | u64::from(key.1)));
        let bits = self
            .input
            .chosen
            .get(&key)
            .map_or_else(|| make_up(kind, self.machine.convention.word, random), |it| it & kind.mask());
        let bits = if kind == Kind::Bool { bits & 1 } else { bits };
        self.trace.made.push(Made { key, bits, place, is_compared: false });
        Value {
            bits,
            origin: Some(Origin {
                input: self.trace.made.len() as u32 - 1,
                shift: 0,
                mask: kind.mask() as u64,
                scale: 1,
            }),
        }
    }

    fn encode(&self, bits: u128, size: u8) -> [u8; 16] {
        if self.machine.slots.is_big {
            (bits << (128 - 8 * u32::from(size))).to_be_bytes()
        } else {
            bits.to_le_bytes()
        }
    }

    fn run(&mut self) -> Stopped<std::convert::Infallible> {
        for (source, Passed { kind, .. }, home) in &self.code.parameters {
            let value = self.make(*source, *kind, None);
            match *home {
                Ok(variable) => self.variables[variable] = value,
                Err(address) => {
                    self.memory.supply(
                        address,
                        &self.encode(value.bits, kind.size())[..kind.size().into()],
                        &mut Vec::new(),
                    );
                    self.stored.insert(address, value);
                }
            }
        }
        let mut next = 0;
        loop {
            (next, self.trace.steps) = (next + 1, self.trace.steps + 1);
            if self.trace.steps > MAX_STEPS + self.code.steps.len() as u32 {
                return obstacle("no input was found for which it ends soon");
            }
            match &self.code.steps[next - 1] {
                Step::Do(node) => drop(self.evaluate(node)?),
                Step::Jump(target) => next = *target,
                Step::Branch(node, target, is_loop) => {
                    self.has_compared_input = false;
                    let (holds, rounds) = (self.evaluate(node)?.bits != 0, &mut self.rounds[next - 1]);
                    *rounds =
                        if holds { *rounds + u16::from(*is_loop && self.has_compared_input) } else { 0 };
                    if *rounds > MAX_ROUNDS {
                        return obstacle("no input was found for which its loops end soon");
                    }
                    next = if holds { next } else { *target };
                }
                Step::Switch(node, kind, first, cases, default) => {
                    let value = self.evaluate(node)?;
                    let found = cases.iter().find(|it| it.0 == value.bits);
                    for (test, case) in (*first..).zip(cases) {
                        self.note(test, *kind, case.0 == value.bits, [value, case.0.into()]);
                    }
                    self.note(
                        first + cases.len() as Test,
                        *kind,
                        found.is_none(),
                        [value, value.bits.into()],
                    );
                    next = found.map_or(*default, |it| it.1);
                }
                Step::Return(node) => {
                    let value = node.as_ref().map(|it| self.evaluate(it)).transpose()?;
                    self.shared.clear();
                    self.record(Deed::Return(value.map(|it| it.bits)), Vec::new());
                    return Err(None);
                }
            }
        }
    }

    fn note(&mut self, test: Test, kind: Kind, is_true: bool, operands: [Value; 2]) {
        for origin in operands.iter().filter_map(|it| it.origin) {
            (self.trace.made[origin.input as usize].is_compared, self.has_compared_input) = (true, true);
        }
        if self.is_open[test as usize] {
            self.trace.sightings.push(Sighting {
                test,
                kind,
                is_true,
                operands,
                after: self.trace.events.len(),
            });
        }
    }

    fn record(&mut self, deed: Deed, filled: Vec<Span>) {
        let stores = self.memory.take_written(&self.shared).into_iter().map(|it| it.0).collect();
        self.trace.events.push(Event {
            made: std::mem::take(&mut self.pieces),
            stores,
            shared: self.shared.clone(),
            filled,
            deed,
        });
    }

    /// If the value points into the frame, others can see all of that object from now on. Returns the rest of the variable.
    fn share(&mut self, value: Value) -> Option<Span> {
        let address = Address(value.bits.try_into().ok()?);
        let object = Span::find(&self.code.objects, address, |it| it.span)?;
        let visible = Span::subtract(&[object.span], self.code.save_area.as_slice());
        self.shared.extend(Vec::from_iter(visible.into_iter().filter(|it| !self.shared.contains(it))));
        let member = object.members.iter().find(|it| it.contains(address))?;
        Some(Span::new(address, (member.end - address).min(MAX_FILLED)))
    }

    /// Outside its objects, the frame has what only the machine code knows of.
    fn allow(&self, address: u64, access: Access) -> Stopped<()> {
        let (layout, whole) = (&self.memory.layout, Span::new(Address(address), access.size.into()));
        let is_inside = |span: Span| span.overlap(whole) == Some(whole);
        let is_allowed = access.is_direct
            || !(layout.is_stack(address) || layout.is_stack(whole.end.0))
            || address
                >= layout.entry.wrapping_add_signed(self.machine.arch.stack_bias().into())
                    + self.machine.word()
            || Span::find(&self.code.objects, whole.start, |it| it.span).is_some_and(|it| is_inside(it.span))
            || self.code.save_area.is_some_and(is_inside);
        let arch = self.machine.arch;
        let last = if address > arch.last_pointer() { arch.last_address() } else { arch.last_pointer() };
        let wraps = address.checked_add(access.size.into()).is_none_or(|end| end > last);
        if is_allowed && !wraps { Ok(()) } else { obstacle("a pointer leaves its object on the stack") }
    }

    fn load(&mut self, source: Source, access: Access, address: u64) -> Stopped<Value> {
        self.allow(address, access)?;
        let mut all = [0; 16];
        let bytes = &mut all[..access.size.into()];
        if self.memory.layout.is_fixed(address) {
            self.machine
                .memory
                .read(address, bytes)
                .map_err(|_| Some("it reads through a null pointer".to_owned()))?;
        } else if !self.memory.read(address, bytes) {
            let value = self.make(source, access.kind, Some((address, access.size)));
            self.memory.supply(
                address,
                &self.encode(value.bits, access.size)[..bytes.len()],
                &mut self.pieces,
            );
            self.stored.insert(address, value);
            self.memory.read(address, bytes);
        }
        let bits = if self.machine.slots.is_big {
            u128::from_be_bytes(all) >> (128 - 8 * u32::from(access.size))
        } else {
            u128::from_le_bytes(all)
        };
        if access.kind == Kind::Bool && bits > 1 {
            return obstacle("it reads a `bool` that is neither true nor false");
        }
        let stored = self.stored.get(&address).filter(|it| it.bits & access.kind.mask() == bits);
        Ok(Value {
            bits,
            origin: stored
                .and_then(|it| it.origin)
                .map(|it| Origin { mask: it.mask & access.kind.mask() as u64, ..it }),
        })
    }

    fn store(&mut self, access: Access, address: u64, value: Value) -> Stopped<()> {
        self.allow(address, access)?;
        let layout = &self.memory.layout;
        if layout.is_fixed(address) || layout.is_fixed(address + u64::from(access.size) - 1) {
            return obstacle("it writes to constant memory");
        }
        let bytes = &self.encode(value.bits, access.size)[..access.size.into()];
        if access.is_compared {
            self.memory.write(address, bytes)
        } else {
            self.memory.supply(address, bytes, &mut self.pieces)
        }
        self.stored.insert(address, value);
        if !access.is_direct || !self.memory.layout.is_stack(address) {
            self.share(value);
        }
        Ok(())
    }

    fn call(&mut self, index: usize, target: &Node, arguments: &[Node]) -> Stopped<Value> {
        let (call, target) = (&self.code.calls[index], self.evaluate(target)?);
        let arguments = arguments.iter().map(|it| self.evaluate(it)).collect::<Stopped<Vec<_>>>()?;
        let filled = Vec::from_iter(arguments.iter().filter_map(|it| self.share(*it)));
        let results =
            Vec::from_iter(call.results.iter().map(|(source, it)| self.make(*source, it.kind, None)));
        let bits = |values: &[Value]| Vec::from_iter(values.iter().map(|it| it.bits));
        self.record(Deed::Call(index, target.bits, bits(&arguments), bits(&results)), filled.clone());
        if !call.returns || self.trace.events.len() >= MAX_CALLS {
            return Err(call.returns.then(|| "it makes too many calls".into()));
        }
        self.memory.forget(&filled);
        let whole =
            results.iter().zip(&call.results).fold(0, |all, (value, (_, it))| all | value.bits << it.shift);
        Ok(Value { bits: whole, origin: results.first().and_then(|it| it.origin) })
    }

    fn evaluate(&mut self, node: &Node) -> Stopped<Value> {
        let undefined = |why: &str| Some(why.to_owned());
        Ok(match node {
            Node::Constant(bits) => (*bits).into(),
            Node::Get(variable) => self.variables[*variable],
            Node::Convert(from, to, operand) => {
                value::convert(*from, *to, self.evaluate(operand)?).map_err(undefined)?
            }
            Node::Set(variable, value) => {
                self.variables[*variable] = self.evaluate(value)?;
                self.variables[*variable]
            }
            Node::Load(source, access, address) => {
                let address = self.evaluate(address)?.bits as u64;
                self.load(*source, *access, address)?
            }
            Node::Store(access, address, value) => {
                let (value, address) = (self.evaluate(value)?, self.evaluate(address)?.bits as u64);
                self.store(*access, address, value).map(|()| value)?
            }
            Node::Unary(operator, kind, operand) => value::unary(*operator, *kind, self.evaluate(operand)?),
            Node::Binary(operator, kind, left, right) => {
                let (left, right) =
                    with_stack(|| Stopped::Ok((self.evaluate(left)?, self.evaluate(right)?)))?;
                value::binary(*operator, *kind, left, right).map_err(undefined)?
            }
            Node::Compare(test, operator, kind, left, right) => {
                let operands = [self.evaluate(left)?, self.evaluate(right)?];
                let is_true = value::compare(*operator, *kind, operands[0].bits, operands[1].bits);
                self.note(*test, *kind, is_true, operands);
                u128::from(is_true).into()
            }
            Node::Logical(operator, left, right) => {
                let left = with_stack(|| self.evaluate(left))?;
                if (left.bits != 0) == (*operator == Binary::Or) {
                    left
                } else {
                    with_stack(|| self.evaluate(right))?
                }
            }
            Node::Choice(condition, arms) => {
                let holds = with_stack(|| self.evaluate(condition))?.bits != 0;
                with_stack(|| self.evaluate(&arms[usize::from(!holds)]))?
            }
            Node::Wide(wide, operands) => {
                let mut inputs = [0; 3];
                for (input, operand) in inputs.iter_mut().zip(operands) {
                    *input = self.evaluate(operand)?.bits;
                }
                wide.compute(inputs).unwrap_or_default().into()
            }
            Node::OnBits(function, width, operands) => {
                let mut inputs = [0; 2];
                for (input, operand) in inputs.iter_mut().zip(operands) {
                    *input = self.evaluate(operand)?.bits as u64;
                }
                let mask = u64::MAX >> (64 - width);
                u128::from(function(inputs[0] & mask, inputs[1] as u32 % width, *width) & mask).into()
            }
            Node::Sequence(parts) => parts.iter().try_fold(0.into(), |_, it| self.evaluate(it))?,
            Node::While(condition, body) => {
                for _ in 0..=MAX_REPEATS {
                    if self.evaluate(condition)?.bits == 0 {
                        return Ok(0.into());
                    }
                    self.trace.repeats += 1;
                    self.evaluate(body)?;
                }
                return obstacle("no input was found for which its loops end soon");
            }
            Node::Call(index, target, arguments) => self.call(*index, target, arguments)?,
            Node::Trap => {
                self.record(Deed::Trap, Vec::new());
                return Err(None);
            }
            Node::Unknown(why) => return obstacle(why),
        })
    }
}
