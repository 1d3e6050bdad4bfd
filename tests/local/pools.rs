//! `pools` offline, and the webhook's side of the same question.

use serde_json::json;
use taintgate::self_service::Reply;
use taintgate::webhook::Phase;

use crate::gate::Gate;
use crate::support::objects::{WILDCARD, in_namespace, list, namespace, pod, review, sent_by};
use crate::support::{Folder, column, policy_text, project};

const POLICY: &str = "
pools:
  - {name: secret, taints: ['vault:NoSchedule'], nodeSelector: {vault: a}, allow: [{namespaces: [bank]}], contact: hidden-desk,
     workloads: [{namespaces: ['*']}]}
  - {name: fast, taints: ['fast:NoSchedule'], nodeSelector: {fast: a}, description: \"NVMe\\e[2J\", contact: '#storage',
     allow: [{namespaces: [shop], serviceAccounts: [db]}, {namespaces: [bank], serviceAccounts: [hidden-account]}, {groups: [sre]}]}
  - {name: spot, taints: ['spot:NoSchedule'], placement: none, mode: audit, workloads: [{kinds: [Job]}, {namespaces: [hidden-place]}]}";

#[test]
fn lists_each_way_in_and_nothing_that_is_closed() {
    let folder = Folder::new();
    folder.write("policy.yaml", policy_text(POLICY));
    let own = folder.run("pools -n shop --policy policy.yaml").ok().stdout;
    let tenant =
        |flags: &str| folder.run(&format!("pools -n shop --policy {} {flags}", project("policies/tenants.yaml")));
    insta::assert_snapshot!(format!("{own}\n{}", tenant("--labels example.com/tenant=acme").ok().stdout));

    folder.write("cluster.json", list(&[namespace("shop", "example.com/tenant: research")]).to_string());
    let names = ["gpu", "tenant-research", "spot", "h100"];
    assert_eq!(column(&tenant("--from cluster.json -o json").ok().json()["pools"], "/name"), names);
    assert!(!tenant("").says("labels are not known").stdout.contains("h100"));
    folder.run("pools -n kube-system --policy policy.yaml").ok().says("no pool").says("neither changed nor checked");
}

#[test]
fn the_webhook_answers_only_a_dry_run_and_in_every_mode() {
    for mode in ["audit", "warn", "enforce"] {
        let gate = Gate::new(&format!("mode: {mode}\n{POLICY}"));
        let ask = |query: &str, groups: &[&str], is_dry_run: bool| {
            let pod = in_namespace("shop", pod("p", &format!("taintgate.dev/query: {query}"), WILDCARD));
            let mut review = sent_by("dana", groups, review(&pod));
            review["request"]["dryRun"] = json!(is_dry_run);
            gate.ask(Phase::Mutate, &review)
        };
        assert_eq!(ask("pools", &[], false)["allowed"], true);
        for (groups, ways) in [(&[][..], 1), (&["sre"], 2)] {
            let response = ask("pools", groups, true);
            let message = response["status"]["message"].as_str().unwrap();
            assert!(["secret", "vault", "hidden", "bank"].iter().all(|word| !message.contains(word)), "{message}");
            let Some(Reply::Pools(offers)) = Reply::from_message(message) else { panic!("{message}") };
            assert_eq!((offers.mode.as_str(), offers.pools.len(), offers.pools[0].ways.len()), (mode, 2, ways));
        }
        for (kind, is_denied) in [("Deployment", true), ("DaemonSet", false)] {
            let response = ask(kind, &[], true);
            let Some(Reply::Verdict(verdict)) = Reply::from_message(response["status"]["message"].as_str().unwrap())
            else {
                panic!("{response}")
            };
            assert_eq!(verdict.findings.iter().any(|own| own.rule == "wildcard-toleration"), is_denied);
        }
    }
}
