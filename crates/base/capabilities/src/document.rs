//! YAML as a tree of texts. A rule's numbers can have 64 bits and its bytes can look like numbers, so nothing is converted here.

use yaml_rust2::parser::{Event, Parser};

const MAX_DEPTH: usize = 100;

pub enum Node {
    Text(String),
    List(Vec<Node>),
    Map(Vec<(String, Node)>),
}

type Read<T> = Result<T, String>;

/// `None` ends a list or a map.
fn next(parser: &mut Parser<std::str::Chars>, depth: usize) -> Read<Option<Node>> {
    let (event, place) = parser.next_token().map_err(|error| error.to_string())?;
    let mut items = || std::iter::from_fn(|| next(parser, depth + 1).transpose()).collect::<Read<Vec<_>>>();
    Ok(Some(match event {
        _ if depth > MAX_DEPTH => return Err(format!("line {}: it is nested too deeply", place.line())),
        Event::Scalar(text, ..) => Node::Text(text),
        Event::SequenceStart(..) => Node::List(items()?),
        Event::MappingStart(..) => {
            let (mut items, mut pairs) = (items()?.into_iter(), Vec::new());
            while let (Some(Node::Text(key)), Some(value)) = (items.next(), items.next()) {
                pairs.push((key, value));
            }
            Node::Map(pairs)
        }
        Event::StreamStart | Event::DocumentStart => return next(parser, depth),
        Event::Alias(_) => return Err(format!("line {}: aliases are not read", place.line())),
        _ => return Ok(None),
    }))
}

impl Node {
    pub fn parse(text: &str) -> Read<Self> {
        next(&mut Parser::new_from_str(text), 0)?.ok_or_else(|| "it has no rule".into())
    }

    pub fn get(&self, key: &str) -> Option<&Self> {
        let Self::Map(pairs) = self else { return None };
        pairs.iter().find(|it| it.0 == key).map(|it| &it.1)
    }

    pub fn text(&self) -> Option<&str> {
        if let Self::Text(text) = self { Some(text) } else { None }
    }

    pub fn items(&self) -> &[Self] {
        if let Self::List(items) = self { items } else { &[] }
    }
}
