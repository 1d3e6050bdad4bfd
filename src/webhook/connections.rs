//! The open connections, so that there is always room for one more.
//!
//! At the limit the oldest connection that has never had a good answer is closed. The API server's
//! connections have had one, so silent or dripping strangers only push each other out.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use tokio_util::sync::CancellationToken;

const MAX_CONNECTIONS: u64 = 1024;
/// Descriptors kept back for files, watches and live reads.
const SPARE_DESCRIPTORS: u64 = 48;

pub(super) struct Connections {
    limit: usize,
    next_id: AtomicU64,
    /// The unproven and the proven, each by age.
    open: Mutex<[BTreeMap<u64, CancellationToken>; 2]>,
}

impl Connections {
    pub fn new() -> Arc<Self> {
        let descriptors = rlimit::increase_nofile_limit(4 * MAX_CONNECTIONS).unwrap_or(MAX_CONNECTIONS);
        let limit = descriptors.saturating_sub(SPARE_DESCRIPTORS).clamp(8, MAX_CONNECTIONS) as usize;
        Arc::new(Self { limit, next_id: AtomicU64::new(0), open: Mutex::default() })
    }

    fn open(&self) -> MutexGuard<'_, [BTreeMap<u64, CancellationToken>; 2]> {
        self.open.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn admit(self: &Arc<Self>) -> Connection {
        if self.open().iter().map(BTreeMap::len).sum::<usize>() >= self.limit {
            self.evict();
        }
        let connection = Connection {
            table: self.clone(),
            id: self.next_id.fetch_add(1, Ordering::Relaxed),
            is_proven: AtomicBool::new(false),
            requests: AtomicU64::new(0),
            evicted: CancellationToken::new(),
        };
        self.open()[0].insert(connection.id, connection.evicted.clone());
        connection
    }

    pub fn evict(&self) {
        let [unproven, proven] = &mut *self.open();
        // Newcomers keep a quarter of the room, or among many idle connections they would push each other out.
        let crowd = if proven.is_empty() || unproven.len() > self.limit / 4 { unproven } else { proven };
        if let Some((_, evicted)) = crowd.pop_first() {
            evicted.cancel();
        }
    }
}

pub(super) struct Connection {
    table: Arc<Connections>,
    id: u64,
    is_proven: AtomicBool,
    pub requests: AtomicU64,
    pub evicted: CancellationToken,
}

impl Connection {
    pub fn is_proven(&self) -> bool {
        self.is_proven.load(Ordering::Relaxed)
    }

    pub fn prove(&self) {
        if !self.is_proven() {
            self.is_proven.store(true, Ordering::Relaxed);
            let mut open = self.table.open();
            if let Some(evicted) = open[0].remove(&self.id) {
                open[1].insert(self.id, evicted);
            }
        }
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.table.open()[usize::from(self.is_proven())].remove(&self.id);
    }
}
