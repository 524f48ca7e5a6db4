//! Finds the arguments of a call in a convention that passes them in registers first.
//!
//! A register that is set and never read again is an argument for certain, and so are all before it. The next ones may
//! be arguments that the function has also used itself, or just what is left of other work. They are passed too, for as
//! long as they hold a value: an argument too many changes nothing, and one too few does.

use program::plan::{Call, Callee as Known};
use program::{Address, Arch, Platform, Prototype, Slot, Storage, Warning};

use super::held::Held;
use super::{Finder, register_slots, registers_of};
use crate::flow::{Kind, Step};
use crate::isa::ir::{Control, Lifted, Op, OpKind, Operand, Reads, Register, bit};
use crate::signature::floats;

impl Finder<'_, '_> {
    /// The register that holds nothing but where the call goes.
    fn target_register(&mut self, step: &Step) -> u64 {
        let mut lifted = Lifted::default();
        let arch = self.world.memory.image.arch;
        match arch {
            _ if step.direct => 0,
            Arch::X86 | Arch::X86_64 if self.world.decoder.lift(step.address, &mut lifted) => {
                match lifted.control {
                    Control::Call(Operand::Register(number, _))
                    | Control::Jump(Operand::Register(number, _)) => bit(number),
                    _ => 0,
                }
            }
            Arch::Arm
            | Arch::ArmEb
            | Arch::ArmBe8
            | Arch::Mips16
            | Arch::Mips16el
            | Arch::Msp430
            | Arch::Bpf
            | Arch::AArch64
            | Arch::RiscV32
            | Arch::RiscV64
            | Arch::LoongArch32
            | Arch::LoongArch64 => step.reads.any,
            _ => 0,
        }
    }

    /// The registers that only carry an argument to its place, in code that is not optimised. That would load a value
    /// twice to pass it twice.
    fn carriers(&mut self, call: usize) -> u64 {
        let (mut carriers, mut written, mut lifted) = (0, 0, Lifted::default());
        let arguments = self.world.abi.argument_registers();
        let run = self.body.steps[..call].iter().rev().take_while(|it| it.kind == Kind::Plain);
        for step in run.take(if self.plan.frame.is_unoptimised { 8 } else { 0 }) {
            if step.writes & arguments & !written != 0
                && self.world.decoder.lift(step.address, &mut lifted)
                && let [Op { kind: OpKind::Copy, a: Operand::Register(source, _), .. }] = lifted.ops[..]
            {
                carriers |= bit(source) & !(written | step.writes);
            }
            written |= step.writes;
        }
        carriers
    }

    /// On 32-bit MIPS, the floats that a call starts with use up general registers. These are the arguments of an
    /// unknown callee for which the caller has set such a float, and none of those registers.
    fn after_floats(&self, held: Held, call: &Call) -> Option<Vec<Slot>> {
        let (abi, is_set) = (self.world.abi, |it: &&Register| held.unread & held.defined & bit(**it) != 0);
        let is_unknown =
            self.world.memory.image.arch.is_mips32() && call.callee.prototype == Prototype::Unknown;
        let floats = abi.float_arguments.iter().take_while(is_set).count();
        let (taken, free) = abi.integer_arguments.split_at_checked(2 * floats)?;
        (is_unknown && floats > 0 && !taken.iter().any(|it| is_set(&it))).then(|| {
            let registers = abi.float_arguments[..floats].iter().chain(free.iter().take_while(is_set));
            registers.map(|it| self.slot(held, *it)).collect()
        })
    }

    pub(super) fn open_call(&mut self, index: usize, held: Held) -> Option<Call> {
        let (step, abi, image) = (&self.body.steps[index], self.world.abi, self.world.memory.image);
        let mut callee = self.callee(step)?.cloned().unwrap_or(Known::unknown(Address(u64::MAX)));
        callee.returns &= step.falls || matches!(step.kind, Kind::TailCall(_));
        let structure = callee.prototype.structure();
        let mut call = Call {
            site: step.address,
            callee,
            more: Vec::new(),
            is_complete: false,
            structure,
            intrinsic: None,
        };
        if structure.is_some() {
            return Some(self.with_rest_of_structure(index, call));
        }
        if abi.registers_are_optional
            || (image.arch == Arch::M68k && call.callee.prototype != Prototype::Unknown)
        {
            return self.on_x86(index, held, call);
        }
        if (image.arch, image.platform) == (Arch::AArch64, Platform::Apple)
            && call.callee.prototype != Prototype::Unknown
        {
            call.more = self.stored_arguments(index);
            call.is_complete = true;
            let has_format = matches!(call.callee.prototype, Prototype::Declared { format: Some(_), .. });
            return (!(call.more.is_empty() || has_format && step.formatted.is_some())).then_some(call);
        }
        if let Some(more) = self.after_floats(held, &call) {
            return Some(Call { more, is_complete: self.stored_arguments(index).is_empty(), ..call });
        }
        let named = register_slots(self.world, &call.callee.prototype);
        let is_declared = matches!(call.callee.prototype, Prototype::Declared { .. });
        let (taken, target) = (registers_of(self.world.abi, &named), self.target_register(step));
        let carriers = self.carriers(index);
        // In a positional convention, a float takes the place of an integer.
        let at = |(position, integer): (usize, &Register)| match abi
            .float_arguments
            .get(position)
            .filter(|_| abi.positional)
        {
            Some(float)
                if taken & bit(*float) != 0 || held.unread & (bit(*float) | bit(*integer)) == bit(*float) =>
            {
                *float
            }
            _ => *integer,
        };
        let registers = Vec::from_iter(abi.integer_arguments.iter().enumerate().map(at));
        let first = registers.iter().rposition(|it| taken & bit(*it) != 0).map_or(0, |last| last + 1);
        let certain = registers
            .iter()
            .rposition(|it| held.unread & held.defined & bit(*it) != 0)
            .map_or(0, |last| last + 1);
        let counted =
            step.formatted.map(|it| usize::from(it.integers)).filter(|count| *count >= first && first > 0);
        // Text that asks for fewer than are given is no format, or not one of `printf`'s kind.
        let counted = counted.filter(|count| *count >= certain || is_declared);
        let is_passed = |(position, register): &(usize, &Register)| {
            let is_needed = *position < certain.max(counted.unwrap_or(0));
            let is_defined = held.defined & bit(**register) != 0;
            // On 32-bit processors, an argument of eight bytes can leave a register unused.
            let is_gap = abi.word == 4 && position % 2 == 1 && position + 1 < certain;
            let is_own = self.is_open && held.intact & bit(**register) != 0;
            if is_needed {
                is_defined || is_own || is_gap
            } else {
                is_defined && counted.is_none() && (target | carriers) & bit(**register) == 0
            }
        };
        let count = registers.iter().enumerate().skip(first).take_while(is_passed).count();
        // The core finds those that the callee's format asks for, with their types.
        if counted.is_some() && matches!(call.callee.prototype, Prototype::Declared { format: Some(_), .. }) {
            return None;
        }
        call.more.extend(registers[first..][..count].iter().map(|it| self.slot(held, *it)));
        let told = crate::signature::counted_floats(self.world, &self.body.steps[..=index]).map(|it| it.any);
        let is_unknown = call.callee.prototype == Prototype::Unknown;
        let passed_on = if is_unknown { registers_of(abi, &self.own) & held.intact } else { 0 };
        let finds_floats = is_unknown && abi.shows_float_sizes && !abi.positional;
        if finds_floats {
            call.more.extend(self.float_arguments(held, told.unwrap_or(0), carriers));
        } else {
            let floats = abi.float_arguments.iter().filter(|it| taken & bit(**it) == 0 && !abi.positional);
            let floats = floats.take_while(|it| (told.unwrap_or(0) | passed_on) & bit(**it) != 0);
            call.more.extend(floats.map(|it| self.slot(held, *it)));
        }

        // The core would also take a spilled value or a leftover for an argument. It is needed only for floats whose
        // sizes are not known here, and for what is on the stack.
        let floats = abi.float_arguments.iter().map(|it| bit(*it)).sum::<u64>()
            & held.defined
            & !(taken | registers_of(abi, &call.more));
        let is_told = (told.is_some() || image.arch.is_arm()) && call.callee.prototype != Prototype::Unknown;
        let (has_room, stored) = (first + count < registers.len(), self.stored_arguments(index));
        call.is_complete = (has_room || counted == Some(registers.len()))
            && (floats == 0 || is_told || finds_floats || abi.positional)
            // While registers are free, only something of several words goes on the stack. One word aligns it.
            && (stored.is_empty() || (has_room && stored.len() == 1 && floats.count_ones() < 8 && abi.float_count.is_some()));
        // Few functions have both named parameters on the stack and unnamed ones.
        let named_words = match &call.callee.prototype {
            Prototype::Declared { parameters, .. } if abi.word == 4 && named.iter().all(|it| !it.float) => {
                usize::from(abi.stack_bytes(parameters.iter().map(|it| &it.ty)) / 4)
                    .saturating_sub(named.len())
            }
            _ => named.iter().filter(|it| matches!(it.storage, Storage::Stack(_))).count(),
        };
        call.is_complete |=
            named_words >= stored.len().max(1) && matches!(call.callee.prototype, Prototype::Inferred { .. });
        // The core may yet find the format, which settles all.
        call.is_complete &= !matches!(call.callee.prototype, Prototype::Declared { format: Some(_), .. });
        let run = self.body.steps[..index].iter().rev().take_while(|it| it.kind == Kind::Plain);
        // Code that is not optimised keeps even the parameters that it never uses.
        let starts_with_spill = self.body.frame.spills.iter().any(|it| Some(it.1) == step.depth);
        let stores_x87 = run.clone().any(|it| it.stores && it.x87.needs > 0);
        let mut recent = run.take(8).filter(|it| it.stores);
        let is_on_stack = ((stored.len() > 2 || first + count + 1 == registers.len()) && !starts_with_spill)
            || recent.any(|it| it.writes & bit(abi.stack_pointer) != 0 || it.extent.1 >= 10);
        if has_room && stored.len() > named_words + 1 && abi.float_count.is_some() && is_on_stack {
            if let (&[low, _], true) = (&stored[..], is_declared || stores_x87) {
                call.more.push(Slot { size: 10, float: true, ..low });
            } else if is_declared {
                let message = "this call's last arguments are the words of a structure or a `long double`";
                self.warnings.push(Warning::at(step.address, message));
                call.more.extend(&stored[named_words..]);
            } else {
                call.more.extend(&stored[named_words..]);
                call.structure = Some(stored[0].storage);
            }
            call.is_complete = true;
        } else if !has_room && step.depth.is_none() && abi.float_count.is_some() {
            // After `alloca`, the core takes what is pushed for a part of that memory.
            let words = self.released_after(index) / i32::from(abi.word);
            call.more.extend(self.stack_slots(named_words as i32, words));
            call.is_complete = words > 0;
        } else if finds_floats && call.more.iter().any(|it| it.float) {
            // The core would look for further arguments in floating-point registers first.
            let skips_last = abi.word == 4 && first + count + 1 == registers.len() && stored.len() > 1;
            let is_full =
                !has_room || skips_last || abi.free_float(registers_of(abi, &call.more), 8).is_none();
            call.more.extend(stored.iter().filter(|_| is_full).enumerate().filter_map(|(index, it)| {
                match index {
                    0 if skips_last => Some(Slot { size: 8, ..*it }),
                    1 if skips_last && stored[0].size == 4 => None,
                    _ => Some(Slot { float: has_room && !skips_last, ..*it }),
                }
            }));
            call.is_complete = true;
        } else if is_unknown && !has_room && abi.word == 8 && !abi.positional {
            call.more.extend(stored);
        } else if abi.word == 4 && named_words == 0 && call.more.iter().all(|it| !it.float) {
            // The core stops looking at a word or a register that such an argument has left unused.
            match (registers.len() - first - count, &stored[..]) {
                (0, _) => {
                    call.is_complete |= stored.iter().any(|it| it.size == 8);
                    call.more.extend(stored);
                }
                (1, [low, high, rest @ ..]) if high.size == 4 => {
                    call.more.extend([Slot { size: 8, ..*low }].iter().chain(rest));
                    call.is_complete = true;
                }
                _ => {}
            }
        }

        let is_result_address = |it: &Register| {
            (held.unread | if taken == 0 { passed_on } else { 0 })
                & held.defined
                & !(taken | target)
                & bit(*it)
                != 0
        };
        if let Some(register) = abi.result_pointer.filter(is_result_address).filter(|_| !is_declared) {
            call.more.push(Slot { storage: Storage::Register(register), size: abi.word, float: false });
            call.callee.result_address = Some(Storage::Register(register));
        }

        if is_unknown && matches!(step.kind, Kind::TailCall(_)) {
            self.pass_own_stack(index, has_room, &mut call);
        }

        let next = registers.get(first + count).map_or(0, |it| bit(*it));
        if self.is_open
            && counted.is_none()
            && !is_declared
            && next & held.intact & !target != 0
            && certain < first + count + usize::from(count == 0)
        {
            self.doubt(step);
        }
        Some(call)
    }

    /// All up to the last that is set and never read, and then the next for as long as each holds a value.
    fn float_arguments(&self, held: Held, told: u64, carriers: u64) -> Vec<Slot> {
        let (abi, registers) = (self.world.abi, self.world.abi.float_arguments);
        let is_certain = |it: &Register| (held.unread | told) & held.defined & bit(*it) != 0;
        let certain = registers.iter().rposition(is_certain).map_or(0, |last| last + 1);
        let is_passed = |(position, it): &(usize, &Register)| {
            *position < certain || held.defined & held.scalar & !carriers & bit(**it) != 0
        };
        let taken = registers.iter().enumerate().take_while(is_passed).map(|it| bit(*it.1)).sum::<u64>();
        let wide = if abi.pairs_floats { held.doubles & held.defined } else { !held.narrow };
        let taken = taken & if abi.pairs_floats { held.defined } else { u64::MAX };
        floats::parameters(abi, taken, Reads { any: taken, word: taken, wide, maybe: 0 })
    }
}
