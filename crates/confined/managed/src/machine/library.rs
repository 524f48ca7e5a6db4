//! Models of the arrays and conversions that decoders are made of. `None` is an unknown result.

use base64::Engine;
use base64::engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig};

use super::Machine;
use super::heap::{Object, Value};
use crate::module::{Body, Initial, MethodId, Primitive};

const MAX_PAYLOADS: usize = 8;
const MIN_PAYLOAD_BYTES: usize = 256;
/// What takes a program's bytes in order to run them.
const TAKERS: &[&str] = &["load", "loadmodule", "defineclass", "wrap", "writeallbytes"];
/// .NET's `Environment.SpecialFolder`.
const FOLDERS: &[(i64, &str)] = &[
    (5, r"%USERPROFILE%\Documents"),
    (7, r"%APPDATA%\Microsoft\Windows\Start Menu\Programs\Startup"),
    (16, r"%USERPROFILE%\Desktop"),
    (24, r"%PROGRAMDATA%\Microsoft\Windows\Start Menu\Programs\Startup"),
    (26, "%APPDATA%"),
    (28, "%LOCALAPPDATA%"),
    (35, "%PROGRAMDATA%"),
    (36, "%WINDIR%"),
    (37, r"%WINDIR%\System32"),
    (40, "%USERPROFILE%"),
];

fn from_base64(text: &[u8]) -> Option<Vec<u8>> {
    let config = GeneralPurposeConfig::new()
        .with_decode_padding_mode(DecodePaddingMode::Indifferent)
        .with_decode_allow_trailing_bits(true);
    let usual = |byte: &u8| match byte {
        b'-' => b'+',
        b'_' => b'/',
        _ => *byte,
    };
    let text = Vec::from_iter(text.iter().filter(|it| !it.is_ascii_whitespace()).map(usual));
    GeneralPurpose::new(&base64::alphabet::STANDARD, config).decode(text).ok()
}

impl Machine<'_> {
    pub(super) fn library(&mut self, id: MethodId, arguments: &[Value]) -> Option<Value> {
        let (module, method) = (self.module, self.module.target(id));
        let name = if let Body::Invoke(_, name) = &method.body { name } else { &method.name };
        let (class, name) =
            (module[module.bare(method.owner)].name.rsplit('.').next()?, name.to_ascii_lowercase());
        let text =
            |machine: &Self, index: usize| machine.heap.text(arguments.get(index)?).map(|it| it.to_string());
        if TAKERS.contains(&name.as_str()) {
            self.keep_payload(arguments);
        }
        match (class, name.as_str(), arguments) {
            ("Object", ".ctor" | "<init>", _) => Some(Value::Null),
            ("Object", "tostring", [Value::Text(_)]) => Some(arguments[0].clone()),
            ("String" | "CharSequence", ..) => self.string(id, &name, arguments),
            ("StringBuilder" | "StringBuffer", ..) | ("Object", "tostring", _) => {
                self.builder(id, &name, arguments)
            }
            ("Encoding" | "Base64", _, []) => Some(Value::named(name.trim_start_matches("get_"))),
            ("Charset" | "Encoding", "forname" | "getencoding", [_]) => text(self, 0).map(Value::named),
            ("Encoding", "getstring", [encoding @ Value::Named(_), rest @ ..]) => {
                self.decode(rest, Some(encoding))
            }
            ("Encoding", "getbytes", [encoding @ Value::Named(_), text]) => self.encode(text, Some(encoding)),
            ("Convert", "frombase64string", [encoded])
            | ("Base64", "decode", [encoded, _])
            | ("Base64$Decoder", "decode", [_, encoded]) => {
                let encoded = self
                    .heap
                    .text(encoded)
                    .map(|it| it.to_string().into_bytes())
                    .or_else(|| Some(self.heap.numbers(encoded)?.1.to_vec()));
                Some(self.heap.array(Primitive::I8, from_base64(&encoded?)?))
            }
            ("Convert" | "Integer" | "Long" | "Byte", _, [value, radix @ ..])
                if name.starts_with("to") || name.starts_with("parse") =>
            {
                let radix =
                    radix.first().map_or(Some(10), Value::index).filter(|it| (2..=36).contains(it))?;
                let number =
                    value.number().or_else(|| i64::from_str_radix(&text(self, 0)?, radix as u32).ok())?;
                Some(Value::narrowed(number, module[module.result(id)].primitive))
            }
            ("Character", "digit", [unit, radix]) => {
                let digit = char::from_u32(unit.number()? as u32)?
                    .to_digit(radix.index().filter(|it| (2..=36).contains(it))? as u32);
                Some(Value::Int(digit.map_or(-1, |it| it as i32)))
            }
            ("Math", "min" | "max", [a, b]) => {
                let kind = module[module.result(id)].primitive;
                let key = |it: &Value| {
                    it.number().map(|it| if kind == Primitive::U32 { (it as u32).into() } else { it })
                };
                Some(if (key(a)? < key(b)?) == (name == "min") { a } else { b }.clone())
                    .filter(|_| !matches!(kind, Primitive::F32 | Primitive::F64))
            }
            ("BitConverter", _, [array, at]) if name.starts_with("to") => Some(Value::from_bytes(
                self.heap.numbers(array)?.1.get(at.index()?..)?,
                module[module.result(id)].primitive,
            )),
            ("IntPtr" | "UIntPtr", "op_explicit", [value]) => Some(value.clone()),
            ("RuntimeHelpers", "initializearray", [array, Value::Field(field)]) => {
                if let Some(Initial::Data(data)) = module[*field].initial {
                    self.fill(array, data)
                } else {
                    None
                }
            }
            ("Buffer" | "Array" | "System" | "Arrays", ..) => self.arrays(&name, arguments),
            ("Path", "gettemppath", []) => Some(Value::text(r"%TEMP%\")),
            ("Path", "combine", [_, _, ..]) => {
                let parts = (0..arguments.len())
                    .map(|it| text(self, it).filter(|it| it.len() < 4096))
                    .collect::<Option<Vec<_>>>()?;
                Some(Value::text(
                    &Vec::from_iter(parts.iter().map(|it| it.trim_end_matches('\\'))).join("\\"),
                ))
            }
            ("Environment", "getfolderpath", [folder]) => {
                FOLDERS.iter().find(|it| Some(it.0) == folder.number()).map(|it| Value::text(it.1))
            }
            ("Environment", "getenvironmentvariable", [_]) => {
                Some(Value::text(&format!("%{}%", text(self, 0).filter(|it| it.len() < 100)?)))
            }
            ("Environment", "expandenvironmentvariables", [value]) => Some(value.clone()),
            (_, "getmanifestresourcestream" | "getresourceasstream", [.., _])
            | ("AssetManager", "open", [_, _]) => {
                let bytes = self
                    .program
                    .resource(&text(self, arguments.len() - 1)?)
                    .filter(|it| it.len() as u64 <= self.steps)?;
                let array = self.heap.add(Object::Numbers(Primitive::U8, bytes.to_vec()));
                Some(Value::Object(self.heap.add(Object::Stream(array, 0))))
            }
            ("IDisposable", "dispose", [_])
            | ("Stream" | "CryptoStream", "close" | "dispose" | "flushfinalblock", [_]) => {
                self.end(&arguments[0])
            }
            ("StreamReader", ".ctor", [Value::Object(id), stream]) => {
                let text = self
                    .stream(class, "readallbytes", std::slice::from_ref(stream))
                    .and_then(|it| self.decode(&[it], None))?;
                self.heap.replace(*id, Object::Text(self.heap.text(&text)?));
                Some(Value::Null)
            }
            (_, "readtoend", [reader]) => self.heap.text(reader).map(Value::Text),
            _ if class.ends_with("Stream") => self.stream(class, &name, arguments),
            _ if ["System.Security.Crypt", "javax.crypto.", "java.security."]
                .iter()
                .any(|it| module[method.owner].name.starts_with(it)) =>
            {
                self.cryptography(class, &name, arguments)
            }
            _ => self.reflection(class, &name, arguments),
        }
    }

    fn keep_payload(&mut self, arguments: &[Value]) {
        let arrays = arguments.iter().filter_map(|it| self.heap.numbers(it)).map(|it| it.1);
        let mut programs = arrays.filter(|it| {
            it.len() >= MIN_PAYLOAD_BYTES
                && ["pe", "elf", "dex", "class", "zip"].contains(&unpack::format(it))
        });
        let new = programs
            .find(|bytes| self.payloads.len() < MAX_PAYLOADS && self.payloads.iter().all(|it| it != bytes));
        self.payloads.extend(new.map(<[u8]>::to_vec));
    }

    fn arrays(&mut self, name: &str, arguments: &[Value]) -> Option<Value> {
        match (name, arguments) {
            ("blockcopy" | "copy" | "arraycopy", [from, start, to, at, count]) => {
                let (kind, source) = self.heap.numbers(from)?;
                let bytes =
                    |it: &Value| it.index()?.checked_mul(if name == "blockcopy" { 1 } else { kind.size() });
                let (copied, at) = (source.get(bytes(start)?..)?.get(..bytes(count)?)?.to_vec(), bytes(at)?);
                self.heap.churn += copied.len() / 4;
                self.heap.numbers_mut(to)?.get_mut(at..)?.get_mut(..copied.len())?.copy_from_slice(&copied);
            }
            ("copy", [from, to, count]) => {
                return self
                    .arrays(name, &[from.clone(), Value::Int(0), to.clone(), Value::Int(0), count.clone()]);
            }
            ("copyofrange", [array, start, end]) => {
                let (kind, all) = self.heap.numbers(array)?;
                let bytes = all
                    .get(start.index()?.checked_mul(kind.size())?..end.index()?.checked_mul(kind.size())?)?
                    .to_vec();
                return Some(self.heap.array(kind, bytes));
            }
            ("reverse", [array]) => {
                let (kind, all) = self.heap.numbers(array)?;
                let reversed = Vec::from_iter(all.rchunks(kind.size()).flatten().copied());
                self.heap.churn += reversed.len();
                *self.heap.numbers_mut(array)? = reversed;
            }
            ("createinstance", [Value::Type(ty), length]) => return self.new_array(*ty, length),
            _ => return None,
        }
        Some(Value::Null)
    }
}
