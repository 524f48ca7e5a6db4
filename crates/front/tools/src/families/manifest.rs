//! What a managed program declares about itself.

use std::fmt;

use program::managed::Declaration;
use program::{Error, ErrorCode, Result};
use schemars::JsonSchema;
use serde::Serialize;

use super::{List, bare};
use crate::page::{Item, Page};
use crate::{Context, Effect, Tool};

pub fn tools() -> Vec<Tool> {
    let description = "List what an Android package, a JAR or a .NET assembly declares: name, permissions, components and which \
        are exported, libraries, the native functions behind its methods, and anomalies.";
    vec![Tool::new("list_manifest", Effect::Read, manifest, description).command(
        "manifest",
        &[],
        &["app.apk", "app.apk --filter exported"],
    )]
}

#[derive(Serialize, JsonSchema)]
struct DeclarationItem {
    #[serde(flatten)]
    declaration: Declaration,
    /// All of it in one line.
    text: String,
}

fn manifest(context: &Context, input: List) -> Result<Page<DeclarationItem>> {
    let view = context.view(&input.of.binary)?;
    let native = || {
        Error::new(ErrorCode::NotSupported, "only managed code has a manifest")
            .hint("`open_binary` describes a native program")
    };
    let declarations = &view.facts().managed.as_ref().ok_or_else(native)?.declarations;
    let items =
        declarations.iter().map(|it| DeclarationItem { text: it.to_string(), declaration: it.clone() });
    input.paging.page(context.reader, "kind, name: details", items)
}

impl Item for DeclarationItem {
    fn texts(&self) -> impl Iterator<Item = &str> {
        [self.text.as_str()].into_iter()
    }
}

impl fmt::Display for DeclarationItem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&bare(&self.text))?;
        self.declaration.address.iter().try_for_each(|it| write!(f, " ({it})"))
    }
}
