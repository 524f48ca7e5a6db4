//! That instructions and numbers read as what they stand for.

use fixtures::{Subject, Target};
use serde_json::json;

use crate::support::{Home, assert_has, hex};

#[test]
fn short_sequences_read_as_one_operation_and_check_agrees() {
    let (home, fixture) = (Home::new(), fixtures::build(Subject::Own("idioms.c"), Target::Gcc, "-Os"));
    let open = home.open(&fixture.stripped);
    let expected = [
        ("rotate_by_seven", "return ROTL32(a1, 7);"),
        ("rotate_left", "return ROTL64(a1, a2);"),
        ("swap_word", "return BSWAP32(*a1) + 1;"),
        ("trailing_zeros", "TZCOUNT32(a1)"),
        ("copy_sheet", "inline_memcpy(a1, a2, 0x140);"),
        ("clear_sheet", "inline_memset(a1, 0, 0x140);"),
        ("clear_and_compare", "return a2 < a3;"),
        ("measure", "return inline_strlen(a1);"),
        ("is_greeting", "inline_memcmp(a1, \"hello\", 6) == 0"),
        ("read_patiently", "*error == EINTR || *error == EAGAIN"),
    ];
    for (name, line) in expected {
        let target = hex(fixture.address_of(name));
        assert_has(&open.code(&target), &[line]);
        assert_eq!(open.call("check", json!({ "target": target }))["status"], "agrees", "{name}");
    }
    assert_has(&open.code("main"), &["'b'", "'x'"]);
}

#[test]
fn a_number_takes_a_name_or_an_enumeration() {
    let (home, fixture) = (Home::new(), fixtures::build(Subject::Own("idioms.c"), Target::Gcc, "-O1"));
    let (open, target) = (home.open(&fixture.stripped), hex(fixture.address_of("classify")));
    let before = open.code(&target);
    open.edit(&[("declare", "", None, "enum state { OPENING = 2, READING, FLUSHING };")]);
    open.edit(&[("constant", &target, None, "0x400 LARGEST"), ("constant", &target, None, "4 enum state")]);
    assert_has(&open.code(&target), &["LARGEST", "case FLUSHING:", "case 2:"]);
    assert_eq!(open.call("check", json!({ "target": target }))["status"], "agrees");

    let refusal = |value: &str| home.complaint("edit", &fixture.stripped, &[&target, "constant", value]);
    assert_has(&refusal("0x777 NOWHERE"), &["has no number 0x777", "0x400"]);
    assert_has(&refusal("2 LARGEST"), &["is 0x400 already"]);
    assert_has(&refusal("2 enum colour"), &["no enumeration"]);

    open.edit(&[("constant", &target, None, "0x400"), ("constant", &target, None, "4")]);
    assert_eq!(open.code(&target), before);
}

#[test]
fn short_strings_in_a_row_stay_narrow_and_letters_are_shown_as_such() {
    let source = r#"#include <stdio.h>
        __attribute__((noinline)) int next(void) { int c = getchar(); return c == '/' ? 0x101 : c; }
        int depth(void) { int n = 0, c; while ((c = next()) != -1) { if (c == '{') n++; else if (c == '}') n--; else if (c == ';') puts("s"); } return n; }
        void show(unsigned char format) {
          switch (format) { case 'A': puts("a"); break; case 'B': putchar(1); break; case 'D': puts("dd"); break; case 'H': puts("h"); getchar(); }
        }
        int main(void) {}"#;
    let home = Home::new();
    let open = home.open(home.compile("signs", source, &["-O2"]));
    assert_has(&open.code("depth"), &["case '{':", "puts(\"s\")"]);
    assert_has(&open.code("show"), &["case 'D':", "puts(\"dd\")", "puts(\"a\")"]);
}

#[test]
fn a_long_table_of_letters_has_a_name_and_a_count_is_no_letter() {
    let source = r#"char digit(unsigned x) { return "0123456789abcdef"[x & 15]; }
        char letter(unsigned x) { return "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/"[x & 63]; }
        void mark(char *text) { if (*text == 'x') *text = 3; }
        int main(void) {}"#;
    let home = Home::new();
    let open = home.open(home.compile("tables", source, &["-O2", "-g"]));
    assert_has(&open.code("digit"), &["\"0123456789abcdef\"["]);
    assert_has(&open.code("letter"), &["return s_ABCDEF"]);
    assert_has(&open.code("mark"), &["== 'x'", " = 3;"]);
}
