//! The documented JSON report.

use std::io::{self, Write};

use serde::Serialize;

use crate::findings::{Record, Report};
use crate::policy::Severity;
use crate::yaml::SourceError;

const VERSION: u32 = 1;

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
            version: VERSION,
            findings: &report.findings,
            summary,
            errors: &report.errors,
            notes: &report.notes,
            rest,
        },
    )
}

/// Any other result, under the same version number.
pub fn write_versioned(out: &mut dyn Write, result: &impl Serialize) -> io::Result<()> {
    #[derive(Serialize)]
    struct Versioned<T> {
        version: u32,
        #[serde(flatten)]
        result: T,
    }
    super::write_json(out, &Versioned { version: VERSION, result })
}
