//! The worker's routes.

use std::sync::Arc;

use axum::extract::State;
use axum::http::{StatusCode, header};
use axum::response::IntoResponse;
use axum::routing::get;
use axum::{Json, Router};
use tokio::net::TcpListener;

use super::StatusRegistry;

type Shared = State<Arc<StatusRegistry>>;

pub async fn serve(listener: TcpListener, status: Arc<StatusRegistry>) -> std::io::Result<()> {
    let routes = Router::new()
        .route("/status", get(async |State(status): Shared| Json(status.report())))
        .route("/metrics", get(metrics))
        .route("/healthz", get(async |State(status): Shared| probe(status.is_alive(), "the engine is stuck\n")))
        .route("/readyz", get(async |State(status): Shared| probe(status.is_ready(), "not ready; /status says why\n")));
    axum::serve(listener, routes.with_state(status)).await
}

async fn metrics(State(status): Shared) -> impl IntoResponse {
    match status.metrics.render(&status.report()) {
        Ok(text) => Ok(([(header::CONTENT_TYPE, prometheus::TEXT_FORMAT)], text)),
        Err(error) => Err((StatusCode::INTERNAL_SERVER_ERROR, error.to_string())),
    }
}

fn probe(is_well: bool, otherwise: &'static str) -> (StatusCode, &'static str) {
    if is_well { (StatusCode::OK, "ok\n") } else { (StatusCode::SERVICE_UNAVAILABLE, otherwise) }
}
