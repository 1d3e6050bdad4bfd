//! Reads into pools the namespace annotations of PodNodeSelector, PodTolerationRestriction and OpenShift's projects.
//!
//! An annotation does nothing unless its plugin is on. So a namespace is sent to a pool only where its pods show that they
//! are placed there already, which keeps the draft from changing anything that runs.

use std::collections::BTreeSet;

use super::infer_pools::{InferredPool, is_lasting, short_name, telling_word, unique_name};
use super::usage::Usage;
use crate::model::{Node, NodeConstraints, PodSpec, Requirement, Taint, Toleration, parse_selector};
use crate::policy::Placement;
use crate::snapshot::{NamespaceDefaults, Snapshot};
use crate::text::quoted;

struct Defaults {
    selector: Vec<Requirement>,
    tolerations: Vec<Toleration>,
    allowed: Vec<Toleration>,
}

impl Defaults {
    fn read(written: &NamespaceDefaults) -> Result<Self, String> {
        let tolerations = |text: &Option<String>| match text.as_deref().map(str::trim) {
            None | Some("") => Ok(Vec::new()),
            Some(text) => {
                serde_json::from_str(text).map_err(|error| format!("its tolerations are not a JSON list: {error}"))
            }
        };
        let mut selector = Vec::new();
        for text in [&written.node_selector, &written.project_node_selector].into_iter().flatten() {
            if !text.trim().is_empty() {
                selector.extend(parse_selector(text)?);
            }
        }
        selector.sort_by(|a, b| a.key.cmp(&b.key));
        selector.dedup();
        Ok(Self {
            selector,
            tolerations: tolerations(&written.default_tolerations)?,
            allowed: tolerations(&written.allowed_tolerations)?,
        })
    }
}

/// Returns what could not be carried over.
pub(super) fn adopt<'a>(snapshot: &'a Snapshot, usage: &Usage<'a>, pools: &mut Vec<InferredPool<'a>>) -> Vec<String> {
    let mut notes = Vec::new();
    let mut names: BTreeSet<_> = pools.iter().map(|pool| pool.name.clone()).collect();
    for (namespace, written) in snapshot.namespace_defaults.iter().filter(|(name, _)| usage.is_judged(name)) {
        let mut skip = |why: String| {
            notes.push(format!("an annotation of the namespace {} was not adopted: {why}", quoted(namespace)))
        };
        let defaults = match Defaults::read(written) {
            Ok(defaults) => defaults,
            Err(why) => {
                skip(why);
                continue;
            }
        };
        for pool in pools.iter_mut().filter(|pool| names_taints(&defaults.allowed, &pool.taints)) {
            pool.invited.insert(namespace);
            pool.users.insert(namespace);
        }
        let positions = if defaults.selector.is_empty() {
            tolerated_pools(&defaults, pools, &mut names)
        } else {
            selected_pool(snapshot, &defaults, pools, &mut names).into_iter().collect()
        };
        if positions.is_empty() && !(defaults.selector.is_empty() && defaults.tolerations.is_empty()) {
            skip("it matches no node".to_owned());
        }
        for position in positions {
            let pool = &mut pools[position];
            let has_placement = |spec: &PodSpec| {
                pool.taints.iter().all(|taint| spec.tolerates(taint))
                    && NodeConstraints::of(spec).implies(&defaults.selector)
            };
            let list = if usage.running(namespace).all(has_placement) { &mut pool.placed } else { &mut pool.asking };
            list.insert(namespace);
            pool.invited.insert(namespace);
            pool.users.insert(namespace);
        }
    }
    notes
}

/// Whether the tolerations cover all the taints, each by its key.
pub(super) fn names_taints(tolerations: &[Toleration], taints: &[&Taint]) -> bool {
    let mut hard = taints.iter().filter(|taint| taint.effect.is_hard()).peekable();
    hard.peek().is_some() && hard.all(|taint| tolerations.iter().any(|own| !own.key.is_empty() && own.tolerates(taint)))
}

/// For a namespace that is only given tolerations: pools that add those and no affinity.
fn tolerated_pools<'a>(
    defaults: &Defaults,
    pools: &mut Vec<InferredPool<'a>>,
    names: &mut BTreeSet<String>,
) -> Vec<usize> {
    let tolerated = pools.iter().filter(|pool| names_taints(&defaults.tolerations, &pool.taints));
    let lists: BTreeSet<_> = tolerated.map(|pool| pool.taints.clone()).collect();
    let position = |taints: Vec<&'a Taint>| {
        let has_taints = |pool: &InferredPool<'_>| pool.taints == taints;
        let is_free = |pool: &InferredPool<'_>| {
            pool.placement == Placement::None || (pool.placed.is_empty() && pool.asking.is_empty())
        };
        if let Some(position) = pools.iter().position(|pool| has_taints(pool) && is_free(pool)) {
            pools[position].placement = Placement::None;
            return position;
        }
        let name = unique_name(taints.iter().map(|taint| format!("{}-optional", short_name(taint))), names);
        pools.push(InferredPool { name, taints, ..InferredPool::bare() });
        pools.len() - 1
    };
    lists.into_iter().map(position).collect()
}

/// The pool of exactly the nodes that the selector matches, which is made if there is none.
fn selected_pool<'a>(
    snapshot: &'a Snapshot,
    defaults: &Defaults,
    pools: &mut Vec<InferredPool<'a>>,
    names: &mut BTreeSet<String>,
) -> Option<usize> {
    let is_selected = |node: &&Node| defaults.selector.iter().all(|own| own.matches(&node.labels));
    let nodes: Vec<_> = snapshot.nodes.values().map(|whole| &whole.node).filter(is_selected).collect();
    let makers: Vec<_> = snapshot.node_pools.values().filter(|own| own.always_makes(&defaults.selector)).collect();
    let lists = nodes.iter().map(|node| &node.taints).chain(makers.iter().map(|own| &own.taints));
    let mut taints: Vec<_> = lists.clone().next()?.iter().filter(|taint| is_lasting(snapshot, taint)).collect();
    let is_tolerated = |taint: &Taint| defaults.tolerations.iter().any(|own| own.tolerates(taint));
    taints.retain(|taint| is_tolerated(taint) && lists.clone().all(|list| list.contains(taint)));
    taints.sort();
    let node_names: Vec<_> = nodes.iter().map(|node| node.name.as_str()).collect();

    let is_taken = |pool: &InferredPool<'_>| !pool.placed.is_empty() || !pool.asking.is_empty();
    let suits = |pool: &InferredPool<'_>| {
        let is_same = pool.requirements == defaults.selector && pool.placement == Placement::Required;
        pool.taints == taints && (is_same || (!is_taken(pool) && pool.nodes == node_names))
    };
    let position = pools.iter().position(suits).unwrap_or_else(|| {
        let words = defaults.selector.iter().map(|own| telling_word(&own.key, &own.values.join("-")));
        let node_pools = makers.iter().map(|own| own.name.as_str()).collect();
        pools.push(InferredPool {
            name: unique_name(words, names),
            taints: taints.clone(),
            nodes: node_names.clone(),
            node_pools,
            ..InferredPool::bare()
        });
        pools.len() - 1
    });
    (pools[position].requirements, pools[position].placement) = (defaults.selector.clone(), Placement::Required);
    Some(position)
}
