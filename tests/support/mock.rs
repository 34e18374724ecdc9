//! An HTTP server on loopback that records what reaches it.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

#[derive(Clone, Debug, Default)]
pub struct Received {
    pub method: String,
    pub path: String,
    /// Names are in lower case.
    pub headers: Vec<(String, String)>,
    pub body: String,
}

impl Received {
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.iter().find(|(known, _)| known == name).map(|(_, value)| value.as_str())
    }
}

pub struct Mock {
    /// `127.0.0.1:PORT`.
    pub address: String,
    received: Arc<Mutex<Vec<Received>>>,
    connections: Arc<AtomicUsize>,
}

impl Mock {
    /// Answers every request with 200 and `body`.
    pub fn saying(body: &'static str) -> Self {
        Self::start(move |_| Self::response(200, &[], body))
    }

    /// `answer` gives the whole response; see [`Mock::response`].
    pub fn start(answer: impl Fn(&Received) -> String + Send + Sync + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let mock = Self {
            address: listener.local_addr().unwrap().to_string(),
            received: Arc::default(),
            connections: Arc::default(),
        };
        let (received, connections, answer) = (mock.received.clone(), mock.connections.clone(), Arc::new(answer));
        std::thread::spawn(move || {
            for mut stream in listener.incoming().flatten() {
                connections.fetch_add(1, Ordering::SeqCst);
                let (received, answer) = (received.clone(), answer.clone());
                std::thread::spawn(move || {
                    let request = read_request(&stream)?;
                    received.lock().unwrap().push(request.clone());
                    stream.write_all(answer(&request).as_bytes()).ok()
                });
            }
        });
        mock
    }

    pub fn response(status: u16, headers: &[(&str, &str)], body: &str) -> String {
        let headers: String = headers.iter().map(|(name, value)| format!("{name}: {value}\r\n")).collect();
        format!("HTTP/1.1 {status} Mock\r\nconnection: close\r\ncontent-length: {}\r\n{headers}\r\n{body}", body.len())
    }

    pub fn url(&self, path: &str) -> String {
        format!("http://{}{path}", self.address)
    }

    pub fn received(&self) -> Vec<Received> {
        self.received.lock().unwrap().clone()
    }

    /// The number of connections accepted, including those that sent no request.
    pub fn connections(&self) -> usize {
        self.connections.load(Ordering::SeqCst)
    }
}

fn read_request(stream: &TcpStream) -> Option<Received> {
    let mut reader = BufReader::new(stream);
    let head: Vec<String> = reader.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
    let mut first = head.first()?.split(' ');
    let headers = head[1..]
        .iter()
        .filter_map(|line| line.split_once(':'))
        .map(|(name, value)| (name.to_lowercase(), value.trim().into()));
    let mut request = Received {
        method: first.next()?.into(),
        path: first.next()?.into(),
        headers: headers.collect(),
        body: String::new(),
    };
    if request.header("transfer-encoding").is_none() {
        let length = request.header("content-length").map_or(0, |length| length.parse().unwrap());
        reader.take(length).read_to_string(&mut request.body).ok()?;
        return Some(request);
    }
    loop {
        let length = u64::from_str_radix(reader.by_ref().lines().next()?.ok()?.trim(), 16).ok()?;
        reader.by_ref().take(length).read_to_string(&mut request.body).ok()?;
        reader.read_line(&mut String::new()).ok()?;
        if length == 0 {
            return Some(request);
        }
    }
}
