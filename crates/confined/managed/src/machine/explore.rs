//! Takes every way through a method whose arguments are unknown, and notes what its calls are given and give.

use std::collections::BTreeMap;

use program::activity::Argument;

use super::heap::{Mark, Value};
use super::{Frame, Machine, Next};
use crate::ops::{Action, Call, Code, Op};

/// For each call that the method makes.
const CALL_STEPS: u64 = 400_000;
/// How long a way may go on without coming to a new instruction.
const IDLE_STEPS: usize = 30_000;
/// For the method and all that it calls.
const METHOD_STEPS: u64 = 20_000_000;
/// Twice, so that a loop's counter is not taken for a constant.
const MAX_FORKS: u8 = 2;
const MAX_VARIANTS: usize = 8;
const MAX_ELEMENTS: usize = 32;
const MAX_TEXT_UNITS: usize = 16_384;

/// By the indices of operations.
#[derive(Default)]
pub struct Seen {
    /// Each different set of texts, with the numbers that never varied. `this` is left out.
    pub arguments: BTreeMap<usize, Vec<Vec<Argument>>>,
    pub decoded: BTreeMap<usize, Vec<String>>,
    /// With the payload's number.
    pub loads: Vec<(usize, usize)>,
}

#[derive(Default)]
struct Search {
    seen: Seen,
    follows_calls: bool,
    /// How many steps the machine may have taken in all before this method gets no more.
    limit: u64,
    visited: Vec<bool>,
    forks: Vec<u8>,
    pending: Vec<(usize, Vec<Value>, Mark)>,
    /// Sides of branches that no way may come to, with the registers to start them with.
    untaken: BTreeMap<usize, Vec<Value>>,
}

impl Seen {
    fn note(&mut self, at: usize, arguments: Vec<Argument>) {
        let variants = self.arguments.entry(at).or_default();
        let agree = |a: &Argument, b: &Argument| a.text.is_none() || b.text.is_none() || a.text == b.text;
        let Some(known) = variants.iter_mut().find(|it| it.iter().zip(&arguments).all(|(a, b)| agree(a, b)))
        else {
            return variants.extend((variants.len() < MAX_VARIANTS).then_some(arguments));
        };
        for (known, new) in known.iter_mut().zip(arguments) {
            known.number = known.number.filter(|it| new.number == Some(*it));
            known.label = known.label.take().or(new.label);
            known.text = known.text.take().or(new.text);
        }
    }
}

fn is_legible(text: &str) -> bool {
    !text.is_empty()
        && text.chars().all(|c| {
            c != char::REPLACEMENT_CHARACTER && (!c.is_control() || c.is_whitespace() || c == '\x1b')
        })
}

impl Machine<'_> {
    fn shown(&self, value: &Value) -> Option<String> {
        self.heap.text(value).filter(|it| it.units.len() <= MAX_TEXT_UNITS).map(|it| it.to_string())
    }

    fn argument(&self, value: &Value) -> Argument {
        // An array of strings is most often a command's words.
        let words = || {
            let values = self
                .heap
                .values(value)
                .filter(|it| it.len() <= MAX_ELEMENTS && it.iter().any(|it| self.heap.text(it).is_some()))?;
            Some(Vec::from_iter(values.iter().map(|it| self.shown(it).unwrap_or("?".into()))).join(" "))
        };
        let label = match value {
            Value::Named(name) => Some(name.to_string()),
            Value::Type(ty) => Some(self.module[*ty].name.to_string()),
            _ => None,
        };
        let number = if let Value::Int(number) = value {
            Some((*number as u32).into())
        } else {
            value.number().map(|it| it as u64)
        };
        Argument { number, text: self.shown(value).or_else(words), label, source: None }
    }

    /// Makes a call, and notes it.
    fn observe(&mut self, frame: &Frame, (at, op): (usize, &Op), call: Call, seen: &mut Seen) -> Next {
        let (inputs, payloads) = (self.inputs(frame, op), self.payloads.len());
        let given = inputs.iter().skip(matches!(call, Call::Direct | Call::Virtual).into());
        seen.note(at, given.map(|it| self.argument(it)).collect());
        let earlier = Vec::from_iter(inputs.iter().filter_map(|it| self.heap.text(it)));
        self.has_guessed = false;
        let next = self.step(frame, op);
        seen.loads.extend((payloads..self.payloads.len()).map(|it| (at, it)));
        let output = op.writes().map(|it| &mut self.registers[frame.base + it as usize]);
        if let Some(output) = output.filter(|it| self.has_guessed && it.number().is_some()) {
            *output = Value::Unknown;
        }
        let is_constructor =
            matches!(op.action, Action::Call(method, _) if self.module[method].is_constructor());
        let result = op
            .writes()
            .map(|it| &self.registers[frame.base + it as usize])
            .or(inputs.first().filter(|_| is_constructor));
        let text = result
            .and_then(|it| self.heap.text(it))
            .filter(|it| it.is_computed && it.units.len() <= MAX_TEXT_UNITS);
        // Joining, trimming or splitting what has been decoded decodes nothing more.
        let is_own = matches!(op.action, Action::Call(method, _) if self.module.target(method).is_defined());
        let is_new = |text: &String| {
            earlier.iter().all(|it| !it.is_computed || is_own && !text.contains(&it.to_string()))
        };
        let is_joined = inputs.iter().any(|it| self.heap.values(it).is_some()) && !is_own
            || self.is_joining(inputs.first());
        if let Some(text) =
            text.map(|it| it.to_string()).filter(|it| is_legible(it) && is_new(it) && !is_joined)
        {
            let texts = seen.decoded.entry(at).or_default();
            texts.extend((texts.len() < 8 * MAX_VARIANTS && !texts.contains(&text)).then_some(text));
        }
        next
    }

    /// Leaves the other ways from a branch for later, each with the state as it is now.
    fn fork(&mut self, op: &Op, search: &mut Search) {
        let (mark, mut targets) = (self.heap.mark(), Vec::from_iter(op.targets()));
        targets.sort_unstable();
        targets.dedup();
        targets.truncate(
            (search.limit.saturating_sub(self.spent) as usize / (8 * self.registers.len() + 1)).max(1),
        );
        self.spent += (targets.len() * self.registers.len()) as u64;
        search.pending.extend(targets.into_iter().map(|it| (it as usize, self.registers.clone(), mark)));
    }

    /// A protector keeps its keys in variables, which are right for both sides of any branch of the program's own.
    fn keep_keys(&mut self, (at, op): (usize, &Op), search: &mut Search) {
        let (Action::Branch(.., target), Some(_)) = (&op.action, &self.program.protector) else { return };
        let is_key = |it: &&Value| matches!(it, Value::Int(_) | Value::Structure(_));
        for side in [at + 1, *target as usize].into_iter().filter(|it| !search.visited[*it]) {
            self.spent += self.registers.len() as u64;
            search.untaken.entry(side).or_insert_with(|| {
                self.registers.iter().map(|it| Some(it).filter(is_key).cloned().unwrap_or_default()).collect()
            });
        }
    }

    /// Goes one way until it ends, or has nothing new to show.
    fn follow(&mut self, frame: &Frame, mut at: usize, search: &mut Search) {
        let mut idle = 0;
        loop {
            let (op, is_rich) = (&frame.code.ops[at], self.spent < search.limit);
            idle = if std::mem::replace(&mut search.visited[at], true) { idle + 1 } else { 0 };
            if idle > if is_rich { IDLE_STEPS } else { 0 } {
                return;
            }
            self.is_thrifty = !is_rich || !search.follows_calls;
            self.steps = if self.is_thrifty { 0 } else { CALL_STEPS };
            if is_rich && idle == 0 {
                self.keep_keys((at, op), search);
            }
            let next = match op.action {
                Action::Call(_, call) => self.observe(frame, (at, op), call, &mut search.seen),
                _ => self.step(frame, op),
            };
            self.pay();
            at = match next {
                Next::On => at + 1,
                Next::Goto(target) => target,
                Next::Any if search.forks[at] < MAX_FORKS && is_rich => {
                    search.forks[at] += 1;
                    self.fork(op, search);
                    at + 1
                }
                _ => return,
            };
        }
    }

    /// With `follows_calls` false, only the runtime's library is modelled. The machine is left as it was.
    pub fn explore(&mut self, code: &Code, follows_calls: bool) -> Seen {
        let (before, count, frame) =
            (self.heap.mark(), code.ops.len(), Frame { base: 0, code, generics: &[] });
        let (visited, forks, limit) = (vec![false; count], vec![0; count], self.spent + METHOD_STEPS);
        let (mut search, mut first) =
            (Search { follows_calls, visited, forks, limit, ..Search::default() }, 0);
        while first < count && self.spent < limit + METHOD_STEPS {
            let (start, registers) = match search.untaken.pop_first() {
                Some((side, _)) if search.visited[side] => continue,
                Some(side) => side,
                None if search.visited[first] => {
                    first += 1;
                    continue;
                }
                None => (first, vec![Value::Unknown; code.register_count as usize]),
            };
            search.pending.push((start, registers, before));
            while let Some((at, registers, mark)) = search.pending.pop() {
                self.heap.go_back(mark);
                self.spent += registers.len() as u64 / 8;
                self.registers = registers;
                self.follow(&frame, at, &mut search);
            }
        }
        self.heap.go_back(before);
        self.registers.clear();
        self.is_thrifty = false;
        search.seen
    }

    /// Runs for good the initialisers that exploring has run and taken back, so that no later method pays for them.
    pub fn keep_initialisers(&mut self, limit: u64) {
        for ty in std::mem::take(&mut self.initialised) {
            if self.spent < limit {
                self.initialise(ty);
            }
        }
        self.initialised.clear();
    }
}
