//! The curl line that a development server prints.

use std::io::{self, Write};
use std::net::SocketAddr;
use std::path::Path;

use serde_json::{Value, json};

use crate::engine::{KnownObjects, Missing, Origin, Question, Request, Subject, evaluate};
use crate::model::Pod;
use crate::policy::{Mode, Namespace, POOL_LABEL, Policy, Pool};

pub(super) struct Demonstration {
    caption: String,
    path: &'static str,
    namespace: String,
    pod: Value,
}

impl Demonstration {
    /// An injection if the policy has a pool to show, and otherwise a denial.
    pub fn of(policy: &Policy) -> Self {
        let why_not = if policy.pools.is_empty() && policy.families.is_empty() {
            "There is no pool to inject; give --policy FILE for that"
        } else {
            "What this policy injects depends on who asks"
        };
        policy.pools.iter().find_map(|pool| Self::injection(policy, pool)).unwrap_or_else(|| Self {
            caption: format!("{why_not}. This shows what a wildcard toleration gets"),
            path: "validate",
            namespace: "default".to_owned(),
            pod: json!({"spec": {"tolerations": [{"operator": "Exists"}]}}),
        })
    }

    fn injection(policy: &Policy, pool: &Pool) -> Option<Self> {
        let allowed =
            pool.allow.iter().flatten().flat_map(|matcher| &matcher.namespaces).flat_map(|globs| globs.patterns());
        let mut namespaces =
            ["default"].into_iter().chain(allowed).map(|pattern| pattern.replace('*', "demo").replace('?', "x"));
        let namespace = namespaces.find(|namespace| {
            let mut pod = Pod::default();
            pod.metadata.labels.insert(POOL_LABEL.to_owned(), pool.name.clone());
            let request =
                Request::new(Question::Mutate, Subject::Pod(&pod), Namespace::Named(namespace), Origin::Stated);
            let outcome = evaluate(policy, &request, &KnownObjects::default());
            outcome.missing.iter().all(|missing| !matches!(missing, Missing::NamespaceLabels(_)))
                && outcome.pools.iter().any(|own| own.pool.id == pool.id && own.added.is_some())
        })?;
        Some(Self {
            caption: format!("This shows what a pod that asks for the pool \"{}\" is given", pool.name),
            path: if policy.mode_of(pool, policy.mode) == Mode::Audit { "validate" } else { "mutate" },
            namespace,
            pod: json!({"metadata": {"labels": {POOL_LABEL: pool.name}}}),
        })
    }

    pub fn write(&self, out: &mut dyn Write, address: SocketAddr, ca: &Path) -> io::Result<()> {
        let request = json!({"uid": "demo", "operation": "CREATE", "kind": {"kind": "Pod"}, "namespace": self.namespace, "object": self.pod});
        let review = json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": request});
        let host =
            if address.ip().is_unspecified() { format!("localhost:{}", address.port()) } else { address.to_string() };
        let decode = if self.path == "mutate" { r#" | sed 's/.*"patch":"\([^"]*\)".*/\1/' | base64 -d"# } else { "" };
        writeln!(out, "Serving with a development certificate. {}:\n", self.caption)?;
        // Pool names and namespaces hold no quote, so single quotes are enough.
        writeln!(
            out,
            "curl -sS --cacert {} https://{host}/{} -H 'Content-Type: application/json' -d '{review}'{decode}\n",
            ca.display(),
            self.path
        )
    }
}
