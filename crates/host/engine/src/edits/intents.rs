//! From what someone asked for to the entities that it means.

use program::text::closest;
use program::{
    Address, Entity, Error, ErrorCode, Function, Kind, Knowledge, ReferenceKind, Result, Rva, Variable,
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Draft, Proposal};
use crate::View;

const MAX_CHOICES_SHOWN: usize = 40;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Action {
    #[serde(alias = "label")]
    Rename,
    Comment,
    Retype,
    Prototype,
    Constant,
    Declare,
    Undeclare,
    Tag,
    Untag,
    Bookmark,
    Note,
    Function,
    FunctionSize,
    Code,
    Data,
    Mode,
    Returns,
    JumpTargets,
    Reference,
    Patch,
}

impl Action {
    /// The action that gives an entity of this kind a value, or takes it away.
    pub fn of(kind: Kind, has_value: bool) -> Self {
        match kind {
            Kind::Name | Kind::VariableName | Kind::SameVariable => Self::Rename,
            Kind::Comment => Self::Comment,
            Kind::Tag if has_value => Self::Tag,
            Kind::Tag => Self::Untag,
            Kind::Bookmark => Self::Bookmark,
            Kind::Note => Self::Note,
            Kind::Type if has_value => Self::Declare,
            Kind::Type => Self::Undeclare,
            Kind::Prototype => Self::Prototype,
            Kind::DataType | Kind::VariableType => Self::Retype,
            Kind::Constant => Self::Constant,
            Kind::Function => Self::Function,
            Kind::FunctionSize => Self::FunctionSize,
            Kind::Code => Self::Code,
            Kind::Data => Self::Data,
            Kind::Mode => Self::Mode,
            Kind::Returns => Self::Returns,
            Kind::JumpTargets => Self::JumpTargets,
            Kind::Reference => Self::Reference,
            Kind::Patch => Self::Patch,
        }
    }
}

#[derive(Clone, Debug)]
pub struct Intent {
    pub action: Action,
    pub target: Option<String>,
    /// A name or an id.
    pub variable: Option<String>,
    /// Empty takes the old value away.
    pub value: String,
}

impl View {
    /// Every target and variable means what it does in this view. A failure comes with the index of
    /// its intent.
    pub fn propose(&self, intents: &[Intent]) -> std::result::Result<Vec<Proposal>, (usize, Error)> {
        let makes = |intent: &&Intent| {
            matches!(intent.action, Action::Function | Action::FunctionSize | Action::Code | Action::Mode)
        };
        let new_entries: Vec<_> =
            intents.iter().filter(makes).filter_map(|it| self.resolve(it.target.as_ref()?).ok()).collect();
        let mut records = super::records::Records::default();
        let declaring = self.with_declarations_for_members(intents).map_err(|error| (0, error))?;
        let mut draft =
            |intent| match declaring.as_ref().unwrap_or(self).declarations_for(intent, &mut records)? {
                Some(text) => Ok(Draft::declarations(&text)),
                None => self.draft(intent, &new_entries),
            };
        let drafts =
            intents.iter().enumerate().map(|(index, intent)| draft(intent).map_err(|error| (index, error)));
        let mut proposals = Vec::new();
        for (index, settled) in self
            .settle(drafts.collect::<std::result::Result<_, _>>()?)
            .map_err(|error| (0, error))?
            .into_iter()
            .enumerate()
        {
            proposals.push(settled.map_err(|error| (index, error))?);
        }
        // What an edit only implies gives way to what another one says.
        let (mut implied, mut stated) = (Vec::new(), Vec::new());
        for (intent, mut own) in intents.iter().zip(proposals) {
            stated.extend(if intent.action == Action::Declare { None } else { own.pop() });
            implied.append(&mut own);
        }
        implied.append(&mut stated);
        // Each edit of a member declares its structure anew.
        let mut declared = std::collections::HashSet::new();
        implied.reverse();
        implied.retain(|it| it.0.kind != Kind::Type || declared.insert(it.0.key.clone()));
        implied.reverse();
        implied.splice(..0, self.inferred_types_in(&implied).map_err(|error| (0, error))?);
        self.check_unused(&implied).map_err(|error| {
            (intents.iter().position(|it| it.action == Action::Undeclare).unwrap_or(0), error)
        })?;
        Ok(implied)
    }

    fn draft(&self, intent: &Intent, new_entries: &[Address]) -> Result<Draft> {
        let (value, variable) =
            (intent.value.as_str(), intent.variable.as_deref().filter(|it| !it.is_empty()));
        let is_descriptive = matches!(
            intent.action,
            Action::Rename | Action::Comment | Action::Tag | Action::Untag | Action::Bookmark | Action::Note
        );
        if self.facts().managed.is_some() && !is_descriptive {
            return Err(Error::new(ErrorCode::NotSupported, "managed code states its own types and methods")
                .hint("it takes names, comments, tags, bookmarks and notes"));
        }
        match intent.action {
            Action::Declare => return Ok(Draft { is_fresh: true, ..Draft::declarations(value) }),
            Action::Undeclare => return self.undeclare(value.rsplit(' ').next().unwrap_or_default()),
            _ => {}
        }
        let target = intent.target.as_deref().ok_or_else(|| Error::invalid("the edit needs a `target`"))?;
        if intent.action == Action::Note {
            return Ok(Draft::new(Entity::keyed(Kind::Note, Rva(0), target.trim()), value));
        }
        if let Some(variable) = variable {
            let kind = match intent.action {
                Action::Rename => Kind::VariableName,
                Action::Retype => Kind::VariableType,
                _ => {
                    return Err(Error::invalid("a variable can only be renamed or retyped")
                        .hint("leave `variable` out"));
                }
            };
            let function = self.resolve_function(target)?;
            let variable = self.find_variable(function, variable)?.1;
            let draft =
                Draft::new(Entity::keyed(kind, self.image().rva(function.entry), &variable.id.0), value);
            return Ok(Draft { variable: Some(variable), ..draft });
        }
        let address = self.resolve(target)?;
        let at = |kind, address| Entity::at(kind, self.image().rva(address));
        let callable = || {
            let is_callable = self.image().import_at(address).is_some() || new_entries.contains(&address);
            let entry = if is_callable { address } else { self.resolve_function(target)?.entry };
            Ok(self.through_thunks(entry).last().unwrap_or(entry))
        };
        let is_import = self.image().import_at(address).is_some_and(|import| !import.copied);
        let is_function =
            self.facts().function(address).is_some() || is_import || new_entries.contains(&address);
        let entity = match intent.action {
            Action::Rename => at(Kind::Name, address),
            Action::Comment => at(Kind::Comment, address),
            Action::Bookmark => at(Kind::Bookmark, address),
            Action::Retype if !is_function && self.program.function_around(address).is_some() => {
                return Err(Error::invalid(format!("{address} is inside a function"))
                    .hint("name a `variable`, or mark it as `data` first"));
            }
            Action::Retype if !is_function => at(Kind::DataType, address),
            Action::Retype | Action::Prototype => {
                return Ok(Draft { is_fresh: true, ..Draft::new(at(Kind::Prototype, callable()?), value) });
            }
            Action::Returns => at(Kind::Returns, callable()?),
            Action::Tag | Action::Untag => {
                let entity = Entity { key: value.trim().into(), ..at(Kind::Tag, address) };
                return Ok(Draft::new(entity, if intent.action == Action::Tag { "yes" } else { "" }));
            }
            Action::Mode if !self.image().arch.has_modes() => {
                return Err(Error::invalid(format!("only ARM has modes, and this is {}", self.image().arch)));
            }
            Action::Function | Action::FunctionSize | Action::Mode
                if !self.may_be_code(address)
                    && new_entries.iter().filter(|it| **it == address).count() < 2 =>
            {
                return Err(Error::invalid(format!("{address} is not in executable memory"))
                    .hint("mark it as `code` first"));
            }
            Action::Function => at(Kind::Function, address),
            Action::FunctionSize => at(Kind::FunctionSize, address),
            Action::Code => at(Kind::Code, address),
            Action::Data => at(Kind::Data, address),
            Action::Mode => at(Kind::Mode, address),
            Action::Patch => {
                return Err(Error::invalid("a patch needs a preview").hint("use `preview_patch`"));
            }
            Action::Constant => return self.constant(address, value),
            Action::JumpTargets => return self.jump_targets(address, value),
            Action::Reference | Action::Declare | Action::Undeclare | Action::Note => {
                return self.reference(address, value);
            }
        };
        Ok(Draft::new(entity, value))
    }

    fn may_be_code(&self, address: Address) -> bool {
        let is_marked = self.facts().corrections.code.iter().any(|span| span.contains(address));
        is_marked
            || self.program.function_around(address).is_some()
            || self.image().segment(address).is_some_and(|it| it.permissions.execute)
    }

    /// A variable of the function by its name or its id, and its index.
    pub fn find_variable(&self, function: &Function, wanted: &str) -> Result<(usize, Variable)> {
        let mut variables = self.variables(function)?;
        let by_name = variables.iter().position(|it| it.name == wanted.trim());
        if let Some(index) = by_name.or_else(|| Variable::locate(&variables, &[wanted.trim()])[0]) {
            return Ok((index, variables.swap_remove(index)));
        }
        let names = || variables.iter().map(|it| it.name.as_str());
        let all = names().take(MAX_CHOICES_SHOWN).collect::<Vec<_>>().join(", ");
        let hint = match (variables.len(), closest(wanted, names())) {
            (0, _) => "it has none".into(),
            (count, Some(near)) if count > MAX_CHOICES_SHOWN => format!("closest: {near}"),
            _ => format!("it has {all}"),
        };
        Err(Error::not_found(format!("{} has no variable `{wanted}`", self.name(function.entry))).hint(hint))
    }

    fn undeclare(&self, name: &str) -> Result<Draft> {
        let entity = Entity::of_type(name);
        if self.knowledge.get(&entity).is_some() {
            return Ok(Draft::new(entity, ""));
        }
        let near = closest(name, self.knowledge.all(Kind::Type).map(|(entity, _)| entity.key.as_str()));
        let hint = near.map_or("`search` lists the types".into(), |near| format!("closest: {near}"));
        Err(Error::not_found(format!("no type `{name}` has been declared")).hint(hint))
    }

    /// Refuses to take away a type that something would still mention.
    fn check_unused(&self, proposals: &[Proposal]) -> Result<()> {
        let mut gone = proposals
            .iter()
            .filter(|(entity, value)| entity.kind == Kind::Type && value.is_none())
            .peekable();
        let mut after = (*self.knowledge).clone();
        for (entity, value) in proposals.iter().take_while(|_| gone.peek().is_some()) {
            after.set(entity.clone(), value.clone());
        }
        for (Entity { key: name, .. }, _) in gone {
            if let Some(user) = self.user_of_type(&after, name) {
                return Err(Error::new(ErrorCode::Conflict, format!("`{user}` still uses `{name}`"))
                    .hint("change that in the same batch"));
            }
        }
        Ok(())
    }

    /// The name of a type, a function or a global whose given type mentions this one.
    pub(super) fn user_of_type(&self, knowledge: &Knowledge, name: &str) -> Option<String> {
        let kinds = [Kind::Type, Kind::Prototype, Kind::DataType, Kind::VariableType, Kind::Constant];
        let mut typed = kinds.into_iter().flat_map(|kind| knowledge.all(kind));
        let (user, _) = typed.find(|(_, text)| program::text::words(text).any(|word| word == name))?;
        Some(match user.kind {
            Kind::Type => user.key.clone(),
            _ => self.name(self.image().address(user.rva)).into(),
        })
    }

    /// The structures, unions and enums that these give something as its type, and that nothing defines. C allows a pointer to one,
    /// so a misspelt name is no error.
    pub fn undefined_types(&self, proposals: &[Proposal]) -> Result<Vec<String>> {
        let mut names = Vec::new();
        for (entity, value) in proposals {
            if matches!(entity.kind, Kind::Prototype | Kind::DataType | Kind::VariableType) {
                let words = Vec::from_iter(program::text::words(value.as_deref().unwrap_or_default()));
                let tagged = words.windows(2).filter(|it| ["struct", "union", "enum"].contains(&it[0]));
                names.extend(tagged.map(|it| it[1].to_owned()));
            }
        }
        names.sort();
        names.dedup();
        names.retain(|name| {
            let entity = Entity::of_type(name.as_str());
            self.knowledge.get(&entity).is_none() && proposals.iter().all(|it| it.0 != entity)
        });
        let defined = if names.is_empty() { Vec::new() } else { self.definitions(names.clone(), false)? };
        names.retain(|name| defined.iter().all(|it| it.name != *name || it.text.is_empty()));
        Ok(names)
    }

    fn jump_targets(&self, jump: Address, list: &str) -> Result<Draft> {
        let function = self.resolve_function(&jump.to_string())?;
        let is_jump =
            |block: &program::inspection::Block| block.span.contains(jump) && block.span.end - jump <= 16;
        if !list.trim().is_empty() && !self.blocks(function)?.iter().any(is_jump) {
            return Err(Error::invalid(format!("no jump ends a block at {jump}"))
                .hint("give the address of the computed jump itself"));
        }
        let targets = list.split([',', ' ', '\n']).filter(|it| !it.trim().is_empty());
        let targets = targets
            .map(|it| Ok(self.image().rva(self.resolve(it)?).to_string()))
            .collect::<Result<Vec<_>>>()?;
        Ok(Draft::new(Entity::at(Kind::JumpTargets, self.image().rva(jump)), &targets.join(",")))
    }

    fn reference(&self, from: Address, value: &str) -> Result<Draft> {
        let kinds = ReferenceKind::ALL.map(|kind| kind.to_string()).join(", ");
        let malformed = || {
            Error::invalid(format!("`{value}` is not a kind and a target"))
                .hint(format!("write `call parse`; the kinds are {kinds} and none"))
        };
        let (kind, to) = value
            .trim()
            .split_once(' ')
            .filter(|it| it.0 == "none" || ReferenceKind::named(it.0).is_some())
            .ok_or_else(malformed)?;
        let entity = Entity::keyed(
            Kind::Reference,
            self.image().rva(from),
            self.image().rva(self.resolve(to)?).to_string(),
        );
        Ok(Draft::new(entity, if kind == "none" { "" } else { kind }))
    }
}
