//! Who is calling a tool, and what for.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use engine::{Engine, File, Outputs, Program, Subject, View, Workspace, Yara};
use program::{Address, Author, Error, ErrorCode, OpenOptions, Result};

use crate::Processes;

/// Decides how much a result holds when the call sets no `limit`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reader {
    /// Gets everything, and has a pager.
    Person,
    /// Gets large pages.
    Script,
    /// Gets pages that leave room in its context.
    Model,
}

impl Reader {
    /// How many items a page has.
    pub(crate) fn items(self) -> usize {
        match self {
            Self::Person => usize::MAX,
            Self::Script => 1000,
            Self::Model => 200,
        }
    }

    /// How many characters a page's items or lines may take. A model's whole result stays under 40,000.
    pub(crate) fn characters(self) -> usize {
        if self == Self::Model { 32_000 } else { usize::MAX }
    }
}

pub struct Context<'e> {
    pub engine: &'e Engine,
    pub author: Author,
    pub reader: Reader,
    /// An agent or a script is confined to this: no other program, and no file.
    pub workspace: Option<Workspace>,
    /// A caller that makes a context for each call keeps these between them.
    pub processes: Processes,
    /// What `identify` matches files against.
    pub yara: Option<Arc<Yara>>,
    /// What `activity` finds capabilities with.
    pub capa: Option<Arc<engine::Capa>>,
    pub may_patch: bool,
    /// It is the user at the command line, or in their own page. Nobody else may force a file to be replaced.
    pub is_user: bool,
    /// If not, every program is seen as its file has it.
    pub sees_patches: bool,
    /// Takes text that is ready before the result is. The result's text then lacks it.
    pub print_early: Option<&'e (dyn Fn(&str) + Sync)>,
    /// The ids of each function's variables, by the names that the caller was shown. Others' edits may have changed those since.
    pub shown_variables: ShownVariables,
}

pub type ShownVariables = BTreeMap<Address, BTreeMap<String, String>>;

impl<'e> Context<'e> {
    pub fn new(engine: &'e Engine, author: Author, reader: Reader) -> Self {
        Self {
            engine,
            author,
            reader,
            workspace: None,
            processes: Processes::default(),
            yara: None,
            capa: None,
            may_patch: engine.settings().allow_patch,
            is_user: false,
            sees_patches: true,
            print_early: None,
            shown_variables: BTreeMap::new(),
        }
    }

    /// Opens a tool's `binary` argument.
    pub fn program(&self, binary: &str) -> Result<Arc<Program>> {
        match &self.workspace {
            Some(workspace) => workspace
                .find(binary)
                .cloned()
                .or_else(|error| self.engine.child(workspace.program(), binary).ok_or(error)),
            None => self.engine.open(Path::new(binary), &OpenOptions::default()),
        }
    }

    /// As [`Self::program`], but it need not be one.
    pub fn file(&self, binary: &str) -> Result<File> {
        match &self.workspace {
            Some(_) => self.program(binary).map(|it| File::of(&it)),
            None => self.engine.file(Path::new(binary)),
        }
    }

    pub fn view(&self, binary: &str) -> Result<View> {
        self.view_of(&self.program(binary)?)
    }

    pub fn view_of(&self, program: &Arc<Program>) -> Result<View> {
        match self.workspace_of(program) {
            _ if !self.sees_patches => program.unpatched_view(),
            Some(workspace) => workspace.view(),
            None => program.view(),
        }
    }

    /// For writing files about a subject. A model that a sample has misled must not get to overwrite any file.
    pub(crate) fn outputs(&self, subject: Subject, force: Option<bool>) -> Result<Outputs<'e>> {
        let force = force.unwrap_or(false);
        if force && !self.is_user {
            let refusal = Error::new(
                ErrorCode::NotAllowed,
                "only the user at the command line may force a file to be replaced",
            );
            return Err(refusal.hint("choose another path"));
        }
        Ok(self.engine.outputs(subject).forced(force))
    }

    /// A correction that the analysis cannot get past must not stand in the way of its own undoing.
    pub(crate) fn view_for_journal(&self, binary: &str) -> Result<View> {
        let program = self.program(binary)?;
        self.workspace_of(&program).map_or_else(|| program.uncorrected_view(), Workspace::uncorrected_view)
    }

    pub(crate) fn workspace_of(&self, program: &Program) -> Option<&Workspace> {
        self.workspace.as_ref().filter(|it| it.program().id() == program.id())
    }

    pub(crate) fn may_see(&self, program: &Program) -> bool {
        self.workspace.as_ref().is_none_or(|it| it.find(&program.id().0).is_ok())
    }

    /// Fails for a caller that is confined to a workspace.
    pub fn check_unconfined(&self, deed: &str) -> Result<()> {
        self.workspace.as_ref().map_or(Ok(()), |_| {
            Err(Error::new(ErrorCode::NotAllowed, format!("an agent or a script may not {deed}")))
        })
    }
}
