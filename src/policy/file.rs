//! The policy file as written. The doc comments here become the JSON Schema's descriptions.

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;

use schemars::JsonSchema;
use serde::de::value::MapAccessDeserializer;
use serde::de::{self, Deserializer, MapAccess, Visitor};
use serde::{Deserialize, Serialize};

use crate::model::{Effect, Labels, Operator};
use crate::text::unknown_name;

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
    /// Other modes for some namespaces. The first match wins.
    #[serde(default)]
    pub modes: Vec<ModeEntry>,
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
    /// The taints on devices, in the same form.
    #[serde(default)]
    pub known_device_taints: Vec<String>,
    /// The longest that a pod may ask to stay on a dead node.
    #[schemars(range(min = 0))]
    pub max_toleration_seconds: Option<i64>,
    /// Severities that differ from the defaults, by rule id.
    #[serde(default)]
    pub rules: BTreeMap<String, Level>,
    #[serde(default)]
    pub exemptions: Vec<MatcherEntry>,
}

/// More pools, exemptions and known taints for the policy in the same folder.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
#[schemars(rename = "PolicyPart")]
pub(super) struct PartFile {
    #[serde(rename = "apiVersion")]
    _api_version: ApiVersion,
    #[serde(rename = "kind")]
    _kind: PartKind,
    #[serde(default)]
    pub pools: Vec<PoolEntry>,
    #[serde(default)]
    pub known_taints: Vec<String>,
    #[serde(default)]
    pub known_device_taints: Vec<String>,
    #[serde(default)]
    pub exemptions: Vec<MatcherEntry>,
}

impl PolicyFile {
    /// Takes out the lists that a part can have too.
    pub fn take_part(&mut self) -> PartFile {
        use std::mem::take;
        PartFile {
            _api_version: ApiVersion::V1,
            _kind: PartKind::PolicyPart,
            pools: take(&mut self.pools),
            known_taints: take(&mut self.known_taints),
            known_device_taints: take(&mut self.known_device_taints),
            exemptions: take(&mut self.exemptions),
        }
    }
}

/// The mode of the namespaces that meet every field given.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
#[schemars(rename = "NamespaceMode")]
pub(super) struct ModeEntry {
    pub mode: Mode,
    /// Namespace names or globs.
    #[serde(default, deserialize_with = "present")]
    pub namespaces: Option<Vec<String>>,
    #[serde(default, deserialize_with = "present")]
    pub namespace_selector: Option<SelectorEntry>,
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

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(rename = "kind")]
#[schemars(rename = "partKind")]
enum PartKind {
    PolicyPart,
}

/// What the webhook does with its verdicts. A stricter mode is greater.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename = "mode", rename_all = "lowercase")]
pub enum Mode {
    /// Change nothing, and report what enforce would do.
    Audit,
    /// Inject, and turn denials into warnings.
    Warn,
    /// Inject and deny.
    #[default]
    Enforce,
}

impl Mode {
    pub const ALL: [Self; 3] = [Self::Enforce, Self::Warn, Self::Audit];

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Enforce => "enforce",
            Self::Warn => "warn",
            Self::Audit => "audit",
        }
    }
}

impl FromStr for Mode {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let known = Self::ALL.into_iter().find(|mode| mode.as_str() == text);
        known.ok_or_else(|| unknown_name("mode", text, &Self::ALL.map(Self::as_str)))
    }
}

#[derive(Clone, Copy, Debug, JsonSchema)]
#[schemars(rename = "severity", rename_all = "lowercase")]
pub(super) enum Level {
    Deny,
    Warn,
    Off,
}

impl<'de> Deserialize<'de> for Level {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        match String::deserialize(input)?.as_str() {
            "deny" => Ok(Self::Deny),
            "warn" => Ok(Self::Warn),
            // Helm, like every YAML 1.1 tool that rewrites a file, turns an unquoted `off` into `false`.
            "off" | "false" => Ok(Self::Off),
            other => Err(de::Error::custom(unknown_name("severity", other, &["deny", "warn", "off"]))),
        }
    }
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
    /// Makes a family: a pool for each value, which $(each) stands for in the name, taint values, labels and matchers.
    #[serde(default, deserialize_with = "present")]
    pub each: Option<EachEntry>,
    /// Higher is tried first. Ties keep their order in the files. The default is 0.
    pub priority: Option<i64>,
    /// Its pods cannot leave for another pool by the label taintgate.dev/pool.
    #[serde(default)]
    pub confine: bool,
    /// Softens the namespace's mode for this pool. It never hardens it.
    pub mode: Option<Mode>,
    /// An autoscaler other than Karpenter makes nodes with its labels and taints.
    #[serde(default)]
    pub autoscaled: bool,
    #[serde(default)]
    pub on_outage: OnOutage,
    /// What the pool is for. `taintgate pools` shows it.
    pub description: Option<String>,
    /// Whom to ask about the pool. Denials show it.
    pub contact: Option<String>,
    /// Who is sent here. Any entry suffices.
    #[serde(default, deserialize_with = "present")]
    pub workloads: Option<Vec<MatcherEntry>>,
    /// Who may be here. Absent: anyone. Empty: nobody.
    #[serde(default, deserialize_with = "present")]
    pub allow: Option<Vec<MatcherEntry>>,
}

/// Where a family's values come from. Give one of the two.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
#[schemars(rename = "Each")]
pub(super) struct EachEntry {
    /// Every value of this namespace label, even one that no namespace has yet.
    pub namespace_label: Option<String>,
    #[serde(default, deserialize_with = "present")]
    pub values: Option<Vec<String>>,
}

/// What becomes of a pod that needs this pool's injection while no replica answers and nothing else injects.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename = "onOutage", rename_all = "lowercase")]
pub enum OnOutage {
    /// It is refused, and its controller tries again.
    #[default]
    Refuse,
    /// It is admitted as it is.
    Admit,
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
#[derive(Debug, Default, Deserialize, JsonSchema)]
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
    /// Resource names or globs, of which the pod must request one.
    #[serde(default, deserialize_with = "present")]
    pub resources: Option<Vec<String>>,
    /// Device classes, of which one of the pod's resource claims or claim templates must request one.
    #[serde(default, deserialize_with = "present")]
    pub device_classes: Option<Vec<String>>,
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
    /// Pool names or globs. The exemption then covers only findings about those. Only for exemptions.
    #[serde(default, deserialize_with = "present")]
    pub pools: Option<Vec<String>>,
    /// A date in UTC, or an RFC 3339 timestamp, at the start of which the exemption ends. Only for exemptions.
    #[serde(default, deserialize_with = "present")]
    pub expires: Option<String>,
}

/// The JSON Schema of a Policy or a PolicyPart, for editors.
pub fn schema(rule_ids: &[&str]) -> serde_json::Value {
    use serde_json::json;
    let mut schema =
        schemars::generate::SchemaSettings::draft07().into_generator().into_root_schema_for::<PolicyFile>().to_value();
    schema["properties"]["rules"]["propertyNames"] = json!({"enum": rule_ids});
    schema["properties"]["exemptions"]["items"] =
        json!({"allOf": [{"$ref": "#/definitions/Matcher"}, {"required": ["reason", "rules"]}]});
    schema["definitions"]["Matcher"]["properties"]["rules"]["items"] = json!({"enum": rule_ids});
    schema["definitions"]["severity"] = json!({"enum": ["deny", "warn", "off", false]});

    // A part has some of a policy's fields, so one schema with a condition serves both.
    let part = schemars::schema_for!(PartFile).to_value();
    let part_fields: Vec<_> = part["properties"].as_object().into_iter().flat_map(|fields| fields.keys()).collect();
    schema["definitions"]["kind"] = json!({"enum": ["Policy", "PolicyPart"]});
    schema["if"] = json!({"properties": {"kind": {"const": "PolicyPart"}}});
    schema["then"] = json!({"propertyNames": {"enum": part_fields}});

    // People leave `gpu: true` unquoted, and the loader takes it as text.
    let scalar = json!({"type": ["string", "boolean", "number"]});
    let definitions = &mut schema["definitions"];
    definitions["Pool"]["properties"]["nodeSelector"]["additionalProperties"] = scalar.clone();
    definitions["LabelSelector"]["properties"]["matchLabels"]["additionalProperties"] = scalar.clone();
    definitions["Requirement"]["properties"]["values"]["items"] = scalar.clone();
    definitions["Each"]["properties"]["values"]["items"] = scalar.clone();
    definitions["TaintFields"]["properties"]["value"] = scalar;
    schema
}
