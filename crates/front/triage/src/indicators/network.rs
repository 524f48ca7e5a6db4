//! URLs, domains and addresses, and the many strings that only look like them.

use std::net::{Ipv4Addr, Ipv6Addr};

use super::Type;

const SCHEMES: &str =
    "http https ftp ftps tftp ws wss tcp udp ssl tls irc smtp socks5 stratum+tcp stratum+ssl";
/// A name that ends in one of these is a host's wherever it stands. Most other endings are also those of files.
const ENDINGS: &str = "com org net edu gov mil io biz ru su cn tk xyz top onion club online site pw cf ga gq ua uk br jp kr ir \
    example invalid test";
const FILE_ENDINGS: &str =
    "so sh py pl rs md zip in ac am cc mo ps pm ms ml tf map app data name link run cab mov java";
/// Hosts that only name a standard, a licence, a runtime's home or a certificate's issuer.
const REFERENCES: &str = "w3.org schemas.microsoft.com schemas.xmlsoap.org schemas.openxmlformats.org purl.org ns.adobe.com \
    schemas.android.com java.sun.com xmlns.jcp.org xml.org xmlpull.org relaxng.org json-schema.org unicode.org \
    gnu.org fsf.org apache.org opensource.org translationproject.org digicert.com verisign.com symcb.com symcd.com sectigo.com \
    usertrust.com comodoca.com globalsign.com thawte.com entrust.net command.com golang.org go.dev rust-lang.org docs.rs crates.io \
    dkuug.dk www.debian.org llvm.org sourceware.org docs.python.org wikipedia.org mitre.org ietf.org iana.org creativecommons.org go.microsoft.com nsis.sf.net arpa";
/// Everyone's files and messages are on these, so that only a whole URL says anything.
const SHARED: &str = "github.com raw.githubusercontent.com gist.githubusercontent.com gitlab.com bitbucket.org pastebin.com \
    discord.com cdn.discordapp.com api.telegram.org t.me drive.google.com docs.google.com dropbox.com onedrive.live.com";
/// Those of a certificate's issuer, and of where bugs are reported.
const REFERENCE_PARTS: [&str; 10] =
    ["://crl", "://ocsp", "://cacerts.", ".crl", ".crt", "/pki/", "/pkiops/", "/cps", "://bugs.", "/issues"];

/// A schema's name, which nothing fetches, and a place in a manual.
const MANUAL_ENDINGS: [&str; 3] = [".dtd", ".xsd", ".ent"];
const MANUAL_PARTS: [&str; 8] =
    [".html#", "/faq/", "/doc/", "/docs/", "/wiki/", "/manual/", "://docs.", ".readthedocs."];

/// Whether a URL leads to something for people to read: a manual, or a project's front page.
pub fn is_manual(url: &str) -> bool {
    let is_front_page = ["://github.com/", "://gitlab.com/"]
        .iter()
        .filter_map(|it| url.split_once(it))
        .any(|it| it.1.trim_end_matches('/').matches('/').count() <= 1);
    let is_page = url
        .rsplit('/')
        .next()
        .and_then(|it| it.split('#').next()?.rsplit_once('.'))
        .is_none_or(|it| it.1.starts_with("htm"));
    is_front_page
        || MANUAL_ENDINGS.iter().any(|it| url.ends_with(it))
        || is_page && MANUAL_PARTS.iter().any(|it| url.contains(it))
}

fn has(list: &str, word: &str) -> bool {
    list.split(' ').any(|it| it == word)
}

fn is_reference(host: &str) -> bool {
    REFERENCES
        .split(' ')
        .any(|it| host.strip_suffix(it).is_some_and(|rest| rest.is_empty() || rest.ends_with('.')))
}

/// `is_sure` says that it stands where only a host can, and `is_likely` that the text has been hidden or passed on.
fn host(text: &str, is_sure: bool, is_likely: bool) -> Option<(Type, &str)> {
    let (name, has_port) = match text
        .rsplit_once(':')
        .filter(|it| it.1.parse::<u16>().is_ok() && (!it.0.contains(':') || it.0.ends_with(']')))
    {
        Some((name, _)) => (name, true),
        None => (text, false),
    };
    if let Ok(address) = name.parse::<Ipv4Addr>() {
        let octets = address.octets();
        // Versions and object identifiers have small numbers, or end in zeros.
        let is_unlike_version = octets[0] >= 5
            && octets[3] != 0
            && octets.iter().any(|it| *it >= 32)
            && !(octets[0] < 20 && octets[1..3] == [0, 0] && octets[0] != 10);
        let is_remote = (1..224).contains(&octets[0]) && !address.is_loopback() && octets[1..] != [0; 3];
        return (is_remote && (is_sure || is_likely || has_port || is_unlike_version))
            .then_some((Type::Ip, name));
    }
    if let Ok(address) = name.trim_matches(['[', ']']).parse::<Ipv6Addr>() {
        // One that ends in zeros is a network's prefix.
        return (address.segments()[0] >> 13 == 1 && address.segments()[7] != 0)
            .then_some((Type::Ip, name.trim_matches(['[', ']'])));
    }
    let (lower, is_label) = (name.to_lowercase(), |it: &str| {
        !it.is_empty()
            && !it.starts_with('-')
            && it.bytes().all(|it| it.is_ascii_alphanumeric() || it == b'-')
    });
    let (rest, ending) =
        lower.rsplit_once('.').filter(|_| lower.split('.').all(is_label) && !is_reference(&lower))?;
    let is_delegated = || psl::suffix(lower.as_bytes()).is_some_and(|it| it.is_known());
    let is_host = match lower.split('.').next() {
        // A package's name is a domain's backwards. Java also puts one in the URLs that name its features.
        Some("javax") if !is_delegated() => false,
        _ if is_sure => ending.len() >= 2 && ending.bytes().all(|it| it.is_ascii_alphabetic()),
        Some("com" | "org" | "java" | "javax" | "kotlin" | "kotlinx" | "androidx") => false,
        Some("io" | "net" | "android") if !is_delegated() => false,
        _ if lower != name || rest.len() < 3 => false,
        // Go and Java name things as `package.test` and `runtime.io`.
        _ if has(ENDINGS, ending) => {
            is_likely
                || has_port
                || rest.contains('.')
                || !has("io test top example invalid site ir br jp kr ua cf ga gq pw", ending)
        }
        _ => {
            (is_likely || has_port || lower.starts_with("www."))
                && !has(FILE_ENDINGS, ending)
                && is_delegated()
        }
    };
    is_host.then_some((Type::Domain, name))
}

fn url(word: &str) -> Option<[(Type, &str); 2]> {
    let (before, rest) = word.split_once("://")?;
    let scheme = SCHEMES
        .split(' ')
        .filter(|it| before.to_ascii_lowercase().ends_with(it))
        .max_by_key(|it| it.len())?;
    let whole = &word[before.len() - scheme.len()..];
    let authority = rest.split(['/', '?', '#']).next()?;
    let is_cited = REFERENCE_PARTS.iter().any(|it| whole.to_ascii_lowercase().contains(it));
    Some([(Type::Url, whole), host(authority.rsplit('@').next()?, true, true)?]).filter(|_| !is_cited)
}

/// Whether the text is one URL with a path, whose host has an ending that exists, and `part` is that URL or its host.
pub fn has_public_host(text: &str, part: &str) -> bool {
    let is_public = |(ty, host): (Type, &str)| {
        ty == Type::Ip || psl::suffix(host.as_bytes()).is_some_and(|it| it.is_known())
    };
    url(text).is_some_and(|[whole, host]| {
        [whole.1, host.1].contains(&part) && is_public(host) && text.matches('/').count() > 2
    })
}

pub fn is_in_url(host: &str, text: &str) -> bool {
    text.contains(&format!("://{host}"))
}

pub fn find(text: &str, is_host: bool, is_likely: bool) -> Vec<(Type, &str)> {
    let (mut found, mut last) = (Vec::new(), "");
    if text.starts_with("Mozilla/") && text.contains('(') {
        return vec![(Type::UserAgent, text.trim())];
    }
    let words = text
        .split(|c: char| c.is_whitespace() || c.is_control() || "\"'<>|;,()`{}".contains(c))
        .filter(|_| text.contains(['.', ':']));
    for word in words.map(|it| it.trim_end_matches(['.', ':', '!', '?'])).filter(|it| !it.is_empty()) {
        match word.split_once('@') {
            _ if word.contains("://") => found.extend(url(word).into_iter().flatten()),
            Some((user, domain)) => {
                let is_user = user.len() >= 2
                    && user.bytes().all(|it| it.is_ascii_alphanumeric() || b"._+-".contains(&it));
                let is_mail = is_user
                    && !domain.starts_with("openssh.")
                    && host(domain, false, true).is_some_and(|it| it.0 == Type::Domain);
                found.extend(is_mail.then_some((Type::Email, word)));
            }
            None if ["version", "v", "ver"].iter().any(|it| last.eq_ignore_ascii_case(it)) => {}
            None => {
                let name = word
                    .strip_prefix("/dev/tcp/")
                    .or(word.rsplit('=').next())
                    .and_then(|it| it.split('/').next())
                    .unwrap_or(word);
                found.extend(
                    host(name, is_host || word.starts_with("/dev/tcp/"), is_likely)
                        .filter(|it| it.1.len() >= 6),
                );
            }
        }
        last = word;
    }
    found.retain(|it| it.0 != Type::Domain || !has(SHARED, it.1.trim_start_matches("www.")));
    found
}
