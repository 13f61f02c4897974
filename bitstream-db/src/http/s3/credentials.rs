//! Chooses where AWS credentials come from, and renews them before they expire.
//!
//! One source is chosen from the settings, and its failure is an error. A chain that went on to the
//! next source would sign as someone else, or not at all, and would hide the cause.

use std::sync::{Arc, Mutex, PoisonError};

use pollster::block_on;
use reqsign_aws_v4::{
    AssumeRoleWithWebIdentityCredentialProvider, Credential, DefaultCredentialProvider,
    ECSCredentialProvider, EnvCredentialProvider, IMDSv2CredentialProvider,
    ProcessCredentialProvider,
};
use reqsign_core::{Context, ProvideCredentialDyn, SigningCredential};

use super::process::ProcessRunner;
use super::settings::Settings;
use super::transport::Transport;
use crate::http::error::{Cause, printable};
use crate::location::Access;

type Provider = Box<dyn ProvideCredentialDyn<Credential = Credential>>;

pub(super) struct Credentials {
    source: Source,
    context: Context,
    transport: Arc<Transport>,
    latest: Mutex<Option<Credential>>,
}

struct Source {
    /// For messages, such as "the environment".
    name: String,
    provider: Provider,
}

impl Credentials {
    /// Returns `None` if the settings name no credentials. Nothing is fetched yet.
    pub(super) fn find(settings: &Settings, access: &Access) -> Result<Option<Self>, String> {
        let Some(source) = choose_source(settings, access.s3_instance_role)? else {
            return Ok(None);
        };
        let transport = Arc::new(Transport::new(settings, access)?);
        let context = settings.context.clone();
        let context = context.with_http_send(transport.clone()).with_command_execute(ProcessRunner);
        Ok(Some(Self { source, context, transport, latest: Mutex::default() }))
    }

    pub(super) fn source_name(&self) -> &str {
        &self.source.name
    }

    pub(super) fn current(&self) -> Result<Credential, Cause> {
        let mut latest = self.latest.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(credential) = &*latest
            && credential.is_valid()
        {
            return Ok(credential.clone());
        }
        let why = match block_on(self.source.provider.provide_credential_dyn(&self.context)) {
            Ok(Some(credential)) => return Ok(latest.insert(credential).clone()),
            Ok(None) => "it has none".to_owned(),
            Err(error) => printable(&error.to_string()).unwrap_or_default(),
        };
        // The only providers that are ever disabled are those of the metadata services.
        let why =
            why.replace("provider is disabled", "provider is used only with `s3-instance-role`");
        let failure = format!("cannot get AWS credentials from {}: {why}", self.source.name);
        Err(match self.transport.last_failure().take() {
            Some(Cause::Network(cause)) => Cause::Network(format!("{failure}: {cause}")),
            Some(cause) => Cause::Settings(format!("{failure}: {cause}")),
            None => Cause::Settings(failure),
        })
    }
}

/// The first source that the settings name, in the order that docs/database.md gives.
fn choose_source(
    settings: &Settings,
    may_use_instance_role: bool,
) -> Result<Option<Source>, String> {
    let profile = &settings.profile;
    let profile_name = format!("the profile {:?}", profile.name());
    let has_variable = |name| settings.variable(name).is_some();
    let profile_has = |key| profile.get(key).is_some_and(|value| !value.is_empty());
    let source = |name: &str, provider: Provider| Ok(Some(Source { name: name.into(), provider }));

    let keys = ["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"];
    if has_both_keys(keys.map(has_variable), "the environment")? {
        return source("the environment", Box::new(EnvCredentialProvider::new()));
    }
    let is_role_or_sso = ["role_arn", "sso_session", "sso_start_url"].into_iter().any(profile_has);
    if is_role_or_sso || has_both_keys(keys.map(profile_has), &profile_name)? {
        let mut chain = DefaultCredentialProvider::builder();
        if !may_use_instance_role {
            chain = chain.no_imds().no_ecs();
        }
        return source(&profile_name, Box::new(chain.build()));
    }
    if let Some(command) = profile.get("credential_process") {
        let provider = ProcessCredentialProvider::new().with_command(command);
        return source(&profile_name, Box::new(provider));
    }
    if has_variable("AWS_WEB_IDENTITY_TOKEN_FILE") {
        let provider = AssumeRoleWithWebIdentityCredentialProvider::new();
        return source("AWS_WEB_IDENTITY_TOKEN_FILE", Box::new(provider));
    }
    if !may_use_instance_role {
        return Ok(None);
    }
    if has_variable("AWS_CONTAINER_CREDENTIALS_RELATIVE_URI")
        || has_variable("AWS_CONTAINER_CREDENTIALS_FULL_URI")
    {
        return source("the container's role", Box::new(ECSCredentialProvider::new()));
    }
    source("the instance's role", Box::new(IMDSv2CredentialProvider::new()))
}

/// Whether both the key's id and its secret are set. One without the other is an error.
fn has_both_keys([has_id, has_secret]: [bool; 2], place: &str) -> Result<bool, String> {
    if has_id != has_secret {
        return Err(format!(
            "S3 credentials need both an access key id and a secret access key, and {place} has only one"
        ));
    }
    Ok(has_id)
}
