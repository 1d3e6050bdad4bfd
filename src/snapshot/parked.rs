//! Finds the parked pods that nothing keeps off their node any longer. They stay Pending until someone deletes them.

use std::collections::BTreeSet;

use super::Snapshot;
use crate::engine::{KnownObjects, Origin, Parking, Question, RELEASE_COMMAND, Request, Subject, evaluate};
use crate::model::Node;
use crate::policy::{Namespace, Policy};
use crate::text::listed;

/// Looks only at the pods whose node `find_node` gives.
pub(crate) fn release_note<'n>(
    policy: &Policy,
    snapshot: &Snapshot,
    find_node: impl Fn(&str) -> Option<&'n Node>,
) -> Option<String> {
    let parked = snapshot.pods.iter().filter(|(_, pod)| pod.is_parked && pod.is_active());
    let freed = parked.filter_map(|(key, pod)| {
        let object = pod.to_object();
        let node = find_node(pod.daemon_node.as_deref()?)?;
        let mut cluster = KnownObjects::default();
        cluster.nodes.insert(node.name.clone(), node.clone());
        cluster.namespaces.extend(snapshot.namespaces.get(&key.0).map(|labels| (key.0.clone(), labels.clone())));
        let request = Request::new(Question::Weigh, Subject::Pod(&object), Namespace::Named(&key.0), Origin::Stored);
        matches!(evaluate(policy, &request, &cluster).parking, Some(Parking::Releasable))
            .then(|| snapshot.owner_of(key, pod))
    });
    let owners: BTreeSet<_> = freed.collect();
    (!owners.is_empty()).then(|| {
        format!("parked pods of {} would be let onto their nodes, once deleted: {RELEASE_COMMAND}", listed(owners))
    })
}
