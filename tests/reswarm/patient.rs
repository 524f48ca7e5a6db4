//! `tariff.c` under patches: what the tests of patching share.

use std::path::{Path, PathBuf};
use std::process::Command;

use fixtures::{Fixture, Subject, Target};
use serde_json::{Value, json};

use crate::support::{Home, Open, hex, number};

/// What it prints with no patch.
pub const PLAIN: &str = "tariff: visit 1\nfee 73\nlimit 15\nadult 0\ntotal 321\nblend 71\n";

pub struct Patient {
    pub home: Home,
    pub fixture: Fixture,
    pub file: PathBuf,
    target: Target,
}

impl Patient {
    pub fn new(target: Target, flags: &str) -> Self {
        Self::changed(target, flags, |_| ())
    }

    /// Its functions and `rate` get their names back, as an analyst would give them.
    pub fn changed(target: Target, flags: &str, change: impl FnOnce(&mut Vec<u8>)) -> Self {
        let fixture = fixtures::build(Subject::Own("tariff.c"), target, &format!("-O2 {flags}"));
        let (home, mut bytes) = (Home::new(), std::fs::read(&fixture.stripped).unwrap());
        change(&mut bytes);
        let patient = Self { file: home.write("tariff", bytes), home, fixture, target };
        let names = ["fee", "limit", "is_adult", "total", "announce", "twice"].map(|it| (patient.at(it), it));
        let rate = patient.variable("rate");
        let names = [&names[..], &[(rate.clone(), "rate")]].concat();
        let edits = names.iter().map(|(at, name)| ("rename", at.as_str(), None, *name));
        patient.open().edit(&Vec::from_iter(edits.chain([("retype", rate.as_str(), None, "int")])));
        patient
    }

    pub fn open(&self) -> Open<'_> {
        self.home.open(&self.file)
    }

    pub fn at(&self, function: &str) -> String {
        hex(self.fixture.address_of(function))
    }

    pub fn variable(&self, name: &str) -> String {
        let symbols = fixtures::run(Command::new("llvm-nm-19").arg(&self.fixture.with_symbols));
        let line = symbols.lines().find(|it| it.replace(" _", " ").ends_with(&format!(" {name}"))).unwrap();
        format!("0x{}", line.split(' ').next().unwrap())
    }

    pub fn address_of_text(&self, text: &str) -> u64 {
        number(&self.open().list("list_strings", json!({ "filter": format!("/^{text}/") }))[0]["address"])
    }

    #[track_caller]
    pub fn preview(&self, target: &str, kind: &str, source: &str) -> Value {
        self.open().call("preview_patch", request(target, kind, source))
    }

    /// Previews and applies. Returns the preview.
    #[track_caller]
    pub fn apply(&self, request: Value) -> Value {
        let preview = self.open().call("preview_patch", request);
        assert!(preview["preview"].is_string(), "{:#}", preview["checks"]);
        self.open().call("apply_patch", json!({ "preview": preview["preview"] }));
        preview
    }

    #[track_caller]
    pub fn patch(&self, target: &str, kind: &str, source: &str) -> Value {
        self.apply(request(target, kind, source))
    }

    #[track_caller]
    pub fn export(&self) -> PathBuf {
        let path = self.home.path(if self.target.is_windows() { "patched.exe" } else { "patched" });
        self.open().call("export", json!({ "format": "binary", "path": path }));
        path
    }

    /// What an export prints when it is run.
    #[track_caller]
    pub fn output(&self) -> String {
        let path = self.export();
        match self.target {
            Target::Mingw => wine(&path),
            Target::Cross(triple) => {
                let processor =
                    triple.split('-').next().unwrap().replace("i686", "i386").replace("powerpc", "ppc");
                let mut qemu = Command::new(format!("qemu-{processor}"));
                let libraries = format!("LD_LIBRARY_PATH=/usr/{triple}/lib");
                fixtures::run(qemu.args(["-L", &format!("/usr/{triple}"), "-E", &libraries]).arg(path))
            }
            _ => fixtures::run(&mut Command::new(path)),
        }
    }
}

pub fn request(target: &str, kind: &str, source: &str) -> Value {
    json!({ "target": target, "kind": kind, "source": source })
}

/// The status and detail of a preview's check.
#[track_caller]
pub fn check<'p>(preview: &'p Value, name: &str) -> (&'p str, &'p str) {
    let found = preview["checks"].as_array().unwrap().iter().find(|it| it["name"] == name);
    let found = found.unwrap_or_else(|| panic!("there is no check of {name}: {}", preview["checks"]));
    (found["status"].as_str().unwrap(), found["detail"].as_str().unwrap())
}

fn wine(path: &Path) -> String {
    let prefix = fixtures::target_folder().join("wine");
    // Two first runs would both set the prefix up.
    let lock = std::fs::File::create(prefix.with_extension("lock")).unwrap();
    lock.lock().unwrap();
    let mut wine = Command::new("/usr/lib/wine/wine64");
    wine.env("WINEPREFIX", prefix).envs([("WINEDEBUG", "-all"), ("WINEDLLOVERRIDES", "mscoree,mshtml=")]);
    // Wine's services would hold a pipe open for seconds after the program has ended.
    let printed = path.with_extension("txt");
    let status = wine
        .arg(path)
        .stdout(std::fs::File::create(&printed).unwrap())
        .stderr(std::process::Stdio::null())
        .status();
    assert!(status.expect("Wine is installed; run scripts/setup test").success());
    std::fs::read_to_string(printed).unwrap().replace("\r\n", "\n")
}
