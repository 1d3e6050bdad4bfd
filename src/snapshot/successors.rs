//! The pods that would take the place of a workload's present ones, after the API server and the webhook.

use std::collections::HashMap;
use std::rc::Rc;
use std::sync::Arc;

use super::evidence::without_injection;
use super::stored::Shared;
use super::{Group, Shape, StoredPod, Survey};
use crate::engine::{Finding, Modes, Origin, Outcome, Question, Request, Subject};
use crate::field_path::{FieldPath, Step};
use crate::model::{Controller, Labels, Pod, PodSpec};
use crate::policy::{Namespace, Pool};
use crate::scheduler::built_in;
use crate::scheduler::demands::Demands;

/// A pod or a template, with all that it takes to put it to the engine.
#[derive(Clone)]
pub(crate) struct Submission {
    pub namespace: String,
    pub pod: Pod,
    /// `Some` for a template.
    pub controller: Option<Controller>,
    pub origin: Origin<'static>,
    pub location: FieldPath,
}

impl Submission {
    pub fn of_stored(namespace: &str, pod: Pod) -> Self {
        Self {
            namespace: namespace.to_owned(),
            pod,
            controller: None,
            origin: Origin::Stored,
            location: FieldPath::default(),
        }
    }

    pub fn request(&self, question: Question, modes: Modes) -> Request<'_> {
        let subject = match &self.controller {
            Some(controller) => Subject::Template(&self.pod, controller),
            None => Subject::Pod(&self.pod),
        };
        let request = Request::new(question, subject, Namespace::Named(&self.namespace), self.origin);
        Request { location: self.location.clone(), modes, ..request }
    }

    pub fn controller(&self) -> Controller {
        self.controller.clone().unwrap_or_else(|| Controller::of_pod(&self.pod))
    }

    /// The spec with what the API server would add, such as a RuntimeClass's selector, and with nothing injected.
    pub fn completed_spec(&self, survey: &Survey<'_>, modes: Modes) -> PodSpec {
        self.stored_spec(&survey.evaluate(&self.request(Question::WithoutRules, modes)))
    }

    /// The spec that the scheduler would see after this outcome.
    pub fn stored_spec(&self, outcome: &Outcome) -> PodSpec {
        let mut spec = outcome.pod.as_ref().unwrap_or(&self.pod).spec.clone();
        let is_daemon_template = self.controller == Some(Controller::DaemonSet);
        built_in::add_to(&mut spec, is_daemon_template);
        spec
    }
}

/// A pod yet to be made, and what the engine says of it.
pub(crate) struct NextPod {
    pub shape: Shape,
    /// Its spec were there no policy.
    pub without_policy: Arc<PodSpec>,
    pub submission: Submission,
    pub outcome: Outcome,
}

impl NextPod {
    /// The pool outside which the webhook lets it run nowhere.
    pub fn required_pool(&self) -> Option<Arc<Pool>> {
        self.outcome.injected().find(|own| own.pool.is_required()).map(|own| own.pool.clone())
    }
}

/// Replicas are alike, so the engine is asked once for each that differs.
pub(crate) struct Successors<'s> {
    survey: &'s Survey<'s>,
    group: &'s Group<'s>,
    modes: Modes,
    blueprint: Option<Shape>,
    known: HashMap<(*const PodSpec, *const Labels, *const Demands), Rc<NextPod>>,
    specs: Shared<PodSpec>,
}

impl<'s> Successors<'s> {
    pub fn new(survey: &'s Survey<'s>, group: &'s Group<'s>, modes: Modes) -> Self {
        let blueprint =
            group.workload.map(|workload| survey.snapshot.blueprint(survey.policy, group.namespace, workload, group));
        Self { survey, group, modes, blueprint, known: HashMap::new(), specs: Shared::default() }
    }

    /// Any next pod of the workload. `None` if it has no template.
    pub fn of_template(&mut self, question: Question) -> Option<NextPod> {
        let shape = self.blueprint.clone()?;
        Some(self.admit_template(shape, question))
    }

    pub fn of(&mut self, pod: &StoredPod) -> Rc<NextPod> {
        let Shape { spec, labels, demands } = &pod.shape;
        let key = (Arc::as_ptr(spec), Arc::as_ptr(labels), Arc::as_ptr(demands));
        if let Some(known) = self.known.get(&key) {
            return known.clone();
        }
        let (Some(workload), Some(blueprint), false) = (self.group.workload, &self.blueprint, pod.is_daemon()) else {
            let mut sent = pod.to_pod();
            // With no record its operator may have written the placement, and a mode that injects nothing would lose it.
            if self.modes != Modes::Configured || pod.annotations.injected.is_some() {
                sent = without_injection(self.survey.policy, sent, &PodSpec::default());
            }
            let submission = Submission::of_stored(self.group.namespace, sent);
            let next = Rc::new(self.admit(submission, pod.shape.clone(), Question::Predict));
            // Each pod of a DaemonSet is for a node of its own.
            if pod.daemon_node.is_none() {
                self.known.insert(key, next.clone());
            }
            return next;
        };
        let shape = self.survey.snapshot.successor(self.group.namespace, workload, blueprint, pod);
        let next = Rc::new(self.admit_template(shape, Question::Predict));
        self.known.insert(key, next.clone());
        next
    }

    fn admit_template(&mut self, shape: Shape, question: Question) -> NextPod {
        let mut submission = Submission::of_stored(self.group.namespace, shape.to_pod());
        let Some(workload) = self.group.workload else { return self.admit(submission, shape, question) };
        (submission.controller, submission.origin) = (Some(workload.kind.controller()), Origin::Stated);
        submission.location = FieldPath::of(workload.kind.pod_path());
        let mut next = self.admit(submission, shape, question);
        for finding in &mut next.outcome.findings {
            attribute(finding, &next.submission, workload.template.spec.tolerations.len());
        }
        next
    }

    fn admit(&mut self, submission: Submission, shape: Shape, question: Question) -> NextPod {
        let mut outcome = self.survey.evaluate(&submission.request(question, self.modes));
        let spec = self.specs.get(&submission.stored_spec(&outcome));
        outcome.pod = None;
        let without_policy = if outcome.pools.iter().any(|pool| pool.added.is_some()) {
            self.specs.get(&submission.completed_spec(self.survey, self.modes))
        } else {
            spec.clone()
        };
        let demands = self.survey.snapshot.admitted_demands(self.group.namespace, &shape.demands);
        NextPod { shape: Shape { spec, labels: shape.labels, demands }, without_policy, submission, outcome }
    }
}

/// A toleration past those that are `written` in the template is not the author's to edit, so the finding says whence it is.
fn attribute(finding: &mut Finding, submission: &Submission, written: usize) {
    let list = submission.location.clone().key("spec").key("tolerations");
    let Some([Step::Index(index), rest @ ..]) = finding.path.steps().strip_prefix(list.steps()) else { return };
    let (Some(toleration), true) = (submission.pod.spec.tolerations.get(*index), *index >= written) else { return };
    let part = match rest.first() {
        Some(Step::Key(field)) => format!("'s {field}"),
        _ => String::new(),
    };
    finding.problem = format!(
        "has its pods given the toleration {toleration} by another webhook or an admission plugin. That toleration{part} {}",
        finding.problem
    );
    finding.fix = "Change whatever adds it, or have an administrator provide for it in the policy.".to_owned();
    (finding.path, finding.suggestion) = (submission.location.clone(), None);
}
