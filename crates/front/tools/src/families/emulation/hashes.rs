//! From hashes back to names, with the program's own hash function.

use std::collections::BTreeSet;
use std::fmt;

use program::emulation::{Setup, Stop};
use program::text::parse_signed;
use program::{Address, Error, ErrorCode, Result};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Conditions, inputs};
use crate::Context;
use crate::families::{Target, quote, spelling};

/// No name needs more, so a wrong guess at the arguments fails soon.
const DEFAULT_STEPS: u64 = 200_000;

#[derive(Deserialize, JsonSchema)]
pub struct Input {
    #[serde(flatten)]
    at: Target,
    /// The numbers to explain.
    hashes: Vec<String>,
    /// Names to try besides the built-in ones.
    #[serde(default)]
    candidates: Vec<String>,
    /// As for emulate, with {} for the name. The default is str:{} and {length}.
    #[serde(default)]
    arguments: Vec<String>,
    #[serde(flatten)]
    conditions: Conditions,
}

#[derive(Serialize, JsonSchema)]
pub struct Resolved {
    items: Vec<Item>,
    tested: usize,
    /// How many of those did not return.
    failed: usize,
    warnings: Vec<String>,
}

#[derive(Serialize, JsonSchema)]
struct Item {
    hash: Address,
    names: Vec<String>,
}

pub fn resolve(
    context: &Context,
    Input { at, hashes, candidates, mut arguments, conditions }: Input,
) -> Result<Resolved> {
    let number = |text: &String| {
        parse_signed(text.trim()).ok_or_else(|| Error::invalid(format!("`{text}` is not a number")))
    };
    let (view, hashes) =
        (context.view(&at.of.binary)?, hashes.iter().map(number).collect::<Result<Vec<_>>>()?);
    if arguments.is_empty() {
        arguments = vec!["str:{}".into(), "{length}".into()];
    }
    let setup = Setup {
        is_brief: true,
        max_steps: conditions.max_steps.unwrap_or(DEFAULT_STEPS),
        ..conditions.setup(&view, &at.target)?
    };
    let names = Vec::from_iter(view.system_names()?.into_iter().chain(candidates).collect::<BTreeSet<_>>());
    let trial =
        view.emulate(setup.clone(), inputs(&view, &arguments, &["LoadLibraryA".into()])?, None)?.remove(0);
    if trial.stop != Stop::Returned {
        let message = format!(
            "the function does not return a hash: {} at {} {}",
            spelling(trial.stop),
            trial.address,
            trial.detail
        );
        return Err(Error::new(ErrorCode::InvalidArgument, message.trim_end())
            .hint("try it with `emulate`, and give the `arguments` that it needs"));
    }
    let runs = view.emulate(setup, inputs(&view, &arguments, &names)?, None)?;
    // What is above a 32-bit hash in its register is no part of it.
    let is_narrow = |hash: u64| hash >> 32 == 0 || hash as i32 as u64 == hash;
    let item = |hash: u64| {
        let is_it = |result: u64| if is_narrow(hash) { result as u32 == hash as u32 } else { result == hash };
        let found = names.iter().zip(&runs).filter(|(_, run)| run.result.is_some_and(is_it));
        Item {
            hash: Address(if is_narrow(hash) { hash & 0xffff_ffff } else { hash }),
            names: found.map(|it| it.0.clone()).collect(),
        }
    };
    Ok(Resolved {
        items: hashes.into_iter().map(item).collect(),
        tested: names.len(),
        failed: runs.iter().filter(|it| it.result.is_none()).count(),
        warnings: Vec::from_iter(runs.iter().find_map(super::outcome::assumption_warning)),
    })
}

impl fmt::Display for Resolved {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for Item { hash, names } in &self.items {
            let shown = Vec::from_iter(names.iter().take(10).map(|it| quote(it))).join(", ");
            writeln!(f, "{hash} {}", if names.is_empty() { "(none)" } else { &shown })?;
        }
        self.warnings.iter().try_for_each(|warning| writeln!(f, "warning: {warning}"))?;
        write!(f, "{} names were tried, of which {} gave no hash", self.tested, self.failed)
    }
}
