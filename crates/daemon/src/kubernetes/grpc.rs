//! As much of gRPC as a device plugin needs: uncompressed messages over HTTP/2 on a Unix socket.

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use bytes::{BufMut, Bytes};
use h2::server::SendResponse;
use h2::{RecvStream, SendStream};
use http::header::{CONTENT_TYPE, TE};
use http::{HeaderMap, Request, Response};
use percent_encoding::{NON_ALPHANUMERIC, percent_decode, utf8_percent_encode};
use prost::Message;
use tokio::net::UnixStream;

const MEDIA_TYPE: &str = "application/grpc";
const STATUS: &str = "grpc-status";
const STATUS_MESSAGE: &str = "grpc-message";
const OK: u16 = 0;
const UNKNOWN: u16 = 2;
/// A message follows a byte that says whether it is compressed, and its size in 32 bits.
const PREFIX_SIZE: usize = 5;
const MAX_MESSAGE_SIZE: usize = 1 << 20;

/// The server's side of one call.
pub struct Call {
    pub method: String,
    request: RecvStream,
    response: SendStream<Bytes>,
}

impl Call {
    pub fn accept(request: Request<RecvStream>, mut respond: SendResponse<Bytes>) -> Result<Self> {
        let head = Response::builder().header(CONTENT_TYPE, MEDIA_TYPE).body(())?;
        Ok(Self {
            method: request.uri().path().to_owned(),
            request: request.into_body(),
            response: respond.send_response(head, false)?,
        })
    }

    pub async fn read<M: Message + Default>(&mut self) -> Result<M> {
        match read_body(&mut self.request).await?.split_first_chunk::<PREFIX_SIZE>() {
            Some(([0, ..], message)) => Ok(M::decode(message)?),
            _ => bail!("the request is missing or compressed"),
        }
    }

    pub fn send(&mut self, message: &impl Message) -> Result<()> {
        Ok(self.response.send_data(frame(message), false)?)
    }

    /// Returns when the client has given the call up.
    pub async fn cancelled(&mut self) {
        let _ = std::future::poll_fn(|context| self.response.poll_reset(context)).await;
    }

    pub fn finish(mut self, outcome: Result<()>) -> Result<()> {
        let mut trailers = HeaderMap::new();
        trailers.insert(STATUS, if outcome.is_ok() { OK } else { UNKNOWN }.into());
        if let Err(error) = outcome {
            let text = utf8_percent_encode(&format!("{error:#}"), NON_ALPHANUMERIC).to_string();
            trailers.insert(STATUS_MESSAGE, text.parse()?);
        }
        Ok(self.response.send_trailers(trailers)?)
    }
}

/// Makes a call whose answer is of no interest, beyond whether it is an error.
pub async fn call(socket: &Path, method: &str, message: &impl Message) -> Result<()> {
    let (client, connection) = h2::client::handshake(UnixStream::connect(socket).await?).await?;
    tokio::spawn(connection);
    let request = Request::post(format!("http://localhost{method}"))
        .header(CONTENT_TYPE, MEDIA_TYPE)
        .header(TE, "trailers")
        .body(())?;
    let (response, mut sending) = client.ready().await?.send_request(request, false)?;
    sending.send_data(frame(message), true)?;
    let (head, mut body) = response.await?.into_parts();
    read_body(&mut body).await?;
    // An error may come without a body, and then has its status among the headers.
    let trailers = body.trailers().await?.unwrap_or(head.headers);
    if trailers.get(STATUS).context("the answer has no status")? != &OK.to_string() {
        let text = trailers.get(STATUS_MESSAGE).map_or(&b"it failed"[..], |text| text.as_bytes());
        bail!("{}", percent_decode(text).decode_utf8_lossy());
    }
    Ok(())
}

fn frame(message: &impl Message) -> Bytes {
    let mut bytes = vec![0];
    bytes.put_u32(message.encoded_len() as u32);
    bytes.extend(message.encode_to_vec());
    bytes.into()
}

async fn read_body(body: &mut RecvStream) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    while let Some(chunk) = body.data().await.transpose()? {
        body.flow_control().release_capacity(chunk.len())?;
        bytes.extend(chunk);
        ensure!(bytes.len() <= MAX_MESSAGE_SIZE, "a message has over {MAX_MESSAGE_SIZE} bytes");
    }
    Ok(bytes)
}
