//! Namespaces on the left, pools on the right, and a line where one uses the other.
//!
//! Node agents run on every pool, so their lines would say nothing and hide the rest. They are left out.

use std::cmp::Reverse;
use std::io::{self, Write};

use super::Escaped;
use crate::audit::{Audit, Reach};
use crate::text::{counted, shortened};

/// More lines than this are a tangle.
const MAX_LINES: usize = 80;
const ROW: usize = 26;
const LEFT: usize = 250;
const RIGHT: usize = 590;

pub(super) fn write(out: &mut dyn Write, audit: &Audit) -> io::Result<()> {
    let mut lines: Vec<&Reach> = audit.reach.iter().filter(|reach| !reach.is_only_agents()).collect();
    let links = lines.len();
    if lines.is_empty() {
        return writeln!(out, "<p>No workload runs on a pool or is sent to one.</p>");
    }
    lines.sort_by_key(|reach| Reverse((reach.pods_not_allowed, reach.pods_besides_agents())));
    lines.truncate(MAX_LINES);
    let pools: Vec<_> = audit.pools.iter().filter(|pool| lines.iter().any(|reach| reach.pool == pool.name)).collect();
    let pool_row = |reach: &Reach| pools.iter().position(|pool| pool.name == reach.pool).unwrap_or(0);
    // Ordering namespaces by their first pool uncrosses most lines.
    lines.sort_by_key(|reach| (pool_row(reach), &reach.namespace));
    let mut namespaces = Vec::new();
    for reach in &lines {
        if !namespaces.contains(&&reach.namespace) {
            namespaces.push(&reach.namespace);
        }
    }
    let height = ROW * namespaces.len().max(pools.len()).max(3);
    let y = |row: usize, rows: usize| (2 * row + 1) * height / (2 * rows);

    writeln!(
        out,
        r#"<svg viewBox="0 0 960 {height}" role="img" aria-label="Namespaces joined to the pools that they use">"#
    )?;
    for reach in &lines {
        let from = y(namespaces.iter().position(|name| **name == reach.namespace).unwrap_or(0), namespaces.len());
        let (to, middle) = (y(pool_row(reach), pools.len()), LEFT.midpoint(RIGHT));
        let class = if reach.pods_not_allowed > 0 {
            "intrudes"
        } else if reach.pods_besides_agents() > 0 {
            "runs"
        } else {
            "sent"
        };
        let title = format!(
            "{} to {}: {}, {} not allowed, {} sent here",
            reach.namespace,
            reach.pool,
            counted(reach.pods_besides_agents(), "pod"),
            reach.pods_not_allowed,
            counted(reach.workloads, "workload")
        );
        let width = 2 + reach.pods_besides_agents().max(1).ilog2().min(10);
        writeln!(
            out,
            r#"<path class="{class}" stroke-width="{width}" d="M{LEFT} {from}C{middle} {from} {middle} {to} {RIGHT} {to}"><title>{}</title></path>"#,
            Escaped(title)
        )?;
    }
    for (row, name) in namespaces.iter().enumerate() {
        writeln!(
            out,
            r#"<text x="{}" y="{}" text-anchor="end">{}</text>"#,
            LEFT - 8,
            y(row, namespaces.len()),
            Escaped(shortened(name, 30))
        )?;
    }
    for (row, pool) in pools.iter().enumerate() {
        let facts = format!(
            "{}{}, {}",
            if pool.reserved { "reserved, " } else { "" },
            counted(pool.nodes, "node"),
            counted(pool.pods, "pod")
        );
        writeln!(
            out,
            r#"<text x="{}" y="{}">{} <tspan>{facts}</tspan></text>"#,
            RIGHT + 8,
            y(row, pools.len()),
            Escaped(shortened(&pool.name, 22))
        )?;
    }
    writeln!(
        out,
        r#"</svg><p class="legend"><span class="runs">pods run there</span><span class="sent">the policy sends pods there</span><span class="intrudes">pods run there and are not allowed</span></p>"#
    )?;
    if links > lines.len() {
        writeln!(
            out,
            "<p>These are the {MAX_LINES} most notable of {links} links. <code>--format json</code> has them all.</p>"
        )?;
    }
    Ok(())
}
