//! Assembly that goes between compiled C and code that expects more of a call than the ABI promises.

use program::calling::{Convention, Place, Scalar, Shape};
use program::{Address, Arch, Image, Platform};

use crate::assemble::at;
use crate::{Heading, Processor, Replaced};

/// What x86-64 code may keep below its stack pointer.
const RED_ZONE: i32 = 128;
const RESULT_ADDRESS: &str = "x8";

/// How a compiled function is called.
pub struct Frame {
    processor: Processor,
    is_windows: bool,
    is_soft_float: bool,
    /// Where it would find each word that it takes on the stack, if it were jumped to.
    stack: Vec<Place>,
}

/// The places of a function's arguments, word by word.
pub fn places(image: &Image, parameters: impl Iterator<Item = (Scalar, Option<Place>)>) -> Vec<Place> {
    let (mut arguments, word) = (Convention::of(image).arguments(), image.arch.pointer_size());
    let words = |(scalar, place): (Scalar, Option<Place>)| match place {
        Some(Place::Stack(at)) => {
            (0..scalar.size.div_ceil(word)).map(|it| Place::Stack(at + i32::from(it * word))).collect()
        }
        Some(register) => vec![register],
        None => Vec::from_iter(arguments.place(scalar).into_iter().map(|it| it.0)),
    };
    parameters.flat_map(words).collect()
}

pub fn places_of(image: &Image, shape: &Shape) -> Vec<Place> {
    places(image, shape.parameters.iter().map(|it| (it.scalar, it.place.clone())))
}

/// Whether a function is called in another way than a C function with its parameters is.
pub fn is_unusual(image: &Image, shape: &Shape) -> bool {
    let in_register = shape.parameters.iter().any(|it| matches!(it.place, Some(Place::Register(_))));
    (image.arch == Arch::X86 && (in_register || shape.pops.is_some_and(|it| it > 0)))
        || result_address(&places_of(image, shape)).is_some()
}

/// On AArch64, the register in which C has the address of a structure result, as its last parameter.
fn result_address(places: &[Place]) -> Option<String> {
    let general =
        places.iter().filter_map(|it| if let Place::Register(name) = it { Some(name) } else { None });
    let position = general.filter(|it| it.starts_with('x')).position(|it| it == RESULT_ADDRESS)?;
    Some(format!("x{position}"))
}

impl Frame {
    pub fn new(image: &Image, processor: Processor, heading: &Heading) -> Self {
        let mut stack = places(image, heading.parameters.iter().map(|it| (*it, None)));
        stack.retain(|it| matches!(it, Place::Stack(_)));
        Self {
            processor,
            is_windows: image.platform == Platform::Windows,
            is_soft_float: image.soft_float,
            stack,
        }
    }

    /// Saves registers, calls the function with copies of `arguments`, and restores the registers. The stack
    /// pointer may have any alignment. `depth` is how far below its first place it already is.
    fn call(&self, saved: &[String], arguments: &[Place], function: Address, depth: i32) -> String {
        let offsets =
            arguments.iter().filter_map(|it| if let Place::Stack(at) = it { Some(*at) } else { None });
        let (function, top) = (at(function), offsets.clone().max().unwrap_or(0));
        let mut lines = Vec::new();
        match self.processor.arch {
            Arch::X86 | Arch::X86_64 => {
                let (word, r) = if self.processor.arch == Arch::X86 { (4, 'e') } else { (8, 'r') };
                let size = |name: &String| if name.starts_with("xmm") { 16 } else { word };
                let slots = Vec::from_iter(saved.iter().scan(0, |used, it| {
                    *used += size(it);
                    Some((it, if size(it) == 16 { "movups" } else { "mov" }, *used))
                }));
                let room = slots.last().map_or(0, |it| it.2);
                lines.push(format!("push {r}bp\nmov {r}bp, {r}sp\nsub {r}sp, {room}\nand {r}sp, -16"));
                lines.extend(slots.iter().map(|(name, mov, at)| format!("{mov} [{r}bp - {at}], {name}")));
                lines.push(format!("sub {r}sp, {}", -(word * arguments.len() as i32) & 15));
                lines.extend(arguments.iter().rev().map(|place| match place {
                    Place::Register(name) => format!("push {name}"),
                    Place::Stack(at) => format!(
                        "push {}word ptr [{r}bp + {}]",
                        if word == 4 { 'd' } else { 'q' },
                        at + word + depth
                    ),
                }));
                lines.extend((self.is_windows && word == 8).then(|| "sub rsp, 32".into()));
                lines.push(format!("call {function}"));
                lines.extend(slots.iter().map(|(name, mov, at)| format!("{mov} {name}, [{r}bp - {at}]")));
                lines.push("leave".into());
            }
            Arch::AArch64 => {
                let slots = Vec::from_iter(saved.iter().zip((1..).map(|it| 16 * it)));
                let (room, outgoing) = (16 * (saved.len() as i32 + 1), (top + 23) & !15);
                lines.push(format!(
                    "sub sp, sp, #{room}\nstp x29, x30, [sp]\nmov x29, sp\nsub sp, sp, #{outgoing}"
                ));
                lines.extend(slots.iter().map(|(name, at)| format!("str {name}, [x29, #{at}]")));
                lines.extend(
                    offsets.map(|at| format!("ldr x30, [x29, #{}]\nstr x30, [sp, #{at}]", at + room + depth)),
                );
                lines.extend(result_address(arguments).map(|it| format!("mov {it}, {RESULT_ADDRESS}")));
                lines.push(format!("bl {function}"));
                lines.extend(slots.iter().map(|(name, at)| format!("ldr {name}, [x29, #{at}]")));
                lines.push(format!("mov sp, x29\nldp x29, x30, [sp]\nadd sp, sp, #{room}"));
            }
            _ => {
                let prefix = |name: &String| if name.starts_with(['d', 's']) { "v" } else { "" };
                let room = saved.iter().map(|it| if it.starts_with('d') { 8 } else { 4 }).sum::<i32>() + 8;
                lines.extend(saved.iter().map(|it| format!("{}push {{{it}}}", prefix(it))));
                lines.push(format!(
                    "push {{r4, lr}}\nmov r4, sp\nsub lr, r4, #{}\nbic lr, lr, #7\nmov sp, lr",
                    top + 4
                ));
                lines.extend(
                    offsets.map(|at| format!("ldr lr, [r4, #{}]\nstr lr, [sp, #{at}]", at + room + depth)),
                );
                lines.push(format!("bl {function}\nmov sp, r4\npop {{r4, lr}}"));
                lines.extend(saved.iter().rev().map(|it| format!("{}pop {{{it}}}", prefix(it))));
            }
        }
        lines.join("\n") + "\n"
    }
}

/// Whether a function's callers cannot go straight to its replacement.
pub fn needs_entry(image: &Image, old: &Replaced, heading: &Heading) -> bool {
    heading.convention.is_none() && (is_unusual(image, old.shape) || !old.relied_on.is_empty())
}

/// Is called as the old function was, and calls the new one.
pub fn entry(frame: &Frame, image: &Image, old: &Replaced, function: Address) -> String {
    let mut arguments = places_of(image, old.shape);
    if !is_unusual(image, old.shape) {
        // A structure on the stack is not among the new function's places.
        arguments.retain(|it| matches!(it, Place::Stack(_)));
        arguments = if arguments.len() > frame.stack.len() { arguments } else { frame.stack.clone() };
    }
    let back = match (frame.processor.arch, old.shape.pops) {
        (Arch::Arm, _) => "bx lr".into(),
        (Arch::X86, Some(pops @ 1..)) => format!("ret {pops}"),
        _ => "ret".into(),
    };
    frame.call(old.relied_on, &arguments, function, 0) + &back
}

/// Calls a function from any place, which finds its registers and flags as they were afterwards.
pub fn observing(frame: &Frame, function: Address) -> String {
    let numbered = |stem: &'static str, count: u8| (0..count).map(move |it| format!("{stem}{it}"));
    let named = |names: &'static str| names.split(' ').map(String::from);
    let (saved, before, after, depth): (Vec<_>, _, _, _) = match frame.processor.arch {
        Arch::X86_64 => (
            named("rax rcx rdx rsi rdi r8 r9 r10 r11").chain(numbered("xmm", 16)).collect(),
            format!("lea rsp, [rsp - {RED_ZONE}]\npushfq\n"),
            format!("popfq\nlea rsp, [rsp + {RED_ZONE}]\n"),
            RED_ZONE + 8,
        ),
        Arch::X86 => {
            (named("eax ecx edx").chain(numbered("xmm", 8)).collect(), "pushfd\n".into(), "popfd\n".into(), 4)
        }
        Arch::AArch64 => (
            numbered("x", 18).chain(numbered("q", 32)).collect(),
            "str x16, [sp, #-16]!\nmrs x16, nzcv\n".into(),
            "msr nzcv, x16\nldr x16, [sp], #16\n".into(),
            16,
        ),
        _ => (
            numbered("r", 4)
                .chain(named("r12"))
                .chain(numbered("d", if frame.is_soft_float { 0 } else { 8 }))
                .collect(),
            "push {r12}\nmrs r12, apsr\n".into(),
            "msr apsr_nzcvq, r12\npop {r12}\n".into(),
            4,
        ),
    };
    before + &frame.call(&saved, &frame.stack, function, depth) + &after
}

/// Is called as C's functions are, and calls an unusual one that takes its arguments in these places.
pub fn outgoing(places: &[Place], function: Address) -> String {
    if let Some(register) = result_address(places) {
        return format!("mov {RESULT_ADDRESS}, {register}\nb {}\n", at(function));
    }
    let offsets = places.iter().filter_map(|it| if let Place::Stack(at) = it { Some(*at) } else { None });
    let mut text = format!(
        "push ebp\nmov ebp, esp\npush ebx\npush esi\npush edi\nsub esp, {}\nand esp, -16\n",
        offsets.max().unwrap_or(0)
    );
    for (place, from) in places.iter().zip((8..).step_by(4)) {
        text += &match place {
            Place::Register(name) => format!("mov {name}, [ebp + {from}]\n"),
            Place::Stack(to) => format!("push dword ptr [ebp + {from}]\npop dword ptr [esp + {}]\n", to - 4),
        };
    }
    format!("{text}call {}\nlea esp, [ebp - 12]\npop edi\npop esi\npop ebx\npop ebp\nret\n", at(function))
}
