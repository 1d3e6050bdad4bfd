//! Restricts the label `taintgate.dev/pool`, `spec.tolerations`, `spec.nodeName`, and the node of a DaemonSet's pod.
//!
//! `access` works out which closed pools some tolerations reach. This file says it, and adds the other ways in.

mod daemon_template;

use std::collections::BTreeMap;
use std::slice;
use std::sync::Arc;

use super::{Check, Definition, Rule, the_pools};
use crate::engine::access::{self, Reached, ReachedBy};
use crate::engine::applicant::{Applicant, Form};
use crate::engine::case::{Case, Stage, debugging_fix, pool_label_path, toleration_path};
use crate::engine::finding::{Cause, Fact, Tie};
use crate::engine::patch::node_affinity_path;
use crate::engine::verdict::Exemptions;
use crate::engine::{Finding, Lookup, Reason, daemon_node, is_parked};
use crate::field_path::FieldPath;
use crate::model::{Node, Toleration};
use crate::policy::spelling::Dictionary;
use crate::policy::{ANY_VALUE, Answer, Gap, Mode, Pool, Severity};
use crate::text::quoted;

pub(super) static DEFINITION: Definition = Definition {
    id: "pool-access",
    default: Severity::Deny,
    summary: "A pod reaches for a reserved pool that it is not allowed, or leaves a pool that confines it",
    why: "The pod would run on nodes that are kept for others.",
    example: "a pod in `shop` with `{key: tenant, value: payments}`",
    fix: "Remove what reaches for the pool, or add the workload to the pool's `allow`.",
    details: &[
        "A pod reaches a pool by naming it in its label, by tolerating all its hard taints or all that one of its nodes really has, or by `nodeName`, which skips the scheduler. A node that cannot be found counts as reserved.",
        "Removing a pod's last scheduling gate is judged like creating it.",
        "DaemonSets in `nodeAgentNamespaces` pass. Any other is denied if its template would put a pod on a known node or NodePool of the pool, and the message has the affinity that keeps it off. If it was there first, its pods for those nodes are parked.",
        "`audit` also warns of pods that already run on such a pool.",
    ],
    spares_node_agents: false,
    checks: &[Check::Fields(check), Check::Running(check_running)],
};

/// `completion` rewords this where Kubernetes added the toleration.
pub(in crate::engine) const REMOVE_WITH_REQUEST: &str = "Remove it and the request";

fn applies_to(applicant: &Applicant<'_>) -> bool {
    applicant.policy.has_reserved_pools && !applicant.is_exempt_from_pools()
}

fn check(case: &Case<'_>) -> Vec<Finding> {
    let mut findings: Vec<_> = confined(case).into_iter().collect();
    if applies_to(case.applicant) {
        findings.extend(by_route(case));
    }
    // Naming a pool, tolerating it and pinning to it are one mistake.
    let mut cause_by_pool = BTreeMap::new();
    for finding in &mut findings {
        if !matches!(finding.cause, Some(Cause::Toleration(_))) {
            finding.cause =
                finding.pools.iter().find_map(|pool| cause_by_pool.get(&pool.id).copied()).or(finding.cause);
        }
        if let Some(cause) = finding.cause {
            cause_by_pool.extend(finding.pools.iter().map(|pool| (pool.id.clone(), cause)));
        }
    }
    findings
}

fn by_route(case: &Case<'_>) -> Vec<Finding> {
    let applicant = case.applicant;
    let (mut findings, only_warns) = match (applicant.form, applicant.is_daemon()) {
        (Form::Pod, true) if pinned_node(case).is_some() => {
            (by_node(case), case.stage == Stage::Arriving && is_parked(case.pod))
        }
        (Form::Template, true) => return daemon_template::check(case),
        (Form::Pod, true) => (by_toleration(case), false),
        (Form::Pod | Form::Template, false) => ([by_toleration(case), by_label(case), by_node(case)].concat(), false),
        (Form::Patch, is_daemon) => ([by_toleration(case), by_label(case), by_node(case)].concat(), is_daemon),
        // The pods behind a bare list may be anyone's, in any namespace.
        _ => (by_toleration(case), true),
    };
    if only_warns || applicant.is_trusted_node_agent() != Answer::No {
        findings.iter_mut().for_each(|finding| finding.severity = Severity::Warn);
    }
    findings
}

/// Where a pod can go once its last scheduling gate is gone. Its label opens nothing.
pub(in crate::engine) fn on_release(case: &Case<'_>) -> Vec<Finding> {
    if !applies_to(case.applicant) {
        return Vec::new();
    }
    let mut findings = by_route(case);
    findings.retain(|finding| finding.path != pool_label_path());
    findings
}

/// For parking: what keeps a DaemonSet's pod off a node that exists.
pub(in crate::engine) fn on_existing_node(applicant: &Applicant<'_>, name: &str) -> Vec<Finding> {
    if !applies_to(applicant) {
        return Vec::new();
    }
    applicant.inquiry.node(name).found().map(|node| on_node(applicant, &node, node_affinity_path())).unwrap_or_default()
}

/// Whether this rule will speak of a label that names the pool in vain.
pub(super) fn reports_label(case: &Case<'_>, pool: &Pool) -> bool {
    let (applicant, rule) = (case.applicant, Rule::PoolAccess);
    let is_on = applicant.policy.severity(rule.id(), rule.default_severity()).is_some();
    is_on && !applicant.is_daemon() && Exemptions::of(applicant, rule).cover_pool(pool) != Answer::Yes
}

/// The one node that the pod must run on: its `nodeName`, or the DaemonSet controller's choice.
fn pinned_node<'p>(case: &Case<'p>) -> Option<&'p str> {
    if !case.pod.spec.node_name.is_empty() {
        return Some(&case.pod.spec.node_name);
    }
    let is_daemon_pod = case.applicant.is_daemon() && case.applicant.form == Form::Pod;
    if is_daemon_pod { daemon_node(case.pod) } else { None }
}

fn by_toleration(case: &Case<'_>) -> Vec<Finding> {
    let tolerations = &case.pod.spec.tolerations;
    let mut by_cause = BTreeMap::<(usize, ReachedBy), Vec<(Arc<Pool>, Answer)>>::new();
    for Reached { pool, by, is_allowed, route } in access::closed_pools_reached(case.applicant, &case.traveller()) {
        let blame = |index: &&usize| (!case.is_injected(&tolerations[**index]), tolerations[**index].is_wildcard());
        let Some(cause) = by.iter().max_by_key(blame) else { continue };
        // What may not be allowed would not be injected either, and nobody wrote an injected toleration.
        let is_sure = is_allowed == Answer::No && route != ReachedBy::UnknownNodes;
        if is_sure || !case.is_injected(&tolerations[*cause]) {
            by_cause.entry((*cause, route)).or_default().push((pool, is_allowed));
        }
    }
    let mut findings = Vec::new();
    for ((cause, route), pools) in by_cause {
        let toleration = &tolerations[cause];
        let (mut action, remedy) = if toleration.is_wildcard() {
            ("has no key, so it also tolerates".to_owned(), "Name the keys that it needs".to_owned())
        } else if case.pod.spec.resources().any(|named| named.name == toleration.key) {
            ("tolerates".to_owned(), format!("{REMOVE_WITH_REQUEST} for {}", quoted(&toleration.key)))
        } else {
            ("tolerates".to_owned(), "Remove it".to_owned())
        };
        match &route {
            ReachedBy::AllTaints => {}
            ReachedBy::Node(name) => action += &format!(" all that keeps pods off the node {} of", quoted(name)),
            ReachedBy::UnknownNodes => action += " enough for any node that lacks the other taints of",
        }
        let refusal = Refusal { path: toleration_path(cause), tie: Tie::Toleration, action, remedy };
        // A DaemonSet would not be refused for a wildcard, only kept off those nodes.
        let may_be_daemon = toleration.is_wildcard() && case.applicant.candidate.is_controller_guessed;
        for finding in refusal.of(case.applicant, pools) {
            // Each value of an any-value taint opens other nodes, so adding one is new access.
            let taints = finding.pools.iter().flat_map(|pool| pool.hard_taints());
            let any_value = taints.filter(|taint| taint.taint.value == ANY_VALUE);
            let values = any_value.flat_map(|taint| tolerations.iter().filter(|own| taint.is_reached_by(own)));
            let mut facts: Vec<_> = values.map(|own| Fact::Tolerates(own.normalised())).collect();
            // So is the toleration that completes a set.
            if route == ReachedBy::AllTaints {
                facts.push(Fact::Text("every taint".to_owned()));
            }
            let mut finding = finding.and_facts(facts).caused_by(Some(Cause::Toleration(cause)));
            if let Some(own) = own_value_near(case, toleration) {
                finding.fix = format!("Did you mean {}, the value of its own pool?", quoted(&own));
            }
            findings.push(finding.only_warning_if(may_be_daemon || route == ReachedBy::UnknownNodes));
        }
    }
    findings
}

/// Every value of a family is reserved, so a misspelling of the pod's own reaches another member.
fn own_value_near(case: &Case<'_>, toleration: &Toleration) -> Option<String> {
    let members = case.policy.own_members(case.applicant.candidate.namespace_labels?);
    let taints: Vec<_> = members.flat_map(|(_, member)| member.taints.clone()).collect();
    let values = taints.iter().filter(|own| own.taint.key == toleration.key).map(|own| own.taint.value.as_str());
    let meant = values.filter(|value| *value != toleration.value).collect::<Dictionary>().suggest(&toleration.value)?;
    Some(meant.key)
}

fn by_label(case: &Case<'_>) -> Vec<Finding> {
    let Some((pool, _)) = case.selection.named(case.pod) else { return Vec::new() };
    let refusal = Refusal::new(pool_label_path(), Tie::Label, "asks for", "Remove the label");
    let findings = refusal.of(case.applicant, closed_among(case.applicant, [pool.clone()]));
    findings.into_iter().map(|finding| finding.caused_by(Some(Cause::PoolLabel))).collect()
}

fn confined(case: &Case<'_>) -> Option<Finding> {
    let (named, Reason::Confined) = case.selection.named(case.pod)? else { return None };
    let home = case.selection.confining_pool(named)?;
    if case.applicant.is_daemon() {
        return None;
    }
    let (asked, own) = (the_pools(slice::from_ref(named)), the_pools(slice::from_ref(home)));
    let problem = format!("asks for {asked}, but this pod is confined to {own}.");
    let fix = "Remove the label, or have an administrator send this workload there by the pool's workloads.";
    let finding =
        Finding::of_pools(Rule::PoolAccess, slice::from_ref(named), Tie::Label, pool_label_path(), problem, fix);
    // It is the confining pool's mode that says whether this is refused.
    let is_uncertain = case.selection.doubt.is_some() || case.applicant.mode_of(home) < case.applicant.mode;
    Some(Finding { hinges_on_namespace: true, ..finding }.only_warning_if(is_uncertain))
}

fn by_node(case: &Case<'_>) -> Vec<Finding> {
    let (applicant, policy) = (case.applicant, case.policy);
    let Some(name) = pinned_node(case) else { return Vec::new() };
    let skips_scheduler = !case.pod.spec.node_name.is_empty();
    let path = if skips_scheduler { FieldPath::of(&["spec", "nodeName"]) } else { node_affinity_path() };
    let (status, remedy, is_unknown) = match applicant.inquiry.node(name) {
        // The scheduler keeps it off, so its controller would not even make it.
        Lookup::Found(node) if !skips_scheduler && is_repelled(case, &node) => return Vec::new(),
        Lookup::Found(node) => return on_node(applicant, &node, path),
        Lookup::Absent => ("cannot be found", "Name an existing node", false),
        Lookup::Unknown => ("could not be looked up", "Add that Node to the input to have this judged", true),
    };
    // The scheduler still keeps a DaemonSet's pod off any pool that it does not tolerate.
    let reachable: Vec<_> = if skips_scheduler {
        policy.pools_and_templates().cloned().collect()
    } else {
        let partly = policy.pools_partly_opened_by(&case.pod.spec.tolerations);
        case.opened_pools().iter().chain(&partly).map(|opened| opened.pool.clone()).collect()
    };
    let action = format!("pins this pod to the node {}, which {status} and so may belong to", quoted(name));
    let findings = Refusal::new(path, Tie::Node, &action, remedy).of(applicant, closed_among(applicant, reachable));
    findings.into_iter().map(|finding| finding.only_warning_if(is_unknown)).collect()
}

/// Whether the pod tolerates none of the taints that make the node a closed pool's.
fn is_repelled(case: &Case<'_>, node: &Node) -> bool {
    let closed = closed_among(case.applicant, case.policy.pools_of(node));
    closed.iter().all(|(pool, _)| pool.taints_blocking(&case.pod.spec).count() == pool.hard_taints().count())
}

fn on_node(applicant: &Applicant<'_>, node: &Node, path: FieldPath) -> Vec<Finding> {
    let action = format!("pins this pod to the node {} of", quoted(&node.name));
    let remedy = if applicant.is_daemon() { "Keep this DaemonSet off those nodes" } else { "Choose another node" };
    Refusal::new(path, Tie::Node, &action, remedy)
        .of(applicant, closed_among(applicant, applicant.policy.pools_of(node)))
}

fn check_running(case: &Case<'_>) -> Vec<Finding> {
    let (applicant, name) = (case.applicant, &case.pod.spec.node_name);
    if !applies_to(applicant) || name.is_empty() {
        return Vec::new();
    }
    let Some(node) = applicant.inquiry.node(name).found() else { return Vec::new() };
    let refusal = Refusal::new(FieldPath::default(), Tie::Node, "Its pods run on", "Move them");
    refusal.of(applicant, closed_among(applicant, case.policy.pools_of(&node)))
}

/// Those of the pools that the pod is not known to be allowed.
fn closed_among(applicant: &Applicant<'_>, pools: impl IntoIterator<Item = Arc<Pool>>) -> Vec<(Arc<Pool>, Answer)> {
    let with_answers = pools.into_iter().map(|pool| (applicant.may_use(&pool), pool));
    with_answers.filter(|(answer, _)| *answer != Answer::Yes).map(|(answer, pool)| (pool, answer)).collect()
}

/// One way into closed pools, in words.
struct Refusal {
    path: FieldPath,
    tie: Tie,
    /// Reads on into the names of the pools.
    action: String,
    /// What the author can do.
    remedy: String,
}

impl Refusal {
    fn new(path: FieldPath, tie: Tie, action: &str, remedy: &str) -> Self {
        Self { path, tie, action: action.to_owned(), remedy: remedy.to_owned() }
    }

    /// A finding for each set of pools that will fare alike, so that one pool's exemption or mode hides no other.
    fn of(&self, applicant: &Applicant<'_>, closed: Vec<(Arc<Pool>, Answer)>) -> Vec<Finding> {
        if closed.is_empty() {
            return Vec::new();
        }
        let exemptions = Exemptions::of(applicant, Rule::PoolAccess);
        let mut alike = BTreeMap::<(Option<Gap>, Answer, Mode), Vec<Arc<Pool>>>::new();
        for (pool, is_allowed) in closed {
            alike
                .entry((is_allowed.gap(), exemptions.cover_pool(&pool), applicant.mode_of(&pool)))
                .or_default()
                .push(pool);
        }
        alike.into_iter().map(|((gap, ..), pools)| self.finding(applicant, &pools, gap)).collect()
    }

    fn finding(&self, applicant: &Applicant<'_>, pools: &[Arc<Pool>], gap: Option<Gap>) -> Finding {
        let are = if pools.len() == 1 && !pools[0].is_template() { "is" } else { "are" };
        let mut problem = format!("{} {}, which {are} reserved", self.action, the_pools(pools));
        problem += &match (gap, applicant.candidate.namespace.name()) {
            (Some(gap), _) => format!(
                ". Whether this workload is allowed could not be judged, since {}.",
                applicant.inquiry.describe(gap)
            ),
            (None, Some(name)) => format!(" and not open to this workload in the namespace {}.", quoted(name)),
            (None, None) => " and not open to this workload.".to_owned(),
        };
        let grant = if applicant.is_daemon() {
            problem += " Its pods for those nodes stay Pending, which by default stalls its rolling updates.";
            "the namespace to nodeAgentNamespaces"
        } else {
            "this workload to the pool's allow list"
        };
        let fix = match gap {
            Some(Gap::NamespaceLabels) => "Add the Namespace object to the input to have this judged.".to_owned(),
            Some(_) => "Check that the pool's allow list includes these pods.".to_owned(),
            None => debugging_fix(applicant)
                .unwrap_or_else(|| format!("{}, or have an administrator add {grant}.", self.remedy)),
        };
        let finding = Finding::of_pools(Rule::PoolAccess, pools, self.tie, self.path.clone(), problem, fix);
        Finding { hinges_on_namespace: true, ..finding }.only_warning_if(gap.is_some())
    }
}
