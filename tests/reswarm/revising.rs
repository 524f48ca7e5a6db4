//! The same bytes and knowledge give the same output, whatever the cache holds and however many threads there are.

use std::collections::BTreeMap;
use std::fs;

use fastrand::Rng;
use fixtures::{Subject, Target};
use serde_json::{Value, json};

use crate::support::{Home, Open, assert_has, batch, hex, lua, number, tour};

/// The files of the cache that have these names.
fn cached(home: &Home, names: &[&str]) -> BTreeMap<String, std::path::PathBuf> {
    let named = |path: std::path::PathBuf| Some((path.file_name()?.to_str()?.to_owned(), path));
    home.files("home/cache")
        .into_keys()
        .filter_map(named)
        .filter(|(name, _)| names.contains(&name.as_str()))
        .collect()
}

fn patch(open: &Open, target: &str, bytes: &str) -> bool {
    let preview =
        open.try_call("preview_patch", json!({ "target": target, "kind": "bytes", "source": bytes }));
    preview.is_ok_and(|it| open.try_call("apply_patch", json!({ "preview": it["preview"] })).is_ok())
}

/// Makes a correction or a patch, or undoes one. Says whether that was allowed.
fn change(open: &Open, random: &mut Rng) -> bool {
    let functions = open.list("list_functions", json!({}));
    let own = Vec::from_iter(functions.iter().filter(|it| it["kind"] == "code"));
    let entry = own[random.usize(..own.len())]["address"].as_str().unwrap();
    let listing = open.list("disassemble", json!({ "target": entry }));
    let instruction = &listing[random.usize(..listing.len())];
    let inside = instruction["address"].as_str().unwrap();
    let correct = |action, target, value: &str| {
        open.try_call("annotate", batch(&[(action, target, None, value)])).is_ok()
    };
    match random.u8(..9) {
        0 => correct("returns", entry, "no"),
        1 => correct("function", entry, "no"),
        2 => correct("function", inside, "yes"),
        3 => correct("function_size", entry, &random.u8(1..32).to_string()),
        4 => correct("data", inside, "4"),
        5 => patch(open, entry, "c3"),
        6 => patch(open, &hex(number(&instruction["address"]) + 1), &format!("{:02x}", random.u8(..))),
        _ => open.try_call("undo", json!({})).is_ok(),
    }
}

fn everything(home: &Home, file: &std::path::Path, jobs: &str) -> (String, Vec<Vec<Value>>) {
    let (code, open) =
        (home.printed("decompile", file, &["--all", "--json", "--jobs", jobs]), home.open(file));
    let lists =
        [("list_functions", json!({})), ("list_strings", json!({})), ("xrefs", json!({ "target": "puts" }))];
    (code, lists.into_iter().map(|(tool, arguments)| open.list(tool, arguments)).collect())
}

#[test]
fn any_series_of_corrections_patches_and_undos_ends_as_with_an_empty_cache() {
    let bare = "-O2 -fno-asynchronous-unwind-tables";
    let files =
        [tour(Target::Gcc).stripped, fixtures::build(Subject::Own("tour.c"), Target::Gcc, bare).stripped];
    for (seed, file) in (0..).zip(files.iter().cycle().take(4)) {
        let (home, mut random) = (Home::new(), Rng::with_seed(seed));
        let before = everything(&home, file, "2");
        let (mut made, mut warm) = (0, before.clone());
        for _ in 0..8 {
            made += usize::from(change(&home.open(file), &mut random));
            warm = everything(&home, file, "2");
        }
        assert!(made >= 4 && warm != before, "seed {seed} has made {made} changes");
        fs::remove_dir_all(home.path("home/cache")).unwrap();
        assert!(everything(&home, file, "1") == warm, "seed {seed}");
    }
}

#[test]
fn the_facts_are_the_same_for_any_number_of_threads() {
    for file in [lua().stripped, "/usr/arm-linux-gnueabihf/lib/libm.so.6".into()] {
        let facts = |jobs| {
            let home = Home::new();
            home.printed("info", &file, &["--jobs", jobs]);
            Vec::from_iter(
                cached(&home, &["facts", "references"]).values().map(|path| fs::read(path).unwrap()),
            )
        };
        let alone = facts("1");
        assert_eq!(alone.len(), 2);
        assert!(facts("2") == alone && facts("7") == alone, "{}", file.display());
    }
}

#[test]
fn a_correction_and_a_patch_add_little_to_the_cache_and_outlive_its_parts() {
    let (home, fixture) = (Home::new(), lua());
    let (open, entry) = (home.open(&fixture.stripped), hex(fixture.address_of("lua_gettop")));
    let size = || {
        let files = home.files("home/cache");
        files
            .iter()
            .filter(|(path, _)| !path.to_string_lossy().contains("sqlite"))
            .map(|it| it.1)
            .sum::<u64>()
    };
    open.code(&entry);
    let whole = size();
    open.edit(&[("returns", &hex(fixture.address_of("lua_setwarnf")), None, "no")]);
    assert!(patch(&open, &entry, "c3"));
    let patched = open.code(&entry);
    assert!(size() - whole < whole / 20, "from {whole} to {}", size());

    for part in ["workings", "references", "facts"] {
        let path = &cached(&home, &[part])[part];
        fs::write(path, &fs::read(path).unwrap()[1..]).unwrap();
        let revisions =
            home.files("home/cache").into_keys().filter(|it| it.to_string_lossy().contains("corrected-"));
        revisions.for_each(|path| fs::remove_file(path).unwrap());
        assert_eq!(open.code(&entry), patched, "without {part}");
    }
}

#[test]
fn a_function_is_decompiled_again_when_a_constant_that_it_has_folded_is_patched() {
    let home = Home::new();
    let source = "const int limit = 0x1111; const int *const pointer = &limit;
        int read_limit(void) { return *(const volatile int *)pointer; }
        int main(void) { return read_limit(); }";
    let open = home.open(home.compile("limit", source, &["-O1"]));
    assert_has(&open.code("read_limit"), &["0x1111"]);
    assert!(patch(&open, "limit", "22"));
    assert_has(&open.code("read_limit"), &["0x1122"]);
    open.call("undo", json!({}));
    assert_has(&open.code("read_limit"), &["0x1111"]);
}
