//! What is kept of a URL that is stored.

use hb_policy::{Keep, mask_url};

fn kept(rest: &str, keep: Keep) -> String {
    let masked = mask_url(&format!("https://a.test{rest}"), keep);
    assert_eq!(mask_url(&masked, keep), masked, "masking twice changes nothing");
    masked.strip_prefix("https://a.test").unwrap().into()
}

#[test]
fn names_stay_and_values_go() {
    for (rest, expected) in [
        ("/?ticket=ST-1&q=tea&empty=&flag", "/?ticket=[masked]&q=[masked]&empty=&flag"),
        ("/?a=1;b=2#c=3", "/?a=[masked]"),
        ("/?493817", "/?[masked]"),
        ("/?Zk3v9QxT7bLm2WpA8cYd==", "/?[masked]"),
        ("/cart;jsessionid=1A2B/view", "/cart;jsessionid=[masked]/view"),
        ("/(S(lit3py55t21z5v55vlm25s55))/a.aspx", "/[masked]/a.aspx"),
        ("/reset/ghp_aaaaaaaaaaaaaaaaaaaaaaaa", "/reset/[masked]"),
        ("/services/T0001/B0002/XXXXXXXXXXXXXXXXXXXXXXXX", "/services/T0001/B0002/[masked]"),
        ("/bot123456:ABC-DEF1234ghIkl-zyx57W2v1u123ew11/send", "/[masked]/send"),
        ("/verify/11111111-2222-4333-8444-555555555555", "/verify/[masked]"),
        ("/token/4f9a2c71", "/token/[masked]"),
        ("/go/https%3A%2F%2Fb.test%2F%3Ftoken%3Dx", "/go/[masked]"),
    ] {
        assert_eq!(kept(rest, Keep::Names), expected);
    }
}

#[test]
fn ordinary_paths_stay_whole() {
    for path in [
        "/blog/how-to-install-python-3-on-debian-12",
        "/packages/requests-2.31.0-py3-none-any.whl",
        "/numpy-2.1.0-cp311-cp311-manylinux_2_17_x86_64.manylinux2014_x86_64.whl",
        "/ann/shop.git/git-upload-pack",
        "/api/Microsoft.Extensions.DependencyInjection",
        "/pkg.v1.OrderService/CreateCustomerOrder",
        "/wiki/%E6%97%A5%E6%9C%AC%E3%81%AE%E6%AD%B4%E5%8F%B2",
        "/orders/1234567/password/change/",
    ] {
        assert_eq!(kept(path, Keep::Names), path);
    }
}

#[test]
fn nearly_every_random_segment_is_masked() {
    let alphabets = [
        "0123456789abcdef",
        "0123456789abcdefghijklmnopqrstuvwxyz",
        "ABCDEFGHIJKLMNOPQRSTUVWXYZ234567",
        "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ",
        "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_",
    ];
    let mut random = fastrand::Rng::with_seed(7);
    for alphabet in alphabets.map(str::as_bytes) {
        for (length, most_missed) in [(22, 250), (32, 30), (43, 5)] {
            let mut is_missed = || {
                let token: String =
                    (0..length).map(|_| char::from(*random.choice(alphabet).unwrap())).collect();
                kept(&format!("/a/{token}"), Keep::Names) != "/a/[masked]"
            };
            let missed = (0..10_000).filter(|_| is_missed()).count();
            assert!(
                missed <= most_missed,
                "{missed} in 10,000 of {length} from {}",
                alphabet.len()
            );
        }
    }
}

#[test]
fn plain_values_can_be_kept_and_all_but_the_origin_dropped() {
    let rest = "/a?q=tea+pot&SAMLResponse=PHN&x=Zk3v9QxT7bLm2WpA8cYd&next=%2Fb%3Fcode%3D1";
    let expected = "/a?q=tea+pot&SAMLResponse=[masked]&x=[masked]&next=[masked]";
    assert_eq!(kept(rest, Keep::PlainValues), expected);
    assert_eq!(kept(rest, Keep::Origin), "/");
}

#[test]
fn other_forms_of_url_lose_their_secrets_too() {
    for (url, expected) in [
        ("https://ann:pw@a.test:8443/b", "https://a.test:8443/b"),
        ("//ann:pw@a.test/b", "//a.test/b"),
        ("/b?c=d", "/b?c=[masked]"),
        ("data:text/plain,pw", "data:[masked]"),
        ("about:blank", "about:blank"),
    ] {
        assert_eq!(mask_url(url, Keep::Names), expected);
    }
    assert!(mask_url(&"/a".repeat(30_000), Keep::Names).len() <= 2000);
}
