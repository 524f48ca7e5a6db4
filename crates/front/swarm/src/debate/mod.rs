//! Settles different values for one entity. Code merges those that do not really disagree.
//!
//! The value that is in place is one side's first proposal, and the edit that was held back the other's.
//! The sides speak in turn, so that they cannot both give way at once.

mod analyst;

use std::collections::BTreeMap;
use std::fmt::{self, Write};

use agent::{Ending, Outcome, Result, Step, digest};
use engine::{Draft, Held, View, Workspace};
use program::patch::Patch;
use program::text::{one_line, shorten, squeezed};
use program::{Edit, Entity, Error, Kind};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use self::analyst::{Thread, rule, threads};
use crate::desk::{Access, COMMON_PROMPT, Desk, failure};
use crate::kits::Kit;
use crate::run::OrHalt;
use crate::{Role, Run};

/// What the names of the decisions that hold debates start with.
pub const RECORDS: &str = "debate/";
/// The same for a debate as it stood at its last turn.
const MINUTES: &str = "minutes/";
const TURNS_TO_SPEAK: usize = 5;
/// How much of a side's earlier work it is reminded of.
const MEMORY_BYTES: usize = 10_000;

/// Where the values are, and the name of its branch.
type Stage<'s> = (&'s Workspace, &'s Option<String>);

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Debate {
    pub name: String,
    pub items: Vec<Item>,
    pub statements: Vec<Statement>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Item {
    #[serde(flatten)]
    entity: Entity,
    /// The entity, in words.
    thing: String,
    /// The first is that of the agent whose value was in place.
    opening: Vec<Position>,
    /// Empty for none.
    value: String,
    /// Null if neither came about, so that the value in place stayed.
    settled_by: Option<Settlement>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
struct Position {
    agent: String,
    value: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Settlement {
    Agreement,
    Ruling,
    Analyst,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Statement {
    agent: String,
    #[serde(flatten)]
    proposal: Proposal,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
struct Proposal {
    /// One for each open item.
    values: Vec<ProposedValue>,
    /// Why, in a few sentences.
    reasoning: String,
    /// What supports it.
    #[serde(default)]
    evidence: Vec<tools::Evidence>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
struct ProposedValue {
    /// The item's number.
    item: usize,
    /// The whole value, as annotate takes it. To agree, copy the other side's exactly.
    value: String,
}

/// Debates the edits that have a rival. Returns a line on what became of each, for whoever made them.
pub fn resolve(run: &Run, name: &str, stage: Stage, challenges: Vec<(String, Held)>) -> Result<String> {
    let (contested, kept): (Vec<_>, Vec<_>) =
        challenges.into_iter().partition(|(_, held)| held.rival.is_some());
    let (view, mut lines) = (stage.0.uncorrected_view().or_halt()?, String::new());
    for (_, Held { edit, .. }) in kept {
        let value = brief(&shown(&edit.entity, edit.old.as_deref().unwrap_or_default()));
        write!(
            lines,
            "\nnot changed, because it is not an agent's to change: {} stays {value}",
            tools::describe_edit(&view, edit).thing()
        )
        .ok();
    }
    let _turn = Turn::wait(run, contested.iter().map(|(_, held)| held.edit.entity.clone()).collect());
    let (contested, merged): (_, String) =
        run.once(&format!("merged/{name}"), || reconcile(run, stage.0, contested).or_halt())?;
    lines += &merged;
    let agendas = run.once(&format!("agendas/{name}"), || agendas(run, stage.0, contested))?;
    let hold = |(number, items): &(usize, Vec<Item>)| {
        let name = format!("{name}/debate-{number}");
        run.once(&format!("{RECORDS}{name}"), || {
            Debate { name: name.clone(), items: items.clone(), statements: Vec::new() }.hold(run, stage)
        })
    };
    for debate in
        crate::side_by_side(&Vec::from_iter((1..).zip(agendas)), run.crew.config.limits.agents.get(), hold)
    {
        lines.extend(debate?.items.iter().map(|item| format!("\ndebated with another agent: {item}")));
    }
    Ok(lines)
}

/// Lands what only adds to the value in place, and drops what only has other words for it. Returns the rest, and a line on each name that stays.
fn reconcile(
    run: &Run,
    stage: &Workspace,
    challenges: Vec<(String, Held)>,
) -> program::Result<(Vec<(String, Held)>, String)> {
    let (stage, mut contested, mut lines) = (stage.overruling(), Vec::new(), String::new());
    for (agent, held) in challenges {
        let entity = &held.edit.entity;
        let is_settled = loop {
            let view = stage.view()?;
            let Some(value) = view.reconcile(entity, held.edit.new.as_deref().unwrap_or_default())? else {
                break false;
            };
            if view.knowledge().get(entity) == Some(&value) {
                let thing = tools::describe_edit(&view, held.edit.clone()).thing();
                lines.extend(
                    (entity.kind == Kind::Name)
                        .then(|| format!("\nthe {thing} stays {}, which came first", brief(&value))),
                );
                break true;
            }
            match view.commit(&run.author(&agent), vec![(entity.clone(), Some(value))], false) {
                Err(error) if error.code == program::ErrorCode::Conflict && view.is_outdated()? => {}
                landed => break landed.is_ok() && stage.take_held().is_empty(),
            }
        };
        contested.extend((!is_settled).then_some((agent, held)));
    }
    Ok((contested, lines))
}

/// Keeps two debates from being about one entity at once.
struct Turn<'t>(&'t Run, Vec<Entity>);

impl<'t> Turn<'t> {
    fn wait(run: &'t Run, entities: Vec<Entity>) -> Self {
        let mut busy = run.debating.0.lock();
        run.debating.1.wait_while(&mut busy, |busy| entities.iter().any(|it| busy.contains(it)));
        busy.extend(entities.iter().cloned());
        Self(run, entities)
    }
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        self.0.debating.0.lock().retain(|it| !self.1.contains(it));
        self.0.debating.1.notify_all();
    }
}

/// The items that are still in dispute, in one list for each set of sides.
fn agendas(run: &Run, stage: &Workspace, challenges: Vec<(String, Held)>) -> Result<Vec<Vec<Item>>> {
    let (view, mut items) = (stage.uncorrected_view().or_halt()?, BTreeMap::new());
    for (agent, Held { edit: Edit { entity, new, .. }, .. }) in challenges {
        let (value, knowledge) = (new.unwrap_or_default(), view.knowledge());
        let incumbent = knowledge.agent(&entity).and_then(|it| run.agent_of(it)).zip(knowledge.get(&entity));
        let Some((rival, current)) = incumbent.filter(|it| it.0 != agent && it.1 != value) else { continue };
        let item = items.entry(entity.clone()).or_insert_with(|| Item {
            thing: tools::describe_edit(
                &view,
                Edit { entity: entity.clone(), old: None, new: Some(current.into()) },
            )
            .thing(),
            opening: vec![Position { agent: rival.into(), value: current.into() }],
            value: current.into(),
            settled_by: None,
            entity,
        });
        item.opening.retain(|it| it.agent != agent);
        item.opening.push(Position { agent, value });
    }
    let mut by_sides = BTreeMap::<_, Vec<_>>::new();
    items.into_values().for_each(|item| by_sides.entry(item.sides()).or_default().push(item));
    Ok(by_sides.into_values().collect())
}

impl Item {
    fn sides(&self) -> Vec<String> {
        self.opening.iter().map(|it| it.agent.clone()).collect()
    }

    /// Values are put in their stored spelling, so that proposals which mean the same are equal.
    fn spell(&self, view: &View, value: &str) -> program::Result<engine::Proposal> {
        let entity = &self.entity;
        let value = if entity.kind == Kind::Patch { chosen_patch(self, value)? } else { value.into() };
        let settled = view.settle(vec![Draft::new(entity.clone(), &value)])?.remove(0)?;
        let own = settled.into_iter().rfind(|it| it.0 == *entity);
        own.ok_or_else(|| Error::invalid(format!("it does not define `{}`", entity.key)))
    }
}

impl Debate {
    fn hold(mut self, run: &Run, stage: Stage) -> Result<Self> {
        let (sides, agenda) = (self.items[0].sides(), self.items.clone());
        run.remark(format!("{} debate the {}", sides.join(" and "), self.items[0].thing));
        let speaker = |side: &str, model, prompt| {
            let (name, agenda) = (format!("{}/{side}", self.name), &agenda);
            let mut desk = Desk::new(run, &name, Access::Read);
            (desk.workspace, desk.branch, desk.kit) = (stage.0.anew(), stage.1.clone(), Kit::Brief);
            desk.offer(
                "propose",
                "Give your value for each open item. It ends your turn.",
                move |desk, proposal, _| propose(desk, agenda, proposal),
            );
            Ok((run.conversation(&name, model, [COMMON_PROMPT, prompt].join("\n"), TURNS_TO_SPEAK)?, desk))
        };
        let mut speakers = Vec::new();
        for side in &sides {
            let past = run.steps(side)?;
            let model =
                past.iter().rev().find_map(Step::reply).and_then(|it| run.crew.named_model(&it.model));
            let memory =
                format!("You are {side}.\n\n# Your work so far\n{}\n\n", digest(&past, MEMORY_BYTES));
            speakers.push((
                side,
                memory,
                speaker(
                    side,
                    model.unwrap_or(run.crew.model(Role::Orchestrator)),
                    include_str!("../prompts/debater.md"),
                )?,
            ));
        }
        let (mut judge, bench) = speaker(
            "orchestrator",
            run.crew.model(Role::Orchestrator),
            include_str!("../prompts/ruling.md"),
        )?;

        for turn in 0..run.crew.config.limits.debate_rounds.saturating_mul(sides.len()) {
            let (side, memory, (conversation, desk)) = &mut speakers[turn % sides.len()];
            if self.adjourn(run)? {
                break;
            }
            let text = std::mem::take(memory) + &self.minutes();
            self.hear(side, conversation.tell(desk, || Ok(text))?);
            self.note_agreements();
        }
        if !self.adjourn(run)? && self.hear("the orchestrator", judge.tell(&bench, || Ok(self.minutes()))?) {
            for ProposedValue { item, value } in
                self.statements.last().into_iter().flat_map(|it| &it.proposal.values)
            {
                if let Some(item) = self.items.get_mut(item - 1).filter(|it| it.settled_by.is_none()) {
                    (item.value, item.settled_by) = (value.clone(), Some(Settlement::Ruling));
                }
            }
        }
        self.adjourn(run)?;
        self.land(run, stage.0);
        Ok(self)
    }

    /// Takes in what an analyst has ruled, and shows onlookers how it stands. Returns whether all is settled.
    fn adjourn(&mut self, run: &Run) -> Result<bool> {
        self.obey(&run.decisions(analyst::RULINGS).or_halt()?);
        run.record(&format!("{MINUTES}{}", self.name), self)?;
        Ok(self.items.iter().all(|it| it.settled_by.is_some()))
    }

    /// A side that proposes nothing keeps its position.
    fn hear(&mut self, agent: &str, ending: Ending) -> bool {
        let proposal =
            if let Ending::Concluded(value) = ending { serde_json::from_value(value).ok() } else { None };
        proposal.map(|proposal| self.statements.push(Statement { agent: agent.into(), proposal })).is_some()
    }

    /// Each side's latest value for an item.
    fn positions(&self, index: usize) -> Vec<Position> {
        let latest = |opening: &Position| {
            let mut own = self
                .statements
                .iter()
                .filter(|it| it.agent == opening.agent)
                .flat_map(|it| &it.proposal.values);
            let value = own.rfind(|it| it.item == index + 1).map_or(&opening.value, |it| &it.value);
            Position { agent: opening.agent.clone(), value: value.clone() }
        };
        self.items[index].opening.iter().map(latest).collect()
    }

    fn note_agreements(&mut self) {
        for index in 0..self.items.len() {
            let (positions, item) = (self.positions(index), &mut self.items[index]);
            if item.settled_by.is_none() && positions.iter().all(|it| it.value == positions[0].value) {
                (item.value, item.settled_by) = (positions[0].value.clone(), Some(Settlement::Agreement));
            }
        }
    }

    fn minutes(&self) -> String {
        let mut text = String::from("# Open items\n");
        for (index, item) in self.items.iter().enumerate().filter(|it| it.1.settled_by.is_none()) {
            writeln!(text, "{}. The {}", index + 1, item.thing).ok();
            text.extend(
                self.positions(index)
                    .iter()
                    .map(|it| format!("   {} proposes: {}\n", it.agent, shown(&item.entity, &it.value))),
            );
        }
        for Statement { agent, proposal } in &self.statements {
            writeln!(text, "\n# {agent} said\n{}", proposal.reasoning).ok();
            text.extend(proposal.evidence.iter().map(|it| format!("  checked quote: {it}\n")));
        }
        text
    }

    /// The value becomes that of the side which opened with it, so that it is asked if someone else objects.
    fn land(&mut self, run: &Run, stage: &Workspace) {
        let is_due =
            |it: &&mut Item| it.value != it.opening[0].value && it.settled_by != Some(Settlement::Analyst);
        for item in self.items.iter_mut().filter(is_due) {
            let owner = item.opening.iter().find(|it| it.value == item.value).unwrap_or(&item.opening[0]);
            let (stage, value) = (stage.overruling(), Some(item.value.clone()).filter(|it| !it.is_empty()));
            let landed = stage.view().and_then(|view| {
                view.commit(&run.author(&owner.agent), vec![(item.entity.clone(), value)], false)
            });
            if landed.is_err() || !stage.take_held().is_empty() {
                (item.value, item.settled_by) = (item.opening[0].value.clone(), None);
            }
        }
    }
}

fn propose(desk: &Desk, agenda: &[Item], mut proposal: Proposal) -> Result<Outcome> {
    let (stage, problems) = (desk.workspace.overruling(), desk.run.check(&mut proposal.evidence)?);
    let spell = |proposed: &mut ProposedValue| {
        let missing = || Error::invalid(format!("there is no item {}", proposed.item));
        let (view, item) = (stage.view()?, agenda.get(proposed.item.wrapping_sub(1)).ok_or_else(missing)?);
        let own = item.spell(&view, &proposed.value)?;
        proposed.value = own.1.clone().unwrap_or_default();
        view.commit(&desk.run.author(&desk.name), vec![own], true).map(drop)
    };
    Ok(match proposal.values.iter_mut().try_for_each(spell) {
        Err(error) => failure(&error),
        Ok(()) if !problems.is_empty() => Outcome::error(format!("error: {}", problems.join("; "))),
        Ok(()) => Outcome::conclusion("recorded", serde_json::json!(proposal)),
    })
}

/// A patch is stored with its bytes, which say nothing to a reader.
fn shown(entity: &Entity, value: &str) -> String {
    Patch::read(value)
        .filter(|_| entity.kind == Kind::Patch)
        .map_or(value.into(), |it| shorten(&it.summary(), 4000).into())
}

/// A debate chooses between patches by their ids. A new one would need a preview.
fn chosen_patch(item: &Item, value: &str) -> program::Result<String> {
    let is_meant = |it: &&Position| Patch::read(&it.value).is_some_and(|it| value.trim().starts_with(&it.id));
    let chosen = item.opening.iter().find(is_meant).map(|it| it.value.clone());
    chosen
        .or(value.trim().is_empty().then(String::new))
        .ok_or_else(|| Error::invalid("give the id of one of the proposed patches, or nothing for none"))
}

fn brief(value: &str) -> String {
    format!("`{}`", one_line(&shorten(&squeezed(value), 300)))
}

impl fmt::Display for Item {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let how = match self.settled_by {
            Some(Settlement::Agreement) => "by agreement",
            Some(Settlement::Ruling) => "by the orchestrator's ruling",
            Some(Settlement::Analyst) => "by the analyst's ruling",
            None => "as it was, since nothing was settled",
        };
        write!(f, "{} is {}, {how}", self.thing, brief(&shown(&self.entity, &self.value)))
    }
}
