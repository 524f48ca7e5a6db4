//! Running code in the emulator.

mod hashes;
mod outcome;
pub(super) use engine::View;
use engine::values;
use program::emulation::{Setup, Value};
use program::{Address, Error, Result};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use self::outcome::{Emulated, Outcome};
use super::Elsewhere;
use crate::{Context, Effect, Tool, page};

const MAX_MEMORY_MB: u64 = 2048;
const MAX_RUNS: usize = 100_000;

pub fn tools() -> Vec<Tool> {
    let emulates = "Call a function in the emulator, or run from any address. Nothing really executes. Returns the result, the \
        buffers, changed memory, the imports called and why it stopped. Common memory and string functions are modelled; any \
        other import returns 0, with a warning.";
    let examples = &[
        "./server crc32 0 str:hello 5",
        "./server decode hex:8f9a91 3 buf:16",
        "packed.exe entry --until written --save stop",
    ];
    vec![
        Tool::new("emulate", Effect::Read, emulate, emulates).command(
            "emulate",
            &["target", "arguments"],
            examples,
        ),
        Tool::new(
            "resolve_hashes",
            Effect::Read,
            hashes::resolve,
            "Find the names behind hashes, by emulating the hash function on Win32 and libc names.",
        )
        .command("hashes", &["target", "hashes"], &["loader.exe sub_401200 0xec0e4e8e 0x7c0dfcaa"]),
    ]
}

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
struct Placed {
    /// A target, or any address; it is mapped if need be.
    address: String,
    /// What lies there, one after the other, written as arguments are. Text and bytes lie in place.
    values: Vec<String>,
}

/// What does not differ between the runs of one call.
#[derive(Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
struct Conditions {
    /// Each as `rax=0x10`. They are set after the arguments.
    registers: Vec<String>,
    /// For nested data, and globals.
    memory: Vec<Placed>,
    /// Functions to skip, each as `name=result`; `*=1` is for all imports that are not modelled.
    returns: Vec<String>,
    /// For each run. The default is 50 million instructions.
    max_steps: Option<u64>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
struct Emulate {
    /// A file's path, or the id that open_binary returned.
    #[serde(skip_serializing)]
    binary: String,
    /// A function, or an address to start from.
    target: String,
    /// Each is 42, 0x2a, a name, i32:-1, i64:5, f32:1.5, f64:1.5, str:text, wstr:text, hex:00ff or buf:64.
    #[serde(default)]
    arguments: Vec<String>,
    #[serde(flatten)]
    conditions: Conditions,
    /// Make one run for each of these, which goes where an argument has {}; {0} is its first word, {length} its size.
    #[serde(default)]
    each: Vec<String>,
    /// The result's type, if the prototype does not say.
    #[schemars(extend("enum" = ["i8", "i16", "i32", "i64", "f32", "f64"]))]
    result: Option<String>,
    /// Addresses to stop at. `written` stops at code that the run has written.
    #[serde(default)]
    until: Vec<String>,
    /// Open the image or the allocation that holds this address as a new binary; `stop` is where it stopped.
    save: Option<String>,
    /// The default is 256.
    max_memory_mb: Option<u64>,
    /// How many seconds it may take.
    timeout_s: Option<f64>,
}

impl Conditions {
    fn setup(&self, view: &View, target: &str) -> Result<Setup> {
        let register = |text: &String| {
            values::pair(text).and_then(|(name, value)| Ok((name.to_owned(), values::number(view, value)?)))
        };
        let placed = |it: &Placed| {
            Ok((
                Address(values::number(view, &it.address)?),
                it.values.iter().map(|it| values::value(view, it)).collect::<Result<_>>()?,
            ))
        };
        let mut stand_ins =
            self.returns.iter().map(|it| values::stand_in(view, it)).collect::<Result<Vec<_>>>()?;
        let memory: Vec<(_, _)> = self.memory.iter().map(placed).collect::<Result<_>>()?;
        // Code that `memory` brings is nowhere in the program.
        let given = |error| {
            program::text::parse_number(target).map(Address).filter(|_| !memory.is_empty()).ok_or(error)
        };
        let plain = Setup::starting_at(view.resolve(target).or_else(given)?);
        Ok(Setup {
            registers: self.registers.iter().map(register).collect::<Result<_>>()?,
            default_result: stand_ins.extract_if(.., |it| it.name == "*").last().map_or(0, |it| it.result),
            memory,
            stand_ins,
            max_steps: self.max_steps.unwrap_or(plain.max_steps),
            ..plain
        })
    }
}

fn inputs(view: &View, templates: &[String], each: &[String]) -> Result<Vec<Vec<Value>>> {
    if each.len() > MAX_RUNS {
        return Err(Error::invalid(format!("one call may make {MAX_RUNS} runs")));
    }
    if !templates.iter().any(|it| values::fill(it, "x") != *it) {
        return Err(Error::invalid("no argument has a place for the inputs").hint("write one as `str:{}`"));
    }
    each.iter()
        .map(|item| templates.iter().map(|it| values::value(view, &values::fill(it, item))).collect())
        .collect()
}

fn emulate(context: &Context, input: Emulate) -> Result<Emulated> {
    let view = context.view(&input.binary)?;
    let wrong_type = |text| {
        Error::invalid(format!("`{text}` is not a result's type"))
            .hint("choose from i8, i16, i32, i64, f32 and f64")
    };
    let (written, until): (Vec<_>, Vec<_>) = input.until.iter().partition(|it| *it == "written");
    let address = |text: &str| {
        program::text::parse_number(text).map_or_else(|| view.resolve(text), |it| Ok(Address(it)))
    };
    let setup = Setup {
        result: input
            .result
            .as_ref()
            .map(|it| values::scalar(it).ok_or_else(|| wrong_type(it)))
            .transpose()?,
        until: until.into_iter().map(|it| address(it)).collect::<Result<_>>()?,
        until_written: !written.is_empty(),
        max_memory: input.max_memory_mb.map_or(Setup::DEFAULT_MEMORY, |it| it.clamp(1, MAX_MEMORY_MB) << 20),
        save: input
            .save
            .as_deref()
            .map(|it| if it == "stop" { Ok(Setup::WHERE_IT_STOPS) } else { address(it) })
            .transpose()?,
        ..input.conditions.setup(&view, &input.target)?
    };
    let timeout = page::seconds(input.timeout_s)?;
    if !input.each.is_empty() {
        setup.save.map_or(Ok(()), |_| {
            Err(Error::invalid("`save` takes a single run, so it cannot go with `each`"))
        })?;
        let runs = view.emulate(setup, inputs(&view, &input.arguments, &input.each)?, timeout)?;
        let items =
            runs.into_iter().zip(&input.each).map(|(run, item)| Outcome::new(&view, run, Some(item.clone())));
        return Ok(Emulated::Many { items: items.collect() });
    }
    let arguments = input.arguments.iter().map(|it| values::value(&view, it)).collect::<Result<_>>()?;
    let mut run = view.emulate(setup, vec![arguments], timeout)?.remove(0);
    let (saved, stop) = (run.saved.take(), run.address);
    let mut outcome = Outcome::new(&view, run, None);
    if let Some(saved) = saved.filter(|it| !it.bytes.is_empty()) {
        let recipe = serde_json::json!({ "tool": "emulate", "arguments": input }).to_string();
        outcome.saved = Some(Elsewhere::new(
            &*context.engine.adopt(view.program(), &saved, stop, recipe)?,
            saved.address,
        ));
    }
    outcome.is_unsaved = input.save.is_some() && outcome.saved.is_none();
    Ok(Emulated::One(outcome.into()))
}
