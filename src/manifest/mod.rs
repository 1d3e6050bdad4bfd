//! Manifests as people keep them: finding the files, the objects in them, and the pods in those.

mod cut;
mod decode;
mod flaw;
mod input;
mod kustomize;
mod lookalike;
mod objects;
mod piece;
mod read;
mod subjects;

pub use cut::MAX_MANIFEST_MIB;
pub use decode::{Undecoded, decode_objects};
pub use flaw::Flaw;
pub use input::{Input, STANDARD_INPUT, collect};
pub use kustomize::{Role, Roles, is_kustomization};
pub use lookalike::{is_commented_json, is_template};
pub use objects::{ItemType, Manifest, manifests};
pub use piece::{NeedsRestOfList, Piece};
pub use read::read;
pub use subjects::{Extent, PodSubject, Subject, subjects};
