//! Files that fail to parse because they were never meant to: templates, and editors' settings.

use crate::yaml::{Error, Source, documents};

/// Whether the error comes from a `{{ }}` action: with those blanked out, it is gone.
pub fn is_template(text: &str, error: &Error) -> bool {
    let (mut blanked, mut rest) = (String::with_capacity(text.len()), text);
    while let Some((before, after)) = rest.split_once("{{") {
        let Some((action, after)) = after.split_once("}}") else { break };
        blanked += before;
        // An action alone on its lines is control flow. Any other stands for a word.
        let is_alone =
            blanked.trim_end_matches([' ', '\t']).chars().last().is_none_or(|c| c == '\n') && !after.starts_with(':');
        blanked += &if is_alone || action.contains('\n') { " " } else { "x" }.repeat(action.len() + 4);
        rest = after;
    }
    let remains = |other: Error| other.span == error.span && other.message == error.message;
    !blanked.is_empty() && !documents(&(blanked + rest)).find_map(Result::err).is_some_and(remains)
}

/// Such as tsconfig.json.
pub fn is_commented_json(source: &Source) -> bool {
    source.name.ends_with(".json")
        && !source.text.contains("apiVersion")
        && (source.text.contains("//") || source.text.contains("/*"))
}
