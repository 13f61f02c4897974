//! Labels a node with the shells of its boards, through the cluster's API server.

use std::collections::BTreeSet;
use std::env;
use std::io::Read;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use bitstream_db::files;
use reqwest::blocking::{Client, RequestBuilder};
use reqwest::header::CONTENT_TYPE;
use reqwest::redirect::Policy;
use reqwest::{Certificate, Url};
use serde_json::{Map, Value, json};

const DOMAIN: &str = "almacl/";
const PREFIX: &str = "shell-";
/// The most characters in a label's name, after its domain.
const MAX_NAME_LENGTH: usize = 63;
const MAX_FILE_SIZE: u64 = 1 << 20;
const MAX_ANSWER_SIZE: u64 = 16 << 20;
const TIMEOUT: Duration = Duration::from_secs(10);

pub struct NodeLabeller {
    url: Url,
    /// The folder with the pod's token and the cluster's certificate.
    service_account: PathBuf,
}

impl NodeLabeller {
    /// Finds the API server by the variables that the kubelet sets in every pod.
    pub fn new(node: &str, service_account: PathBuf) -> Result<Self> {
        let variable = |name| {
            env::var(name).with_context(|| format!("--node works only in a pod, which has {name}"))
        };
        let (host, port) =
            (variable("KUBERNETES_SERVICE_HOST")?, variable("KUBERNETES_SERVICE_PORT")?);
        let host = if host.contains(':') { format!("[{host}]") } else { host };
        let mut url = Url::parse(&format!("https://{host}:{port}/api/v1/nodes"))
            .context("the API server's address is not valid")?;
        url.path_segments_mut().ok().context("the API server's address has no path")?.push(node);
        Ok(Self { url, service_account })
    }

    /// Gives the node a label for each of these shells, and takes away those for any other.
    pub(super) fn set_shells(&self, shells: &BTreeSet<String>) -> Result<()> {
        // The kubelet replaces both files from time to time.
        let read = |name| files::read_text(&self.service_account.join(name), MAX_FILE_SIZE);
        let token = read("token")?;
        let client = Client::builder()
            .tls_certs_only(Certificate::from_pem_bundle(read("ca.crt")?.as_bytes())?)
            .no_proxy()
            .redirect(Policy::none())
            .timeout(TIMEOUT)
            .build()?;

        let node = send(client.get(self.url.clone()), &token)?;
        let present = node["metadata"]["labels"].as_object().cloned().unwrap_or_default();
        let mut changes = Map::new();
        for key in present.keys().filter(|key| key.starts_with(&format!("{DOMAIN}{PREFIX}"))) {
            changes.insert(key.clone(), Value::Null);
        }
        changes.extend(shells.iter().map(|shell| (label_of(shell), json!("true"))));
        changes.retain(|key, value| present.get(key) != Some(value));
        if !changes.is_empty() {
            let patch = json!({ "metadata": { "labels": changes } });
            let request = client.patch(self.url.clone()).body(patch.to_string());
            send(request.header(CONTENT_TYPE, "application/merge-patch+json"), &token)?;
            log::info!("changed the node's labels: {}", patch["metadata"]["labels"]);
        }
        Ok(())
    }
}

fn send(request: RequestBuilder, token: &str) -> Result<Value> {
    let response = request.bearer_auth(token.trim()).send()?;
    let status = response.status();
    let answer = serde_json::from_reader::<_, Value>(response.take(MAX_ANSWER_SIZE));
    if !status.is_success() {
        let answer = answer.unwrap_or_default();
        anyhow::bail!("{status}: {}", answer["message"].as_str().unwrap_or("no reason is given"));
    }
    let answer = answer?;
    ensure!(answer["metadata"].is_object(), "the API server's answer is not a node");
    Ok(answer)
}

/// A label's name has only letters, digits and a few marks, and ends in a letter or a digit.
fn label_of(shell: &str) -> String {
    let is_allowed = |letter: char| letter.is_ascii_alphanumeric() || "-_.".contains(letter);
    let mut name = PREFIX.to_owned() + &shell.replace(|letter| !is_allowed(letter), "_");
    name.truncate(MAX_NAME_LENGTH);
    format!("{DOMAIN}{}", name.trim_end_matches(['-', '_', '.']))
}
