//! From a few bytes of code to their C. Each comment is the source that clang -Os made the bytes from.

use expect_test::expect;
use program::Arch;

use crate::testing::check;

#[test]
fn a_loop_over_an_array() {
    // int f(const int *items, long count) { int sum = 0; while (count--) sum += *items++; return sum; }
    let code = "4885f674 1031c931 c003048f 48ffc148 39ce75f5 c331c0c3";
    check(
        Arch::X86_64,
        code,
        expect![[r#"
            int32_t f(int64_t a1, uint64_t a2)
            {
              uint64_t i;
              int32_t v1;

              i = 0;
              v1 = 0;
              for (; i < a2; i++) {
                v1 += *(int32_t *)(a1 + i * 4);
              }
              return v1;
            }
        "#]],
    );
}

#[test]
fn conditions_that_are_joined() {
    // void f(volatile int *p, int a) { if (p && (p[0] == 7 || p[1] > a)) p[2] = 1; }
    let code = "4885ff74 158b0783 f8077407 8b470439 f07e07c7 47080100 0000c3";
    check(
        Arch::X86_64,
        code,
        expect![[r#"
        void f(int32_t *a1, int32_t a2)
        {
          if (a1 != NULL && (*a1 == 7 || a2 < a1[1])) {
            a1[2] = 1;
          }
        }
    "#]],
    );
}

#[test]
fn an_else_if_chain() {
    // void f(volatile int *p) { if (p[0]) p[1] = 1; else if (p[2]) p[3] = 2; else { p[4] = 3; p[5] = 4; } }
    let code = "833f0074 0cb80100 0000b904 000000eb 23837f08 00740cb8 02000000 b90c0000 00eb11c7 47100300
        0000b804 000000b9 14000000 89040fc3";
    check(
        Arch::X86_64,
        code,
        expect![[r#"
            uint32_t f(int32_t *a1)
            {
              uint32_t v1;
              int64_t v2;

              if (*a1 != 0) {
                v1 = 1;
                v2 = 4;
              }
              else if (a1[2] != 0) {
                v1 = 2;
                v2 = 0xc;
              }
              else {
                a1[4] = 3;
                v1 = 4;
                v2 = 0x14;
              }
              *(uint32_t *)((int64_t)a1 + v2) = v1;
              return v1;
            }
        "#]],
    );
}

#[test]
fn operators_that_need_brackets() {
    // void f(unsigned *p, unsigned a, unsigned b) { p[0] = (a + b) * b; p[1] = a - (b >> 3); p[2] = (a & b) |
    // (a >> 9); }
    let code = "8d04320f afc28907 89d0c1e8 0389f129 c1894f04 21f2c1ee 0909d689 7708c3";
    check(
        Arch::X86_64,
        code,
        expect![[r#"
            uint32_t f(int32_t *a1, uint32_t a2, uint32_t a3)
            {
              *a1 = (a3 + a2) * a3;
              a1[1] = a2 - (a3 >> 3);
              a1[2] = (a2 >> 9) | (a3 & a2);
              return a3 >> 3;
            }
        "#]],
    );
}

#[test]
fn floats_keep_their_order() {
    // void f(double *p, double a, double b, double c) { *p = a + (b + c); }
    let code = "f20f58ca f20f58c8 f20f110f c3";
    check(
        Arch::X86_64,
        code,
        expect![[r#"
        void f(double *a1, double a2, double a3, double a4)
        {
          *a1 = a3 + a4 + a2;
        }
    "#]],
    );
}

#[test]
fn a_float_is_taken_for_its_bits() {
    // void f(unsigned *p, float a, float b) { union { float x; unsigned n; } u = {a * b}; *p = u.n >> 23; }
    let code = "f30f59c1 660f7ec0 c1e81789 07c3";
    check(
        Arch::X86_64,
        code,
        expect![[r#"
        void f(uint32_t *a1, float a2, float a3)
        {
          *a1 = bit_cast(uint32_t, a2 * a3) >> 0x17;
        }
    "#]],
    );
}

#[test]
fn a_call_through_a_pointer() {
    // void f(void (**table)(void), volatile int *done) { table[2](); *done = 1; }
    let code = "534889f3 ff5710c7 03010000 005bc3";
    check(
        Arch::X86_64,
        code,
        expect![[r#"
            uint64_t f(int64_t a1, uint32_t *a2)
            {
              uint64_t v1;

              v1 = (**(code **)(a1 + 0x10))(a1, a2);
              *a2 = 1;
              return v1;
            }
        "#]],
    );
}

#[test]
fn a_search_in_text() {
    // void f(const char *text, const char **end) { while (*text != ',') text++; *end = text; }
    let code = "48ffcf80 7f012c48 8d7f0175 f648893e c3";
    check(
        Arch::X86_64,
        code,
        expect![[r#"
            void f(int64_t a1, int64_t *a2)
            {
              char *v1;

              a1--;
              do {
                v1 = (char *)(a1 + 1);
                a1++;
              } while (*v1 != ',');
              *a2 = a1;
            }
        "#]],
    );
}

#[test]
fn arguments_on_the_stack_of_x86() {
    // void f(int *p, int a, int b) { *p = a * b + 3; }
    let code = "8b442404 8b4c240c 0faf4c24 0883c103 8908c3";
    check(
        Arch::X86,
        code,
        expect![[r#"
            int32_t *f(int32_t *a1, int32_t a2, int32_t a3)
            {
              *a1 = a3 * a2 + 3;
              return a1;
            }
        "#]],
    );
}

#[test]
fn a_conditional_store_on_arm() {
    // void f(int *p, int a, int b) { if (a < b) *p = a; }
    let code = "020051e1 001080b5 1eff2fe1";
    check(
        Arch::Arm,
        code,
        expect![[r#"
        void f(int32_t *a1, int32_t a2, int32_t a3)
        {
          if (a2 < a3) {
            *a1 = a2;
          }
        }
    "#]],
    );
}

#[test]
fn a_loop_on_aarch64() {
    // void f(volatile long *p, long count) { do *p++ = count; while (--count); }
    let code = "018400f8 210400f1 c1ffff54 c0035fd6";
    check(
        Arch::AArch64,
        code,
        expect![[r#"
            int64_t *f(int64_t *a1, int64_t a2)
            {
              do {
                *a1 = a2;
                a2--;
                a1++;
              } while (a2 != 0);
              return a1;
            }
        "#]],
    );
}

#[test]
fn a_delay_slot_on_mips() {
    // void f(int *p, int a) { if (a) *p = a + 1; }
    let code = "10a00003 00000000 24a10001 ac810000 03e00008 00000000";
    check(
        Arch::Mips,
        code,
        expect![[r#"
        void f(int32_t *a1, int32_t a2)
        {
          if (a2 != 0) {
            *a1 = a2 + 1;
          }
        }
    "#]],
    );
}

#[test]
fn every_statement_knows_its_instructions() {
    // 1000: mov ebx, [rsi]; 1002: add ebx, edx; 1004: mov [rdi], ebx; 1006: mov [rdi + 4], ecx; 1009: ret
    let (function, _) = crate::testing::decompiled(Arch::X86_64, "8b1e 01d3 891f 894f04 c3");
    let addresses = |statement: &program::syntax::Statement| {
        Vec::from_iter(statement.instructions().iter().map(|it| it.0))
    };
    assert_eq!(
        Vec::from_iter(function.body.iter().map(addresses)),
        [vec![0x1000, 0x1002, 0x1004], vec![0x1006]]
    );
}

#[test]
fn a_flag_that_is_subtracted_leaves_the_other_bits_of_its_byte() {
    // bool b = c == '.' || c == '5'; if (b) p[1] = c; *(char *)p = c == '5' ? 0x44 : 0x46 - b;
    let code = "4080ff2e 0f94c2 4080ff35 0f94c1 09ca 84d2 7403 897e04 b946000000 29d1 4080ff35 b844000000 0f45c1 8806 31c0 c3";
    check(
        Arch::X86_64,
        code,
        expect![[r#"
        uint32_t f(uint32_t a1, char *a2)
        {
          char v1;
          bool v2;

          v1 = (char)a1;
          v2 = v1 == '.' || v1 == '5';
          if (v2) {
            *(uint32_t *)(a2 + 4) = a1;
          }
          *a2 = v1 != '5' ? 'F' - v2 : 'D';
          return 0;
        }
    "#]],
    );
}
