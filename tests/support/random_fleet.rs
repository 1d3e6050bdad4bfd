//! Seeded nodes, volumes and pod specs that between them meet every filter of the scheduler.

use serde_json::{Value, json};

use super::objects::{in_namespace, node};
use super::random::Random;
use super::yaml;

pub const ZONE: &str = "topology.kubernetes.io/zone";
pub const HOST: &str = "kubernetes.io/hostname";
pub const ZONES: [&str; 3] = ["a", "b", "c"];
pub const APPS: [&str; 4] = ["web", "db", "cache", "queue"];
pub const REQUIRED: &str = "requiredDuringSchedulingIgnoredDuringExecution";

pub fn sized(mut node: Value, cpu: usize, memory_gi: usize, gpus: usize, pods: usize) -> Value {
    let room = json!({"cpu": cpu.to_string(), "memory": format!("{memory_gi}Gi"), "nvidia.com/gpu": gpus.to_string(), "pods": pods.to_string()});
    (node["status"]["capacity"], node["status"]["allocatable"]) = (room.clone(), room);
    node
}

pub fn small_node(name: &str, marks: &str, cpu: usize) -> Value {
    sized(node(name, marks), cpu, 64, 0, 110)
}

pub fn requesting(requests: &str) -> String {
    format!("containers: [{{name: app, image: app, resources: {{requests: {{{requests}}}}}}}]")
}

pub fn mounting(claim: &str) -> String {
    format!("volumes: [{{name: data, persistentVolumeClaim: {{claimName: {claim}}}}}]")
}

/// One pod with the label `app` to each value of the topology key.
pub fn apart(app: &str, key: &str) -> String {
    let term = format!("{{labelSelector: {{matchLabels: {{app: {app}}}}}, topologyKey: {key}}}");
    format!("affinity: {{podAntiAffinity: {{{REQUIRED}: [{term}]}}}}")
}

/// A volume that only nodes with this label reach, and a claim of the same name that is bound to it.
pub fn bound_volume(namespace: &str, name: &str, key: &str, value: &str) -> [Value; 2] {
    let volume = yaml(&format!(
        "{{apiVersion: v1, kind: PersistentVolume, metadata: {{name: {name}}}, spec: {{capacity: {{storage: 1Gi}}, accessModes: [ReadWriteOnce], csi: {{driver: disk.example.com, volumeHandle: {name}}}, claimRef: {{namespace: {namespace}, name: {name}}}, nodeAffinity: {{required: {{nodeSelectorTerms: [{{matchExpressions: [{{key: {key}, operator: In, values: ['{value}']}}]}}]}}}}}}}}"
    ));
    let claim = yaml(&format!(
        "{{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {{name: {name}}}, spec: {{accessModes: [ReadWriteOnce], volumeName: {name}, resources: {{requests: {{storage: 1Gi}}}}}}}}"
    ));
    [volume, in_namespace(namespace, claim)]
}

impl Random {
    /// True once in `times`.
    pub fn one_in(&mut self, times: usize) -> bool {
        self.0.usize(..times) == 0
    }

    fn container(&mut self, name: &str) -> Value {
        let mut container = json!({"name": name, "image": "app"});
        let field = self.pick(&["requests", "limits"]);
        if self.0.bool() {
            container["resources"][field]["cpu"] = json!(self.pick(&["0", "250m", "0.5", "1", "1500m", "2", "3"]));
        }
        if self.one_in(3) {
            container["resources"][field]["memory"] = json!(self.pick(&["512Mi", "1Gi", "2G", "3e9", "6Gi"]));
        }
        if self.one_in(12) {
            container["resources"]["limits"]["nvidia.com/gpu"] = json!(self.pick(&[0, 1, 2]));
        }
        container
    }

    fn pod_selector(&mut self) -> Value {
        match self.0.usize(..10) {
            0 => Value::Null,
            1 => json!({}),
            2 => {
                json!({"matchExpressions": [{"key": "app", "operator": self.pick(&["In", "NotIn"]), "values": [self.pick(&APPS), "none"]}]})
            }
            3 => json!({"matchExpressions": [{"key": "tier", "operator": self.pick(&["Exists", "DoesNotExist"])}]}),
            _ => json!({"matchLabels": {"app": self.pick(&APPS)}}),
        }
    }

    fn pod_term(&mut self, namespaces: &[&str]) -> Value {
        let mut term = json!({"labelSelector": self.pod_selector(), "topologyKey": self.pick(&[HOST, ZONE, ZONE])});
        match self.0.usize(..8) {
            0 => term["namespaces"] = json!([self.pick(namespaces)]),
            1 => term["namespaceSelector"] = json!({}),
            2 => term["namespaceSelector"] = json!({"matchLabels": {"side": "left"}}),
            3 if term["labelSelector"]["matchLabels"].is_object() => {
                term[self.pick(&["matchLabelKeys", "mismatchLabelKeys"])] = json!(["tier"]);
            }
            _ => {}
        }
        term
    }

    fn spread(&mut self, key: &str, own_app: &Value) -> Value {
        let selector = if self.one_in(4) { self.pod_selector() } else { json!({"matchLabels": {"app": own_app}}) };
        let mut spread = json!({"maxSkew": self.pick(&[1, 1, 1, 2]), "topologyKey": key, "whenUnsatisfiable": "DoNotSchedule", "labelSelector": selector});
        match self.0.usize(..8) {
            0 => spread["whenUnsatisfiable"] = json!("ScheduleAnyway"),
            1 => spread["minDomains"] = json!(self.pick(&[2, 4])),
            2 => spread["nodeAffinityPolicy"] = json!("Ignore"),
            3 | 4 => spread["nodeTaintsPolicy"] = json!("Honor"),
            5 if selector["matchLabels"].is_object() => spread["matchLabelKeys"] = json!(["tier"]),
            _ => {}
        }
        spread
    }

    /// A pod in one of the namespaces that may mount the claims `NAMESPACE-0` to `NAMESPACE-3`, or name the class `boxed`.
    pub fn whole_pod(&mut self, name: &str, namespaces: &[&str]) -> Value {
        let namespace = self.pick(namespaces);
        let mut pod = in_namespace(namespace, self.pod(name));
        pod["metadata"]["labels"] = json!({"app": self.pick(&APPS)});
        if self.0.bool() {
            pod["metadata"]["labels"]["tier"] = json!(self.pick(&["front", "back"]));
        }
        let app = pod["metadata"]["labels"]["app"].clone();
        let spec = &mut pod["spec"];
        if !self.one_in(3) {
            (spec["affinity"], spec["nodeSelector"]) = (json!({}), json!({}));
        }
        spec["containers"] = (0..self.0.usize(1..=2)).map(|number| self.container(&format!("c{number}"))).collect();
        if self.one_in(4) {
            spec["initContainers"] = json!([self.container("i0"), self.container("i1")]);
            if self.0.bool() {
                spec["initContainers"][self.0.usize(..2)]["restartPolicy"] = json!("Always");
            }
        }
        if self.one_in(3) {
            let mut port = json!({"containerPort": 80, "protocol": self.pick(&["TCP", "TCP", "TCP", "UDP"])});
            match self.0.usize(..5) {
                0 => spec["hostNetwork"] = json!(true),
                1 => (port["hostPort"], port["hostIP"]) = (json!(80), json!(self.pick(&["127.0.0.1", "127.0.0.2"]))),
                _ => port["hostPort"] = json!(80),
            }
            spec["containers"][0]["ports"] = json!([port]);
        }
        for (kind, rarity) in [("podAffinity", 5), ("podAntiAffinity", 5)] {
            if self.one_in(rarity) {
                spec["affinity"][kind] = json!({REQUIRED: self.several(1..=2, |random| random.pod_term(namespaces))});
            }
        }
        if self.one_in(3) {
            let keys = self.pick(&[&[ZONE][..], &[HOST], &[ZONE, HOST]]);
            spec["topologySpreadConstraints"] = keys.iter().map(|key| self.spread(key, &app)).collect();
        }
        if self.one_in(5) {
            let claim = format!("{namespace}-{}", self.pick(&["0", "1", "2", "3", "0", "1", "2", "3", "missing"]));
            spec["volumes"] = json!([{"name": "data", "persistentVolumeClaim": {"claimName": claim}}]);
        }
        if self.one_in(10) {
            (spec["runtimeClassName"], spec["nodeSelector"]) = (json!("boxed"), json!({}));
        }
        pod
    }
}
