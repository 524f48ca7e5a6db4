//! Call graphs, paths through them, and control-flow graphs.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::fmt::{self, Write};

use engine::View;
use program::text::{one_line, shorten};
use program::{Address, Error, ReferenceKind, Result};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Target, spelling};
use crate::{Context, Effect, Reader, Tool};

const DEPTH: usize = 2;
const NODES_FOR_MODEL: usize = 300;
const LABEL_CHARACTERS: usize = 120;

pub fn tools() -> Vec<Tool> {
    let description = "Show a function's callees or callers, the shortest call paths from it to another, or its control flow. \
        A function whose address is taken counts as called.";
    let examples =
        &["./server main --depth 3", "./server main --to system", "./server parse --kind flow --format dot"];
    vec![Tool::new("graph", Effect::Read, graph, description).command("graph", &["target"], examples)]
}

#[derive(Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Kind {
    Callees,
    Callers,
    Flow,
}

#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Format {
    Json,
    Dot,
    Mermaid,
}

#[derive(Deserialize, JsonSchema)]
struct Input {
    #[serde(flatten)]
    at: Target,
    /// The default is callees.
    kind: Option<Kind>,
    /// Show only the shortest paths to this function or import.
    to: Option<String>,
    /// How many calls away to go. The default is 2.
    depth: Option<usize>,
    /// Also write it in this language.
    format: Option<Format>,
    /// The most nodes to return.
    limit: Option<usize>,
}

#[derive(Serialize, JsonSchema)]
struct Node {
    address: Address,
    name: String,
    /// For a block.
    #[serde(skip_serializing_if = "Option::is_none")]
    end: Option<Address>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    instructions: Vec<String>,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, JsonSchema)]
struct Edge {
    from: Address,
    to: Address,
    kind: String,
}

#[derive(Serialize, JsonSchema)]
struct Graph {
    nodes: Vec<Node>,
    edges: Vec<Edge>,
    /// The limit left some nodes out.
    truncated: bool,
    /// In DOT or Mermaid.
    text: Option<String>,
}

/// For each function, the functions and imports that it refers to, behind any thunks.
pub fn calls(view: &View) -> Result<BTreeSet<(Address, Address, ReferenceKind)>> {
    let is_callable =
        |at: &Address| view.facts().function(*at).is_some() || view.image().import_at(*at).is_some();
    let edge = |reference: &program::Reference| {
        let is_data =
            matches!(reference.kind, ReferenceKind::Read | ReferenceKind::Write | ReferenceKind::Pointer);
        let to = view.through_thunks(Some(reference.to).filter(|to| !is_data && is_callable(to))?).last()?;
        let from = view.program().function_around(reference.from).filter(|it| it.thunk_to.is_none())?.entry;
        Some((
            from,
            to,
            if reference.kind == ReferenceKind::Address { reference.kind } else { ReferenceKind::Call },
        ))
    };
    Ok(view.program().references()?.iter().filter_map(edge).collect())
}

fn graph(context: &Context, input: Input) -> Result<Graph> {
    let (view, address) = input.at.resolve(context)?;
    let (mut nodes, mut edges) = if input.kind == Some(Kind::Flow) {
        flow(&view, &input)?
    } else {
        call_graph(&view, address, &input)?
    };
    let limit =
        input.limit.unwrap_or(if context.reader == Reader::Model { NODES_FOR_MODEL } else { usize::MAX });
    let truncated = nodes.len() > limit;
    nodes.truncate(limit);
    let kept: BTreeSet<_> = nodes.iter().map(|node| node.address).collect();
    edges.retain(|edge| kept.contains(&edge.from) && kept.contains(&edge.to));
    let text = match input.format {
        Some(Format::Dot) => Some(dot(&nodes, &edges)),
        Some(Format::Mermaid) => Some(mermaid(&nodes, &edges)),
        _ => None,
    };
    Ok(Graph { nodes, edges, truncated, text })
}

fn call_graph(view: &View, address: Address, input: &Input) -> Result<(Vec<Node>, Vec<Edge>)> {
    let callable = |address: Address| {
        let entry = if view.image().import_at(address).is_some() {
            address
        } else {
            view.resolve_function(&address.to_string())?.entry
        };
        Ok::<_, Error>(view.through_thunks(entry).last().unwrap_or(entry))
    };
    let (start, goal) =
        (callable(address)?, input.to.as_ref().map(|to| callable(view.resolve(to)?)).transpose()?);
    let (is_upward, mut next) = (input.kind == Some(Kind::Callers), BTreeMap::<_, Vec<_>>::new());
    for (from, to, kind) in calls(view)? {
        let (near, far) = if is_upward { (to, from) } else { (from, to) };
        next.entry(near).or_default().push((far, Edge { from, to, kind: kind.to_string() }));
    }
    let depth = input.depth.unwrap_or(if goal.is_some() { usize::MAX } else { DEPTH });
    let (mut distances, mut queue) = (BTreeMap::from([(start, 0)]), VecDeque::from([start]));
    let (mut order, mut steps) = (vec![start], Vec::new());
    while let Some(near) = queue.pop_front().filter(|near| distances[near] < depth) {
        for (far, edge) in next.remove(&near).unwrap_or_default() {
            if !distances.contains_key(&far) {
                distances.insert(far, distances[&near] + 1);
                queue.push_back(far);
                order.push(far);
            }
            steps.push((near, far, edge));
        }
    }
    if let Some(goal) = goal {
        let none = format!("no call path leads from {} to {}", view.name(start), view.name(goal));
        distances.get(&goal).ok_or_else(|| {
            Error::not_found(none).hint("calls through tables of pointers are not followed; try `xrefs`")
        })?;
        let mut on_path = BTreeSet::from([goal]);
        steps.reverse();
        steps.retain(|(near, far, _)| {
            let is_step = on_path.contains(far) && distances[far] == distances[near] + 1;
            on_path.extend(is_step.then_some(*near));
            is_step
        });
        steps.reverse();
        order.retain(|address| on_path.contains(address));
    }
    let node =
        |address| Node { address, name: view.name(address).into(), end: None, instructions: Vec::new() };
    Ok((order.into_iter().map(node).collect(), steps.into_iter().map(|(.., edge)| edge).collect()))
}

fn flow(view: &View, input: &Input) -> Result<(Vec<Node>, Vec<Edge>)> {
    let function = view.resolve_function(&input.at.target)?;
    let listing: BTreeMap<_, _> = view
        .program()
        .function_listing(function.entry)?
        .into_iter()
        .map(|it| (it.address, it.text))
        .collect();
    let (mut nodes, mut edges) = (Vec::new(), Vec::new());
    for block in view.blocks(function)? {
        let (address, end) = (block.span.start, block.span.end.max(block.span.start));
        let instructions = listing.range(address..end).map(|(_, text)| text.clone()).collect();
        nodes.push(Node { address, name: view.name(address).into(), end: Some(end), instructions });
        edges.extend(block.successors.iter().map(|(to, kind)| Edge {
            from: address,
            to: *to,
            kind: spelling(kind),
        }));
    }
    Ok((nodes, edges))
}

/// The lines of a node's label, with each character that `escape` names replaced.
fn label(node: &Node, escape: fn(char) -> Option<String>) -> Vec<String> {
    let safe = |text: &String| {
        one_line(&shorten(text, LABEL_CHARACTERS)).chars().map(|c| escape(c).unwrap_or(c.into())).collect()
    };
    [&node.name].into_iter().chain(&node.instructions).map(safe).collect()
}

fn dot(nodes: &[Node], edges: &[Edge]) -> String {
    let mut text = String::from("digraph {\n  node [shape=box, fontname=monospace];\n");
    for node in nodes {
        let lines = label(node, |c| matches!(c, '"' | '\\').then(|| format!("\\{c}")));
        writeln!(text, "  n{:x} [label=\"{}\\l\"];", node.address.0, lines.join("\\l")).ok();
    }
    for Edge { from, to, kind } in edges {
        let note =
            if matches!(kind.as_str(), "call" | "next") { String::new() } else { format!(" [label={kind}]") };
        writeln!(text, "  n{:x} -> n{:x}{note};", from.0, to.0).ok();
    }
    text + "}"
}

fn mermaid(nodes: &[Node], edges: &[Edge]) -> String {
    let mut text = String::from("flowchart TD");
    for node in nodes {
        let lines = label(node, |c| {
            (!c.is_alphanumeric() && !" _,.+-".contains(c)).then(|| format!("#{};", u32::from(c)))
        });
        write!(text, "\n  n{:x}[\"{}\"]", node.address.0, lines.join("<br>")).ok();
    }
    for Edge { from, to, kind } in edges {
        let note = if matches!(kind.as_str(), "call" | "next") { String::new() } else { format!("|{kind}|") };
        write!(text, "\n  n{:x} -->{note} n{:x}", from.0, to.0).ok();
    }
    text
}

impl fmt::Display for Graph {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let names: BTreeMap<_, _> = self.nodes.iter().map(|node| (node.address, &node.name)).collect();
        for node in self.nodes.iter().filter(|_| self.text.is_none()) {
            let shown = |edge: &Edge| match (edge.kind.as_str(), node.end) {
                ("call", _) => names[&edge.to].clone(),
                (_, None) => format!("&{}", names[&edge.to]),
                (kind, _) => format!("{} ({kind})", edge.to),
            };
            let next: Vec<_> =
                self.edges.iter().filter(|edge| edge.from == node.address).map(shown).collect();
            match node.end {
                Some(end) => writeln!(
                    f,
                    "{}-{end} -> {}",
                    node.address,
                    if next.is_empty() { "exit".into() } else { next.join(", ") }
                )?,
                None if next.is_empty() && self.nodes.len() > 1 => {}
                None => writeln!(
                    f,
                    "{} {} -> {}",
                    node.address,
                    node.name,
                    if next.is_empty() { "(none)".into() } else { next.join(", ") }
                )?,
            }
        }
        self.text.iter().try_for_each(|text| writeln!(f, "{text}"))?;
        if self.truncated {
            write!(f, "(only {} nodes are shown; raise `limit`)", self.nodes.len())
        } else {
            Ok(())
        }
    }
}
