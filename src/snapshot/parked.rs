//! Finds the parked pods that nothing keeps off their node any longer. They stay Pending until someone deletes them.

use std::collections::BTreeSet;

use super::Snapshot;
use crate::engine::{self, Context, KnownNode, RELEASE_COMMAND};
use crate::model::Node;
use crate::policy::Policy;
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
        let mut context = snapshot.inform(Context::of_stored(&object, &key.0), None);
        context.node = KnownNode::Found(find_node(pod.daemon_node.as_deref()?)?);
        (!engine::is_barred(policy, &object, &context)).then(|| snapshot.owner_of(key, pod))
    });
    let owners: BTreeSet<_> = freed.collect();
    (!owners.is_empty()).then(|| {
        format!("parked pods of {} would be let onto their nodes, once deleted: {RELEASE_COMMAND}", listed(owners))
    })
}
