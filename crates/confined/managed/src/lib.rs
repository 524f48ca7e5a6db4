//! .NET assemblies, Android packages and Java archives. Their three kinds of bytecode are decoded to one form, from
//! which come the same facts, listings, pseudo-code and activity that native programs have.

mod activity;
mod capabilities;
mod descriptors;
mod dex;
mod dotnet;
mod facts;
mod flow;
mod inspect;
mod jvm;
mod link;
mod listing;
mod machine;
mod makeup;
mod module;
mod ops;
mod package;
mod pseudo;
mod reader;
mod recovery;
mod space;
mod stack;
mod texts;

use std::cell::OnceCell;

use program::makeup::Packer;
use program::managed::Declaration;
use program::{
    Address, Arch, Error, ErrorCode, FileOffset, Format, Image, Layout, OpenOptions, Permissions, Platform,
    Result, Segment, Span, Warning,
};
use rustc_hash::FxHashMap;
use unpack::android_zip::Package;

pub use self::inspect::Inspector;
pub use self::makeup::describe;
use self::module::{Body, MethodId, Module, TextId};
use self::ops::Code;
pub use self::recovery::Recovery;
use self::space::Space;

/// One file of code, and what the numbers in its instructions mean.
enum Unit {
    Assembly(Box<dotnet::Assembly>),
    Dex(Box<dex::Dex>),
    Class(jvm::ClassFile),
}

pub struct Program<'a> {
    /// Without the imports and the entry, which the facts have.
    pub image: Image,
    pub recovery: Recovery,
    space: Space<'a>,
    module: Module,
    units: Vec<Unit>,
    declarations: Vec<Declaration>,
    protector: Option<Packer>,
    unread: Option<String>,
    warnings: Vec<Warning>,
    native_arch: Option<Arch>,
    /// Where .NET's header is, how many of the resources are Windows' own, and the file's size.
    assembly_header: (u64, usize, usize),
    natives: OnceCell<Vec<Declaration>>,
    entries: OnceCell<FxHashMap<Address, MethodId>>,
}

fn unsupported(message: impl Into<String>) -> Error {
    Error::new(ErrorCode::UnsupportedFile, message)
}

impl<'a> Program<'a> {
    fn new(image: Image, space: Space<'a>) -> Self {
        let (recovery, mut module, units, declarations, protector, unread, warnings, natives, entries): (
            _,
            Module,
            _,
            _,
            _,
            _,
            _,
            _,
            _,
        ) = Default::default();
        if image.arch == Arch::Jvm {
            jvm::bytecode::ELEMENTS.iter().for_each(|it| _ = module.described(it));
        }
        Self {
            image,
            recovery,
            space,
            module,
            units,
            declarations,
            protector,
            unread,
            warnings,
            native_arch: None,
            assembly_header: (0, 0, 0),
            natives,
            entries,
        }
    }

    /// Gives nothing for a file that has no managed code, or that the options ask to have read as native.
    pub fn load(file: &'a [u8], options: &OpenOptions) -> Option<Result<Self>> {
        if options.arch.is_some_and(|it| !it.is_managed())
            || options.layout.is_some_and(|it| it != Layout::File) && options.arch.is_none()
        {
            return None;
        }
        let loaded = match dotnet::header(file) {
            Some(header) => Some(Self::load_assembly(file, header, options)),
            None => Self::load_java(file).map(|loaded| {
                match options.base.or(options.entry).is_some() || options.slice.is_some() {
                    true => Err(Error::invalid(
                        "`base`, `entry` and `slice` do not apply to Android's or Java's files",
                    )),
                    false => loaded,
                }
            }),
        };
        match (options.arch, loaded) {
            (Some(arch), None) => Some(Err(unsupported(format!("it has no {arch} code")))),
            (Some(arch), Some(Ok(it))) if it.image.arch != arch => {
                Some(Err(unsupported(format!("its code is {}, not {arch}", it.image.arch))))
            }
            (_, loaded) => loaded,
        }
    }

    fn load_java(file: &'a [u8]) -> Option<Result<Self>> {
        let mut program = match Package::of(file) {
            Some(package) => package::load(package),
            None => {
                let dex = file.starts_with(dex::MAGIC).then_some((Format::Dex, Arch::Dalvik));
                let (format, arch) = dex.or(jvm::is_one(file).then_some((Format::Class, Arch::Jvm)))?;
                let mut program = Self::new(
                    Image::new(format, arch, Platform::Unix),
                    Space::whole(Address(0), file.into()),
                );
                let (span, permissions) =
                    (program.space.regions[0].span, Permissions { write: false, execute: true });
                program.image.segments.push(Segment {
                    span,
                    offset: FileOffset(0),
                    file_size: span.size(),
                    permissions,
                });
                if let Err(why) = program.read_unit(span.start) {
                    return Some(Err(unsupported(format!("the {format} file cannot be read: {why}"))));
                }
                program
            }
        };
        link::link(&mut program.module);
        package::find_entries(&mut program);
        Some(Ok(program))
    }

    /// Adds the DEX file or the class file that starts there.
    fn read_unit(&mut self, base: Address) -> std::result::Result<(), String> {
        let (bytes, number, module) = (self.space.rest(base), self.units.len() as u32, &mut self.module);
        let unit = match self.image.arch {
            _ if bytes.is_empty() => return Err("it is damaged, or too large to inflate".into()),
            Arch::Dalvik => dex::read(module, bytes, base, number).map(|it| Unit::Dex(it.into())),
            _ => jvm::read(module, bytes, base, number).map(Unit::Class),
        };
        self.units.push(unit.map_err(|table| format!("its table of {table} is damaged"))?);
        Ok(())
    }

    fn load_assembly(file: &[u8], header: u64, options: &OpenOptions) -> Result<Self> {
        // An assembly that is compiled ahead of time for another system has a machine that no loader of Windows knows.
        let load = |arch| {
            loader::load(
                &mut file.to_vec(),
                &OpenOptions { arch, layout: Some(Layout::File), ..options.clone() },
            )
        };
        let native = load(None).or_else(|_| load(Some(Arch::X86)))?.image;
        let mapped =
            dotnet::map(file).ok_or_else(|| unsupported("the assembly's sections span more than 1 GB"))?;
        let (native_arch, count, space) =
            (native.arch, native.resources.len(), Space::whole(native.base, mapped));
        let mut program = Self::new(Image { arch: Arch::Cil, ..native }, space);
        (program.native_arch, program.assembly_header) = (Some(native_arch), (header, count, file.len()));
        program.read_assembly().ok_or_else(|| {
            unsupported("the assembly's metadata is damaged")
                .hint(format!("`--arch {native_arch}` opens it as a native program"))
        })?;
        program.protector = dotnet::protectors::recognise(&program.module);
        let has_native_code = program.module.methods.iter().any(|it| matches!(it.body, Body::Machine(_)))
            && program.protector.is_none();
        if has_native_code || program.assembly().is_some_and(|it| it.has_native_entry) {
            let message = format!("it has machine code too, which `--arch {native_arch}` reads");
            program.warnings.push(Warning::new(&message));
            program.unread = Some(message);
        }
        Ok(program)
    }

    /// From the image as it is now.
    fn read_assembly(&mut self) -> Option<()> {
        let (mut module, (header, count, size), image) =
            (Module::default(), self.assembly_header, &mut self.image);
        let mut assembly = dotnet::read(&mut module, self.space.rest(image.base), image.base, header, size)?;
        link::link(&mut module);
        for resource in
            assembly.resources.iter().filter(|it| it.kind == "text" && it.span.size() <= 1 << 20).take(64)
        {
            module.texts.extend(texts::lines(resource.span.start, self.space.slice(resource.span)));
        }
        image.resources.splice(count.., assembly.resources.drain(..));
        (image.libraries, self.declarations) =
            (std::mem::take(&mut assembly.libraries), std::mem::take(&mut assembly.declarations));
        (self.module, self.units) = (module, vec![Unit::Assembly(assembly.into())]);
        Some(())
    }

    fn is_java(&self) -> bool {
        self.image.arch != Arch::Cil
    }

    fn assembly(&self) -> Option<&dotnet::Assembly> {
        if let Unit::Assembly(assembly) = self.units.first()? { Some(assembly) } else { None }
    }

    fn natives(&self) -> &[Declaration] {
        self.natives.get_or_init(|| package::jni::link(&self.module, &self.space, &self.image.resources))
    }

    fn method_at(&self, entry: Address) -> Option<MethodId> {
        let all = || {
            self.module
                .methods
                .iter()
                .rev()
                .filter(|it| it.is_defined())
                .map(|it| (it.address, it.target))
                .collect()
        };
        self.entries.get_or_init(all).get(&entry).copied()
    }

    /// A listing has the instructions as they are. For anything else, calls of proxies are of what those stand for.
    fn code(&self, id: MethodId, is_listed: bool) -> Option<Code> {
        let (module, method) = (&self.module, &self.module[id]);
        let Body::Bytecode(entry, unit) = method.body else { return None };
        let mut code = match self.units.get(unit as usize)? {
            Unit::Assembly(assembly) => {
                dotnet::cil::decode(module, assembly, method, (entry, self.space.rest(entry)), is_listed)
            }
            Unit::Dex(dex) => {
                dex::dalvik::decode(module, dex, method, (entry, self.space.rest(entry)), is_listed)
            }
            Unit::Class(file) => {
                jvm::bytecode::decode(module, file, method, self.space.rest(file.base), is_listed)
            }
        }?;
        code.finish();
        if !is_listed && self.recovery.has_proxies() {
            self.bypass_proxies(&mut code);
        }
        Some(code)
    }

    /// A string's UTF-16 units, which need not be valid text.
    fn units(&self, id: TextId) -> Vec<u16> {
        let bytes = self.space.slice(self.module[id].span());
        if self.is_java() {
            descriptors::units(bytes)
        } else {
            bytes.as_chunks().0.iter().map(|it| u16::from_le_bytes(*it)).collect()
        }
    }

    /// By the name that code asks for it with.
    fn resource(&self, name: &str) -> Option<&[u8]> {
        let name = name.trim_start_matches('/');
        let found = self
            .image
            .resources
            .iter()
            .find(|it| it.name == name || it.name.strip_prefix("assets/") == Some(name))?;
        Some(self.space.slice(found.span))
    }

    /// As much of the span as is in one member, or in the file.
    pub fn bytes(&self, span: Span) -> &[u8] {
        self.space.slice(span)
    }
}
