//! What other servers tell about a program, and our tools have in another form.

use std::collections::BTreeMap;

use engine::View;
use program::inspection::Edge;
use program::{
    Address, Arch, Error, Function, Instruction, Kind, Reference, ReferenceKind, Result, Storage, Variable,
};

/// A function's prototype, in pieces.
pub struct Heading {
    pub text: String,
    pub result: String,
    /// From its opening bracket on.
    pub list: String,
    /// The parameters first.
    pub variables: Vec<Variable>,
}

impl Heading {
    pub fn of(view: &View, function: &Function) -> Result<Self> {
        let source = view.read_as_c(function, None)?;
        let text = source.heading().to_owned();
        let (result, list) = text.split_once(&format!("{}(", source.name)).unwrap_or_default();
        Ok(Self {
            result: result.trim().into(),
            list: format!("({list}"),
            variables: source.variables.clone(),
            text,
        })
    }

    pub fn parameters(&self) -> impl Iterator<Item = &Variable> {
        self.variables.iter().filter(|it| it.is_parameter)
    }
}

/// Empty where a processor has only one.
pub fn convention(view: &View, function: &Function) -> &'static str {
    let stated = view.value(Kind::Prototype, function.entry).unwrap_or_default();
    let in_registers =
        function.signature.parameters.iter().filter(|it| matches!(it.storage, Storage::Register(_)));
    let named = ["cdecl", "stdcall", "fastcall", "thiscall"]
        .into_iter()
        .find(|it| stated.contains(&format!("__{it}")));
    named.unwrap_or(match (view.image().arch, in_registers.count()) {
        (Arch::X86_64, _) | (Arch::X86, 2..) => "fastcall",
        (Arch::X86, 1) => "thiscall",
        (Arch::X86, _) if function.signature.pops > 0 => "stdcall",
        (Arch::X86, _) => "cdecl",
        _ => "",
    })
}

pub fn end(function: &Function) -> Address {
    function.chunks.iter().find(|it| it.contains(function.entry)).map_or(function.entry, |it| it.end)
}

pub fn instruction(view: &View, address: Address) -> Result<Instruction> {
    let found = view.program().linear_listing(address, 1)?.pop();
    found.ok_or_else(|| Error::not_found(format!("there is no instruction at {address}")))
}

/// The edges between a function's instructions, each with whether it is a jump. References leave these out.
pub fn flows(view: &View, function: &Function) -> Result<Vec<(Address, Address, Edge)>> {
    let (listing, mut all) = (view.program().function_listing(function.entry)?, Vec::new());
    let starts = std::collections::BTreeSet::from_iter(listing.iter().map(|it| it.address));
    for block in view.blocks(function)? {
        let own = Vec::from_iter(starts.range(block.span.start..block.span.end).copied());
        all.extend(own.windows(2).map(|pair| (pair[0], pair[1], Edge::Next)));
        all.extend(
            own.last()
                .into_iter()
                .flat_map(|last| block.successors.iter().map(|(to, edge)| (*last, *to, *edge))),
        );
    }
    Ok(all)
}

/// References with one end at exactly this address, with the flow inside its function. No kind means falling through.
pub fn links(
    view: &View,
    address: Address,
    is_to: bool,
) -> Result<Vec<(Address, Address, Option<ReferenceKind>)>> {
    let references = if is_to { view.references_to(address)? } else { view.references_from(address)? };
    let own = references.into_iter().filter(|it| is_to || it.from == address);
    let mut all = Vec::from_iter(own.map(|Reference { from, to, kind }| (from, to, Some(kind))));
    if let Some(function) = view.program().function_around(address) {
        let flows =
            flows(view, function)?.into_iter().filter(|it| address == if is_to { it.1 } else { it.0 });
        all.extend(
            flows.map(|(from, to, edge)| (from, to, (edge != Edge::Next).then_some(ReferenceKind::Jump))),
        );
    }
    all.sort_unstable();
    all.dedup();
    Ok(all)
}

/// How often each address is referred to.
pub fn reference_counts(view: &View) -> Result<BTreeMap<Address, usize>> {
    let mut counts = BTreeMap::new();
    view.program().references()?.iter().for_each(|it| *counts.entry(it.to).or_default() += 1);
    Ok(counts)
}

pub struct Global {
    pub address: Address,
    pub name: String,
    /// Empty if none is known.
    pub ty: String,
    pub typed: Option<program::Type>,
    pub size: u32,
}

/// What is at each address. A function's type is its prototype.
pub fn describe(view: &View, addresses: impl IntoIterator<Item = Address>) -> Result<Vec<Global>> {
    let addresses = Vec::from_iter(addresses);
    let declared = view.declarations(addresses.iter().map(|it| (*it, String::new())).collect())?;
    let global = |(address, declared): (Address, program::inspection::Declared)| {
        let string = view
            .facts()
            .string_around(address)
            .filter(|it| it.address == address && declared.text.is_empty());
        let name = view.name(address).into();
        match string.map(|it| it.size + 1) {
            Some(size) => Global {
                address,
                name,
                ty: format!("char[{size}]"),
                typed: Some(program::Type::Char(1).array(size)),
                size,
            },
            None => Global { address, name, ty: declared.text, typed: declared.ty, size: declared.size },
        }
    };
    Ok(addresses.into_iter().zip(declared).map(global).collect())
}

pub fn global(view: &View, address: Address) -> Result<Global> {
    describe(view, [address]).map(|mut all| all.remove(0))
}

pub fn is_data(view: &View, address: Address) -> bool {
    let image = view.image();
    image.is_mapped(address)
        && view.program().function_around(address).is_none()
        && image.import_at(address).is_none_or(|it| it.copied)
}

/// The data that has a name or a type, or that something refers to and that is no string.
pub fn globals(view: &View) -> Result<Vec<Global>> {
    let given = [Kind::Name, Kind::DataType].into_iter().flat_map(|kind| view.knowledge().all(kind));
    let used = view
        .program()
        .references()?
        .iter()
        .map(|it| it.to)
        .filter(|it| view.facts().string_around(*it).is_none());
    let all = given
        .map(|it| view.image().address(it.0.rva))
        .chain(view.facts().names.iter().map(|it| it.address))
        .chain(used);
    describe(view, std::collections::BTreeSet::from_iter(all).into_iter().filter(|it| is_data(view, *it)))
}

/// At least one byte, and as many more as are mapped.
pub fn read(view: &View, address: Address, size: usize, most: usize) -> Result<Vec<u8>> {
    if !(1..=most).contains(&size) {
        return Err(Error::invalid(format!("the size must be from 1 to {most} bytes")));
    }
    let bytes = view.program().read(address, size as u32)?;
    Some(bytes)
        .filter(|it| !it.is_empty())
        .ok_or_else(|| Error::not_found(format!("nothing is mapped at {address}")))
}

/// Bytes as IDA and Ghidra write them, in the form that `search` takes.
pub fn byte_pattern(pattern: &str) -> String {
    let byte = |word: &str| match word.trim_start_matches("0x") {
        "?" => "??".into(),
        digit if digit.len() == 1 => format!("0{digit}"),
        word => word.to_owned(),
    };
    let part = |(index, part): (usize, &str)| match index % 2 {
        0 => part.split([' ', ',']).map(byte).collect(),
        _ => hex::encode(part),
    };
    pattern.split('"').enumerate().map(part).collect()
}
