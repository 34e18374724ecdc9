//! An npm registry on loopback.

use std::collections::HashMap;
use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::path::Path;
use std::sync::{Arc, Mutex};

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};
use sha2::{Digest, Sha512};

#[derive(Default)]
struct State {
    bodies: HashMap<String, Vec<u8>>,
    requests: Vec<String>,
}

pub struct Registry {
    pub url: String,
    state: Arc<Mutex<State>>,
}

impl Registry {
    pub fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let registry = Self { url: format!("http://{}", listener.local_addr().unwrap()), state: Arc::default() };
        let state = registry.state.clone();
        std::thread::spawn(move || {
            for mut stream in listener.incoming().flatten() {
                let lines = BufReader::new(&stream).lines().map_while(Result::ok);
                let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
                let Some(path) = head.first().and_then(|line| line.split(' ').nth(1)) else { continue };
                let mut state = state.lock().unwrap();
                state.requests.push(head.join("\n"));
                let (status, body) = match state.bodies.get(&path.to_lowercase().replace("%2f", "/")) {
                    Some(body) => ("200 OK", &body[..]),
                    None => ("404 Not Found", &[][..]),
                };
                let head = format!("HTTP/1.1 {status}\r\ncontent-length: {}\r\nconnection: close\r\n\r\n", body.len());
                let _ = stream.write_all(&[head.as_bytes(), body].concat());
            }
        });
        registry
    }

    /// Adds a version whose `package.json` also has the fields of `manifest`. Returns its checksum.
    pub fn publish(&self, name: &str, version: &str, mut manifest: Value) -> String {
        manifest["name"] = name.into();
        manifest["version"] = version.into();
        let folder = tempfile::tempdir().unwrap();
        fs::write(folder.path().join("package.json"), manifest.to_string()).unwrap();
        fs::write(folder.path().join("index.js"), format!("module.exports = '{name}@{version}';")).unwrap();
        self.publish_folder(folder.path())
    }

    /// Adds the package in `folder`. Returns its checksum.
    pub fn publish_folder(&self, folder: &Path) -> String {
        let mut manifest: Value = serde_json::from_slice(&fs::read(folder.join("package.json")).unwrap()).unwrap();
        let [name, version] = &["name", "version"].map(|key| manifest[key].as_str().unwrap().to_owned());
        let mut tar = tar::Builder::new(flate2::write::GzEncoder::new(Vec::new(), Default::default()));
        tar.append_dir_all("package", folder).unwrap();
        let tarball = tar.into_inner().unwrap().finish().unwrap();
        let integrity = format!("sha512-{}", BASE64_STANDARD.encode(Sha512::digest(&tarball)));

        let path = format!("/{name}/-/{}-{version}.tgz", name.rsplit('/').next().unwrap());
        manifest["dist"] = json!({ "tarball": format!("{}{path}", self.url), "integrity": integrity });
        let earlier = self.state.lock().unwrap().bodies.remove(&format!("/{name}"));
        let mut listing = earlier.map_or(json!({ "name": name }), |body| serde_json::from_slice(&body).unwrap());
        // `published` is not an npm field. Tests use it to set a version's publication time.
        if let Some(date) = manifest.get("published") {
            listing["time"][version] = date.clone();
        }
        listing["versions"][version] = manifest;
        listing["dist-tags"]["latest"] = json!(version);
        self.serve(&format!("/{name}"), listing.to_string().into());
        self.serve(&path, tarball);
        integrity
    }

    pub fn serve(&self, path: &str, body: Vec<u8>) {
        self.state.lock().unwrap().bodies.insert(path.into(), body);
    }

    /// The response body that is served at `path`.
    pub fn body(&self, path: &str) -> Vec<u8> {
        self.state.lock().unwrap().bodies[path].clone()
    }

    /// The head of each request so far.
    pub fn requests(&self) -> Vec<String> {
        self.state.lock().unwrap().requests.clone()
    }
}
