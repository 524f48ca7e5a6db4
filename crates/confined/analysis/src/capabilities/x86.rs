//! The features of x86's instructions, as capa has them from vivisect.

use capabilities::{Kind, Matcher};
use iced_x86::{Decoder, DecoderOptions, FlowControl, Instruction, Mnemonic, OpKind, Register};
use program::Address;

use super::{Place, letters};
use crate::flow::{Kind as Flow, World};

/// A sum with less than this may be the address of a member.
const MAX_STRUCTURE_BYTES: u64 = 0x1_0000;
/// How near to a function's start or its return the stack's cookie is mixed.
const COOKIE_REACH: u64 = 0x40;
/// Other assemblers' names for an instruction.
const ALIASES: [(Mnemonic, &str); 9] = [
    (Mnemonic::Je, "jz"),
    (Mnemonic::Jne, "jnz"),
    (Mnemonic::Jb, "jc"),
    (Mnemonic::Jae, "jnc"),
    (Mnemonic::Sete, "setz"),
    (Mnemonic::Setne, "setnz"),
    (Mnemonic::Int1, "icebp"),
    (Mnemonic::Sal, "shl"),
    (Mnemonic::Ret, "retn"),
];

fn is_stack(register: Register) -> bool {
    matches!(register, Register::ESP | Register::RSP | Register::EBP | Register::RBP)
}

/// Without a sign, and with its size.
fn immediate(instruction: &Instruction, operand: u32) -> Option<(u64, usize)> {
    let size = match instruction.op_kind(operand) {
        OpKind::Immediate8 | OpKind::Immediate8_2nd => 1,
        OpKind::Immediate16 | OpKind::Immediate8to16 => 2,
        OpKind::Immediate32 | OpKind::Immediate8to32 => 4,
        OpKind::Immediate64 | OpKind::Immediate8to64 | OpKind::Immediate32to64 => 8,
        _ => return None,
    };
    Some((instruction.immediate(operand) & crate::isa::ir::mask(size), size.into()))
}

fn show_operand(world: &World, instruction: &Instruction, operand: u32, matcher: &mut Matcher) {
    let (image, at, index) = (world.memory.image, Address(instruction.ip()), Some(operand as u8));
    let is_address = |number: u64| image.base.0 >= MAX_STRUCTURE_BYTES && image.is_mapped(Address(number));
    let is_sum = instruction.mnemonic() == Mnemonic::Add;
    if let Some((number, _)) = immediate(instruction, operand) {
        if !(is_address(number) || is_sum && instruction.op0_register() == Register::ESP) {
            matcher.number(index, number, at);
            if is_sum && (1..MAX_STRUCTURE_BYTES).contains(&number) {
                matcher.offset(index, number, at);
            }
        }
        return;
    }
    let (base, whole) = (instruction.memory_base(), instruction.memory_displacement64());
    // With these bases, or an index, the instruction has a byte more, and vivisect another kind of operand.
    let is_scaled = instruction.memory_index() != Register::None
        || matches!(base, Register::ESP | Register::RSP | Register::R12);
    match base {
        _ if instruction.op_kind(operand) != OpKind::Memory || instruction.is_ip_rel_memory_operand() => {}
        Register::None if is_scaled => matcher.offset(index, 0, at),
        Register::None if !is_address(whole) => matcher.number(index, whole, at),
        _ if is_scaled => matcher.offset(index, whole as i32, at),
        Register::None | Register::EBP | Register::RBP => {}
        _ => {
            matcher.offset(index, whole as i32, at);
            if instruction.mnemonic() == Mnemonic::Lea && !is_address(whole) {
                matcher.number(index, whole as i32, at);
            }
        }
    }
}

fn is_mixing(instruction: &Instruction, place: &Place) -> bool {
    let other = Some(instruction.op1_register()).filter(|_| instruction.op1_kind() == OpKind::Register);
    let (first, last, at) = (place.block[0], place.block[place.block.len() - 1], place.step.address);
    let is_at_an_end = (first.address == place.entry && at - first.address < COOKIE_REACH)
        || (last.kind == Flow::Return && last.end() - at < COOKIE_REACH);
    matches!(instruction.mnemonic(), Mnemonic::Xor | Mnemonic::Xorpd | Mnemonic::Xorps | Mnemonic::Pxor)
        && other != Some(instruction.op0_register())
        && !(other.is_none_or(is_stack) && is_at_an_end)
}

fn leaves_section(world: &World, instruction: &Instruction) -> bool {
    let is_fixed = instruction.is_ip_rel_memory_operand()
        || (instruction.memory_base(), instruction.memory_index()) == (Register::None, Register::None);
    let target = match instruction.op0_kind() {
        _ if matches!(instruction.flow_control(), FlowControl::Next | FlowControl::Return) => return false,
        OpKind::NearBranch32 | OpKind::NearBranch64 => Address(instruction.near_branch_target()),
        OpKind::Memory if is_fixed => Address(instruction.memory_displacement64()),
        _ => return false,
    };
    let segment = |address| world.memory.image.segment(address).map(|it| it.span);
    world.import_in(target).is_none()
        && segment(target).is_some_and(|it| Some(it) != segment(Address(instruction.ip())))
}

/// Returns how many letters it puts on the stack.
pub fn show(world: &mut World, place: &Place, matcher: &mut Matcher) -> usize {
    let (at, bits) = (place.step.address, 8 * u32::from(world.abi.word));
    let instruction = Decoder::with_ip(bits, world.memory.rest(at), at.0, DecoderOptions::NONE).decode();
    let (mnemonic, segment) = (instruction.mnemonic(), instruction.segment_prefix());
    let name = format!("{mnemonic:?}").to_lowercase();
    for name in ALIASES.iter().filter(|it| it.0 == mnemonic).map(|it| it.1).chain([&*name]) {
        matcher.name(Kind::Mnemonic, name, at);
    }
    (0..instruction.op_count()).for_each(|operand| show_operand(world, &instruction, operand, matcher));
    let (is_call, has_register) = (
        mnemonic == Mnemonic::Call,
        instruction.memory_base().is_gpr() || instruction.memory_index().is_gpr(),
    );
    let is_environment =
        matches!((segment, instruction.memory_displacement64()), (Register::FS, 0x30) | (Register::GS, 0x60));
    let characteristics = [
        ("nzxor", is_mixing(&instruction, place)),
        ("fs access", segment == Register::FS),
        ("gs access", segment == Register::GS),
        ("peb access", is_environment && matches!(mnemonic, Mnemonic::Mov | Mnemonic::Push)),
        ("call $+5", instruction.is_call_near() && instruction.near_branch_target() == at.0 + 5),
        ("indirect call", is_call && (has_register || instruction.op0_kind() == OpKind::Register)),
        ("cross section flow", leaves_section(world, &instruction)),
    ];
    characteristics.into_iter().filter(|it| it.1).for_each(|it| matcher.characteristic(it.0, at));
    let is_stored = mnemonic == Mnemonic::Mov
        && instruction.op0_kind() == OpKind::Memory
        && is_stack(instruction.memory_base());
    immediate(&instruction, 1).filter(|_| is_stored).map_or(0, |(number, size)| letters(number, size))
}
