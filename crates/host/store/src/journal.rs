//! The journal: changes are appended to a branch, and knowledge is what replaying them gives.

use std::sync::Arc;

use program::{Author, Change, ChangeId, Edit, Entity, Error, ErrorCode, Knowledge, Result, Rva};
use rusqlite::types::Type;
use rusqlite::{Connection, OptionalExtension, Row, TransactionBehavior, params};

use crate::{NEW_BRANCH_ID, Store};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct BranchId(pub(crate) i64);

/// The value that an entity should get. `None` deletes the one it has.
pub type Proposal = (Entity, Option<String>);

/// Defines `visible`: the changes that branch `?1` sees, which are its own and those that each
/// ancestor had when its line left it.
const VISIBLE: &str = "
    WITH RECURSIVE line (branch, until) AS (
        SELECT ?1, 9223372036854775807
        UNION ALL SELECT parent, min(until, forked_after) FROM line JOIN branches ON id = branch WHERE parent NOT NULL
    ), visible AS NOT MATERIALIZED (
        SELECT changes.* FROM line JOIN changes ON changes.branch = line.branch AND id <= until
    )";

/// A refusal, or a failure of SQLite.
enum Stop {
    Refused(Error),
    Sql(rusqlite::Error),
}

impl From<rusqlite::Error> for Stop {
    fn from(error: rusqlite::Error) -> Self {
        Self::Sql(error)
    }
}

impl Store {
    /// The branch of this name, and the change after which it left `parent`. A new one sees what `parent`
    /// sees now, and nothing that is added there later.
    pub fn fork(&self, parent: BranchId, name: &str) -> Result<(BranchId, ChangeId)> {
        let sql = format!(
            "INSERT INTO branches (id, program, name, parent, forked_after)
             SELECT {NEW_BRANCH_ID}, program, ?2, id, (SELECT coalesce(max(id), 0) FROM changes) FROM branches WHERE id = ?1
             ON CONFLICT DO UPDATE SET name = name RETURNING id, forked_after"
        );
        self.write(|connection| {
            Ok(connection.query_row(&sql, params![parent.0, name], |row| {
                Ok((BranchId(row.get(0)?), ChangeId(row.get(1)?)))
            })?)
        })
    }

    /// Brings `knowledge` up to date with the branch. It is copied only if it changes while shared.
    pub fn refresh(&self, branch: BranchId, knowledge: &mut Arc<Knowledge>) -> Result<()> {
        refresh(&self.connection(), branch, knowledge).map_err(|error| self.failed(error))
    }

    /// The changes after `after` that the branch sees, oldest first.
    pub fn history(&self, branch: BranchId, after: ChangeId) -> Result<Vec<Change>> {
        changes(&self.connection(), branch, after, ChangeId(i64::MAX)).map_err(|error| self.failed(error))
    }

    /// Appends one change, whole or not at all. While no one else can write, `proposals` sees the
    /// knowledge as it is, and `check` also as it would be, and may refuse. With `dry_run`, or if no
    /// value would change, nothing is appended and there is no id.
    pub fn commit(
        &self,
        (branch, knowledge): (BranchId, &mut Arc<Knowledge>),
        author: &Author,
        proposals: impl FnOnce(&Knowledge) -> Vec<Proposal>,
        dry_run: bool,
        check: impl FnOnce(&Knowledge, &Knowledge) -> Result<()>,
    ) -> Result<(Option<ChangeId>, Vec<Edit>)> {
        self.write(|connection| {
            refresh(connection, branch, knowledge)?;
            let (after, edits) = propose(knowledge, proposals(knowledge));
            check(knowledge, &after).map_err(Stop::Refused)?;
            let changing: Vec<_> = edits.iter().filter(|edit| edit.old != edit.new).cloned().collect();
            let lands = !dry_run && !changing.is_empty();
            Ok((lands.then(|| append(connection, branch, author, None, &changing)).transpose()?, edits))
        })
    }

    /// Appends the inverse of a change: by default, of the author's last one that still stands.
    /// Returns the new change's id, and the change that was undone.
    pub fn undo(
        &self,
        (branch, knowledge): (BranchId, &mut Arc<Knowledge>),
        author: &Author,
        change: Option<ChangeId>,
        check: impl FnOnce(&Knowledge, &Knowledge) -> Result<()>,
    ) -> Result<(ChangeId, Change)> {
        self.write(|connection| {
            refresh(connection, branch, knowledge)?;
            let id = change.map_or_else(|| last_standing(connection, branch, author), Ok)?;
            let missing =
                || Error::not_found(format!("this program has no change {id}")).hint("`history` lists them");
            let undone = changes(connection, branch, ChangeId(id.0.saturating_sub(1)), id)?.pop();
            let undone = undone.ok_or_else(|| Stop::Refused(missing()))?;
            let inverse = undone.edits.iter().rev().map(|edit| (edit.entity.clone(), edit.old.clone()));
            let (after, edits) = propose(knowledge, inverse.collect());
            if let Some((found, _)) =
                edits.iter().zip(undone.edits.iter().rev()).find(|(now, then)| now.old != then.new)
            {
                return Err(Stop::Refused(changed_since(connection, branch, id, &found.entity)?));
            }
            check(knowledge, &after).map_err(Stop::Refused)?;
            Ok((append(connection, branch, author, Some(id), &edits)?, undone))
        })
    }

    fn write<T>(&self, work: impl FnOnce(&Connection) -> std::result::Result<T, Stop>) -> Result<T> {
        let mut connection = self.connection();
        let attempt = || {
            let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
            let result = work(&transaction)?;
            transaction.commit()?;
            Ok(result)
        };
        attempt().map_err(|stop| match stop {
            Stop::Refused(error) => error,
            Stop::Sql(error) => self.failed(error),
        })
    }
}

fn propose(knowledge: &Knowledge, proposals: Vec<Proposal>) -> (Knowledge, Vec<Edit>) {
    let mut after = knowledge.clone();
    let edit = |(entity, new): Proposal| Edit { old: after.set(entity.clone(), new.clone()), entity, new };
    let edits = proposals.into_iter().map(edit).collect();
    (after, edits)
}

fn refresh(
    connection: &Connection,
    branch: BranchId,
    knowledge: &mut Arc<Knowledge>,
) -> rusqlite::Result<()> {
    // What a branch inherits is older than its own changes, and never grows.
    let sql = "SELECT coalesce((SELECT max(id) FROM changes WHERE branch = ?1), forked_after, 0)
               FROM branches WHERE id = ?1";
    if connection.prepare_cached(sql)?.query_row([branch.0], |row| row.get(0).map(ChangeId))?
        == knowledge.revision
    {
        return Ok(());
    }
    for change in changes(connection, branch, knowledge.revision, ChangeId(i64::MAX))? {
        Arc::make_mut(knowledge).apply(change);
    }
    Ok(())
}

/// The visible changes after `after`, up to and including `last`.
fn changes(
    connection: &Connection,
    branch: BranchId,
    after: ChangeId,
    last: ChangeId,
) -> rusqlite::Result<Vec<Change>> {
    let mut statement = connection.prepare_cached(&format!(
        "{VISIBLE} SELECT id, author, run, time, undoes, entity, rva, key, old, new
         FROM visible JOIN edits ON change = id WHERE id > ?2 AND id <= ?3 ORDER BY id, position"
    ))?;
    let mut rows = statement.query([branch.0, after.0, last.0])?;
    let mut changes: Vec<Change> = Vec::new();
    while let Some(row) = rows.next()? {
        let (id, edit) =
            (ChangeId(row.get(0)?), Edit { entity: entity(row)?, old: row.get(8)?, new: row.get(9)? });
        match changes.last_mut() {
            Some(change) if change.id == id => change.edits.push(edit),
            _ => {
                let author = Author { name: row.get(1)?, run: row.get(2)? };
                let undoes = row.get::<_, Option<i64>>(4)?.map(ChangeId);
                changes.push(Change { id, author, time: row.get(3)?, undoes, edits: vec![edit] });
            }
        }
    }
    Ok(changes)
}

fn append(
    connection: &Connection,
    branch: BranchId,
    author: &Author,
    undoes: Option<ChangeId>,
    edits: &[Edit],
) -> rusqlite::Result<ChangeId> {
    connection.execute(
        "INSERT INTO changes (branch, author, run, time, undoes) VALUES (?1, ?2, ?3, unixepoch(), ?4)",
        params![branch.0, author.name, author.run, undoes.map(|id| id.0)],
    )?;
    let id = connection.last_insert_rowid();
    let mut insert = connection.prepare_cached("INSERT INTO edits VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7)")?;
    for (edit, position) in edits.iter().zip(0_i64..) {
        let Entity { kind, rva, key } = &edit.entity;
        let kind = serde_json::json!(kind);
        insert.execute(params![id, position, kind.as_str(), rva.0 as i64, key, edit.old, edit.new])?;
    }
    Ok(ChangeId(id))
}

/// The author's last change that is no undo, and that has not been undone for good.
fn last_standing(
    connection: &Connection,
    branch: BranchId,
    author: &Author,
) -> std::result::Result<ChangeId, Stop> {
    // Undoing an undo brings the change back, so an even number of undos in a chain leaves it standing.
    let sql = format!(
        "{VISIBLE} SELECT id FROM visible own WHERE author = ?2 AND undoes IS NULL AND (
             WITH RECURSIVE chain (id, sign) AS (
                 SELECT own.id, 1 UNION ALL SELECT visible.id, -sign FROM chain JOIN visible ON undoes = chain.id
             ) SELECT sign FROM chain ORDER BY id DESC LIMIT 1
         ) = 1 ORDER BY id DESC LIMIT 1"
    );
    let id = connection.query_row(&sql, params![branch.0, author.name], |row| row.get(0)).optional()?;
    let nothing = || {
        Error::not_found(format!("{} has no change left to undo in this program", author.name))
            .hint("to undo someone else's, give its number from `history`")
    };
    id.map(ChangeId).ok_or_else(|| Stop::Refused(nothing()))
}

fn changed_since(
    connection: &Connection,
    branch: BranchId,
    id: ChangeId,
    entity: &Entity,
) -> rusqlite::Result<Error> {
    let later = changes(connection, branch, id, ChangeId(i64::MAX))?;
    let culprit = later.iter().rfind(|change| change.edits.iter().any(|edit| edit.entity == *entity));
    let error = |message: String| Error::new(ErrorCode::Conflict, message);
    Ok(match culprit {
        Some(it) if it.undoes == Some(id) => {
            error(format!("change {id} is already undone, by change {}", it.id))
        }
        Some(it) => error(format!(
            "change {id} cannot be undone: {} changed the same thing in change {}",
            it.author.name, it.id
        ))
        .hint(format!("undo change {} first, or set the value that you want", it.id)),
        None => error(format!("change {id} cannot be undone: its values have changed since")),
    })
}

fn entity(row: &Row) -> rusqlite::Result<Entity> {
    let kind = serde_json::from_value(row.get::<_, String>(5)?.into())
        .map_err(|error| rusqlite::Error::FromSqlConversionFailure(5, Type::Text, error.into()))?;
    Ok(Entity { kind, rva: Rva(row.get::<_, i64>(6)? as u64), key: row.get(7)? })
}
