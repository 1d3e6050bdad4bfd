//! A quick test that spares most pods the checks: the pod gives no check a cause to look at it.
//!
//! The API server converts a pod three times to run a policy's validations, and once for its match conditions. So the
//! test is a match condition, unless it needs the namespace's labels, which a condition cannot see.

use std::collections::BTreeSet;

use super::cel::{self, Variables};
use super::matchers;
use super::pools::values_spelt_out;
use super::rules::{Check, is_denied};
use crate::engine::Rule;
use crate::model::{Effect, NOT_READY, UNREACHABLE};
use crate::policy::catalog::{self, Class};
use crate::policy::{ANY_VALUE, POOL_LABEL, Policy};

/// What a pod must have for a check to refuse it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Cause {
    /// One that is not known to be harmless.
    Toleration,
    Pool,
    NodeName,
    NodeConstraint,
    Claim,
    Anything,
}

/// Where the test is made.
pub(super) enum Shortcut {
    /// A match condition, which holds for the pods that have a cause.
    Condition(String),
    /// An expression over the variables, which holds for the same pods.
    Expression(String),
}

/// For a policy that makes these checks.
pub(super) fn before_checks(policy: &Policy, checks: &[Check], variables: &mut Variables) -> Shortcut {
    of_causes(policy, &checks.iter().flat_map(|check| causes_of(check.rule)).copied().collect(), variables)
}

pub(super) fn before_injection(policy: &Policy, variables: &mut Variables) -> Shortcut {
    of_causes(policy, &BTreeSet::from([Cause::Pool]), variables)
}

fn causes_of(rule: Rule) -> &'static [Cause] {
    match rule {
        Rule::WildcardToleration
        | Rule::BroadToleration
        | Rule::TaintKeyTypo
        | Rule::UnknownTaintKey
        | Rule::TaintValueMismatch
        | Rule::TaintEffectMismatch
        | Rule::ControlPlaneToleration
        | Rule::LifecycleToleration
        | Rule::DeprecatedTaintKey
        | Rule::MissingAffinity => &[Cause::Toleration],
        Rule::UnknownPool
        | Rule::InvalidFamilyMember
        | Rule::PlacementConflict
        | Rule::MissingPlacement
        | Rule::PoolSkipped
        | Rule::LabelIgnored => &[Cause::Pool],
        Rule::PoolAccess => &[Cause::Toleration, Cause::Pool, Cause::NodeName],
        Rule::MissingToleration => &[Cause::NodeConstraint],
        Rule::MissingClaim => &[Cause::Claim],
        // A new rule is slow until it is listed here, and never skipped.
        _ => &[Cause::Anything],
    }
}

fn of_causes(policy: &Policy, causes: &BTreeSet<Cause>, variables: &mut Variables) -> Shortcut {
    let mut needs_namespace = false;
    let conditions: Vec<_> = causes
        .iter()
        .map(|cause| match cause {
            Cause::Toleration => has_doubtful_toleration(policy, variables),
            Cause::Pool => {
                let workloads = policy.pools.iter().flat_map(|pool| &pool.workloads);
                let (is_selected, reads_namespace) = matchers::might_hold("wantedFacts", workloads, variables);
                needs_namespace = reads_namespace || !policy.families.is_empty();
                let members = policy.families.iter().map(|family| format!("{}.size() > 0", values_spelt_out(family)));
                let is_named = format!("{} in variables.labels", cel::text(POOL_LABEL));
                cel::any([is_named, is_selected].into_iter().chain(members))
            }
            Cause::NodeName => "has(object.spec.nodeName)".to_owned(),
            Cause::NodeConstraint => "has(object.spec.nodeSelector) || variables.hasTerms".to_owned(),
            Cause::Claim => "has(object.spec.resourceClaims)".to_owned(),
            Cause::Anything => "true".to_owned(),
        })
        .collect();
    let has_cause = cel::any(conditions);
    if !needs_namespace {
        let condition = variables.inlined(&has_cause, &[("namespaceLabels", "dyn({})")]);
        if condition.len() <= cel::MAX_EXPRESSION {
            return Shortcut::Condition(condition);
        }
    }
    Shortcut::Expression(has_cause)
}

/// The harmless ones are those of well-known keys, and those that spell out a declared taint of no reserved or
/// `required` pool.
fn has_doubtful_toleration(policy: &Policy, variables: &mut Variables) -> String {
    let is_lifecycle = |key: &str, class| class == Class::Drain || [NOT_READY, UNREACHABLE].contains(&key);
    let is_denied_key = |key: &str| {
        catalog::find(key).is_some_and(|known| {
            (known.class == Class::ControlPlane && is_denied(policy, Rule::ControlPlaneToleration))
                || (is_lifecycle(key, known.class) && is_denied(policy, Rule::LifecycleToleration))
                || (known.successor.is_some() && is_denied(policy, Rule::DeprecatedTaintKey))
        })
    };
    let mut keys: BTreeSet<_> = catalog::entries().map(|known| known.key).collect();
    keys.retain(|key| policy.taints.get(key).is_none() && !is_denied_key(key));

    let mut spellings = BTreeSet::new();
    for (key, declared) in policy.taints.keys().filter(|(key, _)| !is_denied_key(key)) {
        let pools: Vec<_> = declared.all.iter().filter_map(|own| own.pool.as_deref()).collect();
        if pools.iter().any(|pool| pool.is_reserved() || pool.is_required() || pool.is_template()) {
            continue;
        }
        for own in &declared.all {
            if pools.is_empty() && own.value == ANY_VALUE && own.effect.is_none() {
                keys.insert(key);
                continue;
            }
            let effects = Effect::ALL.into_iter().filter(|effect| own.effect.is_none_or(|only| only == *effect));
            for effect in effects.map(Effect::as_str).chain([""]) {
                spellings.insert(format!("{key} Equal {} {effect}", own.value));
                // With more pools it may be too broad.
                if pools.len() <= 1 {
                    spellings.insert(format!("{key} Exists  {effect}"));
                }
            }
        }
    }
    let keys = variables.set("harmlessKeys", keys);
    let spellings = variables.set("harmlessTolerations", spellings.iter().map(String::as_str));
    let is_harmless = [keys.has("t.key"), spellings.has("t.key + ' ' + t.operator + ' ' + t.value + ' ' + t.effect")];
    format!("variables.tolerations.exists(t, !{})", cel::any(is_harmless))
}
