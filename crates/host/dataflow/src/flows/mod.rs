//! Finds the calls that can take an argument from some source, over the whole program and through memory.

mod building;
mod conditions;
mod effects;
mod graph;
mod guards;
mod library;
mod memory;
mod order;
mod places;

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use engine::View;
use program::text::{bare, closest, shorten};
use program::{Address, Error, FunctionKind, Result};
use rustc_hash::FxHashMap;
use schemars::JsonSchema;
use serde::Serialize;

use self::building::{Called, Model};
use self::graph::{Node, Rule, Site};
use self::guards::{Guard, Reached};
use self::library::Effect;
pub use self::memory::{Crossing, Memory};
use self::places::Extent;

/// Of a longer path, the text shows the start and the end.
const STEPS_SHOWN: usize = 14;
const MAX_CALLERS: usize = 32;

#[derive(Serialize, JsonSchema)]
pub struct Flow {
    pub function: String,
    address: Address,
    pub call: String,
    /// From 1.
    argument: usize,
    /// It is what the argument points to that comes from the source.
    is_pointed_to: bool,
    pub source: String,
    /// One of the shortest, from the source to the call.
    path: Vec<Line>,
    /// The conditions along it that test what comes from a source.
    guards: Vec<Guard>,
}

#[derive(PartialEq, Serialize, JsonSchema)]
pub struct Line {
    function: String,
    address: Address,
    code: String,
}

pub struct Flows {
    pub all: Vec<Flow>,
    /// How many calls of the sinks the program has.
    pub call_count: usize,
    /// What may have hidden a flow.
    pub warnings: Vec<String>,
}

/// A function, and which of its arguments: all, one, or all from one on.
struct Wanted<'w> {
    name: &'w str,
    arguments: Option<std::ops::RangeInclusive<usize>>,
    /// The user has named it, and not only its group.
    is_named: bool,
}

impl<'w> Wanted<'w> {
    fn list(given: &'w [String], groups: &[(&'static str, &'static str)]) -> Vec<Self> {
        let read = |word: &'w str, is_named| {
            let numbered = word.rsplit_once(':').and_then(|(name, number)| {
                let first = number.trim_end_matches('+').parse().ok()?;
                Some((name, Some(first..=if number.ends_with('+') { usize::MAX } else { first })))
            });
            let (name, arguments) = numbered.unwrap_or((word, None));
            Self { name, arguments, is_named }
        };
        let expand = |word: &'w str| match groups.iter().find(|it| it.0 == word) {
            Some((_, all)) => all.split_whitespace().map(|it| read(it, false)).collect(),
            None => vec![read(word, true)],
        };
        given
            .iter()
            .flat_map(|it| it.split([' ', ',']))
            .filter(|it| !it.is_empty())
            .flat_map(expand)
            .collect()
    }

    fn is(&self, name: &str) -> bool {
        name == self.name || library::stem(name) == self.name
    }

    /// Their positions in the call.
    fn arguments(&self, call: &Called) -> Vec<usize> {
        let range = self.arguments.clone().unwrap_or(1..=usize::MAX);
        range.map(|it| library::position(&call.name, it)).take_while(|it| *it < call.values.len()).collect()
    }
}

/// Refuses a name that the program lacks, since no flow would look like an answer.
fn check_names(
    view: &View,
    wanted: &[Wanted],
    groups: &[(&str, &str)],
    warnings: &mut Vec<String>,
) -> Result<()> {
    let imports = view.image().imports.iter().map(|it| view.name(it.slot));
    let names =
        BTreeSet::from_iter(view.facts().functions.iter().map(|it| view.name(it.entry)).chain(imports));
    for missing in wanted.iter().filter(|it| it.is_named && !names.iter().any(|name| it.is(name))) {
        let message = format!("the program has no function `{}`", shorten(missing.name, 80));
        if library::effects(missing.name).is_none() {
            let groups = Vec::from_iter(groups.iter().map(|it| it.0)).join(", ");
            let near =
                closest(missing.name, names.iter().map(|it| &**it)).map(|it| format!("closest: {it}; "));
            return Err(Error::not_found(message)
                .hint(format!("{}the groups are {groups}", near.unwrap_or_default())));
        }
        warnings.push(message);
    }
    Ok(())
}

pub fn find(view: &View, sources: &[String], sinks: &[String]) -> Result<Flows> {
    view.require_native("following values")?;
    let (sources, sinks) = (Wanted::list(sources, &library::SOURCES), Wanted::list(sinks, &library::SINKS));
    if sources.is_empty() || sinks.is_empty() {
        return Err(Error::invalid("name at least one source and one sink"));
    }
    let mut warnings = Vec::new();
    check_names(view, &sources, &library::SOURCES, &mut warnings)?;
    check_names(view, &sinks, &library::SINKS, &mut warnings)?;
    let own = Vec::from_iter(view.facts().functions.iter().filter(|it| it.kind == FunctionKind::Code));
    let mut model = Model::of(view, &own)?;
    let origins = model.origins(&sources);
    let ends = model.ends(&sinks);
    model.solve()?;

    let mut first = Vec::from_iter(model.graph.reach(origins.keys().copied()).into_keys());
    first.sort_unstable();
    model.heed_order(first.into_iter());
    let reached = Reached::new(&model, model.graph.reach(origins.keys().copied()));
    let mut candidates = BTreeMap::<_, Vec<_>>::new();
    for (call, argument, nodes) in &ends {
        let end = nodes.iter().find(|it| reached.before.contains_key(it));
        end.into_iter().for_each(|end| {
            candidates.entry((call.site.address, *argument)).or_default().push((call, *end, *end != nodes[0]))
        });
    }
    let flow = |argument, (call, end, is_pointed_to): (&Called, Node, bool)| {
        let nodes = reached.path(end);
        let sites = Vec::from_iter(
            nodes.iter().filter_map(|it| model.graph.nodes[*it as usize].site).chain([call.site]),
        );
        let mut path = Vec::from_iter(sites.iter().rev().map(|it| model.line(*it)));
        path.dedup_by(|a, b| (&a.function, &a.code) == (&b.function, &b.code));
        path.reverse();
        Flow {
            function: model.line(call.site).function,
            address: call.site.address,
            call: call.name.clone(),
            argument,
            is_pointed_to,
            source: origins[&nodes[0]].clone(),
            path,
            guards: model.guards(&nodes, &sites, &reached),
        }
    };
    // Of the callers of the function that has the call, the least careful counts.
    let least_guarded = |((_, argument), all): ((Address, usize), Vec<_>)| {
        let flows = all.into_iter().take(MAX_CALLERS).map(|it| flow(argument, it));
        flows.min_by_key(|it| (it.guards.iter().filter(|it| it.covers).count(), it.guards.len()))
    };
    let all = candidates.into_iter().filter_map(least_guarded).collect();
    let is_short = |it: &&Wanted| {
        it.is_named
            && model.calls.iter().any(|call| it.is(&call.name))
            && ends.iter().all(|end| !it.is(&end.0.name))
    };
    warnings.extend(
        sinks.iter().filter(is_short).map(|it| format!("no call of `{}` has that argument", it.name)),
    );
    warnings.extend(origins.is_empty().then(|| "the program's own code calls none of the sources".into()));
    warnings.extend(model.gaps(&reached.before));
    let call_count = BTreeSet::from_iter(ends.iter().map(|it| it.0.site.address)).len();
    Ok(Flows { all, call_count, warnings })
}

impl Model<'_> {
    /// The nodes that input comes from, each with its source's name.
    fn origins(&mut self, sources: &[Wanted]) -> BTreeMap<Node, String> {
        let mut origins = BTreeMap::new();
        for wanted in sources {
            let is_parameter = wanted.arguments.as_ref().is_some_and(|it| *it.start() > 0);
            for call in self.calls.iter_mut().filter(|it| wanted.is(&it.name) && !(it.is_own && is_parameter))
            {
                let effects = match &wanted.arguments {
                    None if call.input.is_some() && !call.is_own => vec![],
                    Some(range) if is_parameter => {
                        range.clone().take(call.values.len()).map(|it| Effect::Fills(it, None)).collect()
                    }
                    _ => vec![Effect::Gives, Effect::GivesText],
                };
                effects.into_iter().for_each(|it| _ = call.apply(&mut self.graph, it));
                origins.extend(call.input.map(|it| (it, call.name.clone())));
            }
            for copy in (0..self.copies.len()).filter(|_| is_parameter) {
                let source = &self.copies[copy].body.source;
                let (name, address) = (source.name.clone(), source.entry);
                let numbers = wanted.arguments.clone().filter(|_| wanted.is(&name)).into_iter().flatten();
                for number in numbers.take(source.variables.len()).collect::<Vec<_>>() {
                    let input = self.graph.node(Some(Site { copy, address }));
                    origins.insert(input, format!("{name}:{number}"));
                    for parameter in self.parameters(copy, number - 1) {
                        // As with `argv`, what it points to may be a list of pointers.
                        let inner = self.graph.node(None);
                        self.graph.allocate(inner, false);
                        self.graph.add_rule(parameter, Rule::Write(inner, Extent::Rest));
                        self.graph.influence(input, parameter);
                        [parameter, inner]
                            .into_iter()
                            .for_each(|it| self.graph.add_rule(it, Rule::Write(input, Extent::Rest)));
                    }
                }
            }
        }
        origins
    }

    /// For each argument of a sink: its value, and what it points to.
    fn ends(&mut self, sinks: &[Wanted]) -> Vec<(Called, usize, [Node; 2])> {
        let mut ends = Vec::new();
        for (wanted, call) in sinks
            .iter()
            .flat_map(|wanted| self.calls.iter().filter(|it| wanted.is(&it.name)).map(move |it| (wanted, it)))
        {
            for argument in wanted.arguments(call) {
                let ((value, is_pointer), contents) = (call.values[argument], self.graph.node(None));
                // Nothing gives a type to an argument that only a format describes.
                if is_pointer || wanted.arguments.as_ref().is_some_and(|it| it.start() != it.end()) {
                    self.graph.add_rule(value, Rule::Read(contents, effects::TEXT));
                }
                ends.push((call.clone(), argument, [value, contents]));
            }
        }
        ends
    }

    fn line(&self, Site { copy, address }: Site) -> Line {
        let source = &self.copies[copy].body.source;
        let own = source.lines.get(self.copies[copy].body.line_of(self.view, address)).filter(|_| {
            address != source.entry
                || self.copies[copy].body.pcode.operations.iter().any(|it| it.address == address)
        });
        Line {
            function: source.name.clone(),
            address,
            code: own.map_or(source.heading(), |it| it.trim()).into(),
        }
    }

    fn gaps(&self, reached: &FxHashMap<Node, Node>) -> Vec<String> {
        let is_lost = |call: &&Called| {
            !call.is_own
                && library::effects(&call.name).is_none()
                && call.values[1..]
                    .iter()
                    .any(|it| reached.contains_key(&it.0) || self.graph.points_to_any(it.0, reached))
        };
        let unknown = BTreeSet::from_iter(self.calls.iter().filter(is_lost).map(|it| it.name.as_str()));
        let skipped = Vec::from_iter(self.skipped.iter().map(|it| self.view.name(*it)));
        let warnings = [
            (!unknown.is_empty()).then(|| {
                format!(
                    "input is not followed through these, which get some: {}",
                    Vec::from_iter(unknown).join(", ")
                )
            }),
            (!skipped.is_empty()).then(|| format!("these could not be decompiled: {}", skipped.join(", "))),
            self.graph.is_cut.then(|| "some pointers have more targets than are followed".into()),
        ];
        warnings.into_iter().flatten().collect()
    }
}

impl fmt::Display for Line {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}: {}", self.address, self.function, bare(&shorten(&self.code, 200)))
    }
}

impl fmt::Display for Flow {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let what = if self.is_pointed_to { "the target of argument" } else { "argument" };
        write!(
            f,
            "{} in {}: {what} {} of {} can come from {}",
            self.address, self.function, self.argument, self.call, self.source
        )?;
        let hidden = STEPS_SHOWN / 2..self.path.len().saturating_sub(STEPS_SHOWN / 2);
        for (index, line) in self.path.iter().enumerate() {
            if !hidden.contains(&index) {
                write!(f, "\n    {line}")?;
            } else if index == hidden.start {
                write!(f, "\n    ({} more steps)", hidden.len())?;
            }
        }
        // What only comes before, and is about other input, is seldom worth reading.
        let shown = Vec::from_iter(self.guards.iter().filter(|it| it.covers || it.holds.is_some()));
        for Guard { line, holds, covers } in &shown {
            let how = holds.map_or("comes after", |it| if it { "only if true" } else { "only if false" });
            write!(
                f,
                "\n  {how} ({}): {line}",
                if *covers { "tests this value" } else { "may test another value" }
            )?;
        }
        match self.guards.len() - shown.len() {
            _ if self.guards.is_empty() => write!(f, "\n  no test of input was found on the way"),
            0 => Ok(()),
            more => write!(f, "\n  ({more} more tests of input come before it; the JSON has them)"),
        }
    }
}
