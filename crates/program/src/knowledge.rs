//! What people and agents have said about a program: a journal of edits, and the state it leads to.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};

use crate::{Rva, VariableId};

/// The one thing that an edit gives a value to. Two edits conflict when they give one entity
/// different values.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(tag = "entity", rename_all = "snake_case")]
pub enum Entity {
    Name { rva: Rva },
    Comment { rva: Rva },
    VariableName { rva: Rva, variable: VariableId },
}

impl Entity {
    /// The address that it hangs on: for a variable, its function's.
    pub fn rva(&self) -> Rva {
        match self {
            Self::Name { rva } | Self::Comment { rva } | Self::VariableName { rva, .. } => *rva,
        }
    }
}

/// `None` means that the entity has no value, so a deletion is an edit like any other.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Edit {
    pub entity: Entity,
    pub old: Option<String>,
    pub new: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct ChangeId(pub i64);

impl fmt::Display for ChangeId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// Who makes a change.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Author {
    /// `user:NAME` for a person, `mcp:CLIENT` for a client.
    pub name: String,
    /// Groups the changes of one automated run.
    pub run: Option<String>,
}

impl Author {
    pub fn named(name: impl Into<String>) -> Self {
        Self { name: name.into(), run: None }
    }
}

/// Edits that landed together.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Change {
    pub id: ChangeId,
    pub author: Author,
    /// Seconds since 1970.
    pub time: i64,
    pub undoes: Option<ChangeId>,
    pub edits: Vec<Edit>,
}

/// The value of every entity after some change.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Knowledge {
    /// The last change that it includes.
    pub revision: ChangeId,
    values: BTreeMap<Entity, String>,
}

impl Knowledge {
    pub fn get(&self, entity: &Entity) -> Option<&str> {
        self.values.get(entity).map(String::as_str)
    }

    /// Returns the value that it had.
    pub fn set(&mut self, entity: Entity, value: Option<String>) -> Option<String> {
        match value {
            Some(value) => self.values.insert(entity, value),
            None => self.values.remove(&entity),
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = (&Entity, &str)> {
        self.values.iter().map(|(entity, value)| (entity, value.as_str()))
    }

    pub fn names(&self) -> impl Iterator<Item = (Rva, &str)> {
        self.iter()
            .map_while(|(entity, value)| matches!(entity, Entity::Name { .. }).then(|| (entity.rva(), value)))
    }

    /// The comments from `first` on, in order.
    pub fn comments_from(&self, first: Rva) -> impl Iterator<Item = (Rva, &str)> {
        self.values.range(Entity::Comment { rva: first }..).map_while(|(entity, value)| {
            matches!(entity, Entity::Comment { .. }).then(|| (entity.rva(), value.as_str()))
        })
    }
}
