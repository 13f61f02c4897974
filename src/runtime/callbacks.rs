//! Calling the application back.

use std::sync::OnceLock;
use std::sync::mpsc::{self, Sender};

use almacl_host::guest;
use opencl_sys as cl;
use parking_lot::Mutex;

use super::{Error, Result};

type Callback = Box<dyn FnOnce() + Send>;

/// The thread on which event callbacks run, in order, so that a slow one holds up no board.
#[derive(Clone, Copy)]
pub(super) struct Courier(&'static Sender<Callback>);

impl Courier {
    pub(super) fn get() -> Result<Self> {
        static COURIER: OnceLock<std::io::Result<Sender<Callback>>> = OnceLock::new();
        let start = || {
            let (sender, receiver) = mpsc::channel::<Callback>();
            let deliver = move || {
                receiver
                    .iter()
                    .for_each(|call| drop(guest::contain(|| guest::touch_application(call))))
            };
            guest::spawn("callback", deliver).map(|_| sender)
        };
        (COURIER.get_or_init(start).as_ref().map(Self)).map_err(|error| {
            Error::new(cl::CL_OUT_OF_HOST_MEMORY, format!("cannot start a thread: {error}"))
        })
    }

    pub(super) fn send(self, callback: impl FnOnce() + Send + 'static) {
        // The thread never ends.
        let _ = self.0.send(Box::new(callback));
    }
}

/// Callbacks that run, the last registered first, when their object is dropped.
#[derive(Default)]
pub struct Destructors(Mutex<Vec<Callback>>);

impl Destructors {
    pub fn push(&self, callback: impl FnOnce() + Send + 'static) {
        self.0.lock().push(Box::new(callback));
    }
}

impl Drop for Destructors {
    fn drop(&mut self) {
        self.0.get_mut().drain(..).rev().for_each(guest::touch_application);
    }
}
