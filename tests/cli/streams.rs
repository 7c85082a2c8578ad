//! Bytes in, the same bytes out, through every kind of descriptor.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::net::UdpSocket;
use std::os::fd::OwnedFd;
use std::os::unix::net::{UnixDatagram, UnixStream};
use std::time::Duration;

use rustix::fs::OFlags;

use crate::support::*;

const FRAMINGS: [&str; 7] = [
    "1GB/s",
    "unlimited",
    "100000000/s",
    "1GB/s -l",
    "100000000/s -0",
    "1000000/s --chunk 1000",
    "1GB/s --queue 1MB",
];

fn binary(length: usize) -> Vec<u8> {
    let mut random = fastrand::Rng::with_seed(1);
    (0..length).map(|_| random.u8(..)).collect()
}

#[test]
fn output_is_the_input_in_every_framing_and_through_every_route() {
    let text = format!("\u{feff}crlf\r\n\n{}no newline", numbers(30_000)).into_bytes();
    for input in [text, binary(700_000)] {
        let sandbox = Sandbox::new().with("in", &input);
        for framing in FRAMINGS {
            for source in
                [format!("dripfeed {framing} -q in"), format!("cat in | dripfeed {framing} -q")]
            {
                let piped =
                    sandbox.sh(&format!("{source} > out; {source} >> out; {source}")).exits(0);
                assert!(
                    piped.stdout == input && sandbox.bytes("out") == input.repeat(2),
                    "{source}"
                );
            }
            let (screen, terminal) = terminal(80);
            let (socket, peer) = UnixStream::pair().unwrap();
            for (far_end, stdout) in
                [(screen, terminal), (OwnedFd::from(peer).into(), socket.into())]
            {
                let received = collect(Some(far_end));
                let process =
                    Process::start(sandbox.dripfeed(&format!("{framing} in")).stdout(stdout));
                process.finish().exits(0);
                assert!(received.join().unwrap() == input, "{framing}");
            }
        }
    }
}

#[test]
fn the_master_of_a_pty_gets_the_output() {
    let ((master, slave), input) = (terminal(80), numbers(5000));
    let sandbox = Sandbox::new().with("in", &input);
    // What the slave has not read is lost when the master closes, so the test keeps it open.
    let process = Process::start(sandbox.dripfeed("1MB/s in").stdout(master.try_clone().unwrap()));
    let received = collect(Some(File::from(slave).take(input.len() as u64)));
    process.finish().exits(0);
    eventually("all has arrived", || received.is_finished());
    assert!(received.join().unwrap() == input.as_bytes());
}

#[test]
fn a_datagram_socket_gets_one_datagram_for_each_record() {
    let (lines, long) = (numbers(10_000), "x".repeat(20_000));
    let cases: [(&str, &str, Vec<&str>); 6] = [
        ("unlimited -l", &lines, lines.split_inclusive('\n').collect()),
        ("1000000/s", "a\n\nb", vec!["a\n", "\n", "b"]),
        ("1000000/s --chunk 3", "abcdefg", vec!["abc", "def", "g"]),
        ("1000000/s --csv", "a,b\n1,\"x\ny\"\n2,z\n", vec!["a,b\n", "1,\"x\ny\"\n", "2,z\n"]),
        ("1000000/s -0", "a\nb\0c\0", vec!["a\nb\0", "c\0"]),
        ("unlimited", &long, vec![&long[..8192], &long[8192..16_384], &long[16_384..]]),
    ];
    for (arguments, input, expected) in cases {
        let (sandbox, (ours, theirs)) =
            (Sandbox::new().with("in", input), UnixDatagram::pair().unwrap());
        let stdout = OwnedFd::from(theirs);
        let process = Process::start(sandbox.dripfeed(&format!("{arguments} in")).stdout(stdout));
        ours.set_read_timeout(Some(PATIENCE)).unwrap();
        let mut buffer = vec![0; 65_536];
        for record in expected {
            let length = ours.recv(&mut buffer).unwrap();
            assert!(buffer[..length] == *record.as_bytes(), "{arguments}: {length} bytes");
        }
        process.finish().exits(0);
    }
}

#[test]
fn udp_gets_each_record_alone_until_one_is_too_long_for_it() {
    let sandbox = Sandbox::new().with("in", numbers(20) + &"x".repeat(70_000));
    let [ours, theirs] = [(); 2].map(|()| UdpSocket::bind("127.0.0.1:0").unwrap());
    theirs.connect(ours.local_addr().unwrap()).unwrap();
    let process = Process::start(sandbox.dripfeed("1000000/s in").stdout(OwnedFd::from(theirs)));
    process.finish().exits(1).says("too long for one datagram; cut it with --chunk");
    ours.set_read_timeout(Some(PATIENCE)).unwrap();
    let mut buffer = [0; 100];
    for number in 1..=20 {
        let length = ours.recv(&mut buffer).unwrap();
        assert_eq!(buffer[..length], *format!("{number}\n").as_bytes());
    }
}

#[test]
fn repeat_ends_when_a_pass_has_no_record() {
    let sandbox =
        Sandbox::new().with("header", "id,time\n").with("blank", "\n \n").with("empty", "");
    let cases = [
        ("10/s --csv header", "id,time\n"),
        ("10/s --csv header header", "id,time\n"),
        ("1x --csv --time field:time header", "id,time\n"),
        ("10/s --csv header -- echo {id}", ""),
        ("10/s blank -- echo", ""),
        ("10/s empty", ""),
        ("10B/s empty empty", ""),
    ];
    for (arguments, output) in cases {
        let mut process = sandbox.spawn(&format!("--repeat {arguments}"));
        process.wait_briefly(arguments);
        process.finish().exits(0).prints(output);
    }
    sandbox.sh("cat header | dripfeed 10/s --repeat --csv").exits(0).prints("id,time\n");

    let sandbox = sandbox.with("table", "id,time\n1,2\n");
    let mut process = sandbox.spawn("100/s --repeat --csv table");
    process.child.stdout.as_mut().unwrap().read_exact(&mut [0; 20]).unwrap();
    File::options().write(true).open(sandbox.path("table")).unwrap().set_len(8).unwrap();
    process.wait_briefly("the table has lost its rows");
    process.finish().exits(0);
}

#[test]
fn a_ten_megabyte_line_with_no_newline_is_untouched() {
    let sandbox = Sandbox::new().with("in", "a\n".to_owned() + &"x".repeat(10_000_000));
    assert!(sandbox.sh("cat in | dripfeed 100/s").exits(0).stdout == sandbox.bytes("in"));
}

#[test]
fn files_are_joined_as_cat_joins_them() {
    let sandbox = Sandbox::new().with("a", "1\n2").with("empty", "").with("b", "3\n");
    let script =
        "mkfifo fifo; echo 5 > fifo & printf 4 | dripfeed 1000/s a empty - b fifo --stats s";
    sandbox.sh(script).exits(0).prints("1\n243\n5\n");
    assert_eq!(sandbox.last_stats("s")["passed"], 3);
    sandbox.run("1/week empty").exits(0).prints("");
}

#[test]
fn lines_take_their_time_and_arrive_whole() {
    let mut process = Sandbox::new().spawn("2/s");
    process
        .child
        .stdin
        .take()
        .unwrap()
        .write_all(b"first line\nsecond line\nthird line\n")
        .unwrap();
    let mut piece = [0; 100];
    while let Ok(length @ 1..) = process.child.stdout.as_mut().unwrap().read(&mut piece) {
        assert!(piece[..length].ends_with(b" line\n"));
    }
    assert!(process.finish().exits(0).elapsed >= Duration::from_secs(1));
}

#[test]
fn a_line_goes_while_stdin_stays_open_and_a_closed_reader_ends_the_run_quietly() {
    for more in ["", "a line that must wait a week\n"] {
        let mut process = Sandbox::new().spawn("1/week");
        write!(process.child.stdin.as_ref().unwrap(), "hello\n{more}").unwrap();
        let mut line = [0; 6];
        process.child.stdout.take().unwrap().read_exact(&mut line).unwrap();
        assert_eq!((&line, process.finish().exits(0).stderr.as_str()), (b"hello\n", ""));
    }
}

#[test]
fn non_blocking_descriptors_keep_their_flags_and_cause_no_spinning() {
    let input = binary(3_000_000);
    let ((stdin, mut producer), (mut reader, stdout)) = (io::pipe().unwrap(), io::pipe().unwrap());
    let ends: [OwnedFd; 2] = [stdin.into(), stdout.into()];
    ends.iter().for_each(|end| rustix::fs::fcntl_setfl(end, OFlags::NONBLOCK).unwrap());
    let sandbox = Sandbox::new();
    let [stdin, stdout] = ends.each_ref().map(|end| end.try_clone().unwrap());
    let process = Process::start(
        sandbox
            .command("sh")
            .args(["-ec", "dripfeed 1GB/s; times >&2"])
            .stdin(stdin)
            .stdout(stdout),
    );
    let sent = input.clone();
    let producer = std::thread::spawn(move || {
        pause(700);
        producer.write_all(&sent).unwrap();
    });
    pause(1400);
    let mut output = vec![0; input.len()];
    reader.read_exact(&mut output).unwrap();
    producer.join().unwrap();
    let times = process.finish().exits(0).stderr;
    let seconds =
        |time: &str| time.trim_start_matches("0m").trim_end_matches('s').parse::<f64>().unwrap();
    assert!(
        output == input && times.split_whitespace().map(seconds).sum::<f64>() < 0.35,
        "{times}"
    );
    assert!(
        ends.iter().all(|end| rustix::fs::fcntl_getfl(end).unwrap().contains(OFlags::NONBLOCK))
    );
}

#[test]
fn overwriting_the_input_afterwards_does_not_reach_the_reader() {
    let sandbox = Sandbox::new().with("in", binary(8000));
    let mut process = sandbox.spawn("1GB/s in");
    assert!(process.wait().success());
    File::options().write(true).open(sandbox.path("in")).unwrap().write_all(&[0; 8000]).unwrap();
    assert!(process.finish().stdout == binary(8000));
}

#[test]
fn a_stalled_reader_finds_only_the_backlog_in_the_pipe() {
    let sandbox = Sandbox::new().with("in", "x\n".repeat(1000));
    let mut process = sandbox.spawn("40/s in --stats s");
    let mut stdout = process.child.stdout.take().unwrap();
    stdout.read_exact(&mut [0; 4]).unwrap();
    let first_read = rustix::io::ioctl_fionread(&stdout).unwrap();
    eventually("it waits for the reader", || {
        sandbox.read("s").contains(r#""waiting_for":"reader""#)
    });
    assert!(rustix::io::ioctl_fionread(&stdout).unwrap() <= first_read.max(2 * 10) + 2);
}

#[test]
fn output_plus_dropped_is_the_input_and_counts_by_key_match() {
    let input: String =
        (0..3000).map(|line| format!("{} {line}\n", ["a", "a", "b\x1b[2J"][line % 3])).collect();
    let sandbox = Sandbox::new().with("in", &input).with("dropped", "earlier\n");
    let run =
        sandbox.run("1/h --burst 10 --drop --key field:1 --dropped dropped --stats s in").exits(0);
    let run = run.says(r"dropped 2980 lines (a: 1990, b\u{1b}[2J: 990)");
    assert_eq!(sorted(&(sandbox.read("dropped") + run.text())), sorted(&(input + "earlier\n")));
    assert_eq!(sandbox.last_stats("s")["dropped_by_key"]["a"], 1990);
    assert_eq!(sandbox.run("1/h --drop --quiet in").exits(0).stderr, "");
}

#[test]
fn a_dropping_queue_lets_the_producer_finish_though_nothing_is_read() {
    let (sandbox, input) = (Sandbox::new(), numbers(1_000_000));
    for victim in ["newest", "oldest"] {
        let mut process =
            sandbox.spawn(&format!("unlimited --queue 100 --drop={victim} --dropped {victim}"));
        process.child.stdin.take().unwrap().write_all(input.as_bytes()).unwrap();
        let run = process.finish().exits(0).says("dropped");
        assert!(sorted(&(sandbox.read(victim) + run.text())) == sorted(&input));
    }
}

#[test]
fn repeat_ends_each_pass_and_for_stops_on_a_record() {
    let large = numbers(40_000);
    let sandbox = Sandbox::new().with("small", "a\nb").with("large", large.trim_end());
    sandbox.sh("dripfeed 1000/s --repeat small | head -n 5").prints("a\nb\na\nb\na\n");
    sandbox.sh("printf abc | dripfeed 1000/s --chunk 2 --repeat | head -c 8").prints("abcabcab");
    for source in
        ["dripfeed unlimited -l --repeat < large", "cat large | dripfeed unlimited -l --repeat"]
    {
        assert!(sandbox.sh(&format!("{source} | head -n 120000")).text() == large.repeat(3));
    }
    sandbox.run("10/s --repeat").exits(0).prints("");
    sandbox.sh("echo | dripfeed 10/s --repeat -- false").exits(0);
    for ending in ["--for 0.5", "--ramp 2MB/s:0.5"] {
        let run = sandbox.run(&format!("1MB/s -l --repeat large {ending}")).exits(0);
        assert!(large.repeat(5).starts_with(run.text()) && run.text().ends_with('\n'));
        assert!(run.elapsed >= Duration::from_millis(500));
    }
}

#[test]
fn generated_files_have_not_drifted() {
    let files = [
        ("man", "man/dripfeed.1"),
        ("bash", "completions/dripfeed.bash"),
        ("zsh", "completions/_dripfeed"),
        ("fish", "completions/dripfeed.fish"),
    ];
    for (document, path) in files {
        let generated = Sandbox::new().run(&format!("--generate {document}")).exits(0).stdout;
        assert!(
            generated == fs::read(path).unwrap(),
            "run: cargo run -- --generate {document} > {path}"
        );
    }
}
