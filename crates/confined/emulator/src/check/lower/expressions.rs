//! C's operators, with its promotions and conversions.

use program::nesting::with_stack;
use program::syntax::{Binary, Expression, ExpressionKind, IntegerType, Typing, Unary};
use program::{Address, Definition, Endian, Prototype, Type};

use super::{Lowered, Lowerer};
use crate::check::code::{Access, Node};
use crate::check::value::Kind;
use crate::float;

pub struct Typed {
    pub node: Node,
    pub ty: Type,
}

struct Place {
    /// A variable, or else an address.
    home: Result<usize, Node>,
    ty: Type,
    /// If it has fewer bytes than its type.
    size: Option<u8>,
    is_direct: bool,
}

pub fn convert(from: Kind, to: Kind, node: Node) -> Node {
    if from == to { node } else { Node::Convert(from, to, Box::new(node)) }
}

pub fn binary(operator: Binary, kind: Kind, left: Node, right: Node) -> Node {
    Node::Binary(operator, kind, Box::new(left), Box::new(right))
}

fn type_of(kind: Kind) -> Type {
    if let Kind::Float(size) = kind { Type::Float(size) } else { kind.integer().ty() }
}

fn is_place(expression: &Expression) -> bool {
    use ExpressionKind::{Bytes, Frame, Global, Index, Member, Slot, ThreadLocal, Variable};
    match &expression.kind {
        Bytes { of, .. } | Member { of, through_pointer: false, .. } => is_place(of),
        Variable(_) | Global { .. } | Slot(_) | ThreadLocal { .. } | Frame(_) | Member { .. } | Index(..) => {
            true
        }
        kind => matches!(kind, ExpressionKind::Unary(Unary::Dereference, _)),
    }
}

impl Lowerer<'_, '_> {
    pub(super) fn word(&self) -> Kind {
        Kind::unsigned(self.typing.word)
    }

    /// A small structure is a number, of the bytes that it has in memory.
    pub(super) fn kind(&self, ty: &Type) -> Lowered<Kind> {
        let size = self.typing.value_size(ty);
        match ty.plain() {
            _ if !(1..=16).contains(&size) => Err(format!("it has a value of {size} bytes")),
            Type::Bool => Ok(Kind::Bool),
            Type::Float(size) if float::is_size((*size).into()) => Ok(Kind::Float(*size)),
            _ => Ok(self.typing.integer(ty).map_or(Kind::unsigned(size as u8), Kind::Integer)),
        }
    }

    pub(super) fn stated(&self, expression: &Expression) -> Option<Type> {
        expression.ty.map(|it| self.case.function.ty(it).clone())
    }

    pub(super) fn converted(&mut self, value: Typed, to: &Type) -> Lowered<Node> {
        match to.plain() {
            Type::Void => Ok(value.node),
            Type::Bool => self.truth(value),
            _ => Ok(convert(self.kind(&value.ty)?, self.kind(to)?, value.node)),
        }
    }

    fn truth(&mut self, Typed { node, ty }: Typed) -> Lowered<Node> {
        if matches!(
            node,
            Node::Compare(..) | Node::Logical(..) | Node::Unary(Unary::Not, ..) | Node::Constant(0 | 1)
        ) {
            return Ok(node);
        }
        Ok(Node::Compare(
            self.test(false),
            Binary::NotEqual,
            self.kind(&ty)?,
            Box::new(node),
            Box::new(Node::Constant(0)),
        ))
    }

    pub(super) fn condition(&mut self, expression: &Expression) -> Lowered<Node> {
        let value = self.value(expression)?;
        self.truth(value)
    }

    pub(super) fn value(&mut self, expression: &Expression) -> Lowered<Typed> {
        with_stack(|| {
            if is_place(expression) {
                self.place(expression).and_then(|it| self.read(it))
            } else {
                self.compute(expression)
            }
        })
    }

    fn compute(&mut self, expression: &Expression) -> Lowered<Typed> {
        let int = IntegerType::INT.ty();
        let (node, ty) = match &expression.kind {
            ExpressionKind::Integer(integer) => (
                Node::Constant(integer.c_value() as u128 & Kind::Integer(integer.c_type()).mask()),
                integer.c_type().ty(),
            ),
            ExpressionKind::Float { value, size } => {
                (Node::Constant(float::convert(value.to_bits().into(), 8, *size)), Type::Float(*size))
            }
            ExpressionKind::Character { code, .. } => (Node::Constant((*code).into()), int),
            ExpressionKind::Bool(value) => (Node::Constant((*value).into()), int),
            ExpressionKind::Null => (Node::Constant(0), Type::Void.pointer()),
            ExpressionKind::Text { address: Some(address), is_wide, .. } => {
                let ty = self.stated(expression).filter(|_| *is_wide).unwrap_or(Type::Char(1).pointer());
                (Node::Constant(address.0.into()), ty)
            }
            ExpressionKind::Named(_, number) => return self.value(number),
            ExpressionKind::Constant(name) => {
                let ty = self.stated(expression).unwrap_or(int);
                let value = self.constant(name).ok_or_else(|| format!("the value of {name} is not known"))?;
                (Node::Constant(u128::from(value) & self.kind(&ty)?.mask()), ty)
            }
            // A Go or Rust string's header has the address that the literal notes.
            ExpressionKind::Unary(Unary::AddressOf, text)
                if matches!(text.kind, ExpressionKind::Text { .. }) =>
            {
                return self.value(text);
            }
            ExpressionKind::Unary(Unary::AddressOf, place) => {
                let Place { home, ty, .. } = self.place(place)?;
                (home.err().ok_or("a variable has no address")?, ty.pointer())
            }
            ExpressionKind::Unary(Unary::Not, operand) => {
                (Node::Unary(Unary::Not, Kind::INT, Box::new(self.condition(operand)?)), int)
            }
            ExpressionKind::Unary(operator, operand) => {
                let Typed { node, ty } = self.value(operand)?;
                let (own, kind) = (self.kind(&ty)?, self.kind(&ty)?.common(Kind::INT));
                (Node::Unary(*operator, kind, Box::new(convert(own, kind, node))), type_of(kind))
            }
            ExpressionKind::Binary(operator @ (Binary::And | Binary::Or), left, right) => (
                Node::Logical(*operator, Box::new(self.condition(left)?), Box::new(self.condition(right)?)),
                int,
            ),
            ExpressionKind::Binary(operator, left, right) => {
                let (left, right) = (self.value(left)?, self.value(right)?);
                return self.operation(*operator, left, right);
            }
            ExpressionKind::Conditional(condition, then, otherwise) => {
                let condition = Box::new(self.condition(condition)?);
                let (then, otherwise) = (self.value(then)?, self.value(otherwise)?);
                let pointer = [&then.ty, &otherwise.ty]
                    .into_iter()
                    .filter(|it| it.pointee().is_some())
                    .max_by_key(|it| it.pointee() != Some(&Type::Void));
                let ty = pointer
                    .cloned()
                    .unwrap_or(type_of(self.kind(&then.ty)?.common(self.kind(&otherwise.ty)?)));
                let arms = [self.converted(then, &ty)?, self.converted(otherwise, &ty)?];
                (Node::Choice(condition, Box::new(arms)), ty)
            }
            ExpressionKind::Assign(operator, place, value) => return self.assign(*operator, place, value),
            ExpressionKind::Cast(_, operand) | ExpressionKind::Promotion(operand) => {
                let id =
                    if let ExpressionKind::Cast(id, _) = expression.kind { Some(id) } else { expression.ty };
                let (value, ty) =
                    (self.value(operand)?, self.case.function.ty(id.unwrap_or_default()).clone());
                (self.converted(value, &ty)?, ty)
            }
            ExpressionKind::BitCast(ty, operand) => {
                let ty = self.case.function.ty(*ty).clone();
                return self.value(operand).and_then(|value| self.part(value, 0, ty));
            }
            ExpressionKind::Bytes { of, offset, size } => {
                return self.value(of).and_then(|it| self.part(it, *offset, Type::Unsigned(*size as u8)));
            }
            ExpressionKind::Member { of, name, .. } => {
                let of = self.value(of)?;
                let (offset, ty) = self.member(&of.ty, name)?;
                return self.part(of, offset, ty);
            }
            ExpressionKind::Call(callee, arguments) => return self.call(expression, callee, arguments),
            ExpressionKind::Intrinsic(intrinsic, operands) => {
                return self.intrinsic(expression, intrinsic, operands);
            }
            ExpressionKind::Sequence(parts) => {
                let parts = parts.iter().map(|it| self.value(it)).collect::<Lowered<Vec<_>>>()?;
                let ty = parts.last().map_or(int, |it| it.ty.clone());
                (Node::Sequence(parts.into_iter().map(|it| it.node).collect()), ty)
            }
            _ => return Err("it uses a register or a text that has no place in memory".into()),
        };
        Ok(Typed { node, ty })
    }

    fn constant(&self, name: &str) -> Option<u64> {
        let plan = &self.case.plan;
        let prototypes =
            plan.functions.iter().chain(plan.calls.iter().map(|it| &it.callee)).map(|it| &it.prototype);
        let parameters = prototypes.filter_map(|it| {
            if let Prototype::Declared { parameters, .. } = it { Some(parameters) } else { None }
        });
        let taken = parameters.flatten().flat_map(|it| &it.constants).map(|it| (&it.name, it.value));
        let lists = plan
            .definitions
            .values()
            .filter_map(|it| if let Definition::Enum { values, .. } = it { Some(values) } else { None });
        taken.chain(lists.flatten().map(|it| (&it.0, it.1))).find(|it| it.0 == name).map(|it| it.1)
    }

    fn member(&self, record: &Type, name: &str) -> Lowered<(u32, Type)> {
        self.typing.member(record, name).ok_or_else(|| format!("the member `{name}` is not known"))
    }

    /// The bytes of a value from an offset on, as a type.
    fn part(&mut self, value: Typed, offset: u32, ty: Type) -> Lowered<Typed> {
        let (whole, part) =
            (Kind::unsigned(self.kind(&value.ty)?.size()), Kind::unsigned(self.kind(&ty)?.size()));
        let above = u32::from(whole.size()).saturating_sub(offset + u32::from(part.size()));
        let below = if self.machine.arch.endian() == Endian::Big { above } else { offset };
        let node = if below == 0 {
            value.node
        } else {
            binary(Binary::ShiftRight, whole, value.node, Node::Constant(8 * u128::from(below)))
        };
        Ok(Typed { node: convert(whole, part, node), ty })
    }

    /// The size of what it points to, as GCC has it for `void` and for functions too.
    fn stride(&self, pointer: &Type) -> Option<u128> {
        pointer.pointee().map(|it| self.typing.size(it).max(1).into())
    }

    fn operation(&mut self, operator: Binary, left: Typed, right: Typed) -> Lowered<Typed> {
        use Binary::{
            Add, Equal, Greater, GreaterEqual, Less, LessEqual, Multiply, NotEqual, ShiftLeft, ShiftRight,
            Subtract,
        };
        let (a, b, word) = (self.kind(&left.ty)?, self.kind(&right.ty)?, self.word());
        let common = a.common(b);
        let (node, ty) = match (operator, self.stride(&left.ty), self.stride(&right.ty)) {
            (Add, None, Some(_)) => return self.operation(Add, right, left),
            (Add | Subtract, Some(stride), None) => {
                let bytes = binary(Multiply, word, convert(b, word, right.node), Node::Constant(stride));
                (binary(operator, word, left.node, bytes), left.ty)
            }
            (Subtract, Some(stride), Some(_)) => {
                let signed = Kind::Integer(IntegerType { is_signed: true, ..word.integer() });
                (
                    binary(
                        Binary::Divide,
                        signed,
                        binary(Subtract, word, left.node, right.node),
                        Node::Constant(stride),
                    ),
                    type_of(signed),
                )
            }
            (Less | LessEqual | Greater | GreaterEqual | Equal | NotEqual, ..) => {
                let test =
                    self.test(!matches!(operator, Equal | NotEqual) && !matches!(common, Kind::Float(_)));
                let (left, right) = (convert(a, common, left.node), convert(b, common, right.node));
                (
                    Node::Compare(test, operator, common, Box::new(left), Box::new(right)),
                    IntegerType::INT.ty(),
                )
            }
            (ShiftLeft | ShiftRight, ..) => {
                let kind = a.common(Kind::INT);
                (
                    binary(
                        operator,
                        kind,
                        convert(a, kind, left.node),
                        convert(b, Kind::unsigned(16), right.node),
                    ),
                    type_of(kind),
                )
            }
            _ => (
                binary(operator, common, convert(a, common, left.node), convert(b, common, right.node)),
                type_of(common),
            ),
        };
        Ok(Typed { node, ty })
    }

    fn at(&self, address: u64, ty: Type) -> Place {
        Place {
            home: Err(Node::Constant(u128::from(address) & self.word().mask())),
            ty,
            size: None,
            is_direct: true,
        }
    }

    fn inside(&self, whole: Place, offset: u32, ty: Type) -> Lowered<Place> {
        let start = whole.home.err().ok_or("a variable has no address")?;
        let home = Err(binary(Binary::Add, self.word(), start, Node::Constant(offset.into())));
        Ok(Place { home, ty, size: None, is_direct: whole.is_direct })
    }

    fn pointed_to(pointer: Typed) -> Lowered<Place> {
        let ty = pointer.ty.pointee().ok_or("it reads through what is no pointer")?.clone();
        Ok(Place { home: Err(pointer.node), ty, size: None, is_direct: false })
    }

    /// Where the emulator has a function, data or an import.
    pub(super) fn address_of(&mut self, address: Address) -> u64 {
        let (image, facts) = (self.machine.subject.memory.image, self.machine.subject.facts);
        match image.import_at(address).filter(|it| !it.copied) {
            Some(_) => self.machine.number(address.0, self.machine.word()).unwrap_or_default(),
            None => facts
                .function(address)
                .map_or(address.0, |it| image.arch.code_pointer(address.0) | u64::from(it.thumb)),
        }
    }

    fn place(&mut self, expression: &Expression) -> Lowered<Place> {
        let stated = || self.stated(expression).unwrap_or(Type::Unsigned(1));
        Ok(match &expression.kind {
            ExpressionKind::Variable(index) => {
                let ty = self.case.variables.get(*index as usize).ok_or("a variable is missing")?.ty.clone();
                match self.homes[*index as usize] {
                    Some(address) => self.at(address, ty),
                    None => Place { home: Ok(*index as usize), ty, size: None, is_direct: true },
                }
            }
            ExpressionKind::Global { address, offset } => {
                let ty = stated();
                let address = self.address_of(*address).wrapping_add((*offset).into());
                self.at(address, ty)
            }
            ExpressionKind::Slot(address) => self.at(address.0, stated()),
            ExpressionKind::Frame(offset) => self.at(self.on_stack(*offset), Type::Unsigned(1)),
            ExpressionKind::ThreadLocal { offset, .. } => {
                let block = self
                    .machine
                    .state
                    .made
                    .get(&format!("storage {}", self.machine.subject.memory.image.base));
                self.at(block.ok_or("it has no thread-local data")? + u64::from(*offset), stated())
            }
            ExpressionKind::Unary(_, pointer) => Self::pointed_to(self.value(pointer)?)?,
            ExpressionKind::Index(array, index) => {
                let (array, index) = (self.value(array)?, self.value(index)?);
                Self::pointed_to(self.operation(Binary::Add, array, index)?)?
            }
            ExpressionKind::Member { of, name, through_pointer } => {
                let whole =
                    if *through_pointer { Self::pointed_to(self.value(of)?)? } else { self.place(of)? };
                let (offset, ty) = self.member(&whole.ty, name)?;
                self.inside(whole, offset, ty)?
            }
            ExpressionKind::Bytes { of, offset, size } => {
                let (whole, ty) = (self.place(of)?, Type::Unsigned(size.next_power_of_two().min(128) as u8));
                Place { size: Some(*size as u8), ..self.inside(whole, *offset, ty)? }
            }
            _ => return Err("it assigns to what is no place".into()),
        })
    }

    fn access(&self, place: &Place) -> Lowered<Access> {
        let kind = self.kind(&place.ty)?;
        Ok(Access {
            kind,
            size: place.size.unwrap_or(kind.size()),
            is_direct: place.is_direct,
            is_compared: true,
        })
    }

    fn read(&mut self, place: Place) -> Lowered<Typed> {
        let access = self.access(&place);
        let node = match place.home {
            Ok(variable) => Node::Get(variable),
            Err(address) if matches!(place.ty.plain(), Type::Array(..)) || place.ty.is_function() => address,
            Err(address) => Node::Load(self.source(), access?, Box::new(address)),
        };
        // A variable that has not been set is all junk, also above its size.
        let node = if let Node::Get(_) = node {
            Node::Convert(Kind::unsigned(16), Kind::unsigned(self.kind(&place.ty)?.size()), Box::new(node))
        } else {
            node
        };
        Ok(Typed { node, ty: Typing::decayed(place.ty) })
    }

    fn assign(
        &mut self,
        operator: Option<Binary>,
        target: &Expression,
        value: &Expression,
    ) -> Lowered<Typed> {
        let (place, mut value) = (self.place(target)?, self.value(value)?);
        if let Some(operator) = operator {
            let old = self.value(target)?;
            value = self.operation(operator, old, value)?;
        }
        let (access, value) = (self.access(&place)?, Box::new(self.converted(value, &place.ty)?));
        let node = match place.home {
            Ok(variable) => Node::Set(variable, value),
            Err(address) => Node::Store(access, Box::new(address), value),
        };
        Ok(Typed { node, ty: place.ty })
    }
}
