//! Notes which words are one of Go's or Rust's values, for the printer, and names the parameters by those.

use program::Language;
use program::composites::{Composite, Composites, Group};
use program::syntax::{ExpressionKind, Parameter};

use crate::work::Work;

pub fn run(work: &mut Work) {
    let (plan, mut all) = (
        work.plan,
        Composites { is_go: matches!(work.image.language, Language::Go { .. }), ..Composites::default() },
    );
    let (Some(own), true) = (plan.callee(plan.entry), work.image.language != Language::C) else { return };
    let callee = |kind: &ExpressionKind| match kind {
        ExpressionKind::Call(callee, _) if let ExpressionKind::Global { address, .. } = callee.kind => {
            plan.callee(address)
        }
        _ => None,
    };
    let mut gets_error = vec![None; work.variables.len()];
    work.function.each_expression(&mut |it| {
        all.arguments.extend(
            it.address
                .zip(callee(&it.kind))
                .filter(|it| !it.1.groups.is_empty())
                .map(|(site, it)| (site, it.groups.clone())),
        );
        if let ExpressionKind::Assign(_, place, value) = &it.kind
            && let ExpressionKind::Variable(index) = place.kind
        {
            let old = &mut gets_error[index as usize];
            *old = Some(*old != Some(false) && callee(&value.kind).is_some_and(|it| it.returns_error));
        }
    });
    all.arguments.sort_by_key(|it| it.0);
    all.with_errors = (0..).zip(gets_error).filter(|it| it.1 == Some(true)).map(|it| it.0).collect();
    all.returns_error = own.returns_error;

    // The core's parameters are the plan's, unless it has found them by itself.
    let is_whole = |group: &&Group| {
        let is_plain = |it: &Parameter| it.variable.is_some_and(|it| !work.is_stated(it as usize));
        let words = work.function.parameters.get(group.first..group.first + group.kind.members().len());
        group.kind != Composite::Gap
            && work.function.parameters.len() == own.prototype.parameter_count()
            && words.is_some_and(|all| all.iter().all(is_plain))
    };
    all.parameters = own.groups.iter().filter(is_whole).copied().collect();
    let mut count = 0;
    for (position, parameter) in work.function.parameters.iter().enumerate() {
        let member = all
            .parameters
            .iter()
            .find_map(|it| it.kind.members().get(position.checked_sub(it.first).filter(|it| *it > 0)?));
        count += usize::from(member.is_none());
        if let Some(variable) = parameter
            .variable
            .map(|it| &mut work.variables[it as usize])
            .filter(|it| it.name == format!("a{}", position + 1))
        {
            variable.name = member.map_or_else(|| format!("a{count}"), |it| format!("a{count}_{it}"));
        }
    }
    work.function.composites = Some(all);
}
