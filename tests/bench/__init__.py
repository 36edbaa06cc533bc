"""Measures hb beside its peers. `scripts/bench` sets up what this needs."""
