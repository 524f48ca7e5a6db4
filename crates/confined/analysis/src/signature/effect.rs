//! What a call does to the registers.

use program::{Prototype, Slot, Storage};
use serde::{Deserialize, Serialize};

use crate::isa::Abi;
use crate::isa::ir::{Reads, bit};

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Effect {
    pub reads: Reads,
    pub clobbers: u64,
    /// The result registers that it can leave with nothing meaningful in them.
    pub spoils: u64,
    /// The size of the integer that it leaves as a result, going by its own code.
    pub yields: Yield,
    /// On some path its result is a library's 32-bit one, so the register's upper half is rubbish.
    pub narrow: bool,
    /// On some path it leaves a value in a register of floating-point results.
    pub floats: bool,
    /// How many words it is known to take on the stack.
    pub stack_words: u8,
}

#[derive(Clone, Copy, Default, PartialEq, Hash, Serialize, Deserialize)]
pub enum Yield {
    #[default]
    Unknown,
    Nothing,
    Integer(u8),
    /// An integer in two registers.
    Pair,
    /// A float on x87's stack.
    Extended,
    /// A value that serves another purpose too. It has no size if a callee has left it.
    Leftover(Option<u8>),
}

pub fn reads_of(abi: &Abi, slots: impl IntoIterator<Item = Slot>) -> Reads {
    slots.into_iter().fold(Reads::default(), |all, slot| match slot.storage {
        Storage::Register(register) => {
            all | Reads::of(register, slot.size) | Reads { any: abi.covered(&slot), ..Reads::default() }
        }
        Storage::Stack(_) => all,
    })
}

pub fn declared(abi: &Abi, prototype: &Prototype) -> Effect {
    let mut effect = Effect {
        reads: Reads::maybe(abi.argument_registers() & !abi.result_pointer.map_or(0, bit)),
        clobbers: abi.volatile,
        spoils: abi.remainder,
        narrow: false,
        floats: false,
        yields: Yield::Unknown,
        // On x86, what is pushed just before a call is for that call.
        stack_words: abi.registers_are_optional.into(),
    };
    if let Prototype::Inferred { parameters, open, .. } = prototype {
        effect.reads.maybe = if *open { effect.reads.maybe } else { 0 };
        effect.reads |= reads_of(abi, parameters.iter().copied());
    }
    if let Prototype::Declared { result, parameters, variadic, .. } = prototype {
        effect.reads.maybe = if *variadic { effect.reads.maybe } else { 0 };
        effect.reads |= reads_of(abi, abi.register_slots(parameters.iter().map(|parameter| &parameter.ty)));
        let returned = reads_of(abi, abi.result_slot(result)).any;
        let is_pair = abi.result_slot(result).is_some_and(|slot| !slot.float && slot.size > abi.word);
        let returned = returned | if is_pair { bit(abi.result) | bit(abi.second_result) } else { 0 };
        let registers = abi.register_slots(parameters.iter().map(|it| &it.ty)).len();
        let words = usize::from(abi.stack_bytes(parameters.iter().map(|it| &it.ty)) / u16::from(abi.word));
        effect.stack_words = words.saturating_sub(registers) as u8;
        effect.spoils = abi.result_registers() & !returned;
        effect.floats = abi.result_slot(result).is_some_and(|slot| slot.float);
        effect.narrow = abi.result_slot(result).is_some_and(|slot| !slot.float && slot.size <= 4);
        effect.yields = match abi.result_slot(result) {
            _ if Some(returned) == abi.extended_result.map(bit) => Yield::Extended,
            Some(Slot { float: false, .. }) if is_pair => Yield::Pair,
            Some(Slot { float: false, size, .. }) => Yield::Integer(size),
            _ => Yield::Nothing,
        };
    }
    effect
}
