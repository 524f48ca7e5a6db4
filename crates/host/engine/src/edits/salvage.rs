//! Keeps what is valid of a batch. A model pays for every edit that it has to send again.

use std::collections::{BTreeMap, HashSet};

use program::{Error, Kind};

use super::{Intent, Proposal};
use crate::View;

/// Each edit that is refused costs another pass over the rest.
const MAX_REFUSED: usize = 40;

impl View {
    /// As [`Self::propose`], but it fails only if nothing, or very little, is valid. `invalid` has the intents
    /// that are known not to be. `refused` gets a line for each one that does not land as it was given.
    pub fn salvage(
        &self,
        intents: Vec<Intent>,
        mut invalid: BTreeMap<usize, Error>,
        label: &dyn Fn(usize) -> String,
        refused: &mut Vec<String>,
    ) -> Result<Vec<Proposal>, (usize, Error)> {
        let proposals = loop {
            let (indices, valid): (Vec<_>, Vec<_>) =
                intents.iter().cloned().enumerate().filter(|it| !invalid.contains_key(&it.0)).unzip();
            if (valid.is_empty() || invalid.len() > MAX_REFUSED)
                && let Some(first) = invalid.pop_first()
            {
                return Err(first);
            }
            match self.propose(&valid) {
                Ok(proposals) => break proposals,
                Err((index, error)) => drop(invalid.insert(indices[index], error)),
            }
        };
        refused
            .extend(invalid.iter().map(|(index, error)| format!("{} is left out: {error}", label(*index))));
        let mut proposals = self.with_joins(proposals);
        self.number_namesakes(&mut proposals, refused);
        let (proposals, clashes) = self.merge(proposals, true);
        refused.extend(
            clashes.iter().map(|it| format!("the name `{}` is left out: something else has it", it.theirs)),
        );
        Ok(proposals)
    }

    /// Variables that cannot be made one may still deserve the same name.
    fn number_namesakes(&self, proposals: &mut [Proposal], refused: &mut Vec<String>) {
        let renamed: HashSet<_> = proposals.iter().map(|it| it.0.clone()).collect();
        let functions: HashSet<_> =
            renamed.iter().filter(|it| it.kind == Kind::VariableName).map(|it| it.rva).collect();
        for rva in functions {
            let variables = self
                .facts()
                .function(self.image().address(rva))
                .and_then(|it| self.variables(it).ok())
                .unwrap_or_default();
            let staying = variables
                .into_iter()
                .filter(|it| !renamed.contains(&program::Entity::keyed(Kind::VariableName, rva, &it.id.0)));
            let mut taken: HashSet<_> = staying.map(|it| it.name).collect();
            for name in proposals
                .iter_mut()
                .filter(|it| it.0.kind == Kind::VariableName && it.0.rva == rva)
                .filter_map(|it| it.1.as_mut())
            {
                if let Some(free) = taken
                    .contains(name)
                    .then(|| (2..).map(|number| format!("{name}_{number}")).find(|it| !taken.contains(it)))
                    .flatten()
                {
                    refused.push(format!("another `{name}` became `{free}`"));
                    *name = free;
                }
                taken.insert(name.clone());
            }
        }
    }
}
