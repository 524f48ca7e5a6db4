//! Makes a `switch` on an index of a jump to an address that was loaded from a table elsewhere.
//!
//! Without optimisation, Clang has each `goto *table[i]` load its target and go to one jump that all share. The core then
//! has the targets' addresses for cases, which the C has no way to write.
//!
//! ```text
//! v = table[i];                        v = i;
//! switch (v) { case 0x1234: ...        switch (v) { case 7: ...
//! ```

use program::plan::DISPLACEMENT;
use program::syntax::{Binary, Expression, ExpressionKind, Integer, StatementKind, Unary};
use program::{Address, Switch, Warning};

use crate::work::Work;

fn is_table(expression: &Expression, table: Address) -> bool {
    match &expression.uncast().kind {
        ExpressionKind::Unary(Unary::AddressOf, place) => is_table(place, table),
        kind => *kind == ExpressionKind::Global { address: table, offset: 0 },
    }
}

/// For a word of the table, its index.
fn index_of(value: &Expression, table: Address, word: u8) -> Option<&Expression> {
    match &value.uncast().kind {
        ExpressionKind::Index(array, index) if is_table(array, table) => Some(index),
        ExpressionKind::Unary(Unary::Dereference, pointer) => {
            let ExpressionKind::Binary(Binary::Add, left, right) = &pointer.uncast().kind else {
                return None;
            };
            let (_, distance) =
                [(left, right), (right, left)].into_iter().find(|it| is_table(it.0, table))?;
            let ExpressionKind::Binary(Binary::Multiply, index, size) = &distance.kind else { return None };
            matches!(size.kind, ExpressionKind::Integer(it) if it.magnitude == u64::from(word))
                .then_some(index)
        }
        _ => None,
    }
}

pub fn run(work: &mut Work) {
    for switch in work.plan.switches.iter().filter(|it| it.index.is_empty()) {
        let mut chooser = None;
        work.function.each_block_mut(&mut |block| {
            for statement in block.iter().filter(|it| it.address == Some(switch.jump)) {
                if let StatementKind::Switch { value, .. } = &statement.kind {
                    chooser = Some(value.uncast().kind.clone());
                }
            }
        });
        match chooser {
            Some(ExpressionKind::Variable(variable)) if assign_indices(work, switch, variable) => {
                relabel(work, switch)
            }
            Some(_) => work.warnings.push(Warning::at(
                switch.jump,
                "the cases of this switch stand for the addresses that it jumps to",
            )),
            None => {}
        }
    }
}

/// Only if nothing else assigns or reads the variable.
fn assign_indices(work: &mut Work, switch: &Switch, variable: u32) -> bool {
    let (uses, word, [table]) = (work.uses()[variable as usize], work.function.word, &switch.tables[..])
    else {
        return false;
    };
    let index = |expression: &Expression| match &expression.kind {
        ExpressionKind::Assign(_, place, value) if place.kind == ExpressionKind::Variable(variable) => {
            index_of(value, table.start, word).cloned()
        }
        _ => None,
    };
    let mut loads = 0;
    work.function.each_expression(&mut |it| loads += u32::from(index(it).is_some()));
    if (uses.reads, uses.writes, uses.escapes) != (1, loads, 0) {
        return false;
    }
    work.variables[variable as usize].ty = program::Type::Unsigned(word);
    work.function.rewrite(&mut |expression| {
        if let (Some(index), ExpressionKind::Assign(_, _, value)) = (index(expression), &mut expression.kind)
        {
            **value = index;
        }
    });
    true
}

fn relabel(work: &mut Work, switch: &Switch) {
    let indices = |label: &Expression| {
        let ExpressionKind::Integer(Integer { magnitude, .. }) = label.uncast().kind else {
            return Vec::new();
        };
        let is_target =
            |target: Address| [0, DISPLACEMENT as u32].contains(&(magnitude.wrapping_sub(target.0) as u32));
        let number = |index: u32| {
            Expression::new(
                ExpressionKind::Integer(Integer { is_hex: false, ..Integer::new(index.into()) }),
                label.ty,
            )
        };
        switch.cases.iter().filter(|it| is_target(it.1)).map(|it| number(it.0)).collect()
    };
    work.function.each_block_mut(&mut |block| {
        for statement in block.iter_mut().filter(|it| it.address == Some(switch.jump)) {
            if let StatementKind::Switch { cases, .. } = &mut statement.kind {
                cases
                    .iter_mut()
                    .for_each(|case| case.values = case.values.iter().flat_map(indices).collect());
            }
        }
    });
}
