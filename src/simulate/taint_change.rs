//! What `kubectl taint` would do to the nodes.

use std::collections::{BTreeMap, BTreeSet};
use std::str::FromStr;

use crate::model::{Effect, Node, Requirement, Taint, TaintSpelling};
use crate::snapshot::{Error, Snapshot};
use crate::text::{listed, nearest, quoted};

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

/// Which nodes to change.
pub enum Nodes {
    Named(Vec<String>),
    Selected(Vec<Requirement>),
}

/// The chosen nodes as they would be afterwards.
pub(crate) fn changed_nodes<'a>(
    snapshot: &'a Snapshot,
    nodes: &Nodes,
    changes: &[Change],
) -> Result<BTreeMap<&'a str, Node>, Error> {
    let missing = |name: &String| {
        let hint = nearest(name, snapshot.nodes.keys().map(String::as_str))
            .map(|(near, _)| format!(" Did you mean {}?", quoted(near)));
        Error::Other(format!("there is no node {}.{}", quoted(name), hint.unwrap_or_default()))
    };
    let chosen: Vec<&Node> = match nodes {
        Nodes::Named(names) => {
            names.iter().map(|name| snapshot.nodes.get(name).ok_or_else(|| missing(name))).collect::<Result<_, _>>()?
        }
        Nodes::Selected(selector) => snapshot
            .nodes
            .values()
            .filter(|node| selector.iter().all(|requirement| requirement.matches(&node.labels)))
            .collect(),
    };
    if chosen.is_empty() {
        return Err(Error::Other(
            "the selector matches no node. See their labels with: kubectl get nodes --show-labels".to_owned(),
        ));
    }
    for change in changes {
        if let Change::Remove(key, _) = change
            && !chosen.iter().flat_map(|node| &node.taints).any(|taint| change.displaces(taint))
        {
            let present: BTreeSet<_> = chosen.iter().flat_map(|node| &node.taints).map(Taint::to_string).collect();
            return Err(Error::Other(format!(
                "there is no such taint {} to remove. Present: {}",
                quoted(key),
                if present.is_empty() { "none".to_owned() } else { listed(present) }
            )));
        }
    }
    let change = |node: &Node| {
        let kept = node.taints.iter().filter(|taint| !changes.iter().any(|change| change.displaces(taint)));
        Node { taints: kept.chain(added(changes)).cloned().collect(), ..node.clone() }
    };
    Ok(chosen.into_iter().map(|node| (node.name.as_str(), change(node))).collect())
}

pub(crate) fn added(changes: &[Change]) -> impl Iterator<Item = &Taint> {
    changes.iter().filter_map(|change| if let Change::Add(taint) = change { Some(taint) } else { None })
}
