//! Findings as a compiler shows its errors.

use std::io::{self, Write};

use annotate_snippets::{AnnotationKind, Group, Level, Renderer, Snippet};

use super::Terminal;
use crate::findings::{Record, Report};
use crate::policy::Severity;
use crate::text::{counted, printable};

pub fn write(out: &mut dyn Write, report: &Report, terminal: Terminal) -> io::Result<()> {
    let renderer = if terminal.has_colour { Renderer::styled() } else { Renderer::plain() }
        .term_width(terminal.width.map_or(140, usize::from));
    for record in &report.findings {
        writeln!(out, "{}\n", render(record, &renderer))?;
    }
    let skipped = if report.skipped.is_empty() {
        String::new()
    } else {
        format!(", {} skipped as no manifest", counted(report.skipped.len(), "file"))
    };
    let errors =
        if report.errors.is_empty() { String::new() } else { format!(", {}", counted(report.errors.len(), "error")) };
    writeln!(
        out,
        "{} in {}{skipped}: {}{errors}",
        counted(report.objects, "object"),
        counted(report.files.len(), "file"),
        tally(report)
    )
}

/// `2 denials, 1 warning`.
pub(super) fn tally(report: &Report) -> String {
    format!("{}, {}", counted(report.count(Severity::Deny), "denial"), counted(report.count(Severity::Warn), "warning"))
}

fn render(record: &Record, renderer: &Renderer) -> String {
    let level = if record.severity == Severity::Deny { Level::ERROR } else { Level::WARNING };
    let (problem, fix) = record.problem_and_fix();
    let title = level
        .with_name(record.severity.as_str())
        .primary_title(format!("{}: {problem}", record.object))
        .id(record.rule.id());
    let mut group = Group::with_title(title);
    let mut origin = None;
    if let Some(location) = &record.location {
        let (line, marked) = &location.excerpt;
        group = group.element(
            Snippet::source(line)
                .line_start(location.start.line)
                .path("\0")
                .annotation(AnnotationKind::Primary.span(marked.clone())),
        );
        origin = Some(format!("{}:{}:{}", printable(&location.file), location.start.line, location.start.column));
    }
    let rendered = renderer.render(&[group.element(Level::HELP.message(fix))]);
    // The renderer would count the column within the excerpt, which starts mid-line in a minified file.
    let (title, rest) = rendered.split_once('\n').unwrap_or((&rendered, ""));
    match (origin, rest.split_once(['\0', '\u{2400}'])) {
        (Some(origin), Some((arrow, after))) => {
            format!("{title}\n{arrow}{origin}\n{}", after.split_once('\n').map_or("", |(_, rest)| rest))
        }
        _ => rendered,
    }
}
