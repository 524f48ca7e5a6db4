//! What a program does: in the emulator, by our rules of behaviour, and under the debugger.

use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use program::{Address, Error, Result};
use serde_json::{Value, json};
use tools::Effect;

use super::{Call, Endpoint, Run, ask, get, hex, hex_in, listed, success};
use crate::call::{Fields, address_in, joined, text_of};

/// Where each candidate for a hash is put.
const SCRATCH: Address = Address(0x7ffe_0000);
const MAX_CANDIDATES: usize = 10_000;

pub const EMULATION: &[Endpoint] = &[
    ask(
        "emulate_function",
        "address! registers memory max_steps:i return_registers",
        "Run a function in the emulator.",
        emulate,
    ),
    ask(
        "emulate_hash_batch",
        "hash_function_address! string_register! result_register target_hash! candidates! initial_registers wide_string:b",
        "Find which of some strings a function hashes to a value.",
        hashes,
    ),
];

pub const MALWARE: &[Endpoint] = &[
    get("detect_crypto_constants", "", "Find cryptographic constants.", |call| {
        let item = |it: &Value| json!({ "address": hex_in(&it["address"]), "algorithm": it["text"], "function": it["function"] });
        Ok(listed("findings", call.all("search", json!({ "kind": "crypto" }))?.iter().map(item)))
    }),
    get("detect_malware_behaviors", "", "List what the rules of behaviour find.", |call| {
        findings(call, "behaviors", |it| it["kind"] == "behavior")
    }),
    get("analyze_api_call_chains", "", "List the behaviour that takes several calls.", |call| {
        findings(call, "detected_patterns", |it| it["kind"] == "behavior" && it["evidence"][1].is_object())
    }),
    get(
        "find_anti_analysis_techniques",
        "",
        "List the behaviour that evades debuggers, sandboxes and readers.",
        |call| {
            findings(call, "findings", |it| {
                ["T1622", "T1497", "T1027"].iter().any(|id| it["attack"].to_string().contains(id))
            })
        },
    ),
    get("extract_iocs_with_context", "", "List the indicators, each with the code that uses it.", |call| {
        findings(call, "iocs", |it| it["type"].is_string())
    }),
];

const fn live(name: &'static str, arguments: &'static str, description: &'static str, run: Run) -> Endpoint {
    get(name, arguments, description, run).posted(Effect::Execute)
}

const fn look(name: &'static str, arguments: &'static str, description: &'static str, run: Run) -> Endpoint {
    Endpoint { method: "GET", ..live(name, arguments, description, run) }
}

pub const DEBUGGER: &[Endpoint] = &[
    live(
        "debugger/launch",
        "executable_path args cwd timeout_seconds:i offer python_executable",
        "Start the open program, confined and stopped.",
        |call| {
            let arguments = Vec::from_iter(call.or_empty("args").split_whitespace().map(String::from));
            Ok(success("launched", call.ours("debug", json!({ "arguments": arguments }))?))
        },
    ),
    live("debugger/resume", "", "Run until it stops.", |call| debug(call, "continue")),
    live("debugger/step_into", "", "Run one instruction.", |call| debug(call, "step")),
    live("debugger/step_over", "", "Run one instruction, or one call.", |call| debug(call, "next")),
    live("debugger/step_out", "", "Run until the function returns.", |call| debug(call, "finish")),
    live("debugger/set_breakpoint", "address!", "Set a breakpoint.", |call| {
        debug(call, &format!("break {}", call.address("address")?))
    }),
    live("debugger/remove_breakpoint", "address!", "Remove a breakpoint.", |call| {
        debug(call, &format!("delete {}", call.address("address")?))
    }),
    look("debugger/registers", "", "Show the registers.", |call| debug(call, "registers")),
    look("debugger/stack_trace", "depth:i", "Show the calls that are under way.", |call| {
        debug(call, "stack")
    }),
    look("debugger/read_memory", "address! size:i", "Read the process's memory.", |call| {
        debug(call, &format!("read {} {}", call.address("address")?, call.count("size", 256)?))
    }),
];

fn debug(call: &Call, command: &str) -> Result<Value> {
    let mut done = call.ours("debug", json!({ "commands": [command] }))?;
    let item = done["items"][0].take();
    match serde_json::from_value(item["error"].clone()) {
        Ok(error) => Err(error),
        Err(_) => Ok(success(
            command,
            joined(item, json!({ "printed": done["printed"], "is_alive": done["is_alive"] })),
        )),
    }
}

fn findings(call: &Call, key: &str, is_wanted: fn(&Value) -> bool) -> Result<Value> {
    let report = call.ours("triage", json!({}))?;
    let item = |it: &Value| {
        let evidence = Vec::from_iter(it["evidence"].as_array().into_iter().flatten().map(|it| &it["quote"]));
        json!({ "type": it["type"].as_str().or(it["rule"].as_str()), "behavior_type": it["rule"], "description": it["claim"],
            "value": it["value"], "severity": it["severity"], "confidence": it["confidence"], "function": it["function"],
            "address": hex_in(&it["address"]), "technique": it["attack"], "indicators": evidence })
    };
    Ok(listed(key, report["findings"].as_array().into_iter().flatten().filter(|it| is_wanted(it)).map(item)))
}

fn registers(call: &Call, argument: &str) -> Result<Vec<String>> {
    Ok(call
        .pairs(argument)?
        .iter()
        .map(|(name, value)| format!("{}={}", name.to_lowercase(), text_of(value)))
        .collect())
}

/// Also the low half of one, such as EAX on x86-64.
fn register(run: &Value, name: &str) -> Result<u64> {
    let (name, all) = (name.to_lowercase(), &run["registers"]);
    let whole = name
        .strip_prefix('e')
        .map(|it| format!("r{it}"))
        .or(name.strip_prefix('w').map(|it| format!("x{it}")));
    let low = || whole.and_then(|it| all.get(it)).map(|it| address_in(it).0 & 0xffff_ffff);
    all.get(&name)
        .map(|it| address_in(it).0)
        .or_else(low)
        .ok_or_else(|| Error::invalid(format!("there is no register `{name}`")))
}

fn region(call: &Call, it: &Fields) -> Result<Value> {
    let decode =
        |text: String| BASE64_STANDARD.decode(text).map_err(|_| Error::invalid("`data` is not base64"));
    let value = match (it.optional("string"), it.optional("data").map(decode).transpose()?) {
        (Some(text), _) => format!("str:{text}"),
        (_, Some(bytes)) => format!("hex:{}", ::hex::encode(bytes)),
        _ => format!("hex:{}", it.text("hex")?),
    };
    Ok(json!({ "address": call.place(&it.text("address")?)?, "values": [value] }))
}

fn emulate(call: &Call) -> Result<Value> {
    let (entry, most, mut regions) =
        (call.address("address")?, call.count("max_steps", 10_000)?, call.records("memory")?);
    if let Some(inner) = regions.first().filter(|it| !it.0["regions"].is_null()) {
        regions = inner.records("regions")?;
    }
    let memory = regions.iter().map(|it| region(call, it)).collect::<Result<Vec<_>>>()?;
    let run = call.ours("emulate", json!({ "target": entry, "registers": registers(call, "registers")?, "memory": memory, "max_steps": most }))?;
    let all = || {
        run["registers"]
            .as_object()
            .into_iter()
            .flat_map(|it| it.keys())
            .map(|it| it.to_uppercase())
            .collect()
    };
    let names = Some(call.words("return_registers")).filter(|it| !it.is_empty()).unwrap_or_else(all);
    let values =
        names.into_iter().map(|name| register(&run, &name).map(|value| (name, format!("{value:#x}"))));
    let stop = match run["stop"].as_str().unwrap_or_default() {
        "returned" => "return".into(),
        "step_limit" => "max_steps_exceeded".into(),
        other => format!("{other}: {}", text_of(&run["detail"])),
    };
    Ok(json!({
        "success": stop == "return", "function": call.view()?.name(entry), "entry_address": hex(entry), "steps_executed": run["steps"],
        "max_steps": most, "hit_return": stop == "return", "stop_reason": stop, "final_pc": hex_in(&run["address"]),
        "registers": values.collect::<Result<Value>>()?, "changes": run["changes"], "calls": run["calls"], "warnings": run["warnings"],
    }))
}

fn hashes(call: &Call) -> Result<Value> {
    let (entry, candidates) = (call.address("hash_function_address")?, call.words("candidates"));
    if candidates.len() > MAX_CANDIDATES {
        return Err(Error::invalid(format!("give at most {MAX_CANDIDATES} candidates"))
            .hint("`reswarm hashes` knows the system's names"));
    }
    let (wanted, mut set, mut matches) =
        (call.integer("target_hash", 0)? as u64, registers(call, "initial_registers")?, Vec::new());
    set.push(format!("{}={SCRATCH}", call.text("string_register")?.to_lowercase()));
    let mut warnings = json!([]);
    for (index, name) in candidates.iter().enumerate() {
        let wide = || {
            format!(
                "hex:{}0000",
                ::hex::encode(Vec::from_iter(name.encode_utf16().flat_map(u16::to_le_bytes)))
            )
        };
        let text = if call.flag("wide_string", false) { wide() } else { format!("str:{name}") };
        let memory = json!([{ "address": SCRATCH, "values": [text] }]);
        let run = call.ours(
            "emulate",
            json!({ "target": entry, "registers": set, "memory": memory, "max_steps": 100_000 }),
        )?;
        if run["warnings"] != json!([]) {
            warnings = run["warnings"].clone();
        }
        let hash = call
            .optional("result_register")
            .map_or(Ok(address_in(&run["return_value"]).0), |it| register(&run, &it))?;
        if run["stop"] == "returned" && (hash == wanted || hash & 0xffff_ffff == wanted) {
            matches.push(
                json!({ "api_name": name, "computed_hash": format!("{wanted:#x}"), "iteration": index }),
            );
        }
    }
    Ok(
        json!({ "function": call.view()?.name(entry), "target_hash": format!("{wanted:#x}"), "total_candidates": candidates.len(),
        "tested": candidates.len(), "resolved": !matches.is_empty(), "best_match": matches.first().map(|it| &it["api_name"]), "matches": matches, "warnings": warnings }),
    )
}
