//! From bytes, as editors and shells save them, to text.

use std::borrow::Cow;

/// The text, or the line on which the bytes stop being UTF-8 or UTF-16.
pub fn decode(bytes: &[u8]) -> Result<Cow<'_, str>, usize> {
    let text: Cow<str> = match bytes {
        [0xFF, 0xFE, ..] | [1..=0x7F, 0, ..] => utf16(bytes, u16::from_le_bytes)?.into(),
        [0xFE, 0xFF, ..] | [0, 1..=0x7F, ..] => utf16(bytes, u16::from_be_bytes)?.into(),
        _ => {
            str::from_utf8(bytes).map_err(|error| last_line(&bytes[..error.valid_up_to()]))?.into()
        }
    };
    // The parser would take a NUL for the end of the file and drop the rest in silence.
    if let Some(position) = text.find('\0') {
        return Err(last_line(&text.as_bytes()[..position]));
    }
    if !text.contains('\u{FEFF}') {
        return Ok(text);
    }
    // Concatenating files leaves each one's byte-order mark at the start of a line.
    Ok(text.split_inclusive('\n').map(|line| line.trim_start_matches('\u{FEFF}')).collect())
}

fn utf16(bytes: &[u8], unit: fn([u8; 2]) -> u16) -> Result<String, usize> {
    let (pairs, odd) = bytes.as_chunks();
    let mut text = String::new();
    for character in char::decode_utf16(pairs.iter().copied().map(unit)) {
        text.push(character.map_err(|_| last_line(text.as_bytes()))?);
    }
    if odd.is_empty() { Ok(text) } else { Err(last_line(text.as_bytes())) }
}

fn last_line(text: &[u8]) -> usize {
    text.split(|byte| *byte == b'\n').count()
}
