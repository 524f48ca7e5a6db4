//! Makes each exception an ordinary branch, so that the core knows which values reach its handler.

use program::Address;
use program::exceptions::{Arrival, Returned};
use program::plan::Plan;
use program::processor::{Abi, bit};

use crate::ffi::{self, Landing, LandingKind, RewriteKind};
use crate::host::Host;

pub fn add(host: &Host, plan: &Plan, job: &mut ffi::Job) {
    let (exceptions, all) = (&plan.exceptions, &mut job.landings);
    let at = |address: Address, is_early: bool| {
        move |kind, register_number, value: i64, target: Address| Landing {
            address: host.outward(address),
            is_early,
            kind,
            register_number,
            value: value as u64,
            target: host.outward(target),
        }
    };
    // A handler that is a function leaves its owner's registers as they were at the call.
    let abi = Abi::of(host.memory.image);
    let is_kept = |it: &u8| {
        abi.volatile & bit(*it) == 0 && *it != abi.stack_pointer && !exceptions.continuations.is_empty()
    };
    let kept = Vec::from_iter((0..=15).filter(is_kept));
    // The core would lose track of a stack pointer that goes down and up again within a loop.
    let sets_stack = exceptions.clauses.iter().any(|it| it.stack.is_some());
    all.extend(
        sets_stack.then(|| at(plan.entry, true)(LandingKind::Saves, abi.stack_pointer, 0, plan.entry)),
    );
    let mut entered = std::collections::BTreeSet::new();
    for clause in exceptions.clauses.iter().filter(|it| entered.insert(it.code)) {
        let step =
            |kind, register, value: i32| at(clause.code, true)(kind, register, value.into(), clause.code);
        all.extend(clause.stack.map(|it| step(LandingKind::SetsStack, abi.stack_pointer, it)));
        match clause.arrival {
            Arrival::Nothing => {}
            Arrival::InRegisters(exception, selector) => {
                all.push(step(LandingKind::Catches, exception, 0));
                all.extend(selector.map(|it| step(LandingKind::Selects, it.0, 0)));
            }
            Arrival::AsFunction { register, distance, variable } => {
                all.push(step(LandingKind::FindsFrame, register, distance));
                all.extend(
                    variable.map(|it| step(LandingKind::CatchesInFrame, 0, distance.wrapping_add(it))),
                );
            }
        }
    }
    for throw in &exceptions.throws {
        let step = |kind, value, target| at(throw.site, throw.is_early)(kind, 0, value, target);
        all.push(step(LandingKind::Throws, 0, throw.site));
        let saved = kept.iter().filter(|_| !throw.is_in_handler);
        all.extend(saved.map(|it| at(throw.site, throw.is_early)(LandingKind::Saves, *it, 0, throw.site)));
        for (number, &(clause, distance)) in (1..).zip(&throw.clauses) {
            let moved = |by: i64| {
                (by != 0 && exceptions.clauses[clause as usize].stack.is_none())
                    .then(|| step(LandingKind::MovesStack, by, throw.site))
            };
            all.extend(moved(distance.into()));
            all.push(step(LandingKind::JumpsForClause, number, exceptions.clauses[clause as usize].code));
            all.extend(moved(-i64::from(distance)));
        }
        all.extend(throw.always.then(|| step(LandingKind::Stops, 0, throw.site)));
    }
    for back in &exceptions.continuations {
        let (step, result) = (at(back.site, false), abi.result);
        all.extend([LandingKind::Saves, LandingKind::Clears].map(|kind| step(kind, result, 0, back.site)));
        all.extend(kept.iter().map(|it| step(LandingKind::Restores, *it, 0, back.site)));
        all.push(step(LandingKind::SetsStack, abi.stack_pointer, back.stack.into(), back.site));
        for (position, &(returned, target)) in back.targets.iter().enumerate().rev() {
            let value = if let Returned::Number(number) = returned {
                number.into()
            } else {
                host.outward(target) as i64
            };
            all.push(step(
                if position == 0 { LandingKind::Jumps } else { LandingKind::JumpsForValue },
                result,
                value,
                target,
            ));
        }
    }
    all.sort_by_key(|it| it.address);
    let_calls_return(host, plan, job);
}

/// The core follows nothing that comes after a call that never returns. So such a callee is taken to return, and each of its
/// other calls says for itself that it does not.
fn let_calls_return(host: &Host, plan: &Plan, job: &mut ffi::Job) {
    let is_guarded = |site: u64| plan.exceptions.throw_at(host.inward(site)).is_some_and(|it| it.always);
    if plan.exceptions.throws.iter().any(|it| it.always) {
        job.rewrites.retain(|it| it.kind != RewriteKind::NoReturn || !is_guarded(it.address));
        job.functions.iter_mut().filter(|it| it.address != job.entry).for_each(|it| it.returns = true);
        job.calls.iter_mut().for_each(|it| it.returns |= is_guarded(it.address));
    }
}
