//! Finds `main` by following the C runtime's start-up code from the entry point.

use std::collections::VecDeque;

use program::{Address, FileKind, Platform};

use crate::flow::{Callee, Node, Tracer, Walk, World};

/// How many calls deep, and through how many functions, the runtime is followed.
const MAX_DEPTH: usize = 3;
const MAX_FUNCTIONS: usize = 48;

/// The entry point and the program's main function, with their usual names.
pub fn recognise(world: &mut World) -> Vec<(Address, &'static str)> {
    let image = world.memory.image;
    let Some(entry) = image.entry.filter(|entry| world.entries.contains_key(entry)) else {
        return Vec::new();
    };
    let mut names = vec![(entry, if image.platform == Platform::Windows { "entry" } else { "_start" })];
    let is_named =
        world.hints.symbols.iter().any(|symbol| ["main", "wmain", "WinMain"].contains(&symbol.name.as_str()));
    if image.kind == FileKind::Executable && !is_named {
        names.extend(find_main(world, entry));
    }
    names
}

fn find_main(world: &mut World, entry: Address) -> Option<(Address, &'static str)> {
    let (mut queue, mut seen) = (VecDeque::from([(entry, 0)]), vec![entry]);
    while let Some((function, depth)) = queue.pop_front() {
        let body = Walk::alone(world, function, None);
        let calls: Vec<_> =
            body.steps.iter().enumerate().filter_map(|(index, step)| Some((index, step.callee()?))).collect();
        let mut tracer = Tracer::new(world, &body);
        let found = calls.iter().find_map(|(index, callee)| match tracer.world.memory.image.platform {
            Platform::Unix | Platform::Apple => passed_to_libc(&mut tracer, *index).filter(|_| depth < 2),
            Platform::Windows => called_like_main(&mut tracer, *index, *callee),
        });
        if found.is_some() {
            return found;
        }
        for (_, callee) in calls {
            if let Callee::Code(callee) = callee
                && depth < MAX_DEPTH
                && seen.len() < MAX_FUNCTIONS
                && !seen.contains(&callee)
            {
                seen.push(callee);
                queue.push_back((callee, depth + 1));
            }
        }
    }
    None
}

/// Every Unix C library has its entry point pass `main` as the first argument of a call.
fn passed_to_libc(tracer: &mut Tracer, call: usize) -> Option<(Address, &'static str)> {
    let main = match tracer.arguments(call, 6)[..] {
        [Some(Node::Number(main)), ..] => tracer.world.without_mode(Address(main)),
        // Except glibc on PowerPC, where the sixth points to a record that has it second.
        [.., Some(Node::Number(record))] if tracer.world.memory.image.arch == program::Arch::PowerPc => {
            tracer.world.memory.pointer(Address(record) + 4)?
        }
        _ => return None,
    };
    tracer.world.entries.contains_key(&main).then_some((main, "main"))
}

/// Windows runtimes call `main` with a count and two arrays that they have fetched, and `WinMain`
/// with the image's base and a null.
fn called_like_main(tracer: &mut Tracer, call: usize, callee: Callee) -> Option<(Address, &'static str)> {
    let Callee::Code(main) = callee else { return None };
    if tracer.world.stub_target(main).is_some() {
        return None;
    }
    let image = tracer.world.memory.image;
    let is_fetched = |value| matches!(value, Some(Node::Load(..) | Node::Opaque(..)));
    match tracer.arguments(call, 3)[..] {
        [Some(Node::Number(base)), Some(Node::Number(0)), Some(_)] if base == image.base.0 => {
            Some((main, "WinMain"))
        }
        [Some(Node::Load(4, _)), argv, envp] if is_fetched(argv) && is_fetched(envp) => {
            let is_wide = ["__wgetmainargs", "__p___wargv"]
                .iter()
                .any(|name| image.imports.iter().any(|it| it.name == *name));
            Some((main, if is_wide { "wmain" } else { "main" }))
        }
        _ => None,
    }
}
