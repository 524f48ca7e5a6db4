//! Functions whose jumps are random, as an obfuscator's or a parser generator's can seem to be.

use std::process::Command;

use fixtures::run;

use crate::support::Home;

const FUNCTIONS: usize = 400;

/// Each block makes a call of its own, so any wrong edge shows in the order of the calls.
fn function(name: usize, random: &mut fastrand::Rng) -> String {
    let count = random.usize(5..14);
    let block = |index: usize| {
        let kind = random.u8(..20);
        let mut jump = || format!("goto b{};", random.usize(..=count));
        let text = match kind {
            0..3 => format!("note({index});"),
            3..14 => format!("if (ask({index})) {}", jump()),
            14..18 => format!("if (ask({index})) {} {}", jump(), jump()),
            _ => {
                let cases = String::from_iter((0..5).map(|case| format!("case {case}: {}", jump())));
                format!("switch (ask({index})) {{ {cases} }}")
            }
        };
        format!("b{index}: {text}\n")
    };
    format!("void f{name}(void) {{\n{}b{count}: note(99); }}\n", String::from_iter((0..count).map(block)))
}

#[test]
fn the_c_has_every_edge_of_the_machine_code() {
    let (home, mut random) = (Home::new(), fastrand::Rng::with_seed(3));
    let functions = String::from_iter((0..FUNCTIONS).map(|name| function(name, &mut random)));
    let source = home.write("tangles.c", format!("int ask(int); void note(int);\n{functions}"));
    for level in ["-O0", "-O2"] {
        let library = home.path(format!("tangles{level}.so"));
        run(Command::new("gcc").args([level, "-w", "-shared", "-fPIC", "-o"]).arg(&library).arg(&source));
        let printed = home.printed("check", &library, &["--all"]);
        let own = Vec::from_iter(printed.lines().filter(|it| it.contains(" f") && it.starts_with("0x")));
        let others = Vec::from_iter(own.iter().filter(|it| !it.contains(" agrees ")));
        assert!(own.len() >= FUNCTIONS && others.is_empty(), "{level}: {others:#?}");
    }
}
