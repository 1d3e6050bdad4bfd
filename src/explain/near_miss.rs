//! Tolerations and selectors that nearly match, which shows where their author meant the pod to go.

use crate::model::{Effect, Labels, Operator, Requirement, Taint, Toleration};
use crate::policy::spelling::Dictionary;
use crate::text::{listed, quoted};

pub(super) struct NearMiss {
    pub difference: String,
    pub fix: String,
}

fn is_typo(a: &str, b: &str) -> bool {
    let suggests = |known, typed| Dictionary::from_iter([known]).suggest(typed).is_some();
    a != b && (suggests(a, b) || suggests(b, a))
}

/// The nearest of the tolerations, each given with its position.
pub(super) fn of_taint<'t>(
    tolerations: impl Iterator<Item = (usize, &'t Toleration)>,
    taint: &Taint,
) -> Option<NearMiss> {
    let misses = tolerations.filter_map(|(index, toleration)| of_toleration(index, toleration, taint));
    misses.min_by_key(|(errors, ..)| *errors).map(|(_, difference, fix)| NearMiss { difference, fix })
}

/// How many of the toleration's fields are off, which, and what they should be.
fn of_toleration(index: usize, toleration: &Toleration, taint: &Taint) -> Option<(usize, String, String)> {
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

/// `place` names the field that holds the requirement.
pub(super) fn of_label(requirement: &Requirement, labels: &Labels, place: &str) -> Option<NearMiss> {
    if !matches!(requirement.operator, Operator::In | Operator::Exists) {
        return None;
    }
    let (field, wanted, actual) = match labels.get(&requirement.key) {
        Some(actual) => ("value", requirement.values.iter().find(|wanted| is_typo(actual, wanted))?, actual),
        None => ("key", &requirement.key, labels.keys().find(|key| is_typo(key, &requirement.key))?),
    };
    Some(NearMiss {
        difference: format!("the node's label has the {field} {} (spelling)", quoted(actual)),
        fix: format!("In {place}, change {} to {}.", quoted(wanted), quoted(actual)),
    })
}
