//! The documented JSON report.

use std::io::{self, Write};

use serde::Serialize;

use crate::engine::{Record, Report};
use crate::policy::Severity;
use crate::yaml::SourceError;

#[derive(Serialize)]
struct Document<'a, T> {
    version: u32,
    findings: &'a [Record],
    summary: Summary,
    errors: &'a [SourceError],
    notes: &'a [String],
    #[serde(flatten)]
    rest: T,
}

#[derive(Serialize)]
struct Summary {
    objects: usize,
    deny: usize,
    warn: usize,
}

pub fn write(out: &mut dyn Write, report: &Report) -> io::Result<()> {
    write_with(out, report, serde_json::json!({"skipped": report.skipped}))
}

/// The report, followed by the fields of `rest`.
pub fn write_with(out: &mut dyn Write, report: &Report, rest: impl Serialize) -> io::Result<()> {
    let summary =
        Summary { objects: report.objects, deny: report.count(Severity::Deny), warn: report.count(Severity::Warn) };
    super::write_json(
        out,
        &Document {
            version: 1,
            findings: &report.findings,
            summary,
            errors: &report.errors,
            notes: &report.notes,
            rest,
        },
    )
}
