//! Lists of names in which `*` and `?` are wildcards.

use wildmatch::WildMatch;

const WILDCARDS: [char; 2] = ['*', '?'];

/// Sorted, so that two lists of the same names are equal.
#[derive(Clone, Debug, Default)]
pub struct Globs(Vec<(String, Option<WildMatch>)>);

impl Globs {
    pub fn new(mut patterns: Vec<String>) -> Self {
        patterns.sort();
        patterns.dedup();
        let compile = |pattern: String| {
            let glob = Self::has_wildcard(&pattern).then(|| WildMatch::new(&pattern));
            (pattern, glob)
        };
        Self(patterns.into_iter().map(compile).collect())
    }

    pub fn has_wildcard(pattern: &str) -> bool {
        pattern.contains(WILDCARDS)
    }

    /// One name that the pattern matches, by which its syntax can be checked.
    pub fn example(pattern: &str) -> String {
        pattern.replace(WILDCARDS, "x")
    }

    /// What every name that the pattern matches starts with.
    pub fn prefix(pattern: &str) -> &str {
        pattern.split(WILDCARDS).next().unwrap_or_default()
    }

    pub fn matches(&self, name: &str) -> bool {
        self.0.iter().any(|(pattern, glob)| glob.as_ref().map_or(pattern == name, |glob| glob.matches(name)))
    }

    pub fn patterns(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(|(pattern, _)| pattern.as_str())
    }

    /// Whether this is sure to match every name that `pattern` does.
    pub fn covers_pattern(&self, pattern: &str) -> bool {
        self.0.iter().any(|(own, glob)| {
            // A `?` would take the other's `*` for one character.
            let is_comparable = !(own.contains('?') && pattern.contains('*'));
            own == pattern || (is_comparable && glob.as_ref().is_some_and(|glob| glob.matches(pattern)))
        })
    }

    pub fn covers(&self, other: &Self) -> bool {
        other.patterns().all(|pattern| self.covers_pattern(pattern))
    }

    /// Whether some name might match both.
    pub fn may_overlap(&self, other: &Self) -> bool {
        let suffix = |pattern: &'_ str| pattern.rsplit(WILDCARDS).next().unwrap_or_default().to_owned();
        let may_meet = |ours: &str, theirs: &str| {
            if !Self::has_wildcard(ours) {
                return other.matches(ours);
            }
            if !Self::has_wildcard(theirs) {
                return self.matches(theirs);
            }
            let ([our_start, their_start], [our_end, their_end]) =
                ([ours, theirs].map(Self::prefix), [ours, theirs].map(suffix));
            (our_start.starts_with(their_start) || their_start.starts_with(our_start))
                && (our_end.ends_with(&their_end) || their_end.ends_with(&our_end))
        };
        self.patterns().any(|ours| other.patterns().any(|theirs| may_meet(ours, theirs)))
    }
}

impl PartialEq for Globs {
    fn eq(&self, other: &Self) -> bool {
        self.patterns().eq(other.patterns())
    }
}
