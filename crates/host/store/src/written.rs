//! Which files reswarm has written for its user, and with what in them.

use std::path::Path;

use program::Result;

use crate::Store;

pub struct Written {
    pub sha256: String,
    /// What the file is about.
    pub subject: String,
}

impl Store {
    /// There can be several, if a process ended while it replaced the file. No path here has a link in it.
    pub fn written_at(&self, path: &Path) -> Result<Vec<Written>> {
        let sql = "SELECT sha256, subject FROM written WHERE path = ?1";
        self.rows(sql, [path.to_string_lossy()], |row| {
            Ok(Written { sha256: row.get(0)?, subject: row.get(1)? })
        })
    }

    /// Takes the path and the SHA-256 of each file that is about to be written.
    pub fn will_write(&self, subject: &str, files: &[(&Path, &str)]) -> Result<()> {
        self.write_without_waiting(|connection| {
            let mut insert =
                connection.prepare_cached("INSERT OR REPLACE INTO written VALUES (?1, ?2, ?3)")?;
            files.iter().try_for_each(|(path, sha256)| {
                insert.execute([&path.to_string_lossy(), *sha256, subject]).map(drop)
            })
        })
    }

    /// Forgets what else has been at those paths. A file that has been deleted has an empty hash.
    pub fn has_written(&self, files: &[(&Path, &str)]) -> Result<()> {
        self.write_without_waiting(|connection| {
            let mut delete =
                connection.prepare_cached("DELETE FROM written WHERE path = ?1 AND sha256 != ?2")?;
            files
                .iter()
                .try_for_each(|(path, sha256)| delete.execute([&path.to_string_lossy(), *sha256]).map(drop))
        })
    }
}
