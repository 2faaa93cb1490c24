//! Variant ids such as `chr1_5_A_G_b38` differ mostly in their positions.
//!
//! With 0 for its position an id becomes a pattern. A file has few patterns, and Python reads each
//! of them once.

use rustc_hash::FxHashMap;

const SEPARATORS: &[u8] = b"_:-";
/// The position of an id that has none, or one beyond 64 bits.
const NO_POSITION: i64 = -1;

pub struct Split {
    pub position: Vec<i64>,
    /// Each id has its place in `patterns`.
    pub pattern: Vec<u32>,
    /// The first is empty, and is that of every id without a position.
    pub patterns: Vec<String>,
}

pub fn split<'a>(ids: impl ExactSizeIterator<Item = &'a [u8]>) -> Split {
    let mut split = Split {
        position: Vec::with_capacity(ids.len()),
        pattern: Vec::with_capacity(ids.len()),
        patterns: vec![String::new()],
    };
    let mut known = FxHashMap::default();
    for id in ids {
        let Some([before, digits, after]) = around_position(id) else {
            split.position.push(NO_POSITION);
            split.pattern.push(0);
            continue;
        };
        let pattern = known.entry((before, after)).or_insert_with(|| {
            split.patterns.push(String::from_utf8_lossy(&[before, b"0", after].concat()).into());
            split.patterns.len() as u32 - 1
        });
        split.position.push(number(digits).unwrap_or(NO_POSITION));
        split.pattern.push(*pattern);
    }
    split
}

/// The position is the digits that directly follow the first separator.
fn around_position(id: &[u8]) -> Option<[&[u8]; 3]> {
    let separator = id.iter().position(|byte| SEPARATORS.contains(byte))?;
    let (before, rest) = id.split_at(separator + 1);
    let (digits, after) = rest.split_at(rest.iter().take_while(|b| b.is_ascii_digit()).count());
    (!digits.is_empty()).then_some([before, digits, after])
}

fn number(digits: &[u8]) -> Option<i64> {
    digits.iter().try_fold(0_i64, |n, digit| n.checked_mul(10)?.checked_add((digit - b'0').into()))
}
