//! Classes, methods, fields and strings, in terms that all three runtimes share.

use std::borrow::Cow;
use std::ops::{Index, IndexMut};
use std::rc::Rc;

use program::text::{is_name_character, shorten};
use program::{Address, FoundString, Span, Warning};
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

const MAX_NAME_CHARACTERS: usize = 400;
const MAX_WARNINGS: usize = 100;

macro_rules! ids {
    ($($id:ident $item:ident $list:ident;)*) => {$(
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        pub struct $id(pub u32);

        impl Index<$id> for Module {
            type Output = $item;
            fn index(&self, id: $id) -> &$item {
                &self.$list[id.0 as usize]
            }
        }

        impl IndexMut<$id> for Module {
            fn index_mut(&mut self, id: $id) -> &mut $item {
                &mut self.$list[id.0 as usize]
            }
        }
    )*};
}

ids! {
    TypeId Type types;
    SignatureId Signature signatures;
    ClassId Class classes;
    MethodId Method methods;
    FieldId Field fields;
    TextId FoundString texts;
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Primitive {
    Void,
    Bool,
    I8,
    U8,
    I16,
    U16,
    Char,
    I32,
    U32,
    I64,
    U64,
    F32,
    F64,
    Native,
    UnsignedNative,
    #[default]
    Object,
}

impl Primitive {
    pub fn size(self) -> usize {
        match self {
            Self::Void => 0,
            Self::Bool | Self::I8 | Self::U8 => 1,
            Self::I16 | Self::U16 | Self::Char => 2,
            Self::I32 | Self::U32 | Self::F32 => 4,
            _ => 8,
        }
    }

    /// How many of Java's registers or stack slots it takes.
    pub fn width(self) -> u8 {
        match self {
            Self::Void => 0,
            Self::I64 | Self::F64 => 2,
            _ => 1,
        }
    }
}

#[derive(Clone, Default)]
pub struct Type {
    /// Safe to print in code.
    pub name: Rc<str>,
    /// As the file has it. For Java that is a descriptor.
    pub spelling: Rc<str>,
    pub primitive: Primitive,
    /// Of an array.
    pub element: Option<TypeId>,
    /// The generic type that it is an instance of.
    pub generic: Option<TypeId>,
    pub class: Option<ClassId>,
    /// The assembly that has it.
    pub library: Option<Rc<str>>,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Signature {
    /// Without `this`.
    pub parameters: Vec<TypeId>,
    pub result: TypeId,
}

#[derive(Default)]
pub struct Class {
    pub ty: TypeId,
    pub address: Address,
    pub parent: Option<TypeId>,
    pub interfaces: Vec<TypeId>,
    pub methods: Vec<MethodId>,
    pub is_value: bool,
    pub token: u32,
}

#[derive(Clone, Default)]
pub enum Body {
    /// It is only mentioned here.
    #[default]
    Elsewhere,
    /// Abstract, or provided by the runtime.
    Absent,
    /// Where its header is, and which of the files that were read has it.
    Bytecode(Address, u32),
    /// Machine code in the assembly itself.
    Machine(Address),
    /// A library, and the function in it.
    Invoke(Rc<str>, Rc<str>),
    Jni,
}

/// One that is defined here, or one that code mentions.
#[derive(Clone, Default)]
pub struct Method {
    pub owner: TypeId,
    pub name: Rc<str>,
    pub signature: SignatureId,
    pub has_this: bool,
    pub body: Body,
    /// What the file describes it with.
    pub row: Span,
    /// Its entry or, if it is imported, its slot.
    pub address: Address,
    /// The definition that it means, or else the first mention of the same import.
    pub target: MethodId,
    pub generics: Vec<TypeId>,
    pub parameter_names: Vec<Rc<str>>,
    /// Zero where the runtime has none.
    pub token: u32,
}

impl Method {
    pub fn is_defined(&self) -> bool {
        !matches!(self.body, Body::Elsewhere)
    }

    pub fn is_constructor(&self) -> bool {
        matches!(&*self.name, ".ctor" | "<init>")
    }

    pub fn is_class_initialiser(&self) -> bool {
        matches!(&*self.name, ".cctor" | "<clinit>")
    }
}

/// What a static field holds before any code has run.
#[derive(Clone, Copy)]
pub enum Initial {
    Number(i64),
    Text(TextId),
    Data(Span),
}

#[derive(Clone, Default)]
pub struct Field {
    pub owner: TypeId,
    pub name: Rc<str>,
    pub ty: TypeId,
    pub is_defined: bool,
    pub address: Address,
    pub target: FieldId,
    pub initial: Option<Initial>,
    pub token: u32,
}

#[derive(Default)]
pub struct Module {
    pub types: Vec<Type>,
    pub signatures: Vec<Signature>,
    pub classes: Vec<Class>,
    pub methods: Vec<Method>,
    pub fields: Vec<Field>,
    pub texts: Vec<FoundString>,
    pub entry: Option<MethodId>,
    pub warnings: Vec<Warning>,
    types_by_spelling: FxHashMap<Rc<str>, TypeId>,
    known_signatures: FxHashMap<Signature, SignatureId>,
}

impl Module {
    pub fn warn(&mut self, address: Address, message: impl Into<String>) {
        if self.warnings.len() < MAX_WARNINGS {
            self.warnings.push(Warning::at(address, message));
        }
    }

    pub fn find_type(&self, spelling: &str) -> Option<TypeId> {
        self.types_by_spelling.get(spelling).copied()
    }

    /// `make` is called only for a type that is new.
    pub fn intern(&mut self, spelling: &str, make: impl FnOnce(&mut Self) -> Type) -> TypeId {
        self.find_type(spelling).unwrap_or_else(|| {
            let ty = Type { spelling: spelling.into(), ..make(self) };
            let id = TypeId(self.types.len() as u32);
            self.types_by_spelling.insert(ty.spelling.clone(), id);
            self.types.push(ty);
            id
        })
    }

    pub fn signature(&mut self, parameters: Vec<TypeId>, result: TypeId) -> SignatureId {
        *self.known_signatures.entry(Signature { parameters, result }).or_insert_with_key(|signature| {
            self.signatures.push(signature.clone());
            SignatureId(self.signatures.len() as u32 - 1)
        })
    }

    pub fn add_text(&mut self, text: FoundString) -> TextId {
        self.texts.push(text);
        TextId(self.texts.len() as u32 - 1)
    }

    pub fn add_method(&mut self, method: Method) -> MethodId {
        let id = MethodId(self.methods.len() as u32);
        self.methods.push(Method { target: id, ..method });
        id
    }

    pub fn add_field(&mut self, field: Field) -> FieldId {
        let id = FieldId(self.fields.len() as u32);
        self.fields.push(Field { target: id, ..field });
        id
    }

    /// Of two classes with one name, the first is the one that the name means.
    pub fn add_class(&mut self, class: Class) -> ClassId {
        let id = ClassId(self.classes.len() as u32);
        self[class.ty].class.get_or_insert(id);
        self.classes.push(class);
        id
    }

    pub fn method_ids(&self) -> impl Iterator<Item = MethodId> + use<> {
        (0..self.methods.len() as u32).map(MethodId)
    }

    /// The type without its generic arguments.
    pub fn bare(&self, ty: TypeId) -> TypeId {
        self[ty].generic.unwrap_or(ty)
    }

    pub fn class_of(&self, ty: TypeId) -> Option<&Class> {
        self[self.bare(ty)].class.map(|it| &self[it])
    }

    pub fn target(&self, method: MethodId) -> &Method {
        &self[self[method].target]
    }

    pub fn result(&self, method: MethodId) -> TypeId {
        self[self[method].signature].result
    }

    /// The argument that a generic method's parameter stands for. Any other type stays.
    pub fn generic_argument(&self, arguments: &[TypeId], ty: TypeId) -> TypeId {
        let number = self[ty].spelling.strip_prefix("!!").and_then(|it| it.parse::<usize>().ok());
        number.and_then(|it| arguments.get(it).copied()).unwrap_or(ty)
    }

    /// Without generic arguments, and fit to be a name.
    pub fn class_name(&self, ty: TypeId) -> Cow<'_, str> {
        legible(&self[self.bare(ty)].name).unwrap_or("unknown".into())
    }

    fn member_name(&self, owner: TypeId, name: &str, kind: &str, number: u32) -> String {
        let own =
            legible(name).map_or_else(|| format!("{kind}_{number:x}"), |it| it.replace(['.', ':'], "_"));
        [&self.class_name(owner), ".", &own].concat()
    }

    /// With its class's name in front.
    pub fn method_name(&self, id: MethodId) -> String {
        let method = self.target(id);
        let number = if method.token == 0 { method.target.0 } else { method.token };
        // An obfuscator has to leave an import's real name alone.
        let name = match &method.body {
            Body::Invoke(_, name) if legible(&method.name).is_none() => name,
            _ => &method.name,
        };
        self.member_name(method.owner, name, "method", number)
    }

    pub fn field_name(&self, id: FieldId) -> String {
        let field = &self[self[id].target];
        self.member_name(
            field.owner,
            &field.name,
            "field",
            if field.token == 0 { field.target.0 } else { field.token },
        )
    }
}

/// The name with an underscore for what code cannot have in one, unless that leaves nothing to tell it by.
pub fn legible(name: &str) -> Option<Cow<'_, str>> {
    let fits =
        |c: char| is_name_character(c) && !matches!(c, '\u{115f}' | '\u{1160}' | '\u{3164}' | '\u{ffa0}');
    let is_plain = name.bytes().all(|it| it.is_ascii_alphanumeric() || matches!(it, b'_' | b'.' | b'$'));
    if is_plain && name.len() <= MAX_NAME_CHARACTERS {
        return (!name.is_empty()).then_some(name.into());
    }
    let short = shorten(name, MAX_NAME_CHARACTERS);
    let is_told = short.chars().any(|c| fits(c) && c.is_alphanumeric())
        && short.chars().all(|c| c.is_ascii() || fits(c) || c == '…');
    is_told.then(|| short.chars().map(|c| if fits(c) { c } else { '_' }).collect())
}
