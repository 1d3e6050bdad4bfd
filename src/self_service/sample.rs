//! The least pod that meets some matchers.

use serde_json::{Map, json};

use crate::model::{ClaimName, Controller, Operator, Pod};
use crate::policy::{Globs, Matcher};

const CLAIM: &str = "sample";

pub(super) struct Sample {
    pub pod: Pod,
    pub controller: Controller,
    /// What its claim, [`Self::claim`], requests.
    pub device_classes: Vec<String>,
}

impl Sample {
    pub fn claim() -> ClaimName {
        ClaimName::Claim(CLAIM.to_owned())
    }

    /// Where the matchers contradict each other, the pod meets only some of them.
    pub fn meeting(matchers: &[&Matcher]) -> Self {
        let requirements = || matchers.iter().flat_map(|matcher| &matcher.pod_selector);
        let mut labels = Map::new();
        for wanted in requirements().filter(|own| matches!(own.operator, Operator::In | Operator::Exists)) {
            let same_key = || requirements().filter(|own| own.key == wanted.key);
            let mut values = same_key().flat_map(|own| &own.values).map(String::as_str).chain(["any0"]);
            let value = values.find(|value| same_key().all(|own| own.admits(Some(value))));
            labels.extend(value.map(|value| (wanted.key.clone(), json!(value))));
        }
        let resources = matchers.iter().filter_map(|matcher| matcher.resources.as_ref()?.patterns().next());
        let limits: Map<_, _> = resources.map(|pattern| (Globs::example(pattern), json!(1))).collect();
        let device_classes = matchers.iter().filter_map(|matcher| matcher.device_classes.as_ref()?.first().cloned());
        let spec = json!({
            "serviceAccountName": in_all(matchers, |matcher| &matcher.service_accounts).unwrap_or_default(),
            "containers": [{"resources": {"limits": limits}}],
            "resourceClaims": [{"name": CLAIM, "resourceClaimName": CLAIM}],
        });
        // Only a pod that its author sends has a sender.
        let names_senders = matchers.iter().any(|matcher| matcher.users.is_some() || matcher.groups.is_some());
        let usual = if names_senders { Controller::Nothing } else { Controller::Deployment };
        Self {
            pod: serde_json::from_value(json!({"metadata": {"labels": labels}, "spec": spec})).unwrap_or_default(),
            controller: in_all(matchers, |matcher| &matcher.kinds).unwrap_or(usual),
            device_classes: device_classes.collect(),
        }
    }
}

/// An entry that every matcher with this list has.
fn in_all<T: Clone + PartialEq>(matchers: &[&Matcher], list: fn(&Matcher) -> &Option<Vec<T>>) -> Option<T> {
    let lists = || matchers.iter().filter_map(|matcher| list(matcher).as_ref());
    lists().flatten().find(|entry| lists().all(|list| list.contains(entry))).cloned()
}
