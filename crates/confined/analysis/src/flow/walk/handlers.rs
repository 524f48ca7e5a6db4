//! Follows exceptions to the handlers that can end them.

use program::exceptions::Returned;
use program::processor::{Abi, x86};
use program::{Address, Arch, ReferenceKind, Span};

use super::Walk;
use crate::exceptions::{self, Handler, Kind as Handling, Table};
use crate::flow::body::{Landing, Way};
use crate::flow::state::State;
use crate::flow::{Kind, World};
use crate::isa::ir::bit;

/// Beyond this, a function's handlers are named in warnings.
const MAX_LANDINGS: usize = 4096;
/// How far below its owner's stack pointer a handler that is a function starts: a return address, and room for its arguments.
pub const FUNCLET_DISTANCE: i32 = 0x28;

#[derive(Default)]
pub struct Guards {
    pub has_microsofts: bool,
    /// Those that can catch, by where their code starts.
    tables: Vec<(Address, Table)>,
    /// The steps in their regions that have yet to be followed, with the state after each.
    waiting: Vec<(usize, State)>,
}

/// The registers in which a handler of the Itanium ABI gets the exception, and the number of its clause.
pub fn arrival_registers(arch: Arch, abi: &Abi) -> Option<[u8; 2]> {
    match abi.integer_arguments {
        _ if arch.is_x86() => Some([x86::RAX, x86::RDX]),
        [first, second, ..] if abi.shows_arguments => Some([*first, *second]),
        _ => None,
    }
}

impl Walk<'_> {
    pub(super) fn enter_window(&mut self, world: &World) {
        let Some(table) = exceptions::table_at(world, self.window.start) else { return };
        let is_wanted = match exceptions::is_itanium(world, table) {
            true => {
                exceptions::may_catch(world, table)
                    && arrival_registers(world.memory.image.arch, world.abi).is_some()
            }
            false if self.guards.has_microsofts => self.body.ordinary == 0,
            false => {
                self.body.may_catch |= table.code == self.body.entry
                    && exceptions::read(world, table).is_some_and(|it| !it.handlers.is_empty());
                false
            }
        };
        if is_wanted && self.body.reachable == 0 && self.guards.tables.iter().all(|it| it.0 != table.code) {
            let read = exceptions::read(world, table).unwrap_or_default();
            self.body.looked_at.extend((read.bytes.size() > 0).then_some(read.bytes));
            self.guards.tables.push((table.code, read));
        }
    }

    /// A call can throw. Where any access can fault, a handler must also see what each store to the stack has left.
    pub(super) fn note_guarded(&mut self, index: usize, state: &State) {
        let Some(step) = self.body.steps.get(index).filter(|_| !self.guards.tables.is_empty()) else {
            return;
        };
        let is_call = matches!(step.kind, Kind::Call(_)) && step.callee().is_some();
        let stores = step.kind == Kind::Plain && matches!(step.slot, Some((_, ReferenceKind::Write)));
        let is_guarded = self.guards.tables.iter().any(|(_, table)| {
            table.around(step.end().offset(-1)).any(|region| {
                match region.handlers.first().map(|it| &table.handlers[*it].kind) {
                    Some(Handling::Except { .. }) => is_call || stores || step.address == region.span.start,
                    first => is_call && first.is_some(),
                }
            })
        });
        if is_guarded && self.body.reachable == 0 {
            self.guards.waiting.push((index, state.clone()));
        }
    }

    pub(super) fn follow_handlers(&mut self, world: &mut World) {
        while let Some((index, state)) = self.guards.waiting.pop() {
            let step = self.body.steps[index];
            let (last, is_call) = (step.end().offset(-1), step.callee().is_some());
            let is_early = !(is_call || step.kind == Kind::Plain && step.slot.is_some());
            let of_table = |(_, table): &(Address, Table)| {
                let faults = |handler: &Handler| {
                    let is_own = |it: &&exceptions::Region| {
                        it.handlers.iter().any(|it| table.handlers[*it] == *handler)
                    };
                    table
                        .around(last)
                        .find(is_own)
                        .map(|it| it.span)
                        .filter(|_| matches!(handler.kind, Handling::Except { .. }))
                };
                Vec::from_iter(table.handlers_at(last).map(|it| (it.clone(), faults(it))))
            };
            let handlers =
                self.guards.tables.iter().map(of_table).find(|it| !it.is_empty()).unwrap_or_default();
            if self.body.landings.len() + handlers.len() > MAX_LANDINGS
                || handlers.iter().any(|it| !world.is_code(it.0.code))
            {
                continue;
            }
            for (handler, faults) in handlers {
                if let Some(distance) = self.land(world, index, &handler, state.clone()) {
                    let (to, way) = (handler.code, Way::To { handler, faults, is_early });
                    self.body.landings.push(Landing { from: index, to, distance, way });
                }
            }
        }
        self.body.landings.sort_by_key(|it| it.from);
    }

    /// Walks a handler unless that is done, and returns how far the stack pointer moves on the way to it.
    fn land(&mut self, world: &mut World, from: usize, handler: &Handler, mut state: State) -> Option<i32> {
        let step = self.body.steps[from];
        let pushed = &world.hints.pushed_arguments;
        let pushed =
            pushed[..pushed.partition_point(|it| it.0 <= step.address)].last().map_or(0, |it| it.1 as i32);
        let own = match handler.kind {
            Handling::Funclet { .. } => -FUNCLET_DISTANCE,
            _ => pushed.saturating_sub(step.popped.into()),
        };
        let first = self.body.steps.len();
        if self.body.step_at(handler.code).is_some() {
            let mut earlier = self.body.landings.iter().filter(|it| it.to == handler.code);
            let depth = |it: &Landing| Some(self.body.steps[it.from].depth? + it.distance);
            let is_funclet = matches!(handler.kind, Handling::Funclet { .. });
            return if is_funclet { Some(depth(earlier.next()?)? - step.depth?) } else { Some(own) };
        }
        let Handling::Funclet { continuations, .. } = &handler.kind else {
            state.move_stack(world, own.into());
            self.pending.push((handler.code, state));
            self.run(world);
            if let (Some(pad), Some([exception, selector])) =
                (self.body.steps.get_mut(first), arrival_registers(world.memory.image.arch, world.abi))
            {
                // They are no results of the call.
                let given = bit(exception) | bit(selector);
                (pad.reads, pad.writes) = (pad.reads.only(!given), pad.writes | given);
            }
            return Some(own);
        };
        // One that only another handler leads to has the frame of that one's owner.
        let frame =
            self.body.landings.iter().find(|it| it.from < self.body.ordinary).map_or(from, |it| it.from);
        let (frame, extent) = (self.body.steps[frame].depth?, world.extent(handler.code)?.span);
        let mut inside = State::at_entry(world, handler.code);
        inside.forget(world.abi.volatile);
        inside.move_stack(world, (frame - FUNCLET_DISTANCE).into());
        inside.set(x86::RDX, crate::flow::state::Value::Stack(frame.into()));
        let (distance, first_mention) = (frame - FUNCLET_DISTANCE - step.depth?, self.body.mentions.len());
        self.pending.push((handler.code, inside));
        self.run(world);
        self.come_back_from(world, (first, first_mention), extent, continuations, frame);
        Some(distance)
    }

    /// Such a handler returns the number of the place at which its owner goes on, or else that place's address.
    fn come_back_from(
        &mut self,
        world: &mut World,
        firsts: (usize, usize),
        extent: Span,
        listed: &[Address],
        frame: i32,
    ) {
        let owner = world.extent(self.body.entry).map(|it| it.span).unwrap_or_default();
        let mut targets = Vec::from_iter((0..).map(Returned::Number).zip(listed.iter().copied()));
        if targets.is_empty() {
            let taken = self.body.mentions[firsts.1..].iter().filter(|it| it.kind == ReferenceKind::Address);
            let inside = taken.map(|it| it.to).filter(|to| owner.contains(*to) && *to != owner.start);
            targets.extend(
                std::collections::BTreeSet::from_iter(inside).into_iter().map(|to| (Returned::Address, to)),
            );
        }
        for from in firsts.0..self.body.steps.len() {
            let step = &mut self.body.steps[from];
            if step.kind == Kind::Return && extent.contains(step.address) && !targets.is_empty() {
                (step.kind, step.comes_back) = (Kind::Plain, false);
                let back = |&(returned, to): &(Returned, Address)| Landing {
                    from,
                    to,
                    distance: FUNCLET_DISTANCE,
                    way: Way::Back(returned),
                };
                self.body.landings.extend(targets.iter().map(back));
            }
        }
        self.pending.extend(targets.iter().map(|it| (it.1, State::at_depth(world, frame))));
        self.run(world);
    }
}
