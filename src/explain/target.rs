//! Finding what `explain` is asked about.

use crate::field_path::FieldPath;
use crate::findings::ObjectName;
use crate::manifest::{self, PodForm, WrittenPod};
use crate::model::{Controller, Pod, WorkloadKind};
use crate::snapshot::{Error, Snapshot};
use crate::text::{listed, quoted};
use crate::yaml::{self, Source};

/// A pod or a template to explain.
pub struct Target {
    pub(crate) name: ObjectName,
    pub(crate) pod: Pod,
    pub(crate) path: FieldPath,
    /// `None` for a stored pod, which is explained as it is.
    pub(crate) controller: Option<(PodForm, Controller)>,
    pub(crate) bound_to: Option<String>,
}

impl Target {
    pub fn stored(snapshot: &Snapshot, kind: WorkloadKind, namespace: Option<&str>, name: &str) -> Result<Self, Error> {
        let is_wanted = |own_namespace: &str, own_name: &str| {
            own_name == name && namespace.is_none_or(|wanted| wanted == own_namespace)
        };
        let path = FieldPath::of(kind.pod_path());
        let pods =
            snapshot.pods.iter().filter(|((namespace, name), _)| kind.is_pod() && is_wanted(namespace, name)).map(
                |((namespace, name), pod)| Self {
                    name: ObjectName::new("Pod", namespace, name),
                    pod: pod.to_object(),
                    path: path.clone(),
                    controller: None,
                    bound_to: Some(pod.node.clone()).filter(|node| !node.is_empty()),
                },
            );
        let workloads = snapshot
            .workloads
            .iter()
            .filter(|(own, _)| own.kind == kind.name() && is_wanted(&own.namespace, &own.name))
            .map(|(name, workload)| Self {
                name: name.clone(),
                pod: workload.template.to_object(),
                path: path.clone(),
                controller: Some((PodForm::Template, kind.controller())),
                bound_to: None,
            });
        let mut found: Vec<_> = pods.chain(workloads).collect();
        if found.len() > 1 {
            return Err(Error::Other(format!(
                "{} {} is in the namespaces {}: choose one with -n",
                kind.name(),
                quoted(name),
                listed(found.iter().map(|target| quoted(&target.name.namespace)))
            )));
        }
        let place = namespace.map_or("the input".to_owned(), |namespace| format!("the namespace {namespace}"));
        found.pop().ok_or_else(|| {
            Error::Other(format!(
                "there is no {} {} in {place}. Check the name, and give the namespace with -n",
                kind.name(),
                quoted(name)
            ))
        })
    }

    /// Every pod and pod template in a manifest.
    pub fn written(source: &Source, default_namespace: &str) -> Result<Vec<Self>, Error> {
        let target = |found: WrittenPod| Self {
            name: ObjectName::new(&found.kind, found.namespace.as_deref().unwrap_or(default_namespace), &found.name),
            pod: found.pod,
            path: found.path,
            controller: Some((found.form, found.controller)),
            bound_to: None,
        };
        let targets: Vec<_> = manifest::written_pods(source)?.into_iter().map(target).collect();
        if targets.is_empty() {
            Err(yaml::SourceError::new(&source.name, "holds no pod and no pod template").into())
        } else {
            Ok(targets)
        }
    }
}
