//! What a target's compilers have built in: its sizes, its alignments and its predefined names.

use program::processor::Processor;
use program::{Arch, Image, Platform, Type};

#[derive(Clone, Copy)]
pub struct Target {
    pub arch: Arch,
    pub platform: Platform,
}

impl Target {
    pub fn of(image: &Image) -> Self {
        Self { arch: image.arch, platform: image.platform }
    }

    pub(crate) fn word(self) -> u8 {
        self.arch.pointer_size()
    }

    pub(crate) fn is_windows(self) -> bool {
        self.platform == Platform::Windows
    }

    /// ARM's ABIs let a bit field without a name raise its structure's alignment.
    pub(crate) fn aligns_to_nameless_bits(self) -> bool {
        (self.arch.is_arm() || self.arch == Arch::AArch64) && self.platform == Platform::Unix
    }

    /// What `aligned` means without a number.
    pub(crate) fn largest_alignment(self) -> u32 {
        Processor::of(self.arch).largest_alignment.into()
    }

    /// Of a number or a pointer, as a member.
    pub(crate) fn scalar_alignment(self, size: u32) -> u32 {
        let most = if self.arch == Arch::X86 && !self.is_windows() { 4 } else { self.largest_alignment() };
        size.next_power_of_two().min(most)
    }

    pub(crate) fn vector_alignment(self, size: u32) -> u32 {
        if matches!(self.arch, Arch::X86 | Arch::X86_64) { size } else { size.min(self.largest_alignment()) }
    }

    fn long_double_size(self) -> u8 {
        match (self.arch, self.platform) {
            (_, Platform::Windows) | (Arch::AArch64, Platform::Apple) => 8,
            _ => Processor::of(self.arch).long_double_size,
        }
    }

    /// Where it is more than a pointer, it is passed as one, like any array.
    fn va_list(self) -> Type {
        let words = match (self.arch, self.platform) {
            (Arch::X86_64 | Arch::PowerPc, Platform::Unix | Platform::Apple) => 3,
            (Arch::AArch64, Platform::Unix) => 4,
            _ => return Type::Void.pointer(),
        };
        Type::Unknown(self.word().into()).array(words)
    }

    /// The macros that its compilers define.
    pub(crate) fn macros(self) -> &'static [&'static str] {
        match (self.is_windows(), self.word()) {
            (true, 8) => &["__STDC__", "_WIN32", "_WIN64"],
            (true, _) => &["__STDC__", "_WIN32"],
            (false, 8) => &["__STDC__", "__unix__", "__LP64__"],
            (false, _) => &["__STDC__", "__unix__"],
        }
    }

    /// The types of C and its standard headers, and those of IDA and Ghidra.
    pub(crate) fn built_in(self, name: &str) -> Option<Type> {
        let long = if self.is_windows() { 4 } else { self.word().max(4) };
        let int = if self.arch.is_small() { 2 } else { 4 };
        let sized = |digits: &str| {
            ["8", "16", "32", "64", "128"].iter().position(|it| *it == digits).map(|at| 1 << at)
        };
        if let Some(size) = name.strip_prefix("unsigned ").and_then(|rest| self.built_in(rest)) {
            return Some(Type::Unsigned(size.size(self.word(), &|_| 0) as u8));
        }
        let bare = name.trim_start_matches('_').trim_end_matches("_t");
        if let Some(size) = bare.strip_prefix("uint").or(bare.strip_prefix("u_int")).and_then(sized) {
            return Some(Type::Unsigned(size));
        }
        let alias = |ty| Type::Typedef(name.into(), Box::new(ty));
        Some(match name {
            "void" => Type::Void,
            "code" => Type::Code,
            "bool" | "_Bool" => Type::Bool,
            "char" => Type::Char(1),
            "char16_t" => Type::Char(2),
            "char32_t" => Type::Char(4),
            "wchar_t" => Type::Char(if self.is_windows() { 2 } else { 4 }),
            "signed char" | "sbyte" => Type::Signed(1),
            "short" => Type::Signed(2),
            "int" => Type::Signed(int),
            "long" => Type::Signed(long),
            "long long" | "longlong" => Type::Signed(8),
            "_Float16" => Type::Float(2),
            "double" if self.long_double_size() == 4 => Type::Float(4),
            "float" | "_Float32" => Type::Float(4),
            "double" | "_Float64" | "_Float32x" => Type::Float(8),
            "__float128" | "_Float128" => alias(Type::Aligned(16, Box::new(Type::Float(16)))),
            "long double" | "_Float64x" => Type::Float(self.long_double_size()),
            "_BYTE" | "byte" | "uchar" | "u8" | "undefined" | "undefined1" => Type::Unsigned(1),
            "_WORD" | "word" | "ushort" | "u16" | "undefined2" => Type::Unsigned(2),
            "_DWORD" | "dword" | "uint" | "u32" | "undefined4" => Type::Unsigned(4),
            "_QWORD" | "qword" | "ulonglong" | "u64" | "undefined8" => Type::Unsigned(8),
            "ulong" => Type::Unsigned(long),
            "size_t" | "uintptr_t" => alias(Type::Unsigned(self.word())),
            "ssize_t" | "intptr_t" | "ptrdiff_t" => alias(Type::Signed(self.word())),
            "va_list" | "__builtin_va_list" => self.va_list(),
            _ => Type::Signed(bare.strip_prefix("int").and_then(sized)?),
        })
    }

    /// Well-known names that the platform's tables may lack. Any real definition comes first.
    pub(crate) fn stand_in(self, name: &str) -> Option<Type> {
        Some(match name {
            "BYTE" => Type::Unsigned(1),
            "WORD" => Type::Unsigned(2),
            "DWORD" => Type::Unsigned(4),
            "QWORD" => Type::Unsigned(8),
            "BOOL" | "sig_atomic_t" => Type::Signed(4),
            "ino_t" | "nlink_t" => Type::Unsigned(self.word()),
            "blkcnt_t" | "blksize_t" => Type::Signed(self.word()),
            "DIR" => Type::Record(name.into()),
            // Ghidra writes these into its headers without defining them.
            "pointer" => Type::Void.pointer(),
            "pointer32" if self.word() == 4 => Type::Void.pointer(),
            "pointer64" if self.word() == 8 => Type::Void.pointer(),
            "pointer32" => Type::Unsigned(4),
            "pointer64" => Type::Unsigned(8),
            "wchar16" => Type::Char(2),
            "wchar32" => Type::Char(4),
            _ => return None,
        })
    }
}
