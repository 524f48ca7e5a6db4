//! Processors of 8 and 16 bits, eBPF, and a PC in real mode.

use std::process::Command;

use fixtures::controllers::{Controller, KERNELS};
use fixtures::run;
use serde_json::{Value, json};

use crate::support::{Home, Open, assert_has, assert_in_order, assert_lacks, column, hex, number};

const SEEDS: [u16; 4] = [1, 77, 0x1234, 0xfedc];

/// What each kernel returns for each seed, on this machine.
fn true_results(home: &Home) -> Vec<String> {
    let program = home.path("hosted");
    run(Command::new("gcc").arg("-DHOSTED").arg(fixtures::source("controller.c")).arg("-o").arg(&program));
    run(Command::new(program).args(SEEDS.map(|it| it.to_string()))).lines().map(String::from).collect()
}

fn examine(arch: &str) {
    let (home, controller) = (Home::new(), Controller::build(arch));
    let open = home.open(&controller.file);
    assert_eq!(open.call("open_binary", json!({}))["arch"], arch);
    let functions = open.list("list_functions", json!({}));
    let entries = functions.iter().filter(|it| it["kind"] != "thunk").map(|it| number(&it["address"]));
    let score = controller.score(entries);
    assert!(score.f1() >= 97.0, "{score:x?}");

    let check = |address| open.call("check", json!({ "target": hex(address) }));
    let checked = Vec::from_iter(controller.functions.iter().map(|it| check(it.address)));
    let with = |status: &str| Vec::from_iter(checked.iter().filter(|it| it["status"] == status));
    assert!(with("differs").is_empty(), "{:#?}", with("differs"));
    assert!(100 * with("agrees").len() >= 85 * checked.len(), "{checked:#?}");

    for (kernel, truth) in KERNELS.iter().zip(true_results(&home).chunks(SEEDS.len())) {
        let call = json!({ "target": hex(controller.address_of(kernel)), "arguments": ["{}"], "each": SEEDS.map(|it| it.to_string()) });
        let runs = open.call("emulate", call);
        let result =
            |run: &Value| run["return_value"].as_str().map(|_| hex(number(&run["return_value"]) & 0xffff));
        let results = Vec::from_iter(runs["items"].as_array().unwrap().iter().filter_map(result));
        assert_eq!(results, truth, "{kernel}: {runs}");
    }
}

macro_rules! processors {
    ($($name:ident: $arch:literal)*) => { $(#[test] fn $name() { examine($arch) })* };
}

processors!(bpf: "bpf" msp430: "msp430" avr: "avr" avr_with_256_kb: "avr6" intel_8051: "8051" real_mode: "x86_16");

fn compiled<'h>(home: &'h Home, compiler: &str, source: &str, output: &str) -> Open<'h> {
    home.write("own.c", source);
    let mut words = compiler.split(' ');
    run(Command::new(words.next().unwrap()).args(words).arg("own.c").current_dir(home.path("")));
    home.open(home.path(output))
}

#[test]
fn an_interrupt_handler_has_no_parameters_whatever_it_saves() {
    let shared = "volatile unsigned char ticks; void (*volatile hook)(void);
        int main(void) { for (;;) ticks = 0; }";
    let home = Home::new();
    let source = format!("{shared} void timer(void) __interrupt(1) {{ ticks += 3; hook(); }}");
    let open = compiled(&home, "sdcc -mmcs51", &source, "own.ihx");
    open.call("open_binary", json!({ "arch": "8051" }));
    assert_has(&open.code("Vector2_Handler"), &["void Vector2_Handler(void)", "+= 3"]);

    let source = format!("#include <avr/interrupt.h>\n{shared} ISR(INT0_vect) {{ ticks += 3; hook(); }}");
    let open = compiled(&home, "avr-gcc -mmcu=atmega328p -Os -s -o own.elf", &source, "own.elf");
    assert_has(&open.code("Vector1_Handler"), &["void Vector1_Handler(void)", " 3;"]);
}

#[test]
fn an_8051_returns_four_bytes_as_one_number() {
    let source = "volatile unsigned long kept; unsigned long next(void) { return kept + 0x1020304; }
        int main(void) { for (;;) kept = next(); }";
    let home = Home::new();
    let open = compiled(&home, "sdcc -mmcs51", source, "own.ihx");
    open.call("open_binary", json!({ "arch": "8051" }));
    let code = home.printed("decompile", home.path("own.ihx"), &["--all"]);
    assert_has(&code, &["uint32_t sub_"]);
    assert_lacks(&code, &["gave up"]);
}

#[test]
fn an_ebpf_helper_is_called_by_its_name() {
    let source = "static long (*const now)(void) = (void *)5; static long (*const pid)(void) = (void *)14;
        __attribute__((section(\"kprobe/open\"))) long watch(void) { return now() ^ pid(); }";
    let home = Home::new();
    let open = compiled(&home, "clang-19 --target=bpf -O2 -c", source, "own.o");
    assert_has(&open.code("watch"), &["bpf_ktime_get_ns(", "bpf_get_current_pid_tgid("]);
}

fn assembled<'h>(home: &'h Home, name: &str, text: &str) -> Open<'h> {
    let source = home.write("own.asm", format!("bits 16\n{}", text.replace("; ", "\n")));
    run(Command::new("nasm").arg(source).arg("-o").arg(home.path(name)));
    home.open(home.path(name))
}

#[test]
fn a_boot_sector_opens_where_it_runs_and_shows_other_segments() {
    let home = Home::new();
    let open = assembled(
        &home,
        "boot",
        "org 0x7c00; mov ax, 0xb800; mov es, ax; mov word [es:160], 0x0741; mov si, text; call print; stop: hlt; jmp stop
        print: lodsb; test al, al; jz done; mov ah, 0x0e; int 0x10; jmp print; done: ret
        text: db 'No system was found on this disk', 0; times 510 - ($ - $$) db 0; dw 0xaa55",
    );
    let info = open.call("open_binary", json!({}));
    assert_eq!([&info["arch"], &info["base"]], ["x86_16", "0x7c00"]);
    assert_has(&info["warnings"].to_string(), &["is a guess", "55 AA"]);
    assert_in_order(&open.code("0x7c00"), &["set_es(0xb800)", "poke(0xb800, 0xa0, 0x741)"]);
    assert_eq!(column(&open.list("list_strings", json!({})), "text"), ["No system was found on this disk"]);
    assert_has(&open.code("0x7c15"), &["sys_int10h"]);
}

#[test]
fn what_the_bios_returns_is_not_taken_for_what_was_there_before() {
    let home = Home::new();
    let text = "org 0x100; mov ebx, 0x55aa; mov es, bx; mov ah, 0x41; int 0x13; mov [es:2], bx; mov [0x200], ebx; ret";
    let open = assembled(&home, "ask.com", text);
    open.call("open_binary", json!({ "arch": "x86_16" }));
    assert_has(&open.code("0x100"), &["poke(out_es, 2, ", "out_ebx"]);
}

#[test]
fn real_mode_code_can_have_values_of_32_bits() {
    let home = Home::new();
    let text =
        "org 0x100; mov eax, [0x200]; mov edx, 0x12345; call sum; mov [0x204], eax; call local; ret; align 16
        sum: lea eax, [eax + edx * 4]; ret; align 16
        local: push ebp; mov ebp, esp; push edx; lea eax, [ebp - 4]; call sum; mov esp, ebp; pop ebp; ret";
    let open = assembled(&home, "wide.com", text);
    open.call("open_binary", json!({ "arch": "x86_16" }));
    assert_has(&open.code("0x120"), &["int32_t a1", "int32_t a2"]);
    for target in ["0x100", "0x120"] {
        assert_eq!(open.call("check", json!({ "target": target }))["status"], "agrees", "{target}");
    }
    assert_has(&open.code("0x130"), &["warning: this takes an address on the stack"]);
}

#[test]
fn an_avr_calls_functions_beyond_128_kb() {
    let source = "volatile char port; __attribute__((noinline)) void put(char c) { port = c; }
        int main(void) { put(1); put(2); return 0; }";
    let home = Home::new();
    let open = compiled(
        &home,
        "avr-gcc -mmcu=atmega2560 -Os -Wl,--section-start=.text=0x3e000 -o own.elf",
        source,
        "own.elf",
    );
    assert_in_order(&open.code("main"), &["put(1)", "put(2)"]);
    assert_eq!(open.call("check", json!({ "target": "main" }))["status"], "agrees");
}

#[test]
fn a_dos_program_ends_where_it_exits() {
    let home = Home::new();
    let text =
        "org 0x100; mov dx, text; mov ah, 9; int 0x21; mov ax, 0x4c00; int 0x21; text: db 'Hello from DOS$'";
    let open = assembled(&home, "hello.com", text);
    open.call("open_binary", json!({ "arch": "x86_16" }));
    let code = open.code("0x100");
    assert_eq!(code.matches("sys_int21h").count(), 2, "{code}");
    assert_lacks(&code, &["halt_baddata", "in_"]);
    assert_eq!(open.list("disassemble", json!({ "target": "0x100" })).len(), 5);
}
