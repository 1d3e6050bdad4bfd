//! The rules that look at one toleration at a time. Each function gives a condition on the toleration `t`.

use std::collections::{BTreeMap, BTreeSet};

use super::pools::values_in;
use super::rules::Compiler;
use super::{Target, cel};
use crate::engine::Rule;
use crate::model::{Effect, NOT_READY, UNREACHABLE};
use crate::policy::catalog::{self, Class, WellKnown};
use crate::policy::each::{self, EACH};
use crate::policy::{Declared, Mode, Pool};
use crate::scheduler::built_in::{DAEMON_KEYS, MEMORY_PRESSURE};

/// The catalog has whole keys, and prefixes that end in `/`.
const KEY_OR_PREFIX: &str = "[string(t.key), t.key.split('/')[0] + '/']";

/// `written` has the tolerations that neither Kubernetes nor the pod's own pools would add.
pub(super) fn define(compiler: &mut Compiler<'_>) {
    let tolerations =
        if compiler.target == Target::Alone { "variables.addedTolerations" } else { "variables.tolerations" };
    let written = format!(
        "{tolerations}.filter(t,
  !variables.applied.exists(pool, pool.taints.exists(taint, t.key == taint[0] && t.effect == taint[2] && t.seconds == taint[3]
    && (taint[1] == '*' ? t.operator == 'Exists' : t.writtenOperator == 'Equal' && t.value == taint[1])))
  && !(t.operator == 'Exists' && t.seconds == '' && (
    t.effect == 'NoExecute' && t.key in {} && variables.isDaemon
    || t.effect == 'NoSchedule' && (t.key == {} || t.key in {} && variables.isDaemon || t.key in variables.extendedResources))))",
        cel::texts([NOT_READY, UNREACHABLE]),
        cel::text(MEMORY_PRESSURE),
        cel::texts(DAEMON_KEYS),
    );
    compiler.variables.define("written", written);
}

/// The table has each key and effect that is too broad, with the exemptions that cover all its pools.
pub(super) fn is_broad(compiler: &mut Compiler<'_>) -> String {
    let policy = compiler.policy;
    let mut entries = BTreeMap::new();
    for (key, declared) in policy.taints.keys() {
        for effect in Effect::ALL.map(Some).into_iter().chain([None]) {
            let matching = declared.all.iter().filter(|own| effect.is_none() || own.effect == effect);
            let (values, pools): (Vec<_>, Vec<&Pool>) =
                matching.filter_map(|own| Some((&own.value, own.pool.as_deref()?))).unzip();
            let is_one_value = values.iter().all(|value| *value == values[0] && !each::is_template(value));
            if is_one_value || pools.iter().all(|pool| policy.mode_of(pool, Mode::Enforce) != Mode::Enforce) {
                continue;
            }
            let covering = (1..).zip(&policy.exemptions).filter(|(_, exemption)| {
                exemption.pools.is_some()
                    && exemption.rules.iter().any(|id| id == Rule::BroadToleration.id())
                    && pools.iter().all(|pool| exemption.covers(pool))
            });
            let numbers = cel::texts(covering.map(|(number, _): (usize, _)| number.to_string()));
            entries.insert(format!("{key}:{}", effect.map_or("", Effect::as_str)), numbers);
        }
    }
    let (table, key) = (compiler.variables.table("broadKeys", &entries), "(t.key + ':' + t.effect)");
    format!(
        "t.operator == 'Exists' && {}\n  && !{}.exists(number, variables.exemptions.exists(e, e.number[0] == number))",
        table.has(key),
        table.get(key, "[]")
    )
}

pub(super) fn is_unknown(compiler: &mut Compiler<'_>) -> String {
    let taints = &compiler.policy.taints;
    let declared = compiler.variables.set("declaredKeys", taints.keys().map(|(key, _)| key));
    let well_known = compiler.variables.set("wellKnownKeys", catalog::entries().map(|entry| entry.key));
    let mut known = vec![
        "t.key == ''".to_owned(),
        declared.has("t.key"),
        format!("{KEY_OR_PREFIX}.exists(key, {})", has_slash(&well_known.has("key"))),
    ];
    known.extend(
        taints.globs().patterns().map(|glob| format!("t.key.matches({})", cel::text(&cel::glob_regex(glob, EACH)))),
    );
    known.push("t.key in variables.extendedResources".to_owned());
    format!("!{}", cel::any(known))
}

/// A key with no `/` has no prefix, though [`KEY_OR_PREFIX`] gives it one.
fn has_slash(condition: &str) -> String {
    format!("t.key.startsWith(key) && {condition}")
}

pub(super) fn misses_value(compiler: &mut Compiler<'_>) -> String {
    let (is_declared, effects) = declared_effects(compiler);
    format!("{is_declared} && {effects}.size() == 0")
}

pub(super) fn misses_effect(compiler: &mut Compiler<'_>) -> String {
    let (is_declared, effects) = declared_effects(compiler);
    format!("{is_declared} && t.effect != '' && [{effects}].all(effects, effects.size() > 0 && !(t.effect in effects))")
}

/// Whether the toleration's key is declared, and the effects of the declarations whose value it matches.
fn declared_effects(compiler: &mut Compiler<'_>) -> (String, String) {
    let effects_of = |declared: &Declared| {
        Effect::ALL
            .into_iter()
            .filter(|effect| declared.effect.is_none_or(|own| own == *effect))
            .map(Effect::as_str)
            .collect::<Vec<_>>()
    };
    let (mut filed, mut of_families) = (BTreeMap::<String, BTreeSet<&str>>::new(), BTreeSet::new());
    for (key, declared) in compiler.policy.taints.keys() {
        for own in &declared.all {
            filed.entry(key.to_owned()).or_default().extend(effects_of(own));
            if each::is_template(&own.value) {
                let values = values_in(&own.value, "[t.value]");
                of_families.insert(format!(
                    "(t.key == {} && {values}.size() > 0 ? {} : [])",
                    cel::text(key),
                    cel::texts(effects_of(own))
                ));
            } else {
                filed.entry(format!("{key}={}", own.value)).or_default().extend(effects_of(own));
            }
        }
    }
    let table = compiler
        .variables
        .table("declaredEffects", &filed.into_iter().map(|(key, effects)| (key, cel::texts(effects))).collect());
    let by_value = [table.get("t.key + '=' + t.value", "[]"), table.get("t.key + '=*'", "[]")];
    let effects = format!(
        "(t.operator == 'Exists' ? {} : t.operator != 'Equal' ? [] : {})",
        table.get("t.key", "[]"),
        cel::concat(by_value.into_iter().chain(of_families))
    );
    (table.has("t.key"), effects)
}

fn is_in_catalog(wanted: impl Fn(&WellKnown) -> bool) -> String {
    let keys: BTreeSet<_> = catalog::entries().filter(wanted).map(|entry| entry.key).collect();
    format!("{KEY_OR_PREFIX}.exists(key, {})", has_slash(&format!("key in {}", cel::texts(keys))))
}

pub(super) fn is_control_plane(compiler: &Compiler<'_>) -> String {
    let is_governed = |key| compiler.policy.taints.get(key).is_some_and(|declared| declared.has_reserved_pool);
    is_in_catalog(|entry| entry.class == Class::ControlPlane && !is_governed(entry.key))
}

pub(super) fn is_lifecycle(compiler: &Compiler<'_>) -> String {
    let too_long = compiler.policy.max_toleration_seconds.map(|limit| format!(" || int(t.seconds) > {limit}"));
    format!(
        "{}\n  || t.key in {} && t.effect in ['', 'NoExecute'] && (t.operator == 'Exists' || t.operator == 'Equal' && t.value == '')\n    && (t.seconds == ''{})",
        is_in_catalog(|entry| entry.class == Class::Drain),
        cel::texts([NOT_READY, UNREACHABLE]),
        too_long.unwrap_or_default()
    )
}

pub(super) fn is_deprecated(compiler: &mut Compiler<'_>) -> String {
    let declared = compiler.variables.set("declaredKeys", compiler.policy.taints.keys().map(|(key, _)| key));
    let successors = catalog::entries().filter_map(|entry| Some((entry.key.to_owned(), cel::text(entry.successor?))));
    let table = compiler.variables.table("successors", &successors.collect());
    let has_successor = format!(
        "object.spec.tolerations.exists(other, other.?key.orValue('') in ['', {} + t.key.substring(key.size())])",
        table.get("key", "''")
    );
    format!(
        "{KEY_OR_PREFIX}.exists(key, {} && !{has_successor}) && !{}",
        has_slash(&table.has("key")),
        declared.has("t.key")
    )
}
