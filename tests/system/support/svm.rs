//! Shared virtual memory for tests.

use std::ffi::c_void;

use super::host::*;

/// PoCL, which has shared virtual memory. Oclgrind has none.
pub const POCL: &str = super::COMPANIONS[0];

impl Context {
    /// Room for `count` values, which is left to the context to free.
    pub fn shared<T>(&self, flags: u64, count: usize) -> *mut T {
        let start = cl!(clSVMAlloc(self.0, flags, count * size_of::<T>(), 0));
        assert!(!start.is_null(), "{}", told());
        start.cast()
    }

    pub fn free<T>(&self, start: *mut T) {
        cl!(clSVMFree(self.0, start.cast()));
    }
}

impl Kernel {
    pub fn set_pointer<T>(&self, index: u32, pointer: *const T) -> cl_int {
        cl!(clSetKernelArgSVMPointer(self.0, index, pointer.cast()))
    }

    pub fn list<T>(&self, pointers: &[*mut T]) -> cl_int {
        let (size, start) = (size_of_val(pointers), pointers.as_ptr().cast());
        cl!(clSetKernelExecInfo(self.0, CL_KERNEL_EXEC_INFO_SVM_PTRS, size, start))
    }
}

impl Queue {
    /// Maps `count` values, gives them to `body`, and unmaps them.
    pub fn with_mapped<T, R>(
        &self,
        flags: u64,
        start: *mut T,
        count: usize,
        body: impl FnOnce(&mut [T]) -> R,
    ) -> Result<R, cl_int> {
        let address: *mut c_void = start.cast();
        enqueue!(&[], clEnqueueSVMMap(self.0, CL_TRUE, flags, address, count * size_of::<T>()))?;
        let result = body(cl!(std::slice::from_raw_parts_mut(start, count)));
        enqueue!(&[], clEnqueueSVMUnmap(self.0, address))?.wait()?;
        Ok(result)
    }

    pub fn load<T: Clone>(&self, start: *mut T, count: usize) -> Result<Vec<T>, cl_int> {
        self.with_mapped(CL_MAP_READ, start, count, |values| values.to_vec())
    }

    pub fn store<T: Copy>(&self, start: *mut T, values: &[T]) {
        let write = |mapped: &mut [T]| mapped.copy_from_slice(values);
        self.with_mapped(CL_MAP_WRITE_INVALIDATE_REGION, start, values.len(), write).unwrap();
    }
}
