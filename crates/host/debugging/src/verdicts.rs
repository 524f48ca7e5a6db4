//! What was seen of a value, and where that contradicts its type.

use std::fmt;

use engine::View;
use program::Address;
use program::calling::{Operand, Pointee, Shape};
use schemars::JsonSchema;
use serde::Serialize;

use crate::live::{Spot, narrow};
use crate::recorder::Call;
use program::text::{bare, is_text, quote};

/// No process maps its first page.
pub const LOWEST_POINTER: u64 = 0x1000;

/// The allocation that a value points into.
#[derive(Clone, Copy, Serialize, JsonSchema)]
pub struct Block {
    pub size: u64,
    pub offset: u64,
}

#[derive(Serialize, JsonSchema)]
pub struct Seen {
    pub name: String,
    /// Cut to its type's size; null if the stub does not show its register.
    value: Option<Address>,
    float: Option<f64>,
    is_readable: bool,
    /// What it points to, if that is text.
    text: Option<String>,
    allocation: Option<Block>,
    /// If it points into the file.
    place: Option<Spot>,
    /// Whether the register held more than the type does.
    #[serde(skip)]
    is_cut: bool,
}

#[derive(Serialize, JsonSchema)]
pub struct Finding {
    /// A parameter, `result` or `function`.
    about: String,
    /// Otherwise it only suggests something.
    is_contradiction: bool,
    message: String,
    /// The first call that shows it, from 1.
    call: usize,
}

impl Seen {
    pub fn new(
        operand: &Operand,
        bits: Option<u64>,
        bytes: Option<&[u8]>,
        allocation: Option<Block>,
        place: Option<Spot>,
    ) -> Self {
        let (scalar, value) = (operand.scalar, bits.map(|it| narrow(it, operand.scalar.size)));
        let float = |bits: u64| {
            if scalar.size == 4 { f32::from_bits(bits as u32).into() } else { f64::from_bits(bits) }
        };
        let shortest = if operand.pointee == Some(Pointee::Text(1)) { 0 } else { 4 };
        let text = bytes.and_then(|it| str::from_utf8(it.split(|byte| *byte == 0).next()?).ok());
        Self {
            name: operand.name.clone(),
            value: value.map(Address),
            float: value.filter(|_| scalar.is_float).map(float),
            is_readable: bytes.is_some(),
            text: text
                .filter(|_| value == bits)
                .filter(|it| it.len() >= shortest && is_text(it))
                .map(Into::into),
            allocation,
            place,
            is_cut: value != bits,
        }
    }

    fn contradiction(&self, view: &View, operand: &Operand) -> Option<String> {
        let value = self.value.filter(|it| it.0 != 0)?;
        let entry =
            |at: Address| [at, Address(at.0 & !1)].iter().any(|it| view.facts().function(*it).is_some());
        match (&operand.pointee, self.allocation) {
            (None, Some(Block { size, offset: 0 })) if self.is_cut => Some(format!(
                "has {} bytes, but its register held the address of an allocation of {size}",
                operand.scalar.size
            )),
            // Minus one is a common mark for failure.
            (Some(_), _) if !self.is_readable && value.0 != narrow(u64::MAX, operand.scalar.size) => {
                Some(format!("is a pointer, but was {value}, where nothing is mapped"))
            }
            (Some(Pointee::Record(name, needed)), Some(Block { size, offset }))
                if *needed > size - offset =>
            {
                Some(format!(
                    "points to {name}, of {needed} bytes, but its allocation has {} from there",
                    size - offset
                ))
            }
            (Some(Pointee::Code), Some(_)) => Some("points to a function, but was an allocation".into()),
            (Some(Pointee::Code), _) => {
                let at = self.place.as_ref()?.address.filter(|it| !entry(*it))?;
                Some(format!("points to a function, but none starts at {at}"))
            }
            _ => None,
        }
    }

    /// What this, as the first of `all`, suggests.
    fn suggestion(&self, operand: &Operand, all: &[&Self]) -> Option<String> {
        let whole = |it: &Self| it.allocation.filter(|it| it.offset == 0).map(|it| it.size);
        let size = whole(self).filter(|size| all.iter().all(|it| whole(it) == Some(*size)));
        match (&operand.pointee, size) {
            (Some(Pointee::Record(name, known)), Some(size)) if size > *known => Some(format!(
                "points to {name}, of {known} bytes, but each allocation had {size}: an array, or fields are missing"
            )),
            (None | Some(Pointee::Other), Some(size)) if !self.is_cut => {
                Some(format!("was always an allocation of {size} bytes"))
            }
            (None, None) if all.iter().all(|it| it.is_readable && !it.is_cut) => {
                Some("always pointed to mapped memory, so it may be a pointer".into())
            }
            _ => None,
        }
    }
}

pub fn judge(view: &View, shape: &Shape, calls: &[Call]) -> Vec<Finding> {
    let operands = shape
        .parameters
        .iter()
        .zip((0..).map(Some))
        .chain(shape.result.iter().filter(|_| shape.is_declared).zip([None]));
    let about_operand = |(operand, index): (&Operand, Option<usize>)| {
        let seen = calls.iter().zip(1..).filter_map(|(call, number)| {
            let seen = index.map_or(call.result.as_ref(), |it| call.arguments.get(it))?;
            seen.value.is_some_and(|it| it.0 != 0).then_some((seen, number))
        });
        let (all, numbers): (Vec<_>, Vec<usize>) = seen.unzip();
        let contradiction = all
            .iter()
            .zip(&numbers)
            .find_map(|(it, call)| Some((it.contradiction(view, operand)?, *call, true)));
        let (message, call, is_contradiction) =
            contradiction.or_else(|| Some((all.first()?.suggestion(operand, &all)?, numbers[0], false)))?;
        Some(Finding {
            about: index.map_or("result".into(), |_| operand.name.clone()),
            is_contradiction,
            message,
            call,
        })
    };
    let returned = calls.iter().position(|it| it.has_returned && !shape.returns).map(|index| Finding {
        about: "function".into(),
        is_contradiction: true,
        message: "is taken never to return, but did".into(),
        call: index + 1,
    });
    operands.filter_map(about_operand).chain(returned).collect()
}

impl fmt::Display for Seen {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.float, &self.text, &self.place, self.value) {
            (Some(float), ..) => write!(f, "{float}"),
            (_, Some(text), ..) => write!(f, "{}", quote(text)),
            (_, _, Some(Spot { name: Some(name), .. }), _) if !self.is_cut => write!(f, "&{}", bare(name)),
            (.., Some(value)) => write!(f, "{value}"),
            _ => write!(f, "?"),
        }?;
        match self.allocation.filter(|_| !self.is_cut) {
            Some(Block { size, offset: 0 }) => write!(f, " [{size} bytes]"),
            Some(Block { size, offset }) => write!(f, " [at {offset} of {size} bytes]"),
            None => Ok(()),
        }
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let kind = if self.is_contradiction { "contradiction" } else { "note" };
        write!(f, "{kind} (call {}): {} {}", self.call, bare(&self.about), bare(&self.message))
    }
}
