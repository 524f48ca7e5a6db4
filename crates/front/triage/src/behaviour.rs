//! Reports what the rules find in a program's activity.

use std::collections::{BTreeMap, VecDeque};

use program::activity::{Activity, Deed};
use program::{Address, Result};
use serde_json::json;

use crate::intake::Item;
use crate::managed;
use crate::pipeline::Inquiry;
use crate::report::{Evidence, Finding, FindingKind};

/// In how many functions one rule is reported.
const MAX_PLACES: usize = 4;
const MAX_CALLERS: usize = 4;

/// Cites the deeds, and places the finding at the first.
pub fn report(inquiry: &mut Inquiry, item: &Item, deeds: &[&Deed], mut finding: Finding) -> Result<()> {
    for deed in deeds {
        let arguments = json!({ "function": deed.function, "kind": "all", "limit": 10_000 });
        let (call, _) =
            inquiry.ledger.call(&inquiry.analyzer.context, item.names(), "activity", arguments)?;
        // A call's text has its strings escaped and cut short.
        let whole = deed
            .strings()
            .find(|it| it.contains(&finding.value))
            .filter(|_| !deed.text().contains(&finding.value));
        let quotes = [deed.text().into_owned()].into_iter().chain(whole.map(String::from));
        let quotes = quotes.chain(deed.arguments.iter().filter_map(|it| it.source.clone()));
        finding.evidence.extend(quotes.map(|quote| Evidence { call: call.clone(), quote }));
    }
    let view = item.view()?;
    finding.address = deeds.first().map(|it| it.address);
    finding.function =
        finding.function.or_else(|| deeds.first().map(|it| view.name(it.function).into_owned()));
    inquiry.report(item, finding);
    Ok(())
}

/// For each function that `start` leads to, its caller on a shortest way from there.
fn ways_from(activity: &Activity, start: Option<Address>) -> BTreeMap<Address, Address> {
    let (mut callers, mut queue) = (BTreeMap::new(), VecDeque::from_iter(start));
    while let Some(caller) = queue.pop_front() {
        for callee in activity.callees(caller).filter(|it| Some(*it) != start) {
            callers.entry(callee).or_insert_with(|| {
                queue.push_back(callee);
                caller
            });
        }
    }
    callers
}

/// What capa's rules find. It says what the program can do, and never counts towards the verdict.
pub fn capabilities(inquiry: &mut Inquiry, item: &Item) -> Result<()> {
    let (Some(capa), view) = (&inquiry.analyzer.rules.capa, item.view()?) else { return Ok(()) };
    let all = view.program().capabilities(capa)?;
    for places in all.chunk_by(|a, b| a.rule == b.rule) {
        let first = places.iter().find(|it| !it.is_recovered).unwrap_or(&places[0]);
        let Some(rule) = capa.rules.find(&first.rule) else { continue };
        let texts = Vec::from_iter([first].into_iter().chain(places).map(ToString::to_string));
        let mut quotes = Vec::new();
        texts.iter().for_each(|it| quotes.extend((!quotes.contains(&it.as_str())).then_some(it.as_str())));
        let finding = Finding {
            kind: FindingKind::Capability,
            claim: rule.name.clone(),
            value: texts[0].clone(),
            address: first.address,
            function: first.function.map(|it| view.name(it).into_owned()),
            rule: Some(format!("capa:{}", [&*rule.namespace, &*rule.name].join("/").trim_start_matches('/'))),
            attack: rule.attack.iter().map(|it| crate::attack::current(it).into()).collect(),
            mbc: rule.mbc.clone(),
            recovered: first.is_recovered,
            evidence: inquiry.cite(
                item,
                "activity",
                json!({ "kind": "capability", "limit": 10_000 }),
                &quotes,
            )?,
            ..Finding::default()
        };
        inquiry.report(item, finding);
    }
    Ok(())
}

pub fn find(inquiry: &mut Inquiry, item: &Item) -> Result<()> {
    let view = item.view()?;
    let activity = view.program().activity()?;
    let (ways, name) = (ways_from(&activity, view.facts().main().or(view.image().entry)), |it: Address| {
        view.name(it).into_owned()
    });
    for outcome in inquiry.analyzer.rules.apply(&activity, view.image(), managed::declarations(item)) {
        let (rule, cited) =
            (outcome.rule, outcome.declared.iter().map(|it| managed::cite(inquiry, item, it)));
        let known = Finding {
            claim: rule.claim.clone(),
            severity: rule.severity,
            rule: Some(rule.id.clone()),
            attack: rule.attack.clone(),
            evidence: cited.collect::<Result<Vec<_>>>()?.concat(),
            ..Finding::default()
        };
        if let ([], [first, ..]) = (&outcome.found[..], &outcome.declared[..]) {
            inquiry.report(item, Finding { value: first.to_string(), address: first.address, ..known });
            continue;
        }
        for found in outcome.found.into_iter().take(MAX_PLACES) {
            let mut callers =
                Vec::from_iter(std::iter::successors(ways.get(&found.function), |it| ways.get(it)).copied());
            callers.reverse();
            let finding = Finding {
                value: found.deeds[0].text().into_owned(),
                function: Some(name(found.function)),
                callers: if callers.len() > MAX_CALLERS {
                    Vec::new()
                } else {
                    callers.into_iter().map(name).collect()
                },
                ..known.clone()
            };
            report(inquiry, item, &found.deeds, finding)?;
        }
    }
    crate::indicators::report_concealment(inquiry, item, &activity)
}
