//! What the chart renders, and what Prometheus makes of it.

use serde_json::Value;

use crate::support::objects::{WILDCARD, pod, review};
use crate::support::server::Server;
use crate::support::{Folder, Outcome, every_rule, policy_text, project, yaml_documents};

fn template(folder: &Folder, flags: &str) -> Outcome {
    Outcome::of(
        &mut folder.command(
            "helm",
            &format!("template gate {} -n guard --kube-version 1.30.0 {flags}", project("manifests/chart")),
        ),
        "",
    )
}

fn of_kind(rendered: &str, kind: &str) -> Vec<Value> {
    yaml_documents(rendered).into_iter().filter(|object| object["kind"].as_str().unwrap().ends_with(kind)).collect()
}

#[test]
fn renders_the_same_twice_and_refuses_bad_values() {
    let folder = Folder::new();
    let everything = "--set certificates.certManager=true,certificates.clientCAConfigMap=ca,networkPolicy.enabled=true,monitoring.serviceMonitor=true,monitoring.alerts=true,monitoring.dashboard=true,monitoring.labels.release=prom";
    let rendered = template(&folder, everything).ok().stdout;
    assert_eq!(rendered, template(&folder, everything).stdout);
    assert_eq!(
        ["Certificate", "NetworkPolicy", "ServiceMonitor", "PrometheusRule", "Secret"]
            .map(|kind| of_kind(&rendered, kind).len()),
        [2, 1, 1, 1, 0]
    );
    assert_eq!(of_kind(&rendered, "ServiceMonitor")[0]["metadata"]["labels"]["release"], "prom");
    template(&folder, "--set mode=enforcing").exits(1).says("mode");
    template(folder.write("tag.yaml", "image: {tag: 1.10}"), "-f tag.yaml").exits(1).says("put image.tag in quotes");
    template(&folder, "--set replcas=3").exits(1).says("replcas");
    template(&folder, "--set registration.static=true").exits(1).says("registration.static needs");
}

#[test]
fn a_static_registration_is_what_the_binary_prints() {
    let folder = Folder::new();
    taintgate::tls::DevelopmentPair::ensure(folder.root()).unwrap();
    let staged = |mode| format!("audit\nmodes: [{{mode: warn, namespaces: [a]}}, {{mode: {mode}, namespaces: [b]}}]");
    for mode in ["enforce".to_owned(), "audit".to_owned(), staged("enforce"), staged("audit")] {
        folder.write("p.yaml", policy_text(&format!("mode: {mode}\nignoreNamespaces: [zeta, alpha]")));
        let rendered = template(&folder, "--set-file policy=p.yaml,registration.caBundle=dev-ca.crt --set registration.static=true,certificates.existingSecret=tls").ok().stdout;
        let printed = folder
            .run("policy registration --guard off -p p.yaml --tls-ca dev-ca.crt --service gate-taintgate -n guard")
            .ok()
            .stdout;
        let webhooks = |text: &str| {
            let in_use = |object: &Value| {
                object["webhooks"]
                    .as_array()
                    .unwrap()
                    .iter()
                    .filter(|webhook| webhook["rules"][0].is_object())
                    .cloned()
                    .collect()
            };
            of_kind(text, "WebhookConfiguration").iter().map(in_use).collect::<Vec<Value>>()
        };
        assert_eq!((webhooks(&rendered), webhooks(&rendered).len()), (webhooks(&printed), 2));
        assert!(
            !rendered.contains(", update") && !rendered.contains("--register"),
            "the server needs no right to write"
        );
    }
}

#[test]
fn promtool_accepts_the_metrics_and_alerts_and_every_query_names_a_real_metric() {
    let cluster = crate::control_plane::Cluster::api_only("");
    let folder = &cluster.folder;
    let server = Server::start(
        folder.write("p.yaml", policy_text(every_rule::POLICY)),
        "--policy p.yaml --kubeconfig kubeconfig --register absent --url https://localhost",
    );
    for path in ["/mutate", "/validate"] {
        server.ask(path, &review(&pod("p", "taintgate.dev/pool: gpu", WILDCARD)));
    }
    let metrics = server.metrics();
    cluster.tool("promtool", "check metrics", &metrics).ok();
    cluster.tool("promtool", &format!("check rules {}", project("manifests/chart/files/alerts.yaml")), "").ok();

    let [alerts, dashboard] = ["alerts.yaml", "dashboard.json"]
        .map(|file| std::fs::read_to_string(project(&format!("manifests/chart/files/{file}"))).unwrap());
    let panels = serde_json::from_str::<Value>(&dashboard).unwrap()["panels"].take();
    let queries =
        panels.as_array().unwrap().iter().flat_map(|panel| crate::support::column(&panel["targets"], "/expr"));
    let rules: Vec<_> = queries.enumerate().map(|(index, query)| serde_json::json!({"record": format!("query{index}"), "expr": query.replace("$__rate_interval", "5m")})).collect();
    folder.write("queries.yaml", serde_json::json!({"groups": [{"name": "g", "rules": rules}]}).to_string());
    cluster.tool("promtool", "check rules queries.yaml", "").ok().says("9 rules");
    for name in (alerts + &dashboard)
        .split(|c: char| !c.is_ascii_lowercase() && c != '_')
        .filter(|word| word.starts_with("taintgate_"))
    {
        assert!(
            metrics.lines().any(|line| line.split(['{', ' ']).next() == Some(name)),
            "{name} is not in:\n{metrics}"
        );
    }
}
