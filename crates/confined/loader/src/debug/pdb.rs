//! The functions and variables in a PDB.

use std::io::Cursor;

use pdb2::{
    AddressMap, FallibleIterator, PDB, PdbInternalSectionOffset, SymbolData, SymbolIter, TypeData, TypeIndex,
};
use program::{
    Address, Arch, DebugFormat, DeclaredFunction, FrameBase, Local, Parameter, Prototype, SymbolKind, Type,
};

use super::pdb_types::Types;
use super::table::identifier;
use super::{Findings, Outcome, damaged, mismatch};

/// CodeView's numbers for the stack and frame pointers, and ours.
const FRAME_REGISTERS: &[(Arch, [(u16, u8); 2])] = &[
    (Arch::X86, [(21, 4), (22, 5)]),
    (Arch::X86_64, [(335, 4), (334, 5)]),
    (Arch::AArch64, [(81, 31), (79, 29)]),
];

pub fn read(findings: &mut Findings, bytes: &[u8], guid: &[u8]) -> Outcome {
    let mut file = PDB::open(Cursor::new(bytes)).map_err(damaged)?;
    if !guid.is_empty() && file.pdb_information().map_err(damaged)?.guid.to_bytes_le() != guid {
        return Err(mismatch());
    }
    findings.loaded.hints.debug_format = Some(DebugFormat::Pdb);
    read_symbols(findings, &mut file).map_err(damaged)
}

fn read_symbols<'s>(findings: &mut Findings, file: &mut PDB<'s, Cursor<&'s [u8]>>) -> pdb2::Result<()> {
    let (information, addresses) = (file.type_information()?, file.address_map()?);
    let mut reader = Reader { types: Types::new(&information)?, addresses, findings, function: None };
    let mut read_all = || {
        // Modules first, because a private symbol has a size and a public one has none.
        let modules = file.debug_information()?;
        let mut modules = modules.modules()?;
        while let Some(module) = modules.next()? {
            if let Some(module) = file.module_info(&module)? {
                reader.read(module.symbols()?)?;
            }
        }
        let globals = file.global_symbols()?;
        reader.read(globals.iter())
    };
    let outcome = read_all();
    reader.types.define_records(&mut reader.findings.table);
    outcome
}

/// A function whose variables are being read.
struct Function {
    extent: (Address, u64),
    name: String,
    end: pdb2::SymbolIndex,
    declared: DeclaredFunction,
    /// How many of its parameters have been given their names.
    named: usize,
    frame: Option<FrameBase>,
    /// The variable that the next record gives a place to.
    unplaced: Option<(String, Type)>,
}

struct Reader<'r, 'l, 't, 's> {
    types: Types<'t>,
    addresses: AddressMap<'s>,
    findings: &'r mut Findings<'l>,
    function: Option<Function>,
}

impl Reader<'_, '_, '_, '_> {
    fn place(&self, offset: PdbInternalSectionOffset) -> Option<Address> {
        Some(self.findings.loaded.image.base + u64::from(offset.to_rva(&self.addresses)?.0))
    }

    fn read(&mut self, mut symbols: SymbolIter) -> pdb2::Result<()> {
        let mut publics = Vec::new();
        while let Some(symbol) = symbols.next()? {
            if let Some(done) = self.function.take_if(|function| symbol.index() >= function.end) {
                self.findings.add_function(DebugFormat::Pdb, done.extent, &done.name, done.declared);
            }
            match symbol.parse() {
                Ok(SymbolData::Public(public)) => publics.push(public),
                Ok(data) => drop(self.symbol(data)),
                Err(_) => {}
            }
        }
        for public in publics {
            let (name, kind) = (
                public.name.to_string(),
                if public.function { SymbolKind::Function } else { SymbolKind::Unknown },
            );
            // 32-bit Windows puts an underscore before each C name, and the size of its arguments after.
            let plain =
                name.strip_prefix(['_', '@']).filter(|_| self.findings.loaded.image.arch == Arch::X86);
            let name = plain.and_then(|plain| plain.split('@').next()).unwrap_or(&name);
            // Literals and import slots read better by what is in them.
            let is_noise = ["??_C@", "__imp_", "_imp_", "__real@", "__xmm@", "."]
                .iter()
                .any(|start| name.starts_with(start));
            if let Some(address) = self.place(public.offset).filter(|_| !is_noise) {
                self.findings.name(address, name, 0, kind);
            }
        }
        Ok(())
    }

    fn symbol(&mut self, data: SymbolData) -> Option<()> {
        let arch = self.findings.loaded.image.arch;
        let registers = FRAME_REGISTERS.iter().find(|row| row.0 == arch).map_or(&[][..], |row| &row.1);
        let base =
            |number: u16| registers.iter().find(|it| it.0 == number).map(|it| FrameBase::Register(it.1));
        match data {
            SymbolData::Data(it) => {
                let ty = self.types.of(&mut self.findings.table, it.type_index);
                self.findings.add_variable(self.place(it.offset)?, &it.name.to_string(), ty);
            }
            SymbolData::Procedure(it) => {
                let declared = DeclaredFunction {
                    in_registers: Vec::new(),
                    prototype: self.prototype(it.type_index).unwrap_or(Prototype::Unknown),
                    locals: Vec::new(),
                };
                let (extent, name) =
                    ((self.place(it.offset)?, it.len.into()), it.name.to_string().into_owned());
                self.function = Some(Function {
                    extent,
                    name,
                    end: it.end,
                    declared,
                    named: 0,
                    frame: None,
                    unplaced: None,
                });
            }
            // What is inlined has parameters of its own.
            SymbolData::InlineSite(_) => self.function.as_mut()?.named = usize::MAX,
            SymbolData::FrameProcedure(it) => {
                let register =
                    registers.get(usize::from(it.flags.encoded_local_base_pointer).wrapping_sub(1));
                // On x86 the first stands for a frame that is not in any register.
                let is_real = arch != Arch::X86 || it.flags.encoded_local_base_pointer == 2;
                self.function.as_mut()?.frame =
                    register.filter(|_| is_real).map(|it| FrameBase::Register(it.1));
            }
            SymbolData::Local(it) => {
                let variable = self.variable(&it.name.to_string(), it.type_index, it.flags.isparam);
                self.function.as_mut()?.unplaced = variable;
            }
            SymbolData::DefRangeFramePointerRelative(it) => self.place_local(None, it.offset)?,
            SymbolData::DefRangeFramePointerRelativeFullScope(it) => self.place_local(None, it.offset)?,
            SymbolData::RegisterVariable(it) => {
                drop(self.variable(&it.name.to_string(), it.type_index, true))
            }
            SymbolData::RegisterRelative(it) => {
                self.function.as_mut()?.unplaced = self.variable(&it.name.to_string(), it.type_index, true);
                self.place_local(Some(base(it.register.0)?), it.offset)?;
            }
            SymbolData::BasePointerRelative(it) => {
                self.function.as_mut()?.unplaced =
                    self.variable(&it.name.to_string(), it.type_index, it.offset > 0);
                self.place_local(Some(FrameBase::Register(5)), it.offset)?;
            }
            _ => {}
        }
        Some(())
    }

    /// Names the next parameter, if this may be one. Otherwise returns the variable.
    fn variable(&mut self, name: &str, index: TypeIndex, may_be_parameter: bool) -> Option<(String, Type)> {
        let (function, name) = (self.function.as_mut()?, identifier(name));
        let ty = self.types.of(&mut self.findings.table, index);
        if let Prototype::Declared { parameters, .. } = &mut function.declared.prototype
            && let Some(rest) = parameters.get_mut(function.named..).filter(|_| may_be_parameter)
        {
            // Optimised code lists only some of them.
            let is_it = |it: &Parameter| {
                it.name == name || (it.name.is_empty() && (it.ty == ty || matches!(ty, Type::Record(_))))
            };
            if let Some(position) = rest.iter().position(is_it) {
                rest[position].name = name;
                function.named += position + 1;
                return None;
            }
        }
        Some((name, ty))
    }

    fn place_local(&mut self, base: Option<FrameBase>, offset: i32) -> Option<()> {
        let function = self.function.as_mut()?;
        let (name, ty) = function.unplaced.take()?;
        function.declared.locals.push(Local { name, base: base.or(function.frame)?, offset, ty });
        Some(())
    }

    fn prototype(&mut self, index: TypeIndex) -> Option<Prototype> {
        let (result, this, list, attributes) = match self.types.data(index)? {
            TypeData::Procedure(it) => (it.return_type, None, it.argument_list, it.attributes),
            TypeData::MemberFunction(it) => {
                (Some(it.return_type), it.this_pointer_type, it.argument_list, it.attributes)
            }
            _ => return None,
        };
        let TypeData::ArgumentList(list) = self.types.data(list)? else { return None };
        let table = &mut self.findings.table;
        let mut result = result.map_or(Type::Void, |index| self.types.of(table, index));
        let mut parameters =
            Vec::from_iter(this.map(|index| Parameter::new("this", self.types.of(table, index))));
        if attributes.cxx_return_udt() {
            result = result.pointer();
            parameters.push(Parameter::new("result", result.clone()));
        }
        // `...` is an argument with no type.
        let variadic = list.arguments.last() == Some(&TypeIndex(0));
        let arguments = &list.arguments[..list.arguments.len() - usize::from(variadic)];
        parameters.extend(arguments.iter().map(|index| Parameter::new("", self.types.of(table, *index))));
        Some(Prototype::Declared { result, parameters, variadic, format: None })
    }
}
