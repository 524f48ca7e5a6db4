//! Brings specialists' branches into the shared one.

use agent::Result;
use engine::Held;
use program::patch::Patch;
use program::{Edit, Entity, Kind};

use super::specialist::branch;
use crate::run::OrHalt;
use crate::{Run, debate};

/// Each branch lands as one change, except where the shared branch has moved on to another value. Those
/// entities are debated once all have landed, so that every side's types are there. Returns what the
/// orchestrator should know of it.
pub fn branches(run: &Run, name: &str, agents: &[&str]) -> Result<String> {
    let (mut challenges, mut text) = (Vec::new(), String::new());
    for agent in agents {
        let (held, lines) = run.once(&format!("merge/{agent}"), || land(run, agent).or_halt())?;
        challenges.extend(held.into_iter().map(|it| ((*agent).to_owned(), it)));
        text += &lines;
    }
    Ok(text + &debate::resolve(run, name, (&run.shared, &None), challenges)?)
}

fn land(run: &Run, agent: &str) -> program::Result<(Vec<Held>, String)> {
    let (shared, mut held) = (run.shared.overruling(), Vec::new());
    let (view, mut proposals) = (shared.view()?, Vec::new());
    let edits = run.shared.fork(&branch(run, agent))?.edits()?;
    for mut edit in edits.clone() {
        // Patches that overlap are two values for one thing, whatever each is called.
        if let Some(patch) =
            edit.new.as_deref().filter(|_| edit.entity.kind == Kind::Patch).and_then(Patch::read)
        {
            let stays = |entity: &Entity| edits.iter().all(|it| it.entity != *entity);
            let other = Patch::all(view.knowledge()).find(|it| stays(it.0) && it.1.overlaps(&patch));
            edit.entity = other.map_or(edit.entity, |it| it.0.clone());
        }
        let now = view.knowledge().get(&edit.entity).map(String::from);
        if now == edit.old || now.is_none() {
            proposals.push((edit.entity, edit.new));
        } else if now != edit.new {
            let rival = view
                .knowledge()
                .agent(&edit.entity)
                .filter(|it| run.agent_of(it).is_some())
                .map(|it| it.name.clone());
            held.push(Held { edit: Edit { old: now, ..edit }, rival });
        }
    }
    let (proposals, clashes) = view.merge(proposals, true);
    let mut lines: String = clashes
        .iter()
        .filter(|it| it.entity.kind != Kind::Patch)
        .map(|it| format!("\n{agent}'s name `{}` was left out, because something else has it", it.theirs))
        .collect();
    match view.commit(&run.author(agent), proposals, false) {
        Ok((_, edits)) if edits.is_empty() => {}
        Ok((_, edits)) => lines += &format!("\n{} edits of {agent} are merged", edits.len()),
        Err(error) if error.code == program::ErrorCode::Conflict => {
            lines += &format!("\n{agent}'s edits could not be merged: {error}")
        }
        Err(error) => return Err(error),
    }
    held.extend(shared.take_held());
    Ok((held, lines))
}
