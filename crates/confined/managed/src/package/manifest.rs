//! What a package declares: Android's manifest, compiled in either of its two ways, and a Java archive's.

use apk_info_axml::AXML;
use program::managed::{Declaration, DeclarationKind};
use program::text::shorten;

use crate::reader::Reader;

/// An intent filter's data is as deep as anything that is read.
const MAX_DEPTH: usize = 5;
const MAX_DECLARATIONS: usize = 10_000;
const MAX_FILTERS: usize = 200;
const MAX_CHARACTERS: usize = 2000;
const COMPONENTS: &[(&str, DeclarationKind)] = &[
    ("activity", DeclarationKind::Activity),
    ("activity-alias", DeclarationKind::Activity),
    ("service", DeclarationKind::Service),
    ("receiver", DeclarationKind::Receiver),
    ("provider", DeclarationKind::Provider),
];

#[derive(Default)]
struct Element {
    name: String,
    attributes: Vec<(String, String)>,
    children: Vec<Element>,
}

impl Element {
    fn get(&self, name: &str) -> Option<&str> {
        self.attributes.iter().find(|it| it.0 == name).map(|it| it.1.as_str())
    }

    fn named(&self, name: &'static str) -> impl Iterator<Item = &Self> {
        self.children.iter().filter(move |it| it.name == name)
    }

    fn add(&mut self, name: &str, value: &str) {
        self.attributes.push((shorten(name, MAX_CHARACTERS).into(), shorten(value, MAX_CHARACTERS).into()));
    }

    fn compiled(from: &apk_info_xml::Element, depth: usize) -> Self {
        let children =
            from.childrens().filter(|_| depth < MAX_DEPTH).map(|it| Self::compiled(it, depth + 1)).collect();
        let mut element = Self { name: from.name().into(), attributes: Vec::new(), children };
        from.attributes().for_each(|it| element.add(it.name(), it.value()));
        element
    }

    /// A bundle has protocol buffers, in which a node's first field is its element.
    fn buffered(node: &[u8], depth: usize) -> Option<Self> {
        let (text, mut element) =
            (|message, number| fields(message, number).next().map(String::from_utf8_lossy), Self::default());
        let message = fields(node, 1).next().filter(|_| depth <= MAX_DEPTH)?;
        element.name = text(message, 3)?.into();
        fields(message, 4)
            .for_each(|it| element.add(&text(it, 2).unwrap_or_default(), &text(it, 3).unwrap_or_default()));
        element.children = fields(message, 5).filter_map(|it| Self::buffered(it, depth + 1)).collect();
        Some(element)
    }
}

/// The values of a message's field, of those that are bytes.
fn fields(message: &[u8], number: u32) -> impl Iterator<Item = &[u8]> {
    let mut from = Reader::new(message);
    let next = move || {
        let key = from.leb()?;
        let size = match key & 7 {
            0 => from.leb().map(|_| 0)?,
            1 => 8,
            2 => from.leb()?,
            _ => 4,
        };
        Some((key, from.take(size)?))
    };
    std::iter::from_fn(next).filter(move |it| it.0 == number << 3 | 2).map(|it| it.1)
}

fn component(element: &Element, kind: DeclarationKind, package: &str) -> Declaration {
    let full = |name: &str| match name.find('.') {
        Some(0) => format!("{package}{name}"),
        None => format!("{package}.{name}"),
        _ => name.into(),
    };
    let parts = element.named("intent-filter").flat_map(|it| &it.children);
    let filter = |it: &Element| {
        it.get("name")
            .map(Into::into)
            .or_else(|| Some(format!("{}://{}", it.get("scheme")?, it.get("host").unwrap_or_default())))
    };
    let filters = Vec::from_iter(parts.filter_map(filter).take(MAX_FILTERS));
    let value = element.get("targetActivity").map(full).or(element.get("authorities").map(Into::into));
    Declaration {
        exported: Some(element.get("exported").map_or(!filters.is_empty(), |it| it != "false")),
        permission: element.get("permission").map(Into::into),
        filters,
        ..Declaration::new(kind, full(element.get("name").unwrap_or_default()), value.unwrap_or_default())
    }
}

fn declarations(root: &Element) -> Vec<Declaration> {
    let package = root.get("package").unwrap_or_default();
    let mut all = vec![Declaration::new(
        DeclarationKind::Package,
        package,
        root.get("versionName").unwrap_or_default(),
    )];
    let described = [root].into_iter().chain(root.named("uses-sdk")).chain(root.named("application"));
    for (element, (name, value)) in
        described.flat_map(|element| element.attributes.iter().map(move |it| (element, it)))
    {
        let name = if name == "name" { &element.name } else { name };
        let is_plain =
            ["package", "versionName", "android", "icon", "roundIcon", "theme"].contains(&name.as_str());
        all.extend((!is_plain).then(|| Declaration::new(DeclarationKind::Property, name, value)));
    }
    for element in root
        .children
        .iter()
        .chain(root.named("application").flat_map(|it| &it.children))
        .take(MAX_DECLARATIONS)
    {
        let plain = |kind, value: Option<&str>| {
            Declaration::new(kind, element.get("name").unwrap_or_default(), value.unwrap_or_default())
        };
        all.push(match element.name.as_str() {
            name if name.starts_with("uses-permission") => plain(DeclarationKind::Permission, None),
            "uses-library" | "uses-native-library" => plain(DeclarationKind::Library, None),
            "meta-data" => plain(DeclarationKind::Metadata, element.get("value").or(element.get("resource"))),
            name if let Some((_, kind)) = COMPONENTS.iter().find(|it| it.0 == name) => {
                component(element, *kind, package)
            }
            _ => continue,
        });
    }
    all
}

pub fn android(bytes: &[u8], is_bundle: bool) -> Result<Vec<Declaration>, String> {
    if is_bundle {
        return Element::buffered(bytes, 0).map(|it| declarations(&it)).ok_or("it has no element".into());
    }
    let parsed = AXML::new(&mut &bytes[..], None).map_err(|error| error.to_string())?;
    let mut all = declarations(&Element::compiled(&parsed.root, 0));
    let anomalies = parsed
        .anomalies()
        .iter()
        .map(ToString::to_string)
        .chain((bytes[0] != 3).then(|| "it does not start as XML does".into()));
    all.extend(
        anomalies
            .take(8)
            .map(|it| Declaration::new(DeclarationKind::Anomaly, "AndroidManifest.xml", shorten(&it, 200))),
    );
    // Its tree is freed by recursion, and can be as deep as the sample likes.
    std::mem::forget(parsed);
    Ok(all)
}

/// The sections of a Java manifest, each a list of names and values. A line that starts with a space continues one.
pub fn sections(bytes: &[u8]) -> Vec<Vec<(String, String)>> {
    let mut joined = Vec::<Vec<u8>>::new();
    let lines = bytes.strip_prefix(b"\xef\xbb\xbf").unwrap_or(bytes).split(|it| *it == b'\n');
    // A lone carriage return ends a line too.
    for line in lines.flat_map(|it| it.strip_suffix(b"\r").unwrap_or(it).split(|it| *it == b'\r')) {
        match (line.strip_prefix(b" "), joined.last_mut()) {
            (Some(rest), Some(last)) => last.extend(rest),
            _ => joined.push(line.into()),
        }
    }
    let pair = |line: &Vec<u8>| {
        String::from_utf8_lossy(line).split_once(": ").map(|(name, value)| (name.into(), value.into()))
    };
    joined.split(Vec::is_empty).map(|section| section.iter().filter_map(pair).collect()).collect()
}

pub fn java(bytes: &[u8]) -> Vec<Declaration> {
    let main = sections(bytes).into_iter().next().unwrap_or_default().into_iter().take(MAX_FILTERS);
    main.map(|(name, value)| {
        Declaration::new(
            DeclarationKind::Property,
            shorten(&name, 100),
            shorten(value.trim(), MAX_CHARACTERS),
        )
    })
    .collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_jars_manifest_may_end_its_lines_in_any_way() {
        for ending in ["\n", "\r\n", "\r"] {
            let sections =
                super::sections(["Main-Class: a.", " Main", "", "Name: b"].join(ending).as_bytes());
            assert_eq!(sections, [[("Main-Class".into(), "a.Main".into())], [("Name".into(), "b".into())]]);
        }
    }
}
