use taintgate::model::names::is_label_key;
use taintgate::policy::{Policy, catalog};

use crate::gate::load;
use crate::support::policy_text;
use crate::support::random::Random;

fn declaring(key: &str) -> Policy {
    load(&policy_text(&format!("knownTaints: [\"{key}{}\"]", if key.ends_with('/') { "*" } else { "" }))).unwrap()
}

fn correction(policy: &Policy, key: &str) -> Option<String> {
    policy.taints.correct(key).map(|suggestion| suggestion.key)
}

fn pairs(table: &str) -> impl Iterator<Item = (&str, &str)> {
    table.lines().skip(1).filter_map(|line| line.split_once('\t'))
}

#[test]
fn suggests_the_intended_key_for_real_typos() {
    let more = [
        ("gpuu", "gpu"),
        ("gup", "gpu"),
        ("GPU", "gpu"),
        ("ggpu", "gpu"),
        ("sopt", "spot"),
        ("team_a", "team-a"),
        ("tema-a", "team-a"),
        ("Nvida.com/gpu", "nvidia.com/gpu"),
        ("nvidia.com/gpus", "nvidia.com/gpu"),
    ];
    for (typo, intended) in pairs(include_str!("../data/typos.tsv")).chain(more) {
        assert_eq!(correction(&declaring(intended), typo).as_deref(), Some(intended), "{typo}");
    }
    assert_eq!(correction(&declaring("example.com/"), "exmaple.com/a").as_deref(), Some("example.com/a"));
}

#[test]
fn never_takes_a_sibling_for_a_typo() {
    let more = "gpu-pool cpu-pool, gpu vgpu, gpu gpu2, a10 a10g, m5d m5n, teamA teamB, poola poolb, batch patch, east west, ingress egress, internal external, \
        us-east-1a us-east-1b, eu.example.com/a us.example.com/a, tenant-12 tenant-21, pool-1-1 pool-11, site-sjc site-sjo, team-ml team-dl, prod pod, \
        registered unregistered, spark shark, node-v1 node-v2, production prediction, example.com/gpu example.com/tpu, highmem highcpu, ssd hdd, aws.amazon.com/efa aws.amazon.com/ena, dev dex";
    let more = more.split(", ").filter_map(|pair| pair.split_once(' '));
    for (a, b) in pairs(include_str!("../data/lookalikes.tsv")).chain(more) {
        assert_eq!((correction(&declaring(a), b), correction(&declaring(b), a)), (None, None), "{a} and {b}");
    }
}

fn one_edit(random: &mut Random, key: &str) -> String {
    let (mut bytes, letter) = (key.as_bytes().to_vec(), random.0.lowercase() as u8);
    let at = random.0.usize(..bytes.len());
    match random.0.usize(..4) {
        0 => bytes.insert(at, letter),
        1 => _ = bytes.remove(at),
        2 => bytes[at] = letter,
        _ => bytes.swap(at, at.saturating_sub(1)),
    }
    String::from_utf8(bytes).unwrap()
}

#[test]
fn corrects_nineteen_in_twenty_single_edits() {
    let well_known: Vec<_> =
        catalog::entries().map(|entry| entry.key).filter(|key| key.len() >= 5 && !key.ends_with('/')).collect();
    let home_made = [
        "workload",
        "batch",
        "gpu-pool",
        "high-memory",
        "tenant",
        "example.com/team",
        "database",
        "ingress-only",
        "spot-instance",
        "pool.example.com/gpu",
        "nvidia.com/gpu",
        "color",
    ];
    for keys in [&well_known[..], &home_made] {
        let (mut random, mut tried, mut right) = (Random::new(7), 0, 0);
        for key in keys {
            let policy = declaring(key);
            for typo in (0..200)
                .map(|_| one_edit(&mut random, key))
                .filter(|typo| is_label_key(typo) && !policy.taints.knows(typo))
            {
                tried += 1;
                right += usize::from(correction(&policy, &typo).as_deref() == Some(key));
            }
        }
        println!("{right} of {tried}");
        assert!(right * 100 >= tried * 95, "{right} of {tried}");
    }
}
