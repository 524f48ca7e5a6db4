//! Models of streams in memory, and of those that inflate or decrypt one. `None` is an unknown result.

use super::Machine;
use super::heap::{Object, Value};
use super::strings::chosen;
use crate::module::Primitive;

const READING: i32 = 0;
const MAX_STREAM_BYTES: usize = 64 << 20;

impl Machine<'_> {
    /// A stream's array, and its position.
    fn stream_of(&self, value: &Value) -> Option<(Value, usize)> {
        let Value::Object(id) = value else { return None };
        if let Object::Stream(array, at) = self.heap.get(*id) {
            Some((Value::Object(*array), *at))
        } else {
            None
        }
    }

    /// Closing changes only a stream that decrypts what has been written to it.
    pub(super) fn end(&mut self, object: &Value) -> Option<Value> {
        if let Value::Object(id) = object
            && let Object::Decrypting(parts) = self.heap.get(*id)
        {
            let (cipher, into, written) = (**parts).clone();
            let plain = self.stream_of(&written).and_then(|it| cipher.decrypt(self.heap.numbers(&it.0)?.1));
            let plain = plain.map_or(Value::Unknown, |it| self.heap.array(Primitive::U8, it));
            self.heap.replace(*id, Object::Spoilt);
            if self.stream("", "write", &[into.clone(), plain]).is_none() {
                self.spoil(&[into], true);
            }
        }
        Some(Value::Null)
    }

    pub(super) fn stream(&mut self, class: &str, name: &str, arguments: &[Value]) -> Option<Value> {
        let [this @ Value::Object(id), rest @ ..] = arguments else { return None };
        if matches!(name, ".ctor" | "<init>") {
            let array = match (class, rest) {
                ("MemoryStream" | "ByteArrayInputStream", [array] | [array, _])
                    if self.heap.numbers(array).is_some() =>
                {
                    array.clone()
                }
                ("MemoryStream" | "ByteArrayOutputStream", []) => self.heap.array(Primitive::U8, Vec::new()),
                (
                    "GZipStream" | "DeflateStream" | "GZIPInputStream",
                    [inner] | [inner, Value::Int(0), ..],
                ) => {
                    let (array, at) = self.stream_of(inner)?;
                    let limit = (MAX_STREAM_BYTES as u64).min(2 * self.steps);
                    self.heap.array(
                        Primitive::U8,
                        unpack::inflate(self.heap.numbers(&array)?.1.get(at..)?, limit).ok()?,
                    )
                }
                ("CryptoStream", [inner, cipher, Value::Int(READING)]) => {
                    let (array, at) = self.stream_of(inner)?;
                    self.heap.array(
                        Primitive::U8,
                        self.cipher(cipher)?.decrypt(self.heap.numbers(&array)?.1.get(at..)?)?,
                    )
                }
                ("CryptoStream", [inner, cipher, _]) => {
                    let array = self.heap.add(Object::Numbers(Primitive::U8, Vec::new()));
                    let parts = (
                        self.cipher(cipher)?,
                        inner.clone(),
                        Value::Object(self.heap.add(Object::Stream(array, 0))),
                    );
                    self.heap.replace(*id, Object::Decrypting(parts.into()));
                    return Some(Value::Null);
                }
                _ => return None,
            };
            let Value::Object(array) = array else { return None };
            self.heap.replace(*id, Object::Stream(array, 0));
            return Some(Value::Null);
        }
        if let Object::Decrypting(parts) = self.heap.get(*id) {
            return self.stream(class, name, &[std::slice::from_ref(&parts.2), rest].concat());
        }
        let (array, at) = self.stream_of(this)?;
        let all = self.heap.numbers(&array)?.1;
        let left = all.get(at..).unwrap_or_default();
        let (result, next) = match (name, rest) {
            ("close" | "flush", []) => (Value::Null, at),
            ("get_length", []) => (Value::Long(all.len() as i64), at),
            ("get_position", []) => (Value::Long(at as i64), at),
            ("available", []) => (Value::Int(left.len() as i32), at),
            ("set_position", [to]) => (Value::Null, to.index()?),
            ("readbyte" | "read", []) => {
                (Value::Int(left.first().map_or(-1, |it| (*it).into())), at + left.len().min(1))
            }
            ("toarray" | "tobytearray" | "readallbytes", []) => {
                let bytes = if name == "readallbytes" { left } else { all }.to_vec();
                (self.heap.array(Primitive::U8, bytes), at)
            }
            ("copyto", [other]) => {
                let (bytes, end) = (left.to_vec(), all.len());
                let copy = self.heap.array(Primitive::U8, bytes);
                (self.stream(class, "write", &[other.clone(), copy])?, end)
            }
            ("read", [into, range @ ..]) => {
                let range = chosen(range, self.length(into)?)?;
                let (bytes, is_over) =
                    (left[..left.len().min(range.len())].to_vec(), left.is_empty() && self.program.is_java());
                self.heap.churn += bytes.len() / 4;
                self.heap
                    .numbers_mut(into)?
                    .get_mut(range.start..range.start + bytes.len())?
                    .copy_from_slice(&bytes);
                (Value::Int(if is_over { -1 } else { bytes.len() as i32 }), at + bytes.len())
            }
            ("write" | "writebyte", [from, range @ ..]) => {
                let bytes = match from.number() {
                    Some(byte) => vec![byte as u8],
                    None => self
                        .heap
                        .numbers(from)
                        .and_then(|(_, all)| Some(all[chosen(range, all.len())?].to_vec()))?,
                };
                let end = Some(at + bytes.len()).filter(|it| *it <= MAX_STREAM_BYTES && at <= all.len())?;
                self.heap.churn += bytes.len();
                let all = self.heap.numbers_mut(&array)?;
                all.resize(all.len().max(end), 0);
                all[at..end].copy_from_slice(&bytes);
                (Value::Null, end)
            }
            _ => return None,
        };
        if let Object::Stream(_, at) = self.heap.change(*id)? {
            *at = next;
        }
        Some(result)
    }
}
