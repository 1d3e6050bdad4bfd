//! Output formats, a file each.

pub mod audit;
pub mod diff;
pub mod explain;
pub mod github;
pub mod html;
pub mod json;
pub mod junit;
pub mod policy_test;
pub mod sarif;
pub mod simulate;
mod terminal;
pub mod text;
pub mod triage;

use std::io::{self, Write};

pub use terminal::Terminal;

pub fn write_json(out: &mut dyn Write, value: &impl serde::Serialize) -> io::Result<()> {
    serde_json::to_writer_pretty(&mut *out, value)?;
    writeln!(out)
}
