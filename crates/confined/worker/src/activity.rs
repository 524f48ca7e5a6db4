//! The child's answers about what a program does: its instructions and a sweep of the emulator, taken together.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use analysis::Surveyed;
use emulator::{Subject, Wanted};
use ghidra::lifter::Lifter;
use program::activity::{Activity, Deed, Kind};
use program::{Address, Error, ErrorCode, Facts, Result};
use unpack::Dump;

use crate::protocol::Recovered;

/// How much code has all of its branches taken.
const MAX_WANTED_BYTES: u64 = 96 << 10;

/// In a small program every function. In a larger one those that promise most for their size.
fn wanted(facts: &Facts, surveyed: &Surveyed) -> Wanted {
    let size = |entry: Address| facts.function(entry).map_or(0, program::Function::size);
    let starts = Vec::from_iter(facts.main().filter(|it| surveyed.interest.contains_key(it)));
    let mut ranked =
        Vec::from_iter(surveyed.interest.iter().map(|(entry, interest)| (*entry, u64::from(*interest))));
    ranked.sort_by_key(|(entry, interest)| {
        (!starts.contains(entry), Reverse(interest * 100_000 / (size(*entry) + 400)))
    });
    let is_small = ranked.iter().map(|it| size(it.0)).sum::<u64>() <= MAX_WANTED_BYTES;
    let mut room = MAX_WANTED_BYTES;
    ranked.retain(|(entry, interest)| {
        (is_small || *interest > 0 || starts.contains(entry))
            && room.checked_sub(size(*entry)).map(|left| room = left).is_some()
    });
    // Callers go first, since they have the arguments for the rest.
    let chosen = BTreeSet::from_iter(ranked.iter().map(|it| it.0));
    let called =
        BTreeSet::from_iter(surveyed.edges.iter().filter(|it| chosen.contains(&it.0)).map(|it| it.1));
    ranked.sort_by_key(|(entry, _)| (!starts.contains(entry), called.contains(entry)));
    let own = BTreeSet::from_iter(surveyed.interest.keys().copied());
    let calling = surveyed.deeds.iter().filter(|it| it.kind == Kind::Call).map(|it| it.function);
    let helpers = &own - &calling.chain(surveyed.edges.iter().map(|it| it.0)).collect();
    Wanted { roots: ranked.into_iter().map(|it| it.0).collect(), own, helpers }
}

pub fn activity(subject: &Subject, lifter: Result<&mut Lifter>, surveyed: Surveyed) -> Activity {
    let wanted = wanted(subject.facts, &surveyed);
    let has_all_roots = wanted.roots.len() == wanted.own.len();
    let mut activity = Activity {
        deeds: surveyed.deeds,
        edges: surveyed.edges,
        function_count: wanted.own.len(),
        ..Activity::default()
    };
    match lifter.and_then(|lifter| emulator::sweep(subject, lifter, &wanted)) {
        Ok(swept) => {
            let is_whole = swept.is_whole && (has_all_roots || swept.entered >= wanted.own.len());
            activity.shortfall = (!is_whole)
                .then(|| format!("{} of its {} functions were emulated", swept.entered, wanted.own.len()));
            activity.emulated_count = swept.entered;
            merge(&mut activity.deeds, swept.deeds);
            crate::templates::restore(&mut activity.deeds);
        }
        Err(error) => activity.shortfall = Some(format!("it could not be emulated: {}", error.message)),
    }
    activity
        .deeds
        .iter_mut()
        .filter(|it| it.kind == Kind::Call)
        .for_each(|it| analysis::label_arguments(subject.memory.image, it));
    activity.deeds.sort_unstable();
    activity.deeds.dedup();
    activity
}

/// An emulated call takes the place of the same call as it was read. To the emulator whatever it does not know is
/// zero, so there a zero counts only if the instructions show it too.
fn merge(deeds: &mut Vec<Deed>, mut swept: Vec<Deed>) {
    let calls = deeds.iter().enumerate().filter(|it| it.1.kind == Kind::Call);
    let (read, mut replaced) =
        (BTreeMap::from_iter(calls.map(|(index, it)| (it.address, index))), BTreeSet::new());
    for deed in swept.iter_mut().filter(|it| it.kind == Kind::Call) {
        let Some(index) = read.get(&deed.address).filter(|it| deeds[**it].subject == deed.subject) else {
            continue;
        };
        let known = &deeds[*index];
        deed.function = known.function;
        deed.arguments.resize(deed.arguments.len().max(known.arguments.len()), Default::default());
        for (index, argument) in deed.arguments.iter_mut().enumerate() {
            let known = known.arguments.get(index).cloned().unwrap_or_default();
            argument.number = argument.number.filter(|it| *it != 0).or(known.number);
            argument.text = argument.text.take().or(known.text);
        }
        while deed.arguments.len() > known.arguments.len()
            && deed.arguments.last() == Some(&Default::default())
        {
            deed.arguments.pop();
        }
        replaced.insert(*index);
    }
    let mut index = 0..;
    deeds.retain(|_| index.next().is_some_and(|it| !replaced.contains(&it)));
    deeds.append(&mut swept);
}

pub fn rules(encoded: &[u8]) -> Result<capabilities::Rules> {
    crate::decode(encoded).ok_or_else(|| Error::new(ErrorCode::WorkerFailed, "the rules are damaged"))
}

pub fn unpack(subject: &Subject, lifter: &mut Lifter) -> Result<Recovered> {
    let found = emulator::unpack(subject, lifter)?;
    let whole = |bytes| Recovered { bytes, place: None };
    let file = found.files.into_iter().find_map(|mut bytes| {
        bytes.truncate(unpack::executable_size(&bytes)? as usize);
        Some(bytes)
    });
    match (found.code, file) {
        (Some((entry, memory)), _) if subject.memory.image.is_mapped(entry) => {
            let imports = found
                .imports
                .iter()
                .map(|(slot, library, name)| (*slot - memory.address, library.as_str(), name.as_str()));
            let dump =
                Dump { memory: &memory.bytes, entry: entry - memory.address, imports: imports.collect() };
            let rebuilt = unpack::rebuild(subject.memory.bytes, &dump);
            Ok(rebuilt.map_or_else(
                || Recovered { place: Some((memory.address, entry)), ..whole(memory.bytes.clone()) },
                whole,
            ))
        }
        (_, Some(file)) => Ok(whole(file)),
        (Some((entry, memory)), None) => {
            Ok(Recovered { place: Some((memory.address, entry)), ..whole(memory.bytes) })
        }
        (None, None) => {
            Err(Error::new(ErrorCode::NotFound, format!("emulating it unpacked nothing: {}", found.ending)))
        }
    }
}
