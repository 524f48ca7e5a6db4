//! Every processor but x86, decoded by SLEIGH.

mod avr;
mod quirks;
mod real_mode;
mod translate;

use ghidra::lifter::{Lifter, PcodeOp};
use program::processor::{Processor, Registers};
use program::{Address, Arch, Memory, Result};

use self::quirks::Word;
use self::translate::Translator;
use super::ir::{Control, Lifted, OpKind, Register, bit};
use super::{Abi, Decoder};

const MAX_TO_USE_OF_LINK: usize = 12;

pub struct Sleigh<'a> {
    memory: Memory<'a>,
    lifter: Lifter<'a>,
    translator: Translator,
    ops: Vec<PcodeOp>,
    thumb: bool,
    /// The register that gets a return address, if it has a number.
    link: Option<Register>,
}

impl<'a> Sleigh<'a> {
    pub fn new(memory: Memory<'a>) -> Result<Self> {
        let lifter = Lifter::new(memory)?;
        let (abi, arch) = (Abi::of(memory.image), memory.image.arch);
        let translator = Translator::new(abi, arch, &lifter);
        let link = abi.link.and_then(|name| Registers::of(arch).number(name));
        Ok(Self { memory, lifter, translator, ops: Vec::new(), thumb: false, link })
    }

    fn word(&self, address: Address) -> Option<Word> {
        Word::at(self.memory, address, self.thumb)
    }

    fn lift_as(&mut self, address: Address, next_is_function: bool, out: &mut Lifted) -> bool {
        out.clear();
        self.ops.clear();
        let Some(word) = self.word(address) else { return false };
        if word.lift(address, out) {
            return true;
        }
        let Some(length) = self.lifter.lift(address, self.thumb, &mut self.ops) else { return false };
        out.length = length;
        self.translator.translate(address, &self.ops, next_is_function, out);
        word.correct(self.memory, address, out);
        match self.memory.image.arch {
            Arch::Avr | Arch::Avr6 => avr::correct(self.memory, address, out),
            Arch::X86_16 => real_mode::correct(self.memory, address, out),
            _ => {}
        }
        true
    }

    /// Whether the code at `at` begins as a function does, which at most saves its return address. A call that does not
    /// return can be its caller's last instruction, with the callee straight after it.
    fn ignores_return_address(&mut self, mut at: Address, room: &mut Lifted) -> bool {
        let Some(link) = self.link else { return false };
        for _ in 0..MAX_TO_USE_OF_LINK {
            if !self.lift_as(at, false, room) {
                return false;
            }
            if (room.reads.any | room.reads.maybe) & bit(link) != 0 {
                return room.control == Control::Return || room.ops.iter().any(|op| op.kind == OpKind::Store);
            }
            if room.control != Control::Next {
                return room.condition.is_none();
            }
            at = at + u64::from(room.length);
        }
        false
    }
}

impl Decoder for Sleigh<'_> {
    fn lift(&mut self, address: Address, out: &mut Lifted) -> bool {
        if !self.lift_as(address, false, out) {
            return false;
        }
        let next = address + u64::from(out.length);
        !translate::calls(&self.ops, next) || {
            let next_is_function = self.ignores_return_address(next, out);
            self.lift_as(address, next_is_function, out)
        }
    }

    fn text(&mut self, address: Address) -> Option<(String, u8)> {
        let (text, length) = self.lifter.text(address, self.thumb)?;
        Some((text.replace(", ", ",").replace(',', ", "), length))
    }

    fn skip_padding(&mut self, mut address: Address) -> Address {
        let processor = Processor::of(self.memory.image.arch);
        let aligned = |to: u8| Address(address.0.checked_next_multiple_of(to.into()).unwrap_or(address.0));
        let is_zeros = |end: &Address| {
            self.memory.slice(address, *end - address).is_some_and(|it| it.iter().all(|it| *it == 0))
        };
        address =
            processor.entry_alignment.map(aligned).filter(is_zeros).unwrap_or(aligned(processor.alignment));
        while let Some(length) = quirks::filler(self.memory, address) {
            address = address + length;
        }
        address
    }

    fn chained_entries(&self, entry: Address) -> Vec<Address> {
        quirks::chained_entries(self.memory, entry)
    }

    fn start_afresh(&mut self) {
        self.lifter.start_afresh();
    }

    fn set_thumb(&mut self, thumb: bool) {
        self.thumb = thumb;
    }

    fn is_thumb(&self) -> bool {
        self.thumb
    }
}
