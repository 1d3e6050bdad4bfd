//! Finding the ConfigMap of the taintgate that is installed in a cluster.
//!
//! Any tenant can make a ConfigMap with our name and labels, and only an administrator a webhook configuration. So the
//! configuration says where to look, and labels are never searched.

use k8s_openapi::api::core::v1::ConfigMap;
use serde_json::Value;

use super::{Collection, Error, Reader};

const WEBHOOK_SUFFIX: &str = ".taintgate.dev";
/// The namespace and the name of a default install.
const DEFAULT_NAME: &str = "taintgate";

pub enum Installed {
    /// With why pods do not meet that policy just now, if they do not.
    Found(Box<ConfigMap>, Option<&'static str>),
    /// No webhook is registered, and the default place is empty.
    Absent,
    /// Why it is not known.
    Unreadable(String),
}

impl Reader {
    pub async fn installed_policy(&self) -> Result<Installed, Error> {
        let (mut configurations, mut obstacle) = (Vec::new(), None);
        let api_version = "admissionregistration.k8s.io/v1".to_owned();
        let all = Collection { api_version, resource: "validatingwebhookconfigurations", namespace: None };
        let listed = self.list(&all, |page| {
            configurations.extend(page.iter().filter_map(|raw| serde_json::from_str(raw.get()).ok()).filter(is_ours));
            Ok::<_, Error>(())
        });
        match listed.await {
            Err(Error::Forbidden { action, .. }) => obstacle = Some(format!("you may not {action}")),
            other => other?,
        }
        let is_switched_off = obstacle.is_none() && configurations.iter().flat_map(webhooks).next().is_none();
        let places = match configurations.as_slice() {
            [] => vec![(DEFAULT_NAME, DEFAULT_NAME)],
            [only] => {
                obstacle = Some("its webhook is registered, but has no ConfigMap".to_owned());
                places_of(only)
            }
            _ => return Ok(Installed::Unreadable("taintgate is installed more than once".to_owned())),
        };
        for (namespace, name) in places {
            let maps = Collection { api_version: "v1".to_owned(), resource: "configmaps", namespace: Some(namespace) };
            match self.get(&maps, name).await {
                Ok(Some(text)) => {
                    let trouble = if is_switched_off {
                        Some("its webhooks are not registered")
                    } else {
                        self.has_no_replica(namespace, name).await.then_some("none of its replicas is available")
                    };
                    let found = serde_json::from_str(&text).map(|config_map| Installed::Found(config_map, trouble));
                    return Ok(found.unwrap_or_else(|error| Installed::Unreadable(error.to_string())));
                }
                Ok(None) => {}
                Err(Error::Forbidden { .. }) => {
                    obstacle = Some(format!("you may not get the ConfigMap {namespace}/{name}"))
                }
                Err(error) => return Err(error),
            }
        }
        Ok(obstacle.map_or(Installed::Absent, Installed::Unreadable))
    }

    /// False too if the Deployment cannot be read, since it may run some other way.
    async fn has_no_replica(&self, namespace: &str, name: &str) -> bool {
        let all = Collection { api_version: "apps/v1".to_owned(), resource: "deployments", namespace: Some(namespace) };
        let Ok(Some(text)) = self.get(&all, name).await else { return false };
        serde_json::from_str::<Value>(&text).is_ok_and(|own| own["status"]["availableReplicas"].is_null())
    }
}

fn webhooks(configuration: &Value) -> impl Iterator<Item = &Value> {
    let all = configuration["webhooks"].as_array().into_iter().flatten();
    all.filter(|webhook| webhook["name"].as_str().is_some_and(|name| name.ends_with(WEBHOOK_SUFFIX)))
}

/// The chart's configuration has no webhooks until a replica is serving.
fn is_ours(configuration: &Value) -> bool {
    webhooks(configuration).next().is_some()
        || configuration["metadata"]["labels"]["app.kubernetes.io/name"] == DEFAULT_NAME
}

/// The namespaces and names that its ConfigMap may have, the likeliest first. The chart gives everything one name.
fn places_of(configuration: &Value) -> Vec<(&str, &str)> {
    let name = configuration["metadata"]["name"].as_str().unwrap_or(DEFAULT_NAME);
    let webhook = webhooks(configuration).next().unwrap_or(&Value::Null);
    let stated = [
        &webhook["clientConfig"]["service"]["namespace"],
        &configuration["metadata"]["annotations"]["meta.helm.sh/release-namespace"],
    ];
    if let Some(namespace) = stated.into_iter().find_map(Value::as_str) {
        return vec![(namespace, name)];
    }
    // Behind a URL, all that tells its namespace is that the webhook leaves it out.
    let ignored = webhook["namespaceSelector"]["matchExpressions"][0]["values"].as_array();
    let namespaces =
        ignored.map_or_else(|| vec![DEFAULT_NAME], |names| names.iter().filter_map(Value::as_str).collect());
    namespaces.into_iter().map(|namespace| (namespace, name)).collect()
}
