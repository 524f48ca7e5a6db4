//! Patches at each level, in files that are then run or read by other tools.

use std::fs;
use std::process::Command;

use fixtures::{Target, run};
use serde_json::json;

use crate::patient::{PLAIN, Patient, check, request};
use crate::support::{assert_has, hex, number};

const ARM: Target = Target::Cross("arm-linux-gnueabihf");

/// Larger than the original. It needs an import that the program lacks, and keeps a pointer and a count of its own.
const TOTAL: &str = r#"int total(const int *items, int count) {
    static const char *volatile word = "adding";
    static int calls;
    int sum = atoi("1000");
    for (int i = 0; i < count; i++) sum += fee(items[i]) / rate;
    printf("%s %d items at %d, call %d\n", word, count, rate, ++calls);
    return sum;
}"#;

/// The assembly returns 42, and adds one to the first argument.
fn four_levels(patient: &Patient, [answer, increment]: [&str; 2]) {
    let (original, mut expected) = (fs::read(&patient.file).unwrap(), PLAIN.to_owned());
    let mut sees = |old: &str, new: &str| {
        expected = expected.replacen(old, new, 1);
        assert_eq!(patient.output(), expected);
    };
    let text = hex(patient.address_of_text("fee %d"));
    patient.apply(json!({ "target": text, "kind": "bytes", "source": "46 45 45", "expect": "666565" }));
    sees("fee", "FEE");
    patient.patch("limit", "assembly", answer);
    sees("limit 15", "limit 42");
    patient.patch("announce", "inject", r#"void watch(int visit) { printf("announce(%d)\n", visit); }"#);
    sees("tariff", "announce(1)\ntariff");
    patient.patch("is_adult", "inject", increment);
    sees("adult 0", "adult 1");
    let preview = patient.patch("total", "function", TOTAL);
    assert_has(check(&preview, "imports").1, &["atoi"]);
    sees("total 321", "adding 3 items at 7, call 1\ntotal 1321");
    // Its caller keeps values in registers that `printf` changes.
    patient.patch(
        "twice",
        "function",
        r#"int twice(int value) { printf("<%d>", value); return value * 2 + rate; }"#,
    );
    assert_eq!(patient.output().replace("<3><1>", "<1><3>"), expected.replace("blend", "<1><3>blend"));
    assert_has(&patient.open().code("total"), &["fee(", "rate", "%s %d items at %d"]);

    for patch in patient.open().list("list_patches", json!({})).iter().rev() {
        patient.open().call("undo", json!({ "change": patch["change"] }));
    }
    assert!(fs::read(patient.export()).unwrap() == original && fs::read(&patient.file).unwrap() == original);
}

const X86_64: [&str; 2] = ["mov eax, 42; ret", "inc edi"];

#[test]
fn a_position_independent_program() {
    four_levels(&Patient::new(Target::Gcc, "-fcf-protection -Wl,-z,now"), X86_64);
}

#[test]
fn a_program_at_a_fixed_address() {
    four_levels(&Patient::new(Target::Gcc, "-no-pie -fno-pie"), X86_64);
}

#[test]
fn a_program_with_no_section_table() {
    let without_sections =
        |bytes: &mut Vec<u8>| [0x28..0x30, 0x3c..0x40].into_iter().for_each(|it| bytes[it].fill(0));
    four_levels(&Patient::changed(Target::Gcc, "", without_sections), X86_64);
}

#[test]
fn x86() {
    four_levels(
        &Patient::new(Target::Cross("i686-linux-gnu"), ""),
        ["mov eax, 42; ret", "inc dword ptr [esp + 4]"],
    );
}

#[test]
fn arm_and_thumb() {
    for flags in ["-marm", "-mthumb"] {
        four_levels(&Patient::new(ARM, flags), ["mov r0, #42; bx lr", "add r0, r0, #1"]);
    }
}

#[test]
fn aarch64() {
    four_levels(
        &Patient::new(Target::Cross("aarch64-linux-gnu"), ""),
        ["mov w0, #42; ret", "add w0, w0, #1"],
    );
}

#[test]
fn a_windows_program() {
    four_levels(&Patient::new(Target::Mingw, "-D__USE_MINGW_ANSI_STDIO=0"), ["mov eax, 42; ret", "inc ecx"]);
}

#[test]
fn a_32_bit_windows_program_in_the_emulator() {
    let patient = Patient::new(Target::Cross("i686-w64-mingw32"), "");
    patient.patch("total", "function", TOTAL);
    let arguments = json!({ "target": "total", "arguments": ["hex:0100000002000000", "2"] });
    let run = patient.home.open(patient.export()).call("emulate", arguments).to_string();
    assert_has(&run, &["adding 2 items at 7, call 1", "0x3eb"]);
}

#[test]
fn a_cave_takes_code_without_a_new_segment() {
    let patient = Patient::new(Target::Gcc, "");
    let source = r#"void watch(int amount) { printf("fee(%d)\n", amount); }"#;
    patient.apply(json!({ "target": "fee", "kind": "inject", "source": source, "place": "cave" }));
    assert_eq!(patient.output(), PLAIN.replace("fee", "fee(10)\nfee"));
    assert_eq!(fs::read(patient.export()).unwrap().len(), fs::read(&patient.file).unwrap().len());
}

#[test]
fn a_hook_at_any_instruction_leaves_the_program_as_it_was() {
    for target in [Target::Gcc, Target::Cross("i686-linux-gnu"), ARM, Target::Cross("aarch64-linux-gnu")] {
        let (patient, mut hooks) = (Patient::new(target, ""), 0);
        for function in ["announce", "total"] {
            let (listing, mut free) = (patient.open().list("disassemble", json!({ "target": function })), 0);
            for address in listing.iter().map(|it| number(&it["address"])) {
                let tried = (address >= free).then(|| {
                    patient.open().try_call("preview_patch", request(&hex(address), "inject", "nop"))
                });
                match tried {
                    Some(Ok(preview)) => {
                        patient.open().call("apply_patch", json!({ "preview": preview["preview"] }));
                        (free, hooks) = (
                            address + preview["before"]["bytes"].as_str().unwrap().len() as u64 / 2,
                            hooks + 1,
                        );
                    }
                    Some(Err(error)) => assert_eq!(error["code"], "invalid_argument", "{error}"),
                    None => {}
                }
            }
        }
        assert!(hooks >= 8, "{target:?} took {hooks}");
        assert_eq!(patient.output(), PLAIN, "{target:?}");
    }
}

#[test]
fn a_mach_o_file_stays_valid_and_is_signed_again() {
    for (triple, answer) in [("x86_64-macos", X86_64[0]), ("aarch64-macos", "mov w0, #42; ret")] {
        let patient = Patient::new(Target::Apple(triple), "-Wl,-headerpad,0x400");
        patient.patch(&hex(patient.address_of_text("fee %d")), "bytes", "464545");
        patient.patch("limit", "assembly", answer);
        patient.patch("announce", "inject", r#"void watch(int visit) { printf("announce(%d)\n", visit); }"#);
        let total = r#"int total(int *items, int count) { printf("%d items at %d\n", count, rate); return fee(*items); }"#;
        let code = number(&patient.patch("total", "function", total)["code"]);
        let path = patient.export();
        let dump = |flags: &[&str]| run(Command::new("llvm-objdump-19").args(flags).arg(&path));
        assert_has(
            &dump(&["--macho", "--private-headers", "--bind", "--lazy-bind", "--rebase"]),
            &["_printf"],
        );
        assert_has(&dump(&["-d"]), &["0x2a", &format!("{code:x}:")]);
        let main = patient
            .home
            .open(&path)
            .call("emulate", json!({ "target": patient.at("main"), "arguments": ["1", "0"] }));
        assert_has(&main.to_string(), &["announce(1)", "FEE 73", "3 items at 7", "total 10"]);
        if triple.starts_with("aarch64") {
            assert_signed(&fs::read(&path).unwrap());
        }
    }
}

/// Each page before the code directory has its hash there.
fn assert_signed(file: &[u8]) {
    use sha2::Digest;
    let directory = &file[file.windows(4).rposition(|it| it == [0xfa, 0xde, 0x0c, 0x02]).unwrap()..];
    let field = |at: usize| u32::from_be_bytes(directory[at..at + 4].try_into().unwrap()) as usize;
    let pages = file[..field(32)].chunks(1 << directory[39]);
    assert!(field(12) & 2 != 0 && pages.len() == field(28) && file.len() - directory.len() - field(32) < 64);
    for (page, hash) in pages.zip(directory[field(16)..].chunks(32)) {
        assert_eq!(sha2::Sha256::digest(page)[..], *hash);
    }
}

#[test]
fn the_other_processors_assemble_as_llvm_reads_them() {
    let cases = [
        ("mips-linux-gnu", "b fee\nli $v0, 42", "0x2a"),
        ("powerpc-linux-gnu", "li r3, 42\nb fee", "42"),
        ("riscv64-linux-gnu", "li a0, 42\nj fee", "0x2a"),
        ("sparc64-linux-gnu", "ba fee\nmov 42, %o0", "42"),
    ];
    for (triple, source, constant) in cases {
        let patient = Patient::new(Target::Cross(triple), "");
        let preview = patient.patch("limit", "assembly", source);
        assert_has(&preview["after"]["assembly"].to_string(), &["fee"]);
        let (start, size) =
            (number(&preview["address"]), preview["after"]["bytes"].as_str().unwrap().len() as u64 / 2);
        let range = [format!("--start-address={start}"), format!("--stop-address={}", start + size)];
        let listing = run(Command::new("llvm-objdump-19")
            .args(["-d", "--no-show-raw-insn"])
            .args(range)
            .arg(patient.export()));
        assert_has(&listing, &[constant]);
        assert!(listing.contains(&patient.at("fee")) || triple.starts_with("sparc"), "{listing}");
        // MIPS code finds its globals from the address that it was called at.
        if !triple.starts_with("mips") {
            assert_eq!(patient.output(), PLAIN.replace("limit 15", "limit 297"), "{triple}");
        }
    }
}

#[test]
fn a_pe_gets_its_checksum_and_a_warning_about_its_signature() {
    let mut patient = Patient::new(Target::Mingw, "");
    let folder = patient.home.path("");
    let tool = |name: &str, flags: &str| {
        Command::new(name).current_dir(&folder).args(flags.split(' ')).output().unwrap()
    };
    tool("openssl", "req -x509 -newkey rsa:2048 -nodes -subj /CN=Fixture -keyout key.pem -out cert.pem");
    tool("osslsigncode", "sign -certs cert.pem -key key.pem -in tariff -out signed.exe");
    patient.file = patient.home.path("signed.exe");
    patient.patch(&patient.at("is_adult"), "inject", "inc ecx");
    let exported =
        patient.open().call("export", json!({ "format": "binary", "path": folder.join("patched.exe") }));
    assert_has(&exported["warnings"].to_string(), &["Authenticode signature is no longer valid"]);
    let verdict = tool("osslsigncode", "verify -in patched.exe");
    let verdict = String::from_utf8_lossy(&[verdict.stdout, verdict.stderr].concat()).into_owned();
    assert!(verdict.contains("PE checksum") && !verdict.contains("invalid PE checksum"), "{verdict}");
    assert_eq!(patient.output(), PLAIN.replace("adult 0", "adult 1"));
}

#[test]
fn firmware_is_written_back_in_its_own_form() {
    let home = crate::support::Home::new();
    let [_, raw, intel] = fixtures::firmware(&home.path(""));
    home.open(&raw).call("open_binary", json!({ "arch": "thumb" }));
    for (file, name) in [(&raw, "new.bin"), (&intel, "new.hex")] {
        home.printed("patch", file, &["entry", "assembly", "movs r0, #42; bx lr", "--apply"]);
        home.printed("export", file, &["binary", name]);
    }
    run(Command::new("llvm-objcopy-19")
        .args("-I ihex -O binary new.hex from-hex.bin".split(' '))
        .current_dir(home.path("")));
    let patched = fs::read(home.path("new.bin")).unwrap();
    assert!(patched.windows(4).any(|it| it == [42, 0x20, 0x70, 0x47]));
    assert_eq!(patched, fs::read(home.path("from-hex.bin")).unwrap());
}
