use std::collections::HashMap;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use ixy::net::{Builder, Prefix, RouteTable, Target, ipv4, ipv6};
use proptest::prelude::*;

use crate::refusal;

fn ip(text: &str) -> IpAddr {
    text.parse().unwrap()
}

/// Addresses that differ in few bits, so that prefixes nest at every depth.
fn prefixes() -> impl Strategy<Value = (IpAddr, Prefix)> {
    (any::<bool>(), 0..128u32, 0..32u32, 0..=128u8).prop_map(|(ipv6, a, b, len)| {
        let (address, len) = match ipv6 {
            true => (Ipv6Addr::from_bits(!(1 << a | 1 << b)).into(), len),
            false => (Ipv4Addr::from_bits(1 << (a % 32) | 1 << b).into(), len % 33),
        };
        (address, Prefix::containing(address, len).unwrap())
    })
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(48))]
    #[test]
    fn look_up_finds_the_longest_prefix_after_any_changes(
        changes in prop::collection::vec((prefixes(), 0..=RouteTable::MAX_VALUE, 0..200usize), 1..200),
    ) {
        let (mut table, mut model) = (RouteTable::new(), HashMap::new());
        for &((_, prefix), value, victim) in &changes {
            prop_assert_eq!(table.insert(prefix, value).unwrap(), model.insert(prefix, value));
            if let Some(&((_, victim), ..)) = changes.get(victim) {
                prop_assert_eq!(table.remove(victim), model.remove(&victim));
            }
        }
        let mut rebuilt = RouteTable::new();
        rebuilt.replace(table.routes()).unwrap();
        for &((address, _), ..) in &changes {
            let matching = model.iter().filter(|(prefix, _)| prefix.contains(address));
            let expected = matching.max_by_key(|(prefix, _)| prefix.length()).map(|route| *route.1);
            prop_assert_eq!((table.get(address), rebuilt.get(address)), (expected, expected));
        }
        let column: Vec<_> = (0..600).map(|n| 1 << (n % 32) | 1 << (n / 19)).collect();
        let mut values = vec![0; column.len()];
        table.get_column(&column, &mut values, 7);
        let singly = column.iter().map(|&bits| table.get(Ipv4Addr::from_bits(bits)).unwrap_or(7));
        prop_assert_eq!(values, singly.collect::<Vec<_>>());
    }
}

#[test]
fn readers_see_only_whole_changes_while_the_table_grows() {
    let (table, done) = (RouteTable::new(), AtomicBool::new(false));
    table.insert("10.0.0.0/8".parse().unwrap(), 1).unwrap();
    let host = |index: u32| IpAddr::V4(Ipv4Addr::from_bits(0x0a00_0000 + index * 700));
    let (mut reader, first_words) = (table.clone(), table.words());
    std::thread::scope(|scope| {
        scope.spawn(|| {
            for index in (0..20_000).cycle().take_while(|_| !done.load(Relaxed)) {
                let value = reader.get(host(index));
                assert!(value == Some(1) || value == Some(index + 2), "{value:?}");
            }
        });
        (0..20_000).for_each(|index| drop(table.insert(host(index).into(), index + 2)));
        done.store(true, Relaxed);
    });
    assert!(first_words.is_retired());
    assert!((0..20_000).all(|index| reader.get(host(index)) == Some(index + 2)));
}

#[test]
fn lines_of_ip_route_load() {
    let text = "\u{feff}# routes\r\n\r\n\
        default via 10.0.0.9 dev eth0 proto dhcp src 10.0.0.1 metric 600 \r\n\
        default via 10.0.0.2 dev eth0 metric 100 onlink\n\
        10.1.0.0/16\tvia\t10.0.0.3 mtu lock 1400 # tabs\n\
        10.0.0.0/24 dev eth0 proto kernel scope link src 10.0.0.1 linkdown\n\
        blackhole 10.2.0.0/16\nunreachable 10.3.0.1\n\
        10.4.0.0/16 proto static\n\tnexthop via 10.0.0.3 dev eth0 weight 1\n\
        \tnexthop via 10.0.0.4 dev eth0 weight 1\n\
        default via fe80::1 dev eth0 proto ra metric 1024 expires 1798sec pref medium";
    let mut table = RouteTable::new();
    let hops = table.load(text, 5).unwrap();
    for (address, target, line) in [
        ("8.8.8.8", Target::Via(ip("10.0.0.2")), 4),
        ("10.1.2.3", Target::Via(ip("10.0.0.3")), 5),
        ("10.0.0.7", Target::Direct, 6),
        ("10.2.0.1", Target::Blackhole, 7),
        ("10.3.0.1", Target::Unreachable, 8),
        ("10.4.0.1", Target::Via(ip("10.0.0.3")), 9),
        ("2001:db8::1", Target::Via(ip("fe80::1")), 12),
    ] {
        let hop = &hops[table.get(ip(address)).unwrap() as usize - 5];
        assert_eq!((hop.target, hop.line), (target, line), "{address}");
    }
}

#[test]
fn bad_line_is_named_and_changes_nothing() {
    let mut table = RouteTable::new();
    table.load("default via 10.0.0.2", 0).unwrap();
    for (line, complaint) in [
        ("10.1.0.0/33 via 10.0.0.2", "is over 32"),
        ("10.1.0.1/16 via 10.0.0.2", "its network is 10.1.0.0/16"),
        ("10.1.0.0/16 via 10.0.0.256", "is not an IP address"),
        ("10.1.0.0/16 via", "nothing follows"),
        ("10.1.0.0/16", "has no next hop"),
        ("10.1.0.0/16 vai 10.0.0.2", "\"vai\" is not a word of a route"),
    ] {
        let message = refusal(table.load(&format!("# first\n\n{line}\n"), 0));
        assert!(message.starts_with("line 3: ") && message.contains(complaint), "{message}");
    }
    assert!(refusal(table.insert(ip("1.1.1.1").into(), 1 << 23)).contains("from 0 to 8388606"));
    assert_eq!((table.len(), table.get(ip("1.1.1.1"))), (1, Some(0)));
}

#[test]
fn text_saved_in_other_ways_gives_the_same_routes_or_names_the_cause() {
    let load = |text: &str| {
        let table = RouteTable::new();
        table.load(text, 0).map(|hops| (table.routes(), hops))
    };
    let text = "# routes\ndefault via 10.0.0.2 dev eth0\n\nblackhole 2001:db8::/32 # none\n";
    for other in [
        text.replace('\n', "\r\n"),
        text.replace('\n', "\r"),
        text.replace('\n', "\r\r\n"),
        text.replace('\n', " \n\u{feff}\t"),
        text.replace(' ', "\u{a0} "),
        text.to_uppercase().replace("ETH0", "eth0"),
    ] {
        assert_eq!(load(&other).unwrap(), load(text).unwrap(), "{other:?}");
    }
    assert!(refusal(load(&text.replace("", "\0"))).contains("UTF-16"));
    assert!(refusal(load("default\u{fffd}via 10.0.0.2")).contains("not UTF-8"));
}

#[test]
fn prefetching_changes_no_answer_even_if_a_route_changes_within_the_batch() {
    let address = |n: u32| Ipv4Addr::from_bits(n << 16 | 0x0105);
    let mut table = RouteTable::new();
    // Every third has no route, and every other one is longer than the trie's first two levels.
    let route = |n: u32| (Prefix::containing(address(n).into(), 24 + n as u8 % 2 * 6).unwrap(), n);
    table.replace((0..3000).filter(|n| n % 3 > 0).map(route)).unwrap();
    let (mut unaided, mut batch) = (table.clone(), ixy::Batch::new());
    let frame = |n: u32| match n % 50 {
        0 => Builder::new().with(ipv6::DST, Ipv6Addr::LOCALHOST).to_vec(&[]).unwrap(),
        _ => Builder::new().with(ipv4::DST, address(n)).to_vec(&[]).unwrap(),
    };
    let changes: [&dyn Fn(&RouteTable); 4] = [
        &|_| {},
        &|table| _ = table.insert(route(103).0, 7).unwrap(),
        &|table| _ = table.remove(route(101).0),
        &|table| table.replace((0..3000).map(route)).unwrap(),
    ];
    for change in changes {
        // The shorter batch leaves answers of the longer one behind it.
        for lengths in [&[256][..], &[256, 20]] {
            let first = table.routes();
            for (round, &len) in lengths.iter().enumerate() {
                if round > 0 {
                    change(&unaided);
                }
                batch.load(&(0..len).map(frame).collect::<Vec<_>>()).unwrap();
                table.prefetch(&batch);
            }
            for n in (0..256).filter(|n| n % 50 > 0) {
                if n == 60 && lengths.len() == 1 {
                    assert_eq!(table.answers().as_slice()[1].load(Relaxed), 58, "none was used");
                    change(&unaided);
                }
                assert_eq!(table.get(address(n)), unaided.get(address(n)), "{n}");
            }
            table.replace(first).unwrap();
        }
    }
}

#[test]
fn prefetching_changes_no_answer_for_ipv6() {
    let address = |n: u16| Ipv6Addr::new(0x2000 + n, 5, 6, 7, 0, 0, 0, n % 2);
    let route = |n: u16| {
        let len = [16, 29, 48, 64, 65, 128, 61][usize::from(n % 7)];
        (Prefix::containing(address(n).into(), len).unwrap(), u32::from(n))
    };
    let mut table = RouteTable::new();
    table.replace((0..3000).filter(|n| n % 5 > 0).map(route)).unwrap();
    let (mut unaided, mut batch) = (table.clone(), ixy::Batch::new());
    let frame = |n| Builder::new().with(ipv6::DST, address(n)).to_vec(&[]).unwrap();
    let mut ask = |table: &mut RouteTable, n: u16| {
        // These differ in each part of the address, and only the last shares its answer's place.
        for flipped in [1 << 96, 1 << 95, 1 << 64, u128::from(n.is_multiple_of(3))] {
            let near = Ipv6Addr::from_bits(address(n).to_bits() ^ flipped);
            assert_eq!(table.get(near), unaided.get(near), "{near}");
        }
    };
    batch.load(&(0..256).map(frame).collect::<Vec<_>>()).unwrap();
    table.prefetch(&batch);
    assert!(table.answers().as_slice().iter().any(|word| word.load(Relaxed) > 0), "none was made");
    (0..260).for_each(|n| ask(&mut table, n));

    table.prefetch(&batch);
    (0..100).for_each(|n| ask(&mut table, n));
    table.insert(route(100).0, 7).unwrap();
    (100..256).for_each(|n| ask(&mut table, n));

    // A shorter batch leaves the answers of the longer one behind it.
    table.remove(route(101).0);
    batch.load(&(0..20).map(frame).collect::<Vec<_>>()).unwrap();
    table.prefetch(&batch);
    (0..256).for_each(|n| ask(&mut table, n));
}
