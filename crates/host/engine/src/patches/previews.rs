//! A patch's way from its preview to the journal.

use std::cell::Cell;

use program::patch::Patch;
use program::{Address, Author, ChangeId, Entity, Error, ErrorCode, Kind, Knowledge, Result, Rva, Span};
use serde::{Deserialize, Serialize};

use crate::{Proposal, View};

/// What a preview took for granted. It is stale once that has changed.
#[derive(Serialize, Deserialize)]
struct Basis {
    /// The start and size of each part of the code that it showed.
    shown: Vec<(Rva, u64)>,
    /// The ids of the patches there, and of those that it overlaps.
    patches: Vec<String>,
    function: Option<Rva>,
    prototype: Option<String>,
}

#[derive(Serialize, Deserialize)]
struct Preview {
    patch: Patch,
    basis: Basis,
}

fn prototype(knowledge: &Knowledge, function: Option<Rva>) -> Option<String> {
    knowledge.get(&Entity::at(Kind::Prototype, function?)).map(Into::into)
}

/// A patch takes the entity of the first that it overlaps, so that the two conflict as any two values do.
fn proposals(knowledge: &Knowledge, patch: &Patch) -> Vec<Proposal> {
    let mut overlapped =
        Patch::all(knowledge).filter(|it| it.1.overlaps(patch)).map(|it| (it.0.clone(), None));
    let entity = overlapped.next().map_or_else(|| patch.entity(), |it| it.0);
    [(entity, Some(patch.stored()))].into_iter().chain(overlapped).collect()
}

impl View {
    fn previews(&self) -> store::Previews<'_> {
        self.program.shared.store.previews(self.program.id())
    }

    /// Takes the first place in `free` that no patch has and no other preview has taken.
    pub fn reserve(&self, preview: &str, free: &[Span], size: u64) -> Result<Option<Address>> {
        // An imported patch has no reservation.
        let written =
            Span::merge(self.patches().flat_map(|it| it.writes).map(|it| it.span(self.image())).collect());
        let free = Vec::from_iter(free.iter().flat_map(|it| Span::subtract(&[*it], &written)));
        self.previews().reserve(preview, self.image().base, &free, size)
    }

    pub fn release(&self, preview: &str) -> Result<()> {
        self.previews().release(preview)
    }

    /// The edits that would apply a patch.
    pub fn proposals_for(&self, patch: &Patch) -> Vec<Proposal> {
        proposals(&self.knowledge, patch)
    }

    fn patches_near(&self, knowledge: &Knowledge, patch: &Patch, shown: &[(Rva, u64)]) -> Vec<Patch> {
        let image = self.image();
        let is_shown =
            |other: &Patch| shown.iter().any(|it| other.touches(Span::new(image.address(it.0), it.1), image));
        Patch::all(knowledge)
            .map(|it| it.1)
            .filter(|other| other.overlaps(patch) || is_shown(other))
            .collect()
    }

    /// `function` is the one whose code the preview shows.
    pub fn save_preview(&self, patch: Patch, function: Option<Address>) -> Result<()> {
        let chunks = function.and_then(|it| self.facts().function(it)).map_or(&[][..], |it| &it.chunks);
        let shown = Vec::from_iter(chunks.iter().map(|it| (self.image().rva(it.start), it.size())));
        let patches =
            self.patches_near(&self.knowledge, &patch, &shown).into_iter().map(|it| it.id).collect();
        let function = function.map(|it| self.image().rva(it));
        let basis = Basis { shown, patches, function, prototype: prototype(&self.knowledge, function) };
        let id = patch.id.clone();
        self.previews().save(&id, &serde_json::to_string(&Preview { patch, basis }).unwrap_or_default())
    }

    /// There is no change if the patch is held, because it overlaps one that is not the author's to replace.
    pub fn apply_preview(&self, author: &Author, id: &str) -> Result<(Option<ChangeId>, Patch)> {
        let missing = || {
            Error::not_found(format!("this program has no preview `{id}`"))
                .hint("one lasts a day; `preview_patch` makes another")
        };
        let found = self.previews().find(id)?.and_then(|it| serde_json::from_str(&it).ok());
        let preview: Preview = found.ok_or_else(missing)?;
        self.previews().commit(id)?;
        let outcome = Cell::new(Ok(()));
        let propose = |now: &Knowledge| match self.check_fresh(author, now, &preview) {
            Ok(()) => self.admitted(author, now, proposals(now, &preview.patch)),
            Err(error) => {
                outcome.set(Err(error));
                Vec::new()
            }
        };
        let journal = (self.branch(), &mut self.knowledge.clone());
        let (change, _) = self.program.shared.store.commit(journal, author, propose, false, super::check)?;
        outcome.into_inner().map(|()| (change, preview.patch))
    }

    fn check_fresh(
        &self,
        author: &Author,
        now: &Knowledge,
        Preview { patch, basis }: &Preview,
    ) -> Result<()> {
        let refusal = |why: String| Error::new(ErrorCode::Conflict, format!("{} {why}", patch.id));
        let stale = |why: String| Err(refusal(format!("is stale: {why}")).hint("preview the patch again"));
        let near = self.patches_near(now, patch, &basis.shown);
        if near.iter().any(|it| it.id == patch.id) {
            return Err(refusal("is applied already".into()));
        }
        let edits = proposals(now, patch);
        if author.run.is_some() && edits.len() > 1 {
            return Err(refusal("overlaps several patches".into()).hint("an agent may replace one at a time"));
        }
        // What another agent has put there in the meantime is a matter for debate.
        let has_rival = now.agent(&edits[0].0).is_some_and(|it| it != author && it.run == author.run);
        let is_contested = |other: &Patch| has_rival && other.overlaps(patch);
        if let Some(new) = near.iter().find(|it| !basis.patches.contains(&it.id) && !is_contested(it)) {
            return stale(format!("{} has changed the same code since", new.id));
        }
        match basis.patches.iter().find(|id| near.iter().all(|it| it.id != **id)) {
            Some(gone) if !has_rival => stale(format!("{gone} has been undone or replaced since")),
            _ if prototype(now, basis.function) != basis.prototype => {
                stale("the function's prototype has changed".into())
            }
            _ => Ok(()),
        }
    }
}
