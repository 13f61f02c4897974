//! Signed URLs for S3, with settings from where AWS's own tools keep them.

use std::collections::HashMap;
use std::io::Read;
use std::path::PathBuf;
use std::sync::Mutex;
use std::time::{Duration, Instant};
use std::{env, io};

use ini::Ini;
use reqwest::blocking::{Client, RequestBuilder};
use reqwest::{Method, StatusCode};
use rusty_s3::{Credentials, S3Action, UrlStyle};
use serde::Deserialize;

use super::{Cause, Target, expect, tls};
use crate::files;
use crate::location::{Access, Location};

const URL_LIFETIME: Duration = Duration::from_mins(15);
/// EC2 has new credentials ready five minutes before the old ones expire.
const ROLE_LIFETIME: Duration = Duration::from_mins(4);
const METADATA_SERVICE: &str = "http://169.254.169.254";
const MAX_SETTINGS_SIZE: u64 = 1 << 20;

pub(crate) struct Bucket {
    bucket: rusty_s3::Bucket,
    prefix: String,
    identity: Identity,
}

enum Identity {
    Anonymous,
    Fixed(Credentials),
    InstanceRole { stall: Duration, latest: Mutex<Option<(Instant, Credentials)>> },
}

impl Bucket {
    pub(super) fn new(access: &Access) -> Result<Self, String> {
        let Location::S3 { bucket, prefix } = &access.location else {
            return Err("it is not on S3".to_owned());
        };
        let profile = read_profile()?;
        let setting = |variables: &[&str], key: &str| {
            variables.iter().find_map(|name| variable(name)).or(profile.get(key).cloned())
        };
        let region = setting(&["AWS_REGION", "AWS_DEFAULT_REGION"], "region")
            .unwrap_or("us-east-1".to_owned());
        let (endpoint, style) =
            match setting(&["AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL"], "endpoint_url") {
                Some(endpoint) => (endpoint, UrlStyle::Path),
                // Amazon's certificate does not cover a bucket name with a dot in it.
                None => (
                    format!("https://s3.{region}.amazonaws.com"),
                    if bucket.contains('.') { UrlStyle::Path } else { UrlStyle::VirtualHost },
                ),
            };
        let unusable = |why: &dyn std::fmt::Display| format!("the S3 endpoint is not valid: {why}");
        let endpoint = endpoint.parse().map_err(|error| unusable(&error))?;
        let bucket = rusty_s3::Bucket::new(endpoint, style, bucket.clone(), region)
            .map_err(|error| unusable(&error))?;

        let names = ["aws_access_key_id", "aws_secret_access_key", "aws_session_token"];
        let identity = match (
            names.map(|name| variable(&name.to_uppercase())),
            names.map(|name| profile.get(name).cloned()),
        ) {
            ([Some(key), Some(secret), token], _)
            | ([None, None, _], [Some(key), Some(secret), token]) => Identity::Fixed(match token {
                Some(token) => Credentials::new_with_token(key, secret, token),
                None => Credentials::new(key, secret),
            }),
            ([None, None, _], [None, None, _]) if access.s3_instance_role => {
                Identity::InstanceRole { stall: access.stall, latest: Mutex::default() }
            }
            ([None, None, _], [None, None, _]) => Identity::Anonymous,
            _ => {
                return Err(
                    "S3 credentials need both an access key id and a secret access key".to_owned()
                );
            }
        };
        Ok(Self { bucket, prefix: prefix.clone(), identity })
    }

    pub(super) fn sign(
        &self,
        method: &Method,
        path: &str,
        headers: &[(&str, &str)],
    ) -> Result<Target, Cause> {
        let (credentials, object) = (self.credentials()?, format!("{}{path}", self.prefix));
        let (bucket, signer) = (&self.bucket, credentials.as_ref());
        let url = match *method {
            Method::PUT => {
                let mut put = bucket.put_object(signer, &object);
                headers.iter().for_each(|&(name, value)| put.headers_mut().insert(name, value));
                put.sign(URL_LIFETIME)
            }
            Method::DELETE => bucket.delete_object(signer, &object).sign(URL_LIFETIME),
            Method::HEAD => bucket.head_object(signer, &object).sign(URL_LIFETIME),
            _ => bucket.get_object(signer, &object).sign(URL_LIFETIME),
        };
        Ok(target(url, signer))
    }

    /// One page of the listing of a folder.
    #[cfg(feature = "publish")]
    pub(crate) fn sign_listing(
        &self,
        folder: &str,
        continuation: Option<&str>,
    ) -> Result<Target, Cause> {
        let credentials = self.credentials()?;
        let mut list = self.bucket.list_objects_v2(credentials.as_ref());
        list.with_prefix(format!("{}{folder}/", self.prefix));
        list.with_delimiter("/");
        continuation.into_iter().for_each(|token| list.with_continuation_token(token));
        Ok(target(list.sign(URL_LIFETIME), credentials.as_ref()))
    }

    fn credentials(&self) -> Result<Option<Credentials>, Cause> {
        match &self.identity {
            Identity::Anonymous => Ok(None),
            Identity::Fixed(credentials) => Ok(Some(credentials.clone())),
            Identity::InstanceRole { stall, latest } => {
                let mut latest = latest.lock().unwrap_or_else(|poisoned| poisoned.into_inner());
                if latest.as_ref().is_none_or(|(at, _)| at.elapsed() > ROLE_LIFETIME) {
                    let fetched = instance_role(*stall).map_err(|cause| {
                        Cause::Network(format!("no credentials from the instance's role: {cause}"))
                    })?;
                    *latest = Some((Instant::now(), fetched));
                }
                Ok(latest.as_ref().map(|(_, credentials)| credentials.clone()))
            }
        }
    }
}

/// A signature gives nothing away, but a session token is in the URL as it is.
fn target(url: url::Url, credentials: Option<&Credentials>) -> Target {
    Target { url, has_secret: credentials.is_some_and(|credentials| credentials.token().is_some()) }
}

fn variable(name: &str) -> Option<String> {
    env::var(name).ok().map(|value| value.trim().to_owned()).filter(|value| !value.is_empty())
}

/// The profile's settings from the config file, with those from the credentials file over them.
fn read_profile() -> Result<HashMap<String, String>, String> {
    let named = variable("AWS_PROFILE");
    let name = named.as_deref().unwrap_or("default");
    let (mut settings, mut is_found) = (HashMap::new(), named.is_none());
    for (path_variable, file) in
        [("AWS_CONFIG_FILE", "config"), ("AWS_SHARED_CREDENTIALS_FILE", "credentials")]
    {
        let path = variable(path_variable)
            .map(PathBuf::from)
            .or_else(|| Some(env::home_dir()?.join(".aws").join(file)));
        let Some(path) = path.filter(|path| path.is_file()) else { continue };
        let bytes =
            files::read_capped(&path, MAX_SETTINGS_SIZE).map_err(|error| error.to_string())?;
        let ini = Ini::load_from_str_noescape(
            String::from_utf8_lossy(&bytes).trim_start_matches('\u{FEFF}'),
        )
        .map_err(|error| {
            format!("{}, line {}: it is not an INI file", path.display(), error.line)
        })?;
        for section in [name.to_owned(), format!("profile {name}")]
            .into_iter()
            .filter_map(|title| ini.section(Some(title)))
        {
            is_found = true;
            settings
                .extend(section.iter().map(|(key, value)| (key.to_lowercase(), value.to_owned())));
        }
    }
    if is_found {
        Ok(settings)
    } else {
        Err(format!("AWS_PROFILE names {name:?}, which is in no AWS profile file"))
    }
}

/// Version 2 of the instance metadata service.
fn instance_role(stall: Duration) -> Result<Credentials, Cause> {
    #[derive(Deserialize)]
    #[serde(rename_all = "PascalCase")]
    struct Role {
        access_key_id: String,
        secret_access_key: String,
        token: String,
    }

    let service =
        variable("AWS_EC2_METADATA_SERVICE_ENDPOINT").unwrap_or(METADATA_SERVICE.to_owned());
    let url = |path: &str| format!("{}/latest/{path}", service.trim_end_matches('/'));
    let client = Client::builder()
        .no_proxy()
        .redirect(reqwest::redirect::Policy::none())
        .tls_backend_preconfigured(tls::client_config());
    let client = client.build().map_err(|error| Cause::network(&error))?;
    let text = |request: RequestBuilder| {
        let response = request.timeout(stall).send().map_err(|error| Cause::network(&error))?;
        io::read_to_string(expect(response, StatusCode::OK)?.take(MAX_SETTINGS_SIZE))
            .map_err(|error| Cause::network(&error))
    };
    let session =
        text(client.put(url("api/token")).header("x-aws-ec2-metadata-token-ttl-seconds", 60))?;
    let get = |name: &str| {
        text(
            client
                .get(url(&format!("meta-data/iam/security-credentials/{name}")))
                .header("x-aws-ec2-metadata-token", &session),
        )
    };
    let role: Role = serde_json::from_str(&get(get("")?.trim())?)
        .map_err(|_| Cause::Network("its answer is malformed".to_owned()))?;
    Ok(Credentials::new_with_token(role.access_key_id, role.secret_access_key, role.token))
}
