//! The Kubernetes objects that carry the compiled expressions.

use serde_json::{Value, json};

use super::{Guard, Program, cel};
use crate::cluster::{ADMISSION_GROUP, Configuration, REVIEW_LABEL, REVIEW_REFUSED, STAMP_ANNOTATION, Stage};

const VALIDATING: &str = "ValidatingAdmissionPolicy";
const VALIDATING_BINDING: &str = "ValidatingAdmissionPolicyBinding";
const MUTATING: &str = "MutatingAdmissionPolicy";
const MUTATING_BINDING: &str = "MutatingAdmissionPolicyBinding";

/// The versions in which an API server may have MutatingAdmissionPolicy.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum InjectionApi {
    V1Beta1,
    V1,
}

impl InjectionApi {
    /// For Kubernetes 1.`minor`. Before 1.36 it is behind a feature gate.
    pub fn of_release(minor: u32) -> Option<Self> {
        match minor {
            ..34 => None,
            34 | 35 => Some(Self::V1Beta1),
            36.. => Some(Self::V1),
        }
    }

    pub fn version(self) -> &'static str {
        match self {
            Self::V1Beta1 => "v1beta1",
            Self::V1 => "v1",
        }
    }
}

/// The kind, version and name of every object that a guard can have, in the order in which to write them.
pub fn object_names(name: &str, injection: Option<InjectionApi>) -> Vec<(&'static str, &'static str, String)> {
    let mut names = Vec::new();
    if let Some(api) = injection {
        names.extend([MUTATING, MUTATING_BINDING].map(|kind| (kind, api.version(), name.to_owned())));
    }
    names.extend([VALIDATING, VALIDATING_BINDING].map(|kind| (kind, "v1", name.to_owned())));
    names.extend([VALIDATING, VALIDATING_BINDING].map(|kind| (kind, "v1", backstop_name(name))));
    names
}

fn backstop_name(name: &str) -> String {
    format!("{name}-{REVIEW_REFUSED}")
}

impl Guard {
    /// `name` is also that of the webhook configurations. `selectors` has the pods' `namespaceSelector`, and may have
    /// an `objectSelector`.
    pub fn objects(&self, name: &str, selectors: &Value, injection: Option<InjectionApi>) -> Vec<Value> {
        let mut objects = Vec::new();
        let parameter = Some(Configuration::Mutating);
        if let (Some(api), Some(program)) = (injection, &self.injection) {
            objects.extend(mutating(name, api, program, matching(selectors, &["CREATE"]), parameter));
        }
        let mut unlabelled = matching(selectors, &["CREATE"]);
        let mut expressions = selectors["objectSelector"]["matchExpressions"].as_array().cloned().unwrap_or_default();
        expressions.push(json!({"key": REVIEW_LABEL, "operator": "DoesNotExist"}));
        unlabelled["objectSelector"]["matchExpressions"] = expressions.into();
        objects.extend(validating(name, &self.validation, unlabelled, parameter));
        objects.extend(self.backstop(name));
        objects
    }

    /// A small second policy. While the validating webhook's configuration is empty, nothing else would stop a pod that
    /// the mutator has labelled for refusal. It is written last, and also refuses the dry run by which a replica learns
    /// that the API server has loaded this guard.
    fn backstop(&self, name: &str) -> [Value; 2] {
        let mut constraints =
            matching(&json!({"objectSelector": {"matchLabels": {REVIEW_LABEL: REVIEW_REFUSED}}}), &["CREATE"]);
        let probe = json!({
            "apiGroups": [ADMISSION_GROUP],
            "apiVersions": ["v1"],
            "resources": ["mutatingwebhookconfigurations"],
            "resourceNames": [name],
            "operations": ["UPDATE"],
        });
        constraints["resourceRules"] = json!([constraints["resourceRules"][0], probe]);
        let message =
            format!("taintgate refuses this pod. Try again in a moment to learn why (guard {})", self.id.whole);
        let spec = json!({
            "failurePolicy": "Fail",
            "paramKind": parameter_kind(Configuration::Validating),
            "matchConstraints": constraints,
            "validations": [{"expression": format!("request.kind.kind == 'Pod' && !({})", is_refilling()), "message": message, "reason": "Forbidden"}],
        });
        let own_name = backstop_name(name);
        let binding = json!({"policyName": own_name, "validationActions": ["Deny"], "paramRef": parameter_named(name)});
        [object(VALIDATING, "v1", &own_name, spec), object(VALIDATING_BINDING, "v1", &own_name, binding)]
    }
}

/// Whether the webhook configuration that is the policy's parameter is at this stage.
pub(super) fn is_at(stage: Stage) -> String {
    let stamp = format!("params.metadata.?annotations[?{}].orValue('')", cel::text(STAMP_ANNOTATION));
    format!("{stamp}.startsWith({})", cel::text(stage.as_str()))
}

/// Whether its webhooks may not have been called. A policy sees a refill a moment before they are.
pub(super) fn is_refilling() -> String {
    format!("!has(params.webhooks) || {}", is_at(Stage::Refilled))
}

pub(super) fn matching(selectors: &Value, operations: &[&str]) -> Value {
    let mut constraints = selectors.clone();
    constraints["resourceRules"] =
        json!([{"apiGroups": [""], "apiVersions": ["v1"], "resources": ["pods"], "operations": operations}]);
    constraints
}

pub(super) fn validating(
    name: &str,
    program: &Program,
    constraints: Value,
    parameter: Option<Configuration>,
) -> [Value; 2] {
    let spec = json!({"failurePolicy": "Fail", "matchConstraints": constraints});
    let spec = with_program(spec, program, "validations");
    let binding = json!({"policyName": name, "validationActions": ["Deny"]});
    with_parameter(
        [object(VALIDATING, "v1", name, spec), object(VALIDATING_BINDING, "v1", name, binding)],
        name,
        parameter,
    )
}

/// It fails open: the validating policy refuses a pod that it has missed.
pub(super) fn mutating(
    name: &str,
    api: InjectionApi,
    program: &Program,
    constraints: Value,
    parameter: Option<Configuration>,
) -> [Value; 2] {
    let spec = json!({"failurePolicy": "Ignore", "reinvocationPolicy": "IfNeeded", "matchConstraints": constraints});
    let spec = with_program(spec, program, "mutations");
    let binding = object(MUTATING_BINDING, api.version(), name, json!({"policyName": name}));
    with_parameter([object(MUTATING, api.version(), name, spec), binding], name, parameter)
}

fn with_program(mut spec: Value, program: &Program, steps: &str) -> Value {
    if let Some(expression) = &program.condition {
        spec["matchConditions"] = json!([{"name": "gives-cause", "expression": expression}]);
    }
    spec["variables"] = json!(program.variables);
    spec[steps] = json!(program.steps);
    spec
}

fn with_parameter([mut policy, mut binding]: [Value; 2], name: &str, parameter: Option<Configuration>) -> [Value; 2] {
    if let Some(configuration) = parameter {
        policy["spec"]["paramKind"] = parameter_kind(configuration);
        binding["spec"]["paramRef"] = parameter_named(name);
    }
    [policy, binding]
}

fn parameter_kind(configuration: Configuration) -> Value {
    json!({"apiVersion": format!("{ADMISSION_GROUP}/v1"), "kind": configuration.kind()})
}

/// Without its parameter a policy is skipped. So the emergency switch works at once, with no garbage collector.
fn parameter_named(name: &str) -> Value {
    json!({"name": name, "parameterNotFoundAction": "Allow"})
}

fn object(kind: &str, version: &str, name: &str, spec: Value) -> Value {
    let metadata = json!({"name": name, "labels": {"app.kubernetes.io/name": "taintgate"}});
    json!({"apiVersion": format!("{ADMISSION_GROUP}/{version}"), "kind": kind, "metadata": metadata, "spec": spec})
}
