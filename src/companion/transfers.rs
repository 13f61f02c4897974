//! Turns a transfer into calls of the other driver.

use std::ops::Range;
use std::ptr::{null, null_mut};

use almacl_device::{Extent, Fault, HostSpan, ImageDescription, ImageFill, Placement, Transfer};
use opencl_sys as cl;

use super::driver::{OwnEvent, OwnMemory, OwnQueue, Raw, Result, check, create};
use super::image_pieces::{self, Piece};
use super::images::ImageBox;
use super::memories::{Kind, Memories, Memory};

/// Enqueues a transfer as one or more commands, and returns the event of the last.
pub(super) fn enqueue(
    memories: &Memories,
    queue: &OwnQueue,
    transfer: &Transfer,
) -> std::result::Result<OwnEvent, Fault> {
    let mut commands = Commands { queue, last: None };
    let outcome = commands.transfer(memories, transfer);
    if outcome.is_err() && commands.last.is_some() {
        // The parts that were enqueued must not touch host memory after the transfer has ended.
        let _ = queue.finish();
    }
    outcome?;
    commands.last.ok_or_else(|| Fault::bug("a companion has no views to map".to_owned()))
}

/// Enqueues a fill, and returns its event. Any object that is made for it is added to `temporaries`.
pub(super) fn fill_image(
    memories: &Memories,
    queue: &OwnQueue,
    fill: &ImageFill,
    temporaries: &mut Vec<OwnMemory>,
) -> std::result::Result<OwnEvent, Fault> {
    let image = memories.image(&fill.image, queue, temporaries)?;
    Ok(ImageBox::new(image, &fill.image.description, &fill.pixels).fill(queue, &fill.color)?)
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Direction {
    Read,
    Write,
}

/// The commands of one transfer. The runtime has checked their bounds, and their host memory is valid until
/// the transfer ends.
struct Commands<'a> {
    queue: &'a OwnQueue,
    last: Option<OwnEvent>,
}

impl Commands<'_> {
    fn add(&mut self, call: impl FnOnce(*mut cl::cl_event) -> Result<()>) -> Result<()> {
        self.last = Some(self.queue.enqueue(call)?);
        Ok(())
    }

    fn transfer(
        &mut self,
        memories: &Memories,
        transfer: &Transfer,
    ) -> std::result::Result<(), Fault> {
        let (queue, extent) = (self.queue, transfer.extent());
        let source = |id| memories.get(id, queue);
        let target = |id| memories.get_to_overwrite(id, queue, extent.iter().product());
        match *transfer {
            Transfer::Write { from: ref host, to: (id, placement), .. } => {
                self.host_transfer(Direction::Write, &*target(id)?, placement, host, extent)
            }
            Transfer::Read { from: (id, placement), to: ref host, .. } => {
                self.host_transfer(Direction::Read, &*source(id)?, placement, host, extent)
            }
            Transfer::Copy { from, to, .. } => {
                self.copy((&*source(from.0)?, from.1), (&*target(to.0)?, to.1), extent)
            }
            Transfer::Fill { memory, ref range, ref pattern } => {
                Ok(self.fill(target(memory)?.object.1, range, pattern)?)
            }
            Transfer::Map { .. } | Transfer::Unmap { .. } => Ok(()),
        }
    }

    fn host_transfer(
        &mut self,
        direction: Direction,
        memory: &Memory,
        placement: Placement,
        host: &(HostSpan, Placement),
        extent: Extent,
    ) -> std::result::Result<(), Fault> {
        let Kind::Image(description) = &memory.kind else {
            return Ok(self.host_and_buffer(direction, memory, placement, host, extent)?);
        };
        let (span, on_host) = host;
        let pieces = image_pieces::cut(description, placement, *on_host, extent);
        for Piece { pixels, on_host } in pieces.ok_or_else(|| not_pixels(description, placement))? {
            let image = ImageBox::new(memory.object.1, description, &pixels);
            let start = span.address(on_host.offset);
            // SAFETY: the piece is a part of the transfer, whose host memory is valid until it ends.
            self.last = Some(unsafe {
                match direction {
                    Direction::Read => image.read(self.queue, start, on_host),
                    Direction::Write => image.write(self.queue, start, on_host),
                }
            }?);
        }
        Ok(())
    }

    fn host_and_buffer(
        &mut self,
        direction: Direction,
        memory: &Memory,
        placement: Placement,
        (span, on_host): &(HostSpan, Placement),
        extent: Extent,
    ) -> Result<()> {
        let (buffer, start) = (memory.object.1, span.address(on_host.offset));
        let is_same_memory = matches!(&memory.kind, Kind::BufferOverHost(host) if start == host.address(placement.offset));
        let is_one_row = extent[1..] == [1, 1];
        if is_same_memory && (is_one_row || *on_host == placement) {
            placement.rows(extent).try_for_each(|row| self.synchronize(direction, buffer, row))
        } else if is_one_row {
            self.host_row(direction, buffer, placement.offset..placement.offset + extent[0], start)
        } else {
            slices_of([placement, *on_host], extent, false)
                .try_for_each(|slice| self.host_slice(direction, buffer, &slice, span.address(0)))
        }
    }

    /// Transfers between a buffer and the host memory that it is made over. A map brings that memory up
    /// to date, and an unmap hands it back.
    fn synchronize(&mut self, direction: Direction, buffer: Raw, row: Range<u64>) -> Result<()> {
        let &OwnQueue(ref driver, queue) = self.queue;
        let flags = match direction {
            Direction::Read => cl::CL_MAP_READ,
            Direction::Write => cl::CL_MAP_WRITE_INVALIDATE_REGION,
        };
        let (offset, size) = offset_and_size(&row);
        // SAFETY: the objects are alive, and the row is within the buffer.
        self.add(|event| unsafe {
            let mapped = create!(
                driver,
                clEnqueueMapBuffer(queue, buffer, 0, flags, offset, size, 0, null(), null_mut())
            )?;
            check!(driver, clEnqueueUnmapMemObject(queue, buffer, mapped, 0, null(), event))
        })
    }

    fn host_row(
        &mut self,
        direction: Direction,
        buffer: Raw,
        row: Range<u64>,
        host: *mut u8,
    ) -> Result<()> {
        let &OwnQueue(ref driver, queue) = self.queue;
        let ((offset, size), host) = (offset_and_size(&row), host.cast());
        // SAFETY: the objects are alive, and the row is within the buffer and the host memory.
        self.add(|event| unsafe {
            match direction {
                Direction::Read => check!(
                    driver,
                    clEnqueueReadBuffer(queue, buffer, 0, offset, size, host, 0, null(), event)
                ),
                Direction::Write => check!(
                    driver,
                    clEnqueueWriteBuffer(queue, buffer, 0, offset, size, host, 0, null(), event)
                ),
            }
        })
    }

    /// The slice's first end is in the buffer, and its second counts from `host`.
    #[rustfmt::skip]
    fn host_slice(&mut self, direction: Direction, buffer: Raw, slice: &Slice, host: *mut u8) -> Result<()> {
        let &OwnQueue(ref driver, queue) = self.queue;
        let [origin, host_origin] = slice.origins.each_ref().map(|origin| origin.as_ptr());
        let ([pitch, host_pitch], region, host) = (slice.pitches, slice.region.as_ptr(), host.cast());
        // SAFETY: the objects are alive, and the slice is within the buffer and the host memory.
        self.add(|event| unsafe {
            match direction {
                Direction::Read => check!(driver, clEnqueueReadBufferRect(
                    queue, buffer, 0, origin, host_origin, region, pitch, 0, host_pitch, 0, host, 0, null(), event
                )),
                Direction::Write => check!(driver, clEnqueueWriteBufferRect(
                    queue, buffer, 0, origin, host_origin, region, pitch, 0, host_pitch, 0, host, 0, null(), event
                )),
            }
        })
    }

    fn copy(
        &mut self,
        (source, from): (&Memory, Placement),
        (target, to): (&Memory, Placement),
        extent: Extent,
    ) -> std::result::Result<(), Fault> {
        let event = match (box_in(source, from, extent)?, box_in(target, to, extent)?) {
            (Some(from), Some(to)) => from.copy_to(self.queue, &to),
            (Some(from), None) => from.copy_to_buffer(self.queue, &target.object, to.offset),
            (None, Some(to)) => to.copy_from_buffer(self.queue, &source.object, from.offset),
            (None, None) => {
                return Ok(self.copy_buffers(
                    (source.object.1, from),
                    (target.object.1, to),
                    extent,
                )?);
            }
        };
        self.last = Some(event?);
        Ok(())
    }

    #[rustfmt::skip]
    fn copy_buffers(&mut self, from: (Raw, Placement), to: (Raw, Placement), extent: Extent) -> Result<()> {
        let &OwnQueue(ref driver, queue) = self.queue;
        let (source, target) = (from.0, to.0);
        // Drivers differ on which rectangles within one buffer overlap, so those go row by row.
        for Slice { origins: [from, to], pitches, region } in slices_of([from.1, to.1], extent, source == target) {
            // SAFETY: the objects are alive, and the slice is within both buffers.
            self.add(|event| unsafe {
                match region {
                    [size, 1, _] => check!(driver, clEnqueueCopyBuffer(
                        queue, source, target, from[0], to[0], size, 0, null(), event
                    )),
                    _ => check!(driver, clEnqueueCopyBufferRect(
                        queue, source, target, from.as_ptr(), to.as_ptr(), region.as_ptr(),
                        pitches[0], 0, pitches[1], 0, 0, null(), event
                    )),
                }
            })?;
        }
        Ok(())
    }

    fn fill(&mut self, buffer: Raw, range: &Range<u64>, pattern: &[u8]) -> Result<()> {
        let &OwnQueue(ref driver, queue) = self.queue;
        let ((offset, size), step) = (offset_and_size(range), pattern.len());
        let pattern = pattern.as_ptr().cast();
        // SAFETY: the objects are alive, the range is within the buffer, and the pattern has that size.
        self.add(|event| unsafe {
            check!(
                driver,
                clEnqueueFillBuffer(queue, buffer, pattern, step, offset, size, 0, null(), event)
            )
        })
    }
}

/// The pixels at one end of a copy, or `None` if that end is a buffer.
fn box_in(
    memory: &Memory,
    placement: Placement,
    extent: Extent,
) -> std::result::Result<Option<ImageBox>, Fault> {
    let Kind::Image(description) = &memory.kind else { return Ok(None) };
    let pixels =
        description.box_of(placement, extent).ok_or_else(|| not_pixels(description, placement))?;
    Ok(Some(ImageBox::new(memory.object.1, description, &pixels)))
}

fn not_pixels(image: &ImageDescription, placement: Placement) -> Fault {
    Fault::bug(format!("the bytes at {placement:?} are not pixels of {image:?}"))
}

fn offset_and_size(range: &Range<u64>) -> (usize, usize) {
    (range.start as usize, (range.end - range.start) as usize)
}

/// A two-dimensional part of a block, which every driver takes, at both ends of a transfer.
struct Slice {
    origins: [[usize; 3]; 2],
    pitches: [usize; 2],
    region: [usize; 3],
}

/// Cuts a block into its slices, or into its rows.
fn slices_of(ends: [Placement; 2], extent: Extent, by_rows: bool) -> impl Iterator<Item = Slice> {
    let [width, height, depth] = extent;
    let rows = if by_rows { 1 } else { height };
    let corners = (0..depth).flat_map(move |z| (0..height / rows).map(move |y| (y, z)));
    corners.map(move |(y, z)| {
        let origin = |end: Placement| {
            let offset = end.offset + y * end.row_pitch + z * end.slice_pitch;
            match rows {
                1 => [offset as usize, 0, 0],
                _ => [(offset % end.row_pitch) as usize, (offset / end.row_pitch) as usize, 0],
            }
        };
        Slice {
            origins: ends.map(origin),
            pitches: ends.map(|end| if rows == 1 { 0 } else { end.row_pitch as usize }),
            region: [width as usize, rows as usize, 1],
        }
    })
}
