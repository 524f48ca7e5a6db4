//! Runs the executable against a store of its own.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};

use fixtures::served::Served;
use fixtures::{Fixture, Subject, Target};
use serde_json::{Value, json};
use tempfile::TempDir;

pub const EXECUTABLE: &str = env!("CARGO_BIN_EXE_reswarm");

pub fn tour(target: Target) -> Fixture {
    fixtures::build(Subject::Own("tour.c"), target, "-O2 -fstack-protector-strong")
}

pub fn lua() -> Fixture {
    fixtures::build(Subject::Lua, Target::Gcc, "-O2")
}

pub fn ledger(target: Target) -> Fixture {
    fixtures::build(Subject::Own("ledger.c"), target, "-O2")
}

/// An action, a target, a variable and a value.
pub type Edit<'e> = (&'e str, &'e str, Option<&'e str>, &'e str);

/// The arguments of `annotate`.
pub fn batch(edits: &[Edit]) -> Value {
    let edit = |(action, target, variable, value): &Edit| json!({ "action": action, "target": target, "variable": variable, "value": value });
    json!({ "edits": edits.iter().map(edit).collect::<Vec<_>>() })
}

/// The types of `ledger.c`.
pub const ACCOUNT: &str = "enum state { OPEN = 1, FROZEN = 4, CLOSED = 9 };
typedef struct { short day, month; int year; } date;
struct account {
  struct account *next;
  char owner[24];
  enum state state;
  date opened;
  union { int cents; const char *note; } balance;
};";

pub fn hex(address: u64) -> String {
    format!("{address:#x}")
}

pub fn number(address: &Value) -> u64 {
    u64::from_str_radix(address.as_str().and_then(|text| text.strip_prefix("0x")).expect("an address"), 16)
        .unwrap()
}

pub fn text(bytes: &[u8]) -> &str {
    str::from_utf8(bytes).expect("output is UTF-8")
}

/// The values of one field, across items.
pub fn column<'v>(items: &'v [Value], field: &str) -> Vec<&'v str> {
    items.iter().filter_map(|item| item[field].as_str()).collect()
}

#[track_caller]
pub fn assert_has(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "`{part}` is not in:\n{text}");
    }
}

#[track_caller]
pub fn assert_in_order(text: &str, parts: &[&str]) {
    parts.iter().fold(text, |rest, part| {
        rest.split_once(part).unwrap_or_else(|| panic!("`{part}` is not in its place in:\n{text}")).1
    });
}

#[track_caller]
pub fn assert_lacks(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(!text.contains(part), "`{part}` is in:\n{text}");
    }
}

/// An empty store, with a scratch folder beside it.
pub struct Home(TempDir);

impl Home {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub fn store(&self) -> PathBuf {
        self.path("home")
    }

    /// A folder for `PATH` that has the jail's program and no other.
    pub fn only_the_jail(&self) -> PathBuf {
        let folder = self.path("only the jail");
        std::fs::create_dir_all(&folder).unwrap();
        std::os::unix::fs::symlink("/usr/bin/bwrap", folder.join("bwrap")).ok();
        folder
    }

    pub fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: impl AsRef<Path>, bytes: impl AsRef<[u8]>) -> PathBuf {
        let path = self.path(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(&path, bytes).unwrap();
        path
    }

    pub fn command(&self) -> Command {
        let mut command = Command::new(EXECUTABLE);
        command
            .env_clear()
            .env("RESWARM_HOME", self.store())
            .env("USER", "analyst")
            .current_dir(self.0.path());
        command
    }

    /// Starts a server on a free port.
    pub fn serve(&self, flags: &[&str]) -> Served {
        Served::start(self.command().args(["serve", "--http", "127.0.0.1:0"]).args(flags))
    }

    /// Runs `reswarm NAME FILE REST...`.
    pub fn run(&self, name: &str, file: impl AsRef<OsStr>, rest: &[&str]) -> Output {
        self.command().arg(name).arg(file).args(rest).output().unwrap()
    }

    /// What a command that must succeed prints.
    #[track_caller]
    pub fn printed(&self, name: &str, file: impl AsRef<OsStr>, rest: &[&str]) -> String {
        let output = self.run(name, file, rest);
        assert!(output.status.success(), "`{name}` failed: {}", text(&output.stderr));
        text(&output.stdout).to_owned()
    }

    /// Runs `reswarm call TOOL -` with these bytes as its input.
    pub fn call_raw(&self, tool: &str, input: &[u8]) -> Result<Value, Value> {
        let mut command = self.command();
        command.args(["call", tool, "-"]).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null());
        let mut child = command.spawn().unwrap();
        // It may refuse before it reads.
        child.stdin.take().unwrap().write_all(input).ok();
        let output = child.wait_with_output().unwrap();
        let result: Value = serde_json::from_slice(&output.stdout).expect("`call` prints JSON");
        assert_eq!(output.status.code(), Some(i32::from(result.get("error").is_some())));
        if output.status.success() { Ok(result) } else { Err(result["error"].clone()) }
    }

    pub fn open(&self, file: impl AsRef<Path>) -> Open<'_> {
        Open { home: self, file: file.as_ref().to_owned() }
    }

    /// What a command that must fail says.
    #[track_caller]
    pub fn complaint(&self, name: &str, file: impl AsRef<OsStr>, rest: &[&str]) -> String {
        let output = self.run(name, file, rest);
        assert_eq!(output.status.code(), Some(1), "`{name}` did not fail: {}", text(&output.stdout));
        text(&output.stderr).to_owned()
    }

    #[track_caller]
    pub fn read(&self, name: impl AsRef<Path>) -> String {
        std::fs::read_to_string(self.path(name)).unwrap()
    }

    /// Every file under a folder, with its size. There are none if the folder is not there.
    pub fn files(&self, folder: impl AsRef<Path>) -> BTreeMap<PathBuf, u64> {
        let mut files = BTreeMap::new();
        for entry in std::fs::read_dir(self.path(folder)).into_iter().flatten().flatten() {
            match entry.metadata() {
                Ok(metadata) if metadata.is_dir() => files.extend(self.files(entry.path())),
                Ok(metadata) => drop(files.insert(entry.path(), metadata.len())),
                Err(_) => {}
            }
        }
        files
    }

    /// Builds a program from C text, with gcc.
    pub fn compile(&self, name: &str, source: &str, flags: &[&str]) -> PathBuf {
        let source = self.write(format!("{name}.c"), source);
        fixtures::run(Command::new("gcc").args(flags).arg(source).arg("-o").arg(self.path(name)));
        self.path(name)
    }
}

/// Calls tools on one file.
pub struct Open<'h> {
    home: &'h Home,
    file: PathBuf,
}

impl Open<'_> {
    pub fn try_call(&self, tool: &str, mut arguments: Value) -> Result<Value, Value> {
        arguments["binary"] = json!(self.file);
        self.home.call_raw(tool, arguments.to_string().as_bytes())
    }

    #[track_caller]
    pub fn call(&self, tool: &str, arguments: Value) -> Value {
        self.try_call(tool, arguments).expect("the call succeeds")
    }

    /// The error's code, and its message with its hint.
    #[track_caller]
    pub fn refusal(&self, tool: &str, arguments: Value) -> (String, String) {
        let error = self.try_call(tool, arguments).expect_err("the call fails");
        let field = |name: &str| error[name].as_str().unwrap_or_default().to_owned();
        (field("code"), format!("{}; {}", field("message"), field("hint")))
    }

    #[track_caller]
    pub fn list(&self, tool: &str, mut arguments: Value) -> Vec<Value> {
        arguments["limit"] = json!(10_000);
        serde_json::from_value(self.call(tool, arguments)["items"].take()).unwrap()
    }

    #[track_caller]
    pub fn code(&self, target: &str) -> String {
        self.call("decompile", json!({ "target": target }))["code"].as_str().unwrap().to_owned()
    }

    #[track_caller]
    pub fn rename(&self, target: &str, name: &str) -> Value {
        self.call("annotate", json!({ "edits": [{ "action": "rename", "target": target, "value": name }] }))
    }

    #[track_caller]
    pub fn edit(&self, edits: &[Edit]) -> Value {
        self.call("annotate", batch(edits))
    }

    /// The entries of all functions but the linker's stubs.
    pub fn entries(&self, fixture: &Fixture) -> Vec<u64> {
        let real: Vec<_> = fixture.functions().iter().map(|symbol| symbol.address).collect();
        let functions = self.list("list_functions", json!({}));
        let counts = |it: &&Value| it["kind"] != "thunk" || real.contains(&number(&it["address"]));
        functions.iter().filter(counts).map(|it| number(&it["address"])).collect()
    }
}
