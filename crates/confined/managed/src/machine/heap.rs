//! Values, and the objects and static fields that hold them. Every change can be taken back.

use std::rc::Rc;

use program::Endian;
use rustc_hash::FxHashMap;

use crate::module::{FieldId, Primitive, TypeId};

#[derive(Debug, PartialEq)]
pub struct Text {
    pub units: Vec<u16>,
    /// It was made of bytes or characters, and not only of other strings.
    pub is_computed: bool,
}

impl std::fmt::Display for Text {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&String::from_utf16_lossy(&self.units))
    }
}

pub type Fields = Vec<(FieldId, Value)>;

#[derive(Clone, Debug, Default, PartialEq)]
pub enum Value {
    #[default]
    Unknown,
    Null,
    Int(i32),
    Long(i64),
    Text(Rc<Text>),
    Object(u32),
    /// Those of its fields that have been set.
    Structure(Rc<Fields>),
    Type(TypeId),
    Field(FieldId),
    /// Something of the runtime's that is known only by name.
    Named(Rc<String>),
    // The rest are pointers.
    Register(usize),
    Static(FieldId),
    Inside(Rc<Value>, FieldId),
    /// So many bytes into an array of numbers, or at this index of any other.
    Element(u32, i64),
}

impl Value {
    pub fn text(text: &str) -> Self {
        Self::units(text.encode_utf16().collect(), false)
    }

    pub fn units(units: Vec<u16>, is_computed: bool) -> Self {
        Self::Text(Text { units, is_computed }.into())
    }

    pub fn named(name: impl Into<String>) -> Self {
        Self::Named(name.into().into())
    }

    pub fn number(&self) -> Option<i64> {
        match self {
            Self::Null => Some(0),
            Self::Int(number) => Some((*number).into()),
            Self::Long(number) => Some(*number),
            _ => None,
        }
    }

    pub fn index(&self) -> Option<usize> {
        self.number()?.try_into().ok()
    }

    /// What is left of a number once it is of that type. Floating-point values are not followed.
    pub fn narrowed(number: i64, to: Primitive) -> Self {
        match to {
            Primitive::I8 => Self::Int((number as i8).into()),
            Primitive::U8 | Primitive::Bool => Self::Int((number as u8).into()),
            Primitive::I16 => Self::Int((number as i16).into()),
            Primitive::U16 | Primitive::Char => Self::Int((number as u16).into()),
            Primitive::I32 | Primitive::U32 => Self::Int(number as i32),
            Primitive::F32 | Primitive::F64 | Primitive::Void | Primitive::Object => Self::Unknown,
            _ => Self::Long(number),
        }
    }

    pub fn from_bytes(bytes: &[u8], kind: Primitive) -> Self {
        bytes
            .get(..kind.size())
            .map_or(Self::Unknown, |it| Self::narrowed(Endian::Little.number(it) as i64, kind))
    }
}

/// AES, set up to decrypt.
#[derive(Clone)]
pub struct Cipher {
    pub key: Vec<u8>,
    pub vector: Vec<u8>,
    pub is_chained: bool,
}

#[derive(Clone)]
pub enum Object {
    Numbers(Primitive, Vec<u8>),
    Values(Vec<Value>),
    Instance(TypeId, Fields),
    /// Java's `new String` fills in an object that is there already.
    Text(Rc<Text>),
    /// With how many of its units came one at a time, or from a computed string.
    Builder(Vec<u16>, usize),
    /// An array, and a position in it.
    Stream(u32, usize),
    Cipher(Box<Cipher>),
    /// By its algorithm's name.
    Hash(String),
    /// What is written to the second stream is decrypted into the first when it ends.
    Decrypting(Box<(Cipher, Value, Value)>),
    /// Code that was not run may have changed it.
    Spoilt,
}

impl Object {
    fn size(&self) -> usize {
        32 + match self {
            Self::Numbers(_, bytes) => bytes.len(),
            Self::Values(values) => size_of_val(&values[..]),
            Self::Instance(_, fields) => size_of_val(&fields[..]),
            Self::Builder(units, _) => 2 * units.len(),
            Self::Cipher(cipher) => cipher.key.len() + cipher.vector.len(),
            _ => 0,
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Global {
    Field(FieldId),
    /// Has a value once the class's initialiser has been started.
    Class(TypeId),
}

enum Change {
    Object(u32, Rc<Object>),
    Global(Global, Option<Value>),
}

#[derive(Clone, Copy)]
pub struct Mark {
    objects: usize,
    changes: usize,
}

#[derive(Default)]
pub struct Heap {
    /// Each with the period in which it was last saved or made.
    objects: Vec<(u64, Rc<Object>)>,
    globals: FxHashMap<Global, Value>,
    changes: Vec<Change>,
    period: u64,
    /// How many bytes have been allocated or copied since someone last took this.
    pub churn: usize,
}

impl Heap {
    pub fn add(&mut self, object: Object) -> u32 {
        self.churn += object.size();
        self.objects.push((self.period, object.into()));
        self.objects.len() as u32 - 1
    }

    pub fn get(&self, id: u32) -> &Object {
        self.objects.get(id as usize).map_or(&Object::Spoilt, |it| &it.1)
    }

    pub fn change(&mut self, id: u32) -> Option<&mut Object> {
        let (period, object) = self.objects.get_mut(id as usize)?;
        if std::mem::replace(period, self.period) != self.period {
            self.churn += object.size();
            self.changes.push(Change::Object(id, object.clone()));
        }
        Some(Rc::make_mut(object))
    }

    pub fn replace(&mut self, id: u32, object: Object) {
        self.churn += object.size();
        if let Some((period, old)) = self.objects.get_mut(id as usize) {
            let old = std::mem::replace(old, object.into());
            self.changes.extend(
                (std::mem::replace(period, self.period) != self.period).then_some(Change::Object(id, old)),
            );
        }
    }

    pub fn global(&self, global: Global) -> Option<&Value> {
        self.globals.get(&global)
    }

    pub fn set(&mut self, global: Global, value: Value) {
        self.churn += size_of::<Change>();
        self.changes.push(Change::Global(global, self.globals.insert(global, value)));
    }

    pub fn mark(&mut self) -> Mark {
        self.period += 1;
        Mark { objects: self.objects.len(), changes: self.changes.len() }
    }

    pub fn go_back(&mut self, mark: Mark) {
        for change in self.changes.drain(mark.changes..).rev() {
            match change {
                Change::Object(id, object) => self.objects[id as usize].1 = object,
                Change::Global(global, Some(value)) => drop(self.globals.insert(global, value)),
                Change::Global(global, None) => drop(self.globals.remove(&global)),
            }
        }
        self.objects.truncate(mark.objects);
        self.period += 1;
    }

    pub fn text(&self, value: &Value) -> Option<Rc<Text>> {
        match value {
            Value::Text(text) => Some(text.clone()),
            Value::Object(id) if let Object::Text(text) = self.get(*id) => Some(text.clone()),
            _ => None,
        }
    }

    pub fn numbers(&self, value: &Value) -> Option<(Primitive, &[u8])> {
        match value {
            Value::Object(id) if let Object::Numbers(kind, bytes) = self.get(*id) => Some((*kind, bytes)),
            _ => None,
        }
    }

    pub fn numbers_mut(&mut self, value: &Value) -> Option<&mut Vec<u8>> {
        let Value::Object(id) = value else { return None };
        if let Object::Numbers(_, bytes) = self.change(*id)? { Some(bytes) } else { None }
    }

    pub fn values(&self, value: &Value) -> Option<&[Value]> {
        match value {
            Value::Object(id) if let Object::Values(values) = self.get(*id) => Some(values),
            _ => None,
        }
    }

    pub fn array(&mut self, kind: Primitive, bytes: Vec<u8>) -> Value {
        Value::Object(self.add(Object::Numbers(kind, bytes)))
    }
}
