//! The variables that describe the pod and its sender, and conditions on its tolerations and node constraints.

use super::Target;
use super::cel::{self, Variables};
use crate::engine::{CONTROLLER_ACCOUNTS, CONTROLLER_MANAGER, DAEMON_SET_CONTROLLER};
use crate::model::{NOT_READY, NodeAffinity, UNREACHABLE};
use crate::scheduler::built_in::DEFAULT_SECONDS;

pub(super) fn define(target: Target, variables: &mut Variables) {
    variables.define("labels", "object.metadata.?labels.orValue({})");
    variables.define("namespaceLabels", "namespaceObject.metadata.?labels.orValue({})");
    variables.define("account", "object.spec.?serviceAccountName.orValue('default')");
    define_sender(variables);
    define_resources(variables);
    define_tolerations(target, variables);

    variables.define("selector", "object.spec.?nodeSelector.orValue({})");
    variables.define("nodeAffinity", "object.spec.?affinity.?nodeAffinity.orValue({})");
    variables.define("hasTerms", format!("has(variables.nodeAffinity.{})", NodeAffinity::REQUIRED));
    variables.define(
        "allTerms",
        format!("variables.nodeAffinity.?{}.?nodeSelectorTerms.orValue([])", NodeAffinity::REQUIRED),
    );
    // Each alternative as a list of requirements. An empty term matches no node, and no terms at all match every node.
    variables.define(
        "terms",
        format!(
            "!variables.hasTerms ? [[]] : variables.allTerms.map(term, has(term.matchExpressions) || has(term.matchFields),\n  {})",
            requirements_of("term")
        ),
    );
}

fn define_sender(variables: &mut Variables) {
    variables.define("isFromController", format!("request.userInfo.username in {}", cel::texts(CONTROLLER_ACCOUNTS)));
    variables.define(
        "isMirror",
        "request.userInfo.username.startsWith('system:node:') && 'system:nodes' in request.userInfo.?groups.orValue([])
&& 'kubernetes.io/config.mirror' in object.metadata.?annotations.orValue({})",
    );
    // Anyone can write an owner reference, so a DaemonSet's counts only from its controller.
    variables.define(
        "controller",
        format!(
            "(object.metadata.?ownerReferences.orValue([]).filter(owner, owner.?controller.orValue(false)).map(owner,
  owner.kind == 'ReplicaSet' ? 'Deployment'
  : owner.kind != 'DaemonSet' ? string(owner.kind)
  : (owner.apiVersion.startsWith('apps/') || !owner.apiVersion.contains('/')) && request.userInfo.username in {} ? 'DaemonSet'
  : 'Pod') + ['Pod'])[0]",
            cel::texts([CONTROLLER_MANAGER, DAEMON_SET_CONTROLLER])
        ),
    );
    variables.define("isDaemon", "variables.controller == 'DaemonSet'");
}

fn define_resources(variables: &mut Variables) {
    variables.define(
        "amounts",
        "[object.spec.containers + object.spec.?initContainers.orValue([])].map(all,
  all.map(container, container.?resources.?requests.orValue({})) + all.map(container, container.?resources.?limits.orValue({})))[0]",
    );
    // The API server writes every zero as '0'.
    variables.define(
        "requested",
        cel::flattened("variables.amounts.map(amounts, amounts.filter(name, amounts[name] != '0'))"),
    );
    variables.define(
        "extendedResources",
        cel::flattened(
            "variables.amounts.map(amounts, amounts.filter(name,
  name.contains('/') && !name.contains('kubernetes.io/') && !name.startsWith('requests.')))",
        ),
    );
}

/// `tolerations` has every field as a string, and leaves out the two that every pod gets, which open no pool.
fn define_tolerations(target: Target, variables: &mut Variables) {
    let of = |object: &str| {
        format!(
            "{object}.spec.?tolerations.orValue([]).map(t,
  !(t.?tolerationSeconds.orValue(0) == {DEFAULT_SECONDS} && t.?key.orValue('') in {} && t.?operator.orValue('') == 'Exists'), {{
  'key': string(t.?key.orValue('')),
  'operator': string(t.?operator.orValue('Equal')),
  'writtenOperator': string(t.?operator.orValue('')),
  'value': string(t.?value.orValue('')),
  'effect': string(t.?effect.orValue('')),
  'seconds': string(dyn(t).?tolerationSeconds.orValue(''))
}})",
            cel::texts([NOT_READY, UNREACHABLE])
        )
    };
    variables.define("tolerations", of("object"));
    if target == Target::Alone {
        variables.define("isNew", "oldObject == null");
        variables.define("oldTolerations", format!("variables.isNew ? [] : {}", of("oldObject")));
        variables.define("addedTolerations", "variables.tolerations.filter(t, !(t in variables.oldTolerations))");
        variables.define(
            "isReleased",
            "variables.isNew || has(oldObject.spec.schedulingGates) && !has(object.spec.schedulingGates)",
        );
    }
}

/// A term's `matchExpressions`, each with its `values` even if there are none.
pub(super) fn requirements_of(term: &str) -> String {
    format!(
        "{term}.?matchExpressions.orValue([]).map(e, {{'key': dyn(e.key), 'operator': dyn(e.operator), 'values': dyn(e.?values.orValue([]))}})"
    )
}

/// Whether the toleration `t` matches a taint, which is a list of its key, value and effect. With `reaches`, one value
/// is enough for a taint whose value is `*`. `Gt` and `Lt` are taken to reach every value and to tolerate none.
pub(super) fn covers(t: &str, taint: &str, reaches: bool) -> String {
    let value = if reaches {
        format!("{t}.operator != 'Equal' || {taint}[1] == '*' || {taint}[1] == {t}.value")
    } else {
        format!("{t}.operator == 'Exists' || {t}.operator == 'Equal' && {t}.value == {taint}[1]")
    };
    format!("({t}.key == '' || {t}.key == {taint}[0]) && ({t}.effect == '' || {t}.effect == {taint}[2]) && ({value})")
}

/// Whether a label with this value meets the requirement.
pub(super) fn admits(need: &str, value: &str) -> String {
    format!(
        "({need}.operator == 'Exists' || {need}.operator in ['In', 'NotIn'] && ({need}.operator == 'In') == ({value} in {need}.values)
      || {need}.operator in ['Gt', 'Lt'] && [string({value}), string({need}.values[0])].all(number, number.matches('^[0-9]{{1,18}}$'))
        && ({need}.operator == 'Gt' ? int({value}) > int({need}.values[0]) : int({value}) < int({need}.values[0])))"
    )
}

/// Whether the pod is sure to match only nodes that meet all of `needs`.
pub(super) fn is_kept_on(needs: &str) -> String {
    format!(
        "{needs}.all(need, need.key in variables.selector && {}
    || variables.terms.all(term, need in term || term.exists(own, own.key == need.key && own.operator == 'In' && own.values.all(value, {}))))",
        admits("need", "variables.selector[need.key]"),
        admits("need", "value"),
    )
}

/// Whether no label can meet both requirements, as far as a list of values or a label's absence shows.
pub(super) fn exclude_each_other(a: &str, b: &str) -> String {
    format!(
        "{a}.key == {b}.key && [[dyn({a}), dyn({b})], [dyn({b}), dyn({a})]].exists(pair,
      pair[0].operator == 'In' && !pair[0].values.exists(value, pair[1].operator in ['Gt', 'Lt'] && !(value + pair[1].values[0]).matches('^[0-9]{{1,18}}$') || {})
      || pair[0].operator == 'DoesNotExist' && pair[1].operator in ['Exists', 'Gt', 'Lt'])",
        admits("pair[1]", "value")
    )
}

/// Whether the pod is sure to match no node that meets all of `needs`.
pub(super) fn is_kept_off(needs: &str) -> String {
    format!(
        "(variables.terms.size() > 0 && variables.terms.all(term, {needs}.exists(need,
    (term + (need.key in variables.selector ? [{{'key': dyn(need.key), 'operator': dyn('In'), 'values': dyn([variables.selector[need.key]])}}] : []))
    .exists(own, {}))))",
        exclude_each_other("own", "need")
    )
}

/// Whether some node could be sure to meet both the pod's constraints and all of `needs`. If every term is empty, only
/// the selector is compared, as in the engine.
pub(super) fn can_meet(needs: &str) -> String {
    format!(
        "((variables.terms.size() > 0 ? variables.terms : [[]]).exists(term, {needs}.all(need, [(term + {needs}).filter(own, own.key == need.key)].all(all,
    !(need.key in variables.selector) && (all.all(own, own in {needs}) || all.all(own, own.operator in ['NotIn', 'DoesNotExist']))
    || (need.key in variables.selector ? [dyn([variables.selector[need.key]])]
      : all.map(own, own.operator == 'In', dyn(own.values)) + [dyn(['0', '999999999999'])]
        + all.map(own, own.operator == 'Gt' && own.values[0].matches('^[0-9]{{1,18}}$'), dyn([string(int(own.values[0]) + 1)])))
      .exists(values, values.exists(value, all.all(own, {})))))))",
        admits("own", "value")
    )
}
