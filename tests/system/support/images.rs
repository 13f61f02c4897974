//! Images of four unsigned bytes a pixel, for tests.

use std::ptr::null_mut;

use super::host::*;

pub const RGBA: cl_image_format =
    cl_image_format { image_channel_order: CL_RGBA, image_channel_data_type: CL_UNSIGNED_INT8 };

/// `size` is along the axes of origins and regions.
pub fn descriptor(image_type: u32, [width, second, third]: [usize; 3]) -> cl_image_desc {
    let (height, depth, array_size) = match image_type {
        CL_MEM_OBJECT_IMAGE1D_ARRAY => (0, 0, second),
        CL_MEM_OBJECT_IMAGE2D => (second, 0, 0),
        CL_MEM_OBJECT_IMAGE2D_ARRAY => (second, 0, third),
        CL_MEM_OBJECT_IMAGE3D => (second, third, 0),
        _ => (0, 0, 0),
    };
    cl_image_desc {
        image_type,
        image_width: width,
        image_height: height,
        image_depth: depth,
        image_array_size: array_size,
        image_row_pitch: 0,
        image_slice_pitch: 0,
        num_mip_levels: 0,
        num_samples: 0,
        buffer: null_mut(),
    }
}

impl Context {
    pub fn try_image(
        &self,
        flags: u64,
        descriptor: &cl_image_desc,
        host: *mut u8,
    ) -> Result<Buffer, cl_int> {
        create!(clCreateImage(self.0, flags, &RGBA, descriptor, host.cast())).map(Buffer)
    }

    /// A 2D image of one row.
    pub fn row_image(&self, bytes: &[u8]) -> Buffer {
        let descriptor = descriptor(CL_MEM_OBJECT_IMAGE2D, [bytes.len() / 4, 1, 1]);
        self.try_image(CL_MEM_COPY_HOST_PTR, &descriptor, bytes.as_ptr().cast_mut()).unwrap()
    }
}

impl Queue {
    /// Reads an image of one row.
    pub fn read_row(&self, image: &Buffer) -> Result<Vec<u8>, cl_int> {
        let mut bytes = vec![0xEE; image.size()];
        let (origin, region, host) = ([0; 3], [bytes.len() / 4, 1, 1], bytes.as_mut_ptr().cast());
        enqueue!(
            &[],
            clEnqueueReadImage(
                self.0,
                image.0,
                CL_TRUE,
                origin.as_ptr(),
                region.as_ptr(),
                0,
                0,
                host
            )
        )
        .map(|_| bytes)
    }
}
