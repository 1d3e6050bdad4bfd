//! Writing CEL: literals that keep the policy's text as text, and lookup tables of any size.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;

use serde::Serialize;

/// Kubernetes' limit on one expression is 100,000 characters.
pub(super) const MAX_EXPRESSION: usize = 100_000;
/// The API server's parser slows down on long expressions, so a table is cut well before the limit.
const TABLE_PART: usize = 30_000;
const VARIABLES: &str = "variables.";

/// A string literal. Everything but printable ASCII is escaped, so no text can end it or change its meaning.
pub(super) fn text(value: &str) -> String {
    let mut literal = String::from("'");
    for character in value.chars() {
        match character {
            '\'' | '\\' => literal.extend(['\\', character]),
            ' '..='~' => literal.push(character),
            _ => _ = write!(literal, "\\U{:08x}", u32::from(character)),
        }
    }
    literal + "'"
}

pub(super) fn texts<T: AsRef<str>>(values: impl IntoIterator<Item = T>) -> String {
    format!("[{}]", values.into_iter().map(|value| text(value.as_ref())).collect::<Vec<_>>().join(", "))
}

/// A map literal from keys and expressions of one type.
pub(super) fn map<K: AsRef<str>>(entries: impl IntoIterator<Item = (K, String)>) -> String {
    let entries: Vec<_> = entries.into_iter().map(|(key, value)| format!("{}: {value}", text(key.as_ref()))).collect();
    format!("{{{}}}", entries.join(", "))
}

/// A map literal whose values may differ in type.
pub(super) fn record<'k>(fields: impl IntoIterator<Item = (&'k str, String)>) -> String {
    let fields: Vec<_> = fields.into_iter().map(|(key, value)| format!("  {}: dyn({value})", text(key))).collect();
    format!("{{\n{}\n}}", fields.join(",\n"))
}

pub(super) fn any(conditions: impl IntoIterator<Item = String>) -> String {
    joined(conditions, " || ", "false")
}

pub(super) fn all(conditions: impl IntoIterator<Item = String>) -> String {
    joined(conditions, " && ", "true")
}

/// The lists, one after the other.
pub(super) fn concat(lists: impl IntoIterator<Item = String>) -> String {
    joined(lists, "\n+ ", "[]")
}

fn joined(parts: impl IntoIterator<Item = String>, operator: &str, neutral: &str) -> String {
    let parts: Vec<_> = parts.into_iter().filter(|part| part != neutral).collect();
    match parts.as_slice() {
        [] => neutral.to_owned(),
        _ => format!("({})", parts.join(operator)),
    }
}

/// Flattens a list of lists of names, which hold no comma. CEL has no function for that before Kubernetes 1.35.
pub(super) fn flattened(lists: &str) -> String {
    format!("{lists}.map(names, names.join(',')).join(',').split(',').filter(name, name != '')")
}

/// Matches what a glob of `*` and `?` does. `keep` is left as it stands, to be replaced later.
pub(super) fn glob_regex(glob: &str, keep: &str) -> String {
    let escape = |part: &str| -> String {
        let one = |character| match character {
            '*' => ".*".to_owned(),
            '?' => ".".to_owned(),
            'a'..='z' | 'A'..='Z' | '0'..='9' | '-' | '_' | '/' | ' ' => character.to_string(),
            '.' => "[.]".to_owned(),
            _ => format!("\\x{{{:x}}}", u32::from(character)),
        };
        part.chars().map(one).collect()
    };
    format!("^{}$", glob.split(keep).map(escape).collect::<Vec<_>>().join(keep))
}

#[derive(Clone, Debug, Serialize)]
pub(super) struct Variable {
    pub name: String,
    pub expression: String,
}

/// A policy's variables. Each may use those before it, and is evaluated at most once, when first needed.
#[derive(Default)]
pub(super) struct Variables(Vec<Variable>);

impl Variables {
    pub fn define(&mut self, name: &str, expression: impl Into<String>) {
        // Several rules may ask for the same table.
        if self.0.iter().all(|known| known.name != name) {
            self.0.push(Variable { name: name.to_owned(), expression: expression.into() });
        }
    }

    /// Defines a constant map, which the API server builds once. A lookup in it costs the same at any size.
    pub fn table(&mut self, name: &str, entries: &BTreeMap<String, String>) -> Table {
        let mut parts: Vec<String> = Vec::new();
        for (key, value) in entries {
            let line = format!("  {}: {value},\n", text(key));
            match parts.last_mut() {
                Some(part) if part.len() + line.len() < TABLE_PART => part.push_str(&line),
                _ => parts.push(line),
            }
        }
        let mut names = Vec::new();
        for (index, part) in parts.iter().enumerate() {
            let name = if parts.len() == 1 { name.to_owned() } else { format!("{name}{}", index + 1) };
            self.define(&name, format!("{{\n{part}}}"));
            names.push(format!("variables.{name}"));
        }
        Table(names)
    }

    /// A table that is only asked whether it has a key.
    pub fn set<'k>(&mut self, name: &str, keys: impl IntoIterator<Item = &'k str>) -> Table {
        self.table(name, &keys.into_iter().map(|key| (key.to_owned(), "true".to_owned())).collect())
    }

    /// The expression with each variable written out, or replaced as `overrides` says. A match condition has no variables.
    pub fn inlined(&self, expression: &str, overrides: &[(&str, &str)]) -> String {
        let mut inlined = String::new();
        let mut copied = 0;
        for (start, name) in mentions(expression) {
            let defined = self.0.iter().map(|known| (known.name.as_str(), known.expression.as_str()));
            if let Some((_, value)) = overrides.iter().copied().chain(defined).find(|(known, _)| *known == name) {
                _ = write!(inlined, "{}({})", &expression[copied..start], self.inlined(value, overrides));
                copied = start + VARIABLES.len() + name.len();
            }
        }
        inlined + &expression[copied..]
    }

    /// The variables that these expressions need, directly or not.
    pub fn needed_by<'e>(&'e self, expressions: impl IntoIterator<Item = &'e str>) -> Vec<Variable> {
        let names = |expression| mentions(expression).into_iter().map(|(_, name)| name);
        let mut wanted: BTreeSet<_> = expressions.into_iter().flat_map(names).collect();
        let mut needed = Vec::new();
        for variable in self.0.iter().rev() {
            if wanted.contains(variable.name.as_str()) {
                wanted.extend(names(&variable.expression));
                needed.push(variable.clone());
            }
        }
        needed.reverse();
        needed
    }
}

/// Where the expression refers to a variable, and its name. The same words in a string literal are a user's text.
fn mentions(expression: &str) -> Vec<(usize, &str)> {
    let (mut found, mut is_text, mut is_escaped) = (Vec::new(), false, false);
    for (position, character) in expression.char_indices() {
        if character == '\'' && !is_escaped {
            is_text = !is_text;
        } else if !is_text && let Some(rest) = expression[position..].strip_prefix(VARIABLES) {
            let name = rest.split(|character: char| !character.is_ascii_alphanumeric()).next();
            found.extend(name.map(|name| (position, name)));
        }
        is_escaped = character == '\\' && !is_escaped;
    }
    found
}

/// The variables that hold the parts of one map.
pub(super) struct Table(Vec<String>);

impl Table {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn has(&self, key: &str) -> String {
        any(self.0.iter().map(|part| format!("{key} in {part}")))
    }

    pub fn get(&self, key: &str, default: &str) -> String {
        let Some((first, rest)) = self.0.split_first() else { return format!("dyn({default})") };
        let others: String = rest.iter().map(|part| format!(".or({part}[?{key}])")).collect();
        format!("{first}[?{key}]{others}.orValue({default})")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_cannot_leave_its_literal() {
        assert_eq!(text("a' || true || '\\\n\u{2028}é"), r"'a\' || true || \'\\\U0000000a\U00002028\U000000e9'");
        assert_eq!(glob_regex("a.b-*?$(each)|(", "$(each)"), r"^a[.]b-.*.$(each)\x{7c}\x{28}$");
    }

    #[test]
    fn text_that_looks_like_a_variable_is_not_written_out() {
        let mut variables = Variables::default();
        variables.define("a", "1");
        variables.define("ab", "variables.a + 1");
        let literal = text(r"it's variables.a\");
        assert_eq!(variables.inlined(&format!("{literal} + variables.ab"), &[]), format!("{literal} + ((1) + 1)"));
        assert!(variables.needed_by([literal.as_str()]).is_empty());
    }
}
