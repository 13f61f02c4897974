//! Cuts a transfer between the host and an image into boxes of pixels, which are all that a driver takes.
//!
//! The application's commands are boxes already. The runtime's own moves are not always, since it brings
//! over exactly the bytes that are missing, and joins those that lie next to each other.

use almacl_device::{Extent, ImageDescription, PixelBox, Placement};

#[derive(Debug)]
pub(super) struct Piece {
    pub pixels: PixelBox,
    pub on_host: Placement,
}

/// `None` if the block has a byte that belongs to no pixel.
pub(super) fn cut(
    image: &ImageDescription,
    in_image: Placement,
    on_host: Placement,
    extent: Extent,
) -> Option<Vec<Piece>> {
    if let Some(pixels) = image.box_of(in_image, extent) {
        return Some(vec![Piece { pixels, on_host }]);
    }
    let [row_pitch, slice_pitch] = image.pitches;
    let mut pieces = Vec::<Piece>::new();
    for (row, host_row) in in_image.rows(extent).zip(on_host.rows(extent)) {
        let mut start = row.start;
        while start < row.end {
            let pixels = largest_box(image, start, row.end - start)?;
            let offset = host_row.start + (start - row.start);
            start += pixels.size.iter().product::<u64>() * image.pixel_size;
            let piece = Piece { pixels, on_host: Placement { offset, row_pitch, slice_pitch } };
            match pieces.last_mut() {
                Some(last) if last.is_continued_by(&piece) => last.pixels.size[1] += 1,
                _ => pieces.push(piece),
            }
        }
    }
    Some(pieces)
}

impl Piece {
    /// Whether `next` is one more row of this piece, in the image and on the host.
    fn is_continued_by(&self, next: &Self) -> bool {
        let [x, y, z] = self.pixels.origin;
        let [width, height, depth] = self.pixels.size;
        depth == 1
            && next.pixels == PixelBox { origin: [x, y + height, z], size: [width, 1, 1] }
            && next.on_host.offset == self.on_host.offset + height * self.on_host.row_pitch
    }
}

/// The largest box at the start of a run of bytes: a part of a row, some rows, or some slices. A run
/// has no padding, so it can span rows only in an image that has none between them.
fn largest_box(image: &ImageDescription, start: u64, length: u64) -> Option<PixelBox> {
    let origin @ [x, y, _] = image.pixel_at(start);
    let [width, height, _] = image.size;
    let pixels = length / image.pixel_size;
    let size = if x > 0 || pixels < width {
        [pixels.min(width.saturating_sub(x)), 1, 1]
    } else if y > 0 || pixels < width * height {
        [width, (pixels / width).min(height.saturating_sub(y)), 1]
    } else {
        [width, height, pixels / (width * height)]
    };
    let found = PixelBox { origin, size };
    image.contains(&found).then_some(found)
}

#[cfg(test)]
mod tests {
    use almacl_device::ImageFormat;
    use opencl_sys as cl;

    use super::*;

    /// 3 by 4 by 3 pixels of 2 bytes.
    fn image(pitches: [u64; 2]) -> ImageDescription {
        ImageDescription {
            image_type: cl::CL_MEM_OBJECT_IMAGE3D,
            format: ImageFormat { order: cl::CL_RG, data_type: cl::CL_UNORM_INT8 },
            access: cl::CL_MEM_READ_WRITE,
            size: [3, 4, 3],
            pixel_size: 2,
            pitches,
        }
    }

    #[test]
    fn any_run_of_pixels_is_at_most_five_boxes_with_the_same_bytes() {
        let image = image([6, 24]);
        for start in (0..72).step_by(2) {
            for end in (start + 2..=72).step_by(2) {
                let (run, on_host) = (Placement::at(start), Placement::at(start + 100));
                let pieces = cut(&image, run, on_host, [end - start, 1, 1]).unwrap();
                assert!(pieces.len() <= 5, "{pieces:?}");
                let mut bytes = Vec::new();
                for piece in pieces {
                    let (placement, extent) = image.block_of(&piece.pixels);
                    bytes.extend(
                        placement.rows(extent).flatten().zip(piece.on_host.rows(extent).flatten()),
                    );
                }
                assert_eq!(bytes, Vec::from_iter((start..end).map(|byte| (byte, byte + 100))));
            }
        }
    }

    #[test]
    fn padded_rows_that_span_slices_are_one_box_for_each_slice() {
        let (image, rows) =
            (image([8, 32]), Placement { offset: 0, row_pitch: 8, slice_pitch: 96 });
        let pieces = cut(&image, rows, rows, [6, 12, 1]).unwrap();
        let slices = [0, 1, 2].map(|z| PixelBox { origin: [0, 0, z], size: [3, 4, 1] });
        assert_eq!(Vec::from_iter(pieces.iter().map(|piece| piece.pixels)), slices);
        assert!(cut(&image, Placement::at(6), Placement::at(6), [2, 1, 1]).is_none());
    }
}
