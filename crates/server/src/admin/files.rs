//! The console's static files. They hold no data of this server, so they need no token.

use axum::Router;
use axum::routing::get;
use http::header::CONTENT_TYPE;

/// Each file's path on the listener, its media type and its text.
macro_rules! files {
    ($($media_type:literal: $($name:literal)*;)*) => {
        [$($((concat!("/console/", $name), $media_type, include_str!(concat!("console/", $name))),)*)*]
    };
}

pub(super) fn routes<S: Clone + Send + Sync + 'static>() -> Router<S> {
    let page = ("/", "text/html; charset=utf-8", include_str!("console/index.html"));
    let files = files! {
        "image/svg+xml": "icon.svg";
        "text/css; charset=utf-8":
            "theme.css" "layout.css" "widgets.css" "lists.css" "overview.css" "health.css"
            "pages.css";
        "text/javascript; charset=utf-8":
            "api.js" "app.js" "chart.js" "controls.js" "dom.js" "form.js" "json.js" "lists.js"
            "live.js" "parts.js" "session.js" "trail.js" "widgets.js"
            "pages/agents.js" "pages/approvals.js" "pages/audit.js" "pages/health.js"
            "pages/overview.js" "pages/payments.js" "pages/sign-in.js" "pages/skill.js"
            "pages/task.js" "pages/tasks.js" "pages/webhooks.js";
    };
    files.into_iter().chain([page]).fold(Router::new(), |routes, (path, media_type, text)| {
        routes.route(path, get(async move || ([(CONTENT_TYPE, media_type)], text)))
    })
}
