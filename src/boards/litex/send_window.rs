//! Decides which requests of a transfer to send, and which to send again. It has no socket and no clock.
//!
//! A request counts as lost when a later one is answered first. A timeout proves nothing, since the board may
//! only be slow, so it repeats just the newest request. The reply to that shows what else is missing.

use std::collections::VecDeque;
use std::ops::Range;

/// The most requests in flight. The board's buffer holds 21 of the largest, and the cable carries 20 in 0.24 ms.
const SIZE: usize = 20;

pub(super) struct SendWindow {
    /// Whether the board discards every request after one that it has missed.
    is_sequenced: bool,
    is_answered: Vec<bool>,
    /// The first request without an answer.
    oldest: usize,
    next: usize,
    /// The losses before this index have been dealt with, so the many signs of one loss lead to one repeat.
    repeated_below: usize,
    to_repeat: VecDeque<usize>,
}

impl SendWindow {
    pub fn new(requests: usize, is_sequenced: bool) -> Self {
        Self {
            is_sequenced,
            is_answered: vec![false; requests],
            oldest: 0,
            next: 0,
            repeated_below: 0,
            to_repeat: VecDeque::new(),
        }
    }

    pub fn is_done(&self) -> bool {
        self.oldest == self.is_answered.len()
    }

    /// The index of a request to send now, if there is one.
    pub fn next_to_send(&mut self) -> Option<usize> {
        if let Some(index) = self.to_repeat.pop_front() {
            return Some(index);
        }
        let index = self.next.max(self.oldest);
        let has_room = index < self.is_answered.len().min(self.oldest + SIZE);
        self.next = index + usize::from(has_room);
        has_room.then_some(index)
    }

    /// Takes the reply to the request `index`, which shows that the requests `answered` are done. Returns
    /// whether any of that was news.
    pub fn on_reply(&mut self, index: usize, answered: Range<usize>) -> bool {
        let mut is_news = false;
        for index in answered.start.max(self.oldest)..answered.end {
            is_news |= !std::mem::replace(&mut self.is_answered[index], true);
        }
        while self.is_answered.get(self.oldest) == Some(&true) {
            self.oldest += 1;
        }
        if !self.is_sequenced {
            let overtaken = self.oldest.max(self.repeated_below)..index;
            self.to_repeat.extend(overtaken.filter(|&index| !self.is_answered[index]));
            self.repeated_below = self.repeated_below.max(index);
        } else if index > self.oldest && self.repeated_below <= self.oldest {
            self.next = self.oldest;
            self.repeated_below = self.oldest + 1;
        }
        is_news
    }

    pub fn on_timeout(&mut self) {
        self.repeated_below = self.oldest;
        self.to_repeat.extend((self.oldest..self.next).rfind(|&index| !self.is_answered[index]));
    }
}

#[cfg(test)]
mod tests {
    use std::iter;

    use super::*;

    fn sent(window: &mut SendWindow) -> Vec<usize> {
        iter::from_fn(|| window.next_to_send()).collect()
    }

    #[test]
    fn a_lost_write_is_repeated_once_with_all_that_followed_it() {
        let mut window = SendWindow::new(23, true);
        assert_eq!(sent(&mut window), Vec::from_iter(0..20));
        assert!(window.on_reply(1, 0..2));
        assert_eq!(sent(&mut window), [20, 21]);
        assert!(!window.on_reply(3, 0..2));
        assert_eq!(sent(&mut window), Vec::from_iter(2..22));
        assert!(!window.on_reply(4, 0..2));
        assert_eq!(sent(&mut window), [0; 0]);
    }

    #[test]
    fn a_lost_read_is_repeated_alone() {
        let mut window = SendWindow::new(3, false);
        assert_eq!(sent(&mut window), [0, 1, 2]);
        assert!(window.on_reply(1, 1..2));
        assert_eq!(sent(&mut window), [0]);
        assert!(window.on_reply(2, 2..3) && !window.on_reply(2, 2..3));
        assert_eq!((sent(&mut window), window.is_done()), (vec![], false));
        assert!(window.on_reply(0, 0..1) && window.is_done());
    }

    #[test]
    fn a_board_that_is_only_slow_gets_one_request_twice() {
        for is_sequenced in [true, false] {
            let mut window = SendWindow::new(3, is_sequenced);
            sent(&mut window);
            window.on_timeout();
            assert_eq!(sent(&mut window), [2]);
            for index in 0..3 {
                assert!(window.on_reply(index, index..index + 1));
                assert_eq!(sent(&mut window), [0; 0]);
            }
        }
    }

    #[test]
    fn the_reply_to_a_repeat_after_a_timeout_shows_what_was_lost() {
        for (is_sequenced, answered, lost) in [(true, 0..1, [1, 2]), (false, 2..3, [0, 1])] {
            let mut window = SendWindow::new(3, is_sequenced);
            sent(&mut window);
            window.on_timeout();
            sent(&mut window);
            window.on_reply(2, answered);
            assert_eq!(sent(&mut window), lost);
        }
    }
}
