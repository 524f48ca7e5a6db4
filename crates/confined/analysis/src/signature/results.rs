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
    /// A callee has left what may be no result.
    leftover: bool,
    /// The other half of a pair is missing.
    single: bool,
    /// The register of floating-point results has been written.
    float: bool,
    /// The last call has left a value on x87's stack, and nothing has taken that.
    extended: bool,
    narrow: bool,
    size: u8,
}

impl Holds {
    fn merge(self, other: Self) -> Self {
        Self {
            nothing: self.nothing || other.nothing,
            unread: self.unread || other.unread,
            other: self.other || other.other,
            leftover: self.leftover || other.leftover,
            single: self.single || other.single,
            float: self.float || other.float,
            extended: self.extended || other.extended,
            narrow: self.narrow || other.narrow,
            size: self.size.max(other.size),
        }
    }
}

/// The result registers that it reads on some path before anything has changed them.
fn read_as_they_came(function: Inside) -> u64 {
    let blocks = &function.graph.blocks;
    let both = function.abi.result_registers() & function.abi.argument_registers();
    // It may as well hand the first value to the function that it ends in.
    let handed =
        bit(function.abi.result) | if function.abi.word <= 4 { bit(function.abi.second_result) } else { 0 };
    let reads = |block: &Block| match block.exit {
        super::Exit::TailCall(_) => block.reads.any | handed & !block.writes,
        _ => block.reads.any,
    };
    let read = blocks.iter().fold(0, |all, block| all | reads(block)) & both;
    if read == 0 {
        return 0;
    }
    let (_, unchanged) = function.forward(
        read,
        |a, b| a | b,
        |block, it| it & !block.writes,
        |effect, it| it & !effect.clobbers,
    );
    blocks
        .iter()
        .zip(unchanged)
        .fold(0, |all, (block, unchanged)| all | reads(block) & unchanged.unwrap_or(0))
}

/// The effect's `spoils`, `yields`, `narrow` and `floats`.
///
/// A register can seem live after a call on a path that never runs. Believing that would give the callee a result,
/// its callees the same, and so on through the program. So a register is spoilt unless every way to a return fills it.
///
/// The last writes of the result register before a return are a result if one of them serves no other purpose, or if
/// all are the results of calls.
pub fn judge(function: Inside) -> (u64, Yield, bool, bool) {
    let abi = function.abi;
    let looked_at = read_as_they_came(function);
    // A 32-bit processor has a double or a long number in two registers, and can hand both back as they came.
    // Elsewhere, the later registers of a result must be filled for it on some path.
    let later_floats =
        abi.float_results.iter().skip(if abi.pairs_floats { 2 } else { 1 }).map(|it| bit(*it)).sum::<u64>();
    let is_own = |block: &&Block| matches!(block.exit, super::Exit::Onward | super::Exit::Return);
    let left_unread = function.graph.blocks.iter().filter(is_own).fold(0, |all, block| all | block.given);
    let seconds = (later_floats | if abi.word <= 4 { 0 } else { bit(abi.second_result) }) & !left_unread;
    let blocks = &function.graph.blocks;
    let only_returns =
        |next: usize| blocks[next].exit == super::Exit::Return && blocks[next].leaves_second.is_none();
    let returns_second = |(index, block): (usize, &Block)| {
        block.leaves_second == Some(true)
            && is_own(&block)
            && function.graph.successors(index).all(only_returns)
    };
    let second = if blocks.iter().enumerate().any(returns_second) && !abi.positional {
        bit(abi.second_result)
    } else {
        0
    };
    let unfilled = abi.result_registers() & !((looked_at & !seconds | second) & abi.argument_registers());
    let across = |block: &Block, (spoilt, holds): (u64, Holds)| {
        let extended = holds.extended;
        let single = block.leaves_second.map_or(holds.single, |leaves| !leaves);
        let float =
            holds.float || block.writes & (bit(abi.float_result) | abi.extended_result.map_or(0, bit)) != 0;
        let holds = match block.result.size {
            _ if block.result.is_rubbish => Holds { nothing: true, single, float, ..Holds::default() },
            // What a callee has left is no result where a float is made ready after it.
            0 if block.exit == super::Exit::Return
                && block.given & bit(abi.float_result) != 0
                && !holds.unread =>
            {
                Holds { nothing: true, single, float, ..Holds::default() }
            }
            0 => Holds { unread: holds.unread && !block.result.read, single, float, ..holds },
            size => {
                Holds { unread: !block.result.read, other: true, single, float, size, ..Holds::default() }
            }
        };
        let takes_it = abi.extended_result.is_some_and(|it| block.reads.any & bit(it) != 0);
        (spoilt & !block.writes, Holds { extended: extended && !takes_it, ..holds })
    };
    let called = |effect: &Effect, (spoilt, before): (u64, Holds)| {
        let plain = Holds { single: true, size: abi.word, ..Holds::default() };
        let holds = match effect.yields {
            _ if effect.clobbers & bit(abi.result) == 0 => before,
            Yield::Integer(size) => Holds { size, narrow: effect.narrow, ..plain },
            Yield::Pair => Holds { single: false, ..plain },
            Yield::Extended => Holds { nothing: true, size: 0, ..plain },
            Yield::Nothing => Holds { nothing: true, size: 0, ..plain },
            Yield::Unknown => Holds { other: true, ..plain },
            Yield::Leftover(_) => Holds { other: true, leftover: true, ..plain },
        };
        let float = effect.floats || (before.float && effect.clobbers & bit(abi.float_result) == 0);
        let extended = effect.yields == Yield::Extended;
        (spoilt & !effect.clobbers | effect.spoils & effect.clobbers, Holds { float, extended, ..holds })
    };
    let at_entry = (unfilled, Holds { nothing: true, single: true, ..Holds::default() });
    let ((spoilt, returned), _) =
        function.forward(at_entry, |a, b| (a.0 | b.0, a.1.merge(b.1)), across, called);
    let yields = match returned {
        _ if returned.extended || function.graph.leaves_x87_result => Yield::Extended,
        Holds { nothing: true, .. } => Yield::Nothing,
        Holds { size: 1.., unread, other, single, .. }
            if (!single || (second != 0 && spoilt & bit(abi.second_result) == 0))
                && (unread || !other)
                && !abi.positional
                && !abi.has_many_results =>
        {
            Yield::Pair
        }
        Holds { size: size @ 1.., unread, other, .. } if unread || !other => Yield::Integer(size),
        Holds { size, leftover, float, .. } => {
            Yield::Leftover((size > 0 && !leftover && !float).then_some(size))
        }
    };
    let gives_remainder =
        |block: &Block| block.exit == super::Exit::Return && block.given & abi.remainder == abi.remainder;
    let spoilt = spoilt & !abi.remainder
        | if function.graph.blocks.iter().any(gives_remainder) { 0 } else { abi.remainder };
    // Where results have a register to themselves, nothing else can make it seem live.
    let doubted = if abi.has_many_results { 0 } else { abi.argument_registers() | bit(abi.second_result) };
    (spoilt & doubted, yields, returned.narrow, returned.float)
}
