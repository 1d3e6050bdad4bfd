//! The engine's `inject`, as a JSON Patch for a MutatingAdmissionPolicy. That kind needs Kubernetes 1.34, so this may
//! use comprehensions with two variables, which the validating policy may not.

use super::cel::{self, Variables};
use super::pod;
use crate::model::{INJECTED_ANNOTATION, NodeAffinity, POOLS_ANNOTATION};

const NODE_AFFINITY: &str = "/spec/affinity/nodeAffinity";
/// Whether the pod already states `need`, in its selector or in every term.
pub(super) const HAS_NEED: &str = "(need.key in variables.selector
      && (need.operator == 'Exists' || need.operator == 'In' && variables.selector[need.key] in need.values)
    || variables.terms.all(term, need in term))";

/// Returns the expression for the patch.
pub(super) fn define(variables: &mut Variables) -> String {
    variables.define(
        "distinct",
        "variables.applied.transformList(i, pool, variables.applied.map(other, other.name).indexOf(pool.name) == i, pool)",
    );
    variables.define(
        "ordered",
        "variables.distinct.transformList(i, unused,
  variables.distinct.filter(pool, variables.distinct.filter(other, other.order < pool.order).size() == i)[0])",
    );
    // What each pool lacks, given the pod and the pools before it.
    let is_tolerated = format!("variables.tolerations.exists(t, {})", pod::covers("t", "taint", false));
    let taints = format!(
        "pool.taints.transformList(j, taint, !{is_tolerated}
    && !variables.ordered.exists(k, earlier, k <= i && earlier.taints.exists(l, other,
      (k < i || l < j) && other[0] == taint[0] && (other[1] == '*' || other[1] == taint[1]) && other[2] == taint[2])), taint)"
    );
    let needs = format!("variables.isDaemon || !('required' in pool.is) ? [] : pool.needs.filter(need, !{HAS_NEED})");
    let is_preferred = format!(
        "!variables.isDaemon && 'preferred' in pool.is && !{}
    && !variables.ordered.exists(k, earlier, k < i && 'preferred' in earlier.is && earlier.needs == pool.needs)",
        is_preferred("pool")
    );
    let gaps =
        cel::record([("pool", "pool".to_owned()), ("taints", taints), ("needs", needs), ("prefers", is_preferred)]);
    variables.define("gaps", format!("variables.ordered.transformList(i, pool, {gaps})"));
    variables.define(
        "newTaints",
        format!(
            "{}.map(taint, taint.split(' '))",
            cel::flattened("variables.gaps.map(gap, gap.taints.map(taint, taint.join(' ')))")
        ),
    );
    variables.define("newNeeds", "(variables.gaps.map(gap, gap.needs.size() > 0, gap.needs) + [dyn([])])[0]");
    variables.define("newPreferences", "variables.gaps.map(gap, gap.prefers, gap.pool)");
    variables.define("record", record());
    cel::concat([tolerations(), affinity(), annotations()])
}

/// Whether the pod already has the pool's preference, with any weight.
pub(super) fn is_preferred(pool: &str) -> String {
    format!(
        "variables.nodeAffinity.?{}.orValue([]).exists(own, !has(own.preference.matchFields) && {} == {pool}.needs)",
        NodeAffinity::PREFERRED,
        pod::requirements_of("own.preference")
    )
}

fn add(path: &str, value: &str) -> String {
    format!("JSONPatch{{op: 'add', path: {path}, value: {value}}}")
}

fn add_if(condition: &str, path: &str, value: &str) -> String {
    format!("({condition} ? [{}] : [])", add(&cel::text(path), value))
}

fn tolerations() -> String {
    let toleration = "{'key': dyn(taint[0]), 'operator': dyn(taint[1] == '*' ? 'Exists' : 'Equal'), 'value': dyn(taint[1] == '*' ? '' : taint[1]),
    'effect': dyn(taint[2]), 'tolerationSeconds': taint[3] == '' ? dyn(null) : dyn(int(taint[3]))}";
    cel::concat([
        add_if("variables.newTaints.size() > 0 && !has(object.spec.tolerations)", "/spec/tolerations", "[]"),
        format!("variables.newTaints.map(taint, {})", add("'/spec/tolerations/-'", toleration)),
    ])
}

fn affinity() -> String {
    let (required, preferred) = (NodeAffinity::REQUIRED, NodeAffinity::PREFERRED);
    let (has_needs, has_preferences) = ("variables.newNeeds.size() > 0", "variables.newPreferences.size() > 0");
    let adds_any = format!("({has_needs} || {has_preferences})");
    let lacking = format!("variables.newNeeds.filter(need, !(need in {}))", pod::requirements_of("term"));
    let narrowed = add(
        &format!("'{NODE_AFFINITY}/{required}/nodeSelectorTerms/' + string(i) + '/matchExpressions'"),
        &format!("{} + {lacking}", pod::requirements_of("term")),
    );
    let preference = "{'weight': dyn(pool.weight), 'preference': dyn({'matchExpressions': pool.needs})}";
    cel::concat([
        add_if(&format!("{adds_any} && !has(object.spec.affinity)"), "/spec/affinity", "{}"),
        add_if(&format!("{adds_any} && !object.spec.?affinity.?nodeAffinity.hasValue()"), NODE_AFFINITY, "{}"),
        add_if(
            &format!("{has_needs} && !variables.hasTerms"),
            &format!("{NODE_AFFINITY}/{required}"),
            "{'nodeSelectorTerms': [{'matchExpressions': variables.newNeeds}]}",
        ),
        format!(
            "variables.allTerms.transformList(i, term, {has_needs} && (has(term.matchExpressions) || has(term.matchFields)),\n  {narrowed})"
        ),
        add_if(
            &format!("{has_preferences} && !has(variables.nodeAffinity.{preferred})"),
            &format!("{NODE_AFFINITY}/{preferred}"),
            "[]",
        ),
        format!("variables.newPreferences.map(pool, {})", add(&format!("'{NODE_AFFINITY}/{preferred}/-'"), preference)),
    ])
}

fn annotations() -> String {
    let path = |key: &str| format!("/metadata/annotations/{}", key.replace('/', "~1"));
    let earlier = format!("object.metadata.?annotations[?{}].orValue('')", cel::text(INJECTED_ANNOTATION));
    cel::concat([
        add_if("!has(object.metadata.annotations)", "/metadata/annotations", "{}"),
        format!(
            "[{}]",
            add(&cel::text(&path(POOLS_ANNOTATION)), "variables.ordered.map(pool, string(pool.name)).join(',')")
        ),
        add_if(
            "variables.record != ''",
            &path(INJECTED_ANNOTATION),
            &format!("[string({earlier}), variables.record].filter(text, text != '').join('; ')"),
        ),
    ])
}

/// The text of the engine's `Record`.
fn record() -> String {
    let need = "string(need.operator == 'Exists' ? need.key : need.operator == 'DoesNotExist' ? '!' + need.key
      : need.values.size() == 1 ? need.key + {'In': '=', 'NotIn': '!=', 'Gt': '>', 'Lt': '<'}[need.operator] + need.values[0]
      : need.key + ' ' + need.operator.lowerAscii() + ' (' + need.values.join(',') + ')')";
    let toleration = "taint[0] + (taint[1] == '' ? '' : '=' + taint[1]) + ':' + taint[2]";
    let terms = format!(
        "(!variables.terms.exists(term, need in term) ? '' : ' @' + variables.allTerms.transformList(i, term,
      (has(term.matchExpressions) || has(term.matchFields)) && !(need in {}), string(i)).join(','))",
        pod::requirements_of("term")
    );
    format!(
        "variables.gaps.map(gap, (gap.taints.map(taint, 'toleration ' + string({toleration}))
  + gap.needs.map(need, 'required ' + {need}\n    + {terms})
  + (gap.prefers ? ['preferred ' + gap.pool.needs.map(need, {need}).join(',')] : [])).join('; ')).filter(text, text != '').join('; ')"
    )
}
