//! What Go's compiler adds to every function, and which functions are Go's own.

use program::plan::Rewrite;
use program::{Address, Image, Language};
use rustc_hash::FxHashSet;

use crate::flow::{Body, Callee, Kind, World};

/// Growing the stack, and telling the collector of a store, leave every register as it was.
const HELPERS: &[&str] = &["runtime.morestack", "runtime.gcWriteBarrier", "gcWriteBarrier"];
/// How many instructions may come before the call to one.
const REACH: usize = 24;

/// The first element of each path in the standard library.
const STANDARD: &str = "archive bufio bytes cmp compress container context crypto database debug embed encoding \
    errors expvar flag fmt go hash html image index internal io iter log maps math mime net os path plugin reflect \
    regexp runtime slices sort strconv strings structs sync syscall testing text time type unicode unique unsafe \
    vendor weak";

pub fn helpers<'n>(image: &Image, names: impl Iterator<Item = (Address, &'n str)>) -> FxHashSet<Address> {
    if !matches!(image.language, Language::Go { .. }) {
        return FxHashSet::default();
    }
    names.filter(|(_, name)| HELPERS.iter().any(|start| name.starts_with(start))).map(|it| it.0).collect()
}

/// Assembly routines of the runtime have no package at all.
pub fn is_standard(symbol: &str) -> bool {
    symbol
        .split_once(['.', '/', ':'])
        .is_none_or(|(first, _)| STANDARD.split_whitespace().any(|it| it == first))
}

/// Settles each branch that has only a helper's call on one side.
pub fn rewrites(world: &World, body: &Body) -> Vec<(Address, Rewrite)> {
    let leads_to_helper = |address| {
        let next =
            |index: &usize| body.successors(*index).next().filter(|_| body.steps[*index].kind == Kind::Plain);
        let last = std::iter::successors(body.step_at(address), next).take(REACH).last();
        last.is_some_and(|index| matches!(body.steps[index].kind, Kind::Call(Callee::Code(to)) if world.helpers.contains(&to)))
    };
    let branches =
        body.steps[..body.reachable].iter().filter(|step| step.conditional && !world.helpers.is_empty());
    let settled = branches.filter_map(|step| match step.kind {
        Kind::Jump(target) => match (leads_to_helper(target), leads_to_helper(step.end())) {
            (true, false) => Some((step.address, Rewrite::Never)),
            (false, true) => Some((step.address, Rewrite::Always)),
            _ => None,
        },
        _ => None,
    });
    settled.collect()
}
