//! A web server for a folder, which misbehaves on request.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::{fs, io, thread};

#[derive(Clone, Debug)]
pub struct Request {
    /// As sent, so a whole URL if this server is used as a proxy.
    pub target: String,
    pub range_start: Option<usize>,
    /// How many requests for this target came before.
    pub repeat: usize,
}

#[derive(Clone, Copy)]
pub enum Reply {
    Honest,
    /// Closes the connection after this many bytes of the body.
    Cut(usize),
    /// Goes silent after this many bytes of the body.
    Stall(usize),
    /// Never answers.
    Silent,
    OneByteChanged,
    /// Sends the whole file, whatever range was asked for.
    WholeFile,
    /// Sends zeros for as long as they are read.
    Endless,
    Status(u16),
}

type Behaviour = Box<dyn Fn(&Request) -> Reply + Send>;

pub struct Server {
    address: SocketAddr,
    state: Arc<Mutex<(Vec<Request>, Behaviour)>>,
}

impl Server {
    pub fn start(folder: PathBuf) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let behaviour: Behaviour = Box::new(|_| Reply::Honest);
        let server = Self {
            address: listener.local_addr().unwrap(),
            state: Arc::new(Mutex::new((Vec::new(), behaviour))),
        };
        let state = server.state.clone();
        thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let (folder, state) = (folder.clone(), state.clone());
                thread::spawn(move || answer(stream, &folder, &state));
            }
        });
        server
    }

    pub fn url(&self) -> String {
        format!("http://{}", self.address)
    }

    /// Also forgets the requests so far.
    pub fn behave(&self, behaviour: impl Fn(&Request) -> Reply + Send + 'static) {
        *self.state.lock().unwrap() = (Vec::new(), Box::new(behaviour));
    }

    /// Misbehaves for one file only.
    pub fn behave_for(&self, file: &str, behaviour: impl Fn(&Request) -> Reply + Send + 'static) {
        let file = file.to_owned();
        self.behave(move |request| {
            if request.target.ends_with(&file) { behaviour(request) } else { Reply::Honest }
        });
    }

    pub fn requests_for(&self, file: &str) -> Vec<Request> {
        self.state
            .lock()
            .unwrap()
            .0
            .iter()
            .filter(|request| request.target.ends_with(file))
            .cloned()
            .collect()
    }
}

fn answer(
    mut stream: TcpStream,
    folder: &Path,
    state: &Mutex<(Vec<Request>, Behaviour)>,
) -> io::Result<()> {
    let head: Vec<_> = BufReader::new(&stream)
        .lines()
        .map_while(Result::ok)
        .take_while(|line| !line.is_empty())
        .collect();
    let Some(target) = head.first().and_then(|line| line.split(' ').nth(1)) else { return Ok(()) };
    let range_start = head.iter().find_map(|line| {
        line.to_lowercase().strip_prefix("range: bytes=")?.strip_suffix('-')?.parse().ok()
    });
    let reply = {
        let (log, behaviour) = &mut *state.lock().unwrap();
        let repeat = log.iter().filter(|earlier| earlier.target == target).count();
        behaviour(log.push_mut(Request { target: target.to_owned(), range_start, repeat }))
    };
    let path = target.trim_start_matches("http://").split_once('/').unwrap().1;
    let mut send_head =
        |status: &str| write!(stream, "HTTP/1.1 {status}\r\nConnection: close\r\n\r\n");
    let mut file = match (reply, fs::read(folder.join(path))) {
        (Reply::Silent, _) => return stream.read(&mut [0]).map(drop),
        (Reply::Status(status), _) => return send_head(&format!("{status} No")),
        (Reply::Endless, _) => {
            return send_head("200 OK")
                .and_then(|()| io::copy(&mut io::repeat(0), &mut stream).map(drop));
        }
        (_, Err(_)) => return send_head("404 Not Found"),
        (_, Ok(file)) => file,
    };
    let size = file.len();
    let start = range_start.filter(|_| !matches!(reply, Reply::WholeFile)).unwrap_or(0);
    send_head(&match start {
        0 => format!("200 OK\r\nContent-Length: {size}"),
        _ => format!(
            "206 Partial\r\nContent-Length: {}\r\nContent-Range: bytes {start}-{}/{size}",
            size - start,
            size - 1
        ),
    })?;
    file[size - 1] ^= u8::from(matches!(reply, Reply::OneByteChanged));
    let end = if let Reply::Cut(length) | Reply::Stall(length) = reply {
        size.min(start + length)
    } else {
        size
    };
    stream.write_all(&file[start..end])?;
    if matches!(reply, Reply::Stall(_)) { stream.read(&mut [0]).map(drop) } else { Ok(()) }
}
