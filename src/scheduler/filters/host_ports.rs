//! The `hostPort`s of containers and sidecars. Kubernetes calls this filter NodePorts.

use std::fmt;

use compact_str::CompactString;
use serde::Deserialize;

use super::Obstacle;

const EVERY_ADDRESS: &str = "0.0.0.0";

/// An entry of a container's `ports`.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct ContainerPort {
    container_port: Option<i64>,
    host_port: Option<i64>,
    #[serde(rename = "hostIP")]
    host_ip: Option<CompactString>,
    protocol: Option<CompactString>,
}

impl ContainerPort {
    /// On the host's network, the API server makes every port a host port.
    pub fn on_host(&self, has_host_network: bool) -> Option<HostPort> {
        let number = match self.host_port {
            Some(number @ 1..) => number,
            _ if has_host_network => self.container_port?,
            _ => return None,
        };
        let or = |text: &Option<CompactString>, default| {
            text.clone().filter(|text| !text.is_empty()).unwrap_or(CompactString::const_new(default))
        };
        Some(HostPort { number, protocol: or(&self.protocol, "TCP"), address: or(&self.host_ip, EVERY_ADDRESS) })
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct HostPort {
    number: i64,
    protocol: CompactString,
    address: CompactString,
}

impl HostPort {
    fn conflicts_with(&self, other: &Self) -> bool {
        (self.number, &self.protocol) == (other.number, &other.protocol)
            && (self.address == other.address || self.address == EVERY_ADDRESS || other.address == EVERY_ADDRESS)
    }
}

impl fmt::Display for HostPort {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.number, self.protocol)
    }
}

pub(in crate::scheduler) fn obstacles<'a>(
    wanted: &'a [HostPort],
    in_use: &[&HostPort],
) -> impl Iterator<Item = Obstacle<'a>> {
    wanted.iter().filter(|port| in_use.iter().any(|used| used.conflicts_with(port))).map(Obstacle::HostPort)
}
