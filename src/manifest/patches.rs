//! Searches a strategic or JSON patch as a part of each object that it is applied to.

use std::collections::BTreeSet;

use super::Destination;
use super::flaw::AFFINITY;
use super::json_patch::{is_json_patch, pointer_of, write_of};
use super::search::{Scope, Search, may_reach_pools, names_tolerations};
use super::subjects::{Mount, Unjudged};
use super::targets::{Build, Selector};
use super::trail::Trail;
use crate::model::POOL_LABEL;
use crate::yaml::{Element, Error};

impl<'a> Search<'_, 'a> {
    /// An entry of a list such as `patches`: the patch itself, or a map with it under `patch`.
    pub fn patch_entry(&mut self, entry: &Element<'a>, trail: &Trail<'_>, scope: Scope<'_, 'a>) -> Result<(), Error> {
        let target = entry.get("target").map(Selector::of_target);
        let (patch, trail) = match entry.get("patch") {
            Some(patch) => (patch, trail.key("patch")),
            None => (entry, *trail),
        };
        // The patches of a chart's output, or of a folder that is not here, go where the object sends its pods.
        let destination = Destination { imposed: None, fallback: scope.namespace.clone() };
        let elsewhere = [Build { folder: None, destination }];
        let builds = if scope.builds.is_empty() { &elsewhere } else { scope.builds };
        let search = |search: &mut Self, root: &Element<'a>, scope: Scope<'_, 'a>| {
            builds.iter().try_for_each(|build| search.patch(root, target.as_ref(), build, scope))
        };
        if patch.text().is_some() {
            return self.in_string(patch, &trail, scope, search);
        }
        let mount = Mount { path: scope.mount.path_from_object(&trail.path()), pointer_steps: 0 };
        search(self, patch, Scope { root: patch, mount: &mount, ..scope })
    }

    /// `patch` is the scope's root.
    pub fn patch(
        &mut self,
        patch: &Element<'a>,
        target: Option<&Selector>,
        build: &Build,
        scope: Scope<'_, 'a>,
    ) -> Result<(), Error> {
        if patch.text_at(&["$patch"]) == Some("delete") {
            return Ok(());
        }
        let selector = target.cloned().unwrap_or_else(|| Selector::of_patch(patch));
        // Its namespace matters only if something in it could open a pool or ask for one.
        let targets = if mentions(patch, may_reach_pools) {
            self.targets.find(build, &selector)
        } else {
            BTreeSet::from([selector.unseen_target(build)])
        };
        for target in targets {
            // A `target` with no kind leaves it to the patch.
            let own = Selector::of_patch(patch);
            let of_type = match (&own.group, &own.kind) {
                (Some(group), Some(kind)) if target.kind.is_empty() => (&**group, &**kind),
                _ => (&*target.group, &*target.kind),
            };
            let namespace = &target.namespace;
            let kept_pool_label = target.pool_label.as_deref().filter(|_| !mentions(patch, names_pool_label));
            let scope =
                Scope { namespace, builds: &[], patch_of: Some(build), kept_pool_label, is_processed: true, ..scope };
            if is_json_patch(patch) {
                for (index, operation) in patch.list().unwrap_or_default().iter().enumerate() {
                    self.operation(operation, index, of_type, scope)?;
                }
            } else if patch.is_map() {
                self.object(patch, of_type, &Trail::Root, scope)?;
            }
        }
        Ok(())
    }

    fn operation(
        &mut self,
        operation: &Element<'a>,
        index: usize,
        of_type: (&str, &str),
        scope: Scope<'_, 'a>,
    ) -> Result<(), Error> {
        let pointer = pointer_of(operation);
        let in_list = pointer.iter().position(|step| names_tolerations(step)).map(|list| &pointer[list + 1..]);
        let is_copy = matches!(operation.text_at(&["op"]), Some("copy" | "move"));
        let is_partial = in_list.is_some_and(|steps| steps.len() > 1 || is_copy);
        let is_partial_affinity = shows_part_of_node_affinity(&pointer);
        let leaves_no_term =
            pointer.last().is_some_and(|step| step == "nodeSelectorTerms") && operation.items_of("value").is_empty();
        if (is_partial || is_partial_affinity || leaves_no_term) && operation.text_at(&["op"]) != Some("test") {
            self.found.unjudged.push((operation.span.clone(), Unjudged::PatchResult));
            self.found.unsettled_builds.extend(scope.patch_of.and_then(|build| build.folder.clone()));
        }
        let Some(root) = &write_of(operation, &pointer) else { return Ok(()) };
        let path = scope.mount.path.clone().index(index).key("value");
        let mount = Mount { path, pointer_steps: pointer.len() };
        let scope = Scope { root, mount: &mount, ..scope };
        if !is_partial {
            let first = self.found.pods.len();
            self.object(root, of_type, &Trail::Root, scope)?;
            // An operation that reaches into an affinity shows too little of it for anything to be missing above its value.
            if pointer.iter().rev().skip(1).any(|step| step == AFFINITY) {
                for subject in &mut self.found.pods[first..] {
                    if is_partial_affinity {
                        subject.pod.spec.affinity = None;
                    }
                    subject.flaws.retain(|flaw| flaw.path.steps().len() >= pointer.len());
                }
            }
        } else if pointer.last().is_some_and(|field| field == "key") {
            self.spelling_of_key(root, pointer.len() - 2, &Trail::Root, scope);
        }
        Ok(())
    }

    /// Goes `depth` steps down what an operation writes, to a list whose one toleration has only its key.
    fn spelling_of_key(&mut self, value: &Element<'a>, depth: usize, trail: &Trail<'_>, scope: Scope<'_, 'a>) {
        match (depth, value.entries().next(), value.list()) {
            (0, ..) => self.taints(value, trail, scope),
            (_, Some(entry), _) => self.spelling_of_key(&entry.value, depth - 1, &trail.key(&entry.key), scope),
            (_, _, Some([item])) => self.spelling_of_key(item, depth - 1, &trail.index(0), scope),
            _ => {}
        }
    }
}

/// Whether the pointer leads inside the required terms, or inside one preference. Such a part means nothing alone.
fn shows_part_of_node_affinity(pointer: &[String]) -> bool {
    pointer.iter().skip_while(|step| *step != "nodeAffinity").count() > 3
}

/// As a key, or as a step of a JSON pointer.
fn names_pool_label(text: &str) -> bool {
    text.replace("~1", "/").ends_with(POOL_LABEL)
}

/// Whether any key or text in the patch is such.
fn mentions(patch: &Element<'_>, is_such: fn(&str) -> bool) -> bool {
    patch.text().is_some_and(is_such)
        || patch.entries().any(|entry| is_such(&entry.key) || mentions(&entry.value, is_such))
        || patch.list().is_some_and(|items| items.iter().any(|item| mentions(item, is_such)))
}
