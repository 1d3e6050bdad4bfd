use std::io::{self, Write};

use comfy_table::{ContentArrangement, Table, presets};

use crate::text::printable;

/// What the reader's terminal can show.
#[derive(Clone, Copy, Debug, Default)]
pub struct Terminal {
    pub has_colour: bool,
    /// `None` for a pipe or a file, where lines are not wrapped.
    pub width: Option<u16>,
}

impl Terminal {
    /// Writes a heading and a table and a blank line, or nothing if there are no rows.
    pub fn write_section<const N: usize>(
        self,
        out: &mut dyn Write,
        title: &str,
        header: [&str; N],
        rows: impl IntoIterator<Item = [String; N]>,
    ) -> io::Result<()> {
        let mut rows = rows.into_iter().peekable();
        if rows.peek().is_none() {
            return Ok(());
        }
        let style = if self.has_colour { anstyle::Style::new().bold() } else { anstyle::Style::new() };
        writeln!(out, "{style}{title}{style:#}")?;
        self.write_table(out, header, rows)?;
        writeln!(out)
    }

    /// Writes aligned columns, wrapped to the terminal. A newline in a cell starts a new line in it.
    pub fn write_table<const N: usize>(
        self,
        out: &mut dyn Write,
        header: [&str; N],
        rows: impl IntoIterator<Item = [String; N]>,
    ) -> io::Result<()> {
        // Columns this narrow would split names, so each row becomes a paragraph that the terminal wraps.
        if self.width.is_some_and(|width| width < 80) {
            let mut lines = rows.into_iter().flat_map(|row| row.into_iter().zip(header).enumerate());
            return lines.try_for_each(|(column, (cell, name))| {
                writeln!(
                    out,
                    "{} {}: {}",
                    if column == 0 { '-' } else { ' ' },
                    name.to_lowercase(),
                    printable(&cell.replace('\n', " "))
                )
            });
        }
        let mut table = Table::new();
        table.load_style(presets::NOTHING).set_header(header);
        if let Some(width) = self.width {
            table.set_content_arrangement(ContentArrangement::Dynamic).set_width(width);
        }
        table.add_rows(
            rows.into_iter().map(|row| row.map(|cell| cell.split('\n').map(printable).collect::<Vec<_>>().join("\n"))),
        );
        table.column_iter_mut().for_each(|column| _ = column.set_padding((0, 2)));
        writeln!(out, "{}", table.trim_fmt())
    }
}
