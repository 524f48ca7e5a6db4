//! Casts where a function takes a global or a callee for another type than the header gives it.

use program::syntax::{Binary, Expression, ExpressionKind, Function, Integer, TypeId, Typing, Unary};
use program::{FunctionType, Type};

use super::survey::{Survey, Thing};

struct Fitter<'f> {
    survey: &'f Survey<'f>,
    typing: Typing<'f>,
    types: Vec<Type>,
}

pub fn apply(survey: &Survey, tree: &mut Function) {
    let typing = Typing { word: tree.word, definitions: &survey.definitions };
    let mut fitter = Fitter { survey, typing, types: std::mem::take(&mut tree.types) };
    tree.rewrite(&mut |expression| fitter.fit(expression));
    tree.types = fitter.types;
}

/// Whether the two are one type in C.
fn is_same(a: &Type, b: &Type) -> bool {
    a == b || render::type_name(a) == render::type_name(b)
}

impl Fitter<'_> {
    fn ty(&self, expression: &Expression) -> Option<Type> {
        self.types.get(expression.ty?.0 as usize).cloned()
    }

    fn cast(&mut self, value: Expression, ty: &Type) -> Expression {
        value.cast(TypeId::of(ty, &mut self.types))
    }

    fn fit(&mut self, expression: &mut Expression) {
        let used = self.ty(expression);
        match &mut expression.kind {
            ExpressionKind::Text { address: Some(address), .. }
                if !self.survey.literals.contains(address) =>
            {
                let (address, pointer) = (*address, used.unwrap_or(Type::Char(1).pointer()));
                let declared = self.survey.types.get(&Thing::At(address));
                expression.kind = ExpressionKind::Global { address, offset: 0 };
                if !matches!(declared, Some(Type::Array(of, _)) if Some(&**of) == pointer.pointee()) {
                    *expression = self.cast(expression.take().unary(Unary::AddressOf, None), &pointer);
                }
            }
            ExpressionKind::Unary(Unary::AddressOf, place) => {
                if let ExpressionKind::Unary(Unary::Dereference, pointer) = &mut place.kind {
                    *expression = pointer.take();
                }
            }
            ExpressionKind::Call(..) => self.call(expression),
            _ => self.global(expression, used),
        }
    }

    fn global(&mut self, expression: &mut Expression, used: Option<Type>) {
        let Some(thing) = self.survey.thing(expression) else { return };
        let (Some(declared), used) = (self.survey.types.get(&thing), used.unwrap_or(Type::Unsigned(1)))
        else {
            return;
        };
        let offset = match &mut expression.kind {
            ExpressionKind::Global { offset, .. } => std::mem::take(offset),
            _ => 0,
        };
        if let Thing::Slot(_) = thing {
            expression.kind = ExpressionKind::Constant(self.survey.name(&thing));
        }
        if offset == 0 && (is_same(declared, &used) || (declared.is_function() && used.is_function())) {
            return;
        }
        let ty = expression.ty;
        let mut pointer = expression.take().unary(Unary::AddressOf, None);
        if offset != 0 {
            let distance = Expression::new(ExpressionKind::Integer(Integer::new(offset.into())), None);
            pointer = self.cast(pointer, &Type::Unsigned(1).pointer()).binary(Binary::Add, distance, None);
        }
        *expression = self.cast(pointer, &used.pointer()).unary(Unary::Dereference, ty);
    }

    fn call(&mut self, expression: &mut Expression) {
        let result = self.ty(expression).unwrap_or(Type::Void);
        let ExpressionKind::Call(callee, arguments) = &mut expression.kind else { return };
        let declared = self.survey.thing(callee).and_then(|it| self.survey.types.get(&it));
        let Some(Type::Function(declared)) = declared.map(Type::plain) else { return };
        let type_of = |it: &Expression| self.ty(it).map_or(Type::Void.pointer(), Typing::decayed);
        let parameters = Vec::from_iter(arguments.iter().map(type_of));
        // A `bool` would keep only whether its argument is zero.
        let is_truth = |it: &Expression| {
            type_of(it) == Type::Bool
                || matches!(it.uncast().kind, ExpressionKind::Integer(Integer { magnitude: ..=1, .. }))
        };
        let keeps_values = declared
            .parameters
            .iter()
            .zip(&*arguments)
            .all(|(ty, it)| *ty.plain() != Type::Bool || is_truth(it));
        if !keeps_values || !self.typing.accepts(declared, &parameters, &result) {
            let may_be_unnamed = declared.variadic && !parameters.contains(&Type::Float(4));
            let named = if may_be_unnamed { declared.parameters.len().max(1) } else { usize::MAX };
            let variadic = named <= parameters.len();
            let parameters = parameters.into_iter().take(named).collect();
            let own = FunctionType { result, parameters, variadic, convention: declared.convention.clone() };
            **callee = self.cast(callee.take(), &Type::Function(Box::new(own)).pointer());
        } else if self
            .typing
            .integer(&result)
            .is_some_and(|it| Some(it) != self.typing.integer(&declared.result))
            || (result.pointee().is_some() && !is_same(&result, &declared.result))
        {
            *expression = self.cast(expression.take(), &result);
        }
    }
}
