//! The conditions that come before an instruction, as the C has them.

use program::Address;
use program::syntax::{Statement, StatementKind};

/// A statement with a condition, and whether that is true when the instruction runs. It may be either after an `if` that only
/// changes something, as one that clamps a length does.
pub type Before<'t> = (&'t Statement, Option<bool>);

fn leaves(body: &[Statement], never_returns: &dyn Fn(&Statement) -> bool) -> bool {
    body.last().is_some_and(|last| match last.kind {
        StatementKind::Return(_)
        | StatementKind::Goto(_)
        | StatementKind::Break
        | StatementKind::Continue => true,
        _ => never_returns(last),
    })
}

/// From the outermost. `None` if no statement shows the instruction.
pub fn before<'t>(
    body: &'t [Statement],
    place: Address,
    never_returns: &dyn Fn(&Statement) -> bool,
) -> Option<Vec<Before<'t>>> {
    let mut passed = Vec::new();
    for statement in body {
        if statement.instructions().contains(&place) {
            return Some(passed);
        }
        let blocks: Vec<(&[Statement], Option<Option<bool>>)> = match &statement.kind {
            StatementKind::If { then, otherwise, .. } => {
                vec![(then, Some(Some(true))), (otherwise, Some(Some(false)))]
            }
            StatementKind::While { body, .. } | StatementKind::For { body, .. } => {
                vec![(body, Some(Some(true)))]
            }
            StatementKind::DoWhile { body, .. } => vec![(body, None)],
            StatementKind::Switch { cases, .. } => {
                cases.iter().map(|it| (&it.body[..], Some(None))).collect()
            }
            StatementKind::Try { body, handlers } => [body]
                .into_iter()
                .chain(handlers.iter().map(|it| &it.body))
                .map(|it| (&it[..], None))
                .collect(),
            _ => Vec::new(),
        };
        for (block, holds) in blocks {
            if let Some(inner) = before(block, place, never_returns) {
                passed.extend(holds.map(|it| (statement, it)).into_iter().chain(inner));
                return Some(passed);
            }
        }
        match &statement.kind {
            StatementKind::If { then, otherwise, .. } => {
                let [then, otherwise] = [then, otherwise].map(|it| leaves(it, never_returns));
                passed.push((statement, (then != otherwise).then_some(otherwise)));
            }
            // A jump may come here around all that is above.
            StatementKind::Label(_) => passed.iter_mut().for_each(|it| it.1 = None),
            _ => {}
        }
    }
    None
}

/// Whether there is a label inside the statement, through which a jump could get around its condition.
pub fn has_label(statement: &Statement) -> bool {
    let mut found = matches!(statement.kind, StatementKind::Label(_));
    statement.each_part(&mut |part| {
        if let program::syntax::Part::Block(block) = part {
            found |= block.iter().any(has_label);
        }
    });
    found
}
