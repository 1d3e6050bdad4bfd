//! The cluster as one review sees it: the watch cache, and whatever the engine turned out to need besides.
//!
//! The engine cannot wait. So it is asked first, and says what it lacked; that is fetched, and it is asked again.
//! Nearly every review is settled by the first answer.

use std::borrow::Cow;
use std::collections::BTreeMap;

use futures_util::future::join_all;
use serde::de::DeserializeOwned;

use super::Rejection;
use crate::cluster::{Cache, Error};
use crate::engine::{
    self, AdmissionDefaults, Cluster, KnownObjects, Lookup, Missing, NodeSearch, Outcome, Question, Request,
};
use crate::model::{ClaimName, Labels, Node, Resource};
use crate::policy::Policy;
use crate::scheduler::admission::{LimitRange, RuntimeClass};
use crate::scheduler::karpenter::NodePool;

/// Requests that one review may send to the API server. A real pod needs two or three.
const MAX_FETCHES: usize = 64;

pub(super) struct Lookups<'a> {
    policy: &'a Policy,
    cache: Option<&'a Cache>,
    /// Stands in for the cluster where there is none.
    fixed: &'a KnownObjects,
    fetched: KnownObjects,
    /// What has been asked for, and why that failed if it did.
    attempts: BTreeMap<Missing, Result<(), String>>,
}

/// What one request to the API server gave.
enum Fetched {
    Namespace(String, Labels),
    Node(Node),
    NodePools(Vec<NodePool>),
    RuntimeClass(String, RuntimeClass),
    DefaultResources(String, Vec<Resource>),
    DeviceClasses(String, ClaimName, Vec<String>),
}

impl<'a> Lookups<'a> {
    pub fn new(
        policy: &'a Policy,
        cache: Option<&'a Cache>,
        fixed: &'a KnownObjects,
        defaults: AdmissionDefaults,
    ) -> Self {
        let fetched = KnownObjects { admission_defaults: defaults, ..KnownObjects::default() };
        Self { policy, cache, fixed, fetched, attempts: BTreeMap::new() }
    }

    /// Fails if the verdict rests on a namespace, a node or a claim that cannot be read. The rest only sharpens it.
    pub async fn evaluate(&mut self, request: &Request<'_>) -> Result<Outcome, Rejection> {
        loop {
            let outcome = engine::evaluate(self.policy, request, self);
            let untried = outcome.missing.iter().filter(|missing| !self.attempts.contains_key(missing));
            let joining = self.joining_namespace(request, &outcome).filter(|it| !outcome.missing.contains(it));
            let untried: Vec<_> = untried.cloned().chain(joining).take(MAX_FETCHES - self.attempts.len()).collect();
            match self.cache {
                // Boxed, so that every review does not carry the state of requests that few of them make.
                Some(cache) if !untried.is_empty() => Box::pin(self.fetch_all(cache, untried)).await,
                _ => return self.first_failure(&outcome).map_or(Ok(outcome), |why| Err(Rejection::Unavailable(why))),
            }
        }
    }

    /// Labelling a namespace is the whole of joining a family, and its first pod can be here before the watch has told us.
    /// So a namespace that lacks a family's label is read afresh before a new pod is placed, or anything is refused.
    fn joining_namespace(&self, request: &Request<'_>, outcome: &Outcome) -> Option<Missing> {
        let (cache, name, families) = (self.cache?, request.namespace.name()?, &self.policy.families);
        let is_placing = request.question == Question::Mutate && request.old.is_none();
        if families.is_empty() || !(is_placing || outcome.denies()) {
            return None;
        }
        let labels = cache.namespace(name)?;
        if families.iter().all(|family| family.value_of(&labels).is_some()) {
            return None;
        }
        Some(Missing::NamespaceLabels(name.to_owned())).filter(|wanted| !self.attempts.contains_key(wanted))
    }

    fn first_failure(&self, outcome: &Outcome) -> Option<String> {
        outcome.missing.iter().find_map(|missing| match (missing, self.attempts.get(missing)) {
            _ if !missing.decides_verdict() => None,
            (_, Some(Err(why))) => Some(why.clone()),
            // The engine says what a pod that lacks its claim is to do.
            (Missing::Claim { namespace, name }, _) if self.device_classes(namespace, name) == Lookup::Absent => None,
            (Missing::Claim { .. }, None) if self.cache.is_none() => {
                Some(format!("deviceClasses needs {missing}: give --kubeconfig FILE or --in-cluster"))
            }
            (_, None) if self.cache.is_some() => Some(format!("it names more than {MAX_FETCHES} objects to look up")),
            _ => Some(format!("{missing} cannot be found")),
        })
    }

    async fn fetch_all(&mut self, cache: &Cache, wanted: Vec<Missing>) {
        let answers = join_all(wanted.iter().map(|missing| fetch(cache, missing))).await;
        for (missing, answer) in wanted.into_iter().zip(answers) {
            let attempt = answer.map(|found| self.keep(&missing, found)).map_err(|error| error.to_string());
            self.attempts.insert(missing, attempt);
        }
    }

    fn keep(&mut self, missing: &Missing, found: Option<Fetched>) {
        let known = &mut self.fetched;
        match found {
            None => _ = known.absent.insert(missing.clone()),
            Some(Fetched::Namespace(name, labels)) => _ = known.namespaces.insert(name, labels),
            Some(Fetched::Node(node)) => _ = known.nodes.insert(node.name.clone(), node),
            Some(Fetched::NodePools(pools)) => known.node_pools = Some(pools),
            Some(Fetched::RuntimeClass(name, class)) => _ = known.runtime_classes.insert(name, class),
            Some(Fetched::DefaultResources(namespace, defaults)) => {
                _ = known.default_resources.insert(namespace, defaults)
            }
            Some(Fetched::DeviceClasses(namespace, name, classes)) => {
                _ = known.device_classes.insert((namespace, name), classes)
            }
        }
    }
}

async fn fetch(cache: &Cache, missing: &Missing) -> Result<Option<Fetched>, Error> {
    Ok(match missing {
        Missing::NamespaceLabels(name) => {
            cache.read_namespace(name).await?.map(|labels| Fetched::Namespace(name.clone(), labels))
        }
        Missing::Node(name) => cache.read_node(name).await?.map(Fetched::Node),
        // The cache has them all once the replica is ready, and a list is too large for a review.
        Missing::Nodes => None,
        Missing::NodePools => Some(Fetched::NodePools(list(cache, "karpenter.sh", "nodepools", None).await?)),
        Missing::RuntimeClass(name) => {
            let class = cache.live.get("node.k8s.io/v1", "runtimeclasses", None, name).await?;
            class.map(|class| Fetched::RuntimeClass(name.clone(), class))
        }
        Missing::LimitRanges { namespace } => {
            let ranges: Vec<LimitRange> = list(cache, "", "limitranges", Some(namespace)).await?;
            Some(Fetched::DefaultResources(
                namespace.clone(),
                ranges.iter().flat_map(LimitRange::defaults).cloned().collect(),
            ))
        }
        Missing::Claim { namespace, name } => {
            let classes = cache.claims.read(namespace, name).await?;
            classes.map(|classes| Fetched::DeviceClasses(namespace.clone(), name.clone(), classes))
        }
    })
}

/// A cluster that does not serve the kind has none of it.
async fn list<T: DeserializeOwned>(
    cache: &Cache,
    group: &str,
    resource: &str,
    namespace: Option<&str>,
) -> Result<Vec<T>, Error> {
    match cache.live.version_of(group).await? {
        Some(version) => cache.live.list(&version, resource, namespace).await,
        None => Ok(Vec::new()),
    }
}

impl Cluster for Lookups<'_> {
    fn namespace_labels(&self, name: &str) -> Lookup<Cow<'_, Labels>> {
        let Some(cache) = self.cache else { return self.fixed.namespace_labels(name) };
        self.fetched.namespace_labels(name).or_else(|| Lookup::of(cache.namespace(name).map(Cow::Owned), false))
    }

    fn node(&self, name: &str) -> Lookup<Cow<'_, Node>> {
        let Some(cache) = self.cache else { return self.fixed.node(name) };
        self.fetched.node(name).or_else(|| Lookup::of(cache.node(name).map(Cow::Owned), false))
    }

    fn nodes(&self, search: &NodeSearch<'_>) -> Option<Vec<Cow<'_, Node>>> {
        let Some(cache) = self.cache else { return self.fixed.nodes(search) };
        Some(cache.nodes(search.has_taints, search.has_labels)?.into_iter().map(Cow::Owned).collect())
    }

    fn node_pools(&self) -> Option<Vec<&NodePool>> {
        self.fetched.node_pools().or_else(|| self.fixed.node_pools())
    }

    fn runtime_class(&self, name: &str) -> Lookup<&RuntimeClass> {
        self.fetched.runtime_class(name).or_else(|| self.fixed.runtime_class(name))
    }

    fn default_resources(&self, namespace: &str) -> Option<Vec<Resource>> {
        self.fetched.default_resources(namespace).or_else(|| self.fixed.default_resources(namespace))
    }

    fn device_classes(&self, namespace: &str, claim: &ClaimName) -> Lookup<Vec<String>> {
        let Some(cache) = self.cache else { return self.fixed.device_classes(namespace, claim) };
        self.fetched
            .device_classes(namespace, claim)
            .or_else(|| Lookup::of(cache.claims.cached(namespace, claim), false))
    }

    fn admission_defaults(&self) -> AdmissionDefaults {
        self.fetched.admission_defaults
    }
}
