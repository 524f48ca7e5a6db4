//! The `debug` tool. Its commands are our own few, and none reaches LLDB as text.

use std::fmt;
use std::time::Instant;

use debugger::{Halt, Motion};
use engine::View;
use program::text::{parse_number, parse_signed, quoted, shorten};
use program::{Address, Error, Result};
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::{Map, Value};

use crate::bytes;
use crate::live::{Live, Spot, State, is_real_name};
use program::text::bare;

const FORMS: &str = "the commands are break PLACE, watch PLACE [SIZE] [read], delete PLACE, continue, step [N], next [N], \
    finish, registers [NAME...], set REGISTER VALUE, read PLACE [SIZE], write PLACE HEX, stack and end";
const MAX_BYTES: u64 = 4096;
const MAX_FRAMES: usize = 64;

enum Command<'c> {
    Break(&'c str),
    Watch(&'c str, u64, bool),
    Delete(&'c str),
    Run(Motion, u64),
    Registers(Vec<&'c str>),
    Set(&'c str, &'c str),
    Read(&'c str, u64),
    Write(&'c str, Vec<u8>),
    Stack,
    End,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Answer {
    /// Of a command that only sets or removes something.
    Place(Spot),
    State(State),
    Registers(Map<String, Value>),
    Memory {
        at: Spot,
        hex: String,
    },
    Stack(Vec<Spot>),
    Ended(bool),
    /// The commands after it were not tried.
    Error(Error),
}

#[derive(Serialize, JsonSchema)]
struct Item {
    command: String,
    #[serde(flatten)]
    answer: Answer,
}

#[derive(Serialize, JsonSchema)]
pub struct Debugged {
    /// Whether this call started the process, or took hold of it.
    is_new: bool,
    device: Option<String>,
    /// Where the file is loaded.
    base: Option<Address>,
    items: Vec<Item>,
    /// Since the last call.
    printed: String,
    /// Whether a later call would go on with this process.
    is_alive: bool,
}

fn parse(line: &str) -> Result<Command<'_>> {
    let wrong = |why: &str| Error::invalid(format!("`{}` {why}", shorten(line, 80))).hint(FORMS);
    let count = |words: &[&str], default| match words {
        [] => Ok(default),
        [text] => parse_number(text)
            .filter(|it| (1..=MAX_BYTES).contains(it))
            .ok_or_else(|| wrong(&format!("needs a number from 1 to {MAX_BYTES}"))),
        _ => Err(wrong("has too many words")),
    };
    let rest = line.trim().split_once(char::is_whitespace).unwrap_or_default().1.trim();
    Ok(match Vec::from_iter(line.split_whitespace())[..] {
        ["break", _, ..] => Command::Break(rest),
        ["delete", _, ..] => Command::Delete(rest),
        ["watch", place, ref size @ .., "read"] => Command::Watch(place, count(size, 4)?, true),
        ["watch", place, ref size @ ..] => Command::Watch(place, count(size, 4)?, false),
        ["continue"] => Command::Run(Motion::Continue, 1),
        ["finish"] => Command::Run(Motion::Finish, 1),
        ["step", ref times @ ..] => Command::Run(Motion::Step, count(times, 1)?),
        ["next", ref times @ ..] => Command::Run(Motion::Next, count(times, 1)?),
        ["registers", ref names @ ..] => Command::Registers(names.into()),
        ["set", register, value] => Command::Set(register, value),
        ["read", place, ref size @ ..] => Command::Read(place, count(size, 64)?),
        ["write", place, _, ..] => {
            Command::Write(place, bytes(rest[place.len()..].trim().trim_start_matches("hex:"))?)
        }
        ["stack"] => Command::Stack,
        ["end"] => Command::End,
        _ => return Err(wrong("is not a command")),
    })
}

fn registers(live: &mut Live, names: &[&str]) -> Result<Answer> {
    let names = names.iter().map(|it| it.trim_start_matches('$').to_lowercase());
    let named = names
        .map(|name| live.session.register(&name).map(|value| (name, value)))
        .collect::<Result<Vec<_>>>()?;
    let values = if named.is_empty() { live.session.registers()? } else { named };
    Ok(Answer::Registers(
        values.into_iter().map(|(name, it)| (name, Address(it).to_string().into())).collect(),
    ))
}

fn perform(live: &mut Live, view: &View, command: &Command, deadline: Instant) -> Result<Answer> {
    Ok(match *command {
        Command::Break(place) | Command::Watch(place, ..) => {
            let address = live.resolve(view, place)?;
            // LLDB would accept a breakpoint where nothing is.
            live.session.read(address, 1)?;
            let point = match *command {
                Command::Watch(_, size, includes_reads) => {
                    live.session.watch(address, size, includes_reads)?
                }
                _ => live.session.break_at(address)?,
            };
            live.points.push((address, point));
            Answer::Place(live.spot(view, address))
        }
        Command::Delete(place) => {
            let address = live.resolve(view, place)?;
            let points = Vec::from_iter(live.points.extract_if(.., |it| it.0 == address));
            points.first().ok_or_else(|| Error::not_found(format!("nothing is set at `{place}`")))?;
            points.iter().try_for_each(|it| live.session.remove(it.1))?;
            Answer::Place(live.spot(view, address))
        }
        Command::Run(motion, times) => {
            for _ in 0..times {
                if !matches!(live.session.run(motion, deadline)?, Halt::Stopped(why) if why.contains("step"))
                {
                    break;
                }
            }
            Answer::State(live.state(view)?)
        }
        Command::Registers(ref names) => registers(live, names)?,
        Command::Set(register, value) => {
            let value = parse_signed(value).map_or_else(|| live.resolve(view, value), Ok)?;
            live.session.set_register(&register.trim_start_matches('$').to_lowercase(), value)?;
            registers(live, &[register])?
        }
        Command::Read(place, size) => {
            let address = live.resolve(view, place)?;
            Answer::Memory {
                hex: hex::encode(live.session.read(address, size as usize)?),
                at: live.spot(view, address),
            }
        }
        Command::Write(place, ref bytes) => {
            let address = live.resolve(view, place)?;
            live.session.write(address, bytes)?;
            Answer::Place(live.spot(view, address))
        }
        Command::Stack => {
            let frames = live.session.stack(MAX_FRAMES)?.into_iter().map(|frame| {
                let spot = live.spot(view, frame.address);
                Spot { name: spot.name.or(Some(frame.name).filter(|it| is_real_name(it))), ..spot }
            });
            Answer::Stack(frames.collect())
        }
        Command::End => {
            live.is_ended = true;
            Answer::Ended(true)
        }
    })
}

/// Commands that have all been understood, each with its text.
pub struct Script<'s>(Vec<(&'s String, Command<'s>)>);

impl<'s> Script<'s> {
    pub fn parse(lines: &'s [String]) -> Result<Self> {
        lines.iter().map(|line| Ok((line, parse(line)?))).collect::<Result<_>>().map(Self)
    }

    pub fn only_ends(&self) -> bool {
        matches!(self.0[..], [(_, Command::End)])
    }

    pub fn run(&self, live: &mut Live, view: &View, deadline: Instant) -> Result<Debugged> {
        let mut items = Vec::new();
        if self.0.is_empty() {
            items.push(Item { command: String::new(), answer: Answer::State(live.state(view)?) });
        }
        for (line, command) in &self.0 {
            let answer = perform(live, view, command, deadline).unwrap_or_else(Answer::Error);
            let is_last = matches!(answer, Answer::Error(_) | Answer::Ended(_));
            items.push(Item { command: line.to_string(), answer });
            if is_last {
                break;
            }
        }
        Ok(Debugged {
            is_new: live.is_new,
            device: live.session.device().map(Into::into),
            base: live.session.base()?.map(Address),
            items,
            printed: live.session.take_printed(),
            is_alive: !live.is_ended && !live.session.is_over(),
        })
    }
}

impl fmt::Display for Answer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Place(spot) => write!(f, "{spot}"),
            Self::State(state) => write!(f, "{state}"),
            Self::Registers(values) => {
                let each = values
                    .iter()
                    .map(|(name, it)| format!("{}={}", bare(name), it.as_str().unwrap_or_default()));
                write!(f, "{}", Vec::from_iter(each).join(" "))
            }
            Self::Memory { at, hex } => {
                write!(f, "{at}")?;
                hex::decode(hex).unwrap_or_default().chunks(32).try_for_each(|row| {
                    let shown =
                        |it: &u8| if it.is_ascii_graphic() || *it == b' ' { char::from(*it) } else { '.' };
                    write!(
                        f,
                        "\n  {} {}",
                        hex::encode(row),
                        quoted(&String::from_iter(row.iter().map(shown)))
                    )
                })
            }
            Self::Stack(frames) => frames.iter().try_for_each(|it| write!(f, "\n  {it}")),
            Self::Ended(_) => write!(f, "ended"),
            Self::Error(error) => write!(f, "error: {}", bare(&error.to_string())),
        }
    }
}

impl fmt::Display for Debugged {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.is_new {
            writeln!(f, "started on {}", self.device.as_deref().unwrap_or("this machine"))?;
        }
        for Item { command, answer } in &self.items {
            let line = format!("{}: {answer}", bare(&shorten(command, 80)));
            writeln!(f, "{}", line.trim_start_matches(": ").replace(": \n", ":\n"))?;
        }
        if self.printed.is_empty() {
            Ok(())
        } else {
            write!(f, "printed {}", quoted(&shorten(&self.printed, 4000)))
        }
    }
}
