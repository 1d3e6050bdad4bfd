//! The syntax that the API server demands of keys, values and names.

pub const KEY_SYNTAX: &str =
    "an optional lower-case domain and \"/\", then up to 63 letters, digits, \"-\", \"_\" or \".\"";
pub const VALUE_SYNTAX: &str =
    "up to 63 letters, digits, \"-\", \"_\" or \".\", starting and ending with a letter or digit";

fn is_word(bytes: &[u8], edge: impl Fn(u8) -> bool, inner: impl Fn(u8) -> bool) -> bool {
    bytes.first().is_some_and(|b| edge(*b))
        && bytes.last().is_some_and(|b| edge(*b))
        && bytes.iter().all(|b| edge(*b) || inner(*b))
}

fn is_lower_case_word(text: &[u8]) -> bool {
    is_word(text, |b| b.is_ascii_lowercase() || b.is_ascii_digit(), |b| b == b'-')
}

/// A namespace name.
pub fn is_dns_label(text: &str) -> bool {
    text.len() <= 63 && is_lower_case_word(text.as_bytes())
}

/// A node name, or the prefix of a key.
pub fn is_dns_subdomain(text: &str) -> bool {
    text.len() <= 253 && text.as_bytes().split(|b| *b == b'.').all(is_lower_case_word)
}

/// A label or taint value. It may be empty.
pub fn is_label_value(text: &str) -> bool {
    text.is_empty()
        || (text.len() <= 63
            && is_word(text.as_bytes(), |b| b.is_ascii_alphanumeric(), |b| matches!(b, b'-' | b'_' | b'.')))
}

/// A label or taint key.
pub fn is_label_key(text: &str) -> bool {
    let name = match text.split_once('/') {
        Some((prefix, name)) if is_dns_subdomain(prefix) => name,
        Some(_) => return false,
        None => text,
    };
    !name.is_empty() && is_label_value(name)
}

/// Whether Kubernetes calls this an extended resource: one with a domain, which is not Kubernetes' own.
pub fn is_extended_resource(name: &str) -> bool {
    name.contains('/') && !name.contains("kubernetes.io/") && !name.starts_with("requests.")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn follows_the_api_server() {
        for key in ["gpu", "CriticalAddonsOnly", "nvidia.com/mig-1g.5gb", "hub.jupyter.org_dedicated"] {
            assert!(is_label_key(key), "{key}");
        }
        for key in ["", "*", "Example.com/a", "a/b/c", "a/", "/a", "a:NoSchedule", "-a", &"a".repeat(64)] {
            assert!(!is_label_key(key), "{key}");
        }
        assert!(is_label_value("") && !is_label_value("-1"));
    }
}
