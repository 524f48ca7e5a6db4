//! How much of a vector register an instruction uses, which tells a `float` from a `double` or a pair of them.

use iced_x86::{Instruction, MemorySize, Mnemonic as M, OpKind};

/// It moves or masks a whole register, which says nothing about the size of the value there.
fn keeps_size(instruction: &Instruction) -> bool {
    let is_move = matches!(
        instruction.mnemonic(),
        M::Movaps | M::Movapd | M::Movups | M::Movdqa | M::Movdqu | M::Vmovaps | M::Vmovapd
    );
    (is_move && instruction.op1_kind() == OpKind::Register)
        || matches!(instruction.mnemonic(), M::Andps | M::Andnps | M::Orps | M::Xorps | M::Pxor | M::Blendvps)
        || matches!(
            instruction.mnemonic(),
            M::Vandps | M::Vandnps | M::Vorps | M::Vxorps | M::Vpxor | M::Vblendvps
        )
        || matches!(instruction.mnemonic(), M::Andpd | M::Andnpd | M::Orpd | M::Xorpd | M::Vxorpd)
}

/// One, if that is not known.
pub fn size_read(instruction: &Instruction) -> u8 {
    match (instruction.mnemonic(), instruction.memory_size()) {
        (_, MemorySize::Float32 | MemorySize::UInt32) => 4,
        (_, MemorySize::Float64 | MemorySize::UInt64 | MemorySize::Packed64_Float32) => 8,
        _ if keeps_size(instruction) => 1,
        // These make a vector of single values.
        (M::Unpcklps | M::Vunpcklps | M::Movsldup | M::Vmovsldup | M::Insertps | M::Vinsertps, _) => 1,
        (M::Shufps | M::Vshufps | M::Pshufd | M::Vpermilps, _) if instruction.immediate8() & 3 == 0 => 1,
        (M::Pshufd | M::Psrlq, _) | (_, MemorySize::Packed128_Float32) => 8,
        _ => 1,
    }
}

/// See [`crate::isa::ir::Lifted::float_size`].
pub fn size_written(instruction: &Instruction) -> u8 {
    match (instruction.mnemonic(), instruction.memory_size()) {
        _ if keeps_size(instruction) => 0,
        (M::Cvtsd2ss | M::Cvtsi2ss | M::Vcvtsd2ss | M::Vcvtsi2ss, _) => 4,
        (M::Cvtss2sd | M::Cvtsi2sd | M::Vcvtss2sd | M::Vcvtsi2sd, _) => 8,
        (M::Insertps | M::Vinsertps | M::Pinsrd | M::Vpinsrd | M::Movhps | M::Movhpd | M::Pinsrq, _) => 16,
        (_, size) if matches!(size.size(), 4 | 8) => size.size() as u8,
        _ => 16,
    }
}
