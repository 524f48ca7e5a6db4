//! Judges from a function's own code what it leaves in the registers that results come back in.

use super::effect::{Effect, Yield};
use super::graph::Block;
use super::solve::Inside;
use crate::isa::ir::bit;

/// What the register of integer results may hold, over all the paths to a place.
#[derive(Clone, Copy, Default, PartialEq)]
struct Holds {
    nothing: bool,
    unread: bool,
    other: bool,
    narrow: bool,
    size: u8,
}

impl Holds {
    fn merge(self, other: Self) -> Self {
        Self {
            nothing: self.nothing || other.nothing,
            unread: self.unread || other.unread,
            other: self.other || other.other,
            narrow: self.narrow || other.narrow,
            size: self.size.max(other.size),
        }
    }
}

/// The effect's `spoils`, `yields` and `narrow`.
///
/// A register can seem live after a call on a path that never runs. Believing that would give the callee a result,
/// its callees the same, and so on through the program. So a register is spoilt unless every way to a return fills it.
///
/// The last writes of the result register before a return are a result if one of them serves no other purpose, or if
/// all are the results of calls.
pub fn judge(function: Inside) -> (u64, Yield, bool) {
    let abi = function.abi;
    let looked_at = function.graph.blocks.iter().fold(0, |all, block| all | block.reads.any);
    let unfilled = abi.result_registers() & !(looked_at & abi.argument_registers() & !bit(abi.second_result));
    let across = |block: &Block, (spoilt, holds): (u64, Holds)| {
        let holds = match block.result.size {
            0 => Holds { unread: holds.unread && !block.result.read, ..holds },
            size => Holds { nothing: false, unread: !block.result.read, other: true, narrow: false, size },
        };
        (spoilt & !block.writes, holds)
    };
    let called = |effect: &Effect, (spoilt, before): (u64, Holds)| {
        let holds = match effect.yields {
            _ if effect.clobbers & bit(abi.result) == 0 => before,
            Yield::Integer(size) => Holds { size, narrow: effect.narrow, ..Holds::default() },
            Yield::Nothing => Holds { nothing: true, ..Holds::default() },
            Yield::Unknown => Holds { other: true, size: abi.word, ..Holds::default() },
        };
        (spoilt & !effect.clobbers | effect.spoils & effect.clobbers, holds)
    };
    let at_entry = (unfilled, Holds { nothing: true, ..Holds::default() });
    let ((spoilt, returned), _) =
        function.forward(at_entry, |a, b| (a.0 | b.0, a.1.merge(b.1)), across, called);
    let yields = match returned {
        Holds { nothing: true, .. } => Yield::Nothing,
        Holds { size: size @ 1.., unread, other, .. } if unread || !other => Yield::Integer(size),
        _ => Yield::Unknown,
    };
    // Where results have a register to themselves, nothing else can make it seem live.
    let doubted = if abi.has_many_results { 0 } else { abi.argument_registers() | bit(abi.second_result) };
    (spoilt & doubted, yields, returned.narrow)
}
