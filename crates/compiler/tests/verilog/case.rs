//! A launch with its memory, and what the interpreter makes of it.

use almacl_compiler::abi::{self, BoardArgument, BoardBuffer, BoardLaunch};
use almacl_compiler::interpreter;
use almacl_compiler::ir::{Kernel, PRINT_BUFFER_SIZE};
use almacl_compiler::launch::{Argument, Buffer, Launch, NdRange, Outcome};

/// The board address of the first byte of memory.
pub const BASE: u64 = 0x1_0000_0000;
/// It fills the space between buffers.
const FILLER: u8 = 0x5A;

#[derive(Clone)]
pub struct Case {
    pub launch: BoardLaunch,
    pub memory: Vec<u8>,
}

pub fn range(global: [u64; 3], local: [u64; 3]) -> NdRange {
    NdRange { dimensions: 3, global_offset: [0; 3], global_size: global, local_size: local }
}

impl Case {
    pub fn new(range: NdRange) -> Case {
        let launch =
            BoardLaunch { range, arguments: Vec::new(), print_buffer: None, cycle_limit: 0 };
        Case { launch, memory: Vec::new() }
    }

    pub fn linear(items: u64, group_size: u64) -> Case {
        Case::new(NdRange::linear(items, group_size))
    }

    fn place(&mut self, bytes: &[u8]) -> BoardBuffer {
        self.memory.resize((self.memory.len() + 1).next_multiple_of(128), FILLER);
        let address = BASE + self.memory.len() as u64;
        self.memory.extend(bytes);
        self.memory.resize(self.memory.len().next_multiple_of(128), FILLER);
        BoardBuffer { address, size: bytes.len() as u64 }
    }

    pub fn argument(mut self, argument: BoardArgument) -> Case {
        self.launch.arguments.push(argument);
        self
    }

    pub fn bytes(mut self, bytes: &[u8]) -> Case {
        let buffer = self.place(bytes);
        self.argument(BoardArgument::Buffer(buffer))
    }

    pub fn words(self, words: impl IntoIterator<Item = u32>) -> Case {
        self.bytes(&words.into_iter().flat_map(u32::to_le_bytes).collect::<Vec<_>>())
    }

    pub fn zeros(self, words: usize) -> Case {
        self.bytes(&vec![0; 4 * words])
    }

    /// A buffer of random words below `limit`.
    pub fn random(self, words: usize, limit: u32) -> Case {
        let mut rng = fastrand::Rng::with_seed(self.memory.len() as u64);
        self.words((0..words).map(|_| rng.u32(..limit)))
    }

    /// A buffer of random floats between -1 and 1.
    pub fn floats(self, count: usize) -> Case {
        let mut rng = fastrand::Rng::with_seed(self.memory.len() as u64);
        self.words((0..count).map(|_| (2.0 * rng.f32() - 1.0).to_bits()))
    }

    /// The buffer of an earlier argument again, without its first `skip` bytes.
    pub fn alias(self, argument: usize, skip: u64) -> Case {
        let BoardArgument::Buffer(whole) = self.launch.arguments[argument] else { panic!() };
        let part = BoardBuffer { address: whole.address + skip, size: whole.size - skip };
        self.argument(BoardArgument::Buffer(part))
    }

    pub fn int(self, value: i32) -> Case {
        self.argument(BoardArgument::Value(value.to_le_bytes().to_vec()))
    }

    pub fn float(self, value: f32) -> Case {
        self.argument(BoardArgument::Value(value.to_le_bytes().to_vec()))
    }

    pub fn local(self, bytes: u64) -> Case {
        self.argument(BoardArgument::Local(bytes))
    }

    /// Adds the buffer for `printf` at the end of memory, if the kernel needs one.
    pub fn with_print_buffer(mut self, kernel: &Kernel) -> Case {
        if abi::print_object(kernel).is_some() {
            self.launch.print_buffer = Some(self.place(&vec![0; PRINT_BUFFER_SIZE as usize]));
        }
        self
    }

    /// Runs the launch in the interpreter, and gives the memory after it.
    #[allow(unsafe_code)]
    pub fn interpret(&self, kernel: &Kernel) -> (Vec<u8>, Outcome) {
        // Atomic operations need aligned memory.
        let mut words = vec![0u64; self.memory.len() / 8];
        for (word, bytes) in words.iter_mut().zip(self.memory.as_chunks().0) {
            *word = u64::from_le_bytes(*bytes);
        }
        let start = words.as_mut_ptr().cast::<u8>();
        let mut arguments = Vec::new();
        for argument in &self.launch.arguments {
            arguments.push(match argument {
                BoardArgument::Value(bytes) => Argument::Value(bytes),
                BoardArgument::Local(size) => Argument::Local(*size),
                BoardArgument::Buffer(BoardBuffer::NULL) => Argument::Buffer(Buffer::NULL),
                BoardArgument::Buffer(buffer) => {
                    assert!(buffer.range().end - BASE <= self.memory.len() as u64);
                    let pointer = start.wrapping_add((buffer.address - BASE) as usize);
                    // SAFETY: the bytes are in `words`, which nothing else uses until the run has ended.
                    Argument::Buffer(unsafe { Buffer::from_raw(pointer, buffer.size as usize) })
                }
            });
        }
        let outcome =
            interpreter::run(kernel, &Launch::new(self.launch.range, &arguments)).unwrap();
        (words.into_iter().flat_map(u64::to_le_bytes).collect(), outcome)
    }
}
