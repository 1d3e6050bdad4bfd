//! `policy diff` for a terminal and for a pull request. Both show the same sections.

use std::io::{self, Write};

use super::Terminal;
use crate::diff::{Category, Change, Diff, Effect};
use crate::text::{counted, printable, shortened};

/// GitHub refuses a comment of more than 65,536 characters.
const MAX_MARKDOWN_BYTES: usize = 55_000;
const MAX_CELL_CHARS: usize = 2_000;

struct Section {
    title: &'static str,
    header: [&'static str; 3],
    rows: Vec<[String; 3]>,
}

pub fn write_text(out: &mut dyn Write, diff: &Diff, terminal: Terminal) -> io::Result<()> {
    for Section { title, header, rows } in sections(diff) {
        terminal.write_heading(out, title)?;
        terminal.write_table(out, header, rows)?;
        writeln!(out)?;
    }
    writeln!(out, "{}", summary(diff))
}

pub fn write_markdown(out: &mut dyn Write, diff: &Diff) -> io::Result<()> {
    let mut text = format!("## Policy diff\n\n{}\n", summary(diff));
    for error in diff.impact.iter().flat_map(|impact| &impact.errors).take(5) {
        text += &format!("\n**The list of workloads is incomplete:** {}\n", code(error));
    }
    for Section { title, header, rows } in sections(diff) {
        let header = header.map(|name| name[..1].to_owned() + &name[1..].to_lowercase());
        text += &format!("\n### {title}\n\n| {} |\n|---|---|---|\n", header.join(" | "));
        let mut rows = rows.iter();
        while text.len() < MAX_MARKDOWN_BYTES
            && let Some(row) = rows.next()
        {
            text += &format!("| {} |\n", row.each_ref().map(|cell| code(cell)).join(" | "));
        }
        if rows.len() > 0 {
            text += &format!(
                "\nNot shown for lack of room: {}. The text format has them all.\n",
                counted(rows.len(), "row")
            );
        }
    }
    for note in diff.notes.iter().chain(diff.impact.iter().flat_map(|impact| &impact.notes)) {
        if text.len() < MAX_MARKDOWN_BYTES {
            text += &format!("\nNote: {}\n", code(note));
        }
    }
    out.write_all(text.as_bytes())
}

/// A code span, the one place where GitHub and GitLab make no link, mention, emoji or markup of any text.
fn code(text: &str) -> String {
    if text.is_empty() {
        return String::new();
    }
    // Renderers disagree on whether a pipe after a backslash ends the cell, so no pipe is left.
    let text = printable(&shortened(text, MAX_CELL_CHARS)).replace('|', "\\u{7c}").replace('`', "\\u{60}");
    format!("`{text}`")
}

fn summary(diff: &Diff) -> String {
    if diff.is_same() {
        return "The two policies mean the same.".to_owned();
    }
    let gains = |certain| {
        diff.changes.iter().filter(|own| own.category == Category::AccessGained && own.certain == certain).count()
    };
    let access = match (gains(true), gains(false)) {
        (0, 0) => "Nobody gains access".to_owned(),
        (sure, 0) => format!("Access is gained in {sure}"),
        (0, unsure) => format!("Access is possibly wider in {unsure}"),
        (sure, unsure) => format!("Access is gained in {sure}, and possibly wider in {unsure}"),
    };
    let mut summary = format!("{}. {access}.", counted(diff.changes.len(), "change"));
    if diff.impact.as_ref().is_some_and(|impact| impact.workloads.is_empty() && impact.errors.is_empty()) {
        summary += " No workload in the cluster is affected.";
    }
    summary
}

fn sections(diff: &Diff) -> Vec<Section> {
    let mut sections = Vec::new();
    for changes in diff.changes.chunk_by(|a, b| title(a) == title(b)) {
        let rows = changes.iter().map(row).collect();
        sections.push(Section { title: title(&changes[0]), header: ["POOL", "WHO", "CHANGE"], rows });
    }
    let workloads = diff.impact.as_ref().map_or(&[][..], |impact| &impact.workloads);
    for changes in workloads.chunk_by(|a, b| a.effect == b.effect) {
        let title = match changes[0].effect {
            Effect::Denied => "Would be denied",
            Effect::Stranded => "Would be stranded",
            Effect::Moved => "Would move",
            Effect::Cleared => "No longer denied or stranded",
        };
        let rows = changes.iter().map(|own| {
            let name = format!("{} {}", own.object.kind, own.object.name);
            [own.object.namespace.clone(), printable(&name).into_owned(), own.detail.clone()]
        });
        sections.push(Section { title, header: ["NAMESPACE", "WORKLOAD", "DETAIL"], rows: rows.collect() });
    }
    sections
}

fn title(change: &Change) -> &'static str {
    match change.category {
        Category::AccessGained if change.certain => "Access gained",
        Category::AccessGained => "Possibly wider",
        Category::Looser => "Looser",
        Category::AccessLost => "Access lost",
        Category::Placement => "Where pods are sent",
        Category::Stricter => "Stricter",
        Category::Other => "Other changes",
    }
}

fn row(change: &Change) -> [String; 3] {
    let is_access = matches!(change.category, Category::AccessGained | Category::AccessLost);
    let pool = change.pool.as_deref().unwrap_or(if is_access { "(any)" } else { "-" });
    let doubt = if change.certain || change.category == Category::AccessGained { "" } else { "possibly: " };
    [pool, change.who.as_deref().unwrap_or("-"), &format!("{doubt}{}", change.detail)]
        .map(|cell| printable(cell).into_owned())
}
