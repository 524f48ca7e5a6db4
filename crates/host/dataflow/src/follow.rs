//! Follows values through operations and across calls, nearest first.

use std::collections::{HashMap, HashSet, VecDeque};
use std::fmt;
use std::rc::Rc;
use std::time::{Duration, Instant};

use program::ssa::{Opcode, Operation};
use program::text::bare;
use program::{Address, Result};
use schemars::JsonSchema;
use serde::Serialize;

use crate::body::{Bodies, Body};
use crate::flows::{Crossing, Memory};

const DEADLINE: Duration = Duration::from_secs(20);

#[derive(Serialize, JsonSchema)]
struct Step {
    function: String,
    address: Address,
    /// How many calls were crossed to get here.
    depth: usize,
    code: String,
    /// Where the value starts or ends up, if it does so here.
    notes: Vec<String>,
}

#[derive(Serialize, JsonSchema)]
pub struct Traced {
    items: Vec<Step>,
    /// The limit or the deadline cut it short.
    truncated: bool,
}

#[derive(Clone)]
struct Place {
    body: Rc<Body>,
    depth: usize,
    /// The call that led into this function. The value leaves through that call only.
    entered_by: Option<Rc<(Place, Address)>>,
}

struct Follower<'v> {
    bodies: Bodies<'v>,
    start: Address,
    /// It is made when a value first goes through memory.
    memory: Option<Memory<'v>>,
    depth: usize,
    deadline: Instant,
    queue: VecDeque<(Place, u32)>,
    /// Each with its function and line.
    steps: Vec<((usize, usize), Step)>,
    functions: HashMap<Address, usize>,
}

pub fn follow(
    bodies: Bodies,
    body: &Rc<Body>,
    starts: Vec<u32>,
    is_forward: bool,
    depth: usize,
    limit: usize,
) -> Result<Traced> {
    let start = Place { body: body.clone(), depth: 0, entered_by: None };
    let queue = starts.into_iter().map(|value| (start.clone(), value)).collect();
    let mut follower = Follower {
        bodies,
        start: body.source.entry,
        memory: None,
        depth,
        deadline: Instant::now() + DEADLINE,
        queue,
        steps: Vec::new(),
        functions: HashMap::new(),
    };
    let mut seen = HashSet::new();
    while follower.steps.len() <= limit && Instant::now() < follower.deadline {
        let Some((place, value)) = follower.queue.pop_front() else { break };
        if seen.insert((place.body.source.entry, place.entered_by.as_ref().map(|it| it.1), value)) {
            if is_forward { follower.forward(&place, value) } else { follower.backward(&place, value) }?;
        }
    }
    let truncated = follower.steps.len() > limit || Instant::now() >= follower.deadline;
    follower.steps.truncate(limit);
    follower.steps.sort_by_key(|(position, _)| *position);
    Ok(Traced { items: follower.steps.into_iter().map(|(_, step)| step).collect(), truncated })
}

impl Follower<'_> {
    fn show(&mut self, place: &Place, address: Address, note: Option<String>) {
        let source = &place.body.source;
        let is_heading =
            address == source.entry && note.as_ref().is_some_and(|it| it.starts_with("parameter"));
        let line = if is_heading { 0 } else { place.body.line_of(self.bodies.view, address) + 1 };
        let count = self.functions.len();
        let position = (*self.functions.entry(source.entry).or_insert(count), line);
        let index = self.steps.iter().position(|step| step.0 == position).unwrap_or_else(|| {
            let code = line
                .checked_sub(1)
                .and_then(|line| source.lines.get(line))
                .map_or(source.heading(), |it| it.trim());
            self.steps.push((
                position,
                Step {
                    function: source.name.clone(),
                    address,
                    depth: place.depth,
                    code: code.into(),
                    notes: Vec::new(),
                },
            ));
            self.steps.len() - 1
        });
        let notes = &mut self.steps[index].1.notes;
        notes.extend(note.filter(|note| !notes.contains(note)));
    }

    /// Values in the same function come before those in another.
    fn next(&mut self, place: &Place, values: impl IntoIterator<Item = u32>) {
        let level =
            self.queue.iter().position(|(other, _)| other.depth > place.depth).unwrap_or(self.queue.len());
        values.into_iter().for_each(|value| self.queue.insert(level, (place.clone(), value)));
    }

    fn enter(&mut self, place: &Place, call: &Operation) -> Option<Place> {
        let callee = place.body.callee(self.bodies.view, call).filter(|_| place.depth < self.depth)?;
        self.bodies.view.facts().function(callee)?;
        let entered_by = Some(Rc::new((place.clone(), call.address)));
        Some(Place { body: self.bodies.get(callee).ok()?, depth: place.depth + 1, entered_by })
    }

    /// Goes on from where a value was written to memory, or to where it is read from there.
    fn cross_memory(&mut self, place: &Place, value: u32, is_forward: bool) -> Result<()> {
        let memory = match &mut self.memory {
            Some(memory) => memory,
            none => none.insert(Memory::around(self.bodies.view, self.start, self.depth)?),
        };
        let entry = place.body.source.entry;
        let crossings = memory.crossings(entry, value, is_forward);
        let is_variable = !is_forward && !crossings.is_empty() && place.body.value(value).home.is_some();
        if let Some(user) = place
            .body
            .uses(value)
            .find(|it| is_variable && !matches!(it.code, Opcode::Indirect | Opcode::MultiEqual))
        {
            self.show(place, user.address, Some("read from memory".into()));
        }
        for Crossing { function, address, value } in crossings {
            let other = match self.bodies.get(function) {
                _ if function == entry => place.clone(),
                Ok(body) if place.depth < self.depth => {
                    Place { body, depth: place.depth + 1, entered_by: None }
                }
                _ => continue,
            };
            let note = if is_forward { "reads it from memory" } else { "writes it to memory" };
            address.into_iter().for_each(|it| self.show(&other, it, Some(note.into())));
            self.next(&other, value);
        }
        Ok(())
    }

    /// The calls through which a value leaves its function.
    fn exits(&mut self, place: &Place) -> Result<Vec<(Place, Operation)>> {
        let (view, entry) = (self.bodies.view, place.body.source.entry);
        if let Some((caller, at)) = place.entered_by.as_deref() {
            return Ok(caller
                .body
                .calls()
                .filter(|call| call.address == *at)
                .map(|call| (caller.clone(), call.clone()))
                .collect());
        }
        let mut exits = Vec::new();
        for caller in self
            .bodies
            .callers(entry)?
            .into_iter()
            .take_while(|_| place.depth < self.depth && Instant::now() < self.deadline)
        {
            let Ok(body) = self.bodies.get(caller) else { continue };
            let outer = Place { body: body.clone(), depth: place.depth + 1, entered_by: None };
            exits.extend(
                body.calls()
                    .filter(|call| body.callee(view, call) == Some(entry))
                    .map(|call| (outer.clone(), call.clone())),
            );
        }
        Ok(exits)
    }

    fn callee_name(&self, place: &Place, call: &Operation) -> String {
        let view = self.bodies.view;
        place
            .body
            .callee(view, call)
            .map_or("a call through a pointer".into(), |callee| view.name(callee).into())
    }

    /// A constant, or a global or a string that it is the address of.
    fn constant(&self, place: &Place, value: u32) -> Option<String> {
        let (view, number) = (self.bodies.view, place.body.constant(value)?);
        let is_address = place.body.source.mentions.contains_key(&Address(number))
            || view.facts().string_around(Address(number)).is_some_and(|_| {
                place.body.value(value).ty.as_ref().is_some_and(|it| it.pointee().is_some())
            });
        Some(if is_address {
            engine::describe::address(view, Address(number))
        } else {
            format!("{number:#x}")
        })
    }

    fn backward(&mut self, place: &Place, value: u32) -> Result<()> {
        let body = &place.body;
        let user = body.uses(value).next();
        let code = body.definition(value).map(|it| it.code);
        if code == Some(Opcode::Load)
            || body.value(value).home.is_some() && code.is_none_or(|it| it == Opcode::Indirect)
        {
            self.cross_memory(place, value, false)?;
        }
        if let Some(number) = body.parameter(value) {
            self.show(place, body.source.entry, Some(format!("parameter {}", number + 1)));
            for (caller, call) in self.exits(place)? {
                self.show(&caller, call.address, None);
                self.next(&caller, call.inputs.get(number + 1).copied());
            }
        } else if let Some(variable) =
            body.value(value).variable.filter(|_| body.value(value).constant.is_some())
        {
            // Whatever else is given the variable's address may fill it.
            for address in
                body.values_of(variable as usize).into_iter().filter(|it| body.value(*it).constant.is_some())
            {
                body.uses(address).for_each(|taken| {
                    self.show(place, taken.address, Some("its address is passed on".into()))
                });
            }
            self.next(place, body.values_of(variable as usize));
        } else if let Some((constant, user)) = self.constant(place, value).zip(user) {
            self.show(place, user.address, Some(format!("constant {constant}")));
        } else if let Some(operation) = body.definition(value) {
            let inputs = operation.inputs.iter().copied();
            match operation.code {
                Opcode::Call | Opcode::CallInd => {
                    self.show(
                        place,
                        operation.address,
                        Some(format!("result of {}", self.callee_name(place, operation))),
                    );
                    let Some(callee) = self.enter(place, operation) else { return Ok(()) };
                    let returns = callee.body.pcode.operations.iter().filter(|it| it.code == Opcode::Return);
                    self.next(&callee, returns.flat_map(|it| it.inputs.iter().copied()));
                }
                Opcode::Load => {
                    let global = operation.inputs.first().and_then(|pointer| self.constant(place, *pointer));
                    self.show(
                        place,
                        operation.address,
                        Some(format!("read from {}", global.as_deref().unwrap_or("memory"))),
                    );
                    self.next(place, inputs.filter(|_| global.is_none()));
                }
                Opcode::MultiEqual | Opcode::Indirect | Opcode::Cast => self.next(place, inputs),
                code => {
                    self.show(place, operation.address, None);
                    let matters = |input: &u32| {
                        code == Opcode::Copy
                            || body.constant(*input).is_none()
                            || body.value(*input).variable.is_some()
                    };
                    self.next(place, inputs.filter(matters));
                }
            }
        }
        Ok(())
    }

    fn forward(&mut self, place: &Place, value: u32) -> Result<()> {
        let is_stored =
            place.body.uses(value).any(|it| it.code == Opcode::Store && it.inputs.last() == Some(&value));
        if is_stored || place.body.value(value).home.is_some() {
            self.cross_memory(place, value, true)?;
        }
        for operation in place.body.uses(value) {
            let slot = operation.inputs.iter().rposition(|input| *input == value).unwrap_or(0);
            let note = match (operation.code, slot) {
                (Opcode::MultiEqual | Opcode::Indirect | Opcode::Cast, _) => {
                    self.next(place, operation.output);
                    continue;
                }
                (Opcode::Call | Opcode::CallInd, 1..) => {
                    if let Some(callee) = self.enter(place, operation) {
                        self.next(&callee, callee.body.parameter_values(slot - 1));
                    }
                    Some(format!("argument {slot} of {}", self.callee_name(place, operation)))
                }
                (Opcode::Return, _) => {
                    self.exits(place)?.into_iter().for_each(|(caller, call)| self.next(&caller, call.output));
                    Some("returned".into())
                }
                (Opcode::CallInd, _) => Some("called".into()),
                (Opcode::CBranch | Opcode::BranchInd, _) => Some("decides a branch".into()),
                (Opcode::Store, 0) => Some("written through".into()),
                (Opcode::Store, _) => Some(format!(
                    "stored in {}",
                    self.constant(place, operation.inputs[0]).as_deref().unwrap_or("memory")
                )),
                (Opcode::Load, _) => Some("read through".into()),
                _ => {
                    self.next(place, operation.output);
                    None
                }
            };
            self.show(place, operation.address, note);
        }
        Ok(())
    }
}

impl fmt::Display for Traced {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for steps in self.items.chunk_by(|a, b| a.function == b.function) {
            writeln!(f, "in {}:", steps[0].function)?;
            for Step { address, code, notes, .. } in steps {
                let notes = if notes.is_empty() {
                    String::new()
                } else {
                    format!("  // {}", bare(&notes.join("; ")))
                };
                writeln!(f, "  {address} {}{notes}", bare(&program::text::shorten(code, 200)))?;
            }
        }
        if self.truncated {
            write!(f, "(cut short; raise `limit`, or start from one of these)")
        } else {
            Ok(())
        }
    }
}
