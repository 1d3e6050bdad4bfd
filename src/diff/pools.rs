//! One pool against its counterpart: who may use it, who is sent to it, and which nodes it is.

use std::collections::BTreeSet;
use std::slice;

use super::Category::{AccessGained, AccessLost, Looser, Other, Placement, Stricter};
use super::pairing::{Pair, hard_taints};
use super::pod_sets::{Pods, minus};
use super::{Comparison, joined};
use crate::model::{NodeConstraints, Requirement};
use crate::policy::{self, Globs, Matcher, OnOutage, Policy, Pool, each};

impl Comparison<'_> {
    pub(super) fn compare_pool(&mut self, pair: &Pair) {
        match pair {
            Pair::Added(pool) => self.added_pool(pool),
            Pair::Removed(pool) => self.removed_pool(pool),
            Pair::Kept { old, new } => {
                self.compare_allow(old, new);
                self.compare_workloads(old, new);
                self.compare_confinement(old, new);
                self.compare_nodes(old, new);
                self.compare_pool_settings(old, new);
            }
        }
    }

    fn added_pool(&mut self, pool: &Pool) {
        let name = Some(pool.name.as_str());
        if pool.has_hard_taints() {
            self.add_for(&minus(&allowed(pool), &[]), AccessGained, name, "the pool is new");
        }
        self.add_for(&minus(&pool.workloads, &[]), Placement, name, "now sent here");
        self.add(Other, name, format!("added, with {}", describe_nodes(pool)));
    }

    fn removed_pool(&mut self, pool: &Pool) {
        let name = Some(pool.name.as_str());
        if pool.is_reserved() {
            let detail = format!("the pool is gone, so it no longer guards nodes with {}", joined(hard_taints(pool)));
            let sets = if guards(self.new, pool) { Pods::possibly_everyone() } else { Pods::everyone() };
            self.add_for(&sets, AccessGained, name, &detail);
        }
        if pool.confines {
            self.add_for(&minus(&pool.workloads, &[]), AccessGained, None, &no_longer_confined(pool));
        }
        self.add_for(&minus(&pool.workloads, &[]), Placement, name, "no longer sent here");
        self.add(Other, name, "removed, so a label that names it is an unknown pool");
    }

    fn compare_allow(&mut self, old: &Pool, new: &Pool) {
        let name = Some(new.name.as_str());
        let (gained, lost) = (minus(&allowed(new), &allowed(old)), minus(&allowed(old), &allowed(new)));
        let before = match &old.allow {
            Some(allow) if !allow.is_empty() => minus(allow, &[]).into_iter().map(|pods| pods.words).collect(),
            _ => vec!["nobody".to_owned()],
        };
        let detail = match (new.is_reserved(), before.as_slice()) {
            (false, [only]) => format!("it is no longer reserved, and was for {only}"),
            (false, _) => "it is no longer reserved".to_owned(),
            (true, _) => "allow now includes them".to_owned(),
        };
        self.add_for(&gained, AccessGained, name, &detail);
        let detail = match old.allow {
            Some(_) => "allow no longer includes them all".to_owned(),
            None => {
                let now: Vec<_> = minus(&allowed(new), &[]).into_iter().map(|pods| pods.words).collect();
                format!("it is now reserved for {}", if now.is_empty() { "nobody".to_owned() } else { now.join("; ") })
            }
        };
        self.add_for(&lost, AccessLost, name, &detail);
        if old.is_reserved() != new.is_reserved() && gained.is_empty() && lost.is_empty() {
            // Some rules ask only whether a pool is reserved.
            self.add(Other, name, if new.is_reserved() { "now reserved, for everyone" } else { "no longer reserved" });
        }

        // A pod that workloads selected all along moves when allow lets it in or shuts it out.
        let is_selected = |pods: &Pods| {
            [old, new].iter().all(|pool| minus(slice::from_ref(&pods.matcher), &pool.workloads).is_empty())
        };
        let may_be_selected = |pods: &Pods| {
            [old, new].iter().all(|pool| pool.workloads.iter().any(|sent| sent.may_overlap(&pods.matcher)))
        };
        for (sets, of_all, of_some) in [
            (gained, "now sent here", "now sent here, as far as workloads selects them"),
            (lost, "no longer sent here, unless allow has them", "no longer sent here, if workloads selected them"),
        ] {
            let (all, mut some): (Vec<_>, Vec<_>) = sets.into_iter().partition(is_selected);
            some.retain(may_be_selected);
            self.add_for(&all, Placement, name, of_all);
            self.add_for(&some, Placement, name, of_some);
        }
    }

    fn compare_workloads(&mut self, old: &Pool, new: &Pool) {
        let name = Some(new.name.as_str());
        let (more, fewer) = (minus(&new.workloads, &old.workloads), minus(&old.workloads, &new.workloads));
        let (sent, barred): (Vec<_>, Vec<_>) =
            more.into_iter().partition(|pods| minus(slice::from_ref(&pods.matcher), &allowed(new)).is_empty());
        self.add_for(&sent, Placement, name, "now sent here");
        self.add_for(&barred, Placement, name, "now sent here, as far as allow has them");
        self.add_for(&fewer, Placement, name, "no longer sent here");
        let is_same = sent.is_empty() && barred.is_empty() && fewer.is_empty();
        if is_same && places_of_each(old) != places_of_each(new) {
            self.add_for(&Pods::possibly_everyone(), Placement, name, "workloads takes $(each) from other fields");
        }
    }

    fn compare_confinement(&mut self, old: &Pool, new: &Pool) {
        let kept = |pool: &Pool| if pool.confines { pool.workloads.clone() } else { Vec::new() };
        let mut freed = minus(&kept(old), &kept(new));
        freed.retain(|pods| may_be_allowed(old, pods));
        if old.confines && freed.is_empty() {
            // A pool confines only the pods that it allows.
            freed = minus(&allowed(old), &allowed(new));
            freed.retain(|pods| old.workloads.iter().any(|sent| sent.may_overlap(&pods.matcher)));
        }
        self.add_for(&freed, AccessGained, None, &no_longer_confined(old));
        let detail = format!("now confined to {}, so the pool label cannot take them elsewhere", new.name);
        let mut held = minus(&kept(new), &kept(old));
        held.retain(|pods| may_be_allowed(new, pods));
        self.add_for(&held, AccessLost, None, &detail);
        if old.confines != new.confines && freed.is_empty() && held.is_empty() {
            self.diff.notes.push(format!("confine changed on {}, which keeps no pod by it", new.name));
        }
    }

    fn compare_nodes(&mut self, old: &Pool, new: &Pool) {
        let name = Some(new.name.as_str());
        let changes_so_far = self.diff.changes.len();
        let (old_taints, new_taints) = (describe_taints(old), describe_taints(new));
        if old_taints != new_taints {
            self.add(Placement, name, format!("its taints go from {} to {}", joined(old_taints), joined(new_taints)));
        }
        let keeps_nodes = implies(&old.requirements, &new.requirements);
        let has_same_labels = keeps_nodes && implies(&new.requirements, &old.requirements);
        if !has_same_labels {
            let [from, to] = [old, new].map(|pool| joined(&pool.requirements));
            self.add(Placement, name, format!("its nodes' labels go from {from} to {to}"));
        }
        let [from, to] = [old, new].map(describe_placement);
        if from != to {
            self.add(Placement, name, format!("its placement goes from {from} to {to}"));
        }
        if self.diff.changes.len() > changes_so_far {
            self.diff.reshaped_pools.insert(new.name.clone());
        }

        // The nodes are not changed by the policy, and may well stay as the old one describes them.
        let (old_hard, new_hard) = (hard_taints(old), hard_taints(new));
        let rests_on_labels = new_hard.len() > 1 || shares_a_taint(self.new, new);
        let may_lose_nodes = !keeps_nodes || (new.requirements.is_empty() && !old.requirements.is_empty());
        if old.is_reserved() && new.is_reserved() && (new_hard != old_hard || may_lose_nodes && rests_on_labels) {
            let detail = format!("nodes that still have {} may no longer be guarded", describe_nodes(old));
            self.add_for(&Pods::possibly_everyone(), AccessGained, name, &detail);
        }
        let is_elsewhere =
            !new_hard.is_subset(&old_hard) || !has_same_labels || !old.is_required() && new.is_required();
        if is_elsewhere && shares_a_taint(self.new, new) {
            let mut sets = minus(&allowed(new), &[]);
            sets.iter_mut().for_each(|pods| pods.is_certain = false);
            self.add_for(&sets, AccessGained, name, "it now reaches other nodes with a taint that a reserved pool has");
        }
    }

    fn compare_pool_settings(&mut self, old: &Pool, new: &Pool) {
        let name = Some(new.name.as_str());
        if old.name != new.name {
            self.add(
                Other,
                name,
                format!("renamed from {}, so a label with the old name is an unknown pool", old.name),
            );
        }
        let (from, to) = (label_of_family(self.old, old), label_of_family(self.new, new));
        if from != to && old.is_template() && new.is_template() {
            self.add(Placement, name, format!("its values come from the label {}, not {}", joined(to), joined(from)));
        }
        let (from, to) = (old.mode, new.mode);
        let detail = format!("its mode goes from {} to {}", from.as_str(), to.as_str());
        let refused = self.old.mode_of(old, self.old.strictest_mode()) == policy::Mode::Enforce;
        if refused && to < from && (old.is_reserved() || old.confines) {
            self.add_for(&Pods::everyone(), AccessGained, name, &format!("{detail}, which refuses nobody"));
        } else if from != to {
            self.add(if to < from { Looser } else { Stricter }, name, detail);
        }
        match (old.on_outage, new.on_outage) {
            (OnOutage::Refuse, OnOutage::Admit) => {
                self.add(Looser, name, "in an outage its pods are admitted uninjected")
            }
            (OnOutage::Admit, OnOutage::Refuse) => self.add(Stricter, name, "in an outage its pods are refused"),
            _ => {}
        }
        if old.is_autoscaled != new.is_autoscaled {
            self.add(Other, name, if new.is_autoscaled { "now autoscaled" } else { "no longer autoscaled" });
        }
        if (&old.description, &old.contact) != (&new.description, &new.contact) {
            self.diff.notes.push(format!("the description or contact of {} changed", new.name));
        }
    }
}

pub(super) fn allowed(pool: &Pool) -> Vec<Matcher> {
    pool.allow.clone().unwrap_or_else(|| vec![Matcher::default()])
}

fn may_be_allowed(pool: &Pool, pods: &Pods) -> bool {
    pool.allow.as_ref().is_none_or(|allow| allow.iter().any(|own| own.may_overlap(&pods.matcher)))
}

fn no_longer_confined(pool: &Pool) -> String {
    format!("no longer confined to {}, so the pool label can take them elsewhere", pool.name)
}

fn implies(own: &[Requirement], wanted: &[Requirement]) -> bool {
    own == wanted || NodeConstraints::of_requirements(own).implies(wanted)
}

/// Whether the pool's tolerations open a reserved pool of the policy.
fn guards(policy: &Policy, pool: &Pool) -> bool {
    policy.pools_opened_by(pool.tolerations()).iter().any(|opened| opened.pool.is_reserved())
}

/// Whether only labels tell the pool's nodes from another's, where either is reserved.
fn shares_a_taint(policy: &Policy, pool: &Pool) -> bool {
    let is_other = |other: &Pool| other.id.rank != pool.id.rank && (other.is_reserved() || pool.is_reserved());
    pool.hard_taints().any(|own| {
        let declared = policy.taints.get(&own.taint.key).into_iter().flat_map(|key| key.with_value_of(&own.toleration));
        declared.filter_map(|declared| declared.pool.as_deref()).any(is_other)
    })
}

fn label_of_family<'p>(policy: &'p Policy, pool: &Pool) -> Option<&'p str> {
    let family = policy.families.iter().find(|family| family.template.id == pool.id)?;
    Some(&family.namespace_label)
}

/// The fields of a template's `workloads` from which a pod can name a member, whether or not their entry selects it.
fn places_of_each(pool: &Pool) -> BTreeSet<(&'static str, &str, &str)> {
    let mut places = BTreeSet::new();
    for matcher in &pool.workloads {
        for (field, selector) in [("pod", &matcher.pod_selector), ("namespace", &matcher.namespace_selector)] {
            for own in selector {
                let texts = own.values.iter().chain([&own.key]);
                places.extend(texts.map(|text| (field, own.key.as_str(), text.as_str())));
            }
        }
        places.extend(matcher.namespaces.iter().flat_map(Globs::patterns).map(|text| ("namespaces", "", text)));
        places.extend(matcher.service_accounts.iter().flatten().map(|text| ("accounts", "", text.as_str())));
    }
    places.retain(|(.., text)| each::is_template(text));
    places
}

fn describe_taints(pool: &Pool) -> BTreeSet<String> {
    let describe = |own: &policy::PoolTaint| match own.toleration.toleration_seconds {
        Some(seconds) => format!("{own} for {seconds}s"),
        None => own.to_string(),
    };
    pool.taints.iter().map(describe).collect()
}

fn describe_nodes(pool: &Pool) -> String {
    format!("the taints {} and the labels {}", joined(describe_taints(pool)), joined(&pool.requirements))
}

fn describe_placement(pool: &Pool) -> String {
    match pool.placement {
        policy::Placement::Required => "required".to_owned(),
        policy::Placement::Preferred => format!("preferred with weight {}", pool.weight),
        policy::Placement::None => "none".to_owned(),
    }
}
