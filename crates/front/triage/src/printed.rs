//! Text that a program only prints. It proves nothing: advice and a manual name the same things as an attack.

use std::collections::HashSet;

use program::Address;
use program::activity::{Activity, Deed, Kind, Printing, prints};

/// By the function that prints it.
pub struct Printed<'a>(HashSet<(Address, &'a str)>);

fn opens_file(deed: &Deed) -> bool {
    let name = deed.subject.trim_start_matches(['_', 'w']);
    deed.kind == Kind::Call
        && ["fopen", "fdopen", "freopen", "popen", "os.OpenFile", "os.Create"]
            .iter()
            .any(|it| name.starts_with(it))
}

impl<'a> Printed<'a> {
    pub fn of(activity: &'a Activity) -> Self {
        let (mut printed, mut used) = (HashSet::new(), HashSet::new());
        for deeds in activity.deeds.chunk_by(|a, b| a.function == b.function) {
            let has_file = deeds.iter().any(opens_file);
            for call in deeds.iter().filter(|it| it.kind == Kind::Call) {
                let is_printed = match prints(&call.subject) {
                    Some(Printing::ToStream) => {
                        !has_file && call.arguments.iter().all(|it| it.source.is_none())
                    }
                    other => other.is_some(),
                };
                (if is_printed { &mut printed } else { &mut used })
                    .extend(call.strings().map(|it| (call.function, it)));
            }
        }
        Self(&printed - &used)
    }

    /// What it has hidden is not excused.
    pub fn has(&self, deed: &Deed, text: &str) -> bool {
        let all: &HashSet<(Address, &str)> = &self.0;
        !matches!(deed.kind, Kind::StackString | Kind::DecodedString) && all.contains(&(deed.function, text))
    }
}
