//! Recognises calls to the compiler's own helpers, which do not follow the calling convention.

use iced_x86::{CodeSize, Instruction, Register};
use program::{Address, Memory};

use super::RAX;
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
    (&[0x3b, 0x0d, ANY, ANY, ANY, ANY, 0x75, ANY, 0xc3], Role::ChecksCanary),
    (&[0x3b, 0x0d, ANY, ANY, ANY, ANY, 0x75, ANY, 0xf3, 0xc3], Role::ChecksCanary),
    (&[0x3b, 0x0d, ANY, ANY, ANY, ANY, 0xf2, 0x75, ANY, 0xf2, 0xc3], Role::ChecksCanary),
];

pub fn recognise(memory: Memory, instruction: &Instruction, lifted: &mut Lifted) {
    match lifted.control {
        Control::Call(Operand::Relative(target)) => {
            let code = memory.rest(Address(target));
            let matches = |pattern: &[u16]| {
                pattern.len() <= code.len()
                    && pattern.iter().zip(code).all(|(p, byte)| *p == ANY || *p == u16::from(*byte))
            };
            if let Some((_, role)) = HELPERS.iter().find(|(pattern, _)| matches(pattern)) {
                lifted.role = *role;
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
