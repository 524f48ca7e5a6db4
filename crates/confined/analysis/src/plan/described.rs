//! Names the variables that are in registers, by the instructions that define them.

use std::collections::BTreeSet;

use program::plan::Plan;
use program::processor::Registers;
use program::{Address, Storage, Type, VariableId};

use crate::flow::{Body, Edges, World};
use crate::isa::ir::bit;

/// How many instructions before a variable's range may have set its register.
const REACH: usize = 64;

pub fn add(world: &World, body: &Body, plan: &mut Plan) {
    let name_of = |register: u8| Registers::of(world.memory.image.arch).name(register).to_lowercase();
    let this = world.stated.outside.inferred.objects.get(&body.entry).map(|storage| match storage {
        Storage::Register(register) => format!("{}@entry", name_of(register)),
        Storage::Stack(offset) => format!("stack+{offset:#x}"),
    });
    plan.described.extend(this.map(|id| (VariableId(id), "this".into())));
    let Some(declared) =
        world.declarations.functions.get(&body.entry).filter(|it| !it.in_registers.is_empty())
    else {
        return;
    };
    let (edges, mut order) = (body.edges(), Vec::from_iter(0..body.reachable));
    order.sort_unstable_by_key(|it| body.steps[*it].address);
    for local in declared.in_registers.iter().filter(|it| !it.name.is_empty()) {
        let mut ids = BTreeSet::new();
        for &(register, span) in &local.places {
            let [start, end] =
                [span.start, span.end].map(|edge| order.partition_point(|it| body.steps[*it].address < edge));
            let sites = definitions(world, body, &edges, register, (span, &order[start..end])).into_iter();
            let id = |site: Address| {
                let distance = (site - body.entry) as i64;
                VariableId(format!(
                    "{}@{}{:#x}",
                    name_of(register),
                    if distance < 0 { '-' } else { '+' },
                    distance.unsigned_abs()
                ))
            };
            ids.extend(sites.map(id).filter(|it| !plan.described.contains_key(it)));
        }
        // Use shows the other types, but not that of a new object, nor that a whole word is no pointer.
        let is_telling = local.ty.pointee().is_some_and(|it| matches!(it.plain(), Type::Record(_)))
            || *local.ty.plain() == Type::Signed(world.abi.word);
        let typed = ids.iter().filter(|id| is_telling && plan.typed.iter().all(|it| it.0 != **id));
        plan.typed.extend(Vec::from_iter(typed.map(|id| (id.clone(), local.ty.clone()))));
        plan.described.extend(ids.into_iter().map(|id| (id, local.name.clone())));
    }
}

/// The instructions whose values the register has in the span, and those at which several such values meet.
fn definitions(
    world: &World,
    body: &Body,
    edges: &Edges,
    register: u8,
    (span, inside): (program::Span, &[usize]),
) -> Vec<Address> {
    let writes = |index: usize| {
        let step = &body.steps[index];
        step.writes & bit(register) != 0 || (step.callee().is_some() && register == world.abi.result)
    };
    let is_one = |index: &usize| {
        if writes(*index) {
            span.contains(body.steps[*index].end())
        } else {
            edges.predecessors(*index).len() > 1
        }
    };
    let only_before = |index: &usize| Some(edges.predecessors(*index)).filter(|it| it.len() == 1)?.next();
    let earlier = std::iter::successors(inside.first().and_then(only_before), only_before);
    let first = earlier.take(REACH).find(|it| writes(*it) || edges.predecessors(*it).len() > 1);
    let next = inside.last().filter(|it| !writes(**it)).into_iter().flat_map(|it| body.successors(*it));
    let joins = next.filter(|it| !writes(*it) && edges.predecessors(*it).len() > 1);
    let all = first.into_iter().chain(inside.iter().copied().filter(is_one)).chain(joins);
    all.map(|it| body.steps[it].address).collect()
}
