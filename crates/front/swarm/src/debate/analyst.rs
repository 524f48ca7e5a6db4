//! A person's part in debates: following them, and ruling on them.
//!
//! A ruling is the person's own edit, so it needs no run to be alive. It is recorded by its entity, and so also ends
//! any later debate of the run on that.

use engine::{Runs, View};
use program::{Address, ChangeId, Entity, Error, ErrorCode, Kind, Result};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tools::Context;

use super::{Debate, MINUTES, RECORDS, Settlement, shown};
use crate::run::{decisions, json};

pub const RULINGS: &str = "ruling/";

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
pub struct Ruling {
    about: Entity,
    value: String,
    author: String,
    reason: String,
}

/// A debate as a person reads it.
#[derive(Serialize, JsonSchema)]
pub struct Thread {
    #[serde(flatten)]
    pub debate: Debate,
    pub is_over: bool,
    /// One for each item.
    addresses: Vec<Option<Address>>,
    rulings: Vec<Ruling>,
}

impl Debate {
    pub(super) fn obey(&mut self, rulings: &[Ruling]) {
        for item in &mut self.items {
            if let Some(ruling) = rulings.iter().find(|it| it.about == item.entity) {
                (item.value, item.settled_by) = (ruling.value.clone(), Some(Settlement::Analyst));
            }
        }
    }
}

/// Those that are over, and then those that are not.
fn debates(runs: Runs, run: &str) -> Result<Vec<(Debate, bool)>> {
    let (ended, mut held): (Vec<Debate>, Vec<Debate>) =
        (decisions(runs, run, RECORDS)?, decisions(runs, run, MINUTES)?);
    held.retain(|it| ended.iter().all(|other| other.name != it.name));
    Ok(ended.into_iter().map(|it| (it, true)).chain(held.into_iter().map(|it| (it, false))).collect())
}

pub fn threads(runs: Runs, run: &str, view: &View) -> Result<Vec<Thread>> {
    let rulings: Vec<Ruling> = decisions(runs, run, RULINGS)?;
    let thread = |(mut debate, is_over): (Debate, bool)| {
        debate.obey(&rulings);
        let entities = Vec::from_iter(debate.items.iter().map(|it| it.entity.clone()));
        for item in &mut debate.items {
            item.thing = tools::thing_by_name(view, &item.entity);
            let values = item.opening.iter_mut().map(|it| &mut it.value).chain([&mut item.value]);
            values.for_each(|value| *value = shown(&item.entity, value));
        }
        for proposed in debate.statements.iter_mut().flat_map(|it| &mut it.proposal.values) {
            if let Some(entity) = entities.get(proposed.item.wrapping_sub(1)) {
                proposed.value = shown(entity, &proposed.value);
            }
        }
        let own = rulings.iter().filter(|it| entities.contains(&it.about));
        Thread {
            debate,
            is_over,
            addresses: entities
                .iter()
                .map(|it| it.kind.has_address().then(|| view.image().address(it.rva)))
                .collect(),
            rulings: own.map(|it| Ruling { value: shown(&it.about, &it.value), ..it.clone() }).collect(),
        }
    };
    Ok(debates(runs, run)?.into_iter().map(thread).collect())
}

/// Returns the change, unless the value was in place, and the item in words.
pub fn rule(
    (context, view): (&Context, &View),
    (run, debate, number): (&str, &str, usize),
    value: &str,
    reason: String,
) -> Result<(Option<ChangeId>, String)> {
    let runs = context.engine.runs();
    let found = debates(runs, run)?.into_iter().find(|it| it.0.name == debate);
    let mut item =
        found.and_then(|it| it.0.items.into_iter().nth(number.wrapping_sub(1))).ok_or_else(|| {
            Error::not_found(format!("{run} has no item {number} in a debate `{debate}`"))
                .hint("`run_status` lists them")
        })?;
    if item.entity.kind == Kind::Patch && !context.may_patch {
        return Err(Error::new(ErrorCode::NotAllowed, "this debate is about a patch, and patching is off")
            .hint("start reswarm with --allow-patch"));
    }
    let proposal = item.spell(view, value)?;
    (item.value, item.settled_by) = (proposal.1.clone().unwrap_or_default(), Some(Settlement::Analyst));
    let (change, _) = view.commit(&context.author, vec![proposal], false)?;
    let ruling = Ruling {
        about: item.entity.clone(),
        value: item.value.clone(),
        author: context.author.name.clone(),
        reason,
    };
    runs.decide(run, &format!("{RULINGS}{}", json(&item.entity)), &json(&ruling))?;
    Ok((change, item.to_string()))
}
