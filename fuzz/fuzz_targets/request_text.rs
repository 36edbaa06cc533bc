//! Target parsing, path rules and GraphQL.
#![no_main]

use hb_policy_model::laws;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| laws::request_text(&String::from_utf8_lossy(bytes)));
