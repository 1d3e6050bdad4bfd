//! Which pools a pod belongs to.

use std::collections::BTreeSet;

use super::{Context, Form};
use crate::model::Pod;
use crate::policy::{Candidate, POOL_LABEL, Policy, Pool};

/// Why a pool that wants a pod was, or was not, applied.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reason {
    NamedByLabel,
    SelectedByWorkloads,
    NotAllowed,
    /// Another `required` pool came first.
    Outranked,
    /// Its tolerations and the earlier pools' would together open a reserved pool.
    WouldOpenReservedPool,
}

impl Reason {
    pub fn is_applied(self) -> bool {
        matches!(self, Self::NamedByLabel | Self::SelectedByWorkloads)
    }
}

/// Whether the pool's `allow` list, if it has one, includes the pod.
pub fn may_use(pool: &Pool, pod: &Pod, context: &Context<'_>) -> bool {
    pool.allows(&context.candidate(Some(pod)))
}

/// Every pool that the pod names or that selects it, the named one first.
#[derive(Clone, Debug, Default)]
pub struct Selection<'p> {
    pub considered: Vec<(&'p Pool, Reason)>,
}

impl<'p> Selection<'p> {
    pub fn new(policy: &'p Policy, pod: &Pod, context: &Context<'_>) -> Self {
        let mut selection = Self::default();
        if policy.ignores(context.namespace) || matches!(context.form, Form::MirrorPod | Form::Tolerations) {
            return selection;
        }
        let candidate = context.candidate(Some(pod));
        let named = pod.metadata.labels.get(POOL_LABEL).and_then(|name| policy.pool(name));
        let selected =
            policy.pools_selecting(&candidate).into_iter().filter(|pool| named.is_none_or(|named| named.id != pool.id));
        for (pool, reason) in named
            .map(|pool| (pool, Reason::NamedByLabel))
            .into_iter()
            .chain(selected.map(|pool| (pool, Reason::SelectedByWorkloads)))
        {
            let reason = selection.obstacle(policy, pool, &candidate).unwrap_or(reason);
            selection.considered.push((pool, reason));
        }
        selection
    }

    fn obstacle(&self, policy: &Policy, pool: &Pool, candidate: &Candidate<'_>) -> Option<Reason> {
        if !pool.allows(candidate) {
            return Some(Reason::NotAllowed);
        }
        if pool.is_required() && self.required().is_some() {
            return Some(Reason::Outranked);
        }
        // Loading has ruled this out for any one pool alone.
        if policy.has_reserved_pools && !pool.taints.is_empty() && self.applied().next().is_some() {
            let tolerations =
                self.applied().flat_map(|pool| &pool.taints).chain(&pool.taints).map(|taint| &taint.toleration);
            if policy.pools_opened_by(tolerations.enumerate()).iter().any(|(opened, _)| !opened.allows(candidate)) {
                return Some(Reason::WouldOpenReservedPool);
            }
        }
        None
    }

    pub fn applied(&self) -> impl Iterator<Item = &'p Pool> {
        self.considered.iter().filter(|(_, reason)| reason.is_applied()).map(|(pool, _)| *pool)
    }

    pub fn required(&self) -> Option<&'p Pool> {
        self.applied().find(|pool| pool.is_required())
    }

    pub(super) fn refused(&self) -> impl Iterator<Item = &'p Pool> {
        self.considered.iter().filter(|(_, reason)| *reason == Reason::NotAllowed).map(|(pool, _)| *pool)
    }

    pub(super) fn applied_ids(&self) -> BTreeSet<usize> {
        self.applied().map(|pool| pool.id).collect()
    }
}
