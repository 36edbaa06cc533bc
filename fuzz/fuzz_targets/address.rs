//! Address classification, against the model.
#![no_main]

use hb_policy_model::laws;

libfuzzer_sys::fuzz_target!(|input: (u128, u8, u8)| laws::address(input));
