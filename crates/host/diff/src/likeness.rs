//! How likely two functions are to be the same one, given which others are matched so far.

use std::cell::RefCell;
use std::collections::HashMap;

use crate::profile::{Profile, TRAITS, Trait};

/// How many matched functions on each side say where another should lie.
const NEIGHBOURS: usize = 3;

/// One program's functions, and the other's that they are matched with.
pub struct Side<'p> {
    pub profiles: &'p [Profile],
    pub partners: Vec<Option<usize>>,
    /// The functions that have each token.
    pub holders: HashMap<u64, Vec<usize>>,
}

impl<'p> Side<'p> {
    pub fn new(profiles: &'p [Profile]) -> Self {
        let mut holders = HashMap::<_, Vec<_>>::new();
        for (index, profile) in profiles.iter().enumerate() {
            profile
                .traits
                .iter()
                .flatten()
                .chain([&profile.hash])
                .for_each(|token| holders.entry(*token).or_default().push(index));
        }
        Self { profiles, partners: vec![None; profiles.len()], holders }
    }

    pub fn count(&self, token: u64) -> usize {
        self.holders.get(&token).map_or(0, Vec::len)
    }

    /// The nearest matched functions before or after one, with their partners.
    pub fn neighbours(&self, index: usize, step: isize) -> impl Iterator<Item = (usize, usize)> {
        let others = std::iter::successors(Some(index), move |at| {
            at.checked_add_signed(step).filter(|at| *at < self.partners.len())
        });
        others.skip(1).take(64).filter_map(|at| Some((at, self.partners[at]?))).take(NEIGHBOURS)
    }
}

/// How many measures no match changes, and how many there are in all.
const LASTING: usize = 3 * TRAITS.len() + 9;
pub const MEASURES: usize = LASTING + 9;

/// A pair's odds against having no partner are the exponential of its weighted measures.
/// `docs/benchmarks.md` says what the weights were fitted on.
const WEIGHTS: [f32; MEASURES] = include!("weights.txt");

/// Works out odds, and remembers the part of them that lasts.
#[derive(Default)]
pub struct Model(RefCell<HashMap<(u32, u32), f32>>);

impl Model {
    pub fn odds(&self, sides: [&Side; 2], ours: usize, theirs: usize) -> f64 {
        let sum = |measures: &[f32], first: usize| {
            measures.iter().zip(&WEIGHTS[first..]).map(|(a, b)| a * b).sum::<f32>()
        };
        let mut known = self.0.borrow_mut();
        let own = known
            .entry((ours as u32, theirs as u32))
            .or_insert_with(|| sum(&lasting(sides, ours, theirs), 0));
        f64::from(*own + sum(&surroundings(sides, ours, theirs), LASTING)).min(30.0).exp()
    }
}

/// The share of all that is common, how much is common, and how much is not.
fn overlap(common: f32, apart: f32) -> [f32; 3] {
    [common / (common + apart).max(1e-3), common.ln_1p(), apart.ln_1p()]
}

fn shared_tokens([ours, theirs]: [&Side; 2], a: &[u64], b: &[u64]) -> [f32; 3] {
    let total = (ours.profiles.len() + theirs.profiles.len()) as f32;
    let weight = |token: &u64| match (ours.count(*token), theirs.count(*token)) {
        // What only one version has is a change, and says little about which function this is.
        (0, _) | (_, 0) => 0.1,
        (here, there) => (total / (here + there) as f32).ln() / total.ln(),
    };
    let common: f32 = a.iter().filter(|token| b.binary_search(token).is_ok()).map(weight).sum();
    overlap(common, (a.iter().chain(b).map(weight).sum::<f32>() - 2.0 * common).max(0.0))
}

/// Only matched functions count, and those with few links count more.
fn shared_links(
    [ours, theirs]: [&Side; 2],
    a: &[usize],
    b: &[usize],
    back: fn(&Profile) -> &[usize],
) -> [f32; 3] {
    let weight =
        |side: &Side, index: usize| 1.0 / (back(&side.profiles[index]).len() as f32 + 1.0).log2().max(1.0);
    let (mut common, mut apart) = (0.0, 0.0);
    for (side, own, other) in [(ours, a, b), (theirs, b, a)] {
        for (index, partner) in own.iter().filter_map(|index| Some((*index, side.partners[*index]?))) {
            *if other.binary_search(&partner).is_ok() { &mut common } else { &mut apart } +=
                weight(side, index);
        }
    }
    overlap(common / 2.0, apart)
}

/// Compilers and linkers mostly keep the order of the source. This is 1 where the neighbours on this
/// side put the function exactly at `other`.
fn in_place(side: &Side, index: usize, other: usize, step: isize) -> f32 {
    let fit = |(neighbour, partner): (usize, usize)| {
        let (own, theirs) = (index as isize - neighbour as isize, other as isize - partner as isize);
        if own.signum() == theirs.signum() {
            1.0 / (1.0 + own.abs_diff(theirs) as f32 + 0.2 * (own.abs() - 1) as f32)
        } else {
            0.0
        }
    };
    side.neighbours(index, step).map(fit).fold(0.0, f32::max)
}

fn lasting(sides: [&Side; 2], ours: usize, theirs: usize) -> [f32; LASTING] {
    let (a, b) = (&sides[0].profiles[ours], &sides[1].profiles[theirs]);
    let ratio = |a: usize, b: usize| ((a as f32 + 2.0) / (b as f32 + 2.0)).ln().abs();
    let rarity = 2.0 / (sides[0].count(a.hash) + sides[1].count(a.hash)) as f32;
    let is_same = f32::from(a.hash == b.hash);
    let traits = TRAITS.map(|which: Trait| shared_tokens(sides, a.of(which), b.of(which)));
    let rest = [
        1.0,
        is_same,
        is_same * rarity,
        ratio(a.instructions as usize, b.instructions as usize),
        ratio(a.branches as usize, b.branches as usize),
        ratio(a.callees.len(), b.callees.len()),
        ratio(a.callers.len(), b.callers.len()),
        a.parameters.abs_diff(b.parameters).min(3) as f32,
        f32::from(a.returns != b.returns),
    ];
    array(traits.into_iter().flatten().chain(rest))
}

fn surroundings(sides: [&Side; 2], ours: usize, theirs: usize) -> [f32; MEASURES - LASTING] {
    let (a, b) = (&sides[0].profiles[ours], &sides[1].profiles[theirs]);
    let [before, after] = [-1, 1]
        .map(|step| (in_place(sides[0], ours, theirs, step) + in_place(sides[1], theirs, ours, step)) / 2.0);
    let groups = [
        shared_links(sides, &a.callees, &b.callees, |it| &it.callers),
        shared_links(sides, &a.callers, &b.callers, |it| &it.callees),
        [before + after, before.min(after), (before + after).sqrt()],
    ];
    array(groups.into_iter().flatten())
}

pub fn measures(sides: [&Side; 2], ours: usize, theirs: usize) -> [f32; MEASURES] {
    array(lasting(sides, ours, theirs).into_iter().chain(surroundings(sides, ours, theirs)))
}

fn array<const N: usize>(mut values: impl Iterator<Item = f32>) -> [f32; N] {
    std::array::from_fn(|_| values.next().unwrap_or_default())
}
