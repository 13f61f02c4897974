//! A database's place in an S3 bucket: its URLs, its region, and what S3's refusals mean for it.

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use percent_encoding::utf8_percent_encode;
use pollster::block_on;
use reqsign_aws_v4::constants::AWS_URI_ENCODE_SET;
use reqsign_aws_v4::{Credential, RequestSigner};
use reqsign_core::{Context, SignRequest};
use reqwest::{Method, StatusCode};
use url::Url;

use super::credentials::Credentials;
use super::settings::Settings;
use crate::http::error::{Cause, ErrorResponse};
use crate::http::request::{Request, Resource};
use crate::location::{Access, Location};

const URL_LIFETIME: Duration = Duration::from_mins(15);

pub(crate) struct Bucket {
    address: Address,
    /// Empty, or ending in a slash.
    prefix: String,
    /// At first the configured one. It changes if S3 says that the bucket is elsewhere.
    region: Mutex<String>,
    identity: Identity,
    context: Context,
}

struct Address {
    bucket: String,
    /// `None` for Amazon's own service.
    endpoint: Option<Url>,
    /// Whether the bucket's name goes in the host name, rather than in the path.
    is_virtual_host: bool,
}

enum Identity {
    Anonymous { reason: &'static str },
    Signed(Box<Credentials>),
}

pub(crate) struct SignedUrl {
    pub url: Url,
    /// Whether the URL holds a session token. A signature alone gives nothing away.
    pub has_secret: bool,
    pub region: String,
}

impl Bucket {
    pub(crate) fn new(access: &Access) -> Result<Self, String> {
        let Location::S3 { bucket, prefix } = &access.location else {
            return Err("it is not on S3".to_owned());
        };
        let settings = Settings::load()?;
        let region = settings.region().to_owned();
        if !is_region_name(&region) {
            return Err(format!("{region:?} is not the name of an AWS region"));
        }
        let endpoint = settings.endpoint("s3")?;
        let is_virtual_host = match settings.addressing_style().as_deref() {
            Some("path") => false,
            Some("virtual") => true,
            // Amazon's certificate does not cover a bucket name with a dot in it.
            _ => endpoint.is_none() && !bucket.contains('.'),
        };
        let identity = if access.s3_anonymous {
            Identity::Anonymous { reason: "`s3-anonymous` is set" }
        } else if let Some(credentials) = Credentials::find(&settings, access)? {
            Identity::Signed(Box::new(credentials))
        } else {
            Identity::Anonymous { reason: "no AWS credentials were found" }
        };
        Ok(Self {
            address: Address { bucket: bucket.clone(), endpoint, is_virtual_host },
            prefix: prefix.clone(),
            region: Mutex::new(region),
            identity,
            context: settings.context,
        })
    }

    pub(crate) fn is_anonymous(&self) -> bool {
        matches!(self.identity, Identity::Anonymous { .. })
    }

    pub(crate) fn sign(&self, request: &Request) -> Result<SignedUrl, Cause> {
        let region = self.region().clone();
        let mut url = self.address.url(&region) + &self.path_and_query(request.resource);
        let mut has_secret = false;
        if let Identity::Signed(credentials) = &self.identity {
            let credential = credentials.current()?;
            has_secret = credential.session_token.is_some();
            url = self
                .presign(request, &url, &region, &credential)
                .map_err(|error| Cause::Settings(format!("cannot sign the request: {error}")))?;
        }
        let url = Url::parse(&url)
            .map_err(|error| Cause::Settings(format!("the S3 endpoint is not valid: {error}")))?;
        Ok(SignedUrl { url, has_secret, region })
    }

    /// Takes the region that a refusal names, if it is not the one that the request was for. Returns
    /// whether it did, in which case the request is worth sending again.
    pub(crate) fn adopt_region(&self, response: &ErrorResponse, requested_region: &str) -> bool {
        let may_be_misdirected =
            response.status.is_redirection() || response.status == StatusCode::BAD_REQUEST;
        if let Some(region) = &response.bucket_region
            && may_be_misdirected
            && region != requested_region
            && is_region_name(region)
        {
            self.region().clone_from(region);
            return true;
        }
        false
    }

    /// Adds to a refusal who was refused, and which permission may be lacking.
    pub(crate) fn add_hints(&self, request: &Request, response: &mut ErrorResponse) {
        if !matches!(response.status.as_u16(), 400 | 401 | 403) {
            return;
        }
        response.hints.push(match &self.identity {
            Identity::Anonymous { reason } => format!("the request was anonymous, since {reason}"),
            Identity::Signed(credentials) => {
                format!(
                    "the request was signed with credentials from {}",
                    credentials.source_name()
                )
            }
        });
        if response.has_code("AccessDenied") {
            let hint = match (&request.method, request.resource) {
                (&Method::PUT, _) => "an upload needs s3:PutObject and s3:GetObject",
                (&Method::DELETE, _) => "deleting needs s3:DeleteObject",
                (_, Resource::File(_)) => {
                    "reading needs s3:GetObject, and without s3:ListBucket this is also the answer \
                     for a file that does not exist"
                }
                #[cfg(feature = "publish")]
                (_, Resource::Listing { .. }) => "listing needs s3:ListBucket",
            };
            response.hints.push(hint.to_owned());
        }
    }

    /// What follows the bucket's own URL.
    fn path_and_query(&self, resource: Resource) -> String {
        let encode = |text: &str| utf8_percent_encode(text, &AWS_URI_ENCODE_SET).to_string();
        match resource {
            Resource::File(path) => {
                let key = format!("{}{path}", self.prefix);
                key.split('/').map(encode).collect::<Vec<_>>().join("/")
            }
            #[cfg(feature = "publish")]
            Resource::Listing { folder, continuation } => {
                let prefix = encode(&format!("{}{folder}/", self.prefix));
                let mut query = format!("?list-type=2&delimiter=%2F&prefix={prefix}");
                if let Some(token) = continuation {
                    query += &format!("&continuation-token={}", encode(token));
                }
                query
            }
        }
    }

    /// Returns `url` with a signature in its query.
    fn presign(
        &self,
        request: &Request,
        url: &str,
        region: &str,
        credential: &Credential,
    ) -> reqsign_core::Result<String> {
        let mut builder = http::Request::builder().method(&request.method).uri(url);
        // The headers of a download stay unsigned, since a proxy may change them.
        if request.method == Method::PUT {
            for (name, value) in &request.headers {
                builder = builder.header(*name, value);
            }
        }
        let (mut head, ()) = builder.body(())?.into_parts();
        let signer = RequestSigner::new("s3", region);
        block_on(signer.sign_request(
            &self.context,
            &mut head,
            Some(credential),
            Some(URL_LIFETIME),
        ))?;
        Ok(head.uri.to_string())
    }

    fn region(&self) -> MutexGuard<'_, String> {
        self.region.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Address {
    /// The bucket's URL, ending in a slash.
    fn url(&self, region: &str) -> String {
        let (scheme, host, path) = match &self.endpoint {
            Some(endpoint) => (
                endpoint.scheme(),
                endpoint[url::Position::BeforeHost..url::Position::AfterPort].to_owned(),
                endpoint.path().trim_end_matches('/'),
            ),
            None if region.starts_with("cn-") => {
                ("https", format!("s3.{region}.amazonaws.com.cn"), "")
            }
            None => ("https", format!("s3.{region}.amazonaws.com"), ""),
        };
        if self.is_virtual_host {
            format!("{scheme}://{}.{host}{path}/", self.bucket)
        } else {
            format!("{scheme}://{host}{path}/{}/", self.bucket)
        }
    }
}

/// A region's name becomes part of a host name, so it must not be able to name another host.
fn is_region_name(name: &str) -> bool {
    !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || matches!(c, '-' | '_'))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_buckets_url_follows_its_region_and_endpoint() {
        let own = Some("http://store.invalid:9000/s3/");
        for (endpoint, is_virtual_host, region, expected) in [
            (None, true, "eu-west-1", "https://b.s3.eu-west-1.amazonaws.com/"),
            (None, false, "cn-north-1", "https://s3.cn-north-1.amazonaws.com.cn/b/"),
            (own, false, "eu-west-1", "http://store.invalid:9000/s3/b/"),
            (own, true, "eu-west-1", "http://b.store.invalid:9000/s3/"),
        ] {
            let endpoint = endpoint.map(|url| url.parse().unwrap());
            let address = Address { bucket: "b".to_owned(), endpoint, is_virtual_host };
            assert_eq!(address.url(region), expected);
        }
        assert!(!is_region_name("x.invalid/"));
    }
}
