//! Puts each obstacle into words, with the change that would remove it and who can make that change.
//!
//! Advice edits only what the pod's author wrote, and never points into a pool that is closed to the pod.

use std::sync::Arc;

use serde::Serialize;

use super::near_miss::{self, NearMiss};
use crate::engine::{Outcome, Reason};
use crate::model::{ClaimName, Labels, PodSpec, Requirement, Taint, Toleration, UNSCHEDULABLE};
use crate::policy::catalog::{self, Class};
use crate::policy::{Mode, POOL_LABEL, Policy, Pool};
use crate::scheduler::admission::RuntimeClass;
use crate::scheduler::filters::Obstacle;
use crate::scheduler::filters::attachments::AttachmentKind;
use crate::scheduler::filters::resources::PODS;
use crate::scheduler::quantity::Quantity;
use crate::snapshot::{Snapshot, Trouble};
use crate::text::{listed, printable, quoted};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum BlockerKind {
    /// A cordon too.
    Taint,
    NodeSelector,
    Affinity,
    NodeName,
    Resources,
    HostPort,
    Volume,
    Device,
    PodAffinity,
    PodAntiAffinity,
    Spread,
    /// The NodePool makes no more nodes.
    NodePool,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Blocker {
    pub kind: BlockerKind,
    /// The taint or the requirement, or else what the node is like.
    pub detail: String,
    pub near_miss: Option<String>,
    pub fix: String,
    #[serde(skip)]
    pub fixer: Fixer,
}

/// Who can carry out a fix, the nearest to hand first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fixer {
    Author,
    Administrator,
    /// These nodes are not for this pod.
    Nobody,
}

impl Blocker {
    pub(super) fn new(kind: BlockerKind, detail: impl ToString, fixer: Fixer, fix: impl Into<String>) -> Self {
        Self { kind, detail: printable(&detail.to_string()).into(), near_miss: None, fix: fix.into(), fixer }
    }

    /// As a phrase, such as `taint gpu=true:NoSchedule`.
    pub fn describe(&self) -> String {
        let kind = match self.kind {
            BlockerKind::Taint => "taint ",
            BlockerKind::NodeSelector => "nodeSelector ",
            BlockerKind::Affinity => "affinity ",
            BlockerKind::NodeName => "nodeName ",
            _ => "",
        };
        format!("{kind}{}", self.detail)
    }

    /// Whether it shows that the pod was not meant for these nodes.
    pub(super) fn is_by_choice(&self) -> bool {
        let chooses = [
            BlockerKind::NodeSelector,
            BlockerKind::Affinity,
            BlockerKind::NodeName,
            BlockerKind::Volume,
            BlockerKind::Device,
        ];
        chooses.contains(&self.kind) && self.near_miss.is_none()
    }
}

/// What keeps a pod off every node, since it is about one of its claims. `None` for a trouble that does not.
pub(super) fn of_trouble(trouble: &Trouble) -> Option<Blocker> {
    let volume = |detail: String, fix: &str| Blocker::new(BlockerKind::Volume, detail, Fixer::Author, fix);
    let device = |detail: String, fixer, fix: String| Blocker::new(BlockerKind::Device, detail, fixer, fix);
    Some(match trouble {
        Trouble::NoVolumeClaim(claim) => volume(
            format!("the PersistentVolumeClaim {} does not exist", quoted(claim)),
            "Create the claim, or correct its name under volumes.",
        ),
        Trouble::VolumeClaimDeleted(claim) => volume(
            format!("the PersistentVolumeClaim {} is being deleted", quoted(claim)),
            "Wait until the claim is gone, then create it anew.",
        ),
        Trouble::Unbound { claim, has_class: false } => volume(
            format!("the PersistentVolumeClaim {} is not bound and has no storage class", quoted(claim)),
            "Give the claim a storageClassName, or create a volume that matches it.",
        ),
        Trouble::NoDeviceClaim(claim) => device(
            format!("the {claim} does not exist"),
            Fixer::Author,
            "Create it in this namespace, or correct its name under resourceClaims.".to_owned(),
        ),
        Trouble::NoDevice { claim, class } => device(
            format!("the {}, and no device of the class {} is published", unallocated(claim), quoted(class)),
            Fixer::Administrator,
            "Check the deviceClassName, and have an administrator check the class's driver.".to_owned(),
        ),
        Trouble::DeviceTaints { claim, request, taints, is_all: true } => device(
            format!(
                "the {}: its request {} does not tolerate the device taint {}",
                unallocated(claim),
                quoted(request),
                listed(taints)
            ),
            Fixer::Author,
            format!(
                "If those devices are meant for it, recreate the {claim} with the toleration {} in that request.",
                as_yaml(&taints[0])
            ),
        ),
        _ => return None,
    })
}

/// To follow "the". A template is never allocated itself: the claim that is made from it is.
pub(super) fn unallocated(claim: &ClaimName) -> String {
    match claim {
        ClaimName::Claim(_) => format!("{claim} is not allocated"),
        ClaimName::Template(_) => format!("claim from the {claim} has yet to be allocated"),
    }
}

fn as_yaml(taint: &Taint) -> String {
    crate::yaml::to_flow(&serde_json::json!(Toleration::exactly(taint)))
}

/// A node, or the nodes of a NodePool.
pub(super) struct Site<'s> {
    pub labels: &'s Labels,
    /// The pools that it belongs to.
    pub pools: &'s [Arc<Pool>],
    pub is_virtual: bool,
}

/// Knows which parts of one pod are its author's, and which pools it may ask for.
pub(super) struct Adviser<'a> {
    pub policy: &'a Policy,
    pub snapshot: &'a Snapshot,
    pub outcome: &'a Outcome,
    /// Before anything was added to it.
    pub written: &'a PodSpec,
    /// Whether the pool label would have it injected.
    pub can_be_labelled: bool,
    pub is_daemon: bool,
}

impl Adviser<'_> {
    pub fn closed_pool<'s>(&self, site: &Site<'s>) -> Option<&'s Pool> {
        site.pools.iter().find(|pool| pool.is_reserved() && !self.outcome.may_use(pool)).map(|pool| &**pool)
    }

    pub fn blocker(&self, obstacle: &Obstacle<'_>, site: &Site<'_>) -> Blocker {
        let by_author = |kind, fix: &str| Blocker::new(kind, obstacle, Fixer::Author, fix);
        match *obstacle {
            Obstacle::NodeName(name) => Blocker::new(BlockerKind::NodeName, name, Fixer::Author, "Remove nodeName."),
            Obstacle::Cordon => {
                let fix = "The node is cordoned: wait, or have an administrator uncordon it.";
                Blocker::new(BlockerKind::Taint, format!("{UNSCHEDULABLE}:NoSchedule"), Fixer::Administrator, fix)
            }
            Obstacle::Taint(taint) => self.taint(taint, site),
            Obstacle::NodeSelector(key, value) => {
                self.label(BlockerKind::NodeSelector, &Requirement::equals(key, value), site)
            }
            Obstacle::NodeAffinity(requirement) => self.label(BlockerKind::Affinity, requirement, site),
            Obstacle::EmptyAffinity => {
                let fix = "Remove the required affinity: an empty term matches no node.";
                Blocker::new(BlockerKind::Affinity, "with only empty terms", Fixer::Author, fix)
            }
            Obstacle::Attachment(attachment) => match attachment.kind {
                AttachmentKind::Volume => {
                    Blocker::new(BlockerKind::Volume, obstacle, Fixer::Nobody, "A volume cannot follow its pod there.")
                }
                AttachmentKind::Device => {
                    Blocker::new(BlockerKind::Device, obstacle, Fixer::Nobody, "The claim can get no device there.")
                }
            },
            Obstacle::Resource { name, allocatable, .. } if allocatable == Quantity::ZERO => {
                let fix = format!("These nodes have no {}.", printable(name));
                Blocker::new(BlockerKind::Resources, obstacle, Fixer::Nobody, fix)
            }
            Obstacle::Resource { name, free, .. } if name == PODS || free <= Quantity::ZERO => {
                let fix = "Wait for room, or have an administrator add nodes.";
                Blocker::new(BlockerKind::Resources, obstacle, Fixer::Administrator, fix)
            }
            Obstacle::Resource { name, free, .. } => by_author(
                BlockerKind::Resources,
                &format!("Request at most {} {} in all.", free.display_at_most(name), printable(name)),
            ),
            Obstacle::HostPort(_) => {
                by_author(BlockerKind::HostPort, "Choose another host port, or use a Service instead.")
            }
            Obstacle::NoTopology { is_for_spread: true, .. } => {
                by_author(BlockerKind::Spread, "Spread by a label that these nodes have.")
            }
            Obstacle::NoTopology { .. } => {
                by_author(BlockerKind::PodAffinity, "Give the pod affinity a topologyKey that these nodes have.")
            }
            Obstacle::PodAffinity(_) => {
                by_author(BlockerKind::PodAffinity, "Start such a pod first, or make the pod affinity preferred.")
            }
            Obstacle::AntiAffinity(_) => {
                by_author(BlockerKind::PodAntiAffinity, "Run fewer replicas, or make the anti-affinity preferred.")
            }
            Obstacle::Repelled(_) => {
                by_author(BlockerKind::PodAntiAffinity, "Change this pod's labels, or the other pod's anti-affinity.")
            }
            Obstacle::Spread { .. } => {
                by_author(BlockerKind::Spread, "Raise maxSkew, or set whenUnsatisfiable: ScheduleAnyway.")
            }
        }
    }

    /// The advice to ask for one of the site's pools by label, if that would take the pod there.
    fn label_fix(&self, site: &Site<'_>) -> Option<String> {
        let is_confined = self.outcome.applied().any(|own| own.pool.confines);
        let pool = site.pools.iter().find(|pool| {
            self.outcome.may_use(pool)
                && self.policy.mode_of(pool, self.outcome.mode) != Mode::Audit
                && !(is_confined && pool.is_required())
                && self.outcome.applied().all(|own| own.pool.id != pool.id)
        })?;
        self.can_be_labelled.then(|| format!("Label the pod {POOL_LABEL}: {}, and recreate it.", printable(&pool.name)))
    }

    /// For a node that has the labels of the pod's own pool, and that pool's taint with another value.
    fn mistainted(&self, taint: &Taint, site: &Site<'_>) -> Option<String> {
        let pool = &self.outcome.applied().find(|own| own.pool.is_required())?.pool;
        let of_key = || pool.hard_taints().filter(|own| own.taint.key == taint.key);
        if of_key().any(|own| own.toleration.covers_value(&taint.value)) {
            return None;
        }
        let meant = &of_key().min_by_key(|own| own.taint.effect != taint.effect)?.taint;
        let has_its_labels = pool.requirements.iter().all(|wanted| wanted.matches(site.labels));
        let is_another_pools = site
            .pools
            .iter()
            .any(|other| other.id != pool.id && other.requirements.iter().all(|wanted| wanted.matches(site.labels)));
        (has_its_labels && !is_another_pools).then(|| {
            format!("The node has the labels of the pool {}, whose taint is {meant}: have an administrator correct the node.", quoted(&pool.name))
        })
    }

    fn taint(&self, taint: &Taint, site: &Site<'_>) -> Blocker {
        let blocker = |fixer, fix: String| Blocker::new(BlockerKind::Taint, taint, fixer, fix);
        let class = catalog::find(&taint.key).map(|known| known.class);
        if site.is_virtual {
            return blocker(
                Fixer::Nobody,
                "This is a virtual node, on which only its own scheduler can start a pod.".to_owned(),
            );
        }
        if let Some(fix) = self.mistainted(taint, site) {
            return blocker(Fixer::Administrator, fix);
        }
        if let Some(pool) = self.closed_pool(site) {
            let contact =
                pool.contact.as_ref().map(|contact| format!(" Contact: {}", printable(contact))).unwrap_or_default();
            let fix = format!(
                "The pool {} is reserved: have an administrator add this workload to its allow list.{contact}",
                quoted(&pool.name)
            );
            return blocker(Fixer::Administrator, fix);
        }
        if catalog::find(&taint.key).is_some_and(catalog::WellKnown::is_transient) {
            let fix = "Wait for this taint to be lifted: it marks a node that is starting, failing or leaving.";
            return blocker(Fixer::Administrator, fix.to_owned());
        }
        let near = near_miss::of_taint(self.written.tolerations.iter().enumerate(), taint);
        let (fixer, fix) = if let Some(meant) = self.policy.taints.correct(&taint.key) {
            let fix = format!(
                "The node's taint looks like a typo of {}: have an administrator correct it.",
                quoted(&meant.key)
            );
            (Fixer::Administrator, fix)
        } else if let Some(near) = &near {
            (Fixer::Author, near.fix.clone())
        } else if class == Some(Class::ControlPlane) && !self.is_daemon {
            (Fixer::Nobody, "These nodes are kept for the control plane.".to_owned())
        } else {
            let is_pools = site.pools.iter().flat_map(|pool| pool.tolerations()).any(|own| own.tolerates(taint));
            let by_label = if is_pools { self.label_fix(site) } else { None };
            (Fixer::Author, by_label.unwrap_or_else(|| format!("Add the toleration {}.", as_yaml(taint))))
        };
        Blocker { near_miss: near.map(|near| near.difference), ..blocker(fixer, fix) }
    }

    fn label(&self, kind: BlockerKind, requirement: &Requirement, site: &Site<'_>) -> Blocker {
        let blocker = |fixer, fix: String| Blocker::new(kind, requirement, fixer, fix);
        let (place, is_written) = if kind == BlockerKind::NodeSelector {
            ("the nodeSelector", self.written.node_selector.contains_key(&requirement.key))
        } else {
            let mut terms = self.written.required_terms().into_iter().flatten();
            (
                "the required affinity",
                terms.any(|term| {
                    term.match_expressions.contains(requirement) || term.match_fields.contains(requirement)
                }),
            )
        };
        if is_written {
            return match near_miss::of_label(requirement, site.labels, place) {
                Some(NearMiss { difference, fix }) => {
                    Blocker { near_miss: Some(difference), ..blocker(Fixer::Author, fix) }
                }
                None => blocker(Fixer::Author, format!("Remove {requirement} from {place}.")),
            };
        }
        let class = &self.written.runtime_class_name;
        let selects = |(own, _): &(RuntimeClass, _)| own.scheduling.node_selector.contains_key(&requirement.key);
        if kind == BlockerKind::NodeSelector && self.snapshot.runtime_classes.get(class.as_str()).is_some_and(selects) {
            return blocker(
                Fixer::Author,
                format!("Choose another RuntimeClass than {}, which asks for this label.", quoted(class)),
            );
        }
        match (self.outcome.applied().find(|own| own.pool.requirements.contains(requirement)), self.label_fix(site)) {
            (Some(_), Some(fix)) if site.pools.iter().any(|pool| pool.is_required()) => blocker(Fixer::Author, fix),
            (Some(own), _) if own.reason == Reason::NamedByLabel => blocker(
                Fixer::Author,
                format!("Remove the label {POOL_LABEL}, which keeps it in the pool {}.", quoted(&own.pool.name)),
            ),
            (Some(own), _) => {
                blocker(Fixer::Nobody, format!("The policy keeps it in the pool {}.", quoted(&own.pool.name)))
            }
            (None, _) => {
                blocker(Fixer::Nobody, "A controller, a webhook or an admission plugin added this.".to_owned())
            }
        }
    }
}
