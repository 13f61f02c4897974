//! AWS's settings: its environment variables, and under them the selected profile.

use std::collections::HashMap;
use std::env;
use std::path::Path;

use pollster::block_on;
use reqsign_aws_v4::{Profile, SharedConfig};
use reqsign_core::{Context, StaticEnv};
use url::Url;

use super::adapters::{Crypto, Files};
use super::profile_file::ProfileFile;

const DEFAULT_REGION: &str = "us-east-1";
/// As a path for reqsign, it stands for no file.
const NO_FILE: &str = "";

pub(super) struct Settings {
    /// Gives reqsign the variables and the files. It can neither reach a network nor run a program.
    pub context: Context,
    pub profile: Profile,
    /// The `[services NAME]` section that the profile names.
    services: Option<Profile>,
}

impl Settings {
    pub(super) fn load() -> Result<Self, String> {
        let mut environment = aws_environment();
        let context = Context::new().with_crypto(Crypto).with_env(environment.clone());
        let config_path = file_path(&context, "AWS_CONFIG_FILE", "~/.aws/config");
        let credentials_path =
            file_path(&context, "AWS_SHARED_CREDENTIALS_FILE", "~/.aws/credentials");
        let read = |path: &str| ProfileFile::read(Path::new(path)).map_err(|it| it.to_string());
        let config = read(&config_path)?;
        let credentials = read(&credentials_path)?;

        let context = context.with_file_read(Files {
            profiles: HashMap::from([
                (config_path.clone(), config.text),
                (credentials_path.clone(), credentials.text),
            ]),
        });
        // reqsign's errors name a line but no file, so each file is first parsed by itself.
        for path in [&config_path, &credentials_path] {
            read_section(&context, path, "default")?;
        }
        let profile = block_on(SharedConfig::new().load(&context)).map_err(|it| it.to_string())?;

        let name = profile.name();
        let is_found = name == "default"
            || config.sections.contains(&format!("profile {name}"))
            || credentials.sections.iter().any(|title| title == name);
        if !is_found {
            return Err(format!(
                "AWS_PROFILE names {name:?}, which is in no AWS profile file; expected \
                 [profile {name}] in {config_path}, or [{name}] in {credentials_path}"
            ));
        }
        let mut services = None;
        if let Some(name) = profile.get("services") {
            let title = format!("services {name}");
            if !config.sections.contains(&title) {
                return Err(format!("the AWS profile names [{title}], which {config_path} lacks"));
            }
            services = Some(read_section(&context, &config_path, &title)?);
        }
        // reqsign needs a region to assume a role, where AWS's tools have a default.
        if profile.region().is_none_or(str::is_empty) {
            environment.envs.insert("AWS_REGION".to_owned(), DEFAULT_REGION.to_owned());
        }
        Ok(Self { context: context.with_env(environment), profile, services })
    }

    pub(super) fn variable(&self, name: &str) -> Option<String> {
        self.context.env_var(name)
    }

    pub(super) fn region(&self) -> &str {
        self.profile.region().filter(|region| !region.is_empty()).unwrap_or(DEFAULT_REGION)
    }

    /// The address that replaces Amazon's for a service, such as `s3` or `sts`, if one is set.
    pub(super) fn endpoint(&self, service: &str) -> Result<Option<Url>, String> {
        let in_profile = |key| self.profile.get(key).map(str::to_owned);
        let ignores_endpoints = self
            .variable("AWS_IGNORE_CONFIGURED_ENDPOINT_URLS")
            .or_else(|| in_profile("ignore_configured_endpoint_urls"));
        if ignores_endpoints.is_some_and(|value| value.eq_ignore_ascii_case("true")) {
            return Ok(None);
        }
        let candidates = [
            self.variable(&format!("AWS_ENDPOINT_URL_{}", service.to_uppercase())),
            self.variable("AWS_ENDPOINT_URL"),
            self.services.as_ref().and_then(|it| nested_setting(it, service, "endpoint_url")),
            nested_setting(&self.profile, service, "endpoint_url"),
            in_profile("endpoint_url"),
        ];
        let Some(text) = candidates.into_iter().flatten().find(|text| !text.is_empty()) else {
            return Ok(None);
        };
        match Url::parse(&text) {
            Ok(url) if matches!(url.scheme(), "http" | "https") => Ok(Some(url)),
            _ => Err(format!("the AWS endpoint for {service} is not an http:// or https:// URL")),
        }
    }

    /// The profile's `addressing_style` for S3: `path`, `virtual` or `auto`.
    pub(super) fn addressing_style(&self) -> Option<String> {
        nested_setting(&self.profile, "s3", "addressing_style")
    }
}

/// The `AWS_` variables, without surrounding space. An empty one counts as unset.
fn aws_environment() -> StaticEnv {
    let mut envs = HashMap::new();
    for (name, value) in env::vars_os() {
        if let (Some(name), Some(value)) = (name.to_str(), value.to_str())
            && name.starts_with("AWS_")
            && !value.trim().is_empty()
        {
            envs.insert(name.to_owned(), value.trim().to_owned());
        }
    }
    StaticEnv { home_dir: env::home_dir(), envs }
}

/// The path by which reqsign will ask for one of the two profile files.
fn file_path(context: &Context, variable: &str, default: &str) -> String {
    let path = context.env_var(variable).unwrap_or_else(|| default.to_owned());
    context.expand_home_dir(&path).unwrap_or_else(|| NO_FILE.to_owned())
}

/// Parses a file and returns any one section of it. The file is given as the credentials file,
/// because there reqsign takes a profile's name as the section's whole title.
fn read_section(context: &Context, path: &str, title: &str) -> Result<Profile, String> {
    let loader = SharedConfig::new()
        .with_config_file(NO_FILE)
        .with_credentials_file(path)
        .with_profile(title);
    block_on(loader.load(context)).map_err(|error| format!("{path}: {error}"))
}

/// The value of `key` among the indented lines that follow `service =`.
fn nested_setting(section: &Profile, service: &str, key: &str) -> Option<String> {
    let mut settings = section.get(service)?.lines().filter_map(|line| line.split_once('='));
    let (_, value) = settings.rfind(|(name, _)| name.trim().eq_ignore_ascii_case(key))?;
    Some(value.trim().to_owned())
}
