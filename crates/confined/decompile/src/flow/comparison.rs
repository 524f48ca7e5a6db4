//! What a comparison of integers says, however it is written.

use program::ssa::Opcode;
use program::syntax::{Binary, Expression, ExpressionKind, IntegerType};

use super::effects::{Scope, number};

/// Of integers. Its operator is never `>` or `>=`.
pub struct Comparison<'e> {
    pub operator: Binary,
    pub is_signed: bool,
    pub size: u8,
    pub left: &'e Expression,
    pub right: &'e Expression,
}

impl<'e> Comparison<'e> {
    pub fn of(test: &'e Expression, scope: &Scope) -> Option<Self> {
        let ExpressionKind::Binary(operator, left, right) = &test.kind else { return None };
        let is_signed = match test.code? {
            Opcode::IntSLess | Opcode::IntSLessEqual => true,
            Opcode::IntLess | Opcode::IntLessEqual | Opcode::IntEqual | Opcode::IntNotEqual => false,
            _ => return None,
        };
        let (operator, left, right) = match operator {
            Binary::Greater => (Binary::Less, right, left),
            Binary::GreaterEqual => (Binary::LessEqual, right, left),
            _ => (*operator, left, right),
        };
        Some(Self { operator, is_signed, size: scope.size(left).filter(|it| *it <= 8)? as u8, left, right })
    }

    /// If one side is a number: the other side, and the first and last of its values for which the comparison holds. They
    /// are without a sign, and can wrap round.
    pub fn range(&self, scope: &Scope) -> Option<(&'e Expression, [i128; 2])> {
        let ty = IntegerType { size: self.size, is_signed: self.is_signed };
        let value = |it: &Expression| number(scope.bare(it)).map(|it| ty.wrap(it));
        let lowest = if self.is_signed { -1 << (8 * self.size - 1) } else { 0 };
        let (highest, strictness) =
            (lowest + (1 << (8 * self.size)) - 1, i128::from(self.operator == Binary::Less));
        let (subject, range) = match (self.operator, value(self.left), value(self.right)) {
            (Binary::Equal, Some(it), None) => (self.right, [it, it]),
            (Binary::Equal, None, Some(it)) => (self.left, [it, it]),
            (Binary::NotEqual, Some(it), None) => (self.right, [it + 1, it - 1]),
            (Binary::NotEqual, None, Some(it)) => (self.left, [it + 1, it - 1]),
            (_, Some(it), None) if it + strictness <= highest => (self.right, [it + strictness, highest]),
            (_, None, Some(it)) if it - strictness >= lowest => (self.left, [lowest, it - strictness]),
            _ => return None,
        };
        Some((subject, range.map(|it| IntegerType { is_signed: false, ..ty }.wrap(it))))
    }

    /// As [`Self::range`], for what an extension with a sign was made of.
    fn narrow_range(&self, scope: &Scope) -> Option<(&'e Expression, [i128; 2])> {
        let (subject, range) = self.range(scope)?;
        let (ExpressionKind::Cast(_, inner), Some(Opcode::IntSExt), true) =
            (&scope.bare(subject).kind, scope.bare(subject).code, self.is_signed)
        else {
            return Some((subject, range));
        };
        let (wide, size) = (IntegerType { size: self.size, is_signed: true }, scope.size(inner)? as u8);
        let (limit, [first, last]) = (1_i128 << (8 * size - 1), range.map(|it| wide.wrap(it)));
        let range = [first.max(-limit), last.min(limit - 1)];
        (range[0] <= range[1])
            .then(|| (&**inner, range.map(|it| IntegerType { size, is_signed: false }.wrap(it))))
    }
}

pub fn are_one_test(a: &Expression, b: &Expression, scope: &Scope) -> bool {
    let (Some(a), Some(b)) = (Comparison::of(a, scope), Comparison::of(b, scope)) else {
        return scope.are_alike(a, b);
    };
    if let (Some((x, first)), Some((y, second))) = (a.narrow_range(scope), b.narrow_range(scope)) {
        return first == second && scope.size(x) == scope.size(y) && scope.are_alike(x, y);
    }
    let has = |left, right| scope.are_alike(a.left, left) && scope.are_alike(a.right, right);
    (a.operator, a.is_signed, a.size) == (b.operator, b.is_signed, b.size)
        && (has(b.left, b.right)
            || (matches!(a.operator, Binary::Equal | Binary::NotEqual) && has(b.right, b.left)))
}
