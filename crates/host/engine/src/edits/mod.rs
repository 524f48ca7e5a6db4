//! Checks edits against the program, and lands them in the journal.
//!
//! An [`Intent`] is what someone asked for. It becomes [`Draft`]s, which name entities, and those
//! become proposals once their values are checked and in the spelling that is stored.

mod constants;
mod drafts;
mod intents;
mod joins;
mod merge;
mod reconcile;
mod records;
mod runs;
mod salvage;
mod synonyms;

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use program::{
    Address, Author, Change, ChangeId, Edit, Entity, Error, ErrorCode, Kind, Knowledge, Result, Rva, Variable,
};
pub use store::Proposal;

pub use self::drafts::{Draft, sanitised};
pub use self::intents::{Action, Intent};
pub use self::merge::Clash;
use crate::View;

impl View {
    /// Lands all of the proposals as one change, or none. It is on disk when this returns.
    pub fn commit(
        &self,
        author: &Author,
        proposals: Vec<Proposal>,
        dry_run: bool,
    ) -> Result<(Option<ChangeId>, Vec<Edit>)> {
        let of = |kind| {
            proposals
                .iter()
                .filter(move |(entity, value)| entity.kind == kind && value.is_some())
                .map(|it| it.0.rva)
        };
        // Fetched now, because nothing slow may happen while the store is locked. A function that has
        // not been decompiled, as in an import, has only its given names to compare.
        let variables: BTreeMap<Rva, _> = of(Kind::VariableName)
            .map(|rva| (rva, self.cached_variables(self.image().address(rva))))
            .collect();
        let named: Vec<_> = of(Kind::Name).map(|rva| self.image().address(rva)).collect();

        let proposals = self.with_joins(proposals);
        let types =
            Vec::from_iter(proposals.iter().filter(|it| it.0.kind == Kind::Type).map(|it| it.0.clone()));
        crate::Watch::check()?;
        self.program.shared.store.commit(
            (self.branch(), &mut self.knowledge.clone()),
            author,
            |now| self.admitted(author, now, proposals),
            dry_run,
            |before, after| {
                crate::patches::check(before, after)?;
                // A structure is stored whole, so an edit of one member would take back a newer edit of another.
                if let Some(changed) = types.iter().find(|it| before.get(it) != self.knowledge.get(it)) {
                    return Err(Error::new(
                        ErrorCode::Conflict,
                        format!("`{}` has just been changed", changed.key),
                    )
                    .hint("try again"));
                }
                let after = self.with(after.clone());
                if let Some((address, other)) = after.namesakes(&named).into_iter().next() {
                    return Err(taken(format!("{other} is already named `{}`", after.name(address))));
                }
                variables
                    .into_iter()
                    .try_for_each(|(rva, variables)| after.check_unique_variables(rva, variables))
            },
        )
    }

    pub(crate) fn admitted(
        &self,
        author: &Author,
        now: &Knowledge,
        proposals: Vec<Proposal>,
    ) -> Vec<Proposal> {
        match &self.workspace {
            Some(workspace) => workspace.admit(self, author, now, proposals),
            None => proposals,
        }
    }

    /// The same facts under other knowledge.
    pub(crate) fn with(&self, knowledge: Knowledge) -> Self {
        Self { knowledge: Arc::new(knowledge), ..self.clone() }
    }

    pub(crate) fn branch(&self) -> store::BranchId {
        self.workspace.as_ref().map_or(self.program.record.main, crate::Workspace::branch)
    }

    /// Lands values that were checked when they were first given, such as those in a report.
    pub fn restore(&self, author: &Author, values: Vec<Proposal>) -> Result<()> {
        let journal = (self.branch(), &mut self.knowledge.clone());
        self.program.shared.store.commit(journal, author, |_| values, false, |_, _| Ok(())).map(drop)
    }

    /// Returns the new change's id, and the change that it undid.
    pub fn undo(
        &self,
        author: &Author,
        change: Option<ChangeId>,
        may_patch: bool,
    ) -> Result<(ChangeId, Change)> {
        let is_anothers = |it: &Change| Some(it.id) == change && it.author != *author;
        if author.run.is_some() && self.history()?.iter().any(is_anothers) {
            return Err(Error::new(ErrorCode::NotAllowed, "an agent may undo only its own changes"));
        }
        let check = |before: &Knowledge, after: &Knowledge| {
            if !may_patch && before.all(Kind::Patch).ne(after.all(Kind::Patch)) {
                return Err(Error::new(ErrorCode::NotAllowed, "the change is a patch")
                    .hint("start reswarm with --allow-patch"));
            }
            // An inferred structure is still there without its declaration.
            let gone = before.all(Kind::Type).map(|it| it.0).filter(|it| after.get(it).is_none());
            for name in gone.map(|it| &it.key).filter(|it| !program::inferred::is_name(it)) {
                if let Some(user) = self.user_of_type(after, name) {
                    let message = format!("the change declares `{name}`, which `{user}` has come to use");
                    return Err(Error::new(ErrorCode::Conflict, message).hint("give that another type first"));
                }
            }
            crate::patches::check(before, after)
        };
        self.program.shared.store.undo((self.branch(), &mut self.knowledge.clone()), author, change, check)
    }

    /// Whether its branch has changed since it was taken.
    pub fn is_outdated(&self) -> Result<bool> {
        Ok(!self.program.shared.store.history(self.branch(), self.knowledge.revision)?.is_empty())
    }

    /// Every change, oldest first.
    pub fn history(&self) -> Result<Vec<Change>> {
        self.program.shared.store.history(self.branch(), ChangeId(0))
    }

    /// What shows for an entity when nobody has given it a value, if that takes no work to find.
    pub fn default_value(&self, entity: &Entity) -> Option<String> {
        let address = self.image().address(entity.rva);
        if entity.kind == Kind::Name {
            return Some(self.with(Knowledge::default()).name(address).into_owned());
        }
        let (id, mut variables) = (entity.variable()?, self.cached_variables(address));
        let variable = variables.swap_remove(Variable::locate(&variables, &[&id.0])[0]?);
        (entity.kind != Kind::VariableType).then_some(variable.name).or(self
            .knowledge
            .get(entity)
            .is_none()
            .then_some(render::type_name(&variable.ty)))
    }

    /// Each of the addresses whose given name something else of the program's own has too, with that other.
    fn namesakes(&self, addresses: &[Address]) -> Vec<(Address, Address)> {
        let wanted: HashSet<_> = addresses.iter().filter_map(|address| self.given_name(*address)).collect();
        let stated = self
            .facts()
            .names
            .iter()
            .map(|it| (it.address, it.name.as_str()))
            .filter(|it| wanted.contains(it.1));
        let stated =
            stated.filter(|(address, _)| self.given_name(*address).is_none() && self.is_definition(*address));
        let given = self.knowledge.names().map(|(rva, name)| (self.image().address(rva), name));
        let mut bearers = HashMap::<_, Vec<_>>::new();
        for (address, name) in
            given.filter(|it| wanted.contains(it.1)).chain(stated).take_while(|_| !wanted.is_empty())
        {
            bearers.entry(name).or_default().push(address);
        }
        let namesake = |address: &Address| {
            let real = self.through_thunks(*address).last();
            let rival = bearers
                .get(self.given_name(*address)?)?
                .iter()
                .find(|other| self.through_thunks(**other).last() != real)?;
            Some((*address, *rival))
        };
        addresses.iter().filter_map(namesake).collect()
    }

    fn check_unique_variables(&self, function: Rva, mut variables: Vec<Variable>) -> Result<()> {
        let entry = self.image().address(function);
        self.name_variables(entry, &mut variables);
        let mut names: Vec<_> = variables.iter().map(|it| it.name.as_str()).collect();
        if names.is_empty() {
            names.extend(self.knowledge.keyed(Kind::VariableName, function).map(|(_, name)| name));
        }
        let mut seen = HashSet::new();
        let twice = names.into_iter().find(|name| !seen.insert(*name));
        twice.map_or(Ok(()), |name| {
            Err(taken(format!(
                "{} would have two variables named `{name}`, which cannot be made one",
                self.name(entry)
            )))
        })
    }
}

fn taken(message: String) -> Error {
    Error::new(ErrorCode::Conflict, message).hint("choose another name, or rename both in one batch")
}
