//! Edits of a structure: a member's name or type, its own name, and merging it with another. Each is a declaration.

use std::collections::BTreeMap;

use program::inspection::{Defined, Keyword, Member, TypeOrigin};
use program::text::is_name_character;
use program::{Entity, Error, Kind, Result, inferred};

use super::drafts::valid_name;
use super::reconcile::absorb;
use super::{Action, Draft, Intent, Proposal};
use crate::View;
use crate::members::find_member;

/// The structures that a batch has changed so far, so that its edits of one add up.
#[derive(Default)]
pub struct Records {
    changed: BTreeMap<String, Defined>,
    /// The new name for each old one.
    renamed: BTreeMap<String, String>,
}

impl View {
    /// With the types that a batch declares, if it also gives members types, which may be those.
    pub(super) fn with_declarations_for_members(&self, intents: &[Intent]) -> Result<Option<Self>> {
        let is_of_member = |it: &Intent| {
            it.action == Action::Retype && it.target.as_ref().is_some_and(|it| it.contains('.'))
        };
        let declarations =
            intents.iter().filter(|it| it.action == Action::Declare).map(|it| Draft::declarations(&it.value));
        let drafts = Vec::from_iter(declarations.filter(|_| intents.iter().any(is_of_member)));
        let settle =
            || Ok(self.after(&Vec::from_iter(self.settle(drafts.clone())?.into_iter().flatten().flatten())));
        (!drafts.is_empty()).then(settle).transpose()
    }

    /// The declarations that do it, if its target is a structure or a member.
    pub(super) fn declarations_for(&self, intent: &Intent, records: &mut Records) -> Result<Option<String>> {
        let (Action::Rename | Action::Retype, Some(target), None) =
            (intent.action, &intent.target, &intent.variable)
        else {
            return Ok(None);
        };
        let Some((found, member)) = self.resolve_record(target)? else { return Ok(None) };
        let (old_name, value) = (found.name.clone(), intent.value.trim());
        let mut record = records
            .changed
            .get(records.renamed.get(&old_name).unwrap_or(&old_name))
            .cloned()
            .unwrap_or(found);
        match (intent.action, member) {
            (Action::Rename, Some(member)) => {
                let position = find_member(&record, member)?;
                record.members[position].name = valid_name(value)?;
            }
            (_, Some(member)) => {
                // A name that this batch gives is not known yet, but its old one will mean the same.
                let pieces = value.split_inclusive(|c| !is_name_character(c)).flat_map(|it| {
                    let word = it.trim_end_matches(|c| !is_name_character(c));
                    [
                        records.renamed.iter().find(|it| it.1 == word).map_or(word, |it| it.0),
                        &it[word.len()..],
                    ]
                });
                self.retype_member(&mut record, member, &String::from_iter(pieces))?;
            }
            (Action::Rename, None) => self.rename_record(&mut record, value, records.changed.get(value))?,
            _ => {
                return Err(Error::invalid(format!("`{old_name}` is a type"))
                    .hint("`declare` it, or name a member: TYPE.MEMBER"));
            }
        }
        let mut text = self.spell(&record.name, record.record())?;
        if record.name != old_name {
            text += &format!("\ntypedef struct {} {old_name};", record.name);
            records.renamed.insert(old_name, record.name.clone());
        }
        records.changed.insert(record.name.clone(), record);
        Ok(Some(text))
    }

    /// It replaces all that it overlaps. An offset can also lead into a gap.
    fn retype_member(&self, record: &mut Defined, member: &str, text: &str) -> Result<()> {
        let stated = self.measure(text)?;
        let old = find_member(record, member).map(|it| &record.members[it]);
        let offset =
            program::text::parse_number(member).map_or_else(|| old.clone().map(|it| it.offset), Ok)?;
        let end = u32::try_from(offset)
            .ok()
            .and_then(|it| it.checked_add(stated.size))
            .ok_or_else(|| Error::invalid(format!("{member} is too far for an offset")))?;
        let name = old
            .ok()
            .filter(|it| !inferred::is_gap(&it.name, &it.ty))
            .map_or(format!("field_{offset:x}"), |it| it.name.clone());
        let is_union = record.keyword == Keyword::Union;
        record.members.retain(|it| {
            it.name != name
                && (is_union || it.offset + u64::from(it.size) <= offset || u64::from(end) <= it.offset)
        });
        record.members.push(Member { name, offset, size: stated.size, ty: stated.ty, bits: None });
        record.size = record.size.max(end);
        Ok(())
    }

    /// If there is a structure of that name, the two become one.
    fn rename_record(&self, record: &mut Defined, name: &str, changed: Option<&Defined>) -> Result<()> {
        let name = valid_name(name)?;
        let stored =
            self.resolve_record(&name)?.map(|it| it.0).or(self.definitions(vec![name.clone()], false)?.pop());
        let other = changed.cloned().or(stored).filter(|it| !it.text.is_empty());
        if !inferred::is_name(&record.name) && (other.is_none() || record.origin != TypeOrigin::Given) {
            return Err(Error::invalid(format!("`{}` is no inferred structure", record.name))
                .hint("`declare` a typedef for it, or give it the name of a structure to merge it with"));
        }
        match other {
            None => record.name = name,
            Some(other) if (other.keyword, record.keyword) != (Keyword::Struct, Keyword::Struct) => {
                return Err(Error::invalid(format!("`{name}` is already a {}", other.keyword.text()))
                    .hint("choose another name"));
            }
            // Those are known in full.
            Some(other) if matches!(other.origin, TypeOrigin::Debug | TypeOrigin::BuiltIn) => *record = other,
            Some(mut other) => {
                absorb(&mut other, record);
                *record = other;
            }
        }
        Ok(())
    }

    /// The definitions of the inferred structures that these values need. Stored with them, they outlast the analysis that
    /// found them. A member that only points to one does not need it.
    pub(super) fn inferred_types_in(&self, proposals: &[Proposal]) -> Result<Vec<Proposal>> {
        let is_typed =
            |kind| matches!(kind, Kind::Type | Kind::Prototype | Kind::DataType | Kind::VariableType);
        let needs = |kind: Kind, text: &str| {
            let is_whole = |word: &&str| {
                text.match_indices(*word)
                    .any(|(at, _)| !text[at + word.len()..].trim_start().starts_with('*'))
            };
            Vec::from_iter(
                program::text::words(text)
                    .filter(|it| inferred::is_name(it) && (kind != Kind::Type || is_whole(it)))
                    .map(String::from),
            )
        };
        let typed = proposals.iter().filter(|it| is_typed(it.0.kind));
        let mut pending = Vec::from_iter(
            typed.flat_map(|(entity, value)| needs(entity.kind, value.as_deref().unwrap_or_default())),
        );
        let mut added = Vec::<Proposal>::new();
        while let Some(name) = pending.pop() {
            let entity = Entity::of_type(name.as_str());
            if proposals.iter().chain(&added).all(|it| it.0 != entity)
                && let Some(defined) =
                    self.definitions(vec![name], false)?.pop().filter(|it| it.origin == TypeOrigin::Inferred)
            {
                pending.extend(needs(Kind::Type, &defined.text));
                added.push((entity, Some(defined.text)));
            }
        }
        Ok(added)
    }
}
