//! Sends a session's replies in order, and holds them back while the client is behind with a kernel's output.
//!
//! The window bounds all other replies, but `printf` can produce more than a ring holds. So its text goes
//! in small notices, for which the client gives credit, and later replies wait behind those.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use almacl_device::{Fault, Notice};
use almacl_protocol::{Channel, ChannelError, MAX_PART, OUTPUT_BATCH, Reply, Serial, WINDOW};

use crate::account::{Account, Charge};

/// This much text may wait without counting against the quota, so that a full quota stops no small output.
const FREE_OUTPUT: usize = 1 << 20;
/// A client that keeps to the window never has this many replies held back.
const MAX_HELD_REPLIES: usize = 8 * WINDOW;

#[derive(Default)]
pub(crate) struct Outbox {
    held: VecDeque<Held>,
    held_replies: usize,
    /// The size of the texts that are held.
    held_bytes: usize,
    /// The notices with output that the client has not acknowledged.
    unacknowledged: usize,
}

enum Held {
    Reply(Reply, Range<u64>),
    Output { serial: Serial, text: Vec<u8>, sent: usize, _charge: Option<Charge> },
}

impl Outbox {
    /// Whether replies that the client can do without should be left out.
    pub(crate) fn is_crowded(&self, channel: &Channel) -> bool {
        channel.is_half_full() || self.held_replies >= WINDOW
    }

    pub(crate) fn send(
        &mut self,
        channel: &Channel,
        reply: &Reply,
        payload: Range<u64>,
    ) -> Result<(), ChannelError> {
        if self.held.is_empty() {
            return channel.send(reply, payload);
        }
        if self.held_replies >= MAX_HELD_REPLIES {
            return Err(ChannelError::broken("it has stopped taking its kernels' output"));
        }
        self.held_replies += 1;
        self.held.push_back(Held::Reply(reply.clone(), payload));
        Ok(())
    }

    /// What it costs to hold a text until the client has taken it.
    pub(crate) fn charge_for(
        &self,
        text: &[u8],
        account: &Arc<Account>,
    ) -> Result<Option<Charge>, Fault> {
        if self.held_bytes + text.len() <= FREE_OUTPUT {
            return Ok(None);
        }
        let bytes = (text.len() + size_of::<Held>()) as u64;
        account.charge(bytes, format_args!("the output of the launch's printf")).map(Some)
    }

    pub(crate) fn send_output(
        &mut self,
        channel: &Channel,
        serial: Serial,
        text: Vec<u8>,
        charge: Option<Charge>,
    ) -> Result<(), ChannelError> {
        self.held_bytes += text.len();
        self.held.push_back(Held::Output { serial, text, sent: 0, _charge: charge });
        self.flush(channel)
    }

    pub(crate) fn note_output_taken(&mut self, channel: &Channel) -> Result<(), ChannelError> {
        let left = self.unacknowledged.checked_sub(OUTPUT_BATCH);
        self.unacknowledged =
            left.ok_or_else(|| ChannelError::broken("it has taken output that was not sent"))?;
        self.flush(channel)
    }

    fn flush(&mut self, channel: &Channel) -> Result<(), ChannelError> {
        while let Some(first) = self.held.front_mut() {
            match first {
                Held::Reply(reply, payload) => {
                    channel.send(reply, payload.clone())?;
                    self.held_replies -= 1;
                }
                Held::Output { serial, text, sent, .. } => {
                    for part in text[*sent..].chunks(MAX_PART) {
                        if self.unacknowledged == 2 * OUTPUT_BATCH {
                            return Ok(());
                        }
                        channel
                            .send(&Reply::Notice(*serial, Notice::Printed(part.into())), 0..0)?;
                        self.unacknowledged += 1;
                        *sent += part.len();
                    }
                    self.held_bytes -= text.len();
                }
            }
            self.held.pop_front();
        }
        Ok(())
    }
}
