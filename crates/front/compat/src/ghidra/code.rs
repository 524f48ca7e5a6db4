//! One function's C, instructions, variables and flow.

use std::collections::{BTreeSet, VecDeque};
use std::time::Duration;

use program::inspection::Edge;
use program::ssa::{Opcode, Pcode};
use program::{Error, Function, Instruction, Result, Span, Variable};
use serde_json::{Map, Value, json};

use super::{Call, Endpoint, ask, get, hex, hex_in, listed, named, paged, paged_by, success};
use crate::call::joined;
use crate::lookups::{self, Heading};

const MAX_STEPS: usize = 200;

pub const ENDPOINTS: &[Endpoint] = &[
    get(
        "decompile_function",
        "address functions timeout:i",
        "Decompile one function, or several with commas between them.",
        |call| {
            if call.optional("functions").is_none() {
                return decompiled(call);
            }
            let text = |name: &str| {
                call.function_at(name)
                    .and_then(|it| c_text(call, it))
                    .unwrap_or_else(|error| format!("Error: {error}"))
            };
            Ok(Map::from_iter(call.words("functions").into_iter().map(|it| (it.clone(), text(&it).into())))
                .into())
        },
    ),
    get("force_decompile", "address!", "Decompile a function. No result here is ever stale.", |call| {
        Ok(success("decompiled", decompiled(call)?))
    }),
    get("disassemble_function", "address!", "Disassemble a function.", |call| {
        Ok(listed("instructions", disassembly(call, call.function("address")?)?))
    }),
    ask(
        "disassemble_bytes",
        "start_address! end_address length:i restrict_to_execute_memory:b include_instructions:b max_instructions:i",
        "Disassemble any bytes. create_function makes a function of them.",
        disassemble_bytes,
    ),
    ask(
        "get_assembly_context",
        "xref_sources! context_instructions:i include_patterns",
        "Show the instructions around each address.",
        context,
    ),
    get("get_function_by_address", "address!", "Describe the function around an address.", |call| {
        let (view, function) = (call.view()?, call.function("address")?);
        let fields = json!({ "signature": Heading::of(view, function)?.text, "entry_point": hex(function.entry),
            "body_start": hex(function.entry), "body_end": hex(lookups::end(function).offset(-1)) });
        Ok(joined(named(view, function.entry), fields))
    }),
    get(
        "get_function_variables",
        "function_name address limit:i filter",
        "List a function's parameters and locals.",
        |call| variables(call, call.function("address|function_name")?),
    ),
    get(
        "get_function_jump_targets",
        "name address offset:i limit:i",
        "List where a function's jumps lead.",
        |call| {
            let (view, function) = (call.view()?, call.function("address|name")?);
            let targets = BTreeSet::from_iter(
                lookups::flows(view, function)?.into_iter().filter(|it| it.2 != Edge::Next).map(|it| it.1),
            );
            let item = |it| json!({ "address": hex(it), "in_function": view.function_name(it), "label": view.own_name(it) });
            paged(call, "jump_targets", targets.into_iter().map(item))
        },
    ),
    get(
        "get_function_labels",
        "name! offset:i limit:i",
        "List the names that have been given inside a function.",
        |call| {
            let (view, function) = (call.view()?, call.function("name")?);
            let all = view
                .knowledge()
                .names()
                .map(|it| view.image().address(it.0))
                .filter(|it| function.contains(*it));
            paged_by(
                call,
                "labels",
                all.map(|it| joined(named(view, it), json!({ "source": "USER_DEFINED" }))),
                20,
            )
        },
    ),
    get(
        "analyze_control_flow",
        "function_name!",
        "Count a function's blocks, branches and loops.",
        control_flow,
    ),
    get(
        "get_function_pcode",
        "function_address! granularity",
        "Show a function as the decompiler's p-code.",
        |call| {
            let (function, flow) = Dataflow::of(call, "function_address")?;
            let all = (0..flow.pcode.operations.len()).map(|it| flow.operation(it));
            Ok(joined(named(call.view()?, function.entry), json!({ "high_pcodes": Vec::from_iter(all) })))
        },
    ),
    get(
        "analyze_dataflow",
        "address! variable direction max_steps:i",
        "Follow a value backward or forward in its function.",
        dataflow,
    ),
];

pub fn c_text(call: &Call, function: &Function) -> Result<String> {
    let timeout = Some(call.count("timeout", 0)? as u64).filter(|it| *it > 0).map(Duration::from_secs);
    Ok(call.view()?.read_as_c(function, timeout)?.lines.join("\n") + "\n")
}

fn decompiled(call: &Call) -> Result<Value> {
    let function = call.function("address|name")?;
    Ok(joined(named(call.view()?, function.entry), json!({ "decompiled": c_text(call, function)? })))
}

pub fn disassembly(call: &Call, function: &Function) -> Result<Vec<Value>> {
    let item = |it: &Value| json!({ "address": hex_in(&it["address"]), "instruction": it["text"], "comment": it["comment"].as_str().or(it["note"].as_str()) });
    Ok(call.all("disassemble", json!({ "target": function.entry }))?.iter().map(item).collect())
}

pub fn instruction(it: &Instruction) -> Value {
    let (mnemonic, operands) = it.text.split_once(' ').unwrap_or((&it.text, ""));
    json!({ "address": hex(it.address), "mnemonic": mnemonic, "operands": operands, "length": it.bytes.len(), "bytes": ::hex::encode(&it.bytes) })
}

/// From `start_address` to just before `end_address`, or else `default` bytes.
pub fn range(call: &Call, default: u64) -> Result<Span> {
    let start = call.address("start_address")?;
    let end = call.optional("end_address").map_or(Ok(start + default), |it| call.place(&it))?;
    (end > start)
        .then_some(Span { start, end })
        .ok_or_else(|| Error::invalid("the end must be after the start"))
}

fn disassemble_bytes(call: &Call) -> Result<Value> {
    let span = range(call, Some(call.count("length", 0)? as u64).filter(|it| *it > 0).unwrap_or(64))?;
    let most = call.count("max_instructions", 1000)?.min(100_000);
    let mut all =
        call.view()?.program().linear_listing(span.start, span.size().min(most as u64 + 1) as u32)?;
    all.retain(|it| span.contains(it.address));
    let shown = all.iter().take(most).filter(|_| call.flag("include_instructions", true));
    let fields = json!({ "start_address": hex(span.start), "end_address": hex(span.end.offset(-1)), "bytes_disassembled": span.size(),
        "instructions": Vec::from_iter(shown.map(instruction)), "instructions_total": all.len(), "truncated": all.len() > most });
    Ok(success("disassembled", fields))
}

fn context(call: &Call) -> Result<Value> {
    let (view, count) = (call.view()?, call.count("context_instructions", 5)?);
    let around = |text: &str| {
        let address = call.place(text)?;
        let listing = view.program().function_listing(call.function_at(text)?.entry)?;
        let index = listing.iter().position(|it| it.span().contains(address));
        let index = index.ok_or_else(|| Error::not_found(format!("there is no instruction at {address}")))?;
        let lines = |all: &[Instruction]| {
            Vec::from_iter(all.iter().take(count).map(|it| format!("{}: {}", hex(it.address), it.text)))
        };
        let fields = json!({ "instruction": listing[index].text, "context_before": lines(&listing[index.saturating_sub(count)..index]),
            "context_after": lines(&listing[index + 1..]) });
        Ok(joined(instruction(&listing[index]), fields))
    };
    let each = |text: String| {
        (text.clone(), around(&text).unwrap_or_else(|error: Error| json!({ "error": error.to_string() })))
    };
    Ok(Map::from_iter(call.words("xref_sources").into_iter().map(each)).into())
}

pub fn variables(call: &Call, function: &Function) -> Result<Value> {
    let (view, filter, limit) = (call.view()?, call.or_empty("filter"), call.count("limit", 200)?);
    let (heading, rva) = (Heading::of(view, function)?, view.image().rva(function.entry));
    let is_stated = view.declarations(vec![(function.entry, "f".into())])?.iter().any(|it| it.is_stated);
    let item = |(ordinal, it): (usize, &Variable)| {
        let is_given = |kind| {
            view.knowledge().keyed(kind, rva).any(|(id, _)| id == it.id.0) || (it.is_parameter && is_stated)
        };
        let is_guessed =
            matches!(it.ty.layers().last(), Some(program::Type::Unknown(_) | program::Type::Unsigned(_)));
        let needs_type = is_guessed && !is_given(program::Kind::VariableType);
        json!({ "name": it.name, "type": cdecl::declare(&it.ty, ""), "ordinal": ordinal, "storage": it.id, "needs_type": needs_type,
            "needs_rename": tools::is_made_up_variable(&it.name), "is_phantom": it.name.starts_with("in_") || it.name.starts_with("out_") })
    };
    let mut locals =
        Vec::from_iter(heading.variables.iter().enumerate().filter(|it| !it.1.is_parameter).map(item));
    let total = locals.len();
    locals.retain(|it| {
        let needs = it["needs_type"] == true || it["needs_rename"] == true;
        (filter != "needs_work" || needs) && (filter != "named" || it["needs_rename"] == false)
    });
    Ok(json!({
        "function_name": view.name(function.entry), "function_address": hex(function.entry),
        "parameters": Vec::from_iter(heading.parameters().enumerate().map(item)), "locals": locals[..locals.len().min(limit)],
        "total_locals": total, "filtered_out": total - locals.len(), "truncated": locals.len() > limit,
    }))
}

fn control_flow(call: &Call) -> Result<Value> {
    let (view, function) = (call.view()?, call.function("function_name")?);
    let blocks = view.blocks(function)?;
    let edges = Vec::from_iter(
        blocks.iter().flat_map(|block| block.successors.iter().map(move |it| (block.span.start, it.0, it.1))),
    );
    let heads = BTreeSet::from_iter(edges.iter().filter(|it| it.1 <= it.0).map(|it| it.1));
    let count = |kind| edges.iter().filter(|it| it.2 == kind).count();
    let calls = view
        .references_from(function.entry)?
        .iter()
        .filter(|it| it.kind == program::ReferenceKind::Call)
        .count();
    let detail = |it: &program::inspection::Block| json!({ "address": hex(it.span.start), "size": it.span.size(), "successors": it.successors.len(), "is_loop_header": heads.contains(&it.span.start) });
    Ok(json!({
        "function_name": view.name(function.entry), "entry_point": hex(function.entry), "size_bytes": function.size(),
        "metrics": {
            "cyclomatic_complexity": 1 + blocks.iter().map(|it| it.successors.len().saturating_sub(1)).sum::<usize>(),
            "basic_blocks": blocks.len(), "edges": edges.len(), "instructions": blocks.iter().map(|it| it.instructions).sum::<u32>(),
            "conditional_branches": count(Edge::Taken), "unconditional_jumps": count(Edge::Jump), "loops_detected": heads.len(),
            "calls": calls, "returns": blocks.iter().filter(|it| it.successors.is_empty()).count(),
        },
        "basic_block_details": Vec::from_iter(blocks.iter().take(100).map(detail)),
    }))
}

struct Dataflow {
    pcode: Pcode,
    variables: Vec<Variable>,
}

impl Dataflow {
    fn of<'c>(call: &'c Call, argument: &str) -> Result<(&'c Function, Self)> {
        let (view, function) = (call.view()?, call.function(argument)?);
        Ok((function, Self { pcode: view.pcode(function)?, variables: view.variables(function)? }))
    }

    fn name(&self, index: u32) -> String {
        let value = &self.pcode.values[index as usize];
        let variable =
            value.variable.and_then(|it| self.variables.get(it as usize)).map(|it| it.name.clone());
        variable.or(value.constant.map(|it| format!("{it:#x}"))).unwrap_or_else(|| format!("t{index}"))
    }

    fn operation(&self, index: usize) -> Value {
        let it = &self.pcode.operations[index];
        json!({ "address": hex(it.address), "op": it.code, "output": it.output.map(|it| self.name(it)),
            "inputs": Vec::from_iter(it.inputs.iter().map(|it| self.name(*it))) })
    }
}

fn dataflow(call: &Call) -> Result<Value> {
    let ((function, flow), address) = (Dataflow::of(call, "address")?, call.address("address")?);
    let (is_forward, most) =
        (call.or_empty("direction") == "forward", call.count("max_steps", 20)?.min(MAX_STEPS));
    let (operations, wanted) = (&flow.pcode.operations, call.optional("variable"));
    let mut nearest =
        Vec::from_iter(operations.iter().filter(|it| wanted.is_some() || it.address == address));
    nearest.sort_by_key(|it| it.address.0.abs_diff(address.0));
    let mut values = nearest.iter().flat_map(|it| it.output.iter().chain(&it.inputs)).copied();
    let missing = || {
        Error::not_found(format!("no such value is at {address}")).hint("get_function_pcode lists the values")
    };
    let start =
        values.find(|it| wanted.as_ref().is_none_or(|name| flow.name(*it) == *name)).ok_or_else(missing)?;
    let (mut pending, mut chain) = (VecDeque::from([start]), Vec::new());
    while let Some(value) = pending.pop_front().filter(|_| chain.len() <= most) {
        for (index, it) in operations.iter().enumerate() {
            if !chain.contains(&index)
                && if is_forward { it.inputs.contains(&value) } else { it.output == Some(value) }
            {
                chain.push(index);
                let next = if is_forward { it.output.as_slice() } else { &it.inputs };
                pending.extend(next.iter().filter(|_| {
                    !it.code.is_call()
                        && it.code != Opcode::CallOther
                        && (is_forward || it.code != Opcode::MultiEqual)
                }));
            }
        }
    }
    let listing = call.view()?.program().function_listing(function.entry)?;
    let step = |(step, index): (usize, &usize)| {
        let text = listing.iter().find(|it| it.address == operations[*index].address).map(|it| &it.text);
        joined(json!({ "step": step, "asm": text }), flow.operation(*index))
    };
    Ok(json!({
        "function": { "name": call.view()?.name(function.entry), "entry": hex(function.entry) },
        "anchor": { "address": hex(address), "variable": flow.name(start), "resolved_from": if wanted.is_some() { "name" } else { "address" } },
        "direction": if is_forward { "forward" } else { "backward" }, "max_steps": most,
        "chain": Vec::from_iter(chain.iter().take(most).enumerate().map(step)),
        "terminated": if chain.len() > most { "max_steps" } else { "chain exhausted" }, "truncated": chain.len() > most,
    }))
}
