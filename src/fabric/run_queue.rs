//! Launches wait in one line for each kernel, set of images, user and priority.

use std::cmp::Reverse;
use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Instant;

use almacl_device::{Priority, Share};
use almacl_kernels::Kernel;

use super::catalog::ImageId;
use super::jobs::JobId;
use super::throughput::ThroughputEstimate;
use crate::fabric::work::Command;

/// In nanoseconds of recent use: how far a step of priority puts a user ahead of its share.
const CREDIT: i64 = 10_000_000;

pub(super) type QueueId = usize;

/// The lowest goes first.
pub(super) type Rank = (i64, Reverse<Priority>);

pub(super) struct RunQueue {
    pub kernel: Arc<Kernel>,
    /// With none, it is for the CPU.
    pub images: Arc<[ImageId]>,
    pub share: Option<Arc<Share>>,
    pub priority: Priority,
    /// Those that could go now. It may still list jobs that no longer can.
    pub queued: VecDeque<JobId>,
    /// How many have work that has yet to start, with those that wait for another command.
    pub pending: usize,
    /// The first of those, when they last went from none to one.
    pub since: JobId,
    /// How many have not ended.
    pub members: usize,
    /// How many launches and parts are running.
    pub running: usize,
    pub pace: ThroughputEstimate,
    pub has_warned_of_fallback: bool,
}

impl RunQueue {
    pub(super) fn new(command: &Command, kernel: &Arc<Kernel>, images: &Arc<[ImageId]>) -> Self {
        let (queued, pending, since, members, running, pace, has_warned_of_fallback) =
            Default::default();
        let (kernel, images, share, priority) =
            (kernel.clone(), images.clone(), command.share.clone(), command.priority);
        Self {
            kernel,
            images,
            share,
            priority,
            queued,
            pending,
            since,
            members,
            running,
            pace,
            has_warned_of_fallback,
        }
    }

    pub(super) fn is_for(
        &self,
        command: &Command,
        kernel: &Arc<Kernel>,
        images: &Arc<[ImageId]>,
    ) -> bool {
        Arc::ptr_eq(&self.kernel, kernel)
            && self.priority == command.priority
            && self.share.as_ref().map(Arc::as_ptr) == command.share.as_ref().map(Arc::as_ptr)
            && (Arc::ptr_eq(&self.images, images) || self.images == *images)
    }

    pub(super) fn rank(&self, now: Instant) -> Rank {
        let standing = self.share.as_ref().map_or(0, |share| share.standing(now));
        (standing - CREDIT * self.priority as i64, Reverse(self.priority))
    }

    pub(super) fn weight(&self) -> u32 {
        self.share.as_ref().map_or(1, |share| share.weight)
    }
}
