//! The pools as a table, and the expressions that find the few of them that concern a pod.
//!
//! A pool is referred to by `[name, value]`: the name under which the table has it and, for a family, the value of
//! `$(each)`. [`Pools::read`] turns such references into records.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::cel::{self, Table, Variables};
use super::{matchers, pod};
use crate::model::Requirement;
use crate::policy::each::{self, EACH};
use crate::policy::{ANY_VALUE, Family, Globs, Mode, OnOutage, POOL_LABEL, Placement, Policy, Pool, PoolTaint};

const LABEL_VALUE: &str = "^([A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?)?$";
const LABEL_KEY: &str = "^([a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$";

pub(super) struct Pools<'p> {
    policy: &'p Policy,
    table: Table,
    /// Those that add to a `required` pool, and whose tolerations might help to open a reserved one. The engine leaves
    /// such a pool out if they would, which depends on the other pools and on the nodes.
    pub may_yield: Vec<&'p Pool>,
    /// Whether one toleration can bear on a reserved pool and on another.
    pub shares_taints: bool,
}

/// The written pools, and each family's template.
pub(super) fn every_pool(policy: &Policy) -> impl Iterator<Item = &Pool> {
    policy.pools_and_templates().map(Arc::as_ref)
}

/// Whether a toleration for the one taint may reach the other.
pub(super) fn may_reach(own: &PoolTaint, other: &PoolTaint) -> bool {
    let may_be_equal = one_value(own).zip(one_value(other)).is_none_or(|(own, other)| own == other);
    own.taint.key == other.taint.key && own.taint.effect == other.taint.effect && may_be_equal
}

impl<'p> Pools<'p> {
    pub fn define(policy: &'p Policy, variables: &mut Variables) -> Self {
        let sharing = sharing_a_reserved_taint(policy);
        let may_yield: Vec<_> = sharing.iter().copied().filter(|pool| !pool.is_required()).collect();
        let yielding: BTreeSet<_> = may_yield.iter().map(|pool| &pool.id).collect();
        let entries =
            every_pool(policy).map(|pool| (pool.name.clone(), entry(policy, pool, yielding.contains(&pool.id))));
        let table = variables.table("poolTable", &entries.collect());
        Self { policy, table, may_yield, shares_taints: !sharing.is_empty() }
    }

    /// Records for a list of references. A taint is a list of its key, value, effect and toleration's seconds.
    pub fn read(&self, references: &str, extra: &[(&str, String)]) -> String {
        let has_families = !self.policy.families.is_empty();
        let filled = |text: &str| {
            if has_families { format!("{text}.replace({}, p.each)", cel::text(EACH)) } else { text.to_owned() }
        };
        let value = has_families.then_some("p.each");
        let need = "{'key': dyn(n[0]), 'operator': dyn(n[1]), 'values': dyn(n.size() > 2 ? n[2].split(',') : [])}";
        let mut fields = vec![
            ("entry", "p.name".to_owned()),
            ("name", filled("p.name")),
            ("is", "p.pool.is".to_owned()),
            ("taints", format!("p.pool.?taints.orValue([]).map(taint, {}.split(' '))", filled("taint"))),
            ("needs", format!("p.pool.?nodes.orValue([]).map(need, {}.split(' ')).map(n, {need})", filled("need"))),
            (
                "isAllowed",
                format!("!('reserved' in p.pool.is) || {}", matchers::any_holds("p.pool.?allow.orValue([])", value)),
            ),
        ];
        fields.extend(extra.iter().cloned());
        format!(
            "{references}.map(r, {{'name': dyn(r[0]), 'each': dyn(r[1]), 'pool': dyn({})}}).map(p, {})",
            self.table.get("r[0]", "{}"),
            cel::record(fields)
        )
    }

    /// The reference for the pool that the pod's label names, in a list that is empty if it names none.
    pub fn named(&self) -> String {
        let label = format!("variables.labels[{}]", cel::text(POOL_LABEL));
        let has_label = format!("{} in variables.labels", cel::text(POOL_LABEL));
        // Where two families could both have made the name, the namespace's own member wins, then the shorter value.
        let reading = |(position, family): (usize, &Family)| {
            let order = format!("(value in {} ? 0 : 1000000) + value.size() * 1000 + {position}", own_value(family));
            format!(
                "{}.map(value, value.matches({}), {{'order': dyn({order}), 'members': dyn({})}})",
                values_in(&family.template.name, &format!("[{label}]")),
                cel::text(LABEL_VALUE),
                self.members(family, "[value]"),
            )
        };
        let mut member = "[]".to_owned();
        if !self.policy.families.is_empty() {
            member = format!(
                "[{}].map(all, all.size() == 0 ? dyn([]) : all.filter(one, all.all(other, one.order <= other.order))[0].members)[0]",
                cel::concat(self.policy.families.iter().enumerate().map(reading))
            );
        }
        format!("!({has_label}) ? [] : {} ? [[string({label}), '']] : {member}", self.table.has(&label))
    }

    /// References for the pools whose `workloads` might select the pod.
    pub fn wanting(&self, variables: &mut Variables) -> String {
        let workloads = self
            .policy
            .pools
            .iter()
            .flat_map(|pool| pool.workloads.iter().map(|matcher| (pool.name.as_str(), matcher)));
        let written = matchers::index("poolIndex", workloads, variables);
        let members = self.policy.families.iter().map(|family| self.members(family, &values_spelt_out(family)));
        cel::concat([as_references(&written)].into_iter().chain(members))
    }

    /// References for the valid members with these values.
    fn members(&self, family: &Family, values: &str) -> String {
        let (name, is_member) = (cel::text(&family.template.name), is_not_taken_out(family));
        format!("{values}.map(value, {}, [{name}, string(value)])", cel::all([is_member, self.is_valid(family)]))
    }

    /// Whether the namespace's label gives a member that cannot be injected, for each family.
    pub fn has_faulty_member(&self, family: &Family) -> String {
        format!("{}.exists(value, {} && !{})", own_value(family), is_not_taken_out(family), self.is_valid(family))
    }

    /// Whether `value` gives a free name, and a name, taints and labels that Kubernetes accepts.
    fn is_valid(&self, family: &Family) -> String {
        let template = &family.template;
        let fill = |text: &str| format!("{}.replace({}, value)", cel::text(text), cel::text(EACH));
        let taints = template.taints.iter().map(|own| &own.taint.value);
        let values = taints.chain(template.requirements.iter().flat_map(|own| &own.values)).chain([&template.name]);
        let values: BTreeSet<_> = values.filter(|text| each::is_template(text)).collect();
        let keys = template.requirements.iter().map(|own| &own.key).filter(|key| each::is_template(key));
        let mut conditions =
            vec![format!("{} != ''", fill(&template.name)), format!("!{}", self.table.has(&fill(&template.name)))];
        conditions.extend(values.into_iter().map(|text| format!("{}.matches({})", fill(text), cel::text(LABEL_VALUE))));
        conditions.extend(keys.map(|key| format!("{}.matches({})", fill(key), cel::text(LABEL_KEY))));
        cel::all(conditions)
    }

    /// References for the pools that bear on access and of which the pod may tolerate a hard taint. A family's
    /// template stands for the members that no toleration names.
    pub fn touched(&self, variables: &mut Variables) -> String {
        let matters = |pool: &Pool| pool.is_reserved() || (self.shares_taints && pool.is_required());
        let mut filed = BTreeMap::<String, BTreeSet<&str>>::new();
        for pool in self.policy.pools.iter().filter(|pool| matters(pool)) {
            for PoolTaint { taint, .. } in pool.hard_taints() {
                for key in [String::new(), taint.key.clone(), format!("{}={}", taint.key, taint.value)] {
                    filed.entry(key).or_default().insert(&pool.name);
                }
            }
        }
        let table =
            variables.table("poolsByTaint", &filed.into_iter().map(|(key, names)| (key, cel::texts(names))).collect());
        // `nodeName` skips the scheduler, and so may reach any pool, as a toleration with no key does.
        let keys = "(has(object.spec.nodeName) || variables.tolerations.exists(t, t.key == '') ? ['']
  : variables.tolerations.map(t, t.operator == 'Equal' ? t.key + '=' + t.value : t.key) + variables.tolerations.map(t, t.operator == 'Equal', t.key + '=*'))";
        let mut references = Vec::new();
        if !table.is_empty() {
            references.push(as_references(&cel::flattened(&format!("{keys}.map(key, {})", table.get("key", "[]")))));
        }
        for family in self.policy.families.iter().filter(|family| matters(&family.template)) {
            let name = cel::text(&family.template.name);
            references.push(format!("[[{name}, {}]]", cel::text(EACH)));
            for PoolTaint { taint, .. } in
                family.template.taints.iter().filter(|own| each::is_template(&own.taint.value))
            {
                let texts = format!(
                    "variables.tolerations.map(t, t.key == {} && t.operator == 'Equal', t.value)",
                    cel::text(&taint.key)
                );
                references.push(format!(
                    "{}.map(value, {}, [{name}, string(value)])",
                    values_in(&taint.value, &texts),
                    is_not_taken_out(family)
                ));
            }
        }
        cel::concat(references)
    }

    /// For [`Self::read`]: how many of the pool's hard taints some of these tolerations reach.
    pub fn count_reached(&self, tolerations: &str) -> String {
        let fill = if self.policy.families.is_empty() {
            String::new()
        } else {
            format!(".replace({}, p.each)", cel::text(EACH))
        };
        format!(
            "p.pool.?taints.orValue([]).map(taint, taint{fill}.split(' ')).filter(taint, taint[2] != 'PreferNoSchedule'\n    && {tolerations}.exists(t, {})).size()",
            pod::covers("t", "taint", true)
        )
    }
}

/// The pools with a hard taint whose toleration may also reach another pool that is reserved.
fn sharing_a_reserved_taint(policy: &Policy) -> Vec<&Pool> {
    // By key, and by value unless the taint stands for several.
    let mut reserved = BTreeMap::<&str, BTreeMap<Option<&str>, Vec<(&Pool, &PoolTaint)>>>::new();
    for pool in every_pool(policy).filter(|pool| pool.is_reserved()) {
        for own in pool.hard_taints() {
            reserved.entry(&own.taint.key).or_default().entry(one_value(own)).or_default().push((pool, own));
        }
    }
    let is_shared = |pool: &Pool, own: &PoolTaint| {
        let Some(by_value) = reserved.get(own.taint.key.as_str()) else { return false };
        let candidates: Vec<_> = match one_value(own) {
            Some(value) => [None, Some(value)].iter().filter_map(|value| by_value.get(value)).collect(),
            None => by_value.values().collect(),
        };
        // A family's members differ in a taint that holds the value.
        let shares_with_kin = pool.is_template() && !each::is_template(&own.taint.value);
        candidates
            .into_iter()
            .flatten()
            .any(|(other, theirs)| (other.id != pool.id || shares_with_kin) && may_reach(own, theirs))
    };
    every_pool(policy).filter(|pool| pool.hard_taints().any(|own| is_shared(pool, own))).collect()
}

fn one_value(own: &PoolTaint) -> Option<&str> {
    let value = &own.taint.value;
    (value != ANY_VALUE && !each::is_template(value)).then_some(value)
}

fn entry(policy: &Policy, pool: &Pool, may_yield: bool) -> String {
    let mode = policy.mode_of(pool, Mode::Enforce);
    let traits = [
        (pool.placement == Placement::Required, "required"),
        (pool.placement == Placement::Preferred, "preferred"),
        (pool.is_reserved(), "reserved"),
        (pool.confines, "confining"),
        (mode == Mode::Warn, "warning"),
        (mode == Mode::Audit, "audited"),
        (pool.on_outage == OnOutage::Admit, "optional"),
        (may_yield, "yielding"),
    ];
    let taint = |PoolTaint { taint, toleration }: &PoolTaint| {
        let seconds = toleration.toleration_seconds.map(|seconds| seconds.to_string()).unwrap_or_default();
        format!("{} {} {} {seconds}", taint.key, taint.value, taint.effect)
    };
    let need = |Requirement { key, operator, values }: &Requirement| match values.as_slice() {
        [] => format!("{key} {operator:?}"),
        _ => format!("{key} {operator:?} {}", values.join(",")),
    };
    let family = policy.families.iter().find(|family| family.template.id == pool.id);
    let kin = |family: &Family| {
        let took_a_value = policy.pools.iter().filter(|written| family.taken_out.values().any(|id| *id == written.id));
        took_a_value.map(|written| written.name.clone()).chain([pool.name.clone()]).collect()
    };
    let mut fields: Vec<(&str, Vec<String>)> = vec![
        ("rank", vec![format!("{:06}", pool.id.rank)]),
        ("taints", pool.taints.iter().map(taint).collect()),
        ("nodes", pool.requirements.iter().map(need).collect()),
        ("weight", pool.preference().iter().map(|preference| preference.weight.to_string()).collect()),
        ("workloads", pool.workloads.iter().map(matchers::written).collect()),
        ("allow", pool.allow.iter().flatten().map(matchers::written).collect()),
        ("label", family.iter().map(|family| family.namespace_label.clone()).collect()),
        ("kin", family.map(kin).unwrap_or_default()),
    ];
    fields.retain(|(_, values)| !values.is_empty());
    fields.insert(0, ("is", traits.into_iter().filter(|(holds, _)| *holds).map(|(_, name)| name.to_owned()).collect()));
    cel::map(fields.into_iter().map(|(name, values)| (name, cel::texts(values))))
}

fn as_references(names: &str) -> String {
    if names == "[]" { names.to_owned() } else { format!("{names}.map(name, [string(name), ''])") }
}

/// The value of the family's label on the pod's namespace, in a list that is empty if it has none.
fn own_value(family: &Family) -> String {
    format!(
        "[{}].map(key, key in variables.namespaceLabels, variables.namespaceLabels[key])",
        cel::text(&family.namespace_label)
    )
}

fn is_not_taken_out(family: &Family) -> String {
    if family.taken_out.is_empty() {
        "true".to_owned()
    } else {
        format!("!(value in {})", cel::texts(family.taken_out.keys()))
    }
}

/// The namespace's own value, and those that the pod's fields spell out for the family's `workloads`.
pub(super) fn values_spelt_out(family: &Family) -> String {
    let mut lists = BTreeSet::from([own_value(family)]);
    for matcher in &family.template.workloads {
        for (selector, labels) in
            [(&matcher.pod_selector, "variables.labels"), (&matcher.namespace_selector, "variables.namespaceLabels")]
        {
            for Requirement { key, values, .. } in selector {
                lists.insert(values_in(key, &format!("{labels}.map(key, key)")));
                let own = format!("[{}].map(key, key in {labels}, {labels}[key])", cel::text(key));
                lists.extend(values.iter().map(|template| values_in(template, &own)));
            }
        }
        let namespaces = matcher.namespaces.iter().flat_map(Globs::patterns);
        lists.extend(namespaces.map(|template| values_in(template, "[request.namespace]")));
        lists.extend(
            matcher.service_accounts.iter().flatten().map(|template| values_in(template, "[variables.account]")),
        );
    }
    cel::concat(lists)
}

/// The values that fill the template in to give one of `texts`. See [`each::value_in`].
pub(super) fn values_in(template: &str, texts: &str) -> String {
    let Some(start) = template.find(EACH) else { return "[]".to_owned() };
    if template == EACH {
        return texts.to_owned();
    }
    let uses = template.matches(EACH).count();
    let fixed = template.len() - uses * EACH.len();
    let value = format!("text.substring({start}, {start} + (text.size() - {fixed}) / {uses})");
    format!(
        "{texts}.map(text, text.size() >= {fixed} && {}.replace({}, {value}) == text, {value})",
        cel::text(template),
        cel::text(EACH)
    )
}
