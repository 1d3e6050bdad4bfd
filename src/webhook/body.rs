//! Reading request bodies within a fixed amount of memory.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http_body_util::BodyExt;
use hyper::body::{Body, Incoming};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::timeout;

const KIB: usize = 1 << 10;
const MIB: usize = 1 << 20;
/// Go escapes `<` into six bytes, so a stored pod of 1.5 MiB can make a review of 27 MiB.
pub(super) const MAX_BODY: usize = 32 * MIB;
/// The largest body of each class, and the memory that the class shares. Giants cannot starve ordinary reviews.
const CLASSES: [(usize, usize); 3] = [(64 * KIB, 64 * MIB), (2 * MIB, 24 * MIB), (MAX_BODY, 40 * MIB)];
const READ_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Debug, thiserror::Error)]
pub(super) enum BodyError {
    #[error("the body is larger than the limit of 32 MiB")]
    TooLarge,
    #[error("the body did not arrive within 10 s")]
    TooSlow,
    #[error("too many large reviews are in progress")]
    Busy,
    #[error("the body could not be read: {0}")]
    Broken(#[from] hyper::Error),
}

pub(super) struct BodyBudget([Arc<Semaphore>; CLASSES.len()]);

/// A body, and the share of the budget that it holds.
pub(super) struct Admitted {
    pub bytes: Bytes,
    _share: OwnedSemaphorePermit,
}

impl Admitted {
    /// Whether deciding it could hold up other reviews.
    pub fn is_large(&self) -> bool {
        self.bytes.len() > CLASSES[0].0
    }
}

impl BodyBudget {
    pub fn new() -> Self {
        Self(CLASSES.map(|(_, shared)| Arc::new(Semaphore::new(shared))))
    }

    pub async fn read(&self, mut body: Incoming) -> Result<Admitted, BodyError> {
        let read = async {
            let read = self.collect(&mut body).await;
            if matches!(read, Err(BodyError::Busy)) {
                // A client that is still sending would see a reset instead of the 429.
                while body.frame().await.transpose()?.is_some() {}
            }
            read
        };
        timeout(READ_TIMEOUT, read).await.map_err(|_| BodyError::TooSlow)?
    }

    /// Bytes are charged as they arrive, so that a client cannot hold memory by only announcing them.
    async fn collect(&self, body: &mut Incoming) -> Result<Admitted, BodyError> {
        let declared = body.size_hint().exact().map(|length| usize::try_from(length).unwrap_or(usize::MAX));
        let mut class = class_of(declared.unwrap_or(0))?;
        let (mut share, mut bytes) = (self.charge(class, 0)?, Vec::new());
        while let Some(frame) = body.frame().await {
            let Ok(chunk) = frame?.into_data() else { continue };
            let length = bytes.len() + chunk.len();
            if length > CLASSES[class].0 {
                class = class_of(length)?;
                share = self.charge(class, bytes.len())?;
            }
            share.merge(self.charge(class, chunk.len())?);
            if declared == Some(chunk.len()) {
                return Ok(Admitted { bytes: chunk, _share: share });
            }
            if length > bytes.capacity() {
                // A step for each class, since doubling would copy a giant ten times. Untouched pages cost nothing.
                bytes.reserve_exact(
                    CLASSES[class_of(length)?].0.min(declared.unwrap_or(MAX_BODY)).saturating_sub(bytes.len()),
                );
            }
            bytes.extend_from_slice(&chunk);
        }
        Ok(Admitted { bytes: bytes.into(), _share: share })
    }

    fn charge(&self, class: usize, length: usize) -> Result<OwnedSemaphorePermit, BodyError> {
        self.0[class].clone().try_acquire_many_owned(length as u32).map_err(|_| BodyError::Busy)
    }
}

fn class_of(length: usize) -> Result<usize, BodyError> {
    CLASSES.iter().position(|(largest, _)| length <= *largest).ok_or(BodyError::TooLarge)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_class_has_its_own_memory_and_gets_it_back() {
        let budget = BodyBudget::new();
        let admit = |length| budget.charge(class_of(length).ok()?, length).ok();
        let fill =
            || [32 * MIB, 2 * MIB, 64 * KIB].map(|length| std::iter::from_fn(|| admit(length)).collect::<Vec<_>>());
        for _ in 0..2 {
            assert_eq!(fill().map(|held| held.len()), [1, 12, 1024]);
        }
    }
}
