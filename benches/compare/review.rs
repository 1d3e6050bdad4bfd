//! The commands that read only a policy, on large ones.

use crate::measure::{scaling_row, table, timed};
use crate::support::objects::{in_namespace, namespace, workload};
use crate::support::{BINARY, Folder, policy_text};

/// A reserved pool for each team, and an exemption for every tenth. `also_allowed` is added to each allow list.
fn policy(teams: impl Iterator<Item = usize> + Clone, also_allowed: &str) -> String {
    let pool = |team| {
        let own = format!("{{namespaceSelector: {{matchLabels: {{team: t{team}}}}}}}");
        format!(
            "  - {{name: t{team}, taints: ['team=t{team}:NoSchedule'], nodeSelector: {{team: t{team}}}, workloads: [{own}], allow: [{own}{also_allowed}]}}\n"
        )
    };
    let exemption =
        |team| format!("  - {{reason: borrows, namespaces: [n{team}], rules: [pool-access], pools: [t0]}}\n");
    let pools: String = teams.clone().map(pool).collect();
    let exemptions: String = teams.filter(|team| team % 10 == 0).map(exemption).collect();
    policy_text(&format!("pools:\n{pools}exemptions:\n{exemptions}"))
}

fn cases(count: usize) -> String {
    let namespaces =
        (0..count).map(|team| format!("  - {}\n", namespace(&format!("n{team}"), &format!("team: t{team}"))));
    let case = |team| {
        let object = in_namespace(&format!("n{team}"), workload("Deployment", "web", "", ""));
        format!("  - {{name: team {team}, object: {object}, expect: {{pools: [t{team}], deny: [], warn: []}}}}\n")
    };
    let (namespaces, cases): (String, String) = (namespaces.collect(), (0..count).map(case).collect());
    format!("apiVersion: taintgate.dev/v1\nkind: PolicyTest\ncluster:\n{namespaces}cases:\n{cases}")
}

pub fn run() {
    let folders = [1_000, 10_000].map(|count| {
        let folder = Folder::new();
        folder.write("old.yaml", policy(0..count, "")).write("reversed.yaml", policy((0..count).rev(), ""));
        folder.write("wider.yaml", policy(0..count, ", {namespaces: [ops]}")).write("tests.yaml", cases(count));
        folder.write("namespace.json", namespace("n7", "team: t7").to_string());
        folder
    });
    table("job | 1,000 | 10,000 | ratio | peak at 10,000");
    for (job, arguments, at_a_thousand) in [
        ("policy diff, no change", "policy diff old.yaml old.yaml", "mean the same"),
        ("policy diff, every pool wider", "policy diff old.yaml wider.yaml", "gained in 1000"),
        ("policy diff, pools in reverse order", "policy diff old.yaml reversed.yaml", "mean the same"),
        ("policy validate", "policy validate old.yaml", "1000 pools"),
        ("policy bundle", "policy bundle old.yaml", "name: t999"),
        ("pools, for one namespace", "pools -n n7 --policy old.yaml --from namespace.json", "t7"),
        ("policy test, a case for each pool", "policy test --policy old.yaml tests.yaml", "1000 passed"),
    ] {
        scaling_row(job, folders.each_ref().map(|folder| timed(folder, BINARY, arguments)));
        assert!(folders[0].read("out").contains(at_a_thousand), "{job}");
    }
    // An admission policy holds about 2,000 pools.
    let folder = &folders[0];
    folder.write("few.yaml", policy(0..100, ""));
    table("job | 100 | 1,000 | ratio | peak at 1,000");
    for job in ["policy compile", "policy registration"] {
        scaling_row(job, ["few", "old"].map(|file| timed(folder, BINARY, &format!("{job} --policy {file}.yaml"))));
        assert!(folder.read("out").contains("'t999'"), "{job}");
    }
}
