//! The socket through which a caller labels its own processes, and can do nothing else.

use axum::{
    extract::Request,
    middleware::{self, Next},
    response::Response,
};
use tonic::{Status, service::Routes};

/// It has a folder of its own, so that a container can be given that alone.
pub const USUAL_LABEL_SOCKET: &str = "/run/renderprof/labels/api.sock";
const SET_LABELS: &str = "/renderprof.v1.ProfilerService/SetLabels";
/// These tell nothing of the host, and tools such as grpcurl need them.
const OTHER_SERVICES: [&str; 2] = ["/grpc.health.", "/grpc.reflection."];

pub fn for_labels_alone(routes: Routes) -> Routes {
    routes.into_axum_router().layer(middleware::from_fn(refuse_other_calls)).into()
}

async fn refuse_other_calls(request: Request, next: Next) -> Response {
    let path = request.uri().path();
    if path == SET_LABELS || OTHER_SERVICES.iter().any(|start| path.starts_with(start)) {
        return next.run(request).await;
    }
    Status::permission_denied("this socket only sets labels; ask the daemon's full socket")
        .into_http()
}
