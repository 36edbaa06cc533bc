//! A naive reader of WebSocket frames, to compare the relay with.

/// The whole messages before the first illegal frame, and whether there was no such frame.
pub fn messages(mut bytes: &[u8], masked: bool) -> (Vec<Vec<u8>>, bool) {
    let (mut whole, mut begun) = (Vec::new(), None::<Vec<u8>>);
    while let Some((first, is_masked, payload)) = frame(&mut bytes) {
        let (is_final, kind) = (first & 0x80 != 0, first & 0x7f);
        let is_legal = match kind {
            0 => begun.is_some(),
            1 | 2 => begun.is_none(),
            8..=10 => is_final && payload.len() <= 125,
            _ => false,
        };
        if !is_legal || is_masked != masked {
            return (whole, false);
        } else if kind < 8 {
            begun.get_or_insert_default().extend(payload);
            whole.extend(begun.take_if(|_| is_final));
        }
    }
    (whole, true)
}

fn frame(bytes: &mut &[u8]) -> Option<(u8, bool, Vec<u8>)> {
    let mut take = |length: u64| bytes.split_off(..usize::try_from(length).ok()?);
    let number = |bytes: &[u8]| bytes.iter().fold(0, |sum, byte| sum << 8 | u64::from(*byte));
    let (first, second) = (take(1)?[0], take(1)?[0]);
    let length = match second & 0x7f {
        126 => number(take(2)?),
        127 => number(take(8)?),
        short => short.into(),
    };
    let key = if second & 0x80 == 0 { &[0] } else { take(4)? };
    let payload = take(length)?.iter().zip(key.iter().cycle()).map(|(byte, key)| byte ^ key);
    Some((first, second & 0x80 != 0, payload.collect()))
}
