//! DWARF's functions and variables.

use std::collections::HashMap;

use gimli::{AttributeValue, DwAt, Operation, RunTimeEndian};
use object::Object;
use program::{
    Arch, DebugFormat, DeclaredFunction, FrameBase, Local, Parameter, Prototype, RegisterLocal, Span, Type,
};

use super::dwarf_files::{self, Split, Unit};
use super::dwarf_types::{Bytes, Entry, Types};
use super::table::identifier;
use super::{Findings, MAX_LOCALS, Outcome, damaged};

/// How many blocks and inlined calls of a function are searched for variables.
const MAX_SCOPES: usize = 4096;
/// How many places of one variable are read.
const MAX_PLACES: usize = 64;

/// `parts` are the files that split DWARF or `dwz` has put some of it in.
pub fn read(findings: &mut Findings, file: &object::File, parts: &[object::File]) -> Outcome {
    let sections = dwarf_files::sections(file, findings.is_object.then_some(&findings.loaded.image))?;
    let endian = if file.is_little_endian() { RunTimeEndian::Little } else { RunTimeEndian::Big };
    let shared = shared_part(file, parts)?.map(|it| dwarf_files::sections(it, None)).transpose()?;
    let mut dwarf = sections.borrow_with_sup(shared.as_ref(), |bytes| Bytes::new(bytes, endian));
    dwarf.populate_abbreviations_cache(gimli::AbbreviationsCacheStrategy::Duplicates);
    let split = parts
        .iter()
        .filter(|it| dwarf_files::is_split(it))
        .map(Split::load)
        .collect::<Result<Vec<_>, _>>()?;

    let mut outcome = Ok(());
    let mut note = |error: gimli::Error| outcome = Err(damaged(error));
    let split =
        Vec::from_iter(split.iter().flat_map(|it| it.borrow(&dwarf, endian).map_err(&mut note)).flatten());
    let files = Vec::from_iter([dwarf.sup(), Some(&dwarf)].into_iter().chain(split.iter().map(Some)));
    let mut units = Vec::from_iter(
        files.iter().map(|it| it.map(|it| dwarf_files::units(it, &mut note)).unwrap_or_default()),
    );
    let (own, split_units) = units.split_at_mut(2);
    let missing = join_skeletons(&own[1], split_units);
    let by_file = files
        .iter()
        .zip(&units)
        .map(|(file, units)| units.iter().filter_map(|it| Some(it.unit_ref((*file)?))).collect());
    let mut types = Types::new(by_file.collect());
    let placed: Vec<_> = (0..types.unit_count())
        .flat_map(|number| types.survey(number).map_err(&mut note))
        .flatten()
        .collect();
    for id in placed {
        let Some(entry) = types.entry(id) else { continue };
        if entry.raw.tag() == gimli::DW_TAG_subprogram {
            function(findings, &mut types, &entry);
        } else {
            variable(findings, &mut types, &entry);
        }
    }
    types.define_records(&mut findings.table);
    if missing > 0 && outcome.is_ok() {
        return Err(format!(
            "lacks {missing} of its .dwo files, so types are missing: put them or their .dwp beside the program"
        ));
    }
    outcome
}

/// Without it, names and types would be left out here and there, and prototypes would be wrong.
fn shared_part<'p, 'd>(
    file: &object::File,
    parts: &'p [object::File<'d>],
) -> Result<Option<&'p object::File<'d>>, String> {
    let Some((path, id)) = file.gnu_debugaltlink().map_err(damaged)? else { return Ok(None) };
    let found = parts.iter().find(|it| it.build_id().is_ok_and(|it| it == Some(id)));
    let path = program::text::shorten(&String::from_utf8_lossy(path), 100).to_string();
    found.map(Some).ok_or_else(|| format!("is not read without `{path}`: put that file beside it"))
}

/// Gives each split unit the addresses that the program's skeleton of it has, and drops those of other builds. Returns how
/// many skeletons are left without theirs.
fn join_skeletons<'d>(own: &[Unit<'d>], split: &mut [Vec<Unit<'d>>]) -> usize {
    let mut skeletons = HashMap::<_, _>::from_iter(own.iter().filter_map(|it| Some((it.dwo_id?, it))));
    for units in split {
        let mut join = |unit: &mut Unit<'d>| {
            skeletons.remove(&unit.dwo_id?).map(|it| unit.copy_relocated_attributes(it))
        };
        if units.iter_mut().filter(|it| it.dwo_id.is_some()).any(|it| join(it).is_none()) {
            units.clear();
        }
    }
    skeletons.len()
}

fn name<'d>(origins: &[Entry<'d>], attributes: &[DwAt]) -> &'d str {
    attributes.iter().find_map(|name| origins.iter().find_map(|entry| entry.text(*name))).unwrap_or_default()
}

/// The mangled name has the scope that the plain one lacks.
fn symbol<'d>(origins: &[Entry<'d>]) -> &'d str {
    name(origins, &[gimli::DW_AT_linkage_name, gimli::DW_AT_MIPS_linkage_name, gimli::DW_AT_name])
}

/// A location that is one operation.
fn location<'d>(entry: &Entry<'d>, name: DwAt) -> Option<Operation<Bytes<'d>>> {
    let mut operations = entry.raw.attr_value(name)?.exprloc_value()?.operations(entry.unit.encoding());
    operations.next().ok()?.filter(|_| matches!(operations.next(), Ok(None)))
}

fn variable<'d>(findings: &mut Findings, types: &mut Types<'d>, entry: &Entry<'d>) -> Option<()> {
    let stated = match location(entry, gimli::DW_AT_location)? {
        Operation::Address { address } => address,
        Operation::AddressIndex { index } => entry.unit.address(index).ok()?,
        _ => return None,
    };
    // Clang describes string literals as variables without names.
    let origins = Some(types.origins(entry)).filter(|origins| !symbol(origins).is_empty())?;
    let ty = types.of(&mut findings.table, &origins);
    findings.add_variable(findings.place(stated), symbol(&origins), ty);
    Some(())
}

fn function<'d>(findings: &mut Findings, types: &mut Types<'d>, entry: &Entry<'d>) -> Option<()> {
    // Of several ranges, the first has the entry and the rest are cold.
    let mut ranges = entry.unit.die_ranges(&entry.raw).ok()?;
    let range = ranges.next().ok()??;
    let origins = types.origins(entry);
    let declared = DeclaredFunction {
        prototype: prototype(findings, types, &origins),
        locals: locals(findings, types, entry),
        in_registers: in_registers(findings, types, entry),
    };
    let extent = (findings.place(range.begin), range.end.saturating_sub(range.begin));
    findings.add_function(DebugFormat::Dwarf, extent, symbol(&origins), declared);
    Some(())
}

fn prototype<'d>(findings: &mut Findings, types: &mut Types<'d>, origins: &[Entry<'d>]) -> Prototype {
    let own = &origins[0];
    let root = types.entry((own.id.0, own.unit.header.root_offset()));
    // Assembly has no prototypes, and Rust splits and drops arguments as it likes.
    let is_c = match root.and_then(|root| root.raw.attr_value(gimli::DW_AT_language)) {
        Some(AttributeValue::Language(language)) => {
            ![gimli::DW_LANG_Mips_Assembler, gimli::DW_LANG_Rust, gimli::DW_LANG_Go].contains(&language)
        }
        _ => true,
    };
    let is_altered = |it: &Entry| {
        it.raw.attr_value(gimli::DW_AT_calling_convention)
            == Some(AttributeValue::CallingConvention(gimli::DW_CC_nocall))
    };
    if !is_c || origins.iter().any(is_altered) {
        return Prototype::Unknown;
    }
    // An instance lists only the parameters that survive, and in any order. A constructor's
    // instances are the exception: each has the ones that its kind really takes.
    let is_instance =
        own.raw.has_attr(gimli::DW_AT_abstract_origin) && own.text(gimli::DW_AT_linkage_name).is_none();
    let listing = origins.get(usize::from(is_instance)).unwrap_or(own);
    let (mut result, mut parameters, mut variadic) =
        (types.of(&mut findings.table, origins), Vec::new(), false);
    if types.is_passed_by_reference(origins) {
        // AArch64 has a register of its own for where the result goes.
        if findings.loaded.image.arch == Arch::AArch64 {
            return Prototype::Unknown;
        }
        result = result.pointer();
        parameters.push(Parameter::new("result", result.clone()));
    }
    let is_pack = |it: &Entry| it.raw.tag() == gimli::DW_TAG_GNU_formal_parameter_pack;
    for child in
        listing.children().flat_map(|it| if is_pack(&it) { it.children().collect() } else { vec![it] })
    {
        variadic |= child.raw.tag() == gimli::DW_TAG_unspecified_parameters;
        if child.raw.tag() == gimli::DW_TAG_formal_parameter {
            let origins = types.origins(&child);
            let ty = types.of(&mut findings.table, &origins);
            let ty = if types.is_passed_by_reference(&origins) { ty.pointer() } else { ty };
            parameters.push(Parameter::new(identifier(name(&origins, &[gimli::DW_AT_name])), ty));
        }
    }
    Prototype::Declared { result, parameters, variadic, format: None }
}

fn locals<'d>(findings: &mut Findings, types: &mut Types<'d>, function: &Entry<'d>) -> Vec<Local> {
    let base = match (location(function, gimli::DW_AT_frame_base), findings.loaded.image.arch) {
        (Some(Operation::CallFrameCFA), _) => FrameBase::Caller,
        (Some(Operation::Register { register }), arch)
            if let Some(own) = general_register(arch, register) =>
        {
            FrameBase::Register(own)
        }
        _ => return Vec::new(),
    };
    let (mut scopes, mut locals) = (vec![function.clone()], Vec::new());
    for _ in 0..MAX_SCOPES {
        let Some(scope) = scopes.pop().filter(|_| locals.len() < MAX_LOCALS) else { break };
        for child in scope.children() {
            match (child.raw.tag(), location(&child, gimli::DW_AT_location)) {
                (gimli::DW_TAG_lexical_block | gimli::DW_TAG_inlined_subroutine, _) => scopes.push(child),
                (gimli::DW_TAG_variable, Some(Operation::FrameOffset { offset })) => {
                    let origins = types.origins(&child);
                    let (name, ty) = (
                        identifier(name(&origins, &[gimli::DW_AT_name])),
                        types.of(&mut findings.table, &origins),
                    );
                    locals.extend(
                        i32::try_from(offset).ok().filter(|_| ty != Type::Void).map(|offset| Local {
                            name,
                            base,
                            offset,
                            ty,
                        }),
                    );
                }
                _ => {}
            }
        }
    }
    locals
}

/// DWARF numbers those of x86-64 differently from the processor.
fn general_register(arch: Arch, gimli::Register(number): gimli::Register) -> Option<u8> {
    match (arch, number) {
        (Arch::X86_64, ..8) => Some([0, 2, 1, 3, 6, 7, 5, 4][usize::from(number)]),
        (Arch::X86, 8..) | (Arch::X86_64 | Arch::Arm | Arch::ArmEb | Arch::ArmBe8, 16..) | (_, 32..) => None,
        _ => Some(number as u8),
    }
}

/// Those of inlined functions are left out: one value is often several of them.
fn in_registers<'d>(
    findings: &mut Findings,
    types: &mut Types<'d>,
    function: &Entry<'d>,
) -> Vec<RegisterLocal> {
    let (mut scopes, mut all) = (vec![function.clone()], Vec::new());
    for _ in 0..MAX_SCOPES {
        let Some(scope) = scopes.pop().filter(|_| all.len() < MAX_LOCALS) else { break };
        for child in scope.children() {
            match child.raw.tag() {
                gimli::DW_TAG_lexical_block => scopes.push(child),
                gimli::DW_TAG_variable
                    if let Some(places) = registers(findings, &child, &scope).filter(|it| !it.is_empty()) =>
                {
                    let origins = types.origins(&child);
                    let name = identifier(name(&origins, &[gimli::DW_AT_name]));
                    all.push(RegisterLocal { name, ty: types.of(&mut findings.table, &origins), places });
                }
                _ => {}
            }
        }
    }
    all
}

fn registers<'d>(findings: &Findings, variable: &Entry<'d>, scope: &Entry<'d>) -> Option<Vec<(u8, Span)>> {
    let (value, mut listed) = (variable.raw.attr_value(gimli::DW_AT_location)?, Vec::new());
    if let Some(expression) = value.exprloc_value() {
        let mut ranges = scope.unit.die_ranges(&scope.raw).ok()?;
        listed.extend(std::iter::from_fn(|| ranges.next().ok()?).take(MAX_PLACES).map(|it| (expression, it)));
    } else {
        let mut list = variable.unit.attr_locations(value).ok()??;
        listed
            .extend(std::iter::from_fn(|| list.next().ok()?).take(MAX_PLACES).map(|it| (it.data, it.range)));
    }
    let place = |(expression, range): (gimli::Expression<Bytes<'d>>, gimli::Range)| {
        let mut operations = expression.operations(variable.unit.encoding());
        let (Some(Operation::Register { register }), None) =
            (operations.next().ok()?, operations.next().ok()?)
        else {
            return None;
        };
        Some((
            general_register(findings.loaded.image.arch, register)?,
            Span::new(findings.place(range.begin), range.end.checked_sub(range.begin)?),
        ))
    };
    Some(listed.into_iter().filter_map(place).collect())
}
