//! A stream of pod creations to run beside a test's steps.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use serde_json::Value;

use crate::control_plane::Cluster;
use crate::support::http::Reply;

/// Ends the load when the steps end, even by a failed assertion.
pub struct StopOnDrop<'a>(pub &'a AtomicBool);

impl Drop for StopOnDrop<'_> {
    fn drop(&mut self) {
        self.0.store(true, Ordering::Relaxed);
    }
}

/// Sends the pods in turn, each to its namespace. Every reply comes with the position of its pod.
pub fn create_pods_until(stop: &AtomicBool, cluster: &Cluster, pods: &[(&str, Value)]) -> Vec<(usize, Reply)> {
    let (mut client, mut replies) = (cluster.client().unwrap(), Vec::new());
    for (position, (namespace, pod)) in pods.iter().enumerate().cycle().take(20_000) {
        if stop.load(Ordering::Relaxed) {
            break;
        }
        std::thread::sleep(Duration::from_millis(30) / pods.len() as u32);
        let path = format!("/api/v1/namespaces/{namespace}/pods?dryRun=All");
        replies.push((position, client.request("POST", &path, &pod.to_string()).unwrap()));
    }
    replies
}
