//! What a reader can follow in the text besides its names.

use std::ops::Range;

use program::Address;
use program::syntax::TypeId;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mark {
    /// The name of a member of what has this type, or points to it.
    Member(TypeId),
    /// The spelling of a type, or its part before a declared name.
    Type,
    /// A string, a handler, or the label of a block that was copied.
    Place(Address),
}

#[derive(Debug, Default)]
pub struct Marks {
    /// Each with its line and its bytes in that line's text, in order. None has a name inside it.
    pub stretches: Vec<(u32, Range<usize>, Mark)>,
    /// Every line that shows each instruction. A block that was copied shows in several, and a label shows its block's start.
    pub shown: Vec<(Address, u32)>,
}
