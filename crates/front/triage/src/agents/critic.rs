//! A model reads the validated findings. It may weaken or reject one, and has no way to add any.

use agent::{Ending, Outcome, Step, ToolCall, ToolSpec, Toolbox};
use parking_lot::Mutex;
use program::text::{one_line, shorten};
use schemars::JsonSchema;
use serde::Deserialize;
use swarm::Role;

use crate::pipeline::{Inquiry, VALIDATION};
use crate::report::{Action, Confidence, Finding, FindingKind, Review, Severity, spelling};

const TOOL: &str = "judge";
const MAX_SHOWN: usize = 120;

#[derive(Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Judgement {
    Weaken,
    Reject,
}

#[derive(Deserialize, JsonSchema)]
struct Objection {
    /// Its id, such as f3.
    finding: String,
    judgement: Judgement,
    reason: String,
}

#[derive(Deserialize, JsonSchema)]
struct Objections {
    /// Leave out the findings that stand.
    objections: Vec<Objection>,
}

struct Bench;

impl Toolbox for Bench {
    fn specs(&self, _: bool) -> Vec<ToolSpec> {
        let description = "Hand in your objections, or an empty list.".into();
        vec![ToolSpec { name: TOOL.into(), description, schema: tools::schema_of::<Objections>().into() }]
    }

    fn is_parallel(&self, _: &str) -> bool {
        false
    }

    fn call(&self, call: &ToolCall, _: usize, _: &[Step]) -> agent::Result<Outcome> {
        Ok(match tools::read_arguments::<Objections>(call.arguments.clone(), TOOL) {
            _ if call.name != TOOL => Outcome::error(format!("error: your only tool is `{TOOL}`")),
            Ok(_) => Outcome::conclusion("Recorded.", call.arguments.clone()),
            Err(error) => swarm::failure(&error),
        })
    }
}

fn describe(finding: &Finding) -> String {
    let quotes = String::from_iter(
        finding.evidence.iter().map(|it| format!("\n    {}", one_line(&shorten(&it.quote, 400)))),
    );
    format!(
        "{} ({}, {}): {}{quotes}\n",
        finding.id,
        spelling(finding.kind),
        spelling(finding.severity),
        one_line(&finding.claim)
    )
}

pub fn criticise(inquiry: &mut Inquiry) {
    let Some(models) = inquiry.analyzer.models.filter(|it| it.crew.config.limits.grading_rounds > 0) else {
        return;
    };
    // A sample that talks to models must not be able to talk its own findings away.
    let is_addressed =
        inquiry.findings.iter().any(|it| it.kind == FindingKind::PromptInjection && !it.is_models());
    let is_open = |it: &&Finding| {
        it.is_models() || (it.kind == FindingKind::Behavior && it.severity > Severity::Info && !is_addressed)
    };
    let mut open = Vec::from_iter(inquiry.findings.iter().filter(is_open));
    open.sort_by_key(|it| !it.is_models());
    let (task, usage) = (
        String::from_iter(open.iter().take(MAX_SHOWN).map(|it| describe(it))),
        Mutex::new(inquiry.usage.clone()),
    );
    let shown = Vec::from_iter(open.into_iter().take(MAX_SHOWN).map(|it| it.id.clone()));
    if shown.is_empty() {
        return;
    }
    let objections =
        match models.converse((Role::Grader, include_str!("prompts/critic.md")), &Bench, task, &usage) {
            Ok(Ending::Concluded(value)) => {
                tools::read_arguments::<Objections>(value, TOOL).map_err(|error| error.message)
            }
            Ok(_) => Err("it gave no judgement".into()),
            Err(why) => Err(why),
        };
    inquiry.usage = usage.into_inner();
    match objections {
        Ok(Objections { objections }) => {
            objections
                .into_iter()
                .filter(|it| shown.contains(&it.finding))
                .for_each(|it| uphold(inquiry, it, models.author(Role::Grader)));
        }
        Err(why) => {
            inquiry
                .findings
                .iter_mut()
                .filter(|it| it.is_models())
                .for_each(|it| it.confidence = Confidence::Low);
            inquiry.has_failed = true;
            inquiry.limit(
                VALIDATION,
                &inquiry.items[0].clone(),
                format!("the critic did not finish, so the models' findings have low confidence: {why}"),
            );
        }
    }
}

fn uphold(inquiry: &mut Inquiry, Objection { finding: id, judgement, reason }: Objection, author: String) {
    let Some(index) = inquiry.findings.iter().position(|it| it.id == id) else { return };
    let (action, withdrawn) = match judgement {
        Judgement::Reject => {
            (Action::Rejected, Some(inquiry.findings.remove(index)).filter(|it| !it.is_models()))
        }
        Judgement::Weaken => {
            inquiry.findings[index].confidence = Confidence::Low;
            (Action::Weakened, None)
        }
    };
    inquiry.reviews.push(Review {
        author,
        action,
        subject: id,
        reason: shorten(&reason, 300).into_owned(),
        withdrawn,
    });
}
