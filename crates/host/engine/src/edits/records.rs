//! Edits of a structure: a member's name or type, its own name, and merging it with another. Each is a declaration.

use std::collections::BTreeMap;

use program::inspection::{Defined, Keyword, Member, TypeOrigin};
use program::{Definition, Entity, Error, Field, Kind, Result, Type, inferred};

use super::drafts::valid_name;
use super::{Action, Intent, Proposal};
use crate::View;
use crate::members::find_member;

/// The structures that a batch has changed so far, by their names before it, so that its edits of one add up.
#[derive(Default)]
pub struct Records(BTreeMap<String, Defined>);

impl View {
    /// The declarations that do it, if its target is a structure or a member.
    pub(super) fn declarations_for(&self, intent: &Intent, changed: &mut Records) -> Result<Option<String>> {
        let (Action::Rename | Action::Retype, Some(target), None) =
            (intent.action, &intent.target, &intent.variable)
        else {
            return Ok(None);
        };
        let Some((found, member)) = self.resolve_record(target)? else { return Ok(None) };
        let (old_name, value) = (found.name.clone(), intent.value.trim());
        let record = changed.0.entry(old_name.clone()).or_insert(found);
        match (intent.action, member) {
            (Action::Rename, Some(member)) => {
                let position = find_member(record, member)?;
                record.members[position].name = valid_name(value)?;
            }
            (_, Some(member)) => self.retype_member(record, member, value)?,
            (Action::Rename, None) => self.rename_record(record, value)?,
            _ => {
                return Err(Error::invalid(format!("`{old_name}` is a type"))
                    .hint("`declare` it, or name a member: TYPE.MEMBER"));
            }
        }
        let own = self.spell(&record.name, record.record())?;
        Ok(Some(if record.name == old_name {
            own
        } else {
            format!("{own}\ntypedef struct {} {old_name};", record.name)
        }))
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
    fn rename_record(&self, record: &mut Defined, name: &str) -> Result<()> {
        if !inferred::is_name(&record.name) {
            return Err(Error::invalid(format!("`{}` is no inferred structure", record.name))
                .hint("`declare` a typedef for it"));
        }
        let name = valid_name(name)?;
        let Some(other) = self.definitions(vec![name.clone()], false)?.pop().filter(|it| !it.text.is_empty())
        else {
            record.name = name;
            return Ok(());
        };
        let (
            Keyword::Struct,
            Definition::Record { fields: over, .. },
            Definition::Record { fields: under, .. },
        ) = (other.keyword, other.record(), record.record())
        else {
            return Err(Error::invalid(format!("`{name}` is already a {}", other.keyword.text()))
                .hint("choose another name"));
        };
        let sizes =
            Vec::from_iter(record.members.iter().chain(&other.members).map(|it| (it.ty.clone(), it.size)));
        let size_of = |ty: &Type| sizes.iter().find(|it| it.0 == *ty).map_or(0, |it| it.1);
        let member = |Field { name, offset, ty, bits }| Member {
            name,
            offset: offset.into(),
            size: size_of(&ty),
            ty,
            bits,
        };
        *record = match other.origin {
            // Those are known in full.
            TypeOrigin::Debug | TypeOrigin::BuiltIn => other,
            _ => Defined {
                size: other.size.max(record.size),
                members: inferred::overlaid(&over, &under, &size_of).into_iter().map(member).collect(),
                ..other
            },
        };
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
