//! All that is neither a pool nor an exemption: modes, ignored namespaces, node agents, severities and known taints.

use std::collections::BTreeSet;

use super::Category::{AccessGained, AccessLost, Looser, Stricter};
use super::pod_sets::{Pods, both_minus, minus};
use super::{Comparison, joined};
use crate::engine::Rule;
use crate::model::Controller;
use crate::policy::{ANY_VALUE, DeclaredTaints, Globs, Matcher, Mode, Policy, Severity};

impl Comparison<'_> {
    pub(super) fn compare_settings(&mut self) {
        self.compare_modes();
        self.compare_ignored_namespaces();
        self.compare_node_agents();
        Rule::ALL.iter().for_each(|rule| self.compare_severity(*rule));
        self.compare_known("knownTaints", &self.old.taints, &self.new.taints);
        self.compare_known("knownDeviceTaints", &self.old.device_taints, &self.new.device_taints);
        let [from, to] = [self.old, self.new].map(|policy| policy.max_toleration_seconds);
        if from != to {
            let category = if to.unwrap_or(i64::MAX) > from.unwrap_or(i64::MAX) { Looser } else { Stricter };
            self.add(category, None, format!("maxTolerationSeconds goes from {} to {}", joined(from), joined(to)));
        }
    }

    /// The first match wins, so each entry of one list is met with each of the other, less all that come before either.
    fn compare_modes(&mut self) {
        let (old, new) = (modes_of(self.old), modes_of(self.new));
        if old == new {
            return;
        }
        for (old_position, (old_matcher, from)) in old.iter().enumerate() {
            for (new_position, (new_matcher, to)) in new.iter().enumerate() {
                if from == to || !old_matcher.may_overlap(new_matcher) {
                    continue;
                }
                let earlier = old[..old_position].iter().chain(&new[..new_position]);
                let earlier: Vec<_> = earlier.map(|(matcher, _)| matcher.clone()).collect();
                let mut sets = both_minus(old_matcher, new_matcher, &earlier);
                for pods in &mut sets {
                    if earlier.iter().any(|own| own.namespaces.is_some() && own.may_overlap(&pods.matcher)) {
                        pods.words += ", unless an earlier entry of modes matches";
                    }
                }
                let (category, result) = match (from, to) {
                    (Mode::Enforce, _) => (self.if_reserved(AccessGained, Looser), ", which refuses nobody"),
                    _ if to < from => (Looser, ", which injects nothing"),
                    _ => (Stricter, ""),
                };
                let detail = format!("the mode goes from {} to {}{result}", from.as_str(), to.as_str());
                self.add_for(&sets, category, None, &detail);
            }
        }
    }

    fn compare_ignored_namespaces(&mut self) {
        let [old, new] = [self.old, self.new].map(|policy| {
            let names = policy.ignored_namespaces().into_iter().map(str::to_owned).collect();
            [Matcher { namespaces: Some(Globs::new(names)), ..Matcher::default() }]
        });
        let category = self.if_reserved(AccessGained, Looser);
        self.add_for(&minus(&new, &old), category, None, "now ignored: neither changed nor checked");
        self.add_for(&minus(&old, &new), self.if_reserved(AccessLost, Stricter), None, "no longer ignored");
    }

    fn compare_node_agents(&mut self) {
        let daemons_in = |namespaces: Option<Globs>| {
            vec![Matcher { namespaces, kinds: Some(vec![Controller::DaemonSet]), ..Matcher::default() }]
        };
        let (old, new) = (&self.old.node_agent_namespaces, &self.new.node_agent_namespaces);
        let [was_trusted, is_trusted] = [old, new].map(|own| own.clone().map(Some).map(daemons_in).unwrap_or_default());
        let (gained, lost) = (self.if_reserved(AccessGained, Looser), self.if_reserved(AccessLost, Stricter));
        self.add_for(&minus(&is_trusted, &was_trusted), gained, None, "now node agents, which may run on every node");
        self.add_for(&minus(&was_trusted, &is_trusted), lost, None, "no longer node agents");
        match (old, new) {
            (Some(_), None) => self.add(Looser, None, "any DaemonSet may now tolerate everything"),
            (None, Some(_)) => self.add(Stricter, None, "only node agents may now tolerate everything"),
            _ => {}
        }
    }

    fn compare_severity(&mut self, rule: Rule) {
        let describe = |severity: Option<Severity>| severity.map_or("off", Severity::as_str);
        // To name a rule's usual severity is no change, unless some of its findings have another by default.
        for default in rule.default_severities() {
            let [from, to] = [self.old, self.new].map(|policy| policy.severity(rule.id(), default));
            if from == to {
                continue;
            }
            let part = if default == rule.default_severity() { "" } else { ", in some cases," };
            let detail = format!("the rule {}{part} goes from {} to {}", rule.id(), describe(from), describe(to));
            if rule == Rule::PoolAccess && from == Some(Severity::Deny) {
                return self.add_for(&Pods::everyone(), self.if_reserved(AccessGained, Looser), None, &detail);
            }
            return self.add(if to < from { Looser } else { Stricter }, None, detail);
        }
    }

    fn compare_known(&mut self, field: &str, old: &DeclaredTaints, new: &DeclaredTaints) {
        let (old, new) = (known(old), known(new));
        for (category, verb, ours, theirs) in [(Looser, "gains", &new, &old), (Stricter, "loses", &old, &new)] {
            if !ours.is_subset(theirs) {
                self.add(category, None, format!("{field} {verb} {}", joined(ours.difference(theirs))));
            }
        }
    }
}

/// The entries of `modes`, and last the one for every other namespace.
fn modes_of(policy: &Policy) -> Vec<(Matcher, Mode)> {
    let entries = policy.modes.iter().map(|entry| (entry.matcher.clone(), entry.mode));
    entries.chain([(Matcher::default(), policy.mode)]).collect()
}

/// The taints that are declared by no pool, each in one spelling.
fn known(taints: &DeclaredTaints) -> BTreeSet<String> {
    let mut known: BTreeSet<_> = taints.globs().patterns().map(str::to_owned).collect();
    for (key, declarations) in taints.keys() {
        for declared in declarations.all.iter().filter(|declared| declared.pool.is_none()) {
            known.insert(match (declared.value.as_str(), declared.effect) {
                (ANY_VALUE, None) => key.to_owned(),
                (value, None) => format!("{key}={value}"),
                ("", Some(effect)) => format!("{key}:{effect}"),
                (value, Some(effect)) => format!("{key}={value}:{effect}"),
            });
        }
    }
    known
}
