//! Judges functions by where they lie. With another version or compiler, many of a library's match nothing.
//!
//! A linker keeps each object file's code together, and puts the libraries after the program's own. So a short run between
//! matches is library code, unless it is still in the program's own part. That has matches too: instances of templates.

use std::ops::Range;

use super::{Function, Match, Origin};

/// A longer run may be a library that no set has.
const MAX_RUN: usize = 48;
/// Up to this length, a run need not be called from the library.
const SHORT_RUN: usize = 6;
/// So many matches in a row end the program's own part.
const LIBRARY_STREAK: usize = 24;
/// How far after the program's own function the instance of a template can be that calls it.
const NEAR: usize = 8;

/// A match needs so many others among the functions this far on each side.
const COMPANY: usize = 5;
const COMPANY_REACH: usize = 8;

/// Among the program's own functions, a few always look like a library's.
pub fn drop_strays(matches: &mut [Option<Match>], is_beyond_chance: impl Fn(usize) -> bool) {
    for _ in 0..2 {
        let is_stray = |function: &usize| {
            let before = matches[..*function].iter().rev().take(COMPANY_REACH);
            let around = before.chain(matches[function + 1..].iter().take(COMPANY_REACH));
            matches[*function].is_some() && around.flatten().count() < COMPANY && !is_beyond_chance(*function)
        };
        Vec::from_iter((0..matches.len()).filter(is_stray)).into_iter().for_each(|it| matches[it] = None);
    }
}

pub fn fill(matches: &mut [Option<Match>], functions: &[Function], callers: &[Vec<u32>]) {
    let mut runs: Vec<Range<usize>> = Vec::new();
    for function in (0..functions.len()).filter(|it| matches[*it].is_none()) {
        match runs.last_mut().filter(|it| it.end == function) {
            Some(run) => run.end += 1,
            None => runs.push(function..function + 1),
        }
    }
    let mut known = (0..functions.len()).filter(|it| functions[*it].origin != Origin::Unknown);
    // A linker can put cold and start-up code first, and a library's among the program's.
    let start = known.clone().rfind(|it| functions[*it].origin == Origin::Prelude).or(known.clone().next());
    let surely_own = start.zip(known.next_back()).map_or(0..0, |(start, last)| start..last);
    // Where no prelude shows the start of the program's own code, that is the first which only `main` leads to.
    let is_from_main = |function: &usize| {
        let callers = || callers[*function].iter().map(|it| *it as usize);
        callers().any(|it| functions[it].origin == Origin::Own) && callers().all(|it| matches[it].is_none())
    };
    let has_prelude = functions.iter().any(|it| it.origin == Origin::Prelude);
    let first_own = runs.iter().cloned().flatten().find(is_from_main).filter(|_| !has_prelude);
    let (mut own, mut marked) = (None::<Range<usize>>, Vec::new());
    for run in runs {
        let library_callers = || {
            let all = run.clone().flat_map(|it| &callers[it]).map(|it| *it as usize);
            all.filter(|it| matches[*it].is_some())
        };
        let goes_on = |own: &Range<usize>| {
            run.start - own.end < LIBRARY_STREAK
                && library_callers().all(|it| (own.start..run.end + NEAR).contains(&it))
        };
        let follows_prelude = functions[run.start.saturating_sub(1)].origin == Origin::Prelude;
        let is_own = run.len() > MAX_RUN
            || follows_prelude
            || first_own.is_some_and(|it| run.contains(&it))
            || surely_own.contains(&run.start)
            || functions[run.clone()].iter().any(|it| it.origin != Origin::Unknown);
        own = match own.filter(|it| is_own || goes_on(it)) {
            Some(earlier) if run.start - earlier.end < LIBRARY_STREAK => Some(earlier.start..run.end),
            _ => is_own.then(|| run.clone()),
        };
        let set = |function: usize| Some(matches.get(function)?.as_ref()?.set);
        if let (None, Some(before)) = (&own, run.start.checked_sub(1).and_then(set))
            && (library_callers().next().is_some() || (set(run.end).is_some() && run.len() <= SHORT_RUN))
        {
            marked.push((run, before));
        }
    }
    for (run, set) in marked {
        matches[run].fill(Some(Match { set, name: None, is_doubtful: true }));
    }
}
