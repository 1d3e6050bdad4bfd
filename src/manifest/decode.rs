//! Reading for commands that want typed objects and no positions, as `--from` does of gigabytes.

use std::borrow::Cow;

use super::objects::ItemType;
use super::piece::{NeedsRestOfList, Piece};
use crate::text::shortened;
use crate::yaml::{self, Element, SourceError};

/// An object that has yet to be decoded.
#[derive(Clone, Copy)]
pub enum Undecoded<'a> {
    Json(&'a str),
    Yaml(&'a Element<'a>),
}

/// What a piece held.
pub struct Decoded<T> {
    pub objects: Vec<T>,
    /// Whether there was any object, wanted or not, or even an empty List.
    pub has_manifest: bool,
}

/// Decodes each object in the piece. `decode` is told the type of an object that states none, and gives `None` for one that
/// is not wanted. It must not read lists under the keys `unread`, which may be left out.
pub fn decode_objects<T>(
    piece: &Piece,
    unread: &[&str],
    decode: impl Fn(Undecoded<'_>, Option<ItemType<'_>>) -> Result<Option<T>, String>,
) -> Result<Result<Decoded<T>, SourceError>, NeedsRestOfList> {
    // Plain objects in JSON need no tree. A List, an unwanted kind or an error is left to the code below.
    if let Some(values) = piece.json_values() {
        let implied = piece.list().and_then(|list| list.of_items());
        let objects = values.map(|json| decode(Undecoded::Json(json), implied).ok().flatten());
        if let Some(objects) = objects.collect() {
            return Ok(Ok(Decoded { objects, has_manifest: true }));
        }
    }
    let text = match piece.list() {
        Some(_) => without_lists(&piece.source.text, unread),
        None => Cow::Borrowed(piece.source.text.as_str()),
    };
    if let Cow::Owned(shorter) = text
        && let Ok(documents) = piece.documents_of(&shorter)
        && let Ok(decoded) = decode_documents(piece, documents, &decode)
    {
        return Ok(Ok(decoded));
    }
    let locate = |error: yaml::Error| {
        piece.source.locate(yaml::Error { message: shortened(&error.message, 400).into_owned(), ..error })
    };
    Ok(decode_documents(piece, piece.documents()?, &decode).map_err(locate))
}

fn decode_documents<'t, T>(
    piece: &Piece,
    documents: impl Iterator<Item = Result<Element<'t>, yaml::Error>>,
    decode: impl Fn(Undecoded<'_>, Option<ItemType<'_>>) -> Result<Option<T>, String>,
) -> Result<Decoded<T>, yaml::Error> {
    let mut decoded = Decoded { objects: Vec::new(), has_manifest: false };
    for root in documents {
        let root = root?;
        decoded.has_manifest |= root.get("kind").is_some();
        for manifest in piece.manifests(&root) {
            let manifest = manifest?;
            let object = decode(Undecoded::Yaml(manifest.element), Some((manifest.api_version, manifest.kind)));
            decoded.objects.extend(object.map_err(|reason| yaml::Error::at(&manifest.element.span, reason))?);
            decoded.has_manifest = true;
        }
    }
    Ok(decoded)
}

/// The text without the items of the block lists under these keys, since parsing is most of the cost of saved YAML.
/// An item with what may be an anchor stays.
fn without_lists<'t>(text: &'t str, keys: &[&str]) -> Cow<'t, str> {
    let (mut kept, mut done) = (String::new(), 0);
    for colon in memchr::memmem::find_iter(text.as_bytes(), ":\n") {
        let Some(before) = text.get(done..colon) else { continue };
        let Some(lead) = keys.iter().find_map(|key| before.strip_suffix(key)) else { continue };
        let margin = &text[text[..done + lead.len()].rfind('\n').map_or(0, |at| at + 1)..done + lead.len()];
        if !matches!(margin.trim_start_matches(' '), "" | "- ") || margin.is_empty() {
            continue;
        }
        let start = colon + 2;
        let list = &text[start..start + list_length(&text[start..], margin.len())];
        if !list.is_empty() && !list.contains(": &") && !list.contains("- &") {
            kept.push_str(&text[done..start]);
            done = start + list.len();
        }
    }
    if done == 0 { Cow::Borrowed(text) } else { Cow::Owned(kept + &text[done..]) }
}

/// The length of the list at the start of `text`, if its dashes are in its key's column, as kubectl writes them.
fn list_length(text: &str, column: usize) -> usize {
    let mut length = 0;
    for line in text.split_inclusive('\n') {
        let content = line.trim_start_matches(' ');
        let indentation = line.len() - content.len();
        let continues_item = length > 0 && (indentation > column || content == "\n" || content.starts_with('#'));
        if !(continues_item || (indentation == column && content.starts_with("- "))) {
            break;
        }
        length += line.len();
    }
    length
}
