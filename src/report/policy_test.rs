//! The results of `policy test`, as text and as JUnit XML.

use std::io::{self, Write};

use quick_junit::{NonSuccessKind, TestCase, TestCaseStatus, TestSuite};

use super::Terminal;
use crate::policy_test::{CaseResult, Mismatch, TestRun};
use crate::text::{counted, printable};

pub fn write_text(out: &mut dyn Write, run: &TestRun, terminal: Terminal) -> io::Result<()> {
    for case in run.failures() {
        terminal.write_heading(out, &format!("FAILED {}", case.name))?;
        details(case).iter().try_for_each(|line| writeln!(out, "  {line}"))?;
        writeln!(out)?;
    }
    let failed = run.failures().count();
    write!(out, "{}: {} passed, {failed} failed", counted(run.cases.len(), "case"), run.cases.len() - failed)?;
    if !run.errors.is_empty() {
        write!(out, ", and {}", counted(run.errors.len(), "error"))?;
    }
    writeln!(out)
}

pub fn write_junit(out: &mut dyn Write, run: &TestRun) -> io::Result<()> {
    let mut suite = TestSuite::new("taintgate policy test");
    let mut add = |file: &str, name: &str, fault: Option<(NonSuccessKind, Vec<String>)>| {
        let mut status = TestCaseStatus::success();
        if let Some((kind, lines)) = fault {
            status = TestCaseStatus::non_success(kind);
            status.set_message(lines[0].as_str()).set_description(lines.join("\n"));
        }
        let mut case = TestCase::new(&*printable(name), status);
        case.set_classname(&*printable(file)).extra.insert("file".into(), (&*printable(file)).into());
        suite.add_test_case(case);
    };
    for case in &run.cases {
        add(&case.file, &case.name, (!case.mismatches.is_empty()).then(|| (NonSuccessKind::Failure, details(case))));
    }
    for error in &run.errors {
        let name = error.position.map_or("the file".to_owned(), |at| format!("line {}", at.line));
        add(&error.file, &name, Some((NonSuccessKind::Error, vec![error.to_string()])));
    }
    let mut document = quick_junit::Report::new("taintgate policy test");
    document.add_test_suite(suite);
    out.write_all(document.to_string().map_err(io::Error::other)?.as_bytes())
}

fn details(case: &CaseResult) -> Vec<String> {
    let describe = |Mismatch { location, list, expected, got }: &Mismatch| {
        let place = format!("{}:{}:{}", location.file, location.start.line, location.start.column);
        format!("{place}: {list}: expected [{}], got [{}]", expected.join(", "), got.join(", "))
    };
    let lines = case.mismatches.iter().map(describe).chain(case.evidence.iter().cloned());
    lines.map(|line| printable(&line).into_owned()).collect()
}
