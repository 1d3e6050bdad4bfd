//! Finding what `explain` is asked about, and setting it among the cluster's other pods.

use std::sync::Arc;

use crate::engine::{Modes, Origin, Outcome, Question};
use crate::findings::ObjectName;
use crate::manifest::{self, PodForm, WrittenPod};
use crate::model::{Controller, Pod, PodSpec, WorkloadKind};
use crate::scheduler::WholePod;
use crate::scheduler::demands::{Claims, WholeSpec};
use crate::snapshot::{
    ClaimFollower, Error, Key, ResolvedClaims, Shape, Snapshot, StoredPod, Submission, Successors, Survey,
    without_injection,
};
use crate::text::{listed, quoted};
use crate::yaml::{self, Source};

/// A pod or a template to explain.
pub struct Target {
    pub(super) name: ObjectName,
    /// `None` for what is stored in the cluster under that name.
    manifest: Option<(Submission, WholeSpec)>,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Existence {
    /// A pod that exists, and is explained as it is.
    Stored,
    /// A pod yet to be made, which is explained as it would be admitted.
    New,
    /// The controller picks a DaemonSet's nodes before any webhook sees its pods.
    DaemonTemplate,
}

/// A target, ready for the scheduler's filters.
pub(super) struct Prepared<'a> {
    pub existence: Existence,
    pub submission: Submission,
    pub outcome: Outcome,
    /// The spec as its author wrote it, as far as can be told.
    pub written: PodSpec,
    pub followed: ResolvedClaims,
    /// The pod, and then the pod that would take its place with its namespace in `enforce`.
    pub waiting: [WholePod<'a>; 2],
    pub bound: Vec<WholePod<'a>>,
    pub bound_to: Option<String>,
    pub scheduler_message: Option<String>,
    /// Why the workload's controller cannot make pods just now.
    pub failure: Option<&'a str>,
    /// The running pod whose room it is given.
    pub replaces: Option<String>,
}

impl Prepared<'_> {
    /// What its author wrote, as the API server would complete it.
    pub fn completed_spec(&self, survey: &Survey<'_>) -> PodSpec {
        let mut sent = Submission { origin: Origin::Stated, ..self.submission.clone() };
        sent.pod.spec.clone_from(&self.written);
        sent.completed_spec(survey, Modes::Configured)
    }
}

impl Target {
    pub fn stored(snapshot: &Snapshot, kind: WorkloadKind, namespace: Option<&str>, name: &str) -> Result<Self, Error> {
        let mut namespaces: Vec<_> = if kind.is_pod() {
            snapshot.pods.keys().filter(|(_, own)| own == name).map(|(namespace, _)| namespace).collect()
        } else {
            snapshot
                .workloads
                .keys()
                .filter(|own| own.kind == kind.name() && own.name == name)
                .map(|own| &own.namespace)
                .collect()
        };
        namespaces.retain(|own| namespace.is_none_or(|wanted| wanted == *own));
        let (kind, quoted_name) = (kind.name(), quoted(name));
        match namespaces[..] {
            [namespace] => Ok(Self { name: ObjectName::new(kind, namespace, name), manifest: None }),
            [] => {
                let place = namespace.map_or("the input".to_owned(), |namespace| format!("the namespace {namespace}"));
                Err(Error::Other(format!(
                    "there is no {kind} {quoted_name} in {place}. Check the name, and give the namespace with -n"
                )))
            }
            _ => {
                let namespaces = listed(namespaces.into_iter().map(|namespace| quoted(namespace)));
                Err(Error::Other(format!("{kind} {quoted_name} is in the namespaces {namespaces}: choose one with -n")))
            }
        }
    }

    /// Every pod and pod template in a manifest.
    pub fn written(source: &Source, default_namespace: &str) -> Result<Vec<Self>, Error> {
        let target = |found: WrittenPod<WholeSpec>| {
            let namespace = found.namespace.unwrap_or_else(|| default_namespace.to_owned());
            let name = ObjectName::new(&found.kind, &namespace, &found.name);
            let controller = (found.form != PodForm::Pod).then_some(found.controller);
            let origin = if found.is_controller_guessed { Origin::Guessed } else { Origin::Stated };
            let submission = Submission { namespace, pod: found.pod, controller, origin, location: found.path };
            Self { name, manifest: Some((submission, found.spec_as)) }
        };
        let targets: Vec<_> = manifest::written_pods(source)?.into_iter().map(target).collect();
        if targets.is_empty() {
            return Err(yaml::SourceError::new(&source.name, "holds no pod and no pod template").into());
        }
        Ok(targets)
    }

    pub(super) fn prepare<'a>(&'a self, survey: &Survey<'a>) -> Prepared<'a> {
        let stored = survey.snapshot.pods.get_key_value(&(self.name.namespace.clone(), self.name.name.clone()));
        match stored {
            Some((key, pod)) if self.manifest.is_none() && self.name.kind == "Pod" => prepare_stored(survey, key, pod),
            _ => self.prepare_new(survey),
        }
    }

    /// A workload is explained by a pod of its that waits. If none does, by the one that would replace a running one.
    fn prepare_new<'a>(&'a self, survey: &Survey<'a>) -> Prepared<'a> {
        let (snapshot, namespace) = (survey.snapshot, self.name.namespace.as_str());
        let group = snapshot.group(&self.name);
        let active = group.pods.iter().copied().filter(|(_, pod)| pod.is_active());
        let peer = active.min_by_key(|(_, pod)| !pod.node.is_empty());
        let (submission, outcome, mut shape, mut claims, written);
        if let (None, Some(workload), Some(next)) = (
            &self.manifest,
            group.workload,
            Successors::new(survey, &group, Modes::Configured).of_template(Question::Explain),
        ) {
            (submission, outcome, shape) = (next.submission, next.outcome, next.shape);
            (claims, written) = (workload.claims.clone(), PodSpec::clone(&workload.template.spec));
        } else {
            let whole;
            (submission, whole) = self
                .manifest
                .clone()
                .unwrap_or_else(|| (Submission::of_stored(namespace, Pod::default()), WholeSpec::default()));
            outcome = survey.evaluate(&submission.request(Question::Explain, Modes::Configured));
            let demands = snapshot.admitted_demands(namespace, &Arc::new(whole.demands));
            shape = Shape {
                spec: Arc::new(submission.stored_spec(&outcome)),
                labels: Arc::new(submission.pod.metadata.labels.clone()),
                demands,
            };
            (claims, written) = (whole.claims, submission.pod.spec.clone());
        }
        if let (Some(workload), Some((key, pod))) = (group.workload, peer) {
            add_ordinal_claims(&mut claims, &workload.volume_claim_templates, key);
            if self.manifest.is_none() {
                shape.labels = pod.shape.labels.clone();
            }
        }
        let is_daemon = submission.controller == Some(Controller::DaemonSet);
        let enforced = survey.evaluate(&submission.request(Question::Predict, Modes::EnforceNamespaces));
        let enforced = Shape { spec: Arc::new(submission.stored_spec(&enforced)), ..shape.clone() };
        let followed = ClaimFollower::new(snapshot).for_new_pod(namespace, &claims);
        let freed: Vec<_> = if is_daemon {
            group.pods.iter().map(|(key, _)| *key).collect()
        } else {
            peer.iter().map(|(key, _)| *key).collect()
        };
        Prepared {
            existence: if is_daemon { Existence::DaemonTemplate } else { Existence::New },
            waiting: [shape, enforced].map(|shape| shape.to_whole(namespace, followed.attachments.clone(), None)),
            bound: bound_besides(survey, &freed),
            bound_to: None,
            scheduler_message: match peer {
                Some((_, pod)) if self.manifest.is_none() && !is_daemon => pod.status.scheduler_message.clone(),
                _ => None,
            },
            failure: if self.manifest.is_none() { group.workload.and_then(|own| own.failure.as_deref()) } else { None },
            replaces: peer.filter(|(_, pod)| !pod.node.is_empty() && !is_daemon).map(|(key, _)| key.1.clone()),
            submission,
            outcome,
            written,
            followed,
        }
    }
}

fn prepare_stored<'a>(survey: &Survey<'a>, key: &'a Key, pod: &'a StoredPod) -> Prepared<'a> {
    let (snapshot, (namespace, name)) = (survey.snapshot, key);
    let owner = snapshot.owner_of(key, pod);
    let group = snapshot.group(&owner);
    let submission = Submission::of_stored(namespace, pod.to_pod());
    let explain = |sent: &Submission| survey.evaluate(&sent.request(Question::Explain, Modes::Configured));
    let mut outcome = explain(&submission);
    let as_sent = without_injection(survey.policy, pod.to_pod(), &PodSpec::default());
    if pod.annotations.injected.is_some() {
        // A new pod would come without what the webhook gave this one, which another pool might contradict.
        outcome.findings = explain(&Submission::of_stored(namespace, as_sent.clone())).findings;
    }
    let anew = Successors::new(survey, &group, Modes::EnforceNamespaces).of(pod).shape.clone();
    let followed = ClaimFollower::new(snapshot).for_stored_pod(namespace, name, &pod.claims, &pod.status.made_claims);
    let written = match snapshot.maker_of(namespace, pod) {
        Some(maker) => PodSpec::clone(&maker.template.spec),
        None if pod.daemon_node.is_some() => PodSpec::clone(&pod.shape.spec),
        None => as_sent.spec,
    };
    Prepared {
        existence: Existence::Stored,
        waiting: [pod.pinned_shape(), anew].map(|shape| shape.to_whole(namespace, followed.attachments.clone(), None)),
        bound: bound_besides(survey, &[key]),
        bound_to: (!pod.node.is_empty()).then(|| pod.node.clone()),
        scheduler_message: pod.status.scheduler_message.clone(),
        failure: None,
        replaces: None,
        submission,
        outcome,
        written,
        followed,
    }
}

/// A StatefulSet names each claim after its template and its pod.
fn add_ordinal_claims(claims: &mut Claims, templates: &[String], (_, pod): &Key) {
    claims.volumes.extend(templates.iter().map(|template| format!("{template}-{pod}")));
}

/// `freed` is in order.
fn bound_besides<'a>(survey: &Survey<'a>, freed: &[&Key]) -> Vec<WholePod<'a>> {
    let others = survey.snapshot.pods.iter().filter(|(key, _)| freed.binary_search(key).is_err());
    others.filter_map(|(key, pod)| survey.as_bound(key, pod)).collect()
}
