//! A `kind: PolicyTest` as written. The doc comments here become the JSON Schema's descriptions.

use schemars::JsonSchema;
use serde::de::IgnoredAny;
use serde::{Deserialize, Deserializer};
use serde_json::{Value, json};

use crate::engine::Rule;

/// Cases that a taintgate policy must pass.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(title = "taintgate policy test")]
pub(super) struct TestFile {
    #[serde(rename = "apiVersion")]
    _api_version: ApiVersion,
    #[serde(rename = "kind")]
    _kind: Kind,
    /// The Namespaces, Nodes, NodePools, RuntimeClasses, LimitRanges and resource claims that the cases are judged among.
    #[serde(default, rename = "cluster")]
    #[schemars(with = "Vec<Object>")]
    _cluster: Vec<IgnoredAny>,
    #[schemars(length(min = 1))]
    pub cases: Vec<Case>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename = "apiVersion")]
enum ApiVersion {
    #[serde(rename = "taintgate.dev/v1")]
    V1,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename = "kind")]
enum Kind {
    PolicyTest,
}

/// A Kubernetes object.
#[derive(JsonSchema)]
#[schemars(rename_all = "camelCase")]
#[allow(dead_code, reason = "only the schema has it: objects are read from the tree, which knows their lines")]
struct Object {
    api_version: String,
    kind: String,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Case {
    pub name: String,
    /// What is judged: a pod, a workload, a Node, a NodePool or a claim.
    #[schemars(with = "Option<Object>")]
    pub object: Option<IgnoredAny>,
    /// Instead of object, a manifest, from this file's folder. All its objects count together.
    pub file: Option<String>,
    /// Who sends it, for the policy's users and groups.
    pub user: Option<Sender>,
    #[serde(default)]
    pub expect: Expectations,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Sender {
    #[serde(default)]
    pub name: String,
    #[serde(default)]
    pub groups: Vec<String>,
}

/// Each list that is given must match exactly, in any order.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Expectations {
    /// The pools that the pod is sent to.
    #[serde(default, deserialize_with = "present")]
    pub pools: Option<Vec<String>>,
    /// The ids of the rules that deny it.
    #[serde(default, deserialize_with = "present")]
    pub deny: Option<Vec<String>>,
    /// The ids of the rules that warn of it.
    #[serde(default, deserialize_with = "present")]
    pub warn: Option<Vec<String>>,
}

/// `deny:` with nothing after it expects no denial. Taken as absent, it would check nothing.
fn present<'de, D: Deserializer<'de>>(input: D) -> Result<Option<Vec<String>>, D::Error> {
    Vec::deserialize(input).map(Some)
}

/// The JSON Schema of a test file, for editors.
pub fn schema() -> Value {
    let generator = schemars::generate::SchemaSettings::draft07().into_generator();
    let mut schema = generator.into_root_schema_for::<TestFile>().to_value();
    let definitions = &mut schema["definitions"];
    definitions["Case"]["required"] = json!(["name", "expect"]);
    definitions["Case"]["oneOf"] = json!([{"required": ["object"]}, {"required": ["file"]}]);
    definitions["Expectations"]["minProperties"] = json!(1);
    for list in ["deny", "warn"] {
        definitions["Expectations"]["properties"][list]["items"] = json!({"enum": Rule::ids()});
    }
    schema
}
