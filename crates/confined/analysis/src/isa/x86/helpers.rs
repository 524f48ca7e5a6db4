//! Recognises calls to the compiler's own helpers, which do not follow the calling convention.

use iced_x86::{CodeSize, Decoder, DecoderOptions, Instruction, Mnemonic, OpKind as Form, Register};
use program::plan::Rounding;
use program::{Address, Memory};

use super::{RAX, RSP};
use crate::isa::ir::{Control, Lifted, OpKind, Operand, Reads, Role, bit};

/// Stands for any byte in a pattern.
const ANY: u16 = 0x100;

/// How each helper starts.
const HELPERS: &[(&[u16], Role)] = &[
    // ___chkstk_ms, from GCC and compiler-rt.
    (&[0x51, 0x50, 0x48, 0x3d, 0x00, 0x10, 0x00, 0x00], Role::Helper),
    // __chkstk, from MSVC.
    (&[0x48, 0x83, 0xec, 0x10, 0x4c, 0x89, 0x14, 0x24, 0x4c, 0x89, 0x5c, 0x24, 0x08], Role::Helper),
    // __rust_probestack.
    (&[0x55, 0x48, 0x89, 0xe5, 0x49, 0x89, 0xc3, 0x49, 0x81, 0xfb, 0x00, 0x10], Role::Helper),
    // __security_check_cookie, with and without a `bnd` prefix.
    (&[0x48, 0x3b, 0x0d, ANY, ANY, ANY, ANY, 0x75, ANY, 0x48, 0xc1, 0xc1, 0x10], Role::ChecksCanary),
    (&[0x48, 0x3b, 0x0d, ANY, ANY, ANY, ANY, 0xf2, 0x75, ANY, 0x48, 0xc1, 0xc1, 0x10], Role::ChecksCanary),
    // The same two for 32 bits.
    (&[0x51, 0x50, 0x3d, 0x00, 0x10, 0x00, 0x00], Role::Helper),
    // _alloca_probe, from MSVC.
    (&[0x51, 0x8d, 0x4c, 0x24, 0x04, 0x2b, 0xc8, 0x1b, 0xc0], Role::LowersStack(RAX)),
    (&[0x3b, 0x0d, ANY, ANY, ANY, ANY, 0x75, ANY, 0xc3], Role::ChecksCanary),
    (&[0x3b, 0x0d, ANY, ANY, ANY, ANY, 0x75, ANY, 0xf3, 0xc3], Role::ChecksCanary),
    (&[0x3b, 0x0d, ANY, ANY, ANY, ANY, 0xf2, 0x75, ANY, 0xf2, 0xc3], Role::ChecksCanary),
];

/// How many jumps in a row may lead to a helper. An incremental link puts one before every function.
const MAX_THUNKS: usize = 3;

fn decode(memory: Memory, address: Address) -> Instruction {
    let bits = 8 * u32::from(memory.image.arch.pointer_size());
    Decoder::with_ip(bits, memory.rest(address), address.0, DecoderOptions::NONE).decode()
}

fn behind_jumps(memory: Memory<'_>, mut address: Address) -> &[u8] {
    for _ in 0..MAX_THUNKS {
        match memory.rest(address) {
            [0xe9, a, b, c, d, ..] => {
                address = address.offset(5 + i64::from(i32::from_le_bytes([*a, *b, *c, *d])))
            }
            code => return code,
        }
    }
    &[]
}

fn helper(code: &[u8]) -> Option<Role> {
    let matches = |pattern: &[u16]| {
        pattern.len() <= code.len()
            && pattern.iter().zip(code).all(|(p, byte)| *p == ANY || *p == u16::from(*byte))
    };
    HELPERS.iter().find(|(pattern, _)| matches(pattern)).map(|(_, role)| *role)
}

/// A retpoline calls past a loop of `pause`, and then replaces its return address or drops it.
fn retpoline(memory: Memory, thunk: Address) -> Option<Role> {
    let [0xe8, distance, 0, 0, 0, 0xf3, 0x90, ..] = memory.rest(thunk) else { return None };
    let landing = decode(memory, thunk + 5 + u64::from(*distance));
    let is_on_stack = matches!(landing.memory_base(), Register::RSP | Register::ESP);
    match landing.mnemonic() {
        Mnemonic::Mov if is_on_stack => super::lift::number(landing.op1_register()).map(Role::Dispatches),
        Mnemonic::Lea if is_on_stack => Some(Role::Returns),
        _ => None,
    }
}

fn is_system_call(instruction: &Instruction) -> bool {
    match instruction.mnemonic() {
        Mnemonic::Syscall => instruction.code_size() == CodeSize::Code64,
        Mnemonic::Int => instruction.immediate8() == 0x80 && instruction.code_size() == CodeSize::Code32,
        // glibc calls the kernel's own entry through the thread's data.
        Mnemonic::Call => {
            (instruction.segment_prefix(), instruction.memory_displacement64()) == (Register::GS, 0x10)
        }
        _ => false,
    }
}

/// The mode that an instruction puts in a copy of x87's control word, if it sets one.
pub fn rounding_mode(memory: Memory, address: Address) -> Option<Rounding> {
    let instruction = decode(memory, address);
    let is_high =
        matches!(instruction.op0_register(), Register::AH | Register::BH | Register::CH | Register::DH);
    let sets_bits =
        instruction.mnemonic() == Mnemonic::Or || (instruction.mnemonic() == Mnemonic::Mov && is_high);
    let bits = instruction
        .try_immediate(1)
        .ok()
        .filter(|_| sets_bits && instruction.op0_kind() == Form::Register)?;
    match if is_high { bits << 8 } else { bits } & 0xc00 {
        0x400 => Some(Rounding::Down),
        0x800 => Some(Rounding::Up),
        0xc00 => Some(Rounding::TowardZero),
        _ => None,
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum StringOperation {
    Move,
    Store,
    /// Until it finds the value.
    Scan,
    /// Until it finds a difference.
    Compare,
}

/// With the size of an element. Nothing, if a prefix makes it use other registers or another segment.
pub fn string_operation(memory: Memory, address: Address) -> Option<(StringOperation, u8)> {
    let instruction = decode(memory, address);
    let operation = match (instruction.mnemonic(), instruction.has_repne_prefix()) {
        (Mnemonic::Movsb | Mnemonic::Movsw | Mnemonic::Movsd | Mnemonic::Movsq, false) => {
            StringOperation::Move
        }
        (Mnemonic::Stosb | Mnemonic::Stosw | Mnemonic::Stosd | Mnemonic::Stosq, false) => {
            StringOperation::Store
        }
        (Mnemonic::Scasb, true) => StringOperation::Scan,
        (Mnemonic::Cmpsb, false) => StringOperation::Compare,
        _ => return None,
    };
    let destination =
        if memory.image.arch.pointer_size() == 8 { Form::MemoryESRDI } else { Form::MemoryESEDI };
    let is_plain = instruction.op_kinds().any(|it| it == destination) && !instruction.has_segment_prefix();
    is_plain.then(|| (operation, instruction.memory_size().size() as u8))
}

pub fn recognise(memory: Memory, instruction: &Instruction, lifted: &mut Lifted) {
    let word = memory.image.arch.pointer_size();
    match lifted.control {
        _ if (instruction.has_rep_prefix() || instruction.has_repne_prefix())
            && instruction.is_string_instruction() =>
        {
            lifted.role = Role::Repeats
        }
        _ if matches!(instruction.mnemonic(), Mnemonic::Std | Mnemonic::Popfd | Mnemonic::Popfq)
            && lifted.role == Role::Plain =>
        {
            lifted.role = Role::SetsDirection
        }
        _ if is_system_call(instruction) => lifted.call_system(memory.image),
        Control::Call(Operand::Relative(target)) | Control::Jump(Operand::Relative(target))
            if let Some(role) = retpoline(memory, Address(target)) =>
        {
            let through = |register| Operand::Register(register, word);
            lifted.role = role;
            lifted.control = match (role, lifted.control) {
                (Role::Dispatches(register), Control::Call(_)) => Control::Call(through(register)),
                (Role::Dispatches(register), _) => Control::Jump(through(register)),
                _ => Control::Return,
            };
            if let Role::Dispatches(register) = role {
                lifted.reads |= Reads::of(register, word);
            }
        }
        Control::Jump(Operand::Relative(target))
            if instruction.is_jmp_near()
                && memory.image.platform == program::Platform::Windows
                && helper(behind_jumps(memory, Address(target))) == Some(Role::ChecksCanary) =>
        {
            (lifted.role, lifted.control) = (Role::Returns, Control::Return);
        }
        Control::Call(Operand::Relative(target)) => {
            let code = behind_jumps(memory, Address(target));
            if let Some(role) = helper(code) {
                lifted.role = role;
                if let Role::LowersStack(register) = role {
                    lifted.push(
                        OpKind::Sub,
                        word,
                        RSP,
                        Operand::Register(RSP, word),
                        Operand::Register(register, word),
                    );
                    lifted.reads |= Reads::of(register, word);
                }
            } else if let [0x8b, form, 0x24, 0xc3, ..] = code
                && form & 0xc7 == 0x04
                && instruction.code_size() == CodeSize::Code32
            {
                // `mov REGISTER, [esp]; ret`
                let register = form >> 3;
                lifted.push(
                    OpKind::Copy,
                    4,
                    register,
                    Operand::Anchor(instruction.next_ip()),
                    Operand::Number(0),
                );
                (lifted.role, lifted.writes) =
                    (Role::FetchesAddress(register), lifted.writes | bit(register));
            }
        }
        Control::Call(_) | Control::Jump(_)
            if matches!(instruction.memory_base(), Register::RIP | Register::None) =>
        {
            let slot = Some(Address(instruction.memory_displacement64()));
            if slot == memory.image.call_guards.dispatch {
                lifted.role = Role::Dispatches(RAX);
                lifted.reads |= Reads::of(RAX, 8);
            } else if slot == memory.image.call_guards.check && matches!(lifted.control, Control::Call(_)) {
                lifted.role = Role::Helper;
            }
        }
        _ => {}
    }
}
