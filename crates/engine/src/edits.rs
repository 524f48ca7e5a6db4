//! Checks edits against the program, and lands them in the journal.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use program::text::{is_name_character, shorten};
use program::{
    Address, Author, Change, ChangeId, Edit, Entity, Error, ErrorCode, Function, Result, Rva, Variable,
};
pub use store::Proposal;

use crate::names::made_up_address;
use crate::{View, closest};

const MAX_NAME_BYTES: usize = 512;
const MAX_COMMENT_BYTES: usize = 64 << 10;
const MAX_CHOICES_SHOWN: usize = 40;

const KEYWORDS: &[&str] = &[
    "NULL", "auto", "bool", "break", "case", "char", "const", "continue", "default", "do", "double", "else",
    "enum", "extern", "false", "float", "for", "goto", "if", "int", "long", "register", "return", "short",
    "signed", "sizeof", "static", "struct", "switch", "true", "typedef", "union", "unsigned", "void",
    "volatile", "while",
];

impl View {
    /// An empty name takes the given one away.
    pub fn propose_name(&self, address: Address, name: &str) -> Result<Proposal> {
        if let Some(other) =
            made_up_address(name.trim()).filter(|it| *it != address && self.image().is_mapped(*it))
        {
            return Err(
                Error::invalid(format!("`{name}` is how {other} is written")).hint("choose another name")
            );
        }
        Ok((Entity::Name { rva: self.image().rva(address) }, valid_name(name)?))
    }

    /// `variable` is a name or an id.
    pub fn propose_variable_name(&self, function: &Function, variable: &str, name: &str) -> Result<Proposal> {
        let variables = self.decompile(function, None)?.variables;
        let found = variables.iter().find(|it| it.name == variable.trim() || it.id.0 == variable.trim());
        let found = found.ok_or_else(|| {
            let names = || variables.iter().map(|it| it.name.as_str());
            let all = names().take(MAX_CHOICES_SHOWN).collect::<Vec<_>>().join(", ");
            let hint = match (variables.len(), closest(variable, names())) {
                (0, _) => "it has none".into(),
                (count, Some(near)) if count > MAX_CHOICES_SHOWN => format!("closest: {near}"),
                _ => format!("it has {all}"),
            };
            Error::not_found(format!("{} has no variable `{variable}`", self.name(function.entry))).hint(hint)
        })?;
        Ok((
            Entity::VariableName { rva: self.image().rva(function.entry), variable: found.id.clone() },
            valid_name(name)?,
        ))
    }

    /// An empty comment takes the old one away.
    pub fn propose_comment(&self, address: Address, text: &str) -> Result<Proposal> {
        if text.len() > MAX_COMMENT_BYTES {
            return Err(Error::invalid(format!(
                "the comment has {} bytes, and the limit is {MAX_COMMENT_BYTES}",
                text.len()
            )));
        }
        let text = text.replace("\r\n", "\n");
        Ok((
            Entity::Comment { rva: self.image().rva(address) },
            Some(text).filter(|text| !text.trim().is_empty()),
        ))
    }

    /// Lands all of the proposals as one change, or none. It is on disk when this returns.
    pub fn commit(
        &self,
        author: &Author,
        proposals: Vec<Proposal>,
        dry_run: bool,
    ) -> Result<(Option<ChangeId>, Vec<Edit>)> {
        // Fetched now, because nothing slow may happen while the store is locked.
        let mut variables = BTreeMap::<Rva, Vec<Variable>>::new();
        for (entity, _) in &proposals {
            if matches!(entity, Entity::VariableName { .. }) && !variables.contains_key(&entity.rva()) {
                variables.insert(entity.rva(), self.bare_variables(self.image().address(entity.rva()))?);
            }
        }
        let named = proposals.iter().filter(|(entity, _)| matches!(entity, Entity::Name { .. }));
        let named: Vec<_> = named.map(|(entity, _)| self.image().address(entity.rva())).collect();
        let (program, mut knowledge) = (&self.program, self.knowledge.clone());
        program.shared.store.commit(
            (program.record.main, &mut knowledge),
            author,
            proposals,
            dry_run,
            |after| {
                let after = View { program: program.clone(), knowledge: Arc::new(after.clone()) };
                named.iter().try_for_each(|address| after.check_unique(*address))?;
                variables
                    .into_iter()
                    .try_for_each(|(rva, variables)| after.check_unique_variables(rva, variables))
            },
        )
    }

    /// Lands values that were checked when they were first given, such as those in a report.
    pub fn restore(&self, author: &Author, values: Vec<Proposal>) -> Result<()> {
        let journal = (self.program.record.main, &mut self.knowledge.clone());
        self.program.shared.store.commit(journal, author, values, false, |_| Ok(())).map(drop)
    }

    /// Returns the new change's id, and the change that it undid.
    pub fn undo(&self, author: &Author, change: Option<ChangeId>) -> Result<(ChangeId, Change)> {
        self.program.shared.store.undo(
            (self.program.record.main, &mut self.knowledge.clone()),
            author,
            change,
        )
    }

    /// Every change, oldest first.
    pub fn history(&self) -> Result<Vec<Change>> {
        self.program.shared.store.history(self.program.record.main)
    }

    /// The name that an entity has when nobody has given it one.
    pub fn default_name(&self, entity: &Entity) -> Option<String> {
        let address = self.image().address(entity.rva());
        match entity {
            Entity::Name { .. } => Some(
                View { program: self.program.clone(), knowledge: Arc::default() }.name(address).into_owned(),
            ),
            Entity::VariableName { variable, .. } => {
                Some(self.bare_variables(address).ok()?.into_iter().find(|it| it.id == *variable)?.name)
            }
            Entity::Comment { .. } => None,
        }
    }

    fn check_unique(&self, address: Address) -> Result<()> {
        let Some(name) = self.given_name(address) else { return Ok(()) };
        self.other_bearer(name, address)
            .map_or(Ok(()), |other| Err(taken(format!("{other} is already named `{name}`"))))
    }

    fn check_unique_variables(&self, function: Rva, mut variables: Vec<Variable>) -> Result<()> {
        let entry = self.image().address(function);
        self.name_variables(entry, &mut variables);
        let mut seen = HashSet::new();
        let twice = variables.iter().find(|variable| !seen.insert(&variable.name));
        twice.map_or(Ok(()), |it| {
            Err(taken(format!("{} would have two variables named `{}`", self.name(entry), it.name)))
        })
    }
}

fn taken(message: String) -> Error {
    Error::new(ErrorCode::Conflict, message).hint("choose another name, or rename both in one batch")
}

fn valid_name(name: &str) -> Result<Option<String>> {
    let name = name.trim();
    let problem = match name.chars().find(|c| !is_name_character(*c)) {
        _ if name.is_empty() => return Ok(None),
        Some(c) => format!("it contains {c:?}"),
        None if name.starts_with(char::is_numeric) => "it starts with a digit".into(),
        None if name.len() > MAX_NAME_BYTES => format!("it is longer than {MAX_NAME_BYTES} bytes"),
        None if KEYWORDS.contains(&name) => "it is a C keyword".into(),
        None if name.replace("::", "").contains(':') => "it contains a lone `:`".into(),
        None => return Ok(Some(name.to_owned())),
    };
    let message = format!("`{}` cannot be a name: {problem}", shorten(name, 80));
    Err(Error::invalid(message).hint("use letters, digits, `_` and `::`"))
}
