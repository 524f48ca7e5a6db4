//! Opening programs, choosing among them, and what they are.

use std::collections::BTreeMap;
use std::path::Path;

use engine::{Engine, View};
use parking_lot::Mutex;
use program::{Arch, Endian, Error, ErrorCode, FunctionKind, OpenOptions, Result};
use serde_json::{Value, json};
use tools::Context;

use super::{Call, Endpoint, ask, catalogue, get, hex, listed, post, success};
use crate::call::joined;
use crate::layouts;

/// The version of ghidra-mcp whose endpoints these are.
const VERSION: &str = "7.0.0";

#[derive(Clone)]
pub struct Opened {
    id: String,
    name: String,
    path: String,
}

#[derive(Default)]
pub struct Programs {
    open: Mutex<Vec<Opened>>,
    /// The id that each author has switched to. Nobody's choice holds for anyone else.
    chosen: Mutex<BTreeMap<String, String>>,
}

fn only(mut ids: Vec<String>, wanted: &str) -> Result<Option<String>> {
    ids.dedup();
    if ids.len() > 1 {
        let error = Error::new(ErrorCode::Ambiguous, format!("several programs are called `{wanted}`"));
        return Err(error.hint(format!("give one of their ids: {}", ids.join(", "))));
    }
    Ok(ids.pop())
}

impl Programs {
    pub fn open(&self, engine: &Engine, path: &Path, options: &OpenOptions) -> Result<Opened> {
        let program = engine.open(path, options)?;
        let name = path
            .file_name()
            .filter(|_| path.exists())
            .map_or(program.file_name().into(), |it| it.to_string_lossy());
        let opened =
            Opened { id: program.id().0.clone(), name: name.into(), path: path.to_string_lossy().into() };
        let mut open = self.open.lock();
        open.retain(|it| it.id != opened.id && it.path != opened.path);
        open.push(opened.clone());
        Ok(opened)
    }

    /// Takes the name of an open or a stored program, an id or a path.
    pub fn find(&self, context: &Context, wanted: Option<String>) -> Result<String> {
        let Some(wanted) = wanted else { return self.current(context) };
        let name = wanted.trim_start_matches('/');
        let is_it = |it: &&Opened| [&it.id, &it.name].contains(&&name.to_owned()) || it.path == wanted;
        let open = Vec::from_iter(self.open.lock().iter().filter(is_it).map(|it| it.id.clone()));
        if let Some(id) = only(open, &wanted)? {
            return Ok(id);
        }
        let stored =
            context.engine.stored()?.into_iter().filter(|it| it.1 == name && !Path::new(&wanted).is_file());
        match only(stored.map(|it| it.0.0).collect(), &wanted)? {
            Some(id) => Ok(id),
            None => context.program(&wanted).map(|it| it.id().0.clone()),
        }
    }

    fn current(&self, context: &Context) -> Result<String> {
        let (open, chosen) = (self.open.lock(), self.chosen.lock().get(&context.author.name).cloned());
        match (&open[..], chosen) {
            (_, Some(id)) => Ok(id),
            ([], _) => Err(Error::not_found("No program loaded").hint("use open_program, or give `program`")),
            ([only], _) => Ok(only.id.clone()),
            (all, _) => {
                let names = Vec::from_iter(all.iter().map(|it| it.name.as_str())).join(", ");
                Err(Error::new(ErrorCode::Ambiguous, format!("several programs are open: {names}"))
                    .hint("give `program`, or use switch_program"))
            }
        }
    }

    fn all(&self) -> Vec<Opened> {
        self.open.lock().clone()
    }
}

pub const ENDPOINTS: &[Endpoint] = &[
    get("check_connection", "", "Check that the server answers.", |_| {
        Ok(format!("Connection OK - reswarm {}, in place of GhidraMCP v{VERSION}", engine::VERSION).into())
    }),
    get("health", "", "Check that the server answers.", |_| {
        Ok(json!({ "status": "healthy", "version": VERSION }))
    }),
    get("mcp/health", "", "Check that the server answers.", |_| {
        Ok(json!({ "status": "ok", "version": VERSION }))
    }),
    get("mcp/schema", "", "Describe every endpoint.", |_| Ok(catalogue::for_bridge())),
    get("get_version", "", "Show the versions.", |_| {
        Ok(json!({ "plugin_version": VERSION, "plugin_name": "reswarm", "reswarm_version": engine::VERSION,
            "mode": "headless", "endpoint_count": catalogue::endpoints().count() }))
    }),
    get("open_program", "path! auto_analyze:b", "Open a file, or a stored program by its name.", |call| {
        open(call, "path")
    }),
    ask("load_program", "file! language compiler_spec", "Open a file.", |call| open(call, "file")),
    ask(
        "import_file",
        "file_path! project_folder language compiler_spec auto_analyze:b",
        "Open a file.",
        |call| open(call, "file_path"),
    ),
    ask("load_program_from_project", "path!", "Open a stored program by its name.", |call| {
        open(call, "path")
    }),
    ask("close_program", "name! save:b", "Free a program's memory. Its edits stay.", close),
    get("switch_program", "", "Choose the program that your later calls mean.", |call| {
        let id = call.dialect.find(&call.context, Some(call.text("program|name")?))?;
        call.dialect.chosen.lock().insert(call.context.author.name.clone(), id.clone());
        let program = call.context.program(&id)?;
        Ok(success("switched", json!({ "switched_to": program.file_name(), "path": id })))
    }),
    get("list_open_programs", "", "List the open programs.", |call| {
        let current = call.dialect.current(&call.context).ok();
        let name =
            call.dialect.all().into_iter().find(|it| Some(&it.id) == current.as_ref()).map(|it| it.name);
        Ok(joined(each_open(call, outline)?, json!({ "current_program": name })))
    }),
    get("compare_programs_documentation", "", "Count the named functions of each open program.", |call| {
        each_open(call, coverage)
    }),
    get("list_project_files", "folder", "List the stored programs.", |call| {
        let file = |(id, name)| json!({ "name": name, "path": id, "content_type": "Program" });
        let files = listed("files", call.context.engine.stored()?.into_iter().map(file));
        Ok(joined(files, json!({ "current_folder": "/", "folders": [] })))
    }),
    get("get_project_info", "", "Describe the store.", project),
    get("project/info", "", "Describe the store.", project),
    get("get_current_program_info", "", "Describe a program.", info),
    get("get_metadata", "", "Describe a program.", info),
    get(
        "get_language_metadata",
        "include_registers:b include_default_symbols:b",
        "Describe the processor.",
        |call| {
            let (arch, spaces) = (call.view()?.image().arch, spaces(call)?);
            Ok(
                json!({ "language_id": language(arch), "processor": arch, "endian": endian(arch), "size": 8 * arch.pointer_size(),
            "default_space": "ram", "default_data_space": "ram", "address_spaces": spaces["address_spaces"] }),
            )
        },
    ),
    get("get_address_spaces", "", "Describe the one address space.", spaces),
    get("list_calling_conventions", "", "List the calling conventions that prototypes may name.", |call| {
        let all = ["default", "__cdecl", "__stdcall", "__fastcall", "__thiscall"];
        Ok(listed(
            "calling_conventions",
            all.into_iter().take(if call.view()?.image().arch == Arch::X86 { 5 } else { 1 }),
        ))
    }),
    get("analysis_status", "", "Say that the analysis is done, as it is once a program is open.", analysed),
    ask("run_analysis", "", "Bring the analysis up to date with any corrections.", analysed),
    ask("reanalyze", "", "Bring the analysis up to date with any corrections.", analysed),
    get("save_program", "", "Every edit is saved at once, so this only confirms it.", |call| {
        Ok(success("every edit is saved", json!({ "program": call.view()?.program().file_name() })))
    }),
    get("save_all_programs", "", "Every edit is saved at once, so this only confirms it.", |call| {
        let names = Vec::from_iter(
            call.dialect.all().into_iter().map(|it| json!({ "program": it.name, "path": it.path })),
        );
        let fields = json!({ "saved_count": names.len(), "open_program_count": names.len(), "programs": names, "errors": [] });
        Ok(success("every edit is saved", fields))
    }),
    post(
        "set_image_base",
        "address!",
        "Load the program at another address. Its notes move with it.",
        |call| {
            let (old, new) = (call.view()?.image().base, call.address("address")?);
            if !call.flag("dry_run", false) {
                call.ours("open_binary", json!({ "base": new }))?;
            }
            Ok(success("rebased", json!({ "old_base": hex(old), "new_base": hex(new), "analyzing": false })))
        },
    ),
    get("convert_number", "text! size:i", "Show a number in each base.", convert),
];

/// Ghidra's name for a processor.
fn language(arch: Arch) -> String {
    let families = [
        ("x86", "x86"),
        ("aarch64", "AARCH64"),
        ("arm", "ARM"),
        ("mips", "MIPS"),
        ("riscv", "RISCV"),
        ("sparc", "sparc"),
        ("powerpc", "PowerPC"),
        ("loongarch", "Loongarch"),
        ("m68k", "68000"),
        ("sh4", "SuperH4"),
        ("xtensa", "Xtensa"),
    ];
    let family = families.iter().find(|it| arch.name().starts_with(it.0)).map_or(arch.name(), |it| it.1);
    format!(
        "{family}:{}:{}:default",
        if arch.endian() == Endian::Big { "BE" } else { "LE" },
        8 * arch.pointer_size()
    )
}

fn endian(arch: Arch) -> &'static str {
    if arch.endian() == Endian::Big { "big" } else { "little" }
}

fn open(call: &Call, argument: &str) -> Result<Value> {
    let (given, engine) = (call.text(argument)?, call.context.engine);
    let arch = |wanted: String| {
        let stem = |language: &str| Vec::from_iter(language.to_lowercase().split(':').take(3)).join(":");
        let unknown = || Error::invalid(format!("the language `{wanted}` is not supported"));
        Arch::all().find(|it| stem(&language(*it)) == stem(&wanted)).ok_or_else(unknown)
    };
    let options =
        OpenOptions { arch: call.optional("language").map(arch).transpose()?, ..OpenOptions::default() };
    let path =
        if Path::new(&given).is_file() { given } else { call.dialect.find(&call.context, Some(given))? };
    let opened = call.dialect.open(engine, Path::new(&path), &options)?;
    let fields = json!({ "program": opened.name, "auto_analyzed": true, "analyzing": false });
    Ok(success("opened", joined(describe(call, &opened, outline)?, fields)))
}

fn close(call: &Call) -> Result<Value> {
    let id = call.dialect.find(&call.context, Some(call.text("name")?))?;
    let count = call.dialect.open.lock().extract_if(.., |it| it.id == id).count();
    call.dialect.chosen.lock().retain(|_, chosen| *chosen != id);
    call.context.engine.close(&id)?;
    Ok(success("closed", json!({ "name": call.text("name")?, "closed_count": count })))
}

fn describe(call: &Call, it: &Opened, more: fn(&View) -> Value) -> Result<Value> {
    let is_current = call.dialect.current(&call.context).is_ok_and(|id| id == it.id);
    let own = json!({ "name": it.name, "path": it.id, "executable_path": it.path, "is_current": is_current });
    Ok(joined(own, more(&call.context.view(&it.id)?)))
}

fn each_open(call: &Call, more: fn(&View) -> Value) -> Result<Value> {
    Ok(listed(
        "programs",
        call.dialect.all().iter().map(|it| describe(call, it, more)).collect::<Result<Vec<_>>>()?,
    ))
}

fn outline(view: &View) -> Value {
    let image = view.image();
    json!({ "language": language(image.arch), "compiler": image.platform, "image_base": hex(image.base),
        "memory_size": image.segments.iter().map(|it| it.span.size()).sum::<u64>(), "function_count": view.facts().functions.len() })
}

fn coverage(view: &View) -> Value {
    let own = Vec::from_iter(view.facts().functions.iter().filter(|it| it.kind != FunctionKind::Thunk));
    let named = own.iter().filter(|it| view.own_name(it.entry).is_some()).count();
    json!({ "total_functions": own.len(), "documented": named, "undocumented": own.len() - named,
        "documentation_percent": 100.0 * named as f64 / own.len().max(1) as f64 })
}

fn project(call: &Call) -> Result<Value> {
    let count = call.context.engine.stored()?.len();
    Ok(
        json!({ "has_project": true, "project_name": "reswarm", "file_count": count, "program_count": count, "project_server_bound": false }),
    )
}

fn info(call: &Call) -> Result<Value> {
    let (view, image) = (call.view()?, call.view()?.image());
    let (program, outline) = (view.program(), outline(view));
    let opened = call.dialect.all().into_iter().find(|it| it.id == program.id().0);
    let (name, path) = opened.map_or((program.file_name().into(), None), |it| (it.name, Some(it.path)));
    let (bits, blocks) = (8 * image.arch.pointer_size(), image.layout().len());
    let fields = json!({
        "name": name, "program_name": name, "path": program.id(), "executable_path": path, "executable_format": image.format.to_string(),
        "architecture": image.arch, "endian": endian(image.arch), "address_size": bits, "address_size_bits": bits,
        "base_address": hex(image.base), "min_address": image.segments.first().map(|it| hex(it.span.start)),
        "max_address": image.segments.last().map(|it| hex(it.span.end.offset(-1))), "total_memory_size": outline["memory_size"],
        "memory_blocks": blocks, "memory_block_count": blocks, "data_type_count": layouts::all(view)?.len(),
        "symbol_count": view.facts().names.len() + view.knowledge().names().count(),
    });
    Ok(joined(outline, fields))
}

fn spaces(call: &Call) -> Result<Value> {
    let bits = 8 * call.view()?.image().arch.pointer_size();
    let ram = json!({ "name": "ram", "start": "00000000", "end": format!("{:x}", u64::MAX >> (64 - bits)),
        "addressable_unit_size": 1, "address_size_bits": bits, "is_default": true, "is_overlay": false });
    Ok(listed("address_spaces", [ram]))
}

fn analysed(call: &Call) -> Result<Value> {
    let (name, count) = (call.view()?.program().file_name(), call.view()?.facts().functions.len());
    let fields = json!({ "name": name, "program": name, "analyzing": false, "analyzed": true, "function_count": count, "total_functions": count });
    Ok(success("the analysis is up to date", fields))
}

fn convert(call: &Call) -> Result<Value> {
    let (text, size) = (call.text("text")?, call.count("size", 4)?.clamp(1, 8));
    let number = call.integer("text", 0)? as u64;
    let (value, unused) = (number & u64::MAX >> (64 - 8 * size), 64 - 8 * size);
    Ok(
        json!({ "input": text, "size": size, "decimal_unsigned": value, "decimal_signed": (value << unused) as i64 >> unused,
        "hexadecimal": format!("0x{value:X}"), "binary": format!("{value:#b}"), "octal": format!("0{value:o}"),
        "hex_padded": format!("0x{value:0width$X}", width = 2 * size) }),
    )
}
