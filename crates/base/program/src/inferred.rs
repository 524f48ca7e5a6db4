//! The types that the code's own use of its values shows. They lie under all that anyone has stated.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::{Address, Definition, Storage, Type};

/// It is of the file as it is, so no correction or patch renames a structure.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Inferred {
    pub types: BTreeMap<String, Definition>,
    /// By their functions. Only pointers are here.
    pub parameters: BTreeMap<Address, Vec<(Storage, Type)>>,
    pub results: BTreeMap<Address, Type>,
    pub variables: BTreeMap<Address, Type>,
}
