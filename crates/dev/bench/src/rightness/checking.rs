//! How often `check` agrees with C that is right, and how often it notices C that has been made wrong.

use fixtures::{Subject, Target};
use program::checking::{Checked, Status};
use program::syntax::{Binary, Expression, ExpressionKind, Function, StatementKind};
use program::{OpenOptions, Span};

use crate::tools::{self, Reswarm};
use crate::{heading, is_chosen, row, share};

const PROCESSORS: [(&str, Target); 8] = [
    ("x86-64", Target::Gcc),
    ("x86", Target::Cross("i686-linux-gnu")),
    ("ARM", Target::Cross("arm-linux-gnueabihf")),
    ("AArch64", Target::Cross("aarch64-linux-gnu")),
    ("MIPS", Target::Cross("mips-linux-gnu")),
    ("PowerPC", Target::Cross("powerpc-linux-gnu")),
    ("RISC-V 64", Target::Cross("riscv64-linux-gnu")),
    ("SPARC64", Target::Cross("sparc64-linux-gnu")),
];

pub fn measure() {
    let columns = [
        "Processor",
        "Functions",
        "Agree",
        "Differ",
        "Mean coverage",
        "Time, to decompiling",
        "Faults",
        "Caught",
    ];
    heading("`check` on Lua", &columns);
    for (name, target) in PROCESSORS.into_iter().filter(|it| is_chosen(&format!("{} ", it.0))) {
        let file = fixtures::build(Subject::Lua, target, "-O2").stripped;
        let seconds = |command: &str| {
            let start = std::time::Instant::now();
            Reswarm::new().command(command, &file, &["--all"]).output().expect("reswarm runs");
            start.elapsed().as_secs_f64()
        };
        let ratio = seconds("check") / seconds("decompile");

        let (engine, _store) = tools::engine();
        let program = engine.open(&file, &OpenOptions::default()).expect("it opens");
        let (view, mut all) = (program.view().expect("it has a view"), Vec::new());
        view.check_all(|_| {}, |function, checked| all.push((function.clone(), checked)));
        all.retain(|(function, _)| function.thunk_to.is_none());
        let count = |status| all.iter().filter(|it| it.1.status == status).count();
        let coverage =
            all.iter().map(|(_, it)| f64::from(it.reached) / f64::from(it.blocks.max(1))).sum::<f64>();

        let mut random = fastrand::Rng::with_seed(1);
        let faulty = |(function, checked): &(program::Function, Checked)| {
            let (mut tree, variables) = view.tree(function).ok()?;
            plant(&mut tree, &checked.code, &mut random).map(|()| (tree, variables))
        };
        let faulty = Vec::from_iter(all.iter().filter(|it| it.1.status == Status::Agrees).filter_map(faulty));
        let results =
            faulty.chunks(20).flat_map(|it| view.check_trees(it.to_vec()).expect("they are checked"));
        let caught = results.filter(|it| it.status == Status::Differs).count();
        row([
            name.into(),
            all.len().to_string(),
            share(count(Status::Agrees), all.len()),
            share(count(Status::Differs), all.len()),
            format!("{:.0}%", 100.0 * coverage / all.len() as f64),
            format!("{ratio:.1}"),
            faulty.len().to_string(),
            share(caught, faulty.len()),
        ]);
    }
}

/// Makes one change, anywhere in the code that has been reached. Some changes alter nothing that the function does, and
/// count as missed all the same.
fn plant(tree: &mut Function, reached: &[Span], random: &mut fastrand::Rng) -> Option<()> {
    let change_one = |tree: &mut Function, chosen: Option<usize>| {
        let mut count = 0;
        let mut offer = |expression: &mut Expression, change: fn(&Expression) -> Option<ExpressionKind>| {
            let is_reached = expression.address.is_some_and(|at| Span::find(reached, at, |it| *it).is_some());
            if let Some(kind) = change(expression).filter(|_| is_reached) {
                if chosen == Some(count) {
                    expression.kind = kind;
                }
                count += 1;
            }
        };
        tree.each_expression_mut(&mut |it| offer(it, with_other_operator));
        tree.each_expression_mut(&mut |it| offer(it, with_other_constant));
        tree.each_block_mut(&mut |block| {
            for statement in block {
                if let StatementKind::Expression(effect) = &mut statement.kind {
                    offer(effect, |_| Some(ExpressionKind::Bool(false)));
                }
            }
        });
        count
    };
    let count = change_one(tree, None);
    (count > 0).then(|| _ = change_one(tree, Some(random.usize(..count))))
}

fn with_other_operator(expression: &Expression) -> Option<ExpressionKind> {
    use Binary::{
        Add, BitAnd, BitOr, Equal, Greater, GreaterEqual, Less, LessEqual, NotEqual, ShiftLeft, ShiftRight,
        Subtract,
    };
    const TWINS: [(Binary, Binary); 6] = [
        (Add, Subtract),
        (Less, LessEqual),
        (Greater, GreaterEqual),
        (Equal, NotEqual),
        (BitAnd, BitOr),
        (ShiftLeft, ShiftRight),
    ];
    let ExpressionKind::Binary(operator, left, right) = &expression.kind else { return None };
    let (a, b) = TWINS.into_iter().find(|it| it.0 == *operator || it.1 == *operator)?;
    Some(ExpressionKind::Binary(if a == *operator { b } else { a }, left.clone(), right.clone()))
}

/// In its last operand.
fn with_other_constant(expression: &Expression) -> Option<ExpressionKind> {
    let mut kind = expression.kind.clone();
    let operand = match &mut kind {
        ExpressionKind::Binary(_, _, last)
        | ExpressionKind::Assign(_, _, last)
        | ExpressionKind::Index(_, last) => last,
        ExpressionKind::Call(_, arguments) => arguments.last_mut()?,
        _ => return None,
    };
    let ExpressionKind::Integer(integer) = &mut operand.kind else { return None };
    integer.magnitude ^= 1;
    Some(kind)
}
