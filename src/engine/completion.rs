//! The pod that the API server would make of a manifest or a template, before any webhook sees it.

use std::borrow::Cow;

use super::finding::Cause;
use super::inquiry::Inquiry;
use super::rules::pool_access::REMOVE_WITH_REQUEST;
use super::{Finding, Origin, Question, Subject};
use crate::field_path::{FieldPath, Step};
use crate::model::names::is_extended_resource;
use crate::model::{Pod, PodSpec};
use crate::scheduler::admission::{RuntimeClass, extended_resource_tolerations};
use crate::text::quoted;

const CHANGE_THE_CLASS: &str =
    "Choose another RuntimeClass, or ask an administrator to settle this in the class or the policy.";

pub(super) struct Completed<'a> {
    pub pod: Cow<'a, Pod>,
    /// How many of its tolerations the subject had. `None` for a pod that the API server has completed itself.
    written_tolerations: Option<usize>,
    /// What it may gain besides, and we cannot tell.
    pub may_gain: MayGain,
}

#[derive(Clone, Copy, Default)]
pub(super) struct MayGain {
    /// Any selector and tolerations, from a RuntimeClass that is not at hand.
    pub runtime_class: bool,
    /// A toleration of each extended resource that it names.
    pub resource_tolerations: bool,
}

impl<'a> Completed<'a> {
    pub fn of(inquiry: &Inquiry<'_>, subject: Subject<'a>) -> Self {
        let as_it_is = |pod| Self { pod, written_tolerations: None, may_gain: MayGain::default() };
        let of_tolerations =
            |tolerations| Pod { spec: PodSpec { tolerations, ..PodSpec::default() }, ..Pod::default() };
        match (subject, inquiry.request.origin) {
            (Subject::Template(pod, _), _) | (Subject::Pod(pod), Origin::Stated | Origin::Guessed) => {
                Self::complete(inquiry, pod)
            }
            (Subject::Pod(pod) | Subject::Patch(pod, _), _) => as_it_is(Cow::Borrowed(pod)),
            // The rules about one toleration serve any list of them.
            (Subject::Tolerations(list), _) => as_it_is(Cow::Owned(of_tolerations(list.to_vec()))),
            (Subject::Claim(claim), _) => {
                let lists = claim.requests.iter().flat_map(|request| &request.tolerations);
                as_it_is(Cow::Owned(of_tolerations(lists.cloned().collect())))
            }
            (Subject::Node(_) | Subject::NodePool(_) | Subject::Taints(_) | Subject::Pool(_), _) => {
                as_it_is(Cow::default())
            }
        }
    }

    /// Adds nothing that the pod already has, so a pod that was completed before stays as it is.
    fn complete(inquiry: &Inquiry<'_>, written: &'a Pod) -> Self {
        let (mut pod, mut may_gain) = (Cow::Borrowed(written), MayGain::default());
        let tolerates_resources = inquiry.admission_defaults().tolerates_extended_resources;
        if inquiry.policy.reads_resources || tolerates_resources == Some(true) {
            let defaults = inquiry.default_resources().unwrap_or_default();
            if !defaults.is_empty() {
                pod.to_mut().spec.default_resources(&defaults);
            }
        }
        // Only resources bear on which pools are injected.
        if inquiry.request.question != Question::Mutate {
            if !written.spec.runtime_class_name.is_empty() {
                match inquiry.runtime_class(&written.spec.runtime_class_name).found() {
                    Some(class) => class.merge_into(&mut pod.to_mut().spec),
                    None => may_gain.runtime_class = true,
                }
            }
            may_gain.resource_tolerations = tolerates_resources.is_none();
            if tolerates_resources == Some(true) {
                for toleration in extended_resource_tolerations(&pod.spec) {
                    if !pod.spec.tolerations.contains(&toleration) {
                        pod.to_mut().spec.tolerations.push(toleration);
                    }
                }
            }
        }
        Self { pod, written_tolerations: Some(written.spec.tolerations.len()), may_gain }
    }

    /// Points a finding about what Kubernetes added at the field that brought it, which the author can change.
    pub fn attribute(&self, inquiry: &Inquiry<'_>, finding: &mut Finding) {
        self.attribute_selector(inquiry, finding);
        self.attribute_toleration(inquiry, finding);
    }

    fn runtime_class<'i>(&self, inquiry: &'i Inquiry<'_>) -> Option<&'i RuntimeClass> {
        let name = &self.pod.spec.runtime_class_name;
        if name.is_empty() { None } else { inquiry.runtime_class(name).found() }
    }

    fn attribute_selector(&self, inquiry: &Inquiry<'_>, finding: &mut Finding) {
        let selector = FieldPath::of(&["spec", "nodeSelector"]);
        let Some([Step::Key(key)]) = finding.path.steps().strip_prefix(selector.steps()) else { return };
        let class = self.runtime_class(inquiry);
        let Some(value) = class.and_then(|class| class.scheduling.node_selector.get(key.as_ref())) else { return };
        let name = quoted(&self.pod.spec.runtime_class_name);
        finding.problem = format!("{name} has Kubernetes add the selector {key}={value}, which {}", finding.problem);
        (finding.path, finding.fix) = (FieldPath::of(&["spec", "runtimeClassName"]), CHANGE_THE_CLASS.to_owned());
    }

    fn attribute_toleration(&self, inquiry: &Inquiry<'_>, finding: &mut Finding) {
        let Some(Cause::Toleration(index)) = finding.cause else { return };
        let (spec, steps) = (&self.pod.spec, finding.path.steps());
        let is_at_toleration = steps.get(2) == Some(&Step::Index(index));
        let is_written = self.written_tolerations.is_some_and(|written| index < written);
        let Some(toleration) = spec.tolerations.get(index) else { return };
        if is_written || !is_at_toleration {
            return;
        }
        let its_part = match steps.get(3) {
            Some(Step::Key(field)) => format!("That toleration's {field}"),
            _ => "That toleration".to_owned(),
        };
        let class = self.runtime_class(inquiry);
        let (field, source) = if class.is_some_and(|class| class.scheduling.tolerations.contains(toleration)) {
            finding.fix = CHANGE_THE_CLASS.to_owned();
            ("runtimeClassName", quoted(&spec.runtime_class_name))
        } else if self.written_tolerations.is_some() && is_extended_resource(&toleration.key) {
            finding.fix = finding.fix.replace(REMOVE_WITH_REQUEST, "Remove the request");
            ("containers", format!("names the resource {}, which", quoted(&toleration.key)))
        } else {
            return;
        };
        finding.problem =
            format!("{source} has Kubernetes add the toleration {toleration}. {its_part} {}", finding.problem);
        (finding.path, finding.suggestion) = (FieldPath::of(&["spec", field]), None);
    }
}
