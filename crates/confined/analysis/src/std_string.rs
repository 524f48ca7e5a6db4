//! libstdc++'s `std::string`, and the prototypes of its methods. Inference takes the type on from their calls.
//!
//! A mangled name has the parameters, but says neither whether there is a `this` nor what the result is.

use program::{Definition, Field, Image, Parameter, Prototype, Type};

const NAME: &str = "std::string";
const CLASS: &str = "St7__cxx1112basic_stringIcSt11char_traitsIcESaIcEE";

/// The methods that have a `this` and return no object, by what they return.
const NOTHING: &str = "9_M_assign 10_M_dispose 9_M_mutate 8_M_erase 12_M_construct 7reserve 6resize 4swap 9push_back 5clear \
    15_M_replace_cold 13shrink_to_fit";
const ITSELF: &str = "9_M_append 10_M_replace 14_M_replace_aux 6append 6assign 6insert 7replace 5erase aS pL";
const POSITION: &str =
    "4find 5rfind 13find_first_of 12find_last_of 17find_first_not_of 16find_last_not_of 4copy 4size 6length";
const TEXT: &str = "9_M_create 5c_str 4data";

pub fn prototype(image: &Image, symbol: &str) -> Option<Prototype> {
    let rest = symbol.strip_prefix("_ZN")?.trim_start_matches('K').strip_prefix(CLASS)?;
    let (method, mut mangled) = rest.split_once('E')?;
    let size = Type::Typedef("size_t".into(), Type::Unsigned(image.arch.pointer_size()).into());
    let (string, text) = (Type::Record(NAME.into()).pointer(), Type::Char(1).pointer());
    let results = [
        (NOTHING, &Type::Void),
        (ITSELF, &string),
        (POSITION, &size),
        (TEXT, &text),
        ("7compare", &Type::Signed(4)),
    ];
    // ARM's constructors and destructors return `this`.
    let special = (image.arch != program::Arch::Arm).then_some(("C1 C2 D1 D2", &Type::Void));
    let result = results
        .into_iter()
        .chain(special)
        .find(|it| it.0.split_whitespace().any(|name| name == method))?
        .1
        .clone();
    let kinds = [
        ("PKc Pc", text.clone()),
        ("RKS4_ RS4_ OS4_", string.clone()),
        ("RKS3_", Type::Void.pointer()),
        ("Rm Rj Ry", size.clone().pointer()),
        ("m j y", size.clone()),
        ("c", Type::Char(1)),
    ];
    let mut parameters = vec![Parameter::new("this", string.clone())];
    while !matches!(mangled, "" | "v") {
        let after = |it: &(&str, Type)| {
            Some((it.0.split(' ').find_map(|code| mangled.strip_prefix(code))?, it.1.clone()))
        };
        let (rest, ty) = kinds.iter().find_map(after).filter(|_| parameters.len() < 8)?;
        parameters.push(Parameter::new("", ty));
        mangled = rest;
    }
    Some(Prototype::Declared { result, parameters, variadic: false, format: None })
}

/// A short text is in `local`. For a longer one, the first word of that is the capacity.
pub fn definition(image: &Image, name: &str) -> Option<Definition> {
    (name == NAME).then_some(())?;
    let word = image.arch.pointer_size();
    let members = [
        ("data", Type::Char(1).pointer()),
        ("size", Type::Unsigned(word)),
        ("local", Type::Char(1).array(16)),
    ];
    let field = |(index, (name, ty)): (u32, (&str, Type))| Field {
        name: name.into(),
        offset: index * u32::from(word),
        ty,
        bits: None,
    };
    let fields = (0..).zip(members).map(field).collect();
    Some(Definition::Record {
        size: 2 * u32::from(word) + 16,
        alignment: Some(word.into()),
        is_union: false,
        fields,
    })
}
