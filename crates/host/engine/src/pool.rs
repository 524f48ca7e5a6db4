//! Keeps workers between requests, and caps how many there are.

use std::ops::{Deref, DerefMut};
use std::time::Instant;

use parking_lot::{Condvar, Mutex};
use program::Result;
use worker::Worker;

pub struct Pool {
    limit: usize,
    state: Mutex<State>,
    freed: Condvar,
}

#[derive(Default)]
struct State {
    /// With the key of the program that each serves; the longest idle first.
    idle: Vec<(String, Worker, Instant)>,
    leased: usize,
}

/// A worker on loan. It goes back to the pool on drop, if it is still alive.
pub struct Lease<'p> {
    pool: &'p Pool,
    key: String,
    worker: Option<Worker>,
}

impl Pool {
    pub fn new(limit: usize) -> Self {
        Self { limit, state: Mutex::default(), freed: Condvar::new() }
    }

    /// An idle worker that serves `key`, or else a new one from `start`. Waits while all are busy.
    pub fn lease(&self, key: &str, start: impl FnOnce() -> Result<Worker>) -> Result<Lease<'_>> {
        self.take(key, true, start)
    }

    /// As [`Self::lease`], but always the worker that `start` gives.
    pub fn lease_new(&self, key: &str, start: impl FnOnce() -> Result<Worker>) -> Result<Lease<'_>> {
        self.take(key, false, start)
    }

    /// Ends the idle workers for which `is_over` holds, given the key and the last use of each.
    pub fn release(&self, is_over: impl Fn(&str, Instant) -> bool) {
        let ended = Vec::from_iter(self.state.lock().idle.extract_if(.., |it| is_over(&it.0, it.2)));
        drop(ended);
    }

    pub fn count(&self) -> usize {
        let state = self.state.lock();
        state.idle.len() + state.leased
    }

    fn take(&self, key: &str, reuse: bool, start: impl FnOnce() -> Result<Worker>) -> Result<Lease<'_>> {
        let mut state = self.state.lock();
        self.freed.wait_while(&mut state, |state| state.leased >= self.limit);
        state.leased += 1;
        state.idle.retain_mut(|it| it.1.is_alive());
        let own =
            state.idle.iter().rposition(|it| reuse && it.0 == key).map(|index| state.idle.remove(index).1);
        let evicted = (state.idle.len() + state.leased > self.limit).then(|| state.idle.remove(0));
        drop(state);
        drop(evicted);
        // The lease exists before the worker, so that a failure to start gives the place back.
        let mut lease = Lease { pool: self, key: key.to_owned(), worker: None };
        lease.worker = Some(own.map_or_else(start, Ok)?);
        Ok(lease)
    }
}

impl Deref for Lease<'_> {
    type Target = Worker;
    fn deref(&self) -> &Worker {
        self.worker.as_ref().expect("a lease that was handed out has a worker")
    }
}

impl DerefMut for Lease<'_> {
    fn deref_mut(&mut self) -> &mut Worker {
        self.worker.as_mut().expect("a lease that was handed out has a worker")
    }
}

impl Drop for Lease<'_> {
    fn drop(&mut self) {
        let alive = self.worker.take_if(Worker::is_alive);
        let mut state = self.pool.state.lock();
        state.leased -= 1;
        state.idle.extend(alive.map(|worker| (std::mem::take(&mut self.key), worker, Instant::now())));
        self.pool.freed.notify_one();
    }
}
