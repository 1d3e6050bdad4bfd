//! Restricts `spec.resourceClaims`.

use super::{Check, Definition, Rule};
use crate::engine::applicant::Form;
use crate::engine::case::{Case, Stage};
use crate::engine::finding::Fact;
use crate::engine::{Finding, Origin};
use crate::field_path::FieldPath;
use crate::policy::Severity;
use crate::text::listed;

pub(super) static DEFINITION: Definition = Definition {
    id: "missing-claim",
    default: Severity::Deny,
    summary: "A pod's claim or claim template does not exist yet, and its pools depend on it",
    why: "With `deviceClasses`, a pod's pools follow from its claims, and nothing can be injected once it is stored.",
    example: "a pod that is applied before its ResourceClaimTemplate",
    fix: "Create the claim first. A controller tries again by itself.",
    details: &["A workload only gets a warning."],
    spares_node_agents: false,
    checks: &[Check::WholePod(check)],
};

fn check(case: &Case<'_>) -> Vec<Finding> {
    let inquiry = case.applicant.inquiry;
    if !case.selection.awaits_claim || case.stage == Stage::Updated {
        return Vec::new();
    }
    let absent = inquiry.absent_claims();
    if absent.is_empty() {
        return Vec::new();
    }
    let names = listed(&absent);
    let problem = format!("names the {names}, which does not exist, so the pools that this pod needs cannot be told.");
    let fix = "Create it before the pod. A controller tries again by itself.";
    let finding =
        Finding::new(Rule::MissingClaim, Fact::Text(names), FieldPath::of(&["spec", "resourceClaims"]), problem, fix);
    // A workload and its claim template are often applied together, in either order.
    let is_being_created = case.applicant.form == Form::Pod && matches!(inquiry.request.origin, Origin::Verified(_));
    vec![finding.only_warning_if(!is_being_created)]
}
