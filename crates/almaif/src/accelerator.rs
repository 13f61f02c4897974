//! The driver's end of AlmaIF: discovery, firmware and the packet ring of one accelerator.

#[cfg(test)]
mod tests;

use std::hash::{BuildHasher, RandomState};
use std::ops::Range;
use std::sync::Arc;

use almacl_kernels::Grid;
use smallvec::SmallVec;

use crate::bus::{BoardError, RegisterBus, Window};
use crate::error::AlmaifError;
use crate::guard;
use crate::layout::{ARGUMENTS_SIZE, Layout, MAX_CELL_SIZE};
use crate::port::Port;
use crate::wire::register::{self, Identity};
use crate::wire::{self, Dispatch, Record, header, queue};

/// How many launches [`Accelerator::dispatch`] takes without an allocation.
pub const BURST: usize = 16;

pub enum Argument {
    Pointer(u64),
    /// `size` is 4 or 8.
    Scalar {
        value: u64,
        size: usize,
    },
}

/// A blank record, and a packet's arguments after it, as one accelerator takes them.
#[derive(Clone)]
pub struct Arguments {
    words: [u32; MAX_CELL_SIZE as usize / 4],
    count: usize,
}

/// A launch, or a slice of one, that is to become a packet.
pub struct Launch<'a> {
    pub kernel: u64,
    pub space: IndexSpace,
    pub slice: Option<Range<u32>>,
    pub arguments: &'a Arguments,
    /// Arguments that count instead, and the pointer at which they go to spare data memory.
    pub block: Option<(&'a [u32], u64)>,
}

/// The work-items of a launch, as a packet has them.
#[derive(Clone, Copy)]
pub struct IndexSpace {
    pub dimensions: u16,
    pub work_group: [u16; 3],
    pub grid: [u32; 3],
}

impl From<Grid> for IndexSpace {
    fn from(grid: Grid) -> Self {
        let dimensions = match grid {
            Grid { depth: 2.., .. } => 3,
            Grid { height: 2.., .. } => 2,
            _ => 1,
        };
        Self { dimensions, work_group: [1; 3], grid: grid.sides() }
    }
}

#[derive(Debug, PartialEq, Eq)]
pub struct Completion {
    pub succeeded: bool,
    /// How long the packet ran, if the accelerator has a clock.
    pub cycles: Option<u64>,
}

/// A running accelerator. Its packets run one after another, and nothing here ever waits for one.
pub struct Accelerator {
    port: Port,
    layout: Layout,
    firmware: Vec<u32>,
    is_guarded: bool,
    /// A random word that is also written to the accelerator's memory. Reprogramming the region destroys it
    /// there.
    seal: u32,
    /// Counts of packets since the ring was cleared: `released <= completed <= submitted`.
    submitted: u32,
    completed: u32,
    released: u32,
    /// Whether the last poll found the oldest packet still running.
    is_waiting: bool,
    /// Firmware may count packets in 32 bits or in 64, and unless the ring's length is a power of
    /// two, those disagree on the slot after a wrap. So the ring is cleared before there is one.
    clear_at: u32,
}

impl Accelerator {
    /// Resets the accelerator in a loaded region, gives it its firmware and lets it run. If it has a
    /// guard, it reaches no memory yet.
    pub fn start(
        board: Arc<dyn RegisterBus>,
        region: usize,
        window: &Window,
        firmware: &[u8],
    ) -> Result<Self, AlmaifError> {
        let port = Port::new(board, region, window);
        port.reset()?;
        let mut identity = [0; Identity::WORDS];
        port.read(register::IDENTITY, &mut identity)?;
        let layout = Layout::new(&Identity::decode(&identity), window)?;

        let room = layout.configuration.end - layout.configuration.start;
        if firmware.len().next_multiple_of(4) as u64 > room {
            return Err(AlmaifError::Firmware { size: firmware.len(), room });
        }
        let mut accelerator = Self {
            is_guarded: guard::is_present(&port, window)?,
            port,
            layout,
            firmware: wire::words_of(firmware),
            // The low bits keep it from being zero or all ones, which cleared memory and a lost board read
            // as.
            seal: RandomState::new().hash_one(()) as u32 & !3 | 1,
            submitted: 0,
            completed: 0,
            released: 0,
            is_waiting: false,
            clear_at: u32::MAX,
        };
        accelerator.restart()?;
        Ok(accelerator)
    }

    /// Lets the accelerator run again after a reset, with an empty ring.
    pub fn restart(&mut self) -> Result<(), BoardError> {
        if !self.firmware.is_empty() {
            self.port.write(self.layout.configuration.start, &self.firmware)?;
        }
        self.port.write(self.layout.seal(), &[self.seal])?;
        self.clear_ring_and_run()
    }

    pub fn is_guarded(&self) -> bool {
        self.is_guarded
    }

    pub fn allow_all_memory(&self) -> Result<(), BoardError> {
        if self.is_guarded { guard::open(&self.port) } else { Ok(()) }
    }

    /// Makes the region's guard allow only these address ranges. The flag says whether a range may be
    /// written.
    pub fn allow_only(&self, ranges: &[(Range<u64>, bool)]) -> Result<(), BoardError> {
        guard::confine(&self.port, ranges)
    }

    /// Fails if the guard has stopped the accelerator. Only a load brings it back then.
    pub fn check_guard(&self) -> Result<(), AlmaifError> {
        if self.is_guarded { guard::check(&self.port) } else { Ok(()) }
    }

    /// Reads the progress count, which changes while a packet makes progress. It is `None` if there is no
    /// such count.
    pub fn progress(&self) -> Result<Option<u32>, BoardError> {
        let mut count = [0];
        let is_shown = self.shows_progress();
        is_shown
            .then(|| self.port.read(register::PROGRESS, &mut count).map(|()| count[0]))
            .transpose()
    }

    pub fn shows_progress(&self) -> bool {
        self.layout.has(register::FEATURE_PROGRESS)
    }

    /// Fails unless the image names itself by `id`, in hexadecimal.
    pub fn check_image(&self, id: &str) -> Result<(), AlmaifError> {
        let mut words = [0; 4];
        let found = if self.layout.has(register::FEATURE_IMAGE_ID) {
            self.port.read(register::IMAGE_ID, &mut words)?;
            words.iter().rev().map(|word| format!("{word:08x}")).collect()
        } else {
            "none".to_owned()
        };
        if found.eq_ignore_ascii_case(id) {
            Ok(())
        } else {
            Err(AlmaifError::WrongBitstream { expected: id.to_owned(), found })
        }
    }

    /// Whether the region still holds the logic that was started, as shown by the random word in its memory.
    pub fn is_sealed(&self) -> Result<bool, BoardError> {
        match self.read(self.layout.seal()) {
            Ok(word) => Ok(word == [self.seal]),
            Err(AlmaifError::Board(error)) => Err(error),
            // The guard has stopped the region. A load would have cleared the guard, so the logic is still
            // the same.
            Err(_) => Ok(true),
        }
    }

    pub fn takes_slices(&self) -> bool {
        self.layout.has(register::FEATURE_SLICES)
    }

    pub fn reset(&self) -> Result<(), BoardError> {
        self.port.reset()
    }

    pub fn has_room(&mut self) -> Result<bool, AlmaifError> {
        Ok(self.room()? > 0)
    }

    /// How many packets can be submitted now.
    pub fn room(&mut self) -> Result<u32, AlmaifError> {
        if self.submitted == self.clear_at {
            if self.completed < self.submitted {
                return Ok(0);
            }
            self.reset()?;
            self.clear_ring_and_run()?;
        }
        // While completions keep coming they free the slots, and a read would be wasted.
        let is_waiting = self.is_waiting || self.completed == self.submitted;
        if is_waiting
            && self.submitted - self.released == self.layout.depth
            && self.released < self.completed
        {
            let [first_word] = self.read(self.layout.packet(self.released))?;
            self.released += u32::from(header::is_invalid(first_word));
        }
        let free_slots = self.layout.depth - (self.submitted - self.released);
        Ok(free_slots.min(self.clear_at - self.submitted))
    }

    pub fn encode(
        &self,
        arguments: impl IntoIterator<Item = Argument>,
    ) -> Result<Arguments, AlmaifError> {
        let mut cell = self.blank_cell();
        for argument in arguments {
            let (value, size) = match argument {
                Argument::Scalar { value, size } => (value, size),
                Argument::Pointer(address) if self.can_point_at(address) => {
                    (address, self.layout.pointer_size)
                }
                Argument::Pointer(address) => return Err(AlmaifError::Pointer(address)),
            };
            cell.words
                .iter_mut()
                .skip(cell.count)
                .zip(wire::split(value))
                .for_each(|(word, half)| *word = half);
            cell.count += size / 4;
        }
        match 4 * cell.count as u64 - self.layout.record_size {
            ..=ARGUMENTS_SIZE => Ok(cell),
            size => Err(AlmaifError::Arguments { size, limit: ARGUMENTS_SIZE }),
        }
    }

    /// Submits launches in one access to the board. There must be room for them.
    pub fn dispatch(&mut self, launches: &[Launch]) -> Result<(), AlmaifError> {
        let mut packets = SmallVec::<[_; BURST]>::new();
        for launch in launches {
            let record = self.layout.cell(self.submitted);
            let packet = Dispatch {
                dimensions: launch.space.dimensions,
                work_group: launch.space.work_group,
                grid: launch.space.grid,
                slice: launch.slice.clone(),
                kernel: launch.kernel,
                arguments: launch
                    .block
                    .map_or(record + self.layout.record_size, |(_, pointer)| pointer),
                record,
            };
            packets.push((self.layout.packet(self.submitted), record, packet.encode()));
            self.submitted += 1;
        }

        // The header makes a packet valid, so it is written after the packet's body, record and arguments.
        let write_index = [self.submitted];
        let mut runs = SmallVec::<[(u64, &[u32]); 4 * BURST + 1]>::new();
        for ((slot, record, packet), launch) in packets.iter().zip(launches) {
            let Launch { arguments, block, .. } = launch;
            runs.extend(block.map(|(words, pointer)| (self.layout.offset_of(pointer), words)));
            runs.push((self.layout.offset_of(*record), &arguments.words[..arguments.count]));
            runs.push((slot + 4, &packet[1..]));
            runs.push((*slot, &packet[..1]));
        }
        runs.push((self.layout.queue + queue::WRITE_INDEX, &write_index));
        Ok(self.port.write_runs(&runs)?)
    }

    /// The outcome of the oldest packet whose outcome has not been returned, if it is done. That takes one
    /// read, and more only for its cycles.
    pub fn poll(&mut self, wants_cycles: bool) -> Result<Option<Completion>, AlmaifError> {
        if self.completed == self.submitted {
            return Ok(None);
        }
        let offset = self.layout.offset_of(self.layout.cell(self.completed));
        let word = self.read(offset)?;
        self.is_waiting = word == [0];
        let succeeded = match word {
            [0] => return Ok(None),
            [Record::SUCCESS] => true,
            [Record::FAILURE] => false,
            [other] => {
                let found = format!("{other:#x}");
                return Err(AlmaifError::Reply {
                    what: "the completion word",
                    found,
                    expected: "1 or 2",
                });
            }
        };
        let record =
            if wants_cycles { Record::decode(&self.read(offset)?) } else { Record::default() };
        // Firmware other than almacl's may mark a slot invalid after completing its packet, which would erase
        // a new packet there. So its slot is reused only once the next packet has completed.
        self.released = self.released.max(self.completed + u32::from(self.takes_slices()));
        self.completed += 1;
        let cycles = record.finish.checked_sub(record.start).filter(|&cycles| cycles > 0);
        Ok(Some(Completion { succeeded, cycles }))
    }

    /// Whether the oldest `count` packets whose outcomes have not been returned are all done. There must be
    /// that many.
    pub fn has_finished(&self, count: u32) -> Result<bool, AlmaifError> {
        let newest = self.layout.cell(self.completed + count - 1);
        Ok(self.read(self.layout.offset_of(newest))? != [0])
    }

    /// The addresses that buffers may have in the accelerator's own memory, or `None` if it can reach board
    /// memory.
    pub fn local_memory(&self) -> Option<Range<u64>> {
        (!self.layout.has(register::FEATURE_BUS_MASTER)).then(|| self.layout.spare_data())
    }

    /// The addresses in data memory that packets do not use.
    pub fn spare_data(&self) -> Range<u64> {
        self.layout.spare_data()
    }

    /// Writes to local memory at an aligned pointer, padding to a whole word.
    pub fn write_local(&self, pointer: u64, bytes: &[u8]) -> Result<(), BoardError> {
        self.port.write(self.layout.offset_of(pointer), &wire::words_of(bytes))
    }

    pub fn read_local(&self, pointer: u64, bytes: &mut [u8]) -> Result<(), BoardError> {
        let mut words = SmallVec::<[u32; 16]>::from_elem(0, bytes.len().div_ceil(4));
        self.port.read(self.layout.offset_of(pointer), &mut words)?;
        for (bytes, word) in bytes.chunks_mut(4).zip(words) {
            bytes.copy_from_slice(&word.to_le_bytes()[..bytes.len()]);
        }
        Ok(())
    }

    fn blank_cell(&self) -> Arguments {
        let count = self.layout.record_size as usize / 4;
        Arguments { words: self.layout.blank_cell(), count }
    }

    fn can_point_at(&self, address: u64) -> bool {
        self.layout.pointer_size == 8 || u32::try_from(address).is_ok()
    }

    fn clear_ring_and_run(&mut self) -> Result<(), BoardError> {
        let mut queue_header = [0; queue::PACKET_WORDS];
        queue_header[queue::LENGTH as usize / 4] = self.layout.slots as u32;
        self.port.write(self.layout.queue, &queue_header)?;
        for slot in 0..self.layout.slots as u32 {
            self.port.write(self.layout.packet(slot), &[header::INVALID])?;
        }
        (self.submitted, self.completed, self.released) = (0, 0, 0);
        self.port.write(register::COMMAND, &[register::COMMAND_RUN])
    }

    /// Reads words that are never all ones, such as a header. All ones is what a lost board reads as, and is
    /// an error.
    fn read<const N: usize>(&self, offset: u64) -> Result<[u32; N], AlmaifError> {
        let mut words = [0; N];
        self.port.read(offset, &mut words)?;
        if words[0] == u32::MAX {
            self.check_guard().and(Err(BoardError::Lost.into()))
        } else {
            Ok(words)
        }
    }
}
