//! Caps that hold across every conversation of a run.
//!
//! A turn first reserves the most that it could use, so that many at once cannot pass a cap together.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Halt, Model, Profile, Requests, Result, Step, Tokens, Usage};

/// A turn that may write less than this is not worth taking.
const LEAST_OUTPUT: u64 = 512;
/// How soon a wait notices an interrupt.
const TICK: Duration = Duration::from_millis(100);

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Caps {
    pub turns: Option<u64>,
    pub tokens: Option<u64>,
    pub cost_usd: Option<f64>,
}

impl Caps {
    /// Each of these caps, or else the other's.
    #[must_use]
    pub fn or(self, other: Self) -> Self {
        Self {
            turns: self.turns.or(other.turns),
            tokens: self.tokens.or(other.tokens),
            cost_usd: self.cost_usd.or(other.cost_usd),
        }
    }

    /// The lower of each pair.
    #[must_use]
    pub fn min(self, other: Self) -> Self {
        Self {
            turns: self.turns.into_iter().chain(other.turns).min(),
            tokens: self.tokens.into_iter().chain(other.tokens).min(),
            cost_usd: self.cost_usd.into_iter().chain(other.cost_usd).reduce(f64::min),
        }
    }

    /// Those that differ from the earlier ones.
    #[must_use]
    pub fn changed_since(self, earlier: Self) -> Self {
        Self {
            turns: self.turns.filter(|it| Some(*it) != earlier.turns),
            tokens: self.tokens.filter(|it| Some(*it) != earlier.tokens),
            cost_usd: self.cost_usd.filter(|it| Some(*it) != earlier.cost_usd),
        }
    }
}

#[derive(Clone, Copy, Default)]
struct Amount {
    turns: u64,
    tokens: u64,
    cost: f64,
}

#[derive(Default)]
struct State {
    usage: Usage,
    profile: Profile,
    reserved: Amount,
    halt: Option<Halt>,
    has_usable_reply: bool,
}

pub struct Meter {
    caps: Caps,
    interrupt: Arc<AtomicBool>,
    state: Mutex<State>,
    settled: Condvar,
    lanes: Option<Arc<Lanes>>,
    pub requests: Arc<Requests>,
}

/// A limit on how many turns are under way at once, which meters can share.
pub struct Lanes {
    free: Mutex<usize>,
    freed: Condvar,
}

impl Lanes {
    pub fn new(count: usize) -> Self {
        Self { free: count.into(), freed: Condvar::new() }
    }
}

struct Lane<'l>(&'l Lanes);

impl Drop for Lane<'_> {
    fn drop(&mut self) {
        *self.0.free.lock() += 1;
        self.0.freed.notify_one();
    }
}

/// Drop it once the turn has been counted.
pub(crate) struct Reservation<'m> {
    meter: &'m Meter,
    amount: Amount,
    /// The most that the turn may write.
    pub output: u64,
    _lane: Option<Lane<'m>>,
}

impl Meter {
    /// No turn starts once `interrupt` is set.
    pub fn new(caps: Caps, interrupt: Arc<AtomicBool>) -> Self {
        Self {
            caps,
            interrupt,
            state: Mutex::default(),
            settled: Condvar::new(),
            lanes: None,
            requests: Arc::default(),
        }
    }

    #[must_use]
    pub fn within(self, lanes: Arc<Lanes>) -> Self {
        Self { lanes: Some(lanes), ..self }
    }

    fn enter<'l>(&self, lanes: &'l Lanes) -> Result<Lane<'l>> {
        let mut free = lanes.free.lock();
        while *free == 0 {
            self.check()?;
            lanes.freed.wait_for(&mut free, TICK);
        }
        *free -= 1;
        Ok(Lane(lanes))
    }

    /// Conversations count their new steps. Those of an earlier attempt must be counted by their owner.
    pub fn count(&self, step: &Step) {
        let mut state = self.state.lock();
        state.profile.add(step);
        if let Some(reply) = step.reply() {
            state.usage.add(&reply.model, 1, &reply.tokens, reply.cost_usd);
            state.has_usable_reply |= reply.flaw.is_none();
        }
    }

    pub fn has_usable_reply(&self) -> bool {
        self.state.lock().has_usable_reply
    }

    pub fn usage(&self) -> Usage {
        self.state.lock().usage.clone()
    }

    pub fn profile(&self) -> Profile {
        self.state.lock().profile.clone()
    }

    /// Stops every conversation before its next turn. Returns the first reason that was given.
    pub fn halt(&self, why: Halt) -> Halt {
        self.state.lock().halt.get_or_insert(why).clone()
    }

    pub fn is_interrupted(&self) -> bool {
        self.interrupt.load(Relaxed)
    }

    /// Fails if the run has been halted.
    pub fn check(&self) -> Result<()> {
        self.state
            .lock()
            .halt
            .clone()
            .or(self.is_interrupted().then_some(Halt::Interrupted))
            .map_or(Ok(()), Err)
    }

    pub(crate) fn sleep_until(&self, end: Instant) -> Result<()> {
        while let Some(left) = end.checked_duration_since(Instant::now()) {
            self.check()?;
            std::thread::sleep(left.min(TICK));
        }
        self.check()
    }

    /// Waits for turns that are under way, if only their reservations are in the way. The last turn that
    /// a cap leaves room for may write less than `output`.
    pub(crate) fn reserve(&self, model: &Model, input: u64, mut output: u64) -> Result<Reservation<'_>> {
        let lane = self.lanes.as_deref().map(|it| self.enter(it)).transpose()?;
        loop {
            self.check()?;
            let tokens = Tokens { input, cache_write: input, output, ..Tokens::default() };
            let cost = self.caps.cost_usd.and_then(|_| model.cost(&tokens)).unwrap_or_default();
            let (amount, mut state) = (Amount { turns: 1, tokens: tokens.total(), cost }, self.state.lock());
            match self.obstacle(&state, amount) {
                None => {
                    let reserved = &mut state.reserved;
                    *reserved = Amount {
                        turns: reserved.turns + 1,
                        tokens: reserved.tokens + amount.tokens,
                        cost: reserved.cost + cost,
                    };
                    return Ok(Reservation { meter: self, amount, output, _lane: lane });
                }
                Some(_) if state.reserved.turns > 0 => drop(self.settled.wait_for(&mut state, TICK)),
                Some(_) if output > LEAST_OUTPUT => output = (output * 3 / 4).max(LEAST_OUTPUT),
                Some(cap) => return Err(state.halt.get_or_insert(Halt::Budget(cap)).clone()),
            }
        }
    }

    fn obstacle(&self, State { usage, reserved, .. }: &State, next: Amount) -> Option<String> {
        let Caps { turns, tokens, cost_usd } = self.caps;
        let cost = usage.cost_usd.unwrap_or_default() + reserved.cost + next.cost;
        let turns = turns
            .filter(|cap| usage.turns + reserved.turns >= *cap)
            .map(|cap| format!("the cap of {cap} turns is reached"));
        let tokens = tokens
            .filter(|cap| usage.total_tokens + reserved.tokens + next.tokens > *cap)
            .map(|cap| format!("the next turn could use {} tokens, and pass the cap of {cap}", next.tokens));
        let cost = cost_usd
            .filter(|cap| cost > *cap)
            .map(|cap| format!("the next turn could cost ${:.4}, and pass the cap of ${cap}", next.cost));
        turns.or(tokens).or(cost)
    }
}

impl Drop for Reservation<'_> {
    fn drop(&mut self) {
        let reserved = &mut self.meter.state.lock().reserved;
        *reserved = Amount {
            turns: reserved.turns - 1,
            tokens: reserved.tokens - self.amount.tokens,
            cost: reserved.cost - self.amount.cost,
        };
        self.meter.settled.notify_all();
    }
}
