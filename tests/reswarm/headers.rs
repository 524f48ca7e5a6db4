//! Importing C headers as people have them. The compilers' debug information says what the layouts are.

use std::collections::{BTreeMap, HashMap};
use std::path::Path;
use std::process::Command;

use fixtures::{Subject, Target};
use serde_json::json;

use crate::support::{Home, Open, assert_has, assert_lacks, column, ledger};

const TRIPLES: [&str; 3] = ["x86_64-linux-gnu", "i686-linux-gnu", "arm-linux-gnueabihf"];

/// A size, and the offset of each member that has a name and is no bit field.
type Layout = (u64, BTreeMap<String, u64>);

/// An entry of the debug information, as `readelf` prints it.
#[derive(Default)]
struct Entry {
    depth: u32,
    tag: String,
    attributes: HashMap<String, String>,
}

/// By tag, or by the name of a typedef for one that has no tag.
fn compilers_layouts(home: &Home, triple: &str, header: &Path) -> BTreeMap<String, Layout> {
    let object = home.path("header.o");
    let flags = ["-g", "-fno-eliminate-unused-debug-types", "-c", "-xc", "-o"];
    fixtures::run(Command::new(format!("{triple}-gcc")).args(flags).arg(&object).arg(header));
    let dump = fixtures::run(Command::new("readelf").arg("--debug-dump=info").arg(object));
    let start = regex::Regex::new(r"^ <(\d+)><(\w+)>.*\(DW_TAG_(\w+)\)").unwrap();
    let attribute = regex::Regex::new(r"DW_AT_(\w+) *:.* (\S+)$").unwrap();
    let mut entries = Vec::<(String, Entry)>::new();
    for line in dump.lines() {
        if let Some(found) = start.captures(line) {
            let entry = Entry { depth: found[1].parse().unwrap(), tag: found[3].into(), ..Entry::default() };
            entries.push((format!("<0x{}>", &found[2]), entry));
        } else if let (Some(found), Some((_, entry))) = (attribute.captures(line), entries.last_mut()) {
            entry.attributes.insert(found[1].into(), found[2].into());
        }
    }
    let mut layouts = BTreeMap::new();
    for (index, (id, record)) in entries.iter().enumerate() {
        let mut typedefs = entries.iter().map(|it| &it.1).filter(|it| it.tag == "typedef");
        let typedef = typedefs.find(|it| it.attributes.get("type") == Some(id));
        let name = record.attributes.get("name").or(typedef.map(|it| &it.attributes["name"]));
        let is_record = ["structure_type", "union_type"].contains(&record.tag.as_str());
        let (true, Some(name), Some(size)) = (is_record, name, record.attributes.get("byte_size")) else {
            continue;
        };
        // Each compiler has a `va_list` and a `max_align_t` of its own.
        if record.attributes.get("decl_line").is_none_or(|line| line == "0") || name == "max_align_t" {
            continue;
        }
        let members = entries[index + 1..].iter().map(|it| &it.1).take_while(|it| it.depth > record.depth);
        let members = members.filter(|it| it.tag == "member" && !it.attributes.contains_key("bit_size"));
        let offsets = members.filter_map(|it| {
            let offset = it.attributes.get("data_member_location").map_or(0, |text| text.parse().unwrap());
            Some((it.attributes.get("name")?.clone(), offset))
        });
        layouts.insert(name.clone(), (size.parse().unwrap(), offsets.collect()));
    }
    layouts
}

/// Returns how many layouts were compared.
#[track_caller]
fn assert_imported_as_compiled(home: &Home, triple: &'static str, header: &Path) -> usize {
    let fixture = ledger(if triple == TRIPLES[0] { Target::Gcc } else { Target::Cross(triple) });
    let open = home.open(&fixture.stripped);
    let imported = open.call("import", json!({ "path": header }));
    assert_eq!(imported["skipped"], json!([]), "{} on {triple}", header.display());
    let listed = open.list("search", json!({ "kind": "types", "query": "/^(struct|union) /" }));
    let layouts = compilers_layouts(home, triple, header);
    for (name, (size, offsets)) in &layouts {
        let has_name = |text: &&str| text.split(' ').nth(1) == Some(name);
        let ours = column(&listed, "text").into_iter().find(has_name);
        let ours = ours.unwrap_or_else(|| panic!("{name} is missing on {triple}"));
        assert!(ours.contains(&format!("// {size} bytes")), "{name} has {size} bytes on {triple}:\n{ours}");
        for (member, offset) in offsets {
            let is_there = |(code, comment): (&str, &str)| {
                let mut words = code.split(|c: char| !c.is_alphanumeric() && c != '_');
                words.any(|word| word == member) && comment == format!("{offset:#x}")
            };
            let mut lines = ours.lines().filter_map(|line| line.split_once("// "));
            assert!(lines.any(is_there), "{member} is at {offset:#x} on {triple}:\n{ours}");
        }
    }
    layouts.len()
}

#[test]
fn real_headers_have_the_compilers_layouts() {
    for triple in TRIPLES {
        let system = |name: &str| match triple {
            "x86_64-linux-gnu" => Path::new("/usr/include").join(name),
            _ => Path::new("/usr").join(triple).join("include").join(name),
        };
        for (header, least) in [
            (Subject::Sqlite.folder().join("sqlite3.h"), 20),
            (Subject::Zlib.folder().join("zlib.h"), 3),
            (system("stdio.h"), 4),
            (system("linux/input.h"), 14),
        ] {
            let compared = assert_imported_as_compiled(&Home::new(), triple, &header);
            assert!(compared >= least, "only {compared} layouts in {}", header.display());
        }
    }
}

#[test]
fn attributes_and_bit_fields_shape_a_struct_as_they_do_for_the_compiler() {
    let header = "enum __attribute__((packed)) colour { RED, GREEN };
        typedef int small __attribute__((mode(QI)));
        typedef float four __attribute__((vector_size(16)));
        typedef struct session session;
        struct packet { enum colour colour; char flag; int sum __attribute__((aligned(16))); int tail; };
        struct mixed { small a; _Alignas(8) char b; four c; session *d; char e[sizeof(long) + 1]; };
        struct flags { char a; int b : 3; int : 0; unsigned short c : 9; long long d : 40; char e; };
        struct __attribute__((packed)) tight { char a; int b : 12; __signed__ long c; };
        struct rest { short count; double items[]; };";
    for triple in TRIPLES {
        let home = Home::new();
        assert_eq!(assert_imported_as_compiled(&home, triple, &home.write("shapes.h", header)), 5);
    }
}

fn compiled<'h>(home: &'h Home, types: &str, code: &str) -> Open<'h> {
    let open = home.open(home.compile("program", &format!("{types}\n{code}"), &["-O1", "-fno-inline"]));
    open.call("import", json!({ "path": home.write("types.h", types) }));
    open
}

#[test]
fn an_aligned_member_is_the_one_that_the_code_reads() {
    let home = Home::new();
    let types = "struct packet { char flag; int id; int sum __attribute__((aligned(16))); int tail; };";
    let code = "int sum_of(struct packet *p) { return p->sum; }
        int main(int count, char **words) { return sum_of((void *)words); }";
    let open = compiled(&home, types, code);
    open.edit(&[("prototype", "sum_of", None, "int f(struct packet *p)")]);
    assert_has(&open.code("sum_of"), &["return p->sum;"]);
}

#[test]
fn exported_c_that_reads_a_bit_field_compiles_and_gives_its_value() {
    let home = Home::new();
    let types = "struct flags { unsigned low : 1, mode : 3; char next; int count; };";
    let code = "int total(struct flags *p) { return p->mode + p->next + p->count; }
        int main(int count, char **words) { return total((void *)words); }";
    let open = compiled(&home, types, code);
    open.edit(&[("prototype", "total", None, "int f(struct flags *p)")]);
    open.call("export", json!({ "format": "c", "path": home.path("source") }));
    let mut exported = home.files("source/functions").into_keys();
    let exported = exported.find(|it| it.to_string_lossy().ends_with("_total.c")).unwrap();
    let caller =
        "int total(struct flags *); int main(void) { return total(&(struct flags){ 1, 5, 10, 100 }); }";
    let rebuilt = home.compile("rebuilt", &format!("{types}{caller}"), &[exported.to_str().unwrap()]);
    assert_eq!(Command::new(rebuilt).status().unwrap().code(), Some(115));
}

#[test]
fn a_call_through_a_member_has_the_members_signature() {
    let home = Home::new();
    let types = "enum level { QUIET = 3, LOUD = 7 }; struct hooks { long pad; int (*say)(enum level, const char *); };";
    let code = r#"int announce(struct hooks *h) { return h->say(LOUD, "ready") + 1; }
        int main(int count, char **words) { return announce((void *)words); }"#;
    let open = compiled(&home, types, code);
    open.edit(&[("retype", "announce", Some("a1"), "struct hooks *")]);
    assert_has(&open.code("announce"), &[r#"->say)(LOUD, "ready")"#]);
}

#[test]
fn a_parameters_new_type_reaches_the_callers() {
    let home = Home::new();
    let code = "volatile int current; void set(enum level level) { current = level; }
        int main(void) { set(LOUD); return 0; }";
    let open = compiled(&home, "enum level { QUIET = 3, LOUD = 7 };", code);
    assert_has(&open.code("main"), &["set(7)"]);
    open.edit(&[("retype", "set", Some("a1"), "enum level")]);
    assert_has(&open.code("main"), &["set(LOUD)"]);
    open.call("undo", json!({}));
    assert_lacks(&open.code("main"), &["LOUD"]);
}

#[test]
fn includes_are_found_beside_the_header_and_in_the_folders_given() {
    let (home, file) = (Home::new(), ledger(Target::Gcc).stripped);
    home.write("mes en-têtes/near.h", "\u{feff}struct near { short a; };\r\n");
    home.write("other/far.h", "struct far { char b[3]; };");
    let text = "#include \"near.h\"\r\n#include <far.h>\r\nstruct both { struct near n; struct far f; };\r\n";
    let header = home.write("mes en-têtes/all.h", text);
    let header = header.to_str().unwrap();
    assert_has(&home.complaint("import", &file, &[header]), &["far.h"]);
    home.printed("import", &file, &[header, "--include", "other"]);
    assert_has(&home.printed("search", &file, &["both", "--kind", "types"]), &["6 bytes"]);
}
