//! E-mail: the bodies and the attachments.

use mail_parser::{MessageParser, MimeHeaders, PartType};
use program::Result;

use super::{Container, damaged};

pub fn list<'a>(file: &'a [u8], all: &mut Container<'a>) -> Result<()> {
    let message = MessageParser::default().parse(file).ok_or_else(|| damaged("it has no headers"))?;
    message.parts.iter().filter(|it| !it.contents().is_empty()).try_for_each(|part| {
        let usual = match part.body {
            PartType::Text(_) => "body.txt",
            PartType::Html(_) => "body.html",
            PartType::Message(_) => "message.eml",
            _ => "attachment",
        };
        all.add(part.attachment_name().unwrap_or(usual), part.contents().to_vec())
    })
}
