use std::io::{self, BufWriter, IsTerminal, Write};

use anyhow::Context;

/// Writes to standard output. A reader that stops early, as `head` does, changes no exit code.
pub(super) fn print(write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> anyhow::Result<()> {
    let mut out = BufWriter::with_capacity(64 << 10, io::stdout().lock());
    match write(&mut out).and_then(|()| out.flush()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        written => written.context("cannot write to standard output"),
    }
}

/// Writes one line to standard error.
pub(super) fn tell(label: &str, message: impl std::fmt::Display) {
    let _ = writeln!(io::stderr(), "{label}: {}", crate::text::printable(&message.to_string()));
}

pub(super) fn print_json(value: &impl serde::Serialize) -> anyhow::Result<()> {
    print(|out| crate::report::write_json(out, value))
}

/// How text for people should look on standard output.
pub(super) fn terminal() -> crate::report::Terminal {
    let of_terminal =
        || io::stdout().is_terminal().then(terminal_size::terminal_size).flatten().map(|(width, _)| width.0);
    let width = std::env::var("COLUMNS")
        .ok()
        .and_then(|columns| columns.parse().ok())
        .or_else(of_terminal)
        .filter(|width| *width > 0);
    crate::report::Terminal {
        has_colour: anstream::AutoStream::choice(&io::stdout()) != anstream::ColorChoice::Never,
        width,
    }
}

/// Writes a report's notes and errors to standard error, where they are seen whatever the format.
pub(super) fn tell_asides(report: &crate::findings::Report) {
    report.notes.iter().for_each(|note| tell("note", note));
    report.errors.iter().for_each(|error| tell("error", error));
}
