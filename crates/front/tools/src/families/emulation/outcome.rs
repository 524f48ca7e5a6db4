//! What a run came to, as the tool shows it.

use std::fmt;

use engine::View;
use program::Address;
use program::emulation::{Bytes, Handling, Run, Stop};
use program::text::{one_line, quoted, shorten};
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::{Map, Value};

use crate::families::{Elsewhere, bare, is_text, spelling};

const BYTES_SHOWN: usize = 256;
const LINES_SHOWN: usize = 30;
const RUNS_SHOWN: usize = 200;

#[derive(Serialize, JsonSchema)]
#[serde(untagged)]
pub enum Emulated {
    One(Box<Outcome>),
    Many { items: Vec<Outcome> },
}

#[derive(Serialize, JsonSchema)]
pub struct Outcome {
    /// The item of `each`.
    #[serde(skip_serializing_if = "Option::is_none")]
    input: Option<String>,
    stop: Stop,
    /// The instruction that it stopped at, or the last that it ran.
    address: Address,
    function: Option<String>,
    detail: Option<String>,
    steps: u64,
    /// Null unless it returned. For floating point, the bits.
    return_value: Option<Address>,
    return_float: Option<f64>,
    /// What it points to, if that is text.
    return_text: Option<String>,
    buffers: Vec<Memory>,
    changes: Vec<Memory>,
    change_count: usize,
    /// Of imports.
    calls: Vec<Call>,
    call_count: u64,
    /// The functions that were not run. All that followed rests on their assumed results, and lacks their effects.
    assumed: Vec<Assumed>,
    warnings: Vec<String>,
    callees: Vec<Callee>,
    printed: String,
    registers: Map<String, Value>,
    pub saved: Option<Elsewhere>,
    #[serde(skip)]
    pub is_unsaved: bool,
}

#[derive(Serialize, JsonSchema)]
struct Memory {
    /// From 1, for a buffer.
    #[serde(skip_serializing_if = "Option::is_none")]
    argument: Option<usize>,
    address: Address,
    /// A name, or `stack`, `heap` and the like.
    place: String,
    size: u64,
    /// It may be cut short.
    hex: String,
    /// If it is text, narrow or wide.
    text: Option<String>,
}

#[derive(Serialize, JsonSchema)]
struct Call {
    name: String,
    arguments: Vec<String>,
    /// Null if it did not return to us.
    result: Option<Address>,
    handled: Handling,
    return_address: Address,
}

#[derive(Serialize, JsonSchema)]
struct Assumed {
    name: String,
    result: Address,
}

#[derive(Serialize, JsonSchema)]
struct Callee {
    address: Address,
    name: String,
    count: u64,
}

/// Says what a run rests on, if it rests on anything.
pub fn assumption_warning(run: &Run) -> Option<String> {
    if run.assumed.is_empty() {
        return None;
    }
    let all =
        Vec::from_iter(run.assumed.iter().map(|(name, result)| format!("{name} = {}", Address(*result))));
    Some(format!(
        "this rests on assumed results, since these functions were not run: {}; `returns` chooses others",
        bare(&all.join(", "))
    ))
}

fn text_of(bytes: &[u8]) -> Option<String> {
    let is_wide = bytes.len() >= 4 && bytes.iter().skip(1).step_by(2).all(|byte| *byte == 0);
    let mut narrow = Vec::from_iter(bytes.iter().copied().step_by(if is_wide { 2 } else { 1 }));
    narrow.truncate(narrow.iter().rposition(|byte| *byte != 0)? + 1);
    String::from_utf8(narrow).ok().filter(|text| is_text(text))
}

impl Outcome {
    pub fn new(view: &View, run: Run, input: Option<String>) -> Self {
        let memory = |argument, Bytes { place, address, size, bytes }| Memory {
            place: if view.image().is_mapped(address) { view.name(address).into() } else { place },
            hex: hex::encode(&bytes),
            text: text_of(&bytes),
            argument,
            address,
            size,
        };
        let call = |it: program::emulation::ImportCall| Call {
            name: it.name,
            arguments: it.arguments,
            result: it.result,
            handled: it.handled,
            return_address: it.return_address,
        };
        Self {
            warnings: Vec::from_iter(assumption_warning(&run)),
            assumed: run
                .assumed
                .into_iter()
                .map(|(name, result)| Assumed { name, result: Address(result) })
                .collect(),
            input,
            stop: run.stop,
            address: run.address,
            function: view.function_name(run.address).map(Into::into),
            detail: Some(run.detail).filter(|it| !it.is_empty()),
            steps: run.steps,
            return_value: run.result.map(Address),
            return_float: run.float_result,
            return_text: run.text_result,
            buffers: run.buffers.into_iter().map(|(number, it)| memory(Some(number), it)).collect(),
            changes: run.changes.into_iter().map(|it| memory(None, it)).collect(),
            change_count: run.change_count,
            calls: run.calls.into_iter().map(call).collect(),
            call_count: run.call_count,
            callees: run
                .callees
                .into_iter()
                .map(|(address, count)| Callee { address, name: view.name(address).into(), count })
                .collect(),
            printed: String::from_utf8_lossy(&run.printed).into(),
            registers: run
                .registers
                .into_iter()
                .map(|(name, value)| (name, Address(value).to_string().into()))
                .collect(),
            saved: None,
            is_unsaved: false,
        }
    }

    fn headline(&self) -> String {
        let shown = self.return_float.map(|it| it.to_string()).or(self.return_text.as_deref().map(quoted));
        match self.return_value {
            Some(value) => {
                format!("returned {value}{}", shown.map(|it| format!(" ({it})")).unwrap_or_default())
            }
            None => {
                let (function, detail) = (
                    self.function.as_ref().map(|it| format!(" in {it}")),
                    self.detail.as_ref().map(|it| format!(": {}", bare(it))),
                );
                format!(
                    "{} at {}{}{}",
                    spelling(self.stop),
                    self.address,
                    function.unwrap_or_default(),
                    detail.unwrap_or_default()
                )
            }
        }
    }
}

impl Memory {
    fn content(&self) -> String {
        let hex = self.hex.trim_end_matches("00");
        let hex = &self.hex[..hex.len().next_multiple_of(2).max(2).min(self.hex.len())];
        self.text.as_ref().filter(|it| it.len() > 2).map_or_else(
            || shorten(hex, 2 * BYTES_SHOWN).into(),
            |text| quoted(&shorten(text, 4 * BYTES_SHOWN)),
        )
    }
}

fn write_some(f: &mut fmt::Formatter<'_>, lines: impl Iterator<Item = String>, total: usize) -> fmt::Result {
    lines.take(LINES_SHOWN).try_for_each(|line| writeln!(f, "{}", one_line(&line)))?;
    if total > LINES_SHOWN { writeln!(f, "and {} more", total - LINES_SHOWN) } else { Ok(()) }
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{}, after {} steps", self.headline(), self.steps)?;
        self.warnings.iter().try_for_each(|warning| writeln!(f, "warning: {warning}"))?;
        write_some(
            f,
            self.buffers.iter().map(|it| format!("{} at {}: {}", it.place, it.address, it.content())),
            self.buffers.len(),
        )?;
        write_some(
            f,
            self.changes.iter().map(|it| {
                format!("wrote {} bytes at {} ({}): {}", it.size, it.address, it.place, it.content())
            }),
            self.change_count,
        )?;
        let call = |same: &[Call]| {
            let (it, more) = (
                &same[0],
                if same.len() > 1 { format!(", and {} more times", same.len() - 1) } else { String::new() },
            );
            let result = it.result.map(|it| format!(" = {it}")).unwrap_or_default();
            format!(
                "called {}({}){result} [{}]{more}",
                it.name,
                it.arguments.join(", "),
                spelling(it.handled)
            )
        };
        // Those of a loop are shown once, unless their arguments tell something.
        let is_dull = |it: &Call| {
            it.handled == Handling::Modelled && it.arguments.iter().all(|it| !it.starts_with('"'))
        };
        let calls = Vec::from_iter(
            self.calls
                .chunk_by(|a, b| {
                    a.return_address == b.return_address && (a.arguments == b.arguments || is_dull(b))
                })
                .map(call),
        );
        write_some(
            f,
            calls.iter().cloned(),
            calls.len() + (self.call_count as usize).saturating_sub(self.calls.len()),
        )?;
        if !self.callees.is_empty() {
            let all = Vec::from_iter(self.callees.iter().map(|it| {
                if it.count == 1 { it.name.clone() } else { format!("{} x{}", it.name, it.count) }
            }));
            writeln!(f, "ran {}", bare(&all.join(", ")))?;
        }
        if !self.printed.is_empty() {
            writeln!(f, "printed {}", quoted(&shorten(&self.printed, 4000)))?;
        }
        if self.stop != Stop::Returned {
            let set = self
                .registers
                .iter()
                .filter(|it| it.1 != "0x0")
                .map(|(name, value)| format!("{name}={}", value.as_str().unwrap_or_default()));
            writeln!(f, "registers: {}", bare(&Vec::from_iter(set).join(" ")))?;
        }
        self.saved.iter().try_for_each(|saved| writeln!(f, "saved {saved}"))?;
        if self.is_unsaved {
            writeln!(f, "nothing is saved: that address is not mapped, or its image is too large")
        } else {
            Ok(())
        }
    }
}

impl fmt::Display for Emulated {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let items = match self {
            Self::One(outcome) => return outcome.fmt(f),
            Self::Many { items } => items,
        };
        let warnings = std::collections::BTreeSet::from_iter(items.iter().flat_map(|it| &it.warnings));
        warnings.iter().take(LINES_SHOWN).try_for_each(|warning| writeln!(f, "warning: {warning}"))?;
        for outcome in items.iter().take(RUNS_SHOWN) {
            let written = outcome
                .buffers
                .iter()
                .chain(&outcome.changes)
                .map(|it| shorten(&it.content(), 60).into_owned());
            let input = shorten(outcome.input.as_deref().unwrap_or_default(), 40);
            writeln!(
                f,
                "{}: {}",
                quoted(&input),
                shorten(
                    &[outcome.headline()].into_iter().chain(written.take(3)).collect::<Vec<_>>().join("; "),
                    140
                )
            )?;
        }
        if items.len() > RUNS_SHOWN {
            write!(f, "and {} more, which the JSON has", items.len() - RUNS_SHOWN)
        } else {
            Ok(())
        }
    }
}
