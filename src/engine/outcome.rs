//! What the engine answers.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::{Finding, Missing, Patch, Reason};
use crate::model::{Pod, Toleration};
use crate::policy::{Gap, Mode, Pool};
use crate::text::{listed, quoted};

#[derive(Debug, Default)]
pub struct Outcome {
    /// The mode of the subject's namespace.
    pub mode: Mode,
    /// Every pool that the pod names or that selects it, the named one first.
    pub pools: Vec<PoolOutcome>,
    /// Only `Question::Mutate` fills this in. Its paths start at the pod.
    pub patch: Patch,
    /// The pod as it would be stored, if that differs from the subject: completed by the API server's plugins, and
    /// injected as far as the modes allow. The tolerations that every pod gets are left out.
    pub pod: Option<Pod>,
    pub findings: Vec<Finding>,
    /// What would have been found but for an exemption.
    pub exempted: Vec<Exempted>,
    /// What the answer rests on and the cluster did not give. A front end that can fetch it should, and ask again.
    pub missing: BTreeSet<Missing>,
    /// The kinds of thing that the answer rests on and that are not known.
    pub gaps: BTreeSet<Gap>,
    pub parking: Option<Parking>,
    /// Only `Question::Explain` fills this in. A family's template here means every member.
    pub open_pools: Vec<Arc<Pool>>,
}

impl Outcome {
    /// The `required` pools that select and allow the pod, and lose it only by their priority.
    pub fn outranked(&self) -> impl Iterator<Item = &Pool> {
        let is_named = self.pools.iter().any(|own| own.reason == Reason::NamedByLabel && own.pool.is_required());
        let outranked = self.pools.iter().filter(move |own| own.reason == Reason::Outranked && !is_named);
        outranked.map(|own| &*own.pool).filter(|pool| pool.mode != Mode::Audit)
    }

    /// Whether the webhook refuses the subject.
    pub fn denies(&self) -> bool {
        self.findings.iter().any(Finding::denies)
    }

    /// The pools that the pod belongs to, even those that the mode keeps from being injected.
    pub fn applied(&self) -> impl Iterator<Item = &PoolOutcome> {
        self.pools.iter().filter(|pool| pool.reason.is_applied())
    }

    /// Those of them that their mode lets be injected.
    pub fn injected(&self) -> impl Iterator<Item = &PoolOutcome> {
        self.applied().filter(|pool| pool.mode != Mode::Audit)
    }

    /// Whether [`Self::open_pools`] has the pool.
    pub fn may_use(&self, pool: &Pool) -> bool {
        self.open_pools.iter().any(|open| open.id == pool.id || (open.is_template() && open.id.rank == pool.id.rank))
    }
}

#[derive(Clone, Debug)]
pub struct PoolOutcome {
    pub pool: Arc<Pool>,
    pub reason: Reason,
    /// In `audit`, `added` says what would be added.
    pub mode: Mode,
    /// `None` if the pod needed nothing more, or is past being injected.
    pub added: Option<Added>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Added {
    pub tolerations: Vec<Toleration>,
    pub has_affinity: bool,
}

impl PoolOutcome {
    /// For example `pool "gpu": toleration gpu=true:NoSchedule, required node affinity gpu=true`.
    pub fn describe_added(&self) -> Option<String> {
        let added = self.added.as_ref()?;
        let mut parts: Vec<_> = added.tolerations.iter().map(|toleration| format!("toleration {toleration}")).collect();
        if added.has_affinity {
            let strength = if self.pool.is_required() { "required" } else { "preferred" };
            parts.push(format!("{strength} node affinity {}", listed(&self.pool.requirements)));
        }
        Some(format!("pool {}: {}", quoted(&self.pool.name), parts.join(", ")))
    }
}

#[derive(Clone, Debug)]
pub struct Exempted {
    pub finding: Finding,
    /// Its position in `Policy::exemptions`.
    pub exemption: usize,
}

/// What becomes of a DaemonSet's pod for a node that is closed to it. `park` says why it is not simply refused.
#[derive(Debug)]
pub enum Parking {
    /// A new pod. The mutator adds one of these to the outcome's patch: the first leaves it for validation to refuse.
    Due { refuse: Patch, park: Patch },
    /// A stored pod that is parked, and that the policy in its configured modes would park again.
    Held,
    /// A stored pod that is parked, and whose replacement would run.
    Releasable,
}
