//! The policy parser and the linter.
#![no_main]

use hb_policy_model::laws;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| laws::policy_file(bytes));
