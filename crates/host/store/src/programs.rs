//! Which programs the store knows, and how each was opened.

use program::{Arch, BinaryId, OpenOptions, Result};
use rusqlite::types::Type;
use rusqlite::{Connection, Params, TransactionBehavior, params};
use sha2::{Digest, Sha256};

use crate::{BranchId, NEW_BRANCH_ID, Store};

/// An id is this many hex digits, or the whole hash if another program has those.
const ID_DIGITS: usize = 16;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Record {
    pub id: BinaryId,
    pub sha256: String,
    pub slice: String,
    pub arch: String,
    pub file_name: String,
    pub options: OpenOptions,
    /// The branch that everyone shares.
    pub main: BranchId,
}

impl Store {
    /// The programs with this id or this SHA-256, the one that a path means first.
    pub fn find(&self, id_or_sha256: &str) -> Result<Vec<Record>> {
        find(&self.connection(), id_or_sha256).map_err(|error| self.failed(error))
    }

    /// Every program, the last to be added first.
    pub fn records(&self) -> Result<Vec<Record>> {
        select(&self.connection(), "ORDER BY p.rowid DESC", []).map_err(|error| self.failed(error))
    }

    /// The ids of the programs that have the file with this SHA-256 among their side files.
    pub fn dependents(&self, sha256: &str) -> Result<Vec<BinaryId>> {
        self.rows("SELECT id FROM programs WHERE instr(options, ?1) ORDER BY id", [sha256], |row| {
            row.get(0).map(BinaryId)
        })
    }

    /// Records a program, or new options for a known one, and makes it the one that its path means.
    pub fn register(
        &self,
        sha256: &str,
        arch: Arch,
        slice: Option<&str>,
        file_name: &str,
        options: &OpenOptions,
    ) -> Result<Record> {
        let slice = slice.unwrap_or_default();
        let hash = hex::encode(Sha256::digest(format!("{sha256}/{slice}/{arch}")));
        let json = serde_json::to_string(options).map_err(|error| self.failed(error))?;
        let register = |connection: &mut Connection| {
            let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
            // A later release may tell the file's own processor more exactly. It is still the same program.
            if options.arch.is_none() {
                transaction.execute(
                    "UPDATE OR IGNORE programs SET arch = ?3 WHERE sha256 = ?1 AND slice = ?2 AND options ->> 'arch' IS NULL",
                    params![sha256, slice, arch.name()],
                )?;
            }
            let id =
                if find(&transaction, &hash[..ID_DIGITS])?.is_empty() { &hash[..ID_DIGITS] } else { &hash };
            let id: String = transaction.query_row(
                "INSERT INTO programs VALUES (?1, ?2, ?3, ?4, ?5, ?6,
                     (SELECT coalesce(max(recency), 0) + 1 FROM programs WHERE sha256 = ?2))
                 ON CONFLICT (sha256, slice, arch) DO UPDATE SET options = excluded.options, recency = excluded.recency
                 RETURNING id",
                params![id, sha256, slice, arch.name(), file_name, json],
                |row| row.get(0),
            )?;
            let branch = format!(
                "INSERT OR IGNORE INTO branches (id, program, name) VALUES ({NEW_BRANCH_ID}, ?1, 'main')"
            );
            transaction.execute(&branch, [&id])?;
            let record = find(&transaction, &id)?.pop().ok_or(rusqlite::Error::QueryReturnedNoRows)?;
            transaction.commit().map(|()| record)
        };
        register(&mut self.connection()).map_err(|error| self.failed(error))
    }
}

fn find(connection: &Connection, key: &str) -> rusqlite::Result<Vec<Record>> {
    select(connection, "WHERE p.id = ?1 OR sha256 = ?1 ORDER BY recency DESC", [key])
}

fn select(connection: &Connection, which: &str, values: impl Params) -> rusqlite::Result<Vec<Record>> {
    let mut statement = connection.prepare_cached(&format!(
        "SELECT p.id, sha256, slice, arch, file_name, options, b.id
         FROM programs p JOIN branches b ON b.program = p.id AND b.name = 'main' {which}"
    ))?;
    let records = statement.query_map(values, |row| {
        let options = serde_json::from_str(&row.get::<_, String>(5)?)
            .map_err(|error| rusqlite::Error::FromSqlConversionFailure(5, Type::Text, error.into()))?;
        Ok(Record {
            id: BinaryId(row.get(0)?),
            sha256: row.get(1)?,
            slice: row.get(2)?,
            arch: row.get(3)?,
            file_name: row.get(4)?,
            options,
            main: BranchId(row.get(6)?),
        })
    })?;
    records.collect()
}
