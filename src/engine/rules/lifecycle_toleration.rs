use super::{Check, Rule};
use crate::engine::Finding;
use crate::engine::case::{Case, Written};
use crate::engine::finding::Fact;
use crate::policy::Severity;
use crate::policy::catalog::{self, Class};
use crate::model::{Effect, NOT_READY, UNREACHABLE};
use crate::text::quoted;

pub static RULE: Rule = Rule {
    id: "lifecycle-toleration",
    default: Severity::Warn,
    summary: "A toleration of a cordon or scale-down taint, or of a dead node for too long",
    help: "The pod can be placed on a node that is being removed, or is never replaced when its node fails. Too long means for ever, or past `maxTolerationSeconds` if the policy sets it. The 300 seconds that Kubernetes adds always pass. DaemonSets that pass `wildcard-toleration` pass this too.",
    checks: &[Check::Toleration(check)],
};

fn check(case: &Case<'_>, written: &Written<'_>) -> Option<Finding> {
    let toleration = written.toleration;
    let key = toleration.key.as_str();
    if case.is_node_agent() {
        return None;
    }
    if catalog::find(key)?.class == Class::Drain {
        let problem = format!(
            "tolerates {}, so this pod could be placed on a node that is being drained or removed.",
            quoted(key)
        );
        return Some(Finding::new(written.path(), problem, "Remove it."));
    }
    if ![NOT_READY, UNREACHABLE].contains(&key)
        || !toleration.covers_effect(Effect::NoExecute)
        || !toleration.covers_value("")
    {
        return None;
    }
    let limit = case.policy.max_toleration_seconds;
    let (path, duration) = match toleration.toleration_seconds {
        None => (written.path(), "for ever".to_owned()),
        Some(seconds) if seconds > limit? => (written.path().key("tolerationSeconds"), format!("for {seconds} s")),
        Some(_) => return None,
    };
    let fix = format!(
        "Use effect: NoExecute with tolerationSeconds{}.",
        limit.map(|limit| format!(" of at most {limit}")).unwrap_or_default()
    );
    let problem = format!("keeps this pod on a dead node {duration}, and nothing replaces it meanwhile.");
    Some(Finding::new(path, problem, fix).about([Fact::Text(format!("{key} {duration}"))]))
}
