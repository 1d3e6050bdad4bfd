use std::os::unix::fs::PermissionsExt;

use crate::check_input::{POD, folder};
use crate::support::policy_text;

#[test]
fn corrects_misspellings_and_no_other_byte() {
    let manifest = |[list, key, field, operator, effect]: [&str; 5]| {
        format!("\u{feff}# gpuu é\n{POD}  {list}:   &t\n  - {{key: \"{key}\",  {field}: '{operator}'}} # gpuu\n  - key: example.com/a\n    effect: {effect}  ").replace('\n', "\r\n")
    };
    let (before, after) = (
        manifest(["tollerations", "gpuu", "operater", "exists", "NoScheduler"]),
        manifest(["tolerations", "gpu", "operator", "Exists", "NoSchedule"]),
    );
    let encodings: [fn(&str) -> Vec<u8>; 2] =
        [|text| text.into(), |text| text.encode_utf16().flat_map(u16::to_le_bytes).collect()];
    for encode in encodings {
        let folder = folder();
        folder.write("real.yaml", encode(&before));
        std::os::unix::fs::symlink("real.yaml", folder.path("link.yaml")).unwrap();
        std::fs::set_permissions(folder.path("real.yaml"), PermissionsExt::from_mode(0o640)).unwrap();
        folder.run("check -p policy.yaml --fix link.yaml").ok().says("fixed 5 misspellings");
        assert_eq!(std::fs::read(folder.path("real.yaml")).unwrap(), encode(&after));
        assert!(
            folder.path("link.yaml").is_symlink()
                && folder.path("real.yaml").metadata().unwrap().permissions().mode() & 0o777 == 0o640
        );
    }
}

#[test]
fn leaves_alone_what_is_not_sure() {
    let folder = folder();
    folder.write("policy.yaml", policy_text("knownTaints: [database, databank, worker, walker]"));
    for spec in [
        "  tolerations: [{key: wolker}]",
        "  x: &k databse\n  tolerations: [{key: *k}]",
        "  tolerations: []\n  tollerations: []",
    ] {
        let manifest = format!("{POD}{spec}\n");
        folder.write("m.yaml", &manifest).run("check -p policy.yaml --fix m.yaml").exits(1);
        assert_eq!(folder.read("m.yaml"), manifest);
    }
    let latin1 = [POD.as_bytes(), b"  tolerations: [{key: databse}] # caf\xe9"].concat();
    folder.write("m.yaml", &latin1).run("check -p policy.yaml --fix m.yaml").exits(2).says("Save it as UTF-8");
    assert_eq!(std::fs::read(folder.path("m.yaml")).unwrap(), latin1);
    folder.pipe(POD, "check --fix -").exits(2).says("name the files");
}

#[test]
fn linked_folders_give_each_file_once_and_nothing_outside_is_written() {
    let (folder, misspelt) = (folder(), format!("{POD}  tolerations: [{{key: gpuu, operator: Exists}}]\n"));
    let link = |target: &str, name: &str| std::os::unix::fs::symlink(target, folder.path(name)).unwrap();
    for number in 0..30 {
        folder.write(&format!("r/{number}/pod.yaml"), &misspelt);
        (0..30).for_each(|other| link(&format!("../{other}"), &format!("r/{number}/to-{other}")));
    }
    link("0/pod.yaml", "r/+again.yaml");
    let checked = folder.run("check -p policy.yaml r r/1/to-2/pod.yaml ./r/3").exits(1).says("30 objects in 30 files");
    assert!(!checked.stdout.contains("to-") && !checked.stdout.contains("again"));
    folder.run("check -p policy.yaml --fix r").ok().says("fixed 1 misspelling in r/29/pod.yaml");

    folder.write("elsewhere/a.yaml", &misspelt).write("b.yaml", &misspelt);
    link("../elsewhere", "r/out");
    link("../b.yaml", "r/b.yaml");
    folder.run("check -p policy.yaml --fix r").exits(2).says("r/out/a.yaml: not fixed").says("lies outside");
    assert_eq!([folder.read("elsewhere/a.yaml"), folder.read("b.yaml")], [&*misspelt; 2]);
    folder.run("check -p policy.yaml --fix r elsewhere b.yaml").ok();
}

#[test]
fn a_label_that_a_selector_names_is_not_changed_by_itself() {
    let label = "taintgate.dev/pool: gpuu";
    let expression = "{key: taintgate.dev/pool, operator: In, values: [gpuu]}";
    let service = format!("---\n{{apiVersion: v1, kind: Service, spec: {{selector: {{{label}}}}}}}");
    for (selector, rest, is_fixed) in [
        (format!("{{matchLabels: {{{label}}}}}"), "", false),
        (format!("{{matchExpressions: [{expression}]}}"), "", false),
        ("{matchLabels: {app: a}}".to_owned(), &service, false),
        ("{matchLabels: {app: a}}".to_owned(), "", true),
    ] {
        let text = format!(
            "apiVersion: apps/v1\nkind: Deployment\nspec:\n  selector: {selector}\n  template:\n    metadata: {{labels: {{app: a, {label}}}}}\n    spec: {{containers: [{{image: i}}]}}\n{rest}"
        );
        let folder = folder();
        let outcome = folder.write("m.yaml", &text).run("check -p policy.yaml --fix m.yaml");
        if is_fixed {
            outcome.ok();
        } else {
            outcome.exits(1).says(r#"did not fix the label "taintgate.dev/pool=gpuu": a selector names it too"#);
        }
        assert_eq!(folder.read("m.yaml"), if is_fixed { text.replace("gpuu", "gpu") } else { text });
    }
}
