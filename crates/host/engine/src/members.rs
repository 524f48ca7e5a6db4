//! Structures and their members as targets, written `TYPE` and `TYPE.MEMBER`.

use program::inspection::{Defined, Keyword};
use program::syntax::{Expression, ExpressionKind, Unary};
use program::text::{closest, parse_number};
use program::{Address, Error, Reference, ReferenceKind, Result, Type};

use crate::View;

impl View {
    /// The structure or union that a target starts with, and what follows its dot. A name in the program comes first.
    pub fn resolve_record<'t>(&self, target: &'t str) -> Result<Option<(Defined, Option<&'t str>)>> {
        let target = target.trim();
        if self.facts().managed.is_some() || self.resolve(target).is_ok() {
            return Ok(None);
        }
        let (name, member) =
            target.split_once('.').map_or((target, None), |(name, member)| (name, Some(member)));
        let mut defined = self.definitions(vec![name.into()], false)?.pop();
        if let Some(Type::Record(aliased)) =
            defined.as_ref().and_then(|it| it.aliased.as_ref()).map(Type::plain)
        {
            defined = self.definitions(vec![aliased.clone()], false)?.pop();
        }
        Ok(defined
            .filter(|it| matches!(it.keyword, Keyword::Struct | Keyword::Union) && it.size > 0)
            .map(|it| (it, member)))
    }

    /// Where the C reads a member, writes it or takes its address. `to` is its offset.
    pub fn references_to_member(&self, record: &Defined, member: &str) -> Result<Vec<Reference>> {
        let member = &record.members[find_member(record, member)?];
        let uses = |function: &program::Function| {
            let (tree, mut found) = (self.tree(function)?.0, Vec::new());
            let is_it = |place: &Expression| {
                let ExpressionKind::Member { of, name, .. } = &place.kind else { return false };
                let owner = of.ty.and_then(|it| tree.ty(it).layers().last());
                *name == member.name && matches!(owner, Some(Type::Record(own)) if *own == record.name)
            };
            // A place is visited after what is done to it, which says more.
            let mut claimed = Vec::<*const Expression>::new();
            tree.each_expression(&mut |expression| {
                let (mut place, kind) = match &expression.kind {
                    ExpressionKind::Assign(_, place, _) => (&**place, ReferenceKind::Write),
                    ExpressionKind::Unary(Unary::AddressOf, place) => (&**place, ReferenceKind::Address),
                    _ if matches!(member.ty.plain(), Type::Array(..)) && is_it(expression) => {
                        (expression, ReferenceKind::Address)
                    }
                    _ => (expression, ReferenceKind::Read),
                };
                while let Some(outer) = whole_of(place).filter(|_| !is_it(place)) {
                    place = outer;
                }
                if is_it(place) && !claimed.contains(&std::ptr::from_ref(place)) {
                    claimed.push(place);
                    let from = expression.address.or(place.address).unwrap_or(function.entry);
                    found.push(Reference { from, to: Address(member.offset), kind });
                }
            });
            Ok(found)
        };
        let mut all = Vec::new();
        let keep = |_: &program::Function, found: Result<Vec<Reference>>| found.map(|it| all.extend(it));
        self.for_each_function(&self.functions_using(&record.name)?, uses, || {}, keep)?;
        all.sort_unstable();
        all.dedup();
        Ok(all)
    }
}

/// The place that this one is a part of, or that it is a cast of.
fn whole_of(place: &Expression) -> Option<&Expression> {
    match &place.kind {
        ExpressionKind::Bytes { of, .. } | ExpressionKind::Member { of, through_pointer: false, .. } => {
            Some(of)
        }
        ExpressionKind::Unary(Unary::Dereference, pointer) => match &pointer.uncast().kind {
            ExpressionKind::Unary(Unary::AddressOf, inner) => Some(inner),
            _ => None,
        },
        _ => None,
    }
}

/// By its name, by its offset, or by the name that it had for its offset.
pub fn find_member(record: &Defined, wanted: &str) -> Result<usize> {
    let offset = parse_number(wanted).or(program::inferred::member_offset(wanted));
    let by_offset = || record.members.iter().position(|it| Some(it.offset) == offset);
    record.members.iter().position(|it| it.name == wanted).or_else(by_offset).ok_or_else(|| {
        let near = closest(wanted, record.members.iter().map(|it| it.name.as_str()));
        let hint = near.map_or("`list_types` shows its members".into(), |near| format!("closest: {near}"));
        Error::not_found(format!("`{}` has no member `{wanted}`", record.name)).hint(hint)
    })
}
