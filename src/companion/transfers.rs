//! A transfer in the other driver's calls.

use std::ptr::{null, null_mut};

use almacl_device::{Extent, Fault, Placement, Transfer};
use opencl_sys as cl;

use super::driver::{OwnEvent, OwnQueue, check, create};
use super::engine::Engine;

/// A part of a block that any driver takes: its origin, and the pitch of its rows.
type Sheet = ([usize; 3], usize);

/// Returns the event of its last command.
pub(super) fn issue(
    engine: &Engine,
    OwnQueue(driver, queue): &OwnQueue,
    transfer: &Transfer,
) -> Result<OwnEvent, Fault> {
    let (queue, mut last) = (*queue, None);
    let mut enqueue = |call: &dyn Fn(*mut cl::cl_event) -> super::Result<()>| {
        let mut event = null_mut();
        call(&raw mut event).map(|()| last = Some(OwnEvent(driver.clone(), event)))
    };
    // SAFETY: in each call the objects are alive, the runtime has checked the bounds, and host memory
    // is the command's until it ends.
    unsafe {
        match *transfer {
            Transfer::Write { from: (ref span, host), to: (id, own), extent }
            | Transfer::Read { from: (id, own), to: (ref span, host), extent } => {
                let ((memory, copy), is_read) =
                    (engine.memory(id)?, matches!(transfer, Transfer::Read { .. }));
                let (memory, offset, size, start) =
                    (memory.1, own.offset as usize, extent[0] as usize, span.address(host.offset));
                if extent[1..] == [1, 1] && start == copy.address(own.offset) {
                    // The buffer's own host memory, which a map brings up to date and an unmap hands back.
                    let flags =
                        if is_read { cl::CL_MAP_READ } else { cl::CL_MAP_WRITE_INVALIDATE_REGION };
                    let mapped = create!(
                        driver,
                        clEnqueueMapBuffer(
                            queue,
                            memory,
                            0,
                            flags,
                            offset,
                            size,
                            0,
                            null(),
                            null_mut()
                        )
                    )?;
                    enqueue(&|event| {
                        check!(
                            driver,
                            clEnqueueUnmapMemObject(queue, memory, mapped, 0, null(), event)
                        )
                    })?;
                } else if extent[1..] == [1, 1] {
                    enqueue(&|event| match is_read {
                        true => check!(
                            driver,
                            clEnqueueReadBuffer(
                                queue,
                                memory,
                                0,
                                offset,
                                size,
                                start.cast(),
                                0,
                                null(),
                                event
                            )
                        ),
                        false => check!(
                            driver,
                            clEnqueueWriteBuffer(
                                queue,
                                memory,
                                0,
                                offset,
                                size,
                                start.cast(),
                                0,
                                null(),
                                event
                            )
                        ),
                    })?;
                }
                for ([(own, pitch), (host, host_pitch)], region) in
                    sheets([own, host], extent, false).filter(|_| extent[1..] != [1, 1])
                {
                    let (own, host, region, start) =
                        (own.as_ptr(), host.as_ptr(), region.as_ptr(), span.address(0).cast());
                    enqueue(&|event| match is_read {
                        true => check!(
                            driver,
                            clEnqueueReadBufferRect(
                                queue,
                                memory,
                                0,
                                own,
                                host,
                                region,
                                pitch,
                                0,
                                host_pitch,
                                0,
                                start,
                                0,
                                null(),
                                event
                            )
                        ),
                        false => check!(
                            driver,
                            clEnqueueWriteBufferRect(
                                queue,
                                memory,
                                0,
                                own,
                                host,
                                region,
                                pitch,
                                0,
                                host_pitch,
                                0,
                                start,
                                0,
                                null(),
                                event
                            )
                        ),
                    })?;
                }
            }
            Transfer::Copy { from, to, extent } => {
                let (source, target) = (engine.memory(from.0)?.0, engine.memory(to.0)?.0);
                // Drivers differ on which rectangles within one buffer overlap.
                for ([(from, pitch), (to, to_pitch)], region) in
                    sheets([from.1, to.1], extent, from.0 == to.0)
                {
                    enqueue(&|event| match region {
                        [size, 1, _] => check!(
                            driver,
                            clEnqueueCopyBuffer(
                                queue,
                                source.1,
                                target.1,
                                from[0],
                                to[0],
                                size,
                                0,
                                null(),
                                event
                            )
                        ),
                        _ => check!(
                            driver,
                            clEnqueueCopyBufferRect(
                                queue,
                                source.1,
                                target.1,
                                from.as_ptr(),
                                to.as_ptr(),
                                region.as_ptr(),
                                pitch,
                                0,
                                to_pitch,
                                0,
                                0,
                                null(),
                                event
                            )
                        ),
                    })?;
                }
            }
            Transfer::Fill { memory, ref range, ref pattern } => {
                let (memory, offset, size) = (
                    engine.memory(memory)?.0,
                    range.start as usize,
                    (range.end - range.start) as usize,
                );
                enqueue(&|event| {
                    check!(
                        driver,
                        clEnqueueFillBuffer(
                            queue,
                            memory.1,
                            pattern.as_ptr().cast(),
                            pattern.len(),
                            offset,
                            size,
                            0,
                            null(),
                            event
                        )
                    )
                })?;
            }
            Transfer::Map { .. } | Transfer::Unmap { .. } => {}
        }
    }
    last.ok_or_else(|| Fault::bug("a companion has no views to map".to_owned()))
}

/// Each slice of a block, or each row, at both of its ends.
fn sheets(
    ends: [Placement; 2],
    [width, height, depth]: Extent,
    by_rows: bool,
) -> impl Iterator<Item = ([Sheet; 2], [usize; 3])> {
    let rows = if by_rows { 1 } else { height };
    (0..depth).flat_map(move |z| (0..height / rows).map(move |y| (y, z))).map(move |(y, z)| {
        let sheet = |end: Placement| {
            let (offset, pitch) = (
                (end.offset + y * end.row_pitch + z * end.slice_pitch) as usize,
                end.row_pitch as usize,
            );
            if rows == 1 {
                ([offset, 0, 0], 0)
            } else {
                ([offset % pitch, offset / pitch, 0], pitch)
            }
        };
        (ends.map(sheet), [width as usize, rows as usize, 1])
    })
}
