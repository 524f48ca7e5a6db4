//! Reports the indicators among a program's strings, each with the code that uses it.

mod host;
mod network;
mod text;

use std::collections::{BTreeMap, BTreeSet};

use engine::View;
use program::activity::{Activity, Deed, Kind, is_routine};
use program::{Address, FunctionKind, Result};
use serde_json::json;

pub use self::text::find_in_text;
use crate::behaviour;
use crate::intake::Item;
use crate::pipeline::{INDICATORS, Inquiry};
use crate::printed::Printed;
use crate::report::{Confidence, Finding, FindingKind, Severity};

const MAX_OF_A_TYPE: usize = 60;
const MAX_USES: usize = 2;
const MAX_TEXT_BYTES: usize = 4096;
const PROSE_WORDS: usize = 24;
const SENTENCE_WORDS: usize = 3;
/// Mutexes that every program has which is built with Rust, or with Microsoft's library WIL.
const RUNTIMES: [&str; 2] = [r"Local\RustBacktraceMutex", r"Local\SM0:"];
const MAX_REFERENCES: usize = 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Type {
    Url,
    Domain,
    Ip,
    Email,
    UserAgent,
    Path,
    RegistryKey,
    Mutex,
    Pipe,
    Service,
    Command,
    Wallet,
}

impl Type {
    /// In JSON, and in a sentence.
    fn names(self) -> (&'static str, &'static str) {
        match self {
            Self::Url => ("url", "URL"),
            Self::Domain => ("domain", "Domain"),
            Self::Ip => ("ip", "IP address"),
            Self::Email => ("email", "Email address"),
            Self::UserAgent => ("user_agent", "User agent"),
            Self::Path => ("path", "Path"),
            Self::RegistryKey => ("registry_key", "Registry key"),
            Self::Mutex => ("mutex", "Mutex"),
            Self::Pipe => ("pipe", "Named pipe"),
            Self::Service => ("service", "Service"),
            Self::Command => ("command", "Command"),
            Self::Wallet => ("wallet", "Wallet"),
        }
    }

    fn kind(self) -> FindingKind {
        if self < Self::Path { FindingKind::NetworkIoc } else { FindingKind::HostIoc }
    }
}

/// Functions, by how their names start, and what their arguments of these numbers are.
const ROLES: &[(&str, &[usize], Type)] = &[
    ("gethostbyname getaddrinfo GetAddrInfo DnsQuery inet_addr inet_aton", &[1], Type::Domain),
    ("InternetConnect WinHttpConnect inet_pton InetPton connect WSAConnect", &[2], Type::Domain),
    ("sendto", &[5], Type::Domain),
    ("InternetOpenA InternetOpenW WinHttpOpen=", &[1], Type::UserAgent),
    ("CreateMutexA CreateMutexW OpenMutex", &[3], Type::Mutex),
    ("CreateMutexEx", &[2], Type::Mutex),
    ("sem_open", &[1], Type::Mutex),
    ("mkfifo CreateNamedPipe", &[1], Type::Pipe),
    ("CreateService OpenService", &[2], Type::Service),
    ("RegOpenKey RegCreateKey RegSetKeyValue RegGetValue RegDeleteKey SHSetValue", &[2], Type::RegistryKey),
    ("system= _wsystem popen _popen WinExec", &[1], Type::Command),
    ("CreateProcessA CreateProcessW execv", &[2], Type::Command),
    (
        "TcpClient._ctor TcpClient.Connect Socket.Connect SmtpClient._ctor Dns.GetHost Socket._init_ InetSocketAddress._init_ InetAddress.getByName",
        &[1],
        Type::Domain,
    ),
    ("Mutex._ctor", &[2], Type::Mutex),
    ("NamedPipeServerStream._ctor", &[1], Type::Pipe),
    (
        "RegistryKey.OpenSubKey RegistryKey.CreateSubKey Registry.SetValue Registry.GetValue",
        &[1],
        Type::RegistryKey,
    ),
    ("Runtime.exec= ProcessBuilder._init_ Interaction.Shell", &[1], Type::Command),
];

fn role(deed: &Deed, number: usize) -> Option<Type> {
    // A managed method is known by its class's last name and its own.
    let subject =
        deed.subject.rmatch_indices('.').nth(1).map_or(&*deed.subject, |(at, _)| &deed.subject[at + 1..]);
    let is_it =
        |name: &str| name.strip_suffix('=').map_or(subject.starts_with(name), |whole| subject == whole);
    ROLES
        .iter()
        .find(|(names, numbers, _)| numbers.contains(&number) && names.split(' ').any(is_it))
        .map(|it| it.2)
}

/// `role` is what the function that gets the text takes it for.
fn recognise(text: &str, role: Option<Type>, is_hidden: bool) -> Vec<(Type, &str)> {
    let mut found = network::find(text, role == Some(Type::Domain), is_hidden || role.is_some());
    match role.filter(|it| *it != Type::Domain) {
        Some(role) => found.push((role, text.trim())),
        None => found.extend(host::whole(text.trim())),
    }
    found.extend(host::inside(text, found.iter().any(|it| it.0 == Type::Command)));
    let has_own_text =
        |text: &str| text.replace("%SELF%", "").replace("$SELF", "").contains(char::is_alphanumeric);
    found.retain(|it| {
        it.1.len() >= 2 && has_own_text(it.1) && !RUNTIMES.iter().any(|name| it.1.starts_with(name))
    });
    // The emulator did not know what follows.
    found.retain(|it| {
        it.0 != Type::Command || !it.1.ends_with('/') || it.1.contains("://") || it.1.contains(" -")
    });
    found
}

/// The type of an indicator that a model or an analyst has found.
pub fn type_of(kind: FindingKind, value: &str) -> Option<String> {
    let found = recognise(value, None, true).into_iter().find(|it| it.1 == value && it.0.kind() == kind);
    matches!(kind, FindingKind::NetworkIoc | FindingKind::HostIoc)
        .then(|| found.map_or("other", |it| it.0.names().0).into())
}

fn in_deed(deed: &Deed) -> Vec<(Type, &str)> {
    let arguments = deed
        .arguments
        .iter()
        .zip(1..)
        .filter_map(|(it, number)| Some((it.text.as_deref()?, role(deed, number))));
    let texts =
        deed.strings().take(usize::from(deed.kind != Kind::Call)).map(|it| (it, None)).chain(arguments);
    texts
        .filter(|it| it.0.len() <= MAX_TEXT_BYTES)
        .flat_map(|(text, role)| recognise(text, role, deed.kind.is_hidden()))
        .collect()
}

/// As many of the indicators of one type as a report lists. It says so if there are more.
fn listed<'a, T>(inquiry: &mut Inquiry, item: &Item, name: &str, all: &'a [T]) -> &'a [T] {
    if all.len() > MAX_OF_A_TYPE {
        let message = format!("{MAX_OF_A_TYPE} of {} indicators of the type {name} are listed", all.len());
        inquiry.limit(INDICATORS, item, message);
    }
    &all[..all.len().min(MAX_OF_A_TYPE)]
}

pub fn find(inquiry: &mut Inquiry, item: &Item) -> Result<()> {
    let view = item.view()?;
    let (activity, mut uses) = (view.program().activity()?, BTreeMap::<_, Vec<&Deed>>::new());
    let (printed, mut mentioned) = (Printed::of(&activity), BTreeSet::new());
    for deed in &activity.deeds {
        // What lies in a buffer for a while may be only half made.
        let is_whole = |it: &(Type, &str)| {
            deed.kind != Kind::BuiltString || network::has_public_host(deed.subject.trim(), it.1)
        };
        for found in in_deed(deed).into_iter().filter(is_whole) {
            let mut texts = deed.strings().filter(|it| it.contains(found.1));
            // What a manual's address is passed to may really fetch it.
            let is_fetched =
                deed.kind == Kind::Call && !is_routine(&deed.subject) && !deed.subject.contains("cmp");
            let is_said = |text| {
                is_mention(found, text, printed.has(deed, text))
                    || !is_fetched && is_for_readers(found.1, text)
            };
            if !is_concealed(deed) && texts.all(is_said) {
                mentioned.insert(found);
            } else {
                uses.entry(found).or_default().push(deed);
            }
        }
    }
    // A table or a library may have strings that no code is seen to use.
    let plain = view.facts().strings.iter().filter(|it| it.text.len() <= MAX_TEXT_BYTES);
    let unused = plain.flat_map(|string| {
        let found = recognise(&string.text, None, false).into_iter();
        found
            .filter(|it| !is_mention(*it, &string.text, false) && !is_for_readers(it.1, &string.text))
            .map(move |it| (it, string.address))
    });
    let is_described =
        |value: &str| item.makeup.build.version_information.iter().any(|it| it.1.contains(value));
    let is_new = |it: &(Type, &str)| {
        // Any number of 160 bits looks like one of Ethereum's wallets.
        !it.1.starts_with("0x")
            && !is_described(it.1)
            && !matches!(it.0, Type::Path | Type::Email)
            && !uses.contains_key(it)
            && !mentioned.contains(it)
    };
    let unused =
        BTreeMap::from_iter(unused.filter(|(it, address)| is_new(it) && !is_a_librarys(view, *address)));
    let mut all = Vec::from_iter(uses.into_iter().chain(unused.keys().map(|it| (*it, Vec::new()))));
    let paths = BTreeSet::from_iter(all.iter().filter(|it| it.0.0 == Type::Path).map(|it| it.0.1));
    all.retain(|((_, value), _)| value.strip_suffix(['/', '\\']).is_none_or(|it| !paths.contains(it)));
    // A compiler keeps the first 16 or 32 letters of a literal by themselves, to copy them at once.
    let values = BTreeSet::from_iter(all.iter().map(|it| it.0));
    all.retain(|(it, deeds)| {
        let is_start =
            || values.range(it..).nth(1).is_some_and(|next| next.0 == it.0 && next.1.starts_with(it.1));
        !(it.1.len().is_multiple_of(16) && deeds.iter().all(|it| it.kind == Kind::String) && is_start())
    });
    // A file chooses its own version, so that cannot excuse an address that it hides or connects to.
    all.retain(|((_, value), deeds)| {
        !view.image().versions.iter().any(|it| it == value)
            || deeds.iter().any(|it| it.kind.is_hidden() || treats_as_host(it, value))
    });
    all.iter_mut()
        .for_each(|(_, deeds)| deeds.sort_by_key(|it| (it.kind != Kind::Call, !it.kind.is_hidden())));
    all.sort_by_key(|(it, deeds)| {
        (
            it.0,
            !deeds.iter().any(|it| it.kind.is_hidden()),
            deeds.first().is_none_or(|it| it.kind != Kind::Call),
            deeds.is_empty(),
        )
    });
    for group in all.chunk_by(|a, b| a.0.0 == b.0.0) {
        let (name, label) = group[0].0.0.names();
        for (key @ (ty, value), deeds) in listed(inquiry, item, name, group) {
            let finding = Finding {
                kind: ty.kind(),
                indicator: Some(name.into()),
                value: (*value).into(),
                ..Finding::default()
            };
            let Some(first) = deeds.first() else {
                let evidence = inquiry.cite(
                    item,
                    "list_strings",
                    json!({ "filter": format!("/{}/", regex::escape(value)), "limit": 1 }),
                    &[value],
                )?;
                let claim = format!("{label} that no code is seen to use");
                inquiry.report(
                    item,
                    Finding {
                        claim,
                        confidence: Confidence::Low,
                        address: unused.get(key).copied(),
                        evidence,
                        ..finding
                    },
                );
                continue;
            };
            let hidden = deeds.iter().copied().find(|it| is_concealed(it));
            let (how, function) = (if hidden.is_some() { ", hidden" } else { "" }, view.name(first.function));
            let (claim, confidence) = match first.kind {
                Kind::Call => {
                    (format!("{label}{how}, passed to {} by {function}", first.subject), Confidence::High)
                }
                _ => (
                    format!("{label}{how}, used by {function}"),
                    if hidden.is_some() { Confidence::High } else { Confidence::Medium },
                ),
            };
            let mut cited = Vec::from_iter(
                [*first]
                    .into_iter()
                    .chain(hidden)
                    .chain(deeds.iter().copied().filter(|it| it.function != first.function)),
            );
            cited.dedup();
            cited.truncate(MAX_USES);
            behaviour::report(inquiry, item, &cited, Finding { claim, confidence, ..finding })?;
        }
    }
    Ok(())
}

/// Whether a message only speaks of it, as one does of a manual or an author. A demand for money is no such message.
fn is_mention((ty, value): (Type, &str), text: &str, is_printed: bool) -> bool {
    let is_word = |it: &&str| {
        it.trim_matches(|c: char| c.is_ascii_punctuation()).chars().all(char::is_alphabetic)
            && !it.starts_with('-')
    };
    let is_sentence = text.split_whitespace().filter(is_word).count() >= SENTENCE_WORDS;
    let is_order = || {
        let lower = text.to_lowercase();
        host::whole(text.trim()).is_some()
            || ["decrypt", "bitcoin", "ransom", " http/1.", "download"].iter().any(|it| lower.contains(it))
    };
    let is_name = matches!(ty, Type::Url | Type::Domain | Type::Email) && !value.contains(".onion");
    (is_printed && ty > Type::Email && ty != Type::Wallet)
        || (is_name && (is_printed || is_sentence) && !is_order())
}

/// Whether it is a manual's URL in the text, the host of one, or a lone e-mail address such as an author's.
fn is_for_readers(value: &str, text: &str) -> bool {
    if value == text.trim() && network::find(value, false, false).iter().any(|it| it.0 == Type::Email) {
        return true;
    }
    let urls =
        network::find(text, false, false).into_iter().filter(|it| it.0 == Type::Url && it.1.contains(value));
    urls.map(|it| network::is_manual(it.1)).reduce(|a, b| a && b).unwrap_or(false)
}

/// Whether code uses the string there, and all of that is a library's.
fn is_a_librarys(view: &View, string: Address) -> bool {
    let references = view.references_to(string).unwrap_or_default();
    let mut users = references
        .iter()
        .take(MAX_REFERENCES)
        .filter_map(|it| view.program().function_around(it.from))
        .peekable();
    users.peek().is_some() && users.all(|it| it.kind == FunctionKind::Library)
}

fn treats_as_host(deed: &Deed, value: &str) -> bool {
    let is_in = |text: &str| text.contains(&format!("{value}:")) || text.contains(&format!("/{value}"));
    deed.strings().any(is_in)
        || deed.arguments.iter().zip(1..).any(|(it, number)| {
            it.text.as_deref().is_some_and(|it| it.contains(value)) && role(deed, number).is_some()
        })
}

fn is_concealed(deed: &Deed) -> bool {
    matches!(deed.kind, Kind::StackString | Kind::DecodedString)
}

/// Some compilers compress all of a program's text, and its documentation has links.
fn is_telling(deed: &Deed) -> bool {
    let is_prose = deed.subject.split_whitespace().count() >= PROSE_WORDS;
    in_deed(deed).iter().any(|it| match it.0 {
        Type::Path | Type::UserAgent => false,
        Type::Url | Type::Domain => !is_prose,
        _ => true,
    })
}

/// A harmless program has little reason to encode where it connects to or what it runs. A compiler may put any short
/// string on the stack, so that alone counts for less.
pub fn report_concealment(inquiry: &mut Inquiry, item: &Item, activity: &Activity) -> Result<()> {
    let kinds = [
        (
            Kind::DecodedString,
            "encoded-indicator",
            "Keeps an address, a key or a command encoded until it needs it",
            Severity::High,
        ),
        (
            Kind::StackString,
            "stacked-indicator",
            "Builds an address, a key or a command on the stack",
            Severity::Medium,
        ),
    ];
    kinds.into_iter().try_for_each(|(kind, rule, claim, severity)| {
        let Some(deed) = activity.deeds.iter().find(|it| it.kind == kind && is_telling(it)) else {
            return Ok(());
        };
        let (rule, attack) = (Some(rule.into()), vec!["T1027".into(), "T1140".into()]);
        behaviour::report(
            inquiry,
            item,
            &[deed],
            Finding {
                claim: claim.into(),
                value: deed.subject.clone(),
                severity,
                rule,
                attack,
                ..Finding::default()
            },
        )
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_link_in_decoded_prose_is_no_sign_of_concealment() {
        let tells = |text: &str| is_telling(&Deed::new(Default::default(), Kind::DecodedString, text));
        let (link, prose) = ("https://a.example.org/x", "It rounds a tie to the even number. ".repeat(4));
        assert!(tells(link) && !tells(&format!("{prose}See {link}")));
        assert!(tells(&format!("{prose}Pay 1BoatSLRHtKNngkdXEeobR76b53LETtpyT")));
    }

    #[test]
    fn a_manual_is_told_from_a_download() {
        for url in [
            "http://a.example.org/doc/Notes.html#x",
            "https://github.com/a/b/",
            "http://a.example.org/x/y.dtd",
        ] {
            assert!(is_for_readers(url, url) && is_for_readers("http", &format!("see {url}.")), "{url}");
        }
        for url in [
            "http://a.example.org/doc/a.exe",
            "https://github.com/a/b/raw/c",
            "http://a.example.org/index.html",
        ] {
            assert!(!is_for_readers(url, url), "{url}");
        }
    }

    #[test]
    fn indicators_are_told_from_what_only_looks_like_them() {
        let harmless = "6.0.0.0|1.2.3.4|10.0.19041.1|2.5.29.19|Chrome/120.0.45.71|version 64.1.2.3|1.3.6.1.4.1.311|127.0.0.1|255.255.255.0\
            |kernel32.dll|libc.so|setup.py|configure.ac|README.md|command.com|org.freedesktop.dbus|os.file.name|/usr/share/locale|/dev/null\
            |http://crl.example.org/root.crl0|http://ocsp.example.org0C|http://schemas.microsoft.com/SMI/2005|http://%s/|std::vector\
            |io.example.app.test|kotlin.coroutines.test|javax.net|http://javax.xml.XMLConstants/feature|http://xml.org/sax/features/\
            |2001::|golang.org|%WINDIR%\\System32\\kernel32.dll|/var/tmp|/usr/local/bin|C:\\a\\1\\s\\src\\x.inl|/home/runner/work/a/b\
            |1BoatSLRHtKNngkdXEeobR76b53LETtpyU|curl is not installed";
        for text in harmless.split('|') {
            assert_eq!(recognise(text, None, false), [], "{text}");
        }
        let expected = [
            (
                "see <https://a.example.org/x?y=1>.",
                vec![(Type::Url, "https://a.example.org/x?y=1"), (Type::Domain, "a.example.org")],
            ),
            ("203.0.113.7:4444", vec![(Type::Ip, "203.0.113.7")]),
            ("[2001:db8::7]:80", vec![(Type::Ip, "2001:db8::7")]),
            ("relay.example.net", vec![(Type::Domain, "relay.example.net")]),
            ("android.example.net", vec![(Type::Domain, "android.example.net")]),
            (
                "http://java.example.net",
                vec![(Type::Url, "http://java.example.net"), (Type::Domain, "java.example.net")],
            ),
            (
                "http://java.corp.lan",
                vec![(Type::Url, "http://java.corp.lan"), (Type::Domain, "java.corp.lan")],
            ),
            (r"\\.\pipe\relay", vec![(Type::Pipe, r"\\.\pipe\relay")]),
            (r"Global\once", vec![(Type::Mutex, r"Global\once")]),
            (r"%APPDATA%\a b.exe", vec![(Type::Path, r"%APPDATA%\a b.exe")]),
            (
                "pay 1BoatSLRHtKNngkdXEeobR76b53LETtpyT now",
                vec![(Type::Wallet, "1BoatSLRHtKNngkdXEeobR76b53LETtpyT")],
            ),
            ("chmod +x /tmp/.a", vec![(Type::Command, "chmod +x /tmp/.a"), (Type::Path, "/tmp/.a")]),
        ];
        for (text, found) in expected {
            assert_eq!(recognise(text, None, false), found, "{text}");
        }
    }
}
