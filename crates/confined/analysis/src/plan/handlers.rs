//! Says which exception handlers the C is to show, and warns of the others.

use std::collections::{BTreeMap, BTreeSet};

use program::exceptions::{Arrival, Catch, Clause, Continuation, Exceptions, Throw};
use program::plan::{Plan, Rewrite};
use program::processor::x86;
use program::{Address, Facts, Format, ReferenceKind, Span, Warning};

use crate::exceptions::{self, Handler, Kind, Table};
use crate::flow::{Body, FUNCLET_DISTANCE, Landing, Step, Way, World, arrival_registers};
use crate::isa::ir::bit;

const CATCH_STARTS: &[&str] = &["__cxa_begin_catch", "__cxa_get_exception_ptr", "objc_begin_catch"];

pub fn add(world: &World, facts: &Facts, body: &Body, plan: &mut Plan) {
    let mut shown = Vec::new();
    if !body.landings.is_empty() {
        plan.exceptions = describe(world, facts, body, &mut shown);
        let own = funclet_rewrites(world, body);
        plan.rewrites.retain(|it| !own.contains_key(&it.0));
        plan.rewrites.extend(own);
    }
    let first = body.steps[..body.reachable]
        .iter()
        .find(|it| it.callee().is_some())
        .map_or(body.entry, |it| it.address);
    let mut tables = Vec::from_iter(exceptions::registered(world, body));
    for table in body.steps.iter().filter_map(|it| exceptions::table_at(world, it.address)) {
        let Some(read) = exceptions::read(world, table) else {
            plan.warnings.push(Warning::at(
                first,
                format!("the table of exception handlers at {} cannot be read", table.data),
            ));
            continue;
        };
        if read.lists_all_calls && !shown.is_empty() {
            let extent = world.window(table.code);
            let calls = body.steps.iter().filter(|it| it.callee().is_some() && extent.contains(it.address));
            plan.exceptions.harmless.extend(
                calls.filter(|it| read.around(it.end().offset(-1)).next().is_none()).map(|it| it.address),
            );
        }
        tables.push(read);
    }
    plan.exceptions.harmless.sort_unstable();
    let ending = body.landings.iter().filter(|it| plan.exceptions.clean_ups.contains(&it.to));
    shown.extend(
        ending.filter_map(|it| if let Way::To { handler, .. } = &it.way { Some(handler) } else { None }),
    );
    if tables.iter().all(|it| it.handlers.is_empty() && it.clean_ups.is_empty()) {
        plan.warnings.extend(unlisted(world, body));
    }
    plan.warnings.extend(not_shown(world, body, &tables, &shown, first, &mut plan.exceptions.clean_ups));
    plan.exceptions.clean_ups.extend(tables.iter().flat_map(|it| &it.clean_ups));
    plan.exceptions.first_call = first;
}

/// `shown` gets the handler of each clause.
fn describe<'b>(world: &World, facts: &Facts, body: &'b Body, shown: &mut Vec<&'b Handler>) -> Exceptions {
    let starts_catch = |step: &Step| {
        step.callee()
            .and_then(|it| super::callee_name(facts, it))
            .is_some_and(|name| CATCH_STARTS.contains(&name))
    };
    let starts = body.steps[..body.reachable].iter().filter(|it| starts_catch(it)).map(|it| it.address);
    let mut all =
        Exceptions { catch_starts: Vec::from_iter(BTreeSet::from_iter(starts)), ..Exceptions::default() };
    let goes_on = leading_to(body, |step| step.comes_back || starts_catch(step));
    let is_stale = after_their_try(world, body);
    for landings in body.landings.chunk_by(|a, b| a.from == b.from) {
        let step = &body.steps[landings[0].from];
        let (mut clauses, mut targets, mut is_early) = (Vec::new(), Vec::new(), false);
        for landing in landings {
            let (handler, faults) = match &landing.way {
                Way::Back(returned) => {
                    targets.push((*returned, landing.to));
                    continue;
                }
                Way::To { handler, faults, is_early: early } => {
                    is_early = *early;
                    (handler, faults)
                }
            };
            if is_stale.contains(&(landing.from, handler.code)) {
                continue;
            }
            // What must not throw has a handler for anything, which ends the program.
            let Some(first) = body
                .step_at(handler.code)
                .filter(|it| goes_on[*it] || !matches!(handler.kind, Kind::Itanium { .. }))
            else {
                all.clean_ups.insert(handler.code);
                continue;
            };
            let index = shown.iter().position(|it| *it == handler).unwrap_or_else(|| {
                let arrival = if first < body.ordinary { Arrival::Nothing } else { arrival(world, handler) };
                all.clauses.push(Clause {
                    catch: handler.catch(world),
                    code: handler.code,
                    arrival,
                    stack: None,
                    faults: Vec::new(),
                });
                shown.push(handler);
                shown.len() - 1
            });
            all.clauses[index].faults.extend(*faults);
            if let Some(depth) = step.depth.filter(|_| landing.distance != 0) {
                all.clauses
                    .iter_mut()
                    .filter(|it| it.code == handler.code)
                    .for_each(|it| it.stack = Some(depth + landing.distance));
            }
            clauses.push((index as u32, landing.distance));
        }
        if !targets.is_empty() {
            all.continuations.push(Continuation {
                site: step.address,
                stack: step.depth.unwrap_or(0) + landings[0].distance,
                targets,
            });
        } else if !clauses.is_empty() {
            let is_in_handler = world
                .extent(step.address)
                .is_some_and(|own| body.landings.iter().any(|it| it.to == own.span.start));
            all.throws.push(Throw {
                site: step.address,
                is_early,
                is_in_handler,
                always: !step.falls && !is_early,
                clauses,
            });
        }
    }
    all.clauses.iter_mut().for_each(|it| it.faults = Span::merge(std::mem::take(&mut it.faults)));
    all.throws.sort_by_key(|it| it.site);
    let never_throws = |step: &&Step| {
        let name = step.callee().and_then(|it| super::callee_name(facts, it));
        all.throw_at(step.address).is_none() && step.falls && name.is_some_and(|it| is_plain_c(world, it))
    };
    let stale = is_stale.iter().map(|it| &body.steps[it.0]).filter(|it| all.throw_at(it.address).is_none());
    all.harmless = body.steps.iter().filter(never_throws).chain(stale).map(|it| it.address).collect();
    all
}

/// MSVC does not note that a `try` has ended until the next call that can throw. The calls in between are known by coming after
/// a handler of that `try`, unless a loop leads into it again. Returns their steps, each with the handler's code.
fn after_their_try(world: &World, body: &Body) -> BTreeSet<(usize, Address)> {
    let mut ways_back = BTreeMap::<Address, Vec<usize>>::new();
    for landing in body.landings.iter().filter(|it| matches!(it.way, Way::Back(_))) {
        let handler = world.extent(body.steps[landing.from].address).map(|it| it.span.start);
        handler.into_iter().for_each(|it| ways_back.entry(it).or_default().extend(body.step_at(landing.to)));
    }
    let mut stale = BTreeSet::new();
    for (handler, mut pending) in ways_back {
        let mut is_later = vec![false; body.steps.len()];
        while let Some(step) = pending.pop() {
            if !std::mem::replace(&mut is_later[step], true) {
                pending.extend(body.successors(step));
            }
        }
        let guarded = || body.landings.iter().filter(|it| it.to == handler).map(|it| it.from);
        if guarded().min_by_key(|it| body.steps[*it].address).is_some_and(|first| !is_later[first]) {
            stale.extend(guarded().filter(|it| is_later[*it]).map(|it| (it, handler)));
        }
    }
    stale
}

/// Whether it is a function of the system's that makes no object and calls nothing back.
fn is_plain_c(world: &World, name: &str) -> bool {
    let prototype = crate::prototypes::by_name(world.memory.image, name);
    let calls_back = prototype.types().any(|it| it.pointee().is_some_and(program::Type::is_function));
    let is_cxx = name.starts_with("_Z") || name.starts_with("std::") || name.starts_with("operator");
    name.starts_with("operator_delete")
        || (prototype != program::Prototype::Unknown && !calls_back && !is_cxx)
}

/// For each step, whether it leads to such a one.
fn leading_to(body: &Body, is_wanted: impl Fn(&Step) -> bool) -> Vec<bool> {
    let (edges, mut leads) = (body.edges(), Vec::from_iter(body.steps.iter().map(is_wanted)));
    let mut pending = Vec::from_iter((0..leads.len()).filter(|it| leads[*it]));
    while let Some(step) = pending.pop() {
        pending.extend(edges.predecessors(step).filter(|it| !std::mem::replace(&mut leads[*it], true)));
    }
    leads
}

fn arrival(world: &World, handler: &Handler) -> Arrival {
    match (&handler.kind, arrival_registers(world.memory.image.arch, world.abi)) {
        (Kind::Itanium { selector, .. }, Some([first, second])) => {
            Arrival::InRegisters(first, Some((second, *selector)))
        }
        (Kind::Funclet { variable, .. }, _) => {
            Arrival::AsFunction { register: x86::RDX, distance: FUNCLET_DISTANCE, variable: *variable }
        }
        _ => Arrival::InRegisters(world.abi.result, None),
    }
}

/// A handler that is a function stores its owner's frame for the unwinder, saves registers, and returns. All that is left
/// out, since the way back restores the registers and jumps.
fn funclet_rewrites(world: &World, body: &Body) -> BTreeMap<Address, Rewrite> {
    let is_funclet =
        |it: &&Landing| matches!(it.way, Way::To { handler: Handler { kind: Kind::Funclet { .. }, .. }, .. });
    let starts = BTreeSet::from_iter(body.landings.iter().filter(is_funclet).map(|it| it.to));
    let rewrite = |index: usize| {
        let (step, stack) = (&body.steps[index], bit(x86::RSP));
        starts.contains(&world.extent(step.address)?.span.start).then_some(())?;
        let stores_frame =
            starts.contains(&step.address) && step.reads.any & bit(x86::RDX) != 0 && step.stores;
        let is_return = body.landings_from(index).iter().any(|it| matches!(it.way, Way::Back(_)));
        let saves = step.kind == crate::flow::Kind::Plain
            && step.writes & stack != 0
            && step.slot.is_some_and(|it| it.1 != ReferenceKind::Address);
        (is_return || stores_frame)
            .then_some(Rewrite::Skip)
            .or(saves.then_some(Rewrite::MakesRoom))
            .map(|it| (step.address, it))
    };
    (body.ordinary..body.reachable).filter_map(rewrite).collect()
}

/// One warning for each handler that can end an exception, at the first call that it guards.
fn not_shown(
    world: &World,
    body: &Body,
    tables: &[Table],
    shown: &[&Handler],
    first: Address,
    clean_ups: &mut BTreeSet<Address>,
) -> Vec<Warning> {
    let calls = BTreeSet::from_iter(
        body.steps[..body.reachable].iter().filter(|it| it.callee().is_some()).map(|it| it.address),
    );
    let mut missing = BTreeMap::<Address, (Option<Address>, Vec<Catch>)>::new();
    // The code that cleans up must not throw, and has a handler for anything, which ends the program.
    let terminates = |handler: &Handler| {
        matches!(handler.kind, Kind::Itanium { .. })
            && !body.may_catch
            && handler.catch(world) == Catch::Type("...".into())
    };
    for table in tables {
        let mut sites = vec![None; table.handlers.len()];
        for region in &table.regions {
            let guarded = calls.range(region.span.start..).next().filter(|it| **it < region.span.end);
            region.handlers.iter().for_each(|it| sites[*it] = sites[*it].or(guarded.copied()));
        }
        for (handler, guarded) in table.handlers.iter().zip(sites).filter(|it| !shown.contains(&it.0)) {
            if guarded.is_none() && terminates(handler) {
                clean_ups.insert(handler.code);
                continue;
            }
            let ((site, catches), catch) = (missing.entry(handler.code).or_default(), handler.catch(world));
            *site = site.or(guarded);
            catches.extend((!catches.contains(&catch)).then_some(catch));
        }
    }
    let spelled = |catch: &Catch| match catch {
        Catch::Type(name) => format!("`catch ({name})`"),
        Catch::Filter(Some(filter)) => format!("`__except`, with its filter at {filter},"),
        Catch::Filter(None) => "`__except`".into(),
    };
    let warning = |(code, (site, catches)): (Address, (Option<Address>, Vec<Catch>))| {
        let what = Vec::from_iter(catches.iter().map(spelled)).join(", ");
        Warning::at(site.unwrap_or(first), format!("the code for {what} is at {code}, and is not shown"))
    };
    missing.into_iter().map(warning).collect()
}

/// Code in the function's extent that its entry does not lead to. Where the program has no exceptions, that is only what a
/// compiler has put after a call that it did not know never to return.
fn unlisted(world: &World, body: &Body) -> Option<Warning> {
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
