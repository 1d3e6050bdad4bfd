//! Turns a JSON Patch that only adds into edits that leave a document's comments, order and style alone.
//!
//! Where the text around an addition is ordinary, the edits are made from the few values on the patch's paths. Anywhere
//! else the edited text is read back and compared, and if it differs the whole map is written anew.

use json_patch::Patch;
use json_patch::jsonptr::Token;
use serde_json::Value as Json;

use super::edit::{edited, in_order};
use super::source::line_start;
use super::{Edit, Element, Entry, Span, Value, documents, to_block, to_flow};
use crate::field_path::{FieldPath, Step};

/// How a map's text gains its additions.
pub enum Growth {
    InPlace(Vec<Edit>),
    /// Written anew, without its comments.
    Rewritten(Edit),
}

/// Applies each patch to the value at its path under `map`. Nothing outside the map may refer into it.
/// `None` if a patch does not apply.
pub fn grow(text: &str, map: &Element<'_>, patches: &[(FieldPath, Patch)]) -> Option<Growth> {
    let whole = || {
        let current: Json = map.decode().ok()?;
        patched(&current, patches).map(|target| (current, target))
    };
    if let Some(current) = outline(map, patches) {
        let mut grower = Grower::new(text, map);
        grower.extend(map, &current, &patched(&current, patches)?);
        if grower.is_sure {
            debug_assert!(whole().is_some_and(|(_, target)| grower.has_made(map, &target)));
            return Some(Growth::InPlace(grower.edits));
        }
    }
    let (current, target) = whole()?;
    let mut grower = Grower::new(text, map);
    // New lines go right after the last content, unless the blank lines there belong to a block scalar.
    for is_past_blank_lines in [false, true] {
        grower = Grower { is_past_blank_lines, edits: Vec::new(), ..grower };
        grower.extend(map, &current, &target);
        if grower.has_made(map, &target) {
            return Some(Growth::InPlace(grower.edits));
        }
    }
    Some(Growth::Rewritten(grower.rewrite(map, &target)))
}

fn patched(current: &Json, patches: &[(FieldPath, Patch)]) -> Option<Json> {
    let mut target = current.clone();
    for (path, patch) in patches {
        let value = path.steps().iter().try_fold(&mut target, |value, step| match step {
            Step::Key(key) => value.get_mut(key.as_ref()),
            Step::Index(index) => value.get_mut(index),
        })?;
        json_patch::patch_unsafe(value, patch).ok()?;
    }
    Some(target)
}

/// The map with only the keys on the patches' paths. `None` if that is not enough to edit it by.
fn outline(map: &Element<'_>, patches: &[(FieldPath, Patch)]) -> Option<Json> {
    if map.is_shared() {
        return None;
    }
    let mut outline = Json::Null;
    for (path, patch) in patches {
        for operation in patch.iter() {
            let to_value = path.steps().iter().map(|step| match step {
                Step::Key(key) => Token::new(key.as_ref()),
                Step::Index(index) => Token::from(*index),
            });
            copy_path(map, &mut outline, &mut to_value.chain(operation.path().tokens()))?;
        }
    }
    Some(outline)
}

/// Copies the maps along `keys`, and the whole of the first value that is no map.
fn copy_path<'k>(element: &Element<'_>, copy: &mut Json, keys: &mut impl Iterator<Item = Token<'k>>) -> Option<()> {
    let Some(key) = keys.next() else {
        // The patch replaces this value, and might drop a part of it.
        if is_extensible(element) {
            return None;
        }
        *copy = element.decode().ok()?;
        return Some(());
    };
    if copy.is_null() {
        *copy = if element.is_map() { Json::Object(serde_json::Map::new()) } else { element.decode().ok()? };
    }
    let key = key.decoded();
    match element.entry(&key) {
        Some(entry) => copy_path(&entry.value, &mut copy[&*key], keys),
        None => Some(()),
    }
}

struct Grower<'a> {
    text: &'a str,
    newline: &'static str,
    is_json: bool,
    is_past_blank_lines: bool,
    /// Whether every edit so far is in text so ordinary that it need not be read back.
    is_sure: bool,
    edits: Vec<Edit>,
}

fn is_block_list(element: &Element<'_>) -> bool {
    element.list().is_some() && !element.is_flow && element.alias.is_none()
}

/// Whether additions can be written inside the value as it stands.
fn is_extensible(element: &Element<'_>) -> bool {
    element.alias.is_none()
        && (element.entries().next().is_some() || element.list().is_some_and(|items| !items.is_empty()))
}

impl<'a> Grower<'a> {
    fn new(text: &'a str, map: &Element<'_>) -> Self {
        // A minified file is all one line.
        let reach = if map.is_flow { map.span.end } else { text.len() };
        let line_end = map.span.start + text[map.span.start..reach].find('\n').unwrap_or(0);
        Self {
            text,
            newline: if text[..line_end].ends_with('\r') { "\r\n" } else { "\n" },
            is_json: map.is_flow && map.entries().all(|entry| text[entry.key_span.start..].starts_with('"')),
            is_past_blank_lines: false,
            is_sure: true,
            edits: Vec::new(),
        }
    }

    /// All of the map's text, and what must stand before it for it to be read alone.
    fn extent(&self, map: &Element<'_>) -> (Span, String) {
        let start = map.span.start;
        if map.is_flow {
            return (map.span.clone(), String::new());
        }
        (start..self.line_end(map.span.end), " ".repeat(start - line_start(self.text, start)))
    }

    /// Whether the map, with the edits made, reads as `target`.
    fn has_made(&self, map: &Element<'_>, target: &Json) -> bool {
        let (span, margin) = self.extent(map);
        let edits = in_order(self.edits.clone());
        if edits.iter().any(|edit| edit.span.start < span.start || edit.span.end > span.end) {
            return false;
        }
        let grown: String = edited(self.text, span, &edits).collect();
        let reread: Option<Vec<Json>> =
            documents(&format!("{margin}{grown}\n")).map(|document| document.ok()?.decode().ok()).collect();
        reread.as_deref() == Some(std::slice::from_ref(target))
    }

    fn rewrite(&self, map: &Element<'_>, target: &Json) -> Edit {
        let (span, margin) = self.extent(map);
        if map.is_flow {
            return Edit { span, text: self.flow(target) };
        }
        let mut lines = to_block(target);
        // These may be only the last items of a List, which must stay in line with the others.
        if let Some(first) = map.entries().next().filter(|first| is_block_list(&first.value)) {
            let deeper = " ".repeat(self.indentation(&first.value).saturating_sub(margin.len()));
            let items = lines.iter_mut().skip(1).take_while(|line| line.starts_with(['-', ' ']));
            items.for_each(|line| line.insert_str(0, &deeper));
        }
        Edit { span, text: lines.join(&format!("{}{margin}", self.newline)) }
    }

    /// Whether the value ends in a scalar or a bracket that no following line can be taken to continue.
    fn ends_plainly(&self, element: &Element<'_>) -> bool {
        let last = element.written_entries().last().map(|entry| &entry.value).or_else(|| element.list()?.last());
        match (last, &element.value) {
            (Some(last), _) => self.ends_plainly(last),
            (None, Value::Scalar(_, value)) => {
                let written = &self.text[element.span.clone()];
                let lead = self.text[..element.span.start].trim_end_matches(' ');
                !written.is_empty()
                    && !written.contains(['\n', '\r'])
                    && !value.contains('\n')
                    && lead.ends_with([':', '-', ',', '['])
            }
            (None, _) => element.is_flow,
        }
    }

    /// Whether only spaces and dashes precede the collection's first key or item, so that its column is plain.
    fn starts_plainly(&self, element: &Element<'_>) -> bool {
        let first = element.written_entries().first().map(|entry| entry.key_span.start);
        let Some(first) = first.or_else(|| Some(element.list()?.first()?.span.start)) else { return false };
        let lead = &self.text[line_start(self.text, first)..first];
        lead.bytes().all(|byte| matches!(byte, b' ' | b'-')) && (element.is_map() || lead.matches('-').count() == 1)
    }

    fn extend(&mut self, element: &Element<'_>, current: &Json, target: &Json) {
        let added = match (&element.value, target) {
            (Value::Map(_), Json::Object(target)) => {
                self.is_sure &= current.as_object().is_some_and(|map| map.keys().all(|key| target.contains_key(key)));
                let mut added = serde_json::Map::new();
                for (key, wanted) in target.iter().filter(|(key, wanted)| current.get(key) != Some(wanted)) {
                    match element.entry(key).filter(|entry| !entry.is_merged) {
                        Some(entry) if is_extensible(&entry.value) => self.extend(&entry.value, &current[key], wanted),
                        Some(entry) => self.replace_entry(element, entry, wanted),
                        None => _ = added.insert(key.clone(), wanted.clone()),
                    }
                }
                (!added.is_empty()).then_some(Json::Object(added))
            }
            (Value::List(items), Json::Array(target)) => {
                self.is_sure &= items.len() <= target.len();
                for (index, (item, wanted)) in
                    items.iter().zip(target).enumerate().filter(|(index, (_, wanted))| current[index] != **wanted)
                {
                    if is_extensible(item) {
                        self.extend(item, &current[index], wanted);
                    } else {
                        self.is_sure = false;
                        self.edits.push(Edit { span: item.written(), text: self.flow(wanted) });
                    }
                }
                target.get(items.len()..).filter(|added| !added.is_empty()).map(Json::from)
            }
            _ => return self.is_sure = false,
        };
        let Some(added) = added else { return };
        self.is_sure &= self.ends_plainly(element);
        if element.is_flow {
            self.is_sure &= self.text[element.span.clone()].ends_with(['}', ']'])
                && self.text[element.span.clone()].starts_with(['{', '[']);
            self.append_flow(element, &added);
        } else {
            self.is_sure &= self.starts_plainly(element);
            self.insert_lines(element.span.end, self.indentation(element), to_block(&added));
        }
    }

    fn replace_entry(&mut self, parent: &Element<'_>, entry: &Entry<'_>, wanted: &Json) {
        let after_colon =
            self.text[entry.key_span.end..].find(':').map_or(entry.key_span.end, |at| entry.key_span.end + at + 1);
        let old = entry.value.written();
        let span = after_colon..if old.is_empty() { after_colon } else { old.end.max(after_colon) };
        self.is_sure &= self.ends_plainly(&entry.value)
            && self.text.get(entry.key_span.end..old.start) == Some(": ")
            && (parent.is_flow || self.starts_plainly(parent));
        if parent.is_flow || wanted.is_string() {
            return self.edits.push(Edit { span, text: format!(" {}", self.flow(wanted)) });
        }
        let indentation = self.indentation(parent) + if wanted.is_array() { 0 } else { 2 };
        self.edits.push(Edit { span: span.clone(), text: String::new() });
        self.insert_lines(span.end, indentation, to_block(wanted));
    }

    fn append_flow(&mut self, element: &Element<'_>, added: &Json) {
        let last = element.written_entries().last().map(|entry| (entry.key_span.start, entry.value.written().end));
        let Some((start, end)) =
            last.or_else(|| element.list()?.last().map(Element::written).map(|span| (span.start, span.end)))
        else {
            return;
        };
        // Where each entry has a line of its own, so does the new one.
        let lead = &self.text[self.text[..start].trim_end_matches([' ', '\t']).len()..start];
        let separator = if self.text[..start - lead.len()].ends_with('\n') {
            format!("{}{lead}", self.newline)
        } else {
            " ".to_owned()
        };
        let flow = self.flow(added);
        self.edits.push(Edit { span: end..end, text: format!(",{separator}{}", &flow[1..flow.len() - 1]) });
    }

    fn insert_lines(&mut self, after: usize, indentation: usize, lines: Vec<String>) {
        let end = self.line_end(after);
        self.edits.push(Edit {
            span: end..end,
            text: lines.into_iter().map(|line| format!("{}{}{line}", self.newline, " ".repeat(indentation))).collect(),
        });
    }

    /// The end of the line on which the content before `offset` ends.
    fn line_end(&self, offset: usize) -> usize {
        let content_end = self.text[..offset].trim_end().len();
        let end = self.text[content_end..].find(['\n', '\r']).map_or(self.text.len(), |at| content_end + at);
        if !self.is_past_blank_lines {
            return end;
        }
        let blank = &self.text[end..self.text.len() - self.text[end..].trim_start().len()];
        end + blank.rfind('\n').map_or(0, |at| blank[..at].trim_end_matches('\r').len())
    }

    /// The column of a block map's keys, or of a block list's dashes.
    fn indentation(&self, element: &Element<'_>) -> usize {
        let first = match element.list().and_then(<[_]>::first) {
            Some(item) => self.dash_before(item.written().start),
            None => element
                .entries()
                .find(|entry| !entry.is_merged)
                .map_or(element.span.start, |entry| entry.key_span.start),
        };
        first - line_start(self.text, first)
    }

    fn dash_before(&self, item: usize) -> usize {
        let mut end = item;
        loop {
            let start = line_start(self.text, end);
            let line = &self.text[start..end];
            if line.trim_start().starts_with('-') || start == 0 {
                return start + line.len() - line.trim_start().len();
            }
            end = start - 1;
        }
    }

    fn flow(&self, value: &Json) -> String {
        if self.is_json { value.to_string() } else { to_flow(value) }
    }
}
