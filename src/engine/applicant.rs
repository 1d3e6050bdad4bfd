//! Who a subject is to the policy: what controls it, who sent it, and in which mode it is judged.

use std::sync::Arc;

use super::inquiry::Inquiry;
use super::{Modes, Origin, Subject};
use crate::model::{Controller, Pod};
use crate::policy::{Answer, Candidate, Gap, Mode, Namespace, Policy, Pool, User};

pub const CONTROLLER_MANAGER: &str = "system:kube-controller-manager";
pub const DAEMON_SET_CONTROLLER: &str = "system:serviceaccount:kube-system:daemon-set-controller";
/// The accounts under which Kubernetes makes pods and claims, and taints nodes, on someone else's behalf.
pub const CONTROLLER_ACCOUNTS: [&str; 10] = [
    CONTROLLER_MANAGER,
    DAEMON_SET_CONTROLLER,
    "system:serviceaccount:kube-system:replicaset-controller",
    "system:serviceaccount:kube-system:statefulset-controller",
    "system:serviceaccount:kube-system:job-controller",
    "system:serviceaccount:kube-system:replication-controller",
    "system:serviceaccount:kube-system:resource-claim-controller",
    "system:serviceaccount:kube-system:persistent-volume-binder",
    "system:serviceaccount:kube-system:node-controller",
    "system:serviceaccount:kube-system:cloud-node-controller",
];

/// How much of a pod the rules are looking at.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Form {
    Pod,
    /// A kubelet's copy of a static pod, which runs whatever the API server says.
    MirrorPod,
    Template,
    Patch,
    Tolerations,
    /// A claim's tolerations, which are for devices.
    DeviceTolerations,
    /// A node, a NodePool or a pool.
    NoPod,
}

/// What the subject is, once its origin has been weighed.
pub(super) struct Identity<'a> {
    pub form: Form,
    controller: Controller,
    is_controller_guessed: bool,
    sender: Option<&'a User>,
    device_classes: Option<Vec<String>>,
}

impl<'a> Identity<'a> {
    pub fn new(inquiry: &Inquiry<'_>, subject: Subject<'_>, origin: Origin<'a>) -> Self {
        let user = match origin {
            Origin::Verified(user) | Origin::Automated(user) => Some(user),
            Origin::Stored | Origin::Stated | Origin::Guessed => None,
        };
        // Kubernetes' controllers act for anyone, so they match no `users` or `groups`.
        let direct_sender = user.filter(|user| !CONTROLLER_ACCOUNTS.contains(&user.username.as_str()));
        let (form, controller, sender) = match subject {
            Subject::Pod(pod) => (form_of(pod, origin), controller_of(pod, origin), direct_sender),
            // A template's pods will carry no trace of its author, nor will a claim template's claims.
            Subject::Template(_, controller) => (Form::Template, controller.clone(), None),
            Subject::Patch(_, controller) => (Form::Patch, controller.clone(), None),
            Subject::Tolerations(_) => (Form::Tolerations, Controller::Other(String::new()), None),
            Subject::Claim(claim) if claim.is_template => (Form::DeviceTolerations, Controller::Nothing, None),
            Subject::Claim(_) => (Form::DeviceTolerations, Controller::Nothing, direct_sender),
            _ => (Form::NoPod, Controller::Other("Node".to_owned()), direct_sender),
        };
        let device_classes = match subject {
            Subject::Pod(pod) | Subject::Template(pod, _) | Subject::Patch(pod, _) => inquiry.device_classes(pod),
            _ => Some(Vec::new()),
        };
        let is_controller_guessed = matches!(origin, Origin::Guessed) || form == Form::Tolerations;
        Self { form, controller, is_controller_guessed, sender, device_classes }
    }
}

/// Whether this is a kubelet's copy of a static pod.
pub fn is_mirror(pod: &Pod, sender: &User) -> bool {
    form_of(pod, Origin::Verified(sender)) == Form::MirrorPod
}

fn form_of(pod: &Pod, origin: Origin<'_>) -> Form {
    let is_kubelet = |user: &User| {
        user.username.starts_with("system:node:") && user.groups.iter().any(|group| group == "system:nodes")
    };
    if pod.metadata.annotations.claims_mirror && is_believed(origin, is_kubelet) { Form::MirrorPod } else { Form::Pod }
}

fn controller_of(pod: &Pod, origin: Origin<'_>) -> Controller {
    let makes_daemons = |user: &User| [CONTROLLER_MANAGER, DAEMON_SET_CONTROLLER].contains(&user.username.as_str());
    match Controller::of_pod(pod) {
        Controller::DaemonSet if !is_believed(origin, makes_daemons) => Controller::Nothing,
        controller => controller,
    }
}

/// Whether a mark that anyone can write comes from the one who really writes it.
fn is_believed(origin: Origin<'_>, is_its_writer: impl Fn(&User) -> bool) -> bool {
    match origin {
        Origin::Verified(user) | Origin::Automated(user) => is_its_writer(user),
        Origin::Stored => true,
        Origin::Stated | Origin::Guessed => false,
    }
}

/// A subject as the policy's matchers and modes see it. Injection changes none of this.
#[derive(Clone, Copy)]
pub(super) struct Applicant<'a> {
    pub inquiry: &'a Inquiry<'a>,
    pub policy: &'a Policy,
    pub form: Form,
    pub candidate: Candidate<'a>,
    /// The mode of its namespace.
    pub mode: Mode,
    modes: Modes,
}

impl<'a> Applicant<'a> {
    pub fn new(inquiry: &'a Inquiry<'a>, identity: &'a Identity<'a>, pod: Option<&'a Pod>) -> Self {
        let candidate = Candidate {
            namespace: inquiry.request.namespace,
            namespace_labels: inquiry.namespace_labels(),
            pod,
            is_partial: matches!(identity.form, Form::Patch | Form::Tolerations),
            controller: &identity.controller,
            is_controller_guessed: identity.is_controller_guessed,
            device_classes: identity.device_classes.as_deref(),
            sender: identity.sender,
        };
        let (policy, form) = (inquiry.policy, identity.form);
        Self { inquiry, policy, form, candidate, mode: Mode::Enforce, modes: Modes::Enforce }
            .in_modes(inquiry.request.modes)
    }

    #[must_use]
    pub fn in_modes(self, modes: Modes) -> Self {
        let mode = match modes {
            Modes::Enforce | Modes::EnforceNamespaces => Mode::Enforce,
            Modes::Configured if self.is_ignored() => self.policy.mode,
            Modes::Configured => self.policy.mode_in(&self.candidate).unwrap_or_else(|gap| {
                self.inquiry.rely_on(Answer::Unknown(gap));
                self.policy.mode
            }),
        };
        Self { mode, modes, ..self }
    }

    pub fn mode_of(&self, pool: &Pool) -> Mode {
        match self.modes {
            Modes::Configured | Modes::EnforceNamespaces => self.policy.mode_of(pool, self.mode),
            Modes::Enforce => Mode::Enforce,
        }
    }

    /// The mode of a finding: that of the strictest pool that it is about, else the namespace's.
    pub fn mode_about(&self, pools: &[Arc<Pool>]) -> Mode {
        pools.iter().map(|pool| self.mode_of(pool)).max().unwrap_or(self.mode)
    }

    /// Whether it is neither changed nor checked.
    pub fn is_ignored(&self) -> bool {
        self.form == Form::MirrorPod || self.candidate.namespace.name().is_some_and(|name| self.policy.ignores(name))
    }

    /// Whether the pool's `allow` list, if it has one, includes the pod.
    pub fn may_use(&self, pool: &Pool) -> Answer {
        self.inquiry.rely_on(pool.allows(&self.candidate))
    }

    pub fn is_daemon(&self) -> bool {
        *self.candidate.controller == Controller::DaemonSet
    }

    /// The DaemonSet controller picks nodes by the template, so what its pods gain later cannot help it.
    pub fn is_placed_before_injection(&self) -> bool {
        self.is_daemon() && self.form != Form::Pod
    }

    /// Whether this is a DaemonSet that may tolerate everything.
    pub fn is_node_agent(&self) -> Answer {
        let guess = self.candidate.is_controller_guessed.then_some(Gap::Controller);
        Answer::unless_hidden(self.is_daemon(), guess).and(|| match &self.policy.node_agent_namespaces {
            None => Answer::Yes,
            Some(globs) => self.candidate.namespace.is_among(globs),
        })
    }

    /// Whether no pool is closed to it. What belongs to the whole cluster, such as a RuntimeClass, is an administrator's.
    pub fn is_exempt_from_pools(&self) -> bool {
        self.candidate.namespace == Namespace::None || self.is_trusted_node_agent() == Answer::Yes
    }

    /// Whether this is a DaemonSet that may also run on reserved pools.
    pub fn is_trusted_node_agent(&self) -> Answer {
        Answer::from(self.policy.node_agent_namespaces.is_some()).and(|| self.is_node_agent())
    }
}
