//! Ends the process tidily on Ctrl-C and its like: with every edit in the store's one file, and with no half-made file left behind.

#[cfg(unix)]
mod unix;
#[cfg(windows)]
mod windows;

use std::sync::atomic::AtomicBool;
use std::sync::{Arc, OnceLock};

#[cfg(unix)]
pub use self::unix::listen;
#[cfg(windows)]
pub use self::windows::listen;

/// Set by a command that can stop by itself.
static STOP: OnceLock<Arc<AtomicBool>> = OnceLock::new();

/// From here on, the first Ctrl-C or SIGTERM only sets the flag, and the second ends the process.
pub fn stop_with(flag: &Arc<AtomicBool>) {
    STOP.get_or_init(|| flag.clone());
}
