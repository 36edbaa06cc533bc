//! What a command returns is exact, or says what is missing.
