//! From tokens to declarations. A word is a type if no type has been seen yet, so no names need be known.

use std::collections::{HashMap, HashSet};

use program::{Error, Result};

use crate::expression::{evaluate, number};
use crate::preprocess;
use crate::syntax::{Argument, Body, Member, Signature, Ty, Unit};
use crate::tokens::{self, Cursor, is_word};

const MAX_DEPTH: usize = 48;
const MAX_PLACED_ERRORS: usize = 100;
const IGNORED: &[&str] = &[
    "const",
    "volatile",
    "restrict",
    "__restrict",
    "__restrict__",
    "extern",
    "static",
    "inline",
    "__inline",
    "__inline__",
    "__forceinline",
    "register",
    "__extension__",
    "__unaligned",
    "__ptr32",
    "__ptr64",
    "__hidden",
    "__usercall",
    "__userpurge",
    "__const",
    "_Atomic",
    "_Nullable",
    "_Nonnull",
];
const CONVENTIONS: &[&str] =
    &["cdecl", "stdcall", "fastcall", "thiscall", "ms_abi", "sysv_abi", "regparm1", "regparm2", "regparm3"];
const BUILT_IN: &[&str] = &[
    "void", "char", "short", "int", "long", "float", "double", "signed", "unsigned", "__int8", "__int16",
    "__int32", "__int64", "__int128",
];

#[derive(Clone, Default)]
struct Attributes {
    is_typedef: bool,
    convention: Option<String>,
    never_returns: bool,
    pack: Option<u32>,
    align: Option<u32>,
}

enum Layer {
    Pointer,
    Array(u32),
    Function(Vec<Argument>, bool),
}

#[derive(Default)]
struct Declarator {
    name: String,
    register: Option<String>,
    /// From the base type outwards.
    layers: Vec<Layer>,
}

struct Parser<'c, 't> {
    cursor: Cursor<'c, 't>,
    unit: Unit,
    constants: HashMap<&'t str, i64>,
    /// What `#pragma pack` has set, the latest last.
    packs: Vec<Option<u32>>,
    depth: usize,
}

/// `defined` are the macros that the target's compiler defines.
pub fn declarations(text: &str, defined: &[&str]) -> Result<Unit> {
    parse(text, defined, |parser| {
        while !parser.cursor.rest.is_empty() {
            parser.top_level()?;
        }
        Ok(std::mem::take(&mut parser.unit))
    })
}

/// As [`declarations`], but one that cannot be read is passed over. Also returns why, for each of those.
pub fn readable_declarations(text: &str, defined: &[&str]) -> Result<(Unit, Vec<Error>)> {
    parse(text, defined, |parser| {
        let mut errors = Vec::new();
        let mut lost_tags = HashSet::new();
        while !parser.cursor.rest.is_empty() {
            let start = parser.cursor.rest;
            let Unit { types, functions, variables } = &parser.unit;
            let counts = (types.len(), functions.len(), variables.len());
            let Err(mut error) = parser.top_level() else { continue };
            parser.unit.types.truncate(counts.0);
            parser.unit.functions.truncate(counts.1);
            parser.unit.variables.truncate(counts.2);
            let (declaration, rest) = start.split_at(declaration_length(start));
            parser.cursor.rest = rest;
            if let ["struct" | "union", tag, ..] | ["typedef", "struct" | "union", tag, ..] = declaration {
                lost_tags.insert((*tag).to_owned());
            }
            // Finding an error's line takes as long as the text is, so only the first few get one.
            if errors.len() >= MAX_PLACED_ERRORS {
                parser.cursor.text = "";
                error = Error::invalid("it cannot be read");
            }
            let opening = declaration[..declaration.len().min(4)].join(" ");
            errors.push(error.about(format!("`{} ...`", program::text::shorten(&opening, 80))));
        }
        let mut unit = std::mem::take(&mut parser.unit);
        unit.mark_incomplete(&lost_tags);
        Ok((unit, errors))
    })
}

/// How many tokens the first declaration has, however wrong it is.
fn declaration_length(tokens: &[&str]) -> usize {
    let mut depth = 0_usize;
    let mut is_function = false;
    for (index, token) in tokens.iter().enumerate() {
        match *token {
            "{" => {
                is_function |= depth == 0 && index > 0 && tokens[index - 1] == ")" && tokens[0] != "struct";
                depth += 1;
            }
            "}" if depth == 1 && is_function => return index + 1,
            "}" => depth = depth.saturating_sub(1),
            ";" if depth == 0 => return index + 1,
            _ => {}
        }
    }
    tokens.len()
}

/// A type as in a cast. A variable's name in it is passed over.
pub fn type_name(text: &str) -> Result<Ty> {
    single(text).map(|it| it.ty)
}

/// The function's name, which may be empty, and its signature.
pub fn prototype(text: &str) -> Result<(String, Signature)> {
    match single(text)? {
        Argument { name, ty: Ty::Function(signature), .. } => Ok((name, *signature)),
        _ => {
            Err(Error::invalid("it is not a function's prototype").hint("write it as `int name(char *text)`"))
        }
    }
}

fn single(text: &str) -> Result<Argument> {
    parse(text, &[], |parser| {
        let argument = parser.argument()?;
        parser.cursor.eat(";");
        if !parser.unit.types.is_empty() {
            return Err(Error::invalid("a type cannot be defined here").hint("`declare` it first"));
        }
        if parser.cursor.rest.is_empty() { Ok(argument) } else { Err(parser.cursor.expected("the end")) }
    })
}

fn parse<T>(text: &str, defined: &[&str], rule: impl FnOnce(&mut Parser) -> Result<T>) -> Result<T> {
    let tokens = preprocess::run(text, defined)?;
    let cursor = Cursor { text, rest: &tokens };
    rule(&mut Parser {
        cursor,
        unit: Unit::default(),
        constants: HashMap::new(),
        packs: vec![None],
        depth: 0,
    })
}

impl<'t> Parser<'_, 't> {
    fn top_level(&mut self) -> Result<()> {
        match (self.cursor.peek(), self.cursor.ahead(1)) {
            (";" | "}", _) => return self.skip(1),
            ("extern", "\"C\"") => return self.skip(if self.cursor.ahead(2) == "{" { 3 } else { 2 }),
            ("#", _) => return self.pragma(),
            ("_Static_assert" | "static_assert", _) => {
                return self.skip(1).and_then(|()| self.cursor.group()).map(drop);
            }
            _ => {}
        }
        let (base, attributes) = self.specifiers("")?;
        while !matches!(self.cursor.peek(), ";" | "") {
            let Argument { name, ty, .. } = self.declared(&base, &attributes)?;
            match ty {
                _ if name.is_empty() => return Err(self.cursor.expected("a name")),
                Ty::Named { name: ref same, .. } if attributes.is_typedef && *same == name => {}
                _ if attributes.is_typedef => self.unit.types.push((name, Body::Alias(ty))),
                Ty::Function(signature) => self.unit.functions.push((name, *signature)),
                _ => self.unit.variables.push((name, ty)),
            }
            if self.cursor.peek() == "{" {
                return self.cursor.group().map(drop);
            }
            if self.cursor.eat("=") {
                while !matches!(self.cursor.peek(), "," | ";" | "") {
                    self.cursor.group()?;
                }
            }
            if !self.cursor.eat(",") && !self.cursor.rest.is_empty() {
                return self.cursor.expect(";");
            }
        }
        Ok(())
    }

    fn skip(&mut self, count: usize) -> Result<()> {
        self.cursor.rest = self.cursor.rest.get(count..).unwrap_or_default();
        Ok(())
    }

    fn pragma(&mut self) -> Result<()> {
        self.skip(2)?;
        let inside = self.cursor.group()?;
        let size = inside.last().and_then(|it| number(it)).and_then(alignment);
        match inside.first() {
            Some(&"push") => self.packs.push(size.or(self.packs.last().copied().flatten())),
            Some(&"pop") => drop(self.packs.pop()),
            _ => drop(self.packs.splice(self.packs.len().saturating_sub(1).., [size])),
        }
        Ok(())
    }

    fn nested<T>(&mut self, rule: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        self.depth += 1;
        if self.depth > MAX_DEPTH {
            return Err(self.cursor.error("it is nested too deeply".into()));
        }
        let result = rule(self);
        self.depth -= 1;
        result
    }

    /// Takes the qualifiers, attributes and conventions that come next.
    fn attributes(&mut self, found: &mut Attributes) -> Result<()> {
        loop {
            let token = self.cursor.peek();
            let words = match token {
                "__attribute__" | "__attribute" | "__declspec" | "__asm__" | "__asm" | "_Alignas" => {
                    self.skip(1).and_then(|()| self.cursor.group())?
                }
                "typedef" | "_Noreturn" | "__noreturn" | "__packed" | "WINAPI" | "CALLBACK" | "APIENTRY"
                | "NTAPI" => {
                    vec![self.cursor.next()]
                }
                _ if IGNORED.contains(&token)
                    || token.strip_prefix("__").is_some_and(|it| CONVENTIONS.contains(&it)) =>
                {
                    vec![self.cursor.next()]
                }
                _ => return Ok(()),
            };
            for (index, word) in words.iter().enumerate() {
                let value = words.get(index + 2).and_then(|it| number(it));
                match word.trim_matches('_') {
                    "typedef" => found.is_typedef = true,
                    "noreturn" | "Noreturn" => found.never_returns = true,
                    "packed" => found.pack = Some(1),
                    "aligned" | "align" => found.align = value.and_then(alignment),
                    "regparm" => {
                        found.convention =
                            value.filter(|it| (1..=3).contains(it)).map(|it| format!("__regparm{it}"))
                    }
                    "WINAPI" | "CALLBACK" | "APIENTRY" | "NTAPI" => {
                        found.convention = Some("__stdcall".into())
                    }
                    word if CONVENTIONS.contains(&word) => found.convention = Some(format!("__{word}")),
                    _ => {}
                }
            }
        }
    }

    /// `owner` is the record that these are in, after which a nameless type is named.
    fn specifiers(&mut self, owner: &str) -> Result<(Ty, Attributes)> {
        let (mut attributes, mut words) = (Attributes::default(), Vec::new());
        self.attributes(&mut attributes)?;
        let offset = tokens::offset(self.cursor.text, self.cursor.peek());
        while BUILT_IN.contains(&self.cursor.peek()) {
            words.push(self.cursor.next());
            self.attributes(&mut attributes)?;
        }
        let ty = match self.cursor.peek() {
            _ if !words.is_empty() => Ty::Named { keyword: "", name: spelling(&words), offset },
            "struct" | "class" | "union" | "enum" => {
                self.nested(|parser| parser.tagged(owner, attributes.is_typedef))?
            }
            word if is_word(word) => Ty::Named { keyword: "", name: self.cursor.next().into(), offset },
            _ => return Err(self.cursor.expected("a type")),
        };
        self.attributes(&mut attributes)?;
        Ok((ty, attributes))
    }

    fn tagged(&mut self, owner: &str, is_typedef: bool) -> Result<Ty> {
        let keyword = ["union", "enum"].into_iter().find(|it| *it == self.cursor.peek()).unwrap_or("struct");
        self.skip(if self.cursor.ahead(1) == "class" { 2 } else { 1 })?;
        let mut attributes =
            Attributes { pack: self.packs.last().copied().flatten(), ..Attributes::default() };
        self.attributes(&mut attributes)?;
        let offset = tokens::offset(self.cursor.text, self.cursor.peek());
        let tag = if is_word(self.cursor.peek()) { self.cursor.next() } else { "" };
        let mut bases = Vec::new();
        while self.cursor.peek() == if bases.is_empty() { ":" } else { "," } && is_word(self.cursor.ahead(1))
        {
            self.skip(if self.cursor.ahead(1) == "public" { 2 } else { 1 })?;
            bases.push(self.specifiers("")?.0);
        }
        if self.cursor.peek() != "{" {
            let named = Ty::Named { keyword, name: tag.into(), offset };
            return if tag.is_empty() { Err(self.cursor.expected("a name or `{`")) } else { Ok(named) };
        }
        let name = if tag.is_empty() { self.name_for(owner, is_typedef)? } else { tag.into() };
        self.skip(1)?;
        let body = if keyword == "enum" {
            Body::Enum { base: bases.pop(), values: self.enumerators()? }
        } else {
            let inherited =
                |(index, ty)| Member { name: format!("base{}", "_".repeat(index)), ty, bits: None };
            let mut members: Vec<_> = bases.into_iter().enumerate().map(inherited).collect();
            while !self.cursor.eat("}") {
                self.members(&name, &mut members)?;
            }
            self.attributes(&mut attributes)?;
            Body::Record {
                is_union: keyword == "union",
                members,
                pack: attributes.pack,
                align: attributes.align,
            }
        };
        self.unit.types.push((name.clone(), body));
        Ok(Ty::Named { keyword, name, offset })
    }

    /// A name for the nameless type whose body comes next: from what it declares, or else its first word.
    fn name_for(&self, owner: &str, is_typedef: bool) -> Result<String> {
        let mut ahead = Cursor { text: self.cursor.text, rest: self.cursor.rest };
        let inside = ahead.group()?;
        while matches!(ahead.peek(), "__attribute__" | "__declspec") {
            ahead.next();
            ahead.group()?;
        }
        let is_plain = is_word(ahead.peek()) && matches!(ahead.ahead(1), ";" | "," | "" | "__attribute__");
        let declared = ahead.rest.iter().take_while(|it| **it != ";").find(|it| is_word(it));
        let first_member =
            inside.windows(2).find(|pair| is_word(pair[0]) && matches!(pair[1], ";" | "[" | ":" | "," | "="));
        let word =
            declared.or(first_member.map(|pair| &pair[0])).or(inside.first()).copied().unwrap_or_default();
        Ok(match owner {
            _ if is_typedef && is_plain => word.into(),
            "" => format!("type_of_{word}"),
            _ => format!("{owner}_{word}"),
        })
    }

    fn enumerators(&mut self) -> Result<Vec<(String, i64)>> {
        let mut values: Vec<(String, i64)> = Vec::new();
        while !self.cursor.eat("}") {
            if !is_word(self.cursor.peek()) {
                return Err(self.cursor.expected("an enumerator or `}`"));
            }
            let (name, next) = (self.cursor.next(), values.last().map_or(0, |last| last.1.wrapping_add(1)));
            self.attributes(&mut Attributes::default())?;
            let value = if self.cursor.eat("=") { self.constant()? } else { next };
            self.constants.insert(name, value);
            values.push((name.into(), value));
            if self.cursor.peek() != "}" {
                self.cursor.expect(",")?;
            }
        }
        Ok(values)
    }

    fn constant(&mut self) -> Result<i64> {
        evaluate(&mut self.cursor, &|name| self.constants.get(name).copied())
    }

    fn count(&mut self) -> Result<u32> {
        let value = self.constant()?;
        value.try_into().map_err(|_| self.cursor.error(format!("{value} cannot be a size")))
    }

    fn members(&mut self, owner: &str, members: &mut Vec<Member>) -> Result<()> {
        if self.cursor.eat(";") {
            return Ok(());
        }
        let (base, attributes) = self.specifiers(owner)?;
        loop {
            let Argument { mut name, ty, .. } = self.declared(&base, &attributes)?;
            let bits = self.cursor.eat(":").then(|| self.count()).transpose()?;
            match &ty {
                Ty::Named { keyword: "struct" | "union", .. } if name.is_empty() => {
                    name = format!("part{}", members.len())
                }
                _ if name.is_empty() && bits.is_none() => {
                    return Err(self.cursor.expected("a member's name"));
                }
                _ => {}
            }
            members.push(Member { name, ty, bits });
            if !self.cursor.eat(",") {
                return if self.cursor.peek() == "}" { Ok(()) } else { self.cursor.expect(";") };
            }
        }
    }

    fn argument(&mut self) -> Result<Argument> {
        let (base, attributes) = self.specifiers("")?;
        self.declared(&base, &attributes)
    }

    fn declared(&mut self, base: &Ty, shared: &Attributes) -> Result<Argument> {
        let mut attributes = shared.clone();
        let Declarator { name, mut register, layers } = self.declarator(&mut attributes)?;
        if layers.len() > MAX_DEPTH {
            return Err(self.cursor.error("it is nested too deeply".into()));
        }
        let outermost = layers.len();
        let wrap = |inner, (layer, number)| match layer {
            Layer::Pointer => Ty::Pointer(Box::new(inner)),
            Layer::Array(count) => Ty::Array(Box::new(inner), count),
            Layer::Function(arguments, variadic) => Ty::Function(Box::new(Signature {
                result: inner,
                result_register: register.take_if(|_| number == outermost),
                arguments,
                variadic,
                convention: attributes.convention.clone().filter(|_| number == outermost),
                never_returns: attributes.never_returns,
            })),
        };
        let ty = layers.into_iter().zip(1..).fold(base.clone(), wrap);
        Ok(Argument { name, ty, register })
    }

    fn declarator(&mut self, attributes: &mut Attributes) -> Result<Declarator> {
        let mut own = Declarator::default();
        self.attributes(attributes)?;
        while self.cursor.eat("*") || self.cursor.eat("&") {
            own.layers.push(Layer::Pointer);
            self.attributes(attributes)?;
        }
        let (next, after) = (self.cursor.ahead(1), self.cursor.ahead(2));
        let is_convention =
            next == "WINAPI" || next.strip_prefix("__").is_some_and(|it| CONVENTIONS.contains(&it));
        let groups =
            next == "*" || is_convention || (is_word(next) && after == ")" && self.cursor.ahead(3) == "(");
        let mut inner = Vec::new();
        if groups && self.cursor.eat("(") {
            let nested = self.nested(|parser| parser.declarator(attributes))?;
            (own.name, own.register, inner) = (nested.name, nested.register, nested.layers);
            self.cursor.expect(")")?;
        } else if is_word(self.cursor.peek()) {
            own.name = self.cursor.next().into();
            // Names in Go programs, and those of a compiler's clones, have dots.
            while self.cursor.peek() == "." && self.cursor.ahead(1).starts_with(char::is_alphanumeric) {
                own.name.extend([self.cursor.next(), self.cursor.next()]);
            }
        }
        let pointers = own.layers.len();
        loop {
            if self.cursor.eat("@") {
                self.cursor.expect("<")?;
                own.register = Some(self.cursor.next().to_lowercase());
                self.cursor.expect(">")?;
            } else if self.cursor.eat("[") {
                let count = if self.cursor.peek() == "]" { 0 } else { self.count()? };
                own.layers.insert(pointers, Layer::Array(count));
                self.cursor.expect("]")?;
            } else if self.cursor.eat("(") {
                own.layers.insert(pointers, self.nested(Self::arguments)?);
            } else {
                break;
            }
        }
        self.attributes(attributes)?;
        own.layers.append(&mut inner);
        Ok(own)
    }

    fn arguments(&mut self) -> Result<Layer> {
        let mut arguments = Vec::new();
        if (self.cursor.peek(), self.cursor.ahead(1)) == ("void", ")") {
            self.skip(1)?;
        }
        while !self.cursor.eat(")") {
            if self.cursor.eat("...") {
                return self.cursor.expect(")").map(|()| Layer::Function(arguments, true));
            }
            let argument = self.argument()?;
            let ty = match argument.ty {
                Ty::Array(inner, _) => Ty::Pointer(inner),
                function @ Ty::Function(_) => Ty::Pointer(Box::new(function)),
                other => other,
            };
            arguments.push(Argument { ty, ..argument });
            if self.cursor.peek() != ")" && !self.cursor.eat(",") {
                return Err(self.cursor.expected("`,` or `)`"));
            }
        }
        Ok(Layer::Function(arguments, false))
    }
}

fn alignment(value: i64) -> Option<u32> {
    u32::try_from(value).ok().filter(|it| it.is_power_of_two() && *it <= 4096)
}

/// The usual way to write a built-in type whose words may come in any order.
fn spelling(words: &[&str]) -> String {
    let has = |word| words.contains(&word);
    let sized = words.iter().find(|word| word.starts_with("__"));
    let base = match words.iter().filter(|word| **word == "long").count() {
        _ if has("void") => "void",
        _ if has("float") => "float",
        0 if has("double") => "double",
        _ if has("double") => "long double",
        _ if has("char") && has("signed") => "signed char",
        _ if has("char") => "char",
        _ if has("short") => "short",
        0 => sized.copied().unwrap_or("int"),
        1 => "long",
        _ => "long long",
    };
    if has("unsigned") { format!("unsigned {base}") } else { base.into() }
}
