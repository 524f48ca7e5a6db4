//! The call graph. Callees are numbered: the functions, then the imports, then the indirect functions, and last the unknown one.

use program::{Address, Import};
use rayon::prelude::*;
use rustc_hash::FxHashMap;

use crate::discover::Functions;
use crate::flow::Callee;

/// A list for each function, one after another.
struct Lists {
    /// Has one more than there are functions.
    starts: Vec<usize>,
    items: Vec<u32>,
}

impl Lists {
    fn of(&self, function: usize) -> &[u32] {
        &self.items[self.starts[function]..self.starts[function + 1]]
    }
}

fn starts(lengths: impl Iterator<Item = usize>) -> Vec<usize> {
    let ends = lengths.scan(0, |end, length| {
        *end += length;
        Some(*end)
    });
    [0].into_iter().chain(ends).collect()
}

pub struct Calls {
    count: usize,
    callees: Lists,
    callers: Lists,
}

impl Calls {
    /// `stubs` are those of the indirect functions.
    pub fn of<'s>(
        functions: &Functions,
        imports: &[&Import],
        stubs: impl ExactSizeIterator<Item = &'s Address>,
    ) -> Self {
        let (count, first_indirect) = (functions.len(), (functions.len() + imports.len()) as u32);
        let unknown = first_indirect + stubs.len() as u32;
        let own = FxHashMap::from_iter(functions.keys().copied().zip(0..));
        let number = |callee: &Callee| match callee {
            Callee::Code(entry) => own.get(entry).copied(),
            Callee::Import(slot) => {
                imports.binary_search_by_key(slot, |it| it.slot).ok().map(|it| (count + it) as u32)
            }
            Callee::Unknown => None,
        };
        let named = Vec::from_iter(functions.values().map(|found| &found.summary.callees[..]));
        let items =
            named.par_iter().flat_map_iter(|it| it.iter().map(|callee| number(callee).unwrap_or(unknown)));
        let mut callees = Lists { starts: starts(named.iter().map(|it| it.len())), items: items.collect() };
        for (stub, indirect) in
            stubs.zip(first_indirect..).filter_map(|(stub, it)| Some((own.get(stub)?, it)))
        {
            callees.items[callees.starts[*stub as usize + 1] - 1] = indirect;
        }

        let mut counts = vec![0; count];
        callees
            .items
            .iter()
            .for_each(|callee| counts.get_mut(*callee as usize).into_iter().for_each(|it| *it += 1));
        let starts = starts(counts.into_iter());
        let (mut next, mut items) = (starts[..count].to_vec(), vec![0; starts[count]]);
        for caller in 0..count {
            for callee in callees.of(caller) {
                if let Some(place) = next.get_mut(*callee as usize) {
                    items[*place] = caller as u32;
                    *place += 1;
                }
            }
        }
        Self { count, callees, callers: Lists { starts, items } }
    }

    /// In the order of the function's summary.
    pub fn callees(&self, function: usize) -> &[u32] {
        self.callees.of(function)
    }

    pub fn callers(&self, function: usize) -> &[u32] {
        self.callers.of(function)
    }

    /// Every function comes at a later level than its callees, but for the calls that close a cycle. Those go to a
    /// later level, so no function calls another of its own.
    pub fn levels(&self) -> Vec<Vec<usize>> {
        let (mut levels, mut level_of) = (Vec::<Vec<usize>>::new(), vec![None; self.count]);
        let mut seen = vec![false; self.count];
        let mut stack: Vec<_> = (0..self.count).rev().map(|function| (function, false)).collect();
        while let Some((function, is_expanded)) = stack.pop() {
            let callees = || self.callees(function).iter().map(|callee| *callee as usize);
            if is_expanded {
                let level =
                    callees().filter_map(|it| *level_of.get(it)?).max().map_or(0, |below: usize| below + 1);
                level_of[function] = Some(level);
                levels.resize_with(levels.len().max(level + 1), Vec::new);
                levels[level].push(function);
            } else if !std::mem::replace(&mut seen[function], true) {
                stack.push((function, true));
                stack.extend(callees().filter(|it| seen.get(*it) == Some(&false)).map(|it| (it, false)));
            }
        }
        levels.iter_mut().for_each(|level| level.sort_unstable());
        levels
    }
}
