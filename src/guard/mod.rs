//! The policy as Kubernetes' built-in admission policies, which run inside the API server.
//!
//! One compiler serves the [`Guard`], which stands in for the webhook while no replica answers, and [`compile_alone`],
//! for a cluster with no webhook. The policy becomes constant tables (`pools`, `matchers`), the engine's steps become
//! variables over them (`pod`, `selection`), each rule becomes validations (`rules`, `tolerations`, `access`), and
//! injection becomes a patch (`injection`). `shortcut` spares most pods all that, and `objects` wraps the result.
//! `sure` is the webhook's side of the bargain.
//!
//! The validating policy uses only what Kubernetes 1.30 has: no comprehension with two variables, no sorting, no flattening.

mod access;
mod cel;
mod injection;
mod matchers;
mod objects;
mod pod;
mod pools;
mod rules;
mod selection;
mod shortcut;
mod sure;
mod tolerations;

use serde_json::{Value, json};

pub use objects::{InjectionApi, object_names};
pub use sure::is_sure_to_admit;

use crate::cluster::{GuardId, Stage};
use crate::engine::Rule;
use crate::policy::{Mode, Policy, Pool};
use crate::text::{fingerprint, quoted};
use cel::{Variable, Variables};
use pools::{Pools, every_pool, may_reach};
use rules::{Check, Compiler, Kind};
use shortcut::Shortcut;

/// etcd stores up to 1.5 MiB by default, and the API server adds to an object.
const MAX_BYTES: usize = 1_200_000;

/// What the server installs beside the webhooks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum GuardSetting {
    /// A validating policy, which refuses pods that need injection while no replica answers
    On,
    /// Also a mutating policy that injects, if the API server has that kind
    Inject,
    /// Nothing: in enforce mode no pod starts while no replica answers
    Off,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Target {
    /// Judges new pods beside the webhooks, and reads their configuration as its parameter.
    Guard,
    /// Judges new and changed pods with no webhook.
    Alone,
}

/// Why a policy cannot be compiled.
#[derive(Debug, thiserror::Error)]
pub enum Unfit {
    #[error("the policy does not fit into an admission policy: it compiles to {0} bytes, and the limit is {MAX_BYTES}")]
    TooLarge(usize),
    #[error(
        "the policy does not fit into an admission policy: one expression has {0} characters, and the limit is 100000"
    )]
    TooLong(usize),
    #[error("the policy enforces in no namespace, and only the webhook can warn or audit")]
    NotEnforced,
    #[error("the pool {0} confines pods by deviceClasses, and an admission policy cannot read a pod's claims")]
    ConfinesByClaim(String),
    #[error(
        "the tolerations of the pool {0} could combine with another's to open the pool {1}, and only the webhook can leave one out"
    )]
    MayCombine(String, String),
}

/// The variables of one admission policy, and its validations or mutations.
#[derive(Debug)]
struct Program {
    /// A match condition: pods that fail it skip the steps.
    condition: Option<String>,
    variables: Vec<Variable>,
    steps: Vec<Value>,
}

impl Program {
    fn new(condition: Option<String>, variables: &Variables, steps: Vec<Value>) -> Result<Self, Unfit> {
        let expressions: Vec<_> = steps
            .iter()
            .filter_map(|step| step["expression"].as_str().or(step["jsonPatch"]["expression"].as_str()))
            .collect();
        let variables = variables.needed_by(expressions.iter().copied());
        let defined = variables.iter().map(|variable| variable.expression.as_str());
        let lengths = defined.chain(expressions).chain(condition.as_deref()).map(str::len);
        let (total, longest) = lengths.fold((0, 0), |(total, longest), length| (total + length, length.max(longest)));
        if total > MAX_BYTES {
            return Err(Unfit::TooLarge(total));
        }
        if longest > cel::MAX_EXPRESSION {
            return Err(Unfit::TooLong(longest));
        }
        Ok(Self { condition, variables, steps })
    }
}

/// A policy compiled to stand in for the webhook.
#[derive(Debug)]
pub struct Guard {
    pub id: GuardId,
    validation: Program,
    injection: Option<Program>,
}

impl Guard {
    pub fn compile(policy: &Policy) -> Result<Self, Unfit> {
        let (mut variables, pools) = define(policy, Target::Guard);
        let checks =
            rules::checks(&mut Compiler { policy, pools: &pools, target: Target::Guard, variables: &mut variables });
        let validation = validation(policy, &checks, &mut variables, Target::Guard)?;
        // Everything that injection reads, validation reads too, apart from the weights that are in the same table.
        let whole = fingerprint(
            json!([validation.condition, validation.variables, validation.steps, env!("CARGO_PKG_VERSION")])
                .to_string()
                .as_bytes(),
        );
        let id = GuardId { scope: fingerprint(selection::mode(policy).as_bytes()), whole };

        // It runs before the webhook, so it must keep out as soon as a replica may have moved on to another policy.
        let is_named = format!(
            "params.?webhooks.orValue([]).exists(webhook,\n  webhook.clientConfig.?url.or(webhook.clientConfig.?service.?path).orValue('').endsWith({}))",
            cel::text(&format!("/{}", id.whole))
        );
        let mut conditions = vec!["variables.isInForce".to_owned(), is_named];
        conditions.extend(
            checks
                .iter()
                .filter(|check| check.kind == Kind::UnknownPools)
                .map(|check| format!("!({})", check.refuses_if)),
        );
        Ok(Self { id, validation, injection: mutation(policy, &mut variables, conditions)? })
    }

    /// Tells apart the installations that this guard can have.
    pub fn goal(&self, setting: GuardSetting) -> String {
        format!("{} {setting:?}", self.id.whole)
    }
}

/// Both policies for a cluster with no webhook, and a list of what is lost without one.
pub fn compile_alone(
    policy: &Policy,
    name: &str,
    injection: Option<InjectionApi>,
) -> Result<(Vec<Value>, Vec<String>), Unfit> {
    if policy.strictest_mode() != Mode::Enforce {
        return Err(Unfit::NotEnforced);
    }
    let confines_by_claim =
        |pool: &&Pool| pool.confines && pool.workloads.iter().any(|matcher| matcher.device_classes.is_some());
    if let Some(pool) = every_pool(policy).find(confines_by_claim) {
        return Err(Unfit::ConfinesByClaim(quoted(&pool.name)));
    }
    let (mut variables, pools) = define(policy, Target::Alone);
    if let Some((pool, opened)) = pools.may_yield.iter().find_map(|pool| Some((pool, opened_with(policy, pool)?))) {
        return Err(Unfit::MayCombine(quoted(&pool.name), quoted(&opened.name)));
    }
    let checks =
        rules::checks(&mut Compiler { policy, pools: &pools, target: Target::Alone, variables: &mut variables });
    let (left_out, kept): (Vec<_>, Vec<_>) = checks.into_iter().partition(|check| check.kind == Kind::HarmlessDoubt);

    let ignored =
        json!({"key": crate::model::NAMESPACE_NAME_LABEL, "operator": "NotIn", "values": policy.ignored_namespaces()});
    let selectors = json!({"namespaceSelector": {"matchExpressions": [ignored]}});
    let mut objects = Vec::new();
    if let (Some(api), Some(program)) = (injection, mutation(policy, &mut variables, Vec::new())?) {
        objects.extend(objects::mutating(name, api, &program, objects::matching(&selectors, &["CREATE"]), None));
    }
    let program = validation(policy, &kept, &mut variables, Target::Alone)?;
    objects.extend(objects::validating(name, &program, objects::matching(&selectors, &["CREATE", "UPDATE"]), None));
    Ok((objects, losses(policy, &left_out, &kept, injection)))
}

/// A reserved pool of which `pool` reaches a taint, and other pools the rest.
fn opened_with<'p>(policy: &'p Policy, pool: &Pool) -> Option<&'p Pool> {
    every_pool(policy).filter(|other| other.is_reserved()).find(|reserved| {
        let others = || {
            every_pool(policy)
                .filter(|other| other.id != reserved.id || other.is_template())
                .flat_map(Pool::hard_taints)
        };
        (reserved.id != pool.id || pool.is_template())
            && reserved.hard_taints().any(|theirs| pool.hard_taints().any(|own| may_reach(own, theirs)))
            && reserved.hard_taints().all(|theirs| others().any(|own| may_reach(own, theirs)))
    })
}

fn losses(policy: &Policy, left_out: &[Check], kept: &[Check], injection: Option<InjectionApi>) -> Vec<String> {
    let mut losses: Vec<_> =
        left_out.iter().map(|check| format!("{}: a pod that {} is admitted", check.rule.id(), check.reason)).collect();
    let doubts = kept.iter().filter(|check| check.kind == Kind::Doubt);
    losses.extend(doubts.map(|check| format!("{}: a pod that {} is refused", check.rule.id(), check.reason)));
    if every_pool(policy).next().is_some() {
        losses.push(match injection {
            Some(_) => {
                "nothing is put back after an update, so a bare pod that lists tolerations cannot be applied twice"
                    .to_owned()
            }
            None => {
                "before Kubernetes 1.34 nothing is injected, so a pod must carry its placement: see taintgate mutate"
                    .to_owned()
            }
        });
    }
    if policy.reads_device_classes {
        losses.push("deviceClasses match no pod, so a pod with a claim must ask for its pool by label".to_owned());
    }
    if policy.exemptions.iter().any(|exemption| exemption.expires.is_some()) {
        losses.push("an exemption that expires covers no update, since only a new pod tells the time".to_owned());
    }
    losses.push(format!(
        "there are no warnings, and workloads, nodes, NodePools and claims ({}) are not checked",
        Rule::WildcardDeviceToleration.id()
    ));
    losses
}

fn define(policy: &Policy, target: Target) -> (Variables, Pools<'_>) {
    let mut variables = Variables::default();
    pod::define(target, &mut variables);
    matchers::define_facts(policy, &mut variables);
    let pools = Pools::define(policy, &mut variables);
    selection::define(policy, &pools, target, &mut variables);
    let mut is_enforced = "variables.mode == 'enforce' && !variables.isMirror".to_owned();
    if target == Target::Guard {
        // An emptied configuration has no stage. The guard then stays in force, and asks for no injection.
        variables.define("isRefilling", objects::is_refilling());
        variables.define("isInForce", format!("variables.isRefilling || {}", objects::is_at(Stage::Guarded)));
        is_enforced += " && variables.isInForce";
    }
    variables.define("isEnforced", is_enforced);
    (variables, pools)
}

/// The messages are fixed text: the API server evaluates a `messageExpression` even for a pod that passes.
fn validation(policy: &Policy, checks: &[Check], variables: &mut Variables, target: Target) -> Result<Program, Unfit> {
    let (condition, unless_spared) = match shortcut::before_checks(policy, checks, variables) {
        Shortcut::Condition(condition) => (Some(condition), ""),
        Shortcut::Expression(has_cause) => {
            variables.define("needsChecks", has_cause);
            (None, "variables.needsChecks && ")
        }
    };
    let step = |Check { rule, kind, refuses_if, reason }: &Check| {
        let (id, is_doubt) = (rule.id(), !matches!(kind, Kind::Violation | Kind::NeedsInjection));
        let message = match target {
            Target::Guard if is_doubt => {
                format!("taintgate is not answering, and this pod cannot be judged without it: it {reason}.")
            }
            Target::Guard => format!("{id}: this pod {reason}. taintgate is not answering, so its guard decided."),
            Target::Alone if is_doubt => {
                format!("{id}: this pod cannot be judged without taintgate's webhook: it {reason}.")
            }
            Target::Alone => format!("{id}: this pod {reason}."),
        };
        json!({"expression": format!("!({unless_spared}({refuses_if}))\n|| !variables.isEnforced"), "message": message, "reason": "Forbidden"})
    };
    let mut steps: Vec<_> = checks.iter().map(step).collect();
    if steps.is_empty() {
        steps.push(json!({"expression": "true"}));
    }
    Program::new(condition, variables, steps)
}

fn mutation(policy: &Policy, variables: &mut Variables, conditions: Vec<String>) -> Result<Option<Program>, Unfit> {
    if every_pool(policy).next().is_none() {
        return Ok(None);
    }
    let patch = injection::define(variables);
    let (condition, might_belong) = match shortcut::before_injection(policy, variables) {
        Shortcut::Condition(condition) => (Some(condition), "true".to_owned()),
        Shortcut::Expression(has_cause) => (None, has_cause),
    };
    let always = [&might_belong, "variables.applied.size() > 0", "variables.mode != 'audit'", "!variables.isMirror"];
    let expression = format!("!{} ? [] :\n{patch}", cel::all(always.map(String::from).into_iter().chain(conditions)));
    Program::new(condition, variables, vec![json!({"patchType": "JSONPatch", "jsonPatch": {"expression": expression}})])
        .map(Some)
}
