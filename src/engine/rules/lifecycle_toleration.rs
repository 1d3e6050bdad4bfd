//! Restricts `spec.tolerations[*]` and their `tolerationSeconds`.

use super::{Check, Definition, Rule};
use crate::engine::Finding;
use crate::engine::case::{Case, Written};
use crate::engine::finding::Fact;
use crate::model::{Effect, NOT_READY, Toleration, UNREACHABLE};
use crate::policy::Severity;
use crate::policy::catalog::{self, Class};
use crate::text::quoted;

pub(super) static DEFINITION: Definition = Definition {
    id: "lifecycle-toleration",
    default: Severity::Warn,
    summary: "A toleration of a cordon or scale-down taint, or of a dead node for too long",
    why: "The pod can be placed on a node that is being removed, or is never replaced when its node fails.",
    example: "`{key: node.kubernetes.io/unreachable, operator: Exists}` with no `tolerationSeconds`",
    fix: "Remove it, or give it `tolerationSeconds`.",
    details: &[
        "Too long means for ever, or past `maxTolerationSeconds` if the policy sets it.",
        "The two tolerations that the API server adds always pass, whatever seconds its flags give them.",
    ],
    spares_node_agents: true,
    checks: &[Check::Toleration(check)],
};

fn check(case: &Case<'_>, written: &Written<'_>) -> Option<Finding> {
    let toleration = written.toleration;
    let key = toleration.key.as_str();
    if catalog::find(key)?.class == Class::Drain {
        let problem = format!(
            "tolerates {}, so this pod could be placed on a node that is being drained or removed.",
            quoted(key)
        );
        return Some(written.too_wide(Rule::LifecycleToleration, problem, "Remove it."));
    }
    if ![NOT_READY, UNREACHABLE].contains(&key)
        || !toleration.covers_effect(Effect::NoExecute)
        || !toleration.covers_value("")
    {
        return None;
    }
    let limit = case.policy.max_toleration_seconds;
    let duration = match toleration.toleration_seconds {
        None => "for ever".to_owned(),
        Some(seconds) if seconds > limit? => format!("for {seconds} s"),
        Some(_) => return None,
    };
    let fix = format!(
        "Use effect: NoExecute with tolerationSeconds{}.",
        limit.map(|limit| format!(" of at most {limit}")).unwrap_or_default()
    );
    let problem = format!("keeps this pod on a dead node {duration}, and nothing replaces it meanwhile.");
    let mut finding = written.too_wide(Rule::LifecycleToleration, problem, fix);
    if toleration.toleration_seconds.is_some() {
        finding.path = finding.path.key("tolerationSeconds");
    }
    // These taints have no value, so only the key and the time tell an update whether it is worse.
    let stay = Toleration {
        toleration_seconds: toleration.toleration_seconds,
        ..Toleration::any_value(key, Effect::NoExecute)
    };
    Some(Finding { facts: vec![Fact::Tolerates(stay)], ..finding })
}
