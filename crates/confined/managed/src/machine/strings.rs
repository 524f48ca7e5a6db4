//! Models of both runtimes' strings and string builders. `None` is an unknown result.

use std::ops::Range;

use super::Machine;
use super::heap::{Object, Text, Value};
use crate::module::{MethodId, Primitive, SignatureId, TypeId};
use crate::ops::Constant;

const MAX_UNITS: usize = 4 << 20;

/// The part that a start and a length among the arguments choose, or else all.
pub fn chosen(arguments: &[Value], size: usize) -> Option<Range<usize>> {
    match arguments {
        [start @ Value::Int(_), count @ Value::Int(_), ..] => {
            Some(start.index()?..start.index()? + count.index()?).filter(|it| it.end <= size)
        }
        _ if arguments.contains(&Value::Unknown) => None,
        _ => Some(0..size),
    }
}

fn as_bytes(units: &[u16]) -> Vec<u8> {
    units.iter().flat_map(|it| it.to_le_bytes()).collect()
}

impl Machine<'_> {
    fn made(&mut self, units: Vec<u16>, is_computed: bool) -> Option<Value> {
        self.heap.churn += 2 * units.len();
        (units.len() <= MAX_UNITS).then(|| Value::units(units, is_computed))
    }

    fn encoding(&self, value: Option<&Value>) -> String {
        match value {
            Some(Value::Named(name)) => name.to_lowercase(),
            other => other
                .and_then(|it| self.heap.text(it))
                .map(|it| it.to_string().to_lowercase())
                .unwrap_or_default(),
        }
    }

    /// From an array of bytes or characters, and any start and length after it.
    pub(super) fn decode(&mut self, arguments: &[Value], encoding: Option<&Value>) -> Option<Value> {
        let ((kind, all), encoding) = (self.heap.numbers(arguments.first()?)?, self.encoding(encoding));
        let range = chosen(&arguments[1..], all.len() / kind.size())?;
        let bytes = &all[range.start * kind.size()..range.end * kind.size()];
        let pairs = |unit: fn([u8; 2]) -> u16| bytes.as_chunks().0.iter().copied().map(unit).collect();
        let units = match () {
            () if encoding.contains("bigendian") || encoding.ends_with("16be") => pairs(u16::from_be_bytes),
            () if kind.size() == 2 || encoding.contains("unicode") || encoding.ends_with("16le") => {
                pairs(u16::from_le_bytes)
            }
            () if encoding.contains("8859") => bytes.iter().copied().map(u16::from).collect(),
            () => String::from_utf8_lossy(bytes).encode_utf16().collect(),
        };
        self.made(units, true)
    }

    pub(super) fn encode(&mut self, text: &Value, encoding: Option<&Value>) -> Option<Value> {
        let (text, encoding) = (self.heap.text(text)?, self.encoding(encoding));
        let bytes = match () {
            () if encoding.contains("bigendian") || encoding.contains("16") => return None,
            () if encoding.contains("unicode") => as_bytes(&text.units),
            () if encoding.contains("8859") => text.units.iter().map(|it| *it as u8).collect(),
            () => text.to_string().into_bytes(),
        };
        Some(self.heap.array(Primitive::I8, bytes))
    }

    /// As it is printed, given its declared type.
    fn printed(&self, value: &Value, ty: Option<&TypeId>) -> Option<Text> {
        let plain = |text: String| Text { units: text.encode_utf16().collect(), is_computed: false };
        match (value, ty.map(|it| self.module[*it].primitive)) {
            (Value::Int(unit), Some(Primitive::Char)) => {
                Some(Text { units: vec![*unit as u16], is_computed: false })
            }
            (_, Some(Primitive::I32 | Primitive::I64 | Primitive::I16)) => {
                value.number().map(|it| plain(it.to_string()))
            }
            _ => {
                self.heap.text(value).map(|it| Text { units: it.units.clone(), is_computed: it.is_computed })
            }
        }
    }

    fn joined(&mut self, parts: Vec<Option<Text>>) -> Option<Value> {
        let parts = parts.into_iter().collect::<Option<Vec<_>>>()?;
        self.made(
            parts.iter().flat_map(|it| it.units.iter().copied()).collect(),
            parts.iter().any(|it| it.is_computed),
        )
    }

    pub(super) fn concatenate(
        &mut self,
        (_, signature, constants): &(String, SignatureId, Vec<Constant>),
        inputs: &[Value],
    ) -> Option<Value> {
        let [Constant::Method(bootstrap), Constant::Text(recipe)] = constants[..] else { return None };
        let recipe = self
            .program
            .units(Some(recipe).filter(|_| &*self.module[bootstrap].name == "makeConcatWithConstants")?);
        let mut values = inputs.iter().zip(&self.module[*signature].parameters);
        let part = |unit: &u16| match unit {
            1 => values.next().and_then(|(value, ty)| self.printed(value, Some(ty))),
            _ => Some(Text { units: vec![*unit], is_computed: false }),
        };
        let parts = recipe.iter().map(part).collect();
        self.joined(parts)
    }

    fn replaced(&mut self, text: &Text, old: &[u16], new: &[u16]) -> Option<Value> {
        let (mut units, mut rest, mut count) = (Vec::new(), &text.units[..], 0);
        self.heap.churn += text.units.len() * old.len() / 8;
        while let Some(first) =
            rest.first().filter(|_| units.len() <= MAX_UNITS && (1..=256).contains(&old.len()))
        {
            let after = rest.strip_prefix(old);
            units.extend_from_slice(if after.is_some() { new } else { std::slice::from_ref(first) });
            (rest, count) = (after.unwrap_or(&rest[1..]), count + usize::from(after.is_some()));
        }
        // Filler that is taken out again hides a string.
        rest.is_empty()
            .then(|| self.made(units, text.is_computed || count >= 2 && new.is_empty() && old.len() > 1))?
    }

    /// `name` is in lower case. An instance's method has it as its first argument.
    pub(super) fn string(&mut self, id: MethodId, name: &str, arguments: &[Value]) -> Option<Value> {
        let (types, is_java) = (&self.module[self.module[id].signature].parameters, self.program.is_java());
        match (name, arguments) {
            (".ctor" | "<init>", [Value::Object(id), rest @ ..]) => {
                let encoding = rest.get(1..)?.last().filter(|it| it.number().is_none());
                let made = self.decode(rest, encoding).or_else(|| rest.first().cloned())?;
                self.heap.replace(*id, Object::Text(self.heap.text(&made)?));
                return Some(Value::Null);
            }
            ("valueof" | "copyvalueof", [value, ..]) => {
                return self
                    .decode(arguments, None)
                    .or_else(|| self.joined(vec![self.printed(value, types.first())]));
            }
            ("concat", _) => {
                let parts = self.heap.values(arguments.first()?).unwrap_or(arguments);
                return self.joined(parts.iter().take(256).map(|it| self.printed(it, None)).collect());
            }
            ("isnullorempty", [Value::Null]) => return Some(Value::Int(1)),
            _ => {}
        }
        let text = self.heap.text(arguments.first()?)?;
        let (units, number) = (&text.units, |it: usize| Some(Value::Int(it as i32)));
        self.heap.churn += if matches!(name, "charat" | "get_chars" | "length" | "get_length") {
            0
        } else {
            units.len() / 4
        };
        match (name, &arguments[1..]) {
            ("length" | "get_length", []) => number(units.len()),
            ("isempty" | "isnullorempty", []) => number(units.is_empty().into()),
            ("charat" | "get_chars", [index]) => number((*units.get(index.index()?)?).into()),
            ("intern" | "tostring" | "copy", []) => Some(Value::Text(text)),
            ("tochararray", []) => Some(self.heap.array(Primitive::Char, as_bytes(units))),
            ("getbytes", encoding) if !encoding.contains(&Value::Unknown) => {
                self.encode(&arguments[0], encoding.first())
            }
            ("hashcode", []) => Some(Value::Int(
                units.iter().fold(0, |hash: i32, it| hash.wrapping_mul(31).wrapping_add((*it).into())),
            )),
            ("equals" | "op_equality" | "op_inequality", [other]) => {
                number(((self.heap.text(other)?.units == *units) != (name == "op_inequality")).into())
            }
            ("indexof", [Value::Int(unit)]) => Some(Value::Int(
                units.iter().position(|it| i32::from(*it) == *unit).map_or(-1, |it| it as i32),
            )),
            ("substring", [start, end @ ..]) => {
                let end = end.first().map_or(Some(units.len()), |it| {
                    Some(it.index()? + if is_java { 0 } else { start.index()? })
                })?;
                self.made(units.get(start.index()?..end)?.to_vec(), text.is_computed)
            }
            ("replace", [old, new]) => self.replaced(
                &text,
                &self.printed(old, types.first())?.units,
                &self.printed(new, types.get(1))?.units,
            ),
            ("trim", []) => self.made(text.to_string().trim().encode_utf16().collect(), text.is_computed),
            ("format", values) if !is_java => {
                let values = values.first().and_then(|it| self.heap.values(it)).unwrap_or(values);
                let fill = |all: String, (index, value)| {
                    Some(all.replacen(&format!("{{{index}}}"), &self.heap.text(value)?.to_string(), 2))
                        .filter(|it| it.len() <= MAX_UNITS)
                };
                let filled = values.iter().take(16).enumerate().try_fold(text.to_string(), fill)?;
                self.made(filled.encode_utf16().collect(), false)
            }
            _ => None,
        }
    }

    /// Whether it is a builder that has mostly been given whole strings.
    pub(super) fn is_joining(&self, value: Option<&Value>) -> bool {
        matches!(value, Some(Value::Object(id)) if matches!(self.heap.get(*id), Object::Builder(units, single) if 2 * single <= units.len()))
    }

    pub(super) fn builder(&mut self, id: MethodId, name: &str, arguments: &[Value]) -> Option<Value> {
        let (types, [this @ Value::Object(object), rest @ ..]) =
            (&self.module[self.module[id].signature].parameters, arguments)
        else {
            return None;
        };
        if matches!(name, ".ctor" | "<init>") {
            let is_sized = types.first().is_none_or(|it| self.module[*it].primitive == Primitive::I32);
            let units = if is_sized { Vec::new() } else { self.heap.text(rest.first()?)?.units.clone() };
            self.heap.replace(*object, Object::Builder(units, 0));
            return Some(Value::Null);
        }
        let added = rest.first().and_then(|it| self.printed(it, types.first()));
        let Object::Builder(units, single) = self.heap.change(*object)? else { return None };
        let cost = match (name, rest) {
            ("append", [value]) => {
                let added = added.filter(|it| units.len() + it.units.len() <= MAX_UNITS)?.units;
                *single += usize::from(matches!(value, Value::Int(_)) && added.len() == 1);
                units.extend(&added);
                2 * added.len()
            }
            ("reverse", []) => {
                units.reverse();
                *single = units.len();
                units.len()
            }
            ("setcharat" | "set_chars", [index, unit]) => {
                (*units.get_mut(index.index()?)?, *single) = (unit.number()? as u16, *single + 1);
                0
            }
            ("charat" | "get_chars", [index]) => {
                return Some(Value::Int((*units.get(index.index()?)?).into()));
            }
            ("length" | "get_length", []) => return Some(Value::Int(units.len() as i32)),
            ("tostring", []) => {
                let (units, is_computed) = (units.clone(), 2 * *single > units.len() && units.len() > 4);
                return self.made(units, is_computed);
            }
            _ => return None,
        };
        self.heap.churn += cost;
        Some(this.clone())
    }
}
