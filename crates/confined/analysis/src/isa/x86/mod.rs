//! x86, decoded by iced.

mod helpers;
mod lift;
pub mod position;
mod vectors;

use std::cell::RefCell;

use iced_x86::{
    DecoderOptions, Formatter, Instruction, InstructionInfoFactory, IntelFormatter, MemorySizeOptions,
    Mnemonic,
};
use program::{Address, Memory, Span};

use super::Decoder;
use super::ir::Lifted;

pub use helpers::{StringOperation, rounding_mode, string_operation};
pub use program::processor::x86::*;

thread_local! {
    /// It cannot move between threads, as a decoder does.
    static FORMATTER: RefCell<IntelFormatter> = RefCell::new(formatter());
}

pub struct X86<'a> {
    memory: Memory<'a>,
    /// A decoder over the segment that was used last.
    current: Option<(Span, iced_x86::Decoder<'a>)>,
    instruction: Instruction,
    info: InstructionInfoFactory,
}

impl<'a> X86<'a> {
    pub fn new(memory: Memory<'a>) -> Self {
        let (instruction, info) = (Instruction::default(), InstructionInfoFactory::new());
        Self { memory, current: None, instruction, info }
    }

    fn decode(&mut self, address: Address) -> bool {
        if !self.current.as_ref().is_some_and(|(span, _)| span.contains(address)) {
            let bits = 8 * u32::from(self.memory.image.arch.pointer_size());
            self.current = self.memory.image.segment(address).map(|segment| {
                let bytes = self.memory.rest(segment.span.start);
                (segment.backed(), iced_x86::Decoder::new(bits, bytes, DecoderOptions::NONE))
            });
        }
        let Some((span, decoder)) = &mut self.current else { return false };
        if decoder.set_position((address - span.start) as usize).is_err() {
            return false;
        }
        decoder.set_ip(address.0);
        decoder.decode_out(&mut self.instruction);
        !self.instruction.is_invalid()
    }
}

impl Decoder for X86<'_> {
    fn lift(&mut self, address: Address, out: &mut Lifted) -> bool {
        out.clear();
        let valid = self.decode(address);
        if valid {
            lift::lift(&self.instruction, &mut self.info, self.memory.image.arch.pointer_size(), out);
            helpers::recognise(self.memory, &self.instruction, out);
        }
        valid
    }

    fn text(&mut self, address: Address) -> Option<(String, u8)> {
        let mut text = String::new();
        self.decode(address).then_some(())?;
        FORMATTER.with_borrow_mut(|formatter| formatter.format(&self.instruction, &mut text));
        Some((text, self.instruction.len() as u8))
    }

    fn skip_padding(&mut self, mut address: Address) -> Address {
        loop {
            let length = match self.memory.rest(address) {
                [0x90 | 0xcc, ..] | [0, 0, ..] => 1,
                [0] => 1,
                // The last zero of a run; as an instruction it would swallow what follows.
                [0, ..]
                    if (address.0 + 1).is_multiple_of(2)
                        || self.memory.rest(address.offset(-1)).first() == Some(&0) =>
                {
                    1
                }
                [0x0f | 0x66 | 0x2e | 0x8d | 0x89 | 0x87, ..]
                    if self.decode(address) && is_filler(&self.instruction) =>
                {
                    self.instruction.len() as u64
                }
                _ => return address,
            };
            address = address + length;
        }
    }
}

fn is_filler(instruction: &Instruction) -> bool {
    let is_32_bit = instruction.code_size() == iced_x86::CodeSize::Code32;
    let own = instruction.op0_register();
    match instruction.mnemonic() {
        Mnemonic::Nop => true,
        Mnemonic::Mov | Mnemonic::Xchg => is_32_bit && own == instruction.op1_register() && own.is_gpr32(),
        Mnemonic::Lea => {
            let is_plain = instruction.memory_index() == iced_x86::Register::None;
            is_32_bit
                && is_plain
                && instruction.memory_base() == own
                && instruction.memory_displacement64() == 0
        }
        _ => false,
    }
}

fn formatter() -> IntelFormatter {
    let mut formatter = IntelFormatter::new();
    let options = formatter.options_mut();
    options.set_hex_prefix("0x");
    options.set_hex_suffix("");
    options.set_uppercase_hex(false);
    options.set_branch_leading_zeros(false);
    options.set_show_branch_size(false);
    options.set_space_after_operand_separator(true);
    options.set_memory_size_options(MemorySizeOptions::Default);
    formatter
}
