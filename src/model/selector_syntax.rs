//! Label selectors as `kubectl -l` takes them.

use super::names::{is_label_key, is_label_value};
use super::{Operator, Requirement};
use crate::text::quoted;

/// Reads `a=b,c!=d,e in (f,g),h,!i`.
pub fn parse_selector(text: &str) -> Result<Vec<Requirement>, String> {
    let mut is_in_set = false;
    let is_separator = move |c: char| {
        is_in_set = c == '(' || (is_in_set && c != ')');
        c == ',' && !is_in_set
    };
    text.split(is_separator)
        .map(|part| {
            requirement(part.trim())
                .ok_or_else(|| format!("{} is not a selector such as pool=gpu, zone!=a or zone in (a,b)", quoted(part)))
        })
        .collect()
}

fn requirement(text: &str) -> Option<Requirement> {
    let signs =
        [("!=", Operator::NotIn), ("==", Operator::In), ("=", Operator::In), (">", Operator::Gt), ("<", Operator::Lt)];
    let (key, operator, values) = if let Some((head, set)) = text.split_once('(') {
        let (key, word) = head.trim_end().rsplit_once(' ')?;
        let (_, operator) =
            [("in", Operator::In), ("notin", Operator::NotIn)].into_iter().find(|(name, _)| *name == word)?;
        (key, operator, set.strip_suffix(')')?.split(',').collect())
    } else if let Some(((key, value), operator)) =
        signs.into_iter().find_map(|(sign, operator)| Some((text.split_once(sign)?, operator)))
    {
        (key, operator, vec![value])
    } else {
        text.strip_prefix('!')
            .map_or((text, Operator::Exists, Vec::new()), |key| (key, Operator::DoesNotExist, Vec::new()))
    };
    let values: Vec<_> = values.into_iter().map(|value| value.trim().to_owned()).collect();
    (is_label_key(key.trim()) && values.iter().all(|value| is_label_value(value))).then(|| Requirement {
        key: key.trim().to_owned(),
        operator,
        values,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_what_it_prints() {
        let printed: Vec<_> = parse_selector("a==b, c != d,e in (f, g),h notin (i,j),k,!l,m>3")
            .unwrap()
            .iter()
            .map(Requirement::to_string)
            .collect();
        assert_eq!(printed, ["a=b", "c!=d", "e in (f,g)", "h notin (i,j)", "k", "!l", "m>3"]);
        for text in ["", "a in b", "a in (b", "a=b c", "a,,b"] {
            assert!(parse_selector(text).is_err(), "{text}");
        }
    }
}
