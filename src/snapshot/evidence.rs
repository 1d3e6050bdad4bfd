//! What a workload's next pod will be like before the policy sees it.
//!
//! Admission plugins and other webhooks change a pod between its template and its storage. Their rules cannot be read,
//! but the pods that they have already changed can: what a stored pod has beyond its template, the next will get too.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::owners::Group;
use super::{Shape, Snapshot, StoredPod, StoredWorkload};
use crate::engine::{AdmissionDefaults, Injected};
use crate::model::{Annotations, Labels, Pod, PodSpec, Toleration, WorkloadKind};
use crate::policy::Policy;
use crate::scheduler::admission::extended_resource_tolerations;
use crate::scheduler::built_in;
use crate::scheduler::demands::Demands;
use crate::scheduler::filters::resources::Amounts;

/// Labels that a controller puts on its pods at their creation. Any other label beyond the template may have come later.
const CONTROLLER_LABELS: [&str; 10] = [
    "pod-template-hash",
    "pod-template-generation",
    "controller-revision-hash",
    "statefulset.kubernetes.io/pod-name",
    "apps.kubernetes.io/pod-index",
    "job-name",
    "controller-uid",
    "batch.kubernetes.io/job-name",
    "batch.kubernetes.io/controller-uid",
    "batch.kubernetes.io/job-completion-index",
];

impl Snapshot {
    /// The API server's settings, as the stored pods show them.
    pub(super) fn admission_defaults(&self) -> AdmissionDefaults {
        *self.admission_defaults.get_or_init(|| {
            let (mut seconds, mut resources) = (BTreeMap::<_, usize>::new(), None);
            for ((namespace, _), pod) in &self.pods {
                if let Some((_, pair)) = built_in::find_default_pair(&pod.shape.spec.tolerations) {
                    *seconds.entry(pair).or_default() += 1;
                }
                resources =
                    resources.max(self.shows_resource_tolerations(namespace, pod).map(|is_on| (&pod.created, is_on)));
            }
            AdmissionDefaults {
                // Authors write such pairs too, so the commonest is taken.
                toleration_seconds: seconds.into_iter().max_by_key(|(_, pods)| *pods).map(|(pair, _)| pair),
                tolerates_extended_resources: resources.map(|(_, is_on)| is_on),
            }
        })
    }

    /// Whether ExtendedResourceToleration was on when the pod was made, if the pod tells.
    fn shows_resource_tolerations(&self, namespace: &str, pod: &StoredPod) -> Option<bool> {
        let tolerations = &pod.shape.spec.tolerations;
        let expected = extended_resource_tolerations(&pod.shape.spec).pop()?;
        let Some(position) = tolerations.iter().position(|own| *own == expected) else {
            // A RuntimeClass drops a toleration that a broader one covers.
            return (!tolerations.iter().any(|own| own.is_exists() && own.covers_key(&expected.key))).then_some(false);
        };
        // The plugin runs after the one that adds the two defaults, and all that the author wrote stands before those.
        let is_added = match (built_in::find_default_pair(tolerations), self.maker_of(namespace, pod)) {
            (_, Some(maker)) => !maker.template.spec.tolerations.contains(&expected),
            (Some((defaults, _)), None) => position > defaults,
            (None, None) => false,
        };
        let may_be_injected = pod
            .annotations
            .injected
            .as_ref()
            .map_or(pod.annotations.pools.is_some(), |record| record.contains(&expected.to_string()));
        (is_added && !may_be_injected).then_some(true)
    }

    /// The template, with what was added to the newest pod that was made from one like it.
    pub(super) fn blueprint(
        &self,
        policy: &Policy,
        namespace: &str,
        workload: &StoredWorkload,
        group: &Group<'_>,
    ) -> Shape {
        let witnesses =
            group.pods.iter().filter_map(|(_, pod)| Some((*pod, self.source_of(namespace, workload, pod)?)));
        let Some((pod, source)) = witnesses.max_by_key(|(pod, _)| &pod.created) else {
            return workload.template.clone();
        };
        let template = &workload.template;
        let demands = if source.demands == template.demands { &pod.shape.demands } else { &template.demands };
        let mut stored = without_injection(policy, pod.to_pod(), &source.spec).spec;
        // The engine adds these itself, and can then say which field brought them.
        let class = self.runtime_classes.get(stored.runtime_class_name.as_str());
        let mut foreseen = class.map_or(Vec::new(), |(class, _)| class.scheduling.tolerations.clone());
        if self.admission_defaults().tolerates_extended_resources == Some(true) {
            foreseen.extend(extended_resource_tolerations(&stored));
        }
        let is_built_in = |toleration: &Toleration| toleration.key.starts_with("node.kubernetes.io/");
        stored.tolerations.retain(|toleration| !is_built_in(toleration) && !foreseen.contains(toleration));
        let spec = with_additions(&template.spec, &source.spec, &stored, pod.daemon_node.is_some());
        Shape { spec: Arc::new(spec), labels: template.labels.clone(), demands: demands.clone() }
    }

    /// The blueprint, with what sets this pod apart from its fellow replicas.
    pub(super) fn successor(
        &self,
        namespace: &str,
        workload: &StoredWorkload,
        blueprint: &Shape,
        pod: &StoredPod,
    ) -> Shape {
        let mut labels = Labels::clone(&blueprint.labels);
        for (key, value) in CONTROLLER_LABELS.iter().filter_map(|key| pod.shape.labels.get_key_value(*key)) {
            labels.entry(key.clone()).or_insert_with(|| value.clone());
        }
        let labels = if labels == *pod.shape.labels { pod.shape.labels.clone() } else { Arc::new(labels) };
        let source = self.source_of(namespace, workload, pod);
        let is_current = source.is_some_and(|source| source.demands == workload.template.demands);
        let demands = if is_current { &pod.shape.demands } else { &blueprint.demands };
        Shape { spec: blueprint.spec.clone(), labels, demands: demands.clone() }
    }

    /// The template that the pod was made from, if that is known.
    fn source_of<'s>(&'s self, namespace: &str, workload: &'s StoredWorkload, pod: &StoredPod) -> Option<&'s Shape> {
        if let Some((label, current)) = &workload.revision {
            return (pod.shape.labels.get(*label) == Some(current)).then_some(&workload.template);
        }
        match self.maker_of(namespace, pod) {
            // These keep the template of their pods.
            Some(maker)
                if matches!(maker.kind, WorkloadKind::ReplicaSet | WorkloadKind::Job) && maker.controller.is_some() =>
            {
                Some(&maker.template)
            }
            _ => could_come_from(pod, &workload.template).then_some(&workload.template),
        }
    }

    /// With the requests that the namespace's LimitRanges fill in, and the overhead of its RuntimeClass.
    pub(crate) fn admitted_demands(&self, namespace: &str, written: &Arc<Demands>) -> Arc<Demands> {
        let defaults: Vec<&Amounts> = self.limit_ranges_in(namespace).map(|(_, requests)| requests).collect();
        let class = written.runtime_class.as_deref().and_then(|name| self.runtime_classes.get(name));
        if defaults.is_empty() && class.is_none() {
            return written.clone();
        }
        let mut demands = Demands::clone(written);
        defaults.into_iter().for_each(|requests| demands.footprint.fill_in(requests));
        if let Some((_, overhead)) = class {
            demands.footprint.overhead.clone_from(overhead);
        }
        if demands == **written { written.clone() } else { Arc::new(demands) }
    }
}

/// The pod as it reached the webhook. What an earlier policy injected says nothing of what this one will.
/// Whatever its `template` has stays, since `taintgate mutate` writes placement there with the webhook's annotation.
pub(crate) fn without_injection(policy: &Policy, mut pod: Pod, template: &PodSpec) -> Pod {
    let injected = Injected::of(policy, &pod);
    pod.metadata.annotations = Annotations { pools: None, injected: None, ..pod.metadata.annotations };
    if injected.is_empty() {
        return pod;
    }
    pod.spec.tolerations.retain(|own| !injected.has_toleration(own) || template.tolerations.contains(own));
    let Some(affinity) = pod.spec.affinity.as_mut().and_then(|affinity| affinity.node_affinity.as_mut()) else {
        return pod;
    };
    affinity.preferred.retain(|own| !injected.has_preference(own) || template.preferences().contains(own));
    if let Some(required) = &mut affinity.required {
        for (position, term) in required.terms.iter_mut().enumerate() {
            let written = template.required_terms().and_then(|terms| terms.get(position));
            let is_written = |own: &_| written.is_some_and(|term| term.match_expressions.contains(own));
            term.match_expressions.retain(|own| !injected.has_requirement(position, own) || is_written(own));
        }
        if required.terms.iter().all(|term| term.is_empty()) {
            affinity.required = None;
        }
    }
    pod
}

/// Admission only adds, so a pod that lacks something of the template is from an older one.
fn could_come_from(pod: &StoredPod, template: &Shape) -> bool {
    let (own, written) = (&pod.shape.spec, &template.spec);
    let (has, wants) = (&pod.shape.demands, &template.demands);
    let counts = |demands: &Demands| {
        [demands.host_ports.len(), demands.affinity.len(), demands.anti_affinity.len(), demands.spread.len()]
    };
    let requests_as_much = || {
        let total = has.footprint.total();
        wants.footprint.total().iter().all(|(name, amount)| total.get(name) >= Some(amount))
    };
    written.tolerations.iter().all(|toleration| own.tolerations.contains(toleration))
        && written.node_selector.iter().all(|(key, value)| own.node_selector.get(key) == Some(value))
        && (pod.daemon_node.is_some() || keeps_terms(own, written))
        && has.runtime_class == wants.runtime_class
        && (has == wants || (counts(has).iter().zip(counts(wants)).all(|(a, b)| *a >= b) && requests_as_much()))
}

fn keeps_terms(own: &PodSpec, written: &PodSpec) -> bool {
    let Some(written) = written.required_terms() else { return true };
    let own = own.required_terms().unwrap_or_default();
    own.len() == written.len()
        && own.iter().zip(written).all(|(own, written)| own.match_expressions.starts_with(&written.match_expressions))
}

/// `template`, with what turned `source` into `stored`.
fn with_additions(template: &PodSpec, source: &PodSpec, stored: &PodSpec, is_daemon: bool) -> PodSpec {
    let mut spec = template.clone();
    // What is added depends most on these, so once they have changed, the old pod shows nothing.
    if (&template.runtime_class_name, &template.containers, &template.init_containers)
        != (&source.runtime_class_name, &source.containers, &source.init_containers)
    {
        return spec;
    }
    (spec.containers, spec.init_containers) = (stored.containers.clone(), stored.init_containers.clone());
    for toleration in &stored.tolerations {
        if !source.tolerations.contains(toleration) && !spec.tolerations.contains(toleration) {
            spec.tolerations.push(toleration.clone());
        }
    }
    for (key, value) in stored.node_selector.iter().filter(|(key, _)| !source.node_selector.contains_key(*key)) {
        spec.node_selector.entry(key.clone()).or_insert_with(|| value.clone());
    }
    if !is_daemon && template.affinity == source.affinity {
        spec.affinity.clone_from(&stored.affinity);
    }
    spec
}
