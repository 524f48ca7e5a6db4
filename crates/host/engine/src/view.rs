//! A program with its knowledge at one moment.

use std::sync::Arc;

use program::{Address, Entity, Error, ErrorCode, Facts, Image, Kind, Knowledge, Reach, Result, Span};

use crate::{Program, Workspace};

/// Later edits do not change a view, so everything read through one agrees.
#[derive(Clone)]
pub struct View {
    pub(crate) program: Arc<Program>,
    pub(crate) knowledge: Arc<Knowledge>,
    /// Where its edits go, if not straight to the shared branch.
    pub(crate) workspace: Option<Workspace>,
}

impl View {
    /// The same knowledge, over facts that follow its corrections.
    pub(crate) fn corrected(self) -> Result<Self> {
        Ok(match self.knowledge.stamp(Reach::Analysis) {
            0 => self,
            stamp => Self { program: self.program.corrected(stamp, &self.knowledge)?, ..self },
        })
    }

    pub fn program(&self) -> &Program {
        &self.program
    }

    pub fn facts(&self) -> &Facts {
        self.program.facts()
    }

    pub fn image(&self) -> &Image {
        &self.facts().image
    }

    /// `what` is the subject of the refusal.
    pub fn require_native(&self, what: &str) -> Result<()> {
        let refusal = || {
            Error::new(
                ErrorCode::NotSupported,
                format!("{what} is for native code, and this program is managed"),
            )
        };
        if self.image().arch.is_managed() { Err(refusal()) } else { Ok(()) }
    }

    pub fn knowledge(&self) -> &Knowledge {
        &self.knowledge
    }

    pub fn comment(&self, address: Address) -> Option<&str> {
        self.value(Kind::Comment, address)
    }

    pub fn value(&self, kind: Kind, address: Address) -> Option<&str> {
        self.knowledge.get(&Entity::at(kind, self.image().rva(address)))
    }

    pub fn tags(&self, address: Address) -> impl Iterator<Item = &str> {
        self.knowledge.keyed(Kind::Tag, self.image().rva(address)).map(|(tag, _)| tag)
    }

    pub fn comments_in(&self, span: Span) -> impl Iterator<Item = (Address, &str)> {
        let later = self.knowledge.from(Kind::Comment, self.image().rva(span.start));
        later
            .map(|(entity, text)| (self.image().address(entity.rva), text))
            .take_while(move |(address, _)| span.contains(*address))
    }
}
