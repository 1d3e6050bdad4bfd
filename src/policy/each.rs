//! `$(each)`, which stands for a family's value.

use crate::model::{Operator, Requirement};

/// No valid name, label or taint holds this, so where it is left in place it matches nothing real.
pub const EACH: &str = "$(each)";

pub fn is_template(text: &str) -> bool {
    text.contains(EACH)
}

pub fn fill(template: &str, value: &str) -> String {
    match template.split_once(EACH) {
        Some((before, after)) => [before, value, &fill(after, value)].concat(),
        None => template.to_owned(),
    }
}

/// The value that fills the template in to give `text`.
pub fn value_in<'t>(template: &str, text: &'t str) -> Option<&'t str> {
    let (before, after) = template.split_once(EACH)?;
    let rest = text.strip_prefix(before)?;
    if !is_template(after) {
        return rest.strip_suffix(after);
    }
    let uses = template.matches(EACH).count();
    let length = text.len().checked_sub(template.len() - uses * EACH.len())? / uses;
    rest.get(..length).filter(|value| fill(template, value) == text)
}

pub fn is_in(requirement: &Requirement) -> bool {
    is_template(&requirement.key) || requirement.values.iter().any(|value| is_template(value))
}

/// What holds of a family's nodes whatever the value.
pub fn for_any_value(requirements: &[Requirement]) -> Vec<Requirement> {
    let fixed_keys = requirements.iter().filter(|requirement| !is_template(&requirement.key));
    let loosen = |requirement: &Requirement| {
        if is_in(requirement) {
            Requirement { key: requirement.key.clone(), operator: Operator::Exists, values: Vec::new() }
        } else {
            requirement.clone()
        }
    };
    fixed_keys.map(loosen).collect()
}

pub(super) fn fill_all(templates: &[String], value: &str) -> Vec<String> {
    templates.iter().map(|template| fill(template, value)).collect()
}

pub(super) fn fill_requirements(requirements: &[Requirement], value: &str) -> Vec<Requirement> {
    let fill_one = |Requirement { key, operator, values }: &Requirement| Requirement {
        key: fill(key, value),
        operator: *operator,
        values: fill_all(values, value),
    };
    requirements.iter().map(fill_one).collect()
}

/// The values for which one of the requirements would speak of this label.
pub(super) fn values_in_label<'t>(requirements: &[Requirement], key: &'t str, values: &'t [String]) -> Vec<&'t str> {
    let mut found = Vec::new();
    for requirement in requirements {
        found.extend(value_in(&requirement.key, key));
        if requirement.key == key {
            for template in &requirement.values {
                found.extend(values.iter().filter_map(|value| value_in(template, value)));
            }
        }
    }
    found
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_back_what_it_fills_in() {
        for template in ["$(each)", "t-$(each)", "$(each).x", "a$(each)-$(each)b"] {
            for value in ["", "a", "t-a", "a-b.x"] {
                assert_eq!(value_in(template, &fill(template, value)), Some(value), "{template}");
            }
        }
        assert_eq!(
            [("t-$(each)", "x"), ("$(each)-$(each)", "a-b"), ("a", "a")].map(|(a, b)| value_in(a, b)),
            [None; 3]
        );
    }
}
