//! Times every interface through the real binary. `docs/performance.md` has the method and the figures.

#[path = "../../tests/cluster/control_plane.rs"]
#[allow(dead_code, reason = "shared with the cluster suite")]
mod control_plane;
#[path = "../../tests/support/mod.rs"]
mod support;

mod api_server;
mod files;
mod fleet;
mod inputs;
mod measure;
mod review;
mod strain;
mod tenants;
mod webhook;

fn main() {
    let sections: [(&str, fn()); _] = [
        ("webhook", webhook::beside_opa),
        ("pools", webhook::many_pools),
        ("tenants", tenants::run),
        ("reviews", webhook::other_reviews),
        ("files", files::run),
        ("fleet", fleet::run),
        ("policy", review::run),
        ("apiserver", api_server::run),
        ("watching", api_server::watching),
        ("strain", strain::run),
    ];
    let wanted: Vec<_> = std::env::args().skip(1).filter(|argument| !argument.starts_with('-')).collect();
    assert!(
        wanted.iter().all(|name| sections.iter().any(|(known, _)| known == name)),
        "the sections are {:?}",
        sections.map(|(name, _)| name)
    );
    for (name, run) in
        sections.into_iter().filter(|(name, _)| wanted.is_empty() || wanted.iter().any(|wanted| wanted == name))
    {
        println!("\n## {name}");
        run();
    }
}
