//! Agents read the most telling functions, and add what the rules have missed.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use agent::{Outcome, clip};
use parking_lot::Mutex;
use program::text::{one_line, shorten};
use program::{Address, Result};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;
use swarm::Role;

use super::desk::Desk;
use crate::intake::Item;
use crate::pipeline::{BEHAVIOUR, Inquiry};
use crate::report::{Confidence, Evidence, Finding, FindingKind, Severity};
use crate::{attack, indicators, validation};

const MAX_FUNCTIONS: usize = 12;
const FUNCTIONS_EACH: usize = 3;
const MAX_FINDINGS_EACH: usize = 30;
const MAX_CODE_BYTES: usize = 12_000;
const MAX_KNOWN: usize = 40;
const SHORTEST_VALUE: usize = 3;

#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Kind {
    Behavior,
    NetworkIoc,
    HostIoc,
    PromptInjection,
}

#[derive(Deserialize, JsonSchema)]
struct Proposal {
    kind: Kind,
    /// One sentence of fact.
    claim: String,
    /// The indicator itself, or the call or the string that shows the behaviour. One of the quotes must contain it.
    value: String,
    /// The function that does it or uses it.
    function: Option<String>,
    /// How seldom a harmless program does this. The default is info.
    severity: Option<Severity>,
    confidence: Option<Confidence>,
    /// ATT&CK technique ids, such as T1055.012.
    #[serde(default)]
    attack: Vec<String>,
    evidence: Vec<Evidence>,
}

#[derive(Deserialize, JsonSchema)]
struct Findings {
    findings: Vec<Proposal>,
}

/// By what has been found in them, and then by how much they ask of the system.
fn telling(inquiry: &Inquiry, item: &Item) -> Result<Vec<Address>> {
    let (view, mut weights) = (item.view()?, BTreeMap::<Address, usize>::new());
    for finding in inquiry.findings.iter().filter(|it| it.artifact == item.file.sha256) {
        let function = finding.address.and_then(|it| view.program().function_around(it));
        function
            .into_iter()
            .for_each(|it| *weights.entry(it.entry).or_default() += 1 + 10 * finding.severity as usize);
    }
    view.facts().main().into_iter().for_each(|it| *weights.entry(it).or_default() += 20);
    let mut all = Vec::from_iter(weights);
    all.sort_by_key(|it| Reverse(it.1));
    Ok(all.into_iter().take(MAX_FUNCTIONS).map(|it| it.0).collect())
}

fn finding(
    inquiry: &Inquiry,
    item: &Item,
    proposal: Proposal,
    author: &str,
) -> std::result::Result<Finding, String> {
    let Proposal { kind, claim, value, function, severity, confidence, mut attack, evidence } = proposal;
    // One that does not hold is kept for validation to refuse, with its reason.
    let cite = |cited: Evidence| {
        let result = inquiry.ledger.find(cited.call_id()).map(|(_, result)| result);
        let exact = result.and_then(|result| cited.as_found_in(result.as_str()?));
        exact.unwrap_or(Evidence { call: cited.call_id().into(), quote: cited.quote })
    };
    let kind =
        [FindingKind::Behavior, FindingKind::NetworkIoc, FindingKind::HostIoc, FindingKind::PromptInjection]
            [kind as usize];
    let place = function
        .zip(item.view().ok())
        .and_then(|(name, view)| Some((view.resolve_function(&name).ok()?.entry, view)));
    attack.retain(|it| attack::is_id(it));
    let finding = Finding {
        kind,
        indicator: indicators::type_of(kind, &value),
        claim: shorten(&claim, 400).into_owned(),
        value,
        artifact: item.file.sha256.clone(),
        address: place.map(|it| it.0),
        function: place.map(|(entry, view)| view.name(entry).into_owned()),
        confidence: confidence.unwrap_or(Confidence::Medium),
        severity: severity.unwrap_or_default(),
        attack,
        evidence: evidence.into_iter().map(cite).collect(),
        author: Some(author.into()),
        ..Finding::default()
    };
    let is_slight = finding.value.trim().len() < SHORTEST_VALUE || finding.claim.trim().is_empty();
    validation::flaw(&inquiry.ledger, &finding)
        .or(is_slight.then(|| "its claim or its value says nothing".into()))
        .map_or(Ok(finding), Err)
}

pub fn read(inquiry: &mut Inquiry, item: &Item) -> Result<()> {
    let Some(models) = inquiry.analyzer.models else { return Ok(()) };
    let known = inquiry
        .findings
        .iter()
        .filter(|it| it.artifact == item.file.sha256 && it.kind <= FindingKind::HostIoc)
        .take(MAX_KNOWN);
    let known = String::from_iter(
        known.map(|it| format!("- {}: {}\n", one_line(&it.claim), one_line(&shorten(&it.value, 160)))),
    );
    let (functions, usage, shared) = (telling(inquiry, item)?, Mutex::new(inquiry.usage.clone()), &*inquiry);
    let work = |functions: &&[Address]| -> Result<_> {
        let (proposed, author) = (Mutex::new((Vec::new(), 0)), models.author(Role::Specialist));
        let desk = Desk::new(shared, item)?.with(
            "report",
            "Hand in your findings, or an empty list. This ends your work if all of them hold.",
            |Findings { findings }| {
                let mut flaws = String::new();
                for (proposal, number) in findings.into_iter().take(MAX_FINDINGS_EACH).zip(1..) {
                    match finding(shared, item, proposal, &author) {
                        Ok(finding) => proposed.lock().0.push(finding),
                        Err(flaw) => flaws += &format!("Finding {number} is rejected: {flaw}.\n"),
                    }
                }
                proposed.lock().1 += flaws.lines().count();
                Ok(if flaws.is_empty() {
                    Outcome::conclusion("Recorded.", json!(null))
                } else {
                    Outcome::error(flaws + "The others are recorded.")
                })
            },
        );
        let code = functions.iter().map(|it| {
            desk.read("decompile", json!({ "target": it })).unwrap_or_else(|error| format!("{it}: {error}"))
        });
        let code = String::from_iter(code.map(|it| format!("{}\n\n", clip(&it, MAX_CODE_BYTES))));
        let ending = models.converse(
            (Role::Specialist, include_str!("prompts/reader.md")),
            &desk,
            format!("# Known already\n{known}\n# Your functions\n{code}"),
            &usage,
        );
        drop(desk);
        Ok((proposed.into_inner(), ending.err()))
    };
    let results = swarm::side_by_side(
        &Vec::from_iter(functions.chunks(FUNCTIONS_EACH)),
        models.crew.config.limits.agents.get(),
        work,
    );
    inquiry.usage = usage.into_inner();
    let mut failures = Vec::new();
    for result in results {
        let ((findings, rejected), failure) = result?;
        inquiry.findings.extend(findings);
        inquiry.validation.rejected += rejected;
        failures.extend(failure);
    }
    if let Some(why) = failures.first() {
        inquiry.has_failed = true;
        inquiry.limit(BEHAVIOUR, item, format!("not every agent finished reading: {why}"));
    }
    Ok(())
}
