//! Seeded pods and nodes over a small vocabulary, so that they often nearly match.

use fastrand::Rng;
use serde_json::{Value, json};

use super::objects::{node, pod};

const KEYS: [&str; 3] = ["zone", "size", "disk"];
const VALUES: [&str; 4] = ["1", "2", "3", "ssd"];
const EFFECTS: [&str; 3] = ["NoSchedule", "NoExecute", "PreferNoSchedule"];

pub struct Random(pub Rng);

impl Random {
    pub fn new(seed: u64) -> Self {
        Self(Rng::with_seed(seed))
    }

    pub fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.0.usize(..choices.len())]
    }

    pub fn several<T>(
        &mut self,
        count: std::ops::RangeInclusive<usize>,
        mut make: impl FnMut(&mut Self) -> T,
    ) -> Vec<T> {
        (0..self.0.usize(count)).map(|_| make(self)).collect()
    }

    pub fn requirement(&mut self) -> Value {
        let operator = self.pick(&["In", "In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt"]);
        let mut requirement = json!({"key": self.pick(&KEYS), "operator": operator});
        match operator {
            "In" | "NotIn" => requirement["values"] = json!(self.several(1..=2, |random| random.pick(&VALUES))),
            "Gt" | "Lt" => requirement["values"] = json!([self.pick(&VALUES[..3])]),
            _ => {}
        }
        requirement
    }

    fn term(&mut self) -> Value {
        let by_name = json!([{"key": "metadata.name", "operator": self.pick(&["In", "NotIn"]), "values": [format!("node-{}", self.0.usize(..4))]}]);
        match self.0.usize(..8) {
            0 => json!({}),
            1 => json!({"matchFields": by_name}),
            2 => json!({"matchFields": by_name, "matchExpressions": [self.requirement()]}),
            _ => json!({"matchExpressions": self.several(1..=2, Self::requirement)}),
        }
    }

    pub fn toleration(&mut self) -> Value {
        let mut toleration = match self.0.usize(..10) {
            0 => json!({"operator": "Exists"}),
            1..=4 => json!({"key": self.pick(&KEYS), "operator": "Exists"}),
            5 => json!({"key": self.pick(&KEYS)}),
            _ => json!({"key": self.pick(&KEYS), "value": self.pick(&VALUES[..2])}),
        };
        if self.0.bool() {
            toleration["effect"] = json!(self.pick(&EFFECTS));
        }
        toleration
    }

    /// A valid pod, in each of the shapes that a patch must cope with.
    pub fn pod(&mut self, name: &str) -> Value {
        let mut pod = pod(name, "", "");
        if self.0.usize(..4) > 0 {
            pod["spec"]["tolerations"] = json!(self.several(1..=3, Self::toleration));
        }
        if self.0.usize(..4) == 0 {
            pod["spec"]["nodeSelector"] = json!({self.pick(&KEYS): self.pick(&VALUES)});
        }
        let required = json!({"nodeSelectorTerms": self.several(1..=3, Self::term)});
        let preferred = json!([{"weight": 5, "preference": {"matchExpressions": [self.requirement()]}}]);
        match self.0.usize(..8) {
            0 => {}
            1 => pod["spec"]["affinity"] = json!({"podAffinity": {}}),
            2 => pod["spec"]["affinity"] = json!({"nodeAffinity": {}}),
            3 => {
                pod["spec"]["affinity"] =
                    json!({"nodeAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": preferred}})
            }
            _ => {
                pod["spec"]["affinity"] =
                    json!({"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": required}})
            }
        }
        if self.0.bool() {
            pod["metadata"]["annotations"] = json!({"note": "kept"});
        }
        pod
    }

    pub fn node(&mut self, number: usize) -> Value {
        let mut marks = Vec::new();
        for key in KEYS {
            if self.0.usize(..4) > 0 {
                marks.push(format!("{key}={}", self.pick(&VALUES)));
            }
            if self.0.usize(..5) < 2 {
                marks.push(format!("{key}={}:{}", self.pick(&["", "1", "2"]), self.pick(&EFFECTS)));
            }
        }
        node(&format!("node-{number}"), &marks.join(" "))
    }
}
