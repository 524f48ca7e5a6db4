//! Patched programs. A worker rewrites the file in its memory and loads that, so the analysis sees exactly what an
//! export will hold.

mod export;
mod previews;

use std::collections::BTreeMap;
use std::sync::Arc;

use program::inspection::{Declared, Features};
use program::patch::{Patch, PositionDependence, RegisterUse, Room};
use program::{Address, Error, ErrorCode, Kind, Knowledge, Reach, ReferenceKind, Result, Span, Warning};
use worker::{Query, query};

use crate::opened::{QUICK, SLOW};
use crate::{Program, Proposal, View};

/// How many functions' callers are looked at for what they expect of a function's registers.
const MAX_CALLEES: usize = 24;
const MAX_CALLERS: usize = 500;

impl Program {
    fn ask_of_original<Q: Query>(&self, request: &Q) -> Result<Q::Answer> {
        self.shared.settings.launcher.start(self.sample(), 1)?.ask(request, SLOW)
    }

    /// The file with these patches, and what its user should know.
    pub(crate) fn rewritten(&self, patches: Vec<Patch>) -> Result<(Vec<u8>, Vec<Warning>)> {
        self.ask_of_original(&query::Rewrite(self.options().clone(), patches))
    }
}

/// Refuses patches that overlap, and one that needs what another added once that is gone.
pub(crate) fn check(before: &Knowledge, after: &Knowledge) -> Result<()> {
    if before.all(Kind::Patch).eq(after.all(Kind::Patch)) {
        return Ok(());
    }
    let patches = Vec::from_iter(Patch::all(after).map(|it| it.1));
    let conflict = |message: String, other: &Patch| {
        Err(Error::new(ErrorCode::Conflict, message)
            .hint(format!("undo {} first; `list_patches` has its change", other.id)))
    };
    for (index, patch) in patches.iter().enumerate() {
        if let Some(other) = patches[..index].iter().find(|it| it.overlaps(patch)) {
            let is_older = Patch::all(before).any(|it| it.1.id == other.id);
            return conflict(
                format!("{} and {} would overlap", other.id, patch.id),
                if is_older { other } else { patch },
            );
        }
        if !patch.uses.iter().all(|rva| patches.iter().any(|it| it.provides(*rva))) {
            return conflict(format!("{} uses code or data of a patch that would be gone", patch.id), patch);
        }
    }
    Ok(())
}

impl View {
    pub fn patches(&self) -> impl Iterator<Item = Patch> {
        Patch::all(&self.knowledge).map(|it| it.1)
    }

    /// The program as it would be after these edits. Nothing is stored.
    pub fn rehearse(&self, proposals: &[Proposal]) -> Result<Self> {
        let mut knowledge = (*self.knowledge).clone();
        proposals.iter().for_each(|(entity, value)| drop(knowledge.set(entity.clone(), value.clone())));
        check(&self.knowledge, &knowledge)?;
        let program = Arc::new(self.program.variant(knowledge.stamp(Reach::Analysis), &knowledge)?);
        Ok(Self { program, knowledge: Arc::new(knowledge), workspace: None })
    }

    pub fn room(&self) -> Result<Room> {
        self.program.ask_of_original(&query::Room(self.program.options().clone()))
    }

    /// The words that the system's loader changes, of those that reach into the span.
    pub fn relocated(&self, span: Span) -> Result<Vec<Address>> {
        self.program.ask(&query::Relocated(span))
    }

    pub fn position_dependence(&self, instruction: Address) -> Result<PositionDependence> {
        self.program.ask(&query::PositionDependence(instruction))
    }

    pub fn features_of(&self, entry: Address) -> Result<Features> {
        Ok(self.program.ask(&query::Features(vec![entry]))?.pop().unwrap_or_default())
    }

    /// The prototype and shape that the platform has for each name, whether or not the program imports it.
    pub fn system_functions(&self, names: Vec<String>) -> Result<Vec<(Declared, program::calling::Shape)>> {
        self.ask_within(&query::SystemFunctions(names), QUICK)
    }

    pub fn register_use(&self, entry: Address) -> Result<RegisterUse> {
        let (mut callers, mut pending) = (BTreeMap::new(), vec![entry]);
        while let Some(callee) = pending.pop().filter(|_| callers.len() < MAX_CALLEES) {
            let spares_some = self.facts().function(callee).is_some_and(|it| it.signature.preserves != 0);
            if spares_some && !callers.contains_key(&callee) {
                let calls = self.references_to(callee)?.into_iter();
                let calls = calls.filter(|it| matches!(it.kind, ReferenceKind::Call | ReferenceKind::Jump));
                let mut own =
                    Vec::from_iter(calls.filter_map(|it| Some(self.program.function_around(it.from)?.entry)));
                own.dedup();
                own.truncate(MAX_CALLERS);
                pending.extend(&own);
                callers.insert(callee, own);
            }
        }
        self.program.ask(&query::RegisterUse(entry, callers))
    }
}
