//! SARIF 2.1.0, for code scanning.

use std::io::{self, Write};

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::{Serialize, Serializer};
use serde_json::{Value, json};

use crate::engine::Rule;
use crate::findings::{Record, Report};
use crate::manifest::STANDARD_INPUT;
use crate::policy::Severity;
use crate::yaml::Position;

const NOT_IN_A_PATH: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'-').remove(b'_').remove(b'.').remove(b'~');

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Run<'a> {
    tool: Value,
    column_kind: &'static str,
    invocations: [Value; 1],
    #[serde(serialize_with = "results")]
    results: &'a [Record],
}

#[derive(Serialize)]
struct Log<'a> {
    #[serde(rename = "$schema")]
    schema: &'static str,
    version: &'static str,
    runs: [Run<'a>; 1],
}

pub fn write(out: &mut dyn Write, report: &Report) -> io::Result<()> {
    let rules = Rule::ALL.iter().map(|rule| {
        json!({
            "id": rule.id(),
            "shortDescription": message(rule.summary()),
            "fullDescription": message(&rule.help()),
            "help": {"text": with_literal_braces(&rule.help()), "markdown": with_literal_braces(&rule.help())},
            "defaultConfiguration": {"level": level(rule.default_severity())},
        })
    });
    let errors = report.errors.iter().map(|error| json!({"level": "error", "message": message(&error.message), "locations": [location(&error.file, error.position, None)]}));
    let notes = report.notes.iter().map(|note| json!({"level": "note", "message": message(note)}));
    let run = Run {
        tool: json!({"driver": {"name": "taintgate", "version": env!("CARGO_PKG_VERSION"), "rules": rules.collect::<Value>()}}),
        column_kind: "unicodeCodePoints",
        invocations: [
            json!({"executionSuccessful": report.errors.is_empty(), "toolExecutionNotifications": errors.chain(notes).collect::<Value>()}),
        ],
        results: &report.findings,
    };
    super::write_json(
        out,
        &Log { schema: "https://json.schemastore.org/sarif-2.1.0.json", version: "2.1.0", runs: [run] },
    )
}

/// One at a time, so that a large report is never held as a tree.
fn results<S: Serializer>(records: &&[Record], out: S) -> Result<S::Ok, S::Error> {
    out.collect_seq(records.iter().map(|record| {
        let locations = record.location.iter().map(|at| location(&at.file, Some(at.start), Some(at.end)));
        json!({
            "ruleId": record.rule.id(),
            "ruleIndex": Rule::ALL.iter().position(|rule| *rule == record.rule),
            "level": level(record.severity),
            "message": message(&format!("{}: {}", record.object, record.message)),
            "locations": locations.collect::<Value>(),
        })
    }))
}

fn level(severity: Severity) -> &'static str {
    if severity == Severity::Deny { "error" } else { "warning" }
}

/// SARIF reads `[text](target)` in a plain message as a link, and `{0}` as a placeholder.
fn message(text: &str) -> Value {
    json!({"text": with_literal_braces(&text.replace("](", "] ("))})
}

fn with_literal_braces(text: &str) -> String {
    text.replace('{', "{{").replace('}', "}}")
}

fn location(file: &str, start: Option<Position>, end: Option<Position>) -> Value {
    // Code scanning wants a relative path for every result, and `<stdin>` is none.
    let file = if file == STANDARD_INPUT { "stdin" } else { file };
    let scheme = if file.starts_with('/') { "file://" } else { "" };
    let mut physical =
        json!({"artifactLocation": {"uri": format!("{scheme}{}", utf8_percent_encode(file, NOT_IN_A_PATH))}});
    if let Some(start) = start {
        let end = end.unwrap_or(start);
        physical["region"] =
            json!({"startLine": start.line, "startColumn": start.column, "endLine": end.line, "endColumn": end.column});
    }
    json!({"physicalLocation": physical})
}
