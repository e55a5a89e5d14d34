//! The dashboard and the API's description, which are part of the binary and hold no data.

use http::{HeaderValue, StatusCode};

use crate::net::{Reply, reply};

const SCRIPT: &str = "text/javascript; charset=utf-8";

pub(super) fn find(path: &str) -> Option<Reply> {
    let (kind, text) = match path {
        "/" => ("text/html; charset=utf-8", include_str!("dashboard/index.html")),
        "/style.css" => ("text/css; charset=utf-8", include_str!("dashboard/style.css")),
        "/icon.svg" => ("image/svg+xml", include_str!("dashboard/icon.svg")),
        "/main.js" => (SCRIPT, include_str!("dashboard/main.js")),
        "/api.js" => (SCRIPT, include_str!("dashboard/api.js")),
        "/chart.js" => (SCRIPT, include_str!("dashboard/chart.js")),
        "/clients.js" => (SCRIPT, include_str!("dashboard/clients.js")),
        "/dom.js" => (SCRIPT, include_str!("dashboard/dom.js")),
        "/fleet.js" => (SCRIPT, include_str!("dashboard/fleet.js")),
        "/rules.js" => (SCRIPT, include_str!("dashboard/rules.js")),
        "/traffic.js" => (SCRIPT, include_str!("dashboard/traffic.js")),
        "/openapi.json" => ("application/json", include_str!("openapi.json")),
        _ => return None,
    };
    Some(reply(StatusCode::OK, HeaderValue::from_static(kind), text))
}
