//! Arithmetic that models get wrong: one number in every form, and one address in every space.

use std::fmt;

use program::text::parse_signed;
use program::{Address, Error, FileOffset, Result, Rva};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Context, Effect, Tool};

pub fn tools() -> Vec<Tool> {
    let description = "Convert a number between hex, decimal, binary, characters and floating point. With a binary, also convert \
        an address between its static, relative, file and run-time forms.";
    let examples = &[
        "./server main+0x10",
        "./server 0x55d0c0a01a7c --runtime-base 0x55d0c0a00000",
        "./server '0x1a7c - 0x1a40'",
    ];
    vec![Tool::new("convert", Effect::Read, convert, description).command("convert", &["value"], examples)]
}

#[derive(Deserialize, JsonSchema)]
struct Convert {
    /// A file's path, or the id that open_binary returned.
    binary: Option<String>,
    /// A number or a target, or several with " + " or " - " between them.
    value: String,
    /// Where the image is in a running process. A value in that range is a run-time address.
    #[schemars(with = "Option<String>")]
    runtime_base: Option<Address>,
}

#[derive(Serialize, JsonSchema)]
struct Converted {
    hex: String,
    /// As text, because JSON's numbers are not exact above 53 bits.
    decimal: String,
    signed: String,
    binary: String,
    /// Lowest first.
    bytes: String,
    characters: Option<String>,
    float: String,
    #[serde(flatten)]
    place: Option<Place>,
}

#[derive(Serialize, JsonSchema)]
struct Place {
    address: Address,
    rva: Rva,
    file_offset: Option<FileOffset>,
    runtime_address: Option<Address>,
    name: String,
    section: Option<String>,
}

fn convert(context: &Context, input: Convert) -> Result<Converted> {
    let view = input.binary.as_deref().map(|binary| context.view(binary)).transpose()?;
    let term =
        |text: &str| match (parse_signed(text), text.trim().parse::<f64>(), &view) {
            (Some(number), ..) => Ok(number),
            (_, Ok(real), _) if text.contains('.') => Ok(real.to_bits()),
            (.., Some(view)) => view.resolve(text).map(|address| address.0),
            _ => Err(Error::invalid(format!("`{}` is not a number", text.trim()))
                .hint("give `binary` to use a name")),
        };
    let mut value = 0_u64;
    for sum in input.value.split(" + ") {
        for (index, text) in sum.split(" - ").enumerate() {
            value =
                if index == 0 { value.wrapping_add(term(text)?) } else { value.wrapping_sub(term(text)?) };
        }
    }
    let size = [1, 2, 4].into_iter().find(|size| value >> (8 * size) == 0).unwrap_or(8);
    let bytes = &value.to_le_bytes()[..size];
    let characters = str::from_utf8(bytes).ok().map(|it| it.trim_end_matches('\0'));
    let place = view.and_then(|view| {
        let image = view.image();
        let moved =
            input.runtime_base.filter(|base| base.0 <= value).map(|base| image.address(Rva(value - base.0)));
        let address = moved.into_iter().chain([Address(value)]).find(|address| image.is_mapped(*address))?;
        let inside = view.program().function_around(address).filter(|it| it.entry < address);
        Some(Place {
            address,
            rva: image.rva(address),
            file_offset: image.file_offset(address),
            runtime_address: input.runtime_base.map(|base| base + image.rva(address).0),
            name: inside.map_or_else(
                || view.name(address).into(),
                |it| format!("{}+{:#x}", view.name(it.entry), address - it.entry),
            ),
            section: image
                .layout()
                .into_iter()
                .find(|section| section.span.contains(address))
                .map(|section| section.name),
        })
    });
    Ok(Converted {
        hex: format!("{value:#x}"),
        decimal: value.to_string(),
        signed: ((value << (64 - 8 * size)) as i64 >> (64 - 8 * size)).to_string(),
        binary: format!("{value:#b}"),
        bytes: hex::encode(bytes),
        characters: characters.filter(|it| !it.is_empty() && !it.contains(char::is_control)).map(Into::into),
        float: if size == 8 {
            format!("{:?}", f64::from_bits(value))
        } else {
            format!("{:?}", f32::from_bits(value as u32))
        },
        place,
    })
}

impl fmt::Display for Converted {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let fields = serde_json::json!(self);
        let mut shown = fields
            .as_object()
            .into_iter()
            .flatten()
            .filter_map(|(name, value)| Some((name, value.as_str()?)));
        shown.try_for_each(|(name, value)| writeln!(f, "{name:16} {}", super::bare(value)))
    }
}
