//! What p-code does not say, read from the instruction's bits: which constants are addresses, which
//! instructions are traps, and which are filler.

use program::{Address, Arch, Memory};

use crate::isa::ir::{self, Control, Lifted, OpKind, Operand, Register, Role, bit};

#[derive(Clone, Copy, PartialEq)]
enum Set {
    Arm,
    Thumb,
    AArch64,
    Mips,
    PowerPc,
    RiscV,
    Sparc,
}

/// An instruction's first 32 bits, or 16 if that is all of it.
pub struct Word {
    set: Set,
    bits: u32,
    length: u8,
    pointer_size: u8,
}

/// Instructions that fault on purpose, as a mask and a value.
const TRAPS: &[(Set, u32, u32)] = &[
    (Set::Arm, 0xfff0_00f0, 0xe7f0_00f0),
    (Set::Thumb, 0xffff_ff00, 0xde00),
    // What LLVM's linker fills gaps with.
    (Set::Arm, u32::MAX, 0xd4d4_d4d4),
    (Set::Mips, u32::MAX, 0xefef_efef),
    (Set::Mips, u32::MAX, 0x0417_0001),
    (Set::AArch64, 0xffe0_001f, 0xd420_0000),
    (Set::Mips, 0xfc00_003f, 0x0000_000d),
    (Set::PowerPc, u32::MAX, 0x7fe0_0008),
    (Set::RiscV, u32::MAX, 0x9002),
    (Set::RiscV, u32::MAX, 0x0010_0073),
    (Set::RiscV, u32::MAX, 0xc000_1073),
    (Set::RiscV, u32::MAX, 0),
    (Set::Sparc, u32::MAX, 0x91d0_2005),
    (Set::Sparc, 0xc1c0_0000, 0),
];

/// Those that call the kernel.
const SYSTEM_CALLS: &[(Set, u32, u32)] = &[
    (Set::Arm, 0xffff_ffff, 0xef00_0000),
    (Set::Thumb, 0xffff_ffff, 0xdf00),
    (Set::AArch64, 0xffe0_001f, 0xd400_0001),
    (Set::Mips, 0xfc00_003f, 0x0000_000c),
    (Set::PowerPc, u32::MAX, 0x4400_0002),
    (Set::RiscV, u32::MAX, 0x73),
    (Set::Sparc, u32::MAX, 0x91d0_2010),
    (Set::Sparc, u32::MAX, 0x91d0_206d),
];

/// GCC's helpers for a switch in Thumb-1 code add an entry of the table after the call to their return address. Each
/// row has the place of one instruction that tells a helper apart, that instruction, and the entries' size and sign.
const CASE_HELPERS: &[(u64, u64, u8, bool)] = &[
    (8, 0x5c09, 1, false),
    (8, 0x5609, 1, true),
    (10, 0x5a09, 2, false),
    (10, 0x5e09, 2, true),
    (12, 0x5808, 4, true),
];

/// Lifts a call to one of those as the jump that it is.
fn jump_by_table(memory: Memory, helper: Address, back: Address, out: &mut Lifted) -> Option<()> {
    // It starts by saving registers, and with `mov r1, lr`.
    matches!(memory.number(helper, 4)?, 0x4671_b402 | 0x4671_b403).then_some(())?;
    let &(_, _, size, is_signed) =
        CASE_HELPERS.iter().find(|row| memory.number(helper + row.0, 2) == Some(row.1))?;
    let (table, unit) = if size == 4 { (back.0.next_multiple_of(4), 1) } else { (back.0, 2) };
    let (passing, none) = (ir::SCRATCH + 1, Operand::Number(0));
    out.ops.clear();
    let mut value = out.push(OpKind::Mul, 4, passing, Operand::Register(0, 4), Operand::Number(size.into()));
    value = out.push(OpKind::Add, 4, passing, value, Operand::Anchor(table));
    value = out.push(OpKind::Load, size, passing, value, none);
    if is_signed {
        value = out.push(OpKind::SignExtend, 4, passing, value, Operand::Number(size.into()));
    }
    value = out.push(OpKind::Mul, 4, passing, value, Operand::Number(unit));
    out.control = Control::Jump(out.push(OpKind::Add, 4, passing, value, Operand::Anchor(table)));
    out.reads = ir::Reads::of(0, 4);
    Some(())
}

/// How many bytes of filler are at `address`. On ARM that of either mode counts.
pub fn filler(memory: Memory, address: Address) -> Option<u64> {
    let (half, whole) = (memory.number(address, 2)?, memory.number(address, 4));
    let is_aligned = address.0.is_multiple_of(4);
    match (memory.image.arch, half, whole) {
        (Arch::Arm, _, Some(0xe320_f000 | 0xe1a0_0000)) if is_aligned => Some(4),
        (Arch::Arm, _, Some(0 | 0x8000_f3af | 0xd4d4_d4d4)) => Some(4),
        // ARM instructions can start with these bits, but only at a multiple of four.
        (Arch::Arm, 0 | 0xd4d4, _) if !is_aligned => Some(2),
        (Arch::Arm, 0xbf00 | 0x46c0, _) => Some(2),
        (Arch::RiscV32 | Arch::RiscV64, 0 | 1, _) => Some(2),
        (Arch::RiscV32 | Arch::RiscV64, _, Some(0x13))
        | (Arch::AArch64, _, Some(0xd503_201f))
        | (
            Arch::PowerPc | Arch::PowerPc64 | Arch::PowerPc64le,
            _,
            Some(0x6000_0000 | 0x6042_0000 | 0x7fe0_0008),
        )
        | (Arch::Mips | Arch::Mipsel | Arch::Mips64 | Arch::Mips64el, _, Some(0xefef_efef | 0x0417_0001))
        | (Arch::Sparc | Arch::Sparc64, _, Some(0x0100_0000))
        | (_, _, Some(0)) => Some(4),
        _ => None,
    }
}

/// Whether this is one of PowerPC's shared epilogues, which restore registers from below `r11`.
fn is_epilogue(memory: Memory, start: Address) -> bool {
    let mut words = (0..32).map_while(|index| memory.number(start + 4 * index, 4));
    let restores = |word: &u64| matches!(word & 0xfc1f_ff00, 0x800b_ff00 | 0xc80b_ff00);
    words.find(|word| !restores(word)) == Some(0x800b_0004) && words.take(4).any(|word| word == 0x7d61_5b78)
}

/// Whether `addis r2` or `lis r2`, and `addi r2`, come just before an address.
fn sets_table_before(memory: Memory, address: Address) -> bool {
    let opcode = |back: i64| memory.number(address.offset(back), 4).map(|word| word >> 16);
    memory.image.arch.is_powerpc64()
        && address.0 >= 8
        && matches!((opcode(-8), opcode(-4)), (Some(0x3c4c | 0x3c40), Some(0x3842)))
}

/// Such an epilogue is entered at each register that it restores.
pub fn chained_entries(memory: Memory, first: Address) -> Vec<Address> {
    let later = (1..32).map(|index| first + 4 * index);
    later.take_while(|at| memory.image.arch == Arch::PowerPc && is_epilogue(memory, *at)).collect()
}

impl Word {
    pub fn at(memory: Memory, address: Address, thumb: bool) -> Option<Self> {
        let set = match memory.image.arch {
            Arch::Arm if thumb => Set::Thumb,
            Arch::Arm => Set::Arm,
            Arch::Mips | Arch::Mipsel | Arch::Mips64 | Arch::Mips64el => Set::Mips,
            Arch::PowerPc | Arch::PowerPc64 | Arch::PowerPc64le => Set::PowerPc,
            Arch::RiscV32 | Arch::RiscV64 => Set::RiscV,
            Arch::Sparc | Arch::Sparc64 => Set::Sparc,
            Arch::AArch64 | Arch::X86 | Arch::X86_64 | Arch::Cil | Arch::Dalvik | Arch::Jvm => Set::AArch64,
        };
        let half = memory.number(address, 2)?;
        let (bits, length) = match set {
            Set::Thumb if half < 0xe800 => (half, 2),
            Set::Thumb => (half << 16 | memory.number(address + 2, 2)?, 4),
            Set::RiscV if half & 3 != 3 => (half, 2),
            _ => (memory.number(address, 4)?, 4),
        };
        let alignment = if matches!(set, Set::Thumb | Set::RiscV) { 2 } else { 4 };
        let pointer_size = memory.image.arch.pointer_size();
        address.0.is_multiple_of(alignment).then_some(Self { set, bits: bits as u32, length, pointer_size })
    }

    fn is(&self, mask: u32, value: u32) -> bool {
        self.bits & mask == value
    }

    fn field(&self, low: u32, width: u32) -> u64 {
        u64::from(self.bits >> low & ((1 << width) - 1))
    }

    /// Lifts the instruction if it is one whose meaning SLEIGH would hide, and says whether it was.
    pub fn lift(&self, address: Address, out: &mut Lifted) -> bool {
        out.length = self.length;
        if TRAPS.iter().any(|&(set, mask, value)| set == self.set && self.is(mask, value)) {
            out.control = Control::Trap;
        } else if self.set == Set::Thumb && self.bits == 0x4778 {
            // `bx pc` goes on in ARM mode.
            (out.control, out.switches_mode) = (Control::Jump(Operand::Relative((address + 4).0 & !3)), true);
        } else if let Some((register, value)) = self.address_formed(address) {
            out.push(OpKind::Copy, self.pointer_size, register, value, Operand::Number(0));
            out.writes = bit(register);
        } else {
            return false;
        }
        true
    }

    /// The register and the value, for an instruction that makes an address from its own.
    fn address_formed(&self, address: Address) -> Option<(Register, Operand)> {
        let within = |value: Address| value.0 & ir::mask(self.pointer_size);
        let aligned = Address((address + 4).0 & !3);
        let (register, value) = match self.set {
            Set::AArch64 if self.is(0x1f00_0000, 0x1000_0000) && self.field(0, 5) != 31 => {
                let distance = ((self.field(5, 19) << 2 | self.field(29, 2)) << 43) as i64 >> 43;
                let page = Operand::Anchor(Address(address.0 & !0xfff).offset(distance << 12).0);
                (
                    self.field(0, 5),
                    if self.field(31, 1) == 1 { page } else { Operand::Relative(address.offset(distance).0) },
                )
            }
            Set::RiscV if self.is(0x7f, 0x17) && self.field(7, 5) != 0 => (
                self.field(7, 5),
                Operand::Anchor(within(address.offset(i64::from((self.bits & 0xffff_f000) as i32)))),
            ),
            Set::Thumb if self.is(0xffff_f800, 0xa000) => {
                (self.field(8, 3), Operand::Relative((aligned + 4 * self.field(0, 8)).0))
            }
            Set::Thumb if self.is(0xfbff_8000, 0xf20f_0000) || self.is(0xfbff_8000, 0xf2af_0000) => {
                let distance = (self.field(26, 1) << 11 | self.field(12, 3) << 8 | self.field(0, 8)) as i64;
                (
                    self.field(8, 4),
                    Operand::Relative(
                        aligned.offset(if self.field(23, 1) == 1 { -distance } else { distance }).0,
                    ),
                )
            }
            _ => return None,
        };
        Some((register as Register, value))
    }

    /// Corrects what was made of SLEIGH's p-code.
    pub fn correct(&self, memory: Memory, address: Address, out: &mut Lifted) {
        match (self.set, out.control) {
            _ if SYSTEM_CALLS.iter().any(|&(set, mask, value)| set == self.set && self.is(mask, value)) => {
                out.call_system(memory.image);
            }
            (Set::Thumb, Control::Call(Operand::Relative(callee)))
                if jump_by_table(memory, Address(callee & !1), address + 4, out).is_some() => {}
            // GCC's switch can go through `lr`: `ldr.w INDEX, [lr, INDEX, lsl #2]; add lr, INDEX; bx lr`.
            (Set::Thumb, Control::Return)
                if self.bits == 0x4770
                    && memory.number(address.offset(-6), 2) == Some(0xf85e)
                    && memory.number(address.offset(-2), 2).is_some_and(|it| it & 0xff87 == 0x4486) =>
            {
                out.control = Control::Jump(Operand::Register(14, 4));
            }
            // A `jalr` that links to another register than `ra` does not come back.
            (Set::RiscV, Control::Call(target)) if self.is(0x707f, 0x67) && self.field(7, 5) != 1 => {
                out.control = Control::Jump(target);
            }
            (Set::PowerPc, Control::Jump(Operand::Relative(target)))
                if out.condition.is_none() && is_epilogue(memory, Address(target)) =>
            {
                out.push(
                    OpKind::Copy,
                    self.pointer_size,
                    1,
                    Operand::Register(11, self.pointer_size),
                    Operand::Number(0),
                );
                (out.control, out.writes) = (Control::Return, bit(1));
            }
            // Within one file, callers skip the two instructions that set up `r2`.
            (Set::PowerPc, Control::Call(Operand::Relative(to)))
                if sets_table_before(memory, Address(to)) =>
            {
                out.control = Control::Call(Operand::Relative(to - 8));
            }
            (Set::PowerPc, Control::Jump(Operand::Relative(to)))
                if sets_table_before(memory, Address(to)) =>
            {
                out.control = Control::Jump(Operand::Relative(to - 8));
            }
            // `blx`
            (Set::Thumb, Control::Call(_)) => out.switches_mode = self.is(0xf800_d000, 0xf000_c000),
            (Set::Arm, Control::Call(_)) => out.switches_mode = self.is(0xfe00_0000, 0xfa00_0000),
            // A `jmpl` that links is a call, unless its delay slot holds `restore`.
            (Set::Sparc, Control::Jump(target))
                if self.is(0xfff8_0000, 0x9fc0_0000)
                    && memory.number(address + 4, 4).is_none_or(|next| next & 0xc1f8_0000 != 0x81e8_0000) =>
            {
                out.control = Control::Call(target);
            }
            // `retl; add %o7, REGISTER, REGISTER` turns an offset from the call into an address.
            (Set::Sparc, Control::Call(Operand::Relative(callee))) => {
                let code = memory.number(Address(callee), 8).unwrap_or(0);
                let register = (code & 31) as Register;
                if code == 0x81c3_e008_8003_c000 | u64::from(register) << 25 | u64::from(register) {
                    let offset = Operand::Register(register, self.pointer_size);
                    out.push(OpKind::Add, self.pointer_size, register, Operand::Anchor(address.0), offset);
                    (out.role, out.writes) = (Role::FetchesAddress(register), out.writes | bit(register));
                }
            }
            // Data is often zeros, and these decode as valid instructions.
            (Set::Arm | Set::Thumb | Set::AArch64, _) if self.bits == 0 => out.role = Role::Unlikely,
            _ => {}
        }
    }
}
