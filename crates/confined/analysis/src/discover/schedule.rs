//! Walks functions in batches, on every thread, and takes their results in one at a time.
//!
//! Which functions make a batch depends on the program alone, and so the facts are the same for any number of threads.

use program::Address;
use rustc_hash::{FxHashMap, FxHashSet};

use super::found::summarise;
use super::inputs::Outcome;
use super::progress::Progress;
use super::{Discovery, Found};
use crate::flow::{Body, Callee, Fate, Kind, Noted, Walk, World};
use crate::tails::{self, Tails};

/// Batches start at this many bytes of code, and double. A larger one keeps the threads busier. But early ones take
/// callees to return that do not, and must be walked again.
const FIRST_BATCH_BYTES: u64 = 8 << 10;
/// What a function counts as, at the least and if it has no extent. With the share of the budget that a batch may take,
/// they bound how far that is overrun.
const LEAST_BYTES: u64 = 256;
const UNKNOWN_BYTES: u64 = 2 << 10;
const BUDGET_SHARE: usize = 32;
const MAX_BATCH_BYTES: u64 = 1 << 20;

/// A function that has been walked, but not yet accepted.
pub struct Walked {
    found: Box<Found>,
    progress: Progress,
    /// How many of its calls wait for a callee.
    waiting: usize,
    instructions: usize,
    /// The callees that it took to return before they were decided.
    presumed: Vec<Address>,
    entries_version: u64,
    /// Whom any of its code calls or jumps to, and whether it is by a call. Sorted.
    callees: Vec<(Address, bool)>,
    hidden_tails: Vec<Address>,
    noted: Noted,
}

fn walk(world: &mut World, entry: Address, is_spent: bool) -> Box<Walked> {
    let body = if is_spent { Body { entry, ..Body::default() } } else { Walk::body(world, entry, None) };
    let mut callees = Vec::from_iter(body.steps.iter().filter_map(|step| match step.kind {
        Kind::Call(Callee::Code(callee)) => Some((callee, true)),
        Kind::TailCall(Callee::Code(callee)) => Some((callee, false)),
        _ => None,
    }));
    callees.sort_unstable();
    callees.dedup();
    callees.retain(|(callee, is_call)| {
        !world.entries.contains(*callee) || *is_call && !world.certain.contains(callee)
    });
    let tails = if world.extent(entry).is_none() { tails::find(world, &body) } else { Tails::default() };
    let instructions = body.steps.len();
    let is_undecided = |callee: &Address| world.fate(Callee::Code(*callee)) == Fate::Undecided;
    let presumed = body.consulted.iter().copied().filter(is_undecided).collect();
    let found = Box::new(Found { frameless_targets: tails.frameless_targets, ..summarise(world, body) });
    Box::new(Walked {
        progress: Progress::start(&found, world),
        found,
        waiting: 0,
        instructions,
        presumed,
        entries_version: world.entries.version(),
        callees,
        hidden_tails: tails.hidden,
        noted: std::mem::take(&mut world.noted),
    })
}

#[derive(Default)]
pub struct Schedule {
    /// To be walked, the last first.
    pub ready: Vec<Address>,
    active: FxHashMap<Address, Box<Walked>>,
    /// For each undecided function, the callers that wait for it, each with its block.
    waiters: FxHashMap<Address, Vec<(Address, usize)>>,
    /// Active functions that have got further.
    woken: Vec<Address>,
    /// Functions whose walks were not accepted. They may have been decided all the same.
    rejected: FxHashSet<Address>,
    bytes_walked: u64,
}

impl Discovery<'_, '_> {
    /// Walks until nothing is left to walk.
    pub(super) fn run(&mut self) {
        loop {
            while self.walk_batch() {}
            // What is still active waits in a cycle, from which there is no way back.
            let mut stuck = Vec::from_iter(self.schedule.active.keys().copied());
            if stuck.is_empty() {
                return;
            }
            stuck.sort_unstable();
            self.schedule.waiters.clear();
            for entry in &stuck {
                if self.world.entries.get(*entry) == Some(Fate::Undecided) {
                    self.decide(*entry, Fate::Never, 0);
                }
            }
            stuck.into_iter().for_each(|entry| self.finish(entry));
        }
    }

    /// Says whether there was one.
    fn walk_batch(&mut self) -> bool {
        let most = MAX_BATCH_BYTES.min((self.budget / BUDGET_SHARE) as u64);
        let limit = self.schedule.bytes_walked.min(most).max(FIRST_BATCH_BYTES);
        let (mut batch, mut seen, mut bytes) = (Vec::new(), FxHashSet::default(), 0);
        while let Some(entry) = self.schedule.ready.pop_if(|_| bytes < limit) {
            let is_open = self.schedule.rejected.remove(&entry)
                || self.world.entries.get(entry) == Some(Fate::Undecided);
            if is_open && !self.schedule.active.contains_key(&entry) && seen.insert(entry) {
                let size =
                    self.world.extent(entry).map_or(UNKNOWN_BYTES, |it| it.span.size().max(LEAST_BYTES));
                bytes += size.min(limit / 8);
                batch.push((size, entry));
            }
        }
        self.schedule.bytes_walked += bytes;
        // A thread that started on a large function last would hold up the others.
        batch.sort_by_key(|(size, _)| std::cmp::Reverse(size.ilog2().max(12)));
        let batch = Vec::from_iter(batch.into_iter().map(|(_, entry)| entry));
        self.world.commit();
        let is_spent = self.budget == 0;
        let walks = self.world.map(&batch, |world, entry| walk(world, *entry, is_spent));
        for (entry, mut walked) in batch.iter().zip(walks) {
            self.budget = self.budget.saturating_sub(walked.instructions);
            self.world.known_mut().stubs.extend(walked.noted.stubs.drain());
            self.schedule.active.insert(*entry, walked);
        }
        self.schedule.woken.extend(&batch);
        while let Some(entry) = self.schedule.woken.pop() {
            self.advance(entry);
        }
        !batch.is_empty()
    }

    /// Makes a function of a callee, in the mode that its caller's walk has noted.
    fn add_callee(&mut self, callee: Address, noted: &Noted) -> bool {
        if let Some(thumb) = noted.modes.get(&callee) {
            self.world.note_mode(callee, *thumb);
        }
        self.add(callee)
    }

    /// Takes an active function as far as its callees allow.
    fn advance(&mut self, entry: Address) {
        let Some(mut walked) = self.schedule.active.remove(&entry) else { return };
        while let Some(wait) = walked.progress.waits.pop() {
            let is_function = self.add_callee(wait.callee, &walked.noted);
            match self.world.entries.get(wait.callee).filter(|_| is_function) {
                Some(Fate::Undecided) => {
                    if wait.callee != entry && !self.schedule.active.contains_key(&wait.callee) {
                        self.schedule.ready.push(wait.callee);
                    }
                    self.schedule.waiters.entry(wait.callee).or_default().push((entry, wait.block));
                    walked.waiting += 1;
                }
                Some(Fate::Never) => {}
                Some(Fate::Returns) | None => walked.progress.resume(&walked.found, self.world, wait.block),
            }
        }
        let stated = self.world.stated_fates.get(&entry).copied();
        let fate = stated.or(walked.progress.way_back.is_some().then_some(Fate::Returns));
        let (pops, is_done) = (walked.found.summary.pops, walked.waiting == 0);
        self.schedule.active.insert(entry, walked);
        if let Some(fate) = fate.filter(|_| self.world.entries.get(entry) == Some(Fate::Undecided)) {
            self.decide(entry, fate, pops);
        }
        if is_done {
            self.finish(entry);
        }
    }

    fn decide(&mut self, entry: Address, fate: Fate, pops: u16) {
        self.is_settled = false;
        let known = self.world.known_mut();
        known.entries.insert(entry, fate);
        if pops > 0 {
            known.pops.insert(entry, pops);
        } else {
            known.pops.remove(&entry);
        }
        for (caller, block) in self.schedule.waiters.remove(&entry).unwrap_or_default() {
            let Some(walked) = self.schedule.active.get_mut(&caller) else { continue };
            walked.waiting -= 1;
            if fate == Fate::Returns {
                walked.progress.resume(&walked.found, self.world, block);
            }
            self.schedule.woken.push(caller);
        }
    }

    /// Accepts a walk, unless it has taken for granted what has since proved wrong.
    fn finish(&mut self, entry: Address) {
        let Some(walked) = self.schedule.active.remove(&entry) else { return };
        let Walked { mut found, progress, presumed, entries_version, callees, hidden_tails, noted, .. } =
            *walked;
        // Any other callee that changes is caught when the functions are settled.
        let is_sure = presumed.iter().all(|callee| Outcome::known(self.world, *callee).is_plain());
        if !((is_sure && entries_version == self.world.entries.version()) || found.inputs.hold(self.world)) {
            self.schedule.rejected.insert(entry);
            return self.schedule.ready.push(entry);
        }
        let stated = self.world.stated_fates.get(&entry).copied();
        let fate = stated.unwrap_or(Fate::of(progress.way_back.is_some()));
        self.decide(entry, fate, found.summary.pops);
        found.returns = fate == Fate::Returns;
        found.way_back = progress.way_back.filter(|_| stated.is_none()).unwrap_or_default();

        for (callee, is_call) in callees {
            self.world.known_mut().certain.extend(is_call.then_some(callee));
            if !self.world.entries.contains(callee) && self.add_callee(callee, &noted) {
                self.schedule.ready.push(callee);
            }
        }
        for chained in self.world.decoder.chained_entries(entry) {
            if !self.world.entries.contains(chained) && self.add(chained) {
                self.world.known_mut().certain.insert(chained);
                self.roots.insert(chained);
                self.schedule.ready.push(chained);
            }
        }
        for tail in hidden_tails {
            if !self.world.labels.contains(&tail) && self.add_callee(tail, &noted) {
                self.schedule.ready.push(tail);
            }
        }
        self.take_note_of(&found);
        self.functions.insert(entry, found);
    }
}
