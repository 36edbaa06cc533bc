//! `[[secret]]`: the site gets the token, and nobody else does.

use hb_tests::{Project, Running};
use serde_json::{Value, json};

use crate::{CONTROL, Proxy, serve};

fn policy(source: &str) -> String {
    format!(
        "default = 'read-only'\nOPEN_SHOP[[private]]\nsite = 'www.shop.test:TLS'\naddresses = ['127.0.0.1']\n\
         [[secret]]\nsite = 'shop.test:TLS'\nheader = 'Authorization'\nprefix = 'Bearer '\n{source}"
    )
}

fn tokens(project: &Project) -> Vec<String> {
    let token = |got: hb_tests::Received| {
        got.headers.get_all("authorization").iter().map(|value| value.to_str().unwrap()).collect()
    };
    project.shop.requests().into_iter().map(token).collect()
}

#[test]
fn secret_goes_only_to_its_site_over_https_and_shows_nowhere() {
    let project = Project::new(&policy("env = 'HB_TEST_TOKEN'"));
    let mut command =
        serve(&project, &[CONTROL[0], CONTROL[1], "--resolve=www.shop.test=127.0.0.1"]);
    let proxy =
        Proxy::from(Running::start(command.env("HB_TEST_TOKEN", "hunter2").env("HB_LOG", "trace")));
    let (shop, mut control) = (&project.shop, project.control());
    let own = "Authorization: mine\r\nAuthorization: too\r\nConnection: authorization\r\n";
    proxy.send("GET", &shop.https("/items"), own, "").reply();
    proxy.get(&shop.http("/items"));
    proxy.get(&shop.https("/items").replace("shop", "www.shop"));
    drop(crate::websocket::open(&project, &proxy));
    let mut wire = proxy.post(&shop.https("/order"), "item=42");
    let hold = control.next("hold");
    let detail = control.call("detail", json!({ "id": hold["id"] })).unwrap();
    control.answer(&hold, true).unwrap();
    wire.reply();
    assert_eq!(tokens(&project), ["Bearer hunter2", "", "", "Bearer hunter2", "Bearer hunter2"]);
    let log = project.audit("state/audit.jsonl");
    assert_eq!(
        (&hold["secrets"], &log[0]["secrets"]),
        (&json!(["authorization"]), &json!(["authorization"]))
    );
    assert!(
        !json!([hold, detail, log, proxy.process.stderr.text()]).to_string().contains("hunter2")
    );
}

#[test]
fn file_is_read_however_it_was_saved_and_again_on_reload() {
    let project = Project::new(&policy("file = 'token'"));
    project.write("token", "hunter1");
    let proxy = Proxy::start(&project, &CONTROL);
    let mut control = project.control();
    let utf16 = "\u{feff}hunter4\r\n".encode_utf16().flat_map(u16::to_le_bytes).collect();
    for (saved, works) in [
        (b"Bearer hunter2\n".to_vec(), true),
        ("\u{feff} hunter3 \r\n\r\n".into(), true),
        (utf16, true),
        (b"a\nb".to_vec(), false),
    ] {
        std::fs::write(project.path("token"), saved).unwrap();
        assert_eq!(control.call("reload", Value::Null).is_ok(), works);
        proxy.get(&project.shop.https("/items"));
    }
    assert_eq!(
        tokens(&project),
        ["Bearer hunter2", "Bearer hunter3", "Bearer hunter4", "Bearer hunter4"]
    );
}

#[test]
fn secret_that_cannot_be_had_stops_the_start_and_is_not_echoed() {
    for (source, flags, said) in [
        ("env = 'HB_TEST_UNSET'", [].as_slice(), "$HB_TEST_UNSET, which is not set"),
        ("env = 'ghp_hunter2hunter2'", &[], "never its value"),
        ("file = 'dotenv'", &[], "NAME= before it"),
        ("file = 'missing'", &[], "cannot use the secret in missing"),
        ("file = 'empty'", &[], "is empty"),
        ("file = 'two'", &[], "has several lines"),
        ("file = 'one'", &["--within=hb-policy.toml"], "--within can only narrow"),
    ] {
        let project = Project::new(&policy(source));
        for (name, text) in [
            ("empty", "\n"),
            ("dotenv", "export API_KEY=hunter2"),
            ("one", "hunter2"),
            ("two", "hunter2\r\nX-Evil: 1"),
        ] {
            project.write(name, text);
        }
        let done = Running::start(&mut serve(&project, flags)).finish();
        done.assert_says(2, &[said, "help:"]);
        assert!(!done.stderr.contains("hunter2"));
    }
}
