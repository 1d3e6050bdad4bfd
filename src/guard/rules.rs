//! What each rule becomes in CEL. The match in [`checks_of`] is exhaustive, so a new rule must say what it becomes.
//!
//! A check may refuse a pod that the engine would admit, and never the reverse.

use super::cel::{self, Variables};
use super::pools::{Pools, every_pool};
use super::selection::is_exempt;
use super::{Target, access, injection, pod, tolerations};
use crate::engine::Rule;
use crate::policy::each;
use crate::policy::{Mode, POOL_LABEL, Policy, Severity};

/// Of a pool's record: whether findings about it are denials.
pub(super) const IS_ENFORCED: &str = "!('warning' in pool.is) && !('audited' in pool.is)";

/// A condition on which a pod is refused.
pub(super) struct Check {
    pub rule: Rule,
    pub kind: Kind,
    pub refuses_if: String,
    /// Completes "this pod ...".
    pub reason: &'static str,
}

/// The API server reports only the first check that fails, so they are sorted by this.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Kind {
    /// The guard cannot tell which pools the pod belongs to.
    UnknownPools,
    Violation,
    /// The guard cannot tell, and admitting the pod could open a pool or strand the pod.
    Doubt,
    /// The guard cannot tell, and the pod can do no harm. With no server to ask later, it is admitted.
    HarmlessDoubt,
    NeedsInjection,
}

impl Check {
    pub fn new(rule: Rule, kind: Kind, refuses_if: impl Into<String>, reason: &'static str) -> Self {
        Self { rule, kind, refuses_if: refuses_if.into(), reason }
    }
}

pub(super) struct Compiler<'a> {
    pub policy: &'a Policy,
    pub pools: &'a Pools<'a>,
    pub target: Target,
    pub variables: &'a mut Variables,
}

pub(super) fn is_denied(policy: &Policy, rule: Rule) -> bool {
    policy.severity(rule.id(), rule.default_severity()) == Some(Severity::Deny)
}

/// Every check that the policy calls for, with its exemptions applied.
pub(super) fn checks(compiler: &mut Compiler<'_>) -> Vec<Check> {
    tolerations::define(compiler);
    let mut all = access::unknown_pools(compiler);
    for &rule in Rule::ALL {
        // A pod that needs injection would be changed, whatever the policy says of the rule.
        if rule == Rule::MissingPlacement {
            all.extend(checks_of(rule, compiler));
        } else if is_denied(compiler.policy, rule) {
            for mut check in checks_of(rule, compiler) {
                let spared = if rule.spares_node_agents() { "variables.isNodeAgent" } else { "false" };
                let excuse = cel::any([spared.to_owned(), is_exempt(compiler.policy, rule.id(), None)]);
                if excuse != "false" {
                    check.refuses_if = format!("({})\n&& !{excuse}", check.refuses_if);
                }
                all.push(check);
            }
        }
    }
    all.sort_by_key(|check| check.kind);
    all
}

fn checks_of(rule: Rule, compiler: &mut Compiler<'_>) -> Vec<Check> {
    let on_written = |condition: String, kind, reason| {
        vec![Check::new(rule, kind, format!("variables.written.exists(t, {condition})"), reason)]
    };
    match rule {
        Rule::WildcardToleration => on_written(
            "t.key == ''".into(),
            Kind::Violation,
            "has a toleration with no key, which tolerates every taint",
        ),
        Rule::BroadToleration => on_written(
            tolerations::is_broad(compiler),
            Kind::Violation,
            "tolerates every value of a key that several pools use",
        ),
        Rule::TaintKeyTypo => on_written(
            tolerations::is_unknown(compiler),
            Kind::HarmlessDoubt,
            "tolerates an unknown key, which may be misspelt",
        ),
        Rule::UnknownTaintKey if compiler.policy.taints.is_empty() => Vec::new(),
        Rule::UnknownTaintKey => on_written(
            tolerations::is_unknown(compiler),
            Kind::Violation,
            "tolerates a key that the policy does not know",
        ),
        Rule::TaintValueMismatch => on_written(
            tolerations::misses_value(compiler),
            Kind::Violation,
            "tolerates a value that no declared taint has",
        ),
        Rule::TaintEffectMismatch => on_written(
            tolerations::misses_effect(compiler),
            Kind::Violation,
            "tolerates a declared taint with another effect",
        ),
        Rule::ControlPlaneToleration => {
            on_written(tolerations::is_control_plane(compiler), Kind::Violation, "tolerates the control plane")
        }
        Rule::LifecycleToleration => on_written(
            tolerations::is_lifecycle(compiler),
            Kind::Violation,
            "tolerates a node that is being removed, or a dead one for too long",
        ),
        Rule::DeprecatedTaintKey => on_written(
            tolerations::is_deprecated(compiler),
            Kind::Violation,
            "tolerates an obsolete key and not its successor",
        ),
        Rule::PoolAccess => access::checks(compiler),
        Rule::UnknownPool => {
            let condition =
                format!("{} in variables.labels && variables.namedPools.size() == 0", cel::text(POOL_LABEL));
            vec![compiler.on_new_pod(
                rule,
                Kind::Violation,
                &condition,
                "has a taintgate.dev/pool label that names no pool",
            )]
        }
        Rule::InvalidFamilyMember => invalid_family_member(compiler),
        Rule::PlacementConflict => placement_conflict(compiler),
        Rule::MissingPlacement => missing_placement(compiler),
        Rule::PoolSkipped => vec![pool_skipped(compiler)],
        Rule::LabelIgnored => vec![label_ignored(compiler)],
        Rule::MissingAffinity => vec![missing_affinity(compiler)],
        Rule::MissingToleration => vec![missing_toleration(compiler)],
        // `access::unknown_pools` refuses every pod whose claims could matter.
        Rule::MissingClaim => Vec::new(),
        // The API server refuses these before any validating policy runs.
        Rule::InvalidToleration | Rule::InvalidPlacement => Vec::new(),
        // These are about claims, NodePools and templates, whose webhooks fail open.
        Rule::WildcardDeviceToleration | Rule::NodepoolMismatch | Rule::DaemonsetMissesPool => Vec::new(),
        // Only `audit` reports these.
        Rule::NoEligibleNode
        | Rule::PoolCapacity
        | Rule::EmptyPool
        | Rule::NodeMissingTaint
        | Rule::NodeMissingLabel => Vec::new(),
    }
}

impl Compiler<'_> {
    pub fn on_new_pod(&self, rule: Rule, kind: Kind, condition: &str, reason: &'static str) -> Check {
        let is_new = if self.target == Target::Alone { "variables.isNew && " } else { "" };
        Check::new(rule, kind, format!("{is_new}({condition})"), reason)
    }

    /// Of a pool's record: whether the rule's findings about it are denials.
    pub fn counts(&self, rule: Rule) -> String {
        match is_exempt(self.policy, rule.id(), Some("pool")).as_str() {
            "false" => IS_ENFORCED.to_owned(),
            exempt => format!("{IS_ENFORCED} && !{exempt}"),
        }
    }
}

fn invalid_family_member(compiler: &Compiler<'_>) -> Vec<Check> {
    let policy = compiler.policy;
    let enforced =
        policy.families.iter().filter(|family| policy.mode_of(&family.template, Mode::Enforce) == Mode::Enforce);
    let reason = "is in a namespace whose label gives no valid pool";
    let check = |family| {
        compiler.on_new_pod(
            Rule::InvalidFamilyMember,
            Kind::Violation,
            &compiler.pools.has_faulty_member(family),
            reason,
        )
    };
    enforced.map(check).collect()
}

fn placement_conflict(compiler: &Compiler<'_>) -> Vec<Check> {
    let rule = Rule::PlacementConflict;
    let check = |kind, condition: &str, reason| {
        let on_pool = format!(
            "variables.required.exists(pool, {condition}\n  && !variables.isDaemon && {})",
            compiler.counts(rule)
        );
        compiler.on_new_pod(rule, kind, &on_pool, reason)
    };
    let names_nodes = "(has(object.spec.nodeName) || 'kubernetes.io/hostname' in variables.selector
  || variables.hasTerms && variables.allTerms.all(term, !has(term.matchExpressions) && !has(term.matchFields)
    || term.?matchFields.orValue([]).exists(field, field.operator == 'In')
    || term.?matchExpressions.orValue([]).exists(own, own.key == 'kubernetes.io/hostname' && own.operator == 'In')) && variables.terms.size() > 0)";
    vec![
        check(
            Kind::Violation,
            &format!("!{}", pod::can_meet("pool.needs")),
            "has a selector or affinity that contradicts its pool",
        ),
        check(Kind::HarmlessDoubt, names_nodes, "names its nodes, which may lie outside its pool"),
    ]
}

fn missing_placement(compiler: &Compiler<'_>) -> Vec<Check> {
    if every_pool(compiler.policy).next().is_none() {
        return Vec::new();
    }
    let may_go_without = match compiler.target {
        Target::Guard => "'optional' in pool.is || 'warning' in pool.is || variables.isRefilling",
        Target::Alone => "'optional' in pool.is || 'warning' in pool.is",
    };
    let condition = format!(
        "variables.applied.exists(pool, !(pool.taints.all(taint, variables.tolerations.exists(t, {}))
  && (variables.isDaemon || ('required' in pool.is ? pool.needs.all(need, {})
    : !('preferred' in pool.is) || {})))
  && !({may_go_without}))",
        pod::covers("t", "taint", false),
        injection::HAS_NEED,
        injection::is_preferred("pool"),
    );
    let reason = "belongs to a pool and lacks its tolerations or affinity";
    vec![compiler.on_new_pod(Rule::MissingPlacement, Kind::NeedsInjection, &condition, reason)]
}

fn pool_skipped(compiler: &Compiler<'_>) -> Check {
    // With nothing applied, every pool here is closed. One that the pod names or tolerates is `pool-access`'s.
    let is_opened = format!(
        "pool.taints.all(taint, taint[2] == 'PreferNoSchedule' || variables.tolerations.exists(t, t.operator in ['Equal', 'Exists'] && {}))",
        pod::covers("t", "taint", true)
    );
    let condition = format!(
        "variables.applied.size() == 0 && variables.named.size() == 0\n  && variables.selecting.exists(pool, {})\n  && !variables.selecting.exists(pool, {is_opened})",
        compiler.counts(Rule::PoolSkipped)
    );
    compiler.on_new_pod(Rule::PoolSkipped, Kind::Violation, &condition, "is selected by a pool that does not allow it")
}

fn label_ignored(compiler: &Compiler<'_>) -> Check {
    let (policy, access) = (compiler.policy, Rule::PoolAccess);
    let is_unreported = match policy.severity(access.id(), access.default_severity()) {
        Some(_) => cel::any(["variables.isDaemon".to_owned(), is_exempt(policy, access.id(), Some("pool"))]),
        None => "true".to_owned(),
    };
    let condition = format!(
        "variables.named.exists(pool, (!pool.isAllowed || variables.isConfined) && {is_unreported} && {})",
        compiler.counts(Rule::LabelIgnored)
    );
    compiler.on_new_pod(
        Rule::LabelIgnored,
        Kind::Violation,
        &condition,
        "has a taintgate.dev/pool label that has no effect",
    )
}

fn missing_affinity(compiler: &mut Compiler<'_>) -> Check {
    let required = every_pool(compiler.policy).filter(|pool| pool.is_required());
    let keys = compiler
        .variables
        .set("requiredPoolKeys", required.flat_map(|pool| pool.hard_taints()).map(|own| own.taint.key.as_str()));
    let condition = format!(
        "variables.written.exists(t, {}) && variables.required.size() == 0 && !has(object.spec.nodeName)",
        keys.has("t.key")
    );
    Check::new(Rule::MissingAffinity, Kind::HarmlessDoubt, condition, "tolerates a pool that it may not be kept on")
}

fn missing_toleration(compiler: &mut Compiler<'_>) -> Check {
    let tainted = every_pool(compiler.policy).filter(|pool| pool.has_hard_taints());
    let keys: Vec<_> = tainted.flat_map(|pool| &pool.requirements).map(|need| need.key.as_str()).collect();
    let is_pool_label = if keys.iter().any(|key| each::is_template(key)) {
        "true".to_owned()
    } else {
        compiler.variables.set("poolLabelKeys", keys).has("key")
    };
    let condition = format!(
        "(variables.selector.exists(key, {is_pool_label}) || variables.terms.exists(term, term.map(own, own.key).exists(key, {is_pool_label})))
  && (variables.required.size() == 0 || variables.isDaemon) && !has(object.spec.nodeName)"
    );
    Check::new(
        Rule::MissingToleration,
        Kind::HarmlessDoubt,
        condition,
        "selects a pool's nodes, whose taints it may not tolerate",
    )
}
