//! The constants that give away ciphers, hashes and checksums. Each is from the algorithm's specification.

/// Numbers that code computes with.
const NUMBERS: &[(&str, &[u64])] = &[
    ("MD5, SHA-1 or RIPEMD initial state", &[0x6745_2301, 0xefcd_ab89, 0xefcd_ab89_6745_2301]),
    ("MD5 round constant", &[0xd76a_a478, 0x2895_5b88, 0x2420_70db]),
    ("SHA-1 round constant", &[0x5a82_7999, 0x6ed9_eba1, 0xca62_c1d6]),
    ("SHA-256 or BLAKE2s initial state", &[0x6a09_e667, 0xbb67_ae85, 0xbb67_ae85_6a09_e667]),
    ("SHA-256 round constant", &[0x428a_2f98, 0x7137_4491]),
    ("SHA-512 or BLAKE2b initial state", &[0x6a09_e667_f3bc_c908]),
    ("SHA-512 round constant", &[0x428a_2f98_d728_ae22]),
    ("SM3 initial state", &[0x7380_166f]),
    ("ChaCha or Salsa20", &[0x6170_7865, 0x3320_646e, 0x3320_646e_6170_7865]),
    ("TEA, RC5 or a hash by the golden ratio", &[0x9e37_79b9, 0x61c8_8647, 0xc6ef_3720]),
    ("RC5 or RC6", &[0xb7e1_5163]),
    ("CRC-32 polynomial", &[0xedb8_8320, 0x04c1_1db7]),
    ("CRC-32C polynomial", &[0x82f6_3b78]),
    ("CRC-64 polynomial", &[0xc96c_5795_d787_0f42]),
    ("Adler-32 modulus", &[0xfff1, 0x8007_8071]),
    ("FNV hash", &[0x811c_9dc5, 0x0100_0193, 0xcbf2_9ce4_8422_2325, 0x0100_0000_01b3]),
    ("MurmurHash", &[0xcc9e_2d51, 0x1b87_3593, 0x5bd1_e995, 0xc6a4_a793_5bd1_e995]),
    ("xxHash", &[0x9e37_79b1, 0x85eb_ca77, 0x9e37_79b1_85eb_ca87]),
    ("SipHash", &[0x736f_6d65_7073_6575]),
    ("Mersenne Twister", &[0x9908_b0df, 0x6c07_8965]),
    ("Curve25519", &[121_665, 121_666]),
];

/// How tables start, with the size of their elements.
const TABLES: &[(&str, usize, &[u64])] = &[
    ("AES S-box", 1, &[0x63, 0x7c, 0x77, 0x7b, 0xf2, 0x6b, 0x6f, 0xc5]),
    ("AES inverse S-box", 1, &[0x52, 0x09, 0x6a, 0xd5, 0x30, 0x36, 0xa5, 0x38]),
    ("AES encryption table", 4, &[0xc663_63a5, 0xf87c_7c84]),
    ("AES decryption table", 4, &[0x51f4_a750, 0x7e41_6553]),
    ("DES initial permutation", 1, &[58, 50, 42, 34, 26, 18, 10, 2]),
    ("DES S-box", 1, &[14, 4, 13, 1, 2, 15, 11, 8, 3, 10]),
    ("DES combined S-box", 4, &[0x0101_0400, 0, 0x0001_0000, 0x0101_0404]),
    ("Blowfish P-array", 4, &[0x243f_6a88, 0x85a3_08d3]),
    ("Blowfish S-box", 4, &[0xd131_0ba6, 0x98df_b5ac]),
    ("Camellia S-box", 1, &[112, 130, 44, 236, 179, 39, 192, 229]),
    ("SM4 S-box", 1, &[0xd6, 0x90, 0xe9, 0xfe, 0xcc, 0xe1, 0x3d, 0xb7]),
    ("RC2 table", 1, &[0xd9, 0x78, 0xf9, 0xc4, 0x19, 0xdd, 0xb5, 0xed]),
    ("ChaCha or Salsa20", 4, &[0x6170_7865, 0x3320_646e]),
    ("MD5, SHA-1 or RIPEMD initial state", 4, &[0x6745_2301, 0xefcd_ab89]),
    ("MD5 round constants", 4, &[0xd76a_a478, 0xe8c7_b756]),
    ("SHA-256 or BLAKE2s initial state", 4, &[0x6a09_e667, 0xbb67_ae85]),
    ("SHA-256 round constants", 4, &[0x428a_2f98, 0x7137_4491]),
    ("SHA-512 or BLAKE2b initial state", 8, &[0x6a09_e667_f3bc_c908]),
    ("SHA-512 round constants", 8, &[0x428a_2f98_d728_ae22]),
    ("SHA-3 round constants", 8, &[0x8082, 0x8000_0000_0000_808a]),
    ("CRC-32 table", 4, &[0, 0x7707_3096, 0xee0e_612c]),
    ("CRC-32 table, unreflected", 4, &[0, 0x04c1_1db7, 0x0982_3b6e]),
    ("CRC-32C table", 4, &[0, 0xf26b_8303, 0xe13b_70f7]),
    ("CRC-16 table", 2, &[0, 0xc0c1, 0xc181, 0x0140]),
    ("CRC-16 CCITT table", 2, &[0, 0x1021, 0x2042, 0x3063]),
    ("NIST P-256 generator", 4, &[0x6b17_d1f2, 0xe12c_4247]),
    ("secp256k1 generator", 4, &[0x79be_667e, 0xf9dc_bbac]),
];
const BASE64: &[u8] = b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789";

pub fn numbers() -> impl Iterator<Item = (u64, &'static str)> {
    NUMBERS.iter().flat_map(|(name, values)| values.iter().map(|value| (*value, *name)))
}

/// Each in both byte orders, since portable code often keeps the one that its processor lacks.
pub fn tables() -> impl Iterator<Item = (Vec<u8>, &'static str)> {
    let orders = TABLES.iter().flat_map(|(name, size, values)| {
        let little = values.iter().flat_map(|value| value.to_le_bytes().into_iter().take(*size)).collect();
        let big = values.iter().flat_map(|value| value.to_be_bytes().into_iter().skip(8 - size)).collect();
        [(little, *name), (big, *name)]
    });
    orders.chain([(BASE64.to_vec(), "Base64 alphabet")])
}
