//! The rules, a file each. A file opens with the fields that its rule restricts.
//!
//! A rule only objects. Whether that is a denial, a warning or nothing is for `verdict` to say.

mod shared;

use std::sync::Arc;

use serde::{Serialize, Serializer};

use self::shared::{attempt_at, first_untainted, meant_for, the_pools};
use super::Finding;
use super::applicant::Form;
use super::case::{Case, Stage, Written};
use super::finding::Cause;
use super::inquiry::Inquiry;
use super::request::Question;
use crate::field_path::FieldPath;
use crate::model::{Node, Taint};
use crate::policy::{Answer, Policy, Pool, Severity};
use crate::scheduler::karpenter::NodePool;

macro_rules! register {
    ($($variant:ident => $file:ident,)*) => {
        $(pub(super) mod $file;)*

        /// Of two equally grave findings with one cause, the earlier rule's is reported.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub enum Rule { $($variant),* }

        impl Rule {
            pub const ALL: &[Self] = &[$(Self::$variant),*];

            fn definition(self) -> &'static Definition {
                match self { $(Self::$variant => &$file::DEFINITION),* }
            }
        }
    };
}

register! {
    WildcardToleration => wildcard_toleration,
    BroadToleration => broad_toleration,
    TaintKeyTypo => taint_key_typo,
    InvalidToleration => invalid_toleration,
    InvalidPlacement => invalid_placement,
    PoolAccess => pool_access,
    UnknownPool => unknown_pool,
    InvalidFamilyMember => invalid_family_member,
    PlacementConflict => placement_conflict,
    MissingPlacement => missing_placement,
    MissingClaim => missing_claim,
    WildcardDeviceToleration => wildcard_device_toleration,
    NoEligibleNode => no_eligible_node,
    PoolCapacity => pool_capacity,
    NodepoolMismatch => nodepool_mismatch,
    PoolSkipped => pool_skipped,
    LabelIgnored => label_ignored,
    UnknownTaintKey => unknown_taint_key,
    TaintValueMismatch => taint_value_mismatch,
    TaintEffectMismatch => taint_effect_mismatch,
    ControlPlaneToleration => control_plane_toleration,
    LifecycleToleration => lifecycle_toleration,
    DeprecatedTaintKey => deprecated_taint_key,
    MissingAffinity => missing_affinity,
    MissingToleration => missing_toleration,
    EmptyPool => empty_pool,
    NodeMissingTaint => node_missing_taint,
    NodeMissingLabel => node_missing_label,
    DaemonsetMissesPool => daemonset_misses_pool,
}

struct Definition {
    id: &'static str,
    default: Severity,
    summary: &'static str,
    why: &'static str,
    example: &'static str,
    fix: &'static str,
    details: &'static [&'static str],
    spares_node_agents: bool,
    checks: &'static [Check],
}

impl Rule {
    pub fn id(self) -> &'static str {
        self.definition().id
    }

    pub fn default_severity(self) -> Severity {
        self.definition().default
    }

    /// The severities that its findings can have unless the policy names one, the usual one first.
    pub fn default_severities(self) -> Vec<Severity> {
        match self {
            Self::NodepoolMismatch => vec![Severity::Warn, Severity::Deny],
            _ => vec![self.default_severity()],
        }
    }

    /// What it fires on, in one line.
    pub fn summary(self) -> &'static str {
        self.definition().summary
    }

    /// Why that matters and what to do, as a Markdown list that also reads well as plain text.
    pub fn help(self) -> String {
        let Definition { why, example, fix, details, spares_node_agents, .. } = self.definition();
        let mut help = format!("- Why: {why}\n- Example: {example}\n- Fix: {fix}");
        for detail in *details {
            help += &format!("\n- {detail}");
        }
        if *spares_node_agents && self != Self::WildcardToleration {
            help += "\n- DaemonSets that pass `wildcard-toleration` pass this too.";
        }
        help
    }

    /// Whether a DaemonSet passes it for being a node agent.
    pub fn spares_node_agents(self) -> bool {
        self.definition().spares_node_agents
    }

    pub fn ids() -> Vec<&'static str> {
        Self::ALL.iter().map(|rule| rule.id()).collect()
    }

    pub fn find(id: &str) -> Option<Self> {
        Self::ALL.iter().copied().find(|rule| rule.id() == id)
    }
}

impl Serialize for Rule {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        out.serialize_str(self.id())
    }
}

/// What a rule looks at.
pub(super) enum Check {
    /// Each toleration that the pod's author wrote.
    Toleration(fn(&Case<'_>, &Written<'_>) -> Option<Finding>),
    /// Each toleration in a claim.
    DeviceToleration(fn(&Case<'_>, &Written<'_>) -> Option<Finding>),
    /// Each toleration of either kind.
    Spelling(fn(&Case<'_>, &Written<'_>) -> Option<Finding>),
    /// Fields that are present, so that part of a pod is enough to judge.
    Fields(fn(&Case<'_>) -> Vec<Finding>),
    /// A pod of which nothing is missing.
    WholePod(fn(&Case<'_>) -> Vec<Finding>),
    /// The same, only in an audit.
    Audit(fn(&Case<'_>) -> Vec<Finding>),
    /// A stored pod and the node that it runs on.
    Running(fn(&Case<'_>) -> Vec<Finding>),
    /// Each taint of a node, or of nodes that are yet to be made.
    Taint(fn(&Policy, &NodeTaint<'_>) -> Option<Finding>),
    /// Only in an audit: a node is labelled and tainted in steps.
    Node(fn(&Policy, &Node) -> Option<Finding>),
    NodePool(fn(&Policy, &NodePool) -> Vec<Finding>),
    Pool(fn(&Inquiry<'_>, &Arc<Pool>) -> Option<Finding>),
}

pub(super) struct NodeTaint<'a> {
    pub taint: &'a Taint,
    pub path: FieldPath,
    pub cause: Cause,
}

/// Offers every check of these rules, in order.
pub(super) fn run(
    rules: impl IntoIterator<Item = Rule>,
    mut apply: impl FnMut(&Check, &mut Vec<Finding>),
) -> Vec<Finding> {
    let mut found = Vec::new();
    rules.into_iter().flat_map(|rule| rule.definition().checks).for_each(|check| apply(check, &mut found));
    found
}

pub(super) fn check_pod(case: &Case<'_>) -> Vec<Finding> {
    let form = case.applicant.form;
    let (is_whole, is_claim) = (matches!(form, Form::Pod | Form::Template), form == Form::DeviceTolerations);
    let is_audit = case.applicant.inquiry.request.question == Question::Audit;
    // A node agent tolerates every pool, and the rules that it is spared would walk them all for nothing.
    let is_node_agent = case.applicant.is_node_agent() == Answer::Yes;
    let rules = Rule::ALL.iter().copied().filter(|rule| !(is_node_agent && rule.spares_node_agents()));
    run(rules, |check, found| {
        let on_each = |check: &fn(&Case<'_>, &Written<'_>) -> Option<Finding>| -> Vec<_> {
            case.written.iter().filter_map(|written| check(case, written)).collect()
        };
        match check {
            Check::Running(check) if case.stage == Stage::Running => {
                found.extend(check(case).into_iter().map(|finding| finding.only_warning_if(true)));
            }
            _ if case.stage == Stage::Running => {}
            Check::Spelling(check) => found.extend(on_each(check)),
            Check::DeviceToleration(check) if is_claim => found.extend(on_each(check)),
            Check::Toleration(check) if !is_claim => found.extend(on_each(check)),
            Check::Fields(check) if !is_claim => found.extend(check(case)),
            Check::WholePod(check) if is_whole => found.extend(check(case)),
            Check::Audit(check) if is_whole && is_audit => found.extend(check(case)),
            _ => {}
        }
    })
}
