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

const COMMANDS: &str = r#"
#include <stdio.h>
#include <string.h>
#define APART __attribute__((noinline, noipa))
APART void report(const void *text) { printf("%p\n", text); }
APART int start(int level) { return level + 1; }
APART int stop(int level) { return level * 3; }
APART int unlisted(int level) { return level - 5; }
static const struct command { const char *name, *help; int (*run)(int); int level; } commands[] = {
  {"start", "starts the engine", start, 1}, {"stop", "stops the engine", stop, 2}, {"halt", "does the same", stop, 3}, {0}};
APART int obey(const char *word) {
  for (const struct command *it = commands; it->name; it++)
    if (strcmp(it->name, word) == 0) { report(it->help); return it->run(it->level) + 1; }
  return 0;
}
int main(int argc, char **argv) { return obey(argv[0]) + unlisted(argc); }"#;

#[test]
fn a_table_that_nothing_declares_has_rows_and_its_calls_have_targets() {
    let home = Home::new();
    let file = home.compile("commands", COMMANDS, &["-O2"]);
    let open = home.open(&file);
    let rows = open.call("read_memory", json!({ "target": "commands" }))["value"].clone();
    assert_eq!(
        rows[1],
        json!({ "field_0": "\"stop\"", "field_8": "\"stops the engine\"", "field_10": "stop", "field_18": 2 })
    );
    let possible = |target: &str| {
        let all = open.list("xrefs", json!({ "target": target }));
        Vec::from_iter(all.into_iter().filter(|it| it["possible"] == true))
    };
    assert_eq!(column(&possible("stop"), "function"), ["obey"]);
    assert_eq!(possible("unlisted"), [Value::Null; 0]);
}

const LIBRARY: &str = r#"
#include <pthread.h>
#define APART __attribute__((noinline, noipa))
struct queue { pthread_mutex_t lock; long first, last; char room[300]; int limit; short waits; };
struct point { int x, y; };
APART void put(struct queue *queue) {
  pthread_mutex_lock(&queue->lock);
  queue->last += queue->first < queue->limit;
  queue->waits *= 3;
}
APART int is_full(struct queue *queue) { return queue->last - queue->first > queue->limit; }
APART int waits(struct queue *queue) { return queue->waits * 5; }
APART int area(struct point *point) { return point->x * point->y; }
int main(void) { return 0; }"#;

#[test]
fn functions_that_nothing_connects_share_a_structure_if_its_members_match() {
    let home = Home::new();
    let open = home.open(home.compile("library", LIBRARY, &["-O2"]));
    let queue = structure(&open, "put");
    // It is no mutex, though it is passed as one.
    assert_eq!(listed(&open, &queue)["origin"], "inferred");
    assert_eq!([structure(&open, "is_full"), structure(&open, "waits")], [queue.as_str(); 2]);
    assert_ne!(structure(&open, "area"), queue);
}

const NESTED: &str = r#"
#define APART __attribute__((noinline, noipa))
struct buffer { char *start; int used; short limit; };
struct parser { long line; struct buffer text; int depth; };
APART void clear(struct buffer *buffer) { buffer->used = 0; *buffer->start = 0; }
APART int unrelated(int *numbers) { return numbers[0] * 3; }
APART int limit(struct buffer *buffer) { return buffer->limit * 3; }
APART int restart(struct parser *parser) { clear(&parser->text); parser->line++; return parser->depth * limit(&parser->text); }
int main(void) { return 0; }"#;

#[test]
fn a_structure_inside_another_is_one_type_and_the_outer_has_its_members() {
    let home = Home::new();
    let open = home.open(home.compile("nested", NESTED, &["-O2"]));
    let (buffer, parser) = (structure(&open, "clear"), structure(&open, "restart"));
    assert_eq!(buffer, structure(&open, "limit"));
    assert_has(
        listed(&open, &parser)["definition"].as_str().unwrap(),
        &["*field_8;", "int32_t field_10;", "int16_t field_14;", "int32_t field_18;"],
    );
}

const STEPS: &str = r#"
#define APART __attribute__((noinline, noipa))
APART int first(int x) { return x + 1; }
APART int second(int x) { return x * 3; }
APART int third(int x) { return x - 7; }
APART int steps(int *out) {
  int kept = first(out[0]), early = second(out[1]);
  out[2] = early * early;
  int late = third(out[3]);
  out[4] = late * late;
  return kept * kept;
}
int main(int argc, char **argv) { return steps((int *)argv[argc]); }"#;

#[test]
fn locals_that_get_one_name_become_one_unless_both_are_needed() {
    let home = Home::new();
    let file = home.compile("steps", STEPS, &["-O2"]);
    let open = home.open(&file);
    let name = |variable: &str| {
        let edit = json!({ "action": "rename", "target": "steps", "variable": variable, "value": "value" });
        open.try_call("annotate", json!({ "edits": [edit] }))
    };
    name("v2").unwrap();
    assert_has(&name("v1").unwrap_err().to_string(), &["cannot be made one"]);
    name("v3").unwrap();
    assert_has(&open.code("steps"), &["v1 = first(", "value = second(", "value = third("]);
    assert_eq!(open.call("check", json!({ "target": "steps" }))["status"], "agrees");
    home.printed("undo", &file, &[]);
    assert_has(&open.code("steps"), &["value = second(", "v3 = third("]);
}

const RULES: &str = r#"
#include <stdio.h>
#include <stdlib.h>
#define APART __attribute__((noinline, noipa))
struct rule { struct rule *next; int number, flags; short mode; const char *pattern; };
struct note { long when; int level; short kind; };
struct rule *rules;
APART struct rule *read_rules(int count) {
  struct rule *first = 0, **last = &first;
  for (int i = 0; i < count; i++) {
    struct rule *rule = calloc(1, sizeof *rule);
    rule->number = i; rule->flags = getchar(); rule->mode = getchar(); rule->pattern = getenv("P");
    *last = rule; last = &rule->next;
  }
  return first;
}
APART void load(int count) { rules = read_rules(count); }
APART void show(struct rule *it) { for (; it; it = it->next) printf("%d %d %d %s", it->number * 3, it->flags * 5, it->mode, it->pattern); }
APART void keep(void *anything) { printf("%p", anything); }
APART int remark(int level) {
  struct note *note = malloc(sizeof *note);
  note->level = level * 3; note->kind = getchar();
  keep(note);
  return note->level * note->kind;
}
int main(int argc, char **argv) { load(argc); show(rules); keep(argv[0]); return remark(argc); }"#;

#[test]
fn the_function_that_builds_a_list_is_among_the_writers_of_its_members() {
    let home = Home::new();
    let open = home.open(home.compile("rules", RULES, &["-O2"]));
    let rule = structure(&open, "show");
    let builder = open.code("read_rules");
    assert_has(&builder, &[&format!("{rule} *read_rules("), "->field_c = "]);
    assert_lacks(&builder, &["._0_8_"]);
    let uses = open.list("xrefs", json!({ "target": format!("{rule}.field_c") }));
    let found = Vec::from_iter(uses.iter().map(|it| format!("{} {}", it["kind"], it["function"])));
    assert_eq!(found, [r#""write" "read_rules""#, r#""read" "show""#]);
}

#[test]
fn a_structure_that_only_one_function_looks_into_has_members() {
    let home = Home::new();
    let code = home.open(home.compile("rules", RULES, &["-O2"])).code("remark");
    assert_has(&code, &["->field_8 = ", "->field_c = "]);
}

const CALLBACKS: &str = r#"
#define APART __attribute__((noinline, noipa))
struct text { char *start; long used; int flags; };
struct reader { long position; int (*more)(struct reader *, void *); short depth; };
struct wide { long a; int b; short c; double d; };
struct narrow { int a; short b; char c, d; int e, f; };
struct holder { int kind; void *state; long count; };
APART int pull(struct reader *reader, void *context, long unused) { reader->depth *= 3; return reader->more(reader, context) + reader->position; }
APART int grow(struct text *text) { return text->used *= 3; }
APART int flag(struct text *text) { return text->flags * 5; }
int (*const STEPS[])(struct text *) = {grow, flag};
APART int step(struct text *text, int which) { text->start[text->used] = text->flags / 3; return STEPS[which](text) + 1; }
APART double first(struct holder *it) { struct wide *own = it->state; return it->count * it->kind + own->a * own->b * own->c * own->d; }
APART int second(struct holder *it) { struct narrow *own = it->state; return it->count * it->kind + own->a * own->b * own->c * own->d * own->e * own->f; }
int main(int argc, char **argv) { return first((void *)argv) + second((void *)argv); }"#;

#[test]
fn a_function_that_calls_through_a_pointer_has_the_types_of_its_parameters() {
    for level in ["-O0", "-O2"] {
        let home = Home::new();
        let code = home.open(home.compile("callbacks", CALLBACKS, &[level])).code("pull");
        assert_has(&code, &["a1->field_10 *= 3;", "a1->field_8)(a1"]);
    }
}

#[test]
fn the_targets_of_a_call_through_a_table_take_the_structure_that_it_passes() {
    let home = Home::new();
    let open = home.open(home.compile("callbacks", CALLBACKS, &["-O2"]));
    let text = structure(&open, "step");
    assert_eq!([structure(&open, "grow"), structure(&open, "flag")], [text.as_str(); 2]);
}

#[test]
fn what_is_read_from_a_member_of_several_types_has_its_own_unless_that_is_stated() {
    let home = Home::new();
    let open = home.open(home.compile("callbacks", CALLBACKS, &["-O2"]));
    assert_has(&open.code("first"), &["->field_c", "->field_10"]);
    assert_has(&open.code("second"), &["->field_6", "->field_7"]);
    let holder = structure(&open, "first");
    let own = "struct own { int a; short b; char c, d; int e, f; };";
    edit(
        &open,
        "declare",
        "",
        &format!("{own} struct {holder} {{ int kind; struct own *state; long count; }};"),
    );
    assert_has(&open.code("second"), &["->c", "->f"]);
}
