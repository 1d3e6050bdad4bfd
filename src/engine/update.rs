//! An update is denied only for what it adds. An improvement adds nothing.

use rustc_hash::{FxHashMap, FxHashSet};

use super::finding::{Fact, Tie};
use super::{Finding, Rule};
use crate::model::Toleration;
use crate::policy::each::EACH;

/// What was already wrong with the object that an update replaces.
pub(super) struct OldFindings<'f> {
    facts: FxHashSet<(Rule, &'f Fact)>,
    /// For each key, value and effect, the longest that it was tolerated. An absent part took in any.
    tolerated: FxHashMap<[Option<&'f str>; 3], i64>,
    /// The families of which every member was reached, by rank.
    whole_families: FxHashSet<(Rule, usize, Tie)>,
}

fn reach(toleration: &Toleration) -> [Option<&str>; 3] {
    let unless_empty = |text| Some(text).filter(|text: &&str| !text.is_empty());
    let value = (!toleration.is_exists()).then_some(toleration.value.as_str());
    [unless_empty(&toleration.key), value, unless_empty(&toleration.effect)]
}

fn seconds(toleration: &Toleration) -> i64 {
    toleration.toleration_seconds.unwrap_or(i64::MAX)
}

impl<'f> OldFindings<'f> {
    pub fn new(findings: &'f [Finding]) -> Self {
        let facts: FxHashSet<_> =
            findings.iter().flat_map(|old| old.facts.iter().map(|fact| (old.rule, fact))).collect();
        let (mut tolerated, mut whole_families) = (FxHashMap::default(), FxHashSet::default());
        for (rule, fact) in &facts {
            match fact {
                Fact::Tolerates(toleration) if toleration.is_exists() || toleration.is_equal() => {
                    let longest = tolerated.entry(reach(toleration)).or_insert(i64::MIN);
                    *longest = seconds(toleration).max(*longest);
                }
                Fact::Pool(pool, tie) if pool.value.as_deref() == Some(EACH) => {
                    whole_families.insert((*rule, pool.rank, *tie));
                }
                _ => {}
            }
        }
        Self { facts, tolerated, whole_families }
    }

    pub fn cover(&self, finding: &Finding) -> bool {
        finding.facts.iter().all(|fact| self.facts.contains(&(finding.rule, fact)) || self.had_more(finding.rule, fact))
    }

    fn had_more(&self, rule: Rule, fact: &Fact) -> bool {
        match fact {
            Fact::Tolerates(toleration) => {
                let [key, value, effect] = reach(toleration);
                let value = if toleration.is_equal() { value } else { None };
                let wider = [[key, value], [key, None], [None, None]].into_iter();
                let mut wider = wider.flat_map(|[key, value]| [[key, value, effect], [key, value, None]]);
                wider.any(|reach| self.tolerated.get(&reach).is_some_and(|longest| *longest >= seconds(toleration)))
            }
            // To reach one member of a family is less than to reach them all.
            Fact::Pool(pool, tie) => self.whole_families.contains(&(rule, pool.rank, *tie)),
            Fact::Written(_) | Fact::Text(_) => false,
        }
    }
}
