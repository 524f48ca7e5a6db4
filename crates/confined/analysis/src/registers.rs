//! Which registers a function leaves as it found them, and which its callers count on it to.

use std::collections::BTreeMap;

use program::patch::RegisterUse;
use program::processor::Registers;
use program::{Address, Facts, Returns, Slot, Storage};

use crate::flow::{Body, Callee, Kind, Walk, World};
use crate::isa::ir::{Control, FLOAT, Lifted, OpKind, Operand, bit, registers};
use crate::plan::behind_thunks;

/// How many callers up a register is followed that each of them leaves alone.
const MAX_DEPTH: usize = 4;

pub struct Judge<'j, 'a> {
    pub world: &'j mut World<'a>,
    pub facts: &'a Facts,
    pub callers: &'j BTreeMap<Address, Vec<Address>>,
}

fn set_of<'s>(slots: impl IntoIterator<Item = &'s Slot>) -> u64 {
    slots
        .into_iter()
        .fold(0, |set, it| if let Storage::Register(it) = it.storage { set | bit(it) } else { set })
}

/// For each step, what holds before it on any path from the entry.
fn forwards(body: &Body, at_entry: u64, after: impl Fn(usize, u64) -> u64) -> Vec<u64> {
    let (mut before, mut pending) = (vec![None; body.steps.len()], vec![(0, at_entry)]);
    while let Some((index, arriving)) = pending.pop() {
        let Some(known) = before.get_mut(index) else { continue };
        let joined = known.unwrap_or(0) | arriving;
        if known.replace(joined) != Some(joined) {
            pending.extend(body.successors(index).map(|next| (next, after(index, joined))));
        }
    }
    before.into_iter().map(Option::unwrap_or_default).collect()
}

impl Judge<'_, '_> {
    fn body(&mut self, entry: Address) -> Body {
        let body = Walk::body(self.world, entry, self.facts.function(entry).map(|it| &it.switches[..]));
        self.world.enter(entry);
        body
    }

    fn name(&self, register: u8) -> String {
        Registers::of(self.facts.image.arch).sized_name(register, 8)
    }

    fn names(&self, set: u64) -> Vec<String> {
        let is_state = |name: &String| !["", "pc", "lr", "x30"].contains(&name.as_str());
        let mut names = Vec::from_iter(registers(set).map(|it| self.name(it)).filter(is_state));
        names.dedup();
        names
    }

    pub fn judge(&mut self, entry: Address) -> RegisterUse {
        let (body, abi) = (self.body(entry), &self.world.abi);
        let (volatile, kept) = (abi.volatile, !abi.volatile & !bit(abi.stack_pointer));
        let returns =
            body.steps[..body.reachable].iter().filter(|it| it.kind == Kind::Return && !it.conditional);
        let mut stack_at_returns = Vec::from_iter(returns.filter_map(|it| it.depth).map(i64::from));
        stack_at_returns.sort_unstable();
        stack_at_returns.dedup();
        let (unsaved, relied_on) = (self.unsaved(&body, kept), self.relied_on(entry, 0));
        let (arguments, changed) = self.effect(Callee::Code(entry));
        RegisterUse {
            callee_saved: self.names(kept & (bit(FLOAT) - 1)),
            unsaved: self.names(unsaved),
            relied_on: relied_on.into_iter().map(|(register, call)| (self.name(register), call)).collect(),
            changed: self.names(changed & volatile),
            spared: self.names(volatile).into_iter().filter(|it| !self.names(changed).contains(it)).collect(),
            arguments: self.names(arguments),
            stack_at_returns,
            fall_throughs: self.fall_throughs(&body),
        }
    }

    /// The walk ends a path at another function's entry, and at a call that only such an entry follows. The
    /// processor does neither.
    fn fall_throughs(&mut self, body: &Body) -> Vec<(Address, Address)> {
        let mut lifted = Lifted::default();
        let mut falling = Vec::new();
        for step in &body.steps[..body.reachable] {
            let goes_on = match step.kind {
                Kind::Call(callee) => {
                    step.falls
                        || callee
                            .address()
                            .and_then(|it| self.facts.function(it))
                            .is_some_and(|it| it.returns)
                }
                _ => {
                    step.falls
                        || (self.world.decoder.lift(step.address, &mut lifted)
                            && (matches!(lifted.control, Control::Next) || step.conditional))
                }
            };
            if goes_on {
                falling.push((step.address, step.end()));
            }
        }
        falling
    }

    /// It errs towards trust: a register that has been read counts as restored by any load or move.
    fn unsaved(&mut self, body: &Body, kept: u64) -> u64 {
        let mut lifted = Lifted::default();
        let moves = Vec::from_iter(body.steps.iter().map(|step| {
            self.world.decoder.lift(step.address, &mut lifted);
            let is_copy =
                lifted.ops.iter().all(|op| op.kind == OpKind::Copy && matches!(op.a, Operand::Register(..)));
            // `leave` and a long `pop` load without saying so.
            let is_unwinding = step.writes & bit(self.world.abi.stack_pointer) != 0;
            is_copy
                || is_unwinding
                || step.slot.is_some()
                || lifted.ops.iter().any(|op| op.kind == OpKind::Load)
        }));
        let unread = forwards(body, kept, |index, unread| {
            unread & !(body.steps[index].reads.any | body.steps[index].reads.maybe)
        });
        let after = |index: usize, changed: u64| {
            let written =
                if body.steps[index].callee().is_some() { 0 } else { body.steps[index].writes & kept };
            let restored = if moves[index] { written & !unread[index] } else { 0 };
            (changed | written) & !restored
        };
        let before = forwards(body, 0, after);
        let exits = (0..body.reachable).filter(|it| match body.steps[*it].kind {
            Kind::TailCall(callee) => {
                callee.address().and_then(|it| self.facts.function(it)).is_none_or(|it| it.returns)
            }
            kind => kind == Kind::Return,
        });
        exits.fold(0, |all, index| all | after(index, before[index]))
    }

    /// The registers that a call may read, and those that it may change.
    fn effect(&self, callee: Callee) -> (u64, u64) {
        let abi = &self.world.abi;
        let any = abi.integer_arguments.iter().chain(abi.float_arguments).fold(0, |set, it| set | bit(*it));
        // Whoever keeps a half of ARM's first double would keep the other too, where a result is.
        let result = if abi.pairs_floats { bit(abi.float_result + 1) } else { 0 };
        match callee
            .address()
            .and_then(|it| self.facts.function(behind_thunks(self.facts, it)))
            .map(|it| &it.signature)
        {
            Some(it) => (
                set_of(&it.parameters) | if it.open { any } else { 0 },
                abi.volatile & !(it.preserves & !result),
            ),
            None => (if abi.registers_are_optional { 0 } else { any }, abi.volatile),
        }
    }

    /// Each register that a caller sets before a call and reads after it, with that call.
    fn relied_on(&mut self, callee: Address, depth: usize) -> BTreeMap<u8, Address> {
        let (spared, mut found) =
            (self.world.abi.volatile & !self.effect(Callee::Code(callee)).1, BTreeMap::new());
        let (facts, callers) =
            (self.facts, self.callers.get(&callee).filter(|_| spared != 0 && depth < MAX_DEPTH));
        for caller in callers.into_iter().flatten().filter_map(|it| facts.function(*it)) {
            let inherited = if caller.entry == callee {
                BTreeMap::new()
            } else {
                self.relied_on(caller.entry, depth + 1)
            };
            let inherited = inherited.keys().fold(0, |set, it| set | bit(*it));
            let at_exit =
                inherited | if let Returns::In(slot) = &caller.signature.result { set_of([slot]) } else { 0 };
            let body = self.body(caller.entry);
            let effects =
                Vec::from_iter(body.steps.iter().map(|it| it.callee().map_or((0, 0), |it| self.effect(it))));
            let set = forwards(&body, inherited | set_of(&caller.signature.parameters), |index, set| {
                (set | body.steps[index].writes) & !effects[index].1
            });
            let mut live = vec![0; body.steps.len()];
            let live_after = |live: &[u64], index: usize| {
                let leaves = matches!(body.steps[index].kind, Kind::Return | Kind::TailCall(_));
                body.successors(index).fold(if leaves { at_exit } else { 0 }, |all, next| all | live[next])
            };
            let mut has_changed = true;
            while std::mem::take(&mut has_changed) {
                for (index, step) in body.steps.iter().enumerate().rev() {
                    let written = if step.conditional { 0 } else { step.writes | effects[index].1 };
                    let before = live_after(&live, index) & !written | step.reads.any | effects[index].0;
                    has_changed |= std::mem::replace(&mut live[index], before) != before;
                }
            }
            for (index, step) in
                body.steps.iter().enumerate().filter(|it| it.1.callee() == Some(Callee::Code(callee)))
            {
                found.extend(
                    registers(live_after(&live, index) & set[index] & spared).map(|it| (it, step.address)),
                );
            }
        }
        found
    }
}
