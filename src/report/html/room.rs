//! How full each pool is today, and how full it would be once every pod had restarted under the policy.

use std::io::{self, Write};

use super::Escaped;
use crate::audit::{Audit, PoolSummary, Room};
use crate::text::{counted, listed};

pub(super) fn write(out: &mut dyn Write, audit: &Audit) -> io::Result<()> {
    let (mut used, idle): (Vec<_>, Vec<_>) = audit.pools.iter().partition(|pool| pool.is_used());
    used.sort_by_key(|pool| std::cmp::Reverse(pool.fullest_percentage()));
    if !used.is_empty() {
        writeln!(
            out,
            r#"<table id="room"><thead><tr><th>Pool<th>Nodes<th>Requested today, and after enforcing<tbody>"#
        )?;
        used.into_iter().try_for_each(|pool| write_pool(out, pool))?;
        writeln!(out, "</table>")?;
    }
    if !idle.is_empty() {
        let names = listed(idle.iter().map(|pool| &pool.name));
        writeln!(
            out,
            r#"<p class="legend">{} that no workload uses: {}.</p>"#,
            counted(idle.len(), "pool"),
            Escaped(names)
        )?;
    }
    Ok(())
}

fn write_pool(out: &mut dyn Write, pool: &PoolSummary) -> io::Result<()> {
    let access = if pool.reserved { "reserved" } else { "open" };
    let growth = if pool.can_grow { ", can grow" } else { "" };
    write!(out, r#"<tr><td>{} <span class="fix">{access}{growth}</span><td>{}<td>"#, Escaped(&pool.name), pool.nodes)?;
    write!(out, r#"<div class="rooms">"#)?;
    pool.room.iter().try_for_each(|room| write_room(out, room))?;
    write!(out, "</div>")?;
    if pool.pods_without_room > 0 {
        let class = if pool.can_grow { "warn" } else { "deny" };
        write!(out, r#"<span class="{class}">{} would find no node</span>"#, counted(pool.pods_without_room, "pod"))?;
    } else if pool.room.is_empty() {
        write!(out, r#"<span class="fix">not known</span>"#)?;
    }
    writeln!(out)
}

/// Two bars on one track. They are drawn by attributes, since the page's policy forbids inline styles.
fn write_room(out: &mut dyn Write, room: &Room) -> io::Result<()> {
    let [before, after] = room.percentages();
    let class = if after > 100 { "over" } else { "after" };
    write!(
        out,
        r#"<div>{} <span class="figures">{before}% → <span class="{}">{after}%</span> of {}</span>"#,
        Escaped(&room.resource),
        if after > 100 { "deny" } else { "" },
        Escaped(room.allocatable.display(&room.resource))
    )?;
    write!(
        out,
        r#"<svg viewBox="0 0 100 13" preserveAspectRatio="none" aria-hidden="true"><rect class="track" width="100" height="4"/><rect class="before" width="{}" height="4"/><rect class="track" y="5" width="100" height="8"/><rect class="{class}" y="5" width="{}" height="8"/></svg></div>"#,
        before.min(100),
        after.min(100)
    )
}
