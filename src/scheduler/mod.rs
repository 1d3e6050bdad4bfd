//! What Kubernetes itself does with a pod: what admission adds to it, where it can be scheduled, and when it is evicted.

pub mod admission;
pub mod built_in;
pub mod eviction;
pub mod karpenter;
pub mod quantity;
