//! Finds the code that the C does not show, or might not.

use std::collections::{BTreeMap, BTreeSet};

use program::plan::Plan;
use program::processor::Registers;
use program::{Format, Warning};

use crate::exceptions::{self, Action};
use crate::flow::{Body, Kind, Step, World};
use crate::isa::ir::{Lifted, OpKind, Role, bit};

pub fn add(world: &mut World, body: &Body, plan: &mut Plan) {
    plan.effects = effects(body);
    let listed = listed_handlers(world, body);
    plan.warnings.extend(if listed.is_empty() {
        Vec::from_iter(unlisted_handlers(world, body))
    } else {
        listed
    });
    plan.warnings.extend((0..body.reachable).filter_map(|index| computed_return(world, body, index)));
}

/// A return is a jump to the link register, and that can hold anything.
fn computed_return(world: &mut World, body: &Body, index: usize) -> Option<Warning> {
    let link = Registers::of(world.memory.image.arch).number(world.abi.link?)?;
    let own = &body.steps[index];
    if own.kind != Kind::Return || own.reads.any & bit(link) == 0 {
        return None;
    }
    let mut run = body.steps[..index].iter().rev().take_while(|it| it.kind == Kind::Plain && it.falls);
    let (writer, mut lifted) = (run.find(|it| it.writes & bit(link) != 0)?, Lifted::default());
    world.decoder.lift(writer.address, &mut lifted);
    let is_sum = lifted.ops.iter().any(|it| it.kind == OpKind::Add)
        && lifted.ops.iter().all(|it| it.kind != OpKind::Load)
        && writer.reads.any.count_ones() > 1;
    is_sum.then(|| {
        Warning::at(
            own.address,
            "this goes to an address that the function has computed, and the C only returns",
        )
    })
}

/// The starts of the blocks that call, or store elsewhere than in the frame.
fn effects(body: &Body) -> Vec<program::Address> {
    let steps = &body.steps[..body.reachable];
    let runs_on = |step: &Step| step.falls && matches!(step.kind, Kind::Plain | Kind::Call(_));
    let has_effect = |step: &Step| {
        step.callee().is_some() || step.role == Role::SystemCall || (step.stores && step.slot.is_none())
    };
    let mut is_start = vec![false; body.steps.len()];
    for index in (0..steps.len()).filter(|index| !runs_on(&steps[*index])) {
        body.successors(index).for_each(|next| is_start[next] = true);
    }
    let block = |start: usize| {
        let next = |index: &usize| {
            body.successors(*index).next().filter(|next| runs_on(&body.steps[*index]) && !is_start[*next])
        };
        std::iter::successors(Some(start), next).map(|index| &body.steps[index])
    };
    let starts = (0..steps.len()).filter(|start| is_start[*start] && block(*start).any(has_effect));
    let mut addresses = Vec::from_iter(starts.map(|start| steps[start].address));
    addresses.sort_unstable();
    addresses
}

/// One warning for each handler that can end an exception, at the first call that it guards, and one for all the others.
fn listed_handlers(world: &World, body: &Body) -> Vec<Warning> {
    let tables = &world.hints.exception_tables;
    let table =
        |step: &Step| tables.binary_search_by_key(&step.address, |it| it.code).ok().map(|it| tables[it]);
    let calls = BTreeSet::from_iter(
        body.steps[..body.reachable].iter().filter(|it| it.callee().is_some()).map(|it| it.address),
    );
    let first = calls.range(body.entry..).next().copied().unwrap_or(body.entry);
    let (mut warnings, mut found) = (Vec::new(), BTreeMap::new());
    for table in body.steps.iter().filter_map(table) {
        let Some(handlers) = exceptions::handlers(world, table) else {
            warnings.push(Warning::at(
                first,
                format!("the table of exception handlers at {} cannot be read", table.data),
            ));
            continue;
        };
        for handler in handlers {
            let guarded =
                handler.guards.and_then(|span| calls.range(span.start..).next().filter(|it| **it < span.end));
            let site: &mut Option<_> = found.entry((handler.action, handler.code)).or_default();
            *site = site.or(guarded.copied());
        }
    }
    let clean_ups =
        Vec::from_iter(found.keys().filter(|it| it.0 == Action::CleansUp).map(|it| it.1.to_string()));
    if !clean_ups.is_empty() {
        let message =
            format!("the code at {} cleans up after an exception, and is not shown", clean_ups.join(", "));
        warnings.push(Warning::at(first, message));
    }
    for ((action, code), site) in found {
        let what = match action {
            Action::CleansUp => continue,
            Action::Catches(types) => format!("`catch ({})`", types.join(")`, `catch (")),
            Action::Filters(Some(filter)) => format!("`__except`, with its filter at {filter},"),
            Action::Filters(None) => "`__except`".into(),
        };
        warnings.push(Warning::at(
            site.unwrap_or(first),
            format!("the code for {what} is at {code}, and is not shown"),
        ));
    }
    warnings
}

/// Code in the function's extent that its entry does not lead to. Where the program has no exceptions, that is only what a
/// compiler has put after a call that it did not know never to return.
fn unlisted_handlers(world: &World, body: &Body) -> Option<Warning> {
    let image = world.memory.image;
    let is_table = |name: &str| name.contains("gcc_except_tab") || name == ".ARM.extab";
    let may_throw = image.format == Format::Pe
        || image.sections.is_empty()
        || image.sections.iter().any(|it| is_table(&it.name));
    let (reached, others) = body.steps.split_at(body.reachable);
    let acts = others.iter().any(|it| it.callee().is_some());
    let first = others.first().filter(|_| may_throw && acts)?;
    let message =
        format!("the code at {} runs only for an exception, if at all, and is not shown", first.address);
    // It belongs with the first call, since nothing before that can throw.
    Some(Warning::at(
        reached.iter().find(|it| it.callee().is_some()).map_or(body.entry, |it| it.address),
        message,
    ))
}
