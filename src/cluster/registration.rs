//! The two webhook configurations: what they should hold, and edits that leave others' changes alone.

use base64::prelude::{BASE64_STANDARD, Engine};
use kube::api::{ApiResource, DynamicObject, GroupVersionKind};
use kube::{Api, Client, ResourceExt};
use serde_json::{Value, json};

use super::Followed;
use crate::model::{NAMESPACE_NAME_LABEL, WorkloadKind};
use crate::text::fingerprint;
use crate::tls::split_bundle;

const API_GROUP: &str = "admissionregistration.k8s.io";
/// Holds the fingerprint of what taintgate last wrote, so that a restart does not undo an administrator's edits.
const FINGERPRINT_ANNOTATION: &str = "taintgate.dev/registration";

// Fixed text, never derived from the policy: an error in a condition would follow failurePolicy.
const PLACEMENT_CHANGED: &str = "oldObject == null \
    || object.spec.?tolerations.orValue([]) != oldObject.spec.?tolerations.orValue([]) \
    || object.spec.?affinity.orValue({}) != oldObject.spec.?affinity.orValue({}) \
    || object.spec.?nodeSelector.orValue({}) != oldObject.spec.?nodeSelector.orValue({})";
const LAST_GATE_REMOVED: &str = "has(oldObject.spec.schedulingGates) && !has(object.spec.schedulingGates)";
const LABELS_CHANGED: &str = "object.metadata.?labels.orValue({}) != oldObject.metadata.?labels.orValue({})";
const TEMPLATE_CHANGED: &str = "oldObject == null \
    || object.?spec.?template.orValue({}) != oldObject.?spec.?template.orValue({}) \
    || object.?spec.?jobTemplate.orValue({}) != oldObject.?spec.?jobTemplate.orValue({}) \
    || object.?template.orValue({}) != oldObject.?template.orValue({})";
const NOT_A_COPY: &str = "!(request.userInfo.username in ['system:kube-controller-manager', \
    'system:serviceaccount:kube-system:deployment-controller', 'system:serviceaccount:kube-system:cronjob-controller'])";
const TAINTS_CHANGED: &str = "oldObject == null ? has(object.spec.taints) : object.spec.?taints.orValue([]) != oldObject.spec.?taints.orValue([])";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Configuration {
    Mutating,
    Validating,
}

impl Configuration {
    /// The mutator comes first: a validator without it would refuse pods for missing placement.
    pub const BOTH: [Self; 2] = [Self::Mutating, Self::Validating];

    pub fn kind(self) -> &'static str {
        match self {
            Self::Mutating => "MutatingWebhookConfiguration",
            Self::Validating => "ValidatingWebhookConfiguration",
        }
    }

    pub fn follow(self, client: &Client, name: &str) -> Followed<DynamicObject> {
        let resource = ApiResource::from_gvk(&GroupVersionKind::gvk(API_GROUP, "v1", self.kind()));
        Followed::start(Api::all_with(client.clone(), &resource), self.kind(), name)
    }
}

/// Where the API server finds the webhook.
#[derive(Clone, Debug)]
pub enum Endpoint {
    Service { namespace: String, name: String, port: u16 },
    Url(http::Uri),
}

impl Endpoint {
    /// The name that the API server expects in the certificate.
    pub fn host(&self) -> String {
        match self {
            Self::Service { namespace, name, .. } => format!("{name}.{namespace}.svc"),
            Self::Url(url) => url.host().unwrap_or_default().trim_matches(['[', ']']).to_owned(),
        }
    }

    fn client_config(&self, path: &str) -> Value {
        match self {
            Self::Service { namespace, name, port } => {
                json!({"service": {"namespace": namespace, "name": name, "path": path, "port": port}})
            }
            Self::Url(url) => json!({"url": format!("{}{path}", url.to_string().trim_end_matches('/'))}),
        }
    }
}

/// What the configurations should say, apart from the CA.
#[derive(Clone, Debug)]
pub struct Registration<'a> {
    pub endpoint: &'a Endpoint,
    pub ignored_namespaces: Vec<&'a str>,
    /// Whether pods are refused while no replica answers.
    pub fails_closed: bool,
}

impl Registration<'_> {
    /// The whole object, for those who apply it themselves.
    pub fn object(&self, configuration: Configuration, name: &str, ca_bundle: &[String]) -> Value {
        let mut webhooks = self.webhooks(configuration);
        set_ca_bundle(&mut webhooks, ca_bundle);
        json!({"apiVersion": format!("{API_GROUP}/v1"), "kind": configuration.kind(), "metadata": {"name": name}, "webhooks": webhooks})
    }

    pub fn fingerprint(&self, configuration: Configuration) -> String {
        fingerprint(Value::from(self.webhooks(configuration)).to_string().as_bytes())
    }

    fn webhooks(&self, configuration: Configuration) -> Vec<Value> {
        let both = ["CREATE", "UPDATE"];
        let rule = |group: &str, resources: &[&str], operations: &[&str]| json!({"apiGroups": [group], "apiVersions": ["v1"], "resources": resources, "operations": operations});
        let any_version = |group: &str, resources: &[&str], operations: &[&str]| json!({"apiGroups": [group], "apiVersions": ["*"], "resources": resources, "operations": operations});
        let placement_changed = match configuration {
            Configuration::Mutating => PLACEMENT_CHANGED.to_owned(),
            Configuration::Validating => format!("{PLACEMENT_CHANGED} || {LAST_GATE_REMOVED}"),
        };
        let pods = self.webhook(
            configuration,
            "pods",
            self.fails_closed,
            &[rule("", &["pods"], &both)],
            &[("placement-changed", &placement_changed)],
        );
        if configuration == Configuration::Mutating {
            return vec![pods];
        }
        let templates = ["", "apps", "batch"].map(|group| {
            let kinds = WorkloadKind::ALL.into_iter().filter(|kind| kind.group() == group && !kind.is_pod());
            rule(group, &kinds.map(|kind| kind.resource()).collect::<Vec<_>>(), &both)
        });
        // Database operators fail over by relabelling pods. That must work while taintgate is down, and a label grants nothing.
        let placement_kept = format!("!({placement_changed})");
        let relabelled = [("labels-changed", LABELS_CHANGED), ("placement-kept", &placement_kept)];
        vec![
            pods,
            self.webhook(configuration, "pod-labels", false, &[rule("", &["pods"], &["UPDATE"])], &relabelled),
            self.webhook(
                configuration,
                "workloads",
                false,
                &templates,
                &[("template-changed", TEMPLATE_CHANGED), ("not-a-controllers-copy", NOT_A_COPY)],
            ),
            self.webhook(
                configuration,
                "nodes",
                false,
                &[rule("", &["nodes"], &both)],
                &[("taints-changed", TAINTS_CHANGED)],
            ),
            self.webhook(configuration, "nodepools", false, &[any_version("karpenter.sh", &["nodepools"], &both)], &[]),
            self.webhook(
                configuration,
                "claims",
                false,
                &[any_version("resource.k8s.io", &["resourceclaims", "resourceclaimtemplates"], &["CREATE"])],
                &[],
            ),
        ]
    }

    fn webhook(
        &self,
        configuration: Configuration,
        name: &str,
        fails_closed: bool,
        rules: &[Value],
        conditions: &[(&str, &str)],
    ) -> Value {
        let is_mutating = configuration == Configuration::Mutating;
        let conditions: Vec<_> =
            conditions.iter().map(|(name, expression)| json!({"name": name, "expression": expression})).collect();
        let mut webhook = json!({
            "name": format!("{name}.taintgate.dev"),
            "admissionReviewVersions": ["v1"],
            "sideEffects": "None",
            "timeoutSeconds": 5,
            "failurePolicy": if fails_closed { "Fail" } else { "Ignore" },
            "clientConfig": self.endpoint.client_config(if is_mutating { "/mutate" } else { "/validate" }),
            "namespaceSelector": {"matchExpressions": [{"key": NAMESPACE_NAME_LABEL, "operator": "NotIn", "values": self.ignored_namespaces}]},
            "rules": rules,
        });
        if !conditions.is_empty() {
            webhook["matchConditions"] = conditions.into();
        }
        if is_mutating {
            webhook["reinvocationPolicy"] = json!("IfNeeded");
        }
        webhook
    }
}

fn set_ca_bundle(webhooks: &mut [Value], certificates: &[String]) {
    if certificates.is_empty() {
        return;
    }
    for webhook in webhooks {
        webhook["clientConfig"]["caBundle"] = json!(BASE64_STANDARD.encode(certificates.concat()));
    }
}

/// A configuration as it stands in the cluster.
pub struct Stored(pub DynamicObject);

impl Stored {
    fn webhooks(&self) -> &[Value] {
        self.0.data["webhooks"].as_array().map_or(&[], Vec::as_slice)
    }

    pub fn is_empty(&self) -> bool {
        self.webhooks().is_empty()
    }

    pub fn fingerprint(&self) -> Option<&str> {
        self.0.annotations().get(FINGERPRINT_ANNOTATION).map(String::as_str)
    }

    /// The CAs that every webhook trusts.
    pub fn ca_bundle(&self) -> Vec<String> {
        let bundle = |webhook: &Value| {
            split_bundle(
                &BASE64_STANDARD
                    .decode(webhook["clientConfig"]["caBundle"].as_str().unwrap_or_default())
                    .unwrap_or_default(),
            )
        };
        self.webhooks()
            .iter()
            .map(bundle)
            .reduce(|shared, own| shared.into_iter().filter(|ca| own.contains(ca)).collect())
            .unwrap_or_default()
    }

    pub fn set_ca_bundle(&mut self, certificates: &[String]) {
        if let Some(webhooks) = self.0.data.get_mut("webhooks").and_then(Value::as_array_mut) {
            set_ca_bundle(webhooks, certificates);
        }
    }

    /// Replaces the webhooks, keeping the selectors that others have added, as AKS does.
    pub fn set_webhooks(&mut self, registration: &Registration<'_>, configuration: Configuration) {
        let mut webhooks = registration.webhooks(configuration);
        for webhook in &mut webhooks {
            let Some(old) = self.webhooks().iter().find(|old| old["name"] == webhook["name"]) else { continue };
            let mut expressions = old["namespaceSelector"]["matchExpressions"].as_array().cloned().unwrap_or_default();
            let ours = webhook["namespaceSelector"]["matchExpressions"][0].take();
            match expressions.iter_mut().find(|old| old["key"] == ours["key"] && old["operator"] == ours["operator"]) {
                Some(old) => *old = ours,
                None => expressions.insert(0, ours),
            }
            webhook["namespaceSelector"] =
                json!({"matchLabels": old["namespaceSelector"]["matchLabels"], "matchExpressions": expressions});
            webhook["objectSelector"] = old["objectSelector"].clone();
        }
        self.0.data["webhooks"] = webhooks.into();
        self.0.annotations_mut().insert(FINGERPRINT_ANNOTATION.to_owned(), registration.fingerprint(configuration));
    }
}
