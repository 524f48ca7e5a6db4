//! Makes up arguments for a function, from its prototype and the numbers in its code.

use engine::View;
use program::calling::{Operand, Pointee};
use program::emulation::{Setup, Stop, Value};
use program::{Function, Result};

const RANDOM_RUNS: usize = 48;
const MAX_CONSTANTS: usize = 24;
const BUFFER_BYTES: usize = 1024;
const INTEGERS: &[i64] =
    &[0, 1, 2, 3, 4, 5, 7, 8, 10, 16, 100, 255, 256, -1, -2, i32::MAX as i64, i32::MIN as i64];
const FLOATS: &[f64] = &[0.0, 1.0, -1.0, 0.5, 2.0, 3.25, -7.5, 100.0, 1e9];
const TEXTS: &[&str] = &[
    "",
    "a",
    "abc",
    "Hello World",
    "0",
    "12345",
    "-7",
    "  x\ty ",
    "/tmp/a.txt",
    "key=value",
    "AZaz09@[`{/:",
];

#[derive(Clone, Copy, PartialEq)]
enum Sort {
    Integer(u8),
    Float(u8),
    Text,
    Buffer,
}

/// A value, and how `emulate` would be given it.
pub type Argument = (Value, String);

fn argument(sort: Sort, choice: usize, integers: &[i64]) -> Argument {
    match sort {
        Sort::Integer(size) => {
            let value = integers[choice % integers.len()];
            (
                Value::Integer(value as u64 & u64::MAX >> (64 - 8 * size.clamp(4, 8)), Some(size.max(4))),
                value.to_string(),
            )
        }
        Sort::Float(size) => {
            let value = FLOATS[choice % FLOATS.len()];
            (Value::Float(value, size), format!("f{}:{value}", 8 * size))
        }
        Sort::Text => {
            let text = TEXTS[choice % TEXTS.len()];
            let mut bytes = text.as_bytes().to_vec();
            bytes.resize(BUFFER_BYTES, 0);
            (Value::Bytes(bytes), format!("str:{text}"))
        }
        Sort::Buffer if choice.is_multiple_of(4) => argument(Sort::Text, choice / 4, integers),
        Sort::Buffer => {
            // Words that are small keep a length or an index in a record within bounds.
            let (mut random, stride) =
                (fastrand::Rng::with_seed(choice as u64), if choice % 4 == 1 { 1 } else { 4 });
            let byte = |at: usize| {
                if at.is_multiple_of(stride) && at < BUFFER_BYTES - 8 { random.u8(1..) } else { 0 }
            };
            let bytes = Vec::from_iter((0..BUFFER_BYTES).map(byte));
            let shown = format!("hex:{}…", hex::encode(&bytes[..8]));
            (Value::Bytes(bytes), shown)
        }
    }
}

/// An integer that nobody has declared may be a pointer. It is taken for one if the function faults otherwise.
fn sorts(view: &View, function: &Function, setup: &Setup) -> Result<Vec<Sort>> {
    let (shape, word) = (view.shape(function.entry)?, view.image().arch.pointer_size());
    let variables = view.variables(function).unwrap_or_default();
    let types = Vec::from_iter(variables.iter().filter(|it| it.is_parameter).map(|it| it.ty.pointee()));
    let sort =
        |(index, it): (usize, &Operand)| match (&it.pointee, types.get(index).filter(|_| !shape.is_declared))
        {
            _ if it.scalar.is_float => Sort::Float(it.scalar.size),
            (Some(Pointee::Text(1)), _) | (_, Some(Some(program::Type::Char(1)))) => Sort::Text,
            (Some(_), _) => Sort::Buffer,
            (_, Some(Some(_))) => Sort::Buffer,
            _ => Sort::Integer(it.scalar.size),
        };
    let guess = Vec::from_iter(shape.parameters.iter().enumerate().map(sort));
    let doubtful = Vec::from_iter((0..guess.len()).filter(|it| guess[*it] == Sort::Integer(word)).take(5));
    let mut choices = Vec::from_iter(0..1_u32 << doubtful.len());
    choices.sort_by_key(|it| it.count_ones());
    let mut trials = Vec::from_iter(choices.into_iter().map(|choice| {
        let mut sorts = guess.clone();
        doubtful
            .iter()
            .enumerate()
            .filter(|it| choice >> it.0 & 1 != 0)
            .for_each(|it| sorts[*it.1] = Sort::Buffer);
        sorts
    }));
    let inputs = trials.iter().map(|sorts| sorts.iter().map(|it| argument(*it, 3, INTEGERS).0).collect());
    let runs = view.emulate(Setup { is_brief: true, ..setup.clone() }, inputs.collect(), None)?;
    Ok(trials.swap_remove(runs.iter().position(|it| it.stop != Stop::Fault).unwrap_or(0)))
}

/// The same function and numbers always give the same lists.
pub fn generate(
    view: &View,
    function: &Function,
    setup: &Setup,
    numbers: &[u64],
) -> Result<Vec<Vec<Argument>>> {
    let (sorts, mut integers) = (sorts(view, function, setup)?, INTEGERS.to_vec());
    let signed = |it: &u64| u32::try_from(*it).map_or(*it as i64, |it| (it as i32).into());
    for near in numbers
        .iter()
        .take(MAX_CONSTANTS)
        .map(signed)
        .flat_map(|it| [it.wrapping_sub(1), it, it.wrapping_add(1)])
    {
        integers.extend(Some(near).filter(|it| !integers.contains(it)));
    }
    // Equal arguments find the bounds of comparisons between them.
    let mut random = fastrand::Rng::with_seed(1);
    let list = |run: usize| {
        let mut choice = || if run < integers.len() { run } else { random.usize(..1 << 20) };
        Vec::from_iter(sorts.iter().map(|it| argument(*it, choice(), &integers)))
    };
    let mut all = Vec::<Vec<Argument>>::new();
    for next in (0..integers.len() + RANDOM_RUNS).map(list) {
        let is_new = all.iter().all(|seen| seen.iter().zip(&next).any(|(a, b)| a.1 != b.1));
        all.extend(is_new.then_some(next));
    }
    Ok(all)
}
