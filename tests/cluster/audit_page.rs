//! The HTML report in a real browser.

use std::os::unix::fs::MetadataExt;

use serde_json::{Value, json};

use crate::support::objects::{WILDCARD, list, pod};
use crate::support::sample_cluster::{POLICY, objects, running};
use crate::support::{Folder, Outcome, policy_text};

const MARKUP: &str = r#"x"'><img src=x onerror=alert(1)></script></title></svg>"#;

/// The report forbids any script but its own, so it is driven from a page that frames it.
const DRIVER: &str = r##"<iframe src="audit.html"></iframe><pre></pre><script>
onload = () => {
  const page = frames[0].document, form = page.getElementById("filters");
  const shown = () => [...page.querySelectorAll("#findings tbody tr")].filter((row) => row.offsetParent).length;
  const filter = (name, value) => {
    form.reset();
    form.elements[name].value = value;
    form.dispatchEvent(new Event("input"));
    return shown();
  };
  document.querySelector("pre").textContent = btoa(JSON.stringify({
    rows: [shown(), filter("severity", "deny"), filter("rule", "empty-pool"), filter("namespace", "ml"), filter("text", "GPU-2 typo")],
    images: page.images.length,
    intrusions: page.querySelectorAll("path.intrudes").length,
    isStyled: frames[0].getComputedStyle(page.querySelector("dl")).display === "grid",
    text: page.querySelector("#findings").textContent,
  }));
};
</script>"##;

#[test]
fn filters_work_and_markup_in_names_stays_text() {
    let folder = Folder::new();
    let mut hostile = running(MARKUP, "gpu-1", "", pod(MARKUP, "", WILDCARD));
    hostile["metadata"]["annotations"] = json!({"taintgate.dev/pools": MARKUP});
    folder
        .write("policy.yaml", policy_text(POLICY))
        .write("cluster.json", list(&[objects(), vec![hostile]].concat()).to_string());
    folder
        .write("audit.html", folder.run("audit -p policy.yaml --from cluster.json -o html").exits(1).stdout)
        .write("driver.html", DRIVER);

    let flags = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking --disable-component-update --disable-sync --allow-file-access-from-files --user-data-dir=profile --dump-dom";
    let mut chromium = folder.command("chromium", flags);
    let is_root = folder.root().metadata().unwrap().uid() == 0;
    chromium.args(is_root.then_some("--no-sandbox")).arg(format!("file://{}", folder.path("driver.html").display()));
    let dom = Outcome::of(&mut chromium, "").ok().stdout;
    let encoded = dom.split_once("<pre>").unwrap().1.split_once("</pre>").unwrap().0;
    let seen: Value =
        serde_json::from_slice(&base64::Engine::decode(&base64::prelude::BASE64_STANDARD, encoded).unwrap()).unwrap();
    assert_eq!(
        [&seen["rows"], &seen["images"], &seen["intrusions"], &seen["isStyled"]],
        [&json!([12, 3, 1, 1, 1]), &json!(0), &json!(2), &json!(true)]
    );
    assert!(seen["text"].as_str().unwrap().contains(&format!("Pod {MARKUP}/{MARKUP}")));
}
