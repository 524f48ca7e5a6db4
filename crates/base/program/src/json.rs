//! A limit on the JSON that a caller sends. In memory, a value takes about fifty times the two bytes that it can
//! be written in, so a limit on the text's size is no limit on that.

use crate::{Error, ErrorCode, Result};

/// Enough for a batch of 100,000 edits.
pub const MAX_VALUES: usize = 500_000;

/// Counts the values without parsing. It does not say whether the text is JSON.
pub fn check_size(text: &[u8]) -> Result<()> {
    let mut count = 0;
    let mut is_in_string = false;
    let mut bytes = text.iter();
    while let Some(byte) = bytes.next() {
        match byte {
            b'"' => is_in_string = !is_in_string,
            b'\\' if is_in_string => drop(bytes.next()),
            b',' | b'[' | b'{' if !is_in_string => count += 1,
            _ => {}
        }
        if count > MAX_VALUES {
            let message = format!("the JSON has more than {MAX_VALUES} values");
            return Err(
                Error::new(ErrorCode::FileTooLarge, message).hint("split the call, or `import` a file")
            );
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_is_outside_strings_counts() {
        let many = "0,".repeat(MAX_VALUES);
        assert!(check_size(format!(r#"["\"{many}"]"#).as_bytes()).is_ok());
        assert!(check_size(format!(r#"["\\",{many}0]"#).as_bytes()).is_err());
    }
}
