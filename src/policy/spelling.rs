//! Telling a misspelt taint key from a sibling of a known one.
//!
//! `gpuu` is a slip for `gpu`. `tpu`, `gpu2` and `vgpu` are just as near, but they are what someone
//! would name another taint. A false denial is worse than a missed typo, so doubt means sibling.

use std::ops::Range;
use std::sync::LazyLock;

use rustc_hash::FxHashSet;

/// Words that people put in taint keys on purpose.
static VOCABULARY: LazyLock<FxHashSet<&str>> =
    LazyLock::new(|| include_str!("vocabulary.txt").split_whitespace().collect());

const MAX_KEY_BYTES: usize = 317;

/// The known key that an unknown one was probably meant to be.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Suggestion {
    pub key: String,
    /// No other known key is as likely.
    pub is_unambiguous: bool,
}

/// Known keys, prepared for comparison. Earlier ones win ties.
#[derive(Clone, Debug, Default)]
pub struct Dictionary {
    keys: Vec<Key>,
}

impl<'a> FromIterator<&'a str> for Dictionary {
    fn from_iter<I: IntoIterator<Item = &'a str>>(keys: I) -> Self {
        let mut seen = FxHashSet::default();
        Self { keys: keys.into_iter().filter(|key| key.is_ascii() && seen.insert(*key)).map(Key::new).collect() }
    }
}

impl Dictionary {
    pub fn add(&mut self, key: &str) {
        if key.is_ascii() {
            self.keys.push(Key::new(key));
        }
    }

    pub fn words(&self) -> impl Iterator<Item = &str> {
        self.keys.iter().map(|key| key.text.as_str())
    }

    /// What `unknown` is a misspelling of. An entry that ends in `/` stands for every key with that prefix.
    pub fn suggest(&self, unknown: &str) -> Option<Suggestion> {
        if unknown.len() > MAX_KEY_BYTES || !unknown.is_ascii() {
            return None;
        }
        let whole = Key::new(unknown);
        let (prefix, name) = unknown.split_at(unknown.find('/').map_or(0, |slash| slash + 1));
        let prefix = Key::new(prefix);
        let mut best: Option<(Slip, &Key, bool)> = None;
        for known in &self.keys {
            let typed = if known.is_prefix { &prefix } else { &whole };
            let worst = best.map_or(Slip::TwoEdits, |(slip, ..)| slip);
            match (slip(typed, known, worst), &mut best) {
                (None, _) => {}
                (Some(slip), Some((least, _, is_unambiguous))) if slip == *least => *is_unambiguous = false,
                (Some(slip), _) => best = Some((slip, known, true)),
            }
        }
        best.map(|(_, known, is_unambiguous)| Suggestion {
            key: format!("{}{}", known.text, if known.is_prefix { name } else { "" }),
            is_unambiguous,
        })
    }
}

/// Whether someone who half remembers one domain would write the other: both belong to one project or company, and they
/// are not siblings such as `eu.example.com` and `us.example.com`.
pub fn are_neighbouring_domains(a: &str, b: &str) -> bool {
    let is_kubernetes = |domain: &str| ["kubernetes.io", "k8s.io", "x-k8s.io"].iter().any(|own| is_within(domain, own));
    let without_ending = |domain: &'_ str| domain.rsplit_once('.').map(|(rest, _)| rest.to_owned());
    a != b
        && ((is_kubernetes(a) && is_kubernetes(b))
            || is_within(a, b)
            || is_within(b, a)
            || without_ending(a).is_some_and(|rest| Some(rest) == without_ending(b)))
}

fn is_within(domain: &str, parent: &str) -> bool {
    domain.strip_suffix(parent).is_some_and(|rest| rest.is_empty() || rest.ends_with('.'))
}

#[derive(Clone, Debug)]
struct Key {
    text: String,
    lower: String,
    /// Without case or punctuation, except between two digits.
    bare: Vec<u8>,
    /// A bit for each letter and digit present, to rule most keys out in one instruction.
    characters: u64,
    is_prefix: bool,
}

impl Key {
    fn new(text: &str) -> Self {
        let lower = text.to_ascii_lowercase();
        let bytes = lower.as_bytes();
        let is_digit = |at: usize| bytes.get(at).is_some_and(u8::is_ascii_digit);
        let is_kept =
            |at: &usize| bytes[*at].is_ascii_alphanumeric() || (is_digit(at.wrapping_sub(1)) && is_digit(at + 1));
        let bare: Vec<u8> = (0..bytes.len())
            .filter(is_kept)
            .map(|at| if bytes[at].is_ascii_alphanumeric() { bytes[at] } else { b'-' })
            .collect();
        let characters = lower.chars().filter_map(|c| c.to_digit(36)).fold(0, |bits, digit| bits | 1 << digit);
        Self { text: text.to_owned(), is_prefix: text.ends_with('/'), lower, bare, characters }
    }

    /// The run of letters around a changed part. A capital after a small letter starts a new run.
    fn word_around(&self, changed: &Range<usize>) -> Range<usize> {
        let bytes = self.text.as_bytes();
        let is_letter = |at: usize| bytes.get(at).is_some_and(u8::is_ascii_alphabetic);
        let starts_word = |at: usize| {
            at > 0 && bytes[at - 1].is_ascii_lowercase() && bytes.get(at).is_some_and(u8::is_ascii_uppercase)
        };
        let (mut start, mut end) = (changed.start, changed.end);
        while start > 0 && is_letter(start - 1) && (start == end || !starts_word(start)) {
            start -= 1;
        }
        while is_letter(end) && (start == end || !starts_word(end)) {
            end += 1;
        }
        start..end
    }
}

/// Kinds of mistake, the surest first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Slip {
    CaseOrPunctuation,
    OneEdit,
    TwoEdits,
}

/// The slip, no worse than `worst`, that turns `known` into `typed`.
fn slip(typed: &Key, known: &Key, worst: Slip) -> Option<Slip> {
    if typed.bare.is_empty()
        || (typed.characters ^ known.characters).count_ones() > 2 * worst as u32
        || typed.bare.len().abs_diff(known.bare.len()) > 2
    {
        return None;
    }
    if typed.bare == known.bare {
        return Some(Slip::CaseOrPunctuation);
    }
    let (a, b) = (typed.lower.as_bytes(), known.lower.as_bytes());
    let start = a.iter().zip(b).take_while(|(x, y)| x == y).count();
    let shared_end = a[start..].iter().rev().zip(b[start..].iter().rev()).take_while(|(x, y)| x == y).count();
    let change = Change { typed, known, written: start..a.len() - shared_end, replaced: start..b.len() - shared_end };
    let slip = if change.is_one_edit() { Slip::OneEdit } else { Slip::TwoEdits };
    (slip <= worst && if slip == Slip::OneEdit { !change.names_a_sibling() } else { change.garbles_a_long_word() })
        .then_some(slip)
}

/// The one stretch in which two keys differ.
struct Change<'a> {
    typed: &'a Key,
    known: &'a Key,
    written: Range<usize>,
    replaced: Range<usize>,
}

impl Change<'_> {
    fn parts(&self) -> (&[u8], &[u8]) {
        (&self.typed.lower.as_bytes()[self.written.clone()], &self.known.lower.as_bytes()[self.replaced.clone()])
    }

    fn words(&self) -> (&str, &str) {
        (
            &self.typed.lower[self.typed.word_around(&self.written)],
            &self.known.lower[self.known.word_around(&self.replaced)],
        )
    }

    fn is_one_edit(&self) -> bool {
        match self.parts() {
            ([a, b], [c, d]) => a == d && b == c,
            (written, replaced) => written.len() <= 1 && replaced.len() <= 1,
        }
    }

    fn names_a_sibling(&self) -> bool {
        let (written, replaced) = self.parts();
        let (typed_word, known_word) = self.words();
        let known = self.known.lower.as_str();
        let word_start = self.known.word_around(&self.replaced).start;
        let at_word_start = self.replaced.start == word_start;

        // Past its first label, a domain has no siblings worth protecting.
        let is_in_domain = known[self.replaced.start..].contains('/');
        if is_in_domain && known[..word_start].contains('.') && !replaced.iter().any(u8::is_ascii_digit) {
            return false;
        }
        if written.iter().chain(replaced).all(u8::is_ascii_digit) {
            let splits_a_word = replaced.is_empty()
                && !at_word_start
                && known[self.replaced.end..].starts_with(|c: char| c.is_ascii_alphabetic());
            return !splits_a_word;
        }
        if known_word.len() <= 1
            && !(written.iter().chain(replaced).any(u8::is_ascii_punctuation) && known_word.is_empty())
        {
            return true;
        }
        if typed_word.strip_suffix('s') == Some(known_word) || known_word.strip_suffix('s') == Some(typed_word) {
            return known_word.len() <= 2;
        }
        let is_whole_key = known_word.len() == known.len();
        let is_doubled = replaced.is_empty()
            && self.replaced.start > 0
            && written.first() == known.as_bytes().get(self.replaced.start - 1);
        let is_lettered_series =
            |word: &str| word.len() >= 4 && VOCABULARY.contains(&word[..word.len() - 1]) && !VOCABULARY.contains(word);
        match (written.len(), replaced.len()) {
            (2, 2) => is_whole_key && known_word.len() <= 2,
            _ if VOCABULARY.contains(typed_word) || known_word.len() <= 2 => true,
            (1, 1) if is_lettered_series(known_word) && self.replaced.end == word_start + known_word.len() => true,
            (1, 1) if known_word.len() == 3 => is_whole_key || at_word_start || !VOCABULARY.contains(known_word),
            (1, 1) => known_word.len() == 4 && is_whole_key,
            (1, 0) => known_word.len() == 3 && at_word_start && !is_doubled,
            _ => known_word.len() == 3 && is_whole_key,
        }
    }

    fn garbles_a_long_word(&self) -> bool {
        let (written, replaced) = self.parts();
        if !written.iter().chain(replaced).all(u8::is_ascii_alphabetic) {
            return false;
        }
        let (typed_word, known_word) = self.words();
        let sorted = |word: &str| {
            let mut letters = word.as_bytes().to_vec();
            letters.sort_unstable();
            letters
        };
        known_word.len() >= 5
            && typed_word.get(..1) == known_word.get(..1)
            && (known_word.len() >= 10 || sorted(typed_word) == sorted(known_word))
            && !VOCABULARY.contains(typed_word)
            && strsim::osa_distance(typed_word, known_word) <= 2
    }
}
