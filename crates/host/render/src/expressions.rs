//! Expressions, and where they get brackets.
//!
//! An operand is bracketed where C needs that, and where readers misjudge C's order: `&&` inside `||`, a comparison
//! inside another, and most operators inside a shift or a bitwise one.

use program::nesting::with_stack;
use program::syntax::{Binary, Expression, ExpressionKind, Intrinsic, Repeated, Unary};
use program::{Referent, Type};

use crate::printer::Printer;
use crate::{Mark, SLOT_PREFIX, Style, compiling, literals};

/// A longer text that is used as a table is shown by its name.
const MAX_INDEXED_TEXT: usize = 40;

/// C's levels, from the loosest.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Precedence {
    Sequence,
    Assignment,
    Conditional,
    Or,
    And,
    BitOr,
    BitXor,
    BitAnd,
    Equality,
    Order,
    Shift,
    Sum,
    Product,
    Prefix,
    Postfix,
}

fn sign_and_precedence(operator: Binary) -> (&'static str, Precedence) {
    match operator {
        Binary::Multiply => ("*", Precedence::Product),
        Binary::Divide => ("/", Precedence::Product),
        Binary::Remainder => ("%", Precedence::Product),
        Binary::Add => ("+", Precedence::Sum),
        Binary::Subtract => ("-", Precedence::Sum),
        Binary::ShiftLeft => ("<<", Precedence::Shift),
        Binary::ShiftRight => (">>", Precedence::Shift),
        Binary::Less => ("<", Precedence::Order),
        Binary::LessEqual => ("<=", Precedence::Order),
        Binary::Greater => (">", Precedence::Order),
        Binary::GreaterEqual => (">=", Precedence::Order),
        Binary::Equal => ("==", Precedence::Equality),
        Binary::NotEqual => ("!=", Precedence::Equality),
        Binary::BitAnd => ("&", Precedence::BitAnd),
        Binary::BitXor => ("^", Precedence::BitXor),
        Binary::BitOr => ("|", Precedence::BitOr),
        Binary::And => ("&&", Precedence::And),
        Binary::Or => ("||", Precedence::Or),
    }
}

/// What is printed in an expression's place.
fn visible(mut expression: &Expression) -> &Expression {
    while let ExpressionKind::Promotion(inner) = &expression.kind {
        expression = inner;
    }
    expression
}

fn starts_with_minus(expression: &Expression) -> bool {
    match visible(expression).kind {
        ExpressionKind::Unary(Unary::Negate, _) => true,
        ExpressionKind::Integer(integer) => integer.is_negative,
        ExpressionKind::Named(_, ref number) => starts_with_minus(number),
        ExpressionKind::Float { value, .. } => value.is_sign_negative(),
        _ => false,
    }
}

fn precedence(expression: &Expression) -> Precedence {
    match visible(expression).kind {
        ExpressionKind::Sequence(_) => Precedence::Sequence,
        ExpressionKind::Assign(..) => Precedence::Assignment,
        ExpressionKind::Conditional(..) => Precedence::Conditional,
        ExpressionKind::Named(ref names, _) if names.len() > 1 => Precedence::BitOr,
        ExpressionKind::Binary(operator, ..) => sign_and_precedence(operator).1,
        ExpressionKind::Unary(..) | ExpressionKind::Cast(..) => Precedence::Prefix,
        _ if starts_with_minus(expression) => Precedence::Prefix,
        _ => Precedence::Postfix,
    }
}

/// The loosest that an operand with another operator may be, without brackets.
fn loosest_operand(outer: Precedence) -> Precedence {
    match outer {
        Precedence::Or | Precedence::And => Precedence::Equality,
        Precedence::Equality | Precedence::Order => Precedence::Shift,
        Precedence::Sum => Precedence::Product,
        _ => Precedence::Prefix,
    }
}

pub(crate) fn intrinsic_name(intrinsic: &Intrinsic) -> String {
    match intrinsic {
        Intrinsic::Concatenate { high, low } => format!("CONCAT{high}{low}"),
        Intrinsic::Truncate { from, to } => format!("SUB{from}{to}"),
        Intrinsic::ZeroExtend { from, to } => format!("ZEXT{from}{to}"),
        Intrinsic::SignExtend { from, to } => format!("SEXT{from}{to}"),
        Intrinsic::Carry(size) => format!("CARRY{size}"),
        Intrinsic::SignedCarry(size) => format!("SCARRY{size}"),
        Intrinsic::SignedBorrow(size) => format!("SBORROW{size}"),
        Intrinsic::IsNan => "IS_NAN".into(),
        Intrinsic::Abs => "ABS".into(),
        Intrinsic::Sqrt => "SQRT".into(),
        Intrinsic::Ceil => "CEIL".into(),
        Intrinsic::Floor => "FLOOR".into(),
        Intrinsic::Round => "ROUND".into(),
        Intrinsic::RoundAway => "ROUND_AWAY".into(),
        Intrinsic::RoundTowardZero => "TRUNC".into(),
        Intrinsic::PopCount => "POPCOUNT".into(),
        Intrinsic::LeadingZeros => "LZCOUNT".into(),
        Intrinsic::TrailingZeros(size) => format!("TZCOUNT{}", 8 * size),
        Intrinsic::SwapBytes(size) => format!("BSWAP{}", 8 * size),
        Intrinsic::ReverseBits(size) => format!("BITREVERSE{}", 8 * size),
        Intrinsic::RotateLeft(size) => format!("ROTL{}", 8 * size),
        Intrinsic::RotateRight(size) => format!("ROTR{}", 8 * size),
        Intrinsic::Trap => "__builtin_trap".into(),
        Intrinsic::SystemCall(Some((name, _))) => format!("sys_{name}"),
        Intrinsic::SystemCall(None) => "system_call".into(),
        Intrinsic::Repeated(Repeated::Memcpy) => "inline_memcpy".into(),
        Intrinsic::Repeated(Repeated::Memset) => "inline_memset".into(),
        Intrinsic::Repeated(Repeated::Fill(size)) => format!("inline_fill{}", 8 * u32::from(*size)),
        Intrinsic::Repeated(Repeated::Strlen) => "inline_strlen".into(),
        Intrinsic::Repeated(Repeated::Memcmp) => "inline_memcmp".into(),
        Intrinsic::Caught => "CAUGHT".into(),
        Intrinsic::Thrown => "THROWN".into(),
        Intrinsic::Selector => "SELECTOR".into(),
        Intrinsic::ThreadPointer => "thread_pointer".into(),
        Intrinsic::UnnamedOnStack => "va_stack".into(),
        Intrinsic::UnnamedInRegisters => "va_registers".into(),
        Intrinsic::VaStart => "va_start".into(),
        Intrinsic::Words(count) => format!("words{count}"),
        Intrinsic::Other(name) => name.clone(),
    }
}

pub(crate) fn frame_name(offset: i64) -> String {
    format!("{}frame_{:x}", if offset < 0 { "" } else { "caller_" }, offset.unsigned_abs())
}

impl Printer<'_> {
    /// One that needs no brackets, whatever it is.
    pub fn whole_expression(&mut self, expression: &Expression) {
        self.anchor(expression.address);
        with_stack(|| self.expression(expression));
    }

    /// One whose value is not used, so that `x += 1` can be `x++`.
    pub fn effect(&mut self, expression: &Expression) {
        match &expression.kind {
            ExpressionKind::Assign(Some(operator @ (Binary::Add | Binary::Subtract)), place, step)
                if matches!(step.kind, ExpressionKind::Integer(it) if it.c_value() == 1)
                    && precedence(place) == Precedence::Postfix =>
            {
                self.anchor(expression.address);
                self.operand(place, Precedence::Postfix);
                self.text(if *operator == Binary::Add { "++" } else { "--" });
                self.anchor(step.address);
            }
            _ => self.whole_expression(expression),
        }
    }

    fn operand(&mut self, operand: &Expression, loosest: Precedence) {
        let is_bracketed = precedence(operand) < loosest;
        if is_bracketed {
            self.text("(");
        }
        self.whole_expression(operand);
        if is_bracketed {
            self.text(")");
        }
    }

    fn list(&mut self, items: &[Expression]) {
        for (position, item) in items.iter().enumerate() {
            if position > 0 {
                self.text(", ");
            }
            self.item(item);
        }
    }

    /// One that stands between commas.
    pub fn item(&mut self, item: &Expression) {
        self.operand(item, Precedence::Assignment);
    }

    fn arguments(&mut self, arguments: &[Expression]) {
        self.text("(");
        self.list(arguments);
        self.text(")");
    }

    fn expression(&mut self, expression: &Expression) {
        if self.composites.is_some() && self.composite_part(expression).is_some() {
            return;
        }
        match &expression.kind {
            ExpressionKind::Variable(index) => self.variable(*index),
            ExpressionKind::Slot(address) => {
                self.text(SLOT_PREFIX);
                self.name(Referent::Global(*address));
            }
            ExpressionKind::Global { address, offset } => {
                self.name(Referent::Global(*address));
                if *offset != 0 {
                    self.text(&format!("_{offset:#x}"));
                }
            }
            ExpressionKind::Frame(offset) => self.text(&frame_name(*offset)),
            ExpressionKind::Register(name)
            | ExpressionKind::Constant(name)
            | ExpressionKind::ThreadLocal { name, .. } => self.word(name),
            ExpressionKind::Integer(integer) => self.text(&literals::integer(*integer)),
            ExpressionKind::Float { value, size } => {
                // For 32-bit x86, a compiler reads the digits in x87's precision.
                let is_inexact =
                    *size <= 8 && value.is_finite() && ((value * 64.0).fract() != 0.0 || value.abs() > 1e5);
                if self.style == Style::Compiling && self.function.word == 4 && is_inexact {
                    self.text(if *size == 4 { "(float)" } else { "(double)" });
                }
                self.text(&literals::float(*value, *size));
            }
            ExpressionKind::Character { code, is_wide } => self.text(&literals::character(*code, *is_wide)),
            ExpressionKind::Text { text, is_wide, is_cut, address } => {
                self.marked_text(address.map(Mark::Place), &literals::text(text, *is_wide, *is_cut))
            }
            ExpressionKind::Bool(value) => self.text(if *value { "true" } else { "false" }),
            ExpressionKind::Null => self.text("NULL"),
            ExpressionKind::Unary(operator, operand) => self.unary(*operator, operand),
            ExpressionKind::Binary(operator, left, right) => self.binary(expression, *operator, left, right),
            ExpressionKind::Conditional(condition, then, otherwise) => {
                for (operand, sign) in [(condition, " ? "), (then, " : "), (otherwise, "")] {
                    self.operand(operand, Precedence::Or);
                    self.text(sign);
                }
            }
            ExpressionKind::Assign(operator, place, value) => {
                self.operand(place, Precedence::Prefix);
                self.text(" ");
                self.text(operator.map_or("", |it| sign_and_precedence(it).0));
                self.text("= ");
                self.operand(value, Precedence::Assignment);
            }
            ExpressionKind::Cast(ty, value) => {
                self.text("(");
                self.type_name(*ty);
                self.text(")");
                self.operand(value, Precedence::Prefix);
            }
            ExpressionKind::Named(names, _) if self.style == Style::Reading => self.text(&names.join(" | ")),
            ExpressionKind::Promotion(value) | ExpressionKind::Named(_, value) => {
                self.whole_expression(value)
            }
            ExpressionKind::BitCast(ty, value) => {
                self.text("bit_cast(");
                self.type_name(*ty);
                self.text(", ");
                self.operand(value, Precedence::Assignment);
                self.text(")");
            }
            ExpressionKind::Member { of, name, through_pointer } => {
                self.operand(of, Precedence::Postfix);
                self.text(if *through_pointer { "->" } else { "." });
                self.marked_word(of.ty.map(Mark::Member), name);
            }
            ExpressionKind::Bytes { of, offset, size } if self.style == Style::Compiling => {
                let (before, after) = compiling::part(*offset, *size);
                self.text(before);
                self.operand(of, Precedence::Assignment);
                self.text(&after);
            }
            ExpressionKind::Bytes { of, offset, size } => {
                self.operand(of, Precedence::Postfix);
                self.text(&format!("._{offset}_{size}_"));
            }
            ExpressionKind::Index(array, index) => self.index(array, index),
            ExpressionKind::Call(callee, arguments)
                if let Some(position) = self.result_address(expression) =>
            {
                self.text("RETURNING_STRUCTURE(");
                self.operand(callee, Precedence::Postfix);
                self.text("(");
                for (index, argument) in (0..).zip(arguments) {
                    self.text(if index > 0 { ", " } else { "" });
                    self.text(if index == position { "RESULT_ADDRESS " } else { "" });
                    self.operand(argument, Precedence::Assignment);
                }
                self.text("))");
            }
            ExpressionKind::Intrinsic(Intrinsic::Words(_), words) if let Some(ty) = expression.ty => {
                self.text("(");
                self.type_name(ty);
                self.text("){");
                self.list(words);
                self.text("}");
            }
            ExpressionKind::Call(callee, arguments) => {
                self.operand(callee, Precedence::Postfix);
                match self.composites {
                    Some(all) => self.composite_arguments(all, expression, arguments),
                    None => self.arguments(arguments),
                }
            }
            ExpressionKind::Intrinsic(intrinsic, arguments) => {
                self.word(&intrinsic_name(intrinsic));
                self.arguments(arguments);
            }
            ExpressionKind::Sequence(parts) => self.list(parts),
        }
    }

    /// Which of a call's arguments a compiler must be told to pass as the address of its result.
    fn result_address(&self, call: &Expression) -> Option<u32> {
        let all = &self.function.result_addresses;
        let found = all.binary_search_by_key(&call.address?, |it| it.0).ok()?;
        (self.style == Style::Compiling).then_some(all[found].1)
    }

    fn unary(&mut self, operator: Unary, operand: &Expression) {
        self.text(match operator {
            Unary::Negate => "-",
            Unary::Complement => "~",
            Unary::Not => "!",
            Unary::AddressOf => "&",
            Unary::Dereference => "*",
        });
        // Two signs in a row would be a decrement.
        let would_fuse = operator == Unary::Negate && starts_with_minus(operand);
        self.operand(operand, if would_fuse { Precedence::Postfix } else { Precedence::Prefix });
    }

    fn binary(&mut self, whole: &Expression, operator: Binary, left: &Expression, right: &Expression) {
        use Binary::{Add, And, BitAnd, BitOr, BitXor, Multiply, Or, Subtract};
        let (sign, level) = sign_and_precedence(operator);
        let has = |operand: &Expression, wanted| matches!(operand.kind, ExpressionKind::Binary(own, ..) if own == wanted);
        let is_associative = matches!(operator, Add | Multiply | BitAnd | BitOr | BitXor | And | Or);
        // Floats round, so `a + (b + c)` is not `a + b + c`.
        let is_float = whole.ty.is_some_and(|it| matches!(self.function.ty(it).plain(), Type::Float(_)));

        let continues_left = (is_associative && has(left, operator))
            || (matches!(operator, Add | Subtract) && (has(left, Add) || has(left, Subtract)));
        self.operand(left, if continues_left { level } else { loosest_operand(level) });
        self.text(" ");
        self.text(sign);
        self.text(" ");
        // Nor is it if `b + c` wraps in a narrower type.
        let is_same_type = [left.ty, right.ty] == [whole.ty; 2] || matches!(operator, And | Or);
        let continues_right = is_associative && !is_float && is_same_type && has(right, operator);
        self.operand(right, if continues_right { level } else { loosest_operand(level) });
    }

    fn index(&mut self, array: &Expression, index: &Expression) {
        match &array.kind {
            ExpressionKind::Text { text, address: Some(address), .. } if text.len() > MAX_INDEXED_TEXT => {
                self.name(Referent::Global(*address))
            }
            _ => self.operand(array, Precedence::Postfix),
        }
        self.text("[");
        self.whole_expression(index);
        self.text("]");
    }
}
