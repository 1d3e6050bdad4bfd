//! The chart, installed by Helm, with this test standing in for the kubelet and kube-proxy.

use serde_json::{Value, json};

use crate::control_plane::Cluster;
use crate::relay::Relay;
use crate::support::objects::pod;
use crate::support::server::{Server, free_port};
use crate::support::{BINARY, Outcome, column, policy_text, project, wait_until};

pub const BLUE: &str = r#"pools: [{name: a, taints: ["color=blue:NoSchedule"], nodeSelector: {color: blue}}]"#;

pub struct Release {
    pub cluster: Cluster,
    service: Relay,
}

impl Release {
    pub fn install(cluster: Cluster, flags: &str) -> (Self, Outcome) {
        Self::install_from(&project("manifests/chart"), cluster, flags)
    }

    pub fn install_from(chart: &str, cluster: Cluster, flags: &str) -> (Self, Outcome) {
        let release = Self { cluster, service: Relay::start(&[]) };
        release.write_policy(BLUE);
        release.copy_chart(chart, "chart");
        let installed = release.helm(&format!("install taintgate chart --create-namespace {flags}")).ok();
        let token = release.cluster.kubectl("create token taintgate -n taintgate").ok().stdout;
        release.cluster.write_kubeconfig("service-account", token.trim());
        (release, installed)
    }

    /// An ordinary Service would have the API server dial a cluster address, so the copy never holds one.
    pub fn copy_chart(&self, from: &str, to: &str) {
        self.cluster.tool("cp", &format!("-r {from} {to}"), "").ok();
        let service = "apiVersion: v1\nkind: Service\nmetadata: {name: taintgate}\nspec: {type: ExternalName, externalName: localhost}\n";
        self.cluster.folder.write(&format!("{to}/templates/service.yaml"), service);
    }

    pub fn write_policy(&self, body: &str) {
        self.cluster.folder.write("policy.yaml", policy_text(body));
    }

    pub fn helm(&self, arguments: &str) -> Outcome {
        self.cluster.tool("helm", &format!("{arguments} -n taintgate"), "")
    }

    /// Delivers the ConfigMap to one replica's volume.
    pub fn sync_volume(&self, replica: &str) {
        let data = self.cluster.get("configmap taintgate -n taintgate")["data"].take();
        self.cluster
            .folder
            .mount(&format!("{replica}/policy"), &[("policy.yaml", data["policy.yaml"].as_str().unwrap())]);
    }

    /// Runs the Deployment's own arguments under its ServiceAccount, and makes it an endpoint once it is ready.
    pub fn start_replica(&self, replica: &str) -> Server {
        self.start_replica_of(BINARY, replica)
    }

    pub fn start_replica_of(&self, binary: &str, replica: &str) -> Server {
        self.sync_volume(replica);
        let mut server = self.spawn_replica(binary, replica);
        server.wait_until_ready();
        self.service.endpoints.lock().unwrap().push(server.port);
        server
    }

    /// Starts a replica with its volume as it stands, and sends it nothing.
    pub fn spawn_replica(&self, binary: &str, replica: &str) -> Server {
        let arguments = column(
            &self.cluster.get("deployment taintgate -n taintgate")["spec"]["template"]["spec"]["containers"][0]["args"],
            "",
        )
        .join(" ");
        let arguments = format!(
            "{} --kubeconfig=service-account --service-port={}",
            arguments.replace("/etc/taintgate", replica),
            self.service.port
        );
        Server::spawn(&self.cluster.folder, free_port(), self.cluster.folder.command(binary, &arguments))
    }

    /// As in a cluster, the endpoint is withdrawn a little after the signal.
    pub fn stop_replica(&self, mut server: Server) {
        server.process.signal("TERM");
        std::thread::sleep(std::time::Duration::from_secs(1));
        self.service.endpoints.lock().unwrap().retain(|port| *port != server.port);
        assert_eq!(server.process.exit_code(), Some(0));
    }

    pub fn configuration(&self, kind: &str) -> Value {
        self.cluster
            .api(
                "GET",
                &format!("/apis/admissionregistration.k8s.io/v1/{kind}webhookconfigurations/taintgate"),
                &Value::Null,
            )
            .json()
    }

    pub fn secret(&self, key: &str) -> Value {
        self.cluster.api("GET", "/api/v1/namespaces/taintgate/secrets/taintgate", &Value::Null).json()["data"][key]
            .clone()
    }

    pub fn wait_until_enforcing(&self) {
        wait_until("the webhook denies", || self.cluster.probe().body.contains("wildcard-toleration"));
        wait_until("it fails closed", || {
            self.configuration("validating")["webhooks"][0]["failurePolicy"] == json!("Fail")
        });
    }

    pub fn wait_for_guard(&self, replica: &Server, state: &str) {
        wait_until(&format!("the guard is {state}"), || {
            replica.metric(&format!("taintgate_guard{{state=\"{state}\"}}")) == 1.0
        });
    }

    /// The value of the toleration that a pod of the pool is given.
    pub fn injected_colour(&self) -> Value {
        self.cluster
            .api("POST", "/api/v1/namespaces/default/pods?dryRun=All", &pod("p", "taintgate.dev/pool: a", ""))
            .json()["spec"]["tolerations"][2]["value"]
            .clone()
    }
}
