//! A pool for each value of a namespace label.
//!
//! Every value is reserved, whether or not a namespace has it, so the members cannot be listed. Each is made from the
//! template when a namespace, a label, a toleration or a node names its value. The template itself, with `$(each)` left
//! in place, stands for all the members that nothing names: `allow` lets it through only if it lets them all.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::each::{self, EACH};
use super::{ANY_VALUE, Candidate, Globs, Pool, PoolId};
use crate::model::names::{VALUE_SYNTAX, is_label_key, is_label_value};
use crate::model::{Labels, Operator, Taint};
use crate::text::quoted;

#[derive(Clone, Debug)]
pub struct Family {
    pub namespace_label: String,
    pub template: Arc<Pool>,
    /// The values that have no member, each with the written pool that has its taint instead.
    pub taken_out: BTreeMap<String, PoolId>,
}

impl Family {
    pub(super) fn new(namespace_label: String, template: Pool, written: &[Arc<Pool>]) -> Self {
        let mut taken_out = BTreeMap::new();
        for pool in written {
            for value in values_taken_by(&template, pool) {
                taken_out.insert(value.to_owned(), pool.id.clone());
            }
        }
        Self { namespace_label, template: Arc::new(template), taken_out }
    }

    /// `None` for a value that is taken out. The member is reserved even if its name or taint is not valid.
    pub fn member(&self, value: &str) -> Option<Arc<Pool>> {
        if self.taken_out.contains_key(value) {
            return None;
        }
        let id = PoolId { rank: self.template.id.rank, value: Some(value.into()) };
        Some(Arc::new(Pool { id, ..self.template.filled(value) }))
    }

    pub fn value_of<'l>(&self, namespace_labels: &'l Labels) -> Option<&'l str> {
        namespace_labels.get(&self.namespace_label).map(String::as_str)
    }

    pub fn value_in_name<'n>(&self, pool_name: &'n str) -> Option<&'n str> {
        each::value_in(&self.template.name, pool_name).filter(|value| is_label_value(value))
    }

    /// The members whose `workloads` might select the pod: its namespace's own, then those that its fields spell out.
    pub fn members_for(&self, candidate: &Candidate<'_>) -> impl Iterator<Item = Arc<Pool>> {
        let own = candidate.namespace_labels.and_then(|labels| self.value_of(labels));
        let mut values: Vec<&str> = own.into_iter().collect();
        for matcher in &self.template.workloads {
            let pod_labels = candidate.pod.map(|pod| &pod.metadata.labels);
            for (selector, labels) in
                [(&matcher.pod_selector, pod_labels), (&matcher.namespace_selector, candidate.namespace_labels)]
            {
                for (key, value) in labels.into_iter().flatten() {
                    values.extend(each::values_in_label(selector, key, std::slice::from_ref(value)));
                }
            }
            // Beside a wildcard, `$(each)` could stand for several parts of a name, so there it spells out nothing.
            let namespaces = matcher
                .namespaces
                .iter()
                .flat_map(Globs::patterns)
                .map(|template| (template, candidate.namespace.name()));
            let account = candidate.pod.map(|pod| pod.spec.service_account());
            let accounts = matcher.service_accounts.iter().flatten().map(|template| (template.as_str(), account));
            values.extend(namespaces.chain(accounts).filter_map(|(template, name)| each::value_in(template, name?)));
        }
        values.sort_by_key(|value| (Some(*value) != own, *value));
        values.dedup();
        values.into_iter().filter_map(|value| self.member(value))
    }

    /// The members that one of these node labels might belong to.
    pub(super) fn members_labelling<'a>(
        &self,
        labels: impl Iterator<Item = (&'a str, &'a [String])>,
    ) -> Vec<Arc<Pool>> {
        // Constraints that leave a label several values keep a pod on no one member.
        let labels = labels.filter(|(_, values)| values.len() <= 1);
        let values = labels.flat_map(|(key, values)| each::values_in_label(&self.template.requirements, key, values));
        let mut members: Vec<_> = values.filter_map(|value| self.member(value)).collect();
        if !self.template.requirements.iter().any(each::is_in) {
            members.push(self.template.clone());
        }
        members
    }

    pub(super) fn members_tainting(&self, taints: &[Taint]) -> Vec<Arc<Pool>> {
        let values = taints.iter().flat_map(|taint| self.values_in_taint(&taint.key, &taint.value));
        values.filter_map(|value| self.member(value)).collect()
    }

    /// The values of the members that have a taint with this key and value.
    pub(super) fn values_in_taint<'t>(&self, key: &str, value: &'t str) -> impl Iterator<Item = &'t str> {
        let own = self.template.taints.iter().filter(move |own| own.taint.key == key);
        own.filter_map(move |own| each::value_in(&own.taint.value, value))
    }
}

/// The values whose members would have all of this written pool's hard taints. Where the members' taints do not differ,
/// its labels tell which.
pub(super) fn values_taken_by<'p>(template: &Pool, written: &'p Pool) -> Vec<&'p str> {
    let mut values = Vec::new();
    if template.hard_taints().any(|own| each::is_template(&own.taint.value)) {
        for theirs in written.hard_taints().filter(|theirs| theirs.taint.value != ANY_VALUE) {
            let same_key = template.hard_taints().filter(|own| own.taint.key == theirs.taint.key);
            values.extend(same_key.filter_map(|own| each::value_in(&own.taint.value, &theirs.taint.value)));
        }
    } else if written.has_hard_taints() {
        for requirement in written.requirements.iter().filter(|own| own.operator == Operator::In) {
            values.extend(each::values_in_label(&template.requirements, &requirement.key, &requirement.values));
        }
    }
    values.retain(|value| {
        let member = template.filled(value);
        written.hard_taints().all(|theirs| member.hard_taints().any(|own| own.taint == theirs.taint))
    });
    values
}

/// What the API server would refuse in the pool's name, taints or labels, once its value is filled in.
pub(super) fn syntax_fault(member: &Pool) -> Option<String> {
    let taint_values = member.taints.iter().map(|own| &own.taint.value).filter(|value| *value != ANY_VALUE);
    let mut values = taint_values.chain(member.requirements.iter().flat_map(|own| &own.values));
    let (what, text) = if member.name.is_empty() || !is_label_value(&member.name) {
        ("pool name", &member.name)
    } else if let Some(value) = values.find(|value| !is_label_value(value)) {
        ("taint or label value", value)
    } else {
        ("label key", &member.requirements.iter().find(|own| !is_label_key(&own.key))?.key)
    };
    Some(format!("{EACH} gives {}, which is not a valid {what} ({VALUE_SYNTAX})", quoted(text)))
}
