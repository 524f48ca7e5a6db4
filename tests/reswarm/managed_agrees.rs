//! Real managed code, beside `monodis`, `javap` and `baksmali`: the same classes and methods, and each call and string
//! that they show in a method is in its pseudo-code.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

use fixtures::managed::{GUAVA, MSCORLIB, automator, run_in};
use program::text::quoted;
use serde_json::{Value, json};

use crate::support::{Home, column};

#[derive(Default)]
struct Method {
    calls: Vec<String>,
    strings: Vec<String>,
}

/// Methods go by a field of `list_functions`.
#[derive(Default)]
struct Listing {
    class_count: usize,
    methods: BTreeMap<String, Method>,
}

/// Takes the escapes that all three tools share.
fn unescape(text: &str) -> String {
    let (mut units, mut rest) = (Vec::new(), text.chars());
    while let Some(c) = rest.next() {
        match (c == '\\').then(|| rest.next().unwrap()) {
            Some('u') => {
                units.push(u16::from_str_radix(&String::from_iter(rest.by_ref().take(4)), 16).unwrap())
            }
            Some(other) => {
                units.push("nrtbf".find(other).map_or(other as u16, |it| b"\n\r\t\x08\x0c"[it].into()))
            }
            None => units.extend(&*c.encode_utf16(&mut [0; 2])),
        }
    }
    String::from_utf16_lossy(&units)
}

fn plain(name: &str) -> String {
    name.chars().map(|c| if c.is_alphanumeric() || c == '$' { c } else { '_' }).collect()
}

fn all(home: &Home, tool: &str, file: &Path) -> Vec<Value> {
    let (mut items, mut cursor) = (Vec::new(), Value::Null);
    loop {
        let mut page = home.open(file).call(tool, json!({ "limit": 10_000, "cursor": cursor }));
        items.append(page["items"].as_array_mut().unwrap());
        cursor = page["next_cursor"].take();
        if cursor.is_null() {
            return items;
        }
    }
}

/// Gives our strings. `printed_as` does to one what the other tool does.
fn compare(file: &Path, key: &str, theirs: &Listing, printed_as: fn(&str) -> String) -> BTreeSet<String> {
    let home = Home::new();
    let (functions, strings) = (all(&home, "list_functions", file), all(&home, "list_strings", file));
    let strings = BTreeSet::from_iter(column(&strings, "text").into_iter().map(String::from));
    let mut spellings = BTreeMap::<_, Vec<_>>::new();
    strings.iter().for_each(|it| spellings.entry(printed_as(it)).or_default().push(quoted(it)));
    assert_eq!(home.open(file).call("open_binary", json!({}))["class_count"], theirs.class_count);
    let (ours, listed) = (
        BTreeSet::from_iter(column(&functions, key)),
        BTreeSet::from_iter(theirs.methods.keys().map(String::as_str)),
    );
    assert_eq!(Vec::from_iter(ours.symmetric_difference(&listed).take(5)), [&""; 0]);
    let (printed, mut faults, mut checked) =
        (home.printed("decompile", file, &["--all", "--json"]), Vec::new(), 0);
    for (function, line) in functions.iter().zip(printed.lines()) {
        let result: Value = serde_json::from_str(line).unwrap();
        assert_eq!((&result["address"], &result["warnings"]), (&function["address"], &json!([])));
        let (code, method) =
            (result["code"].as_str().unwrap(), &theirs.methods[function[key].as_str().unwrap()]);
        let (mut counts, body) =
            (BTreeMap::<_, usize>::new(), code.split_once("\n{\n").unwrap_or_default().1);
        method.calls.iter().for_each(|it| *counts.entry(plain(it)).or_default() += 1);
        let count = |name: &str| {
            ["(", "<"].iter().map(|it| body.matches(&format!(".{name}{it}")).count()).sum::<usize>()
        };
        let made =
            |name: &str| if ["_ctor", "_init_"].contains(&name) { body.matches("new ").count() } else { 0 };
        faults.extend(
            counts
                .iter()
                .filter(|(name, times)| count(name) + made(name) < **times)
                .map(|it| format!("{} lacks {it:?}", function["name"])),
        );
        let is_shown =
            |text: &&String| spellings.get(*text).is_some_and(|all| all.iter().any(|it| body.contains(it)));
        faults.extend(
            method
                .strings
                .iter()
                .filter(|it| !is_shown(it))
                .map(|it| format!("{} lacks {it:?}", function["name"])),
        );
        checked += method.calls.len() + method.strings.len();
    }
    println!("{} classes, {} methods, {checked} calls and strings", theirs.class_count, functions.len());
    assert!(
        checked > 30_000 && faults.is_empty(),
        "{} of {checked}: {:#?}",
        faults.len(),
        &faults[..faults.len().min(20)]
    );
    strings
}

#[test]
fn mscorlib_agrees_with_monodis() {
    let (home, file) = (Home::new(), Path::new(MSCORLIB));
    run_in(&home.path(""), "monodis --output=all.il", &[file]);
    let (text, mut listing, mut token) =
        (fs::read(home.path("all.il")).unwrap(), Listing::default(), String::new());
    listing.class_count = run_in(&home.path(""), "monodis --typedef", &[file])
        .lines()
        .filter(|it| it.contains("flist="))
        .count();
    let text = String::from_utf8_lossy(&text);
    let mut lines = text.lines().map(str::trim);
    while let Some(line) = lines.next() {
        if let Some(row) = line.strip_prefix("// method line ") {
            token = format!("0x06{:06x}", row.parse::<u32>().unwrap());
            listing.methods.insert(token.clone(), Method::default());
        }
        let Some((mnemonic, operand)) =
            line.strip_prefix("IL_").and_then(|it| it.split_once(":  ")?.1.split_once(' '))
        else {
            continue;
        };
        let method = listing.methods.get_mut(&token).unwrap();
        match (mnemonic, operand.strip_prefix('"')) {
            ("ldstr", Some(text)) => method.strings.push(unescape(text.strip_suffix('"').unwrap())),
            ("ldstr", None) => {
                let rows = lines
                    .by_ref()
                    .take_while(|it| !it.is_empty())
                    .flat_map(|it| it.split([')', '/']).next().unwrap().split_whitespace());
                let bytes = Vec::from_iter(rows.map(|it| u8::from_str_radix(it, 16).unwrap()));
                method.strings.push(String::from_utf16_lossy(&Vec::from_iter(
                    bytes.as_chunks().0.iter().map(|it| u16::from_le_bytes(*it)),
                )));
            }
            ("call" | "callvirt" | "newobj", _) => {
                let rest = operand.split_once("::").unwrap().1;
                let name = rest
                    .strip_prefix('\'')
                    .map_or(rest.split(['(', '<', ' ']).next(), |it| it.split('\'').next());
                method.calls.push(name.unwrap().into());
            }
            _ => {}
        }
    }
    compare(file, "token", &listing, str::to_owned);
}

/// It prints half of a surrogate pair as a question mark, where we have the replacement character.
fn as_javap(text: &str) -> String {
    text.trim_end_matches(' ').replace(char::REPLACEMENT_CHARACTER, "?")
}

#[test]
fn a_debian_jar_agrees_with_javap() {
    let (folder, file) = (Home::new(), Path::new(GUAVA));
    let members = run_in(&folder.path(""), "unzip -Z1", &[file]);
    let classes = Vec::from_iter(members.lines().filter_map(|it| it.strip_suffix(".class")));
    let text = run_in(
        &folder.path(""),
        &format!("javap -J-Dfile.encoding=UTF-8 -p -s -c -cp {GUAVA}"),
        &Vec::from_iter(classes.iter().map(Path::new)),
    );
    let mut listing = Listing { class_count: classes.len(), ..Listing::default() };
    for (class, text) in classes.iter().zip(text.split("\n}\n")) {
        let (mut heading, mut key) = ("", String::new());
        for line in text.lines() {
            if let Some(descriptor) = line.strip_prefix("    descriptor: ").filter(|it| it.starts_with('(')) {
                let name = heading.split_once('(').map_or("<clinit>", |it| it.0.rsplit(' ').next().unwrap());
                key = format!("L{class};->{}{descriptor}", if name.contains('.') { "<init>" } else { name });
                listing.methods.insert(key.clone(), Method::default());
            }
            heading = line;
            match line.split_once("// ").map(|it| it.1.split_once(' ').unwrap_or((it.1, ""))) {
                Some(("Method" | "InterfaceMethod", callee)) => {
                    let callee = callee.split(':').next().unwrap().replace('"', "");
                    listing
                        .methods
                        .get_mut(&key)
                        .unwrap()
                        .calls
                        .push(callee.rsplit('.').next().unwrap().into());
                }
                Some(("String", text)) => {
                    listing.methods.get_mut(&key).unwrap().strings.push(as_javap(&unescape(text)))
                }
                _ => {}
            }
        }
    }
    compare(file, "symbol", &listing, as_javap);
}

#[test]
fn a_large_dex_file_agrees_with_baksmali() {
    let (home, mut listing) = (Home::new(), Listing::default());
    let (folder, file) = (home.path(""), home.path("classes.dex"));
    run_in(&folder, "unzip -q", &[&automator("u2.jar"), Path::new("classes.dex")]);
    run_in(&folder, "baksmali disassemble --debug-info false -o all classes.dex", &[]);
    let (mut class, mut key) = (String::new(), String::new());
    for line in run_in(&folder, "find all -type f -exec cat {} +", &[]).lines().map(str::trim) {
        let (first, last) = (line.split([' ', '/']).next().unwrap(), line.rsplit(' ').next().unwrap());
        match first {
            ".class" => (class, listing.class_count) = (last.into(), listing.class_count + 1),
            ".method" => {
                key = format!("{class}->{last}");
                listing.methods.insert(key.clone(), Method::default());
            }
            "const-string" => listing
                .methods
                .get_mut(&key)
                .unwrap()
                .strings
                .push(unescape(line.split_once('"').unwrap().1.strip_suffix('"').unwrap())),
            _ if first.starts_with("invoke-") => {
                let rest = line.split_once("->").unwrap().1;
                listing.methods.get_mut(&key).unwrap().calls.push(rest.split('(').next().unwrap().into());
            }
            _ => {}
        }
    }
    let pool = run_in(&folder, "baksmali list strings classes.dex", &[]);
    let (ours, theirs) = (
        compare(&file, "symbol", &listing, str::to_owned),
        BTreeSet::from_iter(pool.lines().map(|it| unescape(&it[1..it.len() - 1]))),
    );
    assert_eq!(Vec::from_iter(ours.symmetric_difference(&theirs).take(5)), [""; 0]);
}
