//! What `kubectl taint` would do to the nodes.

use std::collections::{BTreeMap, BTreeSet};
use std::str::FromStr;

use crate::model::{Effect, Taint, TaintSpelling};
use crate::scheduler::nodes::{NodeId, NodeIndex, WholeNode};
use crate::snapshot::Error;
use crate::text::{listed, printable, quoted};

/// One argument of `kubectl taint`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Change {
    Add(Taint),
    /// By key, and by effect if one is given. kubectl ignores the value.
    Remove(String, Option<Effect>),
}

impl FromStr for Change {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let spelling = TaintSpelling::split(text.strip_suffix('-').unwrap_or(text))?;
        spelling.check_syntax()?;
        if text.ends_with('-') {
            Ok(Self::Remove(spelling.key.to_owned(), spelling.effect))
        } else {
            spelling.to_taint().map(Self::Add)
        }
    }
}

impl Change {
    /// Whether this overwrites or removes the taint.
    fn displaces(&self, taint: &Taint) -> bool {
        match self {
            Self::Add(new) => (&new.key, new.effect) == (&taint.key, taint.effect),
            Self::Remove(key, effect) => *key == taint.key && effect.is_none_or(|effect| effect == taint.effect),
        }
    }
}

/// The arguments of `kubectl taint`, but for the nodes.
pub struct TaintCommand {
    pub changes: Vec<Change>,
    pub overwrite: bool,
}

impl TaintCommand {
    pub(super) fn added(&self) -> impl Iterator<Item = &Taint> {
        self.changes.iter().filter_map(|change| if let Change::Add(taint) = change { Some(taint) } else { None })
    }

    /// The chosen nodes as they would be afterwards.
    pub(super) fn apply(
        &self,
        nodes: &NodeIndex<'_>,
        chosen: &BTreeSet<NodeId>,
    ) -> Result<BTreeMap<NodeId, WholeNode>, Error> {
        let present: BTreeSet<_> = chosen.iter().flat_map(|id| &nodes.all[*id].node.taints).collect();
        for change in &self.changes {
            if let Change::Remove(key, _) = change
                && !present.iter().any(|taint| change.displaces(taint))
            {
                let present = if present.is_empty() { "none".to_owned() } else { listed(present) };
                return Err(Error::Other(format!(
                    "there is no such taint {} to remove. Present: {present}",
                    quoted(key)
                )));
            }
        }
        let change = |id: &NodeId| {
            let mut whole = nodes.all[*id].clone();
            whole.node.taints.retain(|taint| !self.changes.iter().any(|change| change.displaces(taint)));
            whole.node.taints.extend(self.added().cloned());
            (*id, whole)
        };
        Ok(chosen.iter().map(change).collect())
    }

    /// Says so if kubectl would refuse the command for want of `--overwrite`.
    pub(super) fn overwrite_note(&self, nodes: &NodeIndex<'_>, chosen: &BTreeSet<NodeId>) -> Option<String> {
        let additions: Vec<_> = self.changes.iter().filter(|change| matches!(change, Change::Add(_))).collect();
        let clashes = |id: &&NodeId| {
            nodes.all[**id].node.taints.iter().any(|taint| additions.iter().any(|new| new.displaces(taint)))
        };
        let names = listed(chosen.iter().filter(clashes).map(|id| printable(nodes.name(*id))));
        (!self.overwrite && !names.is_empty())
            .then(|| format!("a taint with this key and effect is already on {names}, so kubectl needs --overwrite, as was assumed here"))
    }
}
