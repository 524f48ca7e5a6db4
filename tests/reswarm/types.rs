//! Declaring types, and giving them to functions, variables and data.

use std::collections::HashMap;
use std::process::Command;

use fixtures::{Subject, Target};
use serde_json::{Value, json};

use crate::support::{ACCOUNT, Home, assert_has, assert_lacks, batch, column, hex, ledger, tour};

#[test]
fn a_struct_turns_offsets_into_fields_on_any_processor() {
    let crosses = ["i686-linux-gnu", "aarch64-linux-gnu", "mips-linux-gnu"].map(Target::Cross);
    for target in [Target::Gcc, Target::Mingw].into_iter().chain(crosses) {
        let (home, fixture) = (Home::new(), ledger(target));
        let (open, deposit) = (home.open(&fixture.stripped), hex(fixture.address_of("deposit")));
        let before = open.code(&deposit);
        // The declaration comes last, and applies first.
        open.edit(&[
            ("retype", &deposit, Some("a1"), "struct account *"),
            ("rename", &deposit, Some("a1"), "p"),
            ("declare", "", None, ACCOUNT),
        ]);
        assert_has(&open.code(&deposit), &["account *p", "p->state", "FROZEN", "p->balance"]);
        open.call("undo", json!({}));
        assert_eq!(open.code(&deposit), before);
    }
}

#[test]
fn a_prototype_reaches_callers_and_nothing_else_is_decompiled_again() {
    let (home, fixture) = (Home::new(), tour(Target::Gcc));
    let open = home.open(&fixture.stripped);
    let [calculate, greet, checksum] =
        ["calculate", "greet", "checksum"].map(|it| hex(fixture.address_of(it)));
    home.printed("decompile", &fixture.stripped, &["--all"]);
    open.edit(&[
        ("declare", "", None, "enum operation { ADD = 100, SUBTRACT }; enum operand { SEVEN = 7 };"),
        ("prototype", &calculate, None, "int calculate(enum operation what, int left, enum operand right)"),
        ("rename", &greet, None, "greet"),
    ]);
    // Whatever is decompiled gets a new row in the cache.
    let query = "import glob, sqlite3, sys
[path] = glob.glob('**/functions.sqlite', root_dir=sys.argv[1], recursive=True)
print(sqlite3.connect(f'{sys.argv[1]}/{path}').execute('SELECT max(rowid) FROM functions').fetchone())";
    let last_row =
        || fixtures::run(std::process::Command::new("python3").args(["-c", query]).arg(home.store()));
    let is_cached = |target: &str| {
        let before = last_row();
        open.code(target);
        last_row() == before
    };
    assert_eq!([&calculate, "main", &greet, &checksum].map(is_cached), [false, false, true, true]);
    assert_has(&open.code("main"), &["argc, SEVEN)"]);
    assert_has(&open.code(&calculate), &["operation what", "case SUBTRACT:"]);
}

#[test]
fn data_takes_a_type_and_a_header_types_what_has_its_name() {
    let (home, fixture) = (Home::new(), ledger(Target::Gcc));
    let open = home.open(&fixture.with_symbols);
    let header = format!(
        "\u{feff}#pragma once\n#define COUNT 2\n{ACCOUNT}\nextern struct account *first_account;\n\
        struct account *find_owner(const char *wanted);\n"
    );
    let path = home.write("mes types/compté.h", header.replace('\n', "\r\n"));
    open.call("import", json!({ "path": path }));
    assert_has(&open.code("find_owner"), &["char *wanted", "->owner", "->opened", "->next"]);
    open.edit(&[
        ("declare", "", None, "struct tally { int good, bad; };"),
        ("retype", "totals", None, "tally"),
    ]);
    assert_has(&open.code("deposit"), &["totals.good", "totals.bad"]);

    assert_has(
        &open.refusal("annotate", batch(&[("undeclare", "", None, "tally")])).1,
        &["`totals` still uses"],
    );
    open.edit(&[("undeclare", "", None, "tally"), ("retype", "totals", None, "")]);
    assert_lacks(&open.code("deposit"), &[".good"]);
}

#[test]
fn a_prototype_can_name_registers_or_a_convention() {
    let (home, fixture) = (Home::new(), tour(Target::Gcc));
    let (open, checksum) = (home.open(&fixture.stripped), hex(fixture.address_of("checksum")));
    open.edit(&[("prototype", &checksum, None, "unsigned f@<eax>(unsigned seed@<esi>, char *text@<rdi>)")]);
    assert_has(&open.code(&checksum), &["(uint32_t seed, char *text)", "*text"]);
    assert_has(&open.code(&hex(fixture.address_of("seeded_checksum"))), &["(0x1505, "]);
    let wrong = batch(&[("prototype", &checksum, None, "void f(int a@<r99>)")]);
    assert_has(&open.refusal("annotate", wrong).1, &["r99"]);

    let fixture = tour(Target::Cross("i686-w64-mingw32"));
    let (open, calculate) = (home.open(&fixture.stripped), hex(fixture.address_of("calculate")));
    // The first two then go in registers, so the third is where the operation really is.
    open.edit(&[(
        "prototype",
        &calculate,
        None,
        "int __fastcall f(int c, int d, int what, int left, int right)",
    )]);
    assert_has(&open.code(&calculate), &["__fastcall", "(what)"]);
}

#[test]
fn structs_are_laid_out_as_the_compiler_lays_them_out() {
    const SCALARS: [&str; 9] =
        ["char", "short", "int", "long", "long long", "float", "double", "void *", "size_t"];
    let mut random = fastrand::Rng::with_seed(1);
    let mut header = String::new();
    for number in 0..40 {
        let packing = random.choice([0, 0, 0, 1, 2, 4]).unwrap();
        let keyword = if number % 5 == 4 { "union" } else { "struct" };
        let field = |index| {
            let earlier = (number > 0 && random.u8(..4) == 0).then(|| format!("t{}", random.usize(..number)));
            let ty = earlier.unwrap_or_else(|| random.choice(SCALARS).unwrap().into());
            format!("{ty} f{index}{};", random.choice(["", "", "", "[3]", "[1 << 1][2]"]).unwrap())
        };
        let fields: String = (0..1 + number % 4).map(field).collect();
        let definition = format!("typedef {keyword} {{ {fields} }} t{number};\n");
        header += &match packing {
            0 => definition,
            _ => format!("#pragma pack(push, {packing})\n{definition}#pragma pack(pop)\n"),
        };
    }
    for triple in [
        "x86_64-linux-gnu",
        "i686-linux-gnu",
        "arm-linux-gnueabihf",
        "i686-w64-mingw32",
        "x86_64-w64-mingw32",
    ] {
        let (home, fixture) = (
            Home::new(),
            tour(if triple == "x86_64-linux-gnu" { Target::Gcc } else { Target::Cross(triple) }),
        );
        let open = home.open(&fixture.stripped);
        open.edit(&[("declare", "", None, &header)]);
        let mut checks = format!("#include <stddef.h>\n{header}");
        let listed = open.list("search", json!({ "kind": "types", "query": "/^(struct|union) t\\d+ /" }));
        assert_eq!(listed.len(), 40);
        for text in column(&listed, "text") {
            let name = text.split(' ').nth(1).unwrap();
            for (code, number) in text.lines().filter_map(|line| line.split_once("// ")) {
                let number = number.trim_end_matches(" bytes");
                let field =
                    code.split([' ', '*', '[', ';']).find(|word| word.starts_with('f') && word.len() == 2);
                let measure =
                    field.map_or(format!("sizeof({name})"), |field| format!("offsetof({name}, {field})"));
                checks += &format!("_Static_assert({measure} == {number}, \"\");\n");
            }
        }
        assert!(
            checks.matches("sizeof").count() == 40 && checks.matches("offsetof").count() > 60,
            "{checks}"
        );
        fixtures::run(
            Command::new(format!("{triple}-gcc")).arg("-fsyntax-only").arg(home.write("checks.c", checks)),
        );
    }
}

#[test]
fn a_bad_declaration_says_where_and_why_and_changes_nothing() {
    let (home, fixture) = (Home::new(), tour(Target::Gcc));
    let open = home.open(&fixture.stripped);
    let good = ("declare", "", None, "struct point { int x, y; };");
    for (bad, complaints) in [
        (("declare", "", None, "struct a {\n  int x\n  int y;\n};"), &["line 3", "`;`"][..]),
        (("declare", "", None, "struct a { uint32 x; piont y; };"), &["piont", "point"]),
        (("declare", "", None, "struct a { struct a inner; };"), &["`a`"]),
        (("declare", "", None, "struct a { int x; int x; };"), &["`x`"]),
        (("declare", "", None, &"(".repeat(100_000)), &["line 1"]),
        (("retype", "main", Some("argv"), "char[]"), &["size"]),
        (("retype", "main", Some("v1"), "char"), &["8 bytes", "int64_t"]),
        (("retype", "main", Some("argz"), "int"), &["argc, argv"]),
        (("prototype", "main", None, "int x"), &["prototype"]),
    ] {
        assert_has(&open.refusal("annotate", batch(&[good, bad])).1, complaints);
    }
    assert_eq!(open.list("history", json!({})), Vec::<Value>::new());
}

#[test]
fn a_variable_keeps_its_name_through_other_edits() {
    let (home, fixture) = (Home::new(), ledger(Target::Gcc));
    let (open, find) = (home.open(&fixture.stripped), hex(fixture.address_of("find_owner")));
    open.edit(&[("rename", &find, Some("v1"), "cursor")]);
    open.edit(&[
        ("declare", "", None, ACCOUNT),
        ("prototype", &find, None, "account *f(char *name, int unused)"),
    ]);
    open.edit(&[("retype", &find, Some("cursor"), "account *")]);
    assert_has(&open.code(&find), &["cursor = cursor->next", "return cursor;"]);
}

#[test]
fn every_variable_of_200_sqlite_functions_takes_a_name_in_any_order() {
    let (home, fixture) = (Home::new(), fixtures::build(Subject::Sqlite, Target::Gcc, "-O2"));
    let (open, mut random) = (home.open(&fixture.stripped), fastrand::Rng::with_seed(4));
    let mut renamed = 0;
    for entry in random.choose_multiple(open.entries(&fixture), 200) {
        let target = hex(entry);
        let decompile = || open.call("decompile", json!({ "target": target, "limit": 10_000 }));
        let before = decompile();
        let mut variables = before["variables"].as_array().unwrap().clone();
        random.shuffle(&mut variables);
        let names: Vec<_> = column(&variables, "name")
            .into_iter()
            .zip(0..)
            .map(|(old, n)| (old, format!("given{n}")))
            .collect();
        for part in names.chunks(names.len().div_ceil(3).max(1)) {
            open.edit(&Vec::from_iter(
                part.iter().map(|(old, new)| ("rename", target.as_str(), Some(*old), new.as_str())),
            ));
        }
        // Putting the old names back must give the old text, and none of them may be left.
        let (after, back): (_, HashMap<_, _>) =
            (decompile(), names.iter().map(|(old, new)| (new.as_str(), *old)).collect());
        let pieces = |result: &Value| {
            let code = result["code"].as_str().unwrap();
            Vec::from_iter(code.split(|c: char| !c.is_alphanumeric() && c != '_').map(str::to_owned))
        };
        let restored = pieces(&after)
            .into_iter()
            .map(|word| back.get(word.as_str()).map_or(word.clone(), |old| (*old).into()));
        assert_eq!(Vec::from_iter(restored), pieces(&before), "in {target}");
        for (old, new) in &names {
            let count = |result, name: &str| pieces(result).iter().filter(|word| *word == name).count();
            assert!(count(&after, new) > 0 && count(&after, new) == count(&before, old), "{old} in {target}");
        }
        renamed += names.len();
    }
    assert!(renamed > 1500, "{renamed}");
}

#[test]
fn a_partial_batch_keeps_what_is_valid_and_says_what_it_did_not() {
    let (home, fixture) = (Home::new(), ledger(Target::Gcc));
    let (open, at) = (home.open(&fixture.stripped), hex(fixture.address_of("deposit")));
    let mut arguments = batch(&[
        ("declare", "", None, "struct place { ino_t inode; DIR *folder; };"),
        ("retype", &at, Some("a1"), "acount *"),
        ("rename", &at, None, "main"),
        ("rename", &at, Some("a1"), "sum"),
        ("rename", &at, Some("a2"), "sum"),
        ("comment", &at, Some("v9"), "No such thing."),
    ]);
    assert_has(&open.refusal("annotate", arguments.clone()).1, &["nothing was changed"]);
    arguments["partial"] = true.into();
    let refused = open.call("annotate", arguments)["refused"].to_string();
    assert_has(
        &refused,
        &["edits[1] is left out", "`acount`", "edits[5]", "`main` is left out", "became `sum_2`"],
    );
    assert_has(&open.code(&at), &["sub_", " *sum,", " sum_2)"]);
}
