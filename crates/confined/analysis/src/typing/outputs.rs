//! Finds the COM interfaces that calls give back: where a GUID asks for one, or where a known method has such a parameter.

use std::collections::BTreeMap;

use program::{Address, Image, Memory, Type};

use super::classes::Classes;
use super::evidence::{Node, Output, Shared, Sign};
use super::machine::{Machine, Value};
use super::solve::Constraints;
use crate::com;

/// `arguments` are what may be those of a call. `method` is the offset in its first argument's table, if it is such a call.
/// `may_write` says at which positions the callee may take the address of a pointer.
pub fn observe(
    machine: &mut Machine,
    (memory, function, site): (Memory, Address, Address),
    arguments: &[Value],
    method: Option<i32>,
    may_write: impl Fn(usize) -> bool,
) -> Vec<(i32, Value)> {
    let mut written = Vec::new();
    for (position, pair) in (1..).zip(arguments.windows(2)).filter(|it| may_write(it.0)) {
        let asked = machine.object_address(pair[0]).and_then(|it| com::interface_at(memory, it));
        let object = if let Value::Word { node, offset: 0, .. } = arguments[0] { Some(node) } else { None };
        let method =
            object.zip(method).filter(|_| asked.is_none()).map(|(object, offset)| (object, offset, position));
        let (value, slot) = match (pair[1], machine.object_address(pair[1])) {
            _ if asked.is_none() && method.is_none() => continue,
            (Value::Stack(place), _) => (machine.node(), Some(place)),
            (_, Some(address)) => (machine.shared(Shared::Variable(address)), None),
            (Value::Word { node, offset, stride: 0 }, _) if asked.is_some() => {
                (machine.word_in(node, offset, site), None)
            }
            _ => continue,
        };
        asked.into_iter().for_each(|it| machine.note(Value::of(value), Sign::PointsTo(it)));
        written.extend(slot.map(|place| (place, Value::of(value))));
        machine.evidence.outputs.push(Output { value, slot: slot.map(|it| (function, it)), method });
    }
    written
}

/// States what the methods of known interfaces give back, and says whether there was any such.
pub fn follow(solved: &mut Classes, constraints: &mut Constraints, image: &Image) -> bool {
    const MAX_CHAIN: usize = 16;
    let mut waiting =
        Vec::from_iter(constraints.outputs.iter().filter_map(|it| Some((it.value, it.method?))));
    let mut found = Vec::<(Node, Type)>::new();
    for _ in 0..MAX_CHAIN {
        let before = found.len();
        waiting.retain(|&(value, (object, offset, position))| {
            let Some(interface) =
                solved.get(object).stated().map(Type::plain).filter(|it| com::is_interface(image, it))
            else {
                return true;
            };
            found.extend(com::output(image, interface, offset, position).map(|it| (value, it)));
            false
        });
        if found.len() == before {
            break;
        }
        found[before..].iter().for_each(|(value, ty)| solved.get_mut(*value).state(ty.clone(), 1));
    }
    found.iter().for_each(|(value, ty)| constraints.state(*value, ty.clone()));
    !found.is_empty()
}

/// By function, the places on its stack that only ever get one interface.
pub fn on_stack(
    solved: &Classes,
    constraints: &Constraints,
    image: &Image,
) -> BTreeMap<Address, Vec<(i32, Type)>> {
    let mut slots = BTreeMap::<_, Option<&Type>>::new();
    for output in &constraints.outputs {
        let interface = solved.get(output.value).stated().filter(|it| com::is_interface(image, it));
        if let (Some(slot), Some(_)) = (output.slot, interface) {
            slots.entry(slot).and_modify(|old| *old = old.filter(|_| *old == interface)).or_insert(interface);
        }
    }
    let mut all = BTreeMap::<_, Vec<_>>::new();
    for ((function, place), ty) in slots {
        all.entry(function).or_default().extend(ty.map(|it| (place, it.clone().pointer())));
    }
    all
}
