//! Taint keys that Kubernetes, the clouds and common add-ons set.

use std::sync::LazyLock;

use rustc_hash::FxHashMap;

/// Why a node carries a taint.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Class {
    /// It sets a lasting group of nodes apart.
    Pool,
    ControlPlane,
    /// The node is unhealthy.
    Condition,
    /// The node is being cordoned or removed.
    Drain,
    /// The node is not set up yet.
    Startup,
}

#[derive(Debug)]
pub struct WellKnown {
    /// A whole key, or a prefix that ends in `/`.
    pub key: &'static str,
    pub class: Class,
    /// The key that replaced this one.
    pub successor: Option<&'static str>,
}

impl WellKnown {
    /// Whether the taint comes and goes during a node's life.
    pub fn is_transient(&self) -> bool {
        !matches!(self.class, Class::Pool | Class::ControlPlane)
    }
}

static CATALOG: LazyLock<FxHashMap<&str, WellKnown>> =
    LazyLock::new(|| entries().map(|entry| (entry.key, entry)).collect());

pub fn entries() -> impl Iterator<Item = WellKnown> {
    include_str!("catalog.tsv").lines().filter(|line| !line.starts_with('#')).filter_map(|line| {
        let mut columns = line.split('\t');
        let key = columns.next()?;
        let class = match columns.next()? {
            "control-plane" => Class::ControlPlane,
            "condition" => Class::Condition,
            "drain" => Class::Drain,
            "startup" => Class::Startup,
            _ => Class::Pool,
        };
        Some(WellKnown { key, class, successor: columns.next() })
    })
}

pub fn find(key: &str) -> Option<&'static WellKnown> {
    CATALOG.get(key).or_else(|| CATALOG.get(&key[..=key.find('/')?]))
}
