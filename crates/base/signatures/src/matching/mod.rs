//! Finds the library functions among a program's.
//!
//! A function's candidates are the entries with its shape or a rare feature of its, and those that its named callers,
//! callees and neighbours suggest. `score` weighs each. The surest matches are made first, and each is evidence for
//! the functions around it, so a build that no set has is named outwards from what has not changed. `extent` then marks
//! what lies between the matches.

mod catalogue;
mod extent;
mod score;
#[cfg(test)]
mod tests;

use program::Result;
use rayon::prelude::*;

use self::catalogue::{Catalogue, EntryId, NameId};
use self::score::{Context, Rarity};
use crate::features::is_system_call;
use crate::{Features, Set};

/// Each round takes the matches that score at least this, until there are no more.
const THRESHOLDS: [f32; 4] = [15.0, 9.0, 7.0, 5.5];
const MAX_ROUNDS: usize = 8;
/// By how much a name must beat any other.
const MARGIN: f32 = 1.5;
/// A feature or a callee that more entries than this share suggests none of them.
const MAX_SHARERS: usize = 24;
const MAX_SAME_SHAPE: usize = 96;
/// How many of a function's named callers are asked.
const MAX_CALLERS: usize = 6;
/// How many functions away a named one still counts as a neighbour.
const REACH: usize = 3;
/// A function with so many of an entry's instructions, or of its marks, is that entry wherever it lies.
const LARGE_INSTRUCTIONS: u16 = 24;
const LARGE_MARKS: usize = 3;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Callee<'p> {
    /// By its position among the functions.
    Own(u32),
    Imported(&'p str),
}

#[derive(Default)]
pub struct Function<'p> {
    pub features: Features,
    /// Taking a function's address counts as calling it. Sorted, and each is there once.
    pub callees: Vec<Callee<'p>>,
    /// The file's own name for it, as a set would have that.
    pub symbol: Option<&'p str>,
    pub origin: Origin,
}

/// What is known of a function before any matching.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Origin {
    #[default]
    Unknown,
    /// It is the program's own, as `main` is.
    Own,
    /// A compiler has put it just before the program's own code.
    Prelude,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Match {
    /// By its position among the sets.
    pub set: usize,
    pub name: Option<String>,
    /// It may do something that the library's function does not.
    pub is_doubtful: bool,
}

#[derive(Clone, Copy)]
struct Choice {
    entry: EntryId,
    score: f32,
    /// That of the best entry with another name.
    rival: f32,
}

struct Matcher<'m> {
    catalogue: &'m Catalogue<'m>,
    functions: &'m [Function<'m>],
    callers: Vec<Vec<u32>>,
    /// The names of the imports that each function calls, or `None` for one that no set knows.
    imports: Vec<Vec<Option<NameId>>>,
    matched: Vec<Option<EntryId>>,
    /// By name, whether a function has it.
    is_taken: Vec<bool>,
    best: Vec<Option<Choice>>,
    /// Something that its score depends on has changed.
    is_stale: Vec<bool>,
    rarity: Rarity,
}

/// The functions are in the order of their addresses. There is one result for each.
pub fn recognise(sets: &[Set], functions: &[Function]) -> Result<Vec<Option<Match>>> {
    let contents = sets.par_iter().map(Set::contents).collect::<Result<Vec<_>>>()?;
    let catalogue = Catalogue::new(&contents);
    let mut matcher = Matcher::new(&catalogue, functions);
    for threshold in THRESHOLDS {
        (0..MAX_ROUNDS).take_while(|_| matcher.round(threshold)).for_each(drop);
    }
    let mut matches = Vec::from_par_iter((0..functions.len()).into_par_iter().map(|it| matcher.conclude(it)));
    extent::drop_strays(&mut matches, |it| matcher.is_beyond_chance(it));
    extent::fill(&mut matches, functions, &matcher.callers);
    Ok(matches)
}

impl<'m> Matcher<'m> {
    fn new(catalogue: &'m Catalogue<'m>, functions: &'m [Function<'m>]) -> Self {
        let count = functions.len();
        let (mut callers, mut imports) = (vec![Vec::new(); count], vec![Vec::new(); count]);
        for (caller, function) in functions.iter().enumerate() {
            for callee in &function.callees {
                match callee {
                    Callee::Own(own) => callers[*own as usize].push(caller as u32),
                    Callee::Imported(name) => imports[caller].push(catalogue.ids.get(name).copied()),
                }
            }
        }
        Self {
            catalogue,
            functions,
            callers,
            imports,
            matched: vec![None; count],
            is_taken: vec![false; catalogue.names.len()],
            best: vec![None; count],
            is_stale: vec![true; count],
            rarity: Rarity::new(catalogue.entries.len()),
        }
    }

    fn own_callees(&self, function: usize) -> impl Iterator<Item = usize> + use<'m> {
        let callees = self.functions[function].callees.iter();
        callees.filter_map(|it| if let Callee::Own(own) = it { Some(*own as usize) } else { None })
    }

    /// Makes each match that is sure enough, and says whether there was one.
    fn round(&mut self, threshold: f32) -> bool {
        let is_open = |it: &usize| self.matched[*it].is_none() && self.functions[*it].origin != Origin::Own;
        let open = Vec::from_iter((0..self.functions.len()).filter(is_open));
        let stale = Vec::from_iter(open.iter().copied().filter(|it| std::mem::take(&mut self.is_stale[*it])));
        let choose = |(context, candidates): &mut (Context, Vec<EntryId>), function: &usize| {
            self.look_around(*function, context);
            self.choose(*function, context, candidates)
        };
        let chosen = Vec::from_par_iter(stale.par_iter().with_min_len(32).map_init(Default::default, choose));
        stale.into_iter().zip(chosen).for_each(|(function, choice)| self.best[function] = choice);
        let is_sure = |it: &Choice| it.score >= threshold && it.score >= it.rival + MARGIN;
        let mut sure =
            Vec::from_iter(open.into_iter().filter_map(|it| Some((it, self.best[it].filter(is_sure)?))));
        sure.sort_by(|a, b| b.1.score.total_cmp(&a.1.score));
        let mut new_names = rustc_hash::FxHashSet::default();
        for &(function, Choice { entry, .. }) in &sure {
            let name = self.catalogue.entry(entry).name;
            let is_free = !self.is_taken[name as usize] || self.is_exact(function, entry);
            if is_free && new_names.insert(name) {
                self.link(function, entry);
            } else {
                self.is_stale[function] = true;
            }
        }
        !sure.is_empty()
    }

    fn is_exact(&self, function: usize, entry: EntryId) -> bool {
        self.functions[function].features.shape == self.catalogue.entry(entry).features.shape
    }

    fn is_beyond_chance(&self, function: usize) -> bool {
        let features = &self.functions[function].features;
        let is_same = |entry: EntryId| {
            let shared =
                features.marks.iter().filter(|it| self.catalogue.entry(entry).features.marks.contains(it));
            shared.count() >= LARGE_MARKS
                || (self.is_exact(function, entry) && features.instructions >= LARGE_INSTRUCTIONS)
        };
        self.matched[function].is_some_and(is_same)
    }

    fn link(&mut self, function: usize, entry: EntryId) {
        self.matched[function] = Some(entry);
        self.is_taken[self.catalogue.entry(entry).name as usize] = true;
        let near = function.saturating_sub(REACH)..self.functions.len().min(function + REACH + 1);
        let callers = self.callers[function].iter().map(|it| *it as usize);
        for other in near.chain(callers).chain(self.own_callees(function)) {
            self.is_stale[other] = true;
        }
    }

    fn look_around(&self, function: usize, context: &mut Context) {
        let name = |it: usize| Some(self.catalogue.entry(self.matched[it]?).name);
        context.callees.clear();
        context.unnamed_callees = 0;
        for callee in self.own_callees(function).map(name) {
            context.unnamed_callees += usize::from(callee.is_none());
            context.callees.extend(callee);
        }
        context.callees.extend(self.imports[function].iter().flatten());
        context.unknown_imports = self.imports[function].iter().filter(|it| it.is_none()).count();
        let named =
            |it: &u32| self.matched[*it as usize].map(|entry| (entry, self.is_exact(*it as usize, entry)));
        context.callers.clear();
        context.callers.extend(self.callers[function].iter().filter_map(named).take(MAX_CALLERS));
        context.neighbours = [-1, 1].map(|side: isize| {
            let at = |distance: isize| *self.matched.get(function.checked_add_signed(side * distance)?)?;
            (1..=REACH as isize).find_map(|distance| Some((at(distance)?, side * distance)))
        });
        context.symbol = self.functions[function].symbol.map(|it| self.catalogue.ids.get(it).copied());
    }

    fn choose(&self, function: usize, context: &Context, candidates: &mut Vec<EntryId>) -> Option<Choice> {
        let (catalogue, features) = (self.catalogue, &self.functions[function].features);
        candidates.clear();
        let mut suggest = |most: usize, all: &mut dyn Iterator<Item = EntryId>| {
            let before = candidates.len();
            candidates.extend(all.take(most + 1));
            if candidates.len() > before + most {
                candidates.truncate(before);
            }
        };
        suggest(MAX_SAME_SHAPE, &mut catalogue.with_shape(features.shape));
        for mark in &features.marks {
            suggest(MAX_SHARERS, &mut catalogue.with_mark(*mark));
        }
        for name in context.symbol.iter().flatten() {
            suggest(MAX_SAME_SHAPE, &mut catalogue.by_name.get(*name).iter().copied());
        }
        for callers in context.callees.iter().map(|it| catalogue.by_callee.get(*it)) {
            candidates.extend(if callers.len() <= MAX_SHARERS { callers } else { &[] });
        }
        for users in features.numbers.iter().map(|it| catalogue.by_number.get((*it).into())) {
            candidates.extend(if users.len() <= MAX_SHARERS / 4 { users } else { &[] });
        }
        for (caller, _) in context.callers.iter().take(2) {
            let free = catalogue.callees(*caller).iter().filter(|it| !self.is_taken[**it as usize]);
            candidates.extend(free.flat_map(|it| catalogue.by_name.get(*it)));
        }
        for (neighbour, distance) in context.neighbours.iter().flatten() {
            candidates.extend(catalogue.around(*neighbour, distance.unsigned_abs() as u32 + 1));
        }
        candidates.sort_unstable();
        candidates.dedup();

        let mut best: Option<Choice> = None;
        for &entry in &*candidates {
            let name = catalogue.entry(entry).name;
            let Some(penalty) =
                score::for_taken(self.is_taken[name as usize], self.is_exact(function, entry))
            else {
                continue;
            };
            let score = score::of(catalogue, &self.rarity, features, context, entry) + penalty;
            best = Some(match best {
                None => Choice { entry, score, rival: f32::MIN },
                Some(old) => {
                    let is_rival = catalogue.entry(old.entry).name != name;
                    let rival = if is_rival { old.rival.max(old.score.min(score)) } else { old.rival };
                    if score > old.score { Choice { entry, score, rival } } else { Choice { rival, ..old } }
                }
            });
        }
        best
    }

    /// A match that was made early may look wrong once its surroundings are known.
    fn conclude(&self, function: usize) -> Option<Match> {
        const LEAST: f32 = THRESHOLDS[THRESHOLDS.len() - 1];
        let (catalogue, mut context) = (self.catalogue, Context::default());
        let entry = self.matched[function]
            .or(self.best[function].filter(|it| it.score >= LEAST).map(|it| it.entry))?;
        self.look_around(function, &mut context);
        let score = score::of(catalogue, &self.rarity, &self.functions[function].features, &context, entry);
        let name = catalogue.names[catalogue.entry(entry).name as usize];
        (score >= LEAST - MARGIN).then(|| Match {
            set: catalogue.entry(entry).set.into(),
            name: self.matched[function].map(|_| name.into()),
            is_doubtful: !self.does_no_more(function, entry, &context),
        })
    }

    /// Whether all that a function can act through is the library function's too: its callees, system calls and strings.
    /// A compiler may have put a callee's code in it, or split a part off.
    fn does_no_more(&self, function: usize, entry: EntryId, context: &Context) -> bool {
        let (catalogue, own) = (self.catalogue, &self.functions[function].features);
        let variants = catalogue.by_name.get(catalogue.entry(entry).name);
        let callees = || {
            variants.iter().flat_map(|it| catalogue.callees(*it)).flat_map(|it| catalogue.by_name.get(*it))
        };
        let with_callees = || variants.iter().chain(callees()).copied();
        let is_usual_call = |name: &NameId| {
            program::activity::is_routine(catalogue.names[*name as usize])
                || with_callees().any(|it| catalogue.calls(it, *name))
        };
        let is_usual_mark = |mark: &u32| match is_system_call(*mark) {
            true => with_callees().any(|it| catalogue.entry(it).features.marks.contains(mark)),
            false => catalogue.with_mark(*mark).next().is_some(),
        };
        let most = u32::from(catalogue.entry(entry).features.instructions) * 3 / 2 + 8;
        u32::from(own.instructions) <= most
            && context.unknown_imports == 0
            && context.callees.iter().all(is_usual_call)
            && own.marks.iter().all(is_usual_mark)
    }
}
