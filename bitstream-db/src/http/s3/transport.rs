//! Sends reqsign's requests for credentials: to STS, to single sign-on, or to a metadata service.

use std::io::Read;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use bytes::Bytes;
use reqsign_core::{Error, HttpSend};
use reqwest::blocking::Request;
use url::Url;

use super::settings::Settings;
use crate::http::client::{self, Route};
use crate::http::error::Cause;
use crate::location::Access;

/// How the host name of each of Amazon's services begins, and what AWS's settings call the service.
const SERVICES: [(&str, &str); 3] =
    [("sts.", "sts"), ("portal.sso.", "sso"), ("oidc.", "sso_oidc")];
const MAX_RESPONSE_SIZE: u64 = 1 << 20;

#[derive(Debug)]
pub(super) struct Transport {
    /// The start of one of Amazon's host names, and the endpoint that the user has set in its place.
    /// reqsign itself would ask Amazon in most cases.
    endpoints: Vec<(&'static str, Url)>,
    /// Metadata services speak only plain HTTP.
    may_ask_metadata_service: bool,
    stall: Duration,
    /// Why the last request got no response. reqsign leaves that out of its own errors.
    last_failure: Mutex<Option<Cause>>,
}

impl Transport {
    pub(super) fn new(settings: &Settings, access: &Access) -> Result<Self, String> {
        let mut endpoints = Vec::new();
        for (host_start, service) in SERVICES {
            if let Some(endpoint) = settings.endpoint(service)? {
                endpoints.push((host_start, endpoint));
            }
        }
        Ok(Self {
            endpoints,
            may_ask_metadata_service: access.s3_instance_role,
            stall: access.stall,
            last_failure: Mutex::default(),
        })
    }

    pub(super) fn last_failure(&self) -> MutexGuard<'_, Option<Cause>> {
        self.last_failure.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn send(&self, request: http::Request<Bytes>) -> Result<http::Response<Bytes>, Cause> {
        let network_error = |error: reqwest::Error| Cause::network(&error.without_url());
        let mut request = Request::try_from(request).map_err(network_error)?;
        let configured_url = self.configured_url(request.url());
        let is_for_metadata_service = self.may_ask_metadata_service
            && configured_url.is_none()
            && request.url().scheme() == "http";
        if let Some(url) = configured_url {
            // A signed request keeps its `Host` header, so its signature stays valid.
            *request.url_mut() = url;
        }
        let route = if is_for_metadata_service {
            Route::Direct
        } else {
            client::route_for_secret(request.url())?
        };
        // A timeout that is set on the request covers the whole of the response.
        *request.timeout_mut() = Some(self.stall);

        let client = client::build(route, self.stall).map_err(network_error)?;
        let received = client.execute(request).map_err(network_error)?;
        let mut response = http::Response::new(Bytes::new());
        *response.status_mut() = received.status();
        *response.headers_mut() = received.headers().clone();
        let mut body = Vec::new();
        let mut reader = received.take(MAX_RESPONSE_SIZE);
        reader.read_to_end(&mut body).map_err(|error| Cause::network(&error))?;
        *response.body_mut() = body.into();
        Ok(response)
    }

    /// Where a request for one of Amazon's services goes instead, if the user has set an endpoint.
    fn configured_url(&self, url: &Url) -> Option<Url> {
        let host = url.host_str().filter(|host| host.contains(".amazonaws."))?;
        let (_, endpoint) = self.endpoints.iter().find(|(start, _)| host.starts_with(start))?;
        let mut configured = endpoint.clone();
        configured.set_path(&format!("{}{}", endpoint.path().trim_end_matches('/'), url.path()));
        configured.set_query(url.query());
        Some(configured)
    }
}

impl HttpSend for Transport {
    async fn http_send(
        &self,
        request: http::Request<Bytes>,
    ) -> reqsign_core::Result<http::Response<Bytes>> {
        self.send(request).map_err(|cause| {
            let error = Error::unexpected(cause.to_string());
            *self.last_failure() = Some(cause);
            error
        })
    }
}
