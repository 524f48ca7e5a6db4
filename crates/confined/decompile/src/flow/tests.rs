//! Random graphs must do what they did, and compilers' output must read like its source.

use expect_test::expect;
use program::plan::Plan;
use program::ssa::Opcode;
use program::syntax::{Binary, Expression, ExpressionKind, Integer, TypeId, Unary};
use program::{Address, Arch, Type};

use super::effects::{Local, Scope, number};
use super::graph::{Action, Block, ENTRY, Exit, Graph};
use crate::testing::check;

const VARIABLES: usize = 3;
const INT: Option<TypeId> = Some(TypeId(0));

struct Maker(fastrand::Rng);

impl Maker {
    fn variable(&mut self) -> Expression {
        Expression::new(ExpressionKind::Variable(self.0.u32(..VARIABLES as u32)), INT)
    }

    fn number(&mut self) -> Expression {
        Expression::new(ExpressionKind::Integer(Integer::new(self.0.i128(-1..4))), INT)
    }

    fn call(&mut self) -> Expression {
        let callee =
            Expression::new(ExpressionKind::Global { address: Address(self.0.u64(..9)), offset: 0 }, None);
        Expression::new(ExpressionKind::Call(Box::new(callee), vec![self.variable()]), INT)
    }

    fn operation(&mut self, operator: Binary, code: Opcode) -> Expression {
        let right = if self.0.u8(..4) == 0 { self.variable() } else { self.number() };
        Expression { code: Some(code), ..self.variable().binary(operator, right, INT) }
    }

    fn action(&mut self) -> Action {
        let value = match self.0.u8(..6) {
            0 => return Action { expression: self.call(), address: None },
            1 => self.call(),
            2 => self.variable(),
            3 => self.operation(Binary::Add, Opcode::IntAdd),
            _ => self.number(),
        };
        let assignment = ExpressionKind::Assign(None, Box::new(self.variable()), Box::new(value));
        Action { expression: Expression::new(assignment, INT), address: None }
    }

    fn graph(&mut self) -> Graph {
        let count = self.0.usize(2..14);
        let block = |own: usize| {
            // Most edges lead a little way on.
            let [a, b, c] = [(); 3].map(|()| {
                if self.0.u8(..5) == 0 {
                    self.0.usize(1..count)
                } else {
                    (own + self.0.usize(1..4)).min(count - 1)
                }
            });
            let exit = match self.0.u8(..10) {
                _ if own + 1 == count => Exit::Return(Some(self.variable())),
                0 => Exit::Return(Some(self.variable())),
                1 => {
                    let label = |value| Expression::new(ExpressionKind::Integer(Integer::new(value)), INT);
                    Exit::Switch(
                        self.operation(Binary::Add, Opcode::IntAdd),
                        vec![(label(0), a), (label(2), b)],
                        c,
                    )
                }
                2..5 => Exit::Jump(a),
                5..7 => Exit::Branch(self.operation(Binary::Less, Opcode::IntSLess), [a, b]),
                _ => Exit::Branch(self.operation(Binary::Equal, Opcode::IntEqual), [a, b]),
            };
            let actions = (0..self.0.usize(..3)).map(|_| self.action()).collect();
            Block { start: Some(Address(own as u64 + 1)), actions, exit, end: None }
        };
        Graph { blocks: (0..count).map(block).collect() }
    }
}

struct Run {
    variables: [i32; VARIABLES],
    /// Each call's target and argument, and then the result.
    trace: Vec<i64>,
}

impl Run {
    fn value(&mut self, expression: &Expression) -> i32 {
        match &expression.kind {
            ExpressionKind::Variable(index) => self.variables[*index as usize],
            ExpressionKind::Cast(_, inner) => self.value(inner),
            ExpressionKind::Unary(Unary::Not, inner) => (self.value(inner) == 0).into(),
            ExpressionKind::Sequence(parts) => parts.iter().fold(0, |_, it| self.value(it)),
            ExpressionKind::Conditional(test, then, otherwise) => {
                let chosen = if self.value(test) != 0 { then } else { otherwise };
                self.value(chosen)
            }
            ExpressionKind::Assign(None, place, value)
                if let ExpressionKind::Variable(index) = place.kind =>
            {
                self.variables[index as usize] = self.value(value);
                self.variables[index as usize]
            }
            ExpressionKind::Call(callee, arguments)
                if let ExpressionKind::Global { address, .. } = callee.kind =>
            {
                let argument = self.value(&arguments[0]);
                self.trace.extend([address.0 as i64, argument.into()]);
                (self.trace.len() * 7 % 5) as i32 - 1
            }
            ExpressionKind::Binary(Binary::And, left, right) => {
                (self.value(left) != 0 && self.value(right) != 0).into()
            }
            ExpressionKind::Binary(Binary::Or, left, right) => {
                (self.value(left) != 0 || self.value(right) != 0).into()
            }
            ExpressionKind::Binary(operator, left, right) => {
                // The right comes first, as C allows.
                let (right, left) = (self.value(right), self.value(left));
                match operator {
                    Binary::Add => left.wrapping_add(right),
                    Binary::Equal => (left == right).into(),
                    Binary::NotEqual => (left != right).into(),
                    Binary::Less => (left < right).into(),
                    Binary::Greater => (left > right).into(),
                    Binary::GreaterEqual => (left >= right).into(),
                    _ => panic!("{operator:?} is in no graph"),
                }
            }
            _ => number(expression).expect("the rest are numbers") as i32,
        }
    }

    /// Nothing, if it has not returned after so many blocks.
    fn trace(graph: &Graph, variables: [i32; VARIABLES], steps: usize) -> Option<Vec<i64>> {
        let (mut run, mut id) = (Self { variables, trace: Vec::new() }, ENTRY);
        for _ in 0..steps {
            graph[id].actions.iter().for_each(|it| _ = run.value(&it.expression));
            let value = graph[id].exit.value().map_or(0, |it| run.value(it));
            id = match &graph[id].exit {
                Exit::Jump(to) => *to,
                Exit::Branch(_, targets) => targets[usize::from(value == 0)],
                Exit::Switch(_, cases, default) => {
                    cases.iter().find(|it| run.value(&it.0) == value).map_or(*default, |it| it.1)
                }
                Exit::Return(_) => return Some([run.trace, vec![value.into()]].concat()),
                Exit::Stop | Exit::Throw(..) | Exit::Try(..) => return None,
            };
        }
        None
    }
}

#[test]
fn a_random_graph_does_what_it_did() {
    let mut compared = 0;
    for seed in 0..6000 {
        let mut maker = Maker(fastrand::Rng::with_seed(seed));
        let before = maker.graph();
        let scope = Scope {
            variables: vec![
                Local { ty: TypeId(0), is_private: true, is_temporary: true, is_member: false };
                VARIABLES
            ],
            types: vec![Type::Signed(4)],
            sizes: vec![4],
            is_optimised: seed % 3 != 0,
            ..Scope::default()
        };
        let mut after = before.clone();
        super::propagation::sink_to_copies(&mut after, &scope);
        let after = super::structure::statements(super::reshape(after, &scope), &scope, Address(0));
        let after = super::flatten::graph(after.statements, &Plan::default());
        for _ in 0..12 {
            let start = [(); VARIABLES].map(|()| maker.0.i32(-1..4));
            if let Some(expected) = Run::trace(&before, start, 60) {
                assert_eq!(Run::trace(&after, start, 6000), Some(expected), "seed {seed}, from {start:?}");
                compared += 1;
            }
        }
    }
    assert!(compared > 30_000, "only {compared} runs returned");
}

#[test]
fn a_rotated_loop_is_a_for_again() {
    // test esi, esi; jle 2f; xor eax, eax; 1: add [rdi], eax; add eax, 1; cmp esi, eax; jne 1b; 2: xor eax, eax; ret
    check(
        Arch::X86_64,
        "85f6 7e0b 31c0 0107 83c001 39c6 75f7 31c0 c3",
        expect![[r#"
        uint32_t f(int32_t *a1, int32_t a2)
        {
          int32_t i;

          for (i = 0; i < a2; i++) {
            *a1 += i;
          }
          return 0;
        }
    "#]],
    );
}

#[test]
fn a_constant_result_is_returned_early() {
    // mov eax, -1; test rdi, rdi; je 1f; mov [rdi], esi; mov eax, [rdi + 4]; 1: ret
    check(
        Arch::X86_64,
        "b8ffffffff 4885ff 7405 8937 8b4704 c3",
        expect![[r#"
            int32_t f(uint32_t *a1, uint32_t a2)
            {
              if (a1 == NULL) {
                return -1;
              }
              *a1 = a2;
              return a1[1];
            }
        "#]],
    );
}

#[test]
fn a_search_by_halves_is_a_switch() {
    // cmp esi, 5; je 2f; jg 1f; cmp esi, 1; jne 3f; mov [rdi], edx; jmp 3f; 1: cmp esi, 9; jne 3f; mov [rdi + 8], edx;
    // jmp 3f; 2: mov [rdi + 4], edx; 3: xor eax, eax; ret
    check(
        Arch::X86_64,
        "83fe05 7415 7f09 83fe01 7511 8917 eb0d 83fe09 7508 895708 eb03 895704 31c0 c3",
        expect![[r#"
            uint32_t f(uint32_t *a1, int32_t a2, uint32_t a3)
            {
              switch (a2) {
              case 1:
                *a1 = a3;
                break;
              case 5:
                a1[1] = a3;
                break;
              case 9:
                a1[2] = a3;
                break;
              }
              return 0;
            }
        "#]],
    );
}

#[test]
fn a_conditional_move_is_a_choice() {
    // mov eax, 7; test esi, esi; cmovg eax, edx; mov [rdi], eax; xor eax, eax; ret
    check(
        Arch::X86_64,
        "b807000000 85f6 0f4fc2 8907 31c0 c3",
        expect![[r#"
        uint32_t f(uint32_t *a1, int32_t a2, uint32_t a3)
        {
          *a1 = a2 > 0 ? a3 : 7;
          return 0;
        }
    "#]],
    );
}

#[test]
fn a_load_waits_for_its_use_but_passes_no_store() {
    // mov eax, [rdi]; test edx, edx; je 1f; mov [rsi], eax; 1: xor eax, eax; ret
    check(
        Arch::X86_64,
        "8b07 85d2 7402 8906 31c0 c3",
        expect![[r#"
        uint32_t f(uint32_t *a1, uint32_t *a2, int32_t a3)
        {
          if (a3 != 0) {
            *a2 = *a1;
          }
          return 0;
        }
    "#]],
    );
    // mov eax, [rdi]; mov [rsi], edx; mov [rcx], eax; xor eax, eax; ret
    check(
        Arch::X86_64,
        "8b07 8916 8901 31c0 c3",
        expect![[r#"
        uint32_t f(uint32_t *a1, uint32_t *a2, uint32_t a3, uint32_t *a4)
        {
          uint32_t v1;

          v1 = *a1;
          *a2 = a3;
          *a4 = v1;
          return 0;
        }
    "#]],
    );
}

#[test]
fn a_register_that_only_carries_an_argument_is_none() {
    // push rbp; mov rbp, rsp; sub rsp, 0x20; mov [rbp - 8], rdi; mov [rbp - 0x10], rsi; mov [rbp - 0x18], rdx;
    // mov rdx, [rbp - 0x10]; mov rax, [rbp - 0x18]; mov r11, [rbp - 8]; mov rsi, rdx; mov rdi, rax; call r11;
    // xor eax, eax; leave; ret
    check(
        Arch::X86_64,
        "55 4889e5 4883ec20 48897df8 488975f0 488955e8 488b55f0 488b45e8 4c8b5df8 4889d6 4889c7 41ffd3 31c0 c9 c3",
        expect![[r#"
            uint32_t f(code *a1, uint64_t a2, uint64_t a3)
            {
              (*a1)(a3, a2);
              return 0;
            }
        "#]],
    );
}
