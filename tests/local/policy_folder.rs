//! A policy in several files, and what loading says of the fields for many tenants.

use crate::gate::load;
use crate::support::{Folder, policy_text, yaml};

fn part(body: &str) -> String {
    policy_text(body).replace("kind: Policy", "kind: PolicyPart")
}

fn pool_for_all(name: &str) -> String {
    format!("pools:\n- {{name: {name}, nodeSelector: {{pool: {name}}}, workloads: [{{namespaces: ['*']}}]}}")
}

#[test]
fn a_folder_is_its_policy_then_its_parts_in_path_order() {
    let folder = Folder::new();
    folder
        .write("p/z.yaml", policy_text("mode: warn\nknownTaints: [z]"))
        .write("p/b.yml", part(&pool_for_all("second")))
        .write("p/a/team.yaml", part(&format!("{}\nknownTaints: ['007']", pool_for_all("first"))))
        .write("p/README.md", "not: [yaml")
        .write("p/.hidden.yaml", "not: [yaml");
    folder
        .run("policy validate p")
        .ok()
        .says("2 pools, mode warn")
        .says(r#"p/b.yml:4:10: no pod is ever sent to "second" by its workloads: "first" is tried first"#);

    let bundle = folder.run("policy bundle p").ok().stdout;
    let whole = yaml(&bundle);
    assert_eq!((&whole["knownTaints"], &whole["pools"][0]["name"]), (&yaml("[z, '007']"), &yaml("first")), "{bundle}");
    folder.write("bundle.yaml", bundle).run("policy validate bundle.yaml").ok().says("2 pools, mode warn");
}

#[test]
fn an_error_in_a_folder_names_its_own_file() {
    for (second, expected) in [
        (part("pools: [{name: b, tants: []}]"), r#"p/b.yaml:3:19: unknown field "tants". Did you mean "taints"?"#),
        (part(&pool_for_all("a")), r#"p/b.yaml:4:10: two pools are named "a""#),
        (part("mode: audit"), "p/b.yaml:3:1:"),
        (part("").replace("PolicyPart", "PolicyPrat"), r#"Did you mean "PolicyPart"?"#),
        (policy_text(""), r#"p/a.yaml and p/b.yaml each have "kind: Policy""#),
    ] {
        let folder = Folder::new();
        folder.write("p/a.yaml", policy_text(&pool_for_all("a"))).write("p/b.yaml", second);
        folder.run("check --policy p p/a.yaml").exits(2).says(expected);
    }
    let folder = Folder::new();
    folder.write("p/b.yaml", part("")).run("check --policy p p").exits(2).says("needs exactly one");
}

#[test]
fn loading_refuses_what_cannot_mean_what_it_says() {
    let family = |fields: &str| format!("pools: [{{name: 't-$(each)', nodeSelector: {{t: $(each)}}, {fields}}}]");
    let labelled = |fields: &str| family(&format!("each: {{namespaceLabel: t}}, {fields}"));
    let exemption =
        |fields: &str| format!("exemptions: [{{reason: r, namespaces: [a], rules: [pool-access], {fields}}}]");
    let vault = "pools: [{name: vault, taints: ['v:NoSchedule'], nodeSelector: {v: a}, allow: []}";
    let errors = [
        family("taints: ['t=$(each):NoSchedule']"),
        "knownTaints: ['t=$(each)']".to_owned(),
        exemption("serviceAccounts: [$(each)]"),
        labelled("taints: ['$(each)=a:NoSchedule']"),
        labelled("taints: ['t=$(eahc):NoSchedule']"),
        "pools: [{name: t, each: {values: [a, b]}, nodeSelector: {t: $(each)}}]".to_owned(),
        family("each: {values: ['no good']}"),
        family("each: {values: [a, a]}"),
        family("each: {values: []}"),
        family("each: {}"),
        family("each: {namespaceLabel: t, values: [a]}"),
        family("each: {namespaceLable: t}"),
        family("each: {values: [a]}, mode: adit"),
        family("each: {values: [a]}, placement: preferred, confine: true"),
        "modes: [{mode: warn}]".to_owned(),
        "modes: [{mode: warn, podSelector: {}}]".to_owned(),
        exemption("expires: 1 March"),
        exemption("expires: 2027-02-30"),
        format!("{vault}]\n{}", exemption("pools: [valt]")),
        format!("{vault}, {{name: open, taints: ['v:NoSchedule'], nodeSelector: {{other: a}}}}]"),
        format!("{vault}, {{name: open, taints: ['v:NoSchedule'], nodeSelector: {{v: b}}, placement: preferred}}]"),
    ]
    .map(|body| format!("{body}\n  {}\n", load(&policy_text(&body)).err().unwrap_or_else(|| "LOADS".to_owned())));
    assert!(!errors.concat().contains("LOADS"), "{}", errors.concat());
    insta::assert_snapshot!(errors.concat());
}

#[test]
fn validate_warns_of_what_is_unlikely_to_be_meant() {
    let folder = Folder::new();
    let policy = "pools:
- {name: general, nodeSelector: {pool: general}, workloads: [{namespaces: ['*']}]}
- {name: gpu, nodeSelector: {pool: gpu}, workloads: [{resources: [nvidia.com/gpu]}]}
- {name: first, priority: 1, nodeSelector: {pool: first}, workloads: [{resources: [example.com/fpga]}]}
- {name: spot, placement: preferred, nodeSelector: {pool: spot}, workloads: [{namespaces: [batch]}]}
- {name: vault, priority: 2, taints: ['v:NoSchedule'], nodeSelector: {v: a}, workloads: [{namespaces: [a]}], allow: [{namespaces: [b]}]}
exemptions: [{reason: the launch, namespaces: [a], rules: [pool-access], expires: 2020-01-01}]";
    let outcome = folder.write("policy.yaml", policy_text(policy)).run("policy validate policy.yaml").ok();
    insta::assert_snapshot!(outcome.stderr + &outcome.stdout);
}

#[test]
fn the_schema_takes_a_family_and_a_part() {
    let schema = jsonschema::validator_for(&Folder::new().run("policy schema").ok().json()).unwrap();
    let pools = "pools: [{name: 't-$(each)', each: {values: [a, 1]}, nodeSelector: {t: $(each)}, confine: true, priority: -1, mode: audit, autoscaled: true, description: d, contact: c}]";
    let modes = "modes: [{mode: warn, namespaces: [a]}]";
    assert!(schema.is_valid(&yaml(&policy_text(&format!("{pools}\n{modes}")))));
    assert!(schema.is_valid(&yaml(&part(pools))));
    assert!(!schema.is_valid(&yaml(&part(modes))));
}
