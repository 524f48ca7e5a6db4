//! Chooses inputs. Where a run compares a value that came from an input, later runs get the inputs that would make the
//! two sides equal, or differ by one. Then each path is run again with other values, some of them just off those that
//! keep it on that path.

use std::collections::VecDeque;
use std::rc::Rc;

use program::syntax::Binary;

use super::code::Code;
use super::run::{Input, Sighting, Trace, run};
use super::value::{self, Kind, Value};
use crate::machine::Machine;
use crate::overlay::{Layout, mix};

/// What can be seen of a test. Those of `BOUNDARY` say how its left side compares with its right.
const TRUE: u8 = 1;
const FALSE: u8 = 2;
const UNORDERED: u8 = 32;
const BOUNDARY: [(u8, i128); 3] = [(4, 0), (8, 1), (16, -1)];
/// From how many sightings new inputs are derived.
const ATTEMPTS: u8 = 4;
/// The C is run for at most so many steps, and as many again for each test.
const WORK: u64 = 20_000;
const WORK_A_TEST: u64 = 3000;
/// What starting a run counts as.
const WORK_A_RUN: u64 = 20;
/// So many runs repeat a path with other values, and as many more for each path, up to a limit.
const VARIATIONS: usize = 24;
const VARIATIONS_A_PATH: usize = 6;
const MAX_VARIATIONS: usize = 400;

pub struct Explorer<'e> {
    code: &'e Code,
    pending: VecDeque<Input>,
    /// For each test, what is still to be seen, and how often that has been tried.
    missing: Vec<u8>,
    attempts: Vec<u8>,
    is_open: Vec<bool>,
    /// The inputs that have shown something new, with all that was compared chosen.
    paths: Vec<Input>,
    variations: usize,
    work_left: u64,
    /// Why the last run that was of no use has stopped.
    pub obstacle: Option<String>,
}

impl Sighting {
    fn difference(&self) -> i128 {
        let signed = program::syntax::IntegerType { is_signed: true, ..self.kind.integer() };
        signed.wrap(self.operands[0].bits.wrapping_sub(self.operands[1].bits) as i128)
    }

    fn shows(&self) -> u8 {
        let boundary = BOUNDARY.iter().find(|it| it.1 == self.difference()).map_or(0, |it| it.0);
        let is_nan = |it: &Value| !value::compare(Binary::Equal, self.kind, it.bits, it.bits);
        let boundary = if self.operands.iter().any(is_nan) { UNORDERED } else { boundary };
        boundary | if self.is_true { TRUE } else { FALSE }
    }
}

impl<'e> Explorer<'e> {
    pub fn new(code: &'e Code) -> Self {
        let missing =
            Vec::from_iter(code.tests.iter().map(|is_order| if *is_order { 31 } else { TRUE | FALSE }));
        let (count, work_left) = (missing.len(), WORK + WORK_A_TEST * missing.len() as u64);
        let (attempts, is_open) = (vec![0; count], vec![true; count]);
        let pending = [Input::default()].into();
        Self {
            code,
            pending,
            missing,
            attempts,
            is_open,
            paths: Vec::new(),
            variations: 0,
            work_left,
            obstacle: None,
        }
    }

    /// The next run that has anything to compare with the machine code.
    pub fn next(&mut self, machine: &mut Machine, layout: &Rc<Layout>) -> Option<Trace> {
        loop {
            let derived = self.pending.pop_front().filter(|_| self.work_left > 0);
            let input = derived.or_else(|| self.variation())?;
            let trace = run(self.code, &input, &self.is_open, machine, layout);
            self.work_left =
                self.work_left.saturating_sub(u64::from(trace.steps + trace.repeats / 8) + WORK_A_RUN);
            let is_new = self.learn(&input, &trace);
            if trace.events.is_empty() {
                self.obstacle = trace.obstacle;
            } else {
                let compared = trace.made.iter().filter(|it| it.is_compared).map(|it| (it.key, it.bits));
                self.paths.extend(
                    (is_new || self.paths.is_empty()).then(|| Input { seed: 0, chosen: compared.collect() }),
                );
                return Some(trace);
            }
        }
    }

    /// Every eighth starts afresh.
    fn variation(&mut self) -> Option<Input> {
        self.variations += 1;
        let (seed, rounds) = (mix(self.variations as u64), self.variations / self.paths.len().max(1));
        let path =
            self.paths.get(self.variations % self.paths.len().max(1)).filter(|_| !seed.is_multiple_of(8));
        let mut input = Input { seed, ..path.cloned().unwrap_or_default() };
        // The order of a hash map's keys must not matter.
        let chosen = input
            .chosen
            .iter_mut()
            .min_by_key(|(key, _)| mix(seed ^ u64::from(key.0) << 32 ^ u64::from(key.1)));
        if let Some((_, bits)) = chosen.filter(|_| rounds > 1) {
            *bits = match seed >> 8 & 7 {
                0 | 1 => *bits ^ 1,
                2 => bits.wrapping_add(1),
                3 => bits.wrapping_sub(1),
                4 => (seed >> 16 & 1).into(),
                5 => *bits ^ 1 << (seed >> 16 & 7),
                _ => u128::from(mix(seed)) & 0xff,
            };
        }
        let limit =
            (VARIATIONS + VARIATIONS_A_PATH * self.paths.len()).min(MAX_VARIATIONS + self.paths.len());
        (self.variations <= limit).then_some(input)
    }

    /// Says whether the run has shown anything new before its last event.
    fn learn(&mut self, input: &Input, trace: &Trace) -> bool {
        let mut is_new = false;
        for sighting in trace.sightings.iter().filter(|it| it.after < trace.events.len()) {
            let missing = &mut self.missing[sighting.test as usize];
            if matches!(sighting.kind, Kind::Float(_)) && self.attempts[sighting.test as usize] == 0 {
                *missing |= UNORDERED;
            }
            is_new |= *missing & sighting.shows() & !UNORDERED != 0
                || (*missing & sighting.shows() != 0 && self.attempts[sighting.test as usize] > 0);
            *missing &= !sighting.shows();
            self.is_open[sighting.test as usize] = *missing != 0;
        }
        let mut tried = rustc_hash::FxHashSet::default();
        for sighting in &trace.sightings {
            let (test, has_origin) =
                (sighting.test as usize, sighting.operands.iter().any(|it| it.origin.is_some()));
            if self.missing[test] & !sighting.shows() != 0
                && has_origin
                && self.attempts[test] < ATTEMPTS
                && tried.insert(test)
            {
                self.attempts[test] += 1;
                self.derive(input, trace, sighting);
            }
        }
        is_new
    }

    fn derive(&mut self, input: &Input, trace: &Trace, sighting: &Sighting) {
        let (missing, now) =
            (self.missing[sighting.test as usize] & !sighting.shows(), sighting.difference());
        let wants_other = missing & (TRUE | FALSE) != 0;
        let is_order = self.code.tests[sighting.test as usize] || matches!(sighting.kind, Kind::Float(_));
        let mut changes = Vec::from_iter(
            BOUNDARY
                .iter()
                .filter(|it| missing & it.0 != 0 || (wants_other && is_order))
                .map(|it| it.1.wrapping_sub(now)),
        );
        match now {
            _ if is_order || !wants_other => {}
            // A mask may hide the lowest bit, and a pointer should lead somewhere.
            0 => changes.extend([0x7123_4560, -1]),
            _ => changes.push(now.wrapping_neg()),
        }
        // Turns go to each side, since changing one may undo an earlier test.
        let mut sides = Vec::from_iter(
            sighting.operands.iter().zip([1_i128, -1]).filter_map(|(it, sign)| Some((it.origin?, sign))),
        );
        sides.sort_by_key(|(origin, _)| std::cmp::Reverse(origin.input));
        let (origin, sign) = sides[usize::from(self.attempts[sighting.test as usize] - 1) % sides.len()];
        let made = &trace.made[origin.input as usize];
        // All ones are a NaN of any size.
        let nan = (missing & UNORDERED != 0).then_some(u128::MAX);
        for bits in changes
            .into_iter()
            .map(|change| origin.solve(made.bits, change.wrapping_mul(sign)))
            .chain(nan)
            .filter(|it| *it != made.bits)
        {
            let mut derived = input.clone();
            derived.chosen.insert(made.key, bits);
            self.pending.push_back(derived);
        }
    }
}
