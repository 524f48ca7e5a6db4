//! Judges a specialist's report by its quotes, each with the lines around it. In a later round it is shown only what is new.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;

use agent::{Conversation, Ending, Outcome, Result, Step, clip};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::findings::Findings;
use crate::desk::{Access, Desk};
use crate::run::Record;
use crate::{Role, Run};

const TURNS: usize = 3;
const CONTEXT_LINES: usize = 8;
const CALL_BYTES: usize = 1500;

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Grade {
    /// Whether the tool results bear the report out, and it answers the task.
    pub approved: bool,
    /// If not, what the specialist must check or find.
    #[serde(default)]
    pub questions: Vec<String>,
}

pub struct Grader<'r> {
    desk: Desk<'r>,
    conversation: Conversation<'r, Record<'r>>,
    /// What it has been shown: so many of the specialist's steps, these claims, and these lines of each result.
    steps: usize,
    claims: BTreeSet<String>,
    lines: BTreeSet<(String, usize)>,
}

impl<'r> Grader<'r> {
    pub fn new(run: &'r Run, name: &str) -> Result<Self> {
        let mut desk = Desk::new(run, name, Access::None);
        desk.offer("grade", "Give your verdict.", |_, grade: Grade, _| {
            Ok(match grade.approved || !grade.questions.is_empty() {
                true => Outcome::conclusion("recorded", serde_json::json!(grade)),
                false => Outcome::error("error: say in `questions` what is missing"),
            })
        });
        let conversation = run.conversation(
            name,
            run.crew.model(Role::Grader),
            include_str!("../prompts/grader.md").into(),
            TURNS,
        )?;
        Ok(Self { desk, conversation, steps: 0, claims: BTreeSet::new(), lines: BTreeSet::new() })
    }

    pub fn grade(&mut self, task: &str, work: &[Step], findings: &Findings) -> Result<Option<Grade>> {
        let news = self.news(task, work, findings)?;
        let mut ending = self.conversation.tell(&self.desk, || Ok(news))?;
        if let Ending::Said(_) = ending {
            ending = self
                .conversation
                .tell(&self.desk, || Ok("Give your verdict with the `grade` tool.".into()))?;
        }
        Ok(if let Ending::Concluded(value) = ending { serde_json::from_value(value).ok() } else { None })
    }

    fn news(&mut self, task: &str, work: &[Step], findings: &Findings) -> Result<String> {
        let mut text = if self.steps == 0 {
            format!("# Its task\n{task}\n\n# Its calls\n")
        } else {
            "# Its further calls\n".into()
        };
        for step in &work[std::mem::replace(&mut self.steps, work.len())..] {
            if let Step::Called { call, outcome } = step
                && call.name != "report"
            {
                let id =
                    outcome.data["call"].as_str().unwrap_or(if outcome.is_error { "failed" } else { "done" });
                writeln!(text, "[{id}] {} {}", call.name, clip(&call.arguments.to_string(), CALL_BYTES)).ok();
            }
        }
        let mut report = findings.clone();
        report.claims.retain(|it| self.claims.insert(it.to_string()));
        let mut excerpts = BTreeMap::<_, BTreeMap<_, _>>::new();
        for cited in report.claims.iter().flat_map(|it| &it.evidence) {
            let result = self.desk.run.result(&cited.call)?.unwrap_or_default();
            let first = result.find(&cited.quote).map_or(0, |at| result[..at].matches('\n').count());
            let around =
                first.saturating_sub(CONTEXT_LINES)..first + cited.quote.lines().count() + CONTEXT_LINES;
            // The first lines say what it is of.
            let lines = result.lines().enumerate().filter(|it| it.0 < 2 || around.contains(&it.0));
            let new = lines.filter(|it| self.lines.insert((cited.call.clone(), it.0)));
            excerpts.entry(cited.call.clone()).or_default().extend(new.map(|it| (it.0 + 1, it.1.to_owned())));
        }
        for (call, lines) in excerpts.iter().filter(|it| !it.1.is_empty()) {
            writeln!(text, "\n# From {call}").ok();
            lines.iter().for_each(|(number, line)| _ = writeln!(text, "{number}|{}", clip(line, 400)));
        }
        let kept = findings.claims.len() - report.claims.len();
        write!(text, "\n# Its report\n{}\n", report.text.trim()).ok();
        report.claims.iter().for_each(|it| _ = writeln!(text, "{it}"));
        report.unsupported.iter().for_each(|it| _ = writeln!(text, "- UNSUPPORTED: {it}"));
        if kept > 0 || findings.claims.is_empty() {
            writeln!(text, "{kept} of its claims are as before.").ok();
        }
        let room = self.desk.run.crew.model(Role::Grader).context() as usize * 3 / 2;
        Ok(clip(&text, room).into())
    }
}
