//! GitHub Actions workflow commands, which annotate a pull request.

use std::io::{self, Write};

use crate::findings::{Location, Report};
use crate::policy::Severity;
use crate::text::printable;

pub fn write(out: &mut dyn Write, report: &Report) -> io::Result<()> {
    for record in &report.findings {
        let level = if record.severity == Severity::Deny { "error" } else { "warning" };
        let place = record.location.as_ref().map(place).unwrap_or_default();
        writeln!(
            out,
            "::{level} {place}title={}::{}",
            record.rule.id(),
            data(&format!("{}: {}", record.object, record.message))
        )?;
    }
    for error in &report.errors {
        let line = error.position.map(|at| format!(",line={},col={}", at.line, at.column)).unwrap_or_default();
        writeln!(out, "::error file={}{line},title=taintgate::{}", property(&error.file), data(&error.to_string()))?;
    }
    report.notes.iter().try_for_each(|note| writeln!(out, "::notice title=taintgate::{}", data(note)))
}

fn place(Location { file, start, end, .. }: &Location) -> String {
    // GitHub takes columns only within one line, and its end column is inclusive.
    let columns = if start.line == end.line {
        format!("col={},endColumn={},", start.column, start.column.max(end.column - 1))
    } else {
        String::new()
    };
    format!("file={},line={},endLine={},{columns}", property(file), start.line, end.line)
}

fn data(text: &str) -> String {
    printable(&text.replace('%', "%25").replace('\r', "%0D").replace('\n', "%0A")).into_owned()
}

fn property(text: &str) -> String {
    data(text).replace(':', "%3A").replace(',', "%2C")
}
