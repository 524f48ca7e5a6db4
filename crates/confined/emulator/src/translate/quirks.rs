//! What p-code leaves out or gets wrong. Each mend was found by comparing with real processors or qemu.

use ghidra::lifter::{Exact, Space, Step, Varnode};
use program::Arch;
use program::emulation::Stop;

use super::builder::{Builder, Built};
use crate::operation::{Code, Operation, Wide, pcode};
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
    "exclusiveaccess",
    "ptrauth",
    "bti",
    "dbar",
    "wdt_reset",
];
/// Those that ask whether an exclusive store may go ahead, with the answer that says so.
const EXCLUSIVE: &[(&str, u64)] =
    &[("hasexclusiveaccess", 1), ("exclusivemonitorpass", 1), ("exclusivemonitorsstatus", 0)];
const SYSTEM_CALLS: &[&str] =
    &["syscall", "sysenter", "swi", "software_interrupt", "callsupervisor", "ecall", "sw_trap"];
const TRAPS: &[&str] = &["trap", "break", "invalidinstruction", "undefined", "software_udf", "software_bkpt"];

/// Rounding modes, as `ROUND_BY_MODE` takes them.
const NEAREST: u64 = 0;
const DOWN: u64 = 1;
const UP: u64 = 2;
const TOWARD_ZERO: u64 = 3;
const AWAY: u64 = 4;

pub fn mend(arch: Arch, instruction: &mut Exact, (address, bytes): (u64, &[u8]), slots: &Slots) {
    match arch {
        Arch::Avr | Arch::Avr6 => super::implicit::avr(arch, instruction),
        Arch::Bpf => drop(super::implicit::bpf(instruction, address, slots)),
        Arch::Sparc | Arch::Sparc64 => mend_sparc(instruction, bytes[0] >> 1 & 31, slots),
        Arch::AArch64 => drop(clear_above_result(instruction, slots)),
        Arch::X86 | Arch::X86_64 if instruction.text.trim() == "CPUID" => drop(identify(instruction, slots)),
        _ => {}
    }
}

/// `result` is the number of the register that the instruction writes.
fn mend_sparc(instruction: &mut Exact, result: u8, slots: &Slots) {
    // `save` and `restore` copy each register of the window, and one of them wrongly. One operation does all.
    let mut seen = [false; 2];
    for step in instruction
        .operations
        .iter_mut()
        .filter(|it| [pcode::LOAD, pcode::STORE].contains(&it.code) && it.inputs[0].space == Space::Register)
    {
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
    // Conversions to an integer give their results the size of their inputs.
    for step in instruction.operations.iter_mut().filter(|it| it.code == pcode::TRUNC) {
        let name = match instruction.text.get(2..5) {
            Some("toi") => format!("fs{result}"),
            Some("tox") => format!("fd{}", (result & 1) << 5 | result & 30),
            _ => continue,
        };
        step.output = slots.register(&name).unwrap_or(step.output);
    }
}

/// `cpuid` describes an Intel processor with nothing beyond SSE2, so that a program which chooses its code by
/// that takes what is modelled. Every leaf but the first two is empty.
fn identify(instruction: &mut Exact, slots: &Slots) -> Option<()> {
    const LEAVES: [(&str, [u64; 2]); 4] = [
        ("AX", [1, 0x6f6]),
        ("BX", [0x756e_6547, 0]),
        ("CX", [0x6c65_746e, 0]),
        ("DX", [0x4965_6e69, 0x0780_8111]),
    ];
    let whole = |name: &str| slots.register(&format!("R{name}")).or(slots.register(&format!("E{name}")));
    let (leaf, size) = (slots.register("EAX")?, whole("AX")?.size);
    let constant = |offset, size| Varnode { space: Space::Constant, offset, size };
    let temporary = |number: u64, size| Varnode { space: Space::Unique, offset: 16 * number, size };
    let mut steps = Vec::new();
    let mut add = |code, output, inputs: &[Varnode]| {
        steps.push(Step { code, output, inputs: inputs.into(), name: String::new() });
        output
    };
    let is_chosen = [0, 1].map(|number| {
        let is_it = add(pcode::EQUAL, temporary(number, 1), &[leaf, constant(number, 4)]);
        add(pcode::ZEXT, temporary(2 + number, size), &[is_it])
    });
    for (name, values) in LEAVES {
        let parts = [0, 1].map(|it| {
            add(pcode::MULT, temporary(4 + it as u64, size), &[is_chosen[it], constant(values[it], size)])
        });
        add(pcode::OR, whole(name)?, &parts);
    }
    instruction.operations = steps;
    Some(())
}

/// A result that fills only part of a vector register clears the rest, which many descriptions forget.
fn clear_above_result(instruction: &mut Exact, slots: &Slots) -> Option<()> {
    let (mnemonic, operands) = instruction.text.split_once(' ')?;
    let (name, lanes) = operands.split(',').next().map(|it| it.split_once('.').unwrap_or((it, "")))?;
    let size = match (name.get(..1)?, lanes) {
        _ if ["st", "fcmp", "fccmp"].iter().any(|it| mnemonic.starts_with(it)) => return None,
        ("v", "8B" | "4H" | "2S") => 8,
        (kind, "") => 1 << "bhsd".find(kind)?,
        _ => return None,
    };
    let whole = slots.register(&format!("q{}", &name[1..]))?;
    let inputs = vec![Varnode { size, ..whole }];
    instruction.operations.push(Step { code: pcode::ZEXT, output: whole, inputs, name: String::new() });
    Some(())
}

impl Builder<'_> {
    fn mnemonic(&self) -> &str {
        self.text.split(' ').next().unwrap_or_default()
    }

    /// Whether a product that is added to something is rounded only once. P-code always rounds it twice.
    pub fn fuses(&self) -> bool {
        match self.arch {
            arch if arch.is_arm() => self.mnemonic().starts_with("vf"),
            Arch::X86 | Arch::X86_64 => self.mnemonic().starts_with("VF"),
            arch => !arch.is_mips(),
        }
    }

    /// The way of rounding that the instruction's text names.
    fn named_mode(&self) -> Option<u64> {
        let letter = ["frint", "fcvt", "vrint", "vcvt"]
            .iter()
            .find_map(|it| self.mnemonic().strip_prefix(it)?.chars().next());
        let modes = [
            ('m', "rdn", DOWN),
            ('p', "rup", UP),
            ('z', "rtz", TOWARD_ZERO),
            ('a', "rmm", AWAY),
            ('n', "rne", NEAREST),
        ];
        match self.arch {
            Arch::RiscV32 | Arch::RiscV64 => {
                Some(modes.iter().find(|it| self.text.ends_with(it.1)).map_or(NEAREST, |it| it.2))
            }
            Arch::Arm | Arch::ArmEb | Arch::ArmBe8 | Arch::AArch64
                if letter.is_some_and(|it| "ixr".contains(it)) =>
            {
                Some(NEAREST)
            }
            Arch::Arm | Arch::ArmEb | Arch::ArmBe8 | Arch::AArch64 => {
                modes.iter().find(|it| Some(it.0) == letter).map(|it| it.2)
            }
            _ => (self.mnemonic() == "frin").then_some(AWAY),
        }
    }

    /// P-code has one conversion to an integer for both signs and all modes, and one way to round.
    pub fn rounding(&mut self, code: u8, (value, value_size): (&[Slot], u32), size: u32) -> Built<Vec<Slot>> {
        let (mnemonic, named) = (self.mnemonic().to_owned(), self.named_mode());
        let mode = match self
            .slots
            .register("FPUControlWord")
            .filter(|_| value_size == 10 && code == pcode::ROUND)
        {
            Some(word) => {
                let (word, shift) = (self.scalar(&word)?, self.constant(10)?);
                self.pure(Code::Right, word, shift, 0, 3)?
            }
            None => self.constant(named.unwrap_or(NEAREST))?,
        };
        if code == pcode::ROUND || mnemonic.contains("rint") {
            return crate::float::is_size(size)
                .then(|| self.wide(pcode::ROUND_BY_MODE, &[value, &[mode]], value_size, size))?;
        }
        let rounded = if named.is_some_and(|it| it != TOWARD_ZERO) {
            self.wide(pcode::ROUND_BY_MODE, &[value, &[mode]], value_size, value_size)?
        } else {
            value.into()
        };
        let code = match self.arch {
            Arch::X86 | Arch::X86_64 => code,
            Arch::AArch64 if mnemonic.ends_with('u') => pcode::TRUNC_UNSIGNED,
            _ if [".u32.", ".u16.", ".wu.", ".lu.", "fctiwu", "fctidu"]
                .iter()
                .any(|it| mnemonic.contains(it)) =>
            {
                pcode::TRUNC_UNSIGNED
            }
            _ => pcode::TRUNC_SIGNED,
        };
        self.wide(code, &[&rounded], value_size, size)
    }

    /// An operation on lanes. x86's have their destination first, and NEON's the size of a lane last.
    fn on_lanes(&mut self, step: &Step, name: &str) -> Built<()> {
        let (mut arguments, neon) =
            (&step.inputs[1..], name.strip_prefix("neon_").or(name.strip_prefix("a64_")));
        let (index, fixed) = crate::lanes::find(neon.unwrap_or(name), neon.is_some())?;
        let mut lane = fixed.unwrap_or(arguments.first()?.size as u8);
        if let ([rest @ .., last], None) = (arguments, fixed)
            && !rest.is_empty()
            && (last.space, last.size) == (Space::Constant, 1)
            && (1..=8).contains(&last.offset)
            && self.text.contains('.')
        {
            (arguments, lane) = (rest, last.offset as u8);
        }
        let (inputs, most) = (
            arguments.iter().map(|it| self.read(it)).collect::<Built<Vec<_>>>()?,
            crate::lanes::most_inputs(index),
        );
        (inputs.len() <= most && lane <= 8).then_some(())?;
        let size = arguments.get(usize::from(name == "crc32"))?.size;
        let wide = Wide {
            code: pcode::LANES,
            input_size: size.min(16) as u8,
            output_size: step.output.size.min(17) as u8,
            kind: index,
            lane,
        };
        let result = self.widely(wide, &Vec::from_iter(inputs.iter().map(Vec::as_slice)))?;
        self.write(&step.output, &result)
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
            // SPARC's primary address space.
            "segment" if self.text.contains("]0x80,") => 0,
            "storewordconditionalindexed" | "storedoublewordconditionalindexed" => {
                let value = self.scalar(arguments.first()?)?;
                return self
                    .extract(value, 0, step.output.size)
                    .and_then(|value| self.write(&step.output, &[value]));
            }
            "gethwregister" if self.text.contains("ULR") => self.thread_pointer,
            _ if let Some((_, answer)) = EXCLUSIVE.iter().find(|it| it.0 == name) => *answer,
            "swi" if constants == [3] || constants == [0x29] => {
                self.stop(Stop::Fault, "a trap");
                return Some(());
            }
            _ if SYSTEM_CALLS.contains(&name.as_str()) => {
                self.stop(Stop::SystemCall, "");
                return Some(());
            }
            _ if is_among(TRAPS) => {
                self.stop(Stop::Fault, "a trap");
                return Some(());
            }
            _ if is_among(IDLE) && step.output.size == 0 => return Some(()),
            _ => return self.on_lanes(step, &name),
        };
        let value = self.constant(result)?;
        self.write(&step.output, &[value])
    }
}
