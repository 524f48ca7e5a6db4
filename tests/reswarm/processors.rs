//! Processors other than x86-64, on stripped files without unwind tables.

use fixtures::{Fixture, Subject, Target};
use serde_json::json;

use crate::support::{Home, assert_has, column, hex};

const PLATFORMS: &[(&str, &str)] = &[
    ("i686-linux-gnu", "x86"),
    ("i686-w64-mingw32", "x86"),
    ("arm-linux-gnueabihf", "arm"),
    ("aarch64-linux-gnu", "aarch64"),
    ("mips-linux-gnu", "mips"),
    ("powerpc-linux-gnu", "powerpc"),
    ("riscv64-linux-gnu", "riscv64"),
    ("sparc64-linux-gnu", "sparc64"),
];

fn build(subject: Subject, triple: &'static str) -> Fixture {
    fixtures::build(subject, Target::Cross(triple), "-O2 -fno-asynchronous-unwind-tables -fno-unwind-tables")
}

#[test]
fn functions_match_the_symbols() {
    for (triple, _) in PLATFORMS {
        let (home, fixture) = (Home::new(), build(Subject::Zlib, triple));
        let score = fixture.score(home.open(&fixture.stripped).entries(&fixture));
        // ARM's division routines are written in assembly, and jump into unrolled loops.
        let floor = if triple.starts_with("arm") { 96.0 } else { 99.0 };
        assert!(score.f1() >= floor, "{triple}: {score:x?}");
    }
}

#[test]
fn main_its_strings_and_its_calls_are_recovered() {
    for (triple, arch) in PLATFORMS {
        let (home, fixture) = (Home::new(), build(Subject::Own("tour.c"), triple));
        let open = home.open(&fixture.stripped);
        let address = |name| hex(fixture.address_of(name));
        assert_eq!(open.call("open_binary", json!({}))["arch"], *arch);

        let main = open.list("list_functions", json!({ "filter": "/^main$/" }));
        assert_eq!(column(&main, "address"), [address("main")], "{triple}");
        assert_has(
            &open.code("main"),
            &["qsort(argv, ", "getenv(\"TOUR_DETAILS\")", "\"checksum %08x\\n\", "],
        );
        // MinGW links its own `snprintf`, which has no name.
        if !triple.ends_with("mingw32") {
            let greet = open.code(&address("greet"));
            let call = greet
                .split_once("score %f\", ")
                .and_then(|(_, rest)| rest.lines().next())
                .unwrap_or_default();
            assert!(call.matches(", ").count() >= 2 && !call.contains("in_"), "{triple}:\n{greet}");
        }
        assert_has(&open.code(&address("calculate")), &[" ^", " << ", "division"]);
    }
}

#[test]
fn indirect_calls_keep_their_results_and_switches_their_cases() {
    for (triple, _) in PLATFORMS {
        let (home, fixture) = (Home::new(), build(Subject::Zlib, triple));
        let code = |name| home.open(&fixture.stripped).code(&hex(fixture.address_of(name)));
        let (start, machine) = (code("inflateInit2_"), code("inflate"));
        let keeps_result = |line: &str| {
            line.split_once(" = ").is_some_and(|(_, value)| value.contains("(*") && value.contains(", 1, "))
        };
        assert!(start.lines().any(keeps_result), "{triple}:\n{start}");
        assert!(machine.matches("case ").count() >= 25, "{triple}:\n{machine}");
    }
}
