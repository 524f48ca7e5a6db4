//! The words of names, split so that two spellings of one name have the same.

use std::collections::BTreeSet;

use heck::ToSnakeCase;

/// A compiler adds these, and numbers, to the name of a copy or a part.
const SUFFIXES: [&str; 6] = ["isra", "constprop", "part", "lto", "llvm", "localalias"];

pub fn words(name: &str) -> Vec<String> {
    let snake = name.to_snake_case();
    let mut all = Vec::from_iter(snake.split('_').filter(|it| !it.is_empty()));
    let is_number = |word: &&str| word.parse::<u64>().is_ok();
    let is_suffix = |index: &usize| {
        SUFFIXES.contains(&all[*index])
            && all[index + 1..].iter().find(|it| **it != "priv").is_none_or(is_number)
            && (all[*index] != "part" || index + 1 < all.len())
    };
    all.truncate((1..all.len()).find(is_suffix).unwrap_or(all.len()));
    all.into_iter().filter(|it| !is_number(it)).map(Into::into).collect()
}

/// Into the fewest known words of two letters or more, other than itself.
fn split<'w>(word: &'w str, known: &BTreeSet<&str>) -> Option<Vec<&'w str>> {
    let mut best: Vec<Option<Vec<&str>>> = vec![None; word.len() + 1];
    best[0] = Some(Vec::new());
    for end in 1..=word.len() {
        let piece = |start: usize| {
            word.get(start..end).filter(|it| it.len() >= 2 && *it != word && known.contains(it))
        };
        let ways = (0..end).filter_map(|start| Some([best[start].clone()?, vec![piece(start)?]].concat()));
        best[end] = ways.min_by_key(Vec::len);
    }
    best.pop().flatten()
}

/// A word that the other name lacks is split if that gives one of the other's: `gettoken` beside `get_token`. Each further piece
/// must be a word of some name in the program.
pub fn comparable(own: &[String], other: &[String], vocabulary: &BTreeSet<&str>) -> BTreeSet<String> {
    let theirs = BTreeSet::from_iter(other.iter().map(String::as_str));
    let pieces = |word: &'_ String| {
        let parts = split(word, &theirs).or_else(|| split(word, vocabulary));
        let parts =
            parts.filter(|all| !theirs.contains(word.as_str()) && all.iter().any(|it| theirs.contains(it)));
        Vec::from_iter(parts.unwrap_or(vec![word]).into_iter().map(String::from))
    };
    own.iter().flat_map(pieces).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spellings_of_one_name_have_the_same_words() {
        let shared = |a: &str, b: &str| {
            let (a, b, vocabulary) = (words(a), words(b), BTreeSet::from(["file", "error", "report", "str"]));
            Vec::from_iter(
                comparable(&a, &b, &vocabulary).intersection(&comparable(&b, &a, &vocabulary)).cloned(),
            )
            .join(" ")
        };
        assert_eq!(shared("gettoken.part.0", "get_token"), "get token");
        assert_eq!(shared("fileerror", "report_error"), "error");
        assert_eq!(shared("string", "str_dup"), "");
        assert_eq!(words("read_part_name.lto_priv.0"), ["read", "part", "name"]);
        assert_eq!(words("last_part"), ["last", "part"]);
    }
}
