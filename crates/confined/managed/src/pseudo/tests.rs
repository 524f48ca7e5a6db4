//! Shapes must never change where control goes. Random code is walked twice, with the same outcome for each branch:
//! as it is, and as its lines read.

use super::fold::{self, Statement};
use super::structure::{self, Condition, Leap, Line};
use crate::module::Module;
use crate::ops::{Action, Catches, Code, Guard, Handler, Mode, Op, Operator, Slot};

const STEPS: usize = 60;

/// The operations that have run, but for jumps.
struct Walk {
    random: fastrand::Rng,
    trace: Vec<usize>,
}

impl Walk {
    fn run(&mut self, op: usize) -> i32 {
        self.trace.push(op);
        self.random.i32(0..4)
    }

    fn holds(&mut self, condition: &Condition, statements: &[Statement]) -> bool {
        match condition {
            Condition::Taken(place) => self.run(statements[*place].node.op) < 2,
            Condition::NotTaken(place) => self.run(statements[*place].node.op) >= 2,
            Condition::All(both) => both.iter().all(|it| self.holds(it, statements)),
            Condition::Any(both) => both.iter().any(|it| self.holds(it, statements)),
        }
    }

    fn through_ops(&mut self, code: &Code) {
        let mut at = 0;
        for _ in 0..20 * STEPS {
            at = match &code.ops[at].action {
                Action::Jump(target) => *target as usize,
                Action::Branch(.., target) => {
                    if self.run(at) < 2 {
                        *target as usize
                    } else {
                        at + 1
                    }
                }
                Action::Switch(cases) => cases.get(self.run(at) as usize).map_or(at + 1, |it| it.1 as usize),
                action => {
                    self.run(at);
                    if *action != Action::Other("work", None) {
                        return;
                    }
                    at + 1
                }
            };
        }
    }

    fn through_lines(&mut self, lines: &[Line], statements: &[Statement], code: &Code) {
        // For each line the one that opens the block that it is in, and for each of those the one that closes it.
        let (mut open, mut opener, mut closer) = (Vec::new(), vec![None; lines.len()], vec![0; lines.len()]);
        for (index, line) in lines.iter().enumerate() {
            opener[index] = open.last().copied();
            match line {
                Line::If(_) | Line::While(_) | Line::Do | Line::Switch(_) | Line::Try => open.push(index),
                Line::End | Line::DoWhile(_) => closer[open.pop().expect("blocks nest")] = index,
                _ => {}
            }
        }
        let inside = |block: usize, is_it: &dyn Fn(&Line) -> bool| {
            (block..closer[block]).find(|it| opener[*it] == Some(block) && is_it(&lines[*it]))
        };
        let leap = |leap: &Leap, from: usize| {
            let mut around = std::iter::successors(opener[from], |it| opener[*it]);
            match leap {
                Leap::Goto(place) => {
                    lines.iter().position(|it| matches!(it, Line::Label(own) if own == place))
                }
                Leap::Break => around
                    .find(|it| matches!(lines[*it], Line::While(_) | Line::Do | Line::Switch(_)))
                    .map(|it| closer[it] + 1),
                Leap::Continue => {
                    around.find(|it| matches!(lines[*it], Line::While(_) | Line::Do)).map(|it| closer[it])
                }
            }
            .expect("it leads somewhere")
        };
        let mut at = 0;
        for _ in 0..400 * STEPS {
            let own = opener[at].unwrap_or(0);
            at = match &lines[at] {
                Line::Statement(place) => {
                    self.run(statements[*place].node.op);
                    if !code.ops[statements[*place].node.op].falls() {
                        return;
                    }
                    at + 1
                }
                Line::Leap(to) => leap(to, at),
                Line::LeapIf(condition, to) if self.holds(condition, statements) => leap(to, at),
                Line::If(condition) if !self.holds(condition, statements) => {
                    inside(at, &|it| matches!(it, Line::Else)).unwrap_or(closer[at]) + 1
                }
                Line::While(Some(condition)) if !self.holds(condition, statements) => closer[at] + 1,
                Line::DoWhile(condition) if self.holds(condition, statements) => own,
                Line::Else | Line::Catch(..) => closer[own] + 1,
                Line::End if matches!(lines[own], Line::While(_)) => own,
                Line::Switch(place) => {
                    let key = self.run(statements[*place].node.op);
                    let case = |wanted| inside(at, &|it| matches!(it, Line::Case(own) if *own == wanted));
                    case(Some(key)).or_else(|| case(None)).unwrap_or(closer[at])
                }
                _ => at + 1,
            };
        }
    }
}

fn random_code(random: &mut fastrand::Rng) -> Code {
    let count = random.u32(2..18);
    let op = |offset: u32| {
        let mut target = || {
            if random.u8(..4) == 0 { random.u32(..count) } else { (offset + random.u32(1..5)).min(count - 1) }
        };
        let (first, cases) = (target(), Vec::from_iter((0..3).map(|it| (it, target()))));
        let action = match random.u8(..12) {
            _ if offset == count - 1 => Action::Return,
            0..3 => Action::Branch(Operator::Equal, Mode::PLAIN, first),
            3..6 => Action::Jump(first),
            6 => Action::Switch(cases),
            7 => Action::Return,
            _ => Action::Other("work", None),
        };
        Op { offset, size: 1, ..Op::new(action, &[Slot::Number(0)], None) }
    };
    let mut code = Code { ops: (0..count).map(op).collect(), ..Code::default() };
    for _ in 0..random.u8(..3) {
        let (start, end) = (random.u32(..count), random.u32(..count));
        let handler =
            Handler { catches: Catches::All, start: (end + random.u32(..2)).min(count - 1), end: None };
        code.guards.push(Guard { start, end, handlers: vec![handler] });
    }
    code.finish();
    code
}

#[test]
fn shapes_keep_the_order_in_which_things_run() {
    for seed in 0..40_000 {
        let mut code = random_code(&mut fastrand::Rng::with_seed(seed));
        let (statements, _, places) = fold::fold(&Module::default(), &mut code);
        let lines = structure::structure(&code, &statements, &places);
        for choices in 0..4 {
            let [mut plain, mut shaped] =
                [(); 2].map(|()| Walk { random: fastrand::Rng::with_seed(choices), trace: Vec::new() });
            plain.through_ops(&code);
            shaped.through_lines(&lines, &statements, &code);
            [&mut plain, &mut shaped].into_iter().for_each(|it| it.trace.truncate(STEPS));
            let actions = || Vec::from_iter(code.ops.iter().map(|it| &it.action).enumerate());
            assert!(
                plain.trace == shaped.trace,
                "seed {seed}: {:?} {:?}\n{:?}\n{:?}",
                actions(),
                code.guards,
                plain.trace,
                shaped.trace
            );
        }
    }
}
