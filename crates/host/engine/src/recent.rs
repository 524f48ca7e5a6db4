//! The functions that were last read as C, kept in memory as they were shown.

use std::collections::VecDeque;
use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;
use program::{Function, Knowledge, Result};

use crate::{Source, View};

/// For each program.
const MAX_LINES: usize = 8000;

/// Oldest first. Knowledge that has a weak pointer to it moves when it changes, so its address tells it.
#[derive(Default)]
pub(crate) struct Recent(Mutex<VecDeque<(Weak<Knowledge>, Arc<Source>)>>);

impl View {
    /// As [`Self::decompile`], for a reader who is likely to ask again, or for the next page.
    pub fn read_as_c(&self, function: &Function, timeout: Option<Duration>) -> Result<Arc<Source>> {
        let (recent, now) = (&self.program.recent.0, Arc::downgrade(&self.knowledge));
        if let Some(kept) = recent.lock().iter().rfind(|it| it.1.entry == function.entry && it.0.ptr_eq(&now))
        {
            return Ok(kept.1.clone());
        }
        let source = Arc::new(self.decompile(function, timeout)?);
        let mut recent = recent.lock();
        recent.retain(|it| it.0.strong_count() > 0);
        let mut lines: usize = recent.iter().map(|it| it.1.lines.len()).sum();
        while lines + source.lines.len() > MAX_LINES
            && let Some((_, oldest)) = recent.pop_front()
        {
            lines -= oldest.lines.len();
        }
        recent.push_back((now, source.clone()));
        Ok(source)
    }
}
