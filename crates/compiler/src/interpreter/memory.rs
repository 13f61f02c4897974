//! The bytes of a kernel's objects during a launch, with the check of each access.

use crate::ir::{Kernel, Object, ObjectKind, Space, Type};
use crate::launch::{Buffer, Launch};
use std::sync::atomic::{AtomicU8, AtomicU16, AtomicU32, AtomicU64, Ordering};

enum Storage<'a> {
    Buffer(Buffer<'a>),
    Constant(&'a [u8]),
    /// Local memory or the print buffer.
    Owned(Vec<u8>),
    /// A copy of `size` bytes for each work-item that is in progress.
    Private {
        bytes: Vec<u8>,
        size: usize,
    },
}

/// Where an access goes.
#[derive(Clone, Copy)]
pub struct Place {
    object: Object,
    start: usize,
    ty: Type,
}

pub struct Memory<'a> {
    kernel: &'a Kernel,
    objects: Vec<Storage<'a>>,
    sizes: Vec<u64>,
}

impl<'a> Memory<'a> {
    /// Allocates for a launch that passed its check, with up to `items` work-items in progress at once.
    pub fn new(kernel: &'a Kernel, launch: &Launch<'a>, items: usize) -> Memory<'a> {
        let sizes: Vec<u64> =
            kernel.object_ids().map(|object| launch.size(kernel, object)).collect();
        let storage = |object: Object| {
            let size = sizes[object.index()] as usize;
            match &kernel[object].kind {
                ObjectKind::Buffer { .. } => {
                    Storage::Buffer(launch.buffer(kernel, object).unwrap_or(Buffer::NULL))
                }
                ObjectKind::Constant { bytes } => Storage::Constant(bytes),
                ObjectKind::Private { .. } => {
                    Storage::Private { bytes: vec![0; size * items], size }
                }
                _ => Storage::Owned(vec![0; size]),
            }
        };
        Memory { kernel, objects: kernel.object_ids().map(storage).collect(), sizes }
    }

    pub fn clear_local(&mut self) {
        for (storage, object) in self.objects.iter_mut().zip(&self.kernel.objects) {
            if let Storage::Owned(bytes) = storage
                && object.kind.space() == Space::Local
            {
                bytes.fill(0);
            }
        }
    }

    pub fn clear_private(&mut self, item: usize) {
        for storage in &mut self.objects {
            if let Storage::Private { bytes, size } = storage {
                bytes[item * *size..][..*size].fill(0);
            }
        }
    }

    /// The print buffer, which is empty if the kernel has none.
    pub fn print_buffer(&self) -> &[u8] {
        let position =
            self.kernel.objects.iter().position(|object| object.kind == ObjectKind::Print);
        if let Some(Storage::Owned(bytes)) = position.map(|index| &self.objects[index]) {
            bytes
        } else {
            &[]
        }
    }

    /// The place of an access, unless it is out of bounds or misaligned.
    pub fn locate(&self, object: Object, offset: u64, ty: Type, item: usize) -> Option<Place> {
        let size = u64::from(ty.bytes());
        if offset & (size - 1) != 0 || offset.checked_add(size)? > self.sizes[object.index()] {
            return None;
        }
        let base = if let Storage::Private { size, .. } = self.objects[object.index()] {
            item * size
        } else {
            0
        };
        Some(Place { object, start: base + offset as usize, ty })
    }

    pub fn load(&self, place: Place) -> u64 {
        let bytes = match &self.objects[place.object.index()] {
            Storage::Buffer(buffer) => return Cell::new(buffer, place).load(),
            Storage::Constant(bytes) => bytes,
            Storage::Owned(bytes) | Storage::Private { bytes, .. } => &bytes[..],
        };
        place.ty.read(&bytes[place.start..]).unwrap_or(0)
    }

    pub fn store(&mut self, place: Place, bits: u64) {
        let size = place.ty.bytes() as usize;
        match &mut self.objects[place.object.index()] {
            Storage::Buffer(buffer) => Cell::new(buffer, place).store(bits),
            Storage::Constant(_) => {}
            Storage::Owned(bytes) | Storage::Private { bytes, .. } => {
                bytes[place.start..][..size].copy_from_slice(&bits.to_le_bytes()[..size]);
            }
        }
    }

    /// Replaces a value atomically, and gives the old one.
    pub fn update(&mut self, place: Place, new: impl Fn(u64) -> u64) -> u64 {
        if let Storage::Buffer(buffer) = &self.objects[place.object.index()] {
            let order = Ordering::SeqCst;
            match Cell::new(buffer, place) {
                Cell::Word(word) => {
                    return u64::from(word.update(order, order, |old| new(u64::from(old)) as u32));
                }
                Cell::Long(long) => return long.update(order, order, new),
                _ => {}
            }
        }
        let old = self.load(place);
        self.store(place, new(old));
        old
    }
}

/// Some bytes of a buffer. Other threads may use them at the same time, so all accesses are atomic.
enum Cell<'a> {
    Bytes(&'a [AtomicU8]),
    Short(&'a AtomicU16),
    Word(&'a AtomicU32),
    Long(&'a AtomicU64),
}

impl<'a> Cell<'a> {
    #[allow(unsafe_code)]
    fn new(buffer: &Buffer<'a>, place: Place) -> Cell<'a> {
        let size = place.ty.bytes() as usize;
        if place.start.checked_add(size).is_none_or(|end| end > buffer.len()) {
            return Cell::Bytes(&[]);
        }
        let pointer = buffer.pointer().wrapping_add(place.start);
        // SAFETY: the bytes lie in the buffer, which is valid for `'a` and to which no Rust reference is in use. Each
        // wider type is used only at an address that is a multiple of its size.
        unsafe {
            match size {
                2 if pointer.addr().is_multiple_of(2) => {
                    Cell::Short(AtomicU16::from_ptr(pointer.cast()))
                }
                4 if pointer.addr().is_multiple_of(4) => {
                    Cell::Word(AtomicU32::from_ptr(pointer.cast()))
                }
                8 if pointer.addr().is_multiple_of(8) => {
                    Cell::Long(AtomicU64::from_ptr(pointer.cast()))
                }
                _ => Cell::Bytes(std::slice::from_raw_parts(pointer.cast(), size)),
            }
        }
    }

    fn load(&self) -> u64 {
        let order = Ordering::Relaxed;
        match self {
            Cell::Bytes(bytes) => {
                bytes.iter().rev().fold(0, |bits, byte| bits << 8 | u64::from(byte.load(order)))
            }
            Cell::Short(short) => u64::from(short.load(order)),
            Cell::Word(word) => u64::from(word.load(order)),
            Cell::Long(long) => long.load(order),
        }
    }

    fn store(&self, bits: u64) {
        let order = Ordering::Relaxed;
        match self {
            Cell::Bytes(bytes) => {
                for (byte, new) in bytes.iter().zip(bits.to_le_bytes()) {
                    byte.store(new, order);
                }
            }
            Cell::Short(short) => short.store(bits as u16, order),
            Cell::Word(word) => word.store(bits as u32, order),
            Cell::Long(long) => long.store(bits, order),
        }
    }
}
