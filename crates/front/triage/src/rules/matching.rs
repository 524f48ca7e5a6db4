//! Finds the functions that, with their callees, do all that a rule asks for.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use memchr::memmem;
use program::activity::{Activity, Argument, Deed, Kind};
use program::managed::Declaration;
use program::{Address, Arch, Format, Image, Platform};

use super::{Pattern, Rule, Rules, System, Term};

/// A function that calls more is a dispatcher, whose callees have nothing to do with each other.
const MAX_CALLEES: usize = 32;
/// A longer string is a manual or a script, which mentions all sorts of things.
const MAX_STRING_BYTES: usize = 600;

pub struct Found<'a> {
    pub function: Address,
    /// Some for each term, in the rule's order.
    pub deeds: Vec<&'a Deed>,
}

struct Index<'a> {
    activity: &'a Activity,
    /// By each name that a rule may know the callee by.
    calls: BTreeMap<&'a str, Vec<&'a Deed>>,
    /// Every string in lower case, one after the other, and where each starts.
    joined: String,
    strings: Vec<(usize, &'a Deed)>,
    constants: HashMap<&'a str, Vec<&'a Deed>>,
    rare: Vec<&'a Deed>,
    callers: BTreeMap<Address, Vec<Address>>,
}

/// `CreateFileExW` is also `CreateFileEx` and `CreateFile`, and `__open64_2` is also `open`. The managed
/// `java.lang.Runtime.exec` is also `Runtime.exec` and `.exec`.
fn spellings(name: &str, is_managed: bool) -> BTreeSet<&str> {
    if let Some((class, _)) = name.rsplit_once('.').filter(|_| is_managed) {
        return BTreeSet::from([
            name,
            &name[class.rfind('.').map_or(0, |it| it + 1)..],
            &name[class.len()..],
        ]);
    }
    let strip = |name: &mut &'_ str, ends: &[&str]| {
        *name = ends.iter().find_map(|it| name.strip_suffix(it)).unwrap_or(name)
    };
    // Go's wrappers have the names of Windows' functions.
    let own =
        ["syscall.", "golang.org_x_sys_windows."].iter().find_map(|it| name.strip_prefix(it)).unwrap_or(name);
    let (mut all, mut stem) = (BTreeSet::from([name]), own.trim_start_matches('_'));
    for ends in [&["_chk", "_2", "_s"][..], &["A", "W"], &["Ex", "64"]] {
        strip(&mut stem, ends);
        all.insert(stem);
    }
    all
}

impl<'a> Index<'a> {
    fn new(activity: &'a Activity, is_managed: bool) -> Self {
        let (calls, joined, strings, constants, rare, callers) = Default::default();
        let mut index = Self { activity, calls, joined, strings, constants, rare, callers };
        let printed = crate::printed::Printed::of(activity);
        for deed in &activity.deeds {
            match deed.kind {
                Kind::Call => spellings(&deed.subject, is_managed)
                    .into_iter()
                    .for_each(|name| index.calls.entry(name).or_default().push(deed)),
                Kind::Constant => index.constants.entry(&deed.subject).or_default().push(deed),
                Kind::Instruction | Kind::Unpacking | Kind::Bytes | Kind::Com => index.rare.push(deed),
                _ => {}
            }
            let texts = deed.strings().filter(|it| it.len() <= MAX_STRING_BYTES || deed.kind != Kind::String);
            for text in texts.filter(|it| !printed.has(deed, it)) {
                index.strings.push((index.joined.len(), deed));
                index.joined += &text.to_lowercase();
                index.joined.push('\0');
            }
        }
        for group in activity.edges.chunk_by(|a, b| a.0 == b.0).filter(|it| it.len() <= MAX_CALLEES) {
            group.iter().for_each(|(caller, callee)| index.callers.entry(*callee).or_default().push(*caller));
        }
        index
    }

    fn strings_like(&self, pattern: &Pattern) -> Vec<&'a Deed> {
        let mut candidates = match pattern.literal() {
            "" => Vec::from_iter(0..self.strings.len()),
            literal => memmem::find_iter(self.joined.as_bytes(), literal)
                .map(|at| self.strings.partition_point(|it| it.0 <= at) - 1)
                .collect(),
        };
        candidates.dedup();
        let text = |start: usize| self.joined[start..].split('\0').next().unwrap_or_default();
        candidates
            .into_iter()
            .map(|it| self.strings[it])
            .filter(|it| pattern.matches(text(it.0)))
            .map(|it| it.1)
            .collect()
    }

    fn calls_of(&self, name: &str) -> Vec<&'a Deed> {
        let is_it =
            |known: &str| name.strip_suffix('*').map_or(known == name, |start| known.starts_with(start));
        self.calls
            .range(name.trim_end_matches('*')..)
            .take_while(|it| is_it(it.0))
            .flat_map(|it| it.1)
            .copied()
            .collect()
    }

    /// Each deed that fits, with the number of the alternative that it fits. `count` counts those.
    fn hits(&self, term: &Term) -> Vec<(usize, &'a Deed)> {
        let rare = |kind, pattern: &Pattern| {
            Vec::from_iter(
                self.rare
                    .iter()
                    .copied()
                    .filter(|it| it.kind == kind && pattern.matches(&it.subject.to_lowercase())),
            )
        };
        let calls = term
            .call
            .split_whitespace()
            .map(|name| self.calls_of(name).into_iter().filter(|it| term.admits(it)).collect());
        let alternatives = calls
            .chain(term.string.iter().map(|it| self.strings_like(it)))
            .chain(
                term.constant
                    .iter()
                    .map(|it| self.constants.get(format!("{it:#x}").as_str()).cloned().unwrap_or_default()),
            )
            .chain(term.bytes.iter().map(|wanted| {
                let fits = |hex: &str| {
                    wanted.len() <= hex.len()
                        && wanted.chars().zip(hex.chars()).all(|(a, b)| a == b || a == '?')
                };
                self.rare.iter().copied().filter(|it| it.kind == Kind::Bytes && fits(&it.subject)).collect()
            }))
            .chain(term.com.iter().map(|it| rare(Kind::Com, it)))
            .chain(term.instruction.iter().map(|it| rare(Kind::Instruction, it)))
            .chain(term.unpacking.iter().map(|it| rare(Kind::Unpacking, it)))
            .chain(term.any.iter().map(|it| self.hits(it).into_iter().map(|it| it.1).collect()));
        alternatives
            .enumerate()
            .flat_map(|(number, deeds): (_, Vec<_>)| deeds.into_iter().map(move |it| (number, it)))
            .collect()
    }

    fn scope(&self, function: Address, depth: u8) -> BTreeSet<Address> {
        (0..depth).fold(BTreeSet::from([function]), |inner, _| {
            let callees = inner
                .iter()
                .filter(|it| self.activity.callees(**it).count() <= MAX_CALLEES)
                .flat_map(|it| self.activity.callees(*it));
            callees.chain(inner.iter().copied()).collect()
        })
    }

    /// Only the innermost functions are given: not their callers as well.
    fn matches(&self, rule: &Rule) -> Vec<Found<'a>> {
        let hits = rule
            .all
            .iter()
            .map(|term| Some(self.hits(term)).filter(|it| !it.is_empty()))
            .collect::<Option<Vec<_>>>()
            .unwrap_or_default();
        let rarest = hits.iter().min_by_key(|it| it.len()).into_iter().flatten();
        let (mut candidates, mut found) =
            (BTreeSet::from_iter(rarest.map(|it| it.1.function)), Vec::<Found>::new());
        for depth in 0..=rule.depth {
            for function in &candidates {
                let scope = self.scope(*function, depth);
                let deeds = || {
                    let mut last = None;
                    let satisfy = |(term, hits): (&Term, &Vec<_>)| {
                        let deeds = term.satisfy(hits, &scope, rule.in_order.then_some(last))?;
                        last = deeds.iter().copied().max_by_key(|it| it.address);
                        Some(deeds)
                    };
                    rule.all.iter().zip(&hits).map(satisfy).collect::<Option<Vec<_>>>()
                };
                if let Some(deeds) =
                    found.iter().all(|it| !scope.contains(&it.function)).then(deeds).flatten()
                {
                    let mut deeds = deeds.concat();
                    deeds.dedup();
                    found.push(Found { function: *function, deeds });
                }
            }
            let callers =
                Vec::from_iter(candidates.iter().filter_map(|it| self.callers.get(it)).flatten().copied());
            candidates.extend(callers);
        }
        found
    }
}

impl Term {
    fn admits(&self, call: &Deed) -> bool {
        let has_text = |it: &Argument| {
            let texts = it.text.iter().chain(&it.label).map(|it| it.to_lowercase());
            self.text.is_empty() || texts.into_iter().any(|text| self.text.iter().any(|it| it.matches(&text)))
        };
        let is_number = |it: &Argument| {
            self.is.is_empty()
                || it.number.is_some_and(|number| self.is.iter().any(|it| *it as u32 == number as u32))
        };
        let has_bits = |it: &Argument| {
            self.bits.is_none_or(|bits| it.number.is_some_and(|number| number & bits as u64 == bits as u64))
        };
        let mut arguments =
            call.arguments.iter().zip(1..).filter(|it| self.argument.is_none_or(|wanted| wanted == it.1));
        let mut sources = arguments.clone().filter_map(|it| it.0.source.as_ref()).peekable();
        let is_from = |source: &String| self.from.iter().any(|it| it.matches(&source.to_lowercase()));
        if !self.from.is_empty() && sources.peek().is_some() && !sources.any(is_from) {
            return false;
        }
        let is_open = self.text.is_empty() && self.is.is_empty() && self.bits.is_none();
        is_open || arguments.any(|(it, _)| has_text(it) && is_number(it) && has_bits(it))
    }

    /// For each of `count` alternatives, the deed in the scope that says most. Where order counts, it is the first that
    /// follows the last term's.
    fn satisfy<'a>(
        &self,
        hits: &[(usize, &'a Deed)],
        scope: &BTreeSet<Address>,
        order: Option<Option<&Deed>>,
    ) -> Option<Vec<&'a Deed>> {
        let best = |group: &[(usize, &'a Deed)]| {
            let inside = group.iter().rev().map(|it| it.1).filter(|it| scope.contains(&it.function));
            let follows = |it: &&Deed| {
                order.flatten().is_none_or(|last| last.function != it.function || last.address < it.address)
            };
            match order {
                Some(_) => inside.filter(follows).min_by_key(|it| it.address),
                None => inside.max_by_key(|it| {
                    (
                        it.kind == Kind::Call,
                        it.strings().count(),
                        it.arguments.iter().any(|it| it.source.is_some()),
                    )
                }),
            }
        };
        let (mut deeds, count) =
            (Vec::from_iter(hits.chunk_by(|a, b| a.0 == b.0).filter_map(best)), self.count.unwrap_or(1));
        deeds.sort_by_key(|it| std::cmp::Reverse((it.kind == Kind::Call, it.strings().count())));
        (deeds.len() >= count).then(|| deeds[..count].into())
    }
}

/// A rule that matches: what the manifest says for it, and the functions, unless it asks nothing of those.
pub struct Outcome<'r, 'a> {
    pub rule: &'r Rule,
    pub declared: Vec<&'a Declaration>,
    pub found: Vec<Found<'a>>,
}

impl Rules {
    pub(crate) fn apply<'r, 'a>(
        &'r self,
        activity: &'a Activity,
        image: &Image,
        manifest: &'a [Declaration],
    ) -> Vec<Outcome<'r, 'a>> {
        let systems: &[System] = match (image.arch, image.platform) {
            (Arch::Cil, _) => &[System::Dotnet, System::Windows],
            (Arch::Dalvik, _) => &[System::Java, System::Android],
            (Arch::Jvm, _) => &[System::Java],
            (_, Platform::Windows) => &[System::Windows],
            _ if image.format == Format::Raw => &[System::Windows, System::Unix],
            _ => &[System::Unix],
        };
        let (index, texts) = (
            Index::new(activity, image.arch.is_managed()),
            Vec::from_iter(manifest.iter().map(|it| it.to_string().to_lowercase())),
        );
        let outcome = |rule: &'r Rule| {
            let Rule { declares, all, .. } = rule;
            let declared = declares
                .iter()
                .map(|pattern| Some(&manifest[texts.iter().position(|it| pattern.matches(it))?]));
            // A DEX file without its package may have any manifest.
            let declared = declared
                .collect::<Option<_>>()
                .or((image.format == Format::Dex && !all.is_empty()).then(Vec::new))?;
            Some(Outcome { rule, declared, found: index.matches(rule) })
                .filter(|it| all.is_empty() || !it.found.is_empty())
        };
        self.rules
            .iter()
            .filter(|it| it.platform.is_none_or(|it| systems.contains(&it)))
            .filter_map(outcome)
            .collect()
    }
}
