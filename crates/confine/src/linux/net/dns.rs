//! Name lookups. The host relays them, so that it can ask about a host by name and knows the name behind an address.

use std::collections::HashMap;
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use rustix::io::Errno;
use tokio::net::UdpSocket;
use toolhost_policy::Endpoint;

use super::udp::any_address_like;
use crate::linux::call::Call;
use crate::linux::tree::ProcessFamily;

const PORT: u16 = 53;
const HEADER_BYTES: usize = 12;
const ANSWER_TIMEOUT: Duration = Duration::from_secs(10);
const MAX_ADDRESSES: usize = 10_000;
const TYPE_A: u16 = 1;
const TYPE_AAAA: u16 = 28;
const NO_SUCH_NAME: u8 = 3;

/// The host names that one tool's programs have resolved to each address, the latest first.
#[derive(Default)]
pub struct HostNames(Mutex<HashMap<IpAddr, Vec<String>>>);

impl HostNames {
    /// What a destination is known as, the best name first.
    pub(super) fn of(&self, to: SocketAddr) -> Vec<Endpoint> {
        let ip = to.ip().to_canonical();
        let mut names = self.0.lock().get(&ip).cloned().unwrap_or_default();
        let listed = names_in_hosts(&std::fs::read_to_string("/etc/hosts").unwrap_or_default(), ip);
        // For loopback the address goes before the names in `/etc/hosts`, which are many and say no more than it does.
        let written = if ip.is_loopback() { names.len() } else { names.len() + listed.len() };
        names.extend(listed);
        names.insert(written, ip.to_string());
        names.into_iter().map(|name| Endpoint::new(name, to.port())).collect()
    }

    fn learn(&self, name: &str, addresses: Vec<IpAddr>) {
        let mut known = self.0.lock();
        if known.len() > MAX_ADDRESSES {
            known.clear();
        }
        for address in addresses {
            let names = known.entry(address.to_canonical()).or_default();
            names.retain(|other| other != name);
            names.insert(0, name.into());
        }
    }
}

fn names_in_hosts(hosts: &str, address: IpAddr) -> Vec<String> {
    let lines = hosts.lines().filter_map(|line| {
        let mut words = line.split('#').next()?.split_whitespace();
        (words.next()?.parse() == Ok(address)).then_some(words)
    });
    lines.flatten().map(str::to_owned).collect()
}

/// The values of one keyword in `resolv.conf`.
fn setting(keyword: &str) -> Vec<String> {
    let text = std::fs::read_to_string("/etc/resolv.conf").unwrap_or_default();
    let lines = text.lines().map(str::split_whitespace);
    lines.filter_map(|mut words| (words.next()? == keyword).then_some(words)).flatten().map(str::to_owned).collect()
}

/// Whether `to` is a name server in `resolv.conf`. Any other name server is treated as an ordinary host.
pub fn is_name_server(to: SocketAddr) -> bool {
    let is_it = |server: &String| server.split('%').next().unwrap_or_default().parse() == Ok(to.ip().to_canonical());
    to.port() == PORT && setting("nameserver").iter().any(is_it)
}

/// Passes a program's query to `server` if the gate allows its name, and the answer to `client`.
pub fn query(call: &Call, server: SocketAddr, query: &[u8], client: SocketAddr) -> Result<(), Errno> {
    let (name, end) = question(query).ok_or(Errno::INVAL)?;
    let search_domains = [setting("search"), setting("domain")].concat();
    let host = host_in(&name, &search_domains);
    let (family, runtime) = (call.tree.family.clone(), &call.tree.runtime);
    // A reverse lookup names no host to ask about, and could carry data out. Programs then show the address.
    if name.ends_with(".arpa") && !name.ends_with(".home.arpa") {
        let unknown = [&query[..2], &[0x81, 0x80 | NO_SUCH_NAME, 0, 1, 0, 0, 0, 0, 0, 0], &query[HEADER_BYTES..end]];
        runtime.spawn(deliver(unknown.concat(), client));
        return Ok(());
    }
    if !is_own_name(&host, &search_domains) {
        call.ask(|gate| gate.look_up(&host))?;
    }
    runtime.spawn(relay(family, host, query.to_vec(), server, client));
    Ok(())
}

fn is_own_name(host: &str, search_domains: &[String]) -> bool {
    let own = std::fs::read_to_string("/proc/sys/kernel/hostname").unwrap_or_default().trim().to_ascii_lowercase();
    host == own || search_domains.iter().any(|domain| host == format!("{own}.{}", domain.trim_end_matches('.')))
}

async fn relay(
    family: Arc<ProcessFamily>,
    host: String,
    query: Vec<u8>,
    server: SocketAddr,
    client: SocketAddr,
) -> Option<()> {
    let (socket, mut answer) = (UdpSocket::bind(any_address_like(server)).await.ok()?, Vec::with_capacity(8192));
    socket.connect(server).await.ok()?;
    socket.send(&query).await.ok()?;
    tokio::time::timeout(ANSWER_TIMEOUT, socket.recv_buf(&mut answer)).await.ok()?.ok()?;
    family.names.learn(&host, addresses(&answer).unwrap_or_default());
    deliver(answer, client).await
}

async fn deliver(answer: Vec<u8>, client: SocketAddr) -> Option<()> {
    UdpSocket::bind(any_address_like(client)).await.ok()?.send_to(&answer, client).await.ok().map(drop)
}

/// The host name to show in a prompt: `name` without a search domain that the resolver added, or a service's `_labels`.
fn host_in(name: &str, search_domains: &[String]) -> String {
    let without = |domain: &String| name.strip_suffix(domain.trim_end_matches('.'))?.strip_suffix('.');
    // `db.corp.example` stays whole, since the program may have written it so.
    let written =
        search_domains.iter().filter_map(without).min_by_key(|rest| rest.len()).filter(|rest| rest.contains('.'));
    written.unwrap_or(name).split('.').skip_while(|label| label.starts_with('_')).collect::<Vec<_>>().join(".")
}

/// The name in a message's only question, and where that question ends.
fn question(message: &[u8]) -> Option<(String, usize)> {
    (number(message, 4)? == 1).then_some(())?;
    let (mut labels, mut at) = (Vec::new(), HEADER_BYTES);
    while let length @ 1.. = usize::from(*message.get(at)?) {
        let label = message.get(at + 1..at + 1 + length).filter(|_| length < 64)?;
        label.iter().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(byte)).then_some(())?;
        labels.push(String::from_utf8_lossy(label).to_ascii_lowercase());
        at += 1 + length;
    }
    (at + 5 <= message.len()).then(|| (labels.join("."), at + 5))
}

/// The addresses in an answer.
fn addresses(message: &[u8]) -> Option<Vec<IpAddr>> {
    let (mut found, mut at) = (Vec::new(), question(message)?.1);
    for _ in 0..number(message, 6)? {
        // A record's name is labels, up to an empty one or a two-byte pointer.
        while let length @ 1..64 = usize::from(*message.get(at)?) {
            at += 1 + length;
        }
        at += if message[at] == 0 { 1 } else { 2 };
        let data = message.get(at + 10..at + 10 + usize::from(number(message, at + 8)?))?;
        match number(message, at)? {
            TYPE_A => found.push(<[u8; 4]>::try_from(data).ok()?.into()),
            TYPE_AAAA => found.push(<[u8; 16]>::try_from(data).ok()?.into()),
            _ => {}
        }
        at += 10 + data.len();
    }
    Some(found)
}

fn number(message: &[u8], at: usize) -> Option<u16> {
    message.get(at..)?.first_chunk().map(|bytes| u16::from_be_bytes(*bytes))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    /// `WWW.a.test` is an alias of `b.a.test`, which is 192.0.2.7.
    const ANSWER: &[u8] = b"\0\x01\x81\x80\0\x01\0\x02\0\0\0\0\x03WWW\x01a\x04test\0\0\x01\0\x01\
        \xc0\x0c\0\x05\0\x01\0\0\0\x3c\0\x04\x01b\xc0\x10\x01b\xc0\x10\0\x01\0\x01\0\0\0\x3c\0\x04\xc0\0\x02\x07";

    #[test]
    fn an_answer_gives_its_name_and_addresses() {
        assert_eq!(question(ANSWER), Some(("www.a.test".into(), 28)));
        assert_eq!(addresses(ANSWER), Some(vec!["192.0.2.7".parse().unwrap()]));
    }

    #[test]
    fn a_host_is_asked_about_as_it_was_written() {
        let search = ["svc.cluster.test".to_owned(), "cluster.test.".to_owned()];
        for (name, host) in [
            ("a.test.svc.cluster.test", "a.test"),
            ("a.test.cluster.test", "a.test"),
            ("db.svc.cluster.test", "db.svc.cluster.test"),
            ("_db._tcp.a.test", "a.test"),
        ] {
            assert_eq!(host_in(name, &search), host);
        }
        assert_eq!(names_in_hosts("192.0.2.7 a b # c\n192.0.2.8 d", "192.0.2.7".parse().unwrap()), ["a", "b"]);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(5), ..ProptestConfig::default() })]

        #[test]
        fn fuzz_damaged_messages_name_a_printable_host(at in 0..ANSWER.len(), byte: u8, length in 0..=ANSWER.len()) {
            let mut message = ANSWER.to_vec();
            message[at] = byte;
            message.truncate(length);
            addresses(&message);
            prop_assert!(question(&message).is_none_or(|(name, _)| name.bytes().all(|byte| byte.is_ascii_graphic())));
        }
    }
}
