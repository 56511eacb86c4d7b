//! Makes other people's bytes safe to show.

/// `bytes` as text on one line. Whatever is not UTF-8, or would steer a terminal, becomes U+FFFD.
pub fn printable(bytes: impl AsRef<[u8]>) -> String {
    let replace = |letter| match letter {
        '\t' => ' ',
        _ if is_steering(letter) => char::REPLACEMENT_CHARACTER,
        _ => letter,
    };
    String::from_utf8_lossy(bytes.as_ref()).chars().map(replace).collect()
}

/// Control characters, Unicode's line breaks, and the marks that turn the rest of a line around.
fn is_steering(letter: char) -> bool {
    letter.is_control() || matches!(letter, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}
