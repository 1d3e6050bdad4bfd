//! `policy diff`, through the binary.

use serde_json::Value;

use crate::gate::Gate;
use crate::support::objects::{WILDCARD, in_namespace, list, namespace, node, pod, workload};
use crate::support::sample_cluster::running;
use crate::support::{BINARY, Folder, Outcome, column, policy_text, project, yaml};

fn pool(name: &str, rest: &str) -> String {
    format!("{{name: '{name}', taints: ['t={name}:NoSchedule'], nodeSelector: {{t: '{name}'}}, {rest}}}")
}

fn pools(entries: &[(&str, &str)]) -> String {
    format!("pools: [{}]\n", entries.iter().map(|(name, rest)| pool(name, rest)).collect::<Vec<_>>().join(", "))
}

fn allowing(entries: &str) -> String {
    pools(&[("a", &format!("allow: [{entries}]"))])
}

fn diff_in(folder: &Folder, old: &str, new: &str, flags: &str) -> Outcome {
    folder.write("old.yaml", policy_text(old)).write("new.yaml", policy_text(new));
    folder.run(&format!("policy diff old.yaml new.yaml {flags}"))
}

fn diff(old: &str, new: &str, flags: &str) -> Outcome {
    diff_in(&Folder::new(), old, new, flags)
}

/// Each gain of access as `pool | who`, with a question mark if it is not certain.
fn gains(old: &str, new: &str) -> Vec<String> {
    let report = diff(old, new, "-o json").exits(1).json();
    let gains = report["changes"].as_array().unwrap().iter().filter(|change| change["category"] == "access-gained");
    let describe = |change: &Value| {
        let doubt = if change["certain"] == true { "" } else { "?" };
        format!("{} | {}{doubt}", change["pool"].as_str().unwrap_or("any"), change["who"].as_str().unwrap())
    };
    gains.map(describe).collect()
}

#[test]
fn respelling_is_no_change() {
    let selecting = |selector: &str| format!("{{namespaceSelector: {selector}}}");
    let with = |operator: &str| selecting(&format!("{{matchExpressions: [{{key: k, operator: {operator}}}]}}"));
    let exempting = |entries: &str| format!("{}exemptions: [{entries}]", allowing(""));
    let (x, y) = ("workloads: [{namespaces: [x]}]", "workloads: [{namespaces: [y]}]");
    let (only_x, only_y) = (
        "workloads: [{kinds: [Job]}], allow: [{namespaces: [x]}]",
        "workloads: [{kinds: [Job]}], allow: [{namespaces: [y]}]",
    );
    for (old, new) in [
        (allowing("{namespaces: [x, y]}"), allowing("{namespaces: [y]}, {namespaces: [x]}")),
        (allowing("{namespaces: ['x-*']}"), allowing("{namespaces: ['x-*', x-1]}, {namespaces: [x-2], kinds: [Job]}")),
        (allowing("{namespaces: [x]}"), allowing(&selecting("{matchLabels: {kubernetes.io/metadata.name: x}}"))),
        (allowing(&selecting("{matchLabels: {k: v}}")), allowing(&with("In, values: [v]"))),
        (allowing(&with("In, values: [v, w]")), allowing(&(with("In, values: [w]") + "," + &with("In, values: [v]")))),
        (allowing("{namespaces: ['*']}"), allowing(&(with("Exists") + "," + &with("DoesNotExist")))),
        (pools(&[("a", x), ("b", y)]), pools(&[("b", y), ("a", x)])),
        (pools(&[("a", only_x), ("b", only_y)]), pools(&[("b", only_y), ("a", only_x)])),
        (pools(&[("a", x), ("b", x)]), pools(&[("b", x), ("a", &format!("priority: 5, {x}"))])),
        (pools(&[("a", ""), ("b", "")]), pools(&[("$(each)", "each: {values: [b, a]}, description: new")])),
        (
            pools(&[("a", "")]),
            "pools: [{name: a, taints: [{key: t, value: a, effect: NoSchedule}], placement: required,
                      nodeRequirements: [{key: t, operator: In, values: [a]}]}]"
                .to_owned(),
        ),
        (String::new(), "mode: enforce\nignoreNamespaces: [kube-system]\nrules: {unknown-taint-key: warn}".to_owned()),
        (
            "mode: audit\nmodes: [{mode: warn, namespaces: [x]}, {mode: enforce, namespaces: [y]}]".to_owned(),
            "modes: [{mode: enforce, namespaces: [y]}, {mode: warn, namespaces: [x]}, {mode: audit, namespaces: ['*']}]\nmode: audit"
                .to_owned(),
        ),
        (
            exempting("{reason: r, namespaces: [x], rules: [pool-access, unknown-pool]}"),
            exempting(
                "{reason: s, namespaces: [x], rules: [unknown-pool]}, {reason: t, namespaces: [x], rules: [pool-access]},
                 {reason: over, namespaces: [y], rules: [pool-access], expires: 2001-01-01}",
            ),
        ),
    ] {
        assert_eq!(diff(&old, &new, "").stdout, "The two policies mean the same.\n", "\n{old}\n{new}");
        diff(&new, &old, "").ok();
    }
    let folder = Folder::new();
    folder.write("one.yaml", policy_text(&pools(&[("a", x), ("b", x)])));
    folder.write("split/main.yaml", policy_text(&pools(&[("a", x)])));
    folder.write("split/b.yaml", policy_text(&pools(&[("b", x)])).replace("Policy", "PolicyPart"));
    folder.run("policy diff one.yaml split").ok();
    folder.run("policy diff one.yaml gone.yaml").exits(2).says("gone.yaml");
    diff(&pools(&[("a", x), ("b", x)]), &pools(&[("b", x), ("a", x)]), "").exits(1).says("now tried after b");
}

#[test]
fn names_who_gains_access_by_each_route() {
    let old = allowing("{namespaces: ['ml-*'], serviceAccounts: [t]}");
    let everyone = "a | every namespace";
    for (new, expected) in [
        (pools(&[("a", "")]), everyone),
        (String::new(), everyone),
        (allowing("{namespaces: ['ml-*']}"), "a | namespaces ml-*"),
        (
            allowing("{namespaces: [ml-1, shop], serviceAccounts: [t]}"),
            "a | the namespace shop: pods with the service account t",
        ),
        (old.replace("allow", "mode: warn, allow"), everyone),
        (old.replace("t=a", "t=b"), "a | every namespace?"),
        (format!("{old}ignoreNamespaces: [shop]"), "any | the namespace shop"),
        (format!("{old}nodeAgentNamespaces: [shop]"), "any | the namespace shop: pods of kind DaemonSet"),
        (format!("{old}modes: [{{mode: warn, namespaces: [shop]}}]"), "any | the namespace shop"),
        (format!("{old}rules: {{pool-access: warn}}"), "any | every namespace"),
        (
            format!("{old}exemptions: [{{reason: r, groups: [sre], rules: [pool-access], pools: [a]}}]"),
            "a | every namespace: pods sent by the group sre",
        ),
    ] {
        assert_eq!(gains(&old, &new), [expected], "{new}");
    }
    assert_eq!(gains(&old, &allowing("{namespaces: [ml-1], serviceAccounts: [t], kinds: [Job]}")), [""; 0]);
    // These two are the same, which only several patterns together show.
    assert_eq!(gains(&allowing("{namespaces: [x, 'x?*']}"), &allowing("{namespaces: ['x*']}")), ["a | namespaces x*?"]);

    let family = pool("$(each)", "each: {namespaceLabel: team}, confine: true").replacen("$", "f-$", 1);
    let with_shared = format!("pools: [{family}, {}]", pool("shared", "").replace("name: 'shared'", "name: common"));
    assert!(
        gains(&format!("pools: [{family}]"), &with_shared)
            .contains(&"common | every namespace labelled team!=shared".to_owned())
    );
}

#[test]
fn leads_with_access_and_keeps_a_reason_from_becoming_markup() {
    let old = pools(&[("a", "allow: [{namespaces: [x]}]"), ("b", "workloads: [{namespaces: [y]}]")]);
    let new = pools(&[("a", ""), ("b", "workloads: [{namespaces: [z]}]")])
        + "exemptions: [{reason: \"`@all` \\\\| <b>\\n# x\", users: ['a|b'], rules: [unknown-pool], expires: 2999-01-01}]";
    let (text, markdown) = (diff(&old, &new, "").exits(1).stdout, diff(&old, &new, "-o markdown").exits(1).stdout);
    assert!(text.starts_with("Access gained\n"), "{text}");
    assert!(markdown.lines().filter(|line| line.starts_with('|')).all(|line| line.matches('|').count() == 4));
    insta::assert_snapshot!(format!("{text}\n{markdown}"));

    let many: Vec<_> = (0..1500).map(|number| pool(&format!("p{number}"), "")).collect();
    let markdown = diff("", &format!("pools: [{}]", many.join(",")), "-o markdown").exits(1).says("Not shown").stdout;
    assert!(markdown.len() < 65_536);
}

#[test]
fn lists_the_workloads_that_a_change_moves_denies_and_strands() {
    let mut objects = vec![node("plain", ""), node("a-1", "t=a t=a:NoSchedule"), node("b-1", "t=b t=b:NoSchedule")];
    for (name, spec, on) in [
        ("moves", "", "a-1"),
        ("strands", "", "plain"),
        ("calm", "", "plain"),
        ("denied", "tolerations: [{key: t, value: b}], nodeSelector: {t: b}", "b-1"),
    ] {
        let stored = running(name, on, "StatefulSet/web", pod("web-0", "app: web", spec));
        objects.extend([namespace(name, ""), in_namespace(name, workload("StatefulSet", "web", "", spec)), stored]);
    }
    let folder = Folder::new();
    folder.write("cluster.json", list(&objects).to_string());
    let old = pools(&[("a", "workloads: [{namespaces: [moves]}]"), ("b", "")]);
    let new = pools(&[
        ("a", ""),
        ("b", "workloads: &m [{namespaces: [moves]}], allow: *m"),
        ("empty", "workloads: [{namespaces: [strands]}]"),
    ]);
    let report = diff_in(&folder, &old, &new, "--from cluster.json -o json").exits(1).json();
    let workloads = &report["impact"]["workloads"];
    let effects: Vec<_> = column(workloads, "/effect").into_iter().zip(column(workloads, "/namespace")).collect();
    assert_eq!(effects, [("denied", "denied"), ("stranded", "strands"), ("moved", "moves"), ("moved", "strands")]);
    diff_in(&folder, &old, &new, "--from cluster.json").exits(1).says("Would be stranded").says("from a to b");
    diff_in(&folder, &old, &old, "--from cluster.json").ok();
    diff_in(&folder, &old, &old, "--from gone.json").exits(2);
}

/// Runs the steps of the workflow in `docs/ci.md` on a merge, as GitHub checks one out. `gh` only records its call.
#[test]
fn the_documented_workflow_runs_the_tests_and_posts_the_diff() {
    let read = |page| std::fs::read_to_string(project(page)).unwrap();
    let block = |page: &str, mark| {
        page.split("```yaml\n").find(|own| own.contains(mark)).unwrap().split("```").next().unwrap().to_owned()
    };
    let workflow = yaml(&block(&read("docs/ci.md"), "policy diff"));
    let folder = Folder::new();
    let shell = |script: &str| {
        let binaries = std::path::Path::new(BINARY).parent().unwrap().display();
        let mut command = folder.command("bash", "-e");
        command.env("PATH", format!("{binaries}:{}", std::env::var("PATH").unwrap())).env("NUMBER", "7");
        command.env("RUNNER_TEMP", folder.path("temp")).env("GITHUB_STEP_SUMMARY", folder.path("summary"));
        let prelude = "gh() { echo \"$@\"; cat \"${!#}\"; }; git() { command git -c user.name=a -c user.email=a@example.com \"$@\"; }";
        Outcome::of(&mut command, &format!("{prelude}\n{script}"))
    };
    let step = |name: &str| {
        let steps = workflow["jobs"]["review"]["steps"].as_array().unwrap();
        shell(steps.iter().find(|step| step["name"] == name).unwrap()["run"].as_str().unwrap())
    };
    let policy = |allowed: &str| {
        policy_text(&pools(&[(
            "gpu",
            &format!("workloads: [{{resources: [nvidia.com/gpu]}}], allow: [{{namespaces: [{allowed}]}}]"),
        )]))
    };
    folder
        .write("policy/main.yaml", policy("ml"))
        .write("policy/tests.yaml", block(&read("docs/reviewing.md"), "PolicyTest"));
    shell("git init -q -b main; git add .; git commit -qm base; git checkout -qb change").ok();
    folder.write("policy/main.yaml", policy("ml, shop"));
    shell("git commit -qam change; git checkout -q --detach main; git merge -q --no-ff change -m merge").ok();
    step("diff").ok();
    step("post").ok().says("pr comment 7").says("| `gpu` | `the namespace shop` | `allow now includes them` |");
    step("test").ok().says("1 passed");
    folder.write("policy/main.yaml", policy("shop"));
    step("test").exits(1);
    folder.write("policy/main.yaml", policy("Not A Name"));
    shell("git worktree remove temp/base").ok();
    step("diff").exits(1).says("matches no namespace");
}

#[test]
fn the_order_of_pools_that_share_labels_or_a_taint_changes_no_finding() {
    let closed = "{name: a, taints: ['a:NoSchedule'], nodeSelector: {t: x}, allow: []}";
    let open = "{name: b, taints: ['b:NoSchedule'], nodeSelector: {t: x}}";
    let sharing = "{name: c, taints: ['b:NoSchedule'], nodeSelector: {t: z}}";
    for (spec, advice) in
        [("nodeSelector: {t: x}", "label taintgate.dev/pool: b"), ("tolerations: [{key: b}]", "\"b\" pool")]
    {
        for pools in [[closed, open, sharing], [sharing, open, closed]] {
            let warnings = Gate::new(&format!("pools: [{}]", pools.join(","))).create(pod("p", "", spec)).warnings;
            assert!(warnings.contains(advice), "{warnings}");
        }
    }
}

#[test]
fn dropping_one_of_a_reserved_pools_taints_may_open_the_nodes_that_have_only_that() {
    let with = |taints: &str| format!("pools: [{{name: a, taints: [{taints}], nodeSelector: {{t: a}}, allow: []}}]");
    diff(&with("'old:NoSchedule', 'new:NoSchedule'"), &with("'new:NoSchedule'"), "")
        .exits(1)
        .says("may no longer be guarded");
}

#[test]
fn a_change_of_mode_shows_the_workloads_that_it_reaches() {
    let folder = Folder::new();
    let objects = [
        workload("Job", "sent", "", ""),
        workload("Deployment", "wide", "", WILDCARD),
        node("n", "t=a t=a:NoSchedule"),
    ];
    folder.write("cluster.json", list(&objects).to_string());
    let with = |mode: &str, own: &str| {
        format!("mode: {mode}\n{}", pools(&[("a", &format!("mode: {own}, workloads: [{{kinds: [Job]}}]"))]))
    };
    for (old, new, effects) in [
        (with("audit", "enforce"), with("enforce", "enforce"), "denied moved"),
        (with("audit", "enforce"), with("warn", "enforce"), "moved"),
        (with("warn", "enforce"), with("enforce", "enforce"), "denied"),
        (with("enforce", "enforce"), with("warn", "enforce"), "cleared"),
        (with("enforce", "audit"), with("enforce", "enforce"), "moved"),
    ] {
        let report = diff_in(&folder, &old, &new, "--from cluster.json -o json").exits(1).json();
        assert_eq!(column(&report["impact"]["workloads"], "/effect").join(" "), effects, "{old}{new}");
    }
}

#[test]
fn a_pool_in_audit_leaves_its_workloads_to_the_next_pool() {
    let folder = Folder::new();
    let objects = [workload("CronJob", "train", "", ""), node("n", "t=b t=b:NoSchedule"), node("open", "")];
    folder.write("cluster.json", list(&objects).to_string());
    let takes_all = "workloads: [{namespaces: [default]}]";
    let behind = |mode: &str| pools(&[("b", &format!("mode: {mode}, {takes_all}")), ("a", takes_all)]);
    for (old, new, effects, detail) in [
        (pools(&[("a", takes_all)]), behind("audit"), "", ""),
        (behind("audit"), behind("enforce"), "moved cleared", "from a to b"),
        (behind("enforce"), behind("audit"), "stranded moved", "from b to a"),
    ] {
        let report = diff_in(&folder, &old, &new, "--from cluster.json -o json").exits(1).json();
        let workloads = &report["impact"]["workloads"];
        assert_eq!(column(workloads, "/effect").join(" "), effects, "{workloads}");
        assert!(workloads.to_string().contains(detail), "{workloads}");
    }
    let [old, new] = ["enforce", "audit"].map(|own| format!("mode: audit\n{}", behind(own)));
    let draft = diff_in(&folder, &old, &new, "--from cluster.json").exits(1);
    draft.says("from b to a").says("a namespace whose mode does not change was judged as in enforce");
}

#[test]
fn a_draft_in_audit_has_no_access_to_gain() {
    let with = |mode: &str, own: &str| format!("mode: {mode}\n{}", pools(&[("a", &format!("mode: {own}, allow: []"))]));
    assert_eq!(gains(&with("enforce", "enforce"), &with("enforce", "audit")), ["a | every namespace"]);
    assert_eq!(gains(&with("audit", "enforce"), &with("audit", "audit")), [""; 0]);

    let folder = Folder::new();
    folder.write("cluster.json", list(&[workload("Job", "j", "", ""), node("n", "")]).to_string());
    let report =
        diff_in(&folder, &with("audit", "enforce"), &with("warn", "enforce"), "--from cluster.json -o json").json();
    assert!(!report["impact"]["notes"].to_string().contains("does not change"), "{report}");
}
