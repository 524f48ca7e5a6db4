//! Finds the code that a runtime adds to every program, and `main` by following it.

use std::collections::{BTreeMap, VecDeque};

use program::{Address, Early, FileKind, FileOffset, Language, Library, Platform};

use super::{Recognised, Runtime};
use crate::discover::{Found, Functions};
use crate::flow::{Callee, Fate, Node, Tracer, Walk, World};
use crate::isa::ir::{Control, Lifted, Operand};

/// How many calls deep, and through how many functions, the runtime is followed.
const MAX_DEPTH: usize = 3;
const MAX_FUNCTIONS: usize = 48;

/// GCC's helpers are no larger than this.
const MAX_HELPER_BYTES: u64 = 256;

/// Nothing of its code has been compared with anything.
fn start_up(entry: Address, name: Option<&str>) -> (Address, Recognised) {
    let library = Library { name: "start-up".into(), is_doubtful: false };
    (entry, Recognised { library, name: name.map(Into::into), checked_to: Some(entry) })
}

pub fn recognise(world: &mut World, found: &Functions) -> Runtime {
    let (image, symbols, mut runtime) = (world.memory.image, &world.hints.symbols, Runtime::default());
    if let Language::Go { .. } = image.language {
        // Unrolled loops are entered part of the way through.
        let mut outer = None;
        let names: BTreeMap<_, _> =
            symbols.iter().map(|symbol| (symbol.address, symbol.name.as_str())).collect();
        for entry in found.keys() {
            outer = names
                .get(entry)
                .map(|name| (*entry, *name))
                .or(outer.filter(|_| world.extent(*entry).is_some()));
            if let Some((start, name)) = outer.filter(|(_, name)| crate::go::is_standard(name)) {
                let library = Library { name: "Go".into(), is_doubtful: false };
                let name = (start != *entry).then(|| format!("{name}_{:#x}", *entry - start));
                runtime.functions.insert(*entry, Recognised { library, name, checked_to: None });
            }
        }
        return runtime;
    }
    runtime
        .functions
        .extend(gcc_helpers(world, found).into_iter().map(|(entry, name)| start_up(entry, Some(name))));
    for (address, early) in image.early_code.iter().filter(|it| found.contains_key(&it.0)) {
        if let Early::TlsCallback(number) = early {
            runtime.names.push((*address, format!("tls_callback_{number}")));
        }
    }
    let Some(entry) = image.entry.filter(|entry| world.entries.contains(*entry)) else { return runtime };
    runtime.names.push((entry, if image.platform == Platform::Windows { "entry" } else { "_start" }.into()));
    let named = symbols.iter().find(|symbol| ["main", "wmain", "WinMain"].contains(&symbol.name.as_str()));
    let mut main = named.map(|symbol| symbol.address);
    if image.kind == FileKind::Executable
        && main.is_none()
        && let Some((address, name)) = find_main(world, entry)
    {
        runtime.names.push((address, name.into()));
        main = Some(address);
    }
    runtime.main = main;
    // The program's own code is reached only through `main`, or through tables.
    let mut queue = Vec::from_iter(main.map(|_| entry));
    while let Some(function) = queue.pop() {
        if let Some(body) = found
            .get(&function)
            .filter(|_| Some(function) != main && !runtime.functions.contains_key(&function))
        {
            runtime.functions.extend([start_up(function, None)]);
            queue.extend(body.summary.local_callees());
        }
    }
    runtime
}

/// `_init`, `_fini`, and the four functions in a row that GCC links into everything.
fn gcc_helpers(world: &World, found: &Functions) -> Vec<(Address, &'static str)> {
    let sections = [(".init", "_init"), (".fini", "_fini")].into_iter().filter_map(|(section, name)| {
        Some((world.memory.image.sections.iter().find(|it| it.name == section)?.span.start, name))
    });
    let words = world.hints.entry_tables.iter().flat_map(|table| {
        (0..table.size().min(64)).step_by(world.abi.word.into()).map(|offset| table.start + offset)
    });
    let listed: Vec<_> =
        words.filter_map(|place| world.memory.pointer(place)).map(|to| world.without_mode(to)).collect();
    let is_small =
        |function: &Found| function.chunks.iter().map(|chunk| chunk.size()).sum::<u64>() <= MAX_HELPER_BYTES;
    let calls = |(_, from): (&Address, &Found), (to, _): (&Address, &Found)| {
        from.summary.local_callees().any(|it| it == *to)
    };
    let in_a_row = listed.iter().find_map(|last| {
        let four: Vec<_> = found
            .range(..=*last)
            .map(|(entry, function)| (entry, &**function))
            .rev()
            .filter(|it| it.1.summary.branches || it.0 == last)
            .take(4)
            .collect();
        let [dummy, destructors, register, deregister] = four[..] else { return None };
        let fits = listed.contains(destructors.0) && calls(dummy, register) && calls(destructors, deregister);
        (fits && four.iter().all(|it| is_small(it.1))).then_some([
            (*dummy.0, "frame_dummy"),
            (*destructors.0, "__do_global_dtors_aux"),
            (*register.0, "register_tm_clones"),
            (*deregister.0, "deregister_tm_clones"),
        ])
    });
    sections.filter(|(entry, _)| found.contains_key(entry)).chain(in_a_row.into_iter().flatten()).collect()
}

fn find_main(world: &mut World, entry: Address) -> Option<(Address, &'static str)> {
    // A C library that runs under a kernel reads its program's headers. With none, start-up code calls `main` itself.
    let image = world.memory.image;
    if image.platform == Platform::Unix
        && image.imports.is_empty()
        && image.address_of(FileOffset(0)).is_none()
    {
        return None;
    }
    let (mut queue, mut seen) = (VecDeque::from([(entry, 0)]), vec![entry]);
    while let Some((function, depth)) = queue.pop_front() {
        let body = Walk::body(world, function, None);
        let calls: Vec<_> =
            body.steps.iter().enumerate().filter_map(|(index, step)| Some((index, step.callee()?))).collect();
        // The call that starts the library does not return, so at most one to `abort` follows it.
        let is_last = |index: usize, callee: Callee| {
            let mut later = calls.iter().filter(|it| it.0 > index).map(|it| world.fate(it.1));
            world.fate(callee) == Fate::Never
                || matches!((later.next(), later.next()), (None | Some(Fate::Never), None))
        };
        let last = Vec::from_iter(calls.iter().filter(|it| is_last(it.0, it.1)).map(|it| it.0));
        let mut tracer = Tracer::new(world, &body);
        let found = calls.iter().find_map(|(index, callee)| match tracer.world.memory.image.platform {
            Platform::Unix | Platform::Apple => {
                passed_to_libc(&mut tracer, *index).filter(|_| depth < 2 && last.contains(index))
            }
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
    let arch = tracer.world.memory.image.arch;
    let main = match tracer.arguments(call, 6)[..] {
        [Some(Node::Number(main)), ..] => tracer.world.without_mode(Address(main)),
        // Except glibc on PowerPC, where the sixth points to a record that has it second.
        [.., Some(Node::Number(record))] if arch == program::Arch::PowerPc || arch.is_powerpc64() => {
            tracer.world.memory.pointer(Address(record) + u64::from(arch.pointer_size()))?
        }
        _ => return None,
    };
    let main = behind_wrapper(tracer.world, main).unwrap_or(main);
    tracer.world.entries.contains(main).then_some((main, "main"))
}

/// glibc on AArch64 passes a `nop` and a jump to it, which lie at the end of `_start`.
fn behind_wrapper(world: &mut World, address: Address) -> Option<Address> {
    let mut lifted = Lifted::default();
    let is_wrapper = world.memory.image.arch == program::Arch::AArch64
        && address - world.memory.image.entry? < MAX_HELPER_BYTES
        && world.decoder.lift(address + 4, &mut lifted)
        && lifted.condition.is_none();
    if let (true, Control::Jump(Operand::Relative(main))) = (is_wrapper, lifted.control) {
        Some(Address(main))
    } else {
        None
    }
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
