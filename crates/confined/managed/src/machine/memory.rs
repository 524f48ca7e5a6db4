//! Loads and stores.

use std::rc::Rc;

use super::Machine;
use super::heap::{Fields, Global, Object, Value};
use crate::module::{FieldId, Initial, Primitive, TypeId};

const MAX_ARRAY_BYTES: usize = 64 << 20;
/// Of pointers into structures inside structures.
const MAX_NESTING: usize = 8;

fn set(fields: &mut Fields, field: FieldId, value: Value) {
    match fields.iter_mut().find(|it| it.0 == field) {
        Some(known) => known.1 = value,
        None => fields.push((field, value)),
    }
}

/// Values that hold each other without a limit could not be freed or compared.
fn is_shallow(value: &Value, room: usize) -> bool {
    match value {
        Value::Inside(owner, _) => room > 0 && is_shallow(owner, room - 1),
        Value::Structure(fields) => {
            room > 4 && fields.len() <= 32 && fields.iter().all(|it| is_shallow(&it.1, room - 1))
        }
        _ => true,
    }
}

impl Machine<'_> {
    pub(super) fn zero(&self, ty: TypeId) -> Value {
        match self.module[ty].primitive {
            Primitive::Object if self.module.class_of(ty).is_some_and(|it| it.is_value) => {
                Value::Structure(Rc::default())
            }
            Primitive::Object => Value::Null,
            primitive => Value::narrowed(0, primitive),
        }
    }

    /// A number that is stored is cut down to its place's type.
    pub(super) fn fitted(&self, value: Value, ty: TypeId) -> Value {
        match (&value, self.module[ty].primitive) {
            (Value::Int(number), narrow) if (1..4).contains(&narrow.size()) => {
                Value::narrowed((*number).into(), narrow)
            }
            _ => value,
        }
    }

    pub(super) fn new_array(&mut self, element: TypeId, length: &Value) -> Option<Value> {
        let (kind, length) = (self.module[element].primitive, length.index()?);
        let size =
            length.checked_mul(if kind == Primitive::Object { size_of::<Value>() } else { kind.size() });
        let size = size.filter(|it| {
            *it <= MAX_ARRAY_BYTES && (*it as u64) < 4 * self.steps && kind != Primitive::Void
        })?;
        Some(match kind {
            Primitive::Object => {
                Value::Object(self.heap.add(Object::Values(vec![self.zero(element); length])))
            }
            _ => self.heap.array(kind, vec![0; size]),
        })
    }

    pub(super) fn length(&self, array: &Value) -> Option<usize> {
        self.heap
            .numbers(array)
            .map(|(kind, bytes)| bytes.len() / kind.size())
            .or_else(|| Some(self.heap.values(array)?.len()))
    }

    /// A pointer to it, and its type. One at an unknown index is before the start.
    pub(super) fn element(&self, array: &Value, index: &Value) -> Option<(Value, Primitive)> {
        let Value::Object(id) = array else { return None };
        let (kind, index) = (self.heap.numbers(array).map(|it| it.0), index.number().unwrap_or(-1));
        Some((
            Value::Element(*id, index.saturating_mul(kind.map_or(1, |it| it.size() as i64))),
            kind.unwrap_or_default(),
        ))
    }

    pub(super) fn inside(owner: &Value, field: FieldId) -> Option<Value> {
        is_shallow(owner, MAX_NESTING).then(|| Value::Inside(owner.clone().into(), field))
    }

    pub(super) fn field(&mut self, owner: &Value, field: FieldId) -> Option<Value> {
        let fields = match owner {
            Value::Object(id) if let Object::Instance(_, fields) = self.heap.get(*id) => fields,
            Value::Structure(fields) => fields,
            pointer => {
                let structure =
                    self.read(pointer, Primitive::Object).filter(|it| matches!(it, Value::Structure(_)))?;
                return self.field(&structure, field);
            }
        };
        let known = fields.iter().find(|it| it.0 == field).map(|it| it.1.clone());
        known.or_else(|| self.module[field].is_defined.then(|| self.zero(self.module[field].ty)))
    }

    pub(super) fn set_field(&mut self, owner: &Value, field: FieldId, value: Value) -> Option<()> {
        let value = self.fitted(value, self.module[field].ty);
        if let Value::Object(id) = owner {
            let Object::Instance(_, fields) = self.heap.change(*id)? else { return None };
            set(fields, field, value);
            return Some(());
        }
        let Value::Structure(mut fields) = self.read(owner, Primitive::Object)? else { return None };
        set(Rc::make_mut(&mut fields), field, value);
        let changed = Some(Value::Structure(fields)).filter(|it| is_shallow(it, MAX_NESTING));
        self.write(owner, Primitive::Object, changed.unwrap_or_default())
    }

    fn static_field(&mut self, id: FieldId) -> Option<Value> {
        let field = &self.module[id];
        if !field.is_defined {
            let name = self.module.field_name(id);
            return Some(match name.as_str() {
                "System.BitConverter.IsLittleEndian" => Value::Int(1),
                "System.String.Empty" => Value::text(""),
                "System.IntPtr.Zero" => Value::Long(0),
                _ => Value::named(name),
            });
        }
        self.initialise(field.owner);
        let kind = self.module[field.ty].primitive;
        self.heap.global(Global::Field(id)).cloned().or_else(|| match field.initial {
            Some(Initial::Number(number)) => Some(Value::narrowed(number, kind)),
            Some(Initial::Text(text)) => Some(self.literal(text)),
            Some(Initial::Data(span)) => Some(Value::from_bytes(self.program.space.slice(span), kind)),
            // Any code may have set it by now. A decoder's cache and its flag must start empty, though.
            None => {
                self.has_guessed = true;
                (self.depth > 0).then(|| self.zero(field.ty))
            }
        })
    }

    pub(super) fn read(&mut self, pointer: &Value, kind: Primitive) -> Option<Value> {
        match pointer {
            Value::Register(index) => self.registers.get(*index).cloned(),
            Value::Static(field) => self.static_field(*field),
            Value::Inside(owner, field) => self.field(owner, *field),
            Value::Element(id, at) => match (self.heap.get(*id), usize::try_from(*at).ok()?) {
                (Object::Numbers(_, bytes), at) => Some(Value::from_bytes(bytes.get(at..)?, kind)),
                (Object::Values(values), at) => values.get(at).cloned(),
                _ => None,
            },
            _ => None,
        }
    }

    pub(super) fn write(&mut self, pointer: &Value, kind: Primitive, value: Value) -> Option<()> {
        match pointer {
            Value::Register(index) => *self.registers.get_mut(*index)? = value,
            Value::Static(field) => {
                self.initialise(self.module[*field].owner);
                self.heap.set(Global::Field(*field), self.fitted(value, self.module[*field].ty));
            }
            Value::Inside(owner, field) => self.set_field(owner, *field, value)?,
            Value::Element(id, at) => {
                let (object, at) = (self.heap.change(*id)?, usize::try_from(*at).unwrap_or(usize::MAX));
                let stored = match (&mut *object, value.number()) {
                    (Object::Numbers(_, bytes), Some(number)) => bytes
                        .get_mut(at..)
                        .and_then(|it| it.get_mut(..kind.size()))
                        .map(|it| it.copy_from_slice(&number.to_le_bytes()[..kind.size()])),
                    (Object::Values(values), _) => values.get_mut(at).map(|it| *it = value),
                    _ => None,
                };
                if stored.is_none() {
                    *object = Object::Spoilt;
                }
            }
            _ => return None,
        }
        Some(())
    }

    /// Forgets what a call that was not followed could have changed. The runtime leaves the program's objects alone.
    pub(super) fn spoil(&mut self, arguments: &[Value], is_own: bool) {
        for argument in arguments {
            match argument {
                Value::Object(id) => match self.heap.get(*id) {
                    Object::Text(_) | Object::Spoilt => {}
                    Object::Instance(..) | Object::Values(_) if !is_own => {}
                    _ => self.heap.replace(*id, Object::Spoilt),
                },
                Value::Element(id, _) if self.image == Some(*id) => {}
                pointer => drop(self.write(pointer, Primitive::Object, Value::Unknown)),
            }
        }
    }
}
