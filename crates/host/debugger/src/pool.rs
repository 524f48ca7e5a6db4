//! Lends devices in turn. A lease is a lock on a file, so it holds between processes and ends with its holder.

use std::fs::{self, File};
use std::io;
use std::path::Path;
use std::time::{Duration, Instant, SystemTime};

use program::{Error, ErrorCode, Result};

const POLL: Duration = Duration::from_millis(25);

pub struct Lease {
    pub device: String,
    _lock: File,
}

/// Waits for the first of `wanted` to come free, behind those who asked for it earlier. The names must be fit
/// for files, and have no dot.
pub fn lease(folder: &Path, wanted: &[&str], deadline: Instant) -> Result<Lease> {
    let unusable =
        |error| Error::new(ErrorCode::Storage, format!("cannot use {}: {error}", folder.display()));
    wait(folder, wanted, deadline).map_err(unusable)?.ok_or_else(|| {
        Error::new(ErrorCode::Timeout, format!("others still hold {}", wanted.join(" and ")))
            .hint("try again later, or with a longer timeout")
    })
}

fn wait(folder: &Path, wanted: &[&str], deadline: Instant) -> io::Result<Option<Lease>> {
    let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos();
    let mut tickets = Vec::new();
    for device in wanted {
        let queue = folder.join(device);
        fs::create_dir_all(&queue)?;
        // It gets its place in the queue only once it is locked, lest it be taken for a dead waiter's.
        let draft = tempfile::Builder::new().tempfile_in(folder)?;
        draft.as_file().lock()?;
        let path = queue.join(format!("{now:030}{}", draft.path().file_name().unwrap_or_default().display()));
        tickets.push((device, draft.persist(&path)?, path));
    }
    loop {
        for (device, _, ticket) in &tickets {
            let lock = File::create(folder.join(format!("{device}.lock")))?;
            if is_first(&folder.join(device), ticket)? && lock.try_lock().is_ok() {
                return Ok(Some(Lease { device: (**device).into(), _lock: lock }));
            }
        }
        if Instant::now() >= deadline {
            return Ok(None);
        }
        std::thread::sleep(POLL);
    }
}

/// Clears away the tickets that nobody holds any more.
fn is_first(queue: &Path, own: &Path) -> io::Result<bool> {
    for ticket in fs::read_dir(queue)?.flatten().map(|it| it.path()).filter(|it| it.as_path() < own) {
        if File::open(&ticket).is_ok_and(|file| file.try_lock_shared().is_err()) {
            return Ok(false);
        }
        fs::remove_file(ticket).ok();
    }
    Ok(true)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_device_goes_to_whoever_asked_first() {
        let folder = tempfile::tempdir().unwrap();
        let take = |seconds| lease(folder.path(), &["a"], Instant::now() + Duration::from_secs(seconds));
        let held = take(0).unwrap();
        assert_eq!(take(0).err().map(|it| it.code), Some(ErrorCode::Timeout));
        std::thread::scope(|scope| {
            let waiter = scope.spawn(|| take(60));
            while is_first(&folder.path().join("a"), &folder.path().join("a/z")).unwrap() {
                std::thread::yield_now();
            }
            drop(held);
            assert!(take(0).is_err());
            assert_eq!(waiter.join().unwrap().unwrap().device, "a");
        });
    }
}
