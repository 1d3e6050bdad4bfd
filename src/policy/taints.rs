//! Every taint that the policy declares, by key and value.

use std::sync::{Arc, OnceLock};

use rustc_hash::{FxBuildHasher, FxHashMap};

use super::spelling::{Dictionary, Suggestion, are_neighbouring_domains};
use super::{ANY_VALUE, Globs, Pool, PoolTaint, catalog, each};
use crate::model::{Effect, Taint, Toleration};

/// One declaration, by a pool or by `knownTaints`.
#[derive(Clone, Debug)]
pub struct Declared {
    /// May be [`ANY_VALUE`], or hold `$(each)`.
    pub value: String,
    /// `None` stands for any.
    pub effect: Option<Effect>,
    pub pool: Option<Arc<Pool>>,
}

impl Declared {
    pub fn has_effect_of(&self, toleration: &Toleration) -> bool {
        self.effect.is_none_or(|effect| toleration.covers_effect(effect))
    }

    fn has_value_of(&self, toleration: &Toleration) -> bool {
        if each::is_template(&self.value) {
            return !toleration.is_equal() || each::value_in(&self.value, &toleration.value).is_some();
        }
        self.value == ANY_VALUE || toleration.covers_value(&self.value)
    }
}

/// The declarations of one key.
#[derive(Clone, Debug, Default)]
pub struct DeclaredKey {
    pub all: Vec<Declared>,
    by_value: FxHashMap<String, Vec<usize>>,
    /// The declarations that stand for more than one value.
    open_ended: Vec<usize>,
    first_with_each_value: Vec<usize>,
    pub has_reserved_pool: bool,
    spelling: OnceLock<Dictionary>,
}

impl DeclaredKey {
    /// The declarations whose value the toleration matches.
    pub fn with_value_of<'a>(&'a self, toleration: &'a Toleration) -> impl Iterator<Item = &'a Declared> {
        let (exact, open_ended, every): (&[usize], &[usize], _) = if toleration.is_equal() {
            (self.by_value.get(toleration.value.as_str()).map_or(&[], Vec::as_slice), &self.open_ended, 0..0)
        } else {
            (&[], &[], 0..self.all.len())
        };
        let positions = exact.iter().chain(open_ended).copied().chain(every);
        positions.map(|position| &self.all[position]).filter(|declared| declared.has_value_of(toleration))
    }

    /// Each value that is written out, once, in order.
    pub fn values(&self) -> impl Iterator<Item = &str> {
        self.first_with_each_value.iter().map(|position| self.all[*position].value.as_str())
    }

    pub fn declaring(&self, value: &str) -> impl Iterator<Item = &Declared> {
        self.by_value.get(value).into_iter().flatten().map(|position| &self.all[*position])
    }

    /// The declared values, to compare a misspelt one with.
    pub fn spelling(&self) -> &Dictionary {
        self.spelling.get_or_init(|| self.values().collect())
    }

    fn add(&mut self, declared: Declared) {
        // Most keys are declared once, and a first push would make room for four.
        if self.all.is_empty() {
            self.all.reserve_exact(1);
        }
        if declared.value == ANY_VALUE || each::is_template(&declared.value) {
            self.open_ended.push(self.all.len());
        } else {
            let positions = self.by_value.entry(declared.value.clone()).or_default();
            if positions.is_empty() {
                self.first_with_each_value.push(self.all.len());
            }
            positions.push(self.all.len());
        }
        self.has_reserved_pool |= declared.pool.as_ref().is_some_and(|pool| pool.is_reserved());
        self.all.push(declared);
    }
}

/// The taints of nodes, or those of devices.
#[derive(Clone, Debug)]
pub struct DeclaredTaints {
    by_key: FxHashMap<String, DeclaredKey>,
    /// Each pool once, under the hard taint that the fewest others share.
    distinctive: FxHashMap<String, DeclaredKey>,
    globs: Globs,
    dictionary: Dictionary,
    /// The catalog of well-known keys is about nodes.
    has_catalog: bool,
    /// Whether some reserved pool has more than one hard taint.
    pub(super) has_reserved_pool_with_several: bool,
}

impl DeclaredTaints {
    /// `pools` includes the templates of families.
    pub(super) fn of_nodes(pools: &[Arc<Pool>], known: &[(String, Declared)]) -> Self {
        Self::new(pools, known, true)
    }

    pub(super) fn of_devices(known: &[(String, Declared)]) -> Self {
        Self::new(&[], known, false)
    }

    fn new(pools: &[Arc<Pool>], known: &[(String, Declared)], has_catalog: bool) -> Self {
        let (globs, known): (Vec<_>, Vec<_>) = known.iter().partition(|(key, _)| Globs::has_wildcard(key));
        let key_table = || FxHashMap::<String, DeclaredKey>::with_capacity_and_hasher(pools.len(), FxBuildHasher);
        let declared = |pool: &Arc<Pool>, taint: &Taint| Declared {
            value: taint.value.clone(),
            effect: Some(taint.effect),
            pool: Some(pool.clone()),
        };
        let mut by_key = key_table();
        for pool in pools {
            for PoolTaint { taint, .. } in &pool.taints {
                by_key.entry(taint.key.clone()).or_default().add(declared(pool, taint));
            }
        }
        let mut distinctive = key_table();
        for pool in pools {
            let sharers = |taint: &&Taint| by_key[&taint.key].by_value.get(&taint.value).map_or(usize::MAX, Vec::len);
            if let Some(taint) = pool.hard_taints().map(|taint| &taint.taint).min_by_key(sharers) {
                distinctive.entry(taint.key.clone()).or_default().add(declared(pool, taint));
            }
        }
        for (key, declared) in &known {
            by_key.entry(key.clone()).or_default().add(declared.clone());
        }

        let mut keys: Vec<&str> =
            pools.iter().flat_map(|pool| &pool.taints).map(|own| own.taint.key.as_str()).collect();
        keys.extend(known.iter().map(|(key, _)| key.as_str()));
        keys.extend(globs.iter().filter_map(|(key, _)| key.strip_suffix('*').filter(|prefix| prefix.ends_with('/'))));
        if has_catalog {
            // `os` and `sku` are mere conventions, too short to measure other people's keys against.
            for entry in catalog::entries().filter(|entry| entry.key.len() > 4) {
                keys.push(entry.key);
            }
        }
        Self {
            dictionary: keys.into_iter().collect(),
            globs: Globs::new(globs.into_iter().map(|(key, _)| key.clone()).collect()),
            has_reserved_pool_with_several: pools
                .iter()
                .any(|pool| pool.is_reserved() && pool.hard_taints().count() > 1),
            by_key,
            distinctive,
            has_catalog,
        }
    }

    pub fn is_empty(&self) -> bool {
        self.by_key.is_empty() && self.globs.patterns().next().is_none()
    }

    /// The declarations of exactly this key.
    pub fn get(&self, key: &str) -> Option<&DeclaredKey> {
        self.by_key.get(key)
    }

    /// Every declared key, in no order.
    pub fn keys(&self) -> impl Iterator<Item = (&str, &DeclaredKey)> {
        self.by_key.iter().map(|(key, declared)| (key.as_str(), declared))
    }

    /// The patterns that make further keys known.
    pub fn globs(&self) -> &Globs {
        &self.globs
    }

    /// Whether the policy or the built-in catalog has this key.
    pub fn knows(&self, key: &str) -> bool {
        self.by_key.contains_key(key) || (self.has_catalog && catalog::find(key).is_some()) || self.globs.matches(key)
    }

    /// The known key that this one is a misspelling of. A known key is never one.
    pub fn correct(&self, key: &str) -> Option<Suggestion> {
        if self.knows(key) { None } else { self.dictionary.suggest(key) }
    }

    /// A known key with the same name as this unknown one, under a domain that is easily confused with its own.
    pub fn in_neighbouring_domain(&self, key: &str) -> Option<&str> {
        let (domain, name) = key.split_once('/')?;
        self.dictionary.words().find(|known| {
            known
                .strip_suffix(name)
                .and_then(|rest| rest.strip_suffix('/'))
                .is_some_and(|theirs| are_neighbouring_domains(domain, theirs))
        })
    }

    /// The pools that the toleration may help to open: those whose most distinctive hard taint it reaches.
    pub(super) fn pools_keyed_by<'a>(&'a self, toleration: &'a Toleration) -> impl Iterator<Item = &'a Arc<Pool>> {
        pools_reached(&self.distinctive, toleration)
    }

    /// The pools of which the toleration reaches any taint.
    pub(super) fn pools_touched_by<'a>(&'a self, toleration: &'a Toleration) -> impl Iterator<Item = &'a Arc<Pool>> {
        pools_reached(&self.by_key, toleration)
    }
}

fn pools_reached<'a>(
    by_key: &'a FxHashMap<String, DeclaredKey>,
    toleration: &'a Toleration,
) -> impl Iterator<Item = &'a Arc<Pool>> {
    let every_key = toleration.is_wildcard().then(|| by_key.values()).into_iter().flatten();
    let declared = every_key.chain(by_key.get(toleration.key.as_str())).flat_map(|key| key.with_value_of(toleration));
    declared.filter(|declared| declared.has_effect_of(toleration)).filter_map(|declared| declared.pool.as_ref())
}
