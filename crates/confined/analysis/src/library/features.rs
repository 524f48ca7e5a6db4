//! What a function is known by among the libraries' signatures.
//!
//! A linker fills in addresses, and turns some instructions into cheaper ones. So the shape is made of what it leaves
//! alone: which registers and stack slots each instruction uses, and how control goes on.

use program::Address;
use program::processor::SystemCalls;
use signatures::{Features, Numbers, mix};

use crate::flow::{Body, Kind, Known, State, Step};
use crate::isa::ir::{FLOAT, Lifted, OpKind, Operand, Role, bit, sign_extend};

/// What a walk notes of the numbers in a function, since its steps do not keep them.
#[derive(Default)]
pub struct Sketch {
    numbers: Numbers,
    /// The sum of a hash of each.
    detail: u64,
    system_calls: Vec<u32>,
}

impl Sketch {
    /// For an instruction that has no address in it.
    pub fn add_numbers(&mut self, known: &Known, lifted: &Lifted, step: &Step) {
        let abi = known.abi;
        if step.slot.is_some() || step.anchors || (step.reads.any | step.writes) & bit(abi.stack_pointer) != 0
        {
            return;
        }
        for op in lifted.ops.iter().filter(|it| !matches!(it.kind, OpKind::Unknown | OpKind::SignExtend)) {
            let number = match (op.kind, op.a, op.b) {
                (OpKind::Copy, Operand::Number(number), _) => number,
                (OpKind::Copy | OpKind::Load, ..) => continue,
                (_, _, Operand::Number(number)) | (_, Operand::Number(number), _) => number,
                _ => continue,
            };
            // One compiler adds where another subtracts.
            let size = sign_extend(number, op.size).unsigned_abs();
            if !is_upper_half(known, size) {
                self.detail = self.detail.wrapping_add(mix(op.kind as u64, number));
                if size > 2 && (size > 32 || !size.is_multiple_of(4)) {
                    self.numbers.add(size);
                }
            }
        }
    }

    /// `state` is the one before it.
    pub fn add_system_call(&mut self, known: &Known, state: &State) {
        let number = SystemCalls::of(known.memory.image).and_then(|it| state.get(it.number).number());
        self.system_calls.push(number.map_or(signatures::UNKNOWN_SYSTEM_CALL, signatures::of_system_call));
    }
}

/// Whether it may be the first piece of an address.
fn is_upper_half(known: &Known, number: u64) -> bool {
    known.abi.builds_addresses && known.abi.link.is_some() && number > 0xffff && number.is_multiple_of(0x400)
}

/// Its strings are left out, since a patch can change one without the function's being walked again.
pub fn of(known: &Known, body: &Body) -> Features {
    let steps = &body.steps[..body.ordinary];
    // A cold part is left out, since only symbols tell for sure whose it is.
    let extent = known.extent(body.entry).map(|it| it.span);
    let mut runs = Vec::from_iter(steps.chunk_by(|a, b| a.end() == b.address));
    runs.retain(|run| extent.is_none_or(|it| it.contains(run[0].address)));
    runs.sort_unstable_by_key(|run| run[0].address - body.entry);
    let mut with_address = Vec::new();
    if known.abi.builds_addresses {
        with_address.extend(body.mentions.iter().map(|it| it.from));
        with_address.sort_unstable();
    }
    let (mut features, mut shape) = (Features::default(), 0);
    for step in runs.into_iter().flatten() {
        if let Some(own) = shape_of(known, step, &with_address) {
            shape = mix(shape, own);
            features.instructions = features.instructions.saturating_add(1);
            features.branches = features.branches.saturating_add(step.conditional.into());
        }
    }
    features.set_shape(shape);
    features.detail = (mix(0, body.sketch.detail) >> 56) as u8;
    features.numbers = body.sketch.numbers.to_vec();
    features.marks.clone_from(&body.sketch.system_calls);
    features
}

/// `None` for padding, and for the first piece of an address, which a linker drops if the address is near.
fn shape_of(known: &Known, step: &Step, with_address: &[Address]) -> Option<u64> {
    let control = match step.kind {
        Kind::Plain if step.role == Role::SystemCall => return Some(1),
        Kind::Plain => 0,
        Kind::Call(_) => return Some(2),
        Kind::Jump(_) | Kind::TailCall(_) if !step.conditional => return Some(3),
        Kind::Jump(_) | Kind::TailCall(_) => 4,
        Kind::Switch(_) | Kind::Unresolved => return Some(3),
        Kind::Return => 5,
        Kind::Trap | Kind::Invalid => return Some(6),
    };
    let abi = known.abi;
    let pinned = abi.global_pointer.filter(|_| abi.pins_global_pointer).map_or(0, bit);
    let has_address = with_address.binary_search(&step.address).is_ok();
    let is_idle = control == 0 && !step.stores && step.writes | step.reads.any == 0;
    let is_first_piece = control == 0
        && abi.builds_addresses
        && !step.stores
        && (step.anchors
            || (pinned != 0 && step.writes == pinned)
            || (!has_address
                && step.reads.any == 0
                && step.value.is_some_and(|it| is_upper_half(known, it))));
    if is_idle || is_first_piece {
        return None;
    }
    let reads = if has_address { 0 } else { step.reads.any };
    let flags = control << 2 | u64::from(step.stores) << 1 | u64::from(step.conditional);
    let mut shape = mix(mix(reads, step.writes), flags ^ (step.slot.map_or(0, |it| it.0) as u64) << 8);
    // Nothing else tells one floating-point operation from another.
    let registers = step.reads.any | step.writes;
    if control == 0
        && registers.trailing_zeros() >= FLOAT.into()
        && step.reads.any.count_ones() > 1
        && abi.link.is_some()
    {
        shape = mix(shape, known.memory.number(step.address, step.length.min(4)).unwrap_or(0));
    }
    Some(shape)
}
