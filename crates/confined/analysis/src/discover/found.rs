//! What is kept of a function once it has been walked.

use program::{Address, Reference, ReferenceKind, Span, Switch, Warning};
use serde::{Deserialize, Serialize};

use super::inputs::Inputs;
use crate::flow::{Body, Callee, Kind, World};
use crate::signature::{Graph, Solved, Summary};

#[derive(Serialize, Deserialize)]
pub struct Found {
    pub chunks: Vec<Span>,
    /// They are cached apart, for the parent to read.
    #[serde(skip)]
    pub references: Vec<Reference>,
    pub switches: Vec<Switch>,
    pub thunk_to: Option<Callee>,
    pub returns: bool,
    pub summary: Summary,
    pub features: signatures::Features,
    #[serde(skip)]
    pub graph: Option<Graph>,
    pub solved: Solved,
    pub warnings: Vec<Warning>,
    pub(super) inputs: Inputs,
    /// The functions that must return for the way back that was found to be one.
    pub(super) way_back: Vec<Address>,
    /// See [`crate::tails::Tails`].
    pub(super) frameless_targets: Vec<(Address, bool)>,
    pub(super) guessed_tables: Vec<Span>,
    /// The constants that it reads from among the code.
    pub literals: Vec<Span>,
    /// The functions that it reaches by a conditional jump.
    pub(super) branches_to: Vec<Address>,
    /// The entries that it runs straight into.
    pub(super) falls_into: Vec<Address>,
    /// The entries that it reaches with its own frame still up.
    pub(super) runs_through: Vec<Address>,
}

impl Found {
    pub(super) fn callees(&self) -> impl Iterator<Item = Address> {
        self.references
            .iter()
            .filter(|it| matches!(it.kind, ReferenceKind::Call | ReferenceKind::Jump))
            .map(|it| it.to)
    }

    /// Its code, and the tables that lie among code.
    pub fn occupies(&self) -> impl Iterator<Item = Span> {
        self.chunks
            .iter()
            .chain(&self.literals)
            .chain(self.switches.iter().flat_map(|switch| &switch.tables))
            .copied()
    }
}

/// Keeps what later stages need of a body, which is far less than its instructions.
pub(super) fn summarise(world: &mut World, mut body: Body) -> Found {
    let mut references: Vec<_> =
        body.mentions.iter().map(|it| Reference { from: it.from, to: it.to, kind: it.kind }).collect();
    references.sort_unstable();
    references.dedup();
    let areas = &world.areas;
    let literals = body
        .mentions
        .iter()
        .filter(|it| it.kind == ReferenceKind::Read && Span::find(areas, it.to, |span| *span).is_some());
    let literals = Span::merge(literals.map(|it| Span::new(it.to, it.size.into())).collect());
    let branches_to = body.steps.iter().filter_map(|step| match step.kind {
        Kind::TailCall(Callee::Code(target)) if step.conditional => Some(target),
        _ => None,
    });
    let branches_to = branches_to.collect();
    let thunk_to = match body.steps[..body.reachable] {
        [ref before @ .., last] if !last.conditional && before.len() < 6 => match last.kind {
            Kind::TailCall(callee @ Callee::Import(_)) => world.stub_target(body.entry).map(|_| callee),
            Kind::TailCall(callee @ Callee::Code(_)) => {
                let does_nothing =
                    |step: &crate::flow::Step| step.kind == Kind::Plain && step.writes | step.reads.any == 0;
                // A library calls its own exports through stubs, which read their targets from its tables.
                let scratch = world.abi.volatile & !world.abi.argument_registers();
                let finds_target = |step: &crate::flow::Step| {
                    step.kind == Kind::Plain && step.writes & !scratch == 0 && !step.stores
                };
                let is_stub = !last.direct && before.iter().all(finds_target);
                (is_stub || (before.iter().all(does_nothing) && references.len() == 1)).then_some(callee)
            }
            _ => None,
        },
        _ => None,
    };
    let (chunks, (summary, graph)) = (chunks_with_padding(world, &body), Summary::of(world, &body));
    Found {
        features: crate::library::features::of(world, &body),
        inputs: Inputs::of(world, &mut body, &chunks),
        chunks,
        references,
        returns: true,
        way_back: Vec::new(),
        frameless_targets: Vec::new(),
        graph: Some(graph),
        solved: Solved::default(),
        thunk_to,
        literals,
        branches_to,
        falls_into: falls_into(world, &body),
        runs_through: runs_through(world, &body),
        summary,
        switches: std::mem::take(&mut body.switches),
        guessed_tables: body.guessed_tables,
        warnings: body.warnings,
    }
}

fn falls_into(world: &mut World, body: &Body) -> Vec<Address> {
    if world.extent(body.entry).is_some() {
        return Vec::new();
    }
    let runs_on =
        body.steps.iter().filter(|step| step.falls && step.callee().is_none() && step.end() != body.entry);
    let into_entry: Vec<_> = runs_on.filter(|step| world.entries.contains(step.end())).collect();
    // Padding that follows a call which does not come back is no way in.
    let is_real = |step: &&crate::flow::Step| world.decoder.skip_padding(step.address) == step.address;
    into_entry.into_iter().filter(is_real).map(|step| step.end()).collect()
}

fn runs_through(world: &World, body: &Body) -> Vec<Address> {
    if world.extent(body.entry).is_some() {
        return Vec::new();
    }
    let framed = (0..body.reachable).filter(|index| body.steps[*index].depth.is_some_and(|depth| depth < 0));
    let jumps = framed.filter(|index| matches!(body.steps[*index].kind, Kind::Jump(_) | Kind::Switch(_)));
    let reached = jumps.flat_map(|index| body.successors(index)).map(|next| body.steps[next].address);
    reached.filter(|address| *address != body.entry && world.is_guessed(*address)).collect()
}

/// The body's code, joined across the padding that aligns its branch targets.
fn chunks_with_padding(world: &mut World, body: &Body) -> Vec<Span> {
    let mut chunks = body.chunks();
    chunks.dedup_by(|next, kept| {
        let is_padding = next.start - kept.end < 64 && world.decoder.skip_padding(kept.end) >= next.start;
        let joins = is_padding && !world.entries.contains(next.start);
        if joins {
            kept.end = next.end;
        }
        joins
    });
    chunks
}
