//! Types that nobody has stated: how they are found, shown, named and merged.

use std::path::PathBuf;

use serde_json::{Value, json};

use crate::support::{Home, Open, assert_has, assert_lacks, column};

const SOURCE: &str = r#"
#include <getopt.h>
#include <stdlib.h>
#include <string.h>
#define APART __attribute__((noinline, noipa))
struct node { struct node *next; int count; const char *name; };
struct pen { short width; char is_down; double angle; };
APART void *allocate(size_t size) { return calloc(1, size); }
APART void bump(struct node *node) { node->count += (int)strlen(node->name); }
APART int total(struct node *node) { int sum = 0; for (; node; node = node->next) { bump(node); sum += node->count; } return sum; }
APART void turn(struct pen *pen) { pen->angle *= pen->width; pen->is_down = !pen->is_down; }
static const struct option options[] = {{"verbose", 0, 0, 'v'}, {"port", 1, 0, 'p'}, {0, 0, 0, 0}};
int main(int argc, char **argv) {
  char line[48];
  struct node *node = allocate(sizeof *node);
  struct pen *pen = allocate(sizeof *pen);
  node->name = strncpy(line, argv[0], 40);
  turn(pen);
  return total(node) + getopt_long(argc, argv, "vp:", options, 0);
}"#;

fn program(home: &Home) -> PathBuf {
    home.compile("nodes", SOURCE, &["-O2"])
}

/// The structure that a function's first parameter points to.
fn structure(open: &Open, function: &str) -> String {
    let found = open.call("decompile", json!({ "target": function }));
    found["variables"][0]["type"].as_str().unwrap().trim_end_matches([' ', '*']).to_owned()
}

fn listed(open: &Open, name: &str) -> Value {
    open.list("list_types", json!({ "filter": format!("/^{name}$/") })).remove(0)
}

fn edit(open: &Open, action: &str, target: &str, value: &str) {
    open.call("annotate", json!({ "edits": [{ "action": action, "target": target, "value": value }] }));
}

#[test]
fn one_structure_is_one_type_and_an_allocator_joins_none() {
    let home = Home::new();
    let open = home.open(program(&home));
    let (node, pen) = (structure(&open, "bump"), structure(&open, "turn"));
    assert_eq!(node, structure(&open, "total"));
    assert_ne!(node, pen);
    assert_eq!(listed(&open, &node)["origin"], "inferred");
    let next = format!("{node} *field_0;");
    assert_has(
        listed(&open, &node)["definition"].as_str().unwrap(),
        &[&next, "int32_t field_8;", "char *field_10;"],
    );
    assert_has(listed(&open, &pen)["definition"].as_str().unwrap(), &["int16_t field_0;", "double field_8;"]);
    assert_has(&open.code("bump"), &["a1->field_8 +=", "strlen(a1->field_10)"]);
}

#[test]
fn a_name_for_a_member_or_a_structure_shows_everywhere() {
    let home = Home::new();
    let open = home.open(program(&home));
    let node = structure(&open, "bump");
    edit(&open, "rename", &format!("{node}.field_8"), "count");
    edit(&open, "rename", &node, "node");
    edit(&open, "rename", "node.0", "next");
    assert_has(&open.code("total"), &["node *a1", "->count", "->next"]);
    assert_lacks(&open.code("bump"), &[&node, "field_8"]);
    assert_eq!(listed(&open, "node")["origin"], "user");

    let uses = open.list("xrefs", json!({ "target": "node.count" }));
    assert_eq!(
        (column(&uses, "function"), column(&uses, "kind")),
        (vec!["bump", "total"], vec!["write", "read"])
    );
    assert_has(&open.refusal("xrefs", json!({ "target": "node.cuont" })).1, &["no member `cuont`"]);
}

#[test]
fn a_partial_declaration_keeps_the_other_members() {
    let home = Home::new();
    let open = home.open(program(&home));
    let node = structure(&open, "bump");
    edit(&open, "declare", "", &format!("struct {node} {{ char pad[8]; unsigned uses; }};"));
    assert_has(&open.code("bump"), &["a1->uses", "a1->field_10"]);
    assert_has(&open.code("total"), &["a1->field_0"]);
}

#[test]
fn a_structure_that_gets_the_name_of_another_is_merged_with_it() {
    let home = Home::new();
    let open = home.open(program(&home));
    edit(&open, "declare", "", "struct list { struct list *rest; };");
    edit(&open, "rename", &structure(&open, "bump"), "list");
    assert_has(&open.code("total"), &["list *a1", "->rest", "->field_8"]);
}

#[test]
fn an_inferred_structure_that_an_edit_names_is_stored_with_it() {
    let home = Home::new();
    let open = home.open(program(&home));
    let pen = structure(&open, "turn");
    edit(&open, "prototype", "allocate", &format!("{pen} *allocate(size_t size)"));
    assert_eq!(listed(&open, &pen)["origin"], "user");
}

#[test]
fn a_table_reads_as_rows_and_a_frame_as_its_variables() {
    let home = Home::new();
    let file = program(&home);
    let rows = home.open(&file).call("read_memory", json!({ "target": "options" }))["value"].clone();
    assert_eq!(rows.as_array().unwrap().len(), 3);
    assert_eq!(rows[1], json!({ "name": "\"port\"", "has_arg": 1, "flag": null, "val": 112 }));
    assert_has(
        &home.printed("read", &file, &["options"]),
        &["[0] {.name = \"verbose\", .has_arg = 0, .flag = NULL, .val = 118}"],
    );

    let frame = home.open(&file).call("stack_frame", json!({ "target": "main" }));
    let line = &frame["variables"][0];
    assert!(line["offset"].as_i64().unwrap() <= -48 && line["size"].as_u64().unwrap() >= 40, "{frame}");
}
