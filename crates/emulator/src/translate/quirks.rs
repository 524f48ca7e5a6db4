//! What p-code leaves out or gets wrong. Each mend was found by comparing with real processors or qemu.

use ghidra::lifter::{Exact, Space, Step, Varnode};
use program::Arch;
use program::emulation::Stop;

use super::builder::{Builder, Built};
use crate::operation::{Code, Operation, pcode};
use crate::slots::{Slot, Slots, ZERO};

/// Operations that SLEIGH only names, and that change nothing for one thread. These are parts of their names.
const IDLE: &[&str] = &[
    "lock",
    "setisamode",
    "barrier",
    "hint",
    "prefetch",
    "preload",
    "sync",
    "fence",
    "yield",
    "datacacheblocktouch",
    "enforceinorder",
    "clearexclusive",
    "markexclusive",
    "ptrauth",
    "bti",
];
/// Those that ask whether an exclusive store may go ahead, with the answer that says so.
const EXCLUSIVE: &[(&str, u64)] =
    &[("hasexclusiveaccess", 1), ("exclusivemonitorpass", 1), ("exclusivemonitorsstatus", 0)];
const SYSTEM_CALLS: &[&str] =
    &["syscall", "sysenter", "swi", "software_interrupt", "callsupervisor", "ecall", "sw_trap"];
const TRAPS: &[&str] = &["trap", "break", "invalidinstruction", "undefined", "software_udf", "software_bkpt"];

/// Rounding modes, as `ROUND_BY_MODE` takes them.
const NEAREST: u64 = 0;
const AWAY: u64 = 4;

pub fn mend(arch: Arch, instruction: &mut Exact, _: &Slots) {
    if matches!(arch, Arch::Sparc | Arch::Sparc64) {
        // `save` and `restore` copy each register of the window, and one of them wrongly. One operation does all.
        let mut seen = [false; 2];
        for step in instruction.operations.iter_mut().filter(|it| {
            [pcode::LOAD, pcode::STORE].contains(&it.code) && it.inputs[0].space == Space::Register
        }) {
            let is_save = step.code == pcode::STORE;
            let name = if std::mem::replace(&mut seen[usize::from(is_save)], true) {
                "hint"
            } else if is_save {
                "save"
            } else {
                "restore"
            };
            (step.code, step.name, step.output.size) = (pcode::CALLOTHER, name.into(), 0);
        }
    }
}

impl Builder<'_> {
    fn mnemonic(&self) -> &str {
        self.text.split(' ').next().unwrap_or_default()
    }

    /// Whether a product that is added to something is rounded only once. P-code always rounds it twice.
    pub fn fuses(&self) -> bool {
        match self.arch {
            Arch::Arm => self.mnemonic().starts_with("vf"),
            Arch::X86 | Arch::X86_64 => self.mnemonic().starts_with("VF"),
            arch => !arch.is_mips(),
        }
    }

    /// P-code has one conversion to an integer for both signs, and one way to round.
    pub fn rounding(&mut self, code: u8, (value, value_size): (&[Slot], u32), size: u32) -> Built<Vec<Slot>> {
        let (mnemonic, is_x86) = (self.mnemonic().to_owned(), matches!(self.arch, Arch::X86 | Arch::X86_64));
        if code == pcode::TRUNC {
            let is_unsigned = match self.arch {
                Arch::AArch64 => mnemonic.ends_with('u'),
                _ => [".u32.", ".u16.", ".wu.", ".lu.", "fctiwu", "fctidu"]
                    .iter()
                    .any(|it| mnemonic.contains(it)),
            };
            let code = if is_x86 {
                code
            } else if is_unsigned {
                pcode::TRUNC_UNSIGNED
            } else {
                pcode::TRUNC_SIGNED
            };
            return self.wide(code, &[value], value_size, size);
        }
        let mode = match self.slots.register("FPUControlWord").filter(|_| value_size == 10) {
            Some(word) => {
                let (word, shift) = (self.scalar(&word)?, self.constant(10)?);
                self.pure(Code::Right, word, shift, 0, 3)?
            }
            None => self.constant(
                if ["frinta", "fcvta", "vrinta", "vcvta", "frin"]
                    .iter()
                    .any(|it| mnemonic.starts_with(it) && (*it != "frin" || mnemonic == *it))
                {
                    AWAY
                } else {
                    NEAREST
                },
            )?,
        };
        self.wide(pcode::ROUND_BY_MODE, &[value, &[mode]], value_size, size)
    }

    /// Some descriptions index their registers as if they were memory.
    pub fn indexed_register(&mut self, step: &Step) -> Built<()> {
        let offset = self.scalar(&step.inputs[1]).and_then(|it| self.slots.value_of_constant(it))?;
        let register = |size| Varnode { offset, size, ..step.inputs[0] };
        let (from, to) = match step.code {
            pcode::LOAD => (register(step.output.size), step.output),
            _ => (step.inputs[2], register(step.inputs[2].size)),
        };
        let values = self.read(&from)?;
        self.write(&to, &values)
    }

    pub fn user_defined(&mut self, step: &Step) -> Built<()> {
        let (name, arguments) = (step.name.to_lowercase(), &step.inputs[1..]);
        let is_among = |parts: &[&str]| parts.iter().any(|it| name.contains(it));
        let constants =
            Vec::from_iter(arguments.iter().filter(|it| it.space == Space::Constant).map(|it| it.offset));
        let result = match name.as_str() {
            "save" | "restore" => {
                self.flush(&mut ZERO.clone(), true)?;
                self.push(Operation::new(
                    if name == "save" { Code::SaveWindow } else { Code::RestoreWindow },
                    ZERO,
                    ZERO,
                    0,
                ));
                return self.forget();
            }
            "coproc_movefrom_user_r_thread_and_process_id" => self.thread_pointer,
            "coprocessor_movefromrt"
                if self.text.contains("p15,0x0,") && self.text.ends_with("cr13,cr0,0x3") =>
            {
                self.thread_pointer
            }
            "gethwregister" if self.text.contains("ULR") => self.thread_pointer,
            _ if let Some((_, answer)) = EXCLUSIVE.iter().find(|it| it.0 == name) => *answer,
            "swi" if constants == [3] || constants == [0x29] => {
                return Some(self.stop(Stop::Fault, "a trap"));
            }
            _ if SYSTEM_CALLS.contains(&name.as_str()) => return Some(self.stop(Stop::SystemCall, "")),
            _ if is_among(TRAPS) => return Some(self.stop(Stop::Fault, "a trap")),
            _ if is_among(IDLE) && step.output.size == 0 => return Some(()),
            _ => return Some(self.stop(Stop::Unsupported, "")),
        };
        let value = self.constant(result)?;
        self.write(&step.output, &[value])
    }
}
