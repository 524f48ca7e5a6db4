//! Ctrl-C and Ctrl-Break.

use std::sync::atomic::Ordering::SeqCst;

use super::STOP;

/// What Windows itself ends a process with on Ctrl-C.
const STATUS_CONTROL_C_EXIT: u32 = 0xc000_013a;

pub fn listen() {
    let interrupted = || {
        if STOP.get().is_none_or(|stop| stop.swap(true, SeqCst)) {
            engine::shut_down();
            std::process::exit(if STOP.get().is_some() { 1 } else { STATUS_CONTROL_C_EXIT as i32 });
        }
    };
    ctrlc::set_handler(interrupted).ok();
}
