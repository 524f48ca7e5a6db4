//! Puts a managed program in the terms that every tool works with.

use program::managed::Managed;
use program::{
    Class, Corrections, Encoding, Facts, FileKind, FoundString, Function, FunctionKind, Import, Name,
    Reference, ReferenceKind, Signature, Span, SymbolKind, VirtualTable, Warning,
};

use crate::module::{Body, FieldId, Initial, MethodId, TypeId};
use crate::{Program, Unit};

impl Program<'_> {
    /// As the runtime's own tools spell it.
    pub(crate) fn symbol(&self, id: MethodId) -> String {
        let (module, method) = (&self.module, &self.module[id]);
        let (owner, result) = (&module[method.owner].spelling, &module[module.result(id)].name);
        match self.is_java() {
            true => [owner, "->", &method.name, &module.descriptor(method.signature)].concat(),
            false => format!(
                "{} {owner}::{}({})",
                crate::dotnet::types::alias(result).unwrap_or(result),
                method.name,
                self.parameters(id)
            ),
        }
    }

    fn import(&self, name: &Name, owner: TypeId, kind: SymbolKind) -> Import {
        let library = self.module[self.module.bare(owner)].library.as_deref().map(Into::into);
        Import { name: name.name.clone(), library, slot: name.address, copied: false, addend: 0, kind }
    }

    /// Where its body lies, if that can be read. A DEX file says so without its instructions being decoded.
    fn body(&self, id: MethodId) -> Option<Span> {
        match self.module[id].body {
            Body::Bytecode(entry, unit) if matches!(self.units.get(unit as usize), Some(Unit::Dex(_))) => {
                crate::dex::dalvik::span(entry, self.space.rest(entry))
            }
            _ => self.code(id, false).map(|it| it.span),
        }
    }

    /// Also counts the bodies that cannot be read.
    fn function(&self, id: MethodId, damaged: &mut Vec<Warning>) -> Function {
        let (method, body) = (&self.module[id], self.body(id));
        let mut chunks = Vec::from_iter(body);
        if chunks.first().is_none_or(|it| it.start != method.address) {
            chunks.push(Span::new(
                method.address,
                if method.address == method.row.start { method.row.size() } else { 1 },
            ));
            chunks.sort_unstable();
        }
        if body.is_none() && matches!(method.body, Body::Bytecode(..)) {
            damaged.push(Warning::at(method.address, "this method's body is damaged or encrypted"));
        }
        let thunk_to = self.recovery.wrapped(id).map(|it| self.module[it].address);
        let kind = if thunk_to.is_some() { FunctionKind::Thunk } else { FunctionKind::Code };
        Function {
            entry: method.address,
            chunks,
            kind,
            library: None,
            thunk_to,
            returns: true,
            thumb: false,
            signature: Signature::default(),
            switches: Vec::new(),
        }
    }

    fn strings(&self) -> Vec<FoundString> {
        let mut strings = self.module.texts.clone();
        // A recovered string is nowhere in the file, so it goes by the call that gives it.
        for (address, texts) in &self.recovery.strings {
            strings.extend(texts.iter().map(|text| FoundString {
                address: *address,
                size: 1,
                encoding: Encoding::Utf16Le,
                text: text.clone(),
            }));
        }
        strings.sort_by_key(|it| it.address);
        strings.dedup();
        strings
    }

    fn classes(&self) -> Vec<Class> {
        let module = &self.module;
        let class = |it: &crate::module::Class| Class {
            name: module.class_name(it.ty).into(),
            address: it.address,
            bases: it.parent.iter().chain(&it.interfaces).map(|it| module.class_name(*it).into()).collect(),
            tables: vec![VirtualTable {
                address: it.address,
                offset: 0,
                methods: it.methods.iter().map(|it| module[*it].address).collect(),
            }],
        };
        let mut classes = Vec::from_iter(module.classes.iter().map(class));
        classes.sort_by(|a, b| a.name.cmp(&b.name));
        classes
    }

    fn tokens(&self) -> Vec<(program::Address, u32)> {
        let (module, Some(assembly)) = (&self.module, self.assembly()) else { return Vec::new() };
        let members = module
            .methods
            .iter()
            .map(|it| (it.address, it.token))
            .chain(module.fields.iter().map(|it| (it.address, it.token)));
        let texts = assembly.texts.iter().map(|(token, it)| (module[*it].address, *token));
        let mut tokens = Vec::from_iter(
            members.chain(module.classes.iter().map(|it| (it.address, it.token))).chain(texts),
        );
        tokens.sort_unstable();
        tokens
    }

    /// In order. They take every instruction to be decoded, so they wait until they are asked for.
    pub fn references(&self) -> Vec<Reference> {
        let (module, mut references) = (&self.module, Vec::new());
        for code in
            module.method_ids().filter(|it| module[*it].target == *it).filter_map(|it| self.code(it, false))
        {
            for op in &code.ops {
                references.extend(op.named().filter_map(|(named, kind)| {
                    Some(Reference { from: code.address(op), to: self.address_of(named)?, kind })
                }));
            }
        }
        for (_, field) in (0..).map(FieldId).zip(&module.fields).filter(|it| it.1.target == it.0) {
            let to = match field.initial {
                Some(Initial::Text(text)) => module[text].address,
                Some(Initial::Data(data)) => data.start,
                _ => continue,
            };
            references.push(Reference { from: field.address, to, kind: ReferenceKind::Pointer });
        }
        for &at in self.recovery.strings.keys() {
            references.push(Reference { from: at, to: at, kind: ReferenceKind::Address });
        }
        references.sort_unstable();
        references.dedup();
        references
    }

    /// Undoes what it can of a protector's work first.
    pub fn analyse(&mut self) -> Facts {
        self.recover();
        let (module, mut image) = (&self.module, self.image.clone());
        let (mut damaged, mut functions) = (Vec::new(), Vec::with_capacity(module.methods.len()));
        let mut names = Vec::with_capacity(module.classes.len() + module.methods.len() + module.fields.len());
        let name = |address, name, symbol| Name { address, size: 0, name, symbol };
        names.extend(module.classes.iter().map(|it| {
            name(it.address, module.class_name(it.ty).into(), Some(module[it.ty].spelling.to_string()))
        }));
        for (id, method) in module.method_ids().map(|it| (it, &module[it])).filter(|it| it.1.target == it.0) {
            let own =
                name(method.address, module.method_name(id), method.is_defined().then(|| self.symbol(id)));
            match &method.body {
                Body::Elsewhere => image.imports.push(self.import(&own, method.owner, SymbolKind::Function)),
                Body::Invoke(library, name) => image.imports.push(Import {
                    name: name.to_string(),
                    library: Some(library.to_string()),
                    ..self.import(&own, method.owner, SymbolKind::Function)
                }),
                _ => {}
            }
            functions.extend(method.is_defined().then(|| self.function(id, &mut damaged)));
            names.push(own);
        }
        for (id, field) in (0..).map(FieldId).zip(&module.fields).filter(|it| it.1.target == it.0) {
            let own = name(field.address, module.field_name(id), None);
            image
                .imports
                .extend((!field.is_defined).then(|| self.import(&own, field.owner, SymbolKind::Data)));
            names.push(own);
        }
        let strings = self.strings();
        names.sort_by_cached_key(|it| it.address);
        functions.sort_by_cached_key(|it| it.entry);
        functions.dedup_by_key(|it| it.entry);
        image.imports.sort_by_key(|it| it.slot);
        image.entry = module.entry.map(|it| module[it].address);
        if self.is_java() {
            image.kind = if image.entry.is_some() || image.format == program::Format::Apk {
                FileKind::Executable
            } else {
                FileKind::Library
            };
        }
        let unread = self.unread.clone().or((!damaged.is_empty())
            .then(|| format!("the bodies of {} methods are damaged or encrypted", damaged.len())));
        let declarations = [&self.declarations[..], self.natives()].concat();
        Facts {
            image,
            functions,
            names,
            strings,
            extents: Vec::new(),
            gaps: Vec::new(),
            classes: self.classes(),
            debug_format: None,
            corrections: Corrections::default(),
            warnings: self
                .warnings
                .iter()
                .chain(&module.warnings)
                .cloned()
                .chain(damaged.into_iter().take(10))
                .collect(),
            managed: Some(Managed { tokens: self.tokens(), declarations, unread }),
        }
    }
}
