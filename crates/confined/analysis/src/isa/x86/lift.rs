//! Lifts one x86 instruction.

use iced_x86::{
    ConditionCode, FlowControl, Instruction, InstructionInfoFactory, InstructionInfoOptions, Mnemonic as M,
    OpAccess, OpKind as Form, Register as R,
};

use super::{RAX, RBP, RSP, ST0};
use crate::isa::ir::{self, Control, FLOAT, Lifted, OpKind, Operand, Reads, Register, Role, SCRATCH, bit};

/// The two sides of the last comparison stand in for the flags.
const LEFT: Register = SCRATCH;
const RIGHT: Register = SCRATCH + 1;
const ADDRESS: Register = SCRATCH + 2;
const SCALED: Register = SCRATCH + 3;
const VALUE: Register = SCRATCH + 4;
const NONE: Operand = Operand::Number(0);

pub fn lift(instruction: &Instruction, info: &mut InstructionInfoFactory, word: u8, out: &mut Lifted) {
    out.length = instruction.len() as u8;
    if matches!(instruction.mnemonic(), M::Nop | M::Endbr64 | M::Endbr32 | M::Vzeroupper) {
        return;
    }
    let mut lifter = Lifter { instruction, word, out };
    let stores = lifter.registers_used(info);
    if instruction.rflags_modified() != 0 {
        lifter.out.push(OpKind::Unknown, word, LEFT, NONE, NONE);
    }
    if lifter.control().is_none() && lifter.data().is_none() {
        lifter.unmodelled(stores);
    }
    let canary = if word == 8 { (R::FS, 0x28) } else { (R::GS, 0x14) };
    if (instruction.segment_prefix(), instruction.memory_displacement64()) == canary {
        out.role = Role::ReadsCanary;
    } else if is_unlikely(instruction) {
        out.role = Role::Unlikely;
    } else {
        out.role = match instruction.mnemonic() {
            M::Fldcw => Role::SetsRounding,
            M::Fist | M::Fistp | M::Frndint => Role::Rounds,
            M::Or
                if matches!(instruction.memory_base(), R::RSP | R::ESP)
                    && instruction.try_immediate(1).is_ok_and(|it| it == 0) =>
            {
                Role::Probes
            }
            _ => out.role,
        };
    }
}

fn is_unlikely(instruction: &Instruction) -> bool {
    let mnemonic = instruction.mnemonic();
    // Two zero bytes decode as this.
    let is_zeros = instruction.code() == iced_x86::Code::Add_rm8_r8
        && instruction.op1_register() == R::AL
        && instruction.len() == 2;
    (instruction.is_privileged() && mnemonic != M::Hlt)
        || is_zeros
        || matches!(
            mnemonic,
            M::Retf | M::Iret | M::Iretd | M::Enter | M::Xlatb | M::Int1 | M::Loope | M::Loopne
        )
        || matches!(
            mnemonic,
            M::Aaa | M::Aad | M::Aam | M::Aas | M::Daa | M::Das | M::Arpl | M::Bound | M::Into
        )
}

pub fn number(register: R) -> Option<Register> {
    const fn from(register: usize, first: R) -> Register {
        (register - first as usize) as Register
    }
    // iced lists the registers of each size in the processor's order, but for the high bytes.
    const NUMBERS: [Option<Register>; 256] = {
        let (mut numbers, mut it) = ([None; 256], R::AL as usize);
        while it <= R::ZMM31 as usize {
            numbers[it] = match it {
                _ if it < R::AH as usize => Some(from(it, R::AL)),
                _ if it < R::AX as usize => Some(from(it, R::AH)),
                _ if it < R::EIP as usize => Some(from(it, R::AX) % 16),
                _ if it < R::XMM0 as usize => None,
                _ if FLOAT + from(it, R::XMM0) % 32 == ST0 => None,
                _ => Some(FLOAT + from(it, R::XMM0) % 32),
            };
            it += 1;
        }
        numbers
    };
    NUMBERS[register as usize]
}

fn is_high_byte(register: R) -> bool {
    matches!(register, R::AH | R::BH | R::CH | R::DH)
}

struct Lifter<'a> {
    instruction: &'a Instruction,
    word: u8,
    out: &'a mut Lifted,
}

impl Lifter<'_> {
    /// Fills in the sets of registers, and says whether the first operand is written.
    fn registers_used(&mut self, factory: &mut InstructionInfoFactory) -> bool {
        let instruction = self.instruction;
        let info = factory.info_options(instruction, InstructionInfoOptions::NO_MEMORY_USAGE);
        let first = instruction.op0_register();
        let is_written = |access| {
            matches!(
                access,
                OpAccess::Write | OpAccess::CondWrite | OpAccess::ReadWrite | OpAccess::ReadCondWrite
            )
        };
        for used in info.used_registers() {
            if used.register().is_st() && used.access() != OpAccess::Write {
                self.out.x87.needs = self.out.x87.needs.max(used.register().number() as u8 + 1);
            }
            let Some(register) = number(used.register()) else { continue };
            if is_written(used.access()) {
                self.out.writes |= bit(register);
            }
            if used.access() != OpAccess::Write && used.access() != OpAccess::NoMemAccess {
                self.out.reads |= Reads::of(register, self.size_read(used.register()));
            }
        }
        self.out.x87.adds = -instruction.fpu_stack_increment_info().increment() as i8;
        if self.out.x87.adds > 0 {
            self.out.writes |= bit(ST0);
        }
        if first.is_xmm() && is_written(info.op0_access()) {
            self.out.float_size = super::vectors::size_written(instruction);
        }
        if let Some(first) = number(first) {
            if self.ignores_old_value() {
                self.out.reads = self.out.reads.only(!bit(first));
            } else if instruction.mnemonic() == M::Push {
                // A push may only save a register, or align the stack.
                self.out.reads = Reads::maybe(bit(first));
            }
        }
        is_written(info.op0_access())
    }

    fn size_read(&self, register: R) -> u8 {
        match self.instruction.mnemonic() {
            _ if register.is_gpr() && is_high_byte(register) => 2,
            M::Lea => register.size().min(self.instruction.op0_register().size()) as u8,
            _ if register.is_gpr() => register.size() as u8,
            _ => super::vectors::size_read(self.instruction),
        }
    }

    /// Whether the first operand's old value is read only in name.
    fn ignores_old_value(&self) -> bool {
        let instruction = self.instruction;
        let with_itself = instruction.op0_register() == instruction.op1_register();
        let immediate = instruction.try_immediate(1).ok().map(|value| value as i32);
        match instruction.mnemonic() {
            M::Sbb | M::Pcmpeqb | M::Pcmpeqw | M::Pcmpeqd => with_itself,
            M::Or => immediate == Some(-1),
            M::And => immediate == Some(0),
            M::Cvtsi2sd | M::Cvtsi2ss | M::Vcvtsi2sd | M::Vcvtsi2ss | M::Movlps | M::Movlpd => true,
            M::Cvtss2sd | M::Cvtsd2ss | M::Sqrtsd | M::Sqrtss | M::Roundsd | M::Roundss | M::Movhlps => {
                !with_itself
            }
            M::Bsf | M::Bsr => !with_itself && instruction.op1_kind() == Form::Register,
            _ => false,
        }
    }

    fn control(&mut self) -> Option<()> {
        let instruction = self.instruction;
        let direct = Operand::Relative(instruction.near_branch_target());
        self.out.control = match instruction.flow_control() {
            FlowControl::UnconditionalBranch | FlowControl::IndirectBranch => Control::Jump(self.target()),
            FlowControl::ConditionalBranch => {
                self.out.condition = Some(self.condition());
                Control::Jump(direct)
            }
            FlowControl::XbeginXabortXend if instruction.mnemonic() == M::Xbegin => {
                self.out.condition = Some(self.unknown());
                Control::Jump(direct)
            }
            // Code that wants its own address calls the next instruction.
            FlowControl::Call
                if instruction.near_branch_target() == instruction.next_ip() && self.word == 4 =>
            {
                let stack = self.out.push(OpKind::Sub, 4, RSP, Operand::Register(RSP, 4), Operand::Number(4));
                self.out.push(OpKind::Store, 4, VALUE, stack, Operand::Anchor(instruction.next_ip()));
                Control::Next
            }
            FlowControl::Call | FlowControl::IndirectCall if instruction.mnemonic() == M::Call => {
                Control::Call(self.target())
            }
            FlowControl::Return => {
                self.out.pops = instruction.try_immediate(0).unwrap_or(0) as u16;
                Control::Return
            }
            FlowControl::Exception => Control::Trap,
            // `int 0x29` is Windows' fast fail.
            _ if instruction.mnemonic() == M::Int && instruction.immediate8() == 0x29 => Control::Trap,
            _ if matches!(instruction.mnemonic(), M::Int3 | M::Hlt) => Control::Trap,
            _ => return None,
        };
        Some(())
    }

    fn unknown(&mut self) -> Operand {
        self.out.push(OpKind::Unknown, self.word, VALUE, NONE, NONE)
    }

    fn target(&mut self) -> Operand {
        match self.instruction.op0_kind() {
            Form::NearBranch32 | Form::NearBranch64 => {
                Operand::Relative(self.instruction.near_branch_target())
            }
            _ => self.read(0).unwrap_or_else(|| self.unknown()),
        }
    }

    /// Signed conditions are treated as unsigned. They matter only for bounding an index, which is
    /// never negative.
    fn condition(&mut self) -> Operand {
        use ConditionCode as C;
        let (left, right) = (Operand::Register(LEFT, 8), Operand::Register(RIGHT, 8));
        let code = self.instruction.condition_code();
        let holds = match code {
            C::e | C::ne => self.out.push(OpKind::Equal, 1, VALUE, left, right),
            C::b | C::ae | C::l | C::ge => self.out.push(OpKind::Less, 1, VALUE, left, right),
            C::a | C::be | C::g | C::le => self.out.push(OpKind::Less, 1, VALUE, right, left),
            _ => return self.unknown(),
        };
        self.out.compares_signed = Some(matches!(code, C::l | C::ge | C::g | C::le));
        if matches!(code, C::ne | C::ae | C::ge | C::be | C::le) {
            return self.out.push(OpKind::Xor, 1, VALUE, holds, Operand::Number(1));
        }
        holds
    }

    fn data(&mut self) -> Option<()> {
        let word = self.word;
        let stack = Operand::Register(RSP, word);
        let step = Operand::Number(self.instruction.stack_pointer_increment() as u64 & ir::mask(word));
        match self.instruction.mnemonic() {
            M::Mov | M::Movzx => {
                let value = self.read(1)?;
                self.write(OpKind::Copy, value, NONE)
            }
            M::Movsx | M::Movsxd => {
                let value = self.read(1)?;
                self.write(OpKind::SignExtend, value, Operand::Number(self.size(1).into()))
            }
            M::Cdqe => {
                self.out.push(OpKind::SignExtend, 8, RAX, Operand::Register(RAX, 4), Operand::Number(4));
                Some(())
            }
            M::Lea => {
                let address = self.address()?;
                self.write(OpKind::Copy, address, NONE)
            }
            M::Xor | M::Sub
                if self.instruction.op0_register() == self.instruction.op1_register()
                    && self.instruction.op0_kind() == Form::Register =>
            {
                self.write(OpKind::Copy, Operand::Number(0), NONE)
            }
            M::Add => self.arithmetic(OpKind::Add, None),
            M::Sub => self.arithmetic(OpKind::Sub, None),
            M::And => self.arithmetic(OpKind::And, None),
            M::Or => self.arithmetic(OpKind::Or, None),
            M::Xor => self.arithmetic(OpKind::Xor, None),
            M::Shl => self.arithmetic(OpKind::ShiftLeft, None),
            M::Shr => self.arithmetic(OpKind::ShiftRight, None),
            M::Inc => self.arithmetic(OpKind::Add, Some(1)),
            M::Dec => self.arithmetic(OpKind::Sub, Some(1)),
            M::Cmp => {
                let sides = (self.read(0)?, self.read(1)?);
                self.compare(sides.0, sides.1);
                Some(())
            }
            M::Push => {
                let value = self.read(0)?;
                let value = self.out.push(OpKind::Copy, word, VALUE, value, NONE);
                self.out.push(OpKind::Add, word, RSP, stack, step);
                self.out.push(OpKind::Store, word, VALUE, stack, value);
                Some(())
            }
            M::Pop => {
                let value = self.out.push(OpKind::Load, word, VALUE, stack, NONE);
                self.out.push(OpKind::Add, word, RSP, stack, step);
                self.write(OpKind::Copy, value, NONE).or(Some(()))
            }
            M::Leave => {
                let frame = Operand::Register(RBP, word);
                self.out.push(OpKind::Add, word, RSP, frame, Operand::Number(word.into()));
                self.out.push(OpKind::Unknown, word, RBP, NONE, NONE);
                Some(())
            }
            _ => None,
        }
    }

    fn compare(&mut self, left: Operand, right: Operand) {
        self.out.push(OpKind::Copy, self.size(0), LEFT, left, NONE);
        self.out.push(OpKind::Copy, self.size(0), RIGHT, right, NONE);
    }

    fn arithmetic(&mut self, kind: OpKind, implied: Option<u64>) -> Option<()> {
        let left = self.read(0)?;
        let right = implied.map(Operand::Number).or_else(|| self.read(1))?;
        if self.instruction.mnemonic() == M::Sub {
            self.compare(left, right);
        }
        self.write(kind, left, right)
    }

    /// Keeps the memory access, for its reference, and forgets every register that is written.
    fn unmodelled(&mut self, stores: bool) {
        let instruction = self.instruction;
        if instruction.op_kinds().any(|form| form == Form::Memory)
            && let Some(address) = self.address()
        {
            let size = instruction.memory_size().size().min(64) as u8;
            if stores && instruction.op0_kind() == Form::Memory {
                let value = self.unknown();
                self.out.push(OpKind::Store, size, VALUE, address, value);
            } else {
                self.out.push(OpKind::Load, size, VALUE, address, NONE);
            }
        }
        for register in ir::registers(self.out.writes).take_while(|register| *register < FLOAT) {
            let size =
                if number(instruction.op0_register()) == Some(register) { self.size(0) } else { self.word };
            self.out.push(OpKind::Unknown, size, register, NONE, NONE);
        }
    }

    fn size(&self, operand: u32) -> u8 {
        match self.instruction.op_kind(operand) {
            Form::Register => self.instruction.op_register(operand).size() as u8,
            Form::Memory => self.instruction.memory_size().size() as u8,
            _ => self.word,
        }
    }

    fn general(&self, register: R) -> Option<Register> {
        number(register).filter(|_| register.is_gpr() && !is_high_byte(register))
    }

    fn read(&mut self, operand: u32) -> Option<Operand> {
        let size = self.size(operand);
        match self.instruction.op_kind(operand) {
            Form::Register => {
                Some(Operand::Register(self.general(self.instruction.op_register(operand))?, size))
            }
            Form::Memory => {
                let address = self.address()?;
                Some(self.out.push(OpKind::Load, size, VALUE, address, NONE))
            }
            _ => {
                Some(Operand::Number(self.instruction.try_immediate(operand).ok()? & ir::mask(self.size(0))))
            }
        }
    }

    /// Puts `a kind b` in the first operand.
    fn write(&mut self, kind: OpKind, a: Operand, b: Operand) -> Option<()> {
        let size = self.size(0);
        if self.instruction.op0_kind() == Form::Register {
            self.out.push(kind, size, self.general(self.instruction.op0_register())?, a, b);
        } else {
            let value = if kind == OpKind::Copy { a } else { self.out.push(kind, size, VALUE, a, b) };
            let address = self.address()?;
            self.out.push(OpKind::Store, size, VALUE, address, value);
        }
        Some(())
    }

    fn address(&mut self) -> Option<Operand> {
        let (instruction, word) = (self.instruction, self.word);
        if matches!(instruction.segment_prefix(), R::FS | R::GS) {
            return None;
        }
        let displacement = instruction.memory_displacement64();
        let mut address = match instruction.memory_base() {
            R::RIP => Operand::Relative(displacement),
            R::None => Operand::Number(displacement),
            base if displacement == 0 => Operand::Register(self.general(base)?, word),
            base => {
                let base = Operand::Register(self.general(base)?, word);
                self.out.push(OpKind::Add, word, ADDRESS, base, Operand::Number(displacement))
            }
        };
        if instruction.memory_index() != R::None {
            let index = Operand::Register(self.general(instruction.memory_index())?, word);
            let scale = Operand::Number(instruction.memory_index_scale().into());
            let scaled = self.out.push(OpKind::Mul, word, SCALED, index, scale);
            address = self.out.push(OpKind::Add, word, ADDRESS, scaled, address);
        }
        Some(address)
    }
}
