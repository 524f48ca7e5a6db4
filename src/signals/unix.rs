//! Ctrl-C, SIGTERM and a hang-up.

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;

use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use signal_hook::iterator::Signals;

use super::STOP;

pub fn listen() {
    let handled = [SIGHUP, SIGINT, SIGTERM];
    let ignored = Vec::from_iter(handled.into_iter().filter(|it| sandbox::is_ignored(*it)));
    let Ok(mut signals) = Signals::new(handled) else { return };
    std::thread::spawn(move || {
        // A script's background job starts with Ctrl-C ignored, and can still be asked to stop.
        let is_last = |signal: &i32| match STOP.get() {
            Some(stop) if *signal != SIGHUP => stop.swap(true, SeqCst),
            _ => !ignored.contains(signal),
        };
        let Some(signal) = signals.forever().find(is_last) else { return };
        // Tidying can have to wait for the store. One more signal does not.
        for signal in handled {
            signal_hook::flag::register_conditional_default(signal, Arc::new(true.into())).ok();
        }
        engine::shut_down();
        if STOP.get().is_none() {
            signal_hook::low_level::emulate_default_handler(signal).ok();
        }
        signal_hook::low_level::exit(1);
    });
}
