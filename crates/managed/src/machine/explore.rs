//! Takes every way through a method whose arguments are unknown, and notes what its calls are given and give.

use std::collections::BTreeMap;

use program::activity::Argument;

use super::heap::Value;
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
        Argument { number, text: self.shown(value).or_else(words), label }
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

    /// With `follows_calls` false, only the runtime's library is modelled. The machine is left as it was.
    pub fn explore(&mut self, code: &Code, follows_calls: bool) -> Seen {
        let (before, mut seen, count) = (self.heap.mark(), Seen::default(), code.ops.len());
        let (mut visited, mut forks, limit) = (vec![false; count], vec![0; count], self.spent + METHOD_STEPS);
        let frame = Frame { base: 0, code, generics: &[] };
        for start in 0..count {
            let unknown = || (start, vec![Value::Unknown; code.register_count as usize], before);
            let mut pending = Vec::from_iter((!visited[start] && self.spent < 2 * limit).then(unknown));
            while let Some((mut at, registers, mark)) = pending.pop() {
                self.heap.go_back(mark);
                self.spent += registers.len() as u64 / 8;
                self.registers = registers;
                let mut idle = 0;
                loop {
                    let (op, is_rich) = (&code.ops[at], self.spent < limit);
                    idle = if std::mem::replace(&mut visited[at], true) { idle + 1 } else { 0 };
                    if idle > if is_rich { IDLE_STEPS } else { 0 } {
                        break;
                    }
                    self.is_thrifty = !is_rich || !follows_calls;
                    self.steps = if self.is_thrifty { 0 } else { CALL_STEPS };
                    let next = match op.action {
                        Action::Call(_, call) => self.observe(&frame, (at, op), call, &mut seen),
                        _ => self.step(&frame, op),
                    };
                    self.pay();
                    at = match next {
                        Next::On => at + 1,
                        Next::Goto(target) => target,
                        Next::Any if forks[at] < MAX_FORKS && is_rich => {
                            forks[at] += 1;
                            let (mark, mut targets) = (self.heap.mark(), Vec::from_iter(op.targets()));
                            targets.sort_unstable();
                            targets.dedup();
                            targets.truncate(
                                (limit.saturating_sub(self.spent) as usize / (8 * self.registers.len() + 1))
                                    .max(1),
                            );
                            self.spent += (targets.len() * self.registers.len()) as u64;
                            pending.extend(
                                targets.into_iter().map(|it| (it as usize, self.registers.clone(), mark)),
                            );
                            at + 1
                        }
                        _ => break,
                    };
                }
            }
        }
        self.heap.go_back(before);
        self.registers.clear();
        self.is_thrifty = false;
        seen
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
