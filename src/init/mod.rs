//! Writes a first policy, under which all that runs today would still be admitted, and would stay where it is.
//!
//! `infer_pools` finds the pools by the nodes' taints, `namespace_defaults` adds what admission plugins do today, and
//! `families` folds a pool for each tenant into one. The draft is then audited, as it stands and with every suggested
//! `allow` line in force, and whatever either would deny is exempted.

mod families;
mod infer_pools;
mod namespace_defaults;
mod usage;
mod writing;

use std::collections::{BTreeMap, BTreeSet};

use serde_json::json;

use self::infer_pools::{Suspect, infer};
use self::usage::{Usage, share_users};
use self::writing::{HEADER, SUGGESTED_ALLOW};
use crate::audit::{Audit, Denied, denials};
use crate::engine::Rule;
use crate::findings::ObjectName;
use crate::model::{Controller, WorkloadKind};
use crate::policy::Policy;
use crate::scheduler::karpenter::NodePool;
use crate::snapshot::{Error, Kind, Snapshot};
use crate::text::{listed, printable};
use crate::yaml::{Source, to_flow};

pub struct Draft {
    /// The policy file.
    pub text: String,
    pub notes: Vec<String>,
}

pub fn init(snapshot: &Snapshot) -> Result<Draft, Error> {
    let bare = load(HEADER.to_owned())?;
    let node_pools: Vec<_> = snapshot.node_pools.values().map(NodePool::sample_node).collect();
    let (mut pools, suspects) = infer(snapshot, &node_pools, &bare.taints);
    let usage = Usage::new(snapshot, &bare);
    let mut warnings: Vec<_> = suspects.iter().map(describe_suspect).collect();
    warnings.extend(namespace_defaults::adopt(snapshot, &usage, &mut pools));
    usage.add_users(&mut pools);
    share_users(&mut pools);
    let mut singles = pools.clone();
    let families = families::extract(snapshot, &usage, &mut singles);
    let mut body = writing::pools(&singles, &families, &warnings);
    // A family reserves every value, which another pool's tolerations may stand in the way of.
    if load(format!("{HEADER}{body}")).is_err() || load(format!("{HEADER}{}", reserving(&body))).is_err() {
        body = writing::pools(&pools, &[], &warnings);
    }
    body += &writing::known_taints(snapshot);

    let mut allowances = Allowances::default();
    for body in BTreeSet::from([body.clone(), reserving(&body)]) {
        // Of several faults in one toleration only the gravest is reported, so exempting it can bring out the next.
        while allowances.widen(&denials(&load(allowances.around(&body))?, snapshot)?) {}
    }
    let text = allowances.around(&body);
    let mut notes = warnings;
    notes.extend(snapshot.scope_note().into_iter().chain(snapshot.rights_note()));
    if snapshot.is_saved && snapshot.pods.is_empty() && snapshot.workloads.is_empty() {
        notes.push("the input has no pods or workloads, so nothing that runs today is exempted".to_owned());
    }
    if snapshot.is_saved && snapshot.lacks_node_pools() {
        notes.push(format!("{}, so pools with no node just now are missing", snapshot.why_unread(Kind::NodePools)));
    }
    Ok(Draft { text, notes })
}

/// What the draft must let through.
#[derive(Default)]
struct Allowances {
    agent_namespaces: BTreeSet<String>,
    /// By the lines that say whom each covers, and whether it names pools.
    exemptions: BTreeMap<(String, bool), DraftExemption>,
}

struct DraftExemption {
    /// The first that needed it.
    object: ObjectName,
    rules: BTreeSet<Rule>,
    pools: BTreeSet<String>,
}

impl Allowances {
    /// Returns whether anything had to be added.
    fn widen(&mut self, audit: &Audit) -> bool {
        let mut has_grown = false;
        for finding in &audit.report.findings {
            if finding.object.kind == WorkloadKind::DaemonSet.name() && is_for_agents(finding.rule) {
                has_grown |= self.agent_namespaces.insert(finding.object.namespace.clone());
            }
        }
        for denied @ Denied { object, controller, rules, closed_pools, .. } in &audit.denied {
            let is_excused = |rule: &&Rule| *controller == Controller::DaemonSet && is_for_agents(**rule);
            // A wildcard or a broad toleration, which is exempted first, will also reach pools that are added later.
            let exempted = writing::exempted(denied);
            let earlier = self.exemptions.get(&(exempted.clone(), false)).into_iter().flat_map(|own| &own.rules);
            let is_wide = |rule: &Rule| matches!(rule, Rule::WildcardToleration | Rule::BroadToleration);
            let reaches_all = earlier.chain(rules).any(is_wide) || closed_pools.iter().any(|pool| pool.is_template());
            for rule in rules.iter().filter(|rule| !is_excused(rule)) {
                let names_pools = *rule == Rule::PoolAccess && !reaches_all;
                let new = || DraftExemption { object: object.clone(), rules: BTreeSet::new(), pools: BTreeSet::new() };
                let exemption = self.exemptions.entry((exempted.clone(), names_pools)).or_insert_with(new);
                has_grown |= exemption.rules.insert(*rule);
                if names_pools {
                    closed_pools.iter().for_each(|pool| has_grown |= exemption.pools.insert(pool.name.clone()));
                }
            }
        }
        has_grown
    }

    /// The whole draft.
    fn around(&self, pools: &str) -> String {
        let agents = to_flow(&json!(self.agent_namespaces));
        let mut text = format!(
            "{HEADER}\n# DaemonSets here may tolerate everything and run on every node. kube-system is never checked.\nnodeAgentNamespaces: {agents}\n{pools}"
        );
        if !self.exemptions.is_empty() {
            text += "\n# What runs today and would be denied. Fix each workload, then delete its entry.\nexemptions:\n";
            text.extend(
                self.exemptions.iter().map(|((exempted, _), exemption)| writing::exemption(exempted, exemption)),
            );
        }
        text
    }
}

/// Whether `nodeAgentNamespaces` lifts the rule for a DaemonSet.
fn is_for_agents(rule: Rule) -> bool {
    rule.spares_node_agents() || rule == Rule::PoolAccess
}

/// With every suggested `allow` line in force.
fn reserving(pools: &str) -> String {
    pools.replace(SUGGESTED_ALLOW, "    allow: ")
}

fn load(text: String) -> Result<Policy, Error> {
    crate::policy_files::load(&[Source::new("the generated policy", text)])
        .map_err(|error| Error::Other(format!("the nodes' taints or labels make no valid policy: {error}")))
}

fn describe_suspect(Suspect { taint, meant, nodes }: &Suspect<'_>) -> String {
    printable(&format!("the taint {taint} on {} looks like a typo of {meant}, and was not adopted", listed(nodes)))
        .into_owned()
}
