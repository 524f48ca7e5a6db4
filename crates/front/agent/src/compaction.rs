//! Turning a conversation into text of a given size.
//!
//! A conversation that outgrows its model starts again from a summary. Trimming old messages in place
//! would be cheaper once, but it spoils the provider's cache on every later turn, and thinking blocks are
//! signed together with what came before them.

use std::borrow::Cow;

use crate::Step;

pub const SUMMARISE: &str = include_str!("summarise.md");

/// The text, without its middle if it has more than `bytes`.
pub fn clip(text: &str, bytes: usize) -> Cow<'_, str> {
    if text.len() <= bytes {
        return text.into();
    }
    let (head, tail) =
        (text.floor_char_boundary(bytes * 3 / 4), text.ceil_char_boundary(text.len() - bytes / 4));
    format!("{} [... {} bytes left out ...] {}", &text[..head], tail - head, &text[tail..]).into()
}

/// What happened, in about `bytes` at most. The longest parts are clipped first.
pub fn digest(steps: &[Step], bytes: usize) -> String {
    let part = |step: &Step| match step {
        Step::Told { text } | Step::Compacted { text, .. } => Some(format!("## Told\n{text}")),
        Step::Replied(reply) if !reply.text.trim().is_empty() => Some(format!("## Said\n{}", reply.text)),
        Step::Called { call, outcome } => {
            Some(format!("## Called {} {}\n{}", call.name, call.arguments, outcome.text))
        }
        Step::Ended(ending) => ending.failure().map(|why| format!("## Failed\n{why}")),
        _ => None,
    };
    let parts = Vec::from_iter(steps.iter().filter_map(part));
    let mut each = bytes;
    while each > 200 && parts.iter().map(|it| it.len().min(each) + 36).sum::<usize>() > bytes {
        each = each * 9 / 10;
    }
    clip(&Vec::from_iter(parts.iter().map(|it| clip(it, each))).join("\n\n"), bytes).into_owned()
}

/// What the owner asked first and, if that is something else, last.
pub fn requests(steps: &[Step], bytes: usize) -> String {
    let mut told =
        steps.iter().filter_map(|step| if let Step::Told { text } = step { Some(text) } else { None });
    match (told.next(), told.next_back()) {
        (Some(first), Some(last)) => {
            format!("{}\n\nYou were later told:\n{}", clip(first, bytes / 2), clip(last, bytes / 2))
        }
        (first, _) => clip(first.map_or("", String::as_str), bytes).into_owned(),
    }
}
