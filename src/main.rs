//! The `reswarm` executable: the command line, or a worker if its first argument says so.

mod agent_flags;
mod cli;
mod commands;
mod config;
mod highlight;
mod output;
mod signals;

use std::process::ExitCode;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    let mut arguments = std::env::args_os().skip(1);
    let is_worker = arguments.next().is_some_and(|first| first == worker::COMMAND);
    sandbox::allow_huge_pages(is_worker);
    if is_worker {
        return worker::run(arguments);
    }
    signals::listen();
    let status = cli::run();
    // Other threads may still have a store open, and nothing is dropped for them.
    engine::shut_down();
    status
}
