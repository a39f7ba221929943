//! What `tap:` promises, beside conformance.
#![expect(clippy::extra_unused_type_parameters, reason = "the kind only picks the namespace")]

use std::fs::File;
use std::net::UdpSocket;
use std::os::fd::AsRawFd;

use ixy::net::{Builder, Headers, arp, eth};
use ixy::{Batch, ErrorKind, Port};

use crate::both::refusal;
use crate::namespace::{sh, veth};
use crate::suite::rig::*;

pub fn new_tap_is_up_at_once_and_gone_at_close<K>() {
    let port = Port::open("tap:t0,mtu=9000,queues=3,rx_ring=128").unwrap();
    let mut queue = port.as_queue().unwrap();
    let alarm = ixy::internal::Alarm::set(&mut [&mut queue]).unwrap();
    let shown = sh("ip -details link show t0");
    for part in ["LOWER_UP", "mtu 9000", "qlen 128", "numqueues 3", "persist off"] {
        assert!(shown.contains(part), "{shown}");
    }
    assert!(port.link().unwrap().up && port.mtu() == 9000);
    assert!(!shown.contains(&ixy::net::format_mac(port.mac().unwrap())));
    port.close().unwrap();
    assert!(alarm.is_some() && !sh("ip link").contains("t0"));
}

pub fn persistent_tap_stays_as_it_was<K>() {
    sh("ip tuntap add t0 mode tap; ip link set t0 up mtu 1400");
    let macs = [(); 2].map(|()| {
        let port = Port::open("tap:t0").unwrap();
        assert_eq!(port.mtu(), 1400);
        assert_eq!(refusal("tap:t0").kind(), ErrorKind::InUse);
        port.mac().unwrap()
    });
    assert!(macs[0] == macs[1] && sh("ip link show t0").contains("mtu 1400"));
}

#[allow(unsafe_code)]
pub fn tap_whose_user_has_disabled_its_queues_is_in_use<K>() {
    sh("ip tuntap add t0 mode tap multi_queue; ip link set t0 up");
    let file = File::options().read(true).write(true).open("/dev/net/tun").unwrap();
    for (command, flags) in [
        (libc::TUNSETIFF, libc::IFF_TAP | libc::IFF_MULTI_QUEUE | libc::IFF_VNET_HDR),
        (libc::TUNSETQUEUE, libc::IFF_DETACH_QUEUE),
    ] {
        let mut request = [0u8; size_of::<libc::ifreq>()];
        request[..2].copy_from_slice(b"t0");
        request[libc::IFNAMSIZ..][..2].copy_from_slice(&(flags as u16).to_ne_bytes());
        // SAFETY: both commands take an `ifreq`.
        assert_eq!(unsafe { libc::ioctl(file.as_raw_fd(), command, &mut request) }, 0);
    }
    assert_eq!(refusal("tap:t0").kind(), ErrorKind::InUse);
}

pub fn mistakes_with_a_tap_get_an_error_with_the_fix<K>() {
    veth("");
    sh("ip tuntap add single mode tap; ip link set single up; ip tuntap add off mode tap");
    sh("ip tuntap add l3 mode tun");
    let _first = Port::open("tap:taken").unwrap();
    for (address, words) in [
        ("tap:near0", "packet:near0"),
        ("tap:l3", "not a tap"),
        ("tap:single,queues=2", "multi_queue"),
        ("tap:single,mtu=2000", "ip link set single mtu 2000"),
        ("tap:off", "ip link set off up"),
        ("tap:new,mtu=65535", "mtu=65521"),
        ("tap:a-name-that-is-far-too-long", "15 bytes"),
        ("tap:t%d", "percent"),
        ("tap:taken", "in use"),
    ] {
        let text = refusal(address).to_string();
        assert!(text.contains(words), "{text}");
    }
}

pub fn kernel_talks_to_the_port_as_to_a_neighbour<K>() {
    let port = Port::open("tap:t0,mac=02:00:00:00:00:02,promiscuous=0").unwrap();
    let mut queue = port.as_queue().unwrap();
    sh("ip address add 10.0.0.1/24 dev t0; ip neigh add 10.0.0.2 lladdr 02:00:00:00:00:02 dev t0");
    let socket = UdpSocket::bind("10.0.0.1:7").unwrap();
    socket.set_read_timeout(Some(PATIENCE)).unwrap();
    socket.send_to(b"ping", "10.0.0.2:9").unwrap();
    let mut frame = receive(&mut queue, 1).remove(0);
    // The kernel takes the reply only if its own checksum, which this keeps, was finished.
    for (at, len) in [(0, 6), (26, 4), (34, 2)] {
        frame[at..at + 2 * len].rotate_left(len);
    }
    send(&mut queue, &[frame]);
    let mut answer = [0; 4];
    assert_eq!(socket.recv_from(&mut answer).unwrap(), (4, "10.0.0.2:9".parse().unwrap()));
    assert_eq!(&answer, b"ping");
}

pub fn losses_of_a_tap_are_counted<K>() {
    let port = Port::open("tap:t0,rx_ring=64").unwrap();
    let mut queue = port.as_queue().unwrap();
    sh("ip address add 10.0.0.1/24 dev t0; ip neigh add 10.0.0.2 lladdr 02:00:00:00:00:02 dev t0");
    let socket = UdpSocket::bind("10.0.0.1:7").unwrap();
    (0..100).for_each(|_| assert_eq!(socket.send_to(b"x", "10.0.0.2:9").unwrap(), 1));
    assert_eq!((receive(&mut queue, 64).len(), port.stats().unwrap().rx_missed), (64, 36));
    sh("ip link set t0 down");
    send(&mut queue, &frames(5));
    assert_eq!((port.link().unwrap().up, port.stats().unwrap().tx_abandoned), (false, 5));
}

pub fn removed_tap_is_an_error_not_a_hang<K>() {
    let port = Port::open("tap:t0").unwrap();
    let (mut queue, mut batch) = (port.as_queue().unwrap(), Batch::new());
    sh("ip link del t0");
    assert!(ixy::wait(&mut [&mut queue], PATIENCE).unwrap());
    assert_eq!(queue.recv(&mut batch).unwrap_err().kind(), ErrorKind::DeviceGone);
    queue.fill(&mut batch, 1, &frame(0, 60)).unwrap();
    assert_eq!(queue.send(&mut batch).unwrap_err().kind(), ErrorKind::DeviceGone);
    port.close().unwrap();
}

pub fn tap_works_on_in_another_namespace<K>() {
    let (port, other) = (Port::open("tap:t0").unwrap(), crate::namespace::Neighbour::new());
    let mut queue = port.as_queue().unwrap();
    sh(&format!("ip link set t0 netns {}", other.id()));
    assert!(!port.link().unwrap().up);
    other.sh("echo 1 > /proc/sys/net/ipv6/conf/t0/disable_ipv6");
    other.sh("ip address add 10.0.0.1/24 dev t0; ip link set t0 up");
    port.wait_for_link(PATIENCE).unwrap();
    let request =
        Builder::new().with(eth::DST, [0xff; 6]).with(arp::TARGET_IP, [10, 0, 0, 1].into());
    send(&mut queue, &[request.to_vec(&[]).unwrap()]);
    assert_eq!(Headers::new(&receive(&mut queue, 1)[0][..]).get(arp::OP), Some(2));
}
