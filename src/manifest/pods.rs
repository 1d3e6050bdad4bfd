//! Reads the pods, pod templates and bare lists of tolerations that `search` comes upon.

use super::flaw::{TOLERATIONS, find_placeholder, find_strays};
use super::placement::{PLACEMENT_FIELDS, check_annotations, check_shape};
use super::search::{Scope, Search};
use super::subjects::{PodForm, PodSubject, Site, Unjudged};
use super::tolerations::{OtherFields, not_a_list, read_toleration, resembles_toleration};
use super::trail::Trail;
use crate::model::{Controller, Labels, NOT_READY, POOL_LABEL, Pod, Toleration, WorkloadKind};
use crate::scheduler::built_in;
use crate::yaml::{Element, Error};

impl<'a> Search<'_, 'a> {
    /// Takes the pod of a built-in workload or, without `kind`, a pod template in a custom resource.
    pub fn pod(
        &mut self,
        object: &Element<'a>,
        kind: Option<WorkloadKind>,
        trail: &Trail<'_>,
        scope: Scope<'_, 'a>,
    ) -> Result<(), Error> {
        let pod_path = kind.map_or(&[][..], WorkloadKind::pod_path);
        let path = pod_path.iter().fold(trail.path(), |path, key| path.key(*key));
        let pod = object.at(pod_path);
        let containers = pod.and_then(|pod| pod.get("spec")).map_or(&[][..], |spec| spec.items_of("containers"));
        let form = match kind {
            _ if scope.patch_of.is_some() => PodForm::Patch,
            None => PodForm::Template,
            Some(WorkloadKind::Pod) => PodForm::Pod,
            Some(_) if containers.iter().any(|container| container.get("image").is_some()) => PodForm::Template,
            Some(_) => PodForm::Patch,
        };
        let is_processed = scope.is_processed || form == PodForm::Patch;
        let mut subject = new_subject(scope.site(path.clone()), form, scope);
        find_strays(object, trail, &path.key("spec"), &mut subject.flaws);
        if !pod_path.is_empty() {
            check_annotations(object, trail, &mut subject.flaws);
        }
        if let Some(pod) = pod {
            let scope = Scope { is_processed, ..scope };
            along(trail, pod_path, |at| self.read_pod(pod, at, scope, &mut subject))?;
        }
        let has_label =
            |holder: Option<&Element<'_>>| holder.and_then(|own| own.at(&["metadata", "labels", POOL_LABEL])).is_some();
        let is_whole_workload = subject.form == PodForm::Template && trail.path().steps().is_empty();
        subject.has_stray_pool_label = is_whole_workload && has_label(Some(object)) && !has_label(pod);
        self.found.pods.push(subject);
        Ok(())
    }

    fn read_pod(
        &mut self,
        pod: &Element<'a>,
        trail: &Trail<'_>,
        scope: Scope<'_, 'a>,
        subject: &mut PodSubject<'a>,
    ) -> Result<(), Error> {
        check_annotations(pod, trail, &mut subject.flaws);
        let (spec, at_spec) = (pod.get("spec"), trail.key("spec"));
        let mut left_out = vec![TOLERATIONS];
        for (field, shape) in PLACEMENT_FIELDS {
            let Some(value) = spec.and_then(|spec| spec.get(field)) else { continue };
            let flaws = subject.flaws.len();
            if self.excuses(value, scope) {
                subject.placeholder = Some(field);
                left_out.push(field);
                continue;
            }
            check_shape(value, shape, &at_spec.key(field), &mut subject.flaws);
            // A label that only lacks its quotes still tells where the pod is meant to go.
            if subject.flaws.len() > flaws && value.decode_object::<Labels>().is_err() {
                left_out.push(field);
            }
        }
        for field in ["nodeName", "serviceAccountName", "runtimeClassName", "hostNetwork"] {
            if spec.and_then(|spec| spec.get(field)).is_some_and(|value| self.excuses(value, scope)) {
                subject.placeholder = Some(field);
                left_out.push(field);
            }
        }
        match decode_pod(pod, &left_out) {
            Ok(decoded) => subject.pod = decoded,
            // Patches have directives, and custom resources have placeholders, where real pods have values.
            Err(_) if subject.form == PodForm::Patch || scope.is_embedded => {
                subject.form = PodForm::Patch;
                subject.placeholder = subject.placeholder.or(find_placeholder(pod).map(|_| "spec"));
            }
            Err(error) => {
                return Err(Error { message: format!("the API server would refuse this: {}", error.message), ..error });
            }
        }
        if pod.at(&["metadata", "labels", POOL_LABEL]).is_some_and(|value| self.excuses(value, scope)) {
            subject.placeholder = Some(POOL_LABEL);
            subject.pod.metadata.labels.remove(POOL_LABEL);
        }
        if subject.form == PodForm::Patch {
            drop_deleted_labels(pod, &mut subject.pod);
            if let Some(pool) = scope.kept_pool_label {
                subject.pod.metadata.labels.insert(POOL_LABEL.to_owned(), pool.to_owned());
            }
        }
        let Some(list) = spec.and_then(|spec| spec.get(TOLERATIONS)) else { return Ok(()) };
        if list.list().is_some() {
            self.read_tolerations(list, &at_spec.key(TOLERATIONS), OtherFields::Refused, scope, subject);
        } else if self.excuses(list, scope) || (scope.is_embedded && list.text().is_some()) {
            subject.placeholder = Some(TOLERATIONS);
        } else {
            subject.flaws.push(not_a_list(list, &at_spec.key(TOLERATIONS)));
        }
        Ok(())
    }

    /// A list outside any pod, which some charts take as a string. `is_surely_named` is off for `pluginTolerations`.
    pub fn bare_list(&mut self, list: &Element<'a>, is_surely_named: bool, trail: &Trail<'_>, scope: Scope<'_, 'a>) {
        let Some(items) = list.list() else {
            let found = self.found.pods.len();
            let _ = self.in_string(list, trail, scope, |search, root, scope| {
                if root.list().is_some() {
                    search.bare_list(root, false, &Trail::Root, scope);
                }
                Ok(())
            });
            if self.found.pods.len() == found {
                self.excuses(list, scope);
            }
            return;
        };
        let is_toleration =
            |item: &Element<'_>| if is_surely_named { item.is_map() } else { resembles_toleration(item) };
        if items.iter().any(is_toleration) || (is_surely_named && items.is_empty()) {
            let mut subject = new_subject(scope.site(trail.path()), PodForm::Tolerations, scope);
            self.read_tolerations(list, trail, OtherFields::Allowed, scope, &mut subject);
            self.found.pods.push(subject);
        } else {
            self.excuses(list, scope);
        }
    }

    fn read_tolerations(
        &mut self,
        list: &Element<'a>,
        trail: &Trail<'_>,
        other_fields: OtherFields,
        scope: Scope<'_, 'a>,
        subject: &mut PodSubject<'a>,
    ) {
        let read = |(index, item): (usize, &Element<'a>)| {
            if item.get("$patch").is_some() || self.excuses(item, scope) {
                return harmless_toleration();
            }
            read_toleration(item, &trail.index(index), other_fields, &mut subject.flaws)
        };
        subject.pod.spec.tolerations = list.list().unwrap_or_default().iter().enumerate().map(read).collect();
    }

    /// Whether the value has a placeholder that some tool may fill in. If so, it is noted as not judged.
    fn excuses(&mut self, value: &Element<'_>, scope: Scope<'_, 'a>) -> bool {
        if (scope.is_processed || scope.is_embedded)
            && let Some(span) = find_placeholder(value)
        {
            self.found.unjudged.push((span, Unjudged::Placeholder));
            return true;
        }
        false
    }
}

fn new_subject<'a>(site: Site<'a>, form: PodForm, scope: Scope<'_, 'a>) -> PodSubject<'a> {
    let (group, kind) = scope.owner;
    let built_in = WorkloadKind::find(group, kind);
    let controller = built_in.map_or_else(|| Controller::of_owner(group, kind), WorkloadKind::controller);
    PodSubject {
        site,
        form,
        is_controller_guessed: built_in.is_none() && controller != Controller::Nothing,
        controller,
        namespace: scope.namespace.clone(),
        pod: Pod::default(),
        flaws: Vec::new(),
        placeholder: None,
        has_stray_pool_label: false,
        is_in_patch: scope.patch_of.is_some(),
        build_folder: scope.patch_of.and_then(|build| build.folder.clone()),
    }
}

/// One that every pod has, which keeps the others at their positions.
fn harmless_toleration() -> Toleration {
    built_in::default_toleration(NOT_READY)
}

/// Calls `then` with the trail that goes on through `keys`.
fn along<R>(trail: &Trail<'_>, keys: &[&str], then: impl FnOnce(&Trail<'_>) -> R) -> R {
    match keys {
        [] => then(trail),
        [first, rest @ ..] => along(&trail.key(first), rest, then),
    }
}

fn decode_pod(pod: &Element<'_>, left_out: &[&str]) -> Result<Pod, Error> {
    let metadata = pod.get("metadata").map(Element::decode_object).transpose()?;
    let spec = pod.get("spec").map(|spec| spec.without(left_out).decode_object()).transpose()?;
    Ok(Pod { metadata: metadata.unwrap_or_default(), spec: spec.unwrap_or_default() })
}

/// In a patch, null removes a label, and a key with a `$` is a directive.
fn drop_deleted_labels(written: &Element<'_>, pod: &mut Pod) {
    let maps =
        [(["metadata", "labels"], &mut pod.metadata.labels), (["spec", "nodeSelector"], &mut pod.spec.node_selector)];
    for (path, labels) in maps {
        let entries = written.at(&path).into_iter().flat_map(Element::entries);
        for entry in entries.filter(|entry| entry.value.is_null() || entry.key.starts_with('$')) {
            labels.remove(&*entry.key);
        }
    }
}
