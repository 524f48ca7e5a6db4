//! Prints expressions.

use program::text::quoted;
use program::{Linked, Referent};

use super::Printer;
use super::fold::{Node, Term};
use super::structure::Condition;
use super::typing::Kind;
use crate::listing::number;
use crate::module::{MethodId, Primitive, SignatureId, TypeId};
use crate::ops::{Action, Call, Constant, Mode, Operator, Place};

/// How tightly things bind, as in Java and C#.
pub const LOOSEST: u8 = 0;
const EITHER: u8 = 1;
const BOTH: u8 = 2;
const RELATION: u8 = 7;
const UNARY: u8 = 11;
const PRIMARY: u8 = 12;
const MAX_ELEMENTS_SHOWN: usize = 4096;

/// Each one's sign, how tightly it binds, and its opposite.
fn spelling(operator: Operator) -> (&'static str, u8, Operator) {
    use Operator::*;
    match operator {
        Or => ("|", 3, Or),
        Xor => ("^", 4, Xor),
        And => ("&", 5, And),
        Equal => ("==", 6, Unequal),
        Unequal => ("!=", 6, Equal),
        Less => ("<", RELATION, AtLeast),
        AtLeast => (">=", RELATION, Less),
        Greater => (">", RELATION, AtMost),
        AtMost => ("<=", RELATION, Greater),
        Compare => ("<=>", RELATION, Compare),
        Left => ("<<", 8, Left),
        Right => (">>", 8, Right),
        Add => ("+", 9, Add),
        Subtract => ("-", 9, Subtract),
        Multiply => ("*", 10, Multiply),
        Divide => ("/", 10, Divide),
        Remainder => ("%", 10, Remainder),
    }
}

/// A piece of a line, and how tightly its outermost operator binds.
#[derive(Default)]
pub struct Text(pub Linked, u8);

impl Text {
    pub fn plain(text: impl Into<String>) -> Self {
        Self(Linked { text: text.into(), names: Vec::new() }, PRIMARY)
    }

    pub fn name(referent: Referent) -> Self {
        Self(Linked { text: String::new(), names: vec![(0, referent)] }, PRIMARY)
    }

    pub fn and(mut self, text: &str) -> Self {
        self.0.text += text;
        self
    }

    /// Adds another, in brackets unless it binds at least so tightly.
    pub fn with(mut self, other: Self, binding: u8) -> Self {
        let (open, close) = if other.1 < binding { ("(", ")") } else { ("", "") };
        self.0.text += open;
        let start = self.0.text.len() as u32;
        self.0.names.extend(other.0.names.iter().map(|it| (start + it.0, it.1)));
        self.and(&other.0.text).and(close)
    }

    pub fn list(self, open: &str, items: impl IntoIterator<Item = Self>, close: &str) -> Self {
        let add = |all: Self, (index, item)| all.and(if index == 0 { "" } else { ", " }).with(item, LOOSEST);
        items.into_iter().enumerate().fold(self.and(open), add).and(close)
    }

    fn binding(self, binding: u8) -> Self {
        Self(self.0, binding)
    }

    fn member(self) -> Self {
        Self::plain("").with(self, PRIMARY).and(".")
    }

    fn prefix(sign: &str, operand: Self) -> Self {
        let binding = if operand.0.text.starts_with(sign) && sign != "(" { PRIMARY } else { UNARY };
        Self::plain(sign).with(operand, binding).binding(UNARY)
    }

    fn infix(left: Self, sign: &str, right: Self, binding: u8) -> Self {
        // Few readers know how the operators on bits bind.
        let clear = |it: &Self, least: u8| {
            if matches!(binding, 3..=5 | 8) && it.1 != binding { UNARY } else { least }
        };
        let (first, second) = (clear(&left, binding), clear(&right, binding + 1));
        Self::plain("").with(left, first).and(" ").and(sign).and(" ").with(right, second).binding(binding)
    }

    fn cast(ty: Self, value: Self) -> Self {
        Self::plain("").list("(", [ty], ")").with(value, UNARY).binding(UNARY)
    }
}

impl Printer<'_> {
    pub fn ty(&self, id: TypeId) -> Text {
        let ty = &self.module[id];
        let short = match self.is_java() {
            true => ty.name.strip_prefix("java.lang.").filter(|it| !it.contains('.')),
            false => crate::dotnet::types::alias(&ty.name),
        };
        match (short, ty.element, ty.class) {
            (Some(short), ..) => Text::plain(short),
            (_, Some(element), _) => self.ty(element).and("[]"),
            (.., Some(class)) => Text::name(Referent::Global(self.module[class].address)),
            _ => Text::plain(&*ty.name),
        }
    }

    pub fn keyword(&self, primitive: Primitive) -> &'static str {
        if self.is_java() {
            crate::descriptors::keyword(primitive)
        } else {
            crate::dotnet::types::keyword(primitive)
        }
    }

    fn constant(&self, constant: Constant, wanted: Kind) -> Text {
        let (module, wanted) = (self.module, self.primitive(wanted));
        let signed = |text: String| {
            if text.starts_with('-') { Text::plain(text).binding(UNARY) } else { Text::plain(text) }
        };
        let call = |name: &str, inner| Text::plain(name).list("(", [inner], ")");
        match (constant, wanted) {
            (Constant::Null, _) => Text::plain("null"),
            (Constant::Int(0), Some(Primitive::Object)) => Text::plain("null"),
            (Constant::Int(flag @ (0 | 1)), Some(Primitive::Bool)) => Text::plain((flag == 1).to_string()),
            (Constant::Int(code @ 0x20..0x7f), Some(Primitive::Char)) if !b"'\\".contains(&(code as u8)) => {
                Text::plain(format!("'{}'", char::from(code as u8)))
            }
            (Constant::Int(bits), Some(Primitive::F32)) if self.is_java() => {
                self.constant(Constant::Float(f32::from_bits(bits as u32)), Kind::Unknown)
            }
            (Constant::Long(bits), Some(Primitive::F64)) if self.is_java() => {
                self.constant(Constant::Double(f64::from_bits(bits as u64)), Kind::Unknown)
            }
            (Constant::Int(value), Some(Primitive::U32)) => Text::plain(number((value as u32).into())),
            (Constant::Int(value), _) => signed(number(value.into())),
            (Constant::Long(value), _) => signed(number(value) + "L"),
            (Constant::Float(value), _) => signed(format!("{value:?}f")),
            (Constant::Double(value), _) => signed(format!("{value:?}")),
            (Constant::Text(text), _) => Text::plain(quoted(&module[text].text)),
            (Constant::Type(ty), _) if self.is_java() => self.ty(ty).and(".class"),
            (Constant::Type(ty), _) => call("typeof", self.ty(ty)),
            (Constant::Method(method), _) => {
                call("methodof", Text::name(Referent::Global(module[method].address)))
            }
            (Constant::Field(field), _) => {
                call("fieldof", Text::name(Referent::Global(module[field].address)))
            }
        }
    }

    pub fn term(&self, term: &Term, wanted: Kind) -> Text {
        match term {
            Term::Variable(variable) => self.variable(*variable),
            Term::Number(value) => self.constant(Constant::Int(*value), Kind::Unknown),
            Term::Node(node) => self.node(node, wanted),
        }
    }

    fn all<'t>(&'t self, terms: &'t [Term], wanted: Kind) -> impl Iterator<Item = Text> + 't {
        terms.iter().map(move |it| self.term(it, wanted))
    }

    fn arguments(&self, callee: Text, terms: &[Term], signature: SignatureId) -> Text {
        let wanted = self.module[signature]
            .parameters
            .iter()
            .map(|it| Kind::Of(*it))
            .chain(std::iter::repeat(Kind::Unknown));
        callee.list("(", terms.iter().zip(wanted).map(|(term, wanted)| self.term(term, wanted)), ")")
    }

    /// What a member is taken from. For a structure that is its address, which need not be said.
    fn receiver(&self, term: &Term) -> Text {
        match term {
            Term::Node(node) if let Some(place) = self.addressed(self.source(node)) => place,
            _ => self.term(term, Kind::Primitive(Primitive::Object)),
        }
    }

    fn addressed(&self, node: &Node) -> Option<Text> {
        match self.code.ops[node.op].action {
            Action::AddressOf(variable) => Some(self.variable(variable)),
            Action::Address(place) => Some(self.place(place, &node.inputs).0),
            _ => None,
        }
    }

    fn place(&self, place: Place, inputs: &[Term]) -> (Text, Kind) {
        let module = self.module;
        match place {
            Place::Static(field) => {
                (Text::name(Referent::Global(module[field].address)), Kind::Of(module[field].ty))
            }
            Place::Field(field) => (
                self.receiver(&inputs[0])
                    .member()
                    .with(Text::name(Referent::Member(module[field].address)), LOOSEST),
                Kind::Of(module[field].ty),
            ),
            Place::Element(primitive) => {
                let text = Text::plain("").with(self.term(&inputs[0], Kind::Unknown), PRIMARY).list(
                    "[",
                    self.all(&inputs[1..2], Kind::Unknown),
                    "]",
                );
                (
                    text,
                    self.element(&inputs[0]).unwrap_or(if self.is_java() {
                        Kind::Primitive(primitive)
                    } else {
                        Kind::Unknown
                    }),
                )
            }
            Place::Pointee(Primitive::Object) => {
                (Text::prefix("*", self.term(&inputs[0], Kind::Unknown)), Kind::Unknown)
            }
            Place::Pointee(primitive) => (
                Text::prefix(
                    "*",
                    Text::cast(
                        Text::plain(self.keyword(primitive)).and("*"),
                        self.term(&inputs[0], Kind::Unknown),
                    ),
                ),
                Kind::Unknown,
            ),
        }
    }

    fn call(&self, id: MethodId, call: Call, inputs: &[Term]) -> Text {
        let (module, method) = (self.module, &self.module[id]);
        let (callee, rest) = match (call, inputs) {
            (Call::Construct, _) => (Text::plain("new ").with(self.ty(method.owner), LOOSEST), inputs),
            (Call::Direct | Call::Virtual, [object, rest @ ..]) => {
                let is_this = self.method.has_this
                    && matches!(object, Term::Variable(it) if Some(it) == self.code.parameters.first());
                let is_inherited =
                    is_this && call == Call::Direct && module.bare(method.owner) != self.method.owner;
                let object = if is_inherited {
                    Text::plain(if self.is_java() { "super" } else { "base" })
                } else {
                    self.receiver(object)
                };
                (object.member().with(Text::name(Referent::Member(method.address)), LOOSEST), rest)
            }
            _ => (Text::name(Referent::Global(method.address)), inputs),
        };
        let callee = if method.generics.is_empty() {
            callee
        } else {
            callee.list("<", method.generics.iter().map(|it| self.ty(*it)), ">")
        };
        self.arguments(callee, rest, method.signature)
    }

    fn dynamic(
        &self,
        (name, signature, constants): &(String, SignatureId, Vec<Constant>),
        inputs: &[Term],
    ) -> Text {
        let bootstrap =
            if let Some(Constant::Method(it)) = constants.first() { &*self.module[*it].name } else { "" };
        let given = constants.iter().map(|it| self.constant(*it, Kind::Unknown));
        match (bootstrap, constants.get(1..)) {
            ("makeConcatWithConstants", Some([Constant::Text(recipe)]))
                if self.module[*recipe].text.matches('\u{1}').count() == inputs.len() =>
            {
                let texts = self.module[*recipe]
                    .text
                    .split('\u{1}')
                    .map(|it| (!it.is_empty()).then(|| Text::plain(quoted(it))));
                let values = inputs
                    .iter()
                    .zip(&self.module[*signature].parameters)
                    .map(|it| Some(self.term(it.0, Kind::Of(*it.1))))
                    .chain([None]);
                Text::plain("concat").list("(", texts.zip(values).flat_map(<[_; 2]>::from).flatten(), ")")
            }
            ("metafactory", Some([Constant::Method(body)])) => {
                let body = Text::name(Referent::Global(self.module[*body].address));
                Text::plain("lambda").list(
                    "(",
                    [body].into_iter().chain(self.all(inputs, Kind::Unknown)),
                    ")",
                )
            }
            _ => self.arguments(
                Text::plain("dynamic").list("(", [Text::plain(quoted(name))].into_iter().chain(given), ")"),
                inputs,
                *signature,
            ),
        }
    }

    /// With one input, that is compared with zero or null.
    fn relation(&self, operator: Operator, mode: Mode, inputs: &[Term], is_negated: bool) -> Text {
        let action = |term: &Term| {
            if let Term::Node(node) = term { Some(&self.code.ops[self.source(node).op].action) } else { None }
        };
        let is_zero =
            |term: &Term| matches!(action(term), Some(Action::Constant(Constant::Int(0) | Constant::Null)));
        let (left, kind) = (&inputs[0], self.kind(&inputs[0]));
        let right = inputs.get(1);
        // No unsigned number is below zero, so compilers test for one that is not zero in this way.
        let operator = if operator == Operator::Greater && mode.is_unsigned && right.is_some_and(is_zero) {
            Operator::Unequal
        } else {
            operator
        };
        let (is_equality, is_with_zero) =
            (matches!(operator, Operator::Equal | Operator::Unequal), right.is_none_or(is_zero));
        if let (Term::Node(node), true) = (left, is_with_zero) {
            let (node, is_false) = (self.source(node), is_negated != (operator == Operator::Equal));
            match self.code.ops[node.op].action {
                Action::Binary(inner, mode) if inner.is_relation() && is_equality => {
                    return self.relation(inner, mode, &node.inputs, is_false);
                }
                Action::Binary(Operator::Compare, inner) => {
                    let holds_for_nan =
                        matches!(operator, Operator::Greater | Operator::AtLeast) == inner.is_unsigned;
                    return self.relation(
                        operator,
                        Mode { is_unsigned: inner.is_float && holds_for_nan && !is_equality, ..inner },
                        &node.inputs,
                        is_negated,
                    );
                }
                _ => {}
            }
        }
        let is_float = mode.is_float
            || inputs
                .iter()
                .any(|it| matches!(self.primitive(self.kind(it)), Some(Primitive::F32 | Primitive::F64)));
        let is_flag = self.primitive(kind) == Some(Primitive::Bool)
            || (right.is_none() && !self.is_java() && self.primitive(kind).is_none());
        if is_equality && is_with_zero && is_flag {
            let value = self.term(left, Kind::Unknown);
            return if is_negated != (operator == Operator::Equal) {
                Text::prefix("!", value)
            } else {
                value
            };
        }
        // Where a value may be no number, the opposite of `a < b` is not `a >= b`.
        let is_ordered = is_float && !is_equality;
        let is_flipped = if is_ordered { mode.is_unsigned } else { is_negated };
        let (sign, binding, _) = spelling(if is_flipped { spelling(operator).2 } else { operator });
        let sign =
            if mode.is_unsigned && !is_float && !is_equality { format!("{sign}u") } else { sign.into() };
        let wanted = |own: &Term, other: Kind| if mode.is_float { self.as_float(own) } else { other };
        let second =
            right.map_or_else(|| self.constant(Constant::Int(0), kind), |it| self.term(it, wanted(it, kind)));
        let text = Text::infix(
            self.term(left, wanted(left, right.map_or(Kind::Unknown, |it| self.kind(it)))),
            &sign,
            second,
            binding,
        );
        if is_ordered && mode.is_unsigned != is_negated { Text::prefix("!", text) } else { text }
    }

    /// Dalvik has only the bits of a floating-point constant.
    fn as_float(&self, term: &Term) -> Kind {
        Kind::Primitive(if self.primitive(self.kind(term)) == Some(Primitive::I32) {
            Primitive::F32
        } else {
            Primitive::F64
        })
    }

    pub fn condition(&self, condition: &Condition) -> Text {
        match condition {
            Condition::All(both) => {
                Text::infix(self.condition(&both[0]), "&&", self.condition(&both[1]).associative(BOTH), BOTH)
            }
            Condition::Any(both) => Text::infix(
                self.condition(&both[0]),
                "||",
                self.condition(&both[1]).associative(EITHER),
                EITHER,
            ),
            Condition::Taken(place) | Condition::NotTaken(place) => {
                let node = &self.statements[*place].node;
                let Action::Branch(operator, mode, _) = self.code.ops[node.op].action else {
                    unreachable!("conditions are made of branches")
                };
                self.relation(operator, mode, &node.inputs, matches!(condition, Condition::NotTaken(_)))
            }
        }
    }

    fn arithmetic(&self, operator: Operator, mode: Mode, inputs: &[Term]) -> Text {
        let [left, right] = [0, 1].map(|it| {
            self.term(&inputs[it], if mode.is_float { self.as_float(&inputs[it]) } else { Kind::Unknown })
        });
        let (sign, binding, _) = spelling(operator);
        let text = match (operator, mode.is_unsigned) {
            (Operator::Compare, _) if mode.is_float => {
                return Text::plain(if mode.is_unsigned { "cmpg" } else { "cmpl" }).list(
                    "(",
                    [left, right],
                    ")",
                );
            }
            (Operator::Compare, _) => return Text::plain("compare").list("(", [left, right], ")"),
            (Operator::Right, true) => Text::infix(left, ">>>", right, binding),
            (_, true) => Text::infix(left, &format!("{sign}u"), right, binding),
            _ => Text::infix(left, sign, right, binding),
        };
        if mode.is_checked { Text::plain("checked").list("(", [text], ")") } else { text }
    }

    fn data(&self, bytes: &[u8], size: usize) -> Text {
        let items =
            bytes.chunks(size).map(|it| Text::plain(format!("{:#x}", program::Endian::Little.number(it))));
        let more =
            (items.len() > MAX_ELEMENTS_SHOWN).then(|| Text::plain(format!("… {} in all", items.len())));
        Text::plain("").list("{ ", items.take(MAX_ELEMENTS_SHOWN).chain(more), " }")
    }

    pub fn node(&self, node: &Node, wanted: Kind) -> Text {
        let (op, inputs) = (&self.code.ops[node.op], &node.inputs[..]);
        self.note_decoded(op);
        self.note_import(op);
        let first = || self.term(&inputs[0], Kind::Unknown);
        let like_call = |name: Text| name.list("(", self.all(inputs, Kind::Unknown), ")");
        let new = |ty: &TypeId| Text::plain("new ").with(self.ty(*ty), LOOSEST);
        match &op.action {
            Action::Copy => self.term(&inputs[0], wanted),
            Action::Constant(constant) if inputs.is_empty() => self.constant(*constant, wanted),
            Action::Constant(constant) => {
                Text::plain("virtual").list("(", [first(), self.constant(*constant, wanted)], ")")
            }
            Action::AddressOf(_) | Action::Address(_) => {
                Text::prefix("&", self.addressed(node).unwrap_or_default())
            }
            Action::Negate => Text::prefix("-", first()),
            Action::Complement => Text::prefix("~", first()),
            Action::Binary(operator, mode) if operator.is_relation() => {
                self.relation(*operator, *mode, inputs, false)
            }
            Action::Binary(operator, mode) => self.arithmetic(*operator, *mode, inputs),
            Action::Convert(Primitive::I32, Mode::PLAIN) if matches!(&inputs[0], Term::Node(it) if self.code.ops[it.op].action == Action::Length) => {
                first()
            }
            Action::Convert(primitive, mode) => {
                let value = self
                    .term(&inputs[0], if mode.is_float { self.as_float(&inputs[0]) } else { Kind::Unknown });
                let value = if mode.is_unsigned { Text::cast(Text::plain("unsigned"), value) } else { value };
                let cast = Text::cast(Text::plain(self.keyword(*primitive)), value);
                if mode.is_checked { Text::plain("checked").list("(", [cast], ")") } else { cast }
            }
            Action::Cast(ty) => Text::cast(self.ty(*ty), first()),
            Action::As(ty) => Text::infix(first(), "as", self.ty(*ty), RELATION),
            Action::Is(ty) => Text::infix(first(), "instanceof", self.ty(*ty), RELATION),
            Action::Call(method, call) => self.call(*method, *call, inputs),
            Action::CallPointer(_) => like_call(Text::plain("calli")),
            Action::Dynamic(site) => self.dynamic(site, inputs),
            Action::New(ty) => Text::plain("allocate").list("(", [self.ty(*ty)], ")"),
            Action::NewArray(ty) => {
                let array =
                    self.all(inputs, Kind::Unknown).fold(new(ty), |all, length| all.list("[", [length], "]"));
                if node.elements.is_empty() {
                    array.binding(UNARY)
                } else {
                    array.list(" { ", self.all(&node.elements, Kind::Of(*ty)), " }")
                }
            }
            Action::ArrayOf(ty) => new(ty).list("[] { ", self.all(inputs, Kind::Of(*ty)), " }"),
            Action::Fill(span, size) => Text::plain("fill").list(
                "(",
                [first(), self.data(self.space.slice(*span), usize::from(*size))],
                ")",
            ),
            Action::Length => first().member().and(if self.is_java() { "length" } else { "Length" }),
            Action::Load(place) => self.place(*place, inputs).0,
            Action::Store(place) => {
                let (text, wanted) = self.place(*place, inputs);
                text.and(" = ").with(self.term(&inputs[inputs.len() - 1], wanted), LOOSEST)
            }
            Action::Caught => Text::plain("caught"),
            Action::Other("box", Some(ty)) => {
                Text::cast(Text::plain("object"), self.term(&inputs[0], Kind::Of(*ty)))
            }
            Action::Other(name, Some(ty)) => like_call(Text::plain(*name).list("<", [self.ty(*ty)], ">")),
            Action::Other(name, None) | Action::Stop(name) => like_call(Text::plain(*name)),
            Action::Return | Action::Throw => {
                let (word, wanted) = match op.action {
                    Action::Return => ("return", Kind::Of(self.module[self.method.signature].result)),
                    _ => ("throw", Kind::Primitive(Primitive::Object)),
                };
                Text::plain(word).list(if inputs.is_empty() { "" } else { " " }, self.all(inputs, wanted), "")
            }
            Action::Branch(.., target) => {
                Text::plain("subroutine").list("(", [self.goto(self.places[*target as usize])], ")")
            }
            Action::Nothing | Action::Shuffle(..) | Action::Jump(_) | Action::Switch(_) => {
                unreachable!("these have lines of their own")
            }
        }
    }
}

impl Text {
    /// Needs no brackets after the same operator.
    fn associative(self, binding: u8) -> Self {
        if self.1 == binding { self.binding(binding + 1) } else { self }
    }
}
