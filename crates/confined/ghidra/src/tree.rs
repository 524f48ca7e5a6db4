//! Builds the syntax tree from the bridge's nodes, which come each after its operands.

use program::nesting::MAX_DEPTH;
use program::ssa::Opcode;
use program::syntax::{
    Binary, Case, Expression, ExpressionKind, Integer, Intrinsic, Label, Statement, StatementKind, TypeId,
    Unary,
};
use program::{Address, Error, ErrorCode, Result};

use crate::ffi::{Node, NodeKind};
use crate::host::Host;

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

pub fn body(host: &Host, nodes: &[Node]) -> Result<Vec<Statement>> {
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
        let item = item(host, node, operands).filter(|_| operands.0.len() == 0);
        items.push(item.ok_or_else(|| failed(format!("the decompiler gave a malformed {:?}", node.kind)))?);
        depths.push(depth);
    }
    Operands(items.into_iter()).block().ok_or_else(|| failed("the decompiler gave no body".into()))
}

fn type_of(node: &Node) -> Option<TypeId> {
    node.ty.try_into().ok().map(TypeId)
}

fn item<'n>(host: &Host, node: &'n Node, operands: &mut Operands<'n>) -> Option<Item<'n>> {
    let address = node.has_address.then_some(Address(node.address));
    let label = match Address(node.value) {
        place if node.is_joined => Label::Joined(place),
        place if node.is_copy => Label::Copy(place),
        place => Label::At(place),
    };
    let kind = match node.kind {
        NodeKind::Type | NodeKind::Field | NodeKind::Bytes | NodeKind::Intrinsic | NodeKind::BitCast => {
            return Some(Item::Detail(node));
        }
        NodeKind::Block => {
            let statement = |item| if let Item::Statement(statement) = item { Some(statement) } else { None };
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
            let kind = expression(host, node, operands)?;
            let ty = if let ExpressionKind::Cast(ty, _) = kind { Some(ty) } else { type_of(node) };
            return Some(Item::Expression(Expression { kind, ty, address }));
        }
    };
    Some(Item::Statement(Statement { kind, address }))
}

fn expression(host: &Host, node: &Node, operands: &mut Operands) -> Option<ExpressionKind> {
    let Node { value, size, is_negative, is_hex, is_unsigned, longs, is_cut, .. } = *node;
    Some(match node.kind {
        NodeKind::Variable => ExpressionKind::Variable(value as u32),
        NodeKind::Global => {
            let (address, offset) = host.inward(value);
            ExpressionKind::Global { address, offset: offset as u32 }
        }
        NodeKind::Frame => ExpressionKind::Frame(value as i64),
        NodeKind::Register => ExpressionKind::Register(node.text.clone()),
        NodeKind::Integer => {
            ExpressionKind::Integer(Integer { magnitude: value, is_negative, is_hex, is_unsigned, longs })
        }
        NodeKind::Float => ExpressionKind::Float { value: node.real, size: size as u8 },
        NodeKind::Character => ExpressionKind::Character { code: value as u32, is_wide: size > 1 },
        NodeKind::Text => ExpressionKind::Text { text: node.text.clone(), is_wide: size > 1, is_cut },
        NodeKind::Bool => ExpressionKind::Bool(value != 0),
        NodeKind::Null => ExpressionKind::Null,
        NodeKind::Constant => ExpressionKind::Constant(node.text.clone()),
        NodeKind::Negate => ExpressionKind::Unary(Unary::Negate, operands.boxed()?),
        NodeKind::Complement => ExpressionKind::Unary(Unary::Complement, operands.boxed()?),
        NodeKind::Not => ExpressionKind::Unary(Unary::Not, operands.boxed()?),
        NodeKind::AddressOf => ExpressionKind::Unary(Unary::AddressOf, operands.boxed()?),
        NodeKind::Dereference => ExpressionKind::Unary(Unary::Dereference, operands.boxed()?),
        NodeKind::Promotion => ExpressionKind::Promotion(operands.boxed()?),
        NodeKind::Assign => ExpressionKind::Assign(None, operands.boxed()?, operands.boxed()?),
        NodeKind::Cast => ExpressionKind::Cast(operands.ty()?, operands.boxed()?),
        NodeKind::Index => ExpressionKind::Index(operands.boxed()?, operands.boxed()?),
        NodeKind::Sequence => ExpressionKind::Sequence(operands.expressions(0)?),
        NodeKind::Member | NodeKind::PointerMember => {
            let (of, part) = (operands.boxed()?, operands.detail()?);
            if part.kind == NodeKind::Bytes {
                ExpressionKind::Bytes { of, offset: part.value as u32, size: part.size }
            } else {
                ExpressionKind::Member {
                    of,
                    name: part.text.clone(),
                    through_pointer: node.kind == NodeKind::PointerMember,
                }
            }
        }
        NodeKind::Call => call(host, operands)?,
        kind if node.assigns => {
            ExpressionKind::Assign(Some(binary(kind)?), operands.boxed()?, operands.boxed()?)
        }
        kind => ExpressionKind::Binary(binary(kind)?, operands.boxed()?, operands.boxed()?),
    })
}

fn call(host: &Host, operands: &mut Operands) -> Option<ExpressionKind> {
    let trap = ExpressionKind::Global { address: host.stand_ins.start, offset: 0 };
    Some(match operands.0.next()? {
        Item::Detail(node) if node.kind == NodeKind::BitCast => {
            ExpressionKind::BitCast(operands.ty()?, operands.boxed()?)
        }
        Item::Detail(node) => ExpressionKind::Intrinsic(intrinsic(node), operands.expressions(0)?),
        Item::Expression(callee) if callee.kind == trap => {
            ExpressionKind::Intrinsic(Intrinsic::Trap, operands.expressions(0)?)
        }
        Item::Expression(callee) => ExpressionKind::Call(Box::new(callee), operands.expressions(0)?),
        _ => return None,
    })
}

fn intrinsic(node: &Node) -> Intrinsic {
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
        _ => Intrinsic::Other(node.text.clone()),
    }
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
