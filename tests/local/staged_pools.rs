//! What each command makes of a pool whose own mode is `audit`, ahead of one that is live.

use serde_json::{Value, json};

use crate::gate::Gate;
use crate::support::objects::*;
use crate::support::sample_cluster::{Saved, app};
use crate::support::{Folder, column, policy_text};

fn pool(name: &str, mode: &str) -> String {
    format!(
        "{{name: {name}, mode: {mode}, taints: ['pool={name}:NoSchedule'], nodeSelector: {{pool: {name}}}, workloads: [{{namespaces: [shop]}}]}}"
    )
}

fn new_before_live(mode_of_new: &str) -> String {
    format!("pools: [{}, {}]\n", pool("new", mode_of_new), pool("live", "enforce"))
}

fn node_of(pool: &str) -> Value {
    node(pool, &format!("pool={pool} pool={pool}:NoSchedule"))
}

fn job(spec: &str) -> Value {
    in_namespace("shop", workload("CronJob", "j", "", spec))
}

#[test]
fn audit_reports_what_the_live_pool_strands_meanwhile() {
    let objects = [vec![node_of("new"), node("open", "")], app("shop", "web", "", &["open"])].concat();
    Saved::new(&new_before_live("enforce"), &objects).run("audit").ok();
    let audit = Saved::new(&new_before_live("audit"), &objects).run("audit").exits(1);
    audit.says("would fit no node in the \"live\" pool").says("That is so while the pools in audit stay there");
}

#[test]
fn diff_shows_who_is_stranded_when_injection_is_rolled_back() {
    let folder = Folder::new();
    let mut objects = [app("shop", "web", "", &["new"]), vec![node_of("new")]].concat();
    let injected = Gate::new(&new_before_live("enforce")).create(in_namespace("shop", pod("web-0", "", ""))).object;
    objects[1]["metadata"]["annotations"] = injected["metadata"]["annotations"].clone();
    for field in ["tolerations", "affinity"] {
        objects[1]["spec"][field] = injected["spec"][field].clone();
    }
    folder.write("cluster.json", list(&objects).to_string());
    let with = |mode: &str, own: &str| policy_text(&format!("mode: {mode}\npools: [{}]", pool("new", own)));
    folder.write("old.yaml", with("enforce", "enforce"));
    for new in [with("enforce", "audit"), with("audit", "enforce")] {
        let report = folder.write("new.yaml", new).run("policy diff old.yaml new.yaml --from cluster.json -o json");
        let workloads = &report.exits(1).json()["impact"]["workloads"];
        assert_eq!(column(workloads, "/effect"), ["stranded", "moved"], "{workloads}");
        assert_eq!(workloads[1]["detail"], "from new to no pool");
    }
}

#[test]
fn check_accepts_what_mutate_writes_and_denies_what_the_webhook_would() {
    let folder = Folder::new();
    folder.write("policy.yaml", policy_text(&new_before_live("audit")));
    let written = folder.pipe(&job("").to_string(), "mutate -p policy.yaml -").ok().stdout;
    assert!(written.contains("live") && !written.contains("new"), "{written}");
    folder.pipe(&written, "check -p policy.yaml -").ok();
    let for_the_new_pool = folder.pipe(&job("nodeSelector: {pool: new}").to_string(), "check -p policy.yaml -");
    for_the_new_pool.exits(1).says("deny[placement-conflict]").says("contradicts the \"live\" pool");
}

#[test]
fn explain_gives_a_denial_that_a_mode_holds_back_as_a_warning() {
    let objects = [job("nodeSelector: {pool: other}"), node("n", "pool=other")];
    let explain = |mode| Saved::new(&format!("pools: [{}]", pool("new", mode)), &objects).run("explain cronjob/j");
    explain("enforce").exits(1).says("would be refused by the webhook: placement-conflict");
    explain("audit").ok().says("Only the mode audit keeps this from being denied").says("but its own mode is audit");
}

#[test]
fn explain_does_not_blame_a_pod_for_what_the_live_pool_gave_it() {
    let sent = in_namespace("shop", pod("p", "", ""));
    let mut stored = Gate::new(&new_before_live("audit")).create(sent).object;
    stored["status"] = json!({"phase": "Pending"});
    let explained = Saved::new(&new_before_live("audit"), &[stored, node_of("new")]).run("explain p").exits(1).stdout;
    for false_lead in ["placement-conflict", "missed injection", "created anew"] {
        assert!(!explained.contains(false_lead), "{explained}");
    }
}

#[test]
fn pools_lists_the_live_pool_as_the_one_that_takes_the_pods() {
    let offers =
        Saved::new(&new_before_live("audit"), &[namespace("shop", "")]).run("pools -n shop -o json").ok().json();
    assert_eq!(column(&offers["pools"], "/mode"), ["audit", "enforce"]);
    assert_eq!(offers["pools"][1]["ways"][0], json!({"label": false, "pods": null}));
}
