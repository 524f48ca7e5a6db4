//! What each register holds before each instruction, as far as that tells of arguments.

use program::syntax::Repeated;
use program::{Prototype, Returns, Type};

use super::{Finder, registers_of};
use crate::flow::{Kind, Step};
use crate::isa::ir::{FLOAT, Role, bit};

/// Sets of registers, before an instruction.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Held {
    /// On every path, it has a parameter or a value that the function has computed.
    pub defined: u64,
    /// On some path, it has.
    pub possible: u64,
    /// On every path, it is as at entry.
    pub intact: u64,
    /// On some path, it has been set and not read since.
    pub unread: u64,
    /// On every path, it has four bytes or less.
    pub narrow: u64,
    /// On every path, it has a floating-point value, and not a vector that only carries some bytes.
    pub scalar: u64,
    /// On every path, it is the first half of one of ARM's doubles.
    pub doubles: u64,
}

impl Held {
    fn merge(self, other: Self) -> Self {
        Self {
            defined: self.defined & other.defined,
            possible: self.possible | other.possible,
            intact: self.intact & other.intact,
            unread: self.unread | other.unread,
            narrow: self.narrow & other.narrow,
            scalar: self.scalar & other.scalar,
            doubles: self.doubles & other.doubles,
        }
    }

    /// After an instruction, but before any callee of it.
    pub fn after(self, step: &Step) -> Self {
        let (floats, sources) = (step.writes & u64::MAX << FLOAT, step.reads.any & u64::MAX << FLOAT);
        let set_if = |old: u64, is_so: bool| old & !floats | if is_so { floats } else { 0 };
        let inherits = |old: u64| step.float_size == 0 && sources & old != 0;
        let narrow =
            self.narrow & !(step.writes & !floats) | if step.narrow { step.writes & !floats } else { 0 };
        Self {
            defined: self.defined | step.writes,
            possible: self.possible | step.writes,
            intact: self.intact & !step.writes,
            unread: self.unread & !(step.reads.any | step.reads.maybe) | step.writes,
            narrow: set_if(narrow, step.float_size == 4 || inherits(narrow)),
            scalar: set_if(self.scalar, matches!(step.float_size, 4 | 8) || inherits(self.scalar)),
            doubles: set_if(self.doubles, step.float_size != 4),
        }
    }
}

impl Finder<'_, '_> {
    pub(super) fn held(&self) -> Vec<Option<Held>> {
        let (abi, steps) = (self.world.abi, &self.body.steps);
        let narrow = registers_of(abi, self.own.iter().filter(|it| it.size <= 4));
        let is_table =
            |value: u64| self.body.switches.iter().flat_map(|it| &it.tables).any(|it| it.start.0 == value);
        let mut before = vec![None; steps.len()];
        let defined = registers_of(abi, &self.own);
        let possible = defined | if self.is_open { abi.argument_registers() } else { 0 };
        before[0] = Some(Held {
            defined,
            possible,
            intact: u64::MAX,
            unread: 0,
            narrow,
            scalar: defined,
            doubles: defined & !narrow,
        });
        let mut pending = std::collections::BTreeSet::from([0]);
        while let Some(index) = pending.pop_first() {
            let Some(mut held) = before[index].map(|it| it.after(&steps[index])) else { continue };
            if let Some(known) = self.callee(&steps[index]) {
                let changed = abi.volatile & !known.map_or(0, |it| it.preserves);
                let is_void = known.is_some_and(|it| {
                    matches!(
                        it.prototype,
                        Prototype::Declared { result: Type::Void, .. }
                            | Prototype::Inferred { result: Returns::Nothing, .. }
                    )
                });
                let returned = known.map_or(Vec::new(), |it| match &it.prototype {
                    Prototype::Declared { result, .. } => Vec::from_iter(abi.result_slot(result)),
                    Prototype::Inferred { result: Returns::In(slot), .. } => vec![*slot],
                    _ => it.results.clone(),
                });
                let floats = registers_of(abi, returned.iter().filter(|it| it.float));
                let singles = registers_of(abi, returned.iter().filter(|it| it.float && it.size == 4));
                let result = if floats == 0 { bit(abi.result) } else { floats };
                held.defined = held.defined & !changed | if is_void { 0 } else { changed & result };
                let has_second = known
                    .is_none_or(|it| it.prototype == Prototype::Unknown || it.results.len() > 1)
                    || known.is_some_and(|it| match &it.prototype {
                        Prototype::Declared { result, .. } => {
                            abi.result_slot(result).is_none_or(|slot| slot.size > abi.word)
                        }
                        // A result that callers only push is not known, and may have two words.
                        Prototype::Inferred { result: Returns::Unknown, .. } => abi.word <= 4,
                        _ => false,
                    });
                let results = result | if has_second { bit(abi.second_result) } else { 0 };
                held.possible = held.possible & !changed | if is_void { 0 } else { changed & results };
                (held.intact, held.narrow) = (held.intact & !changed, held.narrow & !changed | singles);
                (held.scalar, held.doubles) =
                    (held.scalar & !changed | floats, held.doubles & !changed | floats & !singles);
                held.unread = 0;
            } else if steps[index].role == Role::SystemCall {
                held.unread = 0;
            } else if steps[index].role == Role::Repeats {
                let is_lost =
                    self.repeats.iter().any(|it| it.step == index && it.repeated == Repeated::Memcmp);
                held.possible &= if is_lost { !steps[index].writes } else { u64::MAX };
                (held.defined, held.unread) =
                    (held.defined & !steps[index].writes, held.unread & !steps[index].writes);
            } else if self.writes_by_the_way(index) {
                held.unread &= !steps[index].writes;
            } else if steps[index].value.is_some_and(is_table) {
                // The C has no table for a switch.
                held.defined &= !steps[index].writes;
            } else if matches!(steps[index].kind, Kind::Switch(_)) && index > 0 {
                // Nor does it have where that jumps.
                held.defined &= !(steps[index].reads.any & steps[index - 1].writes);
            }
            for next in self.body.successors(index) {
                let merged = Some(before[next].map_or(held, |old| old.merge(held)));
                if std::mem::replace(&mut before[next], merged) != merged {
                    pending.insert(next);
                }
            }
        }
        before
    }

    /// Whether an x86 instruction is there to release the stack or to set the flags, and not for its result.
    fn writes_by_the_way(&self, index: usize) -> bool {
        let (abi, steps) = (self.world.abi, &self.body.steps);
        let moves_stack = |step: &Step| step.writes & bit(abi.stack_pointer) != 0;
        let follows_push = index > 0 && moves_stack(&steps[index - 1]) && steps[index - 1].stores;
        let is_tested = steps[index].reads.any & steps[index].writes != 0
            && steps.get(index + 1).is_some_and(|next| next.conditional);
        abi.link.is_none() && ((moves_stack(&steps[index]) && !follows_push) || is_tested)
    }
}
