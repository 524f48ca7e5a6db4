//! The prototypes, structures and constants of system libraries. `scripts/prototypes.py` generates the tables and describes
//! their format.

use std::cmp::Ordering;

use program::plan::{Format, FormatStyle};
use program::{Arch, Constant, Definition, Field, Image, Parameter, Platform, Prototype, Type};

const UNIX: &str = include_str!("../data/unix.tsv");
const WINDOWS: &str = include_str!("../data/windows.tsv");

/// What the keys of all lines but those of functions start with.
const SIGNS: [char; 4] = ['=', '#', '%', '@'];

/// How the names of C++ and interpreter functions that never return begin.
const NEVER_RETURN: &[&str] = &[
    "_ZSt9terminatev",
    "_ZSt17rethrow_exception",
    "_ZSt21__glibcxx_assert_fail",
    "?_Xlength_error@",
    "?_Xout_of_range@",
    "?_Xbad_alloc@",
    "?_Xbad_function_call@",
    "?_Xinvalid_argument@",
    "?terminate@@",
    "__libc_start_main",
    "__uClibc_main",
    "__libc_init",
    "Py_FatalError",
    "_Py_FatalError",
];

/// What follows `key` on its line.
fn lookup(table: &'static str, key: &str) -> Option<&'static str> {
    let mut rest = table;
    while !rest.is_empty() {
        // Some lines are long, and this is asked for each function that has a name.
        let (before, after) = rest.as_bytes().split_at(rest.len() / 2);
        let start = memchr::memrchr(b'\n', before).map_or(0, |newline| newline + 1);
        let end = before.len() + memchr::memchr(b'\n', after)?;
        let ((name, fields), later) = (rest[start..end].split_once('\t')?, &rest[end + 1..]);
        match key.cmp(name) {
            Ordering::Equal => return Some(fields),
            Ordering::Less => rest = &rest[..start],
            Ordering::Greater => rest = later,
        }
    }
    None
}

fn table(image: &Image) -> &'static str {
    match image.platform {
        Platform::Unix | Platform::Apple => UNIX,
        Platform::Windows => WINDOWS,
    }
}

/// The line of a COM interface, or of a GUID.
pub fn com_line(image: &Image, key: &str) -> Option<&'static str> {
    lookup(table(image), &format!("@{key}"))
}

fn function(image: &Image, name: &str) -> Option<&'static str> {
    // Newer glibc renames the functions that C23 changed.
    let name = name.strip_prefix("__isoc23_").unwrap_or(name);
    // No header of the C library has the kernel's.
    let kernel = matches!(name, "printk" | "_printk").then_some("variadic,print=0\ti4\tchar* format");
    // The C++ library calls those that take a locale by glibc's inner names.
    let outer = name.strip_prefix("__").filter(|it| it.ends_with("_l") || it.ends_with("locale"));
    let listed = |name| lookup(table(image), name);
    kernel.or_else(|| listed(name)).or_else(|| outer.and_then(listed)).filter(|_| !name.starts_with(SIGNS))
}

/// The name of every function that has a prototype here, on any platform.
pub fn system_functions() -> impl Iterator<Item = &'static str> {
    WINDOWS
        .lines()
        .chain(UNIX.lines())
        .filter_map(|line| line.split('\t').next())
        .filter(|name| !name.starts_with(SIGNS))
}

fn flags(fields: &str) -> impl Iterator<Item = &str> {
    fields.split('\t').take(1).flat_map(|flags| flags.split(','))
}

pub fn returns(image: &Image, name: &str) -> bool {
    let throws = name.starts_with("_ZSt") && name.contains("__throw_");
    let is_declared_so =
        function(image, name).is_some_and(|fields| flags(fields).any(|flag| flag == "noreturn"));
    !(throws || is_declared_so || NEVER_RETURN.iter().any(|start| name.starts_with(start)))
}

/// Whether a function that we have a declaration of takes its own arguments off the stack.
pub fn pops_arguments(image: &Image, name: &str) -> Option<bool> {
    function(image, name).map(|fields| flags(fields).any(|flag| flag == "stdcall"))
}

pub fn by_name(image: &Image, name: &str) -> Prototype {
    let listed = with_result_address(image, name)
        .or_else(|| function(image, name))
        .and_then(|fields| parse(image, fields));
    listed
        .or_else(|| on_long_doubles(image, name))
        .or_else(|| crate::std_string::prototype(image, name))
        .unwrap_or(Prototype::Unknown)
}

/// The few that return a structure. On most 32-bit systems, they are given the address for it.
pub fn with_result_address(image: &Image, name: &str) -> Option<&'static str> {
    let is_in_memory =
        image.platform == Platform::Unix && image.arch.pointer_size() == 4 && image.arch != Arch::RiscV32;
    match name {
        _ if !is_in_memory => None,
        "div" | "ldiv" => Some("\ti4*\ti4* result,i4 numer,i4 denom"),
        "lldiv" | "imaxdiv" => Some("\ti8*\ti8* result,i8 numer,i8 denom"),
        "mallinfo" | "mallinfo2" => Some("\ti4*\ti4* result"),
        _ => None,
    }
}

/// The tables are for every processor, and so leave these out. Each is named after its twin for doubles.
fn on_long_doubles(image: &Image, name: &str) -> Option<Prototype> {
    let has_x87 = matches!(image.arch, Arch::X86 | Arch::X86_64) && image.platform != Platform::Windows;
    let twin = match name.split_once("told") {
        Some((start, end)) => format!("{start}tod{end}"),
        None => name.strip_suffix('l')?.to_owned(),
    };
    let fields = function(image, &twin).filter(|it| has_x87 && it.contains("f8"))?;
    parse(image, &fields.replace("f8", "fa"))
}

/// The prototype that the platform dictates for a function of the program's own, such as `main`.
pub fn of_entry_point(image: &Image, name: &str) -> Option<Prototype> {
    let fields = match (name, image.platform) {
        ("main", _) => "\ti4\ti4 argc,char** argv,char** envp",
        ("wmain", Platform::Windows) => "\ti4\ti4 argc,wchar** argv,wchar** envp",
        ("WinMain", Platform::Windows) => {
            "stdcall\ti4\tvoid* instance,void* previous,char* command_line,i4 show"
        }
        (_, Platform::Windows) if name.starts_with("tls_callback_") => {
            "stdcall\tvoid\tvoid* module,u4 reason,void* reserved"
        }
        _ => return None,
    };
    parse(image, fields)
}

fn parse(image: &Image, fields: &str) -> Option<Prototype> {
    let mut columns = fields.split('\t').skip(1);
    let result = parse_type(image, columns.next()?)?;
    let parameter = |text: &str| {
        let mut words = text.split(' ');
        let (ty, name) = (parse_type(image, words.next()?)?, words.next().unwrap_or_default());
        let constants = words.next().and_then(|group| constants(image, group)).unwrap_or_default();
        Some(Parameter { constants, ..Parameter::new(name, ty) })
    };
    let parameters = columns.flat_map(|list| list.split(',')).map(parameter).collect::<Option<_>>()?;
    let format = flags(fields).find_map(|flag| {
        let (style, parameter) = flag.split_once('=')?;
        let style = match style {
            "print" => FormatStyle::Print,
            "scan" => FormatStyle::Scan,
            _ => FormatStyle::Translate,
        };
        Some(Format { style, parameter: parameter.parse().ok()? })
    });
    Some(Prototype::Declared {
        result,
        parameters,
        variadic: flags(fields).any(|flag| flag == "variadic"),
        format,
    })
}

/// The field of a structure's or a group's line that is for this program's target.
fn variant(image: &Image, key: &str) -> Option<&'static str> {
    let is_64_bit = image.arch.pointer_size() == 8;
    let has = |library: &str| image.libraries.iter().any(|name| name == library);
    let target = match (image.platform, image.arch.without_modes()) {
        (Platform::Windows, _) if is_64_bit => "64",
        (Platform::Windows, _) => "32",
        (Platform::Apple, _) if is_64_bit => "apple",
        // FreeBSD has numbers of its own, and other C libraries have their own 32-bit structures.
        _ if has("libc.so.7") || (key.starts_with('#') && !is_64_bit && !has("libc.so.6")) => return None,
        (_, Arch::Mipsel | Arch::MipsR6 | Arch::MipsR6el) => "mips",
        (_, Arch::ArmEb | Arch::ArmBe8) => "arm",
        (_, Arch::Mips64 | Arch::Mips64el) if key.starts_with('%') && key != "%syscall" => "mips",
        (_, Arch::PowerPc64 | Arch::PowerPc64le) if key.starts_with('%') => "powerpc",
        (_, arch) => arch.name(),
    };
    let mut variants = lookup(table(image), key)?.split('\t').filter_map(|variant| variant.split_once(':'));
    variants.find(|(targets, _)| targets.split('+').any(|it| it == target)).map(|(_, rest)| rest)
}

fn constants(image: &Image, group: &str) -> Option<Vec<Constant>> {
    let constant = |text: &str| {
        let (name, value) = text.split_once('=')?;
        let (value, mask) = value.split_once('/').unwrap_or((value, value));
        let [value, mask] = [value, mask].map(|digits| u64::from_str_radix(digits, 16).ok());
        Some(Constant { name: name.into(), mask: mask?, value: value? })
    };
    variant(image, group)?.split(',').map(constant).collect()
}

/// The values of `errno`.
pub fn errors(image: &Image) -> Vec<Constant> {
    constants(image, "%errno").unwrap_or_default()
}

/// What the kernel calls the system call of this number.
pub fn system_call(image: &Image, number: u64) -> Option<&'static str> {
    let wanted = format!("={number:x}/");
    variant(image, "%syscall")?.split(',').find_map(|it| it.split_once(&wanted)?.0.strip_prefix("SYS_"))
}

/// Its name and, as far as the C library's function of that name shows them, its parameters.
pub fn of_system_call(image: &Image, number: u64) -> Option<(&'static str, Vec<Parameter>)> {
    let name = system_call(image, number)?;
    let fits = |it: &Parameter| {
        (1..=image.arch.pointer_size().into()).contains(&it.ty.size(image.arch.pointer_size(), &|_| 0))
    };
    match by_name(image, name) {
        // The library's `clone` takes other arguments than the kernel's.
        Prototype::Declared { parameters, .. } if name != "clone" => {
            Some((name, parameters.into_iter().take_while(fits).collect()))
        }
        _ => Some((name, Vec::new())),
    }
}

pub fn definition(image: &Image, name: &str) -> Option<Definition> {
    let (size, fields) = variant(image, &format!("#{name}"))?.split_once(':')?;
    let field = |text: &str| {
        let mut words = text.split(' ');
        let (ty, name) = (parse_type(image, words.next()?)?, words.next()?.into());
        Some(Field { name, offset: words.next()?.parse().ok()?, ty, bits: None })
    };
    Some(Definition::Record {
        size: size.trim_start_matches('u').parse().ok()?,
        alignment: None,
        is_union: size.starts_with('u'),
        fields: fields.split(',').filter_map(field).collect(),
    })
}

pub fn typedef(image: &Image, name: &str) -> Option<Type> {
    lookup(table(image), &format!("={name}")).and_then(|_| parse_type(image, name))
}

pub fn parse_type(image: &Image, text: &str) -> Option<Type> {
    if let Some((inner, count)) = text.strip_suffix(']').and_then(|text| text.rsplit_once('[')) {
        return Some(Type::Array(Box::new(parse_type(image, inner)?), count.parse().ok()?));
    }
    if let Some(inner) = text.strip_suffix('*') {
        return parse_type(image, inner).map(Type::pointer);
    }
    let size = |digit: u8| if digit == b'P' { image.arch.pointer_size() } else { digit - b'0' };
    Some(match text.as_bytes() {
        b"void" => Type::Void,
        b"bool" => Type::Bool,
        b"char" => Type::Char(1),
        b"wchar" => Type::Char(if image.platform == Platform::Windows { 2 } else { 4 }),
        b"code" => Type::Code,
        [b'i', digit @ (b'1'..=b'8' | b'P')] => Type::Signed(size(*digit)),
        [b'u', digit @ (b'1'..=b'8' | b'P')] => Type::Unsigned(size(*digit)),
        [b'f', digit @ (b'4' | b'8')] => Type::Float(size(*digit)),
        [b'f', b'a'] => Type::Float(10),
        [b'#', ..] => Type::Record(text[1..].to_owned()),
        _ => Type::Typedef(
            text.to_owned(),
            Box::new(parse_type(image, lookup(table(image), &format!("={text}"))?)?),
        ),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_line_is_found_and_parses() {
        for platform in [Platform::Unix, Platform::Windows] {
            let image = Image::new(program::Format::Elf, Arch::X86_64, platform);
            let names = table(&image).lines().filter_map(|line| line.split('\t').next());
            let functions: Vec<_> = names.filter(|name| !name.starts_with(SIGNS)).collect();
            assert!(functions.len() > 1000);
            for name in functions {
                assert_ne!(by_name(&image, name), Prototype::Unknown, "{name}");
            }
            let keys = table(&image).lines().filter_map(|line| line.split('\t').next());
            for key in keys.filter(|key| key.starts_with(['#', '%']) && variant(&image, key).is_some()) {
                assert!(definition(&image, &key[1..]).is_some() || constants(&image, key).is_some(), "{key}");
            }
            assert_eq!(by_name(&image, "no_such_function"), Prototype::Unknown);
            assert!(!returns(&image, "exit") && returns(&image, "puts"));
        }
    }
}
