//! The response to a request that is not granted.

use std::fmt::{self, Display};
use std::io;

use axum::http::header::WWW_AUTHENTICATE;
use axum::http::{HeaderValue, StatusCode};
use axum::response::{IntoResponse, Response};

pub(super) struct Refusal {
    status: StatusCode,
    /// A sentence for the client.
    reason: String,
}

impl Refusal {
    pub(super) fn new(status: StatusCode, reason: impl Display) -> Self {
        Self { status, reason: reason.to_string() }
    }

    pub(super) fn bad_request(reason: impl Display) -> Self {
        Self::new(StatusCode::BAD_REQUEST, reason)
    }

    pub(super) fn not_found() -> Self {
        Self::new(StatusCode::NOT_FOUND, "there is no such file")
    }

    /// For a failure of the server's own. The cause goes only to the log, since it names local files.
    pub(super) fn internal(error: impl Display) -> Self {
        log::error!("{error}");
        Self::new(StatusCode::INTERNAL_SERVER_ERROR, "the server's log has the cause")
    }

    /// For a file that could not be read.
    pub(super) fn unreadable(error: io::Error) -> Self {
        if error.kind() == io::ErrorKind::NotFound {
            Self::not_found()
        } else {
            Self::internal(error)
        }
    }
}

impl Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}, {}", self.status.as_u16(), self.reason.escape_debug())
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        let mut response = (self.status, self.reason + "\n").into_response();
        if self.status == StatusCode::UNAUTHORIZED {
            for challenge in ["Bearer", "Basic realm=\"the password is your token\""] {
                response
                    .headers_mut()
                    .append(WWW_AUTHENTICATE, HeaderValue::from_static(challenge));
            }
        }
        response
    }
}
