//! A TCP proxy that counts what passes, and that cuts, stalls, holds and delays it.

use std::{
    io::{Read, Write},
    net::{Shutdown, SocketAddr, TcpListener, TcpStream},
    os::{fd::OwnedFd, unix::net::UnixStream},
    path::PathBuf,
    sync::{Arc, Condvar, Mutex, MutexGuard, mpsc},
    thread,
    time::{Duration, Instant},
};

pub struct Proxy {
    pub address: SocketAddr,
    shared: Arc<Shared>,
}

#[derive(Default)]
struct Shared {
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
pub struct State {
    /// From the client, and to it.
    pub up: Direction,
    pub down: Direction,
    pub connections: usize,
    /// Hangs up on new connections.
    pub is_down: bool,
    /// Cuts each connection once this many bytes have gone one way.
    pub cut_after: Option<usize>,
    pub delay: Duration,
    /// The connections before this one stay open, and carry nothing more.
    stalled_before: usize,
    sockets: Vec<TcpStream>,
}

#[derive(Default)]
pub struct Direction {
    pub bytes: usize,
    /// While this is set nothing is passed on, and it gathers what waits.
    pub held: Option<Vec<u8>>,
}

impl Proxy {
    pub fn to_port(address: &str) -> Self {
        let address = address.to_owned();
        Self::new(move || {
            TcpStream::connect(&address).ok().inspect(|it| it.set_nodelay(true).unwrap())
        })
    }

    pub fn to_socket(path: PathBuf) -> Self {
        // Reading, writing and shutting down are the same for either kind of socket.
        Self::new(move || Some(OwnedFd::from(UnixStream::connect(&path).ok()?).into()))
    }

    fn new(connect: impl Fn() -> Option<TcpStream> + Send + 'static) -> Self {
        let (listener, shared) =
            (TcpListener::bind("127.0.0.1:0").unwrap(), Arc::<Shared>::default());
        let proxy = Self { address: listener.local_addr().unwrap(), shared: shared.clone() };
        thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let mut state = shared.state.lock().unwrap();
                let Some(server) = (!state.is_down).then(&connect).flatten() else { continue };
                client.set_nodelay(true).unwrap();
                let both = || [&client, &server].map(|it| it.try_clone().unwrap());
                let [back_to, back_from] = both();
                carry(both(), state.connections, |state| &mut state.up, &shared);
                carry([back_from, back_to], state.connections, |state| &mut state.down, &shared);
                state.connections += 1;
                state.sockets.extend([client, server]);
            }
        });
        proxy
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.shared.state.lock().unwrap()
    }

    pub fn set(&self, change: impl FnOnce(&mut State)) {
        change(&mut self.state());
        self.shared.changed.notify_all();
    }

    /// Cuts every connection. What was held is lost.
    pub fn cut(&self) {
        self.set(|state| {
            state.stalled_before = state.connections;
            state.sockets.drain(..).for_each(|socket| drop(socket.shutdown(Shutdown::Both)));
            (state.up.held, state.down.held) = (None, None);
        });
    }

    /// Lets every connection fall silent, as when a router forgets it.
    pub fn stall(&self) {
        self.set(|state| state.stalled_before = state.connections);
    }

    /// Whether this text is among what is held back from the client.
    pub fn withholds(&self, text: &str) -> bool {
        String::from_utf8_lossy(self.state().down.held.as_deref().unwrap_or_default())
            .contains(text)
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.set(|state| state.is_down = true);
        self.cut();
    }
}

fn carry(
    [mut from, mut to]: [TcpStream; 2],
    number: usize,
    direction: fn(&mut State) -> &mut Direction,
    shared: &Arc<Shared>,
) {
    let ((sender, pieces), reading) = (mpsc::sync_channel(256), shared.clone());
    let (source, shared) = (from.try_clone().unwrap(), shared.clone());
    thread::spawn(move || {
        let mut room = vec![0; 1 << 16];
        while let Ok(length @ 1..) = from.read(&mut room) {
            let (piece, mut state) = (room[..length].to_vec(), reading.state.lock().unwrap());
            let (due, direction) = (Instant::now() + state.delay, direction(&mut state));
            direction.bytes += length;
            direction.held.iter_mut().for_each(|held| held.extend(&piece));
            drop(state);
            drop(sender.send((due, piece)));
        }
    });
    thread::spawn(move || {
        let mut passed = 0;
        for (due, piece) in pieces {
            thread::sleep(due.saturating_duration_since(Instant::now()));
            let is_held = |state: &mut State| direction(state).held.is_some();
            let state = shared.changed.wait_while(shared.state.lock().unwrap(), is_held).unwrap();
            let (is_stalled, most) = (number < state.stalled_before, state.cut_after);
            drop(state);
            let room =
                most.map_or(piece.len(), |most| most.saturating_sub(passed).min(piece.len()));
            passed += piece.len();
            if !is_stalled && (to.write_all(&piece[..room]).is_err() || room < piece.len()) {
                drop((source.shutdown(Shutdown::Both), to.shutdown(Shutdown::Both)));
                return;
            }
        }
        if number >= shared.state.lock().unwrap().stalled_before {
            drop(to.shutdown(Shutdown::Write));
        }
    });
}
