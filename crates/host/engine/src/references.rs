//! Answers "what refers to this?" and "what does this refer to?".

use program::{Address, Reference, ReferenceKind, Result, Span};

use crate::View;

impl View {
    /// References to an address or into the object that starts there. For a function or an import,
    /// also those that go through its thunks and its other slots.
    pub fn references_to(&self, address: Address) -> Result<Vec<Reference>> {
        let (facts, image) = (self.facts(), self.image());
        let real = self.through_thunks(address).last().unwrap_or(address);
        let mut ends = vec![real];
        if let Some(import) = image.import_at(real) {
            let slots =
                image.imports.iter().filter(|it| it.name == import.name && it.library == import.library);
            ends.extend(slots.map(|other| other.slot));
        }
        let leads_there =
            |entry: &Address| self.through_thunks(*entry).any(|address| ends.contains(&address));
        let thunks: Vec<_> = facts
            .functions
            .iter()
            .filter(|it| it.thunk_to.is_some())
            .map(|it| it.entry)
            .filter(leads_there)
            .collect();
        let targets = Span::merge(ends.iter().chain(&thunks).map(|start| self.object(*start)).collect());
        // A stub's jump to an import says only that the stub exists.
        let is_plumbing = |reference: &Reference| {
            let stub = self.program.function_around(reference.from).filter(|it| thunks.contains(&it.entry));
            stub.is_some() && image.import_at(real).is_some()
        };
        let all = self
            .program
            .references()?
            .iter()
            .filter(|it| Span::find(&targets, it.to, |span| *span).is_some());
        Ok(all.filter(|reference| !is_plumbing(reference)).copied().collect())
    }

    /// References from a whole function if `address` is its entry, else from the instruction or the
    /// object there.
    pub fn references_from(&self, address: Address) -> Result<Vec<Reference>> {
        let function = self.facts().function(address);
        let sources = function.map_or_else(|| vec![self.object(address)], |function| function.chunks.clone());
        let all = self.program.references()?;
        let within = |span: &Span| {
            all[all.partition_point(|it| it.from < span.start)..].iter().take_while({
                let end = span.end;
                move |it| it.from < end
            })
        };
        let is_own_case = |it: &Reference| {
            it.kind == ReferenceKind::Jump && function.is_some_and(|own| own.contains(it.to))
        };
        Ok(sources.iter().flat_map(within).filter(|it| !is_own_case(it)).copied().collect())
    }

    /// The named variable or the string that starts at `address`; else just that byte.
    fn object(&self, address: Address) -> Span {
        let facts = self.facts();
        let named =
            facts.name_at(address).filter(|_| facts.function(address).is_none()).map(|name| name.size);
        let string =
            facts.string_around(address).filter(|it| it.address == address).map(|it| u64::from(it.size));
        Span::new(address, named.max(string).unwrap_or(1).max(1))
    }
}
