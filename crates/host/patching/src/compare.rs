//! Runs a function before and after a patch on the same inputs, and says where the two differ.

use std::collections::BTreeMap;
use std::fmt;

use engine::View;
use program::emulation::{Bytes, Handling, Run, Setup, Stop};
use program::text::{count, one_line, parse_number, quoted, shorten, squeezed};
use program::{Address, Function, Result, Returns};
use schemars::JsonSchema;
use serde::Serialize;

use crate::inputs::{self, Argument};
use engine::values;
use program::text::spelling;

const MAX_STEPS: u64 = 2_000_000;
const MAX_MEMORY: u64 = 64 << 20;
const MAX_LISTED: usize = 8;
/// What each register that a callee must save starts with, plus its number. It fits any word.
const SENTINEL: u64 = 0x5a5a_1100;

#[derive(Default, Serialize, JsonSchema)]
pub struct Comparison {
    pub inputs: usize,
    pub same: usize,
    pub different: usize,
    /// The first few, given inputs before generated ones.
    differences: Vec<Difference>,
    /// How many inputs neither function ran to its end on, for each reason.
    not_run: BTreeMap<String, usize>,
    /// The libraries' functions that were only recorded.
    skipped_calls: Vec<String>,
    #[serde(skip)]
    pub clobbered: Vec<String>,
}

#[derive(Serialize, JsonSchema)]
struct Difference {
    arguments: Vec<String>,
    what: String,
    old: String,
    new: String,
}

/// What a caller could see of a run, by how much it matters and its name.
type Seen = BTreeMap<(u8, String), String>;

fn has_ended(run: &Run) -> bool {
    matches!(run.stop, Stop::Returned | Stop::Exited)
}

/// `result_size` is zero if there is no result.
fn observe(run: &Run, original: &View, result_size: u8) -> Seen {
    let mut seen = BTreeMap::from([((0, "ending".to_owned()), spelling(run.stop).replace('_', " "))]);
    if run.stop == Stop::Returned && result_size > 0 {
        let number = run.result.map(|it| format!("{:#x}", it & u64::MAX >> (64 - 8 * result_size.min(8))));
        let result = run.text_result.as_deref().map(quoted).or(run.float_result.map(|it| it.to_string()));
        seen.extend(result.or(number).map(|it| ((1, "result".into()), it)));
    }
    seen.insert((2, "printed".into()), quoted(&String::from_utf8_lossy(&run.printed)));
    // Locals and a patch's own constants lie elsewhere from one version to the other.
    let is_empty_text =
        |at| original.image().is_constant(at) && original.program().read(at, 1).is_ok_and(|it| it == [0]);
    let is_moving =
        |at: Address| if original.image().is_mapped(at) { is_empty_text(at) } else { at.0 >> 16 != 0 };
    let steady = |argument: &String| match parse_number(argument) {
        Some(it) if it >> 12 != 0 && is_moving(Address(it)) => "…".into(),
        _ => argument.clone(),
    };
    let last_call = run.calls.last().filter(|_| run.stop == Stop::Exited);
    let skipped = run.calls.iter().filter(|it| it.handled == Handling::Skipped).chain(last_call);
    let calls = skipped
        .map(|it| format!("{}({})", it.name, Vec::from_iter(it.arguments.iter().map(steady)).join(", ")));
    seen.extend((1..).zip(calls).map(|(number, call)| ((3, format!("call {number:3}")), call)));
    let mut add_bytes = |order, bytes: &Bytes, name: &dyn Fn(u64) -> String| {
        for (index, row) in (0..).step_by(8).zip(bytes.bytes.chunks(8)) {
            seen.insert((order, name(index)), hex::encode(row));
        }
    };
    for (number, buffer) in &run.buffers {
        add_bytes(4, buffer, &|offset| format!("argument {number} at {offset:#06x}"));
    }
    for change in run.changes.iter().filter(|it| !it.place.contains("stack") && !it.place.contains("patch")) {
        add_bytes(5, change, &|offset| format!("memory at {}", change.address + offset));
    }
    seen
}

/// `callee_saved` names the registers to watch.
pub fn compare(
    [(before, old), (after, new)]: [(&View, &Function); 2],
    given: &[String],
    callee_saved: &[String],
) -> Result<Comparison> {
    let registers = callee_saved.iter().cloned().zip(SENTINEL..).collect();
    let setup =
        Setup { registers, max_steps: MAX_STEPS, max_memory: MAX_MEMORY, ..Setup::starting_at(old.entry) };
    let read = |text: &str| Ok((values::value(before, text.trim())?, text.trim().to_owned()));
    let list = |text: &String| text.split(',').filter(|it| !it.trim().is_empty()).map(read).collect();
    let mut inputs: Vec<Vec<Argument>> = given.iter().map(list).collect::<Result<_>>()?;
    let mut numbers = [before.features_of(old.entry)?.numbers, after.features_of(new.entry)?.numbers];
    // A number that only one version has is the likeliest to tell them apart.
    let shared = Vec::from_iter(numbers[0].iter().copied().filter(|it| numbers[1].contains(it)));
    numbers.iter_mut().for_each(|own| own.retain(|it| !shared.contains(it)));
    inputs.extend(inputs::generate(before, old, &setup, &[numbers.concat(), shared].concat())?);

    let shape = before.shape(old.entry)?;
    let width =
        |function: &Function| if let Returns::In(slot) = &function.signature.result { slot.size } else { 8 };
    let result = shape.result.as_ref().map(|it| it.scalar);
    let result_size = result
        .map_or(0, |it| if shape.is_declared { it.size } else { width(old).min(width(new)).min(it.size) });
    let values = Vec::from_iter(inputs.iter().map(|list| Vec::from_iter(list.iter().map(|it| it.0.clone()))));
    let runs = |view: &View| view.emulate(Setup { result, ..setup.clone() }, values.clone(), None);
    let mut comparison = Comparison { inputs: inputs.len(), ..Comparison::default() };
    for ((old, new), arguments) in runs(before)?.iter().zip(&runs(after)?).zip(inputs) {
        let seen = [old, new].map(|it| observe(it, before, result_size));
        comparison.add([old, new], &seen, arguments);
        let value = |run: &Run, name: &String| {
            run.registers.iter().find(|it| it.0.eq_ignore_ascii_case(name)).map(|it| it.1)
        };
        let is_lost = |(name, sentinel): &&(String, u64)| {
            value(old, name) == Some(*sentinel) && value(new, name) != Some(*sentinel)
        };
        let both_returned = old.stop == Stop::Returned && new.stop == Stop::Returned;
        comparison
            .clobbered
            .extend(setup.registers.iter().filter(|_| both_returned).filter(is_lost).map(|it| it.0.clone()));
    }
    for names in [&mut comparison.clobbered, &mut comparison.skipped_calls] {
        names.sort();
        names.dedup();
    }
    Ok(comparison)
}

impl Comparison {
    fn add(&mut self, runs: [&Run; 2], [old, new]: &[Seen; 2], arguments: Vec<Argument>) {
        let calls = runs.iter().flat_map(|it| &it.calls).filter(|it| it.handled == Handling::Skipped);
        self.skipped_calls.extend(calls.map(|it| it.name.clone()));
        let is_beyond_us = |run: &&Run| matches!(run.stop, Stop::Unsupported | Stop::SystemCall);
        if let Some(stuck) =
            runs.into_iter().find(is_beyond_us).or(Some(runs[0]).filter(|_| !runs.into_iter().any(has_ended)))
        {
            *self
                .not_run
                .entry(format!("{} at {}", spelling(stuck.stop).replace('_', " "), stuck.address))
                .or_default() += 1;
            return;
        }
        let Some(key) = old.keys().chain(new.keys()).filter(|it| old.get(*it) != new.get(*it)).min() else {
            self.same += 1;
            return;
        };
        self.different += 1;
        let [old, new] = [old, new].map(|it| {
            it.get(key).filter(|it| !it.is_empty()).map_or("none".into(), |it| shorten(it, 200).into())
        });
        let difference = Difference {
            arguments: arguments.into_iter().map(|it| it.1).collect(),
            what: squeezed(&key.1),
            old,
            new,
        };
        self.differences.extend((self.different <= MAX_LISTED).then_some(difference));
    }
}

impl fmt::Display for Comparison {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "emulated old and new on {}: {} the same, {} different",
            count(self.inputs, "input"),
            self.same,
            self.different
        )?;
        for Difference { arguments, what, old, new } in &self.differences {
            write!(
                f,
                "\n  ({}) {what}: {} -> {}",
                one_line(&arguments.join(", ")),
                one_line(old),
                one_line(new)
            )?;
        }
        self.not_run
            .iter()
            .take(MAX_LISTED)
            .try_for_each(|(why, count)| write!(f, "\n  {count} could not be run: {why}"))?;
        if !self.skipped_calls.is_empty() {
            write!(
                f,
                "\n  recorded but not run: {}",
                one_line(&shorten(&self.skipped_calls.join(", "), 300))
            )?;
        }
        Ok(())
    }
}
