//! The types of values, as far as they help to print them.

use super::Printer;
use super::fold::{Node, Term};
use crate::module::{Primitive, TypeId};
use crate::ops::{Action, Call, Catches, Constant, Operator, Place};

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Unknown,
    Of(TypeId),
    ArrayOf(TypeId),
    Primitive(Primitive),
    Text,
}

impl Printer<'_> {
    pub fn primitive(&self, kind: Kind) -> Option<Primitive> {
        match kind {
            Kind::Unknown => None,
            Kind::Of(ty) => {
                // A generic parameter can be anything, and so can a .NET type from elsewhere, which may be an enum.
                let it = &self.module[ty];
                let is_sure = self.is_java()
                    || it.primitive != Primitive::Object
                    || it.element.is_some()
                    || matches!(&*it.name, "System.String" | "System.Object");
                is_sure.then_some(it.primitive)
            }
            Kind::Primitive(primitive) => Some(primitive),
            Kind::ArrayOf(_) | Kind::Text => Some(Primitive::Object),
        }
    }

    pub fn element(&self, array: &Term) -> Option<Kind> {
        match self.kind(array) {
            Kind::Of(ty) => self.module[ty].element.map(Kind::Of),
            Kind::ArrayOf(ty) => Some(Kind::Of(ty)),
            _ => None,
        }
    }

    pub fn kind(&self, term: &Term) -> Kind {
        match term {
            Term::Variable(variable) => self.kinds[*variable as usize],
            Term::Number(_) => Kind::Primitive(Primitive::I32),
            Term::Node(node) => self.kind_of(node),
        }
    }

    pub fn kind_of(&self, node: &Node) -> Kind {
        let (module, op) = (self.module, &self.code.ops[node.op]);
        let first = || node.inputs.first().map_or(Kind::Unknown, |it| self.kind(it));
        match &op.action {
            Action::Constant(Constant::Int(_)) | Action::Length | Action::Binary(Operator::Compare, _) => {
                Kind::Primitive(Primitive::I32)
            }
            Action::Constant(Constant::Long(_)) => Kind::Primitive(Primitive::I64),
            Action::Constant(Constant::Float(_)) => Kind::Primitive(Primitive::F32),
            Action::Constant(Constant::Double(_)) => Kind::Primitive(Primitive::F64),
            Action::Constant(Constant::Text(_)) => Kind::Text,
            Action::Binary(operator, _) if operator.is_relation() => Kind::Primitive(Primitive::Bool),
            Action::Is(_) => Kind::Primitive(Primitive::Bool),
            Action::Binary(_, mode) if mode.is_float => {
                Kind::Primitive(if op.mnemonic.contains("float") || op.mnemonic.starts_with('f') {
                    Primitive::F32
                } else {
                    Primitive::F64
                })
            }
            Action::Binary(operator, _) => match self.primitive(first()) {
                Some(Primitive::Bool) if matches!(operator, Operator::And | Operator::Or | Operator::Xor) => {
                    first()
                }
                Some(narrow) if narrow.size() < 4 => Kind::Primitive(Primitive::I32),
                _ => first(),
            },
            Action::Copy | Action::Negate | Action::Complement => first(),
            Action::Convert(primitive, _) => Kind::Primitive(*primitive),
            Action::Cast(ty) | Action::As(ty) | Action::New(ty) => Kind::Of(*ty),
            Action::Call(method, Call::Construct) => Kind::Of(module[*method].owner),
            Action::Call(method, _) => Kind::Of(self.instantiated(*method, module.result(*method))),
            Action::CallPointer(signature) => Kind::Of(module[*signature].result),
            Action::Dynamic(site) => Kind::Of(module[site.1].result),
            Action::NewArray(ty) if node.inputs.len() == 1 => Kind::ArrayOf(*ty),
            Action::ArrayOf(ty) => Kind::ArrayOf(*ty),
            Action::Load(Place::Field(field) | Place::Static(field)) => Kind::Of(module[*field].ty),
            Action::Load(Place::Element(primitive)) => {
                node.inputs.first().and_then(|it| self.element(it)).unwrap_or(Kind::Primitive(*primitive))
            }
            Action::Load(Place::Pointee(primitive)) if *primitive != Primitive::Object => {
                Kind::Primitive(*primitive)
            }
            Action::Caught => {
                let handler = self
                    .code
                    .guards
                    .iter()
                    .take(256)
                    .flat_map(|it| &it.handlers)
                    .find(|it| it.start as usize == node.op);
                if let Some(Catches::Type(ty)) = handler.map(|it| it.catches) {
                    Kind::Of(ty)
                } else {
                    Kind::Unknown
                }
            }
            _ => Kind::Unknown,
        }
    }

    fn instantiated(&self, method: crate::module::MethodId, ty: TypeId) -> TypeId {
        self.module.generic_argument(&self.module[method].generics, ty)
    }

    /// Gives each variable that has no declared type that of a value it gets. A number says least, since Java's
    /// booleans, characters and, in Dalvik, null are all numbers.
    pub fn infer(&mut self) {
        for takes_numbers in [false, true, true] {
            for (statement, variable) in
                self.statements.iter().filter_map(|it| Some((it, it.output? as usize)))
            {
                let is_number = matches!(
                    self.code.ops[self.source(&statement.node).op].action,
                    Action::Constant(Constant::Int(_) | Constant::Long(_))
                );
                if self.kinds[variable] == Kind::Unknown && (takes_numbers || !is_number) {
                    self.kinds[variable] = self.kind_of(&statement.node);
                }
            }
        }
    }

    /// The node, or what it only copies.
    pub fn source<'n>(&self, node: &'n Node) -> &'n Node {
        match (&self.code.ops[node.op].action, &node.inputs[..]) {
            (Action::Copy, [Term::Node(inner)]) => self.source(inner),
            _ => node,
        }
    }
}
