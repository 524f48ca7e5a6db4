//! Decompiles a whole program on several workers.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::mpsc;
use std::thread;

use program::{Function, Result};

use crate::{Source, View, Watch};

/// How many of the largest functions are started early. Their results wait in memory for their turn.
const EARLY: usize = 256;

impl View {
    /// Calls `each` for every function, in the order of their addresses, until it fails. `progress`
    /// is called whenever any function is done.
    ///
    /// One worker goes by address, so that output starts at once. The others take the largest
    /// functions first, so that none is left to run alone at the end.
    pub fn decompile_all<E>(
        &self,
        progress: impl Fn(),
        each: impl FnMut(&Function, Result<Source>) -> std::result::Result<(), E>,
    ) -> std::result::Result<(), E> {
        self.for_each_function(
            &Vec::from_iter(&self.facts().functions),
            |function| self.decompile(function, None),
            progress,
            each,
        )
    }

    /// As [`Self::decompile_all`], for any work on some of the functions.
    pub fn for_each_function<T: Send, E>(
        &self,
        functions: &[&Function],
        work: impl Fn(&Function) -> T + Sync,
        progress: impl Fn(),
        mut each: impl FnMut(&Function, T) -> std::result::Result<(), E>,
    ) -> std::result::Result<(), E> {
        let mut largest: Vec<_> = (0..functions.len()).collect();
        largest.sort_by_cached_key(|index| Reverse(functions[*index].size()));
        largest.truncate(EARLY);
        let claimed: Vec<_> = functions.iter().map(|_| AtomicBool::new(false)).collect();

        thread::scope(|scope| {
            let (done, results) = mpsc::sync_channel(64);
            for job in 0..self.program.shared.settings.jobs.min(functions.len()) {
                let (done, claimed, work) = (done.clone(), &claimed, &work);
                let order = largest.iter().copied().filter(move |_| job > 0).chain(0..functions.len());
                let watch = Watch::current();
                scope.spawn(move || {
                    let work = |function| Watch::over(watch.clone(), || work(function));
                    let mut own = order.filter(|index| !claimed[*index].swap(true, Relaxed));
                    own.try_for_each(|index| done.send((index, work(functions[index]))).ok())
                });
            }
            drop(done);
            let (mut waiting, mut next) = (BTreeMap::new(), 0);
            for (index, result) in results {
                progress();
                waiting.insert(index, result);
                while let Some(result) = waiting.remove(&next) {
                    each(functions[next], result)?;
                    next += 1;
                }
            }
            Ok(())
        })
    }
}
