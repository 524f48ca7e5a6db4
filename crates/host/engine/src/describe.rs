//! Addresses and instructions, in the words that a reader gets.

use program::text::{quoted, shorten};
use program::{Address, Instruction};

use crate::View;

const STRING_CHARACTERS: usize = 80;

/// The string at an address if there is one, else its name.
pub fn address(view: &View, address: Address) -> String {
    let string = view
        .facts()
        .string_around(address)
        .filter(|_| view.own_name(address).is_none())
        .and_then(|it| it.text_from(address));
    string.map_or_else(|| view.name(address).into_owned(), |text| quoted(&shorten(text, STRING_CHARACTERS)))
}

/// With what its addresses mean.
pub fn instruction(view: &View, instruction: &Instruction) -> String {
    instruction.text.clone()
        + &note(view, instruction).map(|note| format!(" ({})", shorten(&note, 60))).unwrap_or_default()
}

/// What the instruction refers to.
pub fn note(view: &View, instruction: &Instruction) -> Option<String> {
    // A managed instruction has the file's names in it already.
    let is_new = |note: &String| {
        view.facts().managed.is_none() || !instruction.text.contains(note.trim_end_matches(['…', '"']))
    };
    let notes = Vec::from_iter(
        instruction.mentions.iter().map(|address| self::address(view, *address)).filter(is_new),
    );
    (!notes.is_empty()).then(|| notes.join(", "))
}
