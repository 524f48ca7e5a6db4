//! Builds the syntax tree from the bridge's nodes, which come each after its operands.

use program::nesting::MAX_DEPTH;
use program::plan::{Callee, Plan};
use program::ssa::Opcode;
use program::syntax::{
    Binary, Case, Expression, ExpressionKind, Integer, Intrinsic, Label, Statement, StatementKind, TypeId,
    Unary,
};
use program::{Error, ErrorCode, Result, Type};

use crate::ffi::{Idiom, Node, NodeKind};
use crate::host::{Host, Meaning};

/// What a node has become.
enum Item<'n> {
    Expression(Expression),
    Statement(Statement),
    Block(Vec<Statement>),
    Case(Case),
    /// It is read by its parent.
    Detail(&'n Node),
}

struct Operands<'n>(std::vec::IntoIter<Item<'n>>);

impl<'n> Operands<'n> {
    fn expression(&mut self) -> Option<Expression> {
        if let Item::Expression(expression) = self.0.next()? { Some(expression) } else { None }
    }

    fn boxed(&mut self) -> Option<Box<Expression>> {
        self.expression().map(Box::new)
    }

    /// All but the last few.
    fn expressions(&mut self, spared: usize) -> Option<Vec<Expression>> {
        (spared..self.0.len()).map(|_| self.expression()).collect()
    }

    fn block(&mut self) -> Option<Vec<Statement>> {
        if let Item::Block(block) = self.0.next()? { Some(block) } else { None }
    }

    fn detail(&mut self) -> Option<&'n Node> {
        if let Item::Detail(node) = self.0.next()? { Some(node) } else { None }
    }

    fn ty(&mut self) -> Option<TypeId> {
        type_of(self.detail()?)
    }
}

pub struct Reader<'r, 'a> {
    pub host: &'r Host<'a>,
    pub plan: &'r Plan,
    pub types: &'r mut Vec<Type>,
}

impl Reader<'_, '_> {
    pub fn body(&mut self, nodes: &[Node]) -> Result<Vec<Statement>> {
        let failed = |why: String| Error::new(ErrorCode::DecompileFailed, why);
        let mut items = Vec::new();
        let mut depths = Vec::new();
        for node in nodes {
            let first = items.len().saturating_sub(node.operands as usize);
            let depth = depths.drain(first..).max().unwrap_or(0) + usize::from(node.kind != NodeKind::Block);
            if depth >= MAX_DEPTH {
                return Err(failed(format!("its C would be nested more than {MAX_DEPTH} deep")));
            }
            let operands = &mut Operands(items.split_off(first).into_iter());
            let item = self.item(node, operands).filter(|_| operands.0.len() == 0);
            items.push(
                item.ok_or_else(|| failed(format!("the decompiler gave a malformed {:?}", node.kind)))?,
            );
            depths.push(depth);
        }
        Operands(items.into_iter()).block().ok_or_else(|| failed("the decompiler gave no body".into()))
    }

    fn item<'n>(&mut self, node: &'n Node, operands: &mut Operands<'n>) -> Option<Item<'n>> {
        let address = node.has_address.then(|| self.host.inward(node.address));
        let label = Label { address: self.host.inward(node.value), number: node.size };
        let kind = match node.kind {
            NodeKind::Type | NodeKind::Field | NodeKind::Bytes | NodeKind::Intrinsic => {
                return Some(Item::Detail(node));
            }
            NodeKind::Block => {
                let statement =
                    |item| if let Item::Statement(statement) = item { Some(statement) } else { None };
                return operands.0.by_ref().map(statement).collect::<Option<_>>().map(Item::Block);
            }
            NodeKind::Case => {
                return Some(Item::Case(Case { values: operands.expressions(1)?, body: operands.block()? }));
            }
            NodeKind::Expression => StatementKind::Expression(operands.expression()?),
            NodeKind::Return => StatementKind::Return(operands.expression()),
            NodeKind::If => StatementKind::If {
                condition: operands.expression()?,
                then: operands.block()?,
                otherwise: operands.block().unwrap_or_default(),
            },
            NodeKind::While => {
                StatementKind::While { condition: operands.expression()?, body: operands.block()? }
            }
            NodeKind::DoWhile => {
                StatementKind::DoWhile { body: operands.block()?, condition: operands.expression()? }
            }
            NodeKind::For => StatementKind::For {
                start: if node.operands == 4 { operands.boxed() } else { None },
                condition: operands.expression()?,
                step: operands.boxed()?,
                body: operands.block()?,
            },
            NodeKind::Switch => {
                let case = |item| if let Item::Case(case) = item { Some(case) } else { None };
                StatementKind::Switch {
                    value: operands.expression()?,
                    cases: operands.0.by_ref().map(case).collect::<Option<_>>()?,
                }
            }
            NodeKind::Label => StatementKind::Label(label),
            NodeKind::Goto => StatementKind::Goto(label),
            NodeKind::Break => StatementKind::Break,
            NodeKind::Continue => StatementKind::Continue,
            _ => {
                // A cast and a part of a value have their types in a detail.
                let is_typed = |it: &&Node| matches!(it.kind, NodeKind::Type | NodeKind::Bytes);
                let detail = |item: &Item<'n>| if let Item::Detail(node) = item { Some(*node) } else { None };
                let typed = operands.0.as_slice().iter().filter_map(detail).find(is_typed).unwrap_or(node);
                let kind = self.expression(node, operands)?;
                let (ty, code) = (type_of(typed), Opcode::from_number(typed.code));
                return Some(Item::Expression(Expression { kind, ty, address, code }));
            }
        };
        Some(Item::Statement(Statement { kind, address }))
    }

    fn expression(&mut self, node: &Node, operands: &mut Operands) -> Option<ExpressionKind> {
        let Node { value, size, is_negative, is_hex, is_cut, .. } = *node;
        Some(match node.kind {
            NodeKind::Variable => ExpressionKind::Variable(value as u32),
            NodeKind::Global => crate::addresses::place(self.host, self.types, value, type_of(node)),
            NodeKind::Frame => ExpressionKind::Frame(value as i64),
            NodeKind::Register => ExpressionKind::Register(node.text.clone()),
            NodeKind::Integer => ExpressionKind::Integer(Integer {
                magnitude: value,
                is_negative,
                is_hex,
                ..Integer::default()
            }),
            NodeKind::Float => ExpressionKind::Float { value: node.real, size: size as u8 },
            NodeKind::Character => ExpressionKind::Character { code: value as u32, is_wide: size > 1 },
            NodeKind::Text => ExpressionKind::Text {
                text: node.text.clone(),
                is_wide: size > 1,
                is_cut,
                address: (value != 0).then(|| self.host.inward(value)),
            },
            NodeKind::Bool => ExpressionKind::Bool(value != 0),
            NodeKind::Null => ExpressionKind::Null,
            NodeKind::Constant => ExpressionKind::Constant(node.text.clone()),
            NodeKind::Negate => ExpressionKind::Unary(Unary::Negate, operands.boxed()?),
            NodeKind::Complement => ExpressionKind::Unary(Unary::Complement, operands.boxed()?),
            NodeKind::Not => ExpressionKind::Unary(Unary::Not, operands.boxed()?),
            NodeKind::AddressOf => ExpressionKind::Unary(Unary::AddressOf, operands.boxed()?),
            NodeKind::Dereference => ExpressionKind::Unary(Unary::Dereference, operands.boxed()?),
            NodeKind::Assign => ExpressionKind::Assign(None, operands.boxed()?, operands.boxed()?),
            NodeKind::Cast => ExpressionKind::Cast(operands.ty()?, operands.boxed()?),
            NodeKind::Index => ExpressionKind::Index(operands.boxed()?, operands.boxed()?),
            NodeKind::Sequence => ExpressionKind::Sequence(operands.expressions(0)?),
            NodeKind::Member | NodeKind::PointerMember => {
                let (of, part) = (operands.boxed()?, operands.detail()?);
                if part.kind == NodeKind::Bytes {
                    let is_remote = node.kind == NodeKind::PointerMember;
                    let of = if is_remote { Box::new(of.unary(Unary::Dereference, None)) } else { of };
                    ExpressionKind::Bytes { of, offset: part.value as u32, size: part.size }
                } else {
                    ExpressionKind::Member {
                        of,
                        name: part.text.clone(),
                        through_pointer: node.kind == NodeKind::PointerMember,
                    }
                }
            }
            NodeKind::Call => self.call(node, operands)?,
            kind => ExpressionKind::Binary(binary(kind)?, operands.boxed()?, operands.boxed()?),
        })
    }

    fn call(&mut self, node: &Node, operands: &mut Operands) -> Option<ExpressionKind> {
        let callee = match operands.0.next()? {
            Item::Detail(name) => {
                let operands = operands.expressions(0)?;
                if name.text == "EXTRACT" {
                    return idiom(name.size, operands);
                }
                return Some(ExpressionKind::Intrinsic(intrinsic(name, &operands), operands));
            }
            Item::Expression(callee) => callee,
            _ => return None,
        };
        let mut arguments = operands.expressions(0)?;
        let word = Type::Unknown(self.host.memory.image.arch.pointer_size().into());
        for (_, argument) in
            arguments.iter_mut().take(64).enumerate().filter(|(index, _)| node.value >> index & 1 != 0)
        {
            let ty = Some(TypeId::of(&word, self.types));
            *argument = Expression::new(ExpressionKind::Promotion(Box::new(argument.take())), ty);
        }
        let ExpressionKind::Global { address, .. } = callee.kind else {
            return Some(ExpressionKind::Call(Box::new(callee), arguments));
        };
        Some(match self.host.meaning(address.0) {
            Meaning::Trap => ExpressionKind::Intrinsic(Intrinsic::Trap, arguments),
            Meaning::Instruction => {
                let known = self.plan.call_at(self.host.inward(node.address))?.intrinsic.clone()?;
                ExpressionKind::Intrinsic(known, arguments)
            }
            _ => {
                let known = self.plan.callee(address);
                for position in known
                    .filter(|it| it.address != self.plan.entry)
                    .map(Callee::gap_positions)
                    .unwrap_or_default()
                {
                    let zero = Expression::new(
                        ExpressionKind::Integer(Integer::default()),
                        Some(TypeId::of(&word, self.types)),
                    );
                    arguments.insert(position.min(arguments.len()), zero);
                }
                ExpressionKind::Call(Box::new(callee), arguments)
            }
        })
    }
}

fn type_of(node: &Node) -> Option<TypeId> {
    node.ty.try_into().ok().map(TypeId)
}

/// See `cpp/idioms.hh`.
fn idiom(size: u32, mut operands: Vec<Expression>) -> Option<ExpressionKind> {
    let number = |it: &Expression| {
        if let ExpressionKind::Integer(it) = it.uncast().kind { Some(it.magnitude) } else { None }
    };
    let (mut count, kind, bits) = (operands.pop()?, operands.pop()?, 8 * u64::from(size));
    let intrinsic = match (Idiom { repr: number(&kind)? as u8 }) {
        Idiom::TrailingZeros => Intrinsic::TrailingZeros(size),
        Idiom::SwapBytes => Intrinsic::SwapBytes(size),
        Idiom::ReverseBits => Intrinsic::ReverseBits(size),
        _ => {
            let left = number(&count)?;
            let places = Integer { magnitude: left.min(bits - left), ..Integer::default() };
            count.kind = ExpressionKind::Integer(places);
            operands.push(count);
            if places.magnitude == left { Intrinsic::RotateLeft(size) } else { Intrinsic::RotateRight(size) }
        }
    };
    Some(ExpressionKind::Intrinsic(intrinsic, operands))
}

fn intrinsic(node: &Node, operands: &[Expression]) -> Intrinsic {
    let (from, to) = (node.size, node.other_size);
    match Opcode::from_number(node.value as u8) {
        Some(Opcode::Piece) => Intrinsic::Concatenate { high: from, low: to },
        Some(Opcode::SubPiece) => Intrinsic::Truncate { from, to },
        Some(Opcode::IntZExt) => Intrinsic::ZeroExtend { from, to },
        Some(Opcode::IntSExt) => Intrinsic::SignExtend { from, to },
        Some(Opcode::IntCarry) => Intrinsic::Carry(from),
        Some(Opcode::IntSCarry) => Intrinsic::SignedCarry(from),
        Some(Opcode::IntSBorrow) => Intrinsic::SignedBorrow(from),
        Some(Opcode::FloatNan) => Intrinsic::IsNan,
        Some(Opcode::FloatAbs) => Intrinsic::Abs,
        Some(Opcode::FloatSqrt) => Intrinsic::Sqrt,
        Some(Opcode::Ceil) => Intrinsic::Ceil,
        Some(Opcode::Floor) => Intrinsic::Floor,
        Some(Opcode::Round) => Intrinsic::Round,
        Some(Opcode::PopCount) => Intrinsic::PopCount,
        Some(Opcode::LzCount) => Intrinsic::LeadingZeros,
        _ if node.text == "results" => Intrinsic::Words(operands.len() as u32),
        _ if node.text == "caught" => Intrinsic::Caught,
        _ if node.text == "thrown" => Intrinsic::Thrown,
        _ if node.text == "selector" => Intrinsic::Selector,
        _ if node.text == "TRUNC" => Intrinsic::RoundTowardZero,
        _ if node.text == "ROUND_AWAY" => Intrinsic::RoundAway,
        _ if is_other_form(node, operands) => Intrinsic::Other(format!("{}_{}", node.text, operands.len())),
        _ => Intrinsic::Other(node.text.clone()),
    }
}

/// Whether it only has the name of a vector operation whose meaning is known, as MMX's and those on fixed points do.
fn is_other_form(node: &Node, operands: &[Expression]) -> bool {
    let Some(known) = program::syntax::vectors::find(&node.text) else { return false };
    let is_mmx = node.text.starts_with('p') && !node.text.starts_with("pavg") && node.other_size != 16;
    let is_fixed_point = node.text.contains("cvt") && operands.len() > 1 && node.other_size < 8;
    is_mmx
        || is_fixed_point
        || !(known.operands..=known.operands + usize::from(known.lane.is_none())).contains(&operands.len())
}

fn binary(kind: NodeKind) -> Option<Binary> {
    Some(match kind {
        NodeKind::Multiply => Binary::Multiply,
        NodeKind::Divide => Binary::Divide,
        NodeKind::Remainder => Binary::Remainder,
        NodeKind::Add => Binary::Add,
        NodeKind::Subtract => Binary::Subtract,
        NodeKind::ShiftLeft => Binary::ShiftLeft,
        NodeKind::ShiftRight => Binary::ShiftRight,
        NodeKind::Less => Binary::Less,
        NodeKind::LessEqual => Binary::LessEqual,
        NodeKind::Greater => Binary::Greater,
        NodeKind::GreaterEqual => Binary::GreaterEqual,
        NodeKind::Equal => Binary::Equal,
        NodeKind::NotEqual => Binary::NotEqual,
        NodeKind::BitAnd => Binary::BitAnd,
        NodeKind::BitXor => Binary::BitXor,
        NodeKind::BitOr => Binary::BitOr,
        NodeKind::And => Binary::And,
        NodeKind::Or => Binary::Or,
        _ => return None,
    })
}
