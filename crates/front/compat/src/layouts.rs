//! Structures as lists of fields at offsets, which is how other tools read and change them.

use engine::View;
use program::inspection::{Defined, Keyword, Member, StatedType};
use program::{Error, Result, Type};

/// A type that has one of these keywords, with `|` between them.
pub fn find(view: &View, name: &str, keywords: &str) -> Result<Defined> {
    let name = name.trim().rsplit([' ', '/']).next().unwrap_or_default();
    let mut all = view.definitions(vec![name.into()], true)?;
    let is_wanted = |it: &Defined| keywords.split('|').any(|keyword| keyword == it.keyword.text());
    let own = all.iter().position(|it| it.name == name && !it.text.is_empty());
    // An alias stands for what it names.
    let aliased = |alias: usize| match all[alias].aliased.as_ref()?.plain() {
        Type::Record(named) | Type::Enum(named, _) => {
            all.iter().position(|it| it.name == *named && is_wanted(it))
        }
        _ => None,
    };
    let index = own.and_then(|it| if is_wanted(&all[it]) { Some(it) } else { aliased(it) });
    let missing = || Error::not_found(format!("there is no {} `{name}`", keywords.replace('|', " or ")));
    let mut found = all.swap_remove(index.ok_or_else(missing)?);
    found.members.retain(|it| found.keyword == Keyword::Enum || it.name != format!("gap_{:x}", it.offset));
    Ok(found)
}

/// Every type that has been declared, or that debug information has.
pub fn all(view: &View) -> Result<Vec<Defined>> {
    let mut all = view.definitions(view.type_names()?, false)?;
    all.retain(|it| !it.text.is_empty());
    all.sort_by(|a, b| a.name.cmp(&b.name));
    Ok(all)
}

/// `ty` is written as in a cast.
pub fn declaration(ty: &str, name: &str) -> String {
    let inner = ty.find("(*").map(|at| at + 1 + ty[at + 1..].bytes().take_while(|it| *it == b'*').count());
    let (before, after) = ty.split_at(inner.or(ty.find('[')).unwrap_or(ty.len()));
    format!("{before} {name}{after}")
}

/// A name that goes into C text must be nothing but a name.
pub fn identifier(name: &str) -> Result<&str> {
    let name = name.trim();
    let is_one = !name.is_empty() && name.chars().all(|c| c.is_alphanumeric() || "_$:".contains(c));
    is_one.then_some(name).ok_or_else(|| Error::invalid(format!("`{name}` is not a name that C allows")))
}

pub fn member(view: &View, name: &str, ty: &str, offset: u64) -> Result<Member> {
    let StatedType { text, ty, size } = match ty.trim() {
        "pointer" => view.measure("void *"),
        // It may point to a structure that is not declared yet.
        ty if ty.ends_with('*') => view.measure(ty).or_else(|_| view.measure(&format!("struct {ty}"))),
        ty => view.measure(ty),
    }?;
    let sizeless = || Error::invalid(format!("the field `{name}` has the type `{text}`, which has no size"));
    (size > 0).then_some(()).ok_or_else(sizeless)?;
    Ok(Member { name: identifier(name)?.into(), offset, size, ty, bits: None })
}

pub fn end(member: &Member) -> u64 {
    member.offset.saturating_add(member.size.into())
}

/// C for a structure or a union with exactly this layout, and at least this size.
pub fn definition(view: &View, record: &Defined) -> Result<String> {
    let bits = |it: &Member| {
        let start = it.offset.saturating_mul(8) + it.bits.map_or(0, |bits| bits.skipped.into());
        start..start.saturating_add(it.bits.map_or(u64::from(it.size) * 8, |bits| bits.width.into()))
    };
    let mut members = Vec::from_iter(&record.members);
    members.sort_by_key(|it| bits(it).start);
    let overlapping = members.windows(2).find(|pair| bits(pair[1]).start < bits(pair[0]).end);
    if let Some([first, second]) = overlapping.filter(|_| record.keyword != Keyword::Union) {
        let message = format!("the field `{}` would overlap `{}`", second.name, first.name);
        return Err(Error::invalid(message).hint("remove one of them first"));
    }
    let size = members.iter().map(|it| end(it)).fold(u64::from(record.size).max(1), u64::max);
    let size = size.try_into().map_err(|_| Error::invalid("it would be larger than 4 GB"))?;
    view.spell(identifier(&record.name)?, Defined { size, ..record.clone() }.record())
}
