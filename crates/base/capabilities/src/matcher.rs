//! Collects features from the smallest scope up, and tries the rules that they could make match.

use std::collections::BTreeSet;
use std::rc::Rc;

use program::Address;
use program::activity::{Deed, Kind as Did};
use program::text::{quoted, shorten};
use rustc_hash::FxHashMap;

use crate::texts::Texts;
use crate::{Capability, Feature, KEYS, Kind, Logic, Rules, Scope};

const MAX_PLACES: usize = 4;
const MAX_FEATURES: usize = 6;
const MAX_SHOWN_CHARACTERS: usize = 120;
const SHORTEST_STRING: usize = 4;

#[derive(Clone)]
enum Detail {
    None,
    /// The string that a pattern has matched.
    Text(Rc<str>),
    /// What has made a rule match.
    Reasons(Rc<[Sighting]>),
}

#[derive(Clone)]
struct Sighting {
    feature: u32,
    at: Address,
    is_recovered: bool,
    detail: Detail,
}

pub struct Matcher<'r> {
    rules: &'r Rules,
    names: FxHashMap<(Kind, &'r str), u32>,
    numbers: FxHashMap<(bool, Option<u8>, i128), u32>,
    /// By their first byte.
    bytes: Vec<Vec<(u32, &'r [u8])>>,
    /// For code, and for the file as a whole.
    texts: [Texts<'r>; 2],
    known_texts: FxHashMap<Rc<str>, Vec<u32>>,
    /// For each scope: the rules that mention each feature, and those that match though none is there.
    users: [Vec<Vec<u32>>; 4],
    unconditional: [Vec<u32>; 4],
    /// At how many places each feature is, in the scope that is being ended.
    counts: Vec<u32>,
    /// All that the open scopes have, the largest's first, and where each of the smaller three starts.
    seen: Vec<Sighting>,
    starts: [usize; 3],
    /// The smallest scope that is open.
    pub(crate) scope: Scope,
    is_recovered: bool,
    /// What emulation has shown, sorted, and the part of that which is about the open function.
    recovered: &'r [Deed],
    own: Vec<&'r Deed>,
    function: Option<Address>,
    found: Vec<Vec<Capability>>,
}

fn holds(logic: &Logic, counts: &[u32]) -> bool {
    match logic {
        Logic::Count(feature, least, most) => (*least..=*most).contains(&counts[*feature as usize]),
        Logic::AtLeast(0, _) => true,
        Logic::AtLeast(count, all) if *count as usize == all.len() => all.iter().all(|it| holds(it, counts)),
        Logic::AtLeast(count, all) => {
            all.iter().filter(|it| holds(it, counts)).nth(*count as usize - 1).is_some()
        }
        Logic::Not(inner) => !holds(inner, counts),
    }
}

impl<'r> Matcher<'r> {
    /// `facts` are the file's system, processor and formats. A file for `any` system is for each.
    pub fn new(rules: &'r Rules, facts: &[(Kind, &str)], recovered: &'r [Deed]) -> Self {
        let size = rules.features.len();
        let (mut names, mut numbers, mut bytes) =
            (FxHashMap::default(), FxHashMap::default(), vec![Vec::new(); 256]);
        let mut counts = vec![0; size];
        for (id, feature) in (0..).zip(&rules.features) {
            match feature {
                Feature::Name(kind, name) => {
                    let is_any = *kind == Kind::Os && (name == "any" || facts.contains(&(Kind::Os, "any")));
                    counts[id as usize] = u32::from(is_any || facts.contains(&(*kind, name)));
                    names.insert((*kind, name.as_str()), id);
                }
                Feature::Number(operand, value) => drop(numbers.insert((false, *operand, *value), id)),
                Feature::Offset(operand, value) => drop(numbers.insert((true, *operand, *value), id)),
                Feature::Bytes(wanted) => bytes[usize::from(wanted[0])].push((id, &wanted[..])),
                _ => {}
            }
        }
        let mut users = [(); 4].map(|()| vec![Vec::new(); size]);
        let mut unconditional: [Vec<u32>; 4] = Default::default();
        for (index, rule) in (0..).zip(&rules.rules) {
            rule.logic.each_feature(&mut |it| users[rule.scope as usize][it as usize].push(index));
            unconditional[rule.scope as usize].extend(holds(&rule.logic, &counts).then_some(index));
        }
        let texts = [&users[..3], &users[3..]].map(|scopes| {
            Texts::new(&rules.features, |id| scopes.iter().any(|it| !it[id as usize].is_empty()))
        });
        Self {
            rules,
            names,
            numbers,
            bytes,
            texts,
            known_texts: FxHashMap::default(),
            users,
            unconditional,
            counts,
            seen: Vec::new(),
            starts: [0; 3],
            scope: Scope::File,
            is_recovered: false,
            recovered,
            own: Vec::new(),
            function: None,
            found: vec![Vec::new(); rules.rules.len()],
        }
    }

    fn see(&mut self, feature: u32, at: Address, detail: Detail) {
        self.seen.push(Sighting { feature, at, is_recovered: self.is_recovered, detail });
    }

    pub fn name(&mut self, kind: Kind, name: &str, at: Address) {
        let names: &FxHashMap<(Kind, &str), u32> = &self.names;
        if let Some(&id) = names.get(&(kind, name)) {
            self.see(id, at, Detail::None);
        }
    }

    pub fn characteristic(&mut self, name: &str, at: Address) {
        self.name(Kind::Characteristic, name, at);
    }

    /// A call or an import. `CreateFileW` is `CreateFile` too, and an import is also known with its library.
    pub fn symbol(&mut self, kind: Kind, library: Option<&str>, name: &str, at: Address) {
        let library = library.unwrap_or_default().to_lowercase();
        let library =
            [".dll", ".drv", ".so"].iter().find_map(|it| library.strip_suffix(it)).unwrap_or(&library);
        if let Some((_, ordinal)) = name.rsplit_once("_ordinal_") {
            return self.name(kind, &format!("{library}.#{ordinal}"), at);
        }
        for name in [name].into_iter().chain(name.strip_suffix(['A', 'W'])) {
            self.name(kind, name, at);
            if kind == Kind::Import {
                self.name(kind, &format!("{library}.{name}"), at);
            }
        }
    }

    fn value(&mut self, is_offset: bool, operand: Option<u8>, value: i128, at: Address) {
        for operand in [None].into_iter().chain(operand.map(Some)) {
            if let Some(&id) = self.numbers.get(&(is_offset, operand, value)) {
                self.see(id, at, Detail::None);
            }
        }
    }

    pub fn number(&mut self, operand: Option<u8>, value: impl Into<i128>, at: Address) {
        self.value(false, operand, value.into(), at);
    }

    pub fn offset(&mut self, operand: Option<u8>, value: impl Into<i128>, at: Address) {
        self.value(true, operand, value.into(), at);
    }

    /// Those from where an instruction points on.
    pub fn bytes(&mut self, bytes: &[u8], at: Address) {
        let wanted = bytes.first().map_or(&[][..], |it| &self.bytes[usize::from(*it)]);
        for id in Vec::from_iter(wanted.iter().filter(|it| bytes.starts_with(it.1)).map(|it| it.0)) {
            self.see(id, at, Detail::None);
        }
    }

    pub fn string(&mut self, text: &str, at: Address) {
        if text.len() < SHORTEST_STRING {
            return;
        }
        self.name(Kind::String, text, at);
        let (text, ids) = match self.known_texts.get_key_value(text) {
            _ if self.scope == Scope::File => (text.into(), self.texts[1].matching(text)),
            Some((text, ids)) => (text.clone(), ids.clone()),
            None => {
                let (text, ids) = (Rc::<str>::from(text), self.texts[0].matching(text));
                self.known_texts.insert(text.clone(), ids.clone());
                (text, ids)
            }
        };
        ids.into_iter().for_each(|id| self.see(id, at, Detail::Text(text.clone())));
    }

    fn recover(&mut self, deed: &Deed) {
        self.is_recovered = true;
        if deed.kind == Did::Call {
            self.symbol(Kind::Api, None, &deed.subject, deed.address);
        } else {
            self.string(&deed.subject, deed.address);
        }
        self.is_recovered = false;
    }

    /// `inside` shows its features, and those of the smaller scopes in it.
    pub fn within(&mut self, scope: Scope, at: Address, inside: impl FnOnce(&mut Self)) {
        let outer = std::mem::replace(&mut self.scope, scope);
        self.starts[scope as usize] = self.seen.len();
        match scope {
            Scope::Function => {
                let rest = &self.recovered[self.recovered.partition_point(|it| it.function < at)..];
                (self.function, self.own) =
                    (Some(at), rest.iter().take_while(|it| it.function == at).collect());
            }
            Scope::Block => self.name(Kind::Blocks, "", at),
            _ => {}
        }
        inside(self);
        let is_here = |deed: &mut &Deed| scope == Scope::Function || deed.address == at;
        if scope != Scope::Block && !self.own.is_empty() {
            Vec::from_iter(self.own.extract_if(.., is_here)).into_iter().for_each(|it| self.recover(it));
        }
        let start = self.starts[scope as usize];
        self.end(start, at);
        if scope == Scope::Function {
            // The file has none of a function's features but its matches.
            let own = self.seen.split_off(start);
            self.seen.extend(own.into_iter().filter(|it| matches!(it.detail, Detail::Reasons(_))));
        }
        self.scope = outer;
    }

    fn end(&mut self, start: usize, at: Address) {
        let (rules, scope) = (self.rules, self.scope as usize);
        let mut own = self.seen.split_off(start);
        own.sort_by_key(|it| (it.feature, it.at, it.is_recovered));
        own.dedup_by_key(|it| (it.feature, it.at));
        let mut pending = BTreeSet::from_iter(self.unconditional[scope].iter().copied());
        for group in own.chunk_by(|a, b| a.feature == b.feature) {
            self.counts[group[0].feature as usize] += group.len() as u32;
            pending.extend(&self.users[scope][group[0].feature as usize]);
        }
        while let Some(index) = pending.pop_first() {
            let rule = &rules.rules[index as usize];
            if !holds(&rule.logic, &self.counts) {
                continue;
            }
            let mut reasons = Vec::new();
            self.explain(&rule.logic, &own, &mut reasons);
            let is_recovered = reasons.iter().any(|it| it.is_recovered);
            reasons.truncate(MAX_FEATURES);
            if rule.is_shown && self.found[index as usize].len() < MAX_PLACES {
                let is_in_code = self.scope != Scope::File;
                let capability = Capability {
                    rule: rule.name.clone(),
                    function: self.function.filter(|_| is_in_code),
                    address: is_in_code.then_some(at),
                    features: reasons.iter().map(|it| self.spell(it)).collect(),
                    is_recovered,
                };
                self.found[index as usize].push(capability);
            }
            let detail = Detail::Reasons(reasons.into());
            for &feature in &rule.gives {
                if own.iter().all(|it| (it.feature, it.at) != (feature, at)) {
                    self.counts[feature as usize] += 1;
                    own.push(Sighting { feature, at, is_recovered, detail: detail.clone() });
                }
                pending.extend(&self.users[scope][feature as usize]);
            }
        }
        own.iter().for_each(|it| self.counts[it.feature as usize] -= 1);
        self.seen.append(&mut own);
    }

    /// One sighting for each feature that is needed, with a rule's own reasons in place of its match.
    fn explain(&self, logic: &Logic, seen: &[Sighting], reasons: &mut Vec<Sighting>) {
        match logic {
            Logic::Count(feature, ..) => {
                let all = seen.iter().filter(|it| it.feature == *feature);
                let Some(first) = all.clone().find(|it| !it.is_recovered).or(all.clone().next()) else {
                    return;
                };
                let inner = if let Detail::Reasons(inner) = &first.detail {
                    inner
                } else {
                    std::slice::from_ref(first)
                };
                for reason in inner {
                    let is_new = reasons.iter().all(|it| it.feature != reason.feature);
                    reasons.extend(
                        is_new.then(|| Sighting { is_recovered: first.is_recovered, ..reason.clone() }),
                    );
                }
            }
            Logic::AtLeast(count, all) => {
                let needed = all.iter().filter(|it| holds(it, &self.counts)).take(*count as usize);
                needed.for_each(|it| self.explain(it, seen, reasons));
            }
            Logic::Not(_) => {}
        }
    }

    fn spell(&self, sighting: &Sighting) -> String {
        let string = |text: &str| format!("string {}", quoted(&shorten(text, MAX_SHOWN_CHARACTERS)));
        let signed =
            |value: &i128| format!("{}{:#x}", if *value < 0 { "-" } else { "" }, value.unsigned_abs());
        match (&self.rules.features[sighting.feature as usize], &sighting.detail) {
            (_, Detail::Text(text)) => string(text),
            (
                Feature::Name(Kind::String, text) | Feature::Substring(text) | Feature::Expression(text, _),
                _,
            ) => string(text),
            (Feature::Name(Kind::Characteristic, name), _) => name.clone(),
            (Feature::Name(kind, name), _) => {
                format!("{} {name}", KEYS.iter().find(|it| it.1 == *kind).map_or("", |it| it.0))
                    .trim_end()
                    .into()
            }
            (Feature::Number(_, value), _) => format!("number {}", signed(value)),
            (Feature::Offset(_, value), _) => format!("offset {}", signed(value)),
            (Feature::Bytes(bytes), _) => {
                bytes.iter().take(16).fold("bytes ".into(), |all, it| format!("{all}{it:02x}"))
            }
        }
    }

    /// Sorted by the rules' names.
    pub fn finish(mut self) -> Vec<Capability> {
        self.recovered.iter().filter(|it| it.kind != Did::Call).for_each(|it| self.recover(it));
        self.end(0, Address(0));
        let mut all = self.found.concat();
        all.sort_by(|a, b| a.rule.cmp(&b.rule));
        all
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rule(name: &str, scope: &str, features: &str) -> String {
        format!(
            "rule:\n  meta:\n    name: {name}\n    namespace: all/{name}\n    scopes: {{static: {scope}}}\n  features: [{features}]"
        )
    }

    /// The rules that match a function of two blocks, each with one instruction.
    fn matching(texts: &[String]) -> Vec<String> {
        let rules = Rules::read(texts.iter().map(|it| ("rule.yml", it.as_str()))).unwrap();
        let mut matcher = Matcher::new(&rules, &[(Kind::Os, "linux")], &[]);
        matcher.within(Scope::Function, Address(1), |matcher| {
            for (at, number) in [(Address(1), 7), (Address(2), u64::MAX)] {
                matcher.within(Scope::Block, at, |matcher| {
                    matcher.within(Scope::Instruction, at, |matcher| {
                        matcher.symbol(Kind::Api, None, "CreateFileW", at);
                        matcher.number(Some(1), number, at);
                        matcher.string("C:\\Temp\\{a}[1].EXE", at);
                    })
                });
            }
        });
        Vec::from_iter(BTreeSet::from_iter(matcher.finish().into_iter().map(|it| it.rule)))
    }

    #[test]
    fn statements_scopes_and_counts_mean_what_they_do_to_capa() {
        for (scope, features, is_match) in [
            ("function", "and: [number: 7, number: 0xFFFFFFFFFFFFFFFF = all]", true),
            ("basic block", "and: [number: 7, number: 0xFFFFFFFFFFFFFFFF]", false),
            ("function", "and: [basic block: [and: [number: 7, api: kernel32.CreateFile]], os: linux]", true),
            ("function", "and: [number: 7, os: windows]", false),
            ("function", "instruction: ['operand[1].number': 7, api: CreateFileW]", true),
            ("function", "instruction: ['operand[0].number': 7]", false),
            ("function", "count(api(CreateFile)): 2", true),
            ("function", "count(api(CreateFile)): 3 or more", false),
            ("function", "count(basic blocks): '(1, 2)'", true),
            ("function", "count(number(9)): 0", true),
            ("function", "and: [number: 7, not: [api: CreateFile]]", false),
            ("basic block", "not: [number: 7]", true),
            ("function", "2 or more: [number: 7, number: 7, number: 8]", false),
            ("function", "and: [optional: [number: 8], or: [call: [number: 8], substring: Temp]]", true),
            ("function", "substring: temp", false),
            ("function", r"string: '/temp\\{a}[[]\d\]\.(exe|dll)\Z/i'", true),
            ("function", r"string: '/Temp(?!\\)/'", false),
            ("file", "substring: Temp", false),
        ] {
            assert_eq!(!matching(&[rule("it", scope, features)]).is_empty(), is_match, "{features}");
        }
    }

    #[test]
    fn a_rule_sees_others_by_name_or_namespace_whatever_their_order() {
        let texts = [
            rule("a", "file", "count(match(c)): 2"),
            rule("b", "function", "and: [match: all/c, not: [match: d]]"),
            rule("c", "instruction", "api: CreateFile"),
            rule("d", "function", "number: 8"),
        ];
        assert_eq!(matching(&texts), ["a", "b", "c"]);
        let error = |text: String| Rules::read([("rule.yml", &*text)]).err().unwrap().message;
        assert!(error(rule("a", "file", "match: all")).contains("depend on themselves"));
        assert!(error(rule("a", "file", "match: b")).contains("no rule or namespace"));
        assert!(error(rule("a", "file", "apii: b")).contains("no feature `apii`"));
    }
}
