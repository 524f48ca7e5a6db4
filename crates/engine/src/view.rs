//! A program with its knowledge at one moment.

use std::sync::Arc;

use program::{Address, Entity, Facts, Image, Kind, Knowledge, Span};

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
