//! Who signed a package, by Android's signing block or as a Java archive, and whether that still fits it.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use program::makeup::Signer;
use ring::digest::{self, Algorithm, SHA1_FOR_LEGACY_USE_ONLY as SHA1, SHA256, SHA384, SHA512};
use ring::signature::{self as schemes, UnparsedPublicKey, VerificationAlgorithm};
use unpack::android_zip::Package;
use x509_parser::asn1_rs::{Any, FromBer};
use x509_parser::prelude::{FromDer, X509Certificate};

use super::manifest::sections;
use crate::reader::Reader;

const SCHEME_2: u32 = 0x7109_871a;
const SCHEME_3: u32 = 0xf053_68c0;
const CHUNK_BYTES: usize = 1 << 20;
const MAX_SIGNERS: usize = 8;
/// How much is inflated to check the digests of a Java signature.
const MAX_DIGESTED: u64 = 1 << 30;
const RSA: &str = "1.2.840.113549.1.1.1";
/// Each one's name in a manifest, and the end of its object identifier.
const DIGESTS: &[(&str, &[u8], &Algorithm)] = &[
    ("SHA1", b"\x03\x02\x1a", &SHA1),
    ("SHA256", b"\x04\x02\x01", &SHA256),
    ("SHA384", b"\x04\x02\x02", &SHA384),
    ("SHA512", b"\x04\x02\x03", &SHA512),
];

/// A signature whose algorithm is not known here, such as DSA, is taken to be right.
fn is_signed(certificate: &X509Certificate, hash: &Algorithm, message: &[u8], signature: &[u8]) -> bool {
    let key = certificate.public_key();
    let (is_rsa, bytes) = (key.algorithm.algorithm.to_id_string() == RSA, &*key.subject_public_key.data);
    let candidates: &[&'static dyn VerificationAlgorithm] = match (is_rsa, hash.output_len(), bytes.len()) {
        (true, 20, _) => &[&schemes::RSA_PKCS1_1024_8192_SHA1_FOR_LEGACY_USE_ONLY],
        (true, 32, _) => {
            &[&schemes::RSA_PKCS1_1024_8192_SHA256_FOR_LEGACY_USE_ONLY, &schemes::RSA_PSS_2048_8192_SHA256]
        }
        (true, 48, _) => &[&schemes::RSA_PKCS1_2048_8192_SHA384],
        (true, 64, _) => {
            &[&schemes::RSA_PKCS1_1024_8192_SHA512_FOR_LEGACY_USE_ONLY, &schemes::RSA_PSS_2048_8192_SHA512]
        }
        (false, 32, 65) => &[&schemes::ECDSA_P256_SHA256_ASN1],
        (false, 48, 97) => &[&schemes::ECDSA_P384_SHA384_ASN1],
        _ => return true,
    };
    candidates.iter().any(|it| UnparsedPublicKey::new(*it, bytes).verify(message, signature).is_ok())
}

fn signer(der: &[u8], fits: impl FnOnce(&X509Certificate) -> Option<bool>) -> Option<Signer> {
    let (_, certificate) = X509Certificate::from_der(der).ok()?;
    let (subject, issuer) = (certificate.subject().to_string(), certificate.issuer().to_string());
    Some(Signer {
        subject,
        issuer,
        thumbprint: hex::encode(digest::digest(&SHA1, der)),
        matches_file: fits(&certificate) == Some(true),
    })
}

fn counted<'b>(from: &mut Reader<'b>) -> Option<&'b [u8]> {
    from.u32().and_then(|size| from.take(size))
}

fn items(list: &[u8]) -> impl Iterator<Item = &[u8]> {
    let mut from = Reader::new(list);
    std::iter::from_fn(move || counted(&mut from)).take(MAX_SIGNERS)
}

/// Of everything but the signing block, which starts at `block`.
fn content_digest(
    file: &[u8],
    package: &Package,
    block: usize,
    hash: &'static Algorithm,
) -> Option<digest::Digest> {
    let mut end = file[package.end..].to_vec();
    end.get_mut(16..20)?.copy_from_slice(&(block as u32).to_le_bytes());
    let chunks = Vec::from_iter(
        [&file[..block], file.get(package.directory..package.end)?, &end]
            .into_iter()
            .flat_map(|it| it.chunks(CHUNK_BYTES)),
    );
    let start = |mark: u8, count: usize| {
        let mut context = digest::Context::new(hash);
        context.update(&[&[mark][..], &(count as u32).to_le_bytes()].concat());
        context
    };
    let mut whole = start(0x5a, chunks.len());
    for chunk in chunks {
        let mut one = start(0xa5, chunk.len());
        one.update(chunk);
        whole.update(one.finish().as_ref());
    }
    Some(whole.finish())
}

fn from_block(file: &[u8], package: &Package) -> Option<Vec<Signer>> {
    let footer = file[..package.directory].strip_suffix(b"APK Sig Block 42")?.len().checked_sub(8)?;
    let start = package
        .directory
        .checked_sub(usize::try_from(Reader::at(file, footer).u64()?).ok()?.checked_add(8)?)?;
    let mut pairs = Reader::at(&file[..footer], start + 8);
    let schemes = std::iter::from_fn(|| pairs.u64().and_then(|size| pairs.take(size))).map(Reader::new);
    let (scheme, mut value) = schemes
        .filter_map(|mut it| Some((it.u32().filter(|it| [SCHEME_2, SCHEME_3].contains(it))?, it)))
        .last()?;
    let one = |bytes| {
        let mut from = Reader::new(bytes);
        let (signed, signatures) =
            (counted(&mut from)?, counted(from.skip(if scheme == SCHEME_3 { 8 } else { 0 })?)?);
        let mut data = Reader::new(signed);
        let (digests, certificate) = (counted(&mut data)?, items(counted(&mut data)?).next()?);
        let by_algorithm =
            |list| items(list).map(Reader::new).filter_map(|mut it| Some((it.u32()?, counted(&mut it)?)));
        signer(certificate, |certificate| {
            let (algorithm, signature) = by_algorithm(signatures).find(|it| it.0 < 0x400)?;
            let (hash, stated) = (
                if algorithm % 2 == 1 { &SHA256 } else { &SHA512 },
                by_algorithm(digests).find(|it| it.0 == algorithm)?.1,
            );
            Some(
                is_signed(certificate, hash, signed, signature)
                    && content_digest(file, package, start, hash)?.as_ref() == stated,
            )
        })
    };
    Some(items(counted(&mut value)?).filter_map(one).collect())
}

/// Each value in ASN.1 content, with all of its bytes.
fn values(mut rest: &[u8]) -> Vec<(Any<'_>, &[u8])> {
    let next = || {
        let (after, value) = Any::from_ber(rest).ok()?;
        let whole = &rest[..rest.len() - after.len()];
        rest = after;
        Some((value, whole))
    };
    std::iter::from_fn(next).take(64).collect()
}

/// Whether a section's digest with this ending is that of the bytes. One that is not known here is taken to be.
fn has_digest(section: &[(String, String)], ending: &str, bytes: &[u8]) -> bool {
    let mut stated = section.iter().filter_map(|(name, value)| {
        Some((name.strip_suffix(ending)?.replace('-', "").to_uppercase(), value))
    });
    stated.any(|(name, value)| {
        DIGESTS
            .iter()
            .find(|it| it.0 == name)
            .is_none_or(|it| BASE64_STANDARD.encode(digest::digest(it.2, bytes)) == value.trim())
    })
}

/// Whether the manifest has the digest of every member.
fn is_intact(package: &Package, manifest: &[u8]) -> bool {
    let sections = sections(manifest);
    let by_name = rustc_hash::FxHashMap::from_iter(
        sections.iter().filter_map(|it| Some((&it.first().filter(|it| it.0 == "Name")?.1, it))),
    );
    let mut room = MAX_DIGESTED;
    package
        .members
        .iter()
        .filter(|it| !it.name.starts_with("META-INF/") || by_name.contains_key(&it.name))
        .all(|member| {
            let bytes = member.read(room).ok().inspect(|it| room -= it.len() as u64);
            bytes
                .zip(by_name.get(&member.name))
                .is_some_and(|(bytes, section)| has_digest(section, "-Digest", &bytes))
        })
}

/// `block` is PKCS #7, and signs the file of digests, which has that of the manifest.
fn from_java(block: &[u8], fits: impl FnOnce() -> Option<Vec<u8>>) -> Option<Signer> {
    let inside = |bytes, index: usize| values(bytes).get(index).map(|it| it.0.data);
    let data = values(inside(inside(inside(block, 0)?, 1)?, 0)?);
    let info = values(inside(data.last()?.0.data, 0)?);
    let (serial, certificates) = (inside(info.get(1)?.0.data, 1), values(data.get(3)?.0.data));
    let is_signers =
        |der: &[u8]| X509Certificate::from_der(der).is_ok_and(|it| Some(it.1.raw_serial()) == serial);
    signer(certificates.iter().find(|it| is_signers(it.1)).or(certificates.first())?.1, |certificate| {
        let (digests, identifier) = (fits()?, inside(info.get(2)?.0.data, 0)?);
        let Some((.., hash)) = DIGESTS.iter().find(|it| identifier.ends_with(it.1)) else {
            return Some(true);
        };
        let signature = info.iter().find(|it| it.1[0] == 4)?.0.data;
        Some(match info.get(3)?.1 {
            // With attributes it is they that are signed, as a set, and one of them is the digest.
            [0xa0, rest @ ..] => {
                memchr::memmem::find(rest, digest::digest(hash, &digests).as_ref()).is_some()
                    && is_signed(certificate, hash, &[&[0x31], rest].concat(), signature)
            }
            _ => is_signed(certificate, hash, &digests, signature),
        })
    })
}

pub fn read(file: &[u8], package: &Package) -> Vec<Signer> {
    let member = |name: &str| {
        package.members.iter().find(|it| it.name.eq_ignore_ascii_case(name))?.read(64 << 20).ok()
    };
    let blocks = package.members.iter().filter_map(|it| {
        let (stem, ending) = it.name.rsplit_once('.').filter(|_| it.name.starts_with("META-INF/"))?;
        ["RSA", "DSA", "EC"].contains(&ending.to_uppercase().as_str()).then_some((stem, it))
    });
    let java = blocks.take(MAX_SIGNERS).filter_map(|(stem, block)| {
        from_java(&block.read(1 << 20).ok()?, || {
            let (digests, manifest) = (member(&format!("{stem}.SF"))?, member("META-INF/MANIFEST.MF")?);
            (has_digest(sections(&digests).first()?, "-Digest-Manifest", &manifest)
                && is_intact(package, &manifest))
            .then(|| digests.into())
        })
    });
    from_block(file, package).filter(|it| !it.is_empty()).unwrap_or_else(|| java.collect())
}
