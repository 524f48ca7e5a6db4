//! Firmware: plain bytes, their wrappers, and what the user says of the device.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use fixtures::{Subject, Target, run};
use serde_json::json;

use crate::support::{Home, assert_has, assert_in_order, assert_lacks, column, hex, number};

/// A copy in which a string starts with `LOUD!`.
fn patched(home: &Home, file: &Path, text: &str) -> PathBuf {
    let strings = home.open(file).list("list_strings", json!({ "filter": text }));
    home.printed("patch", file, &[strings[0]["address"].as_str().unwrap(), "bytes", "4c4f554421", "--apply"]);
    let patched = file.with_added_extension("patched");
    home.printed("export", file, &["binary", patched.to_str().unwrap()]);
    patched
}

/// Builds C for a bare processor, and returns the ELF file and the raw one.
fn bare(home: &Home, name: &str, source: &str, flags: &str) -> [PathBuf; 2] {
    let (source, elf, raw) =
        (home.write(format!("{name}.c"), source), home.path(name), home.path(format!("{name}.bin")));
    let flags = format!("-Os -ffreestanding -nostdlib -fno-unwind-tables -fuse-ld=lld -Wl,-N,-s {flags}");
    run(Command::new("clang-19").args(flags.split(' ')).arg(source).arg("-o").arg(&elf));
    run(Command::new("llvm-objcopy-19").args(["-O", "binary"]).arg(&elf).arg(&raw));
    [elf, raw]
}

#[test]
fn cortex_m_firmware_finds_its_base_its_handlers_and_unused_code() {
    let home = Home::new();
    let [elf, raw, intel_hex] = fixtures::firmware(&home.path(""));
    let records = home.path("blink.srec");
    run(Command::new("llvm-objcopy-19").args(["-O", "srec"]).arg(&elf).arg(&records));
    let uf2 = home.write("blink.uf2", fixtures::uf2(&fs::read(&raw).unwrap(), 0x800_0000));
    let addresses = |file| {
        let functions = home.open(file).list("list_functions", json!({}));
        column(&functions, "address").into_iter().map(str::to_owned).collect::<Vec<_>>()
    };
    for (file, format) in [(&raw, "raw"), (&intel_hex, "intel_hex"), (&records, "s_record"), (&uf2, "uf2")] {
        let open = home.open(file);
        let info = open.call("open_binary", json!({}));
        assert_has(&info["warnings"].to_string(), &["is a guess", "vector table"]);
        assert_eq!([&info["format"], &info["base"], &info["arch"]], [format, "0x8000000", "arm"]);
        assert_eq!(addresses(file), addresses(&elf));
        assert_has(&open.code("Reset_Handler"), &["\"blink is starting\"", "data_20000000"]);
        assert_has(
            &column(&open.list("xrefs", json!({ "target": "0x20000000" })), "function").join(" "),
            &["SysTick_Handler"],
        );
        let patched = patched(&home, file, "blink is starting");
        assert_has(&home.open(&patched).code("Reset_Handler"), &["\"LOUD! is starting\""]);
    }
}

#[test]
fn intel_hex_is_read_however_it_was_saved_and_damage_is_placed() {
    let home = Home::new();
    let text = fs::read_to_string(&fixtures::firmware(&home.path(""))[2]).unwrap().replace("\r\n", "\n");
    let utf16: Vec<_> =
        "\u{feff}".encode_utf16().chain(text.encode_utf16()).flat_map(u16::to_le_bytes).collect();
    let variants = [
        format!("\u{feff}\n{}\x1a", text.replace('\n', " \r\n")).into_bytes(),
        text.to_lowercase().replace('\n', "\r").into_bytes(),
        utf16,
    ];
    for (number, bytes) in variants.into_iter().enumerate() {
        let info = home
            .open(home.write(format!("é {number}.hex"), bytes))
            .call("open_binary", json!({ "arch": "arm" }));
        assert_eq!((&info["function_count"], &info["warnings"]), (&json!(5), &json!([])));
    }
    let mut lines: Vec<_> = text.lines().map(str::to_owned).collect();
    lines[2].replace_range(9..11, "A5");
    assert_has(
        &home.open(home.write("bad.hex", lines.join("\n"))).refusal("open_binary", json!({})).1,
        &["line 3", "checksum"],
    );
}

#[test]
fn raw_code_takes_a_base_and_an_entry_and_its_gaps_are_guessed() {
    let home = Home::new();
    // mov eax, [0x7c20]; add eax, 7; ret
    let mut bytes = b"MZ\0\0\xa1\x20\x7c\0\0\x83\xc0\x07\xc3".to_vec();
    bytes.resize(0x100, 0xff);
    bytes.extend(b"This sentence is all that the second part holds.\0");
    let open = home.open(home.write("rom", bytes));
    open.call("open_binary", json!({ "arch": "x86", "layout": "raw", "base": "0x7c00", "entry": "0x7c04" }));
    // Nothing says that the variable is constant, so it is not folded away.
    assert_has(&open.code("entry"), &["data_7c20 + 7"]);
    let gaps = open.list("list_gaps", json!({}));
    let guess = |address| &gaps.iter().find(|gap| gap["address"] == address).unwrap()["guess"];
    assert_eq!([guess("0x7c24"), guess("0x7d00")], ["padding", "text"], "{gaps:?}");
    assert_has(&open.refusal("open_binary", json!({ "base": "0xffffffff0" })).1, &["passes the end"]);
}

#[test]
fn the_processor_and_the_base_of_plain_bytes_are_found_and_called_guesses() {
    let home = Home::new();
    for (triple, arch) in [
        ("i686-linux-gnu", "x86"),
        ("arm-linux-gnueabihf", "arm"),
        ("aarch64-linux-gnu", "aarch64"),
        ("mips-linux-gnu", "mips"),
        ("powerpc-linux-gnu", "powerpc"),
        ("riscv64-linux-gnu", "riscv64"),
        ("sparc64-linux-gnu", "sparc64"),
        ("m68k-linux-gnu", "m68k"),
        ("sh4-linux-gnu", "sh4"),
    ] {
        let flags = "-w -Os -fno-pic -no-pie -Wl,-z,noseparate-code,-Ttext-segment=0x12300000";
        let mut bytes =
            fs::read(fixtures::build(Subject::Lua, Target::Cross(triple), flags).stripped).unwrap();
        bytes[..64].fill(0xff);
        let info = home.open(home.write(arch, bytes)).call("open_binary", json!({}));
        assert_eq!(info["arch"], arch);
        // Their strings start at multiples of eight, so that many other bases fit nearly as well.
        if ["riscv64", "sparc64"].contains(&arch) {
            assert_has(&info["warnings"].to_string(), &["is a guess", "0x0 is assumed"]);
            continue;
        }
        assert_eq!(info["base"], "0x12300000");
        let guesses =
            [format!("the processor {arch} is a guess: "), "the base 0x12300000 is a guess: ".into()];
        assert_has(&info["warnings"].to_string(), &[&guesses[0], &guesses[1]]);
    }
    let mut random = fastrand::Rng::with_seed(3);
    let noise = home.write("noise", Vec::from_iter((0..1 << 20).map(|_| random.u8(..))));
    assert_has(&home.complaint("info", noise, &[]), &["give `arch`, and `base`"]);
    let packed = [&[1; 512][..], &fs::read(crate::support::lua().stripped).unwrap()].concat();
    assert_has(&home.complaint("info", home.write("disk", packed), &[]), &["lists the programs in it"]);
}

#[test]
fn no_code_is_guessed_in_text() {
    let home = Home::new();
    let messages =
        String::from_iter((0..12).map(|it| format!("\"Unknown command number {it} - try help\\n\",")));
    let source = format!(
        "const char *const messages[] = {{{messages}}};
        __attribute__((noinline)) void say(const char *text) {{ while (*text) *(volatile char *)0x9000000 = *text++; }}
        void _start(int number) {{ say(messages[number]); }}"
    );
    for (target, arch) in [
        ("armv7-none-eabi", "arm"),
        ("thumbv7m-none-eabi", "arm"),
        ("i686-linux-gnu -static -fno-pic -fno-asynchronous-unwind-tables -Wl,--build-id=none", "x86"),
    ] {
        let [_, raw] = bare(&home, &target[..5], &source, &format!("--target={target} -Wl,-Ttext=0"));
        let info = home.open(raw).call("open_binary", json!({ "arch": arch, "base": "0" }));
        assert_eq!([&info["function_count"], &info["string_count"]], [2, 12], "{target}");
    }
}

#[test]
fn a_function_that_start_up_code_registers_is_not_taken_for_main() {
    let home = Home::new();
    let source = r#"void (*volatile hook)(void);
        #define KEPT __attribute__((noinline))
        KEPT void at_exit(void (*function)(void)) { hook = function; }
        KEPT void finish(void) { *(volatile int *)0x40000000 = 0xf1; }
        KEPT void prepare(void) { *(volatile int *)0x40000000 = 0x11; }
        KEPT void work(void) { *(volatile int *)0x40000004 = 0x3a1; }
        void _start(void) { at_exit(finish); prepare(); work(); for (;;) {} }"#;
    for (name, flags) in [("bare", "-Wl,-Ttext=0x8000000"), ("with its headers", "-Wl,--no-omagic")] {
        let [elf, _] = bare(&home, name, source, &format!("--target=thumbv7m-none-eabi {flags}"));
        assert_eq!(home.open(elf).call("open_binary", json!({}))["main"], json!(null), "{name}");
    }
}

const SVD: &str = r#"<?xml version="1.0" encoding="utf-8"?>
<device><name>Chip</name><size>32</size><peripherals>
  <peripheral><name>UART0</name><baseAddress>0x40013000</baseAddress>
    <interrupt><name>UART0</name><value>0</value></interrupt>
    <registers>
      <register><name>STATUS</name><addressOffset>0</addressOffset></register>
      <register><name>DATA</name><addressOffset>4</addressOffset></register>
      <register><dim>2</dim><dimIncrement>2</dimIncrement><name>RATE%s</name><addressOffset>8</addressOffset><size>16</size></register>
    </registers>
  </peripheral>
  <peripheral derivedFrom="UART0"><name>UART1</name><baseAddress>0x40014000</baseAddress></peripheral>
</peripherals></device>"#;

#[test]
fn registers_are_named_by_an_svd_file_and_each_access_to_a_device_stays() {
    let home = Home::new();
    let source = r#"#define AT(type, address) (*(volatile type *)(address))
        void reset(void) {
            AT(short, 0x4001400a) = 96;
            while (!(AT(int, 0x40013000) & 2)) {}
            AT(int, 0x40013004) = 0x55;
            AT(int, 0x40013004) = 0x56;
            AT(int, 0x40014004);
            AT(int, 0x10000010) = 7;
        }
        void receive(void) { AT(int, 0x40014004) = AT(int, 0x40013004) - AT(int, 0x40013004); }
        void fault(void) { for (;;) {} }
        __attribute__((section(".vectors"))) void *const vectors[] = {(void *)0x20005000, reset, fault, fault, [16] = receive};"#;
    let script = home
        .write("layout", "SECTIONS { .text 0x8000000 : { *(.vectors) *(.text*) } /DISCARD/ : { *(.ARM*) } }");
    let [elf, raw] = bare(
        &home,
        "chip",
        source,
        &format!("--target=thumbv7m-none-eabi -Wl,--entry=reset,-T,{}", script.display()),
    );
    home.printed("info", &elf, &["--region", "device:0x40000000+0x1000"]);
    assert_in_order(&home.printed("sections", &elf, &[]), &[".text", "0x40000000", "4096", "device"]);
    let open = home.open(&raw);
    open.call("open_binary", json!({ "regions": ["device:0x40000000+0x100000", "ram:0x10000000+0x100"] }));
    assert_in_order(
        &open.code("Reset_Handler"),
        &["data_40013000", "= 0x55", "= 0x56", "data_40014004", "data_10000010 = 7"],
    );

    let saved = format!("\u{feff}{}", SVD.replace('\n', "\r\n"));
    open.call("open_binary", json!({ "svd": home.write("chip é.svd", saved) }));
    let code = open.code("Reset_Handler");
    assert_in_order(
        &code,
        &["UART1_RATE1 = ", "while", "UART0_STATUS", "UART0_DATA = ", "UART0_DATA = ", "UART1_DATA"],
    );
    assert_eq!(open.code("UART0_IRQHandler").matches("UART0_DATA").count(), 2);
    let users = open.list("xrefs", json!({ "target": "UART0_DATA" }));
    assert_eq!(BTreeSet::from_iter(column(&users, "function")), ["Reset_Handler", "UART0_IRQHandler"].into());

    let refusal = open.refusal("open_binary", json!({ "svd": home.write("other.svd", "<html>") })).1;
    assert_has(&refusal, &["other.svd", "no SVD file"]);
    assert_has(&open.code("Reset_Handler"), &["UART0_STATUS"]);
}

#[test]
fn a_file_can_lie_in_several_regions() {
    let home = Home::new();
    // mov eax, 0x90000000; ret
    let bytes = [&b"\xb8\0\0\0\x90\xc3\xcc\xcc"[..], b"far from the code\0"].concat();
    let (file, regions) = (home.write("rom", bytes), ["flash:0x1000+8", "flash:0x90000000+0x100@8"]);
    let open = home.open(&file);
    open.call("open_binary", json!({ "arch": "x86", "regions": regions }));
    assert_has(&open.code("0x1000"), &["\"far from the code\""]);
    for (region, cause) in [
        ("flash:0+8@0x100", "starts after the file"),
        ("ram:0xffffff00+0x200", "passes the end"),
        ("rom:0+8", "is no region"),
    ] {
        assert_has(&home.complaint("info", &file, &["--region", region]), &[cause]);
    }
    assert_eq!(open.call("open_binary", json!({ "base": "0x2000" }))["entry"], "0x2000");
}

#[test]
fn a_uimage_opens_packed_or_not_and_is_whole_after_a_patch() {
    let home = Home::new();
    let lua = fixtures::build(
        Subject::Lua,
        Target::Cross("mips-linux-gnu"),
        "-w -Os -fno-pic -no-pie -Wl,-z,noseparate-code,-Ttext-segment=0x12300000",
    );
    let entry = hex(lua.address_of("main"));
    for (method, packer) in [("none", "cat"), ("gzip", "gzip -c"), ("lzma", "xz -c --format=lzma")] {
        let (packed, image) = (home.path("packed"), home.path(method));
        let mut words = packer.split(' ');
        let output = Command::new(words.next().unwrap()).args(words).arg(&lua.stripped).output().unwrap();
        fs::write(&packed, output.stdout).unwrap();
        let flags = format!("-A mips -O linux -T kernel -C {method} -a 0x12300000 -e {entry} -d");
        run(Command::new("mkimage").args(flags.split(' ')).arg(&packed).arg(&image));
        let info = home.open(&image).call("open_binary", json!({}));
        assert_eq!([&info["format"], &info["arch"], &info["entry"]], ["uimage", "mips", &entry]);
        assert_lacks(&info["warnings"].to_string(), &["checksum"]);
    }
    run(Command::new("dumpimage").args(["-T", "kernel"]).arg("-o").arg(home.path("out")).arg(patched(
        &home,
        &home.path("none"),
        "stack overflow",
    )));
    assert!(fs::read(home.path("out")).unwrap().windows(5).any(|it| it == b"LOUD!"));
    assert_has(
        &home.complaint("patch", home.path("gzip"), &[&entry, "bytes", "00", "--apply"]),
        &["compressed"],
    );
}

#[test]
fn an_esp_image_opens_and_is_whole_after_a_patch() {
    let home = Home::new();
    let source = r#"char greeting[] = "hello from the chip";
        __attribute__((noinline)) void say(const char *text) { while (*text) *(volatile char *)0x60000000 = *text++; }
        void _start(void) { for (;;) say(greeting); }"#;
    let [elf, _] = bare(
        &home,
        "chip",
        source,
        "--target=riscv32-none-elf -march=rv32imc -Wl,-Ttext=0x40380000,-Tdata=0x3fc88000",
    );
    let image = home.path("chip.img");
    let esptool = || {
        let mut command = Command::new(fixtures::python_tool("esptool"));
        command.args(["--chip", "esp32c3"]);
        command
    };
    run(esptool().arg("elf2image").arg("-o").arg(&image).arg(&elf));
    let open = home.open(&image);
    let info = open.call("open_binary", json!({}));
    assert_eq!(
        [&info["format"], &info["arch"], &info["warnings"]],
        [&json!("esp"), &json!("riscv32"), &json!([])]
    );
    assert_eq!(number(&info["entry"]), number(&home.open(&elf).call("open_binary", json!({}))["entry"]));
    assert_has(&open.code("entry"), &["hello_from_the_chip"]);
    let report = run(esptool().arg("image-info").arg(patched(&home, &image, "hello from")));
    assert_eq!((report.matches("(valid)").count(), report.contains("invalid")), (2, false), "{report}");
}

#[test]
fn a_uefi_module_opens_with_its_headers_or_terse() {
    let home = Home::new();
    let source = "const short *text = L\"a message at boot\"; long start(void *own, long (**table)(const short *)) { return table[3](text) + 1; }";
    let (source, module) = (home.write("module.c", source), home.path("module.efi"));
    let flags = "--target=x86_64-windows-msvc -O1 -w -nostdlib -fuse-ld=lld -Wl,/subsystem:efi_boot_service_driver,/entry:start,/align:32,/driver";
    run(Command::new("clang-19").args(flags.split(' ')).arg(source).arg("-o").arg(&module));
    let terse = home.write("module.te", fixtures::terse(&fs::read(&module).unwrap()));
    let codes = [module, terse].map(|file| {
        let open = home.open(file);
        assert_eq!(open.call("open_binary", json!({}))["kind"], "uefi");
        assert_has(&column(&open.list("list_strings", json!({})), "text").join(" "), &["a message at boot"]);
        open.code("entry")
    });
    assert_eq!(codes[0], codes[1]);
}
