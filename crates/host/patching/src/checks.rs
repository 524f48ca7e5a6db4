//! What a patched function has to keep true for the code around it.

use std::fmt;

use engine::View;
use program::patch::{Content, Level, Patch, RegisterUse};
use program::{Address, Function, Result, Span};
use schemars::JsonSchema;
use serde::Serialize;

#[derive(Clone, Copy, PartialEq, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    Passed,
    Warning,
    Blocked,
}

#[derive(Serialize, JsonSchema)]
pub struct Check {
    pub name: &'static str,
    pub status: Status,
    pub detail: String,
}

impl Check {
    pub fn new(name: &'static str, status: Status, detail: impl Into<String>) -> Self {
        Self { name, status, detail: detail.into() }
    }

    fn unless(name: &'static str, problem: Option<String>, otherwise: &str) -> Self {
        problem.map_or(Self::new(name, Status::Passed, otherwise), |it| Self::new(name, Status::Blocked, it))
    }
}

impl fmt::Display for Check {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (status, detail) = (program::text::spelling(self.status), program::text::one_line(&self.detail));
        write!(f, "{status:8} {}: {detail}", self.name)
    }
}

/// The places after the span's start that the function jumps to.
pub fn landings(view: &View, function: &Function, span: Span) -> Result<Vec<Address>> {
    let edges = view.blocks(function)?.into_iter().flat_map(|it| it.successors);
    let targets = edges.filter(|it| it.1 != program::inspection::Edge::Next).map(|it| it.0);
    Ok(targets.filter(|it| span.start < *it && *it < span.end).collect())
}

/// Those about the bytes that a patch overwrites.
pub fn of_writes(before: &View, after: &View, patch: &Patch) -> Result<Vec<Check>> {
    let mut checks = Vec::new();
    for write in patch.writes.iter().filter(|it| it.content == Content::Replacement) {
        let span = write.span(after.image());
        if let Some(place) = after
            .relocated(span)?
            .iter()
            .find(|it| patch.pointers.iter().all(|own| after.image().address(own.0) != **it))
        {
            let detail =
                format!("the system's loader changes the word at {place}, so it will not hold these bytes");
            checks.push(Check::new("relocation", Status::Warning, detail));
        }
        if patch.level != Level::Assembly
            && (patch.level != Level::Bytes || before.program().function_around(span.start).is_none())
        {
            continue;
        }
        let function = after.program().function_around(span.start);
        let mut listing = match function.filter(|_| patch.level == Level::Bytes) {
            Some(function) => after.program().function_listing(function.entry)?,
            None => after.program().linear_listing(span.start, span.size() as u32)?,
        };
        listing.retain(|it| it.span().overlap(span).is_some());
        let overhangs =
            |it: &&program::Instruction| patch.level == Level::Assembly && it.span().end > span.end;
        let bad = listing.iter().find(|it| it.text == "(bad)").or(listing.iter().find(overhangs));
        let problem = bad.map(|it| format!("the bytes at {} are not a whole instruction", it.address));
        checks.push(Check::unless("disassembly", problem, "the new bytes read back as whole instructions"));
        for landing in function.map(|it| landings(after, it, span)).transpose()?.into_iter().flatten() {
            if listing.iter().all(|it| it.address != landing) {
                checks.push(Check::new(
                    "jumps",
                    Status::Blocked,
                    format!("a jump leads to {landing}, inside a new instruction"),
                ));
            }
        }
    }
    Ok(checks)
}

/// Blocks a patch after which control falls out of the function's code, into whatever comes next. `old` is the
/// function before the patch, unless the patch adds it.
pub fn of_end(
    after: &View,
    patch: &Patch,
    old: Option<(&Function, &RegisterUse)>,
    new: &RegisterUse,
) -> Check {
    let code = patch.writes.iter().filter(|it| it.content != Content::Data).map(|it| it.span(after.image()));
    let own = Span::merge(
        code.chain(old.iter().flat_map(|(function, _)| function.chunks.iter().copied())).collect(),
    );
    let is_own = |address: Address| Span::find(&own, address, |span| *span).is_some();
    // A function may end in a call that does not come back, or lead into the next on purpose.
    let fell_before =
        |to: Address| old.is_some_and(|(_, used)| used.fall_throughs.iter().any(|it| it.1 == to));
    let escape =
        new.fall_throughs.iter().find(|(from, to)| is_own(*from) && !is_own(*to) && !fell_before(*to));
    let problem = escape.map(|(from, to)| {
        format!("after {from} it runs off its end, into {to}; end it with a return or a jump")
    });
    Check::unless("end", problem, "it does not run off its end")
}

fn list(names: &[&String]) -> Option<String> {
    Some(Vec::from_iter(names.iter().map(|it| it.to_lowercase())).join(", ")).filter(|it| !it.is_empty())
}

/// `mismatch` comes from a replacement's prototype, and `clobbered` from emulating it.
pub fn of_function(
    [old, new]: [(&Function, &RegisterUse); 2],
    level: Level,
    mismatch: Option<String>,
    clobbered: &[String],
) -> Vec<Check> {
    let pops = [old.0, new.0].map(|it| it.signature.pops);
    let odd_stack = new.1.stack_at_returns.iter().find(|it| !old.1.stack_at_returns.contains(it));
    let convention = match odd_stack.zip(old.1.stack_at_returns.first()) {
        _ if mismatch.is_some() => {
            mismatch.map(|it| it + "; if the old prototype is wrong, correct it first")
        }
        _ if old.0.returns && new.0.returns && pops[0] != pops[1] => {
            Some(format!("it takes {} bytes off its caller's stack, and the old one {}", pops[1], pops[0]))
        }
        Some((new, old)) => Some(format!(
            "it returns with the stack pointer {} bytes from where the old one did",
            (new - old).abs()
        )),
        None => None,
    };
    let mut unsaved = Vec::from_iter(new.1.unsaved.iter().filter(|it| !old.1.unsaved.contains(it)));
    unsaved.extend(clobbered.iter().filter(|it| !new.1.unsaved.contains(it) || old.1.unsaved.contains(it)));
    let unsaved = list(&unsaved).map(|it| format!("it changes {it}, which a callee must save"));
    let mut checks = vec![
        Check::unless(
            "calling convention",
            convention,
            "its parameters and result are where the old one has them",
        ),
        Check::unless("saved registers", unsaved, "it keeps what a callee must save"),
    ];
    // A replacement saves these itself.
    for (name, call) in
        old.1.relied_on.iter().filter(|it| level != Level::Function && new.1.changed.contains(&it.0))
    {
        let detail = format!(
            "the caller at {call} counts on {} being left alone, and the new code may change it",
            name.to_lowercase()
        );
        checks.push(Check::new("scratch registers", Status::Warning, detail));
    }
    checks
}

/// A patch in C usually starts from the function's decompiled C, and inherits its faults.
pub fn of_decompiled(view: &View, function: &Function) -> Option<Check> {
    let warnings = view.decompile_checked(function).ok()?.warnings;
    let all = Vec::from_iter(warnings.iter().take(3).map(ToString::to_string)).join("; ");
    (!all.is_empty()).then(|| {
        Check::new("decompiled", Status::Warning, format!("the function's own C may be wrong: {all}"))
    })
}
