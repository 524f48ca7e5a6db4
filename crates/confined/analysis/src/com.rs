//! COM's interfaces, as structures whose tables have their methods' names and prototypes, and the GUIDs that stand for them.

use program::{Address, Arch, Definition, Field, FunctionType, Image, Memory, Platform, Span, Type};

use crate::prototypes::{com_line, parse_type};

const TABLE_SUFFIX: &str = "Vtbl";

/// Such as `IID_IUnknown` or `CLSID_ShellLink`.
pub fn guid_at(memory: Memory, address: Address) -> Option<&'static str> {
    (memory.image.platform == Platform::Windows && address.0.is_multiple_of(4)).then_some(())?;
    let bytes = memory.rest(address).first_chunk()?;
    com_line(memory.image, &format!("{:032x}", u128::from_be_bytes(*bytes)))
}

/// The same, of one that is written out, with or without braces.
pub fn guid_spelled(image: &Image, text: &str) -> Option<&'static str> {
    let digits = Some(text.trim_matches(['{', '}']))
        .filter(|it| it.len() == 36 && image.platform == Platform::Windows)?;
    let mut bytes = u128::from_str_radix(&digits.replace('-', ""), 16).ok()?.to_be_bytes();
    [0..4, 4..6, 6..8].into_iter().for_each(|field| bytes[field].reverse());
    com_line(image, &format!("{:032x}", u128::from_be_bytes(bytes)))
}

/// Its bytes and its type, if a known one starts there.
pub fn guid(memory: Memory, address: Address) -> Option<(Span, Type)> {
    guid_at(memory, address).map(|_| (Span::new(address, 16), Type::Record("IID".into())))
}

/// For those of the addresses that have a known GUID.
pub fn names(memory: Memory, taken: &[Address]) -> Vec<(Address, String)> {
    taken.iter().filter_map(|it| Some((*it, guid_at(memory, *it)?.into()))).collect()
}

/// The interface whose GUID is there.
pub fn interface_at(memory: Memory, address: Address) -> Option<Type> {
    let name = guid_at(memory, address)?.strip_prefix("IID_")?;
    com_line(memory.image, name).map(|_| Type::Record(name.into()))
}

pub fn is_interface(image: &Image, ty: &Type) -> bool {
    matches!(ty, Type::Record(name) if com_line(image, name).is_some())
}

/// In the order of their slots.
fn methods(image: &Image, interface: &str) -> Option<Vec<&'static str>> {
    let mut fields = com_line(image, interface)?.split('\t');
    let inherited = fields.next().filter(|it| !it.is_empty()).and_then(|base| methods(image, base));
    Some(inherited.into_iter().flatten().chain(fields).collect())
}

/// `None` for one that takes a large structure by value.
fn method_type(image: &Image, interface: &str, method: &str) -> Option<FunctionType> {
    let (result, parameters) = method.split_once(':')?.1.split_once(':')?;
    let parameters = parameters.split_terminator(',').map(|it| parse_type(image, it));
    Some(FunctionType {
        result: parse_type(image, result)?,
        parameters: [Some(Type::Record(interface.into()).pointer())]
            .into_iter()
            .chain(parameters)
            .collect::<Option<_>>()?,
        variadic: false,
        convention: (image.arch == Arch::X86).then(|| "__stdcall".into()),
    })
}

/// The interface that the method at this offset of a table gives back through one of its parameters.
pub fn output(image: &Image, interface: &Type, offset: i32, position: usize) -> Option<Type> {
    let Type::Record(name) = interface else { return None };
    let slot = usize::try_from(offset).ok()? / usize::from(image.arch.pointer_size());
    let method = method_type(image, name, methods(image, name)?.get(slot)?)?;
    Some(method.parameters.get(position)?.pointee()?.pointee()?.plain().clone())
        .filter(|it| is_interface(image, it))
}

/// That of an interface, or of its table.
pub fn definition(image: &Image, name: &str) -> Option<Definition> {
    let members = match name.strip_suffix(TABLE_SUFFIX).and_then(|it| Some((it, methods(image, it)?))) {
        Some((interface, all)) => {
            let ty = |method: &str| {
                method_type(image, interface, method).map_or(Type::Code, |it| Type::Function(it.into()))
            };
            Vec::from_iter(all.into_iter().map(|it| (it.split(':').next().unwrap_or(it), ty(it))))
        }
        None => {
            com_line(image, name).map(|_| vec![("lpVtbl", Type::Record(format!("{name}{TABLE_SUFFIX}")))])?
        }
    };
    let word = u32::from(image.arch.pointer_size());
    let field = |(index, (name, to)): (u32, (&str, Type))| Field {
        name: name.into(),
        offset: index * word,
        ty: to.pointer(),
        bits: None,
    };
    let fields = Vec::from_iter((0..).zip(members).map(field));
    Some(Definition::Record { size: word * fields.len() as u32, alignment: None, is_union: false, fields })
}
