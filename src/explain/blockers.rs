//! What keeps one pod off one node, how near it came, and the smallest change that would do.

use serde::Serialize;

use crate::model::{Effect, Node, Operator, PodSpec, Requirement, Taint, Toleration, UNSCHEDULABLE};
use crate::policy::catalog;
use crate::policy::spelling::Dictionary;
use crate::policy::{POOL_LABEL, Policy, Pool};
use crate::text::{listed, printable, quoted};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Obstacle {
    Taint,
    NodeSelector,
    Affinity,
    NodeName,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Blocker {
    pub kind: Obstacle,
    /// The taint or the requirement.
    pub detail: String,
    pub near_miss: Option<String>,
    pub fix: String,
    /// Whether the pod's author can make the fix.
    #[serde(skip)]
    pub is_authors: bool,
}

/// How a pod could get onto a pool.
#[derive(Clone, Copy)]
pub(crate) enum Way {
    Label,
    Toleration,
    None,
}

/// `pool` is the one whose taints the node carries.
pub(crate) fn blockers(policy: &Policy, spec: &PodSpec, node: &Node, pool: Option<(&Pool, Way)>) -> Vec<Blocker> {
    let is_pinned = !spec.node_name.is_empty();
    if is_pinned && spec.node_name != node.name {
        return vec![Blocker {
            kind: Obstacle::NodeName,
            detail: printable(&spec.node_name).into(),
            near_miss: None,
            fix: "Remove nodeName.".to_owned(),
            is_authors: true,
        }];
    }
    // `nodeName` skips the scheduler. The kubelet checks only NoExecute.
    let taints = spec.blocking(&node.taints).filter(|taint| !is_pinned || taint.effect == Effect::NoExecute);
    let mut blockers: Vec<_> = taints.map(|taint| taint_blocker(policy, spec, taint, pool)).collect();
    let selector =
        Requirement::from_labels(&spec.node_selector).filter(|requirement| !requirement.matches(&node.labels));
    blockers.extend(selector.map(|requirement| label_blocker(Obstacle::NodeSelector, &requirement, node)));
    if let Some(terms) = spec.required_terms() {
        match terms.iter().filter(|term| !term.is_empty()).min_by_key(|term| term.unmet(node).count()) {
            Some(nearest) => blockers
                .extend(nearest.unmet(node).map(|requirement| label_blocker(Obstacle::Affinity, requirement, node))),
            None => blockers.push(Blocker {
                kind: Obstacle::Affinity,
                detail: "with only empty terms".to_owned(),
                near_miss: None,
                fix: "Remove the required affinity: an empty term matches no node.".to_owned(),
                is_authors: true,
            }),
        }
    }
    blockers
}

fn is_typo(a: &str, b: &str) -> bool {
    let suggests = |known, typed| Dictionary::from_iter([known]).suggest(typed).is_some();
    a != b && (suggests(a, b) || suggests(b, a))
}

fn taint_blocker(policy: &Policy, spec: &PodSpec, taint: &Taint, pool: Option<(&Pool, Way)>) -> Blocker {
    let near = spec
        .tolerations
        .iter()
        .enumerate()
        .filter_map(|(index, toleration)| near_miss(index, toleration, taint))
        .min_by_key(|(errors, ..)| *errors);
    let pool = pool.filter(|(pool, _)| pool.taints.iter().any(|own| own.toleration.tolerates(taint)));
    let is_transient = catalog::find(&taint.key).is_some_and(catalog::WellKnown::is_transient);
    let (fix, is_authors) = match (pool, &near) {
        (Some((pool, Way::None)), _) => (
            format!(
                "The pool {} is reserved: have an administrator add this workload to its allow list.",
                quoted(&pool.name)
            ),
            false,
        ),
        _ if taint.key == UNSCHEDULABLE => ("Uncordon the node.".to_owned(), false),
        _ if is_transient => (
            "Wait for this taint to be lifted: it marks a node that is starting, failing or leaving.".to_owned(),
            false,
        ),
        _ if let Some(meant) = policy.taints.correct(&taint.key) => (
            format!("The node's taint looks like a typo of {}: have an administrator correct it.", quoted(&meant.key)),
            false,
        ),
        (_, Some((_, _, fix))) => (fix.clone(), true),
        (Some((pool, Way::Label)), None) => {
            (format!("Label the pod {POOL_LABEL}: {}, and recreate it.", pool.name), true)
        }
        _ => (
            format!("Add the toleration {}.", crate::yaml::to_flow(&serde_json::json!(Toleration::exactly(taint)))),
            true,
        ),
    };
    Blocker {
        kind: Obstacle::Taint,
        detail: printable(&taint.to_string()).into(),
        near_miss: near.filter(|_| !is_transient).map(|(_, miss, _)| miss),
        fix,
        is_authors,
    }
}

/// How many of the toleration's fields are off, which, and what they should be.
fn near_miss(index: usize, toleration: &Toleration, taint: &Taint) -> Option<(usize, String, String)> {
    if toleration.key != taint.key && !is_typo(&taint.key, &toleration.key) {
        return None;
    }
    let fields = [
        ("key", &toleration.key, taint.key.as_str(), toleration.key == taint.key),
        ("value", &toleration.value, taint.value.as_str(), toleration.covers_value(&taint.value)),
        ("effect", &toleration.effect, taint.effect.as_str(), toleration.covers_effect(taint.effect)),
    ];
    let wrong: Vec<_> = fields.into_iter().filter(|(.., is_right)| !is_right).collect();
    let has = wrong.iter().map(|(field, written, ..)| {
        format!("the {field} {}{}", quoted(written), if *field == "key" { " (spelling)" } else { "" })
    });
    let wanted = wrong.iter().map(|(field, _, right, _)| format!("its {field} to {}", quoted(right)));
    let loses_seconds = toleration.toleration_seconds.is_some() && taint.effect != Effect::NoExecute;
    let seconds = if loses_seconds { ", and remove its tolerationSeconds" } else { "" };
    Some((
        wrong.len(),
        format!("tolerations[{index}] has {}", listed(has)),
        format!("In tolerations[{index}], change {}{seconds}.", listed(wanted)),
    ))
}

fn label_blocker(kind: Obstacle, requirement: &Requirement, node: &Node) -> Blocker {
    let near = match node.labels.get(&requirement.key) {
        _ if !matches!(requirement.operator, Operator::In | Operator::Exists) => None,
        Some(actual) => {
            requirement.values.iter().find(|wanted| is_typo(actual, wanted)).map(|wanted| ("value", wanted, actual))
        }
        None => node
            .labels
            .keys()
            .find(|key| is_typo(key, &requirement.key))
            .map(|actual| ("key", &requirement.key, actual)),
    };
    let place = if kind == Obstacle::NodeSelector { "the nodeSelector" } else { "the required affinity" };
    let fix = match near {
        Some((_, wanted, actual)) => format!("In {place}, change {} to {}.", quoted(wanted), quoted(actual)),
        None => format!("Remove {requirement} from {place}."),
    };
    Blocker {
        kind,
        detail: requirement.to_string(),
        near_miss: near
            .map(|(field, _, actual)| format!("the node's label has the {field} {} (spelling)", quoted(actual))),
        fix,
        is_authors: true,
    }
}
