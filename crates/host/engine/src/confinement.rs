//! Keeps the paths that callers name, and the stored files that they reach, inside the folders that the settings allow.

use std::path::{Component, Path, PathBuf};

use program::{Error, ErrorCode, Result};

use crate::{Engine, Settings};

/// Where a path leads, with every link followed. Its last parts need not exist yet.
pub(crate) fn real(path: &Path) -> Option<PathBuf> {
    let path = std::path::absolute(path).ok()?;
    let existing = path.ancestors().find(|it| it.symlink_metadata().is_ok())?;
    let rest = path.strip_prefix(existing).ok()?;
    let mut real = existing
        .canonicalize()
        .ok()
        .filter(|_| rest.components().all(|it| matches!(it, Component::Normal(_))))?;
    real.extend(rest.components());
    Some(real)
}

impl Settings {
    /// The answer is the same whether or not a file outside exists.
    pub fn permit(&self, path: &Path) -> Result<()> {
        let roots = &self.serving.roots;
        if roots.is_empty() || real(path).is_some_and(|real| roots.iter().any(|root| real.starts_with(root)))
        {
            return Ok(());
        }
        let roots = Vec::from_iter(roots.iter().map(|it| it.to_string_lossy())).join(", ");
        Err(Error::new(ErrorCode::NotAllowed, format!("{} is outside the server's root", path.display()))
            .hint(format!("give a path under {roots}")))
    }
}

impl Engine {
    /// Whether a stored file came from under a root. One that is held is this process's own.
    pub(crate) fn is_within_roots(&self, sha256: &str) -> Result<bool> {
        let (roots, store) = (&self.settings().serving.roots, &self.shared.store);
        if roots.is_empty() || store.unchecked_sample(sha256).is_held() {
            return Ok(true);
        }
        let is_within = |path: &PathBuf| roots.iter().any(|root| path.starts_with(&*root.to_string_lossy()));
        Ok(store.sources(sha256)?.iter().any(is_within))
    }
}
