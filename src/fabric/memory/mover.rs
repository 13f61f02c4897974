//! Makes a board's moves: small ones at once, and large ones in the background, one at a time.

use std::mem;
use std::ops::Range;
use std::sync::Arc;
use std::time::Instant;

use almacl_device::{Fault, MAX_COPIED_AT_ONCE};
use serde_json::json;

use super::error::MemoryError;
use super::moves::{Direction, Move};
use super::table::BufferTable;
use crate::boards::Board;
use crate::fabric::context::{BoardContext, Effort};
use crate::trace::{self, Activity};

/// The largest moves that are made under the engine's lock, by any thread and by the manager.
const LIGHT_MOVE: u64 = MAX_COPIED_AT_ONCE;
const INLINE_MOVE: u64 = 256 << 10;
/// A larger move is made in parts of this size, between which another launch's may have a turn.
const BACKGROUND_MOVE: u64 = 16 << 20;

enum Background {
    Idle,
    /// The move has yet to be given to a worker thread.
    Planned(Move),
    Running,
}

pub struct Mover {
    board: Arc<dyn Board>,
    board_number: usize,
    background: Background,
}

impl Mover {
    pub fn new(context: &BoardContext) -> Self {
        Self {
            board: context.board.clone(),
            board_number: context.number,
            background: Background::Idle,
        }
    }

    /// Whether no move is in the background.
    pub fn is_idle(&self) -> bool {
        matches!(self.background, Background::Idle)
    }

    /// Makes a small move at once. A large one goes to the background, and the result is `Moving`.
    pub fn start(
        &mut self,
        table: &mut BufferTable,
        mut step: Move,
        effort: Effort,
    ) -> Result<(), MemoryError> {
        let inline_limit = match (effort, table[step.memory].moves_at_once) {
            (Effort::Light, true) => return Err(MemoryError::NeedsManager),
            (Effort::Light, false) => LIGHT_MOVE,
            (Effort::Full, true) => u64::MAX,
            (Effort::Full, false) => INLINE_MOVE,
        };
        if step.size() <= inline_limit {
            return Ok(self.run_now(table, &step)?);
        }
        if self.is_idle() {
            step.truncate(BACKGROUND_MOVE);
            let contents = &mut table.get_mut(step.memory).contents;
            match step.direction {
                Direction::Fill => contents.begin_fill(&step.ranges),
                Direction::Save => contents.begin_save(&step.ranges),
            }
            table.pin_to_move(step.memory);
            self.background = Background::Planned(step);
        }
        Err(MemoryError::Moving)
    }

    /// Makes a move of any size. After a save, the caller releases the slot.
    pub fn run_now(&self, table: &mut BufferTable, step: &Move) -> Result<(), Fault> {
        let start = Instant::now();
        step.run(&*self.board)?;
        self.trace(step.name, start..Instant::now(), step.size());
        let buffer = table.get_mut(step.memory);
        buffer.moves_at_once = false;
        if step.direction == Direction::Fill {
            for range in &step.ranges {
                buffer.contents.mark_on_board(range.clone());
            }
        }
        Ok(())
    }

    /// The move for a worker thread, if one has been planned.
    pub fn take_unstarted(&mut self) -> Option<Move> {
        match mem::replace(&mut self.background, Background::Running) {
            Background::Planned(step) => Some(step),
            other => {
                self.background = other;
                None
            }
        }
    }

    /// Records the end of the move in the background.
    pub fn finish(&mut self, table: &mut BufferTable, step: &Move, ran: Option<Range<Instant>>) {
        self.background = Background::Idle;
        let buffer = table.get_mut(step.memory);
        buffer.moves_at_once = ran.is_none();
        match step.direction {
            Direction::Fill => buffer.contents.end_fill(&step.ranges, ran.is_some()),
            Direction::Save => buffer.contents.end_save(ran.is_some()),
        }
        if let Some(span) = ran {
            self.trace(step.name, span, step.size());
        }
        table.unpin(step.memory);
    }

    /// Forgets the move in the background, whose end will not be reported.
    pub fn abandon(&mut self) {
        self.background = Background::Idle;
    }

    pub fn trace(&self, name: &str, span: Range<Instant>, bytes: u64) {
        let details = || json!({ "bytes": bytes });
        trace::record(self.board_number, Activity::Transfer, name, span, details);
    }
}
