//! What .NET assemblies, Android packages and Java archives have that native programs do not.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Address;

/// A package's member with the number N is mapped at N + 1, shifted by this.
pub const MEMBER_SHIFT: u32 = 32;

/// Follows the name that JNI looks for, in the value of a native method that no library in its package has.
pub const UNLINKED: &str = ", which no library here has";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Managed {
    /// .NET's metadata tokens. Sorted, so that a definition comes before the mentions of it.
    pub tokens: Vec<(Address, u32)>,
    pub declarations: Vec<Declaration>,
    /// Why some of its code could not be read.
    pub unread: Option<String>,
}

impl Managed {
    pub fn token(&self, address: Address) -> Option<u32> {
        self.tokens
            .get(self.tokens.partition_point(|it| it.0 < address))
            .filter(|it| it.0 == address)
            .map(|it| it.1)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum DeclarationKind {
    Package,
    #[default]
    Property,
    Library,
    Permission,
    Activity,
    Service,
    Receiver,
    Provider,
    Metadata,
    /// A method that a native library implements.
    Native,
    Anomaly,
}

/// One thing that a manifest says.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Declaration {
    pub kind: DeclarationKind,
    pub name: String,
    pub value: String,
    /// Of its class or its method.
    pub address: Option<Address>,
    /// The rest are a component's. Whether other apps can start it, what they need for that, and what it answers to.
    pub exported: Option<bool>,
    pub permission: Option<String>,
    pub filters: Vec<String>,
}

impl Declaration {
    pub fn new(kind: DeclarationKind, name: impl Into<String>, value: impl Into<String>) -> Self {
        Self { kind, name: name.into(), value: value.into(), ..Self::default() }
    }
}

/// What rules match and reports quote.
impl fmt::Display for Declaration {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", format!("{:?}", self.kind).to_lowercase(), self.name)?;
        let details = [
            (!self.value.is_empty()).then(|| self.value.clone()),
            self.exported.filter(|it| *it).map(|_| "exported".into()),
            self.permission.as_ref().map(|it| format!("needs {it}")),
            (!self.filters.is_empty()).then(|| format!("answers {}", self.filters.join(", "))),
        ];
        details
            .iter()
            .flatten()
            .enumerate()
            .try_for_each(|(index, it)| write!(f, "{} {it}", if index == 0 { ":" } else { ";" }))
    }
}

/// The name that JNI looks for, given a class's name with slashes. An overloaded method's has more after `__`.
pub fn jni_name(class: &str, method: &str) -> String {
    format!("Java_{}_{}", jni_escaped(class), jni_escaped(method))
}

pub fn jni_escaped(text: &str) -> String {
    let escape = |unit: u16| match char::from_u32(unit.into()) {
        Some('/') => "_".into(),
        Some('_') => "_1".into(),
        Some(';') => "_2".into(),
        Some('[') => "_3".into(),
        Some(c) if c.is_ascii_alphanumeric() => c.to_string(),
        _ => format!("_0{unit:04x}"),
    };
    text.encode_utf16().map(escape).collect()
}
