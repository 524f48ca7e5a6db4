//! What p-code does not say, read from the instruction's bits: which constants are addresses, which
//! instructions are traps, and which are filler.

use program::processor::Processor;
use program::{Address, Arch, Memory};

use crate::isa::ir::{self, Control, Lifted, OpKind, Operand, Register, Role, bit};

#[derive(Clone, Copy, PartialEq)]
enum Set {
    Arm,
    Thumb,
    AArch64,
    PowerPc,
    RiscV,
    Sparc,
    LoongArch,
    SuperH,
    /// The ordinary set of a MIPS that has no other, and of one that has.
    Mips,
    MipsWithModes,
    Mips16,
    MicroMips,
    Xtensa,
    /// Its p-code and its description say all.
    Other,
}

/// An instruction's first 32 bits, or 16 if that is all of it.
pub struct Word {
    set: Set,
    bits: u32,
    length: u8,
    pointer_size: u8,
    is_trap: bool,
    calls_kernel: bool,
}

/// The instructions that fault on purpose where that depends on the mode, as a mask and a value. LLVM's linker fills
/// gaps with the third.
const TRAPS: &[(Set, u32, u32)] = &[
    (Set::Arm, 0xfff0_00f0, 0xe7f0_00f0),
    (Set::Thumb, 0xffff_ff00, 0xde00),
    (Set::Arm, u32::MAX, 0xd4d4_d4d4),
    // The first, as musl writes it for BE8: in the order of data.
    (Set::Arm, u32::MAX, 0xf000_f0e7),
    (Set::Mips16, 0xffff_f81f, 0xe805),
    (Set::MicroMips, 0xffff_fff0, 0x4680),
];

const JALX: u32 = 0x1d;

/// Those that call the kernel.
const SYSTEM_CALLS: &[(Set, u32, u32)] = &[(Set::Arm, u32::MAX, 0xef00_0000), (Set::Thumb, u32::MAX, 0xdf00)];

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
    matches!((memory.code(helper, 2)?, memory.code(helper + 2, 2)?), (0xb402 | 0xb403, 0x4671))
        .then_some(())?;
    let &(_, _, size, is_signed) =
        CASE_HELPERS.iter().find(|row| memory.code(helper + row.0, 2) == Some(row.1))?;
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
    let arch = memory.image.arch;
    // `nop` in MIPS16 and in microMIPS.
    let is_short_nop = |half| matches!(half, 0x6500 | 0x0c00) || (half == 0 && !address.0.is_multiple_of(4));
    if arch.is_mips() && arch.has_modes() && memory.code(address, 2).is_some_and(is_short_nop) {
        return Some(2);
    }
    if !arch.is_arm() {
        let bytes = memory.rest(address);
        return Processor::of(arch)
            .fillers
            .iter()
            .find(|it| it.starts(bytes, arch.endian()))
            .map(|it| it.size.into());
    }
    let is_aligned = address.0.is_multiple_of(4);
    match (memory.code(address, 2)?, memory.code(address, 4)) {
        (0xf3af, _) if memory.code(address + 2, 2) == Some(0x8000) => Some(4),
        (_, Some(0xe320_f000 | 0xe1a0_0000)) if is_aligned => Some(4),
        (_, Some(0 | 0xd4d4_d4d4)) => Some(4),
        // ARM instructions can start with these bits, but only at a multiple of four.
        (0 | 0xd4d4, _) if !is_aligned => Some(2),
        (0xbf00 | 0x46c0, _) => Some(2),
        _ => None,
    }
}

/// Whether this is one of PowerPC's shared epilogues, which restore registers from below `r11`.
fn is_epilogue(memory: Memory, start: Address) -> bool {
    let mut words = (0..32).map_while(|index| memory.code(start + 4 * index, 4));
    let restores = |word: &u64| matches!(word & 0xfc1f_ff00, 0x800b_ff00 | 0xc80b_ff00);
    words.find(|word| !restores(word)) == Some(0x800b_0004) && words.take(4).any(|word| word == 0x7d61_5b78)
}

/// Whether `addis r2` or `lis r2`, and `addi r2`, come just before an address.
fn sets_table_before(memory: Memory, address: Address) -> bool {
    let opcode = |back: i64| memory.code(address.offset(back), 4).map(|word| word >> 16);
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
        let (arch, bytes) = (memory.image.arch, memory.rest(address));
        let (processor, endian) = (Processor::of(arch), arch.code_endian());
        let set = match arch {
            _ if arch.is_arm() && thumb => Set::Thumb,
            _ if arch.is_arm() => Set::Arm,
            Arch::Mips16 | Arch::Mips16el if thumb => Set::Mips16,
            Arch::MicroMips | Arch::MicroMipsel if thumb => Set::MicroMips,
            _ if arch.has_modes() => Set::MipsWithModes,
            Arch::Mips | Arch::Mipsel => Set::Mips,
            Arch::AArch64 => Set::AArch64,
            Arch::PowerPc | Arch::PowerPc64 | Arch::PowerPc64le => Set::PowerPc,
            Arch::RiscV32 | Arch::RiscV64 => Set::RiscV,
            Arch::Sparc | Arch::Sparc64 => Set::Sparc,
            Arch::LoongArch32 | Arch::LoongArch64 => Set::LoongArch,
            Arch::Sh4 | Arch::Sh4eb => Set::SuperH,
            Arch::Xtensa | Arch::XtensaEb => Set::Xtensa,
            _ => Set::Other,
        };
        let number = |from: usize, to: usize| bytes.get(from..to).map(|it| endian.number(it) as u32);
        let half = number(0, 2).or_else(|| number(0, 1).filter(|_| processor.alignment == 1))?;
        let is_ordinary = !matches!(set, Set::Mips16 | Set::MicroMips);
        let trap = processor.traps.iter().find(|it| is_ordinary && it.starts(bytes, endian));
        let (bits, length) = match set {
            Set::Thumb if half < 0xe800 => (half, 2),
            Set::Thumb => (half << 16 | number(2, 4)?, 4),
            Set::RiscV if half & 3 != 3 => (half, 2),
            Set::SuperH | Set::Mips16 | Set::MicroMips => (half, 2),
            Set::Other | Set::Xtensa => (half, trap.map_or(2, |it| it.size.max(processor.alignment))),
            _ => (number(0, 4)?, 4),
        };
        let is_among =
            |list: &[(Set, u32, u32)]| list.iter().any(|row| row.0 == set && bits & row.1 == row.2);
        let alignment = if matches!(set, Set::Arm | Set::MipsWithModes) { 4 } else { processor.alignment };
        // `jalx` calls code in a set that this processor has not.
        let is_foreign = set == Set::Mips && bits >> 26 == JALX;
        // A word of zeros is illegal on PowerPC. It is meant where a branch passes over just that.
        let is_meant = set == Set::PowerPc
            && bits == 0
            && memory.code(address.offset(-4), 4).is_some_and(|it| it & 0xfc00_ffff == 0x4000_0008);
        (address.0.is_multiple_of(alignment.into()) && !is_foreign).then(|| Self {
            set,
            bits,
            length,
            pointer_size: processor.pointer_size,
            is_trap: trap.is_some() || is_among(TRAPS) || is_meant,
            calls_kernel: processor.kernel_calls.iter().any(|it| is_ordinary && it.starts(bytes, endian))
                || is_among(SYSTEM_CALLS),
        })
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
        if self.is_trap {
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
            // `pcaddi`, `pcalau12i`, `pcaddu12i` and `pcaddu18i`
            Set::LoongArch if self.is(0xf800_0000, 0x1800_0000) && self.field(0, 5) != 0 => {
                let distance = (self.field(5, 20) << 44) as i64 >> 44;
                let value = match self.field(25, 2) {
                    0 => Operand::Relative(within(address.offset(distance << 2))),
                    1 => Operand::Anchor(within(Address(address.0 & !0xfff).offset(distance << 12))),
                    2 => Operand::Anchor(within(address.offset(distance << 12))),
                    _ => Operand::Anchor(within(address.offset(distance << 18))),
                };
                (self.field(0, 5), value)
            }
            // `mova`
            Set::SuperH if self.is(0xff00, 0xc700) => {
                (0, Operand::Relative((aligned + 4 * self.field(0, 8)).0))
            }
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
            _ if self.calls_kernel => out.call_system(memory.image),
            (Set::Thumb, Control::Call(Operand::Relative(callee)))
                if jump_by_table(memory, Address(callee & !1), address + 4, out).is_some() => {}
            // GCC's switch can go through `lr`: `ldr.w INDEX, [lr, INDEX, lsl #2]; add lr, INDEX; bx lr`.
            (Set::Thumb, Control::Return)
                if self.bits == 0x4770
                    && memory.code(address.offset(-6), 2) == Some(0xf85e)
                    && memory.code(address.offset(-2), 2).is_some_and(|it| it & 0xff87 == 0x4486) =>
            {
                out.control = Control::Jump(Operand::Register(14, 4));
            }
            // A `jalr` that links to another register than `ra` does not come back.
            (Set::RiscV, Control::Call(target)) if self.is(0x707f, 0x67) && self.field(7, 5) != 1 => {
                out.control = Control::Jump(target);
            }
            (Set::LoongArch, Control::Call(target))
                if self.is(0xfc00_0000, 0x4c00_0000) && self.field(0, 5) != 1 =>
            {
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
            // `loop`, `loopnez` and `loopgtz`, in either byte order.
            (Set::Xtensa, _) => {
                let is_big = memory.image.arch == Arch::XtensaEb;
                let (opcode, kind) = if is_big {
                    (self.field(8, 8), self.field(0, 4))
                } else {
                    (self.field(0, 8), self.field(12, 4))
                };
                let is_loop = opcode == if is_big { 0x6d } else { 0x76 } && (8..=10).contains(&kind);
                out.loop_end =
                    memory.code(address + 2, 1).filter(|_| is_loop).map(|length| (address + 4 + length).0);
            }
            // `jalx`
            (Set::MipsWithModes, Control::Call(_)) => out.switches_mode = self.bits >> 26 == JALX,
            (Set::Mips16, Control::Call(_)) => out.switches_mode = self.is(0xfc00, 0x1c00),
            (Set::MicroMips, Control::Call(_)) => out.switches_mode = self.is(0xfc00, 0xf000),
            // A `jmpl` that links is a call, unless its delay slot holds `restore`.
            (Set::Sparc, Control::Jump(target))
                if self.is(0xfff8_0000, 0x9fc0_0000)
                    && memory.code(address + 4, 4).is_none_or(|next| next & 0xc1f8_0000 != 0x81e8_0000) =>
            {
                out.control = Control::Call(target);
            }
            // `retl; add %o7, REGISTER, REGISTER` turns an offset from the call into an address.
            (Set::Sparc, Control::Call(Operand::Relative(callee))) => {
                let code = memory.code(Address(callee), 8).unwrap_or(0);
                let register = (code & 31) as Register;
                if code == 0x81c3_e008_8003_c000 | u64::from(register) << 25 | u64::from(register) {
                    let offset = Operand::Register(register, self.pointer_size);
                    out.push(OpKind::Add, self.pointer_size, register, Operand::Anchor(address.0), offset);
                    (out.role, out.writes) = (Role::FetchesAddress(register), out.writes | bit(register));
                }
            }
            // Data is often zeros, and these decode as valid instructions.
            (Set::Arm | Set::Thumb | Set::AArch64 | Set::Mips16, _) if self.bits == 0 => {
                out.role = Role::Unlikely
            }
            _ => {}
        }
    }
}
