//! Joins values from elsewhere with those that are here.

use std::collections::HashSet;

use program::{Entity, Kind};

use super::Proposal;
use crate::View;

/// A value that was left out, and the one that stood in its way.
pub struct Clash {
    pub entity: Entity,
    pub ours: String,
    pub theirs: String,
}

impl View {
    /// The proposals that change something and can land. Unless `overwrite`, a value that is here stays.
    /// A name that something else has is always left out, and so is a patch that has been undone here.
    pub fn merge(&self, proposals: Vec<Proposal>, overwrite: bool) -> (Vec<Proposal>, Vec<Clash>) {
        let (mut after, mut kept, mut clashes) = ((*self.knowledge).clone(), Vec::new(), Vec::new());
        let has_patch = proposals.iter().any(|it| it.0.kind == Kind::Patch);
        let past = if has_patch { self.history().unwrap_or_default() } else { Vec::new() };
        let undone = HashSet::<_>::from_iter(
            past.iter()
                .filter(|it| it.undoes.is_some())
                .flat_map(|it| &it.edits)
                .filter_map(|it| it.old.as_ref()),
        );
        for (entity, value) in proposals {
            let ours = self.knowledge.get(&entity);
            let is_stated = || {
                entity.kind == Kind::Name
                    && self.own_name(self.image().address(entity.rva)) == value.as_deref()
            };
            let is_incomplete =
                |ours: &str| entity.kind == Kind::Type && ours == cdecl::declare_incomplete(&entity.key);
            match ours {
                _ if ours == value.as_deref() || is_stated() => {}
                _ if entity.kind == Kind::Patch && value.as_ref().is_some_and(|it| undone.contains(it)) => {
                    clashes.extend(value.map(|theirs| Clash { ours: "(undone)".into(), entity, theirs }))
                }
                Some(ours) if !overwrite && !is_incomplete(ours) => {
                    clashes.extend(value.map(|theirs| Clash { ours: ours.into(), entity, theirs }))
                }
                _ => {
                    after.set(entity.clone(), value.clone());
                    kept.push((entity, value));
                }
            }
        }
        let named = kept
            .iter()
            .filter(|(entity, _)| entity.kind == Kind::Name)
            .map(|(entity, _)| self.image().address(entity.rva));
        let twice: HashSet<_> = self
            .with(after.clone())
            .namesakes(&Vec::from_iter(named))
            .into_iter()
            .map(|it| self.image().rva(it.0))
            .collect();
        let is_taken = |(entity, value): &mut Proposal| match entity.kind {
            Kind::Name => twice.contains(&entity.rva),
            Kind::VariableName => after
                .keyed(entity.kind, entity.rva)
                .any(|(id, name)| id != entity.key && Some(name) == value.as_deref()),
            _ => false,
        };
        let clash = |(entity, value): Proposal| Clash {
            entity,
            ours: "(the name is taken)".into(),
            theirs: value.unwrap_or_default(),
        };
        clashes.extend(kept.extract_if(.., is_taken).map(clash));
        (kept, clashes)
    }
}
