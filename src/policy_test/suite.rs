//! Runs the cases of one `PolicyTest` document.

use std::collections::BTreeSet;
use std::path::Path;

use super::file::{Case, Expectations, TestFile};
use super::{CaseResult, Mismatch, TestRun};
use crate::check::{cluster_of, is_cluster_object, judge_object};
use crate::engine::{KnownObjects, Missing, Outcome, Rule};
use crate::field_path::FieldPath;
use crate::findings::Location;
use crate::manifest::{Input, Manifest, manifests};
use crate::policy::{Policy, Severity, User, refuse_repeated_keys};
use crate::text::{quoted, unknown_name};
use crate::yaml::{self, Cursor, Element, Error, Source, SourceError, Span};

pub(super) struct Suite<'a> {
    policy: &'a Policy,
    source: &'a Source,
    cursor: Cursor<'a>,
    /// What a case's `file` is relative to.
    folder: &'a Path,
    cluster_objects: Vec<Manifest<'a, 'a>>,
    cluster: KnownObjects,
}

impl<'a> Suite<'a> {
    /// Fails if no case can be run. A fault in one case goes into `run`, and the others still run.
    pub fn run(
        policy: &'a Policy,
        source: &'a Source,
        folder: &'a Path,
        root: &'a Element<'a>,
        run: &mut TestRun,
    ) -> Result<(), Error> {
        if let Some(kind) = root.get("kind").filter(|kind| kind.text() != Some("PolicyTest")) {
            let hint = if kind.text() == Some("Policy") { ". Give the policy with --policy" } else { "" };
            return Err(Error::at(&kind.span, format!("a test file has \"kind: PolicyTest\"{hint}")));
        }
        refuse_repeated_keys(root)?;
        let file: TestFile = root.decode()?;
        if file.cases.is_empty() {
            return Err(Error::at(&root.locate(&FieldPath::of(&["cases"])), "this test has no case"));
        }
        let mut cluster_objects = Vec::new();
        for written in root.items_of("cluster") {
            for object in objects_in(written)? {
                if !is_cluster_object(&object)? {
                    let kinds = "Namespaces, Nodes, NodePools, RuntimeClasses, LimitRanges and resource claims";
                    let why = format!("a {} bears on no verdict: cluster takes {kinds}", quoted(object.kind));
                    return Err(Error::at(&object.element.span, why));
                }
                cluster_objects.push(object);
            }
        }
        let cluster = cluster_of(&cluster_objects.iter().collect::<Vec<_>>())?;
        let suite = Self { policy, source, cursor: source.cursor(), folder, cluster_objects, cluster };
        for (case, written) in file.cases.iter().zip(root.items_of("cases")) {
            match suite.run_case(case, written) {
                Ok(result) => run.cases.push(result),
                Err(error) => run.errors.push(suite.cursor.locate(error)),
            }
        }
        Ok(())
    }

    fn run_case(&self, case: &Case, written: &Element<'_>) -> Result<CaseResult, Error> {
        let at = |keys: &[&'static str]| written.locate(&FieldPath::of(keys));
        check_expectations(&case.expect, written)?;
        let sender = case.user.as_ref().map(|user| User {
            username: user.name.as_str().into(),
            groups: user.groups.iter().map(Into::into).collect(),
        });
        let (outcomes, subject) = match (&case.object, written.get("object"), &case.file) {
            (Some(_), Some(object), None) => {
                (self.judge(&self.source.text, &objects_in(object)?, sender.as_ref())?, at(&["object"]))
            }
            (None, _, Some(file)) => {
                let outcomes = self.judge_file(file, sender.as_ref());
                (outcomes.map_err(|error| Error::at(&at(&["file"]), error.to_string()))?, at(&["file"]))
            }
            _ => return Err(Error::at(&at(&["name"]), "a case needs either \"object\" or \"file\"")),
        };
        if outcomes.is_empty() {
            let why = "this holds no pod, template, taint or claim, so the case could never fail";
            return Err(Error::at(&subject, why));
        }
        if let Some(missing) = outcomes.iter().flat_map(|outcome| &outcome.missing).find(|own| decides(own)) {
            return Err(Error::at(&subject, format!("the answer depends on {missing}: add it under \"cluster\"")));
        }

        let findings = || outcomes.iter().flat_map(|outcome| &outcome.findings);
        let rules = |severity| findings().filter(|own| own.severity == severity).map(|own| own.rule.id()).collect();
        let pools = outcomes.iter().flat_map(Outcome::applied).map(|own| own.pool.name.as_str()).collect();
        let lists: [(_, _, BTreeSet<&str>); 3] = [
            ("pools", &case.expect.pools, pools),
            ("deny", &case.expect.deny, rules(Severity::Deny)),
            ("warn", &case.expect.warn, rules(Severity::Warn)),
        ];
        let (name, file) = (case.name.clone(), self.source.name.clone());
        let mut result = CaseResult { file, name, mismatches: Vec::new(), evidence: Vec::new() };
        for (list, expected, got) in lists {
            let Some(expected) = expected else { continue };
            if expected.iter().map(String::as_str).collect::<BTreeSet<_>>() != got {
                let (location, got) = (self.location(&at(&["expect", list])), got.into_iter().map(str::to_owned));
                result.mismatches.push(Mismatch { location, list, expected: expected.clone(), got: got.collect() });
            }
        }
        if !result.mismatches.is_empty() {
            result.evidence = evidence(&outcomes);
        }
        Ok(result)
    }

    fn judge_file(&self, file: &str, sender: Option<&User>) -> Result<Vec<Outcome>, SourceError> {
        let source = Input::named(&self.folder.join(file)).read()?;
        let judge = || {
            let roots = yaml::documents(&source.text).collect::<Result<Vec<_>, _>>()?;
            let objects = roots.iter().flat_map(manifests).collect::<Result<Vec<_>, _>>()?;
            self.judge(&source.text, &objects, sender)
        };
        judge().map_err(|error| source.locate(error))
    }

    fn judge(&self, text: &str, objects: &[Manifest<'_, '_>], sender: Option<&User>) -> Result<Vec<Outcome>, Error> {
        // As in `check`, a Namespace or a claim that comes with a workload counts for it.
        let mut extended = None;
        if objects.len() > 1 && objects.iter().any(|object| is_cluster_object(object).unwrap_or(true)) {
            extended = Some(cluster_of(&self.cluster_objects.iter().chain(objects).collect::<Vec<_>>())?);
        }
        let mut outcomes = Vec::new();
        for object in objects {
            let cluster = extended.as_ref().unwrap_or(&self.cluster);
            outcomes.append(&mut judge_object(self.policy, cluster, (text, object), sender)?);
        }
        Ok(outcomes)
    }

    fn location(&self, span: &Span) -> Location {
        Location {
            file: self.source.name.clone(),
            start: self.cursor.position(span.start),
            end: self.cursor.position(span.end),
            excerpt: self.source.excerpt(span),
        }
    }
}

fn objects_in<'d, 't>(written: &'d Element<'t>) -> Result<Vec<Manifest<'d, 't>>, Error> {
    let objects = manifests(written).into_iter().collect::<Result<Vec<_>, _>>()?;
    if objects.is_empty() {
        return Err(Error::at(&written.span, "this is no Kubernetes object: it needs \"apiVersion\" and \"kind\""));
    }
    Ok(objects)
}

fn check_expectations(expect: &Expectations, case: &Element<'_>) -> Result<(), Error> {
    if expect.pools.is_none() && expect.deny.is_none() && expect.warn.is_none() {
        let place = if case.entry("expect").is_some() { "expect" } else { "name" };
        let why = "this case expects nothing, so it could never fail: give \"expect\" one of pools, deny and warn";
        return Err(Error::at(&case.locate(&FieldPath::of(&[place])), why));
    }
    for (list, ids) in [("deny", &expect.deny), ("warn", &expect.warn)] {
        if let Some((index, id)) = ids.iter().flatten().enumerate().find(|(_, id)| Rule::find(id).is_none()) {
            let span = case.locate(&FieldPath::of(&["expect", list]).index(index));
            return Err(Error::at(&span, unknown_name("rule", id, &Rule::ids())));
        }
    }
    Ok(())
}

/// Whether the webhook, which can look it up, may well answer otherwise.
fn decides(missing: &Missing) -> bool {
    missing.decides_verdict() || matches!(missing, Missing::RuntimeClass(_))
}

fn evidence(outcomes: &[Outcome]) -> Vec<String> {
    let mut lines = Vec::new();
    for outcome in outcomes {
        for own in outcome.pools.iter().filter(|own| !own.reason.is_applied()) {
            lines.push(format!("the pool {} was not applied: {}", quoted(&own.pool.name), own.reason.describe()));
        }
        lines.extend(outcome.findings.iter().map(|finding| format!("{} {finding}", finding.severity.as_str())));
        lines.extend(outcome.exempted.iter().map(|own| format!("an exemption silenced {}", own.finding.rule.id())));
    }
    lines
}
