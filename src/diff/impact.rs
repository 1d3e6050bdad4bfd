//! What a change does to the workloads of one cluster: the difference between an audit under each policy.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use super::{Diff, joined};
use crate::audit::{Audit, Premise, audit_in};
use crate::engine::Rule;
use crate::findings::{ObjectName, Record};
use crate::policy::{Mode, Policy, Severity};
use crate::snapshot::{Error, Snapshot};

#[derive(Debug, Default, Serialize)]
pub struct Impact {
    pub workloads: Vec<WorkloadChange>,
    /// Why the list may be incomplete.
    pub errors: Vec<String>,
    pub notes: Vec<String>,
}

#[derive(Debug, Serialize)]
pub struct WorkloadChange {
    pub effect: Effect,
    #[serde(flatten)]
    pub object: ObjectName,
    pub detail: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Effect {
    Denied,
    Stranded,
    Moved,
    /// It was denied or stranded, and is no longer.
    Cleared,
}

impl Diff {
    /// Fills in [`Self::impact`]. A namespace's mode that the change leaves alone counts as `enforce`, as in any audit.
    pub fn measure_on(&mut self, snapshot: &Snapshot, old: &Policy, new: &Policy) -> Result<(), Error> {
        let before = audit_in(Premise::ComparedWith(new), old, snapshot)?;
        let after = audit_in(Premise::ComparedWith(old), new, snapshot)?;
        let mut workloads = Vec::new();
        let mut add = |effect, object: &ObjectName, detail| {
            workloads.push(WorkloadChange { effect, object: object.clone(), detail })
        };

        let (denied_before, denied_after) = (denials(&before), denials(&after));
        for (key @ (object, rule, _), record) in &denied_after {
            if !denied_before.contains_key(key) {
                let effect = if is_stranding(*rule) { Effect::Stranded } else { Effect::Denied };
                add(effect, object, format!("{}: {}", rule.id(), record.message));
            }
        }
        let still_denied: BTreeSet<_> = denied_after.keys().map(|(object, rule, _)| (object, rule)).collect();
        let was_denied: BTreeSet<_> = denied_before.keys().map(|(object, rule, _)| (object, rule)).collect();
        for (object, rule) in was_denied.difference(&still_denied) {
            add(Effect::Cleared, object, format!("{} no longer applies", rule.id()));
        }

        let (sent_before, sent_after, nowhere) = (injections(&before), injections(&after), BTreeSet::new());
        for object in sent_before.keys().chain(sent_after.keys()).collect::<BTreeSet<_>>() {
            let [from, to] = [&sent_before, &sent_after].map(|sent| sent.get(object).unwrap_or(&nowhere));
            let describe = |pools: &BTreeSet<&str>| if pools.is_empty() { "no pool".to_owned() } else { joined(pools) };
            if from != to {
                add(Effect::Moved, object, format!("from {} to {}", describe(from), describe(to)));
            } else if let Some(pool) = to.iter().find(|pool| self.reshaped_pools.contains(**pool)) {
                add(Effect::Moved, object, format!("stays in {pool}, which now injects something else"));
            }
        }
        workloads.sort_by_key(|change| change.effect);

        let errors = before.report.errors.iter().chain(&after.report.errors).map(ToString::to_string);
        let errors = errors.collect::<BTreeSet<_>>().into_iter().collect();
        let mut notes = after.report.notes.clone();
        if [Mode::Audit, Mode::Warn]
            .into_iter()
            .any(|mode| !namespaces_in(&before, mode).is_disjoint(&namespaces_in(&after, mode)))
        {
            notes.push("a namespace whose mode does not change was judged as in enforce".to_owned());
        }
        self.impact = Some(Impact { workloads, errors, notes });
        Ok(())
    }
}

fn is_stranding(rule: Rule) -> bool {
    matches!(rule, Rule::NoEligibleNode | Rule::PoolCapacity)
}

fn namespaces_in(audit: &Audit, mode: Mode) -> BTreeSet<&String> {
    audit.modes.get(mode.as_str()).into_iter().flatten().collect()
}

fn denials(audit: &Audit) -> BTreeMap<(&ObjectName, Rule, &str), &Record> {
    let denials = audit.report.findings.iter().filter(|record| record.severity == Severity::Deny);
    denials.map(|record| ((&record.object, record.rule, record.path.as_str()), record)).collect()
}

fn injections(audit: &Audit) -> BTreeMap<&ObjectName, BTreeSet<&str>> {
    audit.injections.iter().map(|own| (&own.object, own.pools.iter().map(String::as_str).collect())).collect()
}
