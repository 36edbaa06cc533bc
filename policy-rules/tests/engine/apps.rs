//! The tiers of a desktop's apps.

use hb_policy::AppTier::{ClickOnly, Full, OffLimits, ViewOnly};
use hb_policy::{App, AppTier, AppUse, Policy};

fn policy(apps: &str) -> Policy {
    Policy::parse(format!("[apps]\n{apps}").as_bytes()).unwrap()
}

/// From `PROGRAM/CLAIM/CATEGORY/TITLE`.
fn app(text: &str) -> App {
    let mut parts = text.splitn(4, '/');
    let mut next = || parts.next().filter(|part| !part.is_empty()).map(String::from);
    let [programs, claims, categories] = [(); 3].map(|()| Vec::from_iter(next()));
    App { programs, claims, categories, title: next().unwrap_or_default() }
}

#[track_caller]
fn check(policy: &Policy, cases: &[(&str, AppTier)]) {
    for (text, tier) in cases {
        assert_eq!(policy.judge_app(&app(text)).tier, *tier, "{text}");
    }
}

#[test]
fn each_tier_allows_its_own_uses() {
    let uses = |tier: AppTier| {
        [AppUse::View, AppUse::Click, AppUse::Type].map(|action| tier.allows(action))
    };
    assert_eq!(
        [Full, ClickOnly, ViewOnly, OffLimits].map(uses),
        [[true; 3], [true, true, false], [true, false, false], [false; 3]]
    );
}

#[test]
fn fixed_kinds_are_off_limits_under_the_widest_policy() {
    let widest =
        policy("full = ['*']\nunlock = ['medical', 'legal', 'government', 'send-screens']");
    for (text, kind) in [
        ("claude-desktop", "AI app"),
        ("chromium///ChatGPT - Chromium", "AI app"),
        ("chromium///(2) Your turn · hb - Chromium", "card page"),
        ("keepassxc", "password"),
        ("python3/org.gnome.World.Secrets", "password"),
        ("ledger//Finance", "banking"),
        ("pinentry-gtk-2", "permission"),
        ("xterm/Mousepad", "terminal"),
        ("renamed/XTerm", "terminal"),
        ("new-one//TerminalEmulator", "terminal"),
        ("rofi", "launcher"),
        ("/Mousepad", "cannot tell"),
    ] {
        let ruling = widest.judge_app(&app(text));
        assert!(ruling.tier == OffLimits && ruling.why.contains(kind), "{text}: {ruling:?}");
    }
    check(
        &widest,
        &[("mousepad///~/hb - Mousepad", Full), ("chromium///terminal 2 - Search", Full)],
    );
}

#[test]
fn kinds_that_are_closed_by_default_open_only_with_their_own_key() {
    let cases = [
        ("gnumed", "medical"),
        ("j-lawyer-client", "legal"),
        ("AusweisApp2", "government"),
        ("slack", "send-screens"),
        ("other//Email", "send-screens"),
        ("thunderbird/Msgcompose/Email", "send-screens"),
        ("chromium///Compose Mail - Webmail - Chromium", "send-screens"),
    ];
    for (text, key) in cases {
        check(&policy("full = ['*']"), &[(text, OffLimits)]);
        for (_, unlocked) in cases {
            let tier = if unlocked == key { Full } else { OffLimits };
            check(&policy(&format!("unlock = ['{unlocked}']")), &[(text, tier)]);
        }
    }
    check(
        &Policy::default(),
        &[("thunderbird/Mail/Email/Inbox", Full), ("other/thunderbird/Email", OffLimits)],
    );
}

#[test]
fn only_the_program_loosens_and_the_strictest_entry_wins() {
    let policy = policy(
        "default = 'View_Only'\nfull = [' /usr/bin/Mousepad ', 'chrom*', 'both']\nclick_only = ['both', { title = 'x' }]
         production = [{ app = 'chromium', title = 'PROD' }]\npersonal_data = ['org.example.People.desktop']",
    );
    check(
        &policy,
        &[
            ("mousepad", Full),
            ("other", ViewOnly),
            ("other/mousepad", ViewOnly),
            ("other.mousepad", ViewOnly),
            ("other///x", ViewOnly),
            ("mousepad///a box", ClickOnly),
            ("both", ClickOnly),
            ("chromium///staging", Full),
            ("chromium///db.prod.example", OffLimits),
            ("mousepad///prod", Full),
            ("mousepad/org.example.People", OffLimits),
        ],
    );
    let why = policy.judge_app(&app("chromium///secret prod")).why;
    assert_eq!(why, r#"the policy has "chromium" with "PROD" in its title in apps.production"#);
}

#[test]
fn policy_within_another_only_narrows() {
    let mut own = policy("unlock = ['medical']\nclick_only = ['a']");
    own.narrow(policy("full = ['a']\nview_only = ['b']\nunlock = ['legal']"));
    check(
        &own,
        &[
            ("a", ClickOnly),
            ("b", ViewOnly),
            ("c", Full),
            ("gnumed", OffLimits),
            ("clio", OffLimits),
        ],
    );
}

#[test]
fn entry_that_cannot_do_what_it_says_is_an_error() {
    let many = format!("full = [{}]", "'a', ".repeat(1001));
    for (text, words) in [
        ("full = ['XTerm']", "always off limits"),
        ("view_only = ['keepassxc']", "always off limits"),
        ("click_only = ['slack']", "unlock = [\"send-screens\"]"),
        ("unlock = ['terminals']", "cannot be"),
        ("full = [{ title = 'safe' }]", "only restrict"),
        ("off_limits = ['a, b']", "one app's name"),
        ("off_limits = ['']", "empty"),
        ("off_limits = ['a\u{200b}']", "invisible"),
        ("off_limits = 'a'", "brackets"),
        ("click-only = ['a']", "click_only"),
        (&many, "over 1000"),
    ] {
        let error = Policy::parse(format!("[apps]\n{text}").as_bytes()).unwrap_err().to_string();
        assert!(error.contains(words), "{text}: {error}");
    }
}
