//! One task, done on a branch of its own and graded.

use agent::Result;
use program::text::shorten;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::findings::{self, Findings};
use super::grader::Grader;
use crate::desk::{Access, CITING_PROMPT, COMMON_PROMPT, Desk};
use crate::run::OrHalt;
use crate::{Role, Run};

/// What the names of the decisions that hold reports start with.
pub const RECORDS: &str = "report/";
/// The same for each specialist's latest claims, which can be cited.
pub const CLAIMS: &str = "claims/";

#[derive(Deserialize, JsonSchema)]
pub struct Task {
    /// What to find out or do, with the addresses and facts that it needs. It sees nothing else of your work.
    task: String,
    /// One of those that are described, if any are.
    specialist: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Standing {
    Approved,
    /// The grader is turned off.
    Ungraded,
    Rejected,
    Failed,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Report {
    pub name: String,
    task: String,
    pub standing: Standing,
    /// What the grader asked in each round that it did not approve, or why the specialist failed.
    objections: Vec<String>,
    findings: Option<Findings>,
}

impl Task {
    pub fn kind(&self) -> Option<&str> {
        self.specialist.as_deref().filter(|it| !["", "general"].contains(it))
    }
}

pub fn branch(run: &Run, agent: &str) -> String {
    format!("{}/{agent}", run.id)
}

pub fn work(run: &Run, number: u64, task: &Task) -> Result<Report> {
    let name = format!("{}-{number}", task.kind().unwrap_or("specialist"));
    let report = run.once(&format!("{RECORDS}{name}"), || {
        run.remark(format!("{name}: {}", shorten(&task.task, 150)));
        investigate(run, &name, task)
    })?;
    run.remark(format!("{name}: {}", report.verdict()));
    run.progress.lock().done += 1;
    Ok(report)
}

fn investigate(run: &Run, name: &str, task: &Task) -> Result<Report> {
    let (config, mut desk) = (&run.crew.config, Desk::new(run, name, Access::Edit));
    let kind = task.kind().and_then(|kind| config.specialists.get(kind));
    desk.workspace = run.shared.fork(&branch(run, name)).or_halt()?;
    (desk.branch, desk.only) = (Some(branch(run, name)), kind.and_then(|it| it.tools.as_deref()));
    desk.offer_extras();
    findings::offer(
        &mut desk,
        "report",
        "Hand in what you found. It ends your work, unless the grader has questions.",
    );
    let model = kind
        .and_then(|it| run.crew.named_model(it.model.as_ref()?))
        .unwrap_or(run.crew.model(Role::Specialist));
    let system = [
        COMMON_PROMPT,
        CITING_PROMPT,
        include_str!("../prompts/specialist.md"),
        kind.map_or("", |it| &it.prompt),
    ]
    .join("\n");
    let mut conversation = run.conversation(name, model, system, config.limits.agent_turns.get())?;

    let mut report = Report {
        name: name.into(),
        task: task.task.clone(),
        standing: Standing::Ungraded,
        objections: Vec::new(),
        findings: None,
    };
    let mut grader = Grader::new(run, &format!("{name}/grader"))?;
    for _ in 0..config.limits.grading_rounds.max(1) {
        let text = || match report.objections.last() {
            None => Ok(format!("{}\n{}", task.task, super::overview(&desk)?)),
            Some(questions) => Ok(format!(
                "The grader has not approved your report. Settle these, and report again. Cite a claim that stands as {name}#N, without its words:\n{questions}"
            )),
        };
        let findings = match findings::gather(&mut conversation, &desk, "report", text)? {
            Ok(findings) => report.findings.insert(findings),
            Err(why) => return Ok(Report { standing: Standing::Failed, objections: vec![why], ..report }),
        };
        run.record(&format!("{CLAIMS}{name}"), &findings.claims)?;
        if config.limits.grading_rounds == 0 {
            break;
        }
        let grade = grader.grade(&task.task, conversation.steps(), findings)?;
        if grade.as_ref().is_some_and(|it| it.approved) {
            return Ok(Report { standing: Standing::Approved, ..report });
        }
        report.standing = Standing::Rejected;
        report.objections.push(
            grade.as_ref().map_or_else(|| "the grader gave no verdict".into(), |it| it.questions.join("\n")),
        );
        if grade.is_none() {
            break;
        }
    }
    Ok(report)
}

impl Report {
    pub fn is_merged(&self) -> bool {
        matches!(self.standing, Standing::Approved | Standing::Ungraded)
    }

    pub fn verdict(&self) -> String {
        let objection = shorten(self.objections.last().map_or("", String::as_str), 1000);
        match self.standing {
            Standing::Approved => "approved".into(),
            Standing::Ungraded => "not graded".into(),
            Standing::Rejected => format!("not approved, so its edits are not merged: {objection}"),
            Standing::Failed => format!("failed, so its edits are not merged: {objection}"),
        }
    }

    /// Each claim has the number by which it is cited.
    pub fn in_full(&self) -> String {
        let mut findings = self.findings.clone();
        let claims = findings.iter_mut().flat_map(|it| &mut it.claims);
        claims.zip(1..).for_each(|(it, number)| it.claim = format!("{}#{number}: {}", self.name, it.claim));
        format!(
            "# {}: {}\n{}",
            self.name,
            self.verdict(),
            findings.as_ref().map(Findings::to_string).unwrap_or_default()
        )
    }
}
