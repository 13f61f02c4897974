//! The daemon's Unix socket: connecting to it, and passing a session's memory over it.

use std::fs::File;
use std::io::{self, ErrorKind, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::time::Duration;

use rustix::net::sockopt::Timeout;
use rustix::net::{
    self, AddressFamily, RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags, SocketAddrUnix, SocketFlags, SocketType,
};
use serde::de::DeserializeOwned;

use crate::deadline_socket::DeadlineSocket;
use crate::greeting::{self, ANSWER_TIMEOUT, GreetingError, Hello, Purpose};

/// Unlike `UnixStream::connect`, this does not wait for ever on a daemon that accepts nobody.
pub fn connect(path: &Path, timeout: Duration) -> io::Result<DeadlineSocket<UnixStream>> {
    let address = SocketAddrUnix::new(path)?;
    let socket =
        net::socket_with(AddressFamily::UNIX, SocketType::STREAM, SocketFlags::CLOEXEC, None)?;
    let mut stream = DeadlineSocket::new(UnixStream::from(socket), timeout);
    match stream.call(Timeout::Send, |socket| net::connect(socket, &address)) {
        Ok(()) => Ok(stream),
        Err(error) => {
            let is_denied = error.kind() == ErrorKind::PermissionDenied;
            let remedy = if is_denied { "; join the socket's group" } else { "" };
            Err(io::Error::other(format!("cannot connect to {}: {error}{remedy}", path.display())))
        }
    }
}

/// Asks the daemon for something that begins no session.
pub fn ask<T: DeserializeOwned>(socket: &Path, purpose: Purpose) -> Result<T, GreetingError> {
    let mut stream = connect(socket, ANSWER_TIMEOUT)?;
    Ok(greeting::greet(&mut stream, &Hello { purpose, token: None })??)
}

pub fn send_file(stream: &mut DeadlineSocket<UnixStream>, file: &File) -> io::Result<()> {
    let files = [file.as_fd()];
    let mut room = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let mut control = SendAncillaryBuffer::new(&mut room);
    control.push(SendAncillaryMessage::ScmRights(&files));
    stream.call(Timeout::Send, |socket| {
        net::sendmsg(socket, &[IoSlice::new(&[0])], &mut control, SendFlags::NOSIGNAL)
    })?;
    Ok(())
}

pub fn receive_file(stream: &mut DeadlineSocket<UnixStream>) -> io::Result<File> {
    let mut room = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let mut control = RecvAncillaryBuffer::new(&mut room);
    stream.call(Timeout::Recv, |socket| {
        let mut byte = [0];
        net::recvmsg(
            socket,
            &mut [IoSliceMut::new(&mut byte)],
            &mut control,
            RecvFlags::CMSG_CLOEXEC,
        )
    })?;
    for message in control.drain() {
        if let RecvAncillaryMessage::ScmRights(mut files) = message
            && let Some(file) = files.next()
        {
            return Ok(File::from(file));
        }
    }
    Err(io::Error::other("it sent no shared memory"))
}
