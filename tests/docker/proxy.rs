//! A socket in front of the engine, which a test can take down or tamper with.

use std::{
    fs,
    io::{self, Read, Write},
    net::Shutdown,
    os::unix::net::{UnixListener, UnixStream},
    path::PathBuf,
    sync::{Arc, Mutex},
    thread,
};

use crate::harness::{World, docker_socket};

/// Sees each piece that a client sends, and returns what the engine gets.
type Tamper = dyn Fn(&[u8]) -> Vec<u8> + Send + Sync;

pub struct Proxy {
    path: PathBuf,
    /// The clients' connections, or none while it is down.
    clients: Arc<Mutex<Option<Vec<UnixStream>>>>,
}

impl Proxy {
    pub fn new(world: &World) -> Self {
        Self::tampering(world, <[u8]>::to_vec)
    }

    pub fn tampering(
        world: &World,
        tamper: impl Fn(&[u8]) -> Vec<u8> + Send + Sync + 'static,
    ) -> Self {
        let path = world.top.join("engine.sock");
        let _ = fs::remove_file(&path);
        let listener = UnixListener::bind(&path).unwrap();
        world.give(&path);
        let proxy = Self { path, clients: Arc::new(Mutex::new(Some(Vec::new()))) };
        let (clients, tamper) = (proxy.clients.clone(), Arc::new(tamper));
        thread::spawn(move || {
            for client in listener.incoming().flatten() {
                if let Some(clients) = clients.lock().unwrap().as_mut() {
                    clients.push(client.try_clone().unwrap());
                    carry(client, tamper.clone());
                }
            }
        });
        proxy
    }

    /// The value for `DOCKER_HOST`.
    pub fn address(&self) -> String {
        format!("unix://{}", self.path.display())
    }

    /// Cuts every connection, and hangs up on new ones.
    pub fn go_down(&self) {
        for client in self.clients.lock().unwrap().take().into_iter().flatten() {
            let _ = client.shutdown(Shutdown::Both);
        }
    }

    pub fn come_up(&self) {
        self.clients.lock().unwrap().get_or_insert_default();
    }
}

fn carry(client: UnixStream, tamper: Arc<Tamper>) {
    let engine = UnixStream::connect(docker_socket()).unwrap();
    let (mut from_client, mut to_engine) =
        (client.try_clone().unwrap(), engine.try_clone().unwrap());
    thread::spawn(move || {
        let mut room = vec![0; 1 << 16];
        while let Ok(length @ 1..) = from_client.read(&mut room)
            && to_engine.write_all(&tamper(&room[..length])).is_ok()
        {}
        to_engine.shutdown(Shutdown::Write)
    });
    thread::spawn(move || {
        let _ = io::copy(&mut &engine, &mut &client);
        client.shutdown(Shutdown::Both)
    });
}

/// Whether this is the start of a request whose first line holds `text`.
pub fn asks(piece: &[u8], text: &str) -> bool {
    String::from_utf8_lossy(piece)
        .lines()
        .next()
        .is_some_and(|line| line.contains(" HTTP/1.1") && line.contains(text))
}
