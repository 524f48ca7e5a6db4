//! Enough of Windows for code that finds its own imports: the TEB, the PEB's lists of modules, and DLLs that
//! are nothing but a table of exports.

use std::collections::BTreeSet;

use program::{Address, Arch, Span};

use crate::Flow;
use crate::machine::Machine;

/// Each line has a DLL, then some of its exports. A `*` stands for both `A` and `W`.
const EXPORTS: &str = include_str!("exports.txt");
/// Those that every process has, in the order that code relies on.
const ALWAYS: [&str; 3] = ["ntdll.dll", "kernel32.dll", "kernelbase.dll"];
const MAX_MODULES: usize = 256;
const EXPORT_BYTES: u64 = 16;
const CODE_RVA: u64 = 0x1000;

fn listed(dll: impl Fn(&str) -> bool) -> impl Iterator<Item = String> {
    let names = EXPORTS
        .lines()
        .filter_map(|line| line.split_once(' '))
        .filter(move |it| dll(it.0))
        .flat_map(|it| it.1.split(' '));
    names.flat_map(|name| {
        name.strip_suffix('*')
            .map_or_else(|| vec![name.into()], |stem| vec![format!("{stem}A"), format!("{stem}W")])
    })
}

/// The DLLs and functions that code most often looks for by a hash.
pub fn common_names() -> Vec<String> {
    let dlls: BTreeSet<_> = EXPORTS.lines().filter_map(|line| line.split(' ').next()).chain(ALWAYS).collect();
    dlls.into_iter().flat_map(|it| [it.into(), it.to_uppercase()]).chain(listed(|_| true)).collect()
}

pub fn file_name(given: &str) -> String {
    let name = given.rsplit(['\\', '/']).next().unwrap_or_default().to_lowercase();
    if name.contains('.') { name } else { name + ".dll" }
}

impl Machine<'_> {
    /// The offset that a field has in a 32-bit or a 64-bit process.
    fn field(&self, narrow: u64, wide: u64) -> u64 {
        if self.word() == 4 { narrow } else { wide }
    }

    pub fn start_windows(&mut self) -> Flow<()> {
        let (image, word, teb) = (self.subject.memory.image, self.word(), self.reserve("thread", 0x4000)?);
        let (peb, lists, slots) = (teb + 0x2000, self.loader_data()?, teb + 0x3000);
        self.put_words(
            teb,
            &[u64::MAX, self.stack.end.0, self.stack.start.0, 0, 0, 0, teb, 0, 0x1000, 0x1004, 0, slots, peb],
        )?;
        self.put_words(peb + 2 * word, &[image.base.0, lists])?;
        self.put_words(peb + 6 * word, &[crate::models::PROCESS_HEAP])?;
        self.memory.force(peb + self.field(0xa4, 0x118), &[10, 0, 0, 0, 0, 0, 0, 0, 0x61, 0x4a])?;
        let register = match self.arch {
            Arch::X86 => "FS_OFFSET",
            Arch::X86_64 => "GS_OFFSET",
            _ => "x18",
        };
        self.slots.set(register, teb.into());
        self.thread_pointer = teb;
        // Every module's index is zero in its file, so only the program gets its thread's data.
        if let Some(storage) = &image.linkage.thread_storage {
            let (block, initial) = (
                self.allocate(storage.size)?,
                self.memory.bytes(storage.initial.start.0, storage.initial.size().min(storage.size))?,
            );
            self.memory.force(block, &initial)?;
            self.put_words(slots, &[block])?;
        }
        Ok(())
    }

    /// Makes the PEB's three lists, with the modules that every process starts with.
    fn loader_data(&mut self) -> Flow<u64> {
        if let Some(lists) = self.state.made.get("loader") {
            return Ok(*lists);
        }
        let (lists, image) = (self.allocate(0x100)?, self.subject.memory.image);
        self.state.made.insert("loader".into(), lists);
        for head in self.list_heads(lists) {
            self.put_words(head, &[head, head])?;
        }
        let size = image.segments.last().map_or(0, |it| it.span.end - image.base);
        self.list_module(
            if image.kind == program::FileKind::Executable { "sample.exe" } else { "sample.dll" },
            Span::new(image.base, size),
            2,
        )?;
        ALWAYS.iter().try_for_each(|name| self.module(name).map(drop)).map(|()| lists)
    }

    fn list_heads(&self, lists: u64) -> [u64; 3] {
        [0, 1, 2].map(|index| lists + self.field(0xc, 0x10) + 2 * self.word() * index)
    }

    /// The program itself is in only the first two lists.
    fn list_module(&mut self, name: &str, span: Span, list_count: usize) -> Flow<()> {
        let (lists, word) = (self.loader_data()?, self.word());
        let shown = if name.starts_with("kernel") { name.to_uppercase() } else { name.into() };
        let path = Vec::from_iter(format!("C:\\Windows\\System32\\{shown}").encode_utf16().map(u32::from));
        let (entry, text) = (self.allocate(0x100)?, self.allocate(2 * path.len() as u64 + 2)?);
        self.put_text(text, &path, 2)?;
        let (full, own) = (2 * path.len() as u64, 2 * shown.encode_utf16().count() as u64);
        let counted = |bytes: u64| bytes | (bytes + 2) << 16;
        self.put_words(
            entry + 6 * word,
            &[span.start.0, 0, span.size(), counted(full), text, counted(own), text + full - own],
        )?;
        for (head, link) in self
            .list_heads(lists)
            .into_iter()
            .zip([entry, entry + 2 * word, entry + 4 * word])
            .take(list_count)
        {
            let last = self.number(head + word, word)?;
            self.put_words(link, &[head, last])?;
            self.put_words(last, &[link])?;
            self.put_words(head + word, &[link])?;
        }
        self.state.made.insert(format!("module {name}"), span.start.0);
        Ok(())
    }

    /// The base of a DLL, which is loaded if it is not yet.
    pub fn module(&mut self, name: &str) -> Flow<u64> {
        self.loader_data()?;
        if let Some(base) = self.state.made.get(&format!("module {name}")) {
            return Ok(*base);
        }
        if self.state.made.len() > MAX_MODULES * 64 || name.len() > 260 {
            return Err(self.memory.exhausted());
        }
        let linked =
            self.subject.libraries.iter().find(|it| it.0.eq_ignore_ascii_case(name)).map(|it| it.1.image);
        let span = match linked {
            Some(image) => {
                Span::new(image.base, image.segments.last().map_or(0, |it| it.span.end - image.base))
            }
            None => self.make_dll(name)?,
        };
        self.list_module(name, span, 3).map(|()| span.start.0)
    }

    fn make_dll(&mut self, name: &str) -> Flow<Span> {
        let imports = self
            .subject
            .memory
            .image
            .imports
            .iter()
            .filter(|it| it.library.as_deref().is_some_and(|it| it.eq_ignore_ascii_case(name)));
        let own = listed(|dll| dll == name || (dll, name) == ("kernel32.dll", "kernelbase.dll"));
        let names: BTreeSet<_> = own.chain(imports.map(|it| it.name.clone())).collect();
        let count = names.len() as u64;
        let directory = (CODE_RVA + EXPORT_BYTES * count).next_multiple_of(0x1000) + 0x1000;
        let (functions, pointers, ordinals) =
            (directory + 40, directory + 40 + 4 * count, directory + 40 + 8 * count);
        let mut text = ordinals + 2 * count;
        let size =
            (text + names.iter().map(|it| it.len() as u64 + 1).sum::<u64>() + 0x200).next_multiple_of(0x1000);
        let base = self.reserve(name, size)?;
        let (machine, optional, directories) =
            if self.word() == 4 { (0x14c, 0x10b, 0xf8) } else { (0x8664, 0x20b, 0x108) };
        let headers = [
            (0, 0x5a4d),
            (0x3c, 0x80),
            (0x80, 0x4550),
            (0x84, machine),
            (0x94, 0x2000_0000 | (directories - 0x98 + 128)),
            (0x98, optional),
            (0xd0, size),
            (0xd4, 0x400),
        ];
        let table = [
            (directories - 4, 16),
            (directories, directory),
            (directories + 4, size - directory),
            (directory + 12, text),
            (directory + 16, 1),
        ];
        let lists = [
            (directory + 20, count),
            (directory + 24, count),
            (directory + 28, functions),
            (directory + 32, pointers),
            (directory + 36, ordinals),
        ];
        headers
            .into_iter()
            .chain(table)
            .chain(lists)
            .try_for_each(|(rva, value)| self.put_number(base + rva, value, 4))?;
        self.memory.write(base + text, name.as_bytes())?;
        text += name.len() as u64 + 1;
        for (export, index) in names.iter().zip(0..) {
            let rva = CODE_RVA + EXPORT_BYTES * index;
            [
                (functions + 4 * index, rva, 4),
                (pointers + 4 * index, text, 4),
                (ordinals + 2 * index, index, 2),
            ]
            .into_iter()
            .try_for_each(|(place, value, size)| self.put_number(base + place, value, size))?;
            self.memory.write(base + text, export.as_bytes())?;
            text += export.len() as u64 + 1;
            self.add_function(export, Some(name), None, Some(base + rva))?;
            self.state.made.insert(format!("export {base} {export}"), base + rva);
        }
        Ok(Span::new(Address(base), size))
    }

    /// Where a DLL's table says that an import is, so that both ways of finding it agree.
    pub fn windows_export(&mut self, name: &str, library: Option<&str>) -> Flow<Option<u64>> {
        let Some(library) =
            library.filter(|_| self.subject.memory.image.platform == program::Platform::Windows)
        else {
            return Ok(None);
        };
        let base = self.module(&file_name(library))?;
        Ok(self.state.made.get(&format!("export {base} {name}")).copied())
    }

    /// Any name is found, since the tables have only the common ones.
    pub fn procedure(&mut self, base: u64, name: &str) -> Flow<u64> {
        let key = format!("export {base} {name}");
        if let Some(address) = self.state.made.get(&key) {
            return Ok(*address);
        }
        let library = self
            .state
            .made
            .iter()
            .find_map(|(key, value)| key.strip_prefix("module ").filter(|_| *value == base))
            .map(String::from);
        // One that an earlier run has asked for keeps its stub.
        let known =
            self.imports.iter().find(|it| *it.name == *name && it.stub >= self.stubs).map(|it| it.stub);
        let address = known.map_or_else(|| self.add_function(name, library.as_deref(), None, None), Ok)?;
        self.state.made.insert(key, address);
        Ok(address)
    }
}
