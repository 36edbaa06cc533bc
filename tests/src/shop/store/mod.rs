//! The shop's pages for a browser, below `/store/`.

use hyper::{HeaderMap, Response};

pub(super) fn answer(name: &str, query: &str, headers: &HeaderMap) -> Response<String> {
    let html = |page: &str| ("text/html; charset=utf-8", page.to_owned());
    let (kind, body) = match name {
        "order" => html(include_str!("order.html")),
        "parts" => html(include_str!("parts.html")),
        "frame" => html(include_str!("frame.html")),
        "login" => html(include_str!("login.html")),
        "member" => html(include_str!("member.html")),
        "session" => {
            let reply = Response::builder().status(303).header("location", "order?welcome");
            return reply
                .header("set-cookie", "member=oolong-7; HttpOnly")
                .body("".into())
                .unwrap();
        }
        "orders" if headers.get("cookie").is_some_and(|cookie| cookie == "member=oolong-7") => {
            ("application/json", r#"{"orders": [{"item": 42, "count": 2}]}"#.into())
        }
        "orders" => return Response::builder().status(401).body("log in first\n".into()).unwrap(),
        "account" if headers.get("cookie").is_some_and(|cookie| cookie == "member=oolong-7") => {
            html("<h1>Your account</h1>")
        }
        "account" => {
            return Response::builder()
                .status(302)
                .header("location", "login")
                .body("".into())
                .unwrap();
        }
        // The login is "ada" and "pässword".
        "cellar"
            if headers
                .get("authorization")
                .is_some_and(|login| login == "Basic YWRhOnDDpHNzd29yZA==") =>
        {
            html("<h1>Rare teas</h1>")
        }
        "cellar" => {
            let reply = Response::builder()
                .status(401)
                .header("www-authenticate", "Basic realm=\"Cellar\"");
            return reply.body("staff only\n".into()).unwrap();
        }
        "manual" => ("application/pdf", "%PDF-1.4\n%%EOF\n".into()),
        "board" => html(include_str!("board.html")),
        "tracked" => html(include_str!("tracked.html")),
        "gallery" => html(
            &["a", "b"].map(|name| format!("<img src='//{name}.test:{query}/items'>")).concat(),
        ),
        "inputs" => html(include_str!("inputs.html")),
        "steps" => html(include_str!("steps.html")),
        "shadow" => {
            html("<div><template shadowrootmode=open><input type=password></template></div>")
        }
        "layout" => html(include_str!("layout.html")),
        "tricky" => html(include_str!("tricky.html")),
        "table" => html(&table(query.parse().unwrap_or(500))),
        "catalogue" => {
            let page = include_str!("catalogue.html");
            html(&page.replace("<!-- rows -->", &catalogue_rows(query)))
        }
        "store.js" => ("text/javascript", include_str!("store.js").into()),
        "invoice" => ("application/octet-stream", "1 teapot\n".into()),
        _ => return Response::builder().status(404).body("no such page\n".into()).unwrap(),
    };
    Response::builder().header("content-type", kind).body(body).unwrap()
}

/// Each row has an input of the type `input`.
fn catalogue_rows(input: &str) -> String {
    let row = |n| {
        format!(
            "<tr><td>{n}<td>Teapot no. {n}<td>in stock<td><input type={input}><td><button>Add</button>"
        )
    };
    (1..=6500).map(row).collect()
}

fn table(rows: usize) -> String {
    let row = |n| format!("<tr><td>{n}<td>Teapot no. {n}<td>{}.50<td><button>Add</button>", n % 90);
    let rows: String = (1..=rows).map(row).collect();
    format!(
        "<!doctype html><title>Items</title><table><tr><th>No.<th>Item<th>Price<th>{rows}</table>"
    )
}
