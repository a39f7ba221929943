//! A reader on this process's control socket, with any secret, file and request, and any ring.
//!
//! Without the secret it gets no byte. With it, it gets one line, and a watch exactly if its
//! request and file are sound. It then gets the events that match, cut to its snap length. Whatever
//! it makes of the ring's tail, each is delivered, or counted as missed if the ring is full. The
//! watch ends with its connection. Reading a damaged ring ends too.
#![no_main]

mod script;

use std::cell::RefCell;
use std::fs::File;
use std::io::{BufRead, BufReader, IoSlice, Write};
use std::mem::MaybeUninit;
use std::net::Shutdown;
use std::os::fd::AsFd;
use std::os::unix::fs::FileExt;
use std::time::Instant;

use ixy::internal::fuzzing::{BpfInstruction, Inspected, RingReader, load_bpf};
use ixy::internal::{Event, Frame, Origin};
use rustix::fs::{MemfdFlags, SealFlags, fcntl_add_seals, memfd_create};
use rustix::net::{SendAncillaryBuffer, SendAncillaryMessage, SendFlags, sendmsg};
use script::Script;

/// Where the ring has its tail and its first chunk, and more than a script can fill.
const TAIL: u64 = 64;
const CHUNKS: u64 = 128;
const USED: usize = 8192;

struct Rig {
    program: Inspected,
    reader: RingReader,
    /// The ring, and files that are none: one can shrink, one is short, and one is read-only.
    files: [File; 4],
}

thread_local! {
    static RIG: RefCell<Rig> = {
        let (reader, ring) = RingReader::create();
        let ring = File::from(ring);
        let size = ring.metadata().unwrap().len();
        let wrong = [(size, SealFlags::GROW), (size - 8, SealFlags::SHRINK), (size, SealFlags::SHRINK | SealFlags::WRITE)];
        let [a, b, c] = wrong.map(|(size, seals)| {
            let file = File::from(memfd_create("reader", MemfdFlags::ALLOW_SEALING).unwrap());
            file.set_len(size).unwrap();
            fcntl_add_seals(&file, seals).map(|()| file).unwrap()
        });
        Rig { program: Inspected::start(), reader, files: [ring, a, b, c] }.into()
    };
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| RIG.with_borrow_mut(|rig| rig.play(&mut Script(input))));

impl Rig {
    fn play(&mut self, script: &mut Script) {
        let (mut connection, secret) = self.program.connect();
        let mut given = secret.as_bytes().to_vec();
        script.damage(&mut given);
        let (knows_secret, file) =
            (given == secret.as_bytes(), script.pick(&[0, 0, 0, 0, 0, 1, 2, 3, 4]));
        let head = [1 + u32::from(script.one_in(32)), script.below(6) as u32, script.number()];
        let mut instruction =
            |_| (script.byte().into(), script.byte() % 3, script.byte() % 3, script.number());
        let mut code: Vec<BpfInstruction> = (0..3).map(&mut instruction).collect();
        code.truncate(script.below(4));
        code.extend([(6, 0, 0, 1), (6, 0, 0, 0)].iter().take(2 * code.len()));
        let numbers =
            code.iter().flat_map(|&(opcode, yes, no, k)| [opcode.into(), yes.into(), no.into(), k]);
        let mut line = head
            .into_iter()
            .chain(numbers)
            .map(|it| format!("{it} "))
            .collect::<String>()
            .into_bytes();
        let is_damaged = script.damage(&mut line)
            | script.one_in(16).then(|| line = script.bytes().into()).is_some();

        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
        let (mut control, fd) =
            (SendAncillaryBuffer::new(&mut space), self.files.get(file).map(File::as_fd));
        fd.is_some().then(|| control.push(SendAncillaryMessage::ScmRights(fd.as_slice())));
        // In one piece, so that the server's patience cannot run out between two.
        let line = if fd.is_some() { [&line[..], b"\n"].concat() } else { Vec::new() };
        let parts = [IoSlice::new(&given), IoSlice::new(&line)];
        if sendmsg(&connection, &parts, &mut control, SendFlags::NOSIGNAL).is_err() {
            return;
        }
        let mut answer = String::new();
        let _ = BufReader::new(&connection).read_line(&mut answer);

        let filter = load_bpf(&code);
        let is_sound = head[0] == 1 && head[1] < 5 && head[2] <= 0xffff && filter.is_some();
        match (knows_secret, file) {
            (false, _) => assert_eq!(answer, ""),
            (true, 4) => assert!(answer.starts_with('{') && answer.ends_with("}\n")),
            (true, _) if is_damaged => assert!(file == 0 || answer != "\n"),
            (true, _) => {
                assert!(answer.ends_with('\n') && (answer == "\n") == (file == 0 && is_sound))
            }
        }
        if answer == "\n" {
            let matches = |frame: Frame| {
                code.is_empty() || filter.as_ref().unwrap()(frame.data, frame.wire_len)
            };
            self.watch(script, (!is_damaged).then_some((head[2] as usize, &matches)));
        }
        // Any further byte ends a watch, as hanging up does.
        let _ = if script.one_in(2) {
            connection.write_all(b"?")
        } else {
            connection.shutdown(Shutdown::Both)
        };
        let start = Instant::now();
        while self.program.report(&[], false) > 0 {
            assert!(start.elapsed().as_secs() < 30, "the watch has outlived its connection");
            std::thread::yield_now();
        }
    }

    /// `asked` has the snap length and the filter, if they are known.
    fn watch(&mut self, script: &mut Script, asked: Option<(usize, impl Fn(Frame) -> bool)>) {
        let ring = &self.files[0];
        ring.write_all_at(&[0; USED], 0).unwrap();
        self.reader.rewind();
        let is_crowded = script.one_in(8);
        for _ in 0..4 {
            let mut frame =
                || Frame { data: script.bytes(), wire_len: script.number(), timestamp: 7 };
            let (origin, port, fate) = (Origin::Held, "memif:é", "dropped");
            let events = [0, 1].map(|worker| Event {
                worker,
                origin,
                port,
                frame: frame(),
                changed: frame(),
                fate,
            });
            let lies = !is_crowded && script.one_in(4);
            if lies {
                ring.write_all_at(
                    &(u64::from(script.number()) << script.below(64)).to_ne_bytes(),
                    TAIL,
                )
                .unwrap();
            }
            let missed = self.reader.missed();
            self.program.report(&events, is_crowded);
            if script.one_in(4) {
                return self.read_damaged(script);
            }
            let Some((snap, ref matches)) = asked else { continue };
            let cut = |frame: Frame<'_>| {
                (frame.data[..frame.data.len().min(snap)].to_vec(), frame.wire_len)
            };
            let whole = |frame: Frame<'_>| (frame.data.to_vec(), frame.wire_len);
            let (mut expected, mut seen) = (events.iter().filter(|it| matches(it.frame)), 0);
            let read = self.reader.read(|event| {
                let sent = expected.next().unwrap();
                assert_eq!(Event { frame: sent.frame, changed: sent.changed, ..event }, *sent);
                assert_eq!(
                    [event.frame, event.changed].map(whole),
                    [sent.frame, sent.changed].map(cut)
                );
                seen += 1;
            });
            let missed = self.reader.missed() - missed;
            assert!(read.is_some() && (if is_crowded { seen } else { missed }) == 0);
            assert_eq!(expected.count() as u64, missed);
        }
    }

    fn read_damaged(&mut self, script: &mut Script) {
        let mut chunks = [0; 512];
        self.files[0].read_exact_at(&mut chunks, CHUNKS).unwrap();
        script.damage(&mut chunks);
        // A chunk of megabytes would only be slow.
        chunks.iter_mut().skip(2).step_by(8).for_each(|byte| *byte = 0);
        self.files[0].write_all_at(&chunks, CHUNKS).unwrap();
        let check = |event: Event<'_>| {
            assert!(event.frame.data.len() + event.changed.data.len() < 0x1_0000)
        };
        (0..4).for_each(|_| _ = self.reader.read(check));
    }
}
