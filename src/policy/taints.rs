//! Every taint that the policy declares, by key and value.

use std::sync::OnceLock;

use rustc_hash::{FxBuildHasher, FxHashMap};
use wildmatch::WildMatch;

use super::spelling::{Dictionary, Suggestion};
use super::{ANY_VALUE, Pool, PoolId, PoolTaint, catalog};
use crate::model::{Effect, Taint, Toleration};

/// One declaration, by a pool or by `knownTaints`.
#[derive(Clone, Debug)]
pub struct Declared {
    /// May be [`ANY_VALUE`].
    pub value: String,
    /// `None` stands for any.
    pub effect: Option<Effect>,
    pub pool: Option<PoolId>,
}

impl Declared {
    pub fn has_effect_of(&self, toleration: &Toleration) -> bool {
        self.effect.is_none_or(|effect| toleration.covers_effect(effect))
    }
}

/// The declarations of one key.
#[derive(Debug, Default)]
pub struct DeclaredKey {
    pub all: Vec<Declared>,
    by_value: FxHashMap<String, Vec<usize>>,
    first_with_each_value: Vec<usize>,
    pub has_reserved_pool: bool,
    spelling: OnceLock<Dictionary>,
}

impl DeclaredKey {
    /// The declarations whose value the toleration matches.
    pub fn with_value_of<'a>(&'a self, toleration: &'a Toleration) -> impl Iterator<Item = &'a Declared> {
        let (scanned, values): (&[Declared], &[&str]) =
            if toleration.is_equal() { (&[], &[&toleration.value, ANY_VALUE]) } else { (&self.all, &[]) };
        let indexed = [0, 1].map(|which| values.get(which).and_then(|value| self.by_value.get(*value)));
        let scanned =
            scanned.iter().filter(|declared| declared.value == ANY_VALUE || toleration.covers_value(&declared.value));
        indexed.into_iter().flatten().flatten().map(|position| &self.all[*position]).chain(scanned)
    }

    /// Each declared value once, in file order.
    pub fn values(&self) -> impl Iterator<Item = &str> {
        self.first_with_each_value.iter().map(|position| self.all[*position].value.as_str())
    }

    /// The declared values, to compare a misspelt one with.
    pub fn spelling(&self) -> &Dictionary {
        self.spelling.get_or_init(|| self.values().collect())
    }

    fn add(&mut self, declared: Declared) {
        // Most keys are declared once, and a first push would make room for four.
        self.all.reserve_exact(usize::from(self.all.is_empty()));
        let positions = self.by_value.entry(declared.value.clone()).or_default();
        if positions.is_empty() {
            self.first_with_each_value.push(self.all.len());
        }
        positions.push(self.all.len());
        self.all.push(declared);
    }
}

#[derive(Debug)]
pub struct DeclaredTaints {
    by_key: FxHashMap<String, DeclaredKey>,
    /// Each pool once, under the hard taint that the fewest others share.
    distinctive: FxHashMap<String, DeclaredKey>,
    globs: Vec<WildMatch>,
    dictionary: Dictionary,
}

impl DeclaredTaints {
    pub(super) fn new(pools: &[Pool], known: &[(String, Declared)]) -> Self {
        let (globs, known): (Vec<_>, Vec<_>) = known.iter().partition(|(key, _)| key.contains(['*', '?']));
        let globs: Vec<_> = globs.into_iter().map(|(key, _)| (key, WildMatch::new(key))).collect();
        let key_table = || FxHashMap::<String, DeclaredKey>::with_capacity_and_hasher(pools.len(), FxBuildHasher);
        let mut by_key = key_table();
        let declared = |pool: &Pool, taint: &Taint| Declared {
            value: taint.value.clone(),
            effect: Some(taint.effect),
            pool: Some(pool.id),
        };
        for pool in pools {
            for PoolTaint { taint, .. } in &pool.taints {
                let key = by_key.entry(taint.key.clone()).or_default();
                key.has_reserved_pool |= pool.is_reserved();
                key.add(declared(pool, taint));
            }
        }
        let mut distinctive = key_table();
        for pool in pools {
            let sharers = |taint: &&Taint| by_key[&taint.key].by_value[&taint.value].len();
            if let Some(taint) = pool.hard_taints().map(|taint| &taint.taint).min_by_key(sharers) {
                distinctive.entry(taint.key.clone()).or_default().add(declared(pool, taint));
            }
        }
        for (key, declared) in &known {
            by_key.entry(key.clone()).or_default().add(declared.clone());
        }
        let own_keys = pools
            .iter()
            .flat_map(|pool| &pool.taints)
            .map(|taint| taint.taint.key.as_str())
            .chain(known.iter().map(|(key, _)| key.as_str()));
        let prefixes =
            globs.iter().filter_map(|(key, ..)| key.strip_suffix('*').filter(|prefix| prefix.ends_with('/')));
        // `os` and `sku` are mere conventions, too short to measure other people's keys against.
        let well_known = catalog::entries().map(|entry| entry.key).filter(|key| key.len() > 4);
        let dictionary = own_keys.chain(prefixes).chain(well_known.map(|key| -> &str { key })).collect();
        Self { by_key, distinctive, globs: globs.into_iter().map(|(_, glob)| glob).collect(), dictionary }
    }

    pub fn is_empty(&self) -> bool {
        self.by_key.is_empty() && self.globs.is_empty()
    }

    /// The declarations of exactly this key.
    pub fn get(&self, key: &str) -> Option<&DeclaredKey> {
        self.by_key.get(key)
    }

    /// Whether the policy or the built-in catalog has this key.
    pub fn knows(&self, key: &str) -> bool {
        self.by_key.contains_key(key) || catalog::find(key).is_some() || self.globs.iter().any(|glob| glob.matches(key))
    }

    /// The known key that this one is a misspelling of. A known key is never one.
    pub fn correct(&self, key: &str) -> Option<Suggestion> {
        if self.knows(key) { None } else { self.dictionary.suggest(key) }
    }

    /// The pools that the toleration may help to open: those whose most distinctive hard taint it reaches.
    pub(super) fn pools_reached_by<'a>(&'a self, toleration: &'a Toleration) -> impl Iterator<Item = PoolId> {
        let every_key = toleration.is_wildcard().then(|| self.distinctive.values()).into_iter().flatten();
        let declared = every_key
            .chain(self.distinctive.get(toleration.key.as_str()))
            .flat_map(|key| key.with_value_of(toleration));
        declared.filter(|declared| declared.has_effect_of(toleration)).filter_map(|declared| declared.pool)
    }
}
