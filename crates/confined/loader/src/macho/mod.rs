//! Little-endian Mach-O, alone or in a universal file.

mod fixups;
mod objc;
mod object;
mod slices;
mod symbols;
mod unwind;

use ::object::LittleEndian as LE;
use ::object::macho::{self, MachHeader32, MachHeader64};
use ::object::read::macho::{
    LoadCommandData, LoadCommandVariant as Command, MachHeader, Section as _, Segment as _,
};
use program::{
    Address, Arch, DebugLink, FileKind, FileOffset, Format, Image, OpenOptions, Permissions, Platform,
    Result, Section, Span, Warning,
};

use crate::builder::{Builder, MAX_LIBRARIES, MAX_SECTIONS, prefix, records, skip};
use crate::link::Input;

/// Sections of writable segments that only the system's loader writes.
const CONSTANT_SECTIONS: &[&str] = &["__const", "__cfstring", "__objc_selrefs", "__objc_classrefs"];
const METADATA_SECTIONS: &[&str] = &["__unwind_info", "__eh_frame", "__gcc_except_tab"];
const INSTRUCTIONS: u32 = 0x8000_0400;

trait Header: MachHeader<Endian = LE> {}
impl<Mach: MachHeader<Endian = LE>> Header for Mach {}

struct File<'a> {
    /// The slice, which the offsets in its load commands count from.
    bytes: &'a [u8],
    commands: Vec<LoadCommandData<'a, LE>>,
    /// Where each segment starts, by its number.
    segments: Vec<Address>,
}

pub fn load_universal<'a>(bytes: &'a [u8], options: &OpenOptions) -> Result<Builder<'a>> {
    let (slice, others) = slices::choose(bytes, options)?;
    let mut builder = load_at(bytes, slice.offset, slice.size, options)?;
    if options.slice.is_none() && !others.is_empty() {
        builder.warn(Warning::new(format!(
            "this is the file's {} slice; `slice` opens {}",
            slice.name,
            others.join(" or ")
        )));
    }
    builder.image.slice = Some(slice.name);
    Ok(builder)
}

pub fn load<'a>(bytes: &'a [u8], options: &OpenOptions) -> Result<Builder<'a>> {
    load_at(bytes, 0, u64::MAX, options)
}

fn load_at<'a>(bytes: &'a [u8], offset: u64, size: u64, options: &OpenOptions) -> Result<Builder<'a>> {
    let slice = prefix(skip(bytes, offset), size);
    match slice {
        _ if crate::objects::is_one(slice) => {
            crate::objects::load_part(bytes, crate::objects::Stretch { bytes: slice, offset }, None, options)
        }
        [0xcf, 0xfa, 0xed, 0xfe, ..] => load_as::<MachHeader64<LE>>(bytes, slice, offset, options),
        [0xce, 0xfa, 0xed, 0xfe, ..] => load_as::<MachHeader32<LE>>(bytes, slice, offset, options),
        _ => Err(crate::unsupported("the slice is missing, or is not a little-endian Mach-O program")),
    }
}

pub fn is_object(bytes: &[u8]) -> bool {
    matches!(bytes, [0xcf | 0xce, 0xfa, 0xed, 0xfe, _, _, _, _, _, _, _, _, 1, 0, 0, 0, ..])
}

/// An image with nothing in it yet. Both sizes of header start alike.
pub fn describe(bytes: &[u8], options: &OpenOptions) -> Result<Image> {
    let header = records::<MachHeader32<LE>>(bytes).first().ok_or_else(|| cut_off(bytes))?;
    let arch = options.arch.map_or_else(|| slices::arch(header.cputype(LE)), Ok)?;
    let soft_float = arch == Arch::Arm && header.cpusubtype(LE).0 & 0xff != slices::WATCH_ARM;
    Ok(Image { soft_float, fixed_address: false, ..Image::new(Format::MachO, arch, Platform::Apple) })
}

pub fn read_object<'a>(
    builder: &mut Builder<'a>,
    input: &mut Input,
    bytes: &'a [u8],
    offset: u64,
) -> Result<()> {
    let read = match bytes[0] {
        0xcf => object::read(builder, input, File::read::<MachHeader64<LE>>(bytes)?, offset),
        _ => object::read(builder, input, File::read::<MachHeader32<LE>>(bytes)?, offset),
    };
    read.map_err(|error| crate::unsupported(format!("the Mach-O object is damaged: {error}")))
}

fn cut_off(bytes: &[u8]) -> program::Error {
    crate::unsupported(format!("the Mach-O header is cut off after {} bytes", bytes.len()))
}

fn load_as<'a, Mach: Header>(
    bytes: &'a [u8],
    slice: &'a [u8],
    offset: u64,
    options: &OpenOptions,
) -> Result<Builder<'a>> {
    let (header, mut file) = File::read::<Mach>(slice)?;
    let segments: Vec<_> =
        file.commands.iter().filter_map(|it| Mach::Segment::from_command(*it).ok().flatten()).collect();

    let mut image = describe(slice, options)?;
    let first = segments.iter().find(|(segment, _)| matches!(segment.file_range(LE), (0, 1..)));
    image.base = Address(first.map_or(0, |(segment, _)| segment.vmaddr(LE).into()));
    image.kind = match header.filetype(LE) {
        macho::MH_EXECUTE => FileKind::Executable,
        macho::MH_KEXT_BUNDLE => FileKind::Driver,
        macho::MH_CORE => FileKind::CoreDump,
        _ => FileKind::Library,
    };
    image.fixed_address = image.kind == FileKind::Executable && header.flags(LE).0 & macho::MH_PIE.0 == 0;
    let mut builder = Builder::new(bytes, image, options);
    if file.commands.len() < header.ncmds(LE) as usize {
        builder
            .warn(Warning::new(format!("only the first {} load commands can be read", file.commands.len())));
    }
    let header_size = size_of::<Mach>() as u64 + u64::from(header.sizeofcmds(LE));
    builder.hints.metadata.push(Span::new(builder.image.base, header_size));
    for (segment, sections) in segments {
        file.segments.push(builder.place(segment.vmaddr(LE)));
        map::<Mach>(&mut builder, segment, sections, offset);
    }

    file.read_commands(&mut builder);
    symbols::read::<Mach>(&mut builder, &file);
    let pointers = fixups::apply(&mut builder, &file);
    builder.hints.pointers_are_complete = !builder.image.fixed_address && !pointers.is_empty();
    unwind::read(&mut builder);
    objc::name_methods(&mut builder, &pointers);
    Ok(builder)
}

fn map<Mach: Header>(builder: &mut Builder, segment: &Mach::Segment, sections: &[u8], slice_offset: u64) {
    let (access, (offset, file_size)) = (segment.initprot(LE).0, segment.file_range(LE));
    // `__PAGEZERO` only reserves addresses.
    if access == 0 && file_size == 0 {
        return;
    }
    let permissions = Permissions {
        write: access & macho::VM_PROT_WRITE.0 != 0,
        execute: access & macho::VM_PROT_EXECUTE.0 != 0,
    };
    let span = Span::new(builder.place(segment.vmaddr(LE)), segment.vmsize(LE).into());
    builder.map(span, FileOffset(offset.saturating_add(slice_offset)), file_size, permissions);
    builder.image.constant.extend((segment.flags(LE).0 & macho::SG_READ_ONLY.0 != 0).then_some(span));
    builder.hints.metadata.extend((segment.name() == b"__LINKEDIT").then_some(span));

    for section in segment.sections(LE, sections).unwrap_or_default() {
        if builder.is_full(builder.image.sections.len(), MAX_SECTIONS, "sections") {
            return;
        }
        let name = builder.name(section.name());
        let span = Span::new(builder.place(section.addr(LE)), section.size(LE).into());
        match section.section_type(LE) {
            macho::S_MOD_INIT_FUNC_POINTERS => {
                builder.add_entry_table(span, Some(program::Early::Initializer))
            }
            macho::S_MOD_TERM_FUNC_POINTERS => builder.add_entry_table(span, None),
            macho::S_LAZY_SYMBOL_POINTERS | macho::S_NON_LAZY_SYMBOL_POINTERS => {
                builder.image.constant.push(span)
            }
            _ if CONSTANT_SECTIONS.contains(&name.as_str()) => builder.image.constant.push(span),
            _ if METADATA_SECTIONS.contains(&name.as_str()) => builder.hints.metadata.push(span),
            _ => {}
        }
        let execute = permissions.execute && section.flags(LE).0 & INSTRUCTIONS != 0;
        builder.image.sections.push(Section {
            name,
            span,
            permissions: Permissions { execute, ..permissions },
        });
    }
}

impl<'a> File<'a> {
    fn read<Mach: Header>(bytes: &'a [u8]) -> Result<(&'a Mach, Self)> {
        let header = records::<Mach>(bytes).first().ok_or_else(|| cut_off(bytes))?;
        let mut rest = header.load_commands(LE, bytes, 0).map_err(|_| cut_off(bytes))?;
        let commands = std::iter::from_fn(|| rest.next().ok().flatten()).collect();
        Ok((header, Self { bytes, commands, segments: Vec::new() }))
    }

    fn variants(&self) -> impl Iterator<Item = Command<'a, LE>> {
        self.commands.iter().filter_map(|command| command.variant().ok())
    }

    /// The command of this kind that points into `__LINKEDIT`.
    fn linkedit(&self, kind: macho::LoadCommandType) -> Option<&'a macho::LinkeditDataCommand<LE>> {
        self.commands.iter().find(|command| command.cmd() == kind)?.data().ok()
    }

    fn dyld_info(&self) -> Option<&'a macho::DyldInfoCommand<LE>> {
        self.commands.iter().find_map(|command| command.dyld_info().ok()?)
    }

    fn read_commands(&self, builder: &mut Builder) {
        for command in &self.commands {
            match command.variant() {
                Ok(Command::Dylib(library))
                    if !builder.is_full(builder.image.libraries.len(), MAX_LIBRARIES, "libraries") =>
                {
                    let name = builder.name(command.string(LE, library.dylib.name).unwrap_or_default());
                    builder.image.libraries.push(name);
                }
                Ok(Command::EntryPoint(main)) => {
                    builder.image.entry = Some(builder.image.base + main.entryoff.get(LE))
                }
                Ok(Command::Uuid(it)) => {
                    builder.image.debug_link =
                        Some(DebugLink { id: it.uuid.to_vec(), ..DebugLink::default() })
                }
                Ok(Command::Thread(_, state)) => builder.image.entry = program_counter(builder, state),
                Ok(
                    Command::EncryptionInfo32(macho::EncryptionInfoCommand32 { cryptid, .. })
                    | Command::EncryptionInfo64(macho::EncryptionInfoCommand64 { cryptid, .. }),
                ) if cryptid.get(LE) != 0 => {
                    builder.warn(Warning::new(
                        "the file's code is encrypted, so what is found in it means nothing",
                    ));
                }
                _ => {}
            }
        }
    }
}

/// A thread's state is a flavour, a count and then its registers.
fn program_counter(builder: &Builder, state: &[u8]) -> Option<Address> {
    let registers = skip(state, 8_u32);
    let wide = |index: usize| records::<::object::U64<LE>>(registers).get(index).map(|it| it.get(LE));
    let narrow =
        |index: usize| records::<::object::U32<LE>>(registers).get(index).map(|it| it.get(LE).into());
    let stated = match builder.image.arch {
        Arch::X86_64 => wide(16),
        Arch::AArch64 => wide(32),
        Arch::Arm => narrow(15),
        _ => narrow(10),
    };
    stated.map(|stated| builder.place(stated))
}

/// A symbol's name without the underscore that the compiler puts before it.
fn plain_name(builder: &mut Builder, name: &[u8]) -> String {
    builder.name(name.strip_prefix(b"_").unwrap_or(name))
}

/// What an iterator of the `object` crate gives, up to a cap or a fault, either of which is a warning.
fn entries<T>(
    builder: &mut Builder,
    what: &str,
    cap: usize,
    all: ::object::Result<impl Iterator<Item = ::object::Result<T>>>,
) -> Vec<T> {
    // A few bytes can state a huge number of entries, but a real file has fewer than it has bytes.
    let (mut read, cap) = (Vec::new(), cap.min(builder.bytes.len() / 4));
    let outcome = all.and_then(|all| all.take(cap).try_for_each(|entry| entry.map(|entry| read.push(entry))));
    if outcome.is_err() {
        builder.warn(Warning::new(format!("the {what} are damaged, so some are missing")));
    }
    builder.is_full(read.len(), cap.max(1), what);
    read
}
