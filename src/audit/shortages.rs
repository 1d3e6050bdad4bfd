//! Turns the forecast of a restart into findings, by way of the engine, so that severities and exemptions apply.

use std::collections::{BTreeMap, BTreeSet};

use super::restart::{Forecast, Overflow, Shortage, ShortageKind};
use super::workloads::{Judged, Workloads};
use super::{AtRisk, Ledger, PoolOverflow};
use crate::engine::{Finding, Modes, Observation, Origin, Question, Request, Rule, Subject};
use crate::field_path::FieldPath;
use crate::findings::ObjectName;
use crate::policy::{Namespace, Pool, Severity};
use crate::scheduler::WholePod;
use crate::scheduler::filters::fixed_obstacles;
use crate::snapshot::{Kind, NewNode, Survey};
use crate::text::{counted, listed, quoted};

const MAKE_ROOM: &str = "Add nodes, lower the requests, or send fewer workloads there.";
const MAKE_NODE: &str = "Add such a node to the pool, change what the workload asks for, or leave it out of the pool.";

pub(super) fn report(survey: &Survey<'_>, workloads: &mut Workloads<'_, '_>, forecast: &Forecast, ledger: &mut Ledger) {
    for shortage in forecast.shortages.iter().filter(|shortage| shortage.cause != ShortageKind::Overflow) {
        let judged = &mut workloads.judged[shortage.workload];
        let can_grow = shortage.new_node != NewNode::No;
        if shortage.is_policys {
            let finding = observe(shortage)
                .and_then(|seen| weigh(survey, judged, &workloads.plan.after[shortage.example], seen, ledger));
            add(judged, finding, shortage, ledger);
        } else if !can_grow && ledger.audit.at_risk.last().is_none_or(|last| last.object != judged.name) {
            ledger.audit.at_risk.push(at_risk(&judged.name, shortage));
        }
    }
    for overflow in &forecast.overflows {
        report_overflow(survey, workloads, forecast, overflow, ledger);
    }
    report_blindness(survey, workloads, forecast, ledger);
}

fn place(shortage: &Shortage) -> String {
    shortage.pool.as_ref().map_or("under this policy".to_owned(), |pool| format!("in the {} pool", quoted(&pool.name)))
}

/// `None` where a node will simply be made for it.
fn observe(shortage: &Shortage) -> Option<Observation> {
    let Shortage { placed_at_best, obstacles, .. } = shortage;
    let (place, pods) = (place(shortage), counted(shortage.pods, "pod"));
    let (rule, mut problem, mut fix) = match (shortage.cause, &shortage.new_node) {
        (ShortageKind::NoNode, NewNode::From(_)) | (ShortageKind::Tight, NewNode::From(_) | NewNode::Perhaps(_)) => {
            return None;
        }
        (ShortageKind::NoNode, _) if shortage.pods == 0 => {
            (Rule::NoEligibleNode, format!("Its next pod would fit no node {place} ({obstacles})."), MAKE_NODE)
        }
        (ShortageKind::NoNode, _) if !shortage.is_running => {
            (Rule::NoEligibleNode, format!("Its pods wait, since they fit no node {place} ({obstacles})."), MAKE_NODE)
        }
        (ShortageKind::NoNode, _) => {
            (Rule::NoEligibleNode, format!("It runs today, and would fit no node {place} ({obstacles})."), MAKE_NODE)
        }
        (ShortageKind::NoRoom, _) => {
            let problem =
                format!("It has {pods} today, and {place} only {placed_at_best} would find a node ({obstacles}).");
            (Rule::PoolCapacity, problem, MAKE_ROOM)
        }
        (ShortageKind::Tight, _) => {
            let problem =
                format!("It is a tight fit {place}: in some orders of scheduling a pod finds no node ({obstacles}).");
            (Rule::PoolCapacity, problem, MAKE_ROOM)
        }
        (ShortageKind::Overflow, _) => {
            let problem =
                format!("It competes for too little room {place}, and may be one of those that are left short.");
            (Rule::PoolCapacity, problem, MAKE_ROOM)
        }
    };
    match &shortage.new_node {
        NewNode::From(maker) => {
            problem += &format!(" Its pods would wait for {maker} to add nodes.");
            fix = "Check that its limits leave room for them.";
        }
        NewNode::Perhaps(maker) => problem += &format!(" Whether {maker} can make a node that suits it is not known."),
        NewNode::No => {}
    }
    Some(Observation {
        pools: shortage.pool.iter().cloned().collect(),
        is_certain: shortage.cause != ShortageKind::Tight && shortage.new_node == NewNode::No,
        ..Observation::new(rule, FieldPath::default(), problem, fix)
    })
}

fn weigh(
    survey: &Survey<'_>,
    judged: &Judged,
    pod: &WholePod<'_>,
    mut seen: Observation,
    ledger: &mut Ledger,
) -> Option<Finding> {
    seen.is_certain &= !judged.is_dormant;
    let next = judged.next.as_ref()?;
    // What else will run there is not known until the pools are in their new order.
    let has_node = |pool: &Pool, pod: &WholePod<'_>| {
        let mut nodes = survey.membership.nodes_of(pool).iter();
        nodes.any(|node| fixed_obstacles(pod, node).next().is_none() && pod.is_within(node))
    };
    if seen.rule == Rule::NoEligibleNode
        && let Some(pool) = survey.better_pool(&next.outcome, pod, &next.without_policy, has_node)
    {
        seen.fix +=
            &format!(" The pool {} selects it too, and would take it with a higher priority.", quoted(&pool.name));
    }
    let (submission, observations) = (&next.submission, [seen]);
    let request = if survey.policy.ignores(&submission.namespace) {
        // The policy does not judge it, and can still take its room. That is a fault of the pools, like a node's.
        Request::new(Question::WithoutRules, Subject::Taints(&[]), Namespace::None, Origin::Stored)
    } else {
        // No mode softens a lack of nodes.
        submission.request(Question::WithoutRules, Modes::Enforce)
    };
    let mut outcome = survey.evaluate(&Request { observations: &observations, ..request });
    ledger.note_outcome(&judged.name, &outcome);
    outcome.findings.pop()
}

fn add(judged: &mut Judged, finding: Option<Finding>, shortage: &Shortage, ledger: &mut Ledger) {
    let Some(finding) = finding else { return };
    if matches!(shortage.cause, ShortageKind::NoNode | ShortageKind::NoRoom) && finding.severity == Severity::Deny {
        ledger.stranded.insert(judged.name.clone());
    }
    judged.add(finding);
}

fn at_risk(name: &ObjectName, Shortage { cause, obstacles, pods, placed_at_best, .. }: &Shortage) -> AtRisk {
    let reason = match cause {
        ShortageKind::NoNode => format!("It would fit no node again ({obstacles})."),
        ShortageKind::NoRoom => {
            format!("Only {placed_at_best} of its {} would find a node again ({obstacles}).", counted(*pods, "pod"))
        }
        ShortageKind::Tight | ShortageKind::Overflow => {
            format!("In some orders of scheduling it finds no room ({obstacles}).")
        }
    };
    AtRisk { object: name.clone(), certain: matches!(cause, ShortageKind::NoNode | ShortageKind::NoRoom), reason }
}

/// Which of the rivals loses is the scheduler's choice, so each gets a warning and the pool gets the denial.
fn report_overflow(
    survey: &Survey<'_>,
    workloads: &mut Workloads<'_, '_>,
    forecast: &Forecast,
    overflow: &Overflow,
    ledger: &mut Ledger,
) {
    let rivals = overflow.rivals.iter().map(|position| &forecast.shortages[*position]);
    let (mut denial, mut names) = (None, Vec::new());
    for shortage in rivals.clone() {
        let judged = &mut workloads.judged[shortage.workload];
        let pod = &workloads.plan.after[shortage.example];
        let Some(mut finding) = observe(shortage).and_then(|seen| weigh(survey, judged, pod, seen, ledger)) else {
            continue;
        };
        if finding.severity == Severity::Deny && denial.is_none() {
            denial = Some((finding.clone(), judged.name.clone(), &shortage.obstacles));
        }
        finding.severity = Severity::Warn;
        judged.add(finding);
        names.push(judged.name.clone());
    }
    let Some((mut finding, first, obstacles)) = denial else { return };
    names.dedup();
    ledger.stranded.extend(names.iter().cloned());
    finding.problem = format!("Each of {} fits alone, but they do not all fit together ({obstacles}).", listed(&names));
    let subject = overflow.pool.as_ref().map_or(first, |pool| ObjectName::new("Pool", "", &pool.name));
    ledger.add_findings(&subject, [finding]);
    ledger
        .audit
        .overflows
        .push(PoolOverflow { pool: overflow.pool.as_ref().map(|pool| pool.name.clone()), workloads: names });
}

/// Where the policy moves a pod off its node, whatever is unknown about the other nodes could make a clean verdict false.
fn report_blindness(survey: &Survey<'_>, workloads: &Workloads<'_, '_>, forecast: &Forecast, ledger: &mut Ledger) {
    let snapshot = survey.snapshot;
    let (mut moved, mut unread, mut left_out) =
        (BTreeSet::new(), BTreeMap::<_, BTreeSet<_>>::new(), BTreeMap::<_, BTreeSet<_>>::new());
    for (pod, restart) in workloads.plan.restarts.iter().enumerate().filter(|(pod, _)| forecast.is_displaced[*pod]) {
        let (name, blindness) = (&workloads.judged[restart.workload].name, &workloads.blindness[pod]);
        if ledger.stranded.contains(name) {
            continue;
        }
        let demands = &workloads.plan.after[pod].demands;
        if demands.competes_for_room() {
            moved.insert(name);
        }
        if let Some(kind) = blindness.unread {
            unread.entry(kind).or_default().insert(name);
        }
        if let Some(what) = blindness.left_out {
            left_out.entry(what).or_default().insert(name);
        }
    }
    if let (Some(why), false) = (snapshot.why_room_is_unknown(), moved.is_empty()) {
        ledger
            .fail(format!("{why}, so it is not known whether there is room where the policy moves {}", listed(moved)));
    }
    for (kind, names) in unread {
        ledger.fail(format!(
            "{}, so it is not known whether the policy strands {}",
            snapshot.why_unread(kind),
            listed(names)
        ));
    }
    let notes = &mut ledger.audit.report.notes;
    for (what, names) in left_out {
        notes.push(format!("the policy moves {}, and the forecast leaves out {what}", listed(names)));
    }
    if snapshot.lacks_node_pools() && !forecast.shortages.is_empty() {
        notes.push(format!(
            "{}, so nodes that Karpenter could make were not counted",
            snapshot.why_unread(Kind::NodePools)
        ));
    }
}
