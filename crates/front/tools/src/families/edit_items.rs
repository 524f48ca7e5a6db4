//! How an edit is described in a result.

use std::collections::BTreeMap;
use std::fmt;

use engine::{Action, View};
use program::text::{one_line, parse_number, quoted, shorten, squeezed};
use program::{Address, ChangeId, Edit, Entity, Kind, Rva, Variable, VariableId};
use schemars::JsonSchema;
use serde::Serialize;

use crate::{Context, Reader};

/// How many of a change's edits, and how much of each value, its text shows.
const EDITS_SHOWN: usize = 100;
pub const VALUE_CHARACTERS: usize = 100;

/// Those of each function that has been looked at.
type Variables = BTreeMap<Address, Vec<Variable>>;

#[derive(Serialize, JsonSchema)]
pub struct EditItem {
    action: Action,
    /// Null for a type or a note.
    address: Option<Address>,
    variable: Option<VariableId>,
    /// The name of a type, a tag or a note, a number that is named, or the address that a reference leads to.
    #[serde(skip_serializing_if = "Option::is_none")]
    subject: Option<String>,
    /// As shown: a thing that had no given name has its default one here.
    old: Option<String>,
    new: Option<String>,
    /// The name of the function or the data at the address, and that of the variable.
    #[serde(skip_serializing_if = "Option::is_none")]
    name: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    variable_name: Option<String>,
    /// For a rename, the name that shows while none is given.
    #[serde(skip_serializing_if = "Option::is_none")]
    default: Option<String>,
}

/// The edit as it is stored, with addresses in place of offsets.
pub fn stored(view: &View, Edit { entity, old, new }: Edit) -> EditItem {
    let address = |rva: &str| parse_number(rva).map(|rva| view.image().address(Rva(rva)).to_string());
    let value = |value: String| match entity.kind {
        Kind::JumpTargets => Vec::from_iter(value.split(',').filter_map(address)).join(", "),
        Kind::SameVariable => format!("one with {value}"),
        Kind::Patch => program::patch::Patch::read(&value).map_or(value, |it| it.summary()),
        _ => value,
    };
    EditItem {
        action: Action::of(entity.kind, new.is_some()),
        address: entity.kind.has_address().then(|| view.image().address(entity.rva)),
        variable: entity.variable(),
        subject: match entity.kind {
            Kind::Type | Kind::Tag | Kind::Note => Some(entity.key.clone()),
            Kind::Constant => Some(entity.key.clone()).filter(|it| !it.is_empty()),
            Kind::Reference => address(&entity.key),
            _ => None,
        },
        old: old.map(value),
        new: new.map(value),
        name: None,
        variable_name: None,
        default: None,
    }
}

/// The edit as it shows in the code.
pub fn shown(view: &View, edit: Edit) -> EditItem {
    let or_default = |value: Option<String>| value.or_else(|| view.default_value(&edit.entity));
    stored(view, Edit { entity: edit.entity.clone(), old: or_default(edit.old), new: or_default(edit.new) })
}

/// Describes edits, each with the names of what it is about. A model reads their text, which has none.
pub fn named(
    context: &Context,
    view: &View,
    edits: Vec<Edit>,
    describe: fn(&View, Edit) -> EditItem,
) -> Vec<EditItem> {
    let mut variables = Variables::new();
    let item = |edit: Edit| {
        let entity = edit.entity.clone();
        let mut item = describe(view, edit);
        if context.reader != Reader::Model {
            item.add_names(view, entity, &mut variables);
        }
        item
    };
    edits.into_iter().map(item).collect()
}

/// As [`EditItem::thing`], but by the names that the code shows now.
pub fn thing_by_name(view: &View, entity: &Entity) -> String {
    let mut item = stored(view, Edit { entity: entity.clone(), old: None, new: Some(String::new()) });
    item.add_names(view, entity.clone(), &mut Variables::new());
    item.thing_called(item.name.as_deref(), item.variable_name.as_deref())
}

impl EditItem {
    fn add_names(&mut self, view: &View, entity: Entity, variables: &mut Variables) {
        let Some(address) = self.address else { return };
        self.name = Some(view.function_name(address).unwrap_or_else(|| view.name(address)).into());
        if let Some(id) = &self.variable {
            let all = variables.entry(address).or_insert_with(|| view.cached_variables(address));
            let default = Variable::locate(all, &[&id.0])[0].map(|index| all[index].name.clone());
            let given = view.knowledge().get(&Entity { kind: Kind::VariableName, ..entity });
            self.variable_name = given.map(String::from).or(default.clone());
            self.default = default.filter(|_| self.action == Action::Rename);
        } else if entity.kind == Kind::Name {
            self.default = view.default_value(&entity);
        }
    }

    /// What a filter looks at.
    pub fn texts(&self) -> impl Iterator<Item = &str> {
        let Self { old, new, subject, name, variable_name, default, .. } = self;
        [old, new, subject, name, variable_name, default].into_iter().flatten().map(String::as_str)
    }

    /// What it is an edit of.
    pub fn thing(&self) -> String {
        self.thing_called(None, None)
    }

    /// What has no name goes by its address or its id.
    fn thing_called(&self, place: Option<&str>, variable: Option<&str>) -> String {
        let address = place
            .map_or_else(|| self.address.unwrap_or_default().to_string(), |it| one_line(it).into_owned());
        let subject = one_line(self.subject.as_deref().unwrap_or_default());
        let variable = variable.or(self.variable.as_ref().map(|it| &*it.0)).map(one_line);
        match (variable, self.action) {
            (Some(variable), Action::Rename) => format!("variable {variable} in {address}"),
            (Some(variable), _) => format!("type of variable {variable} in {address}"),
            (_, Action::Rename) => format!("name of {address}"),
            (_, Action::Retype) => format!("type of {address}"),
            (_, Action::Declare | Action::Undeclare) => format!("type {subject}"),
            (_, Action::Note) => format!("note {subject}"),
            (_, Action::Tag | Action::Untag) => format!("tag {subject} at {address}"),
            (_, Action::Reference) => format!("reference from {address} to {subject}"),
            (_, action) => format!("{} at {address}", super::spelling(action)),
        }
    }
}

impl fmt::Display for EditItem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let value = |value: &Option<String>| match (value.as_deref(), self.action) {
            (None, _) => "(none)".into(),
            (Some(comment), Action::Comment | Action::Bookmark | Action::Note) => {
                quoted(&shorten(comment, VALUE_CHARACTERS))
            }
            (Some(text), _) => one_line(&shorten(&squeezed(text), VALUE_CHARACTERS)).into_owned(),
        };
        write!(f, "{}: {} -> {}", self.thing(), value(&self.old), value(&self.new))
    }
}

pub fn write_outcome(f: &mut fmt::Formatter<'_>, change: Option<ChangeId>, dry_run: bool) -> fmt::Result {
    match change {
        Some(change) => write!(f, "saved as change {change}"),
        None if dry_run => write!(f, "dry run: nothing was changed"),
        None => write!(f, "already so: nothing was changed"),
    }
}

pub fn write_edits(f: &mut fmt::Formatter<'_>, edits: &[EditItem], total: usize) -> fmt::Result {
    edits.iter().take(EDITS_SHOWN).try_for_each(|edit| write!(f, "\n  {edit}"))?;
    let more = total - edits.len().min(EDITS_SHOWN);
    if more > 0 { write!(f, "\n  and {more} more") } else { Ok(()) }
}
