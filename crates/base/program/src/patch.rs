//! Changes to a program's bytes. A patch is stored as JSON, so its fields are part of the store's format.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Address, Entity, Image, Kind, Knowledge, Rva, Span};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Level {
    Bytes,
    Assembly,
    Inject,
    Function,
}

/// What written bytes are to the analysis.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Content {
    /// They take the place of the program's own, and are whatever those were.
    Replacement,
    /// New code that a function jumps to, and that counts as part of it.
    Continuation,
    /// New code that is called.
    Function,
    Data,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Write {
    pub rva: Rva,
    #[serde(with = "hex")]
    pub bytes: Vec<u8>,
    pub content: Content,
    pub is_thumb: bool,
}

impl Write {
    pub fn span(&self, image: &Image) -> Span {
        Span::new(image.address(self.rva), self.bytes.len() as u64)
    }

    fn overlaps(&self, other: &Self) -> bool {
        let span = |it: &Self| Span::new(Address(it.rva.0), it.bytes.len() as u64);
        span(self).overlap(span(other)).is_some()
    }
}

/// A library's function or variable that the system's loader is to put in `slot`. A word of zeros follows it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct AddedImport {
    pub name: String,
    pub library: Option<String>,
    pub slot: Rva,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Patch {
    /// That of its preview.
    pub id: String,
    pub level: Level,
    pub target: Rva,
    pub source: String,
    pub reason: String,
    pub writes: Vec<Write>,
    /// Words that hold an address in the image, each with that address. They move with the image.
    pub pointers: Vec<(Rva, Rva)>,
    pub imports: Vec<AddedImport>,
    /// What it calls or reads that other patches added.
    pub uses: Vec<Rva>,
    pub kept: Option<Kept>,
}

/// What stays true of a function that has got an adapter. The analysis would take each register that the adapter
/// saves for an argument, and for changed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Kept {
    pub function: Rva,
    /// The registers that may hold its arguments.
    pub arguments: Vec<String>,
    /// The scratch registers that it leaves alone.
    pub spared: Vec<String>,
}

impl Patch {
    pub fn entity(&self) -> Entity {
        Entity::keyed(Kind::Patch, self.target, &self.id)
    }

    pub fn stored(&self) -> String {
        serde_json::to_string(self).unwrap_or_default()
    }

    pub fn read(stored: &str) -> Option<Self> {
        serde_json::from_str(stored).ok()
    }

    /// Those in force, each with the entity that holds it. That is not its own if it replaced another.
    pub fn all(knowledge: &Knowledge) -> impl Iterator<Item = (&Entity, Self)> {
        knowledge.all(Kind::Patch).filter_map(|(entity, value)| Some((entity, Self::read(value)?)))
    }

    /// The knowledge, with the corrections that tell the analysis what its patches have added.
    pub fn with_implied(knowledge: &Knowledge) -> Knowledge {
        let mut all = knowledge.clone();
        for write in Self::all(knowledge).flat_map(|it| it.1.writes) {
            let implied = match write.content {
                Content::Replacement => None,
                Content::Continuation => Some((Kind::Function, "no".into())),
                Content::Function if write.is_thumb => Some((Kind::Mode, "thumb".into())),
                Content::Function => Some((Kind::Function, "yes".into())),
                Content::Data => Some((Kind::Data, write.bytes.len().to_string())),
            };
            let implied = implied.map(|(kind, value)| (Entity::at(kind, write.rva), value));
            if let Some((entity, value)) = implied.filter(|it| knowledge.get(&it.0).is_none()) {
                all.set(entity, Some(value));
            }
        }
        all
    }

    /// What it is and why, for a history or a debate.
    pub fn summary(&self) -> String {
        let reason = if self.reason.is_empty() { String::new() } else { format!(" ({})", self.reason) };
        format!("{}{reason}: {}", self.id, self.source)
    }

    pub fn overlaps(&self, other: &Self) -> bool {
        self.writes.iter().any(|mine| other.writes.iter().any(|theirs| mine.overlaps(theirs)))
    }

    pub fn touches(&self, span: Span, image: &Image) -> bool {
        self.writes.iter().any(|it| it.span(image).overlap(span).is_some())
    }

    /// Whether it added what is at `rva`.
    pub fn provides(&self, rva: Rva) -> bool {
        let holds = |it: &Write| rva.0.wrapping_sub(it.rva.0) < it.bytes.len() as u64;
        self.writes.iter().any(|it| it.content != Content::Replacement && holds(it))
    }
}

/// Where a file can take more code and data. It depends on the unpatched file alone, so that no patch moves
/// when another comes or goes.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Room {
    /// Or why the file can have none.
    pub annex: Result<Annex, String>,
    /// What is unused between the end of the code and the end of its page.
    pub slack: Option<Span>,
}

/// The addresses of two new segments. Each is as large as patches need.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Annex {
    pub data: Span,
    pub code: Span,
}

impl Annex {
    pub const DATA_SIZE: u64 = 0x4_0000;
    pub const CODE_SIZE: u64 = 0x100_0000;

    pub fn at(start: Address) -> Self {
        let data = Span::new(start, Self::DATA_SIZE);
        Self { data, code: Span::new(data.end, Self::CODE_SIZE) }
    }
}

/// What a function does with registers, judged from its instructions.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct RegisterUse {
    /// The general registers that the ABI says a callee must save.
    pub callee_saved: Vec<String>,
    /// Those that a callee must save, but that it may return with changed.
    pub unsaved: Vec<String>,
    /// Those that a callee need not save, but that a caller reads after calling it, with one such call.
    pub relied_on: Vec<(String, Address)>,
    /// Those that a callee need not save, and that it may change.
    pub changed: Vec<String>,
    /// And those that it does not.
    pub spared: Vec<String>,
    pub arguments: Vec<String>,
    /// How far from where it started the stack pointer is at each return, where that is known. Distinct.
    pub stack_at_returns: Vec<i64>,
    /// Each instruction after which control can go on to the next, with the address of that one.
    pub fall_throughs: Vec<(Address, Address)>,
}

/// How an x86 instruction depends on its own address, which moving it has to make up for.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum PositionDependence {
    None,
    Call(Address),
    Jump(Address),
    /// With its mnemonic.
    ConditionalJump(String, Address),
    /// `loop` or `jcxz`, which have no long form.
    ShortJump(Address),
    /// A call of the next instruction, made for the address that it pushes.
    PushesNextAddress,
    /// A call of a helper that only puts the return address in the register of this number.
    LoadsNextAddress(u8),
    /// An operand that counts from the instruction's end, with where its displacement starts in the instruction.
    RelativeOperand(usize, Address),
    /// It is invalid, or cannot be written for another address.
    Fixed,
}
