//! Generates the page's TypeScript types, and fails if the file in the repository is stale.

use std::collections::BTreeMap;

use hb_api::record::{Plan, Versions};
use hb_api::routine::{ScheduleProposal, TestBranch};
use hb_api::step::HoldDetail;
use hb_api::workflow::RoutineSaved;
use ts_rs::{Config, TS, TypeVisitor};

use super::*;

const FILE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../ui/page/types.d.ts");

const HEADER: &str = "// Generated from core/daemon/src/web/protocol. \
    To update it, run `HB_BLESS=1 cargo test -p hb-daemon`.\n";

struct Declarations {
    config: Config,
    by_name: BTreeMap<String, String>,
}

impl TypeVisitor for Declarations {
    fn visit<T: TS + ?Sized + 'static>(&mut self) {
        // Only built-in types have no path.
        if T::output_path().is_none() {
            return;
        }
        let declaration = format!("\n{}\n", T::decl(&self.config));
        match self.by_name.insert(T::ident(&self.config), declaration.clone()) {
            Some(earlier) => assert_eq!(earlier, declaration, "two types have one name"),
            None => T::visit_dependencies(self),
        }
    }
}

#[test]
fn typescript_types_match_the_rust_types() {
    let mut all =
        Declarations { config: Config::new().with_large_int("number"), by_name: BTreeMap::new() };
    macro_rules! visit {
        ($($message:ty),*) => { $(all.visit::<$message>();)* };
    }
    visit!(PageCall, FeedCommand, FeedEvent<'static>);
    visit!(HoldDetail, StartedRun, StoppedRuns, SavedAccount, VideoIndex, FrameImage, TraceAddress);
    visit!(
        ShareReview,
        ArchiveLocation,
        RoutinesAndSchedules,
        RoutineSaved,
        RoutineCode,
        TestBranch
    );
    visit!(ScheduleProposal, SettingsView, ProjectList, CopiedText);
    // `RunSetup` names these in a `#[ts(type)]`, which hides them from the visitor.
    visit!(Plan, Versions);
    let text: String = all.by_name.into_values().collect();
    let text: String = text.lines().map(|line| format!("{}\n", line.trim_end())).collect();
    let generated = format!("{HEADER}{text}");
    if std::env::var_os("HB_BLESS").is_some() {
        std::fs::write(FILE, &generated).unwrap();
    }
    let stored = std::fs::read_to_string(FILE).unwrap();
    assert!(stored == generated, "{FILE} is stale. Run this test with HB_BLESS=1.");
}
