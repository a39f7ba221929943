//! What takes time or a great many packets. `tests/examples` holds the frames against scapy's.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::time::{Duration, Instant};

use proptest::prelude::*;

use super::reasons::{self, Reason};
use super::{Host, Output, Reassembly, Stage};
use crate::net::{Builder, Headers, arp, eth, fragment, icmp, ipv4, ipv6, udp, vlan};
use crate::process::lock;
use crate::verdict::{HOST, REASSEMBLE, TO_HOP};
use crate::{Batch, NetworkFunction, Outbox, Packet, Port};

const PEER: [u8; 6] = [2, 0, 0, 0, 0, 9];
const SENDER: [u8; 4] = [10, 0, 0, 7];

struct Rig {
    host: Host,
    output: Output,
    start: Instant,
}

impl Rig {
    fn new() -> Self {
        let ports = ["pcap:mtu=1500", "pcap:mtu=1000"].map(|address| Port::open(address).unwrap());
        let addresses = [(&ports[0], "10.0.0.1/24"), (&ports[1], "11.0.0.1/8,12.0.0.1/8@5")];
        let host = Host::new(&addresses).unwrap();
        Self { host, output: Output::default(), start: Instant::now() }
    }

    fn act(&mut self, from: usize, frame: &[u8], verdict: u16) -> u16 {
        let (mut batch, mut verdicts) = (Batch::new(), [verdict]);
        batch.load(&[frame]).unwrap();
        self.host.act((&mut batch, &mut verdicts), (from, None), &mut self.output);
        verdicts[0]
    }

    fn route(&mut self, dst: impl Into<Ipv4Addr>) -> u16 {
        let dst = dst.into();
        let verdict = self.host.routes().get(dst).unwrap();
        self.act(0, &datagram(dst).to_vec(&[0; 900]).unwrap(), verdict as u16)
    }

    fn hear(&mut self, op: u16, ip: impl Into<Ipv4Addr>) {
        let message = Builder::new().with(arp::OP, op).with(arp::SENDER_MAC, PEER);
        let message = message.with(arp::SENDER_IP, ip.into());
        let frame = message.with(arp::TARGET_IP, [11, 0, 0, 1].into()).to_vec(&[]).unwrap();
        assert_eq!(self.act(1, &frame, HOST), reasons::FOR_THE_HOST.verdict());
    }

    /// Lets these seconds pass, and says in which of them the host asked for a neighbour.
    fn pass(&mut self, seconds: std::ops::Range<u64>) -> Vec<u64> {
        let asks = |&second: &u64| {
            self.output.clear();
            let now = self.start + Duration::from_secs(second) + Duration::from_millis(999);
            self.host.upkeep(now, &mut self.output);
            self.output.frames().any(|(_, frame)| Headers::new(frame).get(arp::OP) == Some(1))
        };
        seconds.filter(asks).collect()
    }
}

fn datagram(dst: Ipv4Addr) -> Builder {
    let frame = Builder::new().with(eth::SRC, PEER).with(ipv4::SRC, SENDER.into());
    frame.with(ipv4::DST, dst).with(udp::DPORT, 9)
}

fn lost(output: &Output, reason: &Reason) -> usize {
    output.lost().iter().filter(|lost| lost.1 == reason.verdict()).map(|lost| lost.2).sum()
}

#[test]
fn neighbour_in_use_is_asked_again_while_its_traffic_flows_and_lost_if_it_is_silent() {
    let mut rig = Rig::new();
    assert_eq!(rig.route([11, 0, 0, 2]), reasons::HELD.verdict());
    rig.hear(2, [11, 0, 0, 2]);
    assert_eq!(rig.pass(0..100), [], "nothing uses it");
    assert_eq!(rig.route([11, 0, 0, 2]), 1);
    let asked = rig.pass(100..200);
    assert!(asked.len() == 3 && asked[2] < 115, "{asked:?}");
    assert_eq!(rig.route([11, 0, 0, 2]), reasons::HELD.verdict());
}

#[test]
fn unused_host_is_forgotten_but_a_gateway_is_not() {
    let mut rig = Rig::new();
    rig.host.load_routes("default via 11.0.0.3").unwrap();
    [2, 3].into_iter().for_each(|last| rig.hear(1, [11, 0, 0, last]));
    assert_eq!(rig.pass(0..400), []);
    assert_eq!([rig.route([11, 0, 0, 2]), rig.route([8, 8, 8, 8])], [reasons::HELD.verdict(), 1]);
}

#[test]
fn watched_neighbour_is_asked_every_second_and_comes_back() {
    let mut rig = Rig::new();
    let hop = rig.host.hop([11, 0, 0, 2], None).unwrap();
    rig.host.watch(hop).unwrap();
    assert!(!rig.host.is_reachable(hop));
    rig.hear(2, [11, 0, 0, 2]);
    rig.start = Instant::now();
    assert_eq!(rig.pass(1..5), [1, 2, 3, 4]);
    assert!(rig.host.is_reachable(hop));
    assert_eq!(rig.pass(5..9), [5, 6, 7, 8]);
    assert!(!rig.host.is_reachable(hop));
    rig.hear(2, [11, 0, 0, 2]);
    assert!(rig.host.is_reachable(hop));
}

#[test]
fn held_packets_are_bounded_and_each_is_sent_or_counted() {
    let mut rig = Rig::new();
    let mut hold =
        |last| (0..1000).filter(|_| rig.route([11, 0, 0, last]) == reasons::HELD.verdict()).count();
    let held = [hold(2), hold(3)];
    assert!((200..300).contains(&held[0]), "{held:?}");
    assert_eq!(rig.route([11, 0, 0, 2]), reasons::TOO_MUCH_HELD.verdict());
    rig.output.clear();
    rig.hear(2, [11, 0, 0, 2]);
    assert_eq!(rig.output.frames().count(), held[0]);
    let mut unreachable = 0;
    for second in 0..60 {
        rig.pass(second..second + 1);
        unreachable += lost(&rig.output, &reasons::NEIGHBOUR_UNREACHABLE);
    }
    assert_eq!(unreachable, held[1]);
}

#[test]
fn flood_of_claims_takes_no_neighbour_that_is_in_use_and_locks_out_no_new_one() {
    let mut rig = Rig::new();
    rig.hear(1, [11, 0, 0, 2]);
    assert_eq!(rig.route([11, 0, 0, 2]), 1);
    for number in 0..60_000 {
        rig.hear(1, 0x0b01_0000 + number);
        rig.output.clear();
    }
    assert_eq!(rig.route([11, 0, 0, 2]), 1);
    assert_eq!(rig.route(0x0b01_0000 + 59_000), 1);
    assert_eq!(rig.route(0x0b01_0000), reasons::HELD.verdict());
}

#[test]
fn hops_that_no_route_needs_are_used_again() {
    let mut rig = Rig::new();
    let kept = rig.host.hop([11, 0, 0, 2], None).unwrap();
    let routes = |round: u32, count: u32| {
        let line = |number: u32| {
            let [to, via] = [0x1400_0000, 0x0b01_0000 + (round << 16)].map(|first| first + number);
            let (to, via) = (Ipv4Addr::from(to), Ipv4Addr::from(via));
            match number % 8 {
                0 => format!("{to} nexthop via {via} nexthop via 11.0.0.3\n"),
                _ => format!("{to} via {via}\n"),
            }
        };
        (0..count).map(line).collect::<String>()
    };
    (0..12).for_each(|round| rig.host.load_routes(&routes(round, 3000)).unwrap());
    let refusal = rig.host.load_routes(&routes(12, 9000)).unwrap_err().to_string();
    assert!(refusal.contains("at most"), "{refusal}");
    [0x0b0c_0001, 0x0b00_0002].into_iter().for_each(|ip| rig.hear(2, ip));
    assert!(rig.route([20, 0, 0, 1]) == 1 && rig.host.is_reachable(kept));
}

#[test]
fn flood_of_other_errors_leaves_path_mtu_discovery_working() {
    let mut rig = Rig::new();
    (0..5000).for_each(|_| assert_eq!(rig.route([8, 8, 8, 8]), reasons::NO_ROUTE.verdict()));
    rig.output.clear();
    let long = datagram([11, 0, 0, 2].into()).with(ipv4::DF, true).to_vec(&[0; 1200]).unwrap();
    let hop = rig.host.hop([11, 0, 0, 2], None).unwrap();
    assert_eq!(rig.act(0, &long, hop), reasons::TOO_BIG.verdict());
    let mtus: Vec<_> = rig.output.frames().map(|(_, it)| Headers::new(it).get(icmp::MTU)).collect();
    assert_eq!(mtus, [Some(1000)]);
}

#[test]
fn packets_to_known_neighbours_pass_while_all_locks_are_held() {
    let mut rig = Rig::new();
    rig.host.load_routes("default nexthop via 11.0.0.2 nexthop via 11.0.0.3").unwrap();
    [2, 3, 4].into_iter().for_each(|last| rig.hear(1, [11, 0, 0, last]));
    let (host, (sender, verdicts)) = (rig.host.clone(), std::sync::mpsc::channel());
    let _held = (lock(&host.0.routing), lock(&host.0.neighbours));
    std::thread::spawn(move || {
        let hop = rig.host.routes().get([11, 0, 0, 4]).unwrap() as u16;
        let tagged = datagram([11, 0, 0, 4].into()).with(vlan::ID, 5).to_vec(&[]).unwrap();
        sender.send([rig.route([8, 8, 8, 8]), rig.route([11, 0, 0, 4]), rig.act(1, &tagged, hop)])
    });
    assert_eq!(verdicts.recv_timeout(Duration::from_secs(30)), Ok([1; 3]));
}

fn add_fragment(
    all: &Reassembly,
    (id, offset): (u16, u16),
    now: Instant,
    out: &mut Output,
) -> bool {
    let header =
        Builder::new().with(ipv4::SRC, SENDER.into()).with(ipv4::DST, [10, 0, 0, 1].into());
    let header = header.with(ipv4::ID, id).with(ipv4::OFFSET, offset).with(ipv4::MF, offset == 0);
    let mut batch = Batch::new();
    batch.load(&[header.with(ipv4::PROTO, 17).to_vec(&[0; 800]).unwrap()]).unwrap();
    let (verdict, whole) = all.add(&mut batch.packet(0).unwrap(), (0, now), out);
    assert_eq!(verdict, reasons::REASSEMBLING.verdict());
    whole.is_some()
}

#[test]
fn fragments_are_given_up_after_the_time_limit_and_their_sender_is_told() {
    let (mut rig, all) = (Rig::new(), Reassembly::default());
    let after = |seconds| rig.start + Duration::from_secs(seconds);
    assert!(!add_fragment(&all, (1, 0), after(0), &mut rig.output));
    assert_eq!(all.expire(after(29), &mut rig.output), []);
    let [(from, first)] = &all.expire(after(30), &mut rig.output)[..] else { panic!("not one") };
    assert_eq!(lost(&rig.output, &reasons::REASSEMBLY_TIMEOUT), 1);
    assert!(!add_fragment(&all, (1, 100), after(30), &mut rig.output));

    rig.host.report_timeout((*from, first), &mut rig.output);
    let error = Headers::new(rig.output.frames().next().unwrap().1);
    assert_eq!((error.get(icmp::TYPE), error.get(icmp::CODE)), (Some(11), Some(1)));
}

#[test]
fn flood_of_fragments_pushes_out_the_oldest_and_spares_a_real_datagram() {
    let (all, now, mut output) = (Reassembly::default(), Instant::now(), Output::default());
    for id in 0..40_000 {
        assert!(!add_fragment(&all, (id, 0), now, &mut output));
    }
    let kept = 40_000 - lost(&output, &reasons::REASSEMBLY_FULL);
    assert!((3 << 20..4 << 20).contains(&(kept * 1000)), "{kept}");
    assert!(add_fragment(&all, (39_000, 100), now, &mut output));
    assert!(!add_fragment(&all, (0, 100), now, &mut output));
}

/// A fragment with `data`, at an offset in units of 8 bytes.
fn piece(is_ipv4: bool, proto: u8, (offset, more): (u16, bool), data: &[u8]) -> Vec<u8> {
    let header = match is_ipv4 {
        true => Builder::new().with(ipv4::PROTO, proto).with(ipv4::OFFSET, offset),
        false => Builder::new().with(fragment::NEXT_HEADER, proto).with(fragment::OFFSET, offset),
    };
    header.with(if is_ipv4 { ipv4::MF } else { fragment::MF }, more).to_vec(data).unwrap()
}

/// The datagrams that `pieces` make.
fn reassembled(pieces: &[Vec<u8>]) -> Vec<Vec<u8>> {
    let (all, mut batch) = (Reassembly::default(), Batch::new());
    let add = |piece| {
        batch.load(&[piece]).unwrap();
        let when = (0, Instant::now());
        let whole = all.add(&mut batch.packet(0).unwrap(), when, &mut Output::default()).1?;
        whole.load(&mut batch).unwrap();
        batch.frames().next().map(Vec::from)
    };
    pieces.iter().filter_map(add).collect()
}

/// Otherwise a receiver that misses one fragment could join the pieces of two datagrams, which a
/// firewall has both allowed, to a header that it has never seen.
#[test]
fn first_fragment_must_have_all_headers() {
    const AUTHENTICATION: u8 = 51;
    let mut data = [0; 64];
    data[..2].copy_from_slice(&[6, 2]);
    for is_ipv4 in [true, false] {
        for (proto, least) in [(17, 8), (6, 24), (AUTHENTICATION, 40), (47, 8)] {
            for cut in (8..64).step_by(8) {
                let first = piece(is_ipv4, proto, (0, true), &data[..cut]);
                let last = piece(is_ipv4, proto, (cut as u16 / 8, false), &data[cut..]);
                let made = reassembled(&[first, last]).len();
                assert_eq!(made, usize::from(cut >= least), "{proto} cut at {cut}");
            }
        }
    }
}

#[test]
fn fragment_that_is_also_one_of_another_datagram_is_refused() {
    let last = piece(false, 17, (1, false), &[0; 8]);
    let nested = piece(false, 44, (0, true), &last[54..]);
    let first = piece(false, 17, (0, true), &[0; 8]);
    assert_eq!([nested, last].map(|last| reassembled(&[first.clone(), last]).len()), [0, 1]);
}

/// RFC 6946.
#[test]
fn atomic_fragment_leaves_a_datagram_with_its_identification_alone() {
    let pieces =
        [(0, true), (0, false), (1, false)].map(|it| piece(false, 17, it, &[it.1.into(); 8]));
    assert_eq!(reassembled(&pieces).iter().map(Vec::len).collect::<Vec<_>>(), [62, 70]);
}

/// RFC 3168, 5.3.
#[test]
fn congestion_mark_of_any_fragment_is_the_datagrams() {
    for (is_ipv4, ecn) in [(true, ipv4::ECN), (false, ipv6::ECN)] {
        for (marks, expected) in
            [([2, 3], Some(3)), ([3, 1], Some(3)), ([2, 2], Some(2)), ([0, 3], None)]
        {
            let mut pieces = [(0, true), (1, false)].map(|it| piece(is_ipv4, 17, it, &[0; 8]));
            for (piece, mark) in pieces.iter_mut().zip(marks) {
                Headers::new(&mut piece[..]).set(ecn, mark).unwrap();
            }
            let whole = reassembled(&pieces).pop().map(Headers::new);
            assert!(whole.as_ref().is_none_or(|whole| !is_ipv4 || whole.ipv4_checksum_ok()));
            assert_eq!(whole.and_then(|whole| whole.get(ecn)), expected, "{marks:?}");
        }
    }
}

#[test]
fn what_is_still_held_when_the_run_ends_is_counted_as_lost() {
    struct Hold(Host, Vec<u16>);

    impl NetworkFunction for Hold {
        fn packet(&mut self, packet: &mut Packet, _: usize, _: &mut Outbox) -> Option<usize> {
            packet.data_mut()[0] = 2;
            // It becomes a datagram's last fragment.
            packet.data_mut()[21] = 100;
            packet.headers().fill_checksums();
            self.1.pop().map(usize::from)
        }

        fn host(&self) -> Option<&Host> {
            Some(&self.0)
        }
    }

    let port = Port::open("sim:gen=64,count=3").unwrap();
    let host = Host::new(&[(&port, "11.0.0.1/8")]).unwrap();
    let hop = host.hop([11, 0, 0, 2], None).unwrap();
    let mut function = Hold(host, vec![hop, REASSEMBLE, hop]);
    crate::run(&mut [port.as_queue().unwrap()], &mut function, &false.into()).unwrap();
    let drops = port.drops().unwrap();
    let is_loss = |name: &str| !name.starts_with("held for");
    let lost: u64 = drops.iter().filter(|(name, _)| is_loss(name)).map(|(_, count)| count).sum();
    assert_eq!((lost, port.stats().unwrap().discarded), (3, 6), "{drops:?}");
}

/// Whether a host with these addresses sends a packet between two others by the first of two paths.
fn chooser(addresses: &str) -> impl Fn([IpAddr; 2]) -> bool + use<> {
    let host = Host::new(&[(&Port::open("pcap:").unwrap(), addresses)]).unwrap();
    host.load_routes("default nexthop via 11.0.0.8 nexthop via 11.0.0.9").unwrap();
    let group = host.routes().get([8, 8, 8, 8]).unwrap() as u16 - TO_HOP;
    let first = host.hop([11, 0, 0, 8], None).unwrap() - TO_HOP;
    move |[src, dst]| host.0.hops.follow(group, src, dst).0 == first
}

#[test]
fn router_behind_another_uses_all_its_paths_too() {
    let (near, far) = (chooser("11.0.0.1/24"), chooser("11.0.0.2/24"));
    let v4 = |bits| IpAddr::from(Ipv4Addr::from_bits(bits));
    let v6 = |network: u128, host: u32| {
        IpAddr::from(Ipv6Addr::from_bits(network << 112 | u128::from(host)))
    };
    // Many to one, and each to the host with its own number on another network.
    let patterns: [&dyn Fn(u32) -> [IpAddr; 2]; 3] = [
        &|n| [v4(0x0a00_0000 + n), v4(0x0808_0808)],
        &|n| [v4(0x0a00_0000 + n), v4(0x0a01_0000 + n)],
        &|n| [v6(0xfd00, n), v6(0xfd01, n)],
    ];
    for pattern in patterns {
        let mut counts = [0; 4];
        for pair in (0..4000).map(pattern) {
            counts[2 * usize::from(near(pair)) + usize::from(far(pair))] += 1;
            assert_eq!(near(pair), near([pair[1], pair[0]]));
        }
        assert!(counts.iter().all(|count| (800..1200).contains(count)), "{counts:?}");
    }
}

#[test]
fn short_cut_takes_ipv6_only_behind_its_ethertype() {
    let mut rig = Rig::new();
    rig.hear(1, [11, 0, 0, 2]);
    let hop = rig.host.hop([11, 0, 0, 2], None).unwrap();
    let [src, dst] = ["fd00::7", "2001:db8::1"].map(|ip| ip.parse::<Ipv6Addr>().unwrap());
    let header = Builder::new().with(eth::DST, PEER).with(ipv6::SRC, src).with(ipv6::DST, dst);
    let ipv6 = header.with(udp::DPORT, 9).to_vec(&[]).unwrap();
    let mpls = [&ipv6[..12], &[0x88, 0x47], &ipv6[14..]].concat();
    // The first packet marks the neighbour as in use, which a batch's short cut asks for.
    assert_eq!(rig.host.0.forward_plain(&mut ipv6.clone(), hop - TO_HOP), Some(1));
    let (mut batch, mut verdicts) = (Batch::new(), [hop; 2]);
    batch.load(&[ipv6, mpls]).unwrap();
    assert!(!rig.host.0.forward_all_plain(&mut batch, &mut verdicts));
    assert_eq!(verdicts, [1, hop]);
}

proptest! {
    #[test]
    fn short_cut_does_what_the_whole_way_does(
        id: u16,
        ttl in prop_oneof![0..3u8, any::<u8>()],
        len in 0..1100usize,
        last in 2..5u8,
        is_ipv6: bool,
        damage in prop::option::of((0..54usize, any::<u8>(), any::<bool>())),
    ) {
        let mut rig = Rig::new();
        rig.hear(1, [11, 0, 0, 2]);
        let header = datagram([11, 0, 0, last].into()).with(ipv4::ID, id).with(ipv4::TTL, ttl);
        let header = match is_ipv6 && last > 2 {
            false => header,
            true => {
                let [src, dst] = ["fd00::7", "2001:db8::1"].map(|ip| ip.parse::<Ipv6Addr>().unwrap());
                let ip = Builder::new().with(ipv6::SRC, src).with(ipv6::DST, dst);
                ip.with(ipv6::HOP_LIMIT, ttl).with(udp::DPORT, 9)
            }
        };
        let mut frame = header.with(eth::DST, PEER).to_vec(&vec![0; len]).unwrap();
        if let Some((at, byte, is_hidden)) = damage.filter(|&(at, ..)| at < frame.len()) {
            frame[at] = byte;
            if is_hidden {
                Headers::new(&mut frame[..]).fill_checksums();
            }
        }
        let hop = match last {
            3 => rig.host.link(1).unwrap(),
            4 => rig.host.hop([11, 0, 0, 2], None).unwrap(),
            _ => rig.host.routes().get([11, 0, 0, 2]).unwrap() as u16,
        };
        let (mut quick, mut batch) = (frame.clone(), Batch::new());
        let port = rig.host.0.forward_plain(&mut quick, hop - TO_HOP);
        batch.load(&[&frame]).unwrap();
        let mut stage = Stage { host: &rig.host.0, from: 0, whole: None, output: &mut rig.output };
        let verdict = stage.act(&mut batch.packet(0).unwrap(), hop);
        // Vector code takes eight of these, and scalar code the ninth.
        let (mut in_bulk, mut verdicts) = (Batch::new(), [hop; 9]);
        in_bulk.load(&[&frame; 9]).unwrap();
        if rig.host.0.forward_all_plain(&mut in_bulk, &mut verdicts) {
            prop_assert_eq!(verdicts.map(Some), [port; 9]);
            prop_assert!(in_bulk.frames().eq([&quick[..]; 9]));
        } else {
            prop_assert!(verdicts == [hop; 9] && in_bulk.frames().eq([&frame[..]; 9]));
            prop_assert!(port.is_none() || last != 4 || frame.len() < 60);
        }
        match port {
            Some(port) => prop_assert_eq!((port, &quick[..]), (verdict, batch.frames().next().unwrap())),
            None => prop_assert!(quick == frame && (verdict != 1 || damage.is_some())),
        }
    }
}
