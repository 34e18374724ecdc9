//! Parsers and hashes of the Bun layer. The JavaScript half is `runtime-js/src/bun/data.ts` and `hash.ts`.

use deno_core::op2;
use deno_error::JsErrorBox;
use rapidhash::v1::{RapidSecrets, rapidhash_v1_seeded};
use twox_hash::{XxHash3_64, XxHash32, XxHash64};

use crate::data::{Format, SyntaxError, Translation};

#[op2]
#[serde]
pub fn op_toolhost_translate_data(#[serde] format: Format, #[string] text: &str) -> Result<Translation, JsErrorBox> {
    format.translate(text).map_err(|SyntaxError { message, line, column }| {
        JsErrorBox::new(
            "SyntaxError",
            format!("{} Parse error: {message} (line {line}, column {column})", format.name()),
        )
    })
}

/// `algorithm` is a name under `Bun.hash`.
#[op2(nofast)]
#[bigint]
pub fn op_toolhost_hash(#[string] algorithm: &str, #[buffer] data: &[u8], #[bigint] seed: u64) -> u64 {
    let short_seed = seed as u32;
    match algorithm {
        "adler32" => adler2::adler32_slice(data).into(),
        "crc32" => {
            let mut hasher = crc32fast::Hasher::new_with_initial(short_seed);
            hasher.update(data);
            hasher.finalize().into()
        }
        "cityHash32" => cityhasher::hash::<u32>(data).into(),
        "cityHash64" => cityhasher::hash_with_seed(data, seed),
        "murmur32v2" => murmur2::murmur2(data, short_seed).into(),
        "murmur32v3" => murmur3::murmur3_32_of_slice(data, short_seed).into(),
        "murmur64v2" => murmur2::murmur64a(data, seed),
        "rapidhash" => rapidhash_v1_seeded(data, &RapidSecrets::seed_cpp(seed)),
        "xxHash32" => XxHash32::oneshot(short_seed, data).into(),
        "xxHash64" => XxHash64::oneshot(seed, data),
        "xxHash3" => XxHash3_64::oneshot_with_seed(short_seed.into(), data),
        _ => wyhash(data, seed),
    }
}

/// The revision of wyhash that Bun has. The crates offer earlier and later ones, whose results differ.
fn wyhash(data: &[u8], seed: u64) -> u64 {
    const SECRET: [u64; 4] =
        [0xa076_1d64_78bd_642f, 0xe703_7ed1_a0b4_28db, 0x8ebc_6af0_9c88_c6e3, 0x5899_65cc_7537_4cc3];
    let mix = |a: u64, b: u64| {
        let (low, high) = a.carrying_mul(b, 0);
        low ^ high
    };
    let read =
        |at: usize, bytes: usize| data[at..at + bytes].iter().rfold(0, |word, byte| word << 8 | u64::from(*byte));
    let absorb = |state: u64, at: usize, secret: u64| mix(read(at, 8) ^ secret, read(at + 8, 8) ^ state);

    let length = data.len();
    let mut state = seed ^ mix(seed ^ SECRET[0], SECRET[1]);
    let (first, second) = match length {
        0 => (0, 0),
        1..4 => (read(0, 1) << 16 | read(length / 2, 1) << 8 | read(length - 1, 1), 0),
        4..=16 => {
            let step = length / 8 * 4;
            (read(0, 4) << 32 | read(step, 4), read(length - 4, 4) << 32 | read(length - 4 - step, 4))
        }
        _ => {
            // Three lanes take 48 bytes at a time, and one takes what is left. The last 16 bytes always come last.
            let in_lanes = (length - 1) / 48 * 48;
            let lane = |index: usize| {
                (index * 16..in_lanes).step_by(48).fold(state, |lane, at| absorb(lane, at, SECRET[index + 1]))
            };
            state = lane(0) ^ lane(1) ^ lane(2);
            state = (in_lanes..length - 16).step_by(16).fold(state, |state, at| absorb(state, at, SECRET[1]));
            (read(length - 16, 8), read(length - 8, 8))
        }
    };
    let (low, high) = (first ^ SECRET[1]).carrying_mul(second ^ state, 0);
    mix(low ^ SECRET[0] ^ length as u64, high ^ SECRET[1])
}
