//! The policy file as written. The doc comments here become the JSON Schema's descriptions.

use std::collections::BTreeMap;
use std::fmt;

use schemars::JsonSchema;
use serde::de::value::MapAccessDeserializer;
use serde::de::{Deserializer, MapAccess, Visitor};
use serde::{Deserialize, Serialize};

use crate::model::{Effect, Labels, Operator};

/// A taintgate policy: the pools of a cluster, who is sent to them and who may use them.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
#[schemars(title = "taintgate policy")]
pub(super) struct PolicyFile {
    #[serde(rename = "apiVersion")]
    _api_version: ApiVersion,
    #[serde(rename = "kind")]
    _kind: Kind,
    #[serde(default)]
    pub mode: Mode,
    /// Namespaces, by exact name, that are neither changed nor checked. kube-system and taintgate's own always are.
    #[serde(default)]
    pub ignore_namespaces: Vec<String>,
    /// Namespaces (globs) whose DaemonSets may run on every node.
    #[serde(default, deserialize_with = "present")]
    pub node_agent_namespaces: Option<Vec<String>>,
    #[serde(default)]
    pub pools: Vec<PoolEntry>,
    /// Real taints that are no pool, as key[=value][:Effect]. The key may be a glob, the value may be *.
    #[serde(default)]
    pub known_taints: Vec<String>,
    /// The longest that a pod may ask to stay on a dead node.
    #[schemars(range(min = 0))]
    pub max_toleration_seconds: Option<i64>,
    /// Severities that differ from the defaults, by rule id.
    #[serde(default)]
    pub rules: BTreeMap<String, Level>,
    #[serde(default)]
    pub exemptions: Vec<MatcherEntry>,
}

/// A key with nothing after it is an empty value, never an absent one: `allow:` must not mean anyone.
fn present<'de, D: Deserializer<'de>, T: Deserialize<'de>>(input: D) -> Result<Option<T>, D::Error> {
    T::deserialize(input).map(Some)
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(rename = "apiVersion")]
enum ApiVersion {
    #[serde(rename = "taintgate.dev/v1")]
    V1,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(rename = "kind")]
enum Kind {
    Policy,
}

/// What the webhook does with its verdicts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema, clap::ValueEnum)]
#[serde(rename = "mode", rename_all = "lowercase")]
pub enum Mode {
    /// Inject and deny.
    #[default]
    Enforce,
    /// Inject, and turn denials into warnings.
    Warn,
    /// Change nothing, and report what enforce would do.
    Audit,
}

impl Mode {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Enforce => "enforce",
            Self::Warn => "warn",
            Self::Audit => "audit",
        }
    }
}

#[derive(Clone, Copy, Debug, Deserialize, JsonSchema)]
#[serde(rename = "severity", rename_all = "lowercase")]
pub(super) enum Level {
    Deny,
    Warn,
    Off,
}

/// How firmly a pool's pods are kept on its nodes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename = "placement", rename_all = "lowercase")]
pub enum Placement {
    /// Pods run only on the pool.
    #[default]
    Required,
    /// The scheduler favours the pool.
    Preferred,
    /// Pods only tolerate the pool.
    None,
}

/// A group of nodes.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
#[schemars(rename = "Pool")]
pub(super) struct PoolEntry {
    /// What the label taintgate.dev/pool calls this pool.
    pub name: String,
    /// The taints on its nodes.
    #[serde(default)]
    pub taints: Vec<TaintEntry>,
    /// The labels on its nodes.
    #[serde(default)]
    pub node_selector: Labels,
    /// Further conditions on its nodes' labels.
    #[serde(default)]
    pub node_requirements: Vec<RequirementEntry>,
    #[serde(default)]
    pub placement: Placement,
    /// The weight of a preferred pool. The default is 100.
    #[schemars(range(min = 1, max = 100))]
    pub weight: Option<i64>,
    /// Who is sent here. Any entry suffices.
    #[serde(default)]
    pub workloads: Vec<MatcherEntry>,
    /// Who may be here. Absent: anyone. Empty: nobody.
    #[serde(default, deserialize_with = "present")]
    pub allow: Option<Vec<MatcherEntry>>,
}

#[derive(Debug, JsonSchema)]
#[schemars(untagged, rename = "Taint")]
pub(super) enum TaintEntry {
    /// key[=value]:Effect, as kubectl spells it. The value * means any.
    Spelled(String),
    Fields(TaintFields),
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub(super) struct TaintFields {
    pub key: String,
    #[serde(default)]
    pub value: String,
    pub effect: Effect,
    /// How long the pool's pods stay once this NoExecute taint is on their node.
    #[schemars(range(min = 0))]
    pub toleration_seconds: Option<i64>,
}

// `untagged` would lose the position and the cause of an error in the fields.
impl<'de> Deserialize<'de> for TaintEntry {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        struct EitherForm;

        impl<'de> Visitor<'de> for EitherForm {
            type Value = TaintEntry;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a taint, such as \"workload=gpu:NoSchedule\"")
            }

            fn visit_str<E>(self, text: &str) -> Result<TaintEntry, E> {
                Ok(TaintEntry::Spelled(text.to_owned()))
            }

            fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<TaintEntry, A::Error> {
                TaintFields::deserialize(MapAccessDeserializer::new(map)).map(TaintEntry::Fields)
            }
        }

        input.deserialize_any(EitherForm)
    }
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "Requirement")]
pub(super) struct RequirementEntry {
    pub key: String,
    pub operator: Operator,
    #[serde(default)]
    pub values: Vec<String>,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
#[schemars(rename = "LabelSelector")]
pub(super) struct SelectorEntry {
    #[serde(default)]
    pub match_labels: Labels,
    #[serde(default)]
    pub match_expressions: Vec<RequirementEntry>,
}

/// Selects pods. Every field that is present must hold.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
#[schemars(rename = "Matcher")]
pub(super) struct MatcherEntry {
    /// Namespace names or globs.
    #[serde(default, deserialize_with = "present")]
    pub namespaces: Option<Vec<String>>,
    #[serde(default, deserialize_with = "present")]
    pub namespace_selector: Option<SelectorEntry>,
    #[serde(default, deserialize_with = "present")]
    pub pod_selector: Option<SelectorEntry>,
    /// Service account names.
    #[serde(default, deserialize_with = "present")]
    pub service_accounts: Option<Vec<String>>,
    /// Resources, of which the pod must request one.
    #[serde(default, deserialize_with = "present")]
    pub resources: Option<Vec<String>>,
    /// What controls the pod: Deployment, StatefulSet, DaemonSet, Job, another owner's kind, or Pod for nothing.
    #[serde(default, deserialize_with = "present")]
    pub kinds: Option<Vec<String>>,
    /// Users who send the Pod or Node themselves. Not for workloads.
    #[serde(default, deserialize_with = "present")]
    pub users: Option<Vec<String>>,
    /// Groups whose members send the Pod or Node themselves. Not for workloads.
    #[serde(default, deserialize_with = "present")]
    pub groups: Option<Vec<String>>,
    /// Why the exemption exists. Only for exemptions.
    pub reason: Option<String>,
    /// The rules that the exemption silences. Only for exemptions.
    pub rules: Option<Vec<String>>,
}

/// The JSON Schema of a policy file, for editors.
pub fn schema(rule_ids: &[&str]) -> serde_json::Value {
    use serde_json::json;
    let mut schema =
        schemars::generate::SchemaSettings::draft07().into_generator().into_root_schema_for::<PolicyFile>().to_value();
    schema["properties"]["rules"]["propertyNames"] = json!({"enum": rule_ids});
    schema["properties"]["exemptions"]["items"] =
        json!({"allOf": [{"$ref": "#/definitions/Matcher"}, {"required": ["reason", "rules"]}]});
    schema["definitions"]["Matcher"]["properties"]["rules"]["items"] = json!({"enum": rule_ids});
    // People leave `gpu: true` unquoted, and the loader takes it as text.
    let scalar = json!({"type": ["string", "boolean", "number"]});
    schema["definitions"]["Pool"]["properties"]["nodeSelector"]["additionalProperties"] = scalar.clone();
    schema["definitions"]["LabelSelector"]["properties"]["matchLabels"]["additionalProperties"] = scalar.clone();
    schema["definitions"]["Requirement"]["properties"]["values"]["items"] = scalar.clone();
    schema["definitions"]["TaintFields"]["properties"]["value"] = scalar;
    schema
}
