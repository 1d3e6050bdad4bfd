//! Pools, and the ways in which one can fail to mean what it says.

use super::compile::Compiler;
use super::compile_matcher::Role;
use super::file::{PoolEntry, TaintEntry};
use super::{ANY_VALUE, Matcher, Placement, Policy, Pool, PoolId, PoolTaint};
use crate::field_path::FieldPath;
use crate::model::names::{VALUE_SYNTAX, is_label_value};
use crate::model::{Effect, NOT_READY, NodeConstraints, PodSpec, Requirement, TaintSpelling, UNREACHABLE};
use crate::text::quoted;

impl Compiler<'_> {
    pub(super) fn pool(&mut self, id: PoolId, entry: PoolEntry) -> Pool {
        let at = |key| FieldPath::of(&["pools"]).index(id).key(key);
        if entry.name.is_empty() || !is_label_value(&entry.name) {
            self.refuse(
                &at("name"),
                format!("{} cannot name a pool, since labels must hold it: use {VALUE_SYNTAX}", quoted(&entry.name)),
            );
        }
        let mut taints: Vec<PoolTaint> = Vec::with_capacity(entry.taints.len());
        for (index, taint) in entry.taints.iter().enumerate() {
            match pool_taint(taint, &taints) {
                Ok(taint) => taints.push(taint),
                Err(why) => self.refuse(&at("taints").index(index), why),
            }
        }
        let has_valid_taints = taints.len() == entry.taints.len();
        let mut requirements = self.label_requirements(&entry.node_selector, &at("nodeSelector"));
        requirements.extend(self.requirements(entry.node_requirements, &at("nodeRequirements")));
        let mut matchers = |entries: Vec<_>, key, role| {
            entries
                .into_iter()
                .enumerate()
                .map(|(index, entry)| self.matcher(entry, &at(key).index(index), role))
                .collect()
        };
        let pool = Pool {
            id,
            name: entry.name,
            taints,
            requirements,
            placement: entry.placement,
            weight: entry.weight.map_or(100, |weight| weight.clamp(1, 100) as i32),
            workloads: matchers(entry.workloads, "workloads", Role::Selection),
            allow: entry.allow.map(|allow| matchers(allow, "allow", Role::Grant)),
        };

        match entry.weight {
            Some(_) if pool.placement != Placement::Preferred => {
                self.refuse(&at("weight"), "weight counts only with \"placement: preferred\"")
            }
            Some(weight) if !(1..=100).contains(&weight) => self.refuse(&at("weight"), "weight must be from 1 to 100"),
            _ => {}
        }
        if pool.placement != Placement::None && pool.requirements.is_empty() {
            self.refuse(&at("name"), "nothing says which nodes this pool's pods must go to: add nodeSelector or nodeRequirements, or set \"placement: none\" to only tolerate it");
        }
        if pool.requirements.iter().all(Requirement::has_valid_arity)
            && NodeConstraints::of(&PodSpec::default()).contradicts(&pool.requirements)
        {
            self.refuse(
                &at("nodeRequirements"),
                "no node can meet all of this pool's nodeSelector and nodeRequirements",
            );
        }
        if has_valid_taints && pool.is_reserved() && pool.hard_taints().next().is_none() {
            self.refuse(&at("allow"), "allow cannot keep anyone out of a pool that has no NoSchedule or NoExecute taint: add one, or remove allow");
        }
        pool
    }

    /// Refuses a pool whose injected tolerations would open a reserved pool to others.
    pub(super) fn refuse_back_doors(&mut self, policy: &Policy) {
        let same_entries = |a: &[Matcher], b: &[Matcher]| {
            a.iter().all(|entry| b.contains(entry)) && b.iter().all(|entry| a.contains(entry))
        };
        for pool in &policy.pools {
            let opened = policy.pools_opened_by(pool.taints.iter().map(|taint| &taint.toleration).enumerate());
            let differs = |reserved: &Pool| {
                reserved
                    .allow
                    .as_ref()
                    .is_some_and(|theirs| !pool.allow.as_ref().is_some_and(|ours| same_entries(ours, theirs)))
            };
            if let Some((reserved, _)) = opened.into_iter().find(|(other, _)| other.id != pool.id && differs(other)) {
                let (name, reserved) = (quoted(&pool.name), quoted(&reserved.name));
                self.refuse(
                    &FieldPath::of(&["pools"]).index(pool.id).key("taints"),
                    format!("the tolerations of {name} also open the reserved pool {reserved}: give {reserved} a taint of its own, or give both the same allow list"),
                );
            }
        }
    }
}

fn pool_taint(entry: &TaintEntry, earlier: &[PoolTaint]) -> Result<PoolTaint, String> {
    let (spelling, seconds) = match entry {
        TaintEntry::Spelled(text) => (TaintSpelling::split(text)?, None),
        TaintEntry::Fields(fields) => (
            TaintSpelling { key: &fields.key, value: Some(&fields.value), effect: Some(fields.effect) },
            fields.toleration_seconds,
        ),
    };
    TaintSpelling { value: spelling.value.filter(|value| *value != ANY_VALUE), ..spelling }.check_syntax()?;
    let taint = spelling.to_taint()?;
    if [NOT_READY, UNREACHABLE].contains(&taint.key.as_str()) {
        return Err(format!(
            "{} marks failed nodes and nearly every pod tolerates it, so it cannot define a pool",
            taint.key
        ));
    }
    if seconds.is_some_and(|seconds| seconds < 0 || taint.effect != Effect::NoExecute) {
        return Err("tolerationSeconds needs the effect NoExecute, and cannot be negative".to_owned());
    }
    if earlier.iter().any(|other| other.taint.key == taint.key && other.taint.effect == taint.effect) {
        return Err(format!(
            "a node carries {} with the effect {} only once: write {}=*:{} for any value, or make two pools",
            taint.key, taint.effect, taint.key, taint.effect
        ));
    }
    Ok(PoolTaint::new(taint, seconds))
}
