//! Writes a test of a range as its two comparisons. A compiler makes one of them, by a subtraction that wraps round.
//!
//! ```text
//! (uint32_t)(c - 0x30) < 10            c >= 0x30 && c <= 0x39
//! ```

use program::Type;
use program::ssa::Opcode;
use program::syntax::{Binary, Expression, ExpressionKind, IntegerType};

use super::cascades::{label, unbiased};
use super::comparison::Comparison;
use super::conditions::negated;
use super::effects::Scope;
use super::graph::Graph;

pub fn split(graph: &mut Graph, scope: &Scope) {
    for id in graph.order() {
        let block = &mut graph[id];
        for whole in block.actions.iter_mut().map(|it| &mut it.expression).chain(block.exit.value_mut()) {
            whole.rewrite(&mut |test| two_comparisons(test, scope).into_iter().for_each(|it| *test = it));
        }
    }
}

fn two_comparisons(test: &Expression, scope: &Scope) -> Option<Expression> {
    let comparison = Comparison::of(test, scope)
        .filter(|it| !it.is_signed && matches!(it.operator, Binary::Less | Binary::LessEqual))?;
    let (value, [first, last]) = comparison.range(scope)?;
    let (subject, bias, size) = unbiased(value, scope).filter(|it| it.1 != 0 && it.2 == comparison.size)?;
    // It is read twice.
    let is_plain = scope.variable(subject).is_some()
        && !matches!(scope.ty(subject.ty)?, Type::Pointer(_) | Type::Float(_));
    (is_plain && scope.size(subject) == Some(size.into())).then_some(())?;

    let is_inside = first == 0;
    let inside = if is_inside { [0, last] } else { [0, first - 1] };
    let is_signed = matches!(scope.ty(subject.ty)?, Type::Signed(_) | Type::Char(1));
    let bounds = |is_signed| {
        Some((is_signed, inside.map(|it| IntegerType { size, is_signed }.wrap(it - bias))))
            .filter(|(_, [low, high])| low < high)
    };
    let (is_signed, [low, high]) = bounds(is_signed).or_else(|| bounds(!is_signed))?;
    let compare = |operator, code, bound| {
        let number = label(bound, subject, IntegerType { size, is_signed }, scope);
        Expression {
            kind: ExpressionKind::Binary(operator, Box::new(subject.clone()), Box::new(number)),
            code: Some(code),
            ..*test
        }
    };
    let both = if high == low + 1 {
        let [a, b] = [low, high].map(|it| compare(Binary::Equal, Opcode::IntEqual, it));
        a.binary(Binary::Or, b, test.ty)
    } else {
        let code = if is_signed { Opcode::IntSLessEqual } else { Opcode::IntLessEqual };
        compare(Binary::GreaterEqual, code, low).binary(
            Binary::And,
            compare(Binary::LessEqual, code, high),
            test.ty,
        )
    };
    Some(if is_inside { both } else { negated(both) })
}
