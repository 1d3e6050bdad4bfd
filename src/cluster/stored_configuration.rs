//! A webhook configuration as it stands in the cluster, and edits to it that leave others' changes alone.

use base64::prelude::{BASE64_STANDARD, Engine};
use kube::ResourceExt;
use kube::api::DynamicObject;
use serde_json::{Map, Value, json};

use super::registration::{HANDOVER, LABELLED_PODS, POD_UPDATES, PODS, set_ca_bundle};
use super::{Configuration, REVIEW_LABEL, Registration, Route, STAMP_ANNOTATION, Stamp};
use crate::model::NAMESPACE_NAME_LABEL;
use crate::tls::split_bundle;

#[derive(Clone)]
pub struct Stored(pub DynamicObject);

/// What others have added to a webhook's selectors, as AKS does.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct AddedSelectors {
    namespaces: Selector,
    objects: Selector,
}

#[derive(Clone, Debug, Default, PartialEq)]
struct Selector {
    labels: Map<String, Value>,
    expressions: Vec<Value>,
}

impl Stored {
    fn webhooks(&self) -> &[Value] {
        self.0.data["webhooks"].as_array().map_or(&[], Vec::as_slice)
    }

    fn webhook(&self, name: &str) -> Option<&Value> {
        self.webhooks().iter().find(|webhook| webhook["name"] == name)
    }

    fn pods_webhook(&self) -> Option<&Value> {
        self.webhook(PODS).or_else(|| self.webhook(LABELLED_PODS))
    }

    pub fn is_empty(&self) -> bool {
        self.webhooks().is_empty()
    }

    /// `None` if it is empty, or was written by other means or by 0.1.0.
    pub fn stamp(&self) -> Option<Stamp> {
        if self.is_empty() {
            return None;
        }
        Stamp::parse(self.0.annotations().get(STAMP_ANNOTATION)?)
    }

    /// The path at which the mutator is called for new pods.
    pub fn route(&self) -> Option<Route> {
        let client = &self.webhook(PODS)?["clientConfig"];
        Route::at_end_of(client["url"].as_str().or(client["service"]["path"].as_str())?)
    }

    /// Whether a 0.1.0 replica has shown itself since the handover's webhook was written.
    pub fn has_old_replica(&self) -> bool {
        self.webhook(HANDOVER).is_some_and(|webhook| webhook["clientConfig"]["caBundle"].is_string())
    }

    /// The CAs that every webhook trusts.
    pub fn ca_bundle(&self) -> Vec<String> {
        let bundle = |webhook: &Value| {
            let encoded = webhook["clientConfig"]["caBundle"].as_str().unwrap_or_default();
            split_bundle(&BASE64_STANDARD.decode(encoded).unwrap_or_default())
        };
        let bundles = self.webhooks().iter().filter(|webhook| webhook["name"] != HANDOVER).map(bundle);
        bundles.reduce(|shared, own| shared.into_iter().filter(|ca| own.contains(ca)).collect()).unwrap_or_default()
    }

    pub fn set_ca_bundle(&mut self, certificates: &[String]) {
        if let Some(webhooks) = self.0.data.get_mut("webhooks").and_then(Value::as_array_mut) {
            set_ca_bundle(webhooks, certificates);
        }
    }

    /// Those of the webhook for new pods.
    pub fn added_selectors(&self) -> AddedSelectors {
        self.pods_webhook().map(AddedSelectors::of).unwrap_or_default()
    }

    /// Brings it in line. Others' selectors are always kept, and their other edits as long as the webhooks that the
    /// registration calls for are the same as before.
    pub fn update(&mut self, registration: &Registration<'_>, configuration: Configuration) {
        let stamp = registration.stamp(configuration);
        if self.stamp().is_none_or(|old| old.webhooks != stamp.webhooks)
            || self.pods_webhook().is_none()
            || self.has_old_replica()
        {
            let mut webhooks = registration.webhooks(configuration);
            for webhook in &mut webhooks {
                let name = webhook["name"].as_str().unwrap_or_default();
                let is_for_pods = [PODS, LABELLED_PODS, POD_UPDATES].contains(&name);
                let old = if is_for_pods { self.webhook(name).or(self.pods_webhook()) } else { self.webhook(name) };
                old.map(AddedSelectors::of).unwrap_or_default().add_to(webhook);
            }
            self.0.data["webhooks"] = webhooks.into();
        } else if configuration == Configuration::Mutating
            && let Some(position) = self.webhooks().iter().position(|webhook| webhook["name"] == PODS)
        {
            self.0.data["webhooks"][position]["clientConfig"] =
                registration.endpoint.client_config(&registration.route.to_string());
        }
        self.0.annotations_mut().insert(STAMP_ANNOTATION.to_owned(), stamp.text());
    }
}

impl AddedSelectors {
    fn of(webhook: &Value) -> Self {
        let mut namespaces = Selector::of(&webhook["namespaceSelector"]);
        let is_ours = |entry: &Value| entry["key"] == NAMESPACE_NAME_LABEL && entry["operator"] == "NotIn";
        if let Some(position) = namespaces.expressions.iter().position(is_ours) {
            namespaces.expressions.remove(position);
        }
        let mut objects = Selector::of(&webhook["objectSelector"]);
        objects.expressions.retain(|entry| entry["key"] != REVIEW_LABEL);
        Self { namespaces, objects }
    }

    /// Narrows anything that has a `namespaceSelector` and an `objectSelector`.
    pub fn add_to(&self, target: &mut Value) {
        self.namespaces.add_to(target, "namespaceSelector");
        self.objects.add_to(target, "objectSelector");
    }
}

impl Selector {
    fn of(selector: &Value) -> Self {
        Self {
            labels: selector["matchLabels"].as_object().cloned().unwrap_or_default(),
            expressions: selector["matchExpressions"].as_array().cloned().unwrap_or_default(),
        }
    }

    fn add_to(&self, target: &mut Value, field: &str) {
        for (key, value) in &self.labels {
            target[field]["matchLabels"][key] = value.clone();
        }
        for expression in &self.expressions {
            let mut all = Self::of(&target[field]).expressions;
            if !all.contains(expression) {
                all.push(expression.clone());
                target[field]["matchExpressions"] = json!(all);
            }
        }
    }
}
