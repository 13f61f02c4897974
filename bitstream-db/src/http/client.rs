//! The HTTP client's settings, and the rule that keeps secrets off unencrypted networks.

use std::time::Duration;

use reqwest::blocking::Client;
use reqwest::redirect::Policy;
use url::{Host, Url};

use super::error::Cause;
use super::tls;

/// Whether requests go through the proxy that the environment names.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Route {
    ProxyAllowed,
    Direct,
}

/// Makes a client that follows no redirects. It gives up on a server that is silent for `stall`.
pub(super) fn build(route: Route, stall: Duration) -> reqwest::Result<Client> {
    let mut builder = Client::builder()
        .timeout(stall)
        .redirect(Policy::none())
        .user_agent(concat!("almacl/", env!("CARGO_PKG_VERSION")))
        .tls_backend_preconfigured(tls::client_config());
    if route == Route::Direct {
        builder = builder.no_proxy();
    }
    builder.build()
}

/// How a request that carries a secret may reach `url`. Over plain HTTP it must stay on this
/// machine, so it cannot take a proxy either.
pub(super) fn route_for_secret(url: &Url) -> Result<Route, Cause> {
    if url.scheme() == "https" {
        return Ok(Route::ProxyAllowed);
    }
    let is_loopback = match url.host() {
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        host => host == Some(Host::Domain("localhost")),
    };
    if is_loopback {
        return Ok(Route::Direct);
    }
    Err(Cause::Settings(
        "a token is never sent over plain HTTP beyond loopback; use https://".to_owned(),
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_secret_travels_in_the_clear_only_on_loopback() {
        let route = |url: &str| route_for_secret(&url.parse().unwrap()).ok();
        for url in ["http://127.0.0.1/", "http://[::1]:80/", "http://LOCALHOST:8420/"] {
            assert_eq!(route(url), Some(Route::Direct), "{url}");
        }
        for url in [
            "http://db.invalid/",
            "http://localhost.invalid/",
            "http://127.0.0.1@db.invalid/",
            "http://192.0.2.1/",
        ] {
            assert_eq!(route(url), None, "{url}");
        }
        assert_eq!(route("https://db.invalid/"), Some(Route::ProxyAllowed));
    }
}
