//! Processors other than x86-64, on stripped files without unwind tables.

use std::process::Command;

use fixtures::processors::{MORE_PROCESSORS, build_for};
use fixtures::{Fixture, Subject, Target, run};
use serde_json::json;

use crate::support::{Home, Open, assert_has, assert_in_order, assert_lacks, column, hex};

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
        assert!(score.f1() >= 99.0, "{triple}: {score:x?}");
    }
}

#[test]
fn more_processors_have_their_functions_found_and_their_c_agrees() {
    for (name, arch, target, flags) in MORE_PROCESSORS {
        let (home, fixture) = (Home::new(), build_for(Subject::Zlib, *target, flags));
        let open = home.open(&fixture.stripped);
        assert_eq!(open.call("open_binary", json!({}))["arch"], *arch);
        let score = fixture.score(open.entries(&fixture));
        assert!(score.f1() >= 97.0, "{name}: {score:x?}");
        for function in ["inflateReset2", "deflateParams", "compress2"] {
            let checked = open.call("check", json!({ "target": hex(fixture.address_of(function)) }));
            assert_eq!(checked["status"], "agrees", "{name}, {function}: {checked}");
        }
        let found = Vec::from_iter(
            open.list("list_functions", json!({})).into_iter().map(|it| it["address"].clone()),
        );
        // These follow a call of them, a pool of constants, and microMIPS's `beq zero, zero`.
        let is_hidden =
            |it: &&fixtures::Symbol| ["_Exit", "inflateBackInit_", "inflateBackEnd"].contains(&&*it.name);
        for function in fixture.functions().iter().filter(is_hidden) {
            assert!(found.contains(&json!(hex(function.address))), "{name}: {}", function.name);
        }
        // musl traps there, with an illegal instruction.
        if let Some(start) = fixture.functions().iter().find(|it| it.name == "__init_libc") {
            assert_lacks(&open.code(&hex(start.address)), &["halt_baddata"]);
        }
        let inflate = open.code(&hex(fixture.address_of("inflate")));
        // For PowerPC, clang finds some of the cases by comparing.
        assert!(
            inflate.matches("case ").count() >= 20 && inflate.contains("\"invalid block type\""),
            "{name}"
        );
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
fn static_programs_from_clang_are_recovered() {
    for (triple, arch) in
        [("mips64el-linux-muslabi64", "mips64el"), ("powerpc64le-linux-musl", "powerpc64le")]
    {
        let (home, fixture) =
            (Home::new(), fixtures::build(Subject::Own("tour.c"), Target::Musl(triple), "-O2"));
        let open = home.open(&fixture.stripped);
        assert_eq!(open.call("open_binary", json!({}))["arch"], arch);
        let give_up = format!("sub_{:x}(\"", fixture.address_of("give_up"));
        assert_has(&open.code(&hex(fixture.address_of("main"))), &["\"TOUR_DETAILS\")", &give_up]);
        assert_has(&open.code(&hex(fixture.address_of("calculate"))), &[" ^", "division by zero"]);
    }
}

#[test]
fn a_sparc_branch_tests_its_register_before_the_delay_slot() {
    let home = Home::new();
    let fixture =
        fixtures::build(Subject::Own("tour.c"), Target::Cross("sparc64-linux-gnu"), "-O2 -fno-pic -no-pie");
    assert_has(&home.open(&fixture.stripped).code("main"), &["if (getenv(\"TOUR_DETAILS\") != "]);
}

#[test]
fn an_unoptimised_interpreter_decompiles_with_its_switch() {
    let (home, fixture) = (Home::new(), fixtures::build(Subject::Lua, Target::Gcc, "-O0"));
    let code = home.open(&fixture.stripped).code(&hex(fixture.address_of("luaV_execute")));
    assert!(code.matches("case ").count() >= 80, "{code}");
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

#[test]
fn every_length_of_an_arm_register_list_is_read() {
    let home = Home::new();
    // `vpush`, `vpop`, `vldmia r0` and `vstmia r0!`, of singles and of doubles, each before a `bx lr`.
    let kinds = [0xed2d_0a00_u32, 0xecbd_0a00, 0xec90_0a00, 0xeca0_0a00];
    let words = kinds.iter().flat_map(|kind| (0..0x200).flat_map(move |list| [kind | list, 0xe12f_ff1e]));
    let file = home.write("lists.bin", Vec::from_iter(words.flat_map(u32::to_le_bytes)));
    let open = home.open(file);
    open.call("open_binary", json!({ "arch": "arm", "base": "0x1000", "entry": "0x1100" }));
    let text = |at: u64| open.list("disassemble", json!({ "target": hex(at) }))[0]["text"].to_string();
    assert_has(&text(0x1100), &["vstmdb r13!, {s0-s31}"]);
    assert_has(&text(0x1000 + 8 * 24), &["vpush", "s23"]);
}

#[test]
fn random_bytes_disassemble_for_every_processor() {
    let (home, mut random) = (Home::new(), fastrand::Rng::with_seed(7));
    for arch in program::Arch::all().map(program::Arch::name) {
        let open = home.open(home.write(arch, Vec::from_iter((0..1 << 14).map(|_| random.u8(..)))));
        open.call("open_binary", json!({ "arch": arch, "base": "0x8000" }));
        assert!(!open.list("disassemble", json!({ "target": "file:0x100" })).is_empty(), "{arch}");
    }
}

#[test]
fn a_call_of_the_next_instruction_is_a_call_only_if_that_ignores_where_it_came_from() {
    let listed = |words: [u32; 4]| {
        let home = Home::new();
        let open =
            home.open(home.write("code.bin", Vec::from_iter(words.into_iter().flat_map(u32::to_le_bytes))));
        open.call("open_binary", json!({ "arch": "arm", "base": "0x1000", "entry": "0x1000" }));
        column(&open.list("list_functions", json!({})), "address").join(" ")
    };
    // push {r4, lr}; bl .+4; then push {r4, lr}; b . or mov r0, lr; pop {r4, pc}
    assert_eq!(listed([0xe92d_4010, 0xebff_ffff, 0xe92d_4010, 0xeaff_fffe]), "0x1000 0x1008");
    assert_eq!(listed([0xe92d_4010, 0xebff_ffff, 0xe1a0_000e, 0xe8bd_8010]), "0x1000");
}

#[test]
fn mips64_extends_an_inserted_field_and_rotates_all_64_bits() {
    let result = |word: u32, arguments: [&str; 2]| {
        let home = Home::new();
        // The instruction, which changes `a0`, and then `jr ra; move v0, a0`.
        let open = words(&home, "mips64", &[word, 0x03e0_0008, 0x0080_1025]);
        let call = json!({ "target": "0x1000", "arguments": arguments, "result": "i64" });
        open.call("emulate", call)["return_value"].clone()
    };
    // ins a0, a1, 24, 8
    assert_eq!(result(0x7ca4_fe04, ["i64:0x123456", "i64:0x80"]), "0xffffffff80123456");
    // drotrv a0, a0, a1
    assert_eq!(result(0x00a4_2056, ["i64:0x1234", "i64:8"]), "0x3400000000000012");
}

#[test]
fn superh_has_the_floating_point_modes_that_linux_starts_a_function_with() {
    let (home, fixture) =
        (Home::new(), fixtures::build(Subject::Kernels, Target::Cross("sh4-linux-gnu"), "-O0"));
    let (open, target) = (home.open(&fixture.stripped), hex(fixture.address_of("doubles")));
    assert_has(&open.code(&target), &["/ 1024.0", "* 0.75"]);
    assert_lacks(&open.code(&target), &["warning", "bit_cast"]);
    assert_eq!(open.call("check", json!({ "target": target }))["status"], "agrees");
}

fn compiled<'h>(home: &'h Home, compiler: &str, source: &str) -> Open<'h> {
    let (mut words, output) = (compiler.split(' '), home.path("own"));
    let mut command = Command::new(words.next().unwrap());
    run(command.args(words).arg("-O2").arg(home.write("own.c", source)).arg("-o").arg(&output));
    home.open(output)
}

fn assert_agrees(open: &Open, target: &str) {
    let checked = open.call("check", json!({ "target": target }));
    assert_eq!(checked["status"], "agrees", "{checked}\n{}", open.code(target));
    assert_lacks(&open.code(target), &["warning"]);
}

#[test]
fn an_unsigned_value_of_32_bits_has_its_sign_extended_where_the_processor_does_that() {
    let source = "volatile unsigned kept;
        __attribute__((noinline)) unsigned get(unsigned x, unsigned char c) { return x == -1u ? c + 7 : kept; }
        long wide(long x) { return x > 0 ? (int)x : 3; }
        int main(int count) { return get(count, kept) == -2u ? 5 : 9; }";
    for target in ["riscv64", "mips64", "mips64el", "loongarch64"] {
        let home = Home::new();
        let compiler =
            format!("clang-19 --target={target}-linux-gnu -w -g -nostdlib -static -fuse-ld=lld -Wl,-e,main");
        let open = compiled(&home, &compiler, source);
        assert_has(&open.code("get"), &["= 0xffffffff"]);
        assert_lacks(&open.code("get"), &["0xfffffffff"]);
        ["get", "wide", "main"].iter().for_each(|it| assert_agrees(&open, it));
    }
}

#[test]
fn the_68000_returns_a_double_in_an_extended_register() {
    let source = "#include <stdio.h>\n#include <stdlib.h>
        __attribute__((noipa)) double half(int n) { return n / 2.0; }
        int main(int n, char **v) { return printf(\"%s %d\", v[1], half(n) + atof(v[2]) < 7); }";
    for flags in ["-g", "-g0"] {
        let home = Home::new();
        let open = compiled(&home, &format!("m68k-linux-gnu-gcc {flags}"), source);
        assert_lacks(&open.code("half"), &["bit_cast"]);
        ["half", "main"].iter().for_each(|it| assert_agrees(&open, it));
    }
}

fn words<'h>(home: &'h Home, arch: &str, words: &[u32]) -> Open<'h> {
    let open =
        home.open(home.write("code.bin", Vec::from_iter(words.iter().flat_map(|it| it.to_be_bytes()))));
    open.call("open_binary", json!({ "arch": arch, "base": "0x1000", "entry": "0x1000" }));
    open
}

#[test]
fn powerpc_can_return_when_its_counter_runs_out() {
    // mtctr r4; stwu r4, 4(r3); bdzlr; b .-8
    let home = Home::new();
    let open = words(&home, "powerpc", &[0x7c89_03a6, 0x9483_0004, 0x4e40_0020, 0x4bff_fff8]);
    assert_agrees(&open, "0x1000");
}

#[test]
fn mips_code_can_have_the_global_pointer_in_gp_and_then_something_else() {
    let source = r#"int total; __asm__(".globl twice; .type twice, @function; .set noreorder; twice: .cpload $25;"
        "lw $2, %got(total)($gp); sw $0, 0($2); addu $gp, $4, $4; jr $31; lw $2, 8($gp)");"#;
    let home = Home::new();
    let open = compiled(&home, "mips-linux-gnu-gcc -w -fPIC -shared", source);
    assert_has(&open.code("twice"), &["total = 0", "a1 * 2"]);
}

#[test]
fn a_powerpc64_switch_scales_its_index_by_rotating_it_as_gcc_does() {
    // cmplwi r3, 2; bgtlr; li r10, 0x1020; rldic r3, r3, 2, 30; lwax r9, r10, r3; add r9, r9, r10; mtctr r9; bctr
    let jump = [
        0x2803_0002,
        0x4d81_0020,
        0x3940_1020,
        0x7863_1788,
        0x7d2a_1aaa,
        0x7d29_5214,
        0x7d29_03a6,
        0x4e80_0420,
    ];
    // Each case is `li r3, NUMBER; blr`.
    let cases = [0x3860_0007, 0x4e80_0020, 0x3860_0008, 0x4e80_0020, 0x3860_0009, 0x4e80_0020];
    let home = Home::new();
    let open = words(&home, "powerpc64", &[&jump[..], &[12, 20, 28], &cases].concat());
    assert_in_order(&open.code("0x1000"), &["switch", "case 0", "7", "case 1", "8", "case 2", "9"]);
    assert_agrees(&open, "0x1000");
}

#[test]
fn a_mips_function_that_keeps_an_argument_in_its_callers_frame_is_not_variadic() {
    // sw a3, 12(sp); lw v0, 16(sp); lw v1, 12(sp); jr ra; subu v0, v0, v1
    let home = Home::new();
    let open = words(&home, "mips", &[0xafa7_000c, 0x8fa2_0010, 0x8fa3_000c, 0x03e0_0008, 0x0043_1023]);
    assert_has(&open.code("0x1000"), &["a5 - a4"]);
    assert_lacks(&open.code("0x1000"), &["..."]);
}

#[test]
fn a_mips_call_through_a_pointer_has_no_integer_before_its_double() {
    let source = "int (*make)(double); int main(int count) { return make(count ? 1.5 : 2.5) + 1; }";
    let home = Home::new();
    let open = compiled(&home, "mips-linux-gnu-gcc -w", source);
    assert_has(&open.code("main"), &["make)("]);
    assert_lacks(&open.code("main"), &["(argc, "]);
    assert_agrees(&open, "main");
}

#[test]
fn powerpc_converts_a_double_to_an_unsigned_integer() {
    // lfd f1, 0(r3); fctiduz f1, f1; stfd f1, 8(r3); blr
    let home = Home::new();
    let open = words(&home, "powerpc64", &[0xc823_0000, 0xfc20_0f5e, 0xd823_0008, 0x4e80_0020]);
    assert_lacks(&open.code("0x1000"), &["IS_NAN", "-1.0"]);
    let run = open.call(
        "emulate",
        json!({ "target": "0x1000", "arguments": ["hex:43e8000000000000ffffffffffffffff"] }),
    );
    assert_eq!(run["buffers"][0]["hex"], "43e8000000000000c000000000000000");
}

#[test]
fn the_stack_protector_is_left_out_where_registers_are_saved_before_its_handler() {
    let source = r#"__asm__(".globl guarded; .type guarded, %function; guarded: stp x29, x30, [sp, -96]!;"
        "adrp x1, :got:__stack_chk_guard; ldr x1, [x1, :got_lo12:__stack_chk_guard]; ldr x2, [x1]; str x2, [sp, 88]; cbz w0, 1f;"
        "ldr x3, [sp, 88]; ldr x2, [x1]; subs x3, x3, x2; b.ne 2f; ldp x29, x30, [sp], 96; b close;"
        "1: ldr x3, [sp, 88]; ldr x2, [x1]; subs x3, x3, x2; b.ne 3f; ldp x29, x30, [sp], 96; b dup;"
        "2: stp x19, x20, [sp, 16]; stp x21, x22, [sp, 32]; stp x23, x24, [sp, 48]; stp x25, x26, [sp, 64];"
        "3: bl __stack_chk_fail");"#;
    let home = Home::new();
    let open = compiled(&home, "aarch64-linux-gnu-gcc -shared", source);
    assert_has(&open.code("guarded"), &["close(", "dup("]);
    assert_lacks(&open.code("guarded"), &["stack_chk"]);
}

#[test]
fn a_variadic_function_can_have_named_parameters_on_the_stack() {
    let source =
        "#include <stdio.h>\nchar text[40]; int main(int n) { return snprintf(text, n, \"%d\", n * 3); }";
    let home = Home::new();
    let open = compiled(&home, "arm-linux-gnueabihf-gcc -w -D_FORTIFY_SOURCE=2", source);
    assert_has(&open.code("main"), &["__snprintf_chk(", "\"%d\", argc * 3)"]);
    assert_agrees(&open, "main");
}

#[test]
fn a_processors_description_loads_under_a_low_limit_on_memory() {
    let (home, fixture) = (Home::new(), build(Subject::Zlib, "arm-linux-gnueabihf"));
    let code = home.printed("decompile", &fixture.stripped, &["main", "--worker-memory-mb", "512"]);
    assert_has(&code, &[" main("]);
}
