//! Restricts `spec.tolerations[*].effect`.

use super::{Check, Definition, Rule};
use crate::engine::Finding;
use crate::engine::case::{Case, Written};
use crate::policy::Severity;
use crate::policy::spelling::Suggestion;
use crate::text::quoted;

pub(super) static DEFINITION: Definition = Definition {
    id: "taint-effect-mismatch",
    default: Severity::Warn,
    summary: "The key and value are declared, but the effect matches none",
    why: "The toleration matches nothing.",
    example: "`{key: spot, effect: NoExecute}`, where the taint is `spot:NoSchedule`",
    fix: "Use the taint's effect, or leave the effect out to match them all.",
    details: &[],
    spares_node_agents: false,
    checks: &[Check::Spelling(check)],
};

fn check(case: &Case<'_>, written: &Written<'_>) -> Option<Finding> {
    let toleration = written.toleration;
    let key = case.taints.get(&toleration.key)?;
    if key.with_value_of(toleration).any(|declared| declared.has_effect_of(toleration)) {
        return None;
    }
    let effect = key.with_value_of(toleration).find_map(|declared| declared.effect)?;
    let problem = format!(
        "{} is not the effect of the {} taint, so this toleration matches nothing.",
        quoted(&toleration.effect),
        quoted(&toleration.key)
    );
    let suggestion = Suggestion { key: effect.to_string(), is_unambiguous: false };
    Some(written.miswritten(Rule::TaintEffectMismatch, "effect", problem, "").suggesting(suggestion))
}
