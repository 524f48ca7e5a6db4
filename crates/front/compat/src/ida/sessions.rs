//! A session is a name for a program. It is kept in a file, so it outlives the server.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};
use std::{fs, io};

use engine::Engine;
use jiff::Timestamp;
use parking_lot::Mutex;
use program::{Error, ErrorCode, OpenOptions, Result};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Call, Route, read};
use crate::call::joined;

pub struct Options {
    pub folder: PathBuf,
    /// A session that has been idle for longer no longer counts towards `most`.
    pub timeout: Duration,
    /// Zero for any number.
    pub most: usize,
}

/// The fields are those of ida-headless-mcp's files, and `binary`.
#[derive(Clone, Serialize, Deserialize)]
struct Session {
    id: String,
    binary_path: PathBuf,
    /// Both are RFC 3339.
    created_at: String,
    last_activity: String,
    /// In nanoseconds.
    timeout: u64,
    has_decompiler: bool,
    binary: Option<String>,
}

pub struct Sessions {
    options: Options,
    all: Mutex<Vec<Session>>,
}

fn seconds(time: &str) -> i64 {
    time.parse::<Timestamp>().unwrap_or_default().as_second()
}

fn now() -> i64 {
    Timestamp::now().as_second()
}

impl Sessions {
    pub(super) fn load(options: Options, engine: &engine::Engine) -> Result<Self> {
        let files = fs::read_dir(&options.folder).into_iter().flatten().flatten();
        let session = |path: PathBuf| {
            let session: Session =
                serde_json::from_str(&program::text::decode(&fs::read(&path).ok()?).ok()?).ok()?;
            (*path.file_name()? == *format!("{}.json", session.id)).then_some(session)
        };
        let mut all = Vec::from_iter(files.filter_map(|it| session(it.path())));
        all.retain(|it| engine.settings().permit(&it.binary_path).is_ok());
        all.sort_by_key(|it| seconds(&it.created_at));
        Ok(Self { options, all: all.into() })
    }

    fn path(&self, session: &Session) -> PathBuf {
        self.options.folder.join(format!("{}.json", session.id))
    }

    fn failed(&self, error: &io::Error) -> Error {
        Error::new(
            ErrorCode::Storage,
            format!("cannot keep sessions in {}: {error}", self.options.folder.display()),
        )
    }

    fn save(&self, session: &Session) -> Result<()> {
        let write = || {
            fs::create_dir_all(&self.options.folder)?;
            let mut file = tempfile::NamedTempFile::new_in(&self.options.folder)?;
            file.write_all(&serde_json::to_vec_pretty(session)?)?;
            file.as_file().sync_all()?;
            file.persist(self.path(session)).map(drop).map_err(|it| it.error)
        };
        write().map_err(|error| self.failed(&error))
    }

    fn touch(&self, id: &str) -> Result<Session> {
        let missing = || {
            Error::not_found(format!("Session not found: {id}")).hint("`list_sessions` has those there are")
        };
        let mut all = self.all.lock();
        let session = all.iter_mut().find(|it| it.id == id).ok_or_else(missing)?;
        session.last_activity = Timestamp::now().to_string();
        Ok(session.clone())
    }

    pub(super) fn binary(&self, engine: &Engine, id: &str) -> Result<String> {
        let session = self.touch(id)?;
        session.binary.map_or_else(
            || Ok(engine.open(&session.binary_path, &OpenOptions::default())?.id().0.clone()),
            Ok,
        )
    }

    fn check_room(&self, all: &[Session]) -> Result<()> {
        let Options { most, timeout, .. } = self.options;
        let active =
            all.iter().filter(|it| now() - seconds(&it.last_activity) <= timeout.as_secs() as i64).count();
        if most > 0 && active >= most {
            return Err(Error::new(
                ErrorCode::Conflict,
                format!("{most} sessions are open, which is the most"),
            )
            .hint("close one with `close_binary`; its edits stay"));
        }
        Ok(())
    }
}

pub const ROUTES: &[Route] = &[
    read("open_binary", "path!", "Open and analyse a file, and return its session.", open),
    read("close_binary", "", "End a session and free its memory. Its edits stay.", close),
    read("list_sessions", "", "List the sessions.", list),
    read("save_database", "", "Every edit is saved at once, so this only confirms it.", |call| {
        call.dialect.save(&call.dialect.touch(&call.text("session_id")?)?)?;
        Ok(json!({ "success": true, "timestamp": now(), "dirty": false }))
    }),
    read("get_session_progress", "", "Say whether a session is ready.", progress),
    read("run_auto_analysis", "", "Wait for the analysis, which open_binary has done already.", |call| {
        Ok(joined(analysed(call)?, json!({ "session_id": call.text("session_id")?, "success": true })))
    }),
    read("watch_auto_analysis", "interval_ms:i timeout_seconds:i", "Wait for the analysis.", analysed),
];

fn state() -> Value {
    json!({ "auto_state": "idle", "auto_running": false })
}

fn open(call: &Call) -> Result<Value> {
    let (sessions, given) = (call.dialect, call.text("path")?);
    let path = std::path::absolute(Path::new(&given)).map_err(|error| Error::invalid(error.to_string()))?;
    let binary = Some(call.context.engine.open(&path, &OpenOptions::default())?.id().0.clone());
    let path = path.canonicalize().unwrap_or(path);
    let mut all = sessions.all.lock();
    let known = all.iter().find(|it| it.binary_path == path && (it.binary.is_none() || it.binary == binary));
    let describe = |it: &Session| {
        json!({ "session_id": it.id, "binary_path": it.binary_path.to_string_lossy(), "has_decompiler": true,
            "created_at": seconds(&it.created_at) })
    };
    if let Some(known) = known {
        return Ok(joined(describe(known), json!({ "reused": true })));
    }
    sessions.check_room(&all)?;
    let time = Timestamp::now().to_string();
    let session = Session {
        id: format!("{:08x}", fastrand::u32(..)),
        binary_path: path,
        created_at: time.clone(),
        last_activity: time,
        timeout: sessions.options.timeout.as_nanos().try_into().unwrap_or(u64::MAX),
        has_decompiler: true,
        binary,
    };
    sessions.save(&session)?;
    let result = joined(describe(&session), state());
    all.push(session);
    Ok(joined(result, json!({ "analysis_tip": "The analysis is done; run_auto_analysis is not needed." })))
}

fn close(call: &Call) -> Result<Value> {
    let (sessions, session) = (call.dialect, call.dialect.touch(&call.text("session_id")?)?);
    fs::remove_file(sessions.path(&session)).or_else(|error| {
        if error.kind() == io::ErrorKind::NotFound { Ok(()) } else { Err(sessions.failed(&error)) }
    })?;
    sessions.all.lock().retain(|it| it.id != session.id);
    session.binary.iter().try_for_each(|id| call.context.engine.close(id))?;
    Ok(json!({ "success": true }))
}

fn list(call: &Call) -> Result<Value> {
    let describe = |it: &Session| {
        let (created, used) = (seconds(&it.created_at), seconds(&it.last_activity));
        json!({ "session_id": it.id, "binary_path": it.binary_path.to_string_lossy(), "created_at": created,
            "last_activity": used, "age_seconds": now() - created, "idle_seconds": now() - used })
    };
    let all = Vec::from_iter(call.dialect.all.lock().iter().map(describe));
    Ok(json!({ "sessions": all, "count": all.len() }))
}

fn progress(call: &Call) -> Result<Value> {
    let (count, session) =
        (call.view()?.facts().functions.len(), call.dialect.touch(&call.text("session_id")?)?);
    let updated = seconds(&session.created_at);
    let own = json!({
        "session_id": session.id, "stage": "ready", "message": format!("{count} functions were found"),
        "progress": count, "total": count, "percent": 100, "has_progress": true, "ready": true,
        "last_updated_at": updated, "last_updated_ago": now() - updated, "server_timestamp": now(),
        "server_time_iso": format!("{:.0}", Timestamp::now()), "analysis_required": false,
    });
    Ok(joined(own, state()))
}

fn analysed(call: &Call) -> Result<Value> {
    let start = Instant::now();
    call.view()?;
    let elapsed = start.elapsed().as_secs_f64();
    let update =
        json!({ "timestamp": now(), "session_id": call.text("session_id")?, "elapsed_seconds": elapsed });
    Ok(joined(
        state(),
        json!({ "updates": [joined(update, state())], "update_count": 1, "duration_seconds": elapsed }),
    ))
}
