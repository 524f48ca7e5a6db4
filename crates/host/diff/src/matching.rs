//! Pairs the functions of two programs. The surest pairs come first, and each is evidence for its
//! callers, its callees and its neighbours.

use std::collections::{BTreeSet, HashMap};

use schemars::JsonSchema;
use serde::Serialize;

use crate::likeness::{MEASURES, Model, Side, measures};
use crate::profile::{Profile, Trait};

/// A token or a link that more functions than this share suggests none of them.
const MAX_SHARERS: usize = 24;
/// How far from where its neighbours put it a function is looked for.
const REACH: isize = 5;
/// Each round takes the pairs that are at least this likely, until there are no more.
const THRESHOLDS: [f32; 5] = [0.99, 0.95, 0.85, 0.7, 0.5];
const MAX_ROUNDS: usize = 12;

#[derive(Clone, Copy, PartialEq, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Method {
    /// The pair was given by hand.
    Given,
    Symbol,
    Hash,
    Strings,
    Constants,
    CallGraph,
    Structure,
}

#[derive(Clone, Copy)]
pub struct Pair {
    /// Indices of profiles.
    pub ours: usize,
    pub theirs: usize,
    pub confidence: f32,
    pub method: Method,
}

struct Matcher<'p> {
    ours: Side<'p>,
    theirs: Side<'p>,
    /// The pairs that are beyond doubt.
    fixed: HashMap<usize, Method>,
    model: Model,
}

/// In the order of `ours`.
pub fn pair(ours: &[Profile], theirs: &[Profile], given: &[(usize, usize)]) -> Vec<Pair> {
    let mut matcher = Matcher::new(ours, theirs);
    let (here, there) = (by_symbol(ours), by_symbol(theirs));
    let named =
        here.iter().filter_map(|(symbol, index)| Some(((*index)?, (*there.get(symbol)?)?, Method::Symbol)));
    for (a, b, method) in given.iter().map(|(a, b)| (*a, *b, Method::Given)).chain(named) {
        if matcher.ours.partners[a].is_none() && matcher.theirs.partners[b].is_none() {
            matcher.link(a, Some(b));
            matcher.fixed.insert(a, method);
        }
    }
    // A pair that was made early may look wrong once its surroundings are known.
    for doubt in [0.9, 0.5] {
        for threshold in THRESHOLDS {
            (0..MAX_ROUNDS).take_while(|_| matcher.round(threshold)).for_each(drop);
        }
        let doubted: Vec<_> = matcher.pairs().filter(|pair| pair.confidence < doubt).collect();
        doubted.into_iter().for_each(|pair| matcher.link(pair.ours, None));
    }
    matcher.pairs().collect()
}

/// The measures of each candidate for one function, and which of them is its partner.
pub type Example = (Vec<[f32; MEASURES]>, Option<usize>);

/// Examples with few, then with most, of the other true pairs known.
pub fn examples(ours: &[Profile], theirs: &[Profile], truth: &[Option<usize>]) -> Vec<Example> {
    let mut examples = Vec::new();
    for (number, known_in_eight) in [1, 3, 5, 6, 6, 7, 7, 7, 7].into_iter().enumerate() {
        let mut matcher = Matcher::new(ours, theirs);
        let is_known =
            |index: &usize| crate::profile::token(Trait::Runs, (index, number)) % 8 < known_in_eight;
        (0..ours.len()).filter(is_known).for_each(|index| matcher.link(index, truth[index]));
        for a in (0..ours.len()).filter(|index| !is_known(index)) {
            let candidates = matcher.candidates(a);
            let all = candidates.iter().map(|b| measures([&matcher.ours, &matcher.theirs], a, *b));
            examples.push((all.collect(), candidates.iter().position(|b| truth[a] == Some(*b))));
        }
    }
    examples
}

/// `None` for a symbol that several functions have.
fn by_symbol(profiles: &[Profile]) -> HashMap<&str, Option<usize>> {
    let mut all = HashMap::new();
    for (index, symbol) in
        profiles.iter().enumerate().filter_map(|(index, it)| Some((index, it.symbol.as_deref()?)))
    {
        all.entry(symbol).and_modify(|only| *only = None).or_insert(Some(index));
    }
    all
}

impl<'p> Matcher<'p> {
    fn new(ours: &'p [Profile], theirs: &'p [Profile]) -> Self {
        Self {
            ours: Side::new(ours),
            theirs: Side::new(theirs),
            fixed: HashMap::new(),
            model: Model::default(),
        }
    }

    fn odds(&self, ours: usize, theirs: usize) -> f64 {
        self.model.odds([&self.ours, &self.theirs], ours, theirs)
    }

    fn link(&mut self, ours: usize, theirs: Option<usize>) {
        if let Some(old) = std::mem::replace(&mut self.ours.partners[ours], theirs) {
            self.theirs.partners[old] = None;
        }
        theirs.into_iter().for_each(|theirs| self.theirs.partners[theirs] = Some(ours));
    }

    fn candidates(&self, index: usize) -> BTreeSet<usize> {
        let (profile, theirs) = (&self.ours.profiles[index], &self.theirs);
        let sharers = profile
            .traits
            .iter()
            .flatten()
            .chain([&profile.hash])
            .filter_map(|token| theirs.holders.get(token));
        let partners = |links: &'_ [usize]| {
            Vec::from_iter(links.iter().filter_map(|it| Some(&theirs.profiles[self.ours.partners[*it]?])))
        };
        let linked = partners(&profile.callers)
            .into_iter()
            .map(|it| &it.callees)
            .chain(partners(&profile.callees).into_iter().map(|it| &it.callers));
        let free = |list: &Vec<usize>| {
            Vec::from_iter(
                list.iter().copied().filter(|it| theirs.partners[*it].is_none()).take(MAX_SHARERS + 1),
            )
        };
        let suggested = sharers
            .filter(|list| list.len() <= MAX_SHARERS / 4)
            .chain(linked)
            .map(free)
            .filter(|list| list.len() <= MAX_SHARERS);
        let neighbours = [-1, 1].into_iter().flat_map(|step| self.ours.neighbours(index, step));
        let near = neighbours.flat_map(|(own, partner)| {
            (-REACH..=REACH)
                .filter_map(move |shift| (partner + index).checked_sub(own)?.checked_add_signed(shift))
        });
        suggested.flatten().chain(near.filter(|it| theirs.partners.get(*it) == Some(&None))).collect()
    }

    /// Takes each pair that is the best for both of its functions, and says whether there was one.
    fn round(&mut self, threshold: f32) -> bool {
        let unmatched = (0..self.ours.profiles.len()).filter(|index| self.ours.partners[*index].is_none());
        let odds = |a, b| (a, b, self.odds(a, b));
        let scored: Vec<_> =
            unmatched.flat_map(|a| self.candidates(a).into_iter().map(move |b| odds(a, b))).collect();
        // A function has one partner at most, so its rivals share the odds.
        let (mut ours, mut theirs) =
            (vec![0.0; self.ours.profiles.len()], vec![0.0; self.theirs.profiles.len()]);
        for (a, b, odds) in &scored {
            ours[*a] += odds;
            theirs[*b] += odds;
        }
        let sure: Vec<_> = scored
            .into_iter()
            .filter(|(a, b, odds)| odds / (1.0 + ours[*a] + theirs[*b] - odds) > threshold.into())
            .collect();
        sure.iter().for_each(|(a, b, _)| self.link(*a, Some(*b)));
        !sure.is_empty()
    }

    fn pairs(&self) -> impl Iterator<Item = Pair> {
        let matched =
            self.ours.partners.iter().enumerate().filter_map(|(ours, theirs)| Some((ours, (*theirs)?)));
        matched.map(|(ours, theirs)| match self.fixed.get(&ours) {
            Some(method) => Pair { ours, theirs, confidence: 1.0, method: *method },
            None => Pair {
                ours,
                theirs,
                confidence: (1.0 - 1.0 / (1.0 + self.odds(ours, theirs))) as f32,
                method: self.method(ours, theirs),
            },
        })
    }

    /// The most telling thing that the two have in common.
    fn method(&self, ours: usize, theirs: usize) -> Method {
        let (a, b) = (&self.ours.profiles[ours], &self.theirs.profiles[theirs]);
        let share = |which| {
            a.of(which).iter().any(|token| b.of(which).contains(token) && self.ours.count(*token) <= 2)
        };
        let link = |own: &[usize], other: &[usize]| {
            own.iter().any(|it| self.ours.partners[*it].is_some_and(|it| other.contains(&it)))
        };
        match () {
            () if a.hash == b.hash && self.ours.count(a.hash) == 1 => Method::Hash,
            () if share(Trait::Strings) || share(Trait::Labels) => Method::Strings,
            () if share(Trait::Numbers) => Method::Constants,
            () if link(&a.callers, &b.callers) || link(&a.callees, &b.callees) => Method::CallGraph,
            () => Method::Structure,
        }
    }
}
