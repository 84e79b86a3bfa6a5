//! What a sandbox may reach, as the user states it.

use std::{
    fmt,
    net::{IpAddr, Ipv4Addr, SocketAddr},
    str::FromStr,
};

use serde::{Deserialize, Serialize};

use crate::{Error, ErrorKind, Result};

/// Where the keeper answers lookups on a sandbox's loopback.
pub const NAME_SERVER: SocketAddr = SocketAddr::new(IpAddr::V4(Ipv4Addr::new(127, 0, 0, 53)), 53);
/// Where the keeper's HTTP proxy listens on a sandbox's loopback.
pub const PROXY: SocketAddr = SocketAddr::new(IpAddr::V4(Ipv4Addr::new(127, 0, 0, 53)), 17433);

/// A sandbox's network. By default there is none.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Network {
    /// Allows every host but the machine's own loopback and link-local addresses.
    pub all: bool,
    /// Allows these hosts.
    pub allow: Vec<Host>,
    /// Ports inside that the host's loopback can reach.
    pub publish: Vec<PortMap>,
    /// Ports on the host's loopback that the sandbox can reach.
    pub host_ports: Vec<u16>,
}

/// `HOST[:PORT]`: a name, `*.` and a domain, or an address. With no port, it means any.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Host {
    name: String,
    port: Option<u16>,
}

impl Host {
    /// The name in lower case, or the address without brackets.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The port, if one was given.
    pub fn port(&self) -> Option<u16> {
        self.port
    }

    /// The address, if the host is a literal one.
    pub fn address(&self) -> Option<IpAddr> {
        self.name.parse().ok()
    }

    /// The same host on another port, or on any.
    #[must_use]
    pub fn with_port(&self, port: Option<u16>) -> Self {
        Self { name: self.name.clone(), port }
    }

    /// Whether allowing this host allows `wanted`.
    pub fn covers(&self, wanted: &Self) -> bool {
        let name_fits = match self.name.strip_prefix('*') {
            Some(domain) => wanted.address().is_none() && wanted.name.ends_with(domain),
            None => self.name == wanted.name,
        };
        name_fits && (self.port.is_none() || self.port == wanted.port)
    }
}

impl FromStr for Host {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let wrong = || {
            ErrorKind::Usage.error(format!(
                "{text:?} is not HOST[:PORT], such as example.com, *.example.com or 192.0.2.1:8080"
            ))
        };
        let (name, port) = match text.rsplit_once(':') {
            Some((name, port)) if !name.contains(':') || name.ends_with(']') => {
                (name, Some(parse_port(port).map_err(|_| wrong())?))
            }
            _ => (text, None),
        };
        let bare = name.strip_prefix('[').and_then(|name| name.strip_suffix(']')).unwrap_or(name);
        if let Ok(address) = bare.parse::<IpAddr>() {
            return Ok(Self { name: address.to_canonical().to_string(), port });
        }
        let name = name.strip_suffix('.').unwrap_or(name).to_ascii_lowercase();
        let is_label = |label: &str| {
            !label.is_empty()
                && label.bytes().all(|b| b.is_ascii_alphanumeric() || b"-_".contains(&b))
        };
        let is_name = name.strip_prefix("*.").unwrap_or(&name).split('.').all(is_label);
        if is_name && name.len() <= 253 { Ok(Self { name, port }) } else { Err(wrong()) }
    }
}

impl fmt::Display for Host {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.port {
            Some(port) if self.name.contains(':') => write!(f, "[{}]:{port}", self.name),
            Some(port) => write!(f, "{}:{port}", self.name),
            None => f.write_str(&self.name),
        }
    }
}

impl TryFrom<String> for Host {
    type Error = Error;

    fn try_from(text: String) -> Result<Self> {
        text.parse()
    }
}

impl From<Host> for String {
    fn from(host: Host) -> Self {
        host.to_string()
    }
}

/// `[LOCAL:]PORT`: a port on the host's loopback that leads to one inside.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct PortMap {
    /// The port on the host; 0 picks a free one.
    pub local: u16,
    /// The port inside the sandbox.
    pub inside: u16,
}

impl FromStr for PortMap {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let (local, inside) = text.split_once(':').unwrap_or((text, text));
        let local = if local == "0" { 0 } else { parse_port(local)? };
        Ok(Self { local, inside: parse_port(inside)? })
    }
}

fn parse_port(text: &str) -> Result<u16> {
    let port = text.parse().ok().filter(|port| *port != 0);
    port.ok_or_else(|| ErrorKind::Usage.error(format!("{text:?} is not a port from 1 to 65535")))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rule_covers_its_own_host_and_no_look_alike() {
        for (rule, wanted, covered) in [
            ("Example.com.", "example.COM:443", true),
            ("example.com", "www.example.com:443", false),
            ("example.com:443", "example.com:80", false),
            ("*.example.com", "a.b.example.com:443", true),
            ("*.example.com", "example.com:443", false),
            ("*.example.com", "badexample.com:443", false),
            ("*.2.1", "192.0.2.1:443", false),
            ("[2001:DB8:0::1]:80", "[2001:db8::1]:80", true),
            ("2001:db8::1", "[2001:db8::1]:80", true),
            ("192.0.2.1", "[::ffff:192.0.2.1]:80", true),
        ] {
            let (rule, wanted): (Host, Host) = (rule.parse().unwrap(), wanted.parse().unwrap());
            assert_eq!(rule.covers(&wanted), covered, "{rule} and {wanted}");
        }
    }

    #[test]
    fn what_is_not_a_host_is_refused() {
        for text in ["", "*", "a.*.com", "https://example.com", "a b", "a:0", "a:70000", "a..b"] {
            assert!(text.parse::<Host>().is_err(), "{text:?}");
        }
    }
}
