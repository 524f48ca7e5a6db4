//! What people and agents have said about a program: a journal of edits, and the state it leads to.

use std::fmt;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;

use imbl::OrdMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Rva, VariableId};

/// What an entity is. The names are stored, and so is the form of each value, so neither may change.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    Name,
    Comment,
    /// The key is the variable's id, and the address its function's.
    VariableName,
    /// The key is the tag, and the value `yes`.
    Tag,
    Bookmark,
    /// About the whole program. The key is its title, and it has no address.
    Note,

    /// The key is the type's name, and the value its definition in C. It has no address.
    Type,
    /// In C, with `f` for the function's name.
    Prototype,
    /// These two are written as in a cast.
    DataType,
    VariableType,
    /// The key is a local's id, and the value that of the variable which it has been made one with.
    SameVariable,
    /// At a function or at one instruction. The key is a number in hex, or empty for all of the instruction's. The value is
    /// its name, or `enum` and that of an enumeration.
    Constant,

    /// `yes` or `no`: whether a function starts here.
    Function,
    /// These three are numbers of bytes.
    FunctionSize,
    Code,
    Data,
    /// `arm` or `thumb`.
    Mode,
    /// `yes` or `no`.
    Returns,
    /// Offsets from the image's base, with commas between them.
    JumpTargets,
    /// The key is the offset of what is referred to, and the value the kind of reference.
    Reference,
    /// A [`crate::patch::Patch`] as JSON. The key is the id of the first that was there.
    Patch,
}

/// What must be computed again when a value changes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reach {
    Nothing,
    Decompilation,
    Analysis,
}

impl Kind {
    pub fn has_address(self) -> bool {
        !matches!(self, Self::Type | Self::Note)
    }

    pub fn reach(self) -> Reach {
        match self {
            _ if self < Self::Type => Reach::Nothing,
            _ if self < Self::Function => Reach::Decompilation,
            _ => Reach::Analysis,
        }
    }
}

/// The one thing that an edit gives a value to. Two edits conflict when they give one entity
/// different values.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
pub struct Entity {
    #[serde(rename = "entity")]
    pub kind: Kind,
    #[serde(default)]
    pub rva: Rva,
    /// What else identifies it.
    #[serde(default)]
    pub key: String,
}

impl Entity {
    pub fn at(kind: Kind, rva: Rva) -> Self {
        Self { kind, rva, key: String::new() }
    }

    pub fn keyed(kind: Kind, rva: Rva, key: impl Into<String>) -> Self {
        Self { kind, rva, key: key.into() }
    }

    pub fn of_type(name: impl Into<String>) -> Self {
        Self::keyed(Kind::Type, Rva(0), name)
    }

    pub fn variable(&self) -> Option<VariableId> {
        matches!(self.kind, Kind::VariableName | Kind::VariableType | Kind::SameVariable)
            .then(|| VariableId(self.key.clone()))
    }
}

/// `None` means that the entity has no value, so a deletion is an edit like any other.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Edit {
    pub entity: Entity,
    pub old: Option<String>,
    pub new: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub struct ChangeId(pub i64);

impl fmt::Display for ChangeId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// Who makes a change.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Author {
    /// `user:NAME` for a person, `mcp:CLIENT` for a client, `agent:NAME` for an agent of a run.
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

/// The value of every entity after some change. Copies share what they have in common.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Knowledge {
    /// The last change that it includes.
    pub revision: ChangeId,
    values: OrdMap<Entity, String>,
    /// Who gave each value that an agent of a run gave.
    agents: OrdMap<Entity, Arc<Author>>,
    /// By reach.
    stamps: [u64; 3],
}

impl Knowledge {
    pub fn get(&self, entity: &Entity) -> Option<&str> {
        self.values.get(entity).map(String::as_str)
    }

    /// Returns the value that it had.
    pub fn set(&mut self, entity: Entity, value: Option<String>) -> Option<String> {
        let hash = |value: Option<&String>| {
            let mut hasher = DefaultHasher::new();
            (&entity, value).hash(&mut hasher);
            value.map_or(0, |_| hasher.finish())
        };
        self.stamps[entity.kind.reach() as usize] ^= hash(self.values.get(&entity)) ^ hash(value.as_ref());
        match value {
            Some(value) => self.values.insert(entity, value),
            None => self.values.remove(&entity),
        }
    }

    pub fn apply(&mut self, change: Change) {
        let agent = change.author.run.is_some().then(|| Arc::new(change.author));
        self.revision = change.id;
        for Edit { entity, new, .. } in change.edits {
            match agent.as_ref().filter(|_| new.is_some()) {
                Some(agent) => self.agents.insert(entity.clone(), agent.clone()),
                None => self.agents.remove(&entity),
            };
            self.set(entity, new);
        }
    }

    /// The agent that gave the entity its value. Any other value counts as a person's.
    pub fn agent(&self, entity: &Entity) -> Option<&Author> {
        self.agents.get(entity).map(|author| &**author)
    }

    /// A hash of the values with this reach, which is zero if there are none. It is for caches: another
    /// build may compute another.
    pub fn stamp(&self, reach: Reach) -> u64 {
        self.stamps[reach as usize]
    }

    pub fn iter(&self) -> impl Iterator<Item = (&Entity, &str)> {
        self.values.iter().map(|(entity, value)| (entity, value.as_str()))
    }

    /// The entities of a kind from `first` on, in order.
    pub fn from(&self, kind: Kind, first: Rva) -> impl Iterator<Item = (&Entity, &str)> {
        let later = self.values.range(Entity::at(kind, first)..);
        later
            .map(|(entity, value)| (entity, value.as_str()))
            .take_while(move |(entity, _)| entity.kind == kind)
    }

    pub fn all(&self, kind: Kind) -> impl Iterator<Item = (&Entity, &str)> {
        self.from(kind, Rva(0))
    }

    /// The keys and values of a kind at one address.
    pub fn keyed(&self, kind: Kind, rva: Rva) -> impl Iterator<Item = (&str, &str)> {
        self.from(kind, rva)
            .take_while(move |(entity, _)| entity.rva == rva)
            .map(|(entity, value)| (entity.key.as_str(), value))
    }

    /// The last entity of a kind that is at or before `last`.
    pub fn before(&self, kind: Kind, last: Rva) -> Option<(Rva, &str)> {
        let (entity, value) = self.values.get_prev(&Entity::at(kind, last)).filter(|it| it.0.kind == kind)?;
        Some((entity.rva, value))
    }

    pub fn names(&self) -> impl Iterator<Item = (Rva, &str)> {
        self.all(Kind::Name).map(|(entity, name)| (entity.rva, name))
    }
}
