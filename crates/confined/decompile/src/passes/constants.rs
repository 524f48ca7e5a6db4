//! Writes numbers as what they stand for: a name that someone has given, a value of `errno`, or a character.
//!
//! ```text
//! *v1 == 4            *v1 == EINTR
//! case 97:            case 'a':
//! ```

use program::constants::{ERRNO_FUNCTIONS, spell};
use program::plan::{NamedNumbers, Plan};
use program::syntax::{
    Binary, Expression, ExpressionKind, Function, IntegerType, PartMut, StatementKind, Unary,
};
use program::{Address, Constant, Image};

use crate::work::Work;

const CHARACTER_FUNCTIONS: &[&str] = &[
    "getopt",
    "getopt_long",
    "getopt_long_only",
    "getc",
    "fgetc",
    "getchar",
    "getc_unlocked",
    "tolower",
    "toupper",
];

/// What is known of a value.
#[derive(Clone, Copy, PartialEq)]
enum Meaning {
    PointsToErrno,
    Error,
    Character,
    Other,
}

struct Meanings<'m> {
    plan: &'m Plan,
    image: &'m Image,
    /// Of all that each variable is assigned, numbers aside.
    variables: Vec<Option<Meaning>>,
}

impl Meanings<'_> {
    fn of(&self, value: &Expression) -> Option<Meaning> {
        match &value.uncast().kind {
            ExpressionKind::Integer(_) | ExpressionKind::Null => None,
            ExpressionKind::Variable(index) => self.variables[*index as usize],
            ExpressionKind::Assign(None, _, value) => self.of(value),
            ExpressionKind::Unary(Unary::Dereference, pointer) => self
                .of(pointer)
                .map(|it| if it == Meaning::PointsToErrno { Meaning::Error } else { Meaning::Other }),
            ExpressionKind::Call(callee, _) if let ExpressionKind::Global { address, .. } = callee.kind => {
                let slot = self.plan.callee(address).and_then(|it| it.import);
                Some(match slot.and_then(|it| self.image.import_at(it)).map_or("", |it| &it.name) {
                    name if ERRNO_FUNCTIONS.contains(&name) => Meaning::PointsToErrno,
                    name if CHARACTER_FUNCTIONS.contains(&name) => Meaning::Character,
                    _ => Meaning::Other,
                })
            }
            _ => Some(Meaning::Other),
        }
    }

    fn find(&mut self, function: &Function) {
        // The pointer is found first, then what is read through it, and then copies of that.
        for _ in 0..3 {
            function.each_expression(&mut |expression| {
                if let ExpressionKind::Assign(operator, place, value) = &expression.kind
                    && let ExpressionKind::Variable(index) = place.kind
                    && let Some(own) = if operator.is_some() { Some(Meaning::Other) } else { self.of(value) }
                {
                    let known = &mut self.variables[index as usize];
                    *known = Some(if known.is_none_or(|it| it == own) { own } else { Meaning::Other });
                }
            });
        }
    }
}

fn bits(expression: &Expression) -> Option<u64> {
    match expression.kind {
        ExpressionKind::Integer(it) => Some(it.c_value() as u64),
        ExpressionKind::Character { code, .. } => Some(code.into()),
        _ => None,
    }
}

fn name(number: &mut Expression, constants: &[Constant]) {
    let names = bits(number).map_or(Vec::new(), |it| spell(constants, it));
    if !names.is_empty() {
        let (ty, address) = (number.ty, number.address);
        *number = Expression {
            address,
            ..Expression::new(ExpressionKind::Named(names, Box::new(number.take())), ty)
        };
    }
}

/// `sites` are the instructions of its statement.
fn give_names(expression: &mut Expression, sites: &[Address], all: &[NamedNumbers]) {
    let Some(own) = bits(expression) else {
        return expression
            .each_operand_mut(&mut |it| program::nesting::with_stack(|| give_names(it, sites, all)));
    };
    let applies = |it: &&NamedNumbers| {
        it.site.is_none_or(|site| sites.contains(&site))
            && it.number.is_none_or(|number| number == own || number == own & 0xffff_ffff)
    };
    all.iter().filter(applies).for_each(|it| name(expression, &it.constants));
}

pub fn run(Work { function, variables, plan, image, .. }: &mut Work) {
    let variables = variables.iter().map(|it| it.is_parameter.then_some(Meaning::Other)).collect();
    let mut meanings = Meanings { plan, image, variables };
    meanings.find(function);
    let interpret = |value: &Expression, number: &mut Expression| match (meanings.of(value), &number.kind) {
        (Some(Meaning::Error), _) => name(number, &plan.errors),
        (Some(Meaning::Character), ExpressionKind::Integer(it))
            if matches!(it.c_value(), 9 | 10 | 13 | 32..127) && it.c_type() == IntegerType::INT =>
        {
            number.kind = ExpressionKind::Character { code: it.magnitude as u32, is_wide: false };
        }
        _ => {}
    };
    function.each_block_mut(&mut |block| {
        for statement in block {
            let sites = if plan.named.is_empty() { Vec::new() } else { statement.instructions() };
            statement.each_part_mut(&mut |part| {
                let PartMut::Expression(whole) = part else { return };
                give_names(whole, &sites, &plan.named);
                whole.visit_mut(&mut |it| {
                    if let ExpressionKind::Binary(Binary::Equal | Binary::NotEqual, value, number)
                    | ExpressionKind::Assign(None, value, number) = &mut it.kind
                    {
                        interpret(value, number);
                    }
                });
            });
            if let StatementKind::Switch { value, cases } = &mut statement.kind {
                cases.iter_mut().flat_map(|it| &mut it.values).for_each(|it| interpret(value, it));
            }
        }
    });
}
