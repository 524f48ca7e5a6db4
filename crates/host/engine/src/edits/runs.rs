//! Undoing all that a run did.

use std::collections::HashSet;

use program::text::words;
use program::{Author, ChangeId, Edit, Error, Kind, Reach, Result};
use store::RunState;

use crate::View;
use crate::workspace::net;

impl View {
    /// Lands as one change. Also returns the run's edits that stay: those whose values have been changed
    /// since, and the types that something else has come to use.
    pub fn undo_run(&self, author: &Author, run: &str) -> Result<(ChangeId, Vec<Edit>, Vec<Edit>)> {
        let runs = self.program.shared.store.runs();
        if runs.find(run)?.program != *self.program.id() {
            return Err(Error::not_found(format!("{run} is a run on another program")));
        }
        let _lock = runs.lock(run)?;
        let mut edits = net(self.history()?.into_iter().filter(|it| it.author.run.as_deref() == Some(run)));
        let mut staying =
            Vec::from_iter(edits.extract_if(.., |it| self.knowledge.get(&it.entity) != it.new.as_deref()));
        staying.retain(|it| self.knowledge.get(&it.entity) != it.old.as_deref());
        loop {
            let mut after = (*self.knowledge).clone();
            edits.iter().for_each(|it| drop(after.set(it.entity.clone(), it.old.clone())));
            let typed = after.iter().filter(|(entity, _)| entity.kind.reach() == Reach::Decompilation);
            let (used, count): (HashSet<_>, _) =
                (typed.flat_map(|(_, text)| words(text)).collect(), staying.len());
            staying.extend(edits.extract_if(.., |it| {
                it.entity.kind == Kind::Type && it.old.is_none() && used.contains(it.entity.key.as_str())
            }));
            if staying.len() == count {
                break;
            }
        }
        let (change, edits) =
            self.commit(author, edits.into_iter().map(|it| (it.entity, it.old)).collect(), false)?;
        runs.set_state(run, RunState::Undone, None)?;
        Ok((
            change.ok_or_else(|| Error::not_found(format!("{run} has no edit left to undo")))?,
            edits,
            staying,
        ))
    }
}
