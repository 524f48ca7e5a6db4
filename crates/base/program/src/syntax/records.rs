//! The structures that the decompiler makes up. Each one's name says all about it, so it needs no definition.

use crate::Type;

const MAX_RESULTS: usize = 32;
const MAX_WORDS: usize = 256;

/// The name of the structure that holds a function's several results. The members are `r0`, `r1` and so on.
pub fn results_name(members: &[Type]) -> String {
    let letter = |ty: &Type| match ty {
        Type::Float(4) => 'f',
        Type::Float(_) => 'd',
        _ => 'i',
    };
    let letters = String::from_iter(members.iter().map(letter));
    if letters.contains(['f', 'd']) {
        format!("results_{letters}")
    } else {
        format!("results{}", members.len())
    }
}

/// That of a structure of so many words that is passed by value. The members are `w0`, `w1` and so on.
pub fn words_type(count: usize, word: u8) -> Type {
    // x86-64 would pass a smaller one in registers.
    Type::Record(format!("words{}", if word == 8 { count.max(3) } else { count }))
}

/// The reverse of [`words_type`].
pub fn word_count(ty: &Type) -> Option<usize> {
    let Type::Record(name) = ty else { return None };
    name.strip_prefix("words")?.parse().ok().filter(|count| (1..=MAX_WORDS).contains(count))
}

/// The names and types of the members, if the structure is one of these.
pub fn own_members(name: &str, word: u8) -> Option<Vec<(String, Type)>> {
    let integer = Type::Unknown(word.into());
    let member = |letter| match letter {
        'f' => Some(Type::Float(4)),
        'd' => Some(Type::Float(8)),
        'i' => Some(integer.clone()),
        _ => None,
    };
    let types = if let Some(letters) = name.strip_prefix("results_") {
        letters.chars().map(member).collect::<Option<Vec<_>>>().filter(|all| (2..=4).contains(&all.len()))?
    } else if let Some(count) = name.strip_prefix("results") {
        vec![integer; count.parse().ok().filter(|count| (2..=MAX_RESULTS).contains(count))?]
    } else {
        vec![integer; name.starts_with("words").then(|| word_count(&Type::Record(name.into())))??]
    };
    Some(types.into_iter().enumerate().map(|(index, ty)| (format!("{}{index}", &name[..1]), ty)).collect())
}
