//! ELF. Like the system's loader it believes the program headers; sections only add names.

mod arm_unwind;
mod dynamic;
mod machines;
mod object;
mod packed;
mod relocations;
mod rows;
mod symbols;

use std::collections::HashMap;

use ::object::read::elf::{FileHeader, ProgramHeader, SectionHeader};
use ::object::{Endianness, elf};
use program::{
    Address, Arch, DebugLink, Early, Endian, FileKind, FileOffset, Image, OpenOptions, Permissions, Result,
    Section, Span, SymbolKind, Warning,
};

use self::machines::Machine;
use crate::builder::{Builder, MAX_SECTIONS, MAX_SEGMENTS, prefix, records, skip};
use crate::eh_frame;
use crate::link::Input;

pub const MAGIC: &[u8] = b"\x7fELF";

/// Sections that hold the format's own tables.
const METADATA: &[&str] = &[".eh_frame", ".eh_frame_hdr", ".gcc_except_table", ".ARM.exidx", ".ARM.extab"];

/// How far into the offset table its register points.
pub const MIPS_TABLE_BIAS: u64 = 0x7ff0;
const POWERPC_TABLE_BIAS: u64 = 0x8000;
const POWERPC_ABI_2: u32 = 2;
/// The flag of a segment that has the shorter instructions of PowerPC's chips for cars.
/// In the eighth byte of `.MIPS.abiflags`.
const MIPS_SOFT_FLOAT: u8 = 3;
const POWERPC_VLE: u32 = 0x1000_0000;

trait Header: FileHeader<Endian = Endianness> {}
impl<T: FileHeader<Endian = Endianness>> Header for T {}

pub fn load<'a>(bytes: &'a [u8], options: &OpenOptions) -> Result<Builder<'a>> {
    let (wide, endian) = layout(bytes);
    if wide {
        load_as::<elf::FileHeader64<Endianness>>(bytes, endian, options)
    } else {
        load_as::<elf::FileHeader32<Endianness>>(bytes, endian, options)
    }
}

pub fn is_object(bytes: &[u8]) -> bool {
    bytes.starts_with(MAGIC) && matches!(bytes.get(16..18), Some([1, 0] | [0, 1]))
}

/// That of an object file.
pub fn describe(bytes: &[u8], options: &OpenOptions) -> Result<Image> {
    let machine = match layout(bytes) {
        (true, endian) => read_header::<elf::FileHeader64<Endianness>>(bytes, endian)?.1,
        (false, endian) => read_header::<elf::FileHeader32<Endianness>>(bytes, endian)?.1,
    };
    Ok(Image { fixed_address: false, ..machine.image(options)? })
}

pub fn read_object<'a>(
    builder: &mut Builder<'a>,
    input: &mut Input,
    bytes: &'a [u8],
    offset: u64,
) -> Result<()> {
    fn read<'a, Elf: Header>(
        builder: &mut Builder<'a>,
        input: &mut Input,
        bytes: &'a [u8],
        offset: u64,
    ) -> Result<()> {
        let endian = layout(bytes).1;
        let (header, machine) = read_header::<Elf>(bytes, endian)?;
        machine.doubt().into_iter().for_each(|it| builder.warn(it));
        let sections = section_headers(builder, bytes, header, endian);
        object::read(builder, input, &File { bytes, endian, header, segments: &[], sections }, offset);
        Ok(())
    }
    match layout(bytes).0 {
        true => read::<elf::FileHeader64<Endianness>>(builder, input, bytes, offset),
        false => read::<elf::FileHeader32<Endianness>>(builder, input, bytes, offset),
    }
}

fn read_header<Elf: Header>(bytes: &[u8], endian: Endianness) -> Result<(&Elf, Machine)> {
    let Some(header) = records::<Elf>(bytes).first() else {
        return Err(crate::unsupported(format!("the ELF header is cut off after {} bytes", bytes.len())));
    };
    let machine = Machine {
        number: header.e_machine(endian),
        word: if Elf::is_type_64_sized() { 8 } else { 4 },
        endian: if endian == Endianness::Big { Endian::Big } else { Endian::Little },
        flags: header.e_flags(endian).0,
    };
    Ok((header, machine))
}

/// The word size and byte order. Linux ignores the bytes that state them, so some files lie there;
/// the size of a program header cannot lie.
fn layout(bytes: &[u8]) -> (bool, Endianness) {
    let stated_order = if bytes.get(5) == Some(&2) { Endianness::Big } else { Endianness::Little };
    match (bytes.get(54..56), bytes.get(42..44)) {
        (Some([56, 0]), _) => (true, Endianness::Little),
        (Some([0, 56]), _) => (true, Endianness::Big),
        (_, Some([32, 0])) => (false, Endianness::Little),
        (_, Some([0, 32])) => (false, Endianness::Big),
        _ => (bytes.get(4) != Some(&1), stated_order),
    }
}

struct File<'a, Elf: Header> {
    bytes: &'a [u8],
    endian: Endianness,
    header: &'a Elf,
    segments: &'a [Elf::ProgramHeader],
    sections: &'a [Elf::SectionHeader],
}

fn load_as<'a, Elf: Header>(
    bytes: &'a [u8],
    endian: Endianness,
    options: &OpenOptions,
) -> Result<Builder<'a>> {
    let (header, machine) = read_header::<Elf>(bytes, endian)?;
    let table = skip(bytes, header.e_phoff(endian));
    let stated = records::<Elf::ProgramHeader>(table).iter().take(header.e_phnum(endian).into());
    let lowest =
        stated.filter(|it| it.p_type(endian) == elf::PT_LOAD).map(|it| it.p_vaddr(endian).into()).min();
    let mut image = machine.image(options)?;
    let arch = image.arch;
    image.base = Address(lowest.unwrap_or(0) & !0xfff);
    image.fixed_address = header.e_type(endian) == elf::ET_EXEC;

    let mut builder = Builder::new(bytes, image, options);
    builder.hints.pointers_are_complete = !builder.image.fixed_address;
    machine.doubt().into_iter().for_each(|it| builder.warn(it));
    let segments = builder.table(table, header.e_phnum(endian).into(), "program headers");
    let segments = builder.capped(segments, MAX_SEGMENTS, "program headers");
    let sections = section_headers(&mut builder, bytes, header, endian);
    let file = File { bytes, endian, header, segments, sections };
    file.map_segments(&mut builder);
    file.name_sections(&mut builder);
    let dynamic = dynamic::read(&mut builder, &file);
    symbols::read_static(&mut builder, &file);
    file.read_unwind_tables(&mut builder);
    file.read_initialisers(&mut builder);
    file.read_debug_link(&mut builder);
    file.note_overlay(&mut builder);

    let entry: u64 = header.e_entry(endian).into();
    builder.image.entry = (entry != 0).then(|| builder.place(entry));
    if arch == Arch::PowerPc64 && header.e_flags(endian).0 & POWERPC_ABI_2 == 0 {
        follow_descriptors(&mut builder);
    }
    let runs_alone =
        builder.image.fixed_address || dynamic.is_executable || file.segment(elf::PT_INTERP).is_some();
    builder.image.kind = match header.e_type(endian) {
        elf::ET_CORE => FileKind::CoreDump,
        _ if runs_alone && !dynamic.has_soname => FileKind::Executable,
        _ => FileKind::Library,
    };
    builder.image.linkage.calls_slots = matches!(arch, Arch::Sparc | Arch::Sparc64);
    Ok(builder)
}

/// In the first 64-bit PowerPC ABI, a function's address is that of a record which points to its code.
fn follow_descriptors(builder: &mut Builder) {
    let stated =
        builder.hints.symbols.iter().filter(|it| it.kind == SymbolKind::Function).map(|it| it.address);
    let relocated = builder.patched_pointers();
    let code = |descriptor: Address| {
        builder.image.segment(descriptor).filter(|segment| !segment.permissions.execute)?;
        Some((descriptor, relocated.get(&descriptor).copied().or(builder.memory().pointer(descriptor))?))
    };
    let moved: HashMap<_, _> =
        stated.chain(builder.image.entry).chain(builder.hints.entries.clone()).filter_map(code).collect();
    let symbols =
        builder.hints.symbols.iter_mut().map(|symbol| (&mut symbol.address, Some(&mut symbol.size)));
    let others = builder
        .image
        .exports
        .iter_mut()
        .map(|it| &mut it.address)
        .chain(&mut builder.image.entry)
        .chain(&mut builder.hints.entries);
    for (address, size) in symbols.chain(others.map(|address| (address, None))) {
        if let Some(code) = moved.get(address) {
            *address = *code;
            size.into_iter().for_each(|size| *size = 0);
        }
    }
    builder.hints.entry_tables.clear();
}

/// What `dwz` has moved out, by `.gnu_debugaltlink`, and the `.dwo` files that the strings of split DWARF name.
fn debug_parts(
    builder: &mut Builder,
    shared: Option<&[u8]>,
    strings: Option<&[u8]>,
) -> Vec<(String, Vec<u8>)> {
    const MAX_PARTS: usize = 1024;
    let file_name = |path: &[u8]| memchr::memrchr2(b'/', 0, path).map_or(0, |it| it + 1);
    let shared = shared.and_then(|it| Some((it, memchr::memchr(0, it)?)));
    let shared = shared.map(|(all, end)| (&all[file_name(&all[..end])..], prefix(&all[end + 1..], 64_u8)));
    let strings = strings.unwrap_or_default();
    let split = memchr::memmem::find_iter(strings, b".dwo\0")
        .map(|end| (&strings[file_name(&strings[..end])..], &[][..]));
    shared
        .into_iter()
        .chain(split)
        .take(MAX_PARTS)
        .map(|(name, id)| (builder.name(name), id.to_vec()))
        .collect()
}

fn section_headers<'a, Elf: Header>(
    builder: &mut Builder<'a>,
    bytes: &'a [u8],
    header: &Elf,
    endian: Endianness,
) -> &'a [Elf::SectionHeader] {
    if header.e_shoff(endian).into() == 0 {
        return &[];
    }
    let count = header.shnum(endian, bytes).unwrap_or(0);
    let sections = builder.table(skip(bytes, header.e_shoff(endian)), count.into(), "section headers");
    builder.capped(sections, MAX_SECTIONS, "sections")
}

impl<'a, Elf: Header> File<'a, Elf> {
    fn segment(&self, kind: elf::ProgramType) -> Option<&'a Elf::ProgramHeader> {
        self.segments.iter().find(|segment| segment.p_type(self.endian) == kind)
    }

    fn span_of(&self, builder: &Builder, segment: &Elf::ProgramHeader) -> Span {
        Span::new(builder.place(segment.p_vaddr(self.endian)), segment.p_memsz(self.endian).into())
    }

    fn sections_of(&self, kind: elf::SectionType) -> impl Iterator<Item = &'a Elf::SectionHeader> {
        self.sections.iter().filter(move |section| section.sh_type(self.endian) == kind)
    }

    fn contents(&self, section: &Elf::SectionHeader) -> &'a [u8] {
        prefix(skip(self.bytes, section.sh_offset(self.endian)), section.sh_size(self.endian))
    }

    /// The contents of the section with this index.
    fn linked(&self, index: u32) -> &'a [u8] {
        self.sections.get(index as usize).map_or(&[], |section| self.contents(section))
    }

    /// The bytes that start with a section's name.
    fn name_of(&self, section: &Elf::SectionHeader) -> &'a [u8] {
        let names = self.header.shstrndx(self.endian, self.bytes).map(|index| self.linked(index));
        skip(names.unwrap_or_default(), section.sh_name(self.endian))
    }

    fn read_debug_link(&self, builder: &mut Builder<'a>) {
        let (endian, mut link) = (self.endian, DebugLink::default());
        for mut notes in self.segments.iter().filter_map(|it| it.notes(endian, builder.bytes).ok()?) {
            while let Ok(Some(note)) = notes.next() {
                if note.name() == elf::ELF_NOTE_GNU && note.n_type(endian) == elf::NT_GNU_BUILD_ID {
                    link.id = prefix(note.desc(), 64_u8).to_vec();
                }
            }
        }
        let section = |name: &[u8]| {
            let found = self.sections.iter().find(|it| self.name_of(it).starts_with(name));
            found.map(|it| self.contents(it))
        };
        let [whole, shared, addresses, strings] =
            [&b".gnu_debuglink\0"[..], b".gnu_debugaltlink\0", b".debug_addr\0", b".debug_str\0"]
                .map(section);
        link.parts = debug_parts(builder, shared, addresses.and(strings));
        if let Some(contents) = whole {
            link.name = builder.name(contents);
            link.crc32 = records::<::object::U32<Endianness>>(contents).last().map(|crc| crc.get(endian));
        }
        builder.image.debug_link = Some(link).filter(|link| *link != DebugLink::default());
    }

    fn note_overlay(&self, builder: &mut Builder<'a>) {
        let endian = self.endian;
        let segments = self.segments.iter().map(|segment| segment.file_range(endian));
        let sections = self.sections.iter().filter_map(|section| section.file_range(endian));
        let table = (self.header.e_shoff(endian).into(), size_of_val(self.sections) as u64);
        let ends = segments.chain(sections).chain([table]).map(|(start, size)| start.saturating_add(size));
        builder.note_overlay(ends.max().unwrap_or(0));
    }

    fn map_segments(&self, builder: &mut Builder<'a>) {
        let endian = self.endian;
        for segment in self.segments {
            let span = self.span_of(builder, segment);
            match segment.p_type(endian) {
                elf::PT_LOAD => {
                    let flags = segment.p_flags(endian).0;
                    let permissions =
                        Permissions { write: flags & elf::PF_W.0 != 0, execute: flags & elf::PF_X.0 != 0 };
                    if builder.image.arch == Arch::PowerPc && flags & POWERPC_VLE != 0 {
                        builder.warn(Warning::at(
                            span.start,
                            "the file has PowerPC's VLE code, which is not decoded",
                        ));
                        builder.hints.foreign_code.push(span);
                    }
                    let offset = FileOffset(segment.p_offset(endian).into());
                    builder.map(span, offset, segment.p_filesz(endian).into(), permissions);
                }
                elf::PT_MIPS_REGINFO if builder.image.arch.is_mips32() => {
                    // The value of `gp` follows five masks.
                    let fields =
                        records::<::object::U32<Endianness>>(builder.file_at(segment.p_offset(endian)));
                    builder.image.global_pointer =
                        fields.get(5).map(|value| builder.place(value.get(endian)));
                    builder.hints.metadata.push(span);
                }
                elf::PT_MIPS_ABIFLAGS if builder.image.arch.is_mips() => {
                    builder.image.soft_float =
                        builder.file_at(segment.p_offset(endian)).get(7) == Some(&MIPS_SOFT_FLOAT);
                    builder.hints.metadata.push(span);
                }
                elf::PT_ARM_EXIDX if builder.image.arch.is_arm() => builder.hints.metadata.push(span),
                elf::PT_TLS => {
                    let (initial, alignment) = (
                        Span::new(span.start, segment.p_filesz(endian).into()),
                        segment.p_align(endian).into(),
                    );
                    builder.image.linkage.thread_storage =
                        Some(program::ThreadStorage { initial, size: span.size(), alignment });
                }
                elf::PT_GNU_RELRO => builder.image.constant.push(span),
                elf::PT_DYNAMIC | elf::PT_PHDR | elf::PT_NOTE | elf::PT_GNU_EH_FRAME => {
                    builder.hints.metadata.push(span)
                }
                _ => {}
            }
        }
        if let Some(start) = builder.image.address_of(FileOffset(0)) {
            builder.hints.metadata.push(Span::new(start, size_of::<Elf>() as u64));
        }
    }

    fn name_sections(&self, builder: &mut Builder<'a>) {
        let endian = self.endian;
        for section in self.sections {
            let (kind, flags) = (section.sh_type(endian), section.sh_flags(endian).0);
            let has = |flag: elf::SectionFlags| flags & flag.0 != 0;
            let span = Span::new(builder.place(section.sh_addr(endian)), section.sh_size(endian).into());
            // Zero-filled thread-local storage takes no addresses of its own.
            if !has(elf::SHF_ALLOC) || span.size() == 0 || (has(elf::SHF_TLS) && kind == elf::SHT_NOBITS) {
                continue;
            }
            let name = builder.name(self.name_of(section));
            let offset = builder.image.file_offset(span.start);
            if kind != elf::SHT_NOBITS && offset != Some(FileOffset(section.sh_offset(endian).into())) {
                let message = format!("section `{name}` disagrees with the program headers, and is ignored");
                builder.warn(Warning::at(span.start, message));
                continue;
            }
            let holds_tables = matches!(
                kind,
                elf::SHT_DYNSYM
                    | elf::SHT_STRTAB
                    | elf::SHT_REL
                    | elf::SHT_RELA
                    | elf::SHT_RELR
                    | elf::SHT_HASH
            ) || name.starts_with(".gnu.");
            if holds_tables || METADATA.contains(&name.as_str()) {
                builder.hints.metadata.push(span);
            }
            if name == ".got" || name == ".got2" {
                builder.image.constant.push(span);
            }
            if name == ".got" && builder.image.global_pointer.is_none() {
                let arch = builder.image.arch;
                let bias = (arch.is_mips().then_some(MIPS_TABLE_BIAS))
                    .or(arch.is_powerpc64().then_some(POWERPC_TABLE_BIAS));
                builder.image.global_pointer = bias.map(|bias| span.start + bias);
            }
            let permissions = Permissions { write: has(elf::SHF_WRITE), execute: has(elf::SHF_EXECINSTR) };
            builder.image.sections.push(Section { name, span, permissions });
        }
    }

    fn read_unwind_tables(&self, builder: &mut Builder<'a>) {
        let named = builder.image.sections.iter().find(|section| section.name == ".eh_frame");
        let frames = named.map(|section| (section.span.start, section.span.size())).or_else(|| {
            let header = self.span_of(builder, self.segment(elf::PT_GNU_EH_FRAME)?).start;
            Some((eh_frame::locate(builder, header)?, u64::MAX))
        });
        if let Some((start, size)) = frames {
            eh_frame::read(builder, start, size);
        }
        if let Some(index) = self.segment(elf::PT_ARM_EXIDX).filter(|_| builder.image.arch.is_arm()) {
            arm_unwind::read(builder, self.span_of(builder, index));
        }
    }

    /// For static files, which have no dynamic section to list these.
    fn read_initialisers(&self, builder: &mut Builder<'a>) {
        for kind in [elf::SHT_PREINIT_ARRAY, elf::SHT_INIT_ARRAY, elf::SHT_FINI_ARRAY] {
            if let Some(section) = self.sections_of(kind).next() {
                let start = builder.place(section.sh_addr(self.endian));
                let early = (kind != elf::SHT_FINI_ARRAY).then_some(Early::Initializer);
                builder.add_entry_table(Span::new(start, section.sh_size(self.endian).into()), early);
            }
        }
    }
}
