//! When `xdp:` takes an interface, and when it does not.
#![expect(clippy::extra_unused_type_parameters, reason = "the kind only picks the namespace")]

use std::os::unix::thread::JoinHandleExt;
use std::time::Duration;

use ixy::internal::Alarm;
use ixy::{ErrorKind, Port};

use crate::both::refusal;
use crate::namespace::{sh, veth};
use crate::suite::rig::*;

pub fn xdp_refuses_an_interface_that_the_kernel_uses<K>() {
    std::fs::write("/proc/sys/net/ipv6/conf/default/disable_ipv6", "0").unwrap();
    let uses = [
        ("ip address add 10.1.0.1/24 dev NEAR", "the address 10.1.0.1"),
        ("ip address add fd00::1/64 dev NEAR", "the address fd00::1"),
        ("ip route add 10.2.0.0/16 dev NEAR table 7", "the route to 10.2.0.0/16"),
        ("ip -6 route add default via fe80::1 dev NEAR", "a default route"),
        ("ip route add 10.3.0.0/16 nexthop dev FAR nexthop dev NEAR", "the route to 10.3.0.0/16"),
        (
            "ip link add b0 type bridge; ip link set NEAR master b0; ip address add 10.4.0.1 dev b0",
            "the address 10.4.0.1",
        ),
        // Routes then name only their nexthop object.
        (
            "echo 0 >/proc/sys/net/ipv4/nexthop_compat_mode
            ip -6 nexthop add id 7 via fe80::1 dev NEAR; ip nexthop add id 8 group 7
            ip route add 10.5.0.0/16 nhid 8",
            "the nexthop object 7",
        ),
    ];
    for (set_up, named) in uses {
        let [near, far] = veth("");
        sh(&set_up.replace("NEAR", &near).replace("FAR", &far));
        let error = refusal(&format!("xdp:{near}"));
        let text = error.to_string();
        assert_eq!(error.kind(), ErrorKind::InUse, "{text}");
        assert!(text.contains(named) && text.contains(&format!("xdp:{near},force=1")), "{text}");
    }
}

pub fn xdp_says_how_to_get_more_queues_or_longer_frames<K>() {
    veth("numrxqueues 2 numtxqueues 2");
    let text = refusal("xdp:near0,queues=3").to_string();
    assert!(text.contains("ethtool -L near0 rx 3 tx 3"), "{text}");
    veth("mtu 3819");
    let text = refusal("xdp:near1").to_string();
    assert!(text.contains("3818") && text.contains("packet:near1"), "{text}");
}

pub fn xdp_says_that_it_needs_root<K>() {
    veth("");
    let error = refusal("xdp:near0");
    assert_eq!(error.kind(), ErrorKind::PermissionDenied);
    assert!(error.to_string().contains("needs root"), "{error}");
}

pub fn link_local_addresses_or_force_let_xdp_take_an_interface<K>() {
    std::fs::write("/proc/sys/net/ipv6/conf/default/disable_ipv6", "0").unwrap();
    veth("");
    sh("ip address add 169.254.1.1/16 dev near0; ip address add fe80::7/64 dev near0 nodad");
    sh("ip address add 10.0.0.1/24 dev far0");
    sh("echo 0 >/proc/sys/net/ipv4/nexthop_compat_mode");
    sh("ip nexthop add id 1 via 10.0.0.2 dev far0; ip route add default nhid 1");
    Port::open("xdp:near0").unwrap();
    assert_eq!(refusal("xdp:far0").kind(), ErrorKind::InUse);
    Port::open("xdp:far0,force=1").unwrap();
}

pub fn port_says_which_mode_it_got<K>() {
    veth("");
    sh("ip link add b0 up type bridge");
    let description = |address| Port::open(address).unwrap().description().to_owned();
    assert_eq!(description("xdp:near0"), "AF_XDP (copy mode, native XDP)");
    assert_eq!(description("xdp:b0"), "AF_XDP (copy mode, generic XDP)");
}

pub fn interface_can_be_reopened_at_once<K>() {
    veth("numrxqueues 2 numtxqueues 2");
    let far = Port::open("packet:far0").unwrap();
    let (mut far, mut leftovers) = (far.as_queue().unwrap(), Vec::new());
    for _ in 0..10 {
        let port = Port::open("xdp:near0").unwrap();
        let mut near = port.as_queue().unwrap();
        far.port().wait_for_link(PATIENCE).unwrap();
        assert_cross(&mut far, &mut near, &frames(3));
        // What a program still holds of a closed port must not hold the interface.
        leftovers.push((Alarm::set(&mut [&mut near]).unwrap(), near));
        port.close().unwrap();
    }
}

pub fn second_port_is_refused_and_the_first_undisturbed<K: Kind>() {
    let pair = K::pair("", "");
    let (mut near, mut far) = pair.queues();
    assert_eq!(refusal("xdp:near0").kind(), ErrorKind::InUse);
    assert_cross(&mut far, &mut near, &frames(100));
}

pub fn interface_with_hundreds_of_names_is_looked_at_like_any_other<K>() {
    veth("");
    // The kernel's description of it then has over 32 KiB.
    sh("seq -f 'link property add dev near0 altname %0120g' 400 | ip -batch -");
    sh("ip link add b0 type bridge; ip link set near0 master b0; ip address add 10.1.0.1 dev b0");
    let text = refusal("xdp:near0").to_string();
    assert!(text.contains("the address 10.1.0.1"), "{text}");
    let text = refusal("tap:near0").to_string();
    assert!(text.contains("not a tap"), "{text}");
}

#[allow(unsafe_code)]
pub fn signals_do_not_make_opening_fail<K>() {
    extern "C" fn ignore(_: libc::c_int) {}
    veth("");
    let addresses: Vec<_> = (1..=64).map(|n| format!("fd00::{n}")).collect();
    let address = format!("xdp:near0,ip={}", addresses.join("+"));
    // SAFETY: the handler does nothing.
    unsafe { libc::signal(libc::SIGPROF, ignore as *const () as libc::sighandler_t) };
    let opener = std::thread::spawn(move || (0..5).try_for_each(|_| Port::open(&address)?.close()));
    while !opener.is_finished() {
        // SAFETY: the thread has not been joined.
        unsafe { libc::pthread_kill(opener.as_pthread_t(), libc::SIGPROF) };
        std::thread::sleep(Duration::from_micros(200));
    }
    opener.join().unwrap().unwrap();
}
