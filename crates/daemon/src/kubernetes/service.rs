//! Answers the kubelet's calls.

use std::path::PathBuf;
use std::sync::Arc;

use almacl_protocol::greeting::Purpose;
use almacl_protocol::{grant, unix};
use anyhow::{Context, Result, bail};
use tokio::net::{UnixListener, UnixStream};
use tokio::sync::watch;
use tokio::task::{JoinSet, spawn_blocking};

use super::api::{
    self, Allocation, ContainerEdits, Device, DeviceIds, DeviceList, DevicesOfContainers, Mount,
    Options, PreferenceRequest,
};
use super::grpc::Call;
use super::shares::{self, BoardFacts, Share, ShareTerms};
use crate::container::InstalledDriver;

/// The kubelet does not say when a container is done with its shares, and may not ask for them again after
/// the node has been restarted. But it calls before each start, so that is when a grant is made.
pub const OPTIONS: Options = Options { needs_pre_start: true, has_preferences: true };

pub struct Service {
    pub terms: ShareTerms,
    pub driver: InstalledDriver,
    pub operator_socket: PathBuf,
    pub boards: watch::Receiver<Vec<BoardFacts>>,
}

impl Service {
    /// Serves until the listener fails. Dropping the future ends all its connections.
    pub async fn serve(self: Arc<Self>, listener: UnixListener) {
        let mut connections = JoinSet::new();
        while let Ok((stream, _)) = listener.accept().await {
            while connections.try_join_next().is_some() {}
            connections.spawn(self.clone().serve_connection(stream));
        }
    }

    async fn serve_connection(self: Arc<Self>, stream: UnixStream) -> Result<()> {
        let mut connection = h2::server::handshake(stream).await?;
        while let Some((request, respond)) = connection.accept().await.transpose()? {
            let (service, mut call) = (self.clone(), Call::accept(request, respond)?);
            tokio::spawn(async move {
                let outcome = service.answer(&mut call).await;
                if let Err(error) = &outcome {
                    log::warn!("the kubelet's call of {} has failed: {error:#}", call.method);
                }
                call.finish(outcome)
            });
        }
        Ok(())
    }

    async fn answer(&self, call: &mut Call) -> Result<()> {
        match call.method.as_str() {
            api::GET_OPTIONS => {
                call.read::<()>().await?;
                call.send(&OPTIONS)
            }
            api::LIST_AND_WATCH => {
                call.read::<()>().await?;
                self.list_and_watch(call).await
            }
            api::GET_PREFERRED_ALLOCATION => {
                let answer = prefer(call.read().await?)?;
                call.send(&answer)
            }
            api::ALLOCATE => {
                let answer = self.allocate(call.read().await?)?;
                call.send(&answer)
            }
            api::PRE_START_CONTAINER => {
                self.make_grant(call.read().await?).await?;
                call.send(&())
            }
            _ => bail!("there is no such method"),
        }
    }

    async fn list_and_watch(&self, call: &mut Call) -> Result<()> {
        let mut boards = self.boards.clone();
        loop {
            let mut devices = Vec::new();
            for (board, facts) in boards.borrow_and_update().iter().enumerate() {
                let health = if facts.is_healthy { "Healthy" } else { "Unhealthy" };
                for number in 0..self.terms.shares_per_board {
                    let id = Share { board, number }.to_string();
                    devices.push(Device { id, health: health.to_owned() });
                }
            }
            call.send(&DeviceList { devices })?;
            tokio::select! {
                changed = boards.changed() => changed?,
                () = call.cancelled() => return Ok(()),
            }
        }
    }

    fn allocate(&self, request: DevicesOfContainers) -> Result<Allocation> {
        let mut containers = Vec::new();
        for DeviceIds { ids } in request.containers {
            let first = shares::parse_all(&ids)?.pop_first().context("no device was asked for")?;
            let folder = grant::folder_of_grants(&self.operator_socket).join(first.to_string());
            let mounts = self.driver.mounts(&folder)?.map(|mount| Mount {
                container_path: mount.in_container,
                host_path: mount.on_host,
                is_read_only: true,
            });
            containers.push(ContainerEdits { mounts: mounts.into() });
        }
        Ok(Allocation { containers })
    }

    async fn make_grant(&self, DeviceIds { ids }: DeviceIds) -> Result<()> {
        let grant = self.terms.grant(&shares::parse_all(&ids)?, &self.boards.borrow())?;
        log::info!("a container is about to start with {}", grant.shares.join(", "));
        let socket = self.operator_socket.clone();
        let answer = spawn_blocking(move || unix::ask(&socket, Purpose::Grant(grant))).await?;
        answer.context("almacl's daemon has not made the container's socket")
    }
}

fn prefer(request: PreferenceRequest) -> Result<DevicesOfContainers> {
    let mut containers = Vec::new();
    for choice in request.containers {
        let available = shares::parse_all(&choice.available)?;
        let required = shares::parse_all(&choice.required)?;
        let chosen = shares::choose(&available, &required, choice.count.try_into()?);
        containers.push(DeviceIds { ids: chosen.iter().map(Share::to_string).collect() });
    }
    Ok(DevicesOfContainers { containers })
}
