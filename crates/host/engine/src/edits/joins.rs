//! Makes one variable of two that are given one name, where the C then still means what it did.

use std::collections::BTreeSet;

use program::{Entity, Kind, Rva, Variable};

use super::Proposal;
use crate::View;

impl View {
    /// Replaces each name that another variable has with a join to that one. Names that cannot be joined stay as they are.
    pub(super) fn with_joins(&self, mut proposals: Vec<Proposal>) -> Vec<Proposal> {
        let naming = proposals.iter().filter(|it| it.0.kind == Kind::VariableName && it.1.is_some());
        // An import names the variables of functions that have never been decompiled.
        let mut functions = BTreeSet::from_iter(naming.map(|it| it.0.rva));
        functions.retain(|it| self.cached(self.image().address(*it)).is_some());
        // A new prototype or structure can decide whether two are of one type.
        let others = Vec::from_iter(proposals.iter().filter(|it| it.0.variable().is_none()).cloned());
        for function in functions {
            let is_own = |it: &Proposal| it.0.rva == function && it.0.variable().is_some();
            let own = Vec::from_iter(proposals.iter().filter(|it| is_own(it)).cloned());
            if let Some(joined) = self.joined_in(function, &own, &others) {
                proposals.retain(|it| !is_own(it));
                proposals.extend(joined);
            }
        }
        proposals
    }

    fn joined_in(&self, function: Rva, proposals: &[Proposal], others: &[Proposal]) -> Option<Vec<Proposal>> {
        let entry = self.image().address(function);
        let mut variables = self.cached_variables(entry);
        self.after(proposals).name_variables(entry, &mut variables);
        let (mut joined, mut pairs) = (Vec::new(), Vec::new());
        for (entity, value) in proposals.iter().rev() {
            let is_new_name =
                |it: &Variable| entity.kind == Kind::VariableName && Some(&it.name) == value.as_ref();
            let own = variables.iter().position(|it| is_new_name(it) && it.id.0 == entity.key);
            let other = variables.iter().find(|it| is_new_name(it) && it.id.0 != entity.key);
            let Some((own, other)) = own.zip(other.map(|it| it.id.0.clone())) else {
                joined.push((entity.clone(), value.clone()));
                continue;
            };
            variables.remove(own);
            joined.push((entity.clone(), None));
            joined.push((Entity { kind: Kind::SameVariable, ..entity.clone() }, Some(other.clone())));
            pairs.push(([entity.key.clone(), other], (entity.clone(), value.clone())));
        }
        joined.reverse();
        pairs.first()?;
        let variables = self.after(others).after(&joined).named(entry, None).ok()?.variables;
        let has = |variable: &Variable, id: &String| {
            variable.id.0 == *id || variable.aliases.iter().any(|it| it.0 == *id)
        };
        let is_one = |pair: &[String; 2]| variables.iter().any(|it| pair.iter().all(|id| has(it, id)));
        for (_, (entity, name)) in pairs.into_iter().filter(|it| !is_one(&it.0)) {
            joined.retain(|it| {
                it.0.key != entity.key || !matches!(it.0.kind, Kind::VariableName | Kind::SameVariable)
            });
            joined.push((entity, name));
        }
        Some(joined)
    }

    pub(super) fn after(&self, proposals: &[Proposal]) -> Self {
        let mut knowledge = (*self.knowledge).clone();
        proposals.iter().for_each(|(entity, value)| _ = knowledge.set(entity.clone(), value.clone()));
        self.with(knowledge)
    }
}
