//! Where an agent works: the programs that it may see, the branch that it edits, and whose values it
//! must leave alone.

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;
use program::{Author, Change, ChangeId, Edit, Entity, Error, ErrorCode, Kind, Knowledge, Result};
use serde::{Deserialize, Serialize};
use store::BranchId;

use crate::{Program, Proposal, View};

struct Branch {
    id: BranchId,
    forked_after: ChangeId,
    knowledge: Mutex<Arc<Knowledge>>,
}

#[derive(Clone)]
pub struct Workspace {
    program: Arc<Program>,
    /// These may only be read.
    others: Vec<Arc<Program>>,
    /// `None` for the one that everyone shares.
    branch: Option<Arc<Branch>>,
    held: Arc<Mutex<Vec<Held>>>,
    overrules_agents: bool,
}

/// An edit of an agent that did not land, because the value that it would replace is someone else's.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Held {
    pub edit: Edit,
    /// The other agent of the same run. Without one, the value is a person's or the file's.
    pub rival: Option<String>,
}

impl Workspace {
    /// On the shared branch. The program's libraries may be read, as well as `others`.
    pub fn new(program: Arc<Program>, mut others: Vec<Arc<Program>>) -> Self {
        others.extend(program.libraries().0.iter().map(|(_, library)| library.clone()));
        Self { program, others, branch: None, held: Arc::default(), overrules_agents: false }
    }

    /// On the branch of this name, which leaves the shared one now if it is new.
    pub fn fork(&self, name: &str) -> Result<Self> {
        let shared = self.program.uncorrected_view()?.knowledge;
        let (id, forked_after) = self.program.shared.store.fork(self.program.record.main, name)?;
        let knowledge = Mutex::new(if shared.revision <= forked_after { shared } else { Arc::default() });
        Ok(Self { branch: Some(Arc::new(Branch { id, forked_after, knowledge })), ..self.anew() })
    }

    /// The same place, with a list of held edits of its own.
    #[must_use]
    pub fn anew(&self) -> Self {
        Self { held: Arc::default(), ..self.clone() }
    }

    /// The same place, for landing what a debate has settled. People's values still stay.
    #[must_use]
    pub fn overruling(&self) -> Self {
        Self { overrules_agents: true, ..self.anew() }
    }

    pub fn program(&self) -> &Arc<Program> {
        &self.program
    }

    pub fn others(&self) -> &[Arc<Program>] {
        &self.others
    }

    pub fn take_held(&self) -> Vec<Held> {
        std::mem::take(&mut self.held.lock())
    }

    /// The program that `binary` means, by its id, its hash or its file's name. No file is ever opened.
    pub fn find(&self, binary: &str) -> Result<&Arc<Program>> {
        let all = || [&self.program].into_iter().chain(&self.others);
        let name = std::path::Path::new(binary).file_name().unwrap_or_default();
        let found = all()
            .find(|it| it.id().0 == binary || it.sha256() == binary)
            .or_else(|| all().find(|it| name == it.file_name()));
        found.ok_or_else(|| {
            Error::new(ErrorCode::NotAllowed, format!("`{binary}` is not a program of this task"))
                .hint("leave `binary` out")
        })
    }

    pub fn view(&self) -> Result<View> {
        self.uncorrected_view()?.corrected()
    }

    /// See [`Program::uncorrected_view`].
    pub fn uncorrected_view(&self) -> Result<View> {
        let mut knowledge = self.branch.as_ref().map_or(&self.program.knowledge, |it| &it.knowledge).lock();
        self.program.shared.store.refresh(self.branch(), &mut knowledge)?;
        Ok(View {
            program: self.program.clone(),
            knowledge: knowledge.clone(),
            workspace: Some(self.clone()),
        })
    }

    pub(crate) fn branch(&self) -> BranchId {
        self.branch.as_ref().map_or(self.program.record.main, |it| it.id)
    }

    pub fn changes_after(&self, change: ChangeId) -> Result<Vec<Change>> {
        self.program.shared.store.history(self.branch(), change)
    }

    /// What the branch has changed since it left, one edit for each entity.
    pub fn edits(&self) -> Result<Vec<Edit>> {
        Ok(net(self.changes_after(self.branch.as_ref().map_or(ChangeId(0), |it| it.forked_after))?))
    }

    pub fn knowledge_at(&self, revision: ChangeId) -> Result<Knowledge> {
        let mut knowledge = Knowledge::default();
        self.changes_after(ChangeId(0))?
            .into_iter()
            .take_while(|it| it.id <= revision)
            .for_each(|it| knowledge.apply(it));
        Ok(knowledge)
    }

    /// The proposals that an agent may land on `now`. The rest are held.
    pub(crate) fn admit(
        &self,
        view: &View,
        author: &Author,
        now: &Knowledge,
        mut proposals: Vec<Proposal>,
    ) -> Vec<Proposal> {
        let is_persons = |entity: &Entity| now.get(entity).is_some() && now.agent(entity).is_none();
        // A name from the file was given by its programmer, and a prototype says what its parameters are.
        let implied = |entity: &Entity| {
            let prototype = Entity::at(Kind::Prototype, entity.rva);
            match entity.kind {
                Kind::Name => view
                    .through_thunks(view.image().address(entity.rva))
                    .find_map(|at| Some(view.facts().name_at(at)?.name.clone())),
                _ if !entity.variable().is_some_and(|it| it.is_parameter()) || !is_persons(&prototype) => {
                    None
                }
                Kind::VariableType => now.get(&prototype).map(Into::into),
                _ => view.default_value(entity).filter(|name| {
                    program::text::words(now.get(&prototype).unwrap_or_default()).any(|it| it == name)
                }),
            }
        };
        let hold = |(entity, new): &Proposal| {
            let old = now.get(entity).map(String::from).or_else(|| implied(entity).filter(|_| new.is_some()));
            let rival = match now.agent(entity) {
                _ if old.is_none() || old == *new => return None,
                Some(other) if other == author || other.run != author.run || self.overrules_agents => {
                    return None;
                }
                other => other.map(|it| it.name.clone()),
            };
            Some(Held { edit: Edit { entity: entity.clone(), old, new: new.clone() }, rival })
        };
        if author.run.is_some() {
            proposals.retain(|proposal| hold(proposal).map(|held| self.held.lock().push(held)).is_none());
        }
        proposals
    }
}

/// What the changes come to together.
pub(crate) fn net(changes: impl IntoIterator<Item = Change>) -> Vec<Edit> {
    let mut all = BTreeMap::new();
    for edit in changes.into_iter().flat_map(|change| change.edits) {
        let new = edit.new.clone();
        all.entry(edit.entity.clone()).or_insert(edit).new = new;
    }
    all.into_values().filter(|edit| edit.old != edit.new).collect()
}
