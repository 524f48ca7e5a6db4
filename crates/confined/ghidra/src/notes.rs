//! Turns the core's warnings into ours.

use program::Warning;
use program::plan::Plan;

use crate::ffi;
use crate::host::Host;

/// How those begin that are about the core's own way of working, and not about the C.
const NOISE: &[&str] = &[
    "Subroutine does not return",
    "Globals starting with",
    "Restarted to delay deadcode",
    "Type propagation algorithm not settling",
    "Could not reconcile some variable overlaps",
    "Switch with 1 destination removed",
    "Variable defined which should be unmapped",
    "Unable to use type for symbol",
    "Do nothing block with infinite loop",
    "Exceeded maximum restarts",
    "Enum \"",
    // The pass `conversions` casts such a pointer to the size that is accessed.
    "Load size is inaccurate",
    "Store size is inaccurate",
];
const REMOVED: &str = "Removing unreachable block";

/// The core has found an access to a slot only after it had removed stores that nothing seemed to read.
pub fn is_about_lost_store(note: &ffi::Note) -> bool {
    note.text.contains("Heritage AFTER dead removal")
}

pub fn warning(
    host: &Host,
    plan: &Plan,
    function: &program::syntax::Function,
    note: &ffi::Note,
) -> Option<Warning> {
    let text = note.text.split_once(": ").map_or(note.text.as_str(), |(_, text)| text).trim();
    let text = with_own_addresses(host, text);
    if is_about_lost_store(note) {
        let message = "a pointer into the frame was understood late, so a store to the stack may be missing";
        return Some(Warning::at(plan.entry, message));
    }
    if let Some(place) = text.strip_prefix(REMOVED) {
        // The core gives the block's address only in its text.
        let digits = place.split_once("0x")?.1.trim_end_matches(')');
        let address = program::Address(u64::from_str_radix(digits, 16).ok()?);
        let message = format!("the code at {address} is left out, since no input seems to reach it");
        plan.effects.binary_search(&address).ok()?;
        // One instruction can have several blocks, as each of SPARC's calls does, and SuperH's arithmetic in each mode.
        let has_modes = matches!(host.memory.image.arch, program::Arch::Sh4 | program::Arch::Sh4eb);
        let mut is_shown = false;
        function.each_expression(&mut |it| {
            is_shown |= it.address == Some(address)
                && (has_modes || matches!(it.kind, program::syntax::ExpressionKind::Call(..)))
        });
        return (!is_shown).then(|| Warning::at(address, message));
    }
    let is_noise = NOISE.iter().any(|start| text.starts_with(start));
    (!is_noise).then(|| Warning::at(host.inward(note.address), text))
}

pub fn with_own_addresses(host: &Host, text: &str) -> String {
    let displaced = host.displaced_range();
    let mut parts = text.split("0x");
    let mut changed = parts.next().unwrap_or_default().to_owned();
    for part in parts {
        let (digits, rest) = part.split_at(part.find(|c: char| !c.is_ascii_hexdigit()).unwrap_or(part.len()));
        let number =
            u64::from_str_radix(digits, 16).ok().filter(|it| (displaced.first..=displaced.last).contains(it));
        changed += &number.map_or_else(|| format!("0x{part}"), |it| format!("{}{rest}", host.inward(it)));
    }
    changed
}
