//! Restricts `spec.nodeSelector` and `spec.affinity.nodeAffinity`. `check` adds the faults that only the text shows, as
//! observations.

use super::{Check, Definition, Rule};
use crate::engine::Finding;
use crate::engine::applicant::Form;
use crate::engine::case::Case;
use crate::engine::finding::Fact;
use crate::field_path::FieldPath;
use crate::model::names::{KEY_SYNTAX, VALUE_SYNTAX, is_dns_subdomain, is_label_key, is_label_value};
use crate::model::{NodeAffinity, Operator, Pod, Requirement, Term};
use crate::policy::Severity;
use crate::text::quoted;

pub(super) static DEFINITION: Definition = Definition {
    id: "invalid-placement",
    default: Severity::Deny,
    summary: "A nodeSelector or node affinity that the API server would refuse or ignore",
    why: "The deployment fails, or the field is dropped and the pod can run anywhere.",
    example: "`nodeAffinity` directly under `spec`, or `nodeSelector: {gpu: true}` without quotes",
    fix: "Correct the key, value, operator, weight, type or field that the message names.",
    details: &[
        "It also fires on an affinity with no terms, and on the annotations `scheduler.alpha.kubernetes.io/tolerations` and `/affinity`, which the scheduler no longer reads.",
        "Only `check` reports this.",
    ],
    spares_node_agents: false,
    checks: &[Check::Fields(check)],
};

/// What is wrong, from the value that is being looked at, and the fix.
type Fault = (FieldPath, String, String);

fn check(case: &Case<'_>) -> Vec<Finding> {
    let request = case.applicant.inquiry.request;
    if request.origin.has_met_api_server() {
        return Vec::new();
    }
    // What was injected is valid, and would shift the positions of what was written.
    let Some(pod) = case.applicant.candidate.pod else { return Vec::new() };
    let finding = |(path, what, fix): Fault| {
        let problem = format!("{what}, so the API server would refuse this pod.");
        Finding::new(Rule::InvalidPlacement, Fact::Text(what), path, problem, fix)
    };
    faults(pod, case.applicant.form != Form::Patch).into_iter().map(finding).collect()
}

/// A patch that has no terms leaves its target's as they are.
fn faults(pod: &Pod, is_whole: bool) -> Vec<Fault> {
    let mut faults = Vec::new();
    for (key, value) in &pod.spec.node_selector {
        if let Some((what, fix)) = bad_key(key).or_else(|| bad_value(value)) {
            faults.push((FieldPath::of(&["spec", "nodeSelector"]).key(key.clone()), what, fix));
        }
    }
    let affinity = |field| FieldPath::of(&["spec", "affinity", "nodeAffinity", field]);
    let terms = || affinity(NodeAffinity::REQUIRED).key("nodeSelectorTerms");
    if is_whole && pod.spec.required_terms().is_some_and(<[_]>::is_empty) {
        faults.push((terms(), "has no term".to_owned(), format!("Add one, or remove {}.", NodeAffinity::REQUIRED)));
    }
    for (index, term) in pod.spec.required_terms().unwrap_or_default().iter().enumerate() {
        faults.extend(term_faults(term, true).map(|fault| under(terms().index(index), fault)));
    }
    for (index, preference) in pod.spec.preferences().iter().enumerate() {
        let path = || affinity(NodeAffinity::PREFERRED).index(index);
        if !(1..=100).contains(&preference.weight) {
            faults.push((path().key("weight"), "is missing or out of range".to_owned(), "Use 1 to 100.".to_owned()));
        }
        faults.extend(term_faults(&preference.preference, false).map(|fault| under(path().key("preference"), fault)));
    }
    faults
}

fn under(parent: FieldPath, (path, what, fix): Fault) -> Fault {
    (parent.join(&path), what, fix)
}

fn term_faults(term: &Term, is_required: bool) -> impl Iterator<Item = Fault> {
    let expressions = term.match_expressions.iter().map(move |own| expression_fault(own, is_required)).enumerate();
    let fields = term.match_fields.iter().map(field_fault).enumerate();
    let at = |list| {
        move |(index, fault): (usize, Option<Fault>)| {
            fault.map(|fault| under(FieldPath::of(&[list]).index(index), fault))
        }
    };
    expressions.filter_map(at("matchExpressions")).chain(fields.filter_map(at("matchFields")))
}

fn expression_fault(expression: &Requirement, is_required: bool) -> Option<Fault> {
    if let Some((what, fix)) = bad_key(&expression.key) {
        return Some((FieldPath::of(&["key"]), what, fix));
    }
    if !expression.has_valid_arity() {
        let (what, fix) = match expression.operator {
            Operator::In | Operator::NotIn => ("is missing or empty", "List the values, or use operator: Exists."),
            Operator::Exists | Operator::DoesNotExist => {
                ("cannot go with this operator", "Remove them, or use In or NotIn.")
            }
            Operator::Gt | Operator::Lt => ("is not exactly one value", "Give one whole number, in quotes."),
        };
        return Some((FieldPath::of(&["values"]), what.to_owned(), fix.to_owned()));
    }
    // The API server lets any text pass in a preference.
    if !is_required {
        return None;
    }
    let (index, (what, fix)) =
        expression.values.iter().enumerate().find_map(|(index, value)| Some((index, bad_value(value)?)))?;
    Some((FieldPath::of(&["values"]).index(index), what, fix))
}

fn field_fault(field: &Requirement) -> Option<Fault> {
    let (at, what, fix) = match (field.key.as_str(), field.operator, &field.values[..]) {
        ("metadata.name", Operator::In | Operator::NotIn, [name]) if is_dns_subdomain(name) => return None,
        ("metadata.name", Operator::In | Operator::NotIn, _) => {
            ("values", "is not the name of one node", "Write a term for each node.")
        }
        ("metadata.name", ..) => ("operator", "does not apply to a field", "Use In or NotIn."),
        _ => ("key", "is not metadata.name", "Put conditions on labels under matchExpressions."),
    };
    Some((FieldPath::of(&[at]), what.to_owned(), fix.to_owned()))
}

fn bad_key(key: &str) -> Option<(String, String)> {
    (!is_label_key(key)).then(|| (format!("{} is not a valid label key", quoted(key)), format!("Use {KEY_SYNTAX}.")))
}

fn bad_value(value: &str) -> Option<(String, String)> {
    (!is_label_value(value))
        .then(|| (format!("{} is not a valid label value", quoted(value)), format!("Use {VALUE_SYNTAX}.")))
}
