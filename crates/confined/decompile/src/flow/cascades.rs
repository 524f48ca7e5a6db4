//! Makes a `switch` of the comparisons with which a compiler finds a case, and takes the bias off a table's index.
//!
//! ```text
//! if (a == 5) goto five;               switch (a) {
//! if (a > 5) { if (a == 9) ... }       case 1: ...
//! else if (a == 1) ...                 case 5: ...
//! ```
//!
//! Each block of the cascade is entered with a known set of values, which its test splits. What is left at the edges says
//! which values go where.

use std::collections::BTreeMap;

use program::Type;
use program::ssa::Opcode;
use program::syntax::{Binary, Expression, ExpressionKind, Integer, IntegerType};

use super::comparison::Comparison;
use super::effects::{Effect, Scope, number};
use super::graph::{BlockId, Exit, Graph};

/// A case with more values than this was a test of a range.
const MAX_VALUES: i128 = 12;
/// A compiler searches by halves, so only a chain of the source's own has more tests in a row.
const MAX_DEPTH: usize = 64;

/// Ranges of values without a sign, each with its first and its last.
type Values = Vec<[i128; 2]>;

#[derive(Default)]
struct Cascade {
    tests: Vec<BlockId>,
    has_order: bool,
    /// How many values its tables have.
    in_tables: i128,
    edges: BTreeMap<BlockId, Values>,
}

fn count(values: &Values) -> i128 {
    values.iter().map(|[first, last]| last - first + 1).sum()
}

/// Those within a range, which can wrap round, and the others.
fn split(values: &Values, [first, last]: [i128; 2]) -> [Values; 2] {
    let within = |ranges: &[[i128; 2]]| {
        let common = values.iter().flat_map(|a| ranges.iter().map(|b| [a[0].max(b[0]), a[1].min(b[1])]));
        Values::from_iter(common.filter(|it| it[0] <= it[1]))
    };
    if first <= last {
        [within(&[[first, last]]), within(&[[0, first - 1], [last + 1, i128::MAX]])]
    } else {
        [within(&[[0, last], [first, i128::MAX]]), within(&[[last + 1, first - 1]])]
    }
}

/// A value as something with a number added to it, and the size at which that wraps.
pub fn unbiased<'e>(value: &'e Expression, scope: &Scope) -> Option<(&'e Expression, i128, u8)> {
    let size = scope.size(value).filter(|it| [1, 2, 4, 8].contains(it))? as u8;
    let value = scope.bare(value);
    let (inner, bias) = match (&value.kind, value.code) {
        (ExpressionKind::Cast(_, inner), Some(Opcode::IntZExt)) => return unbiased(inner, scope),
        (ExpressionKind::Binary(Binary::Add, inner, bias), Some(Opcode::IntAdd))
            if let Some(bias) = number(bias) =>
        {
            (&**inner, bias)
        }
        (ExpressionKind::Binary(Binary::Subtract, inner, bias), Some(Opcode::IntSub))
            if let Some(bias) = number(bias) =>
        {
            (&**inner, -bias)
        }
        _ => (value, 0),
    };
    Some((scope.bare(inner), bias, size))
}

fn is_plain_integer(value: &Expression, scope: &Scope) -> bool {
    scope.ty(value.ty).is_some_and(|it| !matches!(it, Type::Pointer(_) | Type::Float(_) | Type::Enum(..)))
}

/// What an exit tests, its size, and where each range of its values goes. The others go to the last target.
struct Test<'e> {
    subject: &'e Expression,
    size: u8,
    ways: Vec<([i128; 2], BlockId)>,
    otherwise: BlockId,
}

fn test<'e>(exit: &'e Exit, scope: &Scope) -> Option<Test<'e>> {
    let (value, ways, otherwise) = match exit {
        Exit::Branch(condition, [then, otherwise]) => {
            let (value, range) = Comparison::of(condition, scope)?.range(scope)?;
            (value, vec![(range, *then)], *otherwise)
        }
        Exit::Switch(value, cases, default) => {
            let own = IntegerType { size: scope.size(value).filter(|it| *it <= 8)? as u8, is_signed: false };
            let way =
                |(label, to): &(Expression, BlockId)| Some(([own.wrap(number(label.uncast())?); 2], *to));
            (value, cases.iter().map(way).collect::<Option<_>>()?, *default)
        }
        _ => return None,
    };
    let (subject, bias, size) = unbiased(value, scope)?;
    let own = IntegerType { size, is_signed: false };
    // A wider comparison of an extended value can name values that it does not have.
    ways.iter().flat_map(|it| it.0).all(|it| own.wrap(it) == it).then_some(())?;
    let ways = ways.into_iter().map(|(range, to)| (range.map(|it| own.wrap(it - bias)), to)).collect();
    (is_plain_integer(subject, scope) && scope.size(subject) == Some(size.into())).then_some(Test {
        subject,
        size,
        ways,
        otherwise,
    })
}

fn explore(graph: &Graph, root: BlockId, predecessors: &[Vec<BlockId>], scope: &Scope) -> Option<Cascade> {
    let first = test(&graph[root].exit, scope).filter(|it| scope.effect(it.subject) < Effect::Changes)?;
    let is_read_once = scope.has_devices && scope.effect(first.subject) == Effect::Reads;
    let mut cascade = Cascade::default();
    let mut pending = vec![(root, vec![[0, (1 << (8 * first.size)) - 1]], 0)];
    while let Some((id, mut values, depth)) = pending.pop() {
        let is_inside = depth == 0
            || (predecessors[id].len() == 1
                && graph[id].actions.is_empty()
                && depth < MAX_DEPTH
                && id != root
                && !is_read_once);
        let own = is_inside.then(|| test(&graph[id].exit, scope)).flatten();
        let Some(own) = own.filter(|it| it.size == first.size && scope.are_alike(it.subject, first.subject))
        else {
            cascade.edges.entry(id).or_default().extend(values);
            continue;
        };
        cascade.tests.push(id);
        match &graph[id].exit {
            Exit::Branch(condition, _) => {
                cascade.has_order |= !matches!(condition.code, Some(Opcode::IntEqual | Opcode::IntNotEqual))
            }
            _ => cascade.in_tables += own.ways.len() as i128,
        }
        let mut onward = BTreeMap::<BlockId, Values>::new();
        for (range, to) in own.ways {
            let [within, others] = split(&values, range);
            onward.entry(to).or_default().extend(within);
            values = others;
        }
        onward.entry(own.otherwise).or_default().extend(values);
        pending.extend(
            onward.into_iter().filter(|it| !it.1.is_empty()).map(|(to, values)| (to, values, depth + 1)),
        );
    }
    Some(cascade)
}

impl Cascade {
    /// Its default, if the source most likely had a `switch`.
    fn default_target(&self, graph: &Graph, scope: &Scope) -> Option<BlockId> {
        let (&default, _) = self.edges.iter().max_by_key(|it| count(it.1))?;
        let cases = Vec::from_iter(self.edges.iter().filter(|it| *it.0 != default));
        let is_likely = if self.in_tables > 0 {
            true
        } else if scope.is_optimised {
            cases.len() >= if self.has_order { 2 } else { 3 }
        } else {
            // In a chain of `else if`, each test comes after the code of the one before.
            let last_test = self.tests.iter().filter_map(|it| graph[*it].end).max();
            cases.len() >= 2 && cases.iter().all(|it| graph[*it.0].address() > last_test)
        };
        let has_no_range = cases.iter().all(|it| count(it.1) <= MAX_VALUES + self.in_tables);
        (self.tests.len() >= 2 && is_likely && has_no_range).then_some(default)
    }
}

/// A number that the subject is compared with.
pub fn label(value: i128, subject: &Expression, taken_as: IntegerType, scope: &Scope) -> Expression {
    let (ty, value) = (scope.ty(subject.ty), taken_as.wrap(value));
    let kind = match ty {
        Some(Type::Char(1)) if (0..0x80).contains(&value) => {
            ExpressionKind::Character { code: value as u32, is_wide: false }
        }
        _ => ExpressionKind::Integer(Integer { is_hex: value.abs() >= 1000, ..Integer::new(value) }),
    };
    Expression::new(kind, subject.ty)
}

fn switch(test: &Test, mut cases: Vec<(i128, BlockId)>, default: BlockId, scope: &Scope) -> Exit {
    let is_signed = matches!(scope.ty(test.subject.ty), Some(Type::Signed(_) | Type::Char(1)));
    let taken_as = IntegerType { size: test.size, is_signed };
    cases.sort_unstable_by_key(|it| taken_as.wrap(it.0));
    let cases = cases.into_iter().map(|(value, to)| (label(value, test.subject, taken_as, scope), to));
    Exit::Switch(test.subject.clone(), cases.collect(), default)
}

pub fn make_switches(graph: &mut Graph, scope: &Scope) -> bool {
    let (predecessors, mut is_taken) = (graph.predecessors(), vec![false; graph.blocks.len()]);
    for root in graph.order() {
        let cascade = (!is_taken[root]).then(|| explore(graph, root, &predecessors, scope)).flatten();
        let Some((cascade, first)) = cascade.zip(test(&graph[root].exit, scope)) else { continue };
        let Some(default) = cascade.default_target(graph, scope) else { continue };
        let edges = cascade.edges.iter().filter(|it| *it.0 != default);
        let cases =
            edges.flat_map(|(to, values)| values.iter().flat_map(|it| it[0]..=it[1]).map(|it| (it, *to)));
        graph[root].exit = switch(&first, cases.collect(), default, scope);
        cascade.tests.iter().for_each(|it| is_taken[*it] = true);
    }
    is_taken.contains(&true)
}

/// A table's index can be the low bytes of a wider sum: `(c - 0x61) & 0xff`.
fn without_masked_bias(exit: &Exit, scope: &Scope) -> Option<Exit> {
    let Exit::Switch(value, cases, default) = exit else { return None };
    let masked = scope.bare(value);
    let ExpressionKind::Binary(Binary::BitAnd, sum, mask) = &masked.kind else { return None };
    let low = number(mask).filter(|it| [0xff, 0xffff].contains(it))?;
    let (subject, bias, size) = unbiased(sum, scope).filter(|it| it.1 != 0)?;
    (is_plain_integer(subject, scope) && scope.size(subject) == scope.size(masked)).then_some(())?;
    let shifted = |(old, to): &(Expression, BlockId)| {
        Some(((number(old.uncast()).filter(|it| (0..=low).contains(it))? - bias) & low, *to))
    };
    let mut cases: Vec<_> = cases.iter().map(shifted).collect::<Option<_>>()?;
    cases.sort_unstable();
    let kind = ExpressionKind::Binary(Binary::BitAnd, Box::new(subject.clone()), mask.clone());
    let (value, taken_as) = (Expression { kind, ..*masked }, IntegerType { size, is_signed: false });
    let cases = cases.into_iter().map(|(it, to)| (label(it, &value, taken_as, scope), to)).collect();
    Some(Exit::Switch(value, cases, *default))
}

pub fn remove_biases(graph: &mut Graph, scope: &Scope) {
    for id in graph.order() {
        if let Some(unbiased) = without_masked_bias(&graph[id].exit, scope) {
            graph[id].exit = unbiased;
        }
        if let Exit::Switch(value, ..) = &graph[id].exit
            && unbiased(value, scope).is_some_and(|it| it.1 != 0)
            && let Some(own) = test(&graph[id].exit, scope)
        {
            let cases = own.ways.iter().map(|(range, to)| (range[0], *to)).collect();
            graph[id].exit = switch(&own, cases, own.otherwise, scope);
        }
    }
}
