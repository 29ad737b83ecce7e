//! Seeded mutation fuzzing for parsers. `S3SINK_FUZZ_ROUNDS` sets how many inputs each test tries.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};

use fastrand::Rng;

const TELLING_BYTES: &[u8] = b"\0\x01\x02\x7F\x80\xFF\n\r\t \"\\/'~.,:{}[]<>()-+019eEuZT";

pub fn rounds() -> u64 {
    std::env::var("S3SINK_FUZZ_ROUNDS").map_or(20_000, |rounds| rounds.parse().expect("S3SINK_FUZZ_ROUNDS is a number"))
}

/// Calls `check` with the seeds and then with mutations of them, and prints the input that makes it panic.
pub fn run(seeds: &[impl AsRef<[u8]>], mut check: impl FnMut(&[u8])) {
    let mut rng = Rng::with_seed(1);
    for round in 0..rounds() as usize {
        let mut input = seeds[round % seeds.len()].as_ref().to_vec();
        if round >= seeds.len() {
            for _ in 0..rng.choice([1, 1, 2, 3, 6]).unwrap() {
                let donor = seeds[rng.usize(..seeds.len())].as_ref();
                mutate(&mut input, donor, &mut rng);
            }
        }
        if let Err(panic) = catch_unwind(AssertUnwindSafe(|| check(&input))) {
            eprintln!("round {round} failed on b\"{}\"", input.escape_ascii());
            resume_unwind(panic);
        }
    }
}

fn mutate(input: &mut Vec<u8>, donor: &[u8], rng: &mut Rng) {
    let start = rng.usize(..=input.len());
    let (replaced, replacement) = match rng.u8(..16) {
        0..3 => (1, vec![rng.u8(..)]),
        3..7 => (rng.usize(..2), vec![*rng.choice(TELLING_BYTES).unwrap()]),
        7..9 => (1, vec![rng.u8(b'0'..=b'9')]),
        9..11 => (rng.usize(1..8), Vec::new()),
        11 => (input.len(), Vec::new()),
        12 => (0, vec![*rng.choice(TELLING_BYTES).unwrap(); rng.usize(2..24)]),
        _ => (rng.usize(..8), donor[rng.usize(..=donor.len())..].iter().copied().take(rng.usize(1..24)).collect()),
    };
    input.splice(start..input.len().min(start + replaced), replacement);
}
