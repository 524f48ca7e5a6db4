//! A program with its knowledge at one moment.

use std::sync::Arc;

use program::{Address, Entity, Facts, Image, Knowledge, Span};

use crate::Program;

/// Later edits do not change a view, so everything read through one agrees.
#[derive(Clone)]
pub struct View {
    pub(crate) program: Arc<Program>,
    pub(crate) knowledge: Arc<Knowledge>,
}

impl View {
    pub fn program(&self) -> &Program {
        &self.program
    }

    pub fn facts(&self) -> &Facts {
        self.program.facts()
    }

    pub fn image(&self) -> &Image {
        &self.facts().image
    }

    pub fn knowledge(&self) -> &Knowledge {
        &self.knowledge
    }

    pub fn comment(&self, address: Address) -> Option<&str> {
        self.knowledge.get(&Entity::Comment { rva: self.image().rva(address) })
    }

    pub fn comments_in(&self, span: Span) -> impl Iterator<Item = (Address, &str)> {
        let later = self.knowledge.comments_from(self.image().rva(span.start));
        later
            .map(|(rva, text)| (self.image().address(rva), text))
            .take_while(move |(address, _)| span.contains(*address))
    }
}
