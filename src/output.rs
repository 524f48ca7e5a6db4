//! Results go to standard output, and all else to standard error. Colour and progress bars appear
//! only on a terminal.

use std::io::{self, IsTerminal, Write};
use std::process::ExitCode;
use std::sync::LazyLock;
use std::time::Duration;

use anstyle::{AnsiColor, Style};
use indicatif::{MultiProgress, ProgressBar, ProgressStyle};
use program::text::{one_line, terminal_safe_json};
use program::{Error, ErrorCode};
use serde::Serialize;

use crate::highlight::highlight;

const ERROR: Style = AnsiColor::Red.on_default().bold();

static BARS: LazyLock<MultiProgress> = LazyLock::new(MultiProgress::new);

#[derive(Clone, Copy)]
pub struct Printer {
    pub json: bool,
    colour: bool,
}

impl Printer {
    pub fn new(json: bool) -> Self {
        Self { json, colour: anstream::AutoStream::choice(&io::stdout()) != anstream::ColorChoice::Never }
    }

    /// A tool's result, in the form that was asked for.
    pub fn result(self, output: &dyn tools::Output) {
        if self.json { self.value(&output.json()) } else { self.text(&output.text()) }
    }

    /// Indented for a person, and on one line for a program.
    pub fn value(self, value: &impl Serialize) {
        if io::stdout().is_terminal() { self.text(&pretty(value)) } else { self.json_line(value) }
    }

    pub fn json_line(self, value: &impl Serialize) {
        self.plain(&terminal_safe_json(
            &serde_json::to_string(value).expect("results hold only what JSON can"),
        ));
    }

    pub fn text(self, text: &str) {
        if self.colour { self.plain(&highlight(text)) } else { self.plain(text) }
    }

    /// Ends the process if the output cannot be written: quietly if its reader has only gone away.
    pub fn plain(self, text: &str) {
        let written = if text.is_empty() { Ok(()) } else { writeln!(io::stdout().lock(), "{text}") };
        let Err(error) = written else { return };
        let has_failed = error.kind() != io::ErrorKind::BrokenPipe;
        if has_failed {
            complain(&Error::new(ErrorCode::Storage, format!("cannot write the output: {error}")));
        }
        engine::shut_down();
        std::process::exit(has_failed.into());
    }

    pub fn failure(self, error: &Error) -> ExitCode {
        if self.json {
            self.value(&tools::failure(error));
        }
        if !self.json || !io::stdout().is_terminal() {
            complain(error);
        }
        ExitCode::FAILURE
    }
}

pub fn pretty(value: &impl Serialize) -> String {
    terminal_safe_json(&serde_json::to_string_pretty(value).expect("results hold only what JSON can"))
        .into_owned()
}

pub fn complain(error: &Error) {
    writeln!(anstream::stderr(), "{ERROR}error:{ERROR:#} {error}").ok();
}

/// A line for the person watching, which is not part of the result.
pub fn remark(text: &str) {
    writeln!(io::stderr(), "{}", one_line(text)).ok();
}

/// Runs `work`, with a spinner if it takes long enough to notice.
pub fn while_waiting<T>(message: String, work: impl FnOnce() -> T) -> T {
    if !io::stderr().is_terminal() {
        return work();
    }
    let spinner = BARS.add(ProgressBar::new_spinner().with_message(one_line(&message).into_owned()));
    spinner.enable_steady_tick(Duration::from_millis(120));
    let result = work();
    spinner.finish_and_clear();
    result
}

/// Keeps what is printed meanwhile out of the spinner's line.
pub fn above_spinner(print: impl FnOnce()) {
    BARS.suspend(print);
}

pub fn progress_bar(total: usize) -> ProgressBar {
    let style = ProgressStyle::with_template("decompiling {bar:30} {pos}/{len} functions, {elapsed}");
    ProgressBar::new(total as u64).with_style(style.expect("the template is valid"))
}
