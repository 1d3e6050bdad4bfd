//! JUnit XML, for GitLab and Jenkins: a case for each finding, each error and each clean file.

use std::collections::HashSet;
use std::io::{self, Write};

use quick_junit::{NonSuccessKind, TestCase, TestCaseStatus, TestSuite};

use crate::findings::Report;
use crate::policy::Severity;
use crate::text::printable;

/// Findings below `fail_on` pass, with their message as the case's output.
pub fn write(out: &mut dyn Write, report: &Report, fail_on: Severity) -> io::Result<()> {
    let mut suite = TestSuite::new("taintgate");
    let mut mentioned = HashSet::new();
    let mut add = |file: &str, name: String, status, output: Option<String>| {
        let mut case = TestCase::new(&*printable(&name), status);
        case.set_classname(&*printable(file)).system_out = output.map(Into::into);
        case.extra.insert("file".into(), (&*printable(file)).into());
        suite.add_test_case(case);
    };
    let failure = |kind, rule: &str, message: &str| {
        let mut status = TestCaseStatus::non_success(kind);
        status.set_type(rule).set_message(message).set_description(message);
        status
    };
    for (record, at) in report.findings.iter().filter_map(|record| Some((record, record.location.as_ref()?))) {
        mentioned.insert(&at.file);
        let name = format!("{}: {} at {}:{}", record.rule.id(), record.object, at.start.line, at.start.column);
        let message = format!("{}:{}:{}: {}", printable(&at.file), at.start.line, at.start.column, record.message);
        if record.severity >= fail_on {
            add(&at.file, name, failure(NonSuccessKind::Failure, record.rule.id(), &message), None);
        } else {
            add(&at.file, name, TestCaseStatus::success(), Some(message));
        }
    }
    for error in &report.errors {
        mentioned.insert(&error.file);
        add(
            &error.file,
            format!(
                "readable{}",
                error.position.map(|at| format!(" at {}:{}", at.line, at.column)).unwrap_or_default()
            ),
            failure(NonSuccessKind::Error, "unreadable", &error.to_string()),
            None,
        );
    }
    for file in report.files.iter().filter(|file| !mentioned.contains(file)) {
        add(file, "no findings".to_owned(), TestCaseStatus::success(), None);
    }
    let mut document = quick_junit::Report::new("taintgate");
    document.add_test_suite(suite);
    out.write_all(document.to_string().map_err(io::Error::other)?.as_bytes())
}
