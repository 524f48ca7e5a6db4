//! The metadata that Il2CppDumper and unflutter extract. Its addresses count from the image's base.

use std::collections::{BTreeMap, HashSet};
use std::fmt::Write;

use engine::{Draft, View, sanitised};
use program::{Entity, Error, Kind, Result, Rva};
use serde::Deserialize;

struct Drafts<'v> {
    view: &'v View,
    all: Vec<Draft>,
    names: HashSet<String>,
    named: HashSet<Rva>,
}

impl<'v> Drafts<'v> {
    fn new(view: &'v View) -> Self {
        Self { view, all: Vec::new(), names: HashSet::new(), named: HashSet::new() }
    }

    fn add(&mut self, kind: Kind, rva: Rva, value: &str) {
        self.all.extend((!value.trim().is_empty()).then(|| Draft::new(Entity::at(kind, rva), value)));
    }

    /// Overloads share a name, and generic methods an address. Says whether the address was new.
    fn name(&mut self, rva: Rva, name: &str) -> bool {
        let is_new = !name.is_empty() && self.named.insert(rva);
        if is_new {
            let name = sanitised(name);
            let name = if self.names.insert(name.clone()) { name } else { format!("{name}_{:x}", rva.0) };
            self.add(Kind::Name, rva, &name);
        }
        is_new
    }

    /// Returns the function's entry, which on ARM is the address without the bit that says Thumb.
    fn function(&mut self, rva: Rva) -> Rva {
        let is_thumb = self.view.image().arch.has_modes() && rva.0 & 1 == 1;
        let entry = Rva(rva.0 - u64::from(is_thumb));
        if self.view.facts().function(self.view.image().address(entry)).is_none() {
            self.add(
                if is_thumb { Kind::Mode } else { Kind::Function },
                entry,
                if is_thumb { "thumb" } else { "yes" },
            );
        }
        entry
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct Script {
    addresses: Vec<u64>,
    script_method: Vec<Symbol>,
    script_string: Vec<Symbol>,
    script_metadata: Vec<Symbol>,
    script_metadata_method: Vec<Symbol>,
}

impl Script {
    /// With no section named, it keeps all.
    pub fn only(mut self, sections: &[String]) -> Result<Self> {
        const NAMES: [&str; 5] =
            ["ScriptMethod", "ScriptString", "ScriptMetadata", "ScriptMetadataMethod", "Addresses"];
        if let Some(unknown) = sections.iter().find(|it| !NAMES.contains(&it.as_str())) {
            return Err(Error::invalid(format!("it has no section `{unknown}`"))
                .hint(format!("choose from {}", NAMES.join(", "))));
        }
        let is_kept = NAMES.map(|name| sections.is_empty() || sections.iter().any(|it| it == name));
        let lists = [
            &mut self.script_method,
            &mut self.script_string,
            &mut self.script_metadata,
            &mut self.script_metadata_method,
        ];
        lists.into_iter().zip(is_kept).for_each(|(list, is_kept)| list.retain(|_| is_kept));
        self.addresses.retain(|_| is_kept[4]);
        Ok(self)
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Symbol {
    address: u64,
    #[serde(alias = "Value")]
    name: Option<String>,
    signature: Option<String>,
}

pub fn il2cpp(view: &View, script: Script, header: Option<String>) -> Vec<Draft> {
    let mut drafts = Drafts::new(view);
    drafts.all.extend(header.as_deref().map(|it| Draft::declarations(it).lenient()));
    let methods: HashSet<_> = script.script_method.iter().map(|method| method.address).collect();
    for address in script.addresses.into_iter().filter(|address| *address != 0 && !methods.contains(address))
    {
        drafts.function(Rva(address));
    }
    for Symbol { address, name, signature } in
        script.script_method.into_iter().filter(|method| method.address != 0)
    {
        let entry = drafts.function(Rva(address));
        if drafts.name(entry, &name.unwrap_or_default()) && header.is_some() {
            drafts.add(Kind::Prototype, entry, &signature.unwrap_or_default());
        }
    }
    for (string, number) in script.script_string.into_iter().zip(1..) {
        drafts.name(Rva(string.address), &format!("StringLiteral_{number}"));
        drafts.add(Kind::Comment, Rva(string.address), &string.name.unwrap_or_default());
    }
    for Symbol { address, name, signature } in
        script.script_metadata.into_iter().chain(script.script_metadata_method)
    {
        let name = name.unwrap_or_default();
        drafts.name(Rva(address), &name);
        drafts.add(Kind::Comment, Rva(address), &name);
        drafts.add(Kind::DataType, Rva(address), &signature.filter(|_| header.is_some()).unwrap_or_default());
    }
    drafts.all
}

#[derive(Deserialize)]
pub struct Flutter {
    pointer_size: Option<u32>,
    functions: Vec<DartFunction>,
    #[serde(default)]
    comments: Option<Vec<DartComment>>,
    #[serde(default)]
    classes: Option<Vec<DartClass>>,
    #[serde(default)]
    thr_fields: Option<Vec<DartField>>,
}

#[derive(Deserialize)]
struct DartFunction {
    addr: Rva,
    name: String,
    owner: Option<String>,
    param_count: Option<u8>,
}

#[derive(Deserialize)]
struct DartComment {
    addr: Rva,
    text: String,
}

#[derive(Deserialize)]
struct DartClass {
    class_name: String,
    instance_size: u32,
    fields: Option<Vec<DartField>>,
}

#[derive(Deserialize)]
struct DartField {
    name: String,
    #[serde(alias = "byte_offset")]
    offset: u32,
}

fn identifier(name: &str) -> String {
    program::text::identifier(&sanitised(name))
}

fn dart_struct(name: &str, fields: &[DartField], word: u32, size: u32) -> String {
    let (mut text, mut end, mut names) = (format!("struct {name} {{\n"), 0, HashSet::new());
    for (offset, field) in
        BTreeMap::from_iter(fields.iter().map(|it| (it.offset, Some(it)))).into_iter().chain([(size, None)])
    {
        if offset > end {
            writeln!(text, "  uint8_t gap_{end:x}[{}];", offset - end).ok();
        }
        if let Some(name) = field.filter(|_| offset >= end).map(|field| identifier(&field.name)) {
            let suffix = if names.insert(name.clone()) { String::new() } else { format!("_{offset:x}") };
            writeln!(text, "  uint{}_t {name}{suffix};", 8 * word).ok();
            end = offset.saturating_add(word);
        }
    }
    text + "} __attribute__((packed));\n"
}

pub fn flutter(view: &View, metadata: Flutter) -> Vec<Draft> {
    let (mut drafts, word) = (Drafts::new(view), if metadata.pointer_size == Some(4) { 4 } else { 8 });
    let class_name = |name: &str| identifier(&format!("Dart_{name}"));
    let classes: BTreeMap<_, _> =
        metadata.classes.iter().flatten().map(|class| (class_name(&class.class_name), class)).collect();
    let structs = classes.iter().map(|(name, it)| {
        dart_struct(name, it.fields.as_deref().unwrap_or_default(), word, it.instance_size)
    });
    let header: String =
        structs.chain(metadata.thr_fields.map(|fields| dart_struct("DartThread", &fields, 8, 0))).collect();
    drafts.all.extend((!header.is_empty()).then(|| Draft::declarations(&header).lenient()));
    for DartFunction { addr, name, owner, param_count } in metadata.functions {
        let entry = drafts.function(addr);
        let this =
            owner.filter(|it| !it.is_empty()).map(|owner| format!("struct {} *this", class_name(&owner)));
        let parameters: Vec<_> = this
            .into_iter()
            .chain((1..=param_count.unwrap_or(0)).map(|number| format!("void *p{number}")))
            .collect();
        if drafts.name(entry, &name) && !parameters.is_empty() {
            drafts.add(Kind::Prototype, entry, &format!("void *f({})", parameters.join(", ")));
        }
    }
    metadata
        .comments
        .iter()
        .flatten()
        .for_each(|comment| drafts.add(Kind::Comment, comment.addr, &comment.text));
    drafts.all
}
