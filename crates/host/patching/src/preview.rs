//! Shows a patch before and after, with the outcome of its checks.

use std::fmt;

use engine::View;
use program::patch::{Content, Level, Patch};
use program::text::one_line;
use program::{Address, Error, ErrorCode, Kind, Result, Span};
use schemars::JsonSchema;
use serde::Serialize;

use crate::Request;
use crate::build::{self, Made};
use crate::checks::{self, Check, Status};
use crate::compare::{self, Comparison};

/// How much of each version's assembly is shown.
const MAX_INSTRUCTIONS: usize = 150;
const MAX_BYTES: u64 = 256;

#[derive(Serialize, JsonSchema)]
pub struct Previewed {
    /// Null if a check blocks the patch.
    preview: Option<String>,
    kind: Level,
    address: Address,
    function: Option<String>,
    /// Where injected or compiled code starts.
    code: Option<Address>,
    /// The ids of the patches that it overlaps, which applying it ends.
    replaces: Vec<String>,
    #[serde(flatten)]
    versions: Versions,
    checks: Vec<Check>,
    /// Null if no function was changed, or emulating it failed.
    comparison: Option<Comparison>,
}

#[derive(Serialize, JsonSchema)]
pub struct Versions {
    before: Version,
    after: Version,
}

#[derive(Serialize, JsonSchema)]
struct Version {
    /// The first of those that are overwritten, in hex.
    bytes: String,
    assembly: Vec<String>,
    c: Option<String>,
}

/// Builds and checks a patch at `place`. Unless a check blocks it, it is kept for applying.
pub fn preview(view: &View, place: &str, mut request: Request) -> Result<Previewed> {
    request.source = request.source.replace("\r\n", "\n").replace('\r', "\n");
    let target = match request.kind {
        Level::Function => view.resolve_function(place)?.entry,
        _ => view.resolve(place)?,
    };
    if let Some(expected) = request.expect.as_ref().map(|it| build::bytes_of(it, "expect")).transpose()? {
        let found = view.program().read(target, expected.len() as u32)?;
        if found != expected {
            let message =
                format!("the bytes at {target} are {}, not {}", hex::encode(found), hex::encode(expected));
            return Err(Error::new(ErrorCode::Conflict, message).hint("check the target with `disassemble`"));
        }
    }
    let id = format!("patch-{:08x}", fastrand::u32(..));
    let previewed = show(view, &request, target, &id);
    if !previewed.as_ref().is_ok_and(|it| it.preview.is_some()) {
        view.release(&id)?;
    }
    previewed
}

/// A patch that overlaps others takes their place, so it is made for the program without them.
fn make(view: &View, request: &Request, target: Address, id: &str) -> Result<(Made, Option<View>)> {
    let (mut bare, mut gone) = (None, Vec::new());
    loop {
        let now = bare.as_ref().unwrap_or(view);
        let made = build::make(now, request, target, id)?;
        let count = gone.len();
        gone.extend(
            Patch::all(now.knowledge())
                .filter(|it| it.1.overlaps(&made.patch))
                .map(|it| (it.0.clone(), None)),
        );
        if gone.len() == count {
            return Ok((made, bare));
        }
        view.release(id)?;
        bare = Some(view.rehearse(&gone)?);
    }
}

fn show(view: &View, request: &Request, target: Address, id: &str) -> Result<Previewed> {
    let (Made { patch, code, mismatch }, bare) = make(view, request, target, id)?;
    let after = view.rehearse(&view.proposals_for(&patch))?;
    let old = overwritten(view, &patch).and_then(|it| view.program().function_around(it.start));
    let new = old.map(|it| it.entry).or(code).and_then(|it| after.facts().function(it));

    let (mut checks, mut comparison, mut end) = (checks::of_writes(view, &after, &patch)?, None, None);
    if let Some((old, new)) = old.zip(new) {
        // What callers expect is what the code did before any patch that this one ends.
        let uses = [bare.as_ref().unwrap_or(view).register_use(old.entry)?, after.register_use(new.entry)?];
        end = Some(checks::of_end(&after, &patch, Some((old, &uses[0])), &uses[1]));
        let is_watched = patch::Processor::takes_c(view.image().arch);
        let watched = if is_watched { &uses[0].callee_saved[..] } else { &[] };
        match compare::compare([(view, old), (&after, new)], &request.inputs, watched) {
            Ok(compared) => comparison = Some(compared),
            Err(error) if error.code == ErrorCode::InvalidArgument && !request.inputs.is_empty() => {
                return Err(error);
            }
            Err(error) => checks.push(Check::new(
                "emulation",
                Status::Warning,
                format!("nothing was compared: {error}"),
            )),
        }
        let clobbered = comparison.as_ref().map_or(&[][..], |it| &it.clobbered);
        checks.extend(checks::of_function(
            [(old, &uses[0]), (new, &uses[1])],
            patch.level,
            mismatch,
            clobbered,
        ));
        checks.extend(
            matches!(patch.level, Level::Function).then(|| checks::of_decompiled(view, old)).flatten(),
        );
    } else if let Some(added) = new {
        end = Some(checks::of_end(&after, &patch, None, &after.register_use(added.entry)?));
    }
    // Whoever writes bytes has taken the code into their own hands.
    let blocked = checks.iter_mut().filter(|it| it.status == Status::Blocked && patch.level == Level::Bytes);
    blocked.for_each(|it| it.status = Status::Warning);
    // But nobody means a function to run into its neighbour.
    checks.extend(end);
    let replaces = Vec::from_iter(view.patches().filter(|it| it.overlaps(&patch)).map(|it| it.id));
    checks.extend(
        replaces
            .iter()
            .map(|it| Check::new("overlap", Status::Warning, format!("it ends {it}, whose place it takes"))),
    );
    for import in &patch.imports {
        let from = import.library.as_deref().unwrap_or("the libraries that it has");
        checks.push(Check::new(
            "imports",
            Status::Warning,
            format!("the program will import {} from {from}", import.name),
        ));
    }

    let previewed = Previewed {
        preview: checks.iter().all(|it| it.status != Status::Blocked).then(|| id.into()),
        kind: patch.level,
        address: target,
        function: old.map(|it| view.name(it.entry).into()),
        versions: Versions::new(view, &after, &patch, code)?,
        code,
        replaces,
        checks,
        comparison,
    };
    if previewed.preview.is_some() {
        view.save_preview(patch, old.map(|it| it.entry))?;
    }
    Ok(previewed)
}

pub fn show_applied(view: &View, id: &str) -> Result<Versions> {
    let edits =
        view.history()?.into_iter().flat_map(|it| it.edits).filter(|it| it.entity.kind == Kind::Patch);
    let patch = edits.filter_map(|it| Patch::read(&it.new?)).find(|it| it.id == id).ok_or_else(|| {
        Error::not_found(format!("no patch `{id}` has been applied")).hint("`list_patches` lists them")
    })?;
    let rivals = Patch::all(view.knowledge()).filter(|it| it.1.id == id || it.1.overlaps(&patch));
    let before = view.rehearse(&Vec::from_iter(rivals.map(|it| (it.0.clone(), None))))?;
    let after = before.rehearse(&before.proposals_for(&patch))?;
    let is_added =
        |at: &Address| before.facts().function(*at).is_none() && patch.provides(view.image().rva(*at));
    Versions::new(&before, &after, &patch, after.facts().functions.iter().map(|it| it.entry).find(is_added))
}

fn overwritten(view: &View, patch: &Patch) -> Option<Span> {
    patch.writes.iter().find(|it| it.content == Content::Replacement).map(|it| it.span(view.image()))
}

impl Versions {
    /// `code` is where the patch's own code starts.
    fn new(before: &View, after: &View, patch: &Patch, code: Option<Address>) -> Result<Self> {
        let overwritten = overwritten(before, patch);
        let old = overwritten.and_then(|it| before.program().function_around(it.start)).map(|it| it.entry);
        let in_code = |write: &&program::patch::Write| {
            write.content != Content::Data && (patch.level != Level::Bytes || old.is_some())
        };
        let (own, added): (Vec<_>, Vec<_>) =
            patch.writes.iter().filter(in_code).partition(|it| it.content == Content::Replacement);
        let spans = Vec::from_iter(own.iter().chain(&added).map(|it| it.span(before.image())));
        Ok(Self {
            before: Version::new(before, overwritten, &spans[..own.len()], &[old])?,
            after: Version::new(after, overwritten, &spans, &[old, code.filter(|it| Some(*it) != old)])?,
        })
    }
}

impl Version {
    fn new(
        view: &View,
        overwritten: Option<Span>,
        code: &[Span],
        entries: &[Option<Address>],
    ) -> Result<Self> {
        let (program, mut assembly) = (view.program(), Vec::new());
        for span in code {
            let mut listing = match program.function_around(span.start) {
                Some(function) => program.function_listing(function.entry)?,
                None => {
                    program.linear_listing(span.start, span.size().min(MAX_INSTRUCTIONS as u64) as u32)?
                }
            };
            listing.retain(|it| it.span().overlap(*span).is_some());
            listing.dedup_by(|next, kept| next.text == kept.text && is_trap(&next.text));
            assembly.extend(
                listing
                    .iter()
                    .map(|it| format!("{}  {}", it.address, engine::describe::instruction(view, it))),
            );
        }
        if assembly.len() > MAX_INSTRUCTIONS {
            let more = format!("and {} more", assembly.split_off(MAX_INSTRUCTIONS).len());
            assembly.push(more);
        }
        let functions = entries.iter().filter_map(|it| view.facts().function((*it)?));
        let text = |function| {
            view.decompile(function, None)
                .map_or_else(|error| format!("// {error}"), |it| it.lines.join("\n"))
        };
        let bytes =
            overwritten.map(|it| program.read(it.start, it.size().min(MAX_BYTES) as u32)).transpose()?;
        let c = Some(Vec::from_iter(functions.map(text)).join("\n\n")).filter(|it| !it.is_empty());
        Ok(Self { bytes: hex::encode(bytes.unwrap_or_default()), assembly, c })
    }
}

fn is_trap(text: &str) -> bool {
    ["int3", "udf", "brk"].iter().any(|it| text.starts_with(it))
}

impl fmt::Display for Versions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (title, version) in [("before", &self.before), ("after", &self.after)] {
            if !version.assembly.is_empty() {
                writeln!(f, "{title}:")?;
                version.assembly.iter().try_for_each(|line| writeln!(f, "  {}", one_line(line)))?;
            } else if !version.bytes.is_empty() {
                writeln!(f, "{title}: {}", version.bytes)?;
            }
        }
        let [old, new] =
            [&self.before, &self.after].map(|it| it.c.as_ref().map_or(String::new(), |it| format!("{it}\n")));
        let changes = similar::TextDiff::configure()
            .algorithm(similar::Algorithm::Patience)
            .diff_lines(&old, &new)
            .unified_diff()
            .to_string();
        match changes.is_empty() {
            _ if new.is_empty() => Ok(()),
            true => writeln!(f, "\nThe C is unchanged."),
            false => write!(f, "\n{changes}"),
        }
    }
}

impl fmt::Display for Previewed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{}", self.versions)?;
        self.checks.iter().try_for_each(|check| writeln!(f, "{check}"))?;
        self.comparison.iter().try_for_each(|comparison| writeln!(f, "{comparison}"))?;
        self.code.iter().try_for_each(|address| writeln!(f, "the new code is at {address}"))?;
        match &self.preview {
            Some(id) => write!(f, "nothing has changed yet; apply it as {id}"),
            None => write!(f, "a check blocks this patch, so it cannot be applied"),
        }
    }
}
