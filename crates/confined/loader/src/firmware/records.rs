//! Intel HEX and Motorola's S-records: firmware as lines of text, each with its address and a checksum.

use ihex::Record;
use program::{Address, Endian, Error, Format, OpenOptions, Result, Warning};

use super::Joined;
use crate::builder::Builder;

#[derive(Default)]
struct Read {
    pieces: Vec<(Address, Vec<u8>)>,
    entry: Option<u64>,
    /// Files are often joined end to end, so it is the last record that counts.
    has_ended: bool,
    /// What Intel's records count from.
    upper: u64,
}

/// The text's characters, whichever way an editor saved it. All that matter are ASCII.
fn characters(bytes: &[u8]) -> impl Iterator<Item = u8> {
    let (text, step) = match bytes {
        [0xef, 0xbb, 0xbf, rest @ ..] => (rest, 1),
        [0xff, 0xfe, rest @ ..] | [0xfe, 0xff, _, rest @ ..] => (rest, 2),
        _ => (bytes, 1),
    };
    text.iter().step_by(step).copied()
}

fn format(bytes: &[u8]) -> Option<Format> {
    let start: Vec<_> = characters(bytes).take(4096).skip_while(u8::is_ascii_whitespace).take(11).collect();
    let are_digits =
        |digits: &[u8], count| digits.iter().take_while(|it| it.is_ascii_hexdigit()).count() >= count;
    match &start[..] {
        [b':', digits @ ..] if are_digits(digits, 10) => Some(Format::IntelHex),
        [b'S' | b's', b'0'..=b'3', digits @ ..] if are_digits(digits, 8) => Some(Format::SRecord),
        _ => None,
    }
}

pub fn is_one(bytes: &[u8]) -> bool {
    format(bytes).is_some()
}

pub fn load<'a>(bytes: &'a [u8], options: &OpenOptions) -> Result<Builder<'a>> {
    let (format, mut read) = (format(bytes).unwrap_or(Format::IntelHex), Read::default());
    let text = String::from_utf8_lossy(&characters(bytes).collect::<Vec<_>>()).replace("\r\n", "\n");
    // DOS ends a text file with Ctrl-Z.
    let lines = text.split(['\n', '\r']).map(|line| line.trim_matches([' ', '\t', '\x1a'])).zip(1..);
    for (line, number) in lines.filter(|(line, _)| !line.is_empty()) {
        let added = if format == Format::IntelHex { read.add_intel(line) } else { read.add_motorola(line) };
        added.map_err(|problem| damaged(format, number, &problem))?;
    }
    let mut builder = Joined::new(read.pieces).load((bytes, format), None, read.entry, options)?;
    if !read.has_ended {
        builder.warn(Warning::new("the file is cut off: it has no end-of-file record"));
    }
    Ok(builder)
}

impl Read {
    fn add_intel(&mut self, line: &str) -> std::result::Result<(), String> {
        let record = Record::from_record_string(line).map_err(|error| error.to_string())?;
        self.has_ended = record == Record::EndOfFile;
        match record {
            Record::Data { offset, value } => {
                self.pieces.push((Address(self.upper + u64::from(offset)), value))
            }
            Record::EndOfFile => self.upper = 0,
            Record::ExtendedSegmentAddress(segment) => self.upper = u64::from(segment) << 4,
            Record::ExtendedLinearAddress(half) => self.upper = u64::from(half) << 16,
            Record::StartSegmentAddress { cs, ip } => self.entry = Some((u64::from(cs) << 4) + u64::from(ip)),
            Record::StartLinearAddress(address) => self.entry = Some(address.into()),
        }
        Ok(())
    }

    /// After its kind come a count, an address, any data and a checksum.
    fn add_motorola(&mut self, line: &str) -> std::result::Result<(), String> {
        let [b'S' | b's', kind @ b'0'..=b'9', digits @ ..] = line.as_bytes() else {
            return Err("it does not start with S and a digit".into());
        };
        let record = hex::decode(digits).map_err(|error| error.to_string())?;
        let address_size = [2, 2, 3, 4, 2, 2, 3, 4, 3, 2][usize::from(kind - b'0')];
        let is_whole = record.first().is_some_and(|count| usize::from(*count) + 1 == record.len());
        if !is_whole || record.len() < address_size + 2 {
            return Err("its length is not the one that it states".into());
        }
        if record.iter().fold(0, |sum: u8, byte| sum.wrapping_add(*byte)) != 0xff {
            return Err("its checksum is wrong".into());
        }
        let (address, data) = record[1..record.len() - 1].split_at(address_size);
        let address = Endian::Big.number(address);
        // A file that has no entry point may end with its count of records.
        self.has_ended = *kind >= b'5';
        match kind {
            b'1'..=b'3' => self.pieces.push((Address(address), data.to_vec())),
            b'7'..=b'9' if address != 0 => self.entry = Some(address),
            _ => {}
        }
        Ok(())
    }
}

fn damaged(format: Format, line: usize, problem: &str) -> Error {
    crate::unsupported(format!("line {line} of the {format} file is damaged: {problem}"))
}
