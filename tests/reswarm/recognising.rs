//! Code that does not mean what its instructions seem to say, in programs that cannot be run here.

use std::path::PathBuf;
use std::process::Command;

use crate::support::{Home, assert_has, assert_in_order, assert_lacks};

/// Compiles with a command, and decompiles one function.
fn code(command: &str, source: &str, function: &str) -> String {
    let home = Home::new();
    home.open(build(&home, command, source)).code(function)
}

fn build(home: &Home, command: &str, source: &str) -> PathBuf {
    let mut words = command.split_whitespace();
    let mut compiler = Command::new(words.next().unwrap());
    let file = home.write(if command.contains("++") { "source.cc" } else { "source.c" }, source);
    fixtures::run(compiler.arg(file).args(words).arg("-o").arg(home.path("built.exe")));
    home.path("built.exe")
}

const CORTEX_M0: &str =
    "-mthumb -mcpu=cortex-m0 -mfloat-abi=soft -Os -nostdlib -static -fno-pic -Wl,-e,start,-Ttext=0x8000000";

#[test]
fn each_read_of_a_device_stays_and_a_flag_in_ram_is_read_again() {
    let source = "volatile int ticks; void start(void) { while (ticks < 9); *(volatile int *)0x40001000; *(volatile int *)0x40001000; }";
    let code = code(&format!("arm-linux-gnueabihf-gcc {CORTEX_M0}"), source, "start");
    assert_eq!(code.matches("0x40001000").count(), 2, "{code}");
    assert_has(&code, &["while (ticks <"]);
}

#[test]
fn what_is_read_before_a_loop_that_waits_is_not_read_in_it_or_after_it() {
    let source = "volatile unsigned ticks, done; unsigned level;
        void wait(unsigned count) { unsigned start = ticks; while (ticks - start < count); }
        unsigned before(void) { unsigned old = *(volatile unsigned *)&level; while (!done); return old; }";
    for compiler in
        ["gcc -O2 -shared -fPIC -fvisibility=protected", &format!("arm-linux-gnueabihf-gcc {CORTEX_M0}")]
    {
        assert_has(&code(compiler, source, "wait"), &["v1 = ticks;\n  while (", " - v1 < a1"]);
        assert_has(&code(compiler, source, "before"), &["v1 = level;", "return v1;"]);
    }
}

#[test]
fn two_reads_of_one_place_keep_their_order() {
    let source = "volatile unsigned high, low;
        unsigned steady(void) { unsigned first, value; do { first = high; value = low; } while (first != high); return value; }
        unsigned elapsed(volatile unsigned *timer) { unsigned start = *timer; return *timer - start; }
        void keep(volatile unsigned *from, unsigned *to) { unsigned old = *from; if (*from > 5) *to = old; }";
    let code = |function| code("gcc -O2 -shared -fPIC -fvisibility=protected", source, function);
    assert_has(&code("steady"), &["    v1 = high;\n    v2 = low;\n", "return v2;"]);
    assert_has(&code("elapsed"), &["v1 = *a1;", "return *a1 - v1;"]);
    assert_has(&code("keep"), &["v1 = *a1;", "*a2 = v1;"]);
}

#[test]
fn reads_of_devices_keep_their_order() {
    let source = "void start(int *to) { int a = *(volatile int *)0x40001000, b = *(volatile int *)0x40002000; *to = b / 3 - a; }";
    let code = code(&format!("arm-linux-gnueabihf-gcc {CORTEX_M0} -mcpu=cortex-m3"), source, "start");
    let lines =
        ["0x40001000", "0x40002000"].map(|it| code.lines().position(|line| line.contains(it)).unwrap());
    assert!(lines[0] < lines[1], "{code}");
}

#[test]
fn a_retpoline_is_the_call_that_it_stands_for() {
    let source = "int apply(int (*action)(int), int value) { return action(value + 1) * 2; }";
    let code = code(
        "gcc -O2 -shared -fPIC -fcf-protection=none -mindirect-branch=thunk -mfunction-return=thunk",
        source,
        "apply",
    );
    assert_has(&code, &["(*a1)(a2 + 1", " * 2;"]);
    assert_lacks(&code, &["thunk"]);
}

#[test]
fn a_stdcall_through_a_table_takes_its_arguments_off_the_stack() {
    let source = "struct table { int (__stdcall *put)(void *, int, int); };
        __declspec(dllexport) int feed(struct table **object, int first, int second) {
          (*object)->put(object, 1, first);
          return (*object)->put(object, 2, second) + first;
        }";
    let code = code(
        "i686-w64-mingw32-gcc -O2 -shared -mpush-args -mno-accumulate-outgoing-args -mno-stack-arg-probe",
        source,
        "feed",
    );
    assert_has(&code, &["(a1, 1, a2)", "(a1, 2, a3)"]);
}

#[test]
fn an_import_without_a_prototype_gets_all_that_is_passed_or_a_warning() {
    let source = r#"namespace ui { void show(const char *, long, long); }
        extern "C" void print(const char **text, long size) { ui::show(*text, size + 1, (long)text[1]); }
        extern "C" void relay(const char *text, long size, long flags) { ui::show(text, size, flags); }"#;
    let home = Home::new();
    let open = home.open(build(&home, "g++ -O2 -shared -fPIC", source));
    assert_has(&open.code("print"), &["ui::show(a1->field_0, a2 + 1, a1->field_8)"]);
    assert_has(&open.code("relay"), &["// warning: this call's arguments are guessed"]);
}

#[test]
fn a_system_call_has_its_name_and_its_arguments() {
    let source = r#"long leave(long status) { register long number __asm__("x8") = 57, first __asm__("x0") = status + 1;
        __asm__ volatile("svc 0" : "+r"(first) : "r"(number) : "memory"); return first * 3; }"#;
    assert_has(
        &code("aarch64-linux-gnu-gcc -O2 -shared -fPIC", source, "leave"),
        &["sys_close(", " + 1) * 3"],
    );
}

#[test]
fn a_variable_of_the_thread_has_its_name_in_every_model() {
    let source = "__thread int depth; int enter(void) { return depth += 3; }";
    for compiler in ["gcc", "gcc -ftls-model=initial-exec", "gcc -mtls-dialect=gnu2", "aarch64-linux-gnu-gcc"]
    {
        let code = code(&format!("{compiler} -O2 -shared -fPIC"), source, "enter");
        assert_has(&code, &["depth = "]);
        assert_lacks(&code, &["tls", "warning"]);
    }
}

#[test]
fn a_large_frame_shows_nothing_of_its_probes() {
    let source = "void fill(char *, int); void large(int size) { char buffer[40000]; fill(buffer, size); }";
    let code =
        code("gcc -O2 -shared -fPIC -fstack-clash-protection -fstack-protector-strong", source, "large");
    assert_has(&code, &["fill(var_"]);
    assert_lacks(&code, &["while", "warning"]);
}

#[test]
fn a_member_after_a_large_buffer_is_stored_and_read_again() {
    let source = "struct reader { char text[70000]; long count; }; void fill(struct reader *);
        long twice(long first) { struct reader it; it.count = first; fill(&it); it.count = 22; fill(&it); return it.count; }";
    let code = code("gcc -O2 -shared -fPIC", source, "twice");
    assert_in_order(&code, &[" = a1;", "fill(", " = 0x16;", "fill(", "return "]);
    assert_lacks(&code, &["return 0x16"]);
}

#[test]
fn two_results_are_returned_together() {
    let source = "struct span { const char *start; long length; };
        __attribute__((noipa)) struct span rest(const char *text, long length) { return (struct span){text + 1, length - 1}; }
        int main(int count, char **words) { struct span it = rest(*words, count); return it.start[it.length]; }";
    let home = Home::new();
    let program = build(&home, "gcc -O2", source);
    assert_in_order(&home.open(&program).code("rest"), &["return (results2){", " + 1", "a2 - 1};"]);
    assert_has(&home.printed("check", &program, &["rest"]), &["agrees"]);
}

#[test]
fn a_flag_in_a_calls_second_result_is_only_its_lowest_byte() {
    let source = "struct Found { long *place; bool is_new; };
        __attribute__((noipa)) Found add(long *set) { return {set + *set, *set > 4}; }
        extern \"C\" __attribute__((noipa)) void visit(long *a, long *b) { if (a && add(a).is_new) { *b += 2; visit(b, a); *a = 0; } }
        long *place(long *set) { Found it = add(set); return it.is_new ? it.place : 0; }
        int main() { long set[9] = {}; visit(set, set + 2); return place(set) != 0; }";
    let home = Home::new();
    let program = build(&home, "g++ -O2 -fno-inline -fstack-protector-all", source);
    assert_has(&home.open(&program).code("visit"), &["(char)add(", "a1).r1 != "]);
    assert_has(&home.printed("check", &program, &["visit"]), &["agrees"]);
}

#[test]
fn what_is_passed_to_a_method_of_std_string_is_one() {
    let source = "#include <string>
        extern \"C\" int greet(std::string &text, const std::string &name) { text = name; return text.size() > 9 ? text.compare(\"x\") : 7; }";
    assert_has(
        &code("g++ -O1 -shared -fPIC", source, "greet"),
        &["greet(std::string *a1, std::string *a2)", "a1->size"],
    );
}

#[test]
fn a_virtual_call_has_its_slot_and_its_targets_without_type_information() {
    let source = "struct Shape { virtual int corners() = 0; virtual int area(int scale) = 0; };
        struct Square : Shape { int side = 3; int corners() { return 4; } int area(int scale) { return side * side * scale; } };
        struct Dot : Shape { int corners() { return 0; } int area(int scale) { return scale / 77; } };
        extern \"C\" __attribute__((noipa)) int measure(Shape *it) { return it->area(5) + 1; }
        int main(int count, char **) { return measure(count > 1 ? (Shape *)new Square : new Dot); }";
    let home = Home::new();
    let open = home.open(build(&home, "g++ -O1 -fno-rtti -s -Wl,--export-dynamic-symbol=measure", source));
    assert_has(&open.code("measure"), &["a1->vtable->virtual_1)(a1, 5)"]);
    assert_eq!(open.list("list_classes", serde_json::json!({})).len(), 2);
    let targets = home.printed("xrefs", home.path("built.exe"), &["measure", "--direction", "from"]);
    assert_eq!(targets.matches("::virtual_1").count(), 2, "{targets}");
}

#[test]
fn relocations_are_applied_however_they_are_stored() {
    let source = "static const char *const names[] = {\"first\", \"second\"}; const char *const *volatile all = names;
        const char *const last = \"the last one\"; const char *get(void) { return *(const char *const volatile *)&last; }";
    let linkers =
        ["-Wl,-z,pack-relative-relocs", "-fuse-ld=lld -Wl,--pack-dyn-relocs=android", "-Wl,--emit-relocs"];
    for linker in linkers {
        let code = code(&format!("clang-19 -O2 -shared -fPIC -Wl,-Bsymbolic {linker}"), source, "get");
        assert_has(&code, &["\"the last one\""]);
    }
}

#[test]
fn risc_v_has_floats_in_their_own_registers_and_late_arguments_on_the_stack() {
    let source = "long last(long a, long b, long c, long d, long e, long f, long g, long h, long i, double x) { return i * 3 + (long)x; }";
    let code = code("riscv64-linux-gnu-gcc -O2 -shared -fPIC", source, "last");
    assert_has(&code, &["double a9", "int64_t a10)", "a10 * 3"]);
}

#[test]
fn a_float_that_is_left_over_is_neither_a_result_nor_a_parameter() {
    let source = "__attribute__((noipa)) long clamp(double *p, int is_real) {
        if (!is_real) return 7;
        double x = *p;
        if (x < -9e18) return -1;
        return x > 9e18 ? 1 : (long)x;
    }
    __attribute__((noipa)) double twice(double x) { return x + x; }
    double use(double *p, int n) { double x; if (n > 1) x = p[1]; long all = clamp(p, n); return n > 1 ? twice(x) : all; }";
    assert_has(
        &code("gcc -O2 -shared -fPIC -fno-semantic-interposition", source, "clamp"),
        &["int64_t clamp(", " *a1, int32_t a2)"],
    );
}

#[test]
fn a_part_of_a_structure_on_the_stack_is_no_long_double() {
    let source = "struct node { int context[4]; void *id, *tree; };
    __attribute__((noipa)) static long start(struct node node) { return *(long *)&node.context[1]; }
    long use(struct node *node, int (*get)(void)) { get(); return start(*node) + 1; }";
    let code = code("gcc -O2 -shared -fPIC", source, "start");
    assert_has(&code, &["start(words3 a1)"]);
    assert!(!code.contains("(long double a1"), "{code}");
}

#[test]
fn a_structure_that_is_returned_by_value_has_its_address() {
    let source = "struct node { long a, b, c; };
    __attribute__((noipa)) static struct node make(long a) { return (struct node){a, 2, 3}; }
    long use(long a) { return make(a).c; }";
    for compiler in ["aarch64-linux-gnu-gcc", "i686-linux-gnu-gcc"] {
        let command = format!("{compiler} -O2 -shared -fPIC");
        assert_has(&code(&command, source, "make"), &["*result", "result->field_0 = "]);
        let caller = code(&command, source, "use");
        assert!(caller.contains("&var_") && !caller.contains("warning"), "{caller}");
    }
}

#[test]
fn a_local_does_not_hide_the_function_that_has_its_name() {
    let source = "#include <errno.h>
    #include <error.h>
    #include <unistd.h>
    void finish(int fd) { while (errno == EINTR) { error(0, errno, \"again\"); close(fd); } }";
    assert_has(
        &code("gcc -O2 -shared -fPIC", source, "finish"),
        &["error_ = __errno_location()", " error(0, "],
    );
}

#[test]
fn the_sign_of_each_lane_is_gathered() {
    let source =
        "int same(const char *text) { return __builtin_memcmp(text, \"sixteen letters\", 16) == 0; }";
    let home = Home::new();
    let open = home.open(build(&home, "clang-19 -O2 -shared -fPIC", source));
    assert_lacks(&open.code("same"), &["uint128_t"]);
    assert_has(&open.code("same"), &["== 'i') << 1)", "== 'l') << 8)", "== 's') << 0xe)"]);
}

#[test]
fn a_wide_argument_whose_address_is_taken_comes_after_the_unused_register() {
    let source = "void fill(long long *);
    __attribute__((noipa)) static int take(int a, int b, int c, long long wide) { fill(&wide); return a + b + c + (wide >> 32); }
    int give(int a) { return take(a, 2, 3, 0x500000004) + 1; }";
    let code = code("arm-linux-gnueabihf-gcc -O2 -shared -fPIC", source, "give");
    assert_has(&code, &["take(a1, 2, 3, ", ", 4, 5)"]);
}

#[test]
fn an_unknown_callee_gets_all_that_is_pushed_for_it() {
    let source = "struct methods { int (*read)(void *, char *, int, long long); };
    void note(char *);
    int fetch(struct methods *it, unsigned page, unsigned size) {
      char room[8]; note(room); return it->read(it, room, 8, (unsigned long long)page * size) + 1; }";
    assert_has(&code("i686-linux-gnu-gcc -O2 -shared -fPIC", source, "fetch"), &[", 8, ", ">> 0x20)) + 1"]);
}

#[test]
fn code_that_is_not_optimised_has_the_returns_and_loops_of_its_source() {
    let source = "int more(void); void work(int);
        void guarded(int a, int b) { if (!a) return; work(1); if (b) work(2); }
        int shared(int a) { do { if (more()) { work(1); break; } if (more() < 0) return -1; } while (a--); return 0; }
        void marked(char *text, int size) {
          int at = 0;
          while (at < size) { int mark = at; while (at < size && text[at]) at++; work(at - mark); at += 2; }
        }";
    let code = |function| code("gcc -O0 -shared -fPIC", source, function);
    assert_has(&code("guarded"), &["if (a1 == 0) {\n    return;\n  }", "work(2);\n  }\n}"]);
    assert_eq!(code("shared").matches("return 0;").count(), 1);
    assert_lacks(&code("marked"), &["while (true)"]);
}

#[test]
fn arms_pop_of_only_the_program_counter_is_a_return() {
    let source = "__attribute__((noipa)) int fill(int *cells) { return cells[0]++; }
        __attribute__((noipa)) int next(int a) { int cells[3]; cells[0] = a; return fill(cells) + 1; }
        int main(int count) { return next(count); }";
    let home = Home::new();
    let program = build(&home, "arm-linux-gnueabihf-gcc -marm -O2 -fno-stack-protector", source);
    let code = home.open(&program).code("next");
    assert_has(&code, &["return fill(", ") + 1;"]);
    assert_lacks(&code, &["warning"]);
    assert_has(&home.printed("check", &program, &["next"]), &["agrees"]);
}
