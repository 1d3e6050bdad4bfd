//! Which pools a pod belongs to.

use std::sync::Arc;

use super::access;
use super::applicant::{Applicant, Form};
use crate::model::Pod;
use crate::policy::{Answer, Gap, Mode, POOL_LABEL, Pool};

/// Why a pool that wants a pod was, or was not, applied.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reason {
    NamedByLabel,
    SelectedByWorkloads,
    NotAllowed,
    /// Another `required` pool came first.
    Outranked,
    /// The label names it, but a pool with `confine` keeps the pod.
    Confined,
    /// Its tolerations and the other pools' would together open a reserved pool.
    WouldOpenReservedPool,
}

impl Reason {
    pub fn is_applied(self) -> bool {
        matches!(self, Self::NamedByLabel | Self::SelectedByWorkloads)
    }

    /// A clause about the pool.
    pub fn describe(self) -> String {
        match self {
            Self::NamedByLabel => format!("the label {POOL_LABEL} names it"),
            Self::SelectedByWorkloads => "its workloads list selects this pod".to_owned(),
            Self::NotAllowed => "it is reserved, and its allow list does not include this pod".to_owned(),
            Self::Outranked => "its workloads list selects this pod, but another required pool comes first".to_owned(),
            Self::Confined => format!("the label {POOL_LABEL} names it, but a pool with confine keeps this pod"),
            Self::WouldOpenReservedPool => {
                "with the other pools' tolerations, it would open a reserved pool".to_owned()
            }
        }
    }
}

/// Whether pools whose mode is `audit` take part. They are never injected, and must take no pod from those that are.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum AuditedPools {
    Include,
    LeaveOut,
}

#[derive(Clone, Debug, Default)]
pub(super) struct Selection {
    /// Every pool that the pod names or that selects it, the named one first.
    pub considered: Vec<(Arc<Pool>, Reason)>,
    /// The allowed `required` pools whose `workloads` select the pod, in order.
    homes: Vec<Arc<Pool>>,
    /// What would have to be known to be sure of the `required` pool.
    pub doubt: Option<Gap>,
    /// Whether some pool, of any placement, hinges on a claim that is not at hand.
    pub awaits_claim: bool,
}

impl Selection {
    pub fn new(applicant: &Applicant<'_>, pod: &Pod, audited: AuditedPools) -> Self {
        let mut selection = Self::default();
        if applicant.is_ignored() || !matches!(applicant.form, Form::Pod | Form::Template | Form::Patch) {
            return selection;
        }
        let (policy, candidate) = (applicant.policy, &applicant.candidate);
        let takes_part = |pool: &Pool| audited == AuditedPools::Include || applicant.mode_of(pool) != Mode::Audit;
        let label = pod.metadata.labels.get(POOL_LABEL);
        let named =
            label.and_then(|name| policy.pool(name, candidate.namespace_labels)).filter(|pool| takes_part(pool));
        if let Some(pool) = &named {
            selection.consider(applicant, pool.clone(), Reason::NamedByLabel);
        }
        for (pool, is_selected) in policy.pools_selecting(candidate) {
            if !takes_part(&pool) {
                continue;
            }
            if is_selected != Answer::Yes {
                // Whether a pool selects the pod makes no difference if it is closed to it.
                if pool.is_template() || pool.allows(candidate) != Answer::No {
                    selection.note_doubt(applicant, &pool, is_selected, named.is_some());
                }
                continue;
            }
            if pool.is_required() && applicant.may_use(&pool) != Answer::No {
                selection.homes.push(pool.clone());
            }
            if named.as_ref().is_none_or(|named| named.id != pool.id) {
                selection.consider(applicant, pool, Reason::SelectedByWorkloads);
            }
        }
        selection.choose_required();
        selection.drop_back_doors(applicant, pod);
        selection
    }

    /// A pool that may be open is applied, so that one unknown brings one finding and not a train of them.
    fn consider(&mut self, applicant: &Applicant<'_>, pool: Arc<Pool>, reason: Reason) {
        let is_allowed = applicant.may_use(&pool);
        self.note_doubt(applicant, &pool, is_allowed, false);
        self.considered.push((pool, if is_allowed == Answer::No { Reason::NotAllowed } else { reason }));
    }

    fn note_doubt(&mut self, applicant: &Applicant<'_>, pool: &Pool, answer: Answer, has_label: bool) {
        let Some(gap) = applicant.inquiry.rely_on(answer).gap() else { return };
        self.awaits_claim |= gap == Gap::Claims;
        let could_win = pool.confines || (self.homes.is_empty() && !has_label);
        if pool.is_required() && could_win {
            self.doubt.get_or_insert(gap);
        }
    }

    /// At most one `required` pool applies: the one that the label names, else the first.
    fn choose_required(&mut self) {
        let mut is_chosen = false;
        for position in 0..self.considered.len() {
            let (pool, reason) = &self.considered[position];
            if !pool.is_required() || !reason.is_applied() {
                continue;
            }
            if *reason == Reason::NamedByLabel && self.confining_pool(pool).is_some() {
                self.considered[position].1 = Reason::Confined;
            } else if std::mem::replace(&mut is_chosen, true) {
                self.considered[position].1 = Reason::Outranked;
            }
        }
    }

    /// The pool with `confine` that keeps the pod from asking for this one by label.
    ///
    /// A pod that an earlier pool takes away from it, say for a GPU, may still name a reserved pool that allows it.
    /// It may not name an open one, or asking for a GPU would be a way out to anywhere.
    pub fn confining_pool(&self, named: &Pool) -> Option<&Arc<Pool>> {
        let first = self.homes.first()?;
        if !named.is_required() || named.id == first.id {
            return None;
        }
        let mut keepers = self.homes.iter().take(if named.is_reserved() { 1 } else { self.homes.len() });
        keepers.find(|home| home.confines && home.id != named.id)
    }

    /// Only a pool that adds to the others yields. Loading has ruled out that a `required` one opens a pool by itself.
    fn drop_back_doors(&mut self, applicant: &Applicant<'_>, pod: &Pod) {
        let is_additive =
            |pool: &Pool, reason: Reason| reason.is_applied() && !pool.is_required() && pool.has_hard_taints();
        if !applicant.policy.has_reserved_pools || !self.considered.iter().any(|(pool, why)| is_additive(pool, *why)) {
            return;
        }
        let mut kept: Vec<_> = self.required().into_iter().cloned().collect();
        for (pool, reason) in &mut self.considered {
            if is_additive(pool, *reason) {
                kept.push(pool.clone());
                if access::would_open_closed_pool(applicant, &kept, &pod.spec.node_selector) {
                    kept.pop();
                    *reason = Reason::WouldOpenReservedPool;
                }
            }
        }
    }

    pub fn applied(&self) -> impl Iterator<Item = &Arc<Pool>> + Clone {
        self.considered.iter().filter(|(_, reason)| reason.is_applied()).map(|(pool, _)| pool)
    }

    pub fn has_applied(&self, pool: &Pool) -> bool {
        self.applied().any(|own| own.id == pool.id)
    }

    pub fn required(&self) -> Option<&Arc<Pool>> {
        self.applied().find(|pool| pool.is_required())
    }

    /// The pool that the pod's label names, and what came of that.
    pub fn named(&self, pod: &Pod) -> Option<(&Arc<Pool>, Reason)> {
        let (pool, reason) = self.considered.first()?;
        (pod.metadata.labels.get(POOL_LABEL) == Some(&pool.name)).then_some((pool, *reason))
    }
}
