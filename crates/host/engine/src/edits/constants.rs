//! Edits that name the numbers in a function's C.

use std::collections::BTreeSet;

use program::inspection::Keyword;
use program::syntax::ExpressionKind;
use program::text::{parse_number, parse_signed, shorten};
use program::{Address, Entity, Error, ErrorCode, Kind, Result};

use super::Draft;
use super::drafts::valid_name;
use crate::View;

const MAX_NUMBERS_SHOWN: usize = 30;

impl View {
    /// `text` is `NUMBER NAME`, `NUMBER enum NAME`, or at one instruction `enum NAME`. A number alone loses its name.
    pub(super) fn constant(&self, address: Address, text: &str) -> Result<Draft> {
        let function = self.resolve_function(&address.to_string())?;
        let (first, rest) = text.trim().split_once(' ').unwrap_or((text.trim(), ""));
        let entity = |key: String| Entity::keyed(Kind::Constant, self.image().rva(address), key);
        let number = match parse_signed(first) {
            Some(number) => number,
            None if ["enum", ""].contains(&first) && address != function.entry => {
                return Ok(Draft::new(entity(String::new()), text));
            }
            None => {
                return Err(Error::invalid(format!("`{}` does not start with a number", shorten(text, 60)))
                    .hint("write `0x40 BLOCK_SIZE` or `3 enum state`; at one instruction, `enum state` names all"));
            }
        };
        let mut shown = BTreeSet::new();
        self.tree(function)?.0.each_expression(&mut |expression| match expression.kind {
            ExpressionKind::Integer(it) => _ = shown.insert(it.c_value() as u64),
            ExpressionKind::Character { code, .. } => _ = shown.insert(code.into()),
            _ => {}
        });
        if !rest.trim().is_empty() && !shown.iter().any(|it| [*it, it & 0xffff_ffff].contains(&number)) {
            let mut near = Vec::from_iter(shown);
            near.sort_by_key(|it| it.abs_diff(number));
            let near =
                Vec::from_iter(near.iter().take(MAX_NUMBERS_SHOWN).map(|it| cdecl::number(*it as i64)));
            return Err(Error::not_found(format!(
                "the C of {} has no number {first}",
                self.name(function.entry)
            ))
            .hint(if near.is_empty() {
                "it has none".into()
            } else {
                format!("it has {}", near.join(", "))
            }));
        }
        Ok(Draft::new(entity(format!("{number:#x}")), rest))
    }

    /// One name stands for one number throughout the program.
    pub(super) fn constant_value(&self, entity: &Entity, value: &str) -> Result<String> {
        if let Some(name) = value.strip_prefix("enum ").map(str::trim) {
            let is_enum =
                self.definitions(vec![name.into()], true)?.iter().any(|it| it.keyword == Keyword::Enum);
            let missing = || {
                Error::not_found(format!("there is no enumeration `{}`", shorten(name, 60)))
                    .hint("`declare` it first")
            };
            return is_enum.then(|| format!("enum {name}")).ok_or_else(missing);
        }
        let (name, own) = (
            valid_name(value)?,
            parse_number(&entity.key).ok_or_else(|| Error::invalid("it names no number"))?,
        );
        match self.constants(&[name.clone()].into())?.into_iter().find(|it| it.1 != own) {
            Some((_, other)) => {
                Err(Error::new(ErrorCode::Conflict, format!("`{name}` is {other:#x} already"))
                    .hint("choose another name"))
            }
            None => Ok(name),
        }
    }
}
