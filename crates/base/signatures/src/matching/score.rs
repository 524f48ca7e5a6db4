//! How much speaks for a function's being an entry, roughly as the logarithm of the odds.
//!
//! The weights were chosen on builds that the benchmark does not keep for measuring.

use super::catalogue::{Catalogue, EntryId, NameId};
use crate::Features;
use crate::features::is_system_call;

/// For each instruction of an equal shape, and for all of them at most.
const SAME_INSTRUCTION: f32 = 1.38;
const SAME_SHAPE: f32 = 11.14;
const SAME_NUMBERS: f32 = 4.0;
/// Against another shape, and for each factor of e between the sizes.
const OTHER_SHAPE: f32 = -0.74;
const OTHER_SIZE: f32 = -3.38;
const OTHER_BRANCHES: f32 = -1.5;
/// For each factor of e in its size, since few large functions are alike in size by chance.
const LARGE: f32 = 1.08;

/// A feature that both have counts by its rarity: a factor, what is taken off, and the least that is left.
const SAME_MARK: [f32; 3] = [0.88, 1.0, 0.5];
const SAME_NUMBER: [f32; 3] = [0.45, 0.72, 0.1];
const SAME_CALLEE: [f32; 3] = [0.33, 0.78, 0.3];
/// For what only the function has, and for what only the entry has.
const OTHER_STRING: [f32; 2] = [-0.65, -0.75];
const OTHER_SYSTEM_CALL: [f32; 2] = [-3.0, -1.5];
const OTHER_NUMBER: f32 = -0.25;
const OTHER_CALLEE: [f32; 2] = [-1.2, -0.5];
/// The same code has the same strings and callees, so there a difference counts so many times more.
const STRICTNESS: f32 = 1.63;
/// No one kind of feature counts for more than these.
const LIMITS: (f32, f32) = (-6.1, 9.1);

/// For a named caller that is known to call the entry, and for one that is not. The second pair is for a caller that has
/// not changed.
const CALLER: [f32; 4] = [3.82, -1.88, 2.73, -4.19];
/// For a neighbour that is exactly where it should be, nearly there, in the same part of the library, or only named.
const NEIGHBOUR: [f32; 4] = [3.0, 1.8, 1.35, 0.5];
const NO_NEIGHBOUR: f32 = -1.0;
const SYMBOL: [f32; 2] = [3.8, -9.0];
/// A library can have several static functions of one name, and each instance of a template has the same.
const TAKEN: f32 = -1.06;

/// What has been matched around a function.
#[derive(Default)]
pub struct Context {
    pub callees: Vec<NameId>,
    pub unnamed_callees: usize,
    /// Those that no set has a name of.
    pub unknown_imports: usize,
    /// Each with whether its shape is the entry's.
    pub callers: Vec<(EntryId, bool)>,
    /// The nearest before and after it, each with how many functions away it is.
    pub neighbours: [Option<(EntryId, isize)>; 2],
    /// The inner one is `None` for a symbol that no set has.
    pub symbol: Option<Option<NameId>>,
}

/// By how many entries have a feature, the logarithm of how many times more there are in all.
pub struct Rarity(Vec<f32>);

impl Rarity {
    pub fn new(entries: usize) -> Self {
        // A small set says little of how common a feature is among other code.
        let all = entries.max(4000) as f32;
        Self((0..1024).map(|count| (all / count.max(1) as f32).ln()).collect())
    }

    fn weigh(&self, count: usize, [factor, less, least]: [f32; 3]) -> f32 {
        (factor * self.0[count.min(self.0.len() - 1)] - less).max(least)
    }
}

/// `None` if the name cannot be given again.
pub fn for_taken(is_taken: bool, is_exact: bool) -> Option<f32> {
    if is_taken { is_exact.then_some(TAKEN) } else { Some(0.0) }
}

pub fn of(catalogue: &Catalogue, rarity: &Rarity, own: &Features, context: &Context, id: EntryId) -> f32 {
    let entry = catalogue.entry(id);
    let is_exact = own.shape == entry.features.shape;
    let limited = |sum: f32| sum.clamp(LIMITS.0, LIMITS.1);
    let symbol = context.symbol.map_or(0.0, |it| SYMBOL[usize::from(it != Some(entry.name))]);
    let strictness = if is_exact { STRICTNESS } else { 1.0 };
    of_code(own, entry.features)
        + limited(of_marks(catalogue, rarity, own, entry.features, strictness))
        + limited(of_numbers(catalogue, rarity, own, entry.features))
        + limited(of_callees(catalogue, rarity, context, id, strictness))
        + limited(of_callers(catalogue, context, entry.name))
        + of_neighbours(catalogue, context, entry.position)
        + symbol
}

fn of_code(own: &Features, other: &Features) -> f32 {
    if own.shape == other.shape {
        let numbers = if own.detail == other.detail { SAME_NUMBERS } else { -SAME_NUMBERS / 2.0 };
        let numbers = numbers * f32::from(own.instructions.min(8)) / 8.0;
        return (SAME_INSTRUCTION * f32::from(own.instructions)).min(SAME_SHAPE) + numbers;
    }
    let apart = |a: u16, b: u16, slack: f32| ((f32::from(a) + slack) / (f32::from(b) + slack)).ln().abs();
    OTHER_SHAPE
        + LARGE * f32::from(own.instructions.min(other.instructions)).ln_1p()
        + OTHER_SIZE * apart(own.instructions, other.instructions, 6.0)
        + OTHER_BRANCHES * apart(own.branches, other.branches, 2.0)
}

fn of_marks(
    catalogue: &Catalogue,
    rarity: &Rarity,
    own: &Features,
    other: &Features,
    strictness: f32,
) -> f32 {
    let apart = |mark: u32, side: usize| {
        strictness * if is_system_call(mark) { OTHER_SYSTEM_CALL[side] } else { OTHER_STRING[side] }
    };
    let (mut shared, mut against) = (0.0, 0.0);
    for &mark in &own.marks {
        match other.marks.binary_search(&mark) {
            Ok(_) => shared += rarity.weigh(catalogue.count_with_mark(mark), SAME_MARK),
            Err(_) => against += apart(mark, 0),
        }
    }
    let missing = other.marks.iter().filter(|it| own.marks.binary_search(it).is_err());
    shared + against + missing.map(|it| apart(*it, 1)).sum::<f32>()
}

fn of_numbers(catalogue: &Catalogue, rarity: &Rarity, own: &Features, other: &Features) -> f32 {
    let reach = own.numbers_reach().min(other.numbers_reach());
    let mut sum = OTHER_NUMBER * other.numbers.iter().filter(|it| **it <= reach).count() as f32;
    for number in own.numbers.iter().filter(|it| **it <= reach) {
        sum += match other.numbers.contains(number) {
            true => rarity.weigh(catalogue.by_number.get((*number).into()).len(), SAME_NUMBER) - OTHER_NUMBER,
            false => OTHER_NUMBER,
        };
    }
    sum
}

fn of_callees(
    catalogue: &Catalogue,
    rarity: &Rarity,
    context: &Context,
    id: EntryId,
    strictness: f32,
) -> f32 {
    let (mut sum, mut shared) = (0.0, 0);
    for &callee in &context.callees {
        if catalogue.calls(id, callee) {
            sum += rarity.weigh(catalogue.by_callee.get(callee).len(), SAME_CALLEE);
            shared += 1;
        } else {
            sum += strictness * OTHER_CALLEE[0];
        }
    }
    let missing = catalogue.callees(id).len().saturating_sub(shared);
    sum + strictness * OTHER_CALLEE[0] * context.unknown_imports as f32
        + OTHER_CALLEE[1] * missing.abs_diff(context.unnamed_callees) as f32
}

fn of_callers(catalogue: &Catalogue, context: &Context, name: NameId) -> f32 {
    let vote = |&(caller, is_exact): &(EntryId, bool)| {
        CALLER[2 * usize::from(is_exact) + usize::from(!catalogue.calls(caller, name))]
    };
    // The second caller says less than the first.
    context.callers.iter().map(vote).sum::<f32>() / (context.callers.len().max(1) as f32).sqrt()
}

fn of_neighbours(catalogue: &Catalogue, context: &Context, position: u32) -> f32 {
    let vote = |neighbour: Option<(EntryId, isize)>| {
        let Some((entry, distance)) = neighbour else { return NO_NEIGHBOUR };
        let expected = i64::from(catalogue.entry(entry).position) - i64::from(position);
        let is_on_its_side = expected.signum() == distance.signum() as i64;
        NEIGHBOUR[match expected.abs_diff(distance as i64) {
            0 => 0,
            apart if apart <= 4 && is_on_its_side => 1,
            1..=40 => 2,
            _ => 3,
        }]
    };
    context.neighbours.map(vote).iter().sum()
}
