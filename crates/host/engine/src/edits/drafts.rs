//! Checks values, and puts them in the spelling that is stored.

use std::cell::LazyCell;
use std::collections::HashMap;
use std::time::Duration;

use program::inspection::{StatedPrototype, StatedType, Statement, Understood};
use program::text::{is_name_character, parse_number, shorten};
use program::{Address, Entity, Error, Kind, ReferenceKind, Result, Rva, Variable, VariableId};
use worker::query;

use super::Proposal;
use crate::View;
use crate::analysis::malformed;
use crate::names::made_up_address;

const MAX_NAME_BYTES: usize = 512;
const MAX_COMMENT_BYTES: usize = 64 << 10;
/// The header of a large game has a million lines.
const TIME_TO_PARSE: Duration = Duration::from_secs(600);

/// A value for an entity that has not been checked.
#[derive(Clone, Debug)]
pub struct Draft {
    pub entity: Entity,
    pub value: Option<String>,
    /// The variable that it is about, if that has been looked up.
    pub(super) variable: Option<Variable>,
    /// It was just written, rather than carried from elsewhere, so it also changes what it implies.
    pub(super) is_fresh: bool,
    /// Of its declarations, those that are wrong are left out.
    pub(super) is_lenient: bool,
}

impl Draft {
    /// A blank value takes the old one away.
    pub fn new(entity: Entity, value: &str) -> Self {
        Self {
            entity,
            value: Some(value.to_owned()).filter(|it| !it.trim().is_empty()),
            variable: None,
            is_fresh: false,
            is_lenient: false,
        }
    }

    /// C text that declares any number of types.
    pub fn declarations(text: &str) -> Self {
        Self { value: Some(text.into()), ..Self::new(Entity::of_type(""), "") }
    }

    /// As [`Self::declarations`]. Its functions and variables give their types to those of the same name.
    pub fn header(text: &str) -> Self {
        Self { is_fresh: true, ..Self::declarations(text) }
    }

    /// For declarations from another tool, which may use what only that one understands.
    #[must_use]
    pub fn lenient(self) -> Self {
        Self { is_lenient: true, ..self }
    }

    fn statement(&self) -> Option<Statement> {
        let text = self.value.clone();
        match self.entity.kind {
            Kind::Type if self.is_lenient => text.map(Statement::UsableDeclarations),
            Kind::Type => text.map(Statement::Declarations),
            Kind::Prototype => text.map(Statement::Prototype),
            Kind::DataType | Kind::VariableType => text.map(Statement::Type),
            _ => None,
        }
    }
}

impl View {
    /// The proposals for each draft, with its own last, or why it is wrong. Declarations apply first.
    pub fn settle(&self, drafts: Vec<Draft>) -> Result<Vec<Result<Vec<Proposal>>>> {
        self.settle_noting(drafts, &mut Vec::new())
    }

    /// As [`Self::settle`]. `left_out` gets a line for each declaration that a lenient draft has lost.
    pub fn settle_noting(
        &self,
        drafts: Vec<Draft>,
        left_out: &mut Vec<String>,
    ) -> Result<Vec<Result<Vec<Proposal>>>> {
        let mut asked: Vec<_> = drafts
            .iter()
            .enumerate()
            .filter_map(|(index, draft)| Some((index, draft.statement()?)))
            .collect();
        asked.sort_by_key(|(_, statement)| {
            !matches!(statement, Statement::Declarations(_) | Statement::UsableDeclarations(_))
        });
        let (indices, statements): (Vec<_>, Vec<_>) = asked.into_iter().unzip();
        let answers: Vec<Result<Understood>> = if statements.is_empty() {
            Vec::new()
        } else {
            self.ask_within(&query::Understand(statements), TIME_TO_PARSE)?
        };
        let mut answers: HashMap<_, _> = indices.into_iter().zip(answers).collect();
        let by_name = LazyCell::new(|| self.addresses_by_name());
        let settle = |(index, draft): (usize, Draft)| {
            let address = self.image().address(draft.entity.rva);
            if draft.entity.kind.has_address() && !self.image().is_mapped(address) {
                return Err(Error::not_found(format!("nothing is mapped at {address}")));
            }
            match (draft.entity.kind, answers.remove(&index).transpose()?) {
                (Kind::Type, Some(mut understood)) => {
                    left_out.append(&mut understood.left_out);
                    self.declared(understood, draft.is_fresh.then(|| &*by_name))
                }
                (Kind::Prototype, Some(mut understood)) => Ok(self.prototyped(
                    draft.entity.rva,
                    understood.functions.pop().ok_or_else(malformed)?.1,
                    draft.is_fresh,
                )),
                (_, Some(mut understood)) => {
                    let (_, StatedType { text, size, .. }) =
                        understood.variables.pop().ok_or_else(malformed)?;
                    self.check_size(draft.variable.as_ref(), &text, size)
                        .map(|()| vec![(draft.entity, Some(text))])
                }
                (_, None) => Ok(vec![(
                    draft.entity.clone(),
                    draft.value.map(|it| self.plain_value(&draft.entity, &it)).transpose()?,
                )]),
            }
        };
        Ok(drafts.into_iter().enumerate().map(settle).collect())
    }

    /// A type as it is spelled here, and its size.
    pub fn measure(&self, ty: &str) -> Result<StatedType> {
        let request = query::Understand(vec![Statement::Type(ty.into())]);
        let mut answers: Vec<Result<Understood>> = self.ask_within(&request, TIME_TO_PARSE)?;
        answers.pop().ok_or_else(malformed)??.variables.pop().map(|(_, ty)| ty).ok_or_else(malformed)
    }

    fn addresses_by_name(&self) -> HashMap<&str, Vec<Address>> {
        let stated = self.facts().names.iter().map(|it| (it.address, it.name.as_str()));
        let mut all = HashMap::<_, Vec<_>>::new();
        for (address, name) in
            stated.chain(self.knowledge.names().map(|(rva, name)| (self.image().address(rva), name)))
        {
            all.entry(name).or_default().push(self.through_thunks(address).last().unwrap_or(address));
        }
        all
    }

    fn declared(
        &self,
        understood: Understood,
        by_name: Option<&HashMap<&str, Vec<Address>>>,
    ) -> Result<Vec<Proposal>> {
        let Understood { types, functions, variables, .. } = understood;
        let bearers = |name: &str| by_name.and_then(|all| all.get(name)).into_iter().flatten().copied();
        let is_callable = |at: &Address| {
            self.facts().function(*at).is_some() || self.image().import_at(*at).is_some_and(|it| !it.copied)
        };
        let mut proposals: Vec<_> =
            types.into_iter().map(|(name, text)| (Entity::of_type(name), Some(text))).collect();
        for (name, stated) in &functions {
            proposals.extend(
                bearers(name)
                    .filter(is_callable)
                    .flat_map(|at| self.prototyped(self.image().rva(at), stated.clone(), true)),
            );
        }
        for (name, StatedType { text, .. }) in variables.iter().filter(|(_, it)| it.size > 0) {
            let places = bearers(name).filter(|at| !is_callable(at));
            proposals.extend(
                places.map(|at| (Entity::at(Kind::DataType, self.image().rva(at)), Some(text.clone()))),
            );
        }
        if proposals.is_empty() && by_name.is_some() {
            let hint = "for a function that has another name, use `prototype`";
            return Err(
                Error::invalid("it defines no type, and nothing that the program has by name").hint(hint)
            );
        }
        Ok(proposals)
    }

    /// A new prototype replaces what was said about single parameters.
    fn prototyped(&self, rva: Rva, stated: StatedPrototype, is_fresh: bool) -> Vec<Proposal> {
        let mut proposals = Vec::new();
        let replaced: &[Kind] = match (is_fresh, stated.names_parameters) {
            (true, true) => &[Kind::VariableType, Kind::VariableName],
            (true, false) => &[Kind::VariableType],
            (false, _) => &[],
        };
        for &kind in replaced {
            let parameters =
                self.knowledge.keyed(kind, rva).filter(|(id, _)| VariableId((*id).into()).is_parameter());
            proposals.extend(parameters.map(|(id, _)| (Entity::keyed(kind, rva, id), None)));
        }
        proposals.extend(stated.never_returns.then(|| (Entity::at(Kind::Returns, rva), Some("no".into()))));
        proposals.push((Entity::at(Kind::Prototype, rva), Some(stated.text)));
        proposals
    }

    fn check_size(&self, variable: Option<&Variable>, text: &str, size: u32) -> Result<()> {
        if size == 0 {
            return Err(Error::invalid(format!("`{text}` has no size")).hint("give the array's length"));
        }
        let word = self.image().arch.pointer_size().into();
        let fits = |it: &&Variable| {
            size == it.size || it.id.stack_offset().is_some() || (it.is_parameter && size <= word)
        };
        variable.filter(|it| !fits(it)).map_or(Ok(()), |Variable { name, size: own, .. }| {
            let pointer = if *own == word { ", or a pointer" } else { "" };
            let hint = format!("choose a type of that size, such as int{}_t{pointer}", 8 * own);
            Err(Error::invalid(format!("`{name}` is {own} bytes of a register, and `{text}` has {size}"))
                .hint(hint))
        })
    }

    fn plain_value(&self, entity: &Entity, value: &str) -> Result<String> {
        let (address, trimmed) = (self.image().address(entity.rva), value.trim());
        let one_of = |choices: [&str; 2]| {
            let word = trimmed.to_lowercase().replace("true", "yes").replace("false", "no");
            let wrong = || {
                Error::invalid(format!(
                    "`{}` is neither `{}` nor `{}`",
                    shorten(trimmed, 40),
                    choices[0],
                    choices[1]
                ))
            };
            Some(word).filter(|word| choices.contains(&word.as_str())).ok_or_else(wrong)
        };
        let is_place = |text: &str| {
            parse_number(text).is_some_and(|rva| self.image().is_mapped(self.image().address(Rva(rva))))
        };
        match entity.kind {
            Kind::Name
                if let Some(other) =
                    made_up_address(trimmed).filter(|it| *it != address && self.image().is_mapped(*it)) =>
            {
                Err(Error::invalid(format!("`{trimmed}` is how {other} is written"))
                    .hint("choose another name"))
            }
            Kind::Name | Kind::VariableName => valid_name(trimmed),
            Kind::Tag | Kind::Note if entity.key.is_empty() || entity.key.len() > MAX_NAME_BYTES => {
                Err(Error::invalid("it needs a short name"))
            }
            Kind::Comment | Kind::Bookmark | Kind::Note if value.len() > MAX_COMMENT_BYTES => {
                Err(Error::invalid(format!(
                    "the comment has {} bytes, and the limit is {MAX_COMMENT_BYTES}",
                    value.len()
                )))
            }
            Kind::Comment | Kind::Bookmark | Kind::Note => Ok(value.replace("\r\n", "\n")),
            Kind::Tag => Ok("yes".into()),
            Kind::SameVariable if trimmed.len() <= MAX_NAME_BYTES => Ok(trimmed.into()),
            Kind::Constant => self.constant_value(entity, trimmed),
            Kind::Patch => program::patch::Patch::read(value)
                .map(|it| it.stored())
                .ok_or_else(|| Error::invalid("it is not a patch")),
            Kind::Function | Kind::Returns => one_of(["yes", "no"]),
            Kind::Mode => one_of(["arm", "thumb"]),
            Kind::FunctionSize | Kind::Code | Kind::Data => {
                let room = self
                    .image()
                    .segment(address)
                    .map_or(0, |segment| segment.backed().end.0.saturating_sub(address.0));
                let wrong = || {
                    Error::invalid(format!("`{}` is not a size", shorten(trimmed, 40)))
                        .hint(format!("the file has {room} bytes from {address} on"))
                };
                parse_number(trimmed)
                    .filter(|size| (1..=room).contains(size))
                    .map(|size| size.to_string())
                    .ok_or_else(wrong)
            }
            Kind::JumpTargets if trimmed.split(',').all(is_place) => Ok(trimmed.into()),
            Kind::Reference if is_place(&entity.key) && ReferenceKind::named(trimmed).is_some() => {
                Ok(trimmed.into())
            }
            _ => Err(Error::invalid(format!("`{}` is not a valid value for it", shorten(trimmed, 80)))),
        }
    }
}

pub(super) fn valid_name(name: &str) -> Result<String> {
    let problem = match name.chars().find(|c| !is_name_character(*c)) {
        Some(c) => format!("it contains {c:?}"),
        None if name.starts_with(char::is_numeric) => "it starts with a digit".into(),
        None if name.len() > MAX_NAME_BYTES => format!("it is longer than {MAX_NAME_BYTES} bytes"),
        None if program::text::is_c_keyword(name) => "it is a C keyword".into(),
        None if name.replace("::", "").contains(':') => "it contains a lone `:`".into(),
        None => return Ok(name.to_owned()),
    };
    Err(Error::invalid(format!("`{}` cannot be a name: {problem}", shorten(name, 80)))
        .hint("use letters, digits, `_` and `::`"))
}

/// The nearest thing to another tool's name that is one here.
pub fn sanitised(name: &str) -> String {
    let plain = |part: &str| part.replace(|c| c == ':' || !is_name_character(c), "_");
    let mut name = name.trim().split("::").map(plain).collect::<Vec<_>>().join("::");
    name.truncate(name.floor_char_boundary(MAX_NAME_BYTES - 32));
    if valid_name(&name).is_ok() && made_up_address(&name).is_none() {
        name
    } else {
        format!("_{}", name.replace(':', "_"))
    }
}
