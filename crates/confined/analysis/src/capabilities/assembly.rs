//! The features of any other processor's instructions, from their text.

use capabilities::{Kind, Matcher};
use program::Address;

use super::{Place, letters};
use crate::flow::{Kind as Flow, World};
use crate::isa::ir::{Lifted, OpKind};

/// Splits at the commas that are in no brackets.
fn operands(text: &str) -> impl Iterator<Item = &str> {
    let mut depth = 0;
    text.split(move |c| {
        depth += i32::from("[({".contains(c)) - i32::from("])}".contains(c));
        c == ',' && depth == 0
    })
}

fn number(word: &str) -> Option<i128> {
    let (sign, digits) = word.strip_prefix('-').map_or((1, word), |it| (-1, it));
    Some(sign * i128::from(program::text::parse_number(digits)?))
}

/// Returns how many letters it makes ready, where its block stores something on the stack.
pub fn show(world: &mut World, place: &Place, matcher: &mut Matcher) -> usize {
    let (step, at, mut lifted) = (place.step, place.step.address, Lifted::default());
    let Some((text, _)) = world.decoder.text(at) else { return 0 };
    let (mnemonic, rest) = text.split_once(' ').unwrap_or((&text, ""));
    matcher.name(Kind::Mnemonic, mnemonic.split('.').next().unwrap_or(mnemonic), at);
    if step.kind != Flow::Plain {
        return 0;
    }
    let uses_stack = step.slot.is_some() || step.writes & crate::isa::ir::bit(world.abi.stack_pointer) != 0;
    let is_address = |it: u64| step.anchors || (it >= 0x1000 && world.memory.image.is_mapped(Address(it)));
    for (index, operand) in (0..).zip(operands(rest)).filter(|_| !uses_stack) {
        let mut numbers = operand.split(|c: char| !c.is_ascii_alphanumeric() && c != '-').filter_map(number);
        match numbers.next() {
            offset if operand.contains(['[', '(']) => matcher.offset(Some(index), offset.unwrap_or(0), at),
            Some(number) if !is_address(number as u64) => {
                matcher.number(Some(index), number, at);
                matcher.number(Some(index), number as u32, at);
            }
            _ => {}
        }
    }
    // A large number takes several instructions, or comes from beside the code.
    let built = step.value.filter(|it| !is_address(*it));
    built.into_iter().for_each(|it| matcher.number(Some(1), it, at));
    world.decoder.lift(at, &mut lifted);
    if ["xor", "eor"].iter().any(|it| mnemonic.contains(it))
        && lifted.ops.iter().all(|op| op.kind != OpKind::Xor || op.a != op.b)
    {
        matcher.characteristic("nzxor", at);
    }
    let stores = || place.block.iter().any(|it| it.stores && it.slot.is_some());
    let is_last = || {
        place
            .block
            .iter()
            .find(|it| it.address > at && it.reads.any & step.writes != 0)
            .is_some_and(|it| it.stores)
    };
    let spelled = built.map_or(0, |it| letters(it, (8 - it.leading_zeros() as usize / 8).max(1)));
    if spelled > 0 && is_last() && stores() { spelled } else { 0 }
}
