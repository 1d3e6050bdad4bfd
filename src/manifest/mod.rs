//! Manifests as people keep them, from the paths on a command line to the pods that the engine judges.
//!
//! | step | modules | gives |
//! |---|---|---|
//! | find the files | `input` | each [`Input`] once |
//! | learn how they are used | `layout`, `kustomize`, `deployer`, `targets` | each file's [`Usage`]: namespaces, and whether it is a patch |
//! | read one | `read`, `cut`, `piece`, `objects` | [`Manifest`]s, a [`Piece`] at a time. `decode` makes typed objects of them for `--from` |
//! | search an object | `surroundings`, `search`, `patches`, `pods`, with the table in `kinds` | [`Subjects`] |
//! | check a pod's text | `flaw`, `tolerations`, `placement` | [`Flaw`]s |

mod cut;
mod decode;
mod deployer;
mod flaw;
mod input;
mod json_patch;
mod kinds;
mod kustomize;
mod layout;
mod lookalike;
mod namespace;
mod objects;
mod patches;
mod piece;
mod placement;
mod pods;
mod read;
mod search;
mod subjects;
mod surroundings;
mod targets;
mod tolerations;
mod trail;
mod written_pods;

pub(crate) use cut::MAX_MANIFEST_MIB;
pub(crate) use decode::{Undecoded, decode_objects};
pub(crate) use deployer::{Deployer, Destination};
pub(crate) use flaw::{Flaw, Topic, find_placeholder};
pub use input::yaml_files;
pub(crate) use input::{Input, STANDARD_INPUT, collect};
pub(crate) use kustomize::is_kustomization;
pub(crate) use layout::{Layout, Usage};
pub(crate) use lookalike::{is_commented_json, is_template};
pub(crate) use namespace::PodNamespace;
pub(crate) use objects::ItemType;
pub use objects::{Manifest, manifests};
pub use piece::{NeedsRestOfList, Piece};
pub use read::read;
pub(crate) use subjects::{PodForm, PodSubject, Site, Subjects, Unjudged};
pub(crate) use surroundings::Surroundings;
pub(crate) use written_pods::{WrittenPod, written_pods};
