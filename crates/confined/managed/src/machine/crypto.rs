//! Models of AES, hashes and key derivation, for strings that are decrypted with a key that the program has.
//! `None` is an unknown result.

use aes::cipher::{BlockCipherDecrypt, KeyInit};
use md5::{Digest, Md5};
use ring::{digest, pbkdf2};

use super::Machine;
use super::heap::{Cipher, Object, Value};
use super::strings::chosen;
use crate::module::Primitive;

const BLOCK: usize = 16;
const DOTNET_ECB: i64 = 2;
const JAVA_DECRYPT: i64 = 2;
const MAX_DERIVED: usize = 128;
const MAX_ROUNDS: usize = 200_000;

fn blocks<C: BlockCipherDecrypt + KeyInit>(key: &[u8], bytes: &mut [u8]) -> Option<()> {
    let cipher = C::new_from_slice(key).ok()?;
    bytes.chunks_mut(BLOCK).try_for_each(|it| it.try_into().ok().map(|it| cipher.decrypt_block(it)))
}

impl Cipher {
    pub(super) fn decrypt(&self, encrypted: &[u8]) -> Option<Vec<u8>> {
        let mut plain = encrypted.to_vec();
        match self.key.len() {
            16 => blocks::<aes::Aes128>(&self.key, &mut plain),
            24 => blocks::<aes::Aes192>(&self.key, &mut plain),
            _ => blocks::<aes::Aes256>(&self.key, &mut plain),
        }?;
        if self.is_chained {
            let earlier = Some(&self.vector).filter(|it| it.len() == BLOCK)?.iter().chain(encrypted);
            plain.iter_mut().zip(earlier).for_each(|(byte, mask)| *byte ^= mask);
        }
        let padding = usize::from(*plain.last()?);
        let is_padded = (1..=BLOCK).contains(&padding)
            && plain.iter().rev().take(padding).all(|it| usize::from(*it) == padding);
        plain.truncate(plain.len() - if is_padded { padding } else { 0 });
        Some(plain)
    }
}

fn hash(name: &str, bytes: &[u8]) -> Option<Vec<u8>> {
    let name = name.to_uppercase().replace('-', "");
    let algorithms = [
        ("SHA1", &digest::SHA1_FOR_LEGACY_USE_ONLY),
        ("SHA256", &digest::SHA256),
        ("SHA512", &digest::SHA512),
    ];
    let algorithm = algorithms.iter().find(|it| name.starts_with(it.0));
    algorithm
        .map(|it| digest::digest(it.1, bytes).as_ref().to_vec())
        .or_else(|| name.starts_with("MD5").then(|| Md5::digest(bytes).to_vec()))
}

impl Machine<'_> {
    /// An array's, or a string's in UTF-8.
    fn bytes_of(&self, value: &Value) -> Option<Vec<u8>> {
        self.heap
            .numbers(value)
            .map(|it| it.1.to_vec())
            .or_else(|| Some(self.heap.text(value)?.to_string().into_bytes()))
    }

    pub(super) fn cipher(&self, value: &Value) -> Option<Cipher> {
        let Value::Object(id) = value else { return None };
        if let Object::Cipher(cipher) = self.heap.get(*id) { Some((**cipher).clone()) } else { None }
    }

    /// What a constructor or a factory makes. A key or a vector in Java's wrappers is just its bytes.
    fn cryptographic(&mut self, class: &str, arguments: &[Value]) -> Option<Object> {
        let cipher =
            |is_chained| Object::Cipher(Cipher { key: Vec::new(), vector: Vec::new(), is_chained }.into());
        let named =
            || arguments.first().and_then(|it| self.heap.text(it)).map(|it| it.to_string().to_uppercase());
        Some(match (class, arguments) {
            ("SecretKeySpec" | "IvParameterSpec", [bytes] | [bytes, _]) => {
                Object::Numbers(Primitive::I8, self.bytes_of(bytes)?)
            }
            ("Cipher", _) => cipher(
                named()
                    .filter(|it| it == "AES" || it.starts_with("AES/ECB") || it.starts_with("AES/CBC"))?
                    .contains("CBC"),
            ),
            ("MessageDigest", _) => Object::Hash(named()?),
            ("Rfc2898DeriveBytes", [password, salt, rounds @ ..]) if rounds.len() <= 1 => {
                let rounds = rounds
                    .first()
                    .map_or(Some(1000), Value::index)
                    .filter(|it| *it <= MAX_ROUNDS && !self.is_thrifty)?;
                let mut bytes = vec![0; MAX_DERIVED];
                pbkdf2::derive(
                    pbkdf2::PBKDF2_HMAC_SHA1,
                    (rounds as u32).try_into().ok()?,
                    &self.bytes_of(salt)?,
                    &self.bytes_of(password)?,
                    &mut bytes,
                );
                self.spent += 100 * rounds as u64;
                Object::Stream(self.heap.add(Object::Numbers(Primitive::U8, bytes)), 0)
            }
            _ if class.starts_with("Aes") || class.starts_with("Rijndael") => cipher(true),
            _ => Object::Hash(hash(class, &[]).map(|_| class.into())?),
        })
    }

    pub(super) fn cryptography(&mut self, class: &str, name: &str, arguments: &[Value]) -> Option<Value> {
        if matches!(name, "create" | "getinstance") {
            return self.cryptographic(class, arguments).map(|it| Value::Object(self.heap.add(it)));
        }
        let [this @ Value::Object(id), rest @ ..] = arguments else { return None };
        let bytes = match (name, rest, self.heap.get(*id)) {
            (".ctor" | "<init>", ..) => {
                return self
                    .cryptographic(class, rest)
                    .map(|it| self.heap.replace(*id, it))
                    .and(Some(Value::Null));
            }
            ("getbytes", [count], _) => {
                let array =
                    self.heap.array(Primitive::U8, vec![0; count.index().filter(|it| *it <= MAX_DERIVED)?]);
                return (self.stream(class, "read", &[this.clone(), array.clone()])? == *count)
                    .then_some(array);
            }
            ("computehash" | "digest", [bytes], Object::Hash(name)) => hash(name, &self.bytes_of(bytes)?)?,
            ("transformfinalblock" | "dofinal", [bytes, range @ ..], Object::Cipher(cipher)) => {
                self.bytes_of(bytes).and_then(|all| cipher.decrypt(&all[chosen(range, all.len())?]))?
            }
            ("get_key", [], Object::Cipher(cipher)) => cipher.key.clone(),
            ("get_iv", [], Object::Cipher(cipher)) => cipher.vector.clone(),
            _ => return self.set_up(*id, name, rest),
        };
        Some(self.heap.array(Primitive::I8, bytes))
    }

    fn set_up(&mut self, id: u32, name: &str, arguments: &[Value]) -> Option<Value> {
        let mut cipher = self.cipher(&Value::Object(id))?;
        match (name, arguments) {
            ("set_key", [key]) => cipher.key = self.bytes_of(key)?,
            ("set_iv", [vector]) => cipher.vector = self.bytes_of(vector)?,
            ("set_mode", [mode]) => {
                cipher.is_chained = mode.number().filter(|it| *it <= DOTNET_ECB)? != DOTNET_ECB
            }
            ("set_keysize", [bits]) => cipher.key = vec![0; bits.index().filter(|it| *it <= 256)? / 8],
            ("get_keysize", []) => {
                return Some(Value::Int(if cipher.key.is_empty() {
                    256
                } else {
                    8 * cipher.key.len() as i32
                }));
            }
            ("get_blocksize", []) => return Some(Value::Int(8 * BLOCK as i32)),
            ("set_blocksize", [Value::Int(128)]) | ("set_padding", _) | ("createdecryptor", []) => {}
            ("createdecryptor", [key, vector]) => {
                (cipher.key, cipher.vector) = (self.bytes_of(key)?, self.bytes_of(vector).unwrap_or_default())
            }
            ("init", [mode, key, vector @ ..]) if mode.number() == Some(JAVA_DECRYPT) => {
                (cipher.key, cipher.vector) =
                    (self.bytes_of(key)?, vector.first().and_then(|it| self.bytes_of(it)).unwrap_or_default())
            }
            _ => return None,
        }
        self.heap.replace(id, Object::Cipher(cipher.into()));
        Some(Value::Object(id))
    }
}
