//! Tells a pod's known toleration keys from misspelt and unknown ones.

use super::case::KeyStatus;
use crate::model::Pod;
use crate::model::names::is_extended_resource;
use crate::policy::DeclaredTaints;
use crate::policy::spelling::Dictionary;
use rustc_hash::{FxHashMap, FxHashSet};
use std::cell::OnceCell;

/// Each comparison walks all the policy's keys or values, so only this many of a pod's are made. Real pods need a handful.
pub(super) const MAX_SPELLING_CHECKS: usize = 200;
/// The same for the resources that a pod names.
const MAX_RESOURCE_NAMES: usize = 64;

/// Compares a pod's keys with the policy's and with the extended resources that it names, which are keys by convention.
pub(super) struct Speller<'a> {
    taints: &'a DeclaredTaints,
    pod: &'a Pod,
    resources: FxHashSet<&'a str>,
    resource_dictionary: OnceCell<Dictionary>,
    compared: FxHashMap<&'a str, KeyStatus>,
}

impl<'a> Speller<'a> {
    pub fn new(taints: &'a DeclaredTaints, pod: &'a Pod) -> Self {
        let resources = extended_resources(pod).collect();
        Self { taints, pod, resources, resource_dictionary: OnceCell::new(), compared: FxHashMap::default() }
    }

    pub fn is_resource(&self, key: &str) -> bool {
        self.resources.contains(key)
    }

    pub fn status(&mut self, key: &'a str) -> KeyStatus {
        if key.is_empty() || self.is_resource(key) || self.taints.knows(key) {
            return KeyStatus::Known;
        }
        if let Some(status) = self.compared.get(key) {
            return status.clone();
        }
        if self.compared.len() == MAX_SPELLING_CHECKS {
            return KeyStatus::Unknown;
        }
        let resources = || extended_resources(self.pod).take(MAX_RESOURCE_NAMES).collect();
        let typo = self.taints.correct(key).or_else(|| self.resource_dictionary.get_or_init(resources).suggest(key));
        let neighbour = || Some(KeyStatus::NextTo(self.taints.in_neighbouring_domain(key)?.to_owned()));
        let status = typo.map(KeyStatus::TypoOf).or_else(neighbour).unwrap_or(KeyStatus::Unknown);
        self.compared.insert(key, status.clone());
        status
    }
}

fn extended_resources(pod: &Pod) -> impl Iterator<Item = &str> {
    pod.spec.resources().map(|resource| resource.name.as_str()).filter(|name| is_extended_resource(name))
}
