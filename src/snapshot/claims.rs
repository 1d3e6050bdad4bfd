//! Follows a pod's claims to its volumes and devices, to learn which nodes they tie it to.

use std::collections::HashMap;
use std::sync::Arc;

use super::stored::MadeClaim;
use super::{Kind, Snapshot};
use crate::model::{ClaimName, DeviceRequest, Taint, Toleration};
use crate::scheduler::demands::{Claims, Demands};
use crate::scheduler::filters::attachments::{Attachment, AttachmentKind, Locality};

/// What keeps a claim from being followed to its nodes.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Trouble {
    /// The snapshot lacks objects of this kind that the pod depends on.
    Unread(Kind),
    NoVolumeClaim(String),
    VolumeClaimDeleted(String),
    /// With a storage class, it may only be waiting for its pod to be scheduled.
    Unbound {
        claim: String,
        has_class: bool,
    },
    NoDeviceClaim(ClaimName),
    /// Normal until its pod is scheduled. How many devices are free, and which ones it selects, is not judged.
    Unallocated(ClaimName),
    NoDevice {
        claim: ClaimName,
        class: String,
    },
    /// Some devices have these taints, which the request does not tolerate. `is_all` if no other device is left.
    DeviceTaints {
        claim: ClaimName,
        request: String,
        taints: Vec<Taint>,
        is_all: bool,
    },
}

#[derive(Default)]
pub(crate) struct ResolvedClaims {
    pub attachments: Vec<Attachment>,
    pub troubles: Vec<Trouble>,
}

/// What the cluster has for one request.
#[derive(Clone)]
struct Supply {
    /// `None` if no device will do.
    locality: Option<Arc<Locality>>,
    untolerated: Vec<Taint>,
}

/// Remembers the answer for each kind of device request, since many pods make the same one.
pub(crate) struct ClaimFollower<'a> {
    snapshot: &'a Snapshot,
    supplies: HashMap<Vec<(&'a str, &'a [Toleration])>, Supply>,
}

impl<'a> ClaimFollower<'a> {
    pub fn new(snapshot: &'a Snapshot) -> Self {
        Self { snapshot, supplies: HashMap::new() }
    }

    /// For a pod yet to be made, which gets new claims from its templates.
    pub fn for_new_pod(&mut self, namespace: &str, claims: &Claims) -> ResolvedClaims {
        self.follow(namespace, claims, &[], ResolvedClaims::default())
    }

    pub fn for_stored_pod(
        &mut self,
        namespace: &str,
        name: &str,
        claims: &Claims,
        made: &[MadeClaim],
    ) -> ResolvedClaims {
        let mut followed = ResolvedClaims::default();
        for volume in &claims.ephemeral_volumes {
            self.volume(namespace, &format!("{name}-{volume}"), &mut followed);
        }
        self.follow(namespace, claims, made, followed)
    }

    fn follow(
        &mut self,
        namespace: &str,
        claims: &Claims,
        made: &[MadeClaim],
        mut followed: ResolvedClaims,
    ) -> ResolvedClaims {
        claims.volumes.iter().for_each(|claim| self.volume(namespace, claim, &mut followed));
        for entry in &claims.devices {
            let made =
                made.iter().find(|made| made.name == entry.name).and_then(|made| made.resource_claim_name.clone());
            let name = made.or(entry.resource_claim_name.clone()).map(ClaimName::Claim);
            if let Some(name) = name.or(entry.resource_claim_template_name.clone().map(ClaimName::Template)) {
                self.devices(namespace, name, &mut followed);
            }
        }
        followed
    }

    fn volume(&self, namespace: &str, name: &str, followed: &mut ResolvedClaims) {
        let (snapshot, claim) = (self.snapshot, name.to_owned());
        let trouble = match snapshot.volume_claims.get(&(namespace.to_owned(), name.to_owned())) {
            None if snapshot.has_read(Kind::VolumeClaims) => Trouble::NoVolumeClaim(claim),
            None => Trouble::Unread(Kind::VolumeClaims),
            Some(found) if found.is_terminating => Trouble::VolumeClaimDeleted(claim),
            Some(found) => match found.volume_name.as_deref().unwrap_or_default() {
                "" => Trouble::Unbound {
                    claim,
                    has_class: found.storage_class_name.as_ref().is_some_and(|own| !own.is_empty()),
                },
                volume => match snapshot.volumes.get(volume) {
                    Some(locality) => return followed.attach(AttachmentKind::Volume, name, locality),
                    None => Trouble::Unread(Kind::Volumes),
                },
            },
        };
        followed.troubles.push(trouble);
    }

    fn devices(&mut self, namespace: &str, name: ClaimName, followed: &mut ResolvedClaims) {
        let snapshot = self.snapshot;
        let Some(found) = snapshot.device_claims.get(&(namespace.to_owned(), name.clone())) else {
            let kind = Kind::of_claim(&name);
            let trouble = if snapshot.has_read(kind) { Trouble::NoDeviceClaim(name) } else { Trouble::Unread(kind) };
            return followed.troubles.push(trouble);
        };
        if let Some(locality) = &found.allocation {
            return followed.attach(AttachmentKind::Device, name.name(), locality);
        }
        followed.troubles.push(Trouble::Unallocated(name.clone()));
        if !snapshot.has_read(Kind::DeviceSlices) {
            return followed.troubles.push(Trouble::Unread(Kind::DeviceSlices));
        }
        for alternatives in found.claim.requests.chunk_by(|a, b| request_name(a) == request_name(b)) {
            let Supply { locality, untolerated: taints } = self.supply(alternatives);
            let (claim, first) = (name.clone(), &alternatives[0]);
            if !taints.is_empty() {
                let request = request_name(first).to_owned();
                followed.troubles.push(Trouble::DeviceTaints { claim, request, taints, is_all: locality.is_none() });
            } else if locality.is_none() {
                followed.troubles.push(Trouble::NoDevice { claim, class: first.device_class.clone() });
            }
            if let Some(locality) = &locality {
                followed.attach(AttachmentKind::Device, name.name(), locality);
            }
        }
    }

    fn supply(&mut self, alternatives: &'a [DeviceRequest]) -> Supply {
        let key = alternatives.iter().map(|own| (own.device_class.as_str(), own.tolerations.as_slice())).collect();
        let supply = self.supplies.entry(key).or_insert_with(|| {
            let offer = self.snapshot.devices.offer(alternatives);
            let untolerated = offer.untolerated.iter().cloned().collect();
            Supply { locality: (!offer.is_empty()).then(|| offer.into_locality().into()), untolerated }
        });
        supply.clone()
    }
}

/// Without the name of the alternative.
fn request_name(request: &DeviceRequest) -> &str {
    request.name.split_once('/').map_or(&request.name, |(name, _)| name)
}

impl ResolvedClaims {
    fn attach(&mut self, kind: AttachmentKind, claim: &str, locality: &Arc<Locality>) {
        if !locality.is_anywhere() {
            self.attachments.push(Attachment { kind, claim: claim.to_owned(), locality: locality.clone() });
        }
    }

    /// The first thing about the pod that the filters do not model.
    pub fn left_out(&self, demands: &Demands) -> Option<&'static str> {
        let of_claims = self.troubles.iter().find_map(|trouble| match trouble {
            Trouble::Unbound { .. } => Some("where volumes that are not yet bound can be made"),
            Trouble::Unallocated(_) => Some("which devices are free, and which a claim's selectors accept"),
            _ => None,
        });
        match demands {
            Demands { other_scheduler: Some(_), .. } => Some("the rules of schedulers other than Kubernetes' own"),
            Demands { is_in_gang: true, .. } => Some("gang scheduling"),
            _ => of_claims,
        }
    }

    /// For the replacement of a pod that runs, and whose claims must therefore exist.
    pub fn blindness(&self, snapshot: &Snapshot, demands: &Demands) -> Blindness {
        let of_claims = self.troubles.iter().find_map(|trouble| match trouble {
            Trouble::Unread(kind) => Some(*kind),
            Trouble::NoVolumeClaim(_) => Some(Kind::VolumeClaims),
            Trouble::NoDeviceClaim(name) => Some(Kind::of_claim(name)),
            _ => None,
        });
        let lacks_namespaces = demands.selects_namespaces() && !snapshot.has_read(Kind::Namespaces);
        Blindness {
            unread: of_claims.or(lacks_namespaces.then_some(Kind::Namespaces)),
            left_out: self.left_out(demands),
        }
    }
}

/// What the forecast for one pod cannot rest on.
pub(crate) struct Blindness {
    /// A kind of which it needs an object that is missing.
    pub unread: Option<Kind>,
    /// Something of the pod's that the filters leave out.
    pub left_out: Option<&'static str>,
}
