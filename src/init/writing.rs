//! The text of the draft, with the comments that say what to do next.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use super::DraftExemption;
use super::families::InferredFamily;
use super::infer_pools::{InferredPool, as_label};
use crate::audit::Denied;
use crate::model::{Requirement, Taint};
use crate::policy::each::EACH;
use crate::policy::{POOL_LABEL, Placement, is_valid_kind};
use crate::snapshot::Snapshot;
use crate::text::{counted, listed, printable};
use crate::yaml::{to_flow, to_scalar};

/// Labels that name an application and outlive its releases.
const NAMING_LABELS: [&str; 7] = [
    "app.kubernetes.io/name",
    "app.kubernetes.io/instance",
    "app.kubernetes.io/component",
    "app",
    "k8s-app",
    "name",
    "run",
];
const VOLATILE: [&str; 13] = [
    "hash",
    "version",
    "chart",
    "revision",
    "generation",
    "uid",
    "index",
    "pod-name",
    "job-name",
    "-id",
    "_id",
    "selector",
    "workflow",
];

pub(super) const HEADER: &str = "\
# Written by `taintgate init`. Read it, then see what it would do:
#   taintgate audit --policy THIS-FILE
apiVersion: taintgate.dev/v1
kind: Policy
# audit changes and denies nothing. Set enforce once the audit reads right.
mode: audit
";
/// Begins each suggested `allow` line.
pub(super) const SUGGESTED_ALLOW: &str = "    # allow: ";
const TO_RESERVE: &str = "    # To reserve it for those who use it today:";

pub(super) fn pools(pools: &[InferredPool<'_>], families: &[InferredFamily<'_>], warnings: &[String]) -> String {
    let mut lines = vec![String::new()];
    lines.extend(warnings.iter().map(|warning| format!("# Check this: {}.", printable(warning))));
    lines.push(if pools.is_empty() && families.is_empty() {
        "# No node has a lasting taint.\npools: []".to_owned()
    } else {
        format!("# A pod asks for a pool with the label {POOL_LABEL}: NAME.\npools:")
    });
    pools.iter().for_each(|pool| add_pool(pool, &mut lines));
    families.iter().for_each(|family| add_family(family, &mut lines));
    lines.join("\n") + "\n"
}

fn add_pool(pool: &InferredPool<'_>, lines: &mut Vec<String>) {
    let makers = if pool.node_pools.is_empty() {
        String::new()
    } else {
        format!("; Karpenter NodePool {}", listed(&pool.node_pools))
    };
    let nodes = if pool.nodes.is_empty() { String::new() } else { format!(": {}", listed(&pool.nodes)) };
    lines.push(printable(&format!("  # {}{nodes}{makers}", counted(pool.nodes.len(), "node"))).into_owned());
    lines.push(format!("  - name: {}", to_scalar(&pool.name)));
    add_marks(pool.taints.iter().copied(), &pool.requirements, lines);
    if pool.requirements.is_empty() && !pool.nodes.is_empty() {
        lines.push("    # No label sets these nodes apart from boot. Add one, then name it in nodeSelector and remove placement.".to_owned());
    }
    if pool.placement != Placement::Required {
        lines.push(format!("    placement: {}", to_flow(&json!(pool.placement))));
    }
    if !pool.placed.is_empty() {
        lines.push("    # The annotations of these namespaces place their pods here already.".to_owned());
        lines.push(format!("    workloads: {}", in_namespaces(&pool.placed)));
    }
    if !pool.asking.is_empty() {
        let names = printable(&listed(&pool.asking)).into_owned();
        lines.push(format!("    # The annotations of {names} ask for it, but not all their pods follow. List them in workloads to move those."));
    }
    if pool.has_hard_taints() {
        lines.extend([TO_RESERVE.to_owned(), format!("{SUGGESTED_ALLOW}{}", in_namespaces(&pool.users))]);
    }
}

fn add_family(family: &InferredFamily<'_>, lines: &mut Vec<String>) {
    let nodes = counted(family.members.values().map(|pool| pool.nodes.len()).sum(), "node");
    let summary =
        format!("  # {nodes} in {}: {}", counted(family.members.len(), "pool"), listed(family.members.keys()));
    lines.extend([printable(&summary).into_owned(), format!("  - name: {}", to_scalar(&family.name))]);
    let own_namespace = to_flow(&json!([{"namespaces": [EACH]}]));
    match family.namespace_label {
        Some(label) => {
            lines.push("    # Each pool is reserved for the namespaces that have its value under this label. Any other user is exempted below.".to_owned());
            lines.push(format!("    each: {}", to_flow(&json!({"namespaceLabel": label}))));
            add_marks(family.taints.iter(), &family.requirements, lines);
            if !family.is_settled {
                lines.push(
                    "    # Some of their pods can run elsewhere. Remove the next line to send all to their own nodes."
                        .to_owned(),
                );
                lines.push("    workloads: []".to_owned());
            }
        }
        None => {
            lines.push(format!("    each: {}", to_flow(&json!({"values": family.members.keys().collect::<Vec<_>>()}))));
            add_marks(family.taints.iter(), &family.requirements, lines);
            lines.push(format!("    {}workloads: {own_namespace}", if family.is_settled { "" } else { "# " }));
            lines.extend([TO_RESERVE.to_owned(), format!("{SUGGESTED_ALLOW}{own_namespace}")]);
        }
    }
}

fn add_marks<'t>(taints: impl Iterator<Item = &'t Taint>, requirements: &[Requirement], lines: &mut Vec<String>) {
    lines.push(format!("    taints: {}", to_flow(&taints.map(ToString::to_string).collect())));
    match requirements.iter().map(as_label).collect::<Option<Value>>() {
        _ if requirements.is_empty() => {}
        Some(selector) => lines.push(format!("    nodeSelector: {}", to_flow(&selector))),
        None => lines.push(format!("    nodeRequirements: {}", to_flow(&json!(requirements)))),
    }
}

fn in_namespaces(names: &BTreeSet<&str>) -> String {
    to_flow(&if names.is_empty() { json!([]) } else { json!([{"namespaces": names}]) })
}

pub(super) fn known_taints(snapshot: &Snapshot) -> String {
    let keys: BTreeSet<_> =
        snapshot.node_pools.values().flat_map(|own| &own.startup_taints).map(|taint| &taint.key).collect();
    if keys.is_empty() {
        String::new()
    } else {
        format!("\n# Karpenter's startup taints.\nknownTaints: {}\n", to_flow(&json!(keys)))
    }
}

/// The lines of an exemption that say whom it covers.
pub(super) fn exempted(Denied { object, controller, labels, .. }: &Denied) -> String {
    let pick = |is_picked: &dyn Fn(&str) -> bool| -> BTreeMap<_, _> {
        labels.iter().filter(|(key, _)| is_picked(key)).collect()
    };
    let mut selector = pick(&|key| NAMING_LABELS.contains(&key));
    if selector.is_empty() {
        selector = pick(&|key| !VOLATILE.iter().any(|part| key.contains(part)));
    }
    let mut lines = vec![format!("namespaces: {}", to_flow(&json!([object.namespace])))];
    // A kind that is one letter from a built-in one would be refused as a typo. A claim has no controller.
    if is_valid_kind(controller.name()) && !object.kind.starts_with("ResourceClaim") {
        lines.push(format!("kinds: {}", to_flow(&json!([controller.name()]))));
    }
    if !selector.is_empty() {
        lines.push(format!("podSelector: {}", to_flow(&json!({"matchLabels": selector}))));
    }
    lines.join("\n    ")
}

pub(super) fn exemption(exempted: &str, DraftExemption { object, rules, pools }: &DraftExemption) -> String {
    let reason = to_scalar(&format!("{object} predates this policy"));
    let rules = to_flow(&rules.iter().map(|rule| rule.id()).collect());
    let pools = if pools.is_empty() { String::new() } else { format!("    pools: {}\n", to_flow(&json!(pools))) };
    format!("  - reason: {reason}\n    {exempted}\n    rules: {rules}\n{pools}")
}
