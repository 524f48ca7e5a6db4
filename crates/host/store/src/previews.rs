//! Patches that wait to be applied, and the space that is set aside for them.

use program::{Address, BinaryId, Result, Span};
use rusqlite::{Connection, OptionalExtension, TransactionBehavior, params};

use crate::Store;

const LIFETIME_SECONDS: i64 = 24 * 60 * 60;
const ALIGNMENT: u64 = 16;

pub struct Previews<'s> {
    store: &'s Store,
    program: &'s BinaryId,
}

impl Store {
    pub fn previews<'s>(&'s self, program: &'s BinaryId) -> Previews<'s> {
        Previews { store: self, program }
    }
}

impl Previews<'_> {
    /// Does the work in one transaction, after dropping what has expired.
    fn with<T>(&self, work: impl FnOnce(&Connection, &str) -> rusqlite::Result<T>) -> Result<T> {
        let mut connection = self.store.connection();
        let attempt = || {
            let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
            transaction.execute_batch(
                "DELETE FROM previews WHERE expires < unixepoch();
                 DELETE FROM reservations WHERE expires < unixepoch()
                     AND preview NOT IN (SELECT id FROM previews)",
            )?;
            let result = work(&transaction, &self.program.0)?;
            transaction.commit().map(|()| result)
        };
        attempt().map_err(|error: rusqlite::Error| self.store.failed(error))
    }

    /// Takes the first place in `free` that is not reserved. `base` is the image's.
    pub fn reserve(&self, preview: &str, base: Address, free: &[Span], size: u64) -> Result<Option<Address>> {
        self.with(|connection, program| {
            let mut select = connection.prepare("SELECT start, size FROM reservations WHERE program = ?1")?;
            let span = |row: &rusqlite::Row| {
                Ok(Span::new(base + row.get::<_, i64>(0)? as u64, row.get::<_, i64>(1)? as u64))
            };
            let taken = Span::merge(select.query_map([program], span)?.collect::<rusqlite::Result<_>>()?);
            let start = |span: Span| {
                let start = Address(span.start.0.checked_next_multiple_of(ALIGNMENT)?);
                (Span::new(start, size).end <= span.end).then_some(start)
            };
            let Some(start) = free.iter().flat_map(|it| Span::subtract(&[*it], &taken)).find_map(start)
            else {
                return Ok(None);
            };
            connection.execute(
                "INSERT INTO reservations VALUES (?1, ?2, ?3, ?4, unixepoch() + ?5)",
                params![program, (start - base) as i64, size as i64, preview, LIFETIME_SECONDS],
            )?;
            Ok(Some(start))
        })
    }

    /// Frees the space of a preview that will never be applied.
    pub fn release(&self, preview: &str) -> Result<()> {
        self.with(|it, _| it.execute("DELETE FROM reservations WHERE preview = ?1", [preview]).map(drop))
    }

    /// Makes a preview's space its own for good.
    pub fn commit(&self, preview: &str) -> Result<()> {
        self.with(|it, _| {
            it.execute("UPDATE reservations SET expires = NULL WHERE preview = ?1", [preview]).map(drop)
        })
    }

    pub fn save(&self, preview: &str, content: &str) -> Result<()> {
        let sql = "INSERT INTO previews VALUES (?1, ?2, unixepoch() + ?3, ?4)";
        self.with(|it, program| {
            it.execute(sql, params![preview, program, LIFETIME_SECONDS, content]).map(drop)
        })
    }

    pub fn find(&self, preview: &str) -> Result<Option<String>> {
        let sql = "SELECT content FROM previews WHERE id = ?1 AND program = ?2";
        self.with(|it, program| it.query_row(sql, [preview, program], |row| row.get(0)).optional())
    }
}
