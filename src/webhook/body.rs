//! Reading request bodies within a fixed amount of memory.

use std::time::Duration;

use axum::body::{Body, HttpBody};
use bytes::Bytes;
use http_body_util::BodyExt;
use tokio::sync::{Semaphore, SemaphorePermit};
use tokio::time::timeout;

const KIB: usize = 1 << 10;
const MIB: usize = 1 << 20;
/// Go escapes `<` into six bytes, so a stored pod of 1.5 MiB can make a review of 27 MiB.
pub(super) const MAX_BODY: usize = 32 * MIB;
/// The largest body of each class, and the memory that the class shares. Giants cannot starve ordinary reviews.
const CLASSES: [(usize, usize); 3] = [(64 * KIB, 64 * MIB), (2 * MIB, 16 * MIB), (MAX_BODY, 40 * MIB)];
const READ_TIMEOUT: Duration = Duration::from_secs(10);
const QUEUE_TIMEOUT: Duration = Duration::from_secs(1);

#[derive(Debug, thiserror::Error)]
pub(super) enum BodyError {
    #[error("the body is larger than the limit of 32 MiB")]
    TooLarge,
    #[error("the body did not arrive within 10 s")]
    TooSlow,
    #[error("too many large reviews are in progress")]
    Busy,
    #[error("the body could not be read: {0}")]
    Broken(#[from] axum::Error),
}

pub(super) struct BodyBudget([Semaphore; CLASSES.len()]);

/// A body, and the share of the budget that it holds.
pub(super) struct Admitted<'a> {
    pub bytes: Bytes,
    _share: SemaphorePermit<'a>,
}

impl Admitted<'_> {
    /// Whether deciding it could hold up other reviews.
    pub fn is_large(&self) -> bool {
        self.bytes.len() > CLASSES[0].0
    }
}

impl BodyBudget {
    pub fn new() -> Self {
        Self(CLASSES.map(|(_, shared)| Semaphore::new(shared)))
    }

    pub async fn read(&self, mut body: Body) -> Result<Admitted<'_>, BodyError> {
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

    async fn collect(&self, body: &mut Body) -> Result<Admitted<'_>, BodyError> {
        let declared = body.size_hint().exact().map(|length| usize::try_from(length).unwrap_or(usize::MAX));
        let mut share = self.reserve(declared.unwrap_or(CLASSES[0].0)).await?;
        let mut bytes = Vec::new();
        while let Some(frame) = body.frame().await {
            let Ok(chunk) = frame?.into_data() else { continue };
            let length = bytes.len() + chunk.len();
            if declared == Some(chunk.len()) {
                return Ok(Admitted { bytes: chunk, _share: share });
            }
            if length > share.num_permits() {
                // With no declared length, a body takes the whole of each class that it grows into.
                share = self.reserve(CLASSES[class_of(length)?].0).await?;
            }
            bytes.reserve_exact(share.num_permits() - bytes.len());
            bytes.extend_from_slice(&chunk);
        }
        Ok(Admitted { bytes: bytes.into(), _share: share })
    }

    async fn reserve(&self, length: usize) -> Result<SemaphorePermit<'_>, BodyError> {
        let share = self.0[class_of(length)?].acquire_many(length as u32);
        timeout(QUEUE_TIMEOUT, share).await.ok().and_then(Result::ok).ok_or(BodyError::Busy)
    }
}

fn class_of(length: usize) -> Result<usize, BodyError> {
    CLASSES.iter().position(|(largest, _)| length <= *largest).ok_or(BodyError::TooLarge)
}
