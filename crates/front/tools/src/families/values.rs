//! Data by its type, with pointers as names and strings.

use engine::View;
use program::inspection::{Defined, Keyword};
use program::syntax::IntegerType;
use program::text::{one_line, quoted};
use program::{Address, Result, Type};
use serde_json::{Value, json};

/// A type can contain itself only through damaged debug information.
const MAX_DEPTH: usize = 16;

pub struct Object {
    pub size: u64,
    pub ty: Option<Type>,
}

impl Object {
    /// The one that starts at an address. Without a type, a string or a symbol, it ends where something else is referred to.
    pub fn at(view: &View, address: Address) -> Result<Self> {
        let facts = view.facts();
        if let Some(function) = facts.function(address) {
            let own = function.chunks.iter().find(|it| it.contains(address));
            return Ok(Self { size: own.map_or(1, |it| it.end - address), ty: None });
        }
        let declared = view.declarations(vec![(address, String::new())])?.remove(0);
        if declared.size > 0 {
            return Ok(Self { size: declared.size.into(), ty: declared.ty });
        }
        if let Some(string) =
            facts.string_around(address).filter(|it| it.address == address && !it.encoding.is_wide())
        {
            let size = string.text.len() as u32 + 1;
            return Ok(Self { size: size.into(), ty: Some(Type::Char(1).array(size)) });
        }
        let end = view.image().segment(address).map_or(address + 1, |it| it.span.end);
        let next = view
            .program()
            .references()?
            .iter()
            .map(|it| it.to)
            .filter(|it| *it > address)
            .fold(end, Address::min);
        Ok(Self {
            size: facts.name_at(address).map(|it| it.size).filter(|it| *it > 0).unwrap_or(next - address),
            ty: None,
        })
    }

    /// One of a type, or as many as fill `size`.
    pub fn of_type(view: &View, ty: &str, size: Option<u64>) -> Result<Self> {
        let stated = view.measure(ty)?;
        let own = Some(u64::from(stated.size)).filter(|it| *it > 0);
        let own = own.ok_or_else(|| {
            program::Error::invalid(format!("`{}` has no size", stated.text)).hint("give the array's length")
        })?;
        let ty = size.map_or(stated.ty.clone(), |size| stated.ty.array((size / own) as u32));
        Ok(Self { size: size.unwrap_or(own), ty: Some(ty) })
    }

    /// Of as much of it as the bytes hold.
    pub fn value(&self, view: &View, bytes: &[u8]) -> Result<Option<Value>> {
        let Some(ty) = &self.ty else { return Ok(None) };
        Ok(self.reader(view)?.value(ty, bytes, 0))
    }

    /// It knows the types that this one is made of.
    pub fn reader<'r>(&self, view: &'r View) -> Result<Reader<'r>> {
        let names = self.ty.iter().flat_map(Type::spelled_names).map(String::from).collect();
        Ok(Reader { view, definitions: view.definitions(names, true)? })
    }
}

pub struct Reader<'r> {
    view: &'r View,
    definitions: Vec<Defined>,
}

impl Reader<'_> {
    pub fn defined(&self, name: &str) -> Option<&Defined> {
        self.definitions.iter().find(|it| it.name == name && it.keyword != Keyword::Typedef)
    }

    pub fn size(&self, ty: &Type) -> usize {
        let word = self.view.image().arch.pointer_size();
        ty.size(word, &|name| self.defined(name).map_or(0, |it| it.size.into())) as usize
    }

    pub fn value(&self, ty: &Type, bytes: &[u8], depth: usize) -> Option<Value> {
        let arch = self.view.image().arch;
        let size = |ty: &Type| self.size(ty);
        let number =
            || Some(arch.endian().number(bytes.get(..size(ty)).filter(|it| (1..=8).contains(&it.len()))?));
        Some(match ty.plain() {
            _ if depth > MAX_DEPTH => return None,
            Type::Array(of, _) if *of.plain() == Type::Char(1) => {
                let text = bytes[..bytes.len().min(size(ty))].split(|it| *it == 0).next()?;
                json!(quoted(&String::from_utf8_lossy(text)))
            }
            Type::Array(of, count) => {
                let elements = bytes.chunks_exact(size(of).max(1)).take(*count as usize);
                elements.map(|it| self.value(of, it, depth + 1)).collect::<Option<_>>()?
            }
            Type::Record(name) => {
                let members = self
                    .defined(name)?
                    .members
                    .iter()
                    .filter(|it| it.bits.is_none() && !program::inferred::is_gap(&it.name, &it.ty));
                let member = |it: &program::inspection::Member| {
                    Some((it.name.clone(), self.value(&it.ty, bytes.get(it.offset as usize..)?, depth + 1)?))
                };
                Value::Object(members.filter_map(member).collect())
            }
            Type::Pointer(_) => match Address(number()?) {
                Address(0) => Value::Null,
                to if self.view.image().is_mapped(to) => json!(engine::describe::address(self.view, to)),
                to => json!(to.to_string()),
            },
            Type::Enum(name, _)
                if let Some(named) = self
                    .defined(name)
                    .and_then(|all| all.members.iter().find(|it| Some(it.offset) == number())) =>
            {
                json!(named.name)
            }
            Type::Bool => json!(number()? != 0),
            Type::Float(4) => json!(f32::from_bits(number()? as u32)),
            Type::Float(8) => json!(f64::from_bits(number()?)),
            Type::Signed(size) | Type::Char(size @ 1) => {
                json!(IntegerType { size: *size, is_signed: true }.wrap(number()?.into()) as i64)
            }
            _ => json!(number()?),
        })
    }
}

/// As in an initialiser. A string is already written as C has it.
pub fn spelled(value: &Value) -> String {
    let list = |parts: Vec<String>| format!("{{{}}}", parts.join(", "));
    match value {
        Value::Null => "NULL".into(),
        Value::String(text) => one_line(text).into_owned(),
        Value::Array(elements) => list(elements.iter().map(spelled).collect()),
        Value::Object(members) => {
            list(members.iter().map(|(name, it)| format!(".{name} = {}", spelled(it))).collect())
        }
        _ => value.to_string(),
    }
}

/// One for each element of a table of structures or pointers.
pub fn rows(value: &Value) -> Vec<String> {
    match value {
        Value::Array(elements) if !elements.iter().all(Value::is_number) => {
            elements.iter().enumerate().map(|(index, it)| format!("[{index}] {}", spelled(it))).collect()
        }
        _ => vec![spelled(value)],
    }
}
