//! Which hosts and addresses a sandbox may reach. Nothing here connects.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};

use sandbar_core::{ErrorKind, Host, Result};

/// Clouds' metadata services that are not link-local: Alibaba's, Azure's and AWS's on IPv6.
const METADATA: [IpAddr; 3] = [
    IpAddr::V4(Ipv4Addr::new(100, 100, 100, 200)),
    IpAddr::V4(Ipv4Addr::new(168, 63, 129, 16)),
    IpAddr::V6(Ipv6Addr::new(0xfd00, 0xec2, 0, 0, 0, 0, 0, 0x254)),
];

pub struct Rules {
    all: bool,
    allowed: Vec<Host>,
}

impl Rules {
    pub fn new(all: bool) -> Self {
        Self { all, allowed: Vec::new() }
    }

    /// Adds a rule, and says whether it is new. One that could never apply is an error.
    pub fn allow(&mut self, host: &Host) -> Result<bool> {
        let lacks_port = host.port().is_none() && host.address().is_some_and(is_closed);
        if lacks_port || host.name() == "localhost" {
            return Err(ErrorKind::Usage
                .error(format!(
                    "{host} is this machine's own, and opens only as an address with a port"
                ))
                .hint("pass --host-port PORT, or --allow-host ADDRESS:PORT"));
        }
        let is_new = !self.allowed.contains(host);
        self.allowed.extend(is_new.then(|| host.clone()));
        Ok(is_new)
    }

    /// Whether no host is allowed.
    pub fn is_empty(&self) -> bool {
        !self.all && self.allowed.is_empty()
    }

    /// Whether a host is allowed: on its port or, if it has none, on some port.
    pub fn allows(&self, host: &Host) -> bool {
        let covers = |rule: &Host| rule.covers(&host.with_port(host.port().or(rule.port())));
        self.all || self.allowed.iter().any(covers)
    }

    /// The ports that rules give for this name.
    pub fn ports_of(&self, host: &Host) -> impl Iterator<Item = u16> {
        self.allowed
            .iter()
            .filter(|rule| rule.covers(&host.with_port(rule.port())))
            .filter_map(Host::port)
    }

    /// Whether an allowed host may be reached at this address of its own.
    pub fn admits(&self, address: SocketAddr) -> bool {
        let ip = address.ip().to_canonical();
        let names_it =
            |rule: &Host| rule.address() == Some(ip) && rule.port() == Some(address.port());
        !is_closed(ip) || self.allowed.iter().any(names_it)
    }
}

/// Whether an address leads to this machine itself, or to what only it should reach.
pub fn is_closed(address: IpAddr) -> bool {
    match address.to_canonical() {
        address
            if address.is_loopback() || address.is_multicast() || METADATA.contains(&address) =>
        {
            true
        }
        // Linux takes 0.0.0.0 to mean the loopback.
        IpAddr::V4(address) => {
            address.is_link_local() || address.octets()[0] == 0 || address.is_broadcast()
        }
        IpAddr::V6(address) => match address.segments() {
            // These carry an IPv4 address: the compatible form, `::` too, and NAT64.
            [0, 0, 0, 0, 0, 0, ..] | [0x64, 0xff9b, 0, 0, 0, 0, ..] => {
                is_closed(Ipv4Addr::from_bits(address.to_bits() as u32).into())
            }
            _ => address.is_unicast_link_local(),
        },
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rules(all: bool, hosts: &[&str]) -> Rules {
        let mut rules = Rules::new(all);
        for host in hosts {
            rules.allow(&host.parse().unwrap()).unwrap();
        }
        rules
    }

    #[test]
    fn the_machines_own_addresses_stay_closed_when_all_is_allowed() {
        let all = rules(true, &[]);
        for closed in [
            "127.0.0.1",
            "127.8.9.10",
            "0.0.0.0",
            "169.254.169.254",
            "100.100.100.200",
            "224.0.0.1",
            "[::1]",
            "[::]",
            "[fe80::1]",
            "[::ffff:127.0.0.1]",
            "[::ffff:169.254.169.254]",
            "[64:ff9b::a9fe:a9fe]",
            "[fd00:ec2::254]",
        ] {
            assert!(!all.admits(format!("{closed}:80").parse().unwrap()), "{closed}");
        }
        for open in ["192.0.2.1", "10.1.2.3", "[2001:db8::1]", "[64:ff9b::c000:201]"] {
            assert!(all.admits(format!("{open}:80").parse().unwrap()), "{open}");
        }
    }

    #[test]
    fn only_a_literal_address_and_port_opens_a_closed_address() {
        let rules = rules(false, &["127.0.0.1:8080", "example.com:9090"]);
        assert!(rules.admits("127.0.0.1:8080".parse().unwrap()));
        assert!(!rules.admits("127.0.0.1:9090".parse().unwrap()));
        assert!(!rules.admits("127.0.0.2:8080".parse().unwrap()));
        for useless in ["127.0.0.1", "localhost:8080", "169.254.0.1"] {
            assert!(Rules::new(false).allow(&useless.parse().unwrap()).is_err(), "{useless}");
        }
    }

    #[test]
    fn a_name_allowed_on_one_port_resolves_but_opens_no_other() {
        let rules = rules(false, &["*.example.com:5432"]);
        let allows = |host: &str| rules.allows(&host.parse().unwrap());
        assert!(allows("db.example.com") && allows("db.example.com:5432"));
        assert!(!allows("db.example.com:443") && !allows("example.org"));
        let ports: Vec<u16> = rules.ports_of(&"db.example.com".parse().unwrap()).collect();
        assert_eq!(ports, [5432]);
    }
}
