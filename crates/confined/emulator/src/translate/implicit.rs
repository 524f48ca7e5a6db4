//! Adds what a description leaves out so that the decompiler does not see it.

use ghidra::lifter::{Exact, Space, Step, Varnode};
use program::Arch;

use crate::operation::pcode;
use crate::slots::Slots;

/// Above those that SLEIGH uses.
const FIRST_TEMPORARY: u64 = 0x7000_0000;
/// Below its frame pointer, an eBPF function has this much of its own.
const BPF_FRAME_BYTES: u64 = 512;
const BPF_KEPT: [&str; 5] = ["R6", "R7", "R8", "R9", "LR"];
const MEMORY: Varnode = Varnode { space: Space::Memory, offset: 0, size: 0 };
const NOTHING: Varnode = Varnode { space: Space::None, offset: 0, size: 0 };

fn constant(offset: u64, size: u32) -> Varnode {
    Varnode { space: Space::Constant, offset, size }
}

fn step(code: u8, output: Varnode, inputs: &[Varnode]) -> Step {
    Step { code, output, inputs: inputs.into(), name: String::new() }
}

/// A pointer to code counts words, and one that flash is read through counts bytes. Both count from the start of flash.
pub fn avr(arch: Arch, instruction: &mut Exact) {
    let address = Varnode { space: Space::Unique, offset: FIRST_TEMPORARY, size: 4 };
    let in_flash = |pointer: Varnode, unit: u64| {
        [
            step(if pointer.size < 4 { pcode::ZEXT } else { pcode::COPY }, address, &[pointer]),
            step(pcode::MULT, address, &[address, constant(unit, 4)]),
            step(pcode::ADD, address, &[address, constant(arch.code_address(0), 4)]),
        ]
    };
    for own in std::mem::take(&mut instruction.operations) {
        if [pcode::BRANCHIND, pcode::CALLIND, pcode::RETURN].contains(&own.code) {
            instruction.operations.extend(in_flash(own.inputs[0], 2));
            instruction.operations.push(step(own.code, NOTHING, &[address]));
        } else if own.name.starts_with("pgm_read_byte") {
            instruction.operations.extend(in_flash(own.inputs[1], 1));
            instruction.operations.push(step(pcode::LOAD, own.output, &[MEMORY, address]));
        } else {
            instruction.operations.push(own);
        }
    }
}

/// At a call, the machine saves four registers and gives the callee a frame of its own. Here the call returns to its own
/// middle, where no instruction can be, and that is taken for one which undoes both.
pub fn bpf(instruction: &mut Exact, address: u64, slots: &Slots) -> Option<()> {
    let (frame, place) =
        (slots.register("R10")?, Varnode { space: Space::Unique, offset: FIRST_TEMPORARY, size: 8 });
    let size = constant(BPF_FRAME_BYTES + 8 * BPF_KEPT.len() as u64, 8);
    let each_kept = |access: &dyn Fn(Varnode) -> Step| {
        let own = |(offset, name)| {
            Some([step(pcode::ADD, place, &[frame, constant(offset, 8)]), access(slots.register(name)?)])
        };
        (0..)
            .step_by(8)
            .zip(BPF_KEPT)
            .map(own)
            .collect::<Option<Vec<_>>>()
            .map(|all| all.into_iter().flatten())
    };
    if address % 8 == 4 {
        let restores = each_kept(&|register| step(pcode::LOAD, register, &[MEMORY, place]))?;
        instruction.operations = Vec::from_iter(restores.chain([step(pcode::ADD, frame, &[frame, size])]));
        (instruction.length, instruction.is_understood) = (4, true);
    } else if let Some(call) =
        instruction.operations.pop_if(|it| [pcode::CALL, pcode::CALLIND].contains(&it.code))
    {
        instruction.operations.push(step(pcode::SUB, frame, &[frame, size]));
        instruction
            .operations
            .extend(each_kept(&|register| step(pcode::STORE, NOTHING, &[MEMORY, place, register]))?);
        instruction
            .operations
            .extend([step(pcode::COPY, slots.register("LR")?, &[constant(address + 4, 8)]), call]);
    }
    Some(())
}
