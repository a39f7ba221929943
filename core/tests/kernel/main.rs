//! `packet:` and `xdp:` on veths, and `tap:`. The tests of `xdp:` need root, so `make lab` runs them.

mod both;
mod choosing;
mod host;
mod namespace;
mod routes;
#[path = "../conformance/suite.rs"]
mod suite;
mod taking;
mod tap;

use suite::rig::{Kind, Pair};

/// A kind of port on an interface of the kernel.
pub(crate) trait Kernel: Kind {
    const PREFIX: &str;
    const LONGEST_MTU: usize;
}

fn pair_on<K: Kernel>(near: &str, far: &str) -> Pair {
    Pair::open(&format!("{}:{near}", K::PREFIX), &format!("{}:{far}", K::PREFIX), ())
}

fn new_pair<K: Kernel>(near_options: &str, far_options: &str) -> Pair {
    let [near, far] = namespace::veth("numrxqueues 2 numtxqueues 2");
    pair_on::<K>(&(near + near_options), &(far + far_options))
}

struct Packet;

impl Kernel for Packet {
    const PREFIX: &str = "packet";
    const LONGEST_MTU: usize = 9000;
}

impl Kind for Packet {
    fn pair(near: &str, far: &str) -> Pair {
        new_pair::<Self>(near, far)
    }

    fn run(name: &str, test: fn()) {
        namespace::run("-Urn", name, test);
    }
}

struct Xdp;

impl Kernel for Xdp {
    const PREFIX: &str = "xdp";
    const LONGEST_MTU: usize = 3818;
}

impl Kind for Xdp {
    fn pair(near: &str, far: &str) -> Pair {
        new_pair::<Self>(near, far)
    }

    fn run(name: &str, test: fn()) {
        namespace::run("-n", name, test);
    }
}

struct Tap;

impl Kind for Tap {
    /// The far port plays the kernel, at the interface's end of the tap.
    fn pair(near: &str, far: &str) -> Pair {
        let name = namespace::tap();
        Pair::open(&format!("tap:{name}{near}"), &format!("packet:{name}{far}"), ())
    }

    fn run(name: &str, test: fn()) {
        namespace::run_with_taps("-Urn", name, test);
    }
}

/// `packet:`, for tests that also make taps.
struct PacketAndTaps;

impl Kernel for PacketAndTaps {
    const PREFIX: &str = Packet::PREFIX;
    const LONGEST_MTU: usize = Packet::LONGEST_MTU;
}

impl Kind for PacketAndTaps {
    fn pair(near: &str, far: &str) -> Pair {
        Packet::pair(near, far)
    }

    fn run(name: &str, test: fn()) {
        Tap::run(name, test);
    }
}

macro_rules! kernel_tests {
    ($kind:ty $(, #[$attribute:meta])?) => {
        crate::conformance!($kind $(, #[$attribute])?);
        crate::tests_for! {
            $kind, crate::both, [$($attribute)?]:
            mistakes_get_an_error_with_the_fix
            port_has_the_mac_mtu_and_link_of_its_interface
            interface_is_left_as_it_was_found
            traffic_goes_on_after_the_interface_was_down
            removed_interface_is_an_error_not_a_hang
            everything_accepted_is_sent_without_another_call
            packet_that_the_kernel_drops_is_counted_and_holds_up_nothing
            packets_sent_without_a_carrier_are_counted_as_abandoned
            one_queue_gets_the_frames_of_all_the_interfaces_queues
            longest_frames_cross
            default_ring_holds_what_comes_while_the_program_is_held_up
            pause_frames_are_not_delivered
        }
    };
}

mod packet {
    kernel_tests!(super::Packet);
    // `xdp:` looks at the interface before it needs root.
    crate::tests_for! {
        super::Packet, crate::taking, []:
        xdp_refuses_an_interface_that_the_kernel_uses
        xdp_says_how_to_get_more_queues_or_longer_frames
        xdp_says_that_it_needs_root
        interface_with_hundreds_of_names_is_looked_at_like_any_other
    }
    crate::tests_for!(super::Packet, crate::choosing, []: mistyped_choice_is_refused);
}

mod xdp {
    kernel_tests!(super::Xdp, #[ignore = "needs root: make lab"]);
    crate::tests_for! {
        super::Xdp, crate::taking, [ignore = "needs root: make lab"]:
        link_local_addresses_or_force_let_xdp_take_an_interface
        port_says_which_mode_it_got
        interface_can_be_reopened_at_once
        signals_do_not_make_opening_fail
        second_port_is_refused_and_the_first_undisturbed
    }
    crate::tests_for! {
        super::Xdp, crate::choosing, [ignore = "needs root: make lab"]:
        chosen_addresses_are_taken_with_their_fragments_arp_and_nd
        chosen_ports_are_taken_but_no_fragments_arp_or_nd
        longest_lists_pass_the_verifier
        interface_in_use_is_shared_but_its_address_is_not_taken_whole
    }
    crate::tests_for! {
        super::Xdp, crate::host, [ignore = "needs root: make lab"]:
        tcp_and_long_datagrams_reach_the_kernel_once
        sleeping_worker_wakes_for_the_kernel
    }
}

mod taps {
    crate::conformance!(super::Tap);
    crate::tests_for! {
        super::Tap, crate::tap, []:
        new_tap_is_up_at_once_and_gone_at_close
        persistent_tap_stays_as_it_was
        tap_whose_user_has_disabled_its_queues_is_in_use
        mistakes_with_a_tap_get_an_error_with_the_fix
        kernel_talks_to_the_port_as_to_a_neighbour
        losses_of_a_tap_are_counted
        removed_tap_is_an_error_not_a_hang
        tap_works_on_in_another_namespace
    }
}

mod with_kernel {
    crate::tests_for! {
        super::PacketAndTaps, crate::host, []:
        tcp_and_long_datagrams_reach_the_kernel_once
        each_request_is_answered_once_and_on_its_own_vlan
        sleeping_worker_wakes_for_the_kernel
        losses_on_the_way_to_and_from_the_kernel_have_reasons
        taps_mirror_their_ports_and_go_with_them
        interface_that_the_kernel_uses_is_not_cut_off
    }
    crate::tests_for! {
        super::PacketAndTaps, crate::routes, []:
        routes_are_added_replaced_ranked_and_removed
        loaded_routes_stand_beside_the_kernels
        route_by_another_interface_leads_to_no_port
        routes_that_the_kernel_removes_untold_go_too
        several_paths_share_by_weight
        many_routes_are_followed_though_notifications_are_lost
    }
}
