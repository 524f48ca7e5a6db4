//! A method's instructions, its blocks, and what it is known by in another build.

use std::hash::{BuildHasher, Hash, Hasher};

use program::inspection::{Block, Edge, Features, Sighting, Sought};
use program::text::{quoted, shorten};
use program::{Address, Arch, Error, Instruction, ReferenceKind, Result, Span};
use rustc_hash::{FxBuildHasher, FxHasher};

use crate::module::{Body, MethodId};
use crate::ops::{Action, Code, Constant, Op, Place, Slot};
use crate::{Program, flow};

const MAX_BYTES_SHOWN: u64 = 16;
const MAX_CASES_SHOWN: usize = 64;

pub fn number(value: i64) -> String {
    match value.unsigned_abs() {
        ..4096 => value.to_string(),
        size => format!("{}{size:#x}", if value < 0 { "-" } else { "" }),
    }
}

impl Op {
    /// What its operands name, and what it does with each.
    pub fn named(&self) -> impl Iterator<Item = (Constant, ReferenceKind)> {
        let field = |place: &Place, kind| {
            if let Place::Field(it) | Place::Static(it) = place {
                Some((Constant::Field(*it), kind))
            } else {
                None
            }
        };
        let one = match &self.action {
            Action::Constant(
                it @ (Constant::Text(_) | Constant::Type(_) | Constant::Method(_) | Constant::Field(_)),
            ) => Some((*it, ReferenceKind::Address)),
            Action::Call(method, _) => Some((Constant::Method(*method), ReferenceKind::Call)),
            Action::Load(place) => field(place, ReferenceKind::Read),
            Action::Store(place) => field(place, ReferenceKind::Write),
            Action::Address(place) => field(place, ReferenceKind::Address),
            Action::Cast(ty)
            | Action::As(ty)
            | Action::Is(ty)
            | Action::New(ty)
            | Action::NewArray(ty)
            | Action::ArrayOf(ty)
            | Action::Other(_, Some(ty)) => Some((Constant::Type(*ty), ReferenceKind::Address)),
            _ => None,
        };
        let given = if let Action::Dynamic(site) = &self.action { &site.2[..] } else { &[] };
        one.into_iter().chain(given.iter().map(|it| (*it, ReferenceKind::Address)))
    }

    pub fn number(&self) -> Option<i64> {
        match self.action {
            Action::Constant(Constant::Int(number)) => Some(number.into()),
            Action::Constant(Constant::Long(number)) => Some(number),
            _ => self
                .inputs
                .iter()
                .find_map(|it| if let Slot::Number(it) = it { Some((*it).into()) } else { None }),
        }
    }
}

impl Program<'_> {
    pub(crate) fn address_of(&self, constant: Constant) -> Option<Address> {
        match constant {
            Constant::Text(text) => Some(self.module[text].address),
            Constant::Type(ty) => self.module.class_of(ty).map(|it| it.address),
            Constant::Method(method) => Some(self.module[method].address),
            Constant::Field(field) => Some(self.module[field].address),
            _ => None,
        }
    }

    fn operand(&self, constant: Constant) -> Option<String> {
        let module = &self.module;
        Some(match constant {
            Constant::Text(text) => quoted(&shorten(&module[text].text, 400)),
            Constant::Type(ty) => module[ty].name.to_string(),
            Constant::Field(field) => module.field_name(field),
            Constant::Method(id) => format!("{}({})", module.method_name(id), self.parameters(id)),
            _ => return None,
        })
    }

    pub(crate) fn parameters(&self, id: MethodId) -> String {
        let names =
            self.module[self.module[id].signature].parameters.iter().map(|it| &*self.module[*it].name);
        Vec::from_iter(
            names.map(|it| {
                crate::dotnet::types::alias(it).filter(|_| self.image.arch == Arch::Cil).unwrap_or(it)
            }),
        )
        .join(", ")
    }

    fn text(&self, code: &Code, op: &Op) -> String {
        let cases = if let Action::Switch(cases) = &op.action { &cases[..] } else { &[] };
        let cases = cases
            .iter()
            .take(MAX_CASES_SHOWN)
            .map(|(key, target)| format!("{key}: {}", code.address(&code.ops[*target as usize])));
        let named = Vec::from_iter(op.named().filter_map(|it| self.operand(it.0)));
        // A name says more than the token that it has.
        let own =
            Some(op.operands.clone()).filter(|it| !it.is_empty() && (named.is_empty() || self.is_java()));
        format!("{} {}", op.mnemonic, Vec::from_iter(own.into_iter().chain(named).chain(cases)).join(", "))
            .trim_end()
            .into()
    }

    /// The first line stands for the method's header.
    pub fn listing(&self, entry: Address) -> Vec<Instruction> {
        let Some(id) = self.method_at(entry) else { return Vec::new() };
        let bytes =
            |address, size: u64| self.space.slice(Span::new(address, size.min(MAX_BYTES_SHOWN))).to_vec();
        let header = |text: String, size| Instruction {
            address: entry,
            bytes: bytes(entry, size),
            text,
            mentions: Vec::new(),
        };
        let Some(code) = self.code(id, true) else {
            return vec![header(format!(".{}", self.absence(id)), self.module[id].row.size())];
        };
        let instruction = |op: &Op| {
            let behind = |constant| {
                if let Constant::Method(it) = constant {
                    self.recovery.wrapped(self.module[it].target).map(Constant::Method)
                } else {
                    None
                }
            };
            let mentions = op.named().filter_map(|it| self.address_of(behind(it.0).unwrap_or(it.0)));
            let decoded = self.recovery.strings.contains_key(&code.address(op)).then(|| code.address(op));
            let (address, mentions) =
                (code.address(op), decoded.map_or_else(|| mentions.collect(), |it| vec![it]));
            Instruction {
                address,
                bytes: bytes(address, op.size.into()),
                text: self.text(&code, op),
                mentions,
            }
        };
        let first =
            header(code.header.clone(), if entry == code.span.start { code.start - entry } else { 0 });
        [first].into_iter().chain(code.ops.iter().filter(|it| it.size > 0).map(instruction)).collect()
    }

    /// Why a method has no instructions.
    pub(crate) fn absence(&self, id: MethodId) -> &'static str {
        match self.module[id].body {
            Body::Invoke(..) => "pinvoke",
            Body::Jni | Body::Machine(_) => "native",
            Body::Bytecode(..) => "damaged",
            _ => "abstract",
        }
    }

    pub fn blocks(&self, entry: Address) -> Vec<Block> {
        let Some(code) = self.method_at(entry).and_then(|it| self.code(it, false)) else { return Vec::new() };
        let (ranges, at) = (flow::blocks(&code), |index: usize| {
            code.ops.get(index).map_or(code.span.end, |it| code.address(it))
        });
        let block = |range: &std::ops::Range<usize>| {
            let last = &code.ops[range.end - 1];
            let edge = match last.action {
                Action::Switch(_) => Edge::Case,
                Action::Branch(..) => Edge::Taken,
                _ => Edge::Jump,
            };
            let mut successors = Vec::from_iter(
                last.targets()
                    .map(|it| (at(it as usize), edge))
                    .chain(last.falls().then(|| (at(range.end), Edge::Next))),
            );
            successors.sort_by_key(|it| it.0);
            successors.dedup_by_key(|it| it.0);
            let start = if range.start == 0 && entry == code.span.start { entry } else { at(range.start) };
            let instructions = code.ops[range.clone()].iter().filter(|it| it.size > 0).count() as u32;
            Block { span: Span { start, end: at(range.end) }, instructions, successors }
        };
        let mut blocks = Vec::from_iter(ranges.iter().map(block));
        let first = blocks.first().map_or(entry, |it| it.span.start);
        blocks
            .iter_mut()
            .flat_map(|it| &mut it.successors)
            .filter(|it| it.0 == code.start)
            .for_each(|it| it.0 = first);
        blocks
    }

    pub fn features(&self, entry: Address) -> Features {
        let ops =
            self.method_at(entry).and_then(|it| self.code(it, false)).map(|it| it.ops).unwrap_or_default();
        let (ops, mut hasher) = (
            Vec::from_iter(ops.iter().filter(|it| it.size > 0 && it.action != Action::Nothing)),
            FxHasher::default(),
        );
        ops.iter().for_each(|it| (it.mnemonic, it.number()).hash(&mut hasher));
        let stems = Vec::from_iter(ops.iter().map(|it| it.mnemonic.split(['.', '_', '/']).next()));
        let runs = std::collections::BTreeSet::from_iter(
            stems.windows(3).map(|it| FxBuildHasher.hash_one(it) as u32),
        );
        let numbers = std::collections::BTreeSet::from_iter(
            ops.iter().filter_map(|it| it.number()).map(|it| it as u64),
        );
        Features {
            hash: hasher.finish(),
            instructions: ops.len() as u32,
            branches: ops.iter().filter(|it| matches!(it.action, Action::Branch(..))).count() as u32,
            numbers: numbers.into_iter().collect(),
            offsets: Vec::new(),
            runs: runs.into_iter().collect(),
        }
    }

    /// The sightings in each of the methods.
    pub fn find_in_code(&self, entries: &[Address], sought: &Sought) -> Result<Vec<Vec<Sighting>>> {
        let pattern = regex::Regex::new(if let Sought::Text(pattern) = sought { pattern } else { "" })
            .map_err(|error| Error::invalid(error.to_string()))?;
        let find = |code: Code| {
            let sighting = |op: &Op| {
                let number = match sought {
                    Sought::Text(_) => None,
                    Sought::Numbers(wanted) => {
                        let number = op.number()?;
                        let narrow = i32::try_from(number).ok().map(|it| (it as u32).into());
                        Some(
                            [number as u64]
                                .into_iter()
                                .chain(narrow)
                                .find(|it| wanted.binary_search(it).is_ok())?,
                        )
                    }
                };
                Some(Sighting { address: code.address(op), text: self.text(&code, op), number })
                    .filter(|it| pattern.is_match(&it.text))
            };
            code.ops.iter().filter(|it| it.size > 0).filter_map(sighting).collect()
        };
        Ok(entries
            .iter()
            .map(|it| self.method_at(*it).and_then(|it| self.code(it, true)).map(find).unwrap_or_default())
            .collect())
    }
}
