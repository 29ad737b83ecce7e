//! The worker's routes.

use std::sync::Arc;

use axum::extract::State;
use axum::http::{StatusCode, header};
use axum::response::IntoResponse;
use axum::routing::get;
use axum::{Json, Router};
use tokio::net::TcpListener;

use super::Board;

type Shared = State<Arc<Board>>;

pub async fn serve(listener: TcpListener, board: Arc<Board>) -> std::io::Result<()> {
    let routes = Router::new()
        .route("/status", get(async |State(board): Shared| Json(board.report())))
        .route("/metrics", get(metrics))
        .route("/healthz", get(async |State(board): Shared| probe(board.is_alive(), "the engine is stuck\n")))
        .route("/readyz", get(async |State(board): Shared| probe(board.is_ready(), "not ready; /status says why\n")));
    axum::serve(listener, routes.with_state(board)).await
}

async fn metrics(State(board): Shared) -> impl IntoResponse {
    match board.metrics.render(&board.report()) {
        Ok(text) => Ok(([(header::CONTENT_TYPE, prometheus::TEXT_FORMAT)], text)),
        Err(error) => Err((StatusCode::INTERNAL_SERVER_ERROR, error.to_string())),
    }
}

fn probe(is_well: bool, otherwise: &'static str) -> (StatusCode, &'static str) {
    if is_well { (StatusCode::OK, "ok\n") } else { (StatusCode::SERVICE_UNAVAILABLE, otherwise) }
}
