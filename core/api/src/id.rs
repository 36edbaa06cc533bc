//! Random identifiers.

/// Hex digits that a page cannot guess.
pub fn random_hex(digits: usize) -> String {
    let mut bytes = vec![0; digits];
    #[expect(clippy::expect_used, reason = "aws-lc aborts by itself when it has no entropy")]
    aws_lc_rs::rand::fill(&mut bytes).expect("random bytes");
    bytes.iter().filter_map(|byte| char::from_digit(u32::from(byte % 16), 16)).collect()
}
