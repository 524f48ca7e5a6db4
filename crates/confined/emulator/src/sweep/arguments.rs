//! Reads what a call's arguments say.

use std::net::{Ipv4Addr, SocketAddrV4};

use program::activity::Argument;
use program::calling::{Pointee, Scalar, Shape};

use crate::Flow;
use crate::machine::Machine;
use crate::models::guessed::{FILES, FIRST_FILE, SOCKET};

const MAX_TEXT: u64 = 2048;
const MAX_LISTED: u64 = 16;
/// These take more than they declare.
const OPEN_ENDED: [&str; 6] = ["execl", "execlp", "execle", "prctl", "ptrace", "syscall"];
/// What lies in the buffers of these is left over from before, and is about to be overwritten.
const FILLING: &str = "read pread pread64 fread fgets recv recvfrom __read_chk __fread_chk __fgets_chk __recv_chk \
    SSL_read ReadFile ReadProcessMemory InternetReadFile WinHttpReadData";

impl Machine<'_> {
    /// At the entry of a function. Without a prototype, the first four words are taken.
    pub fn argument_values(&mut self, name: &str, shape: &Shape) -> Vec<u64> {
        let (mut places, word) = (self.convention.arguments(), Scalar::integer(self.convention.word));
        let count = if shape.is_declared && !OPEN_ENDED.contains(&name) {
            shape.parameters.len()
        } else {
            4 + 2 * usize::from(shape.is_declared)
        };
        let mut value = |index: usize| {
            let parameter = shape.parameters.get(index).filter(|_| shape.is_declared);
            let scalar = parameter.map_or(word, |it| it.scalar);
            self.fetch(&self.locate(&mut places, parameter, scalar), scalar).ok()
        };
        let mut values = Vec::from_iter((0..count).map_while(&mut value));
        if name.starts_with("execl") {
            values.truncate(values.iter().position(|it| *it == 0).unwrap_or(count));
        }
        values
    }

    pub fn interpret_arguments(&mut self, name: &str, shape: &Shape, values: &[u64]) -> Vec<Argument> {
        let (is_wide, is_filling) = (name.ends_with('W'), FILLING.split(' ').any(|it| it == name));
        let mut interpret = |(index, &value): (usize, &u64)| {
            let parameter = shape.parameters.get(index).filter(|_| shape.is_declared);
            let mut argument = Argument::default();
            match parameter.map(|it| (it.name.as_str(), &it.pointee)) {
                _ if value == SOCKET => argument.label = Some("socket".into()),
                _ if is_filling
                    || (index == 0 && (name.contains("sprintf") || name.contains("snprintf"))) => {}
                Some((_, Some(Pointee::Text(width)))) => {
                    argument.text = self.plain_text(value, (*width).into())
                }
                Some((_, Some(Pointee::Record(record, _)))) if record.starts_with("sockaddr") => {
                    argument.text = self.socket_address(value)
                }
                Some((_, Some(Pointee::Record(record, size)))) if record.starts_with("STARTUPINFO") => {
                    let output =
                        self.number(value.wrapping_add(*size).wrapping_sub(2 * self.word()), self.word());
                    argument.label = output.is_ok_and(|it| it == SOCKET).then(|| "socket".into());
                }
                Some(("argv", _)) => argument.text = self.listed_texts(value),
                Some((_, None | Some(Pointee::Record(..) | Pointee::Code))) => {}
                _ => {
                    argument.text = self.plain_text(value, 1 + u64::from(is_wide)).filter(|it| it.len() >= 2)
                }
            }
            argument.source = self.state.sources.get(&value).map(|it| format!("{} {}", it.0, it.1));
            // Any other address is of our own making, and means nothing to the program's reader.
            let is_ours = (self.memory.region(value).is_some()
                && !self.subject.memory.image.is_mapped(program::Address(value)))
                || self.is_unknown(value)
                || (FIRST_FILE..FIRST_FILE + FILES).contains(&value) && index == 0;
            argument.number = Some(value).filter(|_| !is_ours && argument.label.is_none());
            argument
        };
        values.iter().enumerate().map(&mut interpret).collect()
    }

    /// Remembers what a call has opened, by the handle that it gives. A key of the registry is named from its root.
    pub fn note_handle(&mut self, name: &str, shape: &Shape, values: &[u64], result: u64) -> Flow<()> {
        let key =
            shape.parameters.iter().position(|it| it.name.starts_with("phk")).and_then(|it| values.get(it));
        let is_opening = ["open", "Open", "Create", "Connect", "creat"].iter().any(|it| name.contains(it));
        if !is_opening {
            return Ok(());
        }
        let text = self.interpret_arguments(name, shape, values).into_iter().find_map(|it| it.text);
        let handle = match key {
            Some(place) => {
                let handle = self.allocate(0)?;
                self.put_number(*place, handle, self.word()).map(|()| handle)?
            }
            None => result,
        };
        let parent = key
            .and(values.first())
            .filter(|it| self.state.heap.has_block_at(**it))
            .map(|it| self.state.sources.get(it));
        let text = match (parent, text) {
            (Some(Some(parent)), Some(text)) => Some(format!("{}\\{text}", parent.1)),
            (None, text) => text,
            _ => None,
        };
        match text.filter(|it| {
            !it.is_empty() && (FIRST_FILE..u32::MAX.into()).contains(&(handle & u64::from(u32::MAX)))
        }) {
            Some(text) => self.state.sources.insert(handle, (name.into(), text).into()),
            None => self.state.sources.remove(&handle),
        };
        Ok(())
    }

    fn plain_text(&mut self, address: u64, width: u64) -> Option<String> {
        let text = self.readable_within(address, width, MAX_TEXT)?;
        let units = self.as_template(address, width, text.chars().map(u32::from).collect());
        Some(if text.is_ascii() { units.into_iter().filter_map(char::from_u32).collect() } else { text })
    }

    fn listed_texts(&mut self, list: u64) -> Option<String> {
        let word = self.word();
        let mut item = |index| {
            let pointer = self.number(list.wrapping_add(index * word), word).ok()?;
            self.plain_text(pointer, 1)
        };
        Some(Vec::from_iter((0..MAX_LISTED).map_while(&mut item)).join(" ")).filter(|it| !it.is_empty())
    }

    fn socket_address(&mut self, address: u64) -> Option<String> {
        let mut bytes = [0; 8];
        self.memory.read(address, &mut bytes).ok()?;
        let [first, second, high, low, octets @ ..] = bytes;
        // The family is a 16-bit number or, on the BSDs, the byte after a length.
        match (first, second) {
            (2, 0) | (0 | 16, 2) => {
                Some(SocketAddrV4::new(Ipv4Addr::from(octets), u16::from_be_bytes([high, low])).to_string())
            }
            (1, 0) | (0, 1) => self.plain_text(address + 2, 1),
            _ => None,
        }
    }
}
