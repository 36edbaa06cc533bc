//! `hb op browse`, with a stand-in for the model.

mod api;
mod guards;
mod members;
mod ways;

use serde_json::{Value, json};

pub(crate) fn at(words: &str) -> Value {
    json!({ "type": "ref", "ref": format!("@{words}") })
}

/// A point in a screenshot, which has 0.8 pixels for each of the page's.
fn point(x: u32, y: u32) -> Value {
    json!({ "type": "coordinate", "x": x, "y": y })
}

pub(crate) fn open(page: &str) -> Value {
    json!(["navigate", { "url": format!("https://shop.test:TLS/{page}") }])
}

/// The turns of a model that orders a teapot for Ada.
pub(crate) fn ordering() -> Value {
    json!([
        { "says": ["Plan: fill the form in, and send it.\nOpen the shop.", open("store/order"), "Read it.", ["read_page", {}]] },
        { "says": [
            "Fill it in.", ["form_input", { "target": at("\"Name\""), "value": "Ada" }],
            "Send it.", ["left_click", { "target": at("Place the order") }], ["get_page_text", {}],
        ] },
        { "says": ["The teapot is ordered."] },
    ])
}
