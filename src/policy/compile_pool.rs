//! Pools and families, and the ways in which one can fail to mean what it says.

use std::collections::BTreeSet;

use super::compile::{Compiler, EntryPosition};
use super::compile_matcher::MatcherUse;
use super::each::{self, EACH};
use super::file::{EachEntry, MatcherEntry, PoolEntry, TaintEntry};
use super::{ANY_VALUE, Matcher, Mode, Placement, Pool, PoolId, PoolTaint};
use crate::field_path::FieldPath;
use crate::model::names::{KEY_SYNTAX, VALUE_SYNTAX, is_label_key, is_label_value};
use crate::model::{Effect, NOT_READY, Operator, Requirement, TaintSpelling, UNREACHABLE, can_all_hold};
use crate::text::quoted;

/// Pools that are written out or listed by `each.values`. A family by namespace label counts as one.
const MAX_POOLS: usize = 100_000;

/// What one entry of `pools` gives.
pub(super) enum Compiled {
    Written(Pool),
    /// One of `each.values`. `gives_way` says that its value is in a taint, so that a written pool can take it out.
    Listed {
        pool: Pool,
        gives_way: bool,
    },
    Template {
        pool: Pool,
        namespace_label: String,
    },
}

impl Compiled {
    pub fn pool(&self) -> &Pool {
        let (Self::Written(pool) | Self::Listed { pool, .. } | Self::Template { pool, .. }) = self;
        pool
    }
}

impl Compiler<'_> {
    pub(super) fn add_pools(&mut self, entry: &PoolEntry, index: usize, pools: &mut Vec<Compiled>) {
        let at = |key| FieldPath::of(&["pools"]).index(index).key(key);
        if entry.each.is_some() && !each::is_template(&entry.name) {
            return self
                .refuse(&at("name"), format!("a family's pools need names of their own: put {EACH} in the name"));
        }
        match &entry.each {
            None => pools.push(Compiled::Written(self.pool(entry, index))),
            Some(EachEntry { namespace_label: Some(label), values: None }) => {
                if !is_label_key(label) {
                    let why = format!("{} is not a valid label key: use {KEY_SYNTAX}", quoted(label));
                    self.refuse(&at("each").key("namespaceLabel"), why);
                }
                self.each_value = Some("x".to_owned());
                let pool = self.template(entry, index, label);
                pools.push(Compiled::Template { pool, namespace_label: label.clone() });
            }
            Some(EachEntry { namespace_label: None, values: Some(values) }) if !values.is_empty() => {
                if pools.len() + values.len() > MAX_POOLS {
                    return self.refuse(
                        &at("each"),
                        format!("this passes the limit of {MAX_POOLS} pools: use namespaceLabel"),
                    );
                }
                let mut seen = BTreeSet::new();
                for (position, value) in values.iter().enumerate() {
                    if !seen.insert(value) {
                        self.refuse(
                            &at("each").key("values").index(position),
                            format!("{} is listed twice", quoted(value)),
                        );
                        continue;
                    }
                    self.each_value = Some(value.clone());
                    let template = self.pool(entry, index);
                    let gives_way = template.hard_taints().any(|own| each::is_template(&own.taint.value));
                    pools.push(Compiled::Listed { pool: template.filled(value), gives_way });
                }
            }
            Some(_) => self.refuse(&at("each"), "each needs either namespaceLabel or a list of values"),
        }
        self.each_value = None;
    }

    /// A family by namespace label. Its members are never listed, so each must be told by its name and its marks alone.
    fn template(&mut self, entry: &PoolEntry, index: usize, label: &str) -> Pool {
        let at = |key| FieldPath::of(&["pools"]).index(index).key(key);
        let mut pool = self.pool(entry, index);
        pool.id.value = Some(EACH.into());
        let own_namespaces =
            Matcher { namespace_selector: vec![Requirement::equals(label, EACH)], ..Matcher::default() };
        if entry.workloads.is_none() {
            pool.workloads.push(own_namespaces.clone());
        }
        if entry.allow.is_none() {
            pool.allow = Some(vec![own_namespaces]);
            if pool.taints.len() == entry.taints.len() && !pool.has_hard_taints() {
                self.refuse(&at("each"), "every value of a namespace label is reserved, which takes a NoSchedule or NoExecute taint: add one");
            }
        }
        let has_own_taint = pool.hard_taints().any(|own| each::is_template(&own.taint.value));
        let has_own_nodes = pool.is_required()
            && pool.requirements.iter().any(|own| own.values.len() == 1 && each::is_template(&own.values[0]));
        if pool.has_hard_taints() && !has_own_taint && !has_own_nodes {
            let fix = format!("put {EACH} in a taint's value, or in a value of the nodeSelector of a required pool");
            self.refuse(&at("taints"), format!("each pool's tolerations would open all the others: {fix}"));
        }
        let matchers = pool.workloads.iter().chain(pool.allow.iter().flatten());
        let selectors = matchers.flat_map(|matcher| matcher.namespace_selector.iter().chain(&matcher.pod_selector));
        let is_negated = |own: &Requirement| {
            each::is_in(own)
                && matches!(own.operator, Operator::NotIn | Operator::DoesNotExist | Operator::Gt | Operator::Lt)
        };
        if selectors.chain(&pool.requirements).any(is_negated) {
            self.refuse(
                &at("each"),
                format!("with namespaceLabel, {EACH} can stand only with the operators In and Exists"),
            );
        }
        pool
    }

    /// In a family, the pool still has `$(each)` in it, and is checked as if the current value stood there.
    fn pool(&mut self, entry: &PoolEntry, index: usize) -> Pool {
        let at = |key| FieldPath::of(&["pools"]).index(index).key(key);
        let name = self.filled(&entry.name);
        if name.is_empty() || !is_label_value(&name) {
            let why = format!("{} cannot name a pool, since labels must hold it: use {VALUE_SYNTAX}", quoted(&name));
            self.refuse(&at("name"), why);
        }
        let mut taints: Vec<PoolTaint> = Vec::with_capacity(entry.taints.len());
        for (index, taint) in entry.taints.iter().enumerate() {
            match self.pool_taint(taint, &taints) {
                Ok(taint) => taints.push(taint),
                Err(why) => self.refuse(&at("taints").index(index), why),
            }
        }
        let mut requirements = self.label_requirements(&entry.node_selector, &at("nodeSelector"));
        requirements.extend(self.requirements(&entry.node_requirements, &at("nodeRequirements")));
        let position = EntryPosition { file: self.file, index };
        let mut matchers = |entries: &[MatcherEntry], key, purpose| -> Vec<_> {
            entries
                .iter()
                .enumerate()
                .map(|(index, entry)| self.matcher(entry, &at(key).index(index), purpose))
                .collect()
        };
        let pool = Pool {
            id: PoolId { rank: 0, value: None },
            name: entry.name.clone(),
            family_name: entry.each.as_ref().map(|_| entry.name.as_str().into()),
            taints,
            requirements,
            placement: entry.placement,
            weight: entry.weight.map_or(100, |weight| weight.clamp(1, 100) as i32),
            priority: entry.priority.unwrap_or(0),
            workloads: matchers(entry.workloads.as_deref().unwrap_or_default(), "workloads", MatcherUse::Workloads),
            allow: entry.allow.as_deref().map(|allow| matchers(allow, "allow", MatcherUse::Allow)),
            confines: entry.confine,
            mode: entry.mode.unwrap_or(Mode::Enforce),
            is_autoscaled: entry.autoscaled,
            on_outage: entry.on_outage,
            description: entry.description.clone(),
            contact: entry.contact.clone(),
            position,
        };
        self.check_meaning(&pool, entry);
        pool
    }

    fn check_meaning(&mut self, pool: &Pool, entry: &PoolEntry) {
        match entry.weight {
            Some(_) if pool.placement != Placement::Preferred => {
                self.refuse_in_pool(pool, "weight", "weight counts only with \"placement: preferred\"")
            }
            Some(weight) if !(1..=100).contains(&weight) => {
                self.refuse_in_pool(pool, "weight", "weight must be from 1 to 100")
            }
            _ => {}
        }
        if pool.confines && !pool.is_required() {
            self.refuse_in_pool(
                pool,
                "confine",
                "only a required pool keeps its pods: remove confine, or remove placement",
            );
        }
        if pool.placement != Placement::None && pool.requirements.is_empty() {
            self.refuse_in_pool(pool, "name", "nothing says which nodes this pool's pods must go to: add nodeSelector or nodeRequirements, or set \"placement: none\" to only tolerate it");
        }
        // One requirement with valid values can always be met.
        if pool.requirements.len() > 1 {
            let requirements = each::fill_requirements(&pool.requirements, self.each_value.as_deref().unwrap_or(EACH));
            if requirements.iter().all(Requirement::has_valid_arity) && !can_all_hold(&[], &requirements) {
                let why = "no node can meet all of this pool's nodeSelector and nodeRequirements";
                self.refuse_in_pool(pool, "nodeRequirements", why);
            }
        }
        let has_valid_taints = pool.taints.len() == entry.taints.len();
        if has_valid_taints && pool.is_reserved() && !pool.has_hard_taints() {
            self.refuse_in_pool(pool, "allow", "allow cannot keep anyone out of a pool that has no NoSchedule or NoExecute taint: add one, or remove allow");
        }
    }

    fn pool_taint(&self, entry: &TaintEntry, earlier: &[PoolTaint]) -> Result<PoolTaint, String> {
        let (spelling, seconds) = match entry {
            TaintEntry::Spelled(text) => (TaintSpelling::split(text)?, None),
            TaintEntry::Fields(fields) => (
                TaintSpelling { key: &fields.key, value: Some(&fields.value), effect: Some(fields.effect) },
                fields.toleration_seconds,
            ),
        };
        if self.each_value.is_some() && each::is_template(spelling.key) {
            return Err(format!(
                "{EACH} can stand in a taint's value and not in its key, as in tenant={EACH}:NoSchedule"
            ));
        }
        let value = spelling.value.filter(|value| *value != ANY_VALUE).map(|value| self.filled(value));
        TaintSpelling { value: value.as_deref(), ..spelling }.check_syntax()?;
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
}
