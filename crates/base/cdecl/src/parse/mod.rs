//! From tokens to declarations. A word is a type if no type has been seen yet, so no names need be known.

mod attributes;

use std::collections::{HashMap, HashSet};

use program::{Error, Qualifiers, Result};

use self::attributes::{Attributes, alignment, is_convention};
use crate::expression::{Meanings, evaluate, number};
use crate::syntax::{Argument, Body, Member, Signature, Ty, Unit};
use crate::tokens::{self, Cursor, is_word};
use crate::{Target, preprocess};

const MAX_DEPTH: usize = 48;
const MAX_PLACED_ERRORS: usize = 100;
const BUILT_IN: &[&str] = &[
    "void",
    "char",
    "short",
    "int",
    "long",
    "float",
    "double",
    "signed",
    "unsigned",
    "__int8",
    "__int16",
    "__int32",
    "__int64",
    "__int128",
    "__signed",
    "__signed__",
];

/// What parsing needs beyond the text: the target, and the sizes of types for `sizeof`.
pub trait Environment {
    fn target(&self) -> Target;
    /// `new` are the types that the text has defined since the last call.
    fn size_and_alignment(&mut self, new: &[(String, Body)], ty: &Ty) -> Result<(u32, u32)>;
}

/// Enough for text in the spelling that is stored, which has numbers in place of `sizeof`.
impl Environment for Target {
    fn target(&self) -> Target {
        *self
    }

    fn size_and_alignment(&mut self, _: &[(String, Body)], _: &Ty) -> Result<(u32, u32)> {
        Err(Error::invalid("no type can be measured here"))
    }
}

enum Layer {
    Pointer(Qualifiers),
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

struct Parser<'c, 't, 'e> {
    cursor: Cursor<'c, 't>,
    environment: &'e mut dyn Environment,
    unit: Unit,
    /// How many of the unit's types the environment has been told of.
    told: usize,
    constants: HashMap<&'t str, i64>,
    /// What `#pragma pack` has set, the latest last.
    packs: Vec<Option<u32>>,
    depth: usize,
    /// How many lists of parameters are open.
    parameter_depth: usize,
}

pub fn declarations(text: &str, environment: &mut dyn Environment) -> Result<Unit> {
    parse(text, environment, |parser| {
        while !parser.cursor.rest.is_empty() {
            parser.top_level()?;
        }
        Ok(parser.finish())
    })
}

/// As [`declarations`], but one that cannot be read is passed over. Also returns why, for each of those.
pub fn readable_declarations(text: &str, environment: &mut dyn Environment) -> Result<(Unit, Vec<Error>)> {
    parse(text, environment, |parser| {
        let mut errors = Vec::new();
        let mut lost_tags = HashSet::new();
        while !parser.cursor.rest.is_empty() {
            let start = parser.cursor.rest;
            let Unit { types, functions, variables } = &parser.unit;
            let counts = (types.len(), functions.len(), variables.len());
            let Err(mut error) = parser.top_level() else { continue };
            parser.unit.types.truncate(counts.0);
            parser.told = parser.told.min(counts.0);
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
        let mut unit = parser.finish();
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
pub fn type_name(text: &str, environment: &mut dyn Environment) -> Result<Ty> {
    single(text, environment).map(|it| it.ty)
}

/// The function's name, which may be empty, and its signature.
pub fn prototype(text: &str, environment: &mut dyn Environment) -> Result<(String, Signature)> {
    match single(text, environment)? {
        Argument { name, ty: Ty::Function(signature), .. } => Ok((name, *signature)),
        _ => {
            Err(Error::invalid("it is not a function's prototype").hint("write it as `int name(char *text)`"))
        }
    }
}

fn single(text: &str, environment: &mut dyn Environment) -> Result<Argument> {
    parse(text, environment, |parser| {
        let argument = parser.argument()?;
        parser.cursor.eat(";");
        if !parser.unit.types.is_empty() {
            return Err(Error::invalid("a type cannot be defined here").hint("`declare` it first"));
        }
        if parser.cursor.rest.is_empty() { Ok(argument) } else { Err(parser.cursor.expected("the end")) }
    })
}

fn parse<T>(
    text: &str,
    environment: &mut dyn Environment,
    rule: impl FnOnce(&mut Parser) -> Result<T>,
) -> Result<T> {
    let tokens = preprocess::run(text, environment.target().macros())?;
    rule(&mut Parser {
        cursor: Cursor { text, rest: &tokens },
        environment,
        unit: Unit::default(),
        told: 0,
        constants: HashMap::new(),
        packs: vec![None],
        depth: 0,
        parameter_depth: 0,
    })
}

impl<'t> Meanings<'t> for Parser<'_, 't, '_> {
    fn constant(&self, name: &str) -> Option<i64> {
        self.constants.get(name).copied()
    }

    fn measure(&mut self, operator: &str, tokens: &[&'t str]) -> Result<i64> {
        let ty = self.type_of_tokens(tokens)?;
        let (size, alignment) =
            self.size_and_alignment(&ty).map_err(|error| self.cursor.error(error.message))?;
        let is_wide_scalar =
            matches!(ty.bare(), Ty::Named { name, .. } if name == "double" || name.ends_with("long long"));
        Ok(match operator {
            "sizeof" => size.into(),
            // GCC's own operator gives what a variable is aligned to, which on x86 is more than a member is.
            "__alignof" | "__alignof__" if is_wide_scalar => size.into(),
            _ => alignment.into(),
        })
    }
}

impl<'t> Parser<'_, 't, '_> {
    /// A structure that has been defined is no longer incomplete, whichever came first.
    fn finish(&mut self) -> Unit {
        let mut unit = std::mem::take(&mut self.unit);
        let complete = unit.types.iter().filter(|(_, body)| *body != Body::Incomplete);
        let mut settled = HashSet::<String>::from_iter(complete.map(|(name, _)| name.clone()));
        unit.types.retain(|(name, body)| *body != Body::Incomplete || settled.insert(name.clone()));
        unit
    }

    fn size_and_alignment(&mut self, ty: &Ty) -> Result<(u32, u32)> {
        let told = std::mem::replace(&mut self.told, self.unit.types.len());
        self.environment.size_and_alignment(&self.unit.types[told..], ty)
    }

    fn type_of_tokens(&mut self, tokens: &[&'t str]) -> Result<Ty> {
        let mut inner = Parser {
            cursor: Cursor { text: self.cursor.text, rest: tokens },
            environment: &mut *self.environment,
            unit: std::mem::take(&mut self.unit),
            told: self.told,
            constants: std::mem::take(&mut self.constants),
            packs: self.packs.clone(),
            depth: self.depth,
            parameter_depth: 0,
        };
        let argument = match inner.nested(Parser::argument) {
            Ok(_) if !inner.cursor.rest.is_empty() => Err(inner.cursor.expected("`)`")),
            argument => argument,
        };
        (self.unit, self.told, self.constants) = (inner.unit, inner.told, inner.constants);
        argument.map(|it| it.ty)
    }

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
        let (base, shared) = self.specifiers("")?;
        if let (";", Ty::Named { keyword: "struct" | "union", name, .. }) = (self.cursor.peek(), &base) {
            self.unit.types.push((name.clone(), Body::Incomplete));
        }
        while !matches!(self.cursor.peek(), ";" | "") {
            let (Argument { name, ty, .. }, attributes) = self.declared(&base, &shared)?;
            match ty {
                _ if name.is_empty() => return Err(self.cursor.expected("a name")),
                _ if attributes.is_typedef => self.add_typedef(name, ty, attributes.align),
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

    fn add_typedef(&mut self, name: String, ty: Ty, align: Option<u32>) {
        match ty.bare() {
            // Tags and typedefs share their names, so `typedef struct s s` only says that there is an `s`.
            Ty::Named { keyword, name: tag, .. } if *tag == name => match self.unit.types.last_mut() {
                Some((last, Body::Record { align: own, .. })) if *last == name => *own = align.max(*own),
                _ if matches!(*keyword, "struct" | "union") => self.unit.types.push((name, Body::Incomplete)),
                _ => {}
            },
            _ => self.unit.types.push((name, Body::Alias(ty, align))),
        }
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
        if self.depth >= MAX_DEPTH {
            return Err(self.cursor.error("it is nested too deeply".into()));
        }
        self.depth += 1;
        let result = rule(self);
        self.depth -= 1;
        result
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
                self.nested(|parser| parser.tagged(owner, &attributes))?
            }
            "typeof" | "__typeof" | "__typeof__" if self.cursor.ahead(1) == "(" => {
                self.cursor.next();
                let inside = self.cursor.group()?;
                self.type_of_tokens(&inside)?
            }
            word if is_word(word) => Ty::Named { keyword: "", name: self.cursor.next().into(), offset },
            _ => return Err(self.cursor.expected("a type")),
        };
        self.attributes(&mut attributes)?;
        Ok((ty.qualified(std::mem::take(&mut attributes.qualifiers)), attributes))
    }

    fn tagged(&mut self, owner: &str, leading: &Attributes) -> Result<Ty> {
        let keyword = ["union", "enum"].into_iter().find(|it| *it == self.cursor.peek()).unwrap_or("struct");
        self.skip(if self.cursor.ahead(1) == "class" { 2 } else { 1 })?;
        // Microsoft's compiler takes an alignment before the keyword for the structure's own.
        let align = leading.align.filter(|_| self.environment.target().is_windows());
        let mut attributes = Attributes { align, ..Attributes::default() };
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
        let name = if tag.is_empty() { self.name_for(owner, leading.is_typedef)? } else { tag.into() };
        self.skip(1)?;
        let body = if keyword == "enum" {
            let values = self.enumerators()?;
            self.attributes(&mut attributes)?;
            let base = bases.pop().or_else(|| attributes.is_packed.then(|| smallest_integer(&values)));
            Body::Enum { base, values }
        } else {
            let inherited = |(index, ty)| Member::new(format!("base{}", "_".repeat(index)), ty);
            let mut members: Vec<_> = bases.into_iter().enumerate().map(inherited).collect();
            while !self.cursor.eat("}") {
                self.members(&name, &mut members)?;
            }
            self.attributes(&mut attributes)?;
            let mut pack = self.packs.last().copied().flatten();
            // A member's own alignment holds against the attribute `packed`, but not against the pragma.
            if attributes.is_packed && members.iter().all(|it| it.align.is_none()) {
                pack = Some(1);
            } else if attributes.is_packed {
                members.iter_mut().for_each(|it| it.is_packed = true);
            }
            Body::Record { is_union: keyword == "union", members, pack, align: attributes.align }
        };
        self.unit.types.push((name.clone(), body));
        Ok(Ty::Named { keyword, name, offset }.qualified(attributes.qualifiers))
    }

    /// A name for the nameless type whose body comes next: from what it declares, or else its first word.
    fn name_for(&self, owner: &str, is_typedef: bool) -> Result<String> {
        let mut ahead = Cursor { text: self.cursor.text, rest: self.cursor.rest };
        let inside = ahead.group()?;
        while matches!(ahead.peek(), "__attribute__" | "__declspec") {
            ahead.next();
            ahead.group()?;
        }
        // A typedef that has an alignment of its own is not the same as its structure.
        let is_aligned =
            ahead.rest.iter().take_while(|it| **it != ";").any(|it| it.trim_matches('_') == "aligned");
        let is_plain = is_word(ahead.peek())
            && matches!(ahead.ahead(1), ";" | "," | "" | "__attribute__")
            && !is_aligned;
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
            let value = if self.cursor.eat("=") { self.expression()? } else { next };
            self.constants.insert(name, value);
            values.push((name.into(), value));
            if self.cursor.peek() != "}" {
                self.cursor.expect(",")?;
            }
        }
        Ok(values)
    }

    fn expression(&mut self) -> Result<i64> {
        let mut cursor = Cursor { text: self.cursor.text, rest: self.cursor.rest };
        let value = evaluate(&mut cursor, self);
        self.cursor.rest = cursor.rest;
        value
    }

    fn count(&mut self) -> Result<u32> {
        let value = self.expression()?;
        value.try_into().map_err(|_| self.cursor.error(format!("{value} cannot be a size")))
    }

    fn members(&mut self, owner: &str, members: &mut Vec<Member>) -> Result<()> {
        match self.cursor.peek() {
            ";" => return self.skip(1),
            "#" => return self.pragma(),
            "_Static_assert" | "static_assert" => {
                return self.skip(1).and_then(|()| self.cursor.group()).map(drop);
            }
            _ => {}
        }
        let has_tag = matches!(self.cursor.peek(), "struct" | "union")
            && is_word(self.cursor.ahead(1))
            && !self.cursor.ahead(1).starts_with("__attribute");
        let (base, shared) = self.specifiers(owner)?;
        // Such a line only defines a type. To Microsoft's compiler, a structure with a tag is also a member.
        let is_no_member = matches!(base, Ty::Named { keyword: "enum", .. })
            || (has_tag && !self.environment.target().is_windows());
        if is_no_member && self.cursor.eat(";") {
            return Ok(());
        }
        loop {
            let (Argument { mut name, ty, .. }, mut attributes) = self.declared(&base, &shared)?;
            let bits = self.cursor.eat(":").then(|| self.count()).transpose()?;
            self.attributes(&mut attributes)?;
            match ty.bare() {
                Ty::Named { keyword: "struct" | "union", .. } if name.is_empty() => {
                    name = format!("part{}", members.len())
                }
                _ if name.is_empty() && bits.is_none() => {
                    return Err(self.cursor.expected("a member's name"));
                }
                _ => {}
            }
            members.push(Member { name, ty, bits, align: attributes.align, is_packed: attributes.is_packed });
            if !self.cursor.eat(",") {
                return if self.cursor.peek() == "}" { Ok(()) } else { self.cursor.expect(";") };
            }
        }
    }

    fn argument(&mut self) -> Result<Argument> {
        let (base, attributes) = self.specifiers("")?;
        self.declared(&base, &attributes).map(|(argument, _)| argument)
    }

    fn declared(&mut self, base: &Ty, shared: &Attributes) -> Result<(Argument, Attributes)> {
        let mut attributes = shared.clone();
        let Declarator { name, mut register, layers } = self.declarator(&mut attributes)?;
        if layers.len() > MAX_DEPTH {
            return Err(self.cursor.error("it is nested too deeply".into()));
        }
        let base = self.with_attributes(base, &mut attributes)?;
        let outermost = layers.len();
        // A convention is that of the function that is declared, or pointed to.
        let nearest_function =
            layers.iter().rposition(|it| matches!(it, Layer::Function(..))).map(|it| it + 1);
        let wrap = |inner, (layer, number)| match layer {
            Layer::Pointer(qualifiers) => Ty::Pointer(Box::new(inner)).qualified(qualifiers),
            Layer::Array(count) => Ty::Array(Box::new(inner), count),
            Layer::Function(arguments, variadic) => Ty::Function(Box::new(Signature {
                result: inner,
                result_register: register.take_if(|_| number == outermost),
                arguments,
                variadic,
                convention: attributes.convention.clone().filter(|_| Some(number) == nearest_function),
                never_returns: attributes.never_returns,
            })),
        };
        let ty = layers.into_iter().zip(1..).fold(base, wrap);
        Ok((Argument { name, ty, register }, attributes))
    }

    fn declarator(&mut self, attributes: &mut Attributes) -> Result<Declarator> {
        let mut own = Declarator::default();
        self.attributes(attributes)?;
        while self.cursor.eat("*") || self.cursor.eat("&") {
            self.attributes(attributes)?;
            own.layers.push(Layer::Pointer(std::mem::take(&mut attributes.qualifiers)));
        }
        let next = self.cursor.ahead(1);
        let is_bracketed_name = is_word(next) && self.cursor.ahead(2) == ")" && self.cursor.ahead(3) == "(";
        let groups =
            next == "*" || next.starts_with("__attribute") || is_convention(next) || is_bracketed_name;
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
                self.attributes(&mut Attributes::default())?;
                // A parameter's length can be another parameter.
                let is_variable = self.parameter_depth > 0
                    && self.cursor.ahead(1) == "]"
                    && is_word(self.cursor.peek())
                    && self.constant(self.cursor.peek()).is_none();
                self.skip(is_variable.into())?;
                let count = if self.cursor.peek() == "]" { 0 } else { self.count()? };
                own.layers.insert(pointers, Layer::Array(count));
                self.cursor.expect("]")?;
            } else if self.cursor.eat("(") {
                self.parameter_depth += 1;
                let function = self.nested(Self::arguments);
                self.parameter_depth -= 1;
                own.layers.insert(pointers, function?);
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

/// The type of a packed enumeration.
fn smallest_integer(values: &[(String, i64)]) -> Ty {
    let is_signed = values.iter().any(|(_, value)| *value < 0);
    let holds = |bits: &u32| {
        let range = if is_signed { -1 << (bits - 1)..1 << (bits - 1) } else { 0..1_i64 << bits };
        values.iter().all(|(_, value)| range.contains(value))
    };
    let bits = [8, 16, 32].into_iter().find(holds).unwrap_or(64);
    Ty::named(format!("{}int{bits}_t", if is_signed { "" } else { "u" }))
}

/// The usual way to write a built-in type whose words may come in any order.
fn spelling(words: &[&str]) -> String {
    let has = |wanted| words.iter().any(|word| word.trim_matches('_') == wanted);
    let sized = words.iter().find(|word| word.starts_with("__int"));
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
