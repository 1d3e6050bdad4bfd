//! Writes a first policy, under which all that runs today would still be admitted.

mod infer_pools;

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use self::infer_pools::{InferredPool, Suspect, infer};
use crate::audit::{Denied, audit};
use crate::engine::Rule;
use crate::model::{Controller, Node};
use crate::policy::{POOL_LABEL, Placement, Policy};
use crate::scheduler::karpenter::NodePool;
use crate::snapshot::{Error, Snapshot};
use crate::text::{counted, listed, printable};
use crate::yaml::{Source, to_flow, to_scalar};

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
const VOLATILE: [&str; 9] =
    ["hash", "version", "chart", "revision", "generation", "uid", "index", "pod-name", "job-name"];

const HEADER: &str = "\
# Written by `taintgate init`. Read it, then see what it would do:
#   taintgate audit --policy THIS-FILE
apiVersion: taintgate.dev/v1
kind: Policy
# audit changes and denies nothing. Set enforce once the audit reads right.
mode: audit
";

pub struct Draft {
    /// The policy file.
    pub text: String,
    pub notes: Vec<String>,
}

pub fn init(snapshot: &Snapshot) -> Result<Draft, Error> {
    snapshot.require_nodes()?;
    let load = |text: String| {
        crate::policy_files::load(&[Source::new("the generated policy", text)])
            .map_err(|error| Error::Other(format!("the nodes' taints or labels make no valid policy: {error}")))
    };
    let bare = load(HEADER.to_owned())?;
    let sample = |maker: &NodePool| Node {
        name: maker.name.clone(),
        labels: maker.fixed_labels(),
        taints: maker.taints.clone(),
    };
    let samples: Vec<_> = snapshot.node_pools.values().map(sample).collect();
    let (pools, suspects) = infer(snapshot, &samples, &bare.taints);
    let warnings: Vec<_> = suspects.iter().map(describe_suspect).collect();
    let body = [pools_section(snapshot, &bare, &pools, &warnings), known_taints_section(snapshot)].concat();

    let strict = audit(&load(format!("{HEADER}nodeAgentNamespaces: []\n{body}"))?, snapshot)?;
    let agents = strict
        .report
        .findings
        .iter()
        .filter(|finding| finding.object.kind == "DaemonSet" && finding.rule.spares_node_agents());
    let agents: BTreeSet<_> = agents.map(|finding| finding.object.namespace.as_str()).collect();
    let denied = strict.denied.iter().filter_map(|denied| {
        let is_excused = |rule: &Rule| denied.controller == Controller::DaemonSet && rule.spares_node_agents();
        let rules: Vec<_> = denied.rules.iter().copied().filter(|rule| !is_excused(rule)).collect();
        (!rules.is_empty()).then(|| exemption(denied, &rules))
    });
    let exemptions: BTreeSet<_> = denied.collect();

    let mut text = format!(
        "{HEADER}\n# DaemonSets here may tolerate everything and run on every node. kube-system is never checked.\nnodeAgentNamespaces: {}\n{body}",
        to_flow(&json!(agents))
    );
    if !exemptions.is_empty() {
        text += "\n# What runs today and would be denied. Fix each workload, then delete its entry.\nexemptions:\n";
        text.extend(exemptions);
    }
    let mut notes = warnings;
    notes.extend(snapshot.scope_note());
    notes.extend(
        (snapshot.is_saved && snapshot.pods.is_empty() && snapshot.workloads.is_empty())
            .then(|| "the input has no pods or workloads, so nothing that runs today is exempted".to_owned()),
    );
    Ok(Draft { text, notes })
}

fn describe_suspect(Suspect { taint, meant, nodes }: &Suspect<'_>) -> String {
    printable(&format!("the taint {taint} on {} looks like a typo of {meant}, and was not adopted", listed(nodes)))
        .into_owned()
}

fn pools_section(snapshot: &Snapshot, bare: &Policy, pools: &[InferredPool<'_>], warnings: &[String]) -> String {
    let mut users = BTreeMap::<&str, BTreeSet<&str>>::new();
    for ((namespace, _), pod) in snapshot
        .pods
        .iter()
        .filter(|((namespace, _), pod)| pod.is_active() && !pod.is_daemon() && !bare.ignores(namespace))
    {
        users.entry(&pod.node).or_default().insert(namespace);
    }
    let mut lines = vec![String::new()];
    lines.extend(warnings.iter().map(|warning| format!("# Check this: {warning}.")));
    lines.push(if pools.is_empty() {
        "# No node has a lasting taint.\npools: []".to_owned()
    } else {
        format!("# A pod asks for a pool with the label {POOL_LABEL}: NAME.\npools:")
    });
    for pool in pools {
        let makers = if pool.node_pools.is_empty() {
            String::new()
        } else {
            format!("; Karpenter NodePool {}", listed(&pool.node_pools))
        };
        let nodes = if pool.nodes.is_empty() { String::new() } else { format!(": {}", listed(&pool.nodes)) };
        lines.push(printable(&format!("  # {}{nodes}{makers}", counted(pool.nodes.len(), "node"))).into_owned());
        lines.push(format!("  - name: {}", to_scalar(&pool.name)));
        lines.push(format!("    taints: {}", to_flow(&pool.taints.iter().map(ToString::to_string).collect())));
        if pool.requirements.is_empty() {
            lines.push(
                "    # No label sets these nodes apart. Add one, then name it in nodeSelector and remove placement."
                    .to_owned(),
            );
        } else if pool.requirements.iter().all(|requirement| requirement.values.len() == 1) {
            let selector: Value = pool
                .requirements
                .iter()
                .map(|requirement| (requirement.key.as_str(), requirement.values[0].as_str()))
                .collect();
            lines.push(format!("    nodeSelector: {}", to_flow(&selector)));
        } else {
            lines.push(format!("    nodeRequirements: {}", to_flow(&json!(pool.requirements))));
        }
        if pool.placement != Placement::Required {
            lines.push(format!("    placement: {}", to_flow(&json!(pool.placement))));
        }
        if pool.taints.iter().any(|taint| taint.effect.is_hard()) {
            let namespaces: BTreeSet<_> = pool.nodes.iter().filter_map(|node| users.get(node)).flatten().collect();
            lines.push("    # To reserve it for those who run here today:".to_owned());
            lines.push(format!(
                "    # allow: {}",
                to_flow(&if namespaces.is_empty() { json!([]) } else { json!([{"namespaces": namespaces}]) })
            ));
        }
    }
    lines.join("\n") + "\n"
}

fn known_taints_section(snapshot: &Snapshot) -> String {
    let keys: BTreeSet<_> =
        snapshot.node_pools.values().flat_map(|maker| &maker.startup_taints).map(|taint| &taint.key).collect();
    if keys.is_empty() {
        String::new()
    } else {
        format!("\n# Karpenter's startup taints.\nknownTaints: {}\n", to_flow(&json!(keys)))
    }
}

fn exemption(Denied { object, controller, labels, .. }: &Denied, rules: &[Rule]) -> String {
    let pick = |is_picked: &dyn Fn(&str) -> bool| -> BTreeMap<_, _> {
        labels.iter().filter(|(key, _)| is_picked(key)).collect()
    };
    let mut selector = pick(&|key| NAMING_LABELS.contains(&key));
    if selector.is_empty() {
        selector = pick(&|key| !VOLATILE.iter().any(|part| key.contains(part)));
    }
    let mut lines = vec![
        format!("  - reason: {}", to_scalar(&format!("{object} predates this policy"))),
        format!("namespaces: {}", to_flow(&json!([object.namespace]))),
    ];
    // A kind that is one letter from a built-in one would be refused as a typo.
    if crate::policy::is_valid_kind(controller.name()) {
        lines.push(format!("kinds: {}", to_flow(&json!([controller.name()]))));
    }
    lines
        .extend((!selector.is_empty()).then(|| format!("podSelector: {}", to_flow(&json!({"matchLabels": selector})))));
    lines.push(format!("rules: {}", to_flow(&json!(rules))));
    lines.join("\n    ") + "\n"
}
