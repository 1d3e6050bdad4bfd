//! Headings, paragraphs and tables for people. Lines are wrapped only at spaces, so a name is never split.

use std::io::{self, Write};

use unicode_width::UnicodeWidthStr;

use crate::text::printable;

const GAP: usize = 2;
/// On anything narrower, each row of a table becomes a paragraph.
const MIN_TABLE_WIDTH: usize = 80;
/// A column of prose is unreadable below this.
const MIN_WRAPPED_WIDTH: usize = 24;

/// What the reader's terminal can show.
#[derive(Clone, Copy, Debug, Default)]
pub struct Terminal {
    pub has_colour: bool,
    /// `None` for a pipe or a file, where lines are not wrapped.
    pub width: Option<u16>,
}

impl Terminal {
    fn columns(self) -> usize {
        self.width.map_or(usize::MAX, usize::from)
    }

    /// Writes one line in bold, however long it is, so that `head -1` and `grep` get all of it.
    pub fn write_heading(self, out: &mut dyn Write, title: &str) -> io::Result<()> {
        let style = if self.has_colour { anstyle::Style::new().bold() } else { anstyle::Style::new() };
        writeln!(out, "{style}{}{style:#}", printable(title))
    }

    /// Writes wrapped text.
    pub fn write_paragraph(self, out: &mut dyn Write, text: &str) -> io::Result<()> {
        let text = printable(text);
        wrap(&text, self.columns()).try_for_each(|line| writeln!(out, "{line}"))
    }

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
        self.write_heading(out, title)?;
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
        let safe = |cell: String| cell.split('\n').map(printable).collect::<Vec<_>>().join("\n");
        let rows: Vec<_> = [header.map(str::to_owned)].into_iter().chain(rows).map(|row| row.map(safe)).collect();
        let Some(widths) = self.column_widths(&rows) else {
            for (column, (cell, name)) in rows[1..].iter().flat_map(|row| row.iter().zip(header).enumerate()) {
                let text = format!("{}: {}", name.to_lowercase(), cell.replace('\n', " "));
                for (number, line) in wrap(&text, self.columns().saturating_sub(2)).enumerate() {
                    writeln!(out, "{} {line}", if column == 0 && number == 0 { '-' } else { ' ' })?;
                }
            }
            return Ok(());
        };
        for row in &rows {
            let cells: [Vec<&str>; N] = std::array::from_fn(|column| {
                row[column].split('\n').flat_map(|line| wrap(line, widths[column])).collect()
            });
            for number in 0..cells.iter().map(Vec::len).max().unwrap_or(0) {
                let mut line = String::new();
                for (lines, width) in cells.iter().zip(widths) {
                    let text = lines.get(number).copied().unwrap_or_default();
                    line.push_str(text);
                    line.extend(std::iter::repeat_n(' ', width.saturating_sub(text.width()) + GAP));
                }
                writeln!(out, "{}", line.trim_end())?;
            }
        }
        Ok(())
    }

    /// Narrows the widest columns until the table fits. `None` if it cannot without splitting a word.
    fn column_widths<const N: usize>(self, rows: &[[String; N]]) -> Option<[usize; N]> {
        let longest = |column: usize, separators: &[char]| {
            rows.iter().flat_map(|row| row[column].split(separators)).map(UnicodeWidthStr::width).max().unwrap_or(0)
        };
        let mut widths: [usize; N] = std::array::from_fn(|column| longest(column, &['\n']).min(self.columns()));
        let least: [usize; N] = std::array::from_fn(|column| longest(column, &['\n', ' ']).max(MIN_WRAPPED_WIDTH));
        while widths.iter().sum::<usize>() + GAP * (N - 1) > self.columns() {
            let widest =
                (0..N).filter(|column| widths[*column] > least[*column]).max_by_key(|column| widths[*column])?;
            widths[widest] -= 1;
        }
        (self.columns() >= MIN_TABLE_WIDTH).then_some(widths)
    }
}

/// Lines of at most `width` columns, but for a longer word, which gets a line to itself.
fn wrap(text: &str, width: usize) -> impl Iterator<Item = &str> {
    let mut rest = Some(text);
    std::iter::from_fn(move || {
        let text = rest?;
        let (mut end, mut used) = (0, 0);
        for word in text.split_inclusive(' ') {
            if end > 0 && used + word.trim_end().width() > width {
                break;
            }
            end += word.len();
            used += word.width();
        }
        rest = Some(&text[end..]).filter(|rest| !rest.is_empty());
        Some(text[..end].trim_end())
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn never_splits_a_name_at_any_width() {
        let name = "node-role.kubernetes.io/control-plane:NoSchedule";
        for width in 1..140 {
            let mut out = Vec::new();
            let row =
                ["控制 plane".to_owned(), format!("the taint {name} is there"), format!("Tolerate {name} or not.")];
            Terminal { has_colour: false, width: Some(width) }.write_table(&mut out, ["A", "B", "C"], [row]).unwrap();
            let text = String::from_utf8(out).unwrap();
            assert_eq!(text.matches(name).count(), 2, "{text}");
            assert!(text.lines().all(|line| line.width() <= usize::from(width).max(name.len() + 2)), "{text}");
        }
    }
}
