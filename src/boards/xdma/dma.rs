//! Transfers through the XDMA driver's nodes, over all of a card's channels.

use std::fs::{File, OpenOptions};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::FileExt;
use std::thread;

use crate::boards::BoardError;
use crate::boards::card::machine::{self, NodeError};

const MAX_CHANNELS: usize = 4;
/// The fewest bytes for one channel. A smaller share would take less time than starting its thread.
const LEAST_SHARE: usize = 512 << 10;
/// The most bytes in one system call, because a call pins all of its pages and has a single deadline.
const MOST_AT_ONCE: usize = 64 << 20;
const BOUNCE: usize = 1 << 20;
const PAGE: usize = 4096;
/// What drivers older than June 2026 give for a timeout.
const ERESTARTSYS: i32 = 512;

/// A card's DMA channels. The calling thread must have signals blocked, since a signal would abort a
/// transfer.
pub(in crate::boards) struct Dma {
    to_card: Vec<Channel>,
    from_card: Vec<Channel>,
}

struct Channel {
    node: File,
    /// Host and card addresses must be equal modulo this.
    alignment: u64,
}

impl Dma {
    /// Opens the channels whose nodes are `/dev/xdmaN_*`, where N is `number`.
    pub(in crate::boards) fn open(number: u32) -> Result<Self, NodeError> {
        let channels = |direction: &str| {
            let nodes = (0..MAX_CHANNELS)
                .map(|channel| {
                    (channel, machine::path(&format!("/dev/xdma{number}_{direction}_{channel}")))
                })
                .take_while(|(channel, path)| *channel == 0 || path.exists());
            let open = |(_, path): (_, std::path::PathBuf)| {
                let node = OpenOptions::new()
                    .write(direction == "h2c")
                    .read(direction == "c2h")
                    .open(&path);
                node.map(Channel::new).map_err(NodeError::at(&path))
            };
            nodes.map(open).collect::<Result<Vec<_>, _>>()
        };
        Ok(Self { to_card: channels("h2c")?, from_card: channels("c2h")? })
    }

    pub(in crate::boards) fn write(&self, address: u64, bytes: &[u8]) -> Result<(), BoardError> {
        let share = share(bytes.len(), &self.to_card);
        spread(&self.to_card, address, share, bytes.chunks(share), Channel::write)
    }

    pub(in crate::boards) fn read(&self, address: u64, bytes: &mut [u8]) -> Result<(), BoardError> {
        let share = share(bytes.len(), &self.from_card);
        spread(&self.from_card, address, share, bytes.chunks_mut(share), Channel::read)
    }
}

fn share(length: usize, channels: &[Channel]) -> usize {
    length.div_ceil(channels.len()).next_multiple_of(PAGE).max(LEAST_SHARE)
}

/// Transfers the parts at the same time, one on each channel. The calling thread takes the first.
fn spread<P: Send>(
    channels: &[Channel],
    address: u64,
    share: usize,
    parts: impl Iterator<Item = P>,
    transfer: fn(&Channel, u64, P) -> io::Result<()>,
) -> Result<(), BoardError> {
    let mut jobs = (channels.iter().zip((address..).step_by(share)).zip(parts))
        .map(|((channel, address), part)| move || transfer(channel, address, part));
    let outcome = thread::scope(|scope| {
        let first = jobs.next();
        let others: Vec<_> =
            jobs.map(|job| thread::Builder::new().spawn_scoped(scope, job)).collect();
        let joined = others
            .into_iter()
            .map(|other| other?.join().unwrap_or(Err(io::ErrorKind::Other.into())));
        first.map_or(Ok(()), |job| job()).and(joined.collect())
    });
    outcome.map_err(|cause| match cause.raw_os_error() {
        Some(libc::EBUSY | libc::ENODEV) => BoardError::Lost,
        Some(libc::ETIMEDOUT | ERESTARTSYS) => {
            BoardError::Failed("the DMA engine timed out".to_owned())
        }
        _ => BoardError::Failed(format!("the DMA engine failed: {cause}")),
    })
}

/// A short count means that a later batch failed. `read_exact_at` and `write_all_at` go on with the
/// rest, which either works or names the error.
impl Channel {
    #[expect(unsafe_code)]
    fn new(node: File) -> Self {
        const ALIGN_GET: u32 = 0x8004_7106;
        let mut alignment: libc::c_int = 1;
        // SAFETY: the request writes one int, or nothing.
        unsafe { libc::ioctl(node.as_raw_fd(), ALIGN_GET as _, &mut alignment) };
        Self { node, alignment: alignment.clamp(1, PAGE as _) as u64 }
    }

    fn write(&self, address: u64, bytes: &[u8]) -> io::Result<()> {
        for (part, address) in bytes.chunks(MOST_AT_ONCE).zip((address..).step_by(MOST_AT_ONCE)) {
            if self.lines_up(address, part) {
                match self.node.write_all_at(part, address) {
                    Ok(()) => continue,
                    // XDMA's driver pins pages for writing even to send them, so read-only pages need the bounce
                    // buffer.
                    Err(error) if error.raw_os_error() == Some(libc::EFAULT) => {}
                    Err(error) => return Err(error),
                }
            }
            let mut room = vec![0; part.len().min(BOUNCE) + PAGE];
            for (piece, address) in part.chunks(BOUNCE).zip((address..).step_by(BOUNCE)) {
                let bounce = lined_up(&mut room, address, piece.len());
                bounce.copy_from_slice(piece);
                self.node.write_all_at(bounce, address)?;
            }
        }
        Ok(())
    }

    fn read(&self, address: u64, bytes: &mut [u8]) -> io::Result<()> {
        if self.lines_up(address, bytes) {
            let mut parts = bytes.chunks_mut(MOST_AT_ONCE).zip((address..).step_by(MOST_AT_ONCE));
            return parts.try_for_each(|(part, address)| self.node.read_exact_at(part, address));
        }
        let mut room = vec![0; bytes.len().min(BOUNCE) + PAGE];
        for (piece, address) in bytes.chunks_mut(BOUNCE).zip((address..).step_by(BOUNCE)) {
            let bounce = lined_up(&mut room, address, piece.len());
            self.node.read_exact_at(bounce, address)?;
            piece.copy_from_slice(bounce);
        }
        Ok(())
    }

    fn lines_up(&self, address: u64, bytes: &[u8]) -> bool {
        bytes.as_ptr().addr() as u64 % self.alignment == address % self.alignment
    }
}

/// Returns `length` bytes of `room` that have the same offset in their page as `address` has.
fn lined_up(room: &mut [u8], address: u64, length: usize) -> &mut [u8] {
    let skip = (address as usize).wrapping_sub(room.as_ptr().addr()) % PAGE;
    &mut room[skip..skip + length]
}
