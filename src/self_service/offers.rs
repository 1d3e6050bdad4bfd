//! The pools that a namespace may use, and how to ask for each.
//!
//! The policy's matchers suggest the ways in, and the engine tries each on a sample pod. So a pool that allows the
//! namespace but that none of its pods can get to, as when they are confined elsewhere, is not offered.

use serde::{Deserialize, Serialize};

use super::sample::Sample;
use crate::engine::{self, KnownObjects, Modes, Reason, Request};
use crate::model::{Controller, Labels, Pod};
use crate::policy::{Answer, Candidate, Matcher, Mode, Namespace, POOL_LABEL, Placement, Policy, Pool, User};
use crate::text::shortened;

/// Bounds what one query costs the webhook, at a few microseconds each.
const MAX_TRIALS: usize = 4_000;
/// Of the entries that may take a pod out of its confinement, this many are tried with each label.
const MAX_ESCAPES: usize = 8;
/// Keeps the reply well within what the API server takes from a webhook.
const MAX_TEXT_CHARS: usize = 300;

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Offers {
    pub namespace: String,
    /// The namespace's.
    pub mode: Mode,
    pub pools: Vec<Offer>,
    pub notes: Vec<String>,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Offer {
    pub name: String,
    pub placement: Placement,
    /// In `audit`, asking has no effect yet.
    pub mode: Mode,
    pub ways: Vec<Way>,
    pub description: Option<String>,
    pub contact: Option<String>,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Way {
    /// Whether the pod must carry the label that names the pool.
    pub label: bool,
    /// What else must hold of it, in words that read on from "pods".
    pub pods: Option<String>,
}

/// `labels` are the namespace's, if they are known. `asker` counts for `users` and `groups`.
pub fn offers(policy: &Policy, namespace: &str, labels: Option<&Labels>, asker: Option<&User>) -> Offers {
    let plain = Pod::default();
    let candidate = Candidate {
        namespace: Namespace::Named(namespace),
        namespace_labels: labels,
        pod: Some(&plain),
        is_partial: false,
        controller: &Controller::Nothing,
        is_controller_guessed: false,
        device_classes: Some(&[]),
        sender: asker,
    };
    let mode = policy.mode_in(&candidate);
    let mut offers = Offers {
        namespace: namespace.to_owned(),
        mode: mode.unwrap_or(policy.mode),
        pools: Vec::new(),
        notes: Vec::new(),
    };
    if policy.ignores(namespace) {
        offers
            .notes
            .push("this namespace is neither changed nor checked, so its pods need their own tolerations".into());
        return offers;
    }

    let mut cluster = KnownObjects::default();
    cluster.namespaces.extend(labels.map(|labels| (namespace.to_owned(), labels.clone())));
    let lacks_labels = labels.is_none() && (mode.is_err() || !policy.families.is_empty());
    let mut search = Search { policy, namespace, candidate, cluster, trials_left: MAX_TRIALS, lacks_labels };
    let pools = policy.pools_for(&candidate);
    let required = pools.iter().filter(|pool| pool.is_required() && !pool.is_template());
    let mut escapes: Vec<_> = required.flat_map(|pool| &pool.workloads).collect();
    escapes.retain(|sent| sent.matches_origin(&candidate) == Answer::Yes && sent.describe_pods().is_some());
    escapes.truncate(MAX_ESCAPES);
    for pool in &pools {
        let ways = search.ways_into(pool, &escapes);
        if !ways.is_empty() {
            let short =
                |text: &Option<String>| text.as_deref().map(|text| shortened(text.trim(), MAX_TEXT_CHARS).into());
            offers.pools.push(Offer {
                name: pool.name.clone(),
                placement: pool.placement,
                mode: policy.mode_of(pool, offers.mode),
                ways,
                description: short(&pool.description),
                contact: short(&pool.contact),
            });
        }
    }
    if search.trials_left == 0 {
        offers.notes.push(format!("the list stops after {MAX_TRIALS} ways in were tried, and more may be open"));
    }
    if search.lacks_labels {
        offers
            .notes
            .push("the list may be incomplete, since the namespace's labels are not known: give --labels".into());
    }
    offers
}

struct Search<'a> {
    policy: &'a Policy,
    namespace: &'a str,
    candidate: Candidate<'a>,
    cluster: KnownObjects,
    trials_left: usize,
    lacks_labels: bool,
}

impl Search<'_> {
    /// A confined pod can ask for a reserved pool only if it meets one of `escapes`, as by requesting a GPU.
    fn ways_into(&mut self, pool: &Pool, escapes: &[&Matcher]) -> Vec<Way> {
        let anyone = [Matcher::default()];
        let allowed = self.for_this_namespace(pool.allow.as_deref().unwrap_or(&anyone));
        if allowed.is_empty() {
            return Vec::new();
        }
        let mut ways = Vec::new();
        // The label is a way in for any pod, as if by one more entry of `workloads`.
        let sent = if pool.is_template() { Vec::new() } else { self.for_this_namespace(&pool.workloads) };
        let escapes = if pool.is_reserved() { escapes } else { &[] };
        let labelled = anyone.iter().chain(escapes.iter().copied()).map(|sent| (sent, true));
        for (sent, label) in sent.into_iter().map(|sent| (sent, false)).chain(labelled) {
            for allowed in &allowed {
                let pods = match (sent.describe_pods(), allowed.describe_pods()) {
                    (Some(first), Some(second)) if first != second => Some(format!("{first}, {second}")),
                    (first, second) => first.or(second),
                };
                let way = Way { label, pods: pods.map(|text| shortened(&text, MAX_TEXT_CHARS).into_owned()) };
                let is_wider =
                    |own: &Way| own.label == label && (own.pods.is_none() || own.pods == allowed.describe_pods());
                let is_known = ways.iter().any(|own| *own == way || is_wider(own));
                if !is_known && self.leads_in(pool, [sent, allowed], label) {
                    ways.push(way);
                }
            }
        }
        ways
    }

    /// The entries that some pod of this namespace, sent by the asker, could meet.
    fn for_this_namespace<'m>(&mut self, matchers: &'m [Matcher]) -> Vec<&'m Matcher> {
        let mut applies = |matcher: &&Matcher| {
            let answer = matcher.matches_origin(&self.candidate);
            self.lacks_labels |= answer.gap().is_some();
            answer == Answer::Yes
        };
        matchers.iter().filter(|matcher| applies(matcher)).collect()
    }

    fn leads_in(&mut self, pool: &Pool, conditions: [&Matcher; 2], by_label: bool) -> bool {
        let Some(left) = self.trials_left.checked_sub(1) else { return false };
        self.trials_left = left;
        let mut sample = Sample::meeting(&conditions);
        // Any member does for a template, which is open only if they all are.
        let name = crate::policy::each::fill(&pool.name, "any0");
        if by_label {
            sample.pod.metadata.labels.insert(POOL_LABEL.to_owned(), name.clone());
        }
        self.cluster.device_classes = [((self.namespace.to_owned(), Sample::claim()), sample.device_classes)].into();
        let request = super::request(&sample.pod, &sample.controller, self.namespace, self.candidate.sender);
        let outcome =
            engine::evaluate(self.policy, &Request { modes: Modes::EnforceNamespaces, ..request }, &self.cluster);
        let reason = if by_label { Reason::NamedByLabel } else { Reason::SelectedByWorkloads };
        outcome.pools.iter().any(|own| own.pool.name == name && own.reason == reason)
    }
}
