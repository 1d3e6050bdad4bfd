//! Objects that are judged one at a time, apart from any repository, as the cases of `policy test` are.

use super::Options;
use super::evaluate::{observations_of, subject_of};
use super::inventory::{ClusterObject, ClusterObjects, Inventory};
use crate::engine::{self, KnownObjects, Observation, Origin, Outcome, Question, Request, Subject};
use crate::field_path::FieldPath;
use crate::manifest::{Destination, Manifest, Surroundings};
use crate::policy::{Namespace, Policy, User};
use crate::yaml::Error;

/// Whether the object bears on how others are judged, as a Namespace or a Node does.
pub(crate) fn is_cluster_object(object: &Manifest<'_, '_>) -> Result<bool, Error> {
    Ok(ClusterObject::decode(object)?.is_some())
}

/// The cluster that the objects make up. Other kinds are passed over.
pub(crate) fn cluster_of(objects: &[&Manifest<'_, '_>]) -> Result<KnownObjects, Error> {
    let mut all = ClusterObjects::default();
    for object in objects {
        all.add(object, Some(object.namespace().unwrap_or("default")), false)?;
    }
    Ok(Inventory::from(all).objects)
}

/// An outcome for each thing in the object that `check` would judge. `text` is what it was parsed from.
pub(crate) fn judge_object(
    policy: &Policy,
    cluster: &KnownObjects,
    (text, object): (&str, &Manifest<'_, '_>),
    sender: Option<&User>,
) -> Result<Vec<Outcome>, Error> {
    let stated = sender.map_or(Origin::Stated, Origin::Verified);
    let ask = |subject: Subject<'_>, namespace: Namespace<'_>, origin, location: &FieldPath, seen: &[Observation]| {
        let request = Request::new(Question::Predict, subject, namespace, origin);
        engine::evaluate(policy, &Request { location: location.clone(), observations: seen, ..request }, cluster)
    };
    let (options, root, mut outcomes) = (Options::default(), FieldPath::default(), Vec::new());
    let subjects = Surroundings::none(text).in_object(object, &Destination::default())?;
    if let Some((span, _)) = subjects.unjudged.first() {
        return Err(Error::at(span, "this cannot be judged until it is rendered or patched in: give the result"));
    }
    for found in &subjects.pods {
        let origin = if found.is_controller_guessed { Origin::Guessed } else { stated };
        let subject = subject_of(found, Question::Predict);
        outcomes.push(ask(subject, options.namespace_of(found), origin, &found.site.path, &observations_of(found)));
    }
    for (site, taints) in &subjects.taints {
        outcomes.push(ask(Subject::Taints(taints), Namespace::None, stated, &site.path, &[]));
    }
    let namespace = Namespace::Named(object.namespace().unwrap_or("default"));
    match ClusterObject::decode(object)? {
        Some(ClusterObject::NodePool(pool)) => {
            outcomes.push(ask(Subject::NodePool(&pool), Namespace::None, stated, &root, &[]))
        }
        Some(ClusterObject::Claim(_, claim)) => {
            outcomes.push(ask(Subject::Claim(&claim), namespace, stated, &root, &[]))
        }
        _ => {}
    }
    Ok(outcomes)
}
