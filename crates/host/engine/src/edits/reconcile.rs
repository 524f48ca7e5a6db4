//! Makes one value of two that do not really disagree: one adds to the other, or they only have different words for a thing.

use std::cmp::Ordering;
use std::collections::BTreeSet;

use program::inspection::{Defined, Keyword, Member};
use program::text::words;
use program::{Definition, Entity, Kind, Result, Type, inferred};

use super::synonyms::{are_opposed, are_synonyms};
use crate::View;

/// Which of two types says more. `None` if they contradict each other.
fn compare(ours: &Type, theirs: &Type) -> Option<Ordering> {
    let rank = |ty: &Type| match *ty {
        Type::Unknown(size) => Some((size, 0)),
        Type::Char(size) | Type::Signed(size) | Type::Unsigned(size) => Some((size.into(), 1)),
        Type::Bool => Some((1, 2)),
        Type::Enum(_, size) => Some((size.into(), 2)),
        _ => None,
    };
    match (ours.plain(), theirs.plain()) {
        (a, b) if a == b => Some(Ordering::Equal),
        (Type::Pointer(a), Type::Pointer(b)) => match (a.plain(), b.plain()) {
            (Type::Void | Type::Code, _) => Some(Ordering::Less),
            (_, Type::Void | Type::Code) => Some(Ordering::Greater),
            _ => compare(a, b),
        },
        (Type::Array(a, count), Type::Array(b, other)) if count == other => compare(a, b),
        (Type::Function(a), Type::Function(b))
            if (a.parameters.len(), a.variadic) == (b.parameters.len(), b.variadic) =>
        {
            let mut pairs = a.parameters.iter().zip(&b.parameters);
            pairs.try_fold(compare(&a.result, &b.result)?, |all, (a, b)| Some(all.then(compare(a, b)?)))
        }
        (Type::Record(a), Type::Record(b)) if inferred::is_name(a) != inferred::is_name(b) => {
            Some(inferred::is_name(b).cmp(&inferred::is_name(a)))
        }
        (a, b) => rank(a).zip(rank(b)).filter(|(a, b)| a.0 == b.0).map(|(a, b)| a.1.cmp(&b.1)),
    }
}

/// Adds what `theirs` knows to `ours`, whose members stay where the two differ. Says whether they agree.
pub(super) fn absorb(ours: &mut Defined, theirs: &Defined) -> bool {
    let is_unnamed = |it: &Member| inferred::member_offset(&it.name).is_some();
    let bits = |it: &Member| {
        let start = 8 * it.offset + it.bits.map_or(0, |bits| bits.skipped.into());
        start..start + it.bits.map_or(8 * u64::from(it.size), |bits| bits.width.into())
    };
    ours.members.retain(|it| !inferred::is_gap(&it.name, &it.ty));
    ours.size = ours.size.max(theirs.size);
    let mut agrees = true;
    for member in theirs.members.iter().filter(|it| !inferred::is_gap(&it.name, &it.ty)) {
        let overlaps = |it: &Member| bits(it).start < bits(member).end && bits(member).start < bits(it).end;
        match ours.members.iter_mut().find(|it| overlaps(it) && (is_unnamed(member) || !is_unnamed(it))) {
            Some(own) if bits(own) == bits(member) => {
                let order = compare(&own.ty, &member.ty);
                if order == Some(Ordering::Less) || order.is_none() && is_unnamed(own) {
                    own.ty = member.ty.clone();
                }
                agrees &= is_unnamed(member) || order.is_some() && !are_opposed(&own.name, &member.name);
            }
            Some(_) => agrees &= is_unnamed(member),
            None => {
                ours.members.retain(|it| !overlaps(it));
                let is_taken = ours.members.iter().any(|it| it.name == member.name);
                let name = if is_taken {
                    format!("{}_{:x}", member.name, member.offset)
                } else {
                    member.name.clone()
                };
                ours.members.push(Member { name, ..member.clone() });
            }
        }
    }
    agrees
}

impl View {
    /// The value that has both the one that is here and `theirs`. `None` if it would take a decision.
    pub fn reconcile(&self, entity: &Entity, theirs: &str) -> Result<Option<String>> {
        let Some(ours) = self.knowledge.get(entity).filter(|it| *it != theirs) else {
            return Ok(Some(theirs.into()));
        };
        let (address, other) =
            (self.image().address(entity.rva), self.after(&[(entity.clone(), Some(theirs.into()))]));
        let fuller = |types: [Option<Type>; 2]| {
            let order = compare(types[0].as_ref()?, types[1].as_ref()?)?;
            Some(if order == Ordering::Less { theirs } else { ours }.to_owned())
        };
        Ok(match entity.kind {
            _ if theirs.is_empty() => None,
            Kind::Name if self.facts().function(address).is_some() => {
                are_synonyms(ours, theirs).then(|| ours.into())
            }
            Kind::Name | Kind::VariableName | Kind::Constant => {
                (!are_opposed(ours, theirs)).then(|| ours.into())
            }
            Kind::Comment | Kind::Note | Kind::Bookmark => {
                let [known, new] =
                    [ours, theirs].map(|it| BTreeSet::from_iter(words(it).map(str::to_lowercase)));
                Some(match (known.is_subset(&new), 3 * new.difference(&known).count() <= new.len()) {
                    (true, _) => theirs.into(),
                    (_, true) => ours.into(),
                    _ => format!("{ours}\n{theirs}"),
                })
            }
            Kind::DataType | Kind::VariableType => {
                fuller([ours, theirs].map(|it| self.measure(it).ok().map(|it| it.ty)))
            }
            Kind::Prototype => {
                fuller([self, &other].map(|it| it.declarations(vec![(address, "f".into())]).ok()?.pop()?.ty))
            }
            Kind::Type => {
                let defined = |view: &View| {
                    Ok::<_, program::Error>(view.definitions(vec![entity.key.clone()], false)?.pop())
                };
                let Some((own, new)) = defined(self)?.zip(defined(&other)?) else { return Ok(None) };
                match (own.keyword, new.keyword) {
                    _ if own.text.is_empty() => Some(theirs.into()),
                    _ if new.text.is_empty() => Some(ours.into()),
                    (Keyword::Struct, Keyword::Struct) | (Keyword::Enum, Keyword::Enum) => {
                        self.united(own, &new)?
                    }
                    // A structure that has been merged into another stays so.
                    (Keyword::Struct, Keyword::Typedef)
                        if matches!(new.aliased.as_ref().map(Type::plain), Some(Type::Record(_))) =>
                    {
                        Some(theirs.into())
                    }
                    (Keyword::Typedef, _) if inferred::is_name(&entity.key) => Some(ours.into()),
                    _ => fuller([own.aliased, new.aliased]),
                }
            }
            _ => None,
        })
    }

    fn united(&self, mut ours: Defined, theirs: &Defined) -> Result<Option<String>> {
        if ours.keyword == Keyword::Struct {
            return absorb(&mut ours, theirs).then(|| self.spell(&ours.name, ours.record())).transpose();
        }
        for new in &theirs.members {
            match ours
                .members
                .iter()
                .find(|it| it.offset == new.offset)
                .or(ours.members.iter().find(|it| it.name == new.name))
            {
                Some(own) if own.offset != new.offset || are_opposed(&own.name, &new.name) => {
                    return Ok(None);
                }
                Some(_) => {}
                None => ours.members.push(new.clone()),
            }
        }
        let signed = ours.members.iter().any(|it| (it.offset as i64) < 0);
        let values = ours.members.iter().map(|it| (it.name.clone(), it.offset)).collect();
        self.spell(&ours.name, Definition::Enum { size: ours.size.max(theirs.size) as u8, signed, values })
            .map(Some)
    }

    /// Whether these would make `check` find a difference in a function or one of its callers, which it does not now, or give the function its first warning.
    pub fn harm(&self, proposals: &[super::Proposal], entry: program::Address) -> Option<String> {
        const CALLERS: usize = 2;
        const LARGEST_CALLER: u64 = 2000;
        let (after, references) = (self.after(proposals), self.references_to(entry).ok()?);
        let has_prototype =
            proposals.iter().any(|it| it.0 == Entity::at(Kind::Prototype, self.image().rva(entry)));
        let callers = references.iter().filter_map(|it| self.program.function_around(it.from));
        let mut callers = Vec::from_iter(
            callers.filter(|it| has_prototype && it.entry != entry && it.size() <= LARGEST_CALLER),
        );
        callers.sort_by_key(|it| (it.size(), it.entry));
        callers.dedup_by_key(|it| it.entry);
        self.facts().function(entry).into_iter().chain(callers.into_iter().take(CALLERS)).find_map(
            |function| {
                // A caller's inferred result may go with its callee's, which only gives it a warning until it gets a prototype too.
                let warnings =
                    |view: &View| view.named(entry, None).map(|it| it.warnings).unwrap_or_default();
                let new = (function.entry == entry)
                    .then(|| warnings(&after))
                    .filter(|it| !it.is_empty() && warnings(self).is_empty());
                let difference =
                    || after.known_difference(function).filter(|_| self.known_difference(function).is_none());
                let warning = new.and_then(|mut it| it.pop()).or_else(difference)?;
                Some(format!("the C of {} would be wrong: {}", self.name(function.entry), warning.message))
            },
        )
    }
}
