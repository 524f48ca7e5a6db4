//! Answers about single methods, once the facts are known.

use std::cell::RefCell;
use std::collections::BTreeMap;

use program::inspection::{Declared, Unit};
use program::text::{one_line, shorten};
use program::{Address, Decompiled, Error, Result, Warning};

use crate::machine::Machine;
use crate::module::{Body, MethodId};
use crate::ops::Code;
use crate::{Program, pseudo};

pub struct Inspector<'i> {
    pub program: &'i Program<'i>,
    /// Exploring leaves it as it was, so what one method gives never depends on which came before.
    machine: RefCell<Option<Machine<'i>>>,
}

impl<'i> Inspector<'i> {
    pub fn new(program: &'i Program<'i>) -> Self {
        Self { program, machine: RefCell::default() }
    }

    fn method(&self, entry: Address) -> Result<MethodId> {
        self.program.method_at(entry).ok_or_else(|| Error::not_found(format!("no method starts at {entry}")))
    }

    fn decoded(&self, code: &Code) -> BTreeMap<Address, Vec<String>> {
        let program = self.program;
        if program.assembly().is_some() && program.protector.is_some() {
            return program
                .recovery
                .strings
                .range(code.span.start..code.span.end)
                .map(|it| (*it.0, it.1.clone()))
                .collect();
        }
        let seen =
            self.machine.borrow_mut().get_or_insert_with(|| Machine::started(program)).explore(code, true);
        seen.decoded.into_iter().map(|(op, texts)| (code.address(&code.ops[op]), texts)).collect()
    }

    pub fn decompile(&self, entry: Address) -> Result<Decompiled> {
        let (program, id) = (self.program, self.method(entry)?);
        let (module, method) = (&program.module, &program.module[id]);
        let code = program.code(id, false).unwrap_or_else(|| {
            let count = module[method.signature].parameters.len() as u32 + u32::from(method.has_this);
            let warning = matches!(method.body, Body::Bytecode(..))
                .then(|| Warning::at(entry, "this method's body is damaged or encrypted"));
            Code {
                parameters: (0..count).collect(),
                register_count: count,
                warnings: warning.into_iter().collect(),
                ..Code::default()
            }
        });
        let remarks = match &method.body {
            Body::Invoke(library, name) => vec![format!("Imports {name} from {library}")],
            Body::Jni => program
                .natives()
                .iter()
                .filter(|it| it.address == Some(entry))
                .map(|it| format!("JNI: {}", it.value))
                .collect(),
            Body::Machine(_) => Vec::from_iter(
                program.native_arch.map(|it| format!("Machine code, which `--arch {it}` reads")),
            ),
            _ => Vec::new(),
        };
        let remarks = Vec::from_iter(remarks.iter().map(|it| format!("{}.", one_line(&shorten(it, 600)))));
        let subject = pseudo::Subject {
            arch: program.image.arch,
            module,
            space: &program.space,
            method,
            decoded: self.decoded(&code),
        };
        Ok(pseudo::decompile(&subject, code, &remarks))
    }

    pub fn declared(&self, address: Address, name: &str) -> Declared {
        let module = &self.program.module;
        let method = self
            .program
            .method_at(address)
            .map(|id| format!("{} {name}({})", module[module.result(id)].name, self.program.parameters(id)));
        let field = || {
            module
                .fields
                .iter()
                .find(|it| it.address == address)
                .map(|it| format!("{} {name}", module[it.ty].name))
        };
        Declared {
            text: method.or_else(field).unwrap_or_else(|| name.into()),
            ty: None,
            is_stated: true,
            size: 0,
        }
    }

    /// What an outside decompiler needs for the method.
    pub fn unit(&self, entry: Address) -> Result<Unit> {
        let (module, id) = (&self.program.module, self.method(entry)?);
        let (method, spelling) = (&module[id], &*module[module[id].owner].spelling);
        let class = if self.program.is_java() {
            spelling.get(1..).unwrap_or_default().trim_end_matches(';')
        } else {
            spelling
        };
        let nested = format!("L{class}$");
        let kin = module.classes.iter().filter(|it| {
            it.ty == method.owner
                || self.program.image.arch == program::Arch::Jvm
                    && module[it.ty].spelling.starts_with(&nested)
        });
        let file = |it: &crate::module::Class| {
            let region = program::Span::find(&self.program.space.regions, it.address, |it| it.span)?;
            Some((module[it.ty].spelling.to_string(), self.program.space.bytes(region).to_vec()))
        };
        Ok(Unit {
            class: class.into(),
            method: method.name.to_string(),
            parameters: module[method.signature]
                .parameters
                .iter()
                .map(|it| crate::dotnet::types::alias(&module[*it].name).unwrap_or(&module[*it].name).into())
                .collect(),
            files: kin.filter(|_| self.program.is_java()).take(256).filter_map(file).collect(),
        })
    }
}
