//! Connections on the sandbox's loopback, carried through the guest's stream.

use std::{
    collections::{HashMap, hash_map::Entry},
    net::{Ipv4Addr, Ipv6Addr, SocketAddr},
    sync::Arc,
};

use sandbar_api::tunnel;
use sandbar_core::{ByteStream, Context, ErrorKind, NAME_SERVER, Result};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{TcpListener, TcpStream, UdpSocket},
    sync::Mutex,
};

#[derive(Default)]
pub struct Ports(Mutex<HashMap<SocketAddr, Arc<TcpListener>>>);

impl Ports {
    pub async fn listen(&self, address: SocketAddr) -> Result<()> {
        if let Entry::Vacant(place) = self.0.lock().await.entry(address) {
            let doing = || format!("cannot listen on {address} in the sandbox");
            let listener = TcpListener::bind(address).await.context(doing)?;
            if address == NAME_SERVER {
                tokio::spawn(relay_lookups(UdpSocket::bind(address).await.context(doing)?));
            }
            place.insert(Arc::new(listener));
        }
        Ok(())
    }

    pub async fn accept(&self, address: SocketAddr, bytes: ByteStream) -> Result<ByteStream> {
        let listener = self.0.lock().await.get(&address).cloned();
        let listener = listener
            .ok_or_else(|| ErrorKind::Usage.error(format!("nothing listens on {address}")))?;
        carry(listener.accept().await?.0, bytes)
    }
}

pub async fn connect(port: u16, bytes: ByteStream) -> Result<ByteStream> {
    // A server that was told `localhost` may have taken either.
    let addresses: [SocketAddr; 2] =
        [(Ipv6Addr::LOCALHOST, port).into(), (Ipv4Addr::LOCALHOST, port).into()];
    let socket = TcpStream::connect(&addresses[..]).await;
    carry(socket.context(|| format!("cannot connect to port {port} in the sandbox"))?, bytes)
}

fn carry(socket: TcpStream, bytes: ByteStream) -> Result<ByteStream> {
    socket.set_nodelay(true)?;
    Ok(tunnel::carry(socket, bytes))
}

/// Resolvers ask by UDP, but only streams can be carried. DNS over TCP is the same with a length.
async fn relay_lookups(socket: UdpSocket) {
    let (socket, mut room) = (Arc::new(socket), [0; 1500]);
    while let Ok((length, asker)) = socket.recv_from(&mut room).await {
        let query = [&(length as u16).to_be_bytes(), &room[..length]].concat();
        let socket = socket.clone();
        tokio::spawn(async move {
            let mut server = TcpStream::connect(NAME_SERVER).await?;
            server.write_all(&query).await?;
            let mut answer = vec![0; server.read_u16().await?.into()];
            server.read_exact(&mut answer).await?;
            socket.send_to(&answer, asker).await
        });
    }
}
