//! What the engine knows about a pod besides its own fields.

use std::borrow::Cow;
use std::cell::Cell;

use crate::model::{Labels, Node, Pod, WorkloadKind};
use crate::policy::{Candidate, User};

const CONTROLLER_MANAGER: &str = "system:kube-controller-manager";
const CONTROLLER_ACCOUNT_PREFIX: &str = "system:serviceaccount:kube-system:";
const DAEMON_SET_CONTROLLER: &str = "daemon-set-controller";
/// The accounts under which Kubernetes makes pods and taints nodes on someone else's behalf.
const CONTROLLER_ACCOUNTS: [&str; 8] = [
    DAEMON_SET_CONTROLLER,
    "replicaset-controller",
    "statefulset-controller",
    "job-controller",
    "replication-controller",
    "persistent-volume-binder",
    "node-controller",
    "cloud-node-controller",
];

/// How much of a pod the engine is looking at.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Form {
    Pod,
    /// A kubelet's copy of a static pod, which runs whatever the API server says.
    MirrorPod,
    Template,
    /// Part of a template, to be merged with others.
    Patch,
    /// A list of tolerations in a custom resource, for pods that we cannot see.
    Tolerations,
}

/// The node that a pod is pinned to.
#[derive(Clone, Copy, Debug, Default)]
pub enum KnownNode<'a> {
    Found(&'a Node),
    /// Looked for and not there.
    Missing,
    /// There was nowhere to look.
    #[default]
    Unknown,
}

#[derive(Clone, Debug)]
pub struct Context<'a> {
    pub form: Form,
    pub namespace: &'a str,
    /// `None` when they are not known.
    pub namespace_labels: Option<&'a Labels>,
    /// The node named by [`pinned_node`].
    pub node: KnownNode<'a>,
    /// What controls the pod, as a policy's `kinds` names it.
    pub kind: Cow<'static, str>,
    /// Set only when a user sends the pod itself.
    pub sender: Option<&'a User>,
    pub(super) lacked_namespace_labels: Cell<bool>,
}

impl<'a> Context<'a> {
    pub fn new(form: Form, namespace: &'a str, kind: impl Into<Cow<'static, str>>) -> Self {
        Self {
            form,
            namespace,
            namespace_labels: None,
            node: KnownNode::Unknown,
            kind: kind.into(),
            sender: None,
            lacked_namespace_labels: Cell::new(false),
        }
    }

    /// For a pod that `user` sends. Anyone can forge an owner reference or the mirror annotation, so
    /// each counts only when the user is the one who would really write it.
    pub fn of_request(pod: &Pod, namespace: &'a str, user: &'a User) -> Self {
        let is_kubelet =
            user.username.starts_with("system:node:") && user.groups.iter().any(|group| group == "system:nodes");
        let makes_daemons = user.username == CONTROLLER_MANAGER
            || user.username.strip_prefix(CONTROLLER_ACCOUNT_PREFIX) == Some(DAEMON_SET_CONTROLLER);
        let mut context = Self::of_stored(pod, namespace);
        if !is_kubelet {
            context.form = Form::Pod;
        }
        if context.is_daemon() && !makes_daemons {
            context.kind = "Pod".into();
        }
        Self { sender: direct_sender(user), ..context }
    }

    /// For a pod that is already in a cluster, whose marks are taken at their word.
    pub fn of_stored(pod: &Pod, namespace: &'a str) -> Self {
        let kind: Cow<'static, str> = match pod.metadata.controller() {
            None => "Pod".into(),
            Some(owner) => {
                WorkloadKind::controller_name(WorkloadKind::group_of(&owner.api_version), &owner.kind).to_owned().into()
            }
        };
        Self::new(if pod.metadata.annotations.claims_mirror { Form::MirrorPod } else { Form::Pod }, namespace, kind)
    }

    /// For a pod or a template as a manifest describes it.
    pub fn of_manifest(kind: &WorkloadKind, namespace: &'a str) -> Self {
        Self::new(if kind.is_pod() { Form::Pod } else { Form::Template }, namespace, kind.controller)
    }

    pub fn is_daemon(&self) -> bool {
        self.kind == "DaemonSet"
    }

    /// The DaemonSet controller picks nodes by the template, so what its pods gain later cannot help it.
    pub fn is_placed_before_injection(&self) -> bool {
        self.is_daemon() && self.form != Form::Pod
    }

    /// Whether an answer so far has hinged on namespace labels that are not known.
    pub fn lacked_namespace_labels(&self) -> bool {
        self.lacked_namespace_labels.get()
    }

    pub(super) fn candidate<'c>(&'c self, pod: Option<&'c Pod>) -> Candidate<'c> {
        let Self { namespace, namespace_labels, sender, .. } = *self;
        Candidate {
            namespace,
            namespace_labels,
            pod,
            kind: &self.kind,
            sender,
            lacked_namespace_labels: &self.lacked_namespace_labels,
        }
    }
}

/// The user, unless it is one of Kubernetes' controllers, which act for anyone.
pub(super) fn direct_sender(user: &User) -> Option<&User> {
    let account = user.username.strip_prefix(CONTROLLER_ACCOUNT_PREFIX);
    (user.username != CONTROLLER_MANAGER && !account.is_some_and(|account| CONTROLLER_ACCOUNTS.contains(&account)))
        .then_some(user)
}

/// The one node that the pod must run on: its `nodeName`, or the DaemonSet controller's choice.
pub fn pinned_node<'p>(pod: &'p Pod, context: &Context<'_>) -> Option<&'p str> {
    if !pod.spec.node_name.is_empty() {
        return Some(&pod.spec.node_name);
    }
    match pod.spec.required_terms()? {
        [term] if context.is_daemon() && context.form == Form::Pod => term.named_node(),
        _ => None,
    }
}
