//! Drops the variables that earlier passes have left without a use, and puts each object before its members.

use program::syntax::ExpressionKind;

use crate::work::Work;

pub fn run(work: &mut Work) {
    let mut is_used = vec![false; work.variables.len()];
    let function = &mut work.function;
    let objects = function.objects.iter().filter_map(|it| it.variable);
    for index in function.parameters.iter().filter_map(|it| it.variable).chain(objects) {
        is_used[index as usize] = true;
    }
    function.each_expression(&mut |expression| {
        if let ExpressionKind::Variable(index) = expression.kind {
            is_used[index as usize] = true;
        }
    });
    let mut order = Vec::from_iter((0..is_used.len()).filter(|index| is_used[*index]));
    let is_member = |index: &usize| work.function.objects.iter().all(|it| it.variable != Some(*index as u32));
    let position =
        |index: &usize| work.function.parameters.iter().position(|it| it.variable == Some(*index as u32));
    order.sort_by_key(|index| {
        (
            position(index).unwrap_or(usize::MAX),
            work.frame_offset(*index).map(|offset| (offset, is_member(index))),
        )
    });
    let mut ranks = vec![None; is_used.len()];
    for (index, rank) in order.iter().zip(0..) {
        ranks[*index] = Some(rank);
    }

    let renumber = |index: &mut u32| ranks[*index as usize].map(|rank| *index = rank).is_some();
    let function = &mut work.function;
    function
        .parameters
        .iter_mut()
        .filter_map(|it| it.variable.as_mut())
        .for_each(|index| _ = renumber(index));
    for object in function.objects.iter_mut().chain(&mut function.frame) {
        object.variable.iter_mut().for_each(|index| _ = renumber(index));
        object.members.retain_mut(|member| renumber(&mut member.variable));
    }
    function.each_expression_mut(&mut |expression| {
        if let ExpressionKind::Variable(index) = &mut expression.kind {
            renumber(index);
        }
    });
    work.successors.iter_mut().for_each(|it| *it = it.and_then(|index| ranks[index as usize]));
    work.variables = order.into_iter().map(|index| work.variables[index].clone()).collect();
}
