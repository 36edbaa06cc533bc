//! Presets, the inference that those of models let pass, and the secrets that they add.

use hb_policy::{Policy, Request, Target, preset_names};

use super::{assert_outcomes, assert_refused, case, now, policy, post};

const JSON: &str = "application/json";

#[test]
fn every_preset_loads_has_no_findings_and_holds_other_writes() {
    for name in preset_names() {
        let (typed, site) = if name == "github" {
            (name.into(), "github.com")
        } else {
            (format!("{name}=a.test"), "a.test")
        };
        let mut policy = Policy::default();
        policy.add_preset(&typed).unwrap();
        assert_eq!(case(&format!("GET https://{site}/")).outcome(&policy), "allow", "{name}");
        assert_eq!(
            post(&policy, &format!("https://{site}/v1/files"), JSON, "{}"),
            "hold",
            "{name}"
        );
        let alone = hb_policy::preset_text(name).unwrap().replace("\"SITE\"", "\"a.test\"");
        assert_eq!(super::policy(&alone).lint(now()), [], "{name}");
    }
}

#[test]
fn users_own_entries_win_over_a_presets() {
    assert_outcomes(
        "use = ['github']\nblocked = ['github.com']",
        &[("GET https://api.github.com/", "blocked-site")],
    );
    assert_outcomes(
        "use = ['github']\nwritable = ['github.com']",
        &[("POST https://github.com/", "allow")],
    );
    let explained = case("GET https://gitlab.com/").explain(&policy("\nuse = ['gitlab']"));
    let basis = explained.basis.unwrap();
    assert_eq!(
        (basis.to_string().as_str(), basis.line()),
        ("preset gitlab: read_only = \"gitlab.com\"", Some(2))
    );
}

#[test]
fn graphql_queries_and_audits_pass_and_mutations_wait() {
    let policy = policy("use = ['github', 'gitlab', { preset = 'npm', site = 'a.test' }]");
    for url in ["https://api.github.com/graphql", "https://gitlab.com/api/graphql"] {
        assert_eq!(post(&policy, url, JSON, r#"{"query":"{ viewer { login } }"}"#), "allow");
        assert_eq!(post(&policy, url, JSON, r#"{"query":"mutation { deleteRef }"}"#), "hold");
    }
    let audit = "https://a.test/-/npm/v1/security/advisories/bulk";
    assert_eq!(post(&policy, audit, JSON, r#"{"methods":["1.1.2"]}"#), "allow");
    let new_file = "https://a.test/api/v1/repos/me/app/contents/-/npm/v1/security/audits";
    assert_eq!(post(&policy, new_file, JSON, r#"{"content":"aGk="}"#), "hold");
    assert_eq!(case("PUT https://a.test/left-pad").outcome(&policy), "hold");
}

#[test]
fn inference_passes_unless_the_server_would_run_or_fetch_something() {
    let policy = policy("use = ['anthropic', 'openai']");
    let block = |block: &str| {
        format!(r#"{{"model":"m","messages":[{{"role":"user","content":[{block}]}}]}}"#)
    };
    let anthropic = [
        (block(r#"{"type":"text","text":"see https://a.test, and web_search"}"#), "allow"),
        (block(r#"{"type":"image","source":{"type":"base64","data":"AAAA"}}"#), "allow"),
        (block(r#"{"type":"tool_use","name":"fetch","input":{"url":"https://a.test","tools":["x"]}}"#), "allow"),
        (r#"{"tools":[{"name":"a","input_schema":{"type":"object","properties":{"url":{"type":"string"}}}}]}"#.into(), "allow"),
        (r#"{"tools":[{"type":"bash_20250124"},{"type":"custom"},{"type":null}],"mcp_servers":[]}"#.into(), "allow"),
        (r#"{"tools":[{"type":"web_search_20250305","name":"web_search"}]}"#.into(), "hold"),
        (r#"{"tools":[{"type":"bash_code_execution_20270101"}]}"#.into(), "hold"),
        (r#"{"tools":[{"type":"web_fetch_20250910","type":"custom"}],"tools":[]}"#.into(), "hold"),
        (r#"{"Tools":[{"\u0074ype":"web_fetch_20250910"}]}"#.into(), "hold"),
        (r#"{"mcp_servers":[{"name":"a"}]}"#.into(), "hold"),
        (r#"{"container":"c1"}"#.into(), "hold"),
        (block(r#"{"type":"image","source":{"type":"url","url":"https://a.test/"}}"#), "hold"),
        (block(r#"{"type":"tool_result","content":[{"type":"document","source":{"url":"https://a.test/"}}]}"#), "hold"),
        (block(r#"{"type":"tool_addition","tool":{"definition":{"type":"web_fetch_20250910"}}}"#), "hold"),
        (r#"{} {"container":"c1"}"#.into(), "hold"),
        ("[]".into(), "hold"),
    ];
    for (body, expected) in anthropic {
        assert_eq!(
            post(&policy, "https://api.anthropic.com/v1/messages?beta=true", JSON, &body),
            expected,
            "{body}"
        );
    }
    for (body, expected) in [
        (
            r#"{"input":[{"content":[{"image_url":"data:image/png;base64,AA"}]}],"tools":[{"type":"function"}]}"#,
            "allow",
        ),
        (
            r#"{"input":[{"content":[{"type":"input_image","image_url":"https://a.test/"}]}]}"#,
            "hold",
        ),
        (r#"{"input":[{"content":[{"type":"input_file","file_url":"https://a.test/"}]}]}"#, "hold"),
        (r#"{"messages":[{"content":[{"image_url":{"url":"https://a.test/"}}]}]}"#, "hold"),
        (r#"{"tools":[{"type":"namespace","tools":[{"type":"mcp"}]}]}"#, "hold"),
        (r#"{"tools":[{"type":"computer_use_preview"},{"type":"web_search"}]}"#, "hold"),
        (r#"{"tools":[{"type":"tool_search","execution":"client"}]}"#, "allow"),
        (r#"{"tools":[{"environment":{"type":"local"},"type":"shell"}]}"#, "allow"),
        (r#"{"tools":[{"type":"shell"}]}"#, "hold"),
        (r#"{"tools":[{"type":"shell","execution":"client"}]}"#, "hold"),
        (r#"{"tools":[{"type":"shell","environment":{"type":"container_auto"}}]}"#, "hold"),
        (
            r#"{"tools":[{"type":"shell","environment":{"type":"local","Type":"container_auto"}}]}"#,
            "hold",
        ),
        (r#"{"tools":[{"type":"tool_search","execution":"client","execution":"server"}]}"#, "hold"),
        (r#"{"input":[{"content":[{"annotations":[{"url":"https://a.test/"}]}]}]}"#, "allow"),
        (r#"{"model":"ft:gpt-4.1:acme-research::x"}"#, "allow"),
        (r#"{"model":"gpt-4o-search-preview"}"#, "hold"),
        (r#"{"web_search_options":{}}"#, "hold"),
        (r#"{"prompt":{"id":"stored"}}"#, "hold"),
    ] {
        assert_eq!(
            post(&policy, "https://api.openai.com/v1/responses", JSON, body),
            expected,
            "{body}"
        );
    }
    assert_eq!(post(&policy, "https://api.anthropic.com/v1/messages/batches", JSON, "{}"), "hold");
    assert_eq!(post(&policy, "https://api.anthropic.com/v1/messages", "text/plain", "{}"), "hold");
}

#[test]
fn key_is_only_for_a_programs_plain_post_to_a_path_of_inference() {
    let mut policy = policy("use = ['openai']");
    let gets_key = |method, path: &str, header: Option<(&str, &str)>| {
        let target = Target::parse(&format!("https://api.openai.com{path}")).unwrap();
        let request = Request::new(
            method,
            target,
            header.map(|(name, value)| (name, value.as_bytes())),
            false,
        );
        policy.secrets()[0].is_added_to(&request.unwrap())
    };
    assert!(gets_key("POST", "/v1/chat/completions", None));
    assert!(!gets_key("GET", "/v1/chat/completions", None));
    assert!(!gets_key("POST", "/v1/files", None));
    assert!(!gets_key("POST", "/v1/responses/%2e%2e/files", None));
    for header in [
        ("origin", "https://a.test"),
        ("x-original-url", "/v1/files"),
        ("x-http-method-override", "GET"),
    ] {
        assert!(!gets_key("POST", "/v1/responses", Some(header)), "{header:?}");
    }
    policy.restrict_for_browser();
    assert!(policy.secrets().is_empty());
}

#[test]
fn users_own_secret_replaces_a_presets_only_where_it_applies() {
    let own = "use = ['anthropic']\n[[secret]]\nsite = 'api.anthropic.com'\nheader = 'x-api-key'\nenv = 'MINE'";
    let presets = |text: &str| -> Vec<_> {
        policy(text).secrets().iter().map(|secret| secret.preset).collect()
    };
    assert_eq!(presets(own), [None]);
    assert_eq!(presets(&format!("{own}\npaths = ['/v1/models']")), [None, Some("anthropic")]);
}

#[test]
fn mistakes_in_use_are_explained() {
    assert_refused(&[
        ("use = ['pypi']", "needs none"),
        ("use = ['git']", "needs a site"),
        ("use = [{ preset = 'github', site = 'a.test' }]", "use the preset git"),
        ("use = [{ preset = 'git', site = '*.com' }]", "public suffix"),
        ("use = [{ preset = 'git', site = 'a.test\"]\\nwritable=[\"b.test' }]", "is not a site"),
        ("use = 'github'", "in brackets"),
    ]);
}
