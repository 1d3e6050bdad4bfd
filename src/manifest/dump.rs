//! Cuts saved `kubectl get` output into its items as it is read. A large cluster's is gigabytes in one List.

use std::io::{self, BufRead, BufReader, Read};
use std::sync::Arc;

use encoding_rs_io::DecodeReaderBytesBuilder;
use memchr::memchr2;

use super::MAX_MANIFEST_MIB;
use crate::model::decode::UNREAD_LISTS;

/// One item of a List, or what is left of a document without them.
#[derive(Debug, Default)]
pub struct Chunk {
    /// An item of a YAML List keeps its dash, so it reads as a list of one.
    pub text: Vec<u8>,
    pub is_json: bool,
    /// How many lines of the file come before it.
    pub lines_before: usize,
    /// For an item, the part of its List that precedes the items, made whole.
    pub list_header: Option<Arc<[u8]>>,
}

pub struct Dump {
    input: Box<dyn BufRead + Send>,
    is_json: Option<bool>,
    lines: usize,
    /// The current document, without the items that have been cut from it.
    document: Chunk,
    /// Set while inside the document's `items`.
    list_header: Option<Arc<[u8]>>,
    depth: usize,
    /// A YAML line that ended the last chunk and belongs to the next.
    line: Vec<u8>,
}

impl Iterator for Dump {
    type Item = io::Result<Chunk>;

    fn next(&mut self) -> Option<Self::Item> {
        let mut next = || {
            if self.is_json.is_none() {
                self.is_json = Some(self.input.fill_buf()?.trim_ascii_start().starts_with(b"{"));
            }
            if self.is_json == Some(true) { self.next_json() } else { self.next_yaml() }
        };
        let next = next().transpose();
        if matches!(next, Some(Err(_))) {
            (self.input, self.document, self.depth) = (Box::new(io::empty()), Chunk::default(), 0);
        }
        next
    }
}

fn append(chunk: &mut Chunk, bytes: &[u8]) -> io::Result<()> {
    chunk.text.extend_from_slice(bytes);
    if chunk.text.len() as u64 > MAX_MANIFEST_MIB << 20 {
        return Err(io::Error::other(format!("one object is larger than the limit of {MAX_MANIFEST_MIB} MiB")));
    }
    Ok(())
}

impl Dump {
    pub fn new(input: impl Read + Send + 'static) -> Self {
        let text = DecodeReaderBytesBuilder::new().strip_bom(true).utf8_passthru(true).build(input);
        Self {
            input: Box::new(BufReader::with_capacity(256 << 10, text)),
            is_json: None,
            lines: 0,
            document: Chunk::default(),
            list_header: None,
            depth: 0,
            line: Vec::new(),
        }
    }

    fn take_document(&mut self) -> Option<Chunk> {
        let document = std::mem::replace(&mut self.document, Chunk { lines_before: self.lines, ..Chunk::default() });
        (!document.text.trim_ascii().is_empty()).then_some(Chunk { is_json: self.is_json == Some(true), ..document })
    }

    fn new_item(&self) -> Chunk {
        Chunk {
            text: Vec::with_capacity(8 << 10),
            is_json: self.is_json == Some(true),
            lines_before: self.lines,
            list_header: self.list_header.clone(),
        }
    }

    /// kubectl writes `items:` and each item's dash in the first column, and indents all else.
    fn next_yaml(&mut self) -> io::Result<Option<Chunk>> {
        let (mut item, mut unread): (Option<Chunk>, _) = (None, UnreadLists::default());
        loop {
            if self.line.is_empty()
                && (&mut self.input).take((MAX_MANIFEST_MIB << 20) + 1).read_until(b'\n', &mut self.line)? == 0
            {
                return Ok(item.or_else(|| self.take_document()));
            }
            let continues = matches!(self.line[0], b' ' | b'\t' | b'#' | b'\r' | b'\n');
            match &mut item {
                Some(item) if continues => append(item, if unread.holds(&self.line) { b"\n" } else { &self.line })?,
                Some(_) => return Ok(item),
                None if self.list_header.is_some() && self.line.starts_with(b"- ") => {
                    append(item.insert(self.new_item()), &self.line)?
                }
                None if self.line.starts_with(b"---") && !self.document.text.is_empty() => match self.take_document() {
                    Some(document) => return Ok(Some(document)),
                    None => continue,
                },
                None => {
                    append(&mut self.document, &self.line)?;
                    self.list_header =
                        (self.line.trim_ascii_end() == b"items:").then(|| self.document.text.as_slice().into());
                }
            }
            self.lines += 1;
            self.line.clear();
        }
    }

    fn next_json(&mut self) -> io::Result<Option<Chunk>> {
        let mut item: Option<Chunk> = None;
        loop {
            // Up to the next bracket, inside an item only the one that closes it.
            let mut between = Chunk::default();
            let into = match &mut item {
                Some(item) => item,
                None if self.list_header.is_some() => &mut between,
                None => &mut self.document,
            };
            let start = into.text.len();
            let is_in_item = into.list_header.is_some();
            let bracket = copy_through_bracket(&mut self.input, into, &mut self.depth, is_in_item.then_some(2))?;
            self.lines += memchr::memchr_iter(b'\n', &into.text[start..]).count();
            match (bracket, self.depth) {
                (None, 0) => return Ok(self.take_document()),
                (None, _) => {
                    return Err(io::Error::other("the JSON ends midway. Was the command that wrote it interrupted?"));
                }
                _ if is_in_item => return Ok(item),
                (Some(b'{'), 3) if self.list_header.is_some() => append(item.insert(self.new_item()), b"{")?,
                (Some(bracket), _) if self.list_header.take().is_some() => append(&mut self.document, &[bracket])?,
                (Some(b'['), 2) if ends_with_items_key(&self.document.text) => {
                    self.list_header = Some([&self.document.text[..], b"]}"].concat().into())
                }
                (_, 0) => return Ok(self.take_document()),
                _ => {}
            }
        }
    }
}

/// Spots the lines of lists that nothing reads, since parsing YAML is most of the cost of a dump.
#[derive(Default)]
struct UnreadLists {
    /// The column of the list's key, which kubectl also gives its dashes, and whether a dash has been seen.
    current: Option<(usize, bool)>,
}

impl UnreadLists {
    fn holds(&mut self, line: &[u8]) -> bool {
        let text = line.trim_ascii_start();
        let indentation = line.len() - text.len();
        if let Some((column, has_begun)) = self.current
            && ((indentation == column && text.starts_with(b"- "))
                || (has_begun && (indentation > column || text.is_empty() || text.starts_with(b"#"))))
        {
            self.current = Some((column, true));
            return true;
        }
        let key = text.strip_prefix(b"- ").unwrap_or(text);
        let is_unread = key
            .trim_ascii_end()
            .strip_suffix(b":")
            .is_some_and(|key| UNREAD_LISTS.iter().any(|name| name.as_bytes() == key));
        self.current = is_unread.then_some((line.len() - key.len(), false));
        false
    }
}

fn ends_with_items_key(text: &[u8]) -> bool {
    let before = |text: &'_ [u8], suffix: &[u8]| text.strip_suffix(suffix).map(|rest| rest.trim_ascii_end().len());
    before(text, b"[").and_then(|end| before(&text[..end], b":")).is_some_and(|end| text[..end].ends_with(b"\"items\""))
}

/// Copies through the next bracket outside a string or, given `until_depth`, the one that returns to that depth.
fn copy_through_bracket(
    input: &mut dyn BufRead,
    into: &mut Chunk,
    depth: &mut usize,
    until_depth: Option<usize>,
) -> io::Result<Option<u8>> {
    let (mut is_in_string, mut skip) = (false, 0);
    loop {
        let buffer = input.fill_buf()?;
        if buffer.is_empty() {
            return Ok(None);
        }
        let (mut at, mut bracket) = (skip, None);
        while at < buffer.len() && bracket.is_none() {
            let rest = &buffer[at..];
            let found = if is_in_string {
                memchr2(b'"', b'\\', rest)
            } else {
                rest.iter().position(|byte| matches!(byte, b'"' | b'{' | b'}' | b'[' | b']'))
            };
            let Some(offset) = found else {
                at = buffer.len();
                break;
            };
            at += offset + 1;
            match rest[offset] {
                b'\\' => at += 1,
                b'"' => is_in_string = !is_in_string,
                byte => {
                    *depth = if matches!(byte, b'{' | b'[') { *depth + 1 } else { depth.saturating_sub(1) };
                    bracket = until_depth.is_none_or(|wanted| wanted == *depth).then_some(byte);
                }
            }
        }
        // An escaped character may lie in the next buffer.
        let used = at.min(buffer.len());
        skip = at - used;
        append(into, &buffer[..used])?;
        input.consume(used);
        if bracket.is_some() {
            return Ok(bracket);
        }
    }
}
