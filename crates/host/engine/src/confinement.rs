//! Keeps the paths that callers name, and the stored files that they reach, inside the folders that the settings allow.

use std::path::{Component, Path, PathBuf, Prefix};

use program::{Error, ErrorCode, Result};

use crate::{Engine, Settings};

/// Where a path leads, with every link followed. Its last parts need not exist yet.
pub(crate) fn real(path: &Path) -> Option<PathBuf> {
    let path = std::path::absolute(path).ok()?;
    // Windows cannot resolve every path that exists. Below the last link, none has to be.
    let (resolved, mut real) = path.ancestors().find_map(|it| Some((it, it.canonicalize().ok()?)))?;
    for part in path.strip_prefix(resolved).ok()?.components() {
        real.push(part);
        if !matches!(part, Component::Normal(_)) || real.is_symlink() {
            return None;
        }
    }
    Some(real)
}

/// The first part of a path that Windows takes for a device or a stream, changes, or forbids.
pub(crate) fn reserved_on_windows(path: &Path) -> Option<String> {
    let is_reserved = |name: &String| {
        let stem = name.split('.').next().unwrap_or_default().trim_end().to_uppercase();
        let is_port = stem
            .strip_prefix("COM")
            .or(stem.strip_prefix("LPT"))
            .is_some_and(|number| number.chars().count() == 1 && number.starts_with(char::is_numeric));
        is_port
            || ["CON", "PRN", "AUX", "NUL", "CONIN$", "CONOUT$"].contains(&stem.as_str())
            || name.ends_with(['.', ' '])
            || name.contains(|c| c < ' ' || "<>:\"|?*".contains(c))
    };
    let names = path.components().filter(|it| matches!(it, Component::Normal(_)));
    names.map(|it| it.as_os_str().to_string_lossy().into_owned()).find(is_reserved)
}

/// The machine and the share that a path on Windows names. Merely looking at one signs the user in there.
fn share_of(path: &Path) -> Option<String> {
    let Some(Component::Prefix(prefix)) = path.components().next() else { return None };
    match prefix.kind() {
        Prefix::Disk(_) | Prefix::VerbatimDisk(_) => None,
        Prefix::UNC(machine, share) | Prefix::VerbatimUNC(machine, share) => {
            Some(Path::new(machine).join(share).to_string_lossy().to_lowercase())
        }
        _ => Some(path.to_string_lossy().into()),
    }
}

impl Settings {
    /// The answer is the same whether or not a file outside exists.
    pub fn permit(&self, path: &Path) -> Result<()> {
        let roots = &self.serving.roots;
        let may_look = share_of(path)
            .is_none_or(|share| roots.iter().any(|root| share_of(root).as_ref() == Some(&share)));
        let is_inside = || real(path).is_some_and(|real| roots.iter().any(|root| real.starts_with(root)));
        if roots.is_empty() || (may_look && is_inside()) {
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_names_that_windows_reserves_are_found_in_any_part_of_a_path() {
        for name in
            ["NUL", "con.h", "Aux.tar.gz", "com1", "LPT².txt", "notes.", "notes ", "a:stream", "what?"]
        {
            assert_eq!(reserved_on_windows(&Path::new("out").join(name).join("last")).as_deref(), Some(name));
        }
        assert_eq!(reserved_on_windows(Path::new("../console/com10/.nul/é b.c")), None);
    }
}
