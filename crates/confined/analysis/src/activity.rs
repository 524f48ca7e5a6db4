//! What each of the program's own functions does, read from its instructions: whom it calls with which constant
//! arguments, and which strings and numbers it uses. Also judges which functions are worth emulating.

use std::collections::{BTreeMap, BTreeSet};

use program::activity::{Argument, Deed, Kind as Did, is_routine, prints};
use program::{
    Address, Arch, Constant, Facts, Format, Function, FunctionKind, Language, Platform, Prototype,
    ReferenceKind, Type,
};

use crate::flow::{Body, Kind, Node, Tracer, World};
use crate::isa::ir::{Lifted, OpKind, Operand, mask};
use crate::{plan, prototypes};

/// How many pointers to strings are followed from one reference, and how many other words may lie between two.
const MAX_TABLE_ENTRIES: usize = 256;
const MAX_TABLE_GAP: usize = 3;
const MAX_CONSTANTS: usize = 64;
const TABLE_BYTES: u64 = 16;
/// How many arguments a function is taken to have beyond those that it declares, if it may have more.
const SPARE_ARGUMENTS: usize = 4;
const TELLING_INSTRUCTIONS: &str =
    "cpuid rdtsc sidt sgdt sldt str in syscall sysenter int aesenc aesdec vmcall ror";

#[derive(Default)]
pub struct Surveyed {
    pub deeds: Vec<Deed>,
    pub edges: Vec<(Address, Address)>,
    /// Each function of the program's own, with how much emulating it is likely to show.
    pub interest: BTreeMap<Address, u32>,
    /// Those that have a loop which computes bytes.
    decoders: BTreeSet<Address>,
    /// Go's globals that stand for a function of Windows, and the calls that may be of one, each with the global.
    procedures: BTreeMap<Address, String>,
    procedure_calls: Vec<((Address, Address), Address)>,
}

/// Where the standard libraries of Go and Rust reach the system.
const SYSTEM_PACKAGES: &str = "os. os_ net. net_ syscall. crypto golang.org_x_sys io_ioutil. path_filepath.Walk fmt.Print fmt.Fprint log. \
    time.Sleep std::process:: std::net:: std::fs:: std::sys::process:: std::sys::net:: std::sys::fs::";
/// These call the function whose name they were made with.
const GO_PROCEDURES: [&str; 2] = ["Proc.Call", "syscall.Syscall"];

/// Tells the code that a programmer wrote for this program from the libraries that are linked into it.
pub struct Authorship<'f> {
    facts: &'f Facts,
    is_go: bool,
}

impl<'f> Authorship<'f> {
    pub fn new(facts: &'f Facts) -> Self {
        Self { facts, is_go: matches!(facts.image.language, Language::Go { .. }) }
    }

    /// Go's other packages are as good as standard: they only wrap the system, or are linked into thousands of programs.
    pub fn is_own(&self, function: &Function) -> bool {
        let is_common = |name: &str| {
            ["golang.org_x_", "google.golang.org_", "type.", "go."].iter().any(|it| name.starts_with(it))
        };
        function.may_be_own()
            && !(self.is_go && self.facts.name_at(function.entry).is_some_and(|it| is_common(&it.name)))
    }

    /// Whether a call of this library function is worth recording.
    fn is_telling(&self, name: &str, is_import: bool) -> bool {
        let is_declared =
            || !self.is_go && prototypes::by_name(&self.facts.image, name) != Prototype::Unknown;
        let is_system =
            || SYSTEM_PACKAGES.split(' ').any(|it| name.starts_with(it)) && !name.ends_with(".init");
        !is_routine(name) && (is_import || is_system() || is_declared() || prints(name).is_some())
    }
}

impl Surveyed {
    pub fn add(&mut self, world: &mut World, authorship: &Authorship, body: &Body) {
        let start = self.deeds.len();
        let interest = self.add_calls(world, authorship, body) + self.add_instructions(world, body);
        for mention in &body.mentions {
            let place = (body.entry, mention.from);
            match authorship.facts.function(world.without_mode(mention.to)) {
                Some(callee) if authorship.is_own(callee) && callee.entry != body.entry => {
                    self.edges.push((body.entry, callee.entry))
                }
                None if matches!(mention.kind, ReferenceKind::Address | ReferenceKind::Read) => {
                    self.add_data(world, authorship.facts, place, (mention.to, mention.kind));
                }
                _ => {}
            }
        }
        if authorship.is_go {
            self.add_procedures(world, authorship.facts, body, start);
        }
        // A string or a number is listed once for each function.
        let (mut seen, mut constants, own) = (BTreeSet::new(), 0, self.deeds.split_off(start));
        self.deeds.extend(own.into_iter().filter(|it| {
            let is_new = it.kind == Did::Call || seen.insert((it.kind, it.subject.clone()));
            let is_constant = matches!(it.kind, Did::Constant | Did::Bytes);
            constants += usize::from(is_new && is_constant);
            is_new && (!is_constant || constants <= MAX_CONSTANTS)
        }));
        self.interest.insert(body.entry, interest);
    }

    /// Go calls Windows through an object that has a function's name. It is made on the spot, or lies in a global: from the
    /// start, or since an initialiser has put it there.
    fn add_procedures(&mut self, world: &World, facts: &Facts, body: &Body, start: usize) {
        let is_call =
            |it: &&Deed| it.kind == Did::Call && GO_PROCEDURES.iter().any(|name| it.subject.contains(name));
        let calls = Vec::from_iter(self.deeds[start..].iter().filter(is_call).map(|it| it.address));
        let (word, mut last) = (u64::from(world.abi.word), None);
        let is_function = |name: &&str| prototypes::by_name(&facts.image, name) != Prototype::Unknown;
        for mention in &body.mentions {
            let own = text_at(facts, mention.to).filter(is_function);
            if let (ReferenceKind::Write, Some(name)) = (mention.kind, last) {
                self.procedures.insert(mention.to, String::from(name));
            }
            last = own.or(last.filter(|_| mention.kind != ReferenceKind::Write));
            let Some(call) = calls.iter().copied().filter(|it| *it >= mention.from).min() else { continue };
            let members = world
                .memory
                .pointer(mention.to)
                .into_iter()
                .flat_map(|it| (0..3).map(move |member| it + member * word));
            let names =
                members.filter_map(|it| text_at(facts, world.memory.pointer(it)?)).filter(is_function);
            self.deeds.extend(names.chain(own).map(|name| Deed::new((body.entry, call), Did::Call, name)));
            self.procedure_calls
                .extend((mention.kind == ReferenceKind::Read).then_some(((body.entry, call), mention.to)));
        }
    }

    /// A decoder shows its strings only when it is called as the program calls it.
    pub fn finish(&mut self) {
        let named =
            |(place, global): &(_, Address)| Some(Deed::new(*place, Did::Call, self.procedures.get(global)?));
        self.deeds.extend(self.procedure_calls.iter().filter_map(named));
        self.edges.sort_unstable();
        self.edges.dedup();
        for (caller, _) in self.edges.iter().filter(|it| self.decoders.contains(&it.1)) {
            self.interest.entry(*caller).and_modify(|it| *it += 12);
        }
    }

    fn add_calls(&mut self, world: &mut World, authorship: &Authorship, body: &Body) -> u32 {
        let (facts, mut tracer, mut interest) = (authorship.facts, Tracer::new(world, body), 0);
        for (index, step) in body.steps.iter().enumerate() {
            let Some((callee, name)) =
                step.callee().and_then(|it| Some((it.address()?, plan::callee_name(facts, it)?)))
            else {
                continue;
            };
            let function = facts.function(plan::behind_thunks(facts, callee));
            if function.is_some_and(|it| it.kind == FunctionKind::Code && authorship.is_own(it))
                || !authorship.is_telling(name, function.is_none())
            {
                continue;
            }
            let (types, count) = match prototypes::by_name(&facts.image, name) {
                Prototype::Declared { parameters, variadic, format, .. } => {
                    let count =
                        parameters.len() + if variadic && format.is_none() { SPARE_ARGUMENTS } else { 0 };
                    (Vec::from_iter(parameters.into_iter().map(|it| it.ty)), count)
                }
                _ => (Vec::new(), SPARE_ARGUMENTS),
            };
            let argument = |(index, node): (usize, Option<Node>)| {
                let Some(Node::Number(number)) = node else { return Argument::default() };
                let size = match types.get(index).map(Type::plain) {
                    Some(Type::Signed(size) | Type::Unsigned(size)) => *size,
                    _ => 8,
                };
                let is_address =
                    !matches!(types.get(index).map(Type::plain), Some(Type::Signed(_) | Type::Unsigned(_)));
                let text = is_address.then(|| text_at(facts, Address(number))).flatten();
                Argument {
                    number: Some(number & mask(size)),
                    text: text.map(Into::into),
                    ..Argument::default()
                }
            };
            let mut arguments =
                Vec::from_iter(tracer.arguments(index, count).into_iter().enumerate().map(argument));
            while arguments.len() > types.len() && arguments.last() == Some(&Argument::default()) {
                arguments.pop();
            }
            let is_text =
                |ty: &Type| matches!(ty.plain(), Type::Pointer(to) if matches!(to.plain(), Type::Char(_)));
            let has_unknown_text =
                types.iter().zip(&arguments).any(|(ty, it)| is_text(ty) && it.number.is_none());
            interest += worth(name) * (1 + u32::from(has_unknown_text));
            self.deeds.push(Deed { arguments, ..Deed::new((body.entry, step.address), Did::Call, name) });
        }
        interest
    }

    fn add_instructions(&mut self, world: &mut World, body: &Body) -> u32 {
        let (image, mut lifted) = (world.memory.image, Lifted::default());
        let (mut letters, mut mixing, mut storing) = (0, Vec::new(), Vec::new());
        for step in &body.steps {
            world.decoder.lift(step.address, &mut lifted);
            let place = (body.entry, step.address);
            let immediates = lifted
                .ops
                .iter()
                .filter(|_| step.kind == Kind::Plain)
                .flat_map(|op| [(op.a, op), (op.b, op)]);
            let immediates = immediates.filter_map(|(it, op)| {
                if let Operand::Number(it) = it { Some((it & mask(op.size), op)) } else { None }
            });
            let built = step.value.filter(|_| world.abi.return_address_size == 0 && !step.anchors);
            for number in immediates.clone().map(|it| it.0).chain(built) {
                let is_plain = number < 0x1_0000
                    || (number as i32).unsigned_abs() < 0x1_0000
                    || image.is_mapped(Address(number));
                self.deeds
                    .extend((!is_plain).then(|| Deed::new(place, Did::Constant, format!("{number:#x}"))));
            }
            letters += immediates
                .filter(|(number, op)| op.kind == OpKind::Store || *number > 0xffff)
                .map(|it| letters_in(it.0))
                .sum::<u32>();
            mixing.extend(
                lifted.ops.iter().any(|op| op.kind == OpKind::Xor && op.a != op.b).then_some(step.address),
            );
            storing.extend(
                lifted.ops.iter().any(|op| op.kind == OpKind::Store && op.size <= 2).then_some(step.address),
            );
            if matches!(image.arch, Arch::X86 | Arch::X86_64) {
                self.deeds.extend(
                    telling_instruction(world, step.address)
                        .map(|text| Deed::new(place, Did::Instruction, text)),
                );
            }
        }
        let is_decoder = body.steps.iter().any(|step| match step.kind {
            Kind::Jump(to) if to <= step.address && step.address - to < 0x180 => {
                [&mixing, &storing].iter().all(|all| all.iter().any(|it| (to..step.address).contains(it)))
            }
            _ => false,
        });
        self.decoders.extend(is_decoder.then_some(body.entry));
        12 * u32::from(is_decoder) + if letters >= 6 { letters.min(40) } else { 0 }
    }

    /// A string, a table of them, or the first words of some other constant.
    fn add_data(
        &mut self,
        world: &World,
        facts: &Facts,
        place: (Address, Address),
        (to, kind): (Address, ReferenceKind),
    ) {
        let guid = crate::com::guid_at(world.memory, to);
        let guid = guid.or_else(|| crate::com::guid_spelled(&facts.image, text_at(facts, to)?));
        self.deeds.extend(guid.map(|name| Deed::new(place, Did::Com, name)));
        if let Some(text) = text_at(facts, to) {
            return self.deeds.push(Deed::new(place, Did::String, text));
        }
        let (word, count) =
            (u64::from(world.abi.word), if kind == ReferenceKind::Read { 1 } else { MAX_TABLE_ENTRIES });
        let (before, mut gap) = (self.deeds.len(), 0);
        for slot in (0..count as u64).map(|index| to + index * word) {
            let pointer = world.memory.pointer(slot);
            match pointer.filter(|it| it.0 != 0).and_then(|it| text_at(facts, it)) {
                Some(text) => {
                    gap = 0;
                    self.deeds.push(Deed::new(place, Did::String, text));
                }
                // Two zeros in a row end a table.
                None if gap >= MAX_TABLE_GAP
                    || pointer.is_none()
                    || (gap > 0 && pointer == Some(Address(0))) =>
                {
                    break;
                }
                None => gap += 1,
            }
        }
        if self.deeds.len() == before && facts.image.is_constant(to) && world.import_in(to).is_none() {
            let words = [0, 4].into_iter().filter_map(|offset| world.memory.number(to + offset, 4));
            let words = words.filter(|it| (0x0100_0000..0xff00_0000).contains(it));
            self.deeds.extend(words.take(1).map(|it| Deed::new(place, Did::Constant, format!("{it:#x}"))));
            let bytes = world.memory.slice(to, TABLE_BYTES);
            let hex = bytes.map(|all| String::from_iter(all.iter().map(|it| format!("{it:02x}"))));
            self.deeds.extend(hex.map(|it| Deed::new(place, Did::Bytes, it)));
        }
    }
}

pub fn text_at(facts: &Facts, address: Address) -> Option<&str> {
    facts.string_around(address)?.text_from(address)
}

fn letters_in(number: u64) -> u32 {
    let bytes = number.to_le_bytes();
    let is_text = bytes.iter().all(|it| *it == 0 || (b' '..=b'~').contains(it));
    bytes.iter().filter(|it| is_text && it.is_ascii_alphanumeric()).count() as u32
}

/// How much a call of this function makes its caller worth emulating.
fn worth(name: &str) -> u32 {
    const MUCH: &str = "connect sendto bind exec system popen dup2 ptrace dlsym memfd mprotect syscall gethostbyname getaddrinfo \
        inet_ GetProcAddress Internet WinHttp URLDownload RegSetValue RegCreateKey CreateProcess ShellExecute WinExec \
        CreateMutex CreateService CreateNamedPipe VirtualProtect VirtualAlloc WriteProcessMemory WSAConnect";
    const SOME: &str =
        "open fopen creat unlink chmod rename CreateFile CopyFile MoveFile DeleteFile RegOpenKey LoadLibrary";
    let has = |starts: &str| starts.split(' ').any(|start| name.starts_with(start));
    if has(MUCH) { 8 } else { u32::from(has(SOME)) }
}

/// Making every instruction's text would take most of the time, so the first bytes are looked at first.
fn telling_instruction(world: &mut World, address: Address) -> Option<String> {
    let is_windows =
        world.memory.image.platform == Platform::Windows || world.memory.image.format == Format::Raw;
    let is_segment = match world.memory.rest(address) {
        [0x64 | 0x65, ..] if is_windows => true,
        [0x0f, 0x00 | 0x01 | 0x05 | 0x31 | 0x34 | 0xa2, ..] | [0xcd, 0x2d | 0x2e | 0x80, ..] | [0xed, ..] => {
            false
        }
        [0x66, 0x0f, 0x38, 0xdc | 0xde, ..]
        | [0xc1, 0xc8..=0xcf, 13, ..]
        | [0x41, 0xc1, 0xc8..=0xcf, 13, ..] => false,
        _ => return None,
    };
    let (text, _) = world.decoder.text(address)?;
    let environment = if world.abi.word == 4 { "0x30]" } else { "0x60]" };
    let is_telling = TELLING_INSTRUCTIONS.split(' ').any(|it| text.split(' ').next() == Some(it));
    (if is_segment { text.contains(environment) } else { is_telling }).then_some(text)
}

/// Names the numbers among a call's arguments.
pub fn label(image: &program::Image, deed: &mut Deed) {
    let Prototype::Declared { parameters, .. } = prototypes::by_name(image, &deed.subject) else { return };
    for (argument, parameter) in deed.arguments.iter_mut().zip(parameters).filter(|it| it.0.label.is_none()) {
        argument.label = argument.number.and_then(|number| spell(number, &parameter.constants));
    }
}

fn spell(number: u64, constants: &[Constant]) -> Option<String> {
    let mut fitting = Vec::from_iter(
        constants.iter().filter(|it| number & it.mask == it.value && (it.mask != 0 || number == 0)),
    );
    fitting.sort_by_key(|it| std::cmp::Reverse(it.mask.count_ones()));
    let mut covered = 0;
    fitting.retain(|it| (covered & it.mask == 0).then(|| covered |= it.mask).is_some());
    fitting.sort_by_key(|it| it.value);
    let names = Vec::from_iter(fitting.iter().map(|it| it.name.as_str()));
    (!names.is_empty() && number as u32 & !covered as u32 == 0).then(|| names.join("|"))
}
