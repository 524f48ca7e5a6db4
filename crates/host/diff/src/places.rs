//! Which places in two versions of a function correspond.

use std::collections::HashMap;

use engine::View;
use program::{Address, Function, Instruction, Result};
use similar::{Algorithm, DiffOp};

/// A shorter run of equal instructions is as likely chance.
const MIN_RUN: usize = 3;

#[derive(Default)]
pub struct Places {
    pub instructions: HashMap<Address, Address>,
    /// The data that corresponding instructions mention.
    pub globals: Vec<(Address, Address)>,
}

/// An instruction without its registers and addresses.
fn shape(instruction: &Instruction) -> (&str, bool, usize) {
    (
        instruction.text.split(' ').next().unwrap_or_default(),
        instruction.text.contains('['),
        instruction.mentions.len(),
    )
}

pub fn align(ours: &View, old: &Function, theirs: &View, new: &Function) -> Result<Places> {
    let (old, new) =
        (ours.program().function_listing(old.entry)?, theirs.program().function_listing(new.entry)?);
    let shapes = [&old, &new].map(|listing| Vec::from_iter(listing.iter().map(shape)));
    let is_data = |view: &View, at: &Address| {
        view.program().function_around(*at).is_none() && view.image().import_at(*at).is_none()
    };
    let mut places = Places::default();
    for operation in similar::capture_diff_slices(Algorithm::Myers, &shapes[0], &shapes[1]) {
        let DiffOp::Equal { old_index, new_index, len } = operation else { continue };
        for (a, b) in old[old_index..].iter().zip(&new[new_index..]).take(if len >= MIN_RUN.min(old.len()) {
            len
        } else {
            0
        }) {
            places.instructions.insert(a.address, b.address);
            let mentions = a.mentions.iter().copied().zip(b.mentions.iter().copied());
            places.globals.extend(mentions.filter(|(a, b)| is_data(ours, a) && is_data(theirs, b)));
        }
    }
    Ok(places)
}
