//! `explain` and `audit -n` for those who may not list nodes.

use std::collections::BTreeSet;
use std::path::Path;

use super::args::load_policy;
use super::cluster_source::{Format, Session};
use super::{Exit, output};
use crate::model::WorkloadKind;
use crate::policy::{Policy, Severity};
use crate::report;
use crate::text::listed;
use crate::triage::{Judge, MORE_WITH_RIGHTS, Triage};
use crate::yaml::Source;

pub(super) struct Limited<'a> {
    session: &'a Session,
    namespace: &'a str,
    policy: Option<Policy>,
}

impl<'a> Limited<'a> {
    pub fn new(session: &'a Session, namespace: Option<&'a str>, policy_file: Option<&Path>) -> anyhow::Result<Self> {
        let policy = policy_file.map(|file| load_policy(Some(file))).transpose()?;
        if policy.is_none() {
            output::tell("note", "no --policy was given, so the installed webhook is asked, by dry runs");
        }
        Ok(Self { session, namespace: namespace.unwrap_or(session.reader.0.default_namespace()), policy })
    }

    fn triage(&self) -> Triage<'_> {
        let judge = self.policy.as_ref().map_or(Judge::Webhook, Judge::Given);
        Triage { reader: &self.session.reader, judge, namespace: self.namespace }
    }

    pub fn explain(
        &self,
        object: Option<(WorkloadKind, &str)>,
        manifest: Option<&Source>,
        format: Format,
    ) -> anyhow::Result<Exit> {
        let (triage, mut accounts) = (self.triage(), Vec::new());
        if let Some(source) = manifest {
            accounts = self.session.wait(triage.explain_written(source))?;
        }
        if let Some((kind, name)) = object {
            accounts.push(self.session.wait(triage.explain(kind, name))?);
        }
        for account in &mut accounts {
            account.notes.extend(account.doubt.iter().cloned().chain([MORE_WITH_RIGHTS.to_owned()]));
        }
        output::print(|out| {
            accounts.iter().enumerate().try_for_each(|(index, account)| match format {
                Format::Text => out
                    .write_all(if index > 0 { b"\n" } else { b"" })
                    .and_then(|()| report::triage::write_account(out, account, output::terminal())),
                Format::Json => report::json::write_versioned(out, account),
            })
        })?;
        let notes: BTreeSet<_> = accounts.iter().flat_map(|account| &account.notes).collect();
        notes.iter().for_each(|note| output::tell("note", note));
        let is_unknown = accounts.iter().any(|own| own.doubt.is_some() && own.bound_to.is_none());
        Ok(match (accounts.iter().any(|account| account.is_stuck), is_unknown) {
            (true, _) => Exit::Findings,
            (false, true) => Exit::Failed,
            (false, false) => Exit::Clean,
        })
    }

    pub fn audit(&self, format: Format, fail_on: Severity) -> anyhow::Result<Exit> {
        let accounts = self.session.wait(self.triage().survey())?;
        let distinct = |texts: BTreeSet<&String>| texts.into_iter().cloned().collect::<Vec<_>>();
        let mut notes = distinct(accounts.iter().flat_map(|account| &account.notes).collect());
        notes.push(MORE_WITH_RIGHTS.to_owned());
        let mut errors = distinct(accounts.iter().flat_map(|account| &account.doubt).collect());
        let has_findings = accounts.iter().flat_map(|account| &account.findings).any(|own| own.severity >= fail_on);
        // A clean audit promises that what runs will run again, which only the nodes could show of a pod that moves.
        let moving: Vec<_> = accounts.iter().filter(|own| own.would_move).map(|own| &own.object).collect();
        if !moving.is_empty() {
            let list = if has_findings { &mut notes } else { &mut errors };
            list.push(format!("whether {} would find a node once injected is not known", listed(moving)));
        }
        output::print(|out| match format {
            Format::Text => report::triage::write_survey(out, &accounts, output::terminal()),
            Format::Json => report::triage::write_survey_json(out, &accounts, &notes, &errors),
        })?;
        notes.iter().for_each(|note| output::tell("note", note));
        errors.iter().for_each(|error| output::tell("error", error));
        Ok(match (errors.is_empty(), has_findings) {
            (false, _) => Exit::Failed,
            (true, true) => Exit::Findings,
            (true, false) => Exit::Clean,
        })
    }
}
