//! An entry of `exemptions`.

use std::time::SystemTime;

use time::OffsetDateTime;
use time::format_description::well_known::Rfc3339;

use super::compile::EntryPosition;
use super::{Globs, Matcher, Pool};

/// Silences some rules for some pods. It never changes what is injected.
#[derive(Clone, Debug)]
pub struct Exemption {
    pub reason: String,
    pub matcher: Matcher,
    pub rules: Vec<String>,
    /// If set, it covers only findings about these pools.
    pub pools: Option<Globs>,
    /// The first moment at which it no longer applies.
    pub expires: Option<SystemTime>,
    pub(super) position: EntryPosition,
}

impl Exemption {
    pub fn has_expired(&self, now: SystemTime) -> bool {
        self.expires.is_some_and(|end| end <= now)
    }

    /// Whether it silences this rule at this time, for those whom it matches.
    pub fn silences(&self, rule: &str, now: SystemTime) -> bool {
        self.rules.iter().any(|id| id == rule) && !self.has_expired(now)
    }

    /// A family's template stands for every member, so only a pattern that takes them all in covers it.
    pub fn covers(&self, pool: &Pool) -> bool {
        match &self.pools {
            None => true,
            Some(globs) if pool.is_template() => globs.covers_pattern(&super::each::fill(&pool.name, "*")),
            Some(globs) => globs.matches(&pool.name),
        }
    }
}

/// Reads `2027-03-01` as the start of that day in UTC, or else an RFC 3339 timestamp.
pub(super) fn parse_expiry(text: &str) -> Option<SystemTime> {
    let timestamp = if text.len() == "2027-03-01".len() { format!("{text}T00:00:00Z") } else { text.to_owned() };
    let time = OffsetDateTime::parse(&timestamp, &Rfc3339).ok()?;
    (1970..9999).contains(&time.year()).then(|| time.into())
}
