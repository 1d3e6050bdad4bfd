//! PodDisruptionBudgets, and how the Eviction API, which `kubectl drain` calls, applies them.

use serde::Deserialize;

use super::selector::{Selector, SelectorIndex};
use crate::model::{Labels, Metadata};

/// Decodes from a whole PodDisruptionBudget.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub(crate) struct Budget {
    pub metadata: Metadata,
    spec: BudgetSpec,
    status: BudgetStatus,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct BudgetSpec {
    /// `None` selects no pod, and an empty one every pod of the namespace.
    selector: Option<Selector>,
    unhealthy_pod_eviction_policy: Option<String>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct BudgetStatus {
    disruptions_allowed: i64,
    current_healthy: i64,
    desired_healthy: i64,
}

impl Budget {
    /// How many ready pods may go now.
    pub fn allowed(&self) -> usize {
        self.status.disruptions_allowed.try_into().unwrap_or(0)
    }

    /// Whether a running pod that is not ready is evicted without drawing on the budget.
    pub fn lets_unready_pods_go(&self) -> bool {
        let BudgetStatus { current_healthy, desired_healthy, .. } = self.status;
        self.spec.unhealthy_pod_eviction_policy.as_deref() == Some("AlwaysAllow")
            || (current_healthy >= desired_healthy && desired_healthy > 0)
    }
}

/// Finds a pod's budgets without trying all those of its namespace.
pub(crate) struct BudgetIndex<'a> {
    pub all: Vec<&'a Budget>,
    index: SelectorIndex<'a>,
}

impl<'a> BudgetIndex<'a> {
    pub fn new(all: Vec<&'a Budget>) -> Self {
        let entry = |(id, budget): (usize, &'a Budget)| {
            Some((id, Some(budget.metadata.namespace.as_str()), budget.spec.selector.as_ref()?))
        };
        let entries: Vec<_> = all.iter().copied().enumerate().filter_map(entry).collect();
        Self { index: SelectorIndex::new(&entries), all }
    }

    /// Positions in [`Self::all`].
    pub fn covering(&self, namespace: &str, labels: &Labels) -> Vec<usize> {
        let mut ids = self.index.candidates(namespace, labels);
        ids.retain(|id| self.all[*id].spec.selector.as_ref().is_some_and(|selector| selector.matches(labels)));
        ids
    }
}
