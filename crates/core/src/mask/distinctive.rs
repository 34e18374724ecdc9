//! Whether a value could be a secret, or is a setting whose text also occurs by chance, such as `true` or `2048`.
//!
//! The measure is a rough count of the bits that it would take to guess the value.

/// Three plain words, twelve digits, or eight mixed letters and digits.
const MIN_BITS: usize = 36;
const WORD_BITS: usize = 12;
const DIGIT_BITS: usize = 3;
const RANDOM_BYTE_BITS: usize = 5;
/// A longer run of letters is hardly ever one word.
const MAX_WORD_BYTES: usize = 14;

pub fn is_distinctive(value: &str) -> bool {
    let value = value.trim();
    match path_of(value) {
        // A URL or path has many words that would add up, so each part is judged alone, such as a webhook's token.
        Some(path) => path.split(['/', '?', '&', '=', '#']).any(|part| bits(part) >= MIN_BITS),
        None => bits(value) >= MIN_BITS,
    }
}

/// What follows the host of a URL, or all of a file's path.
fn path_of(value: &str) -> Option<&str> {
    match value.split_once("://") {
        Some((scheme, rest)) if scheme.chars().all(|c| c.is_ascii_alphanumeric() || "+-.:".contains(c)) => {
            Some(rest.find(['/', '?']).map_or("", |end| &rest[end..]))
        }
        _ => ["/", "./", "../", "~/"].iter().any(|start| value.starts_with(start)).then_some(value),
    }
}

fn bits(text: &str) -> usize {
    let bits_of = |token: &str| match token {
        _ if token.bytes().all(|byte| byte.is_ascii_digit()) => token.len() * DIGIT_BITS,
        _ if token.len() > 1 && is_word(token) => WORD_BITS,
        _ => token.len() * RANDOM_BYTE_BITS,
    };
    text.split(|c: char| c.is_whitespace() || "_-.,:/".contains(c)).map(bits_of).sum()
}

/// In lower case, in capitals, or with one capital first.
fn is_word(token: &str) -> bool {
    token.len() <= MAX_WORD_BYTES
        && token.chars().all(char::is_alphabetic)
        && (!token.chars().skip(1).any(char::is_uppercase) || !token.chars().any(char::is_lowercase))
}

#[cfg(test)]
mod tests {
    use super::is_distinctive;

    #[test]
    fn settings_are_ordinary() {
        let settings = "true FALSE None 2048 86400000 RS256 production authentication client_credentials eu-central-1 \
            aes-256-gcm 2027-01-31 127.0.0.1 https://auth.example.com/oauth/token /etc/ssl/private/server.key 生产环境";
        assert_eq!(settings.split_whitespace().filter(|value| is_distinctive(value)).collect::<Vec<_>>(), [""; 0]);
    }

    #[test]
    fn credentials_are_distinctive() {
        let credentials = "hunter22 S3cr3t!! tok_0123456789abcdef kXqPzRmW 483920174659 my-secret-token \
            correcthorsebattery /9j4AAQSkZJRgABAQ== https://hooks.example.com/services/T0/a1B2c3D4e5 我的密码是一二三";
        assert_eq!(credentials.split_whitespace().filter(|value| !is_distinctive(value)).collect::<Vec<_>>(), [""; 0]);
    }
}
