//! Runs the stages of a report in order, on the sample and on every file that is recovered from it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use engine::{Engine, File, Program, Yara};
use program::{Author, Error, ErrorCode, Result};
use serde_json::Value;
use sha2::{Digest, Sha256};
use tools::{Context, Ledger, Reader, Registry};

use crate::agents::{self, Models};
use crate::intake::{Item, Technology};
use crate::report::{Evidence, Finding, Limitation, Report, Review, SCHEMA, Validation, Verdict};
use crate::{
    Rules, behaviour, functions, indicators, intake, managed, recovery, render, strings, validation, verdict,
};

type Stage = fn(&mut Inquiry, &Item) -> Result<()>;
/// A stage's name, and what it does for each [`Technology`].
type Route = (&'static str, [&'static [Stage]; Technology::COUNT]);

pub const INTAKE: &str = "intake";
pub const DEOBFUSCATION: &str = "deobfuscation";
pub const INDICATORS: &str = "indicators";
pub const BEHAVIOUR: &str = "behaviour";
pub const VALIDATION: &str = "validation";

/// After intake. Each file that these recover goes through intake and through them in its turn.
#[rustfmt::skip]
const LOOP: [Route; 2] = [
    ("triage", [&[intake::triage]; Technology::COUNT]),
    (DEOBFUSCATION, [
        &[recovery::parts, recovery::by_running],     // native
        &[recovery::parts, managed::by_interpreting], // .NET
        &[recovery::parts, managed::by_interpreting], // Android and Java
        &[recovery::parts],                           // archive
        &[recovery::parts],                           // other
    ]),
];

/// For each file, once all have been recovered. Validation and ATT&CK follow, for all files together.
#[rustfmt::skip]
const DEPTH: [Route; 4] = [
    //                 native               .NET                 Android and Java                                         archive, other
    (DEOBFUSCATION,   [&[strings::hidden],  &[strings::hidden],  &[strings::hidden],                                      &[], &[]]),
    ("decompilation", [&[functions::find],  &[functions::find],  &[managed::natives, functions::find, managed::manifest], &[], &[]]),
    (INDICATORS,      [INDICATING,          INDICATING,          INDICATING,                                              &[], &[indicators::find_in_text]]),
    (BEHAVIOUR,       [BEHAVING,            BEHAVING,            BEHAVING,                                                &[], &[]]),
];
const INDICATING: &[Stage] = &[indicators::find, strings::find];
const BEHAVING: &[Stage] = &[behaviour::find, behaviour::capabilities, strings::injections, agents::read];

pub struct Analyzer<'a> {
    pub(crate) registry: &'a Registry,
    pub(crate) context: Context<'a>,
    pub(crate) rules: &'a Rules,
    pub(crate) models: Option<&'a Models>,
}

/// What a stage works with.
pub struct Inquiry<'i> {
    pub analyzer: &'i Analyzer<'i>,
    pub ledger: Ledger<'i>,
    /// The sample first.
    pub items: Vec<Arc<Item>>,
    pub findings: Vec<Finding>,
    pub reviews: Vec<Review>,
    pub validation: Validation,
    pub usage: agent::Usage,
    /// By their hashes: the files whose code could not be read, and those that are no more than a packer's stub.
    pub unexamined: BTreeMap<String, String>,
    pub shells: BTreeSet<String>,
    /// Another try might go better.
    pub has_failed: bool,
    limitations: Vec<Limitation>,
    incomplete: BTreeSet<String>,
}

impl Inquiry<'_> {
    /// Makes and records a call, and cites it for each quote. A quote that is not in the result is an error.
    pub fn cite(&self, item: &Item, tool: &str, arguments: Value, quotes: &[&str]) -> Result<Vec<Evidence>> {
        let (call, result) = self.ledger.call(&self.analyzer.context, item.names(), tool, arguments)?;
        let evidence = |quote: &&str| {
            let unsupported = || Error::new(ErrorCode::Conflict, format!("`{tool}` does not show `{quote}`"));
            let evidence = Evidence { call: call.clone(), quote: (*quote).to_owned() };
            tools::quotes(&result, quote).then_some(evidence).ok_or_else(unsupported)
        };
        quotes.iter().map(evidence).collect()
    }

    pub fn report(&mut self, item: &Item, mut finding: Finding) {
        if item.view().is_ok_and(|it| it.image().arch == program::Arch::Dalvik) {
            crate::attack::for_mobile(&mut finding.attack);
        }
        self.findings.push(Finding { artifact: item.file.sha256.clone(), ..finding });
    }

    pub fn limit(&mut self, stage: &str, item: &Item, message: impl AsRef<str>) {
        let about = if item.depth > 0 { format!("{}: ", item.file.name) } else { String::new() };
        self.limitations.push(Limitation { stage: stage.into(), message: about + message.as_ref() });
    }

    /// As [`Self::limit`], where the stage may have missed something.
    pub fn fall_short(&mut self, stage: &str, item: &Item, message: impl AsRef<str>) {
        self.incomplete.insert(stage.into());
        self.limit(stage, item, message);
    }

    /// As [`Self::fall_short`], where what has been missed could hold any behaviour or indicator.
    pub fn miss_code(&mut self, stage: &str, item: &Item, message: impl AsRef<str>) {
        self.incomplete.extend([INDICATORS, BEHAVIOUR].map(String::from));
        self.fall_short(stage, item, message);
    }

    /// Says that a file may hold code which has not been read.
    pub fn give_up(&mut self, stage: &str, item: &Item, why: String) {
        self.incomplete.extend([INDICATORS, BEHAVIOUR].map(String::from));
        self.limit(stage, item, &why);
        self.unexamined.entry(item.file.sha256.clone()).or_insert(why);
    }

    /// A stage that fails becomes a limitation, and the rest go on.
    fn run(&mut self, (name, routes): &Route, item: &Item) {
        for stage in routes[item.technology as usize] {
            if let Err(error) = stage(self, item) {
                self.has_failed = true;
                match *name {
                    BEHAVIOUR => self.give_up(name, item, error.to_string()),
                    DEOBFUSCATION => self.miss_code(name, item, error.to_string()),
                    _ => self.fall_short(name, item, error.to_string()),
                }
            }
        }
    }
}

/// Tells builds apart that could report differently, whatever their version says.
pub fn build() -> String {
    format!("{}-{}", engine::FINGERPRINT, env!("SOURCE_HASH"))
}

impl<'a> Analyzer<'a> {
    pub fn new(
        engine: &'a Engine,
        registry: &'a Registry,
        rules: &'a Rules,
        yara: Option<Arc<Yara>>,
        models: Option<&'a Models>,
    ) -> Self {
        // A report is about the file whose hash it shows.
        let context = Context {
            yara,
            capa: rules.capa.clone(),
            sees_patches: false,
            ..Context::new(engine, Author::named("triage"), Reader::Script)
        };
        Self { registry, context, rules, models }
    }

    pub fn engine(&self) -> &'a Engine {
        self.context.engine
    }

    /// A hash of all that shapes a report: the build, the rules, the models, the limits, and the
    /// [state](Engine::state_of) of each of its files.
    fn fingerprint(&self, states: impl IntoIterator<Item = String>) -> String {
        let yara = self.context.yara.as_ref().map(|it| &it.sha256);
        let models = self.models.map(Models::settings);
        let settings = self.engine().settings();
        let limits = (settings.max_file_bytes, settings.launcher.memory_bytes);
        let hash = Sha256::new_with_prefix(format!(
            "{} {} {yara:?} {models:?} {limits:?}",
            build(),
            self.rules.sha256
        ));
        hex::encode(&states.into_iter().fold(hash, Sha256::chain_update).finalize()[..8])
    }

    /// The fingerprint that a report on the same files would get now.
    pub fn fingerprint_now(&self, report: &Report) -> Result<String> {
        let states = report.files().map(|it| self.engine().state_of(&it.sha256));
        Ok(self.fingerprint(states.collect::<Result<Vec<_>>>()?))
    }

    /// `program` is the file as a program, if it has been opened as one.
    pub fn analyze(&self, mut file: File, program: Option<Arc<Program>>) -> Result<Report> {
        // The store may have met the same bytes inside another file, which is no part of this report.
        file.options.origin = None;
        let mut inquiry = Inquiry {
            analyzer: self,
            ledger: Ledger::new(self.registry),
            items: Vec::new(),
            findings: Vec::new(),
            reviews: Vec::new(),
            validation: Validation::default(),
            usage: agent::Usage::default(),
            unexamined: BTreeMap::new(),
            shells: BTreeSet::new(),
            has_failed: false,
            limitations: Vec::new(),
            incomplete: BTreeSet::new(),
        };
        let sample = Item::take_in(&inquiry, file, program, 0)?;
        inquiry.items.push(sample.into());
        let (mut examined, mut emptied) = (0, 0);
        while emptied < inquiry.items.len() {
            if let Some(item) = inquiry.items.get(examined).cloned() {
                LOOP.iter().for_each(|route| inquiry.run(route, &item));
                examined += 1;
            } else {
                let item = inquiry.items[emptied].clone();
                recovery::data(&mut inquiry, &item);
                emptied += 1;
            }
        }
        let items = Vec::from_iter(
            inquiry.items.iter().filter(|it| !inquiry.shells.contains(&it.file.sha256)).cloned(),
        );
        for route in &DEPTH {
            items.iter().for_each(|item| inquiry.run(route, item));
        }
        validation::validate(&mut inquiry);
        agents::criticise(&mut inquiry);
        let held = Vec::from_iter(inquiry.items.iter().map(|it| it.file.clone()).filter(File::is_held));
        let report = self.report(inquiry);
        held.iter().try_for_each(|file| self.engine().let_go(file))?;
        Ok(report)
    }

    fn report(&self, inquiry: Inquiry) -> Report {
        let describe = |item: &Arc<Item>| item.describe(inquiry.unexamined.get(&item.file.sha256).cloned());
        let (sample, mut calls) = (&inquiry.items[0], inquiry.ledger.into_calls());
        let withdrawn = inquiry.reviews.iter().flat_map(|it| &it.withdrawn);
        let cited = BTreeSet::from_iter(
            inquiry.findings.iter().chain(withdrawn).flat_map(|it| &it.evidence).map(|it| &it.call),
        );
        calls.retain(|call| cited.contains(&call.id));
        let mut report = Report {
            schema: SCHEMA,
            engine: engine::VERSION.into(),
            sample: describe(sample),
            verdict: Verdict::default(),
            summary: String::new(),
            sections: sample.sections(),
            imports: sample.imports(),
            recovered: inquiry.items[1..].iter().map(describe).collect(),
            findings: inquiry.findings,
            attack: Vec::new(),
            calls,
            artifacts: inquiry.items.iter().map(|it| it.artifact()).collect(),
            limitations: inquiry.limitations,
            incomplete: inquiry.incomplete.into_iter().collect(),
            validation: inquiry.validation,
            reviews: inquiry.reviews,
            usage: inquiry.usage,
            yara_sha256: self.context.yara.as_ref().map(|it| it.sha256.clone()),
            capa_sha256: self.rules.capa.as_ref().map(|it| it.sha256.clone()),
            fingerprint: (!inquiry.has_failed)
                .then(|| self.fingerprint(inquiry.items.iter().map(|it| it.state.clone()))),
            source: None,
        };
        verdict::conclude(&mut report);
        report
    }
}

impl std::fmt::Display for Report {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&render::terminal(self))
    }
}

/// A list filter that matches the whole of `text` and nothing else.
pub fn exactly(text: &str) -> String {
    format!("/^{}$/", regex::escape(text))
}
