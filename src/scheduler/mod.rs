//! What Kubernetes itself does with a pod: what admission adds to it, where it can be scheduled, and when it is evicted.
//!
//! Nothing here knows the policy. [`filters`] has the scheduler's checks, which a [`Scheduler`] runs over an index of the
//! [`nodes`]. [`packing`] uses it to place many pods at once, and [`karpenter`] stands for the nodes yet to be made.

pub mod admission;
pub(crate) mod budgets;
pub mod built_in;
pub(crate) mod demands;
pub(crate) mod devices;
pub mod eviction;
pub(crate) mod filters;
mod fitting;
pub mod karpenter;
mod node_sets;
pub mod nodes;
pub(crate) mod packing;
pub mod quantity;
pub(crate) mod selector;
mod topology;

pub(crate) use fitting::{Occupancy, PodId, Scheduler, WholePod};
pub(crate) use node_sets::NodeSet;
