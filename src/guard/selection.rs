//! Which pools a pod belongs to, in which mode it is judged and what it is exempt from: the engine's `selection`,
//! `applicant` and `verdict`, as variables.

use std::time::UNIX_EPOCH;

use super::cel::{self, Variables};
use super::pools::Pools;
use super::{Target, matchers};
use crate::policy::each::EACH;
use crate::policy::{Exemption, Matcher, Policy, Pool};

pub(super) fn define(policy: &Policy, pools: &Pools<'_>, target: Target, variables: &mut Variables) {
    variables.define("mode", mode(policy));
    let in_agent_namespace = policy.node_agent_namespaces.as_ref().map(|globs| {
        let matcher = Matcher { namespaces: Some(globs.clone()), ..Matcher::default() };
        holds(&matcher)
    });
    variables.define("isNodeAgent", cel::all(["variables.isDaemon".to_owned()].into_iter().chain(in_agent_namespace)));
    define_exemptions(policy, target, variables);
    define_pools(policy, pools, variables);
}

fn holds(matcher: &Matcher) -> String {
    matchers::any_holds(&cel::texts([matchers::written(matcher)]), None)
}

pub(super) fn mode(policy: &Policy) -> String {
    let default = cel::text(policy.mode.as_str());
    if policy.modes.is_empty() {
        return default;
    }
    let entries: Vec<_> = policy
        .modes
        .iter()
        .map(|entry| cel::texts([entry.mode.as_str(), &matchers::written(&entry.matcher)]))
        .collect();
    let holds = matchers::any_holds("[entry[1]]", None);
    format!("([\n  {}\n].map(entry, {holds}, entry[0]) + [{default}])[0]", entries.join(",\n  "))
}

/// `exemptions` lists those that match the pod and have not expired.
fn define_exemptions(policy: &Policy, target: Target, variables: &mut Variables) {
    let entry = |(name, exemption): (&String, &Exemption)| {
        let mut fields = vec![
            ("number", cel::texts([name])),
            ("rules", cel::texts(&exemption.rules)),
            ("for", cel::texts([matchers::written(&exemption.matcher)])),
        ];
        if let Some(globs) = &exemption.pools {
            fields.push(("pools", cel::texts(globs.patterns().map(|glob| cel::glob_regex(glob, EACH)))));
            let templates = policy.families.iter().map(|family| &*family.template);
            fields.push((
                "families",
                cel::texts(templates.filter(|pool| exemption.covers(pool)).map(|pool: &Pool| &pool.name)),
            ));
        }
        if let Some(end) = exemption.expires {
            // A pod's timestamp has whole seconds, so a part of one is given up.
            let end = UNIX_EPOCH
                + std::time::Duration::from_secs(end.duration_since(UNIX_EPOCH).unwrap_or_default().as_secs());
            fields.push(("expires", cel::texts([humantime::format_rfc3339_seconds(end).to_string()])));
        }
        cel::map(fields)
    };
    let names: Vec<_> = (1..=policy.exemptions.len()).map(|number| number.to_string()).collect();
    let table = variables
        .table("exemptionTable", &names.iter().cloned().zip(names.iter().zip(&policy.exemptions).map(entry)).collect());
    let matchers = names.iter().zip(&policy.exemptions).map(|(name, exemption)| (name.as_str(), &exemption.matcher));
    let candidates = matchers::index("exemptionIndex", matchers, variables);
    // Only a new pod's timestamp tells the time.
    let has_clock = if target == Target::Alone { "variables.isNew && " } else { "" };
    variables.define(
        "exemptions",
        format!(
            "{candidates}.map(name, dyn({})).filter(e,
  (!('expires' in e) || {has_clock}timestamp(object.metadata.creationTimestamp) < timestamp(e.expires[0]))
  && {})",
            table.get("name", "{}"),
            matchers::any_holds("e['for']", None)
        ),
    );
}

/// Whether an exemption covers the rule's findings: about the pool in the variable `pool`, or else all of them.
pub(super) fn is_exempt(policy: &Policy, rule: &str, pool: Option<&str>) -> String {
    if !policy.exemptions.iter().any(|exemption| exemption.rules.iter().any(|id| id == rule)) {
        return "false".to_owned();
    }
    let covers = pool.map(|pool| {
        format!(
            " || ({pool}.name.contains({}) ? {pool}.name in e.families : e.pools.exists(glob, {pool}.name.matches(glob)))",
            cel::text(EACH)
        )
    });
    format!(
        "variables.exemptions.exists(e, {} in e.rules && (!('pools' in e){}))",
        cel::text(rule),
        covers.unwrap_or_default()
    )
}

/// `applied` may list a pool twice. `order` sorts as the engine tries them: the named one, then by rank, and within a
/// family the namespace's own member first.
fn define_pools(policy: &Policy, pools: &Pools<'_>, variables: &mut Variables) {
    let weight = ("weight", "int(p.pool.?weight.orValue(['0'])[0])".to_owned());
    variables.define("namedPools", pools.named());
    variables.define("labelled", pools.read("variables.namedPools", &[("order", "''".to_owned()), weight.clone()]));
    variables.define("named", "variables.labelled.filter(pool, !('audited' in pool.is))");

    let wanting = pools.wanting(variables);
    let (value, order) = if policy.families.is_empty() {
        (None, "p.pool.rank[0]")
    } else {
        (
            Some("p.each"),
            "p.pool.rank[0] + (p.pool.?label.orValue([]).exists(key, key in variables.namespaceLabels && variables.namespaceLabels[key] == p.each) ? '' : ' ' + p.each)",
        )
    };
    let is_selected = ("isSelected", matchers::any_holds("p.pool.?workloads.orValue([])", value));
    let read = pools.read(&wanting, &[("order", order.to_owned()), weight, is_selected]);
    variables.define("selecting", format!("{read}\n.filter(pool, pool.isSelected && !('audited' in pool.is))"));

    variables.define("homes", "variables.selecting.filter(pool, pool.isAllowed && 'required' in pool.is)");
    variables
        .define("firstHome", "variables.homes.filter(pool, variables.homes.all(other, pool.order <= other.order))");
    variables.define(
        "isConfined",
        "variables.named.exists(named, 'required' in named.is && variables.firstHome.exists(first, first.name != named.name
  && ('reserved' in named.is ? 'confining' in first.is : variables.homes.exists(home, 'confining' in home.is && home.name != named.name))))",
    );
    variables.define(
        "required",
        "variables.named.exists(pool, pool.isAllowed && 'required' in pool.is) && !variables.isConfined ? variables.named : variables.firstHome",
    );
    variables.define(
        "applied",
        "(variables.named + variables.selecting).filter(pool,
  pool.isAllowed && (!('required' in pool.is) || variables.required.exists(chosen, chosen.name == pool.name)))",
    );
}
