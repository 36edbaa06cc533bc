//! The laws, on seeded random input. `HB_SEED` and `HB_CASES` choose other or more input.

use std::collections::BTreeMap;

use arbitrary::{Arbitrary, Unstructured};
use fastrand::Rng;
use hb_policy_model::{Case, laws};

fn each_seed(mut check: impl FnMut(&mut Rng)) {
    let setting =
        |name, default| std::env::var(name).map_or(default, |value| value.parse().unwrap());
    let first: u64 = setting("HB_SEED", 0);
    for seed in first..first + setting("HB_CASES", 2000) {
        let run = std::panic::AssertUnwindSafe(|| check(&mut Rng::with_seed(seed)));
        assert!(
            std::panic::catch_unwind(run).is_ok(),
            "to see this again, set HB_SEED={seed} HB_CASES=1"
        );
    }
}

fn each<T: for<'a> Arbitrary<'a>>(mut check: impl FnMut(T)) {
    each_seed(|random| {
        let mut bytes = [0; 512];
        random.fill(&mut bytes);
        check(Unstructured::new(&bytes).arbitrary().unwrap());
    });
}

macro_rules! hold_for_each_case {
    ($($law:ident),*) => {$(
        #[test]
        fn $law() {
            each(|case: Case| laws::$law(&case));
        }
    )*};
}

hold_for_each_case!(
    engine_agrees_with_the_model,
    order_and_duplicates_do_not_matter,
    adding_a_block_never_grants,
    all_spellings_get_one_verdict,
    no_rule_or_answer_opens_a_closed_address_or_a_fixed_block,
    advice_gives_the_verdict_that_it_promises,
    shadowed_and_expired_entries_can_be_removed
);

#[test]
fn random_cases_reach_every_outcome_often() {
    let mut counts = BTreeMap::<_, usize>::new();
    each(|case: Case| *counts.entry(case.modelled()).or_default() += 1);
    let total: usize = counts.values().sum();
    assert!(counts.len() == 9 && counts.values().all(|count| count * 50 > total), "{counts:?}");
}

#[test]
fn addresses_are_classed_as_the_model_does() {
    each(laws::address);
}

#[test]
fn no_text_slips_past_a_block_or_a_rule() {
    let pieces = r#"https:// a.test . .. / / / api admin secret search %2f %2e %25 %61 %00 ; \ @ : # ? [ ] ::1 0x7f ü { } " """ query"#;
    let pieces: Vec<_> = pieces.split(' ').chain(["\n", " "]).collect();
    each_seed(|random| {
        let start = random.choice(["", "https://", "api/"]).unwrap();
        let rest: String =
            (0..random.usize(1..7)).map(|_| *random.choice(&pieces).unwrap()).collect();
        laws::request_text(&format!("{start}{rest}"));
    });
}

#[test]
fn damaged_policy_is_refused_or_opens_nothing_that_is_fixed() {
    let whole = hb_policy::STARTER.replace("\n  # ", "\n  ").replace("\n# [[", "\n[[");
    let whole = ["site", "methods", "path", "action", "addresses"]
        .iter()
        .fold(whole, |text, key| text.replace(&format!("# {key} ="), &format!("{key} =")));
    hb_policy::Policy::parse(whole.as_bytes()).unwrap();
    each_seed(|random| {
        let mut bytes = whole.clone().into_bytes();
        let at = random.usize(..bytes.len());
        bytes[at] = random.u8(..);
        laws::policy_file(&bytes);
    });
}
