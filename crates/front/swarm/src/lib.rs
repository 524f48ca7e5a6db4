//! Agents that work on one program side by side: [`ask`] answers a question, and [`document`] names and
//! types every function.
//!
//! A [`Run`] records each agent's steps and each decision of its own code. To resume one is to run the
//! same code again: what is recorded is read back, and only the rest costs anything.

pub mod ask;
mod config;
mod crew;
mod debate;
mod desk;
pub mod document;
pub mod evaluate;
mod evidence;
mod families;
mod kits;
mod outside;
mod python;
mod run;

pub use config::{Config, Limits, OutsideServer, Role, Specialist, Weights};
pub use crew::{Crew, spec};
pub use desk::failure;
pub use families::{script_tool, tools};
pub use python::{Python, Script, Stream};
pub use run::{Progress, Request, Resumption, Run, Summary};

/// Runs `work` on each item, on up to `threads` threads. The results are in the items' order.
pub fn side_by_side<I: Sync, T: Send>(items: &[I], threads: usize, work: impl Fn(&I) -> T + Sync) -> Vec<T> {
    let (queue, done) =
        (parking_lot::Mutex::new(items.iter().enumerate()), parking_lot::Mutex::new(Vec::new()));
    let next = || queue.lock().next();
    std::thread::scope(|scope| {
        for _ in 0..threads.min(items.len()) {
            scope.spawn(|| {
                while let Some((index, item)) = next() {
                    let result = work(item);
                    done.lock().push((index, result));
                }
            });
        }
    });
    let mut done = done.into_inner();
    done.sort_by_key(|(index, _)| *index);
    done.into_iter().map(|(_, result)| result).collect()
}
