//! The one reader behind every command: from the bytes of a file, a stream or a List to results in their order.
//!
//! `cut` makes [`Piece`]s, a wave of them is visited on all cores, and meanwhile the next wave is cut and the last one's
//! results are handed over. So memory does not follow the size of the input.

use std::collections::VecDeque;
use std::io::Read;
use std::ops::ControlFlow;
use std::sync::Arc;

use rayon::prelude::*;

use super::MAX_MANIFEST_MIB;
use super::cut::Cutter;
use super::piece::{Holds, NeedsRestOfList, Piece};
use crate::yaml::{self, SourceError};

const PIECES_PER_CORE: usize = 16;

/// Calls `visit` on each piece of UTF-8 `input`, and `take` on the results in order, until it says to stop.
/// `visit` must have no other effect: its result is dropped if the piece has to be read again with its neighbours.
pub fn read<T: Send>(
    name: &str,
    input: impl Read + Send,
    visit: impl Fn(&Piece) -> Result<T, NeedsRestOfList> + Sync,
    mut take: impl FnMut(T) -> ControlFlow<()> + Send,
) -> Result<(), SourceError> {
    let mut queue = Queue { cutter: Cutter::new(name, input), pieces: VecDeque::new(), failure: None };
    let mut results = Vec::new();
    queue.fill(2);
    while !queue.pieces.is_empty() {
        let wave = Vec::from(std::mem::take(&mut queue.pieces));
        let mut hand_over = || results.drain(..).try_for_each(&mut take);
        let (flow, visited) = match &wave[..] {
            // Starting the threads costs more than a small file does.
            [only] if !matches!(only.holds, Holds::Items(..)) => (hand_over(), vec![visit(only)]),
            _ => rayon::join(
                || {
                    queue.fill(PIECES_PER_CORE * rayon::current_num_threads());
                    hand_over()
                },
                || wave.par_iter().with_max_len(1).map(&visit).collect(),
            ),
        };
        if flow.is_break() {
            return Ok(());
        }
        let mut pieces = wave.into_iter();
        for result in visited {
            match result {
                Ok(result) => results.push(result),
                Err(reason) => {
                    pieces.rev().for_each(|piece| queue.pieces.push_front(piece));
                    queue.complete_list(reason);
                    break;
                }
            }
            pieces.next();
        }
        queue.fill(1);
    }
    match (results.into_iter().try_for_each(take), queue.failure) {
        (ControlFlow::Continue(()), Some(failure)) => Err(failure),
        _ => Ok(()),
    }
}

/// The pieces that have been cut and not visited.
struct Queue<'a> {
    cutter: Cutter<'a>,
    pieces: VecDeque<Piece>,
    /// Why nothing more can be cut.
    failure: Option<SourceError>,
}

impl Queue<'_> {
    fn fill(&mut self, count: usize) {
        while self.pieces.len() < count && self.failure.is_none() {
            match self.cutter.next() {
                Ok(Some(piece)) => self.pieces.push_back(piece),
                Ok(None) => break,
                Err(error) => self.failure = Some(error),
            }
        }
    }

    /// Reads on to the end of the first piece's List, and gives that piece what it lacked.
    fn complete_list(&mut self, reason: NeedsRestOfList) {
        let Some(last) = self.fill_to_end_of_list(reason) else { return self.pieces.clear() };
        let end = &self.pieces[last];
        let head = end.list().filter(|head| !head.is_known());
        let root = yaml::documents(&end.source.text).next().and_then(Result::ok);
        let whole = head.zip(root).map(|(head, root)| head.overridden_by(&root)).filter(|list| list.is_known());
        if let Some(whole) = whole.map(Arc::new) {
            // The List's type may be all that was missing.
            for piece in self.pieces.range_mut(..=last) {
                if let Holds::Items(list, _) | Holds::EndOfList(list, _) = &mut piece.holds {
                    *list = whole.clone();
                }
            }
            return;
        }
        let joined = self.pieces.drain(..=last).reduce(|mut joined, next| {
            joined.append(next);
            joined
        });
        joined.into_iter().for_each(|piece| self.pieces.push_front(piece));
    }

    /// Returns the index of the List's last piece.
    fn fill_to_end_of_list(&mut self, reason: NeedsRestOfList) -> Option<usize> {
        let (mut index, mut bytes) = (0, 0);
        while bytes <= MAX_MANIFEST_MIB << 20 {
            self.fill(index + 1);
            let piece = self.pieces.get(index)?;
            if matches!(piece.holds, Holds::EndOfList(..)) {
                return Some(index);
            }
            (index, bytes) = (index + 1, bytes + piece.source.text.len() as u64);
        }
        let too_large = format!(
            "the items from here on share anchors or leave their kind to the end of the List, and are larger than the limit of {MAX_MANIFEST_MIB} MiB for that"
        );
        let error = reason.error.unwrap_or_else(|| yaml::Error::at(&(0..0), too_large));
        self.failure = Some(self.pieces[0].source.locate(error));
        None
    }
}
