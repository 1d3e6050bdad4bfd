//! The rule `pool-access` in CEL, after the engine's `access`.
//!
//! The guard sees no node. Where the engine's answer would depend on one, it refuses.

use super::rules::{Check, Compiler, Kind};
use super::{Target, cel, pod};
use crate::engine::Rule;
use crate::policy::each::EACH;

const RULE: Rule = Rule::PoolAccess;

/// The pods for which the engine's choice of pools rests on something that the guard cannot see.
pub(super) fn unknown_pools(compiler: &Compiler<'_>) -> Vec<Check> {
    let mut checks = Vec::new();
    if compiler.target == Target::Guard && compiler.policy.reads_device_classes {
        let reason = "has resource claims, which may decide its pools";
        checks.push(Check::new(Rule::MissingClaim, Kind::UnknownPools, "has(object.spec.resourceClaims)", reason));
    }
    if compiler.target == Target::Guard && !compiler.pools.may_yield.is_empty() {
        let reason = "belongs to a pool that shares a taint with a reserved one";
        checks.push(Check::new(
            RULE,
            Kind::UnknownPools,
            "variables.applied.exists(pool, 'yielding' in pool.is)",
            reason,
        ));
    }
    checks
}

pub(super) fn checks(compiler: &mut Compiler<'_>) -> Vec<Check> {
    let counts = compiler.counts(RULE);
    let is_confined = format!(
        "variables.named.exists(pool, pool.isAllowed && variables.isConfined && {counts}
  && !variables.isDaemon && variables.homes.exists(home, 'confining' in home.is && !('warning' in home.is)))"
    );
    let mut checks = vec![compiler.on_new_pod(
        RULE,
        Kind::Violation,
        &is_confined,
        "asks for a pool other than the one that confines it",
    )];
    if !compiler.policy.has_reserved_pools {
        return checks;
    }
    define(compiler);

    let by_label = format!("variables.named.exists(pool, !pool.isAllowed && {counts}) && !variables.isDaemon");
    checks.push(compiler.on_new_pod(
        RULE,
        Kind::Violation,
        &by_label,
        "asks for a reserved pool that is not open to it",
    ));
    // An update is judged for the pools that it adds a toleration for, unless it lets the pod be scheduled.
    let is_in_play =
        if compiler.target == Target::Alone { "(pool.newlyReached > 0 || variables.isReleased) && " } else { "" };
    let on_closed = |condition: &str| {
        format!(
            "variables.tolerations.size() > 0 && !variables.isTrustedAgent\n&& variables.closed.exists(pool, {is_in_play}{condition})"
        )
    };
    let is_shared =
        if compiler.pools.shares_taints { format!("\n  && !{}", is_shared_safely()) } else { String::new() };
    let by_all_taints = on_closed(&format!("pool.reached == pool.hard && !variables.isDaemon{is_shared}"));
    checks.push(Check::new(RULE, Kind::Violation, by_all_taints, "tolerates a reserved pool that is not open to it"));

    let of_daemon = on_closed("pool.reached > 0 && variables.isDaemon");
    checks.push(Check::new(
        RULE,
        Kind::Doubt,
        of_daemon,
        "is a DaemonSet's, and its node may be in a reserved pool that is not open to it",
    ));
    let by_some_taints = on_closed(&format!(
        "0 < pool.reached && pool.reached < pool.hard && pool.needs.size() > 0 && {}",
        may_get_onto(compiler.target)
    ));
    checks.push(Check::new(
        RULE,
        Kind::Doubt,
        by_some_taints,
        "tolerates some taints of a reserved pool, which may be all that a node has",
    ));
    let by_node = "has(object.spec.nodeName) && !variables.isTrustedAgent && variables.closed.size() > 0";
    checks.push(compiler.on_new_pod(
        RULE,
        Kind::Doubt,
        by_node,
        "names its node, which may be in a reserved pool that is not open to it",
    ));
    checks
}

fn define(compiler: &mut Compiler<'_>) {
    let (pools, counts) = (compiler.pools, compiler.counts(RULE));
    let is_trusted = if compiler.policy.node_agent_namespaces.is_some() { "variables.isNodeAgent" } else { "false" };
    let variables = &mut *compiler.variables;
    variables.define("isTrustedAgent", is_trusted);

    let mut fields = vec![
        ("hard", "p.pool.taints.filter(taint, !taint.contains(' PreferNoSchedule ')).size()".to_owned()),
        ("reached", pools.count_reached("variables.tolerations")),
        ("kin", "p.pool.?kin.orValue([])".to_owned()),
    ];
    if compiler.target == Target::Alone {
        fields.push(("newlyReached", pools.count_reached("variables.addedTolerations")));
    }
    let references = pools.touched(variables);
    variables.define("touched", pools.read(&references, &fields));
    variables.define("closed", format!("variables.touched.filter(pool, !pool.isAllowed && {counts})"));
    variables.define(
        "keptOn",
        format!(
            "variables.touched.filter(pool, pool.isAllowed && 'required' in pool.is && pool.reached == pool.hard
  && variables.tolerations.all(t, t.operator in ['Equal', 'Exists']) && {})",
            pod::is_kept_on("pool.needs")
        ),
    );
}

/// Whether no node can have the labels of both `home` and `pool`. In a template, `$(each)` means "any other value" to
/// the family's kin, and could be anything to others.
fn are_apart() -> String {
    format!(
        "pool.needs.exists(theirs, (home.entry in pool.kin || !(theirs.key + theirs.values.join('')).contains({}))
    && home.needs.exists(ours, {}))",
        cel::text(EACH),
        pod::exclude_each_other("ours", "theirs")
    )
}

/// Whether the pod needs the pool's taints on an allowed pool, where it is kept, and which has other nodes.
fn is_shared_safely() -> String {
    format!(
        "variables.keptOn.exists(home, pool.taints.all(taint, taint[2] == 'PreferNoSchedule' || ([home] + variables.applied).exists(own,
    own.taints.exists(needed, needed[0] == taint[0] && needed[2] == taint[2] && ('*' in [needed[1], taint[1]] || needed[1] == taint[1]))))
  && {})",
        are_apart()
    )
}

/// Whether the pod might get onto a node of the pool that lacks some of its taints.
fn may_get_onto(target: Target) -> String {
    let mut ruled_out = vec![
        format!("!pool.name.contains({}) && {}", cel::text(EACH), pod::is_kept_off("pool.needs")),
        format!("variables.keptOn.exists(home, {})", are_apart()),
    ];
    // With no server ever to ask, a pod is not refused for what its own pools gave it.
    if target == Target::Alone {
        ruled_out.push(format!(
            "!variables.tolerations.exists(t, pool.taints.exists(taint, {})\n    && !variables.applied.exists(own, own.taints.exists(taint, taint[0] == t.key && (taint[1] == '*' || taint[1] == t.value) && taint[2] == t.effect)))",
            pod::covers("t", "taint", true)
        ));
    }
    format!("!{}", cel::any(ruled_out))
}
