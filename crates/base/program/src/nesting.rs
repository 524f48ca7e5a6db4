//! Bounds how deeply a value may nest when it is decoded.
//!
//! Types and syntax trees are recursive, and come from workers. A worker that a sample has taken over could nest them
//! deeply enough to overflow its parent's stack. So every recursive field is decoded through [`nested`].

use std::cell::Cell;

use serde::{Deserialize, Deserializer};

/// Dropping or cloning a value of this depth fits on the stack of any thread.
pub const MAX_DEPTH: usize = 2000;
const SPARE_STACK_BYTES: usize = 128 << 10;
const NEW_STACK_BYTES: usize = 2 << 20;

thread_local! {
    static DEPTH: Cell<usize> = const { Cell::new(0) };
}

/// Runs one level of a recursion, on a new piece of stack if little is left.
pub fn with_stack<T>(work: impl FnOnce() -> T) -> T {
    stacker::maybe_grow(SPARE_STACK_BYTES, NEW_STACK_BYTES, work)
}

pub(crate) fn nested<'de, D: Deserializer<'de>, T: Deserialize<'de>>(from: D) -> Result<T, D::Error> {
    let depth = DEPTH.get();
    if depth >= MAX_DEPTH {
        return Err(serde::de::Error::custom("it is nested too deeply"));
    }
    DEPTH.set(depth + 1);
    let value = with_stack(|| T::deserialize(from));
    DEPTH.set(depth);
    value
}

#[cfg(test)]
mod tests {
    use crate::Type;

    #[test]
    fn a_type_of_endless_depth_is_refused() {
        let pointer = postcard::to_stdvec(&Type::Void.pointer()).unwrap();
        let of_depth = |depth: usize| [&vec![pointer[0]; depth][..], &pointer[1..]].concat();
        assert!(postcard::from_bytes::<Type>(&of_depth(super::MAX_DEPTH)).is_ok());
        assert!(postcard::from_bytes::<Type>(&of_depth(10_000_000)).is_err());
    }
}
