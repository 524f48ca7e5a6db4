//! ELF. Like the system's loader it believes the program headers; sections only add names.

mod arm_unwind;
mod dynamic;
mod fields;
mod link;
mod packed;
mod relocations;
mod stubs;
mod symbols;

use std::collections::HashMap;

use object::read::elf::{FileHeader, ProgramHeader, SectionHeader};
use object::{Endianness, elf};
use program::{
    Address, Arch, DebugLink, FileKind, FileOffset, Format, Image, OpenOptions, Permissions, Platform,
    Result, Section, Span, SymbolKind, Warning,
};

use crate::builder::{Builder, MAX_SECTIONS, MAX_SEGMENTS, prefix, records, skip};
use crate::eh_frame;

/// The machine number, whether the file is 64-bit, and its byte order.
const MACHINES: &[(elf::Machine, bool, Endianness, Arch)] = &[
    (elf::EM_X86_64, true, Endianness::Little, Arch::X86_64),
    (elf::EM_386, false, Endianness::Little, Arch::X86),
    (elf::EM_ARM, false, Endianness::Little, Arch::Arm),
    (elf::EM_AARCH64, true, Endianness::Little, Arch::AArch64),
    (elf::EM_MIPS, false, Endianness::Big, Arch::Mips),
    (elf::EM_MIPS, false, Endianness::Little, Arch::Mipsel),
    (elf::EM_PPC, false, Endianness::Big, Arch::PowerPc),
    (elf::EM_MIPS, true, Endianness::Big, Arch::Mips64),
    (elf::EM_MIPS, true, Endianness::Little, Arch::Mips64el),
    (elf::EM_PPC64, true, Endianness::Big, Arch::PowerPc64),
    (elf::EM_PPC64, true, Endianness::Little, Arch::PowerPc64le),
    (elf::EM_RISCV, false, Endianness::Little, Arch::RiscV32),
    (elf::EM_RISCV, true, Endianness::Little, Arch::RiscV64),
    (elf::EM_SPARC, false, Endianness::Big, Arch::Sparc),
    (elf::EM_SPARC32PLUS, false, Endianness::Big, Arch::Sparc),
    (elf::EM_SPARCV9, true, Endianness::Big, Arch::Sparc64),
];

/// Sections that hold the format's own tables.
const METADATA: &[&str] = &[".eh_frame", ".eh_frame_hdr", ".gcc_except_table", ".ARM.exidx", ".ARM.extab"];

/// How far into the offset table its register points.
const MIPS_TABLE_BIAS: u64 = 0x7ff0;
const POWERPC_TABLE_BIAS: u64 = 0x8000;
const POWERPC_ABI_2: u32 = 2;
const ARM_HARD_FLOAT: u32 = 0x400;
const RISCV_FLOAT_ABI: u32 = 0x6;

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
    let Some(header) = records::<Elf>(bytes).first() else {
        return Err(crate::unsupported(format!("the ELF header is cut off after {} bytes", bytes.len())));
    };
    let machine = header.e_machine(endian);
    let known =
        MACHINES.iter().find(|row| (row.0, row.1, row.2) == (machine, Elf::is_type_64_sized(), endian));
    let arch = options.arch.or(known.map(|row| row.3));
    let arch = arch.ok_or_else(|| crate::unsupported_processor(Format::Elf, machine))?;

    let table = skip(bytes, header.e_phoff(endian));
    let stated = records::<Elf::ProgramHeader>(table).iter().take(header.e_phnum(endian).into());
    let lowest =
        stated.filter(|it| it.p_type(endian) == elf::PT_LOAD).map(|it| it.p_vaddr(endian).into()).min();
    let mut image = Image::new(Format::Elf, arch, Platform::Unix);
    image.base = Address(lowest.unwrap_or(0) & !0xfff);
    image.fixed_address = header.e_type(endian) == elf::ET_EXEC;
    image.soft_float = match (arch, header.e_flags(endian).0) {
        (Arch::Arm, flags) => flags & ARM_HARD_FLOAT == 0,
        (Arch::RiscV32 | Arch::RiscV64, flags) => flags & RISCV_FLOAT_ABI == 0,
        _ => false,
    };

    let mut builder = Builder::new(bytes, image, options);
    builder.hints.pointers_are_complete = !builder.image.fixed_address;
    if header.e_type(endian) == elf::ET_REL {
        let sections = section_headers(&mut builder, header, endian);
        link::link(&mut builder, &File { endian, header, segments: &[], sections });
        return Ok(builder);
    }
    let segments = builder.table(table, header.e_phnum(endian).into(), "program headers");
    let segments = builder.capped(segments, MAX_SEGMENTS, "program headers");
    let sections = section_headers(&mut builder, header, endian);
    let file = File { endian, header, segments, sections };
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
    builder.image.kind =
        if runs_alone && !dynamic.has_soname { FileKind::Executable } else { FileKind::Library };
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
    header: &Elf,
    endian: Endianness,
) -> &'a [Elf::SectionHeader] {
    if header.e_shoff(endian).into() == 0 {
        return &[];
    }
    let count = header.shnum(endian, builder.bytes).unwrap_or(0);
    let sections = builder.table(builder.file_at(header.e_shoff(endian)), count.into(), "section headers");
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

    fn contents(&self, builder: &Builder<'a>, section: &Elf::SectionHeader) -> &'a [u8] {
        prefix(builder.file_at(section.sh_offset(self.endian)), section.sh_size(self.endian))
    }

    /// The contents of the section with this index.
    fn linked(&self, builder: &Builder<'a>, index: u32) -> &'a [u8] {
        self.sections.get(index as usize).map_or(&[], |section| self.contents(builder, section))
    }

    /// The bytes that start with a section's name.
    fn name_of(&self, builder: &Builder<'a>, section: &Elf::SectionHeader) -> &'a [u8] {
        let names = self.header.shstrndx(self.endian, builder.bytes).map(|index| self.linked(builder, index));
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
            let found = self.sections.iter().find(|it| self.name_of(builder, it).starts_with(name));
            found.map(|it| self.contents(builder, it))
        };
        let [whole, shared, addresses, strings] =
            [&b".gnu_debuglink\0"[..], b".gnu_debugaltlink\0", b".debug_addr\0", b".debug_str\0"]
                .map(section);
        link.parts = debug_parts(builder, shared, addresses.and(strings));
        if let Some(contents) = whole {
            link.name = builder.name(contents);
            link.crc32 = records::<object::U32<Endianness>>(contents).last().map(|crc| crc.get(endian));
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
                    let offset = FileOffset(segment.p_offset(endian).into());
                    builder.map(span, offset, segment.p_filesz(endian).into(), permissions);
                }
                elf::PT_MIPS_REGINFO if matches!(builder.image.arch, Arch::Mips | Arch::Mipsel) => {
                    // The value of `gp` follows five masks.
                    let fields =
                        records::<object::U32<Endianness>>(builder.file_at(segment.p_offset(endian)));
                    builder.image.global_pointer =
                        fields.get(5).map(|value| builder.place(value.get(endian)));
                    builder.hints.metadata.push(span);
                }
                elf::PT_ARM_EXIDX if builder.image.arch == Arch::Arm => builder.hints.metadata.push(span),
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
            let name = builder.name(self.name_of(builder, section));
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
        if let Some(index) = self.segment(elf::PT_ARM_EXIDX).filter(|_| builder.image.arch == Arch::Arm) {
            arm_unwind::read(builder, self.span_of(builder, index));
        }
    }

    /// For static files, which have no dynamic section to list these.
    fn read_initialisers(&self, builder: &mut Builder<'a>) {
        for kind in [elf::SHT_INIT_ARRAY, elf::SHT_FINI_ARRAY, elf::SHT_PREINIT_ARRAY] {
            if let Some(section) = self.sections_of(kind).next() {
                let start = builder.place(section.sh_addr(self.endian));
                builder.hints.entry_tables.push(Span::new(start, section.sh_size(self.endian).into()));
            }
        }
    }
}
