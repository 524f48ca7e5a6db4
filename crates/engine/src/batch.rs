//! Decompiles a whole program on several workers.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::mpsc;
use std::thread;

use program::{Function, Result};

use crate::{Source, View};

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
        mut each: impl FnMut(&Function, Result<Source>) -> std::result::Result<(), E>,
    ) -> std::result::Result<(), E> {
        let functions = &self.facts().functions;
        let mut largest: Vec<_> = (0..functions.len()).collect();
        largest.sort_by_cached_key(|index| Reverse(functions[*index].size()));
        largest.truncate(EARLY);
        let claimed: Vec<_> = functions.iter().map(|_| AtomicBool::new(false)).collect();

        thread::scope(|scope| {
            let (done, results) = mpsc::sync_channel(64);
            for job in 0..self.program.shared.settings.jobs.min(functions.len()) {
                let (done, claimed) = (done.clone(), &claimed);
                let order = largest.iter().copied().filter(move |_| job > 0).chain(0..functions.len());
                scope.spawn(move || {
                    let mut own = order.filter(|index| !claimed[*index].swap(true, Relaxed));
                    own.try_for_each(|index| done.send((index, self.decompile(&functions[index], None))).ok())
                });
            }
            drop(done);
            let (mut waiting, mut next) = (BTreeMap::new(), 0);
            for (index, result) in results {
                progress();
                waiting.insert(index, result);
                while let Some(result) = waiting.remove(&next) {
                    each(&functions[next], result)?;
                    next += 1;
                }
            }
            Ok(())
        })
    }
}
