//! What a change does to the workloads of one cluster: the difference between an audit under each policy.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use super::{Diff, joined};
use crate::audit::{Audit, audit_in};
use crate::engine::{Modes, Rule};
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
        // A pool's mode counts only where a namespace's is stricter.
        let is_draft = old.strictest_mode().max(new.strictest_mode()) == Mode::Audit;
        let modes = if is_draft { Modes::Enforce } else { Modes::EnforceLivePools };
        let audit = |policy| audit_in(modes, policy, snapshot);
        let (before, after) = (audit(old)?, audit(new)?);
        let (old, new) = (Side::new(old, &before), Side::new(new, &after));
        let mut workloads = Vec::new();
        let mut add = |effect, object: &ObjectName, detail| {
            workloads.push(WorkloadChange { effect, object: object.clone(), detail })
        };

        let (denied_before, denied_after) = (old.denials(&new), new.denials(&old));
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

        let (sent_before, sent_after, nowhere) = (old.injections(&new), new.injections(&old), BTreeSet::new());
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
        self.impact = Some(Impact { workloads, errors, notes: after.report.notes.clone() });
        Ok(())
    }
}

fn is_stranding(rule: Rule) -> bool {
    matches!(rule, Rule::NoEligibleNode | Rule::PoolCapacity)
}

/// One policy and its audit.
struct Side<'a> {
    policy: &'a Policy,
    audit: &'a Audit,
    modes: BTreeMap<&'a str, Mode>,
}

impl<'a> Side<'a> {
    fn new(policy: &'a Policy, audit: &'a Audit) -> Self {
        let namespaces_in = |mode: Mode| {
            audit.modes.get(mode.as_str()).into_iter().flatten().map(move |namespace| (namespace.as_str(), mode))
        };
        Self { policy, audit, modes: Mode::ALL.into_iter().flat_map(namespaces_in).collect() }
    }

    /// The strictest in which any of these pools treats the object.
    fn mode(&self, object: &ObjectName, pools: &[&str]) -> Mode {
        let own = self.modes.get(object.namespace.as_str()).copied().unwrap_or(self.policy.mode);
        let of_pool = |name: &&str| self.policy.pool(name, None).map_or(own, |pool| self.policy.mode_of(&pool, own));
        pools.iter().map(of_pool).max().unwrap_or(own)
    }

    /// Whether something that takes the mode `needed` is switched off here, and on under the other policy.
    fn is_only_off_here(&self, other: &Self, needed: Mode, object: &ObjectName, pools: &[&str]) -> bool {
        self.mode(object, pools) < needed && other.mode(object, pools) >= needed
    }

    fn denials(&self, other: &Self) -> BTreeMap<(&'a ObjectName, Rule, &'a str), &'a Record> {
        let denials = self.audit.report.findings.iter().filter(|record| {
            // Injection strands a pod, and `warn` injects.
            let needed = if is_stranding(record.rule) { Mode::Warn } else { Mode::Enforce };
            let pools: Vec<_> = record.pools.iter().map(|pool| pool.name.as_str()).collect();
            record.severity == Severity::Deny && !self.is_only_off_here(other, needed, &record.object, &pools)
        });
        denials.map(|record| ((&record.object, record.rule, record.path.as_str()), record)).collect()
    }

    fn injections(&self, other: &Self) -> BTreeMap<&'a ObjectName, BTreeSet<&'a str>> {
        let mut sent = BTreeMap::new();
        for injected in &self.audit.injections {
            let mut pools: BTreeSet<_> = injected.pools.iter().map(String::as_str).collect();
            pools.retain(|pool| !self.is_only_off_here(other, Mode::Warn, &injected.object, &[pool]));
            sent.insert(&injected.object, pools);
        }
        sent
    }
}
