//! How an instruction depends on its address, for the hooks that move instructions elsewhere.

use iced_x86::{Decoder, DecoderOptions, FlowControl, OpKind};
use program::patch::PositionDependence;
use program::{Address, Memory};

pub fn dependence(memory: Memory, address: Address) -> PositionDependence {
    classify(memory.image.arch.pointer_size(), address, |at| memory.rest(at))
}

fn classify<'m>(word: u8, address: Address, code_at: impl Fn(Address) -> &'m [u8]) -> PositionDependence {
    let mut decoder =
        Decoder::with_ip(8 * u32::from(word), code_at(address), address.0, DecoderOptions::NONE);
    let decoded = decoder.decode();
    if decoded.is_invalid() {
        return PositionDependence::Fixed;
    }
    if decoded.is_ip_rel_memory_operand() {
        let start = decoder.get_constant_offsets(&decoded).displacement_offset();
        return PositionDependence::RelativeOperand(start, Address(decoded.ip_rel_memory_address()));
    }
    if !matches!(decoded.op0_kind(), OpKind::NearBranch32 | OpKind::NearBranch64) {
        return PositionDependence::None;
    }
    let target = Address(decoded.near_branch_target());
    if decoded.flow_control() == FlowControl::Call {
        let is_next = target.0 == decoded.next_ip();
        return match code_at(target) {
            _ if is_next && word == 4 => PositionDependence::PushesNextAddress,
            _ if is_next => PositionDependence::Fixed,
            // This is `mov REGISTER, [esp]` and `ret`.
            [0x8b, operands, 0x24, 0xc3, ..] if word == 4 => {
                PositionDependence::LoadsNextAddress(operands >> 3 & 7)
            }
            _ => PositionDependence::Call(target),
        };
    }
    if decoded.is_jmp_short_or_near() {
        PositionDependence::Jump(target)
    } else if decoded.is_jcc_short_or_near() {
        PositionDependence::ConditionalJump(format!("{:?}", decoded.mnemonic()), target)
    } else if decoded.is_loop() || decoded.is_loopcc() || decoded.is_jcx_short() {
        PositionDependence::ShortJump(target)
    } else {
        PositionDependence::Fixed
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_way_to_depend_on_the_address_is_told() {
        use PositionDependence::*;
        let cases: [(u8, &[u8], _); 7] = [
            (8, &[0x31, 0xc0], None),
            (8, &[0x74, 0x10], ConditionalJump("Je".into(), Address(0x12))),
            (8, &[0xe2, 0x02], ShortJump(Address(4))),
            (8, &[0x83, 0x3d, 9, 0, 0, 0, 1], RelativeOperand(2, Address(16))),
            (8, &[0xe8, 0, 0, 0, 0], Fixed),
            (4, &[0xe8, 0, 0, 0, 0], PushesNextAddress),
            (4, &[0xe8, 1, 0, 0, 0, 0x90, 0x8b, 0x1c, 0x24, 0xc3], LoadsNextAddress(3)),
        ];
        for (word, code, expected) in cases {
            assert_eq!(classify(word, Address(0), |at| &code[at.0 as usize..]), expected, "{code:x?}");
        }
    }
}
