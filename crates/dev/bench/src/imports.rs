//! How the time to import Il2CppDumper's files grows with their size.

use std::fs;
use std::path::Path;
use std::process::Command;

use serde_json::{Value, json};

use crate::tools::{Reswarm, list};
use crate::{heading, measure, row};

const METHODS_IN_A_CLASS: usize = 10;
const RUNS: usize = 3;

/// Writes `game.so`, `script.json` and `il2cpp.h`.
fn write_game(folder: &Path, methods: usize) {
    let write =
        |name: &str, text: String| fs::write(folder.join(name), text).expect("the folder is writable");
    let body = |number| {
        format!(".cfi_startproc\nmov 16(%rdi), %eax\nadd ${number}, %eax\nret\n.cfi_endproc\n.p2align 4\n")
    };
    write("game.s", (0..methods).map(body).collect());
    let link = "-shared -nostdlib -s -Wl,-Ttext=0x100000 game.s -o game.so";
    fixtures::run(Command::new("gcc").args(link.split(' ')).current_dir(folder));
    let class = |n| {
        format!(
            "struct C{n}_Fields {{ int32_t count; struct C{}_o* owner; }};\nstruct C{n}_o {{ void *klass; void *monitor; C{n}_Fields fields; }};\n",
            n / 2
        )
    };
    let classes = (0..methods / METHODS_IN_A_CLASS).map(class);
    write("il2cpp.h", classes.chain(["struct MethodInfo { void *methodPointer; };".into()]).collect());
    let method = |n: usize| {
        let class = n / METHODS_IN_A_CLASS;
        let signature = format!("int32_t C{class}__M{n} (C{class}_o* __this, const MethodInfo* method);");
        json!({ "Address": 0x10_0000 + 16 * n, "Name": format!("C{class}$$M{n}"), "Signature": signature })
    };
    write("script.json", json!({ "ScriptMethod": Vec::from_iter((0..methods).map(method)) }).to_string());
}

pub fn il2cpp() {
    heading(
        "Importing Il2Cpp methods",
        &["Methods", "Edits", "Time", "Times the first", "Then one function"],
    );
    let mut first = None;
    for methods in [10_000, 100_000] {
        let folder = tempfile::tempdir().expect("there is a folder for temporary files");
        write_game(folder.path(), methods);
        let (game, script) = (folder.path().join("game.so"), folder.path().join("script.json"));
        let trial = |_| {
            let store = Reswarm::new();
            let run = |name, rest: &[&str]| {
                measure::once(&mut store.command(name, &game, rest)).expect("reswarm succeeds")
            };
            run("info", &[]);
            let (import, method) =
                (run("import", &[&script.to_string_lossy(), "--json"]), run("decompile", &["C0$$M5"]));
            assert!(
                list(&import, "skipped").is_empty() && method.printed.contains("fields"),
                "{}",
                method.printed
            );
            let result: Value = serde_json::from_str(&import.printed).expect("it prints JSON");
            (import.seconds, result["edit_count"].to_string(), method.seconds)
        };
        let mut trials = Vec::from_iter((0..RUNS).map(trial));
        trials.sort_by(|a, b| a.0.total_cmp(&b.0));
        let (seconds, edits, then) = trials.swap_remove(RUNS / 2);
        let ratio = seconds / *first.get_or_insert(seconds);
        row([
            methods.to_string(),
            edits,
            format!("{seconds:.2} s"),
            format!("{ratio:.1}"),
            format!("{then:.2} s"),
        ]);
    }
}
