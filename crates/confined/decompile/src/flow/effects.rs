//! What an expression can read and change, which says where it may be moved to.

use program::Type;
use program::nesting::with_stack;
use program::ssa::Opcode;
use program::syntax::{Binary, Expression, ExpressionKind, Intrinsic, TypeId, Unary};

use crate::work::Work;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Effect {
    /// It reads only private variables, and cannot fault.
    None,
    Reads,
    Changes,
}

/// What is known of a function's variables and types.
#[derive(Clone, Default)]
pub struct Scope {
    pub variables: Vec<Local>,
    pub types: Vec<Type>,
    /// Of each type.
    pub sizes: Vec<u32>,
    pub is_optimised: bool,
    /// Memory may be a device's, so even two reads keep their order.
    pub has_devices: bool,
    /// One for each `try`.
    pub guards: Vec<super::exceptions::Guard>,
}

#[derive(Clone, Copy, Default)]
pub struct Local {
    pub ty: TypeId,
    /// It is only ever read and assigned as a whole and by its name, so no call or store can touch it.
    pub is_private: bool,
    /// It is private, and there is no sign that the source had it. So it may go.
    pub is_temporary: bool,
    /// It is a part of a larger object on the stack.
    pub is_member: bool,
}

impl Scope {
    pub fn of(work: &mut Work) -> Self {
        let mut is_shared = Vec::from_iter(work.uses().iter().map(|it| it.escapes > 0));
        let on_stack = |index: usize| work.variables[index].id.stack_offset().is_some();
        let is_stack_reached =
            work.function.frame.is_some() || (0..is_shared.len()).any(|it| is_shared[it] && on_stack(it));
        let is_in_homes = |index: usize| {
            work.variables[index].id.stack_offset().is_some_and(|it| work.plan.frame.homes.contains(&it))
        };
        let are_homes_reached = (0..is_shared.len()).any(|it| is_shared[it] && is_in_homes(it));
        work.function.each_expression(&mut |expression| {
            if let ExpressionKind::Bytes { of, .. }
            | ExpressionKind::Member { of, through_pointer: false, .. } = &expression.kind
                && let ExpressionKind::Variable(index) = of.uncast().kind
            {
                is_shared[index as usize] = true;
            }
        });
        let (typing, is_optimised) = (work.typing(), !work.plan.frame.is_unoptimised);
        let mut variables = Vec::new();
        for (index, variable) in work.variables.iter().enumerate() {
            let offset = variable.id.stack_offset();
            let is_scalar = !matches!(variable.ty.plain(), Type::Array(..) | Type::Record(_));
            // A store to the caller's frame outlasts the function.
            let is_own = variable.is_parameter || work.frame_offset(index).is_some();
            let is_home = offset.is_some_and(|it| work.plan.frame.homes.contains(&it)) && !are_homes_reached;
            let is_private = is_scalar
                && !is_shared[index]
                && (offset.is_none() || is_home || (is_own && !is_stack_reached));
            let is_temporary = is_private && !work.is_stated(index) && (is_optimised || offset.is_none());
            variables.push(Local {
                ty: TypeId::of(&variable.ty, &mut work.function.types),
                is_private,
                is_temporary,
                is_member: work
                    .function
                    .objects
                    .iter()
                    .flat_map(|it| &it.members)
                    .any(|it| it.variable == index as u32),
            });
        }
        let types = work.function.types.clone();
        let sizes = types.iter().map(|it| typing.value_size(it)).collect();
        Self { variables, types, sizes, is_optimised, has_devices: work.has_devices(), guards: Vec::new() }
    }

    pub fn ty(&self, id: Option<TypeId>) -> Option<&Type> {
        self.types.get(id?.0 as usize).map(Type::plain)
    }

    pub fn size(&self, expression: &Expression) -> Option<u32> {
        self.sizes.get(expression.ty?.0 as usize).copied()
    }

    pub fn effect(&self, expression: &Expression) -> Effect {
        let own = match &expression.kind {
            ExpressionKind::Variable(index) if self.variables[*index as usize].is_private => Effect::None,
            ExpressionKind::Global { .. } if self.ty(expression.ty).is_some_and(Type::is_function) => {
                Effect::None
            }
            ExpressionKind::Unary(Unary::AddressOf, place) => return self.effect_of_finding(place),
            ExpressionKind::Call(..) | ExpressionKind::Assign(..) => return Effect::Changes,
            ExpressionKind::Intrinsic(intrinsic, _) if !is_arithmetic(intrinsic) => return Effect::Changes,
            ExpressionKind::Binary(Binary::Divide | Binary::Remainder, _, divisor)
                if number(divisor).is_none_or(|it| it < 1) =>
            {
                Effect::Reads
            }
            _ if is_place(expression) => Effect::Reads,
            _ => Effect::None,
        };
        own.max(self.effect_of_operands(expression))
    }

    fn effect_of_operands(&self, expression: &Expression) -> Effect {
        let mut effect = Effect::None;
        expression.each_operand(&mut |it| effect = effect.max(with_stack(|| self.effect(it))));
        effect
    }

    /// Only the outermost of places within each other, since `p->items` is no more than an address in `p->items[i]`.
    pub fn each_read(&self, expression: &Expression, each: &mut dyn FnMut(&Expression)) {
        match self.effect(expression) {
            Effect::None => {}
            Effect::Reads if is_place(expression) => each(expression),
            _ => expression.each_operand(&mut |it| with_stack(|| self.each_read(it, each))),
        }
    }

    /// Optimised code reads a place again only if that may have changed by itself, so the two reads keep their order.
    pub fn read_one_place(&self, first: &Expression, second: &Expression) -> bool {
        let mut do_so = false;
        if self.is_optimised {
            self.each_read(first, &mut |own| {
                self.each_read(second, &mut |it| do_so |= self.are_alike(own, it))
            });
        }
        do_so
    }

    /// That of working out where a place is, without reading it.
    fn effect_of_finding(&self, place: &Expression) -> Effect {
        match &place.kind {
            ExpressionKind::Bytes { of, .. } | ExpressionKind::Member { of, through_pointer: false, .. } => {
                self.effect_of_finding(of)
            }
            _ => self.effect_of_operands(place),
        }
    }

    /// Whether something with this effect, done just before `user`, can instead be done where that reads `variable`.
    /// C leaves the order of operands open, so all the others must be indifferent to it.
    pub fn can_move_into(&self, user: &Expression, variable: usize, effect: Effect) -> bool {
        let tolerated =
            if effect == Effect::Reads && !self.has_devices { Effect::Reads } else { Effect::None };
        let is_indifferent = |other: Effect| effect == Effect::None || other <= tolerated;
        let has_it = |operand: &Expression| occurrences(operand, variable) > 0;
        let goes_into = |operand: &Expression| with_stack(|| self.can_move_into(operand, variable, effect));
        match &user.kind {
            ExpressionKind::Variable(_) => true,
            ExpressionKind::Binary(Binary::And | Binary::Or, first, _)
            | ExpressionKind::Conditional(first, ..) => has_it(first) && goes_into(first),
            ExpressionKind::Sequence(_) => false,
            ExpressionKind::Assign(_, place, value) if has_it(value) => {
                is_indifferent(self.effect_of_finding(place)) && goes_into(value)
            }
            ExpressionKind::Assign(_, place, _) if matches!(place.kind, ExpressionKind::Variable(_)) => false,
            // These stand for a macro or a statement, which may use an operand twice or by its name.
            ExpressionKind::Intrinsic(intrinsic, _) if !is_like_call(intrinsic) => false,
            _ => {
                let (mut is_possible, mut is_callee) = (true, matches!(user.kind, ExpressionKind::Call(..)));
                user.each_operand(&mut |operand| {
                    let is_named_callee = std::mem::take(&mut is_callee)
                        && matches!(operand.kind, ExpressionKind::Global { .. });
                    is_possible &= is_named_callee
                        || if has_it(operand) {
                            goes_into(operand)
                        } else {
                            is_indifferent(self.effect(operand))
                        };
                });
                is_possible
            }
        }
    }

    /// Puts a value in the place of a variable that was assigned it. It is taken for what the variable was.
    pub fn substitute(&self, user: &mut Expression, variable: usize, value: &Expression) {
        user.rewrite(&mut |read| {
            if read.kind == ExpressionKind::Variable(variable as u32) {
                let is_meant = |ty: &Type| matches!(ty, Type::Pointer(_) | Type::Float(_));
                let meant = read.ty.filter(|it| self.ty(Some(*it)).is_some_and(is_meant));
                *read = taken_for(value.clone(), meant.unwrap_or(self.variables[variable].ty));
            }
        });
    }

    /// Whether the two compute one value in one way. Types count only by their sizes.
    pub fn are_alike(&self, a: &Expression, b: &Expression) -> bool {
        let (a, b) = (self.bare(a), self.bare(b));
        if let (Some(first), Some(second)) = (number(a), number(b)) {
            return first == second;
        }
        let (first, second) = (operands(a), operands(b));
        let step = |it: &Expression| self.ty(it.ty).and_then(Type::pointee).cloned();
        let is_same_operation = match (&a.kind, &b.kind) {
            (ExpressionKind::Binary(x, ..), ExpressionKind::Binary(y, ..)) => {
                x == y && (a.code != Some(Opcode::PtrAdd) || step(first[0]) == step(second[0]))
            }
            (ExpressionKind::Unary(x, _), ExpressionKind::Unary(y, _)) => x == y,
            (ExpressionKind::Index(..), ExpressionKind::Index(..)) => step(first[0]) == step(second[0]),
            (ExpressionKind::Cast(..), ExpressionKind::Cast(..)) => true,
            _ => return a.is_same_as(b) && self.size(a) == self.size(b),
        };
        is_same_operation
            && (a.code, self.size(a)) == (b.code, self.size(b))
            && first.into_iter().zip(second).all(|(x, y)| with_stack(|| self.are_alike(x, y)))
    }

    /// What is inside any casts that leave the bits as they are.
    pub fn bare<'e>(&self, mut expression: &'e Expression) -> &'e Expression {
        while let ExpressionKind::Cast(_, inner) = &expression.kind
            && (expression.code == Some(Opcode::PtrSub)
                || (matches!(expression.code, None | Some(Opcode::Cast))
                    && self.size(expression) == self.size(inner)))
        {
            expression = inner;
        }
        expression
    }

    pub fn variable(&self, expression: &Expression) -> Option<usize> {
        if let ExpressionKind::Variable(index) = self.bare(expression).kind {
            Some(index as usize)
        } else {
            None
        }
    }

    pub fn is_constant(&self, expression: &Expression) -> bool {
        let mut has_variable = false;
        each_variable(expression, &mut |_| has_variable = true);
        !has_variable && self.effect(expression) == Effect::None
    }
}

pub fn taken_for(value: Expression, ty: TypeId) -> Expression {
    if value.ty == Some(ty) { value } else { Expression { code: Some(Opcode::PtrSub), ..value.cast(ty) } }
}

fn operands(expression: &Expression) -> Vec<&Expression> {
    match &expression.kind {
        ExpressionKind::Binary(_, left, right) | ExpressionKind::Index(left, right) => vec![left, right],
        ExpressionKind::Unary(_, only) | ExpressionKind::Cast(_, only) => vec![only],
        _ => Vec::new(),
    }
}

fn is_place(expression: &Expression) -> bool {
    use ExpressionKind::{Bytes, Frame, Global, Index, Member, Register, Slot, ThreadLocal, Variable};
    matches!(
        expression.kind,
        Variable(_)
            | Global { .. }
            | Slot(_)
            | ThreadLocal { .. }
            | Frame(_)
            | Register(_)
            | Member { .. }
            | Bytes { .. }
            | Index(..)
            | ExpressionKind::Unary(Unary::Dereference, _)
    )
}

/// Whether its C evaluates each operand once.
fn is_like_call(intrinsic: &Intrinsic) -> bool {
    use Intrinsic::{Repeated, ReverseBits, RotateLeft, RotateRight, SwapBytes, SystemCall, TrailingZeros};
    matches!(
        intrinsic,
        SystemCall(_)
            | Repeated(_)
            | TrailingZeros(_)
            | SwapBytes(_)
            | ReverseBits(_)
            | RotateLeft(_)
            | RotateRight(_)
            | Intrinsic::Words(_)
    )
}

fn is_arithmetic(intrinsic: &Intrinsic) -> bool {
    use Intrinsic::{Other, Repeated, SystemCall, Trap, UnnamedInRegisters, UnnamedOnStack, VaStart};
    !matches!(
        intrinsic,
        Other(_) | SystemCall(_) | Repeated(_) | Trap | VaStart | UnnamedOnStack | UnnamedInRegisters
    )
}

/// As it is written, so one of a signed type can be negative.
pub fn number(expression: &Expression) -> Option<i128> {
    match expression.kind {
        ExpressionKind::Integer(it) => {
            Some(if it.is_negative { -i128::from(it.magnitude) } else { it.magnitude.into() })
        }
        ExpressionKind::Character { code, .. } => Some(code.into()),
        ExpressionKind::Bool(value) => Some(value.into()),
        ExpressionKind::Null => Some(0),
        _ => None,
    }
}

pub fn each_variable(expression: &Expression, each: &mut dyn FnMut(usize)) {
    expression.visit(&mut |it| {
        if let ExpressionKind::Variable(index) = it.kind {
            each(index as usize);
        }
    });
}

pub fn occurrences(expression: &Expression, variable: usize) -> usize {
    let mut count = 0;
    each_variable(expression, &mut |it| count += usize::from(it == variable));
    count
}

/// How much there is to read, in nodes.
pub fn weight(expression: &Expression) -> usize {
    let mut count = 0;
    expression.visit(&mut |_| count += 1);
    count
}
