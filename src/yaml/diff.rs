//! Edits as a unified diff. They say where the text changes, so no search for differences is needed.

use super::edit::edited;
use super::{Edit, Span};

const CONTEXT_LINES: usize = 3;

/// Whole lines of the text, and what takes their place.
struct Change {
    old: Span,
    new: String,
}

/// Each hunk for these edits, which are [`in_order`](super::in_order).
pub fn hunks<'t>(text: &'t str, edits: &'t [Edit]) -> impl Iterator<Item = String> + 't {
    let mut changes = changes(text, edits).filter(|change| !change.old.is_empty() || !change.new.is_empty()).peekable();
    let (mut done, mut old_line, mut new_line) = (0, 1, 1);
    std::iter::from_fn(move || {
        let mut change = changes.next()?;
        let before = text[..change.old.start].split_inclusive('\n').rev().take(CONTEXT_LINES);
        let start = change.old.start - before.map(str::len).sum::<usize>();
        let skipped = memchr::memchr_iter(b'\n', &text.as_bytes()[done..start]).count();
        (done, old_line, new_line) = (start, old_line + skipped, new_line + skipped);
        let mut hunk = Hunk::default();
        loop {
            hunk.add(' ', &text[done..change.old.start]);
            hunk.add('-', &text[change.old.clone()]);
            hunk.add('+', &change.new);
            done = change.old.end;
            let reach = lines_after(text, done, 2 * CONTEXT_LINES);
            let Some(next) = changes.next_if(|next| next.old.start <= reach) else { break };
            change = next;
        }
        let end = lines_after(text, done, CONTEXT_LINES);
        hunk.add(' ', &text[done..end]);
        let header = format!("@@ -{} +{} @@\n", range(old_line, hunk.old_lines), range(new_line, hunk.new_lines));
        (done, old_line, new_line) = (end, old_line + hunk.old_lines, new_line + hunk.new_lines);
        Some(header + &hunk.body)
    })
}

fn range(first: usize, count: usize) -> String {
    match count {
        0 => format!("{},0", first - 1),
        1 => first.to_string(),
        _ => format!("{first},{count}"),
    }
}

fn lines_after(text: &str, offset: usize, count: usize) -> usize {
    offset + text[offset..].split_inclusive('\n').take(count).map(str::len).sum::<usize>()
}

/// Groups the edits that share a line, and leaves out the lines at either end that stay as they were.
fn changes<'t>(text: &'t str, mut edits: &'t [Edit]) -> impl Iterator<Item = Change> + 't {
    std::iter::from_fn(move || {
        let first = edits.first()?;
        let mut old = text[..first.span.start].rfind('\n').map_or(0, |at| at + 1)..lines_after(text, first.span.end, 1);
        let mut count = 1;
        while let Some(next) = edits.get(count).filter(|next| next.span.start < old.end || old.end == text.len()) {
            if next.span.end >= old.end {
                old.end = lines_after(text, next.span.end, 1);
            }
            count += 1;
        }
        let mut new: String = edited(text, old.clone(), &edits[..count]).collect();
        edits = &edits[count..];
        let same = |(old, new): (&str, &str)| (old == new).then_some(old.len());
        let head: usize = text[old.clone()].split_inclusive('\n').zip(new.split_inclusive('\n')).map_while(same).sum();
        old.start += head;
        new.drain(..head);
        let last_first = text[old.clone()].split_inclusive('\n').rev().zip(new.split_inclusive('\n').rev());
        let tail: usize = last_first.map_while(same).sum();
        new.truncate(new.len() - tail);
        Some(Change { old: old.start..old.end - tail, new })
    })
}

#[derive(Default)]
struct Hunk {
    body: String,
    old_lines: usize,
    new_lines: usize,
}

impl Hunk {
    fn add(&mut self, sign: char, lines: &str) {
        for line in lines.split_inclusive('\n') {
            self.body.push(sign);
            self.body.push_str(line);
            if !line.ends_with('\n') {
                self.body.push_str("\n\\ No newline at end of file\n");
            }
            self.old_lines += usize::from(sign != '+');
            self.new_lines += usize::from(sign != '-');
        }
    }
}
