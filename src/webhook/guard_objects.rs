//! The guard's policies and bindings in the cluster: whether they are the wanted ones, and writing or removing them.

use std::time::{Duration, Instant};

use kube::api::{ApiResource, DynamicObject, GroupVersionKind};
use kube::{Api, Client, ResourceExt};
use serde_json::{Value, json};

use crate::cluster::{self, ADMISSION_GROUP, Followed, REVIEW_LABEL, REVIEW_REFUSED, Seen, Stored};
use crate::guard::{self, InjectionApi};

/// How long the API server is given to answer a watch, or to load a policy that it has stored.
const PATIENCE: Duration = Duration::from_secs(30);

pub(super) struct GuardObjects {
    /// The version of MutatingAdmissionPolicy that the API server has, if any.
    pub injection_api: Option<InjectionApi>,
    objects: Vec<Object>,
    started: Instant,
    /// Since when the objects have been the wanted ones, with the fingerprint of those.
    stored_since: Option<(String, Instant)>,
    /// Since when the API server has been seen to run them.
    loaded_since: Option<Instant>,
}

struct Object {
    kind: &'static str,
    name: String,
    followed: Followed<DynamicObject>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum GuardProgress {
    /// The watches have not answered yet.
    Unknown,
    Nothing,
    /// Something other than the wanted objects.
    Stale,
    /// The wanted objects, which may not be in force yet.
    Stored,
    /// The API server has run them for at least the settling time.
    Working,
}

#[derive(Debug, thiserror::Error)]
pub(super) enum InstallError {
    #[error(transparent)]
    Cluster(#[from] cluster::Error),
    #[error("its policies and bindings cannot be listed: see the failures of their watches")]
    Unreadable,
    #[error("the API server stores it and does not run it: is the ValidatingAdmissionPolicy plugin disabled?")]
    NotLoaded,
}

impl GuardObjects {
    pub async fn start(client: &Client, name: &str) -> Result<Self, cluster::Error> {
        let injection_api = find_injection_api(client).await?;
        let follow = |(kind, version, name): (&'static str, &str, String)| {
            let mut resource = ApiResource::from_gvk(&GroupVersionKind::gvk(ADMISSION_GROUP, version, kind));
            resource.plural = format!("{}s", kind.to_lowercase()).replace("policys", "policies");
            Object { kind, followed: Followed::start(Api::all_with(client.clone(), &resource), kind, &name), name }
        };
        let objects = guard::object_names(name, injection_api).into_iter().map(follow).collect();
        Ok(Self { injection_api, objects, started: Instant::now(), stored_since: None, loaded_since: None })
    }

    pub fn any_exists(&self) -> bool {
        self.objects.iter().any(|object| object.followed.inspect(|seen| matches!(seen, Seen::Present(_))))
    }

    /// Compares the cluster with `wanted`, and asks the API server whether it runs the guard with that fingerprint.
    pub async fn check(
        &mut self,
        wanted: &[Value],
        fingerprint: &str,
        (configuration, stored): (&Followed<DynamicObject>, &Stored),
        settling_time: Duration,
    ) -> Result<GuardProgress, InstallError> {
        if self.objects.iter().any(|object| object.followed.inspect(|seen| matches!(seen, Seen::NotYet))) {
            return if self.started.elapsed() < PATIENCE {
                Ok(GuardProgress::Unknown)
            } else {
                Err(InstallError::Unreadable)
            };
        }
        if !self.objects.iter().all(|object| object.is_as(wanted)) {
            (self.stored_since, self.loaded_since) = (None, None);
            return Ok(if self.any_exists() { GuardProgress::Stale } else { GuardProgress::Nothing });
        }
        let since = match &self.stored_since {
            Some((stored, since)) if stored == fingerprint => *since,
            _ => {
                self.loaded_since = None;
                self.stored_since.insert((fingerprint.to_owned(), Instant::now())).1
            }
        };
        if self.loaded_since.is_none() {
            if is_loaded(configuration, stored, fingerprint).await {
                self.loaded_since = Some(Instant::now());
            } else if since.elapsed() > PATIENCE {
                self.stored_since = None;
                return Err(InstallError::NotLoaded);
            }
        }
        // A cluster may have several API servers, and only one was asked.
        let has_settled = self.loaded_since.is_some_and(|since| since.elapsed() >= settling_time);
        Ok(if has_settled { GuardProgress::Working } else { GuardProgress::Stored })
    }

    /// Writes the wanted objects, and removes any other.
    pub async fn write(&self, wanted: &[Value]) -> Result<(), InstallError> {
        for object in self.objects.iter().filter(|object| !object.is_as(wanted)) {
            let Some(mut new) =
                object.among(wanted).and_then(|new| serde_json::from_value::<DynamicObject>(new.clone()).ok())
            else {
                object.followed.delete().await?;
                tracing::info!(kind = object.kind, name = object.name, "guard removed");
                continue;
            };
            new.metadata.resource_version = object.followed.inspect(|seen| match seen {
                Seen::Present(old) => old.resource_version(),
                _ => None,
            });
            // Unlike an apply, a replacement also drops what others have added.
            let written = match new.metadata.resource_version {
                Some(_) => object.followed.replace(&new).await,
                None => object.followed.apply(new).await,
            };
            match written {
                Ok(Some(_)) => {}
                // Another replica is at work, or the API server has yet to see the policy that this binding names.
                Ok(None) => break,
                Err(error) if error.to_string().contains("unable to get policy") => break,
                Err(error) => return Err(error.into()),
            }
            tracing::info!(kind = object.kind, name = object.name, "guard written");
        }
        Ok(())
    }
}

impl Object {
    fn among<'w>(&self, wanted: &'w [Value]) -> Option<&'w Value> {
        wanted.iter().find(|object| object["kind"] == self.kind && object["metadata"]["name"] == self.name.as_str())
    }

    fn is_as(&self, wanted: &[Value]) -> bool {
        self.followed.inspect(|seen| match (seen, self.among(wanted)) {
            (Seen::Present(stored), Some(wanted)) => {
                let (spec, wanted_spec) = (&stored.data["spec"], &wanted["spec"]);
                let is_narrowed = |field: &&str| !spec[*field].is_null() && wanted_spec[*field].is_null();
                includes(spec, wanted_spec)
                    && !["matchConditions", "matchResources"].iter().any(is_narrowed)
                    && json!(stored.metadata.owner_references) == wanted["metadata"]["ownerReferences"]
            }
            (Seen::Present(_), None) | (Seen::Absent | Seen::NotYet, Some(_)) => false,
            (Seen::Absent | Seen::NotYet, None) => true,
        })
    }
}

/// Equality, but for the defaults that the API server adds.
fn includes(stored: &Value, wanted: &Value) -> bool {
    match (stored, wanted) {
        (Value::Object(_), Value::Object(fields)) => fields.iter().all(|(key, value)| includes(&stored[key], value)),
        (Value::Array(ours), Value::Array(theirs)) => {
            ours.len() == theirs.len() && ours.iter().zip(theirs).all(|(stored, wanted)| includes(stored, wanted))
        }
        _ => stored == wanted,
    }
}

/// The guard's last policy refuses this dry run, with its fingerprint in the message. No right to create pods is needed.
async fn is_loaded(configuration: &Followed<DynamicObject>, stored: &Stored, fingerprint: &str) -> bool {
    let mut probe = stored.0.clone();
    probe.labels_mut().insert(REVIEW_LABEL.to_owned(), REVIEW_REFUSED.to_owned());
    configuration.try_replace(&probe).await.is_err_and(|error| error.to_string().contains(fingerprint))
}

async fn find_injection_api(client: &Client) -> Result<Option<InjectionApi>, cluster::Error> {
    for api in [InjectionApi::V1, InjectionApi::V1Beta1] {
        match client.list_api_group_resources(&format!("{ADMISSION_GROUP}/{}", api.version())).await {
            Ok(list) if list.resources.iter().any(|resource| resource.kind == "MutatingAdmissionPolicy") => {
                return Ok(Some(api));
            }
            Ok(_) => {}
            Err(kube::Error::Api(status)) if status.code == 404 => {}
            Err(error) => return Err(cluster::Error::during("list the kinds of admission policy", &error)),
        }
    }
    Ok(None)
}
