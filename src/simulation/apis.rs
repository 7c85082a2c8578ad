//! Tokens, limits for named keys, and jobs for each key, with their exact outcomes.

use tempfile::NamedTempFile;

use super::harness::Simulation;
use super::processes::Behaviour;
use super::support::*;
use crate::exit::Exit;

fn limits_file(contents: impl AsRef<[u8]>) -> (NamedTempFile, String) {
    let file = NamedTempFile::new().unwrap();
    std::fs::write(&file, contents).unwrap();
    let option = format!("--limits {}", file.path().display());
    (file, option)
}

fn refusal(command_line: &str) -> String {
    format!("{:#}", task(command_line).err().expect("it is refused"))
}

#[test]
fn the_wait_after_a_record_is_its_cost_rounded_up() {
    let input = "\u{feff}10\r\n 2.1\n\n0\n1e1\n+5\n1";
    let run = Simulation::new("100tokens/s --cost field:1").input(0, input).run();
    assert_eq!((run.times(), run.output()), (vec![0, 100, 100, 100, 130, 230, 280], input.into()));
}

#[test]
fn a_cost_is_found_in_json_and_csv_and_held_beside_a_count() {
    let inputs = [
        (
            "--cost json:use.n",
            "{\"use\":{\"n\":60}}\n{\"use\":{\"n\":\"40\"}}\n{\"use\":{\"n\":1}}\n",
        ),
        ("--csv --cost field:N", "id,n\n1,60\n2,\"40\"\n3,1\n"),
    ];
    for (options, input) in inputs {
        let run = Simulation::new(&format!("10/s --quota 100points/s {options}"));
        assert!(run.input(0, input).run().times().ends_with(&[0, 100, 1010]), "{options}");
    }
}

#[test]
fn a_bad_cost_ends_a_stream_after_all_before_it_or_is_dropped() {
    for bad in ["many", "-1", "NaN", "inf", "1,200", "", "501", "1e30", "99999999999999999999999"] {
        let input = format!("a 1\nb 1\na 1\nb {bad}\na 1\n");
        for options in ["", "--key field:1", "--queue 10"] {
            let options = format!("10/s --quota 500tokens/h --cost field:2 --dropped d {options}");
            let run = Simulation::new(&options).input(0, input.clone()).run();
            assert_eq!((run.exit, run.output()), (Some(Exit::Error), input[..12].into()), "{bad}");
            assert_eq!(run.dropped.text(), input[12..]);
            assert!(run.stderr.text().contains("cannot be sent"), "{}", run.stderr.text());
        }
        let run = Simulation::new("10/s --quota 500tokens/h --cost field:2 --drop");
        let run = run.input(0, input).run();
        assert_eq!((run.exit, run.dropped.text()), (Some(Exit::Done), format!("b {bad}\n")));
    }
}

#[test]
fn a_bad_cost_fails_alone_as_a_job_and_holds_up_no_other() {
    for options in ["", "-n 3", "--key field:1", "--keep-order -j2", "--drop --burst 9"] {
        let run = Simulation::new(&format!("10tokens/s --cost field:2 {options} -- job"));
        let run = run.input(0, "a x\na 1\na 864001\na 2\na\na 3\n").run();
        let ran: Vec<_> = run.starts().iter().flat_map(|it| it.arguments.clone()).collect();
        assert_eq!(ran, ["a 1", "a 2", "a 3"], "{options}");
        assert_eq!(run.failed.text(), "a x\na 864001\na\n");
        assert!(run.exit == Some(Exit::JobFailed) && run.now() < ms(1000), "{options}");
    }
}

#[test]
fn a_batch_is_one_call_and_takes_fewer_records_than_outgrow_a_quota() {
    let run = Simulation::new("10/s --quota 100tokens/s --cost field:1 -n 6 -- job");
    let run = run.input(0, "10\n".repeat(16)).run();
    let batches: Vec<_> = run.starts().iter().map(|it| (it.at, it.arguments.len())).collect();
    assert_eq!(batches, [(ms(0), 6), (ms(100), 4), (ms(1010), 6)]);
}

#[test]
fn a_retry_is_charged_for_its_whole_batch_again() {
    let run = Simulation::new("10tokens/s --cost field:1 -n 2 --retries 1 --backoff 0 -- job");
    let run = run.command(|start| Behaviour::new(millis(1), start.retries > 0 || start.number > 1));
    assert_eq!(run.input(0, "3\n7\n1\n").run().times(), [0, 1000, 2000]);
}

#[test]
fn tokens_and_a_cost_come_together() {
    for limit in ["5tokens/s", "5/s --quota 9points/day@UTC", "5/s --key host --total 9tokens/s"] {
        assert!(refusal(limit).contains("needs --cost"));
        assert!(task(&format!("{limit} --cost field:1")).is_ok());
    }
    assert!(refusal("5/s --cost field:1").contains("needs a limit in tokens"));
    assert!(refusal("5/s --quota 30ktokens/min").contains("30000tokens/min"));
    assert!(refusal("5tokens/s --cost field:1 --burst 5kB").contains("counts tokens"));
    assert!(refusal("take a 5/s --quota 9tokens/s").contains("needs --cost"));
    assert!(refusal("take a 5/s --quota 9tokens/s --cost 10").contains("more tokens"));
}

#[test]
fn an_exact_key_wins_and_then_the_first_pattern() {
    let (_file, limits) = limits_file("a*z 2/s\n*b* 4/s\nabz 5/s\n'x y' unlimited\n");
    let keys = ["az", "abbz", "b", "abz", "x y", "a", ""];
    let input: String = keys.iter().map(|key| format!("{key},\n").repeat(2)).collect();
    let run = Simulation::new(&format!("10/s --key field:1 --delimiter , {limits}"));
    let run = run.input(0, input).run();
    let gaps = keys.map(|key| run.times_of(&format!("{key},"))[1]);
    assert_eq!(gaps, [500, 500, 250, 200, 0, 100, 100]);
}

#[test]
fn what_a_line_does_not_give_comes_from_the_command_line() {
    let (_file, limits) = limits_file("a --quota 3/s\nb 20/s\nc --burst=1\n");
    let options = format!("10/s --burst 2 --quota 2/s --quota 4/min --key field:1 {limits}");
    let run = Simulation::new(&options).input(0, "a\nb\nc\n".repeat(5)).until(ms(9000));
    let times = ["a", "b", "c"].map(|key| run.times_of(key));
    assert_eq!(times, [[0, 0, 100, 1010], [0, 0, 1010, 1010], [0, 100, 1010, 1110]]);
}

#[test]
fn an_override_caps_a_named_key_and_never_raises_it() {
    let (_file, limits) = limits_file("slow 1/s\nfast 100/s\n");
    let run = Simulation::new(&format!("2/s --key field:1 {limits}")).set(0, "10/s");
    let run = run.input(0, "slow\nfast\nother\n".repeat(2)).run();
    assert_eq!(["slow", "fast", "other"].map(|key| run.times_of(key)[1]), [1000, 100, 100]);
}

#[test]
fn a_limits_file_is_read_as_people_save_it() {
    let clean = "# hosts\n\nA.test.\t2/S  # slow\n*.B.test 4/s --burst 1";
    let utf16 = "\u{feff}".to_owned() + clean;
    let saved = [
        clean.into(),
        format!("\u{feff}{}\r\n", clean.replace('\n', "\r\n")).into_bytes(),
        clean.replace('\n', "\r").into_bytes(),
        utf16.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>(),
    ];
    for contents in saved {
        let (_file, limits) = limits_file(contents);
        let run = Simulation::new(&format!("10/s --key host {limits}"));
        let run = run.input(0, "http://a.test/\nhttp://x.b.TEST/\n".repeat(2)).run();
        assert_eq!(run.times(), [0, 0, 250, 500]);
    }
}

#[test]
fn a_bad_line_is_named_by_its_number() {
    let lines: [(&[u8], &str); 13] = [
        (b"b", "gives no limit"),
        (b"b,5/s", "with blanks between"),
        (b"b 5M", "ambiguous"),
        (b"b 5/s 6/s", "quote a key"),
        (b"b --quota", "value is missing"),
        (b"b --total 5/s", "after the key"),
        (b"b 5kB/s", "must count records"),
        (b"b --jobs-per-key 0", "from 1"),
        (b"b --jobs-per-key 1", "needs a command"),
        (b"O'Neil 5/s", "quote is left open"),
        (b"A 5/s", "earlier line"),
        (b"https://b/ 5/s", "no scheme"),
        (b"caf\xe9 5/s", "not UTF-8"),
    ];
    for (line, cause) in lines {
        let (_file, limits) = limits_file([b"a 1/s\r\n\r\n", line].concat());
        let message = refusal(&format!("10/s --key host {limits}"));
        assert!(message.contains("line 3") && message.contains(cause), "{message}");
    }
}

#[test]
fn a_key_has_only_so_many_jobs_and_the_rest_hold_no_slot() {
    let run = Simulation::new("unlimited --key field:1 --jobs-per-key 2 -j4 -- job");
    let length = |record: &str| millis(if record == "hung" { 5000 } else { 10 });
    let run = run.command(move |start| Behaviour::new(length(start.record()), true));
    let run = run.input(0, "hung\n".repeat(3) + &"quick\n".repeat(6)).run();
    assert_eq!(run.times_of("hung"), [0, 0, 5000]);
    assert_eq!(run.times_of("quick"), [0, 0, 10, 10, 20, 20]);
}

#[test]
fn one_job_for_a_key_is_strictly_in_order_with_its_retries_and_earns_nothing() {
    let run = Simulation::new("10/s --key field:1 --jobs-per-key 1 -j4 --retries 1 -- job");
    let run = run.command(|start| match (start.number, start.retries) {
        (1, tries) => Behaviour::new(millis(250), tries > 0),
        _ => Behaviour::new(millis(1), true),
    });
    let sent = run.input(0, "a 1\na 2\na 3\n").run().sent();
    let expected = [(0, "a 1"), (650, "a 1"), (900, "a 2"), (1000, "a 3")];
    assert_eq!(sent, expected.map(|(at, record)| (ms(at), record.to_owned())));
}

#[test]
fn a_batch_costs_no_more_than_one_record_may() {
    let run = Simulation::new("1tokens/s --cost field:1 -n 3 -- job").input(0, "80000\n".repeat(3));
    assert_eq!(run.until(ms(1000)).starts()[0].arguments, ["80000"]);
}

#[test]
fn a_stop_counts_the_tokens_that_it_leaves() {
    let run = Simulation::new("1tokens/s --cost field:1 --for 1").input(0, "10\n".repeat(4)).run();
    assert!(run.stderr.text().contains("3 lines (30 tokens)"), "{}", run.stderr.text());
}

#[test]
fn a_pause_keeps_what_matches_pass_and_goes_on_dropping_the_rest() {
    let run = Simulation::new("5/s --drop --pass keep").set(0, "--pause --for 1s");
    let run = run.input(0, "a\nkeep\nb\n").input(500, "c\n").until(ms(600));
    assert_eq!((run.output(), run.dropped.text()), (String::new(), "a\nb\nc\n".into()));
    assert_eq!(run.run().sent(), [(ms(1000), "keep\n".into())]);
}
