//! Names locals by their use, and numbers the rest without gaps. A name that someone has given replaces these.
//!
//! Debug information comes first. A counter of a `for` is `i`. A variable that only ever holds one well-known function's result is named for that.

use std::collections::{HashMap, HashSet};

use program::syntax::{Expression, ExpressionKind, Intrinsic, Repeated, StatementKind};
use program::{Prototype, Type};

use crate::work::Work;

/// By the type that a declared function returns, or points to.
const BY_TYPE: &[(&str, &str)] = &[
    ("FILE", "file"),
    ("DIR", "directory"),
    ("dirent", "entry"),
    ("tm", "time_parts"),
    ("passwd", "user"),
    ("pid_t", "pid"),
    ("time_t", "seconds"),
    ("HANDLE", "handle"),
    ("HMODULE", "module"),
];
const BY_IMPORT: &[(&str, &str)] = &[
    ("error", "__errno_location __errno __error _errno"),
    ("option", "getopt getopt_long getopt_long_only"),
    ("length", "strlen strnlen wcslen"),
    ("fd", "open open64 openat creat socket accept dup fileno"),
    ("buffer", "malloc realloc"),
    ("copy", "strdup strndup"),
    ("found", "strchr strrchr strstr memchr strpbrk"),
];
const COUNTERS: [&str; 3] = ["i", "j", "k"];

fn is_numbered(name: &str) -> bool {
    name.strip_prefix('v').is_some_and(|it| it.parse::<u32>().is_ok())
}

fn name_of_result(value: &Expression, work: &Work) -> Option<&'static str> {
    if let ExpressionKind::Intrinsic(Intrinsic::Repeated(Repeated::Strlen), _) = value.uncast().kind {
        return Some("length");
    }
    let ExpressionKind::Call(callee, _) = &value.uncast().kind else { return None };
    let ExpressionKind::Global { address, .. } = callee.kind else { return None };
    let callee = work.plan.callee(address)?;
    let Prototype::Declared { result, .. } = &callee.prototype else { return None };
    let import = callee.import.and_then(|it| work.image.import_at(it)).map_or("", |it| &it.name);
    let by_import = BY_IMPORT.iter().find(|it| it.1.split(' ').any(|name| name == import)).map(|it| it.0);
    by_import.or_else(|| BY_TYPE.iter().find(|it| result.spelled_names().contains(&it.0)).map(|it| it.1))
}

/// Of several, that which most of its definitions have.
fn take_described(work: &mut Work) {
    let mut taken = HashSet::<String>::from_iter(work.variables.iter().map(|it| it.name.clone()));
    for variable in &mut work.variables {
        let is_plain = variable.name.strip_prefix(['v', 'a']).is_some_and(|it| it.parse::<u32>().is_ok());
        let names = Vec::from_iter(
            [&variable.id].into_iter().chain(&variable.aliases).filter_map(|it| work.plan.described.get(it)),
        );
        if let Some(name) = names
            .iter()
            .rev()
            .filter(|_| is_plain)
            .max_by_key(|own| names.iter().filter(|it| it == own).count())
        {
            let mut numbered = [(*name).clone()].into_iter().chain((2..).map(|it| format!("{name}_{it}")));
            variable.name = numbered.find(|it| taken.insert(it.clone())).unwrap_or_default();
        }
    }
}

pub fn run(work: &mut Work) {
    take_described(work);
    // For each variable, what all its values but constants say.
    let mut hints = vec![None; work.variables.len()];
    work.function.each_expression(&mut |expression| {
        if let ExpressionKind::Assign(_, place, value) = &expression.kind
            && let ExpressionKind::Variable(index) = place.kind
            && !matches!(value.kind, ExpressionKind::Integer(_) | ExpressionKind::Null)
        {
            let name = name_of_result(value, work);
            let hint = &mut hints[index as usize];
            *hint = Some(hint.map_or(name, |old: Option<_>| old.filter(|_| old == name)));
        }
    });
    let mut is_counter = vec![false; work.variables.len()];
    work.function.each_block_mut(&mut |block| {
        for statement in block {
            if let StatementKind::For { step, .. } = &statement.kind
                && let ExpressionKind::Assign(Some(_), place, amount) = &step.kind
                && let (ExpressionKind::Variable(index), ExpressionKind::Integer(amount)) =
                    (&place.kind, &amount.kind)
            {
                is_counter[*index as usize] |= amount.magnitude == 1;
            }
        }
    });

    let mut taken = HashMap::<String, u32>::from_iter(
        work.variables.iter().filter(|it| !is_numbered(&it.name)).map(|it| (it.name.clone(), 1)),
    );
    let (mut counters, mut numbers) = (COUNTERS.into_iter().cycle(), 1..);
    for (index, variable) in work.variables.iter_mut().enumerate().filter(|it| is_numbered(&it.1.name)) {
        let is_number = matches!(variable.ty, Type::Signed(_) | Type::Unsigned(_) | Type::Unknown(_));
        let name = if is_counter[index] && is_number { counters.next() } else { hints[index].flatten() };
        variable.name =
            match name.map(|it| (it, *taken.entry(it.into()).and_modify(|count| *count += 1).or_insert(1))) {
                Some((name, 1)) => name.into(),
                Some((name, count)) => format!("{name}_{count}"),
                None => format!("v{}", numbers.next().unwrap_or_default()),
            };
    }
}
