//! A control plane on loopback. There is no kubelet, so pods are scheduled and never started.

use std::collections::BTreeMap;

use serde_json::{Value, json};
use taintgate::tls::DevelopmentPair;

use crate::support::http::{Client, Reply, tls_config};
use crate::support::objects::{WILDCARD, namespace, node, pod};
use crate::support::server::{Process, Server, free_port};
use crate::support::{BINARY, Folder, Outcome, eventually, policy_text, wait_until};

pub struct Cluster {
    // Processes stand before the folder, so that they end before it is removed.
    controllers: Vec<Process>,
    api_server: Option<Process>,
    _etcd: Process,
    pub folder: Folder,
    api_flags: String,
    pub port: u16,
    token: String,
}

impl Cluster {
    pub fn start() -> Self {
        Self::start_with("")
    }

    pub fn start_with(api_flags: &str) -> Self {
        let mut cluster = Self::api_only(api_flags);
        // No kubelet renews the nodes' leases, so without a long grace period they would all be tainted.
        let manager = "--use-service-account-credentials --node-monitor-grace-period 24h --node-startup-grace-period 24h --service-account-private-key-file pki/dev.key --root-ca-file pki/dev-ca.crt";
        for (program, flags) in [("kube-controller-manager", manager), ("kube-scheduler", "-v 2")] {
            let flags = format!(
                "--kubeconfig kubeconfig --secure-port 0 --leader-elect=false --kube-api-qps 500 --kube-api-burst 500 {flags}"
            );
            cluster.controllers.push(spawn(&cluster.folder, program, &flags));
        }
        wait_until("the controllers run", || {
            cluster.api("GET", "/api/v1/namespaces/kube-system/serviceaccounts/default", &Value::Null).status == 200
        });
        cluster
    }

    pub fn api_only(extra_flags: &str) -> Self {
        let folder = Folder::new();
        let ([port, etcd_port, peer_port], token) =
            ([(); 3].map(|()| free_port()), format!("{:x}", fastrand::u128(..)));
        DevelopmentPair::ensure(&folder.path("pki")).unwrap();
        folder.write("tokens.csv", format!("{token},admin,admin,system:masters\n"));
        let [etcd, peer] = [etcd_port, peer_port].map(|port| format!("http://127.0.0.1:{port}"));
        let etcd_flags = format!(
            "--data-dir etcd --unsafe-no-fsync --listen-client-urls {etcd} --advertise-client-urls {etcd} --listen-peer-urls {peer} --initial-advertise-peer-urls {peer} --initial-cluster default={peer}"
        );
        let api_flags = format!(
            "--etcd-servers {etcd} --bind-address 127.0.0.1 --advertise-address 127.0.0.1 --endpoint-reconciler-type none --secure-port {port} \
             --tls-cert-file pki/dev.crt --tls-private-key-file pki/dev.key --token-auth-file tokens.csv --authorization-mode Node,RBAC \
             --service-cluster-ip-range 10.96.0.0/16 --service-account-issuer https://kubernetes.default.svc --allow-privileged \
             --service-account-key-file pki/dev.crt --service-account-signing-key-file pki/dev.key \
             --disable-admission-plugins ServiceAccount,TaintNodesByCondition {extra_flags}"
        );
        let mut cluster = Self {
            controllers: Vec::new(),
            api_server: None,
            _etcd: spawn(&folder, "etcd", &etcd_flags),
            folder,
            api_flags,
            port,
            token,
        };
        cluster.write_kubeconfig("kubeconfig", &cluster.token);
        cluster.start_api_server();
        cluster
    }

    /// Starts a cluster that has MutatingAdmissionPolicy if its version can, and gives that minor version.
    pub fn with_mutating_policies(start: fn(&str) -> Self) -> (Self, u32) {
        let version = Outcome::of(std::process::Command::new("kube-apiserver").arg("--version"), "").ok().stdout;
        let minor = version.split('.').nth(1).unwrap().parse().unwrap();
        let gate =
            "--feature-gates MutatingAdmissionPolicy=true --runtime-config admissionregistration.k8s.io/v1beta1=true";
        (start(if matches!(minor, 34 | 35) { gate } else { "" }), minor)
    }

    pub fn start_api_server(&mut self) {
        let mut process = spawn(&self.folder, "kube-apiserver", &self.api_flags);
        for path in ["/readyz", "/api/v1/namespaces/default"] {
            wait_until("the API server is ready", || {
                assert!(process.0.try_wait().unwrap().is_none(), "{}", self.folder.read("kube-apiserver.log"));
                self.client()
                    .and_then(|mut client| client.request("GET", path, ""))
                    .is_ok_and(|reply| reply.status == 200)
            });
        }
        self.api_server = Some(process);
    }

    pub fn kill_api_server(&mut self) {
        self.api_server = None;
    }

    pub fn write_kubeconfig(&self, file: &str, token: &str) {
        let cluster = json!({"server": format!("https://127.0.0.1:{}", self.port), "certificate-authority": self.folder.path("pki/dev-ca.crt")});
        let context = json!({"name": "lab", "context": {"cluster": "lab", "user": "user"}});
        let config = json!({"apiVersion": "v1", "kind": "Config", "clusters": [{"name": "lab", "cluster": cluster}], "users": [{"name": "user", "user": {"token": token}}], "contexts": [context], "current-context": "lab"});
        self.folder.write(file, config.to_string());
    }

    pub fn client(&self) -> std::io::Result<Client> {
        Ok(Client {
            token: Some(self.token.clone()),
            ..Client::tls(self.port, tls_config(&self.folder.read("pki/dev-ca.crt"), None))?
        })
    }

    pub fn api(&self, method: &str, path: &str, body: &Value) -> Reply {
        self.client()
            .unwrap()
            .request(method, path, &if body.is_null() { String::new() } else { body.to_string() })
            .unwrap()
    }

    pub fn tool(&self, program: &str, arguments: &str, input: &str) -> Outcome {
        Outcome::of(&mut self.folder.command(program, arguments), input)
    }

    pub fn kubectl(&self, arguments: &str) -> Outcome {
        self.tool("kubectl", arguments, "")
    }

    pub fn apply_with(&self, flags: &str, object: &Value) -> Outcome {
        self.tool("kubectl", &format!("apply -f - {flags}"), &object.to_string())
    }

    pub fn apply(&self, object: &Value) -> Outcome {
        self.apply_with("", object)
    }

    #[track_caller]
    pub fn get(&self, what: &str) -> Value {
        self.kubectl(&format!("get {what} -o json")).ok().json()
    }

    /// Faster than kubectl, for what a test only sets up.
    #[track_caller]
    pub fn create(&self, object: &Value) -> Value {
        let (version, kind) = (object["apiVersion"].as_str().unwrap(), object["kind"].as_str().unwrap());
        let scope = if ["Node", "Namespace", "PersistentVolume"].contains(&kind) {
            String::new()
        } else {
            format!("namespaces/{}/", object["metadata"]["namespace"].as_str().unwrap_or("default"))
        };
        let reply = self.api(
            "POST",
            &format!("/{}/{version}/{scope}{}s", if version == "v1" { "api" } else { "apis" }, kind.to_lowercase()),
            object,
        );
        assert_eq!(reply.status, 201, "{}", reply.body);
        reply.json()
    }

    pub fn add_nodes(&self, nodes: &[(&str, &str)]) {
        nodes.iter().for_each(|(name, marks)| _ = self.create(&node(name, marks)));
    }

    pub fn add_namespace(&self, name: &str) {
        self.create(&namespace(name, ""));
    }

    pub fn pods(&self) -> Vec<Value> {
        serde_json::from_value(self.api("GET", "/api/v1/pods", &Value::Null).json()["items"].take()).unwrap()
    }

    /// Waits for the scheduler's answer on `count` pods whose names start with `prefix`. A refused one has no node.
    pub fn placements(&self, prefix: &str, count: usize) -> BTreeMap<String, String> {
        eventually(&format!("the scheduler has seen {count} pods named {prefix}..."), || {
            let is_decided = |pod: &Value| {
                pod["spec"]["nodeName"].is_string() || pod["status"]["conditions"][0]["reason"] == "Unschedulable"
            };
            let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
            let decided = self
                .pods()
                .into_iter()
                .filter(is_decided)
                .map(|pod| (text(&pod["metadata"]["name"]), text(&pod["spec"]["nodeName"])));
            Some(decided.filter(|(name, _)| name.starts_with(prefix)).collect::<BTreeMap<_, _>>())
                .filter(|placed| placed.len() == count)
        })
    }

    /// The nodes of those pods, sorted.
    pub fn nodes_of(&self, prefix: &str, count: usize) -> Vec<String> {
        let mut nodes: Vec<_> = self.placements(prefix, count).into_values().collect();
        nodes.sort();
        nodes
    }

    /// Whether a new pod with a wildcard is refused, warned of, or passes unseen.
    pub fn probe(&self) -> Reply {
        self.api("POST", "/api/v1/namespaces/default/pods?dryRun=All", &pod("probe", "", WILDCARD))
    }

    /// Runs the webhook at a loopback URL, registered as `policy registration` prints it. With no guard, which
    /// takes a second to load, the engine answers for every pod from the start.
    pub fn serve(&self, policy_body: &str) -> Server {
        self.folder.write(
            "policy.yaml",
            if policy_body.contains("kind: Policy") { policy_body.to_owned() } else { policy_text(policy_body) },
        );
        self.serve_from("policy.yaml")
    }

    /// The same for a policy that is already in a file or a folder.
    pub fn serve_from(&self, policy: &str) -> Server {
        let server = Server::start(&self.folder, &format!("--policy {policy} --kubeconfig kubeconfig"));
        let registration = self
            .tool(
                BINARY,
                &format!(
                    "policy registration --guard off --policy {policy} --tls-ca certs/dev-ca.crt --url https://127.0.0.1:{}",
                    server.port
                ),
                "",
            )
            .ok();
        self.tool("kubectl", "apply -f -", &registration.stdout).ok();
        wait_until("both webhooks are called", || {
            self.probe();
            ["mutate", "validate"]
                .iter()
                .all(|phase| server.metric(&format!("taintgate_reviews_total{{phase=\"{phase}\"")) > 0.0)
        });
        server
    }

    pub fn wait_for_event(&self, text: &str) {
        wait_until(&format!("an event says {text:?}"), || {
            self.api("GET", "/api/v1/events", &Value::Null).body.contains(text)
        });
    }
}

fn spawn(folder: &Folder, program: &str, flags: &str) -> Process {
    Process::start(folder.command(program, flags), &folder.path(&format!("{program}.log")))
}
