//! Restricts the namespace labels that a family's `each.namespaceLabel` names.

use super::{Check, Definition, Rule};
use crate::engine::Finding;
use crate::engine::case::{Case, namespace_path};
use crate::engine::finding::Tie;
use crate::policy::Severity;
use crate::text::quoted;

pub(super) static DEFINITION: Definition = Definition {
    id: "invalid-family-member",
    default: Severity::Deny,
    summary: "A namespace's label has a value that makes no valid pool of its family",
    why: "The namespace's pods would miss their nodes, so they are refused. No other namespace is affected.",
    example: "a value of 60 characters, where the name is `tenant-$(each)` and may have 63",
    fix: "Give the namespace a value that makes a valid name, taint and label, and not the name of another pool.",
    details: &[],
    spares_node_agents: false,
    checks: &[Check::WholePod(check)],
};

fn check(case: &Case<'_>) -> Vec<Finding> {
    let Some(labels) = case.applicant.candidate.namespace_labels else { return Vec::new() };
    let mut findings = Vec::new();
    for (family, member) in case.policy.own_members(labels) {
        let Some(fault) = case.policy.fault_of_member(&member) else { continue };
        let (key, value) = (&family.namespace_label, quoted(family.value_of(labels).unwrap_or_default()));
        let problem = format!(
            "{} has the label {key}: {value}, which makes no pool of the family {}: {fault}. So this pod cannot be given its nodes.",
            quoted(case.applicant.candidate.namespace.name().unwrap_or_default()),
            quoted(&family.template.name)
        );
        let (path, fix) = (namespace_path(), "Have an administrator change the namespace's label.");
        findings.push(Finding::of_pools(Rule::InvalidFamilyMember, &[member], Tie::Workloads, path, problem, fix));
    }
    findings
}
