//! Drops a `return;` at a function's very end, which source code does not have.
//!
//! It stays after a label, since C wants a statement there.

use program::syntax::StatementKind;

use crate::work::Work;

pub fn run(Work { function, .. }: &mut Work) {
    let mut from_the_end = function.body.iter().rev().map(|it| &it.kind);
    if matches!(from_the_end.next(), Some(StatementKind::Return(None)))
        && !matches!(from_the_end.next(), Some(StatementKind::Label(_)))
    {
        function.body.pop();
    }
}

#[cfg(test)]
mod tests {
    use expect_test::expect;

    use crate::testing::check_pass;

    #[test]
    fn only_the_last_return_goes() {
        // test esi, esi; je 1f; mov [rdi], esi; ret; 1: mov [rdi + 4], edx; ret
        check_pass(
            super::run,
            "85f6 7403 8937 c3 895704 c3",
            expect![[r#"
                void f(int32_t *a1, int32_t a2, int32_t a3)
                {
                  if (a2 != 0) {
                    *a1 = a2;
                  }
                  else {
                    a1[1] = a3;
                  }
                  return;
                }
                =>
                void f(int32_t *a1, int32_t a2, int32_t a3)
                {
                  if (a2 != 0) {
                    *a1 = a2;
                  }
                  else {
                    a1[1] = a3;
                  }
                }
            "#]],
        );
    }
}
