//! Fixed blocks, built in and the policy's own.

use hb_policy::Tier;

use crate::{assert_outcomes, case, policy};

#[test]
fn each_category_is_blocked_in_each_region_whatever_the_policy_says() {
    let hosts = "chatgpt.com claude.ai chat.mistral.ai felo.ai chat.deepseek.com my.1password.com vault.bitwarden.eu
        keepersecurity.jp secure.chase.com www.n26.com direct.bk.mufg.jp mybank.icbc.com.cn any.bank
        www.schwab.com degiro.nl www.sbisec.co.jp futunn.com coinbase.com bitvavo.com bitflyer.com okx.com
        WWW.PayPal.com. wise.com paypay.ne.jp auth.alipay.com dashboard.stripe.com";
    for host in hosts.split_whitespace() {
        let text =
            format!("writable = ['{host}:8443']\n[[rule]]\nsite = '{host}:8443'\naction = 'allow'");
        assert_outcomes(&text, &[(&format!("GET https://{host}:8443/"), "fixed-block")]);
    }
}

#[test]
fn api_hosts_and_look_alikes_are_not() {
    let hosts = "api.openai.com api.anthropic.com generativelanguage.googleapis.com api.deepseek.com api.mistral.ai
        api.perplexity.ai api.poe.com api.meta.ai api.kimi.ai openapi.felo.ai chat-api.you.com api.x.ai js.stripe.com www.google.com notpaypal.com paypal.com.other.test";
    for host in hosts.split_whitespace() {
        assert_outcomes("", &[(&format!("GET https://{host}/"), "ask")]);
    }
}

#[test]
fn policys_own_fixed_entry_outranks_flags_and_more_specific_entries() {
    let mut policy = policy(
        "fixed = ['prod.test']\nwritable = ['api.prod.test:443']\nblocked = ['x.prod.test']",
    );
    policy.add(Tier::Writable, "prod.test:443").unwrap();
    for host in ["prod.test", "api.prod.test", "x.prod.test", "y.prod.test:9"] {
        assert_eq!(case(&format!("GET https://{host}/")).outcome(&policy), "fixed-block");
    }
}

#[test]
fn refusal_names_the_category_and_the_domain() {
    let explained = case("GET https://secure.chase.com/").explain(&policy(""));
    assert!(explained.cause.contains("is a bank"), "{explained:?}");
    assert_eq!(explained.basis.unwrap().to_string(), r#"banks = "chase.com""#);
}
