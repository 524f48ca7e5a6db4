//! Writes addresses so that no program makes a link of them.

use std::collections::HashSet;
use std::sync::LazyLock;

use regex::{Captures, Regex};

use crate::report::{FindingKind, Report};

static NAME: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(
        r"(?-u)(?:([hH][tT][tT][pP][sS]?://)([A-Za-z0-9.-]*)|(://|@)?([A-Za-z0-9-]+(?:\.[A-Za-z0-9-]+)+))",
    )
    .expect("the pattern is valid")
});

pub struct Defanger<'r>(HashSet<&'r str>);

impl<'r> Defanger<'r> {
    pub fn new(report: &'r Report) -> Self {
        Self(report.of_kind(FindingKind::NetworkIoc).map(|it| it.value.as_str()).collect())
    }

    /// Changes the hosts of URLs, every IP address, and every name that is an indicator or looks much like one.
    pub fn apply(&self, text: &str) -> String {
        let defang = |found: &Captures| {
            let [before, name] =
                [1, 2].map(|group| found.get(group).or(found.get(group + 2)).map_or("", |it| it.as_str()));
            let is_host = !before.is_empty()
                || self.0.contains(name)
                || name.starts_with("www.")
                || [".com", ".net", ".org"].iter().any(|it| name.ends_with(it))
                || name.parse::<std::net::Ipv4Addr>().is_ok();
            let scheme = if before.len() > 3 { format!("hxx{}", &before[3..]) } else { before.into() };
            scheme + &if is_host { name.replace('.', "[.]") } else { name.into() }
        };
        NAME.replace_all(text, defang).into_owned()
    }
}
