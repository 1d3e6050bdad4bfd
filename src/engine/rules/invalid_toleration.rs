use super::{Check, Rule};
use crate::engine::case::{Case, toleration_path};
use crate::engine::{Context, Finding, judge};
use crate::field_path::FieldPath;
use crate::manifest::Flaw;
use crate::policy::spelling::Suggestion;
use crate::policy::{Policy, Severity};
use crate::model::names::{KEY_SYNTAX, VALUE_SYNTAX};
use crate::model::{Defect, Effect, Pod, TaintSpelling, Toleration};
use crate::text::{misspelling_of, quoted};

pub static RULE: Rule = Rule {
    id: "invalid-toleration",
    default: Severity::Deny,
    summary: "A toleration that the API server would refuse or drop",
    help: "A bad operator, effect, key, value or type, or a misspelt or misplaced field. The API server refuses these before the validating webhook is called, so only `check` meets them. `Gt` and `Lt` count as valid: Kubernetes has them from 1.35, behind a feature gate.",
    checks: &[Check::Fields(check)],
};

const REFUSED: &str = "so the API server would refuse this pod.";

fn check(case: &Case<'_>) -> Vec<Finding> {
    let tolerations = case.invalid.iter().map(|(index, defect)| (*index, &case.pod.spec.tolerations[*index], *defect));
    tolerations
        .map(|(index, toleration, defect)| describe(toleration, defect, toleration_path(index)).caused_by(Some(index)))
        .collect()
}

fn describe(toleration: &Toleration, defect: Defect, path: FieldPath) -> Finding {
    let at = |field| path.clone().key(field);
    let (key, value) = (quoted(&toleration.key), quoted(&toleration.value));
    match defect {
        Defect::Operator => not_one_of(at("operator"), "an operator", &toleration.operator, &Toleration::OPERATORS),
        Defect::Effect => not_one_of(at("effect"), "an effect", &toleration.effect, &Effect::ALL.map(Effect::as_str)),
        Defect::MissingKey => Finding::new(path, format!("has no key, {REFUSED}"), "Name the key of the taint."),
        Defect::Key => {
            Finding::new(at("key"), format!("{key} is not a valid key, {REFUSED}"), key_fix(&toleration.key))
        }
        Defect::Value => Finding::new(
            at("value"),
            format!("{value} is not a valid value, {REFUSED}"),
            format!("Use {VALUE_SYNTAX}, or operator: Exists for any value."),
        ),
        Defect::ValueWithExists => Finding::new(
            at("value"),
            format!("{value} cannot go with operator Exists, {REFUSED}"),
            "Remove the value, or use operator: Equal.",
        ),
        Defect::NotANumber => Finding::new(
            at("value"),
            format!("{value} is not a whole number, {REFUSED}"),
            "Gt and Lt compare decimal numbers, such as \"5\".",
        ),
        Defect::SecondsWithoutNoExecute => Finding::new(
            at("tolerationSeconds"),
            format!("is set without the effect NoExecute, {REFUSED}"),
            "Remove it, or use effect: NoExecute.",
        ),
    }
}

fn not_one_of(path: FieldPath, what: &str, written: &str, valid: &[&str]) -> Finding {
    let problem = format!("{} is not {what}, {REFUSED}", quoted(written));
    match misspelling_of(written, valid.iter().copied()) {
        Some(name) => Finding::misspelt(path, problem, Suggestion { key: name.to_owned(), is_unambiguous: true }),
        None => Finding::new(path, problem, format!("Use one of {}.", valid.join(", "))),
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

/// Judges a fault that only a manifest's text shows, such as a misspelt field, under this rule.
pub fn judge_flaw(policy: &Policy, pod: &Pod, context: &Context<'_>, flaw: &Flaw) -> Option<Finding> {
    let severity =
        judge::severity(policy, &RULE, &context.candidate(Some(pod))).filter(|_| !policy.ignores(context.namespace))?;
    let finding = Finding::new(flaw.path.clone(), flaw.problem.clone(), flaw.fix.clone()).of_rule(&RULE, severity);
    Some(Finding {
        suggestion: flaw.suggestion.clone().map(|key| Suggestion { key, is_unambiguous: flaw.edit.is_some() }),
        ..finding
    })
}
