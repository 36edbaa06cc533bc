//! Structured policies and requests, against the model and every law of decisions.
#![no_main]

use hb_policy_model::{Case, laws};

libfuzzer_sys::fuzz_target!(|case: Case| laws::DECISION_LAWS.iter().for_each(|law| law(&case)));
