//! Links objects at the addresses that they will have, against the program's own functions, data and imports.

use std::collections::BTreeSet;
use std::fmt::Write;

use object::{Object as _, ObjectSection, ObjectSymbol, RelocationFlags};
use program::patch::{AddedImport, Content};
use program::{Address, Arch, Error, Format, Result};

use crate::assemble::at;
use crate::{Area, Builder, Meaning};

/// The linker's own.
const PROVIDED: &[&str] = &["_GLOBAL_OFFSET_TABLE_", "_gp_disp", ".TOC."];
const PARTS: [&str; 3] = [".text", ".rodata", ".data"];

/// An ELF file that is not linked yet.
#[derive(Clone)]
pub struct Object(pub Vec<u8>);

fn parse(bytes: &[u8]) -> Result<object::File<'_>> {
    object::File::parse(bytes)
        .map_err(|error| Error::invalid(format!("LLVM's output cannot be read: {error}")))
}

/// The names that the objects use and do not define.
pub fn undefined(objects: &[Object]) -> Result<BTreeSet<String>> {
    let (mut used, mut defined) =
        (BTreeSet::new(), BTreeSet::from_iter(PROVIDED.iter().map(|it| (*it).to_owned())));
    for object in objects {
        for symbol in parse(&object.0)?.symbols().filter(|it| it.is_global()) {
            let all = if symbol.is_undefined() { &mut used } else { &mut defined };
            all.extend(symbol.name().ok().map(String::from));
        }
    }
    Ok(&used - &defined)
}

#[derive(Clone, Copy)]
pub struct Symbol {
    address: Address,
    /// For a function, whether it is Thumb code.
    mode: Option<bool>,
}

/// Code, constants and variables, each at its address.
pub struct Linked {
    pub parts: [(Address, Vec<u8>); 3],
    /// Of the function that was to come first.
    pub entry: Option<Address>,
    pointers: Vec<(Address, Address)>,
    has_part_addresses: bool,
}

impl Linked {
    pub fn size(&self, part: usize) -> u64 {
        self.parts[part].1.len() as u64
    }
}

impl Builder<'_> {
    pub(crate) fn symbol(&mut self, name: &str) -> Result<Symbol> {
        if let Some(symbol) = self.symbols.get(name) {
            return Ok(*symbol);
        }
        let symbol = match self.host.meaning(name)? {
            Meaning::Code { address, is_thumb } => Symbol { address, mode: Some(is_thumb) },
            Meaning::Data(address) => Symbol { address, mode: None },
            Meaning::Import { name, library, slot } => {
                self.check_supported("calling a library without a stub")?;
                let slot = slot.map_or_else(|| self.add_import(name, library), Ok)?;
                self.built.mentions.push(slot);
                Symbol { address: self.stub(slot)?, mode: Some(self.processor.is_thumb) }
            }
        };
        self.built.mentions.push(symbol.address);
        self.symbols.insert(name.into(), symbol);
        Ok(symbol)
    }

    /// Has calls of a function go through this code, which is given the function's address.
    pub(crate) fn intercept(&mut self, name: &str, adapter: impl Fn(Address) -> String) -> Result<()> {
        let real = self.symbol(name)?;
        let address = self.place_assembly(&adapter(real.address), Content::Function)?;
        self.symbols.insert(name.into(), Symbol { address, ..real });
        Ok(())
    }

    fn add_import(&mut self, name: String, library: Option<String>) -> Result<Address> {
        let size = 2 * self.processor.arch.pointer_size();
        let slot = self.host.reserve(Area::Data, size.into())?;
        self.write(slot, vec![0; size.into()], Content::Data);
        self.built.imports.push(AddedImport { name, library, slot: self.host.image().rva(slot) });
        Ok(slot)
    }

    /// Code that jumps to the address in a slot.
    fn stub(&mut self, slot: Address) -> Result<Address> {
        let (image, slot) = (self.host.image(), at(slot));
        let text = match self.processor.arch {
            Arch::X86_64 => format!("jmp qword ptr [rip + {slot}]"),
            Arch::X86 if image.fixed_address || image.format == Format::Pe => {
                format!(".byte 0xff, 0x25\n.long {slot}")
            }
            Arch::X86 => format!("call 1f\n1: pop eax\n.byte 0xff, 0xa0\n.long {slot} - 1b"),
            Arch::AArch64 => format!("adrp x16, {slot}\nldr x17, [x16, :lo12:{slot}]\nbr x17"),
            _ => {
                let ahead = if self.processor.is_thumb { 4 } else { 8 };
                format!("ldr ip, 2f\n1: add ip, pc\nldr pc, [ip]\n.balign 4\n2: .long {slot} - 1b - {ahead}")
            }
        };
        self.place_assembly(&text, Content::Function)
    }

    /// Without `first`, all code is kept. With it, that function comes first, and only what it needs follows.
    pub(crate) fn link(
        &mut self,
        objects: &[Object],
        first: Option<&str>,
        addresses: [Address; 3],
    ) -> Result<Linked> {
        let mut glue = String::new();
        for name in undefined(objects)? {
            let Symbol { address, mode } = self.symbol(&name)?;
            let (kind, value) =
                (mode.map_or("object", |_| "function"), address.0 | u64::from(mode == Some(true)));
            writeln!(glue, ".globl \"{name}\"\n.hidden \"{name}\"\n.type \"{name}\", %{kind}\n.set \"{name}\", {value:#x}").ok();
        }
        // Among Thumb code, every function would count as Thumb's.
        let mode = if self.processor.is_thumb { ".arm\n" } else { "" };
        let glue = (!glue.is_empty()).then(|| self.assemble_plain(&format!("{mode}{glue}"))).transpose()?;
        let mut names = Vec::new();
        for (number, object) in objects.iter().chain(&glue).enumerate() {
            names.push(format!("{number}.o"));
            self.shop.put(&names[number], &object.0)?;
        }
        let ([text, constants, data], name) = (addresses, first.unwrap_or("none"));
        let script = format!(
            "PHDRS {{ a PT_LOAD; b PT_LOAD; c PT_LOAD; }} SECTIONS {{
             .text {text} : {{ *(.text.{name}) *(.text .text.*) }} :a
             .rodata {constants} : {{ *(.rodata .rodata.* .srodata*) }} :b
             .data {data} : {{ *(.data .data.* .sdata* .got.plt .got .bss .bss.* .sbss* COMMON) }} :c
             /DISCARD/ : {{ *(.eh_frame .ARM.ex* .comment .note* .reginfo .MIPS.*) }} }}"
        );
        self.shop.put("script", script)?;
        let mut options = Vec::from_iter(
            "-flavor gnu -T script -o linked -q -n --no-check-sections --pic-veneer".split(' '),
        );
        options.extend(first.map_or(vec!["-e", "0"], |name| vec!["--gc-sections", "-e", name]));
        options.extend(names.iter().map(String::as_str));
        self.shop.run("ld.lld", &options, "it does not link")?;
        self.read_linked(&self.shop.get("linked")?, first, addresses)
    }

    fn read_linked(&self, bytes: &[u8], first: Option<&str>, addresses: [Address; 3]) -> Result<Linked> {
        let (file, arch) = (parse(bytes)?, self.processor.arch);
        let entry = first.and_then(|name| file.symbol_by_name(name));
        let entry = entry.map(|it| Address(it.address() & !u64::from(self.processor.is_thumb)));
        let (parts, pointers) = (addresses.map(|it| (it, Vec::new())), Vec::new());
        let mut linked = Linked { parts, entry, pointers, has_part_addresses: false };
        let (whole, partial) = self.processor.absolute_relocations();
        for section in file.sections().filter(|it| it.size() > 0) {
            let name = section.name().unwrap_or_default();
            let Some(index) = PARTS.iter().position(|it| *it == name) else {
                if section.address() != 0 {
                    return Err(Error::invalid(format!("a patch cannot have the section {name}")));
                }
                continue;
            };
            if section.size() > program::patch::Annex::CODE_SIZE {
                return Err(Error::invalid(format!(
                    "{name} has {} bytes, which is too many",
                    section.size()
                )));
            }
            let (start, part) = &mut linked.parts[index];
            *part = section.data().unwrap_or_default().to_vec();
            part.resize(section.size() as usize, 0);
            for (place, relocation) in section.relocations() {
                let RelocationFlags::Elf { r_type } = relocation.flags() else { continue };
                linked.has_part_addresses |= partial.contains(&r_type.0);
                let rest = part.get(place.wrapping_sub(start.0) as usize..).unwrap_or_default();
                let value = arch.endian().number(&rest[..rest.len().min(arch.pointer_size().into())]);
                linked.pointers.extend((r_type.0 == whole).then_some((Address(place), Address(value))));
            }
        }
        Ok(linked)
    }

    /// Makes linked code part of the patch.
    pub(crate) fn keep(&mut self, linked: Linked, content: Content) -> Result<()> {
        let (image, Linked { parts, pointers, has_part_addresses, .. }) = (self.host.image(), linked);
        let is_in_data = |(place, _): &(Address, _)| *place - parts[2].0 < parts[2].1.len() as u64;
        let moves = !image.fixed_address && image.format != Format::Pe;
        // A PE that is not stripped of its relocations may be moved, whatever its code looks like.
        if (moves && !pointers.iter().all(is_in_data))
            || (has_part_addresses && (moves || image.format == Format::Pe))
        {
            return Err(Error::invalid(
                "the code holds an absolute address, and the program can be loaded anywhere",
            )
            .hint("reach it relative to the program counter, as in `lea rax, [name]` or `adrp`"));
        }
        self.built
            .pointers
            .extend(pointers.into_iter().map(|(place, target)| (image.rva(place), image.rva(target))));
        for ((address, bytes), content) in parts.into_iter().zip([content, Content::Data, Content::Data]) {
            self.write(address, bytes, content);
        }
        Ok(())
    }
}
