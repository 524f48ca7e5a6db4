//! Checks every finding against the calls that were really made. What does not hold is dropped, and only counted.

use std::collections::BTreeSet;

use tools::Ledger;

use crate::pipeline::Inquiry;
use crate::report::{Finding, FindingKind};

/// Why the finding cannot stand.
pub fn flaw(ledger: &Ledger, finding: &Finding) -> Option<String> {
    for evidence in &finding.evidence {
        match ledger.find(&evidence.call).filter(|(call, _)| call.artifact == finding.artifact) {
            None => {
                return Some(format!(
                    "no result about this file has the id `{}`",
                    agent::clip(&evidence.call, 40)
                ));
            }
            Some((_, result)) if !tools::quotes(&result, &evidence.quote) => {
                return Some(format!("{} does not contain the quote", evidence.call));
            }
            Some(_) => {}
        }
    }
    let is_quoted = !finding.value.trim().is_empty()
        && finding.evidence.iter().any(|it| it.quote.contains(&finding.value));
    (!is_quoted).then(|| "no quote contains its value".into())
}

pub fn validate(inquiry: &mut Inquiry) {
    let (mut findings, mut seen) = (std::mem::take(&mut inquiry.findings), BTreeSet::new());
    let count = findings.len();
    // A model's recipe could plant in its result whatever it liked.
    let is_planted = |finding: &Finding| {
        let origin = inquiry
            .items
            .iter()
            .find(|it| it.file.sha256 == finding.artifact)
            .and_then(|it| it.file.options.origin.as_ref());
        finding.value.len() >= 6
            && finding.kind != FindingKind::NotableFunction
            && origin.is_some_and(|it| it.recipe.contains(&finding.value))
    };
    findings.retain(|it| flaw(&inquiry.ledger, it).is_none() && !is_planted(it));
    inquiry.validation.rejected += count - findings.len();
    // A program that has unpacked itself still has all that it had before.
    let family = |finding: &Finding| {
        inquiry
            .items
            .iter()
            .find(|it| it.file.sha256 == finding.artifact)
            .map(|it| it.file.name.split(" (").next())
    };
    findings.sort_by_key(|it| it.indicator.is_some() && it.function.is_none());
    findings.retain(|it| {
        seen.insert((
            family(it),
            it.kind,
            it.rule.clone(),
            it.value.clone(),
            it.indicator.is_none().then_some(it.address),
        ))
    });
    findings.sort_by_key(|it| (it.kind, std::cmp::Reverse(it.severity)));
    findings.iter_mut().zip(1..).for_each(|(finding, number)| finding.id = format!("f{number}"));
    inquiry.validation.accepted = findings.len();
    inquiry.findings = findings;
}
