//! Whether two names say the same, or the opposite.

use heck::ToSnakeCase;

const ALIKE: &str = "size length len count number num total n|buffer buf data bytes|index idx position pos offset|current cur this\
    |get fetch read load retrieve|put write emit store save|print show display dump log|make create new alloc allocate build\
    |free destroy delete release dispose|init initialize initialise setup|find lookup search|check test verify validate is\
    |error fail fatal die|handle process|parse scan|add append insert push|remove drop pop|reset clear";
const OPPOSITES: &str = "read:write get:set get:put load:store open:close start:end begin:end first:last head:tail min:max low:high \
    in:out input:output src:dst source:target source:destination left:right next:prev next:previous push:pop add:remove \
    encode:decode encrypt:decrypt compress:decompress lock:unlock send:recv send:receive alloc:free enable:disable \
    width:height row:column x:y key:value client:server";

fn words(name: &str) -> Vec<String> {
    name.to_snake_case().split('_').filter(|it| !it.is_empty()).map(String::from).collect()
}

/// Whether one has a word whose opposite is in the other, and not that word itself.
pub fn are_opposed(a: &str, b: &str) -> bool {
    let (a, b) = (words(a), words(b));
    let has_only = |all: &[String], own: &str, other: &str| {
        all.iter().any(|it| it == own) && all.iter().all(|it| it != other)
    };
    let mut pairs =
        OPPOSITES.split_whitespace().filter_map(|it| it.split_once(':')).flat_map(|(x, y)| [(x, y), (y, x)]);
    pairs.any(|(x, y)| has_only(&a, x, y) && has_only(&b, y, x))
}

/// `short` has the first letter of `long`, and some more of them in their order.
fn abbreviates(short: &str, long: &str) -> bool {
    let mut rest = long.chars();
    short.len() >= 3
        && short.chars().next() == long.chars().next()
        && short.chars().all(|it| rest.any(|own| own == it))
}

/// Whether at least half of the shorter name's words are in the other, in some form.
pub fn are_synonyms(a: &str, b: &str) -> bool {
    let [mut few, mut many] = [words(a), words(b)];
    if few.len() > many.len() {
        std::mem::swap(&mut few, &mut many);
    }
    let is_alike = |x: &str, y: &str| {
        let is_in_group =
            |group: &str| [x, y].iter().all(|word| group.split_whitespace().any(|it| it == *word));
        x == y
            || abbreviates(x, y)
            || abbreviates(y, x)
            || x.ends_with(y) && y.len() >= 4
            || ALIKE.split('|').any(is_in_group)
    };
    let shared = few.iter().filter(|x| many.iter().any(|y| is_alike(x, y))).count();
    !are_opposed(a, b) && (2 * shared >= few.len().max(1) || abbreviates(&few.concat(), &many.concat()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn synonyms_are_told_from_disagreements() {
        for (a, b) in [
            ("ofname", "output_name"),
            ("decl_line", "def_line"),
            ("gettoken", "getToken"),
            ("cnt", "count"),
            ("xmalloc", "xmalloc_or_die"),
            ("find_user", "lookup_account"),
        ] {
            assert!(are_synonyms(a, b) && are_synonyms(b, a), "{a} {b}");
        }
        for (a, b) in [("read_block", "write_block"), ("credit", "parse_header"), ("min_size", "max_size")] {
            assert!(!are_synonyms(a, b), "{a} {b}");
        }
        assert!(are_opposed("next", "prev_node") && !are_opposed("read_write", "write_mode"));
    }
}
