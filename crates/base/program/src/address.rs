//! The three ways to say where something is, and a range of addresses.

use std::fmt;
use std::ops::{Add, Sub};

use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// Defines a number that people and JSON see as `0x` and lower-case hex.
macro_rules! hex_number {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[derive(schemars::JsonSchema)]
        #[schemars(with = "String")]
        pub struct $name(pub u64);

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                if f.width().is_some() { f.pad(&format!("{:#x}", self.0)) } else { write!(f, "{:#x}", self.0) }
            }
        }

        impl fmt::Debug for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                fmt::Display::fmt(self, f)
            }
        }

        impl Serialize for $name {
            fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
                if to.is_human_readable() { to.collect_str(self) } else { to.serialize_u64(self.0) }
            }
        }

        impl<'de> Deserialize<'de> for $name {
            fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
                if !from.is_human_readable() {
                    return u64::deserialize(from).map(Self);
                }
                let text = String::deserialize(from)?;
                let complaint = || format!("`{text}` is not an address such as 0x401000");
                crate::text::parse_number(&text).map(Self).ok_or_else(|| serde::de::Error::custom(complaint()))
            }
        }
    };
}

hex_number!(
    /// An address in the loaded image. Arithmetic on it wraps, because a file controls the operands.
    Address
);
hex_number!(
    /// An address counted from the image's base. This is the form that is stored.
    Rva
);
hex_number!(
    /// A position in the file.
    FileOffset
);

impl Address {
    /// Moves by a signed distance.
    pub fn offset(self, distance: i64) -> Self {
        Self(self.0.wrapping_add_signed(distance))
    }
}

impl Add<u64> for Address {
    type Output = Self;
    fn add(self, bytes: u64) -> Self {
        Self(self.0.wrapping_add(bytes))
    }
}

impl Sub for Address {
    type Output = u64;
    fn sub(self, other: Self) -> u64 {
        self.0.wrapping_sub(other.0)
    }
}

/// The addresses from `start` up to, but not including, `end`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Span {
    pub start: Address,
    pub end: Address,
}

impl Span {
    /// A span that would pass the top of the address space stops there.
    pub fn new(start: Address, size: u64) -> Self {
        Self { start, end: Address(start.0.saturating_add(size)) }
    }

    pub fn size(self) -> u64 {
        self.end.0.saturating_sub(self.start.0)
    }

    pub fn contains(self, address: Address) -> bool {
        self.start <= address && address < self.end
    }

    /// The addresses that are in both spans, if any are.
    pub fn overlap(self, other: Self) -> Option<Self> {
        let both = Self { start: self.start.max(other.start), end: self.end.min(other.end) };
        (both.start < both.end).then_some(both)
    }

    /// Whether it shares an address with any of these, which must be merged.
    pub fn overlaps_any(self, spans: &[Self]) -> bool {
        spans.get(spans.partition_point(|it| it.end <= self.start)).is_some_and(|it| it.start < self.end)
    }

    /// Sorts spans and joins those that touch.
    pub fn merge(mut spans: Vec<Self>) -> Vec<Self> {
        // They are most often a few sorted lists in a row, which this sort makes use of.
        spans.sort();
        spans.dedup_by(|next, kept| {
            let touches = next.start <= kept.end;
            if touches {
                kept.end = kept.end.max(next.end);
            }
            touches
        });
        spans
    }

    /// What is left of `spans` outside `holes`. Both must be merged.
    pub fn subtract(spans: &[Self], holes: &[Self]) -> Vec<Self> {
        let mut left = Vec::new();
        for span in spans {
            let mut start = span.start;
            let later = &holes[holes.partition_point(|hole| hole.end <= span.start)..];
            for hole in later.iter().take_while(|hole| hole.start < span.end) {
                left.extend(Self { start, end: hole.start }.overlap(*span));
                start = hole.end;
            }
            left.extend(Self { start, end: span.end }.overlap(*span));
        }
        left
    }

    /// The item that holds `address`, among items that are sorted and do not overlap.
    pub fn find<T>(items: &[T], address: Address, span: impl Fn(&T) -> Self) -> Option<&T> {
        let after = items.partition_point(|item| span(item).start <= address);
        items[..after].last().filter(|item| span(item).contains(address))
    }
}
