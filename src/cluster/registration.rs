//! What the two webhook configurations should hold. `stored_configuration` compares that with what is in the cluster.

use base64::prelude::{BASE64_STANDARD, Engine};
use kube::api::{ApiResource, DynamicObject, GroupVersionKind};
use kube::{Api, Client};
use serde_json::{Value, json};

use super::{Followed, REVIEW_LABEL, Route};
use crate::model::{NAMESPACE_NAME_LABEL, WorkloadKind};
use crate::text::fingerprint;

pub const ADMISSION_GROUP: &str = "admissionregistration.k8s.io";
/// Holds a [`Stamp`]. The guard reads the stage from it, and a restart does not undo an administrator's edits.
pub const STAMP_ANNOTATION: &str = "taintgate.dev/registration";
/// The webhook for new pods. It comes first in both configurations.
pub(super) const PODS: &str = "pods.taintgate.dev";
/// Its name while it selects only labelled pods. A server that knows nothing of the guard, as after a rollback, keeps
/// the selectors on the webhooks that it knows, so this selector must not be on one of those.
pub(super) const LABELLED_PODS: &str = "labelled-pods.taintgate.dev";
pub(super) const POD_UPDATES: &str = "pod-updates.taintgate.dev";
/// Matches nothing and trusts no CA. A 0.1.0 replica adds its CA to every webhook, and so shows that it still runs.
pub(super) const HANDOVER: &str = "handover.taintgate.dev";

// Fixed text, never derived from the policy: an error in a condition would follow failurePolicy.
const PLACEMENT_CHANGED: &str = "object.spec.?tolerations.orValue([]) != oldObject.spec.?tolerations.orValue([]) \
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
        let resource = ApiResource::from_gvk(&GroupVersionKind::gvk(ADMISSION_GROUP, "v1", self.kind()));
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

    pub(super) fn client_config(&self, path: &str) -> Value {
        match self {
            Self::Service { namespace, name, port } => {
                json!({"service": {"namespace": namespace, "name": name, "path": path, "port": port}})
            }
            Self::Url(url) => json!({"url": format!("{}{path}", url.to_string().trim_end_matches('/'))}),
        }
    }
}

/// How far a configuration is on the way to sharing pods with a guard.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stage {
    /// Both webhooks see every pod. Any guard stands down.
    Direct,
    /// As `Direct`, while replicas that cannot label pods may still be serving.
    Handover,
    /// The mutator labels pods. The guard still stands down.
    Labelling,
    /// The guard is in force. The mutator fails open, and the validator sees only labelled pods.
    Guarded,
    /// As `Guarded`, just after the configuration was found empty: pods on their way may have missed its webhooks.
    Refilled,
}

impl Stage {
    const ALL: [Self; 5] = [Self::Direct, Self::Handover, Self::Labelling, Self::Guarded, Self::Refilled];

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Direct => "direct",
            Self::Handover => "handover",
            Self::Labelling => "labelling",
            Self::Guarded => "guarded",
            Self::Refilled => "refilled",
        }
    }

    pub fn has_guard(self) -> bool {
        matches!(self, Self::Guarded | Self::Refilled)
    }
}

/// What taintgate last wrote into a configuration.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Stamp {
    pub stage: Stage,
    /// A fingerprint of where the writer was heading, which replicas with the same policy share.
    pub goal: String,
    /// A fingerprint of the webhooks, apart from the route and the CA.
    pub webhooks: String,
}

impl Stamp {
    pub(super) fn parse(text: &str) -> Option<Self> {
        let [stage, goal, webhooks] = text.split(' ').collect::<Vec<_>>().try_into().ok()?;
        let stage = Stage::ALL.into_iter().find(|known| known.as_str() == stage)?;
        Some(Self { stage, goal: goal.to_owned(), webhooks: webhooks.to_owned() })
    }

    pub(super) fn text(&self) -> String {
        format!("{} {} {}", self.stage.as_str(), self.goal, self.webhooks)
    }
}

/// What the configurations should say, apart from the CA.
#[derive(Clone, Debug)]
pub struct Registration<'a> {
    pub endpoint: &'a Endpoint,
    pub ignored_namespaces: Vec<&'a str>,
    /// Whether pods that only a replica can judge are refused while none answers.
    pub fails_closed: bool,
    /// The fingerprint of the guard that this is heading for, if any.
    pub guard: String,
    pub stage: Stage,
    pub route: Route,
}

impl Registration<'_> {
    /// The whole object, for those who apply it themselves.
    pub fn object(&self, configuration: Configuration, name: &str, ca_bundle: &[String]) -> Value {
        let mut webhooks = self.webhooks(configuration);
        set_ca_bundle(&mut webhooks, ca_bundle);
        let metadata = json!({"name": name, "annotations": {STAMP_ANNOTATION: self.stamp(configuration).text()}});
        json!({"apiVersion": format!("{ADMISSION_GROUP}/v1"), "kind": configuration.kind(), "metadata": metadata, "webhooks": webhooks})
    }

    pub fn stamp(&self, configuration: Configuration) -> Stamp {
        let of_webhooks = |stage| {
            let webhooks = Self { stage, route: Route::Direct, ..self.clone() }.webhooks(configuration);
            fingerprint(Value::from(webhooks).to_string().as_bytes())
        };
        let goal = fingerprint((of_webhooks(Stage::Direct) + &self.guard).as_bytes());
        Stamp { stage: self.stage, goal, webhooks: of_webhooks(self.stage) }
    }

    pub fn namespace_selector(&self) -> Value {
        json!({"matchExpressions": [{"key": NAMESPACE_NAME_LABEL, "operator": "NotIn", "values": self.ignored_namespaces}]})
    }

    /// New pods have webhooks of their own, since even a trivial condition costs the API server as much as a call.
    pub(super) fn webhooks(&self, configuration: Configuration) -> Vec<Value> {
        match configuration {
            Configuration::Mutating => self.mutators(),
            Configuration::Validating => self.validators(),
        }
    }

    fn mutators(&self) -> Vec<Value> {
        let (route, direct) = (self.route.to_string(), Route::Direct.to_string());
        let mut webhooks = vec![
            self.webhook(PODS, &route, &[pods("CREATE")], &[]),
            self.webhook(POD_UPDATES, &direct, &[pods("UPDATE")], &[("placement-changed", PLACEMENT_CHANGED)]),
        ];
        for webhook in &mut webhooks {
            webhook["reinvocationPolicy"] = json!("IfNeeded");
            if self.fails_closed && !self.stage.has_guard() {
                webhook["failurePolicy"] = json!("Fail");
            }
        }
        if self.stage == Stage::Handover {
            webhooks.push(self.webhook(HANDOVER, &direct, &[], &[]));
        }
        webhooks
    }

    fn validators(&self) -> Vec<Value> {
        let webhook =
            |name, rules: &[Value], conditions: &[(&str, &str)]| self.webhook(name, "/validate", rules, conditions);
        let both = ["CREATE", "UPDATE"];
        let may_move = format!("{PLACEMENT_CHANGED} || {LAST_GATE_REMOVED}");
        let mut webhooks = vec![
            webhook(PODS, &[pods("CREATE")], &[]),
            webhook(POD_UPDATES, &[pods("UPDATE")], &[("placement-changed", &may_move)]),
        ];
        if self.stage.has_guard() {
            webhooks[0]["name"] = json!(LABELLED_PODS);
            webhooks[0]["objectSelector"] = json!({"matchExpressions": [{"key": REVIEW_LABEL, "operator": "Exists"}]});
        }
        if self.fails_closed {
            webhooks.iter_mut().for_each(|webhook| webhook["failurePolicy"] = json!("Fail"));
        }

        let templates = ["", "apps", "batch"].map(|group| {
            let kinds = WorkloadKind::ALL.into_iter().filter(|kind| kind.group() == group && !kind.is_pod());
            rule(group, "v1", &kinds.map(|kind| kind.resource()).collect::<Vec<_>>(), &both)
        });
        let claims = rule("resource.k8s.io", "*", &["resourceclaims", "resourceclaimtemplates"], &["CREATE"]);
        webhooks.extend([
            // Database operators fail over by relabelling pods. That must work while taintgate is down, and a label grants nothing.
            webhook(
                "pod-labels.taintgate.dev",
                &[pods("UPDATE")],
                &[("labels-changed", LABELS_CHANGED), ("placement-kept", &format!("!({may_move})"))],
            ),
            webhook(
                "workloads.taintgate.dev",
                &templates,
                &[("template-changed", TEMPLATE_CHANGED), ("not-a-controllers-copy", NOT_A_COPY)],
            ),
            webhook("nodes.taintgate.dev", &[rule("", "v1", &["nodes"], &both)], &[("taints-changed", TAINTS_CHANGED)]),
            webhook("nodepools.taintgate.dev", &[rule("karpenter.sh", "*", &["nodepools"], &both)], &[]),
            webhook("claims.taintgate.dev", &[claims], &[]),
        ]);
        webhooks
    }

    /// A webhook that fails open.
    fn webhook(&self, name: &str, path: &str, rules: &[Value], conditions: &[(&str, &str)]) -> Value {
        let mut webhook = json!({
            "name": name,
            "admissionReviewVersions": ["v1"],
            "sideEffects": "None",
            "timeoutSeconds": 5,
            "failurePolicy": "Ignore",
            "clientConfig": self.endpoint.client_config(path),
            "namespaceSelector": self.namespace_selector(),
            "rules": rules,
        });
        if !conditions.is_empty() {
            webhook["matchConditions"] =
                conditions.iter().map(|(name, expression)| json!({"name": name, "expression": expression})).collect();
        }
        webhook
    }
}

fn rule(group: &str, version: &str, resources: &[&str], operations: &[&str]) -> Value {
    json!({"apiGroups": [group], "apiVersions": [version], "resources": resources, "operations": operations})
}

fn pods(operation: &str) -> Value {
    rule("", "v1", &["pods"], &[operation])
}

pub(super) fn set_ca_bundle(webhooks: &mut [Value], certificates: &[String]) {
    if certificates.is_empty() {
        return;
    }
    for webhook in webhooks.iter_mut().filter(|webhook| webhook["name"] != HANDOVER) {
        webhook["clientConfig"]["caBundle"] = json!(BASE64_STANDARD.encode(certificates.concat()));
    }
}
