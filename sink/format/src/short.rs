//! Short byte strings, such as names and most values, for which a call to the C library costs more than its work.

#[inline(always)]
pub fn same_bytes(left: &[u8], right: &[u8]) -> bool {
    fn same_ends<const N: usize>(left: &[u8], right: &[u8]) -> bool {
        (left.first_chunk::<N>() == right.first_chunk()) & (left.last_chunk::<N>() == right.last_chunk())
    }
    match left.len() {
        length if length != right.len() => false,
        0 => true,
        1 => left[0] == right[0],
        2..4 => same_ends::<2>(left, right),
        4..8 => same_ends::<4>(left, right),
        8..16 => same_ends::<8>(left, right),
        16..=32 => same_ends::<16>(left, right),
        _ => left == right,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_difference_is_seen_at_every_place_and_length() {
        let bytes: Vec<u8> = (0..80).collect();
        for length in 0..bytes.len() {
            let own = &bytes[..length];
            assert!(same_bytes(own, &bytes.clone()[..length]) && !same_bytes(own, &bytes[..length + 1]));
            for place in 0..length {
                let mut other = own.to_vec();
                other[place] ^= 0x80;
                assert!(!same_bytes(own, &other), "{place} of {length}");
            }
        }
    }
}
