//! Which nodes a simulation is about.

use std::collections::BTreeSet;

use crate::model::Requirement;
use crate::scheduler::nodes::NodeId;
use crate::snapshot::{Error, Survey};
use crate::text::{listed, misspelling_of, quoted};

pub enum Nodes {
    Named(Vec<String>),
    /// With no requirement, all of them.
    Selected(Vec<Requirement>),
    OfPool(String),
}

impl Nodes {
    pub(super) fn find(&self, survey: &Survey<'_>) -> Result<BTreeSet<NodeId>, Error> {
        let nodes = &survey.nodes;
        let (chosen, if_none): (BTreeSet<_>, _) = match self {
            Self::Named(names) => {
                let known = || nodes.all.iter().map(|whole| whole.node.name.as_str());
                let find = |name: &String| nodes.find(name).ok_or_else(|| unknown("node", name, known()));
                return names.iter().map(find).collect();
            }
            Self::Selected(selector) => {
                let is_selected = |id: &NodeId| selector.iter().all(|own| own.matches(&nodes.all[*id].node.labels));
                let advice = "the selector matches no node. See their labels with: kubectl get nodes --show-labels";
                ((0..nodes.all.len()).filter(is_selected).collect(), advice.to_owned())
            }
            Self::OfPool(name) => {
                let pools = &survey.membership.pools;
                let members = pools.iter().find(|members| members.pool.name == *name);
                let members =
                    members.ok_or_else(|| unknown("pool", name, pools.iter().map(|own| own.pool.name.as_str())))?;
                let ids = members.nodes.iter().filter_map(|whole| nodes.find(&whole.node.name));
                (ids.collect(), format!("the pool {} has no node", quoted(name)))
            }
        };
        if chosen.is_empty() { Err(Error::Other(if_none)) } else { Ok(chosen) }
    }
}

fn unknown<'k>(what: &str, name: &str, known: impl Iterator<Item = &'k str> + Clone) -> Error {
    let hint = match misspelling_of(name, known.clone()) {
        Some(meant) => format!("Did you mean {}?", quoted(meant)),
        None if known.clone().next().is_none() => "There are none.".to_owned(),
        None => format!("There are {}.", listed(known.map(quoted))),
    };
    Error::Other(format!("there is no {what} {}. {hint}", quoted(name)))
}
