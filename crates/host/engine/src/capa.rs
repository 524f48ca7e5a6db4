//! The user's rules in capa's format, and where a program matches them.

use std::sync::Arc;

use capabilities::{Capability, Rules};
use program::Result;
use program::activity::Kind;
use sha2::{Digest, Sha256};
use worker::query;

use crate::Program;

pub struct Capa {
    /// Of their texts, in any order.
    pub sha256: String,
    pub rules: Rules,
    encoded: Vec<u8>,
}

impl Capa {
    /// Whether a file of this name has such a rule.
    pub fn is_for(name: &str) -> bool {
        name.rsplit_once('.').is_some_and(|it| ["yml", "yaml"].contains(&it.1.to_lowercase().as_str()))
    }

    /// Takes the name and the text of each file of rules, and reads those that are in this format.
    pub fn read(files: &[(String, String)]) -> Result<Option<Arc<Self>>> {
        let mut own =
            Vec::from_iter(files.iter().filter(|it| Self::is_for(&it.0)).map(|it| (&*it.0, &*it.1)));
        if own.is_empty() {
            return Ok(None);
        }
        own.sort_by_key(|it| it.1);
        let texts =
            own.iter().fold(Sha256::new(), |hash, (_, text)| hash.chain_update(text.replace('\r', "")));
        let rules = Rules::read(own)?;
        Ok(Some(Arc::new(Self {
            sha256: hex::encode(texts.finalize()),
            encoded: worker::encode(&rules),
            rules,
        })))
    }
}

impl Program {
    /// The rules also see the strings that it hides, and the calls that emulation has shown.
    pub fn capabilities(&self, capa: &Capa) -> Result<Arc<Vec<Capability>>> {
        let mut kept = self.capabilities.lock();
        if let Some((_, found)) = kept.as_ref().filter(|it| it.0 == capa.sha256) {
            return Ok(found.clone());
        }
        let is_imported = |name: &str| self.facts().image.imports.iter().any(|it| it.name == name);
        let is_recovered = |deed: &&program::activity::Deed| match deed.kind {
            Kind::Call => self.facts().managed.is_none() && !is_imported(&deed.subject),
            kind => matches!(kind, Kind::StackString | Kind::DecodedString),
        };
        let recovered = self.activity()?.deeds.iter().filter(is_recovered).cloned().collect();
        let found = Arc::new(self.ask_untaught(&query::Capabilities(&capa.encoded, recovered))?);
        Ok(kept.insert((capa.sha256.clone(), found)).1.clone())
    }
}
