//! The test device as a program, so that a forwarder in any language can meet its faults.
//!
//! `faulty-back-end FAULT` prints the address to open. Once frames have passed both ways the fault
//! strikes, and it prints `survived` if the port receives more. It ends with its standard input.

#[expect(dead_code, reason = "the tests use the rest")]
mod device;
mod misbehaviour;
mod ring;

use std::io::{self, Read};
use std::thread::{self, sleep};
use std::time::Duration;

use device::Device;

const FRAMES: usize = 100;
const RX_RING: usize = 512;
const FLAP: Duration = Duration::from_millis(20);

fn main() {
    let fault = std::env::args().nth(1).expect("the name of a fault");
    let device = misbehaviour::healthy(Device::new(misbehaviour::FEATURES));
    println!("{}", device.address(&format!("rx_ring={RX_RING}")));
    let input = thread::spawn(|| io::stdin().read_to_end(&mut Vec::new()));
    let wait_until = |done: &dyn Fn(&device::Wire) -> bool| {
        while !done(&device.state().wires[0]) && !input.is_finished() {
            sleep(Duration::from_millis(5));
        }
    };
    let deliver = |frames| {
        device.deliver(0, vec![vec![2; 60]; frames]);
        wait_until(&|wire| wire.arriving.is_empty());
    };

    deliver(FRAMES);
    wait_until(&|wire| wire.sent.len() >= FRAMES);
    match &*fault {
        "vanish" => return,
        "link-flap" => {
            for fault in ["link-down", "recover"].repeat(10) {
                device.misbehave(fault);
                sleep(FLAP);
            }
        }
        fault => device.misbehave(fault),
    }
    // A whole ring more fits only once the port has received those before it.
    deliver(FRAMES + RX_RING);
    println!("survived");
    // An endless source must not fill the memory.
    while !input.is_finished() {
        device.state().wires[0].sent.clear();
        sleep(FLAP);
    }
}
