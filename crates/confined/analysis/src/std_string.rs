//! The three libraries' `std::string`, and the prototypes of the methods that two of them export. Inference takes the type on from their calls.
//!
//! A mangled name has the parameters, but says neither whether there is a `this` nor what the result is.

use program::{Arch, Definition, Field, Image, Parameter, Platform, Prototype, Type};

pub const GNUS: &str = "std::string";
const LLVMS: &str = "std::__1::string";
pub const MICROSOFTS: &str = "std::basic_string";
/// Each with its mangled name, and the numbers by which its methods' names refer to it and to its allocator.
const CLASSES: [(&str, &str, [char; 2]); 3] = [
    (GNUS, "St7__cxx1112basic_stringIcSt11char_traitsIcESaIcEE", ['4', '3']),
    (LLVMS, "St3__112basic_stringIcNS_11char_traitsIcEENS_9allocatorIcEEE", ['5', '4']),
    (LLVMS, "St6__ndk112basic_stringIcNS_11char_traitsIcEENS_9allocatorIcEEE", ['5', '4']),
];

/// The methods that have a `this` and return no object, by what they return.
const NOTHING: &str = "9_M_assign 10_M_dispose 9_M_mutate 8_M_erase 12_M_construct 7reserve 6resize 4swap 9push_back 5clear \
    15_M_replace_cold 13shrink_to_fit 6__init 9__grow_by 21__grow_by_and_replace 25__init_copy_ctor_external";
const ITSELF: &str = "9_M_append 10_M_replace 14_M_replace_aux 6append 6assign 6insert 7replace 5erase aS pL 17__assign_external";
const POSITION: &str =
    "4find 5rfind 13find_first_of 12find_last_of 17find_first_not_of 16find_last_not_of 4copy 4size 6length";
const TEXT: &str = "9_M_create 5c_str 4data";

pub fn prototype(image: &Image, symbol: &str) -> Option<Prototype> {
    let nested = symbol.strip_prefix("_ZN")?.trim_start_matches('K');
    let (name, rest, [own, allocator]) =
        CLASSES.iter().find_map(|it| Some((it.0, nested.strip_prefix(it.1)?, it.2)))?;
    let (method, mut mangled) = rest.split_once('E')?;
    let size = Type::Typedef("size_t".into(), Type::Unsigned(image.arch.pointer_size()).into());
    let (string, text) = (Type::Record(name.into()).pointer(), Type::Char(1).pointer());
    let results = [
        (NOTHING, &Type::Void),
        (ITSELF, &string),
        (POSITION, &size),
        (TEXT, &text),
        ("7compare", &Type::Signed(4)),
    ];
    // ARM's and Apple's constructors and destructors return `this`.
    let returns_this = image.arch.is_arm() || is_apple_silicon(image);
    let special = (!returns_this).then_some(("C1 C2 D1 D2", &Type::Void));
    let result = results
        .into_iter()
        .chain(special)
        .find(|it| it.0.split_whitespace().any(|name| name == method))?
        .1
        .clone();
    let (references, allocator) = (format!("RKS{own}_ RS{own}_ OS{own}_"), format!("RKS{allocator}_"));
    let kinds = [
        ("PKc Pc", text.clone()),
        (&references[..], string.clone()),
        (&allocator, Type::Void.pointer()),
        ("Rm Rj Ry", size.clone().pointer()),
        ("m j y", size.clone()),
        ("c", Type::Char(1)),
    ];
    let mut parameters = vec![Parameter::new("this", string.clone())];
    while !matches!(mangled, "" | "v") {
        let after = |it: &(&str, Type)| {
            Some((it.0.split(' ').find_map(|code| mangled.strip_prefix(code))?, it.1.clone()))
        };
        let (rest, ty) = kinds.iter().find_map(after).filter(|_| parameters.len() < 10)?;
        parameters.push(Parameter::new("", ty));
        mangled = rest;
    }
    Some(Prototype::Declared { result, parameters, variadic: false, format: None })
}

fn is_apple_silicon(image: &Image) -> bool {
    image.platform == Platform::Apple && image.arch == Arch::AArch64
}

/// Our name for a class, from its whole name without spaces.
pub fn name_of(image: &Image, class: &str) -> Option<&'static str> {
    let (library, arguments) = class.strip_prefix("std::")?.split_once("basic_string<char,")?;
    arguments.ends_with("allocator<char>>").then_some(())?;
    match library {
        "__cxx11::" => Some(GNUS),
        "__1::" | "__ndk1::" => Some(LLVMS),
        "" if image.platform == Platform::Windows => Some(MICROSOFTS),
        _ => None,
    }
}

/// GNU's has a short text in `local`, and for a longer one the capacity in the first word of that. Microsoft's has a short one in
/// place of `data` and `rest`. LLVM's has a short one and its length in place of all members, as a bit of `capacity` says.
pub fn definition(image: &Image, name: &str) -> Option<Definition> {
    let word = image.arch.pointer_size();
    let (data, size, capacity) = (
        ("data", Type::Char(1).pointer()),
        ("size", Type::Unsigned(word)),
        ("capacity", Type::Unsigned(word)),
    );
    let members = match name {
        GNUS => vec![data, size, ("local", Type::Char(1).array(16))],
        LLVMS if is_apple_silicon(image) => vec![data, size, capacity],
        LLVMS => vec![capacity, size, data],
        MICROSOFTS => vec![data, ("rest", Type::Char(1).array(16 - u32::from(word))), size, capacity],
        _ => return None,
    };
    let mut end = 0;
    let field = |(name, ty): (&str, Type)| {
        let next = end + ty.size(word, &|_| 0) as u32;
        Field { name: name.into(), offset: std::mem::replace(&mut end, next), ty, bits: None }
    };
    let fields = members.into_iter().map(field).collect();
    Some(Definition::Record { size: end, alignment: Some(word.into()), is_union: false, fields })
}
