//! The modes that an audit supposes, and what it says of a policy that is rolled out in stages.

use std::collections::{BTreeMap, HashSet};

use super::Audit;
use crate::engine::{Modes, Rule};
use crate::policy::{Mode, Namespace, Policy, Severity};
use crate::snapshot::Survey;
use crate::text::{listed, quoted};

#[derive(Clone, Copy, Default)]
pub(crate) enum Premise<'p> {
    /// Every namespace and every pool is in `enforce`.
    #[default]
    Enforced,
    /// Every namespace is in `enforce`, and a pool keeps its own mode.
    PoolsAsConfigured,
    /// The same, but a namespace keeps its mode if this policy gives it another.
    ComparedWith(&'p Policy),
}

impl Premise<'_> {
    pub(super) fn modes_in(self, survey: &Survey<'_>, namespace: Namespace<'_>) -> Modes {
        let mode_under = |policy| survey.mode_under(policy, namespace);
        match self {
            Self::Enforced => Modes::Enforce,
            Self::ComparedWith(other) if mode_under(other) != mode_under(survey.policy) => Modes::Configured,
            Self::ComparedWith(_) | Self::PoolsAsConfigured => Modes::EnforceNamespaces,
        }
    }
}

impl Audit {
    /// Takes over the denials of an audit in which some pools stay in `audit`. Their workloads go to the next pool
    /// or to none, and may fare worse there.
    pub(super) fn add_what_differs(&mut self, mut meanwhile: Self) {
        let denials = self.report.findings.iter().filter(|record| record.severity == Severity::Deny);
        let known: HashSet<_> = denials.map(|record| (&record.object, record.rule)).collect();
        let mut added = meanwhile.report.findings;
        added.retain(|record| record.severity == Severity::Deny && !known.contains(&(&record.object, record.rule)));
        for record in &mut added {
            record.add_to_problem("That is so while the pools in audit stay there.");
        }
        // Its advice, to recreate the pods, would take them down.
        let denied: HashSet<_> = added.iter().map(|record| &record.object).collect();
        self.report.findings.retain(|record| record.rule != Rule::MissingPlacement || !denied.contains(&record.object));
        self.report.findings.splice(..0, added);

        meanwhile.report.errors.retain(|error| !self.report.errors.contains(error));
        self.report.errors.append(&mut meanwhile.report.errors);
        meanwhile.overflows.retain(|overflow| self.overflows.iter().all(|own| own.pool != overflow.pool));
        self.overflows.append(&mut meanwhile.overflows);
        for (pool, meanwhile) in self.pools.iter_mut().zip(meanwhile.pools) {
            pool.has_users |= meanwhile.has_users;
        }
    }
}

/// `modes` has the namespaces in each mode.
pub(super) fn modes_note(policy: &Policy, modes: &BTreeMap<&str, Vec<String>>) -> Option<String> {
    let softened = policy.pools_and_templates().filter(|pool| policy.mode_of(pool, Mode::Enforce) != Mode::Enforce);
    let softened: Vec<_> =
        softened.map(|pool| format!("{} for the pool {}", pool.mode.as_str(), quoted(&pool.name))).collect();
    if policy.modes.is_empty() && softened.is_empty() {
        return None;
    }
    let today = modes.iter().map(|(mode, namespaces)| format!("{mode} in {}", listed(namespaces))).chain(softened);
    Some(format!("everything was judged as in enforce. The policy has {}", today.collect::<Vec<_>>().join("; ")))
}
