//! AdmissionReviews on the wire.

use compact_str::CompactString;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde::{Deserialize, Serialize};

use super::trim::without_unread_lists;
use crate::model::{Claim, ClaimName, Node, Pod, Workload, WorkloadKind, decode};
use crate::policy::User;
use crate::scheduler::karpenter::NodePool;
use crate::text::shortened;

const API_VERSION: &str = "admission.k8s.io/v1";
const KIND: &str = "AdmissionReview";

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Review<O> {
    api_version: CompactString,
    kind: CompactString,
    request: Request<O>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Request<O = IgnoredAny> {
    pub uid: String,
    #[serde(default, deserialize_with = "decode::nullable")]
    pub kind: GroupKind,
    #[serde(default, deserialize_with = "decode::nullable")]
    pub sub_resource: CompactString,
    #[serde(default, deserialize_with = "decode::nullable")]
    pub name: String,
    #[serde(default, deserialize_with = "decode::nullable")]
    pub namespace: CompactString,
    #[serde(default, deserialize_with = "decode::nullable")]
    pub operation: CompactString,
    #[serde(default, deserialize_with = "decode::nullable")]
    pub user_info: User,
    #[serde(default, deserialize_with = "decode::nullable")]
    pub dry_run: bool,
    #[serde(default, deserialize_with = "decode::nullable")]
    pub options: Options,
    object: Option<Box<O>>,
    old_object: Option<Box<O>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct GroupKind {
    pub group: CompactString,
    pub kind: CompactString,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Options {
    pub field_manager: CompactString,
}

/// An object, and what it replaces if this is an update.
pub(super) struct Change<O> {
    pub new: Box<O>,
    pub old: Option<Box<O>>,
}

/// What a review is about.
pub(super) enum Reviewed {
    Pod(Change<Pod>),
    Workload(WorkloadKind, Change<Workload>),
    Node(Change<Node>),
    NodePool(Change<NodePool>),
    Claim(Change<Claim>),
    /// It is of one of those kinds, and this is why it cannot be read.
    Unreadable(String),
    /// Another kind, a subresource or a deletion.
    NotOurs,
}

impl Request {
    /// Fails only if the body is no review at all.
    pub fn decode(body: &[u8]) -> Result<(Self, Reviewed), String> {
        let body = without_unread_lists(body);
        // Nearly every review is of a pod, and that is read in one pass. Any other is read again, once its kind is known.
        let (mut request, as_pod) = match decode_review::<Pod>(&body) {
            Ok(request) => request.take_change(),
            Err(why) => (decode_review::<IgnoredAny>(&body)?, Err(why)),
        };
        let GroupKind { group, kind } = &request.kind;
        let reviewed = match (group.as_str(), kind.as_str(), WorkloadKind::find(group, kind)) {
            _ if !request.is_write() => Ok(Reviewed::NotOurs),
            (.., Some(WorkloadKind::Pod)) => as_pod.map(Reviewed::Pod),
            (.., Some(kind)) => decode_change(&body).map(|change| Reviewed::Workload(kind, change)),
            ("", "Node", _) => decode_change(&body).map(Reviewed::Node),
            ("karpenter.sh", "NodePool", _) => decode_change(&body).map(Reviewed::NodePool),
            _ if ClaimName::of(group, kind, "").is_some() => decode_change(&body).map(Reviewed::Claim),
            _ => Ok(Reviewed::NotOurs),
        };
        if let (Ok(Reviewed::Pod(pod)), true) = (&reviewed, request.name.is_empty()) {
            request.name = pod.new.metadata.display_name().to_owned();
        }
        Ok((request, reviewed.unwrap_or_else(Reviewed::Unreadable)))
    }
}

impl<O> Request<O> {
    fn take_change(self) -> (Request, Result<Change<O>, String>) {
        let is_update = self.is_update();
        let Self {
            uid,
            kind,
            sub_resource,
            name,
            namespace,
            operation,
            user_info,
            dry_run,
            options,
            object,
            old_object,
        } = self;
        let rest = Request {
            uid,
            kind,
            sub_resource,
            name,
            namespace,
            operation,
            user_info,
            dry_run,
            options,
            object: None,
            old_object: None,
        };
        let old = if is_update { old_object } else { None };
        (rest, object.map(|new| Change { new, old }).ok_or_else(|| "the review has no object".to_owned()))
    }

    pub fn is_update(&self) -> bool {
        self.operation == "UPDATE"
    }

    /// Whether this creates or updates an object itself.
    fn is_write(&self) -> bool {
        (self.operation == "CREATE" || self.is_update()) && self.sub_resource.is_empty()
    }
}

fn decode_change<O: DeserializeOwned>(body: &[u8]) -> Result<Change<O>, String> {
    decode_review(body)?.take_change().1
}

fn decode_review<O: DeserializeOwned>(body: &[u8]) -> Result<Request<O>, String> {
    // Checking the encoding once spares the parser doing it for each string.
    let text = str::from_utf8(body).map_err(|error| error.to_string())?;
    // The error can quote a value of any length.
    let review: Review<O> = decode::bounded(|| serde_json::from_str(text))
        .map_err(|error| shortened(&error.to_string(), 300).into_owned())?;
    if review.api_version != API_VERSION || review.kind != KIND {
        return Err(format!("its apiVersion must be {API_VERSION} and its kind {KIND}"));
    }
    if !(1..=128).contains(&review.request.uid.len()) {
        return Err("request.uid must have 1 to 128 characters".to_owned());
    }
    Ok(review.request)
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Response<'a> {
    pub uid: &'a str,
    pub allowed: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub status: Option<Status>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub patch_type: Option<&'static str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub patch: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
    #[serde(skip_serializing_if = "std::collections::BTreeMap::is_empty")]
    pub audit_annotations: std::collections::BTreeMap<&'static str, String>,
}

#[derive(Serialize)]
pub(super) struct Status {
    code: u16,
    reason: &'static str,
    message: String,
}

impl Status {
    /// kubectl prints a 403 whole. It hides the message of a 422.
    pub fn forbidden(message: String) -> Self {
        Self { code: 403, reason: "Forbidden", message }
    }
}

impl<'a> Response<'a> {
    pub fn allowing(uid: &'a str) -> Self {
        Self { uid, allowed: true, ..Self::default() }
    }

    pub fn encode(&self) -> Vec<u8> {
        #[derive(Serialize)]
        #[serde(rename_all = "camelCase")]
        struct Envelope<'a> {
            api_version: &'a str,
            kind: &'a str,
            response: &'a Response<'a>,
        }
        let mut json = Vec::with_capacity(1024);
        // Serialising fails only for maps with non-string keys, and these types have none.
        let _ = serde_json::to_writer(&mut json, &Envelope { api_version: API_VERSION, kind: KIND, response: self });
        json
    }
}
