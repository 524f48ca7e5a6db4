//! Lets whoever waits for a call see what its workers are doing, and call them off.

use std::cell::RefCell;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use program::{Error, ErrorCode, Result};

/// What a query is part of, for whoever watches.
#[derive(Clone, Copy)]
pub enum Stage {
    Analysing,
    Decompiling,
    /// Emulating every function, for the program's activity.
    Surveying,
    Emulating,
    Searching,
    Other,
}

#[derive(Default)]
pub struct Watch {
    is_cancelled: AtomicBool,
    stage: Mutex<Option<&'static str>>,
}

thread_local! {
    static CURRENT: RefCell<Option<Arc<Watch>>> = const { RefCell::new(None) };
}

impl Watch {
    /// The one that this thread works under. A thread that helps with the same call has to take it over.
    pub fn current() -> Option<Arc<Self>> {
        CURRENT.with_borrow(Clone::clone)
    }

    pub fn over<T>(watch: Option<Arc<Self>>, work: impl FnOnce() -> T) -> T {
        let outer = CURRENT.replace(watch);
        let result = work();
        CURRENT.set(outer);
        result
    }

    /// Fails once this thread's call has been cancelled.
    pub fn check() -> Result<()> {
        match Self::current() {
            Some(watch) if watch.is_cancelled.load(Relaxed) => {
                Err(Error::new(ErrorCode::Interrupted, "the call was cancelled"))
            }
            _ => Ok(()),
        }
    }

    pub fn cancel(&self) {
        self.is_cancelled.store(true, Relaxed);
    }

    pub fn stage(&self) -> &'static str {
        self.stage.lock().ok().and_then(|it| *it).unwrap_or("working")
    }

    /// Says whether a cancellation should stop the request. One whose answer is cached goes on, since a client
    /// that has run out of time will ask again.
    pub(crate) fn note(stage: Stage) -> bool {
        let (stage, is_cached) = match stage {
            Stage::Analysing => ("analysing", true),
            Stage::Decompiling => ("decompiling", true),
            Stage::Surveying => ("emulating", true),
            Stage::Emulating => ("emulating", false),
            Stage::Searching => ("searching", false),
            Stage::Other => ("working", false),
        };
        let Some(watch) = Self::current() else { return false };
        watch.stage.lock().iter_mut().for_each(|it| **it = Some(stage));
        !is_cached
    }
}
