//! Every endpoint, with or without an answer here, as a table for people and as a schema for ghidra-mcp's bridge.

use std::fmt::Write;

use program::{Error, ErrorCode};
use serde_json::{Value, json};
use tools::{Effect, Tool};

use super::{
    Endpoint, code, data, documentation, edits, graphs, listing, notes, programs, properties, running,
    structures, types, versions,
};
use crate::call::{parameters, schema};

/// The bridge loads `listing`, `function` and `program` first.
const GROUPS: &[(&str, &[Endpoint])] = &[
    ("program", programs::ENDPOINTS),
    ("program", properties::ENDPOINTS),
    ("listing", listing::ENDPOINTS),
    ("function", code::ENDPOINTS),
    ("function", edits::ENDPOINTS),
    ("xref", graphs::ENDPOINTS),
    ("comment", notes::ENDPOINTS),
    ("datatype", types::ENDPOINTS),
    ("datatype", structures::ENDPOINTS),
    ("analysis", data::ENDPOINTS),
    ("analysis", documentation::ENDPOINTS),
    ("documentation", versions::ENDPOINTS),
    ("emulation", running::EMULATION),
    ("malware", running::MALWARE),
    ("debugger", running::DEBUGGER),
];

/// What to do instead, and the endpoints that it is for. Those with `!` are posted.
const UNSUPPORTED: &[(&str, &str)] = &[
    (
        "there is no window; give the address, and read it with decompile_function",
        "get_current_address get_current_function get_current_selection tool/goto_address! tool/launch_codebrowser! \
         tool/running_tools prompt_policy!",
    ),
    (
        "Java does not run here; `reswarm script` runs Python that calls the tools",
        "run_ghidra_script! run_script_inline! list_scripts",
    ),
    (
        "there is no Ghidra Server; clients share one `reswarm serve --http`, and `reswarm history` lists who changed what",
        "server/admin/set_permissions! server/admin/terminate_all_checkouts! server/admin/terminate_checkout! \
         server/admin/users server/authenticate! server/checkouts server/connect! server/disconnect! server/repositories \
         server/repository/create! server/repository/file server/repository/files server/status \
         server/version_control/add! server/version_control/checkin! server/version_control/checkout! \
         server/version_control/undo_checkout! server/version_history checkin_program!",
    ),
    (
        "one store holds every program, without projects or folders; use open_program and list_project_files",
        "create_project! open_project! close_project! delete_project! list_projects create_folder! move_file! move_folder! \
         delete_file!",
    ),
    (
        "Ghidra's archives are not read or written; `reswarm export` and `reswarm import` carry notes both ways",
        "archive_project! restore_project! export_program! import_program! archive_ingest_function! archive_ingest_program!",
    ),
    (
        "the analysis has no options; correct it with create_function or `reswarm edit`",
        "list_analyzers configure_analyzer! clear_instruction_flow_override!",
    ),
    ("memory follows the file; `reswarm patch` adds code and data", "create_memory_block!"),
    (
        "types have one name each and no categories; use search_data_types",
        "create_data_type_category! list_data_type_categories move_data_type_to_category! resolve_duplicate_type!",
    ),
    ("give set_function_prototype a parameter such as `int a@<ecx>`", "set_variable_storage!"),
    (
        "`reswarm struct` proposes fields from how a pointer is used",
        "analyze_struct_field_usage! suggest_field_names!",
    ),
    ("only code that can be reached is part of a function; find_code_gaps lists the rest", "find_dead_code"),
    ("no global hides another; use list_globals", "list_shadowed_globals"),
    (
        "debugger/launch starts the one debugger, which takes static addresses; `reswarm debug` has the rest",
        "debugger/launch_offers debugger/interrupt! debugger/list_breakpoints debugger/modules debugger/traces \
         debugger/static_to_dynamic debugger/dynamic_to_static debugger/status",
    ),
    ("stop the server's process; every edit is saved already", "exit_ghidra!"),
];

/// The arguments that the bridge's callers give as JSON, not as text that holds it. We take either.
const STRUCTURED: [(&str, &str); 2] = [
    ("array", "labels assignments decompiler_comments disassembly_comments"),
    ("object", "variable_renames variable_types parameter_renames local_renames type_definition"),
];

const INTRODUCTION: &str = "# ghidra-mcp's endpoints

`reswarm tools --profile ghidra-mcp` prints this page. [The guide](migrating.md#from-ghidra-mcp) says what differs.";

pub(super) fn endpoints() -> impl Iterator<Item = (&'static str, &'static Endpoint)> {
    GROUPS.iter().flat_map(|(group, all)| all.iter().map(move |it| (*group, it)))
}

/// The method, the path and the alternative of each.
fn unsupported() -> impl Iterator<Item = (&'static str, &'static str, &'static str)> {
    let each = |(instead, paths): &'static (&str, &str)| {
        paths.split(' ').map(move |it| {
            (if it.ends_with('!') { "POST" } else { "GET" }, it.trim_end_matches('!'), *instead)
        })
    };
    UNSUPPORTED.iter().flat_map(each)
}

/// The name over MCP of the endpoint at a path.
pub fn tool_at(path: &str) -> String {
    path.trim_matches('/').replace('/', "_")
}

pub fn is_get(path: &str) -> bool {
    endpoints().any(|(_, it)| it.method == "GET" && it.route.name == path.trim_matches('/'))
}

pub(super) fn refusals() -> Vec<Tool> {
    let refusal = |(_, path, instead): (_, &'static str, &'static str)| {
        let error =
            Error::new(ErrorCode::NotSupported, format!("{path} is not supported here")).hint(instead);
        Tool::untyped(tool_at(path).leak(), Effect::Read, schema(""), move |_, _| Err(error.clone()), instead)
    };
    unsupported().map(refusal).collect()
}

pub(super) fn for_bridge() -> Value {
    let working = endpoints().map(|(group, it)| {
        let parameter = |(name, kind, is_required): (&str, &str, bool)| {
            let source = if it.method == "GET" || name == "program" { "query" } else { "body" };
            let kind = STRUCTURED.iter().find(|it| it.1.split(' ').any(|it| it == name)).map_or(kind, |it| it.0);
            // The bridge leaves out any other argument that is empty.
            json!({ "name": name, "type": kind, "required": is_required, "source": source, "allow_empty": name.ends_with("comment") })
        };
        json!({ "path": format!("/{}", it.route.name), "method": it.method, "description": it.route.description,
            "category": group, "params": Vec::from_iter(parameters(&it.arguments()).map(parameter)) })
    });
    let others = unsupported().map(|(method, path, instead)| {
        json!({ "path": format!("/{path}"), "method": method, "description": format!("Not supported here: {instead}."),
            "category": "unsupported", "params": [] })
    });
    super::listed("tools", working.chain(others))
}

/// As Markdown.
pub fn reference() -> String {
    let mut text = format!(
        "{INTRODUCTION}\n\n## {} that work\n\n| Endpoint | Does |\n| --- | --- |\n",
        endpoints().count()
    );
    for (_, Endpoint { method, route }) in endpoints() {
        writeln!(text, "| `{method} /{}` | {} |", route.name, route.description).ok();
    }
    write!(
        text,
        "\n## {} that answer \"not supported here\"\n\n| Endpoints | Instead |\n| --- | --- |",
        unsupported().count()
    )
    .ok();
    for (instead, paths) in UNSUPPORTED {
        write!(text, "\n| `/{}` | {instead} |", paths.replace('!', "").replace(' ', "`, `/")).ok();
    }
    text
}
