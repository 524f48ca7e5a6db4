//! The requests to models that are under way: how they fare, and giving them up.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::Instant;

use parking_lot::Mutex;

/// A wait is told of from this many seconds on, and in steps of as many.
const NOTABLE_SECONDS: u64 = 5;

#[derive(Default)]
pub struct Requests {
    are_abandoned: AtomicBool,
    count: AtomicU64,
    /// Each with its start and its last failure, the oldest first.
    under_way: Mutex<BTreeMap<u64, (Instant, Option<String>)>>,
}

/// A request counts as under way, through all of its tries, until this is dropped.
pub(crate) struct UnderWay<'r> {
    all: &'r Requests,
    number: u64,
}

impl Requests {
    /// No reply is waited for any longer. A provider may still charge for it.
    pub fn abandon(&self) {
        self.are_abandoned.store(true, Relaxed);
    }

    pub(crate) fn are_abandoned(&self) -> bool {
        self.are_abandoned.load(Relaxed)
    }

    pub(crate) fn begin(&self) -> UnderWay<'_> {
        let number = self.count.fetch_add(1, Relaxed);
        self.under_way.lock().insert(number, (Instant::now(), None));
        UnderWay { all: self, number }
    }

    /// Why work is held up, if it is.
    pub fn delay(&self) -> Option<String> {
        let under_way = self.under_way.lock();
        if let Some(why) = under_way.values().find_map(|it| it.1.as_ref()) {
            return Some(format!("the model has failed, and is being asked again: {why}"));
        }
        let seconds = under_way.values().next()?.0.elapsed().as_secs() / NOTABLE_SECONDS * NOTABLE_SECONDS;
        (seconds > 0).then(|| format!("a request to the model has had no reply for {seconds} s"))
    }
}

impl UnderWay<'_> {
    pub fn has_failed(&self, why: &str) {
        self.all.under_way.lock().entry(self.number).and_modify(|it| it.1 = Some(why.into()));
    }
}

impl Drop for UnderWay<'_> {
    fn drop(&mut self) {
        self.all.under_way.lock().remove(&self.number);
    }
}
