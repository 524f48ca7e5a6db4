//! Writes numbers as what they stand for: a name that someone has given, a value of `errno`, a character, or a
//! negative number.
//!
//! ```text
//! *v1 == 4            *v1 == EINTR
//! case 97:            case 'a':
//! fd == 0xffffffff    fd == -1
//! ```

use program::constants::{ERRNO_FUNCTIONS, spell};
use program::plan::{NamedNumbers, Plan};
use program::syntax::{
    Binary, Expression, ExpressionKind, Function, Integer, IntegerType, PartMut, StatementKind, Unary,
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

/// Those that take a character, with its position.
const CHARACTER_PARAMETERS: &[(usize, &[&str])] = &[
    (0, &["putchar", "putchar_unlocked", "putc", "putc_unlocked", "fputc", "fputc_unlocked", "ungetc"]),
    (
        1,
        &[
            "strchr",
            "strrchr",
            "strchrnul",
            "index",
            "rindex",
            "memchr",
            "memrchr",
            "rawmemchr",
            "__overflow",
        ],
    ),
];

/// What is known of a value.
#[derive(Clone, Copy, PartialEq)]
enum Meaning {
    PointsToErrno,
    Error,
    Character,
    /// An element of an array of bytes, or a value's low byte. It may be text.
    Byte,
    Other,
}

struct Meanings<'m> {
    plan: &'m Plan,
    image: &'m Image,
    /// By the function's types.
    integers: Vec<Option<IntegerType>>,
    /// Of all that each variable is assigned, numbers aside.
    variables: Vec<Option<Meaning>>,
}

impl Meanings<'_> {
    fn integer(&self, value: &Expression) -> Option<IntegerType> {
        *self.integers.get(value.ty?.0 as usize)?
    }

    /// Empty unless it is an import.
    fn name_of(&self, callee: &Expression) -> &str {
        let ExpressionKind::Global { address, .. } = callee.kind else { return "" };
        let slot = self.plan.callee(address).and_then(|it| it.import);
        slot.and_then(|it| self.image.import_at(it)).map_or("", |it| &it.name)
    }

    fn of(&self, value: &Expression) -> Option<Meaning> {
        let value = value.uncast();
        match &value.kind {
            ExpressionKind::Integer(_) | ExpressionKind::Null => None,
            ExpressionKind::Variable(index) => self.variables[*index as usize],
            ExpressionKind::Assign(None, _, value) => self.of(value),
            ExpressionKind::Binary(Binary::BitAnd, _, mask) if bits(mask) == Some(0xff) => {
                Some(Meaning::Byte)
            }
            ExpressionKind::Unary(Unary::Dereference, _) | ExpressionKind::Index(..)
                if self.integer(value).is_some_and(|it| it.size == 1) =>
            {
                Some(Meaning::Byte)
            }
            ExpressionKind::Unary(Unary::Dereference, pointer) => self
                .of(pointer)
                .map(|it| if it == Meaning::PointsToErrno { Meaning::Error } else { Meaning::Other }),
            ExpressionKind::Call(callee, _) => Some(match self.name_of(callee) {
                name if ERRNO_FUNCTIONS.contains(&name) => Meaning::PointsToErrno,
                name if CHARACTER_FUNCTIONS.contains(&name) => Meaning::Character,
                _ => Meaning::Other,
            }),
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

fn is_text(number: u64) -> bool {
    matches!(number, 9 | 10 | 13 | 32..127)
}

fn as_character(number: &mut Expression) {
    if let ExpressionKind::Integer(it) = number.kind
        && is_text(it.c_value() as u64)
        && it.c_type() == IntegerType::INT
    {
        number.kind = ExpressionKind::Character { code: it.magnitude as u32, is_wide: false };
    }
}

/// C converts the one to the other in a test for equality and in an assignment, which is where this is done.
fn as_negative(number: &mut Expression, own: IntegerType) {
    if let ExpressionKind::Integer(it) = &mut number.kind
        && it.c_type() == (IntegerType { is_signed: false, ..own })
        && let negative @ -0xfff..0 = own.wrap(it.c_value())
    {
        *it = Integer { is_hex: false, ..Integer::new(negative) };
    }
}

impl Meanings<'_> {
    /// `number` is compared with `value`, or assigned to it.
    fn interpret(&self, value: &Expression, number: &mut Expression) {
        self.integer(value).into_iter().for_each(|own| as_negative(number, own));
        match self.of(value) {
            Some(Meaning::Error) => name(number, &self.plan.errors),
            Some(Meaning::Character) => as_character(number),
            _ => {}
        }
    }

    fn interpret_operands(&self, expression: &mut Expression) {
        match &mut expression.kind {
            ExpressionKind::Binary(Binary::Equal | Binary::NotEqual, value, number)
            | ExpressionKind::Assign(None, value, number) => self.interpret(value, number),
            // The core takes a factor of a character for one too.
            ExpressionKind::Binary(Binary::Multiply | Binary::Divide | Binary::Remainder, _, factor)
                if let ExpressionKind::Character { code: code @ ..128, .. } = factor.kind =>
            {
                factor.kind = ExpressionKind::Integer(Integer::new(code.into()));
            }
            ExpressionKind::Call(callee, arguments) => {
                let taken = CHARACTER_PARAMETERS.iter().find(|it| it.1.contains(&self.name_of(callee)));
                taken.and_then(|it| arguments.get_mut(it.0)).into_iter().for_each(as_character);
            }
            _ => {}
        }
    }

    /// The codes of an interpreter or a protocol are bytes too, but some of those are small.
    fn interpret_labels(&self, value: &Expression, labels: Vec<&mut Expression>) {
        let is_byte = self.integer(value).is_some_and(|it| it.size == 1);
        let all =
            Vec::from_iter(labels.iter().filter_map(|it| bits(it)).filter(|it| ![0, u64::MAX].contains(it)));
        // No other set of codes consists of these.
        let are_signs =
            all.iter().all(|it| b"\t\n\r \"#'(),/;<=>[\\]{}".iter().any(|sign| u64::from(*sign) == *it));
        let are_text = all.len() > 2 && are_signs
            || (is_byte || self.of(value) == Some(Meaning::Byte))
                && labels.len() > 2
                && labels.iter().all(|it| bits(it).is_some_and(|it| it == 0 || is_text(it)));
        for label in labels {
            if are_text { as_character(label) } else { self.interpret(value, label) }
        }
    }
}

pub fn run(work: &mut Work) {
    let integers = work.function.types.iter().map(|it| work.typing().integer(it)).collect();
    let Work { function, variables, plan, image, .. } = work;
    let variables = variables.iter().map(|it| it.is_parameter.then_some(Meaning::Other)).collect();
    let mut meanings = Meanings { plan, image, integers, variables };
    meanings.find(function);
    function.each_block_mut(&mut |block| {
        for statement in block {
            let sites = if plan.named.is_empty() { Vec::new() } else { statement.instructions() };
            statement.each_part_mut(&mut |part| {
                let PartMut::Expression(whole) = part else { return };
                give_names(whole, &sites, &plan.named);
                whole.visit_mut(&mut |it| meanings.interpret_operands(it));
            });
            if let StatementKind::Switch { value, cases } = &mut statement.kind {
                meanings.interpret_labels(value, cases.iter_mut().flat_map(|it| &mut it.values).collect());
            }
        }
    });
}

#[cfg(test)]
mod tests {
    use expect_test::expect;

    use crate::testing::check_pass;

    #[test]
    fn a_signed_value_is_compared_with_a_negative_number() {
        // xor edx, esi; mov [rdi], edx; cmp edx, -1; je 1f; sar edx, 2; mov [rdi + 8], edx; 1: xor eax, eax; ret
        check_pass(
            super::run,
            "31f2 8917 83faff 7406 c1fa02 895708 31c0 c3",
            expect![[r#"
            uint32_t f(uint32_t *a1, uint32_t a2, int32_t a3)
            {
              a3 ^= a2;
              *a1 = a3;
              if (a3 != 0xffffffff) {
                a1[2] = a3 >> 2;
              }
              return 0;
            }
            =>
            uint32_t f(uint32_t *a1, uint32_t a2, int32_t a3)
            {
              a3 ^= a2;
              *a1 = a3;
              if (a3 != -1) {
                a1[2] = a3 >> 2;
              }
              return 0;
            }
        "#]],
        );
    }
}
