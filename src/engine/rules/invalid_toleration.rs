//! Restricts `spec.tolerations[*]`. `check` adds the faults that only the text shows, as observations.

use super::{Check, Definition, Rule};
use crate::engine::Finding;
use crate::engine::case::{Case, Written, toleration_path};
use crate::engine::finding::{Cause, Fact};
use crate::model::names::{KEY_SYNTAX, VALUE_SYNTAX};
use crate::model::{Defect, Effect, TaintSpelling, Toleration};
use crate::policy::Severity;
use crate::policy::spelling::Suggestion;
use crate::text::{misspelling_of, quoted};

pub(super) static DEFINITION: Definition = Definition {
    id: "invalid-toleration",
    default: Severity::Deny,
    summary: "A toleration that the API server would refuse or drop",
    why: "The deployment fails, or the toleration silently does nothing.",
    example: "`{key: gpu, operator: exists}`, or `tolerations` under a container",
    fix: "Correct the operator, effect, key, value, type or field that the message names.",
    details: &[
        "The API server refuses these before the validating webhook is called, so only `check` meets them.",
        "`Gt` and `Lt` only warn: Kubernetes has them from 1.35, behind a feature gate.",
    ],
    spares_node_agents: false,
    checks: &[Check::Fields(check), Check::Toleration(check_comparison)],
};

const REFUSED: &str = "so the API server would refuse this pod.";

fn check(case: &Case<'_>) -> Vec<Finding> {
    case.invalid.iter().map(|(index, defect)| describe(&case.pod.spec.tolerations[*index], *index, *defect)).collect()
}

/// A toleration that the API server has accepted shows that the gate is on.
fn check_comparison(case: &Case<'_>, written: &Written<'_>) -> Option<Finding> {
    let operator = &written.toleration.operator;
    if !matches!(operator.as_str(), "Gt" | "Lt") || case.applicant.inquiry.request.origin.has_met_api_server() {
        return None;
    }
    let problem = format!(
        "{} needs Kubernetes 1.35 or later with the feature gate TaintTolerationComparisonOperators, or the API server would refuse this pod.",
        quoted(operator)
    );
    let fix = "Check that the gate is on, or use Equal or Exists.";
    Some(written.miswritten(Rule::InvalidToleration, "operator", problem, fix).only_warning_if(true))
}

fn describe(toleration: &Toleration, index: usize, defect: Defect) -> Finding {
    let finding = |field: Option<&'static str>, what: String, fix: &str| {
        let path = field.into_iter().fold(toleration_path(index), |path, field| path.key(field));
        Finding::new(
            Rule::InvalidToleration,
            Fact::Written(toleration.clone()),
            path,
            format!("{what}, {REFUSED}"),
            fix,
        )
        .caused_by(Some(Cause::Toleration(index)))
    };
    let not_one_of = |field, what: &str, written: &str, valid: &[&str]| {
        let fix = format!("Use one of {}.", valid.join(", "));
        let finding = finding(Some(field), format!("{} is not {what}", quoted(written)), &fix);
        match misspelling_of(written, valid.iter().copied()) {
            Some(name) => finding.suggesting(Suggestion { key: name.to_owned(), is_unambiguous: true }),
            None => finding,
        }
    };
    let (key, value) = (quoted(&toleration.key), quoted(&toleration.value));
    match defect {
        Defect::Operator => not_one_of("operator", "an operator", &toleration.operator, &Toleration::OPERATORS),
        Defect::Effect => not_one_of("effect", "an effect", &toleration.effect, &Effect::ALL.map(Effect::as_str)),
        Defect::MissingKey => finding(None, "has no key".to_owned(), "Name the key of the taint."),
        Defect::Key => finding(Some("key"), format!("{key} is not a valid key"), &key_fix(&toleration.key)),
        Defect::Value => finding(
            Some("value"),
            format!("{value} is not a valid value"),
            &format!("Use {VALUE_SYNTAX}, or operator: Exists for any value."),
        ),
        Defect::ValueWithExists => finding(
            Some("value"),
            format!("{value} cannot go with operator Exists"),
            "Remove the value, or use operator: Equal.",
        ),
        Defect::NotANumber => finding(
            Some("value"),
            format!("{value} is not a whole number"),
            "Gt and Lt compare decimal numbers, such as \"5\".",
        ),
        Defect::SecondsWithoutNoExecute => finding(
            Some("tolerationSeconds"),
            "is set without the effect NoExecute".to_owned(),
            "Remove it, or use effect: NoExecute.",
        ),
    }
}

fn key_fix(key: &str) -> String {
    match TaintSpelling::split(key) {
        Ok(taint) if taint.check_syntax().is_ok() => {
            let value = taint.value.map(|value| format!(", value: {}", quoted(value))).unwrap_or_default();
            let effect = taint.effect.map(|effect| format!(", effect: {effect}")).unwrap_or_default();
            format!("Write each part in its own field: {{key: {}{value}{effect}}}.", taint.key)
        }
        _ => format!("Use {KEY_SYNTAX}."),
    }
}
