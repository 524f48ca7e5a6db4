//! Which indicators are handed to other systems: those that could be blocked without harm to anything else.

use std::net::Ipv4Addr;

use crate::report::{Classification, Confidence, Finding, Report};

/// What the system and other programs use too, in lower case.
const SHARED_KEYS: [&str; 5] =
    [r"software\microsoft\", r"software\classes\", r"software\policies\", r"system\", r"hardware\"];
/// Where a program can make a file of its own.
const WRITABLE: &str = "/tmp/ /var/tmp/ /dev/shm/ %temp% %tmp% %appdata% %localappdata% %programdata% c:\\users\\public\\ c:\\programdata\\";

/// Whether it has a place for a value, as in `job%d`. `%TEMP%` and `%20` are none.
fn is_template(value: &str) -> bool {
    let conversion = |rest: &str| {
        rest.trim_start_matches(|c: char| c.is_ascii_digit() || "lhz.".contains(c))
            .starts_with(['s', 'u', 'x', 'X', 'i'])
            || rest.trim_start_matches('l').starts_with('d')
    };
    let past_variable = value.strip_prefix('%').and_then(|it| it.split_once('%')).map_or(value, |it| it.1);
    past_variable.split('%').skip(1).any(conversion) || value.contains("XXXXXX")
}

fn is_specific(finding: &Finding) -> bool {
    let lower = finding.value.to_lowercase();
    match finding.indicator.as_deref() {
        None | Some("command" | "other") => false,
        _ if is_template(&finding.value) => false,
        Some("ip") => !lower.parse().is_ok_and(|it: Ipv4Addr| it.is_private() || it.is_link_local()),
        Some("user_agent") => !lower.starts_with("mozilla/"),
        Some("registry_key") => {
            let key = lower.strip_prefix("hk").and_then(|it| it.split_once('\\')).map_or(&*lower, |it| it.1);
            !SHARED_KEYS.iter().any(|it| key.starts_with(it))
        }
        Some("path") => WRITABLE.split(' ').any(|it| lower.starts_with(it)) && !lower.ends_with(['/', '\\']),
        Some(_) => true,
    }
}

/// Of a file that nothing speaks against, only what its code is seen to use or to hide.
pub fn of(report: &Report) -> impl DoubleEndedIterator<Item = &Finding> {
    let is_clear = report.verdict.classification == Classification::NothingFound;
    let least = if is_clear { Confidence::High } else { Confidence::Medium };
    report.findings.iter().filter(move |it| it.confidence >= least && is_specific(it))
}
