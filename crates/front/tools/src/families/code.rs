//! Reading code, as C or as instructions.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use engine::{Outside, Source, View};
use program::text::{one_line, shorten};
use program::{Address, Function, Kind, Result, VariableId, Warning};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize, Serializer};

use super::{Elsewhere, Target};
use crate::page::{self, Item, Page, Paging};
use crate::{Context, Effect, Reader, Tool};

/// How many instructions are listed at an address that no function claims.
const LOOSE_INSTRUCTIONS: usize = 32;
const MAX_WARNINGS_SHOWN: usize = 10;
/// A model's page cannot be cut inside a line, so longer lines are shortened.
const MAX_LINE_FOR_MODEL: usize = 16_000;

pub fn tools() -> Vec<Tool> {
    let disassembles = "List instructions. A target in a function gives that function from there on; any other address \
        is decoded in a straight line.";
    vec![
        Tool::new(
            "decompile",
            Effect::Read,
            decompile,
            "Decompile the function at or around the target to C, with current names and comments. Managed code comes as pseudo-code or, from an installed decompiler, as source.",
        ).for_several(),
        Tool::new("disassemble", Effect::Read, disassemble, disassembles).command(
            "disassemble",
            &["target"],
            &[
                "/bin/ls main",
                "/bin/ls 0x4720 --limit 20",
                "/bin/ls main --filter call",
                "/bin/ls main --pcode",
            ],
        ).for_several(),
    ]
}

#[derive(Deserialize, JsonSchema)]
struct Decompile {
    #[serde(flatten)]
    at: Target,
    /// Only so many lines before and after the target's own.
    around: Option<usize>,
    /// The next_cursor of the previous page.
    cursor: Option<String>,
    /// The most lines to return.
    limit: Option<usize>,
    /// How many seconds the decompiler may take.
    timeout_s: Option<f64>,
    /// For managed code. The default is an installed one, unless names or comments have been given.
    decompiler: Option<Choice>,
}

#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Choice {
    Own,
    Ilspycmd,
    Jadx,
    Procyon,
}

#[derive(Serialize, JsonSchema)]
pub struct Decompilation {
    address: Address,
    name: String,
    language: &'static str,
    decompiler: &'static str,
    code: String,
    total_lines: usize,
    next_cursor: Option<String>,
    #[serde(serialize_with = "variables")]
    #[schemars(with = "Vec<VariableItem>")]
    variables: Arc<Source>,
    warnings: Vec<Warning>,
    /// Where the function is, if the target was an import.
    #[serde(skip_serializing_if = "Option::is_none")]
    library: Option<Elsewhere>,
    #[serde(skip)]
    shown: std::ops::Range<usize>,
}

#[derive(Serialize, JsonSchema)]
struct VariableItem<'s> {
    id: &'s VariableId,
    name: &'s str,
    #[serde(rename = "type")]
    type_name: String,
    is_parameter: bool,
}

fn variables<S: Serializer>(source: &Arc<Source>, to: S) -> std::result::Result<S::Ok, S::Error> {
    to.collect_seq(source.variables.iter().map(|it| VariableItem {
        id: &it.id,
        name: &it.name,
        type_name: render::type_name(&it.ty),
        is_parameter: it.is_parameter,
    }))
}

/// What an agent or a script reads may be cited, so that is always our own.
fn read(
    context: &Context,
    view: &View,
    function: &Function,
    choice: Option<Choice>,
    timeout: Option<Duration>,
) -> Result<Arc<Source>> {
    let named = match choice {
        None | Some(Choice::Own) => None,
        Some(Choice::Ilspycmd) => Some(Outside::Ilspycmd),
        Some(Choice::Jadx) => Some(Outside::Jadx),
        Some(Choice::Procyon) => Some(Outside::Procyon),
    };
    if let Some(tool) = named {
        context.check_unconfined("use an outside decompiler, whose text could not be cited")?;
        return view.decompile_outside(function, tool, timeout, true).map(Arc::new);
    }
    let mut own = view.read_as_c(function, timeout)?;
    let may_choose = choice.is_none()
        && context.workspace.is_none()
        && view.facts().managed.is_some()
        && !says_more(view, function, &own);
    let tool =
        Outside::ALL.into_iter().find(|it| may_choose && it.reads(view.image().arch) && it.find().is_some());
    match tool.map(|it| view.decompile_outside(function, it, timeout, false)) {
        Some(Ok(source)) => return Ok(source.into()),
        Some(Err(error)) => Arc::make_mut(&mut own)
            .warnings
            .push(Warning::new(format!("this is pseudo-code: {}", error.message))),
        None => {}
    }
    Ok(own)
}

/// Whether pseudo-code has something that an outside decompiler cannot know.
fn says_more(view: &View, function: &Function, own: &Source) -> bool {
    let is_renamed =
        |it: &Address| view.facts().name_at(*it).is_some_and(|stated| stated.name != view.name(*it));
    let has_remark = own.has_remarks || !own.comment_lines.is_empty();
    let has_proxies = view.facts().functions.iter().any(|it| it.thunk_to.is_some());
    let variables = view.knowledge().keyed(Kind::VariableName, view.image().rva(function.entry));
    own.anchors.is_empty()
        || has_remark
        || has_proxies
        || own.mentions.keys().any(is_renamed)
        || variables.count() > 0
}

fn decompile(context: &Context, input: Decompile) -> Result<Decompilation> {
    let (timeout, start) = (page::seconds(input.timeout_s)?, page::position(input.cursor.as_deref())?);
    let own = context.view(&input.at.of.binary)?;
    // An import's name means its definition, but the address of its thunk means the thunk.
    let is_name = !input.at.target.trim_start().starts_with(|c: char| c.is_ascii_digit());
    let provider = is_name.then(|| own.provider(own.resolve(&input.at.target).ok()?)).flatten();
    let (view, target) = match &provider {
        Some(provider) => (provider.program.view()?, provider.address.to_string()),
        None => (own, input.at.target),
    };
    let mut source = read(context, &view, view.resolve_function(&target)?, input.decompiler, timeout)?;
    if context.reader == Reader::Model && source.lines.iter().any(|line| line.len() > MAX_LINE_FOR_MODEL) {
        let long = Arc::make_mut(&mut source).lines.iter_mut().filter(|line| line.len() > MAX_LINE_FOR_MODEL);
        long.for_each(|line| *line = shorten(line, MAX_LINE_FOR_MODEL).into_owned());
    }
    let (mut start, mut end) = (start.min(source.lines.len()), source.lines.len());
    if let Some(reach) = input.around.filter(|_| start == 0) {
        let address = view.resolve(&target)?;
        let own = if address == source.entry { 0 } else { source.line_of(address) };
        (start, end) =
            (own.saturating_sub(reach).min(end), end.min(own.saturating_add(reach).saturating_add(1)));
    }
    let count = page::fitting(source.lines[start..end].iter().map(String::len), input.limit, context.reader)?;
    let library = provider.map(|provider| Elsewhere::new(&provider.program, provider.address));
    Ok(Decompilation { library, ..part_of(source, start..start + count) })
}

/// The whole of a function, as the `decompile` tool would return it.
pub fn describe(source: Source) -> Decompilation {
    let all = 0..source.lines.len();
    part_of(source.into(), all)
}

/// As many lines as have at most this many characters.
pub fn first_page(source: Source, mut room: usize) -> Decompilation {
    let count = source
        .lines
        .iter()
        .take_while(|line| room.checked_sub(line.len() + 1).map(|left| room = left).is_some())
        .count();
    part_of(source.into(), 0..count)
}

fn part_of(source: Arc<Source>, shown: std::ops::Range<usize>) -> Decompilation {
    let mut code = source.lines[shown.clone()].join("\n");
    code.extend((!shown.is_empty()).then_some('\n'));
    Decompilation {
        address: source.entry,
        name: source.name.clone(),
        language: source.language,
        decompiler: source.decompiler,
        code,
        total_lines: source.lines.len(),
        next_cursor: page::cursor(shown.end, source.lines.len()),
        warnings: source.warnings.clone(),
        variables: source,
        library: None,
        shown,
    }
}

impl fmt::Display for Decompilation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let place = self.library.as_ref().map_or_else(|| self.address.to_string(), Elsewhere::to_string);
        let place = match (self.language, self.decompiler) {
            ("c", _) => place,
            (_, Source::OWN) => format!("{place}, as pseudo-code"),
            (_, other) => format!("{place} {}, by {other}", self.name),
        };
        writeln!(f, "{}", Source::comment(&place))?;
        // C has each at its place.
        for warning in self.warnings.iter().filter(|_| self.language != "c").take(MAX_WARNINGS_SHOWN) {
            writeln!(f, "{}", Source::comment(&format!("warning: {}", shorten(&warning.to_string(), 200))))?;
        }
        if self.shown.start > 0 {
            writeln!(
                f,
                "{}",
                Source::comment(&format!(
                    "from line {} of {}",
                    self.shown.start + 1,
                    self.variables.heading()
                ))
            )?;
        }
        f.write_str(&self.code)?;
        let (first, last, total) = (self.shown.start + 1, self.shown.end, self.total_lines);
        self.next_cursor.iter().try_for_each(|next| {
            write!(
                f,
                "// lines {first}-{last} of {total}; for more, call decompile and pass cursor \"{next}\""
            )
        })
    }
}

#[derive(Deserialize, JsonSchema)]
struct Disassemble {
    #[serde(flatten)]
    at: Target,
    /// List the whole function as the decompiler's p-code instead.
    pcode: Option<bool>,
    #[serde(flatten)]
    paging: Paging,
}

#[derive(Serialize, JsonSchema)]
struct InstructionItem {
    address: Address,
    bytes: String,
    text: String,
    /// The names and strings behind the addresses that it mentions.
    note: Option<String>,
    comment: Option<String>,
    /// The number of the basic block, for p-code.
    #[serde(skip_serializing_if = "Option::is_none")]
    block: Option<u32>,
    #[serde(skip)]
    with_bytes: bool,
}

fn disassemble(context: &Context, input: Disassemble) -> Result<Page<InstructionItem>> {
    let (view, address) = input.at.resolve(context)?;
    let (program, paging) = (view.program(), &input.paging);
    if input.pcode == Some(true) {
        let body = dataflow::Body::of(&view, view.resolve_function(&input.at.target)?)?;
        let items = body.pcode.operations.iter().map(|operation| InstructionItem {
            address: operation.address,
            bytes: String::new(),
            text: body.text(&view, operation),
            note: None,
            comment: None,
            block: Some(operation.block),
            with_bytes: false,
        });
        return paging.page(context.reader, "address, block, operation; a value is name.number:size", items);
    }
    let function = program.function_around(address);
    // A pointer to Thumb code is odd.
    let address = program::Address(address.0 & !u64::from(function.is_some_and(|it| it.thumb)));
    let mut listing =
        function.map(|function| program.function_listing(function.entry)).transpose()?.unwrap_or_default();
    match listing.iter().position(|instruction| instruction.address == address) {
        Some(first) => drop(listing.drain(..first)),
        None => {
            let count = paging.limit.unwrap_or(LOOSE_INSTRUCTIONS).min(page::MAX_LIMIT);
            listing = program.linear_listing(address, count as u32)?;
        }
    }
    let items = listing.into_iter().map(|instruction| InstructionItem {
        address: instruction.address,
        bytes: hex::encode(&instruction.bytes),
        note: engine::describe::note(&view, &instruction),
        comment: view.comment(instruction.address).map(str::to_owned),
        text: instruction.text,
        block: None,
        with_bytes: context.reader != Reader::Model,
    });
    paging.page(
        context.reader,
        view.function_name(address).map_or("not in a function".into(), |name| format!("in {name}")),
        items,
    )
}

impl Item for InstructionItem {
    fn texts(&self) -> impl Iterator<Item = &str> {
        [Some(&self.text), self.note.as_ref(), self.comment.as_ref()]
            .into_iter()
            .flatten()
            .map(String::as_str)
    }
}

impl fmt::Display for InstructionItem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}  ", self.address)?;
        self.block.iter().try_for_each(|block| write!(f, "b{block}  "))?;
        if self.with_bytes {
            write!(f, "{:20}  ", self.bytes)?;
        }
        f.write_str(&self.text)?;
        let mut remarks = self.note.iter().chain(&self.comment);
        remarks.try_for_each(|remark| {
            write!(f, "  ; {}", one_line(&shorten(remark, program::text::SHOWN_CHARACTERS)))
        })
    }
}
