//! The code that linking adds to an object file, and the calls that Linux rewrites in a module.

use program::{Arch, Endian};

/// The room that each stub gets.
pub const SIZE: u64 = 16;

/// Code at `at` that jumps to the address in `slot`. SPARC needs none: its slots are what is called.
pub fn jump_through(arch: Arch, thumb: bool, at: u64, slot: u64) -> Vec<u8> {
    let (distance, slot) = (slot.wrapping_sub(at) as u32, slot as u32);
    let (upper, lower) = (slot.wrapping_add(0x8000) >> 16, slot & 0xffff);
    let words = match arch {
        Arch::X86_64 => return [&[0xff, 0x25], &distance.wrapping_sub(6).to_le_bytes()[..]].concat(),
        Arch::X86 => return [&[0xff, 0x25], &slot.to_le_bytes()[..]].concat(),
        // ldr ip, [pc]; ldr pc, [ip]; the slot
        Arch::Arm if thumb => vec![0xc004_f8df, 0xf000_f8dc, slot],
        Arch::Arm => vec![0xe59f_c000, 0xe59c_f000, slot],
        // ldr x17, slot; br x17
        Arch::AArch64 => vec![0x5800_0011 | (distance >> 2 & 0x7ffff) << 5, 0xd61f_0220],
        // lui t9; lw t9; jr t9; nop
        _ if matches!(arch.without_modes(), Arch::Mips | Arch::Mipsel) => {
            vec![0x3c19_0000 | upper, 0x8f39_0000 | lower, 0x0320_0008, 0]
        }
        // lis r11; lwz r11; mtctr r11; bctr
        Arch::PowerPc => vec![0x3d60_0000 | upper, 0x816b_0000 | lower, 0x7d69_03a6, 0x4e80_0420],
        // auipc t3; load t3; jr t3
        Arch::RiscV32 | Arch::RiscV64 => {
            let load = if arch == Arch::RiscV64 { 0x000e_3e03 } else { 0x000e_2e03 };
            vec![distance.wrapping_add(0x800) & 0xffff_f000 | 0xe17, distance << 20 | load, 0x000e_0067]
        }
        _ => Vec::new(),
    };
    let bytes = if arch.endian() == Endian::Little { u32::to_le_bytes } else { u32::to_be_bytes };
    words.into_iter().flat_map(bytes).collect()
}

/// What the kernel can put in place of a five-byte x86 call or jump to one of its tracing and
/// speculation thunks. Left in, they would hide every return and every indirect call.
pub fn in_place_of(opcode: u8, callee: &str) -> Option<[u8; 5]> {
    const CALL: u8 = 0xe8;
    const JUMP: u8 = 0xe9;
    let registers = "ax cx dx bx sp bp si di 8 9 10 11 12 13 14 15";
    let through = callee.strip_prefix("__x86_indirect_thunk_").and_then(|name| {
        registers.split(' ').position(|register| name.get(1..) == Some(register)).map(|number| number as u8)
    });
    match (opcode, callee, through) {
        (CALL, "__fentry__", _) => Some([0x0f, 0x1f, 0x44, 0, 0]),
        (JUMP, "__x86_return_thunk", _) => Some([0xc3, 0xcc, 0xcc, 0xcc, 0xcc]),
        (CALL | JUMP, _, Some(number)) => {
            let form = if opcode == CALL { 0xd0 } else { 0xe0 } | number & 7;
            Some([0x66, 0x90, if number < 8 { 0x90 } else { 0x41 }, 0xff, form])
        }
        _ => None,
    }
}

/// An ARM or Thumb `blx` as a `bl`, since a stub changes the mode where that is needed.
pub fn without_exchange(instruction: u64, is_thumb: bool) -> u64 {
    match is_thumb {
        true if instruction >> 16 & 0xd000 == 0xc000 => instruction | 0x1000_0000,
        false if instruction >> 25 == 0x7d => instruction & 0xff_ffff | 0xeb00_0000,
        _ => instruction,
    }
}
