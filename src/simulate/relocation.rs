//! Finds nodes for the replacements of some pods, on the cluster as it would be.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use super::{Eviction, PodName, Stranded};
use crate::engine::{Missing, Modes};
use crate::model::{Effect, PodSpec, Taint};
use crate::policy::Gap;
use crate::scheduler::eviction::{Fate, fate};
use crate::scheduler::{Occupancy, PodId, Scheduler, WholePod, packing};
use crate::snapshot::{Blindness, ClaimFollower, Error, Key, Kind, NewNode, Shape, StoredPod, Successors, Survey};
use crate::text::listed;

/// The cluster's pods in two parts. The last three lists have an entry for each pod that is asked about.
#[derive(Default)]
pub(super) struct Roster<'a> {
    pub bound: Vec<WholePod<'a>>,
    /// Its replacement or, for a pod that has no node yet, itself.
    pub waiting: Vec<WholePod<'a>>,
    pub stored: Vec<(&'a Key, &'a StoredPod)>,
    remarks: Vec<Remarks>,
}

struct Remarks {
    /// Why the webhook would refuse the replacement.
    refusal: Option<String>,
    blindness: Blindness,
}

/// What becomes of a replacement.
#[derive(Clone)]
pub(super) enum Destination {
    Node { name: String, is_tight: bool },
    NewNode(String),
    Nowhere(String),
}

impl<'a> Roster<'a> {
    pub fn new(survey: &Survey<'a>, is_asked_about: impl Fn(&StoredPod) -> bool) -> Result<Self, Error> {
        let (mut roster, mut claims) = (Self::default(), ClaimFollower::new(survey.snapshot));
        let taints = survey.nodes.all.iter().flat_map(|whole| &whole.node.taints);
        let evicting: BTreeSet<_> = taints.filter(|taint| taint.effect == Effect::NoExecute).collect();
        for group in survey.snapshot.groups().values() {
            let (mut successors, mut lasting) = (None, HashMap::new());
            for &(key, pod) in &group.pods {
                if !(pod.is_active() && survey.snapshot.is_judged(&key.0) && is_asked_about(pod)) {
                    roster.bound.extend(survey.as_bound(key, pod));
                    continue;
                }
                let (shape, refusal) = if pod.node.is_empty() {
                    (pod.pinned_shape(), None)
                } else {
                    let next =
                        successors.get_or_insert_with(|| Successors::new(survey, group, Modes::Configured)).of(pod);
                    if next.outcome.missing.iter().any(|missing| matches!(missing, Missing::NamespaceLabels(_))) {
                        return Err(Error::Incomplete("Namespace objects with the labels that the policy selects by"));
                    }
                    if next.outcome.gaps.contains(&Gap::Claims) && !survey.snapshot.has_read(Kind::DeviceClaimTemplates)
                    {
                        return Err(Error::Incomplete("claims with the device classes that the policy selects by"));
                    }
                    let denial = next.outcome.findings.iter().find(|finding| finding.denies());
                    let spec = lasting
                        .entry(Arc::as_ptr(&next.shape.spec))
                        .or_insert_with(|| without_reprieves(&next.shape.spec, &evicting));
                    let shape = Shape { spec: spec.clone(), ..next.shape.clone() };
                    (shape, denial.map(|finding| format!("the webhook would refuse its replacement: {finding}")))
                };
                let followed = claims.for_new_pod(&key.0, &pod.claims);
                roster
                    .remarks
                    .push(Remarks { refusal, blindness: followed.blindness(survey.snapshot, &shape.demands) });
                roster.waiting.push(shape.to_whole(&key.0, followed.attachments, survey.nodes.find(&pod.node)));
                roster.stored.push((key, pod));
            }
        }
        Ok(roster)
    }

    pub fn name(&self, survey: &Survey<'_>, pod: PodId) -> PodName {
        PodName::of(survey.snapshot, self.stored[pod].0, self.stored[pod].1)
    }

    /// Places the pods together, on top of `occupancy`, which is left as they would leave it.
    pub fn relocate<'s>(
        &self,
        survey: &Survey<'_>,
        scheduler: &Scheduler<'s>,
        occupancy: &mut Occupancy<'s>,
        pods: &[PodId],
    ) -> BTreeMap<PodId, Destination> {
        let admitted: Vec<_> = pods.iter().copied().filter(|pod| self.remarks[*pod].refusal.is_none()).collect();
        // Replicas are alike, so a fit is tight only if fewer of them are placed, not if others are.
        let families: Vec<_> = admitted.chunk_by(|a, b| self.are_replicas(*a, *b)).collect();
        let (mut best, mut fewest) = (None, vec![usize::MAX; families.len()]);
        for run in packing::runs(scheduler, occupancy, &admitted) {
            let placed: Vec<_> =
                families.iter().map(|own| own.iter().filter(|pod| run.nodes[**pod].is_some()).count()).collect();
            fewest.iter_mut().zip(&placed).for_each(|(fewest, placed)| *fewest = (*fewest).min(*placed));
            let total: usize = placed.iter().sum();
            if best.as_ref().is_none_or(|(most, _, _)| total > *most) {
                best = Some((total, placed, run));
            }
        }
        let Some((_, placed, run)) = best else { return BTreeMap::new() };
        *occupancy = run.occupancy;
        let mut destinations = BTreeMap::new();
        for (position, family) in families.into_iter().enumerate() {
            let mut failures = HashMap::new();
            for &pod in family {
                let destination = match run.nodes[pod] {
                    Some(node) => Destination::Node {
                        name: survey.nodes.name(node).to_owned(),
                        is_tight: fewest[position] < placed[position],
                    },
                    None if !self.waiting[pod].attachments.is_empty() => {
                        self.beyond_present_nodes(survey, scheduler, occupancy, pod)
                    }
                    None => (failures.entry(scheduler.eligible(pod)))
                        .or_insert_with(|| self.beyond_present_nodes(survey, scheduler, occupancy, pod))
                        .clone(),
                };
                destinations.insert(pod, destination);
            }
        }
        for &pod in pods {
            destinations.extend(self.remarks[pod].refusal.clone().map(|refusal| (pod, Destination::Nowhere(refusal))));
        }
        destinations
    }

    fn are_replicas(&self, one: PodId, other: PodId) -> bool {
        Arc::ptr_eq(&self.waiting[one].spec, &self.waiting[other].spec)
    }

    /// For one pod alone, which takes no room from the next.
    pub fn destination<'s>(
        &self,
        survey: &Survey<'_>,
        scheduler: &Scheduler<'s>,
        occupancy: &Occupancy<'s>,
        pod: PodId,
    ) -> Destination {
        match scheduler.any_open_node(occupancy, pod) {
            Some(node) => Destination::Node { name: survey.nodes.name(node).to_owned(), is_tight: false },
            None => self.beyond_present_nodes(survey, scheduler, occupancy, pod),
        }
    }

    fn beyond_present_nodes<'s>(
        &self,
        survey: &Survey<'_>,
        scheduler: &Scheduler<'s>,
        occupancy: &Occupancy<'s>,
        pod: PodId,
    ) -> Destination {
        let perhaps = match survey.growth.node_for(&self.waiting[pod]) {
            NewNode::From(maker) => return Destination::NewNode(maker),
            NewNode::Perhaps(maker) => format!("; {maker} might make a node that suits it"),
            NewNode::No => String::new(),
        };
        let reason = match (&**scheduler.eligible(pod), self.waiting[pod].attachments.first()) {
            ([], Some(attachment)) => format!("every other node that it selects and tolerates is {attachment}"),
            ([], None) => "it selects and tolerates no other node".to_owned(),
            (eligible, _) => scheduler.why_not(occupancy, pod, eligible.iter().copied()),
        };
        Destination::Nowhere(reason + &perhaps)
    }

    /// For the pods that were found a place: what could prove that wrong, and what the filters leave out.
    pub fn caveats(&self, survey: &Survey<'_>, placed: impl Iterator<Item = PodId>) -> Caveats {
        let snapshot = survey.snapshot;
        let (mut errors, mut notes) = (BTreeMap::<_, BTreeSet<_>>::new(), BTreeMap::<_, BTreeSet<_>>::new());
        let why_no_room = snapshot.why_room_is_unknown();
        for pod in placed {
            let (Blindness { unread, left_out }, owner) =
                (&self.remarks[pod].blindness, || self.name(survey, pod).owner);
            let competes = why_no_room.is_some() && self.waiting[pod].demands.competes_for_room();
            let why_no_room = if competes { why_no_room.clone() } else { None };
            for why in unread.map(|kind| snapshot.why_unread(kind)).into_iter().chain(why_no_room) {
                errors.entry(why).or_default().insert(owner());
            }
            if let Some(what) = left_out {
                notes.entry(*what).or_default().insert(owner());
            }
        }
        Caveats {
            errors: errors
                .into_iter()
                .map(|(why, owners)| format!("{why}, so it is not known whether there is room for {}", listed(owners)))
                .collect(),
            notes: notes
                .into_iter()
                .map(|(what, owners)| format!("for {}, this leaves out {what}", listed(owners)))
                .collect(),
        }
    }
}

pub(super) struct Caveats {
    pub errors: Vec<String>,
    pub notes: Vec<String>,
}

/// A node from which the pod would soon be evicted again is no place for it, so it is made not to tolerate those taints.
fn without_reprieves(spec: &Arc<PodSpec>, evicting: &BTreeSet<&Taint>) -> Arc<PodSpec> {
    let is_timed = |taint: &&&Taint| matches!(fate(spec, std::slice::from_ref(**taint)), Fate::After(_));
    let timed: Vec<_> = evicting.iter().filter(is_timed).collect();
    let mut lasting = PodSpec::clone(spec);
    for toleration in lasting.tolerations.iter_mut().filter(|own| timed.iter().any(|taint| own.tolerates(taint))) {
        let rest = if toleration.effect.is_empty() { Effect::NoSchedule } else { Effect::PreferNoSchedule };
        toleration.effect = rest.as_str().into();
    }
    Arc::new(lasting)
}

impl Eviction {
    /// `destination` is `None` for a pod that is not looked for a node for. A stranded one is also added to `stranded`.
    pub(super) fn new(
        pod: PodName,
        replaced: bool,
        destination: Option<Destination>,
        stranded: &mut Vec<Stranded>,
    ) -> Self {
        let mut eviction =
            Self { pod, after_seconds: 0, replaced, stranded: false, to: None, new_node_from: None, tight: false };
        match destination {
            Some(Destination::Node { name, is_tight }) if replaced => {
                (eviction.to, eviction.tight) = (Some(name), is_tight)
            }
            Some(Destination::NewNode(maker)) if replaced => eviction.new_node_from = Some(maker),
            Some(Destination::Nowhere(reason)) => {
                eviction.stranded = true;
                stranded.push(Stranded { pod: eviction.pod.clone(), reason });
            }
            _ => {}
        }
        eviction
    }
}
