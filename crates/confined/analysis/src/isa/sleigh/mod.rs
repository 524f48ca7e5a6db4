//! Every processor but x86, decoded by SLEIGH.

mod avr;
mod quirks;
mod real_mode;
mod translate;

use ghidra::lifter::{Lifter, PcodeOp};
use program::processor::Processor;
use program::{Address, Arch, Memory, Result};

use self::quirks::Word;
use self::translate::Translator;
use super::ir::Lifted;
use super::{Abi, Decoder};

pub struct Sleigh<'a> {
    memory: Memory<'a>,
    lifter: Lifter<'a>,
    translator: Translator,
    ops: Vec<PcodeOp>,
    thumb: bool,
}

impl<'a> Sleigh<'a> {
    pub fn new(memory: Memory<'a>) -> Result<Self> {
        let lifter = Lifter::new(memory)?;
        let translator = Translator::new(Abi::of(memory.image), memory.image.arch, &lifter);
        Ok(Self { memory, lifter, translator, ops: Vec::new(), thumb: false })
    }

    fn word(&self, address: Address) -> Option<Word> {
        Word::at(self.memory, address, self.thumb)
    }
}

impl Decoder for Sleigh<'_> {
    fn lift(&mut self, address: Address, out: &mut Lifted) -> bool {
        out.clear();
        let Some(word) = self.word(address) else { return false };
        if word.lift(address, out) {
            return true;
        }
        let Some(length) = self.lifter.lift(address, self.thumb, &mut self.ops) else { return false };
        out.length = length;
        self.translator.translate(address, &self.ops, out);
        word.correct(self.memory, address, out);
        match self.memory.image.arch {
            Arch::Avr | Arch::Avr6 => avr::correct(self.memory, address, out),
            Arch::X86_16 => real_mode::correct(self.memory, address, out),
            _ => {}
        }
        true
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
