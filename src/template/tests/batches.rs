use super::support::*;
use crate::record::{Format, Key};
use crate::template::Numbered;

#[test]
fn an_argument_with_a_record_in_it_is_repeated() {
    let batch = |command| lines().batched().batch(command, &["a", "b"]);
    assert_eq!(batch("x -v"), ["-v", "a", "b"]);
    assert_eq!(batch("x dir/{} end-{#}"), ["dir/a", "dir/b", "end-7"]);
    assert_eq!(batch("x {#}:{}"), ["7:a", "8:b"]);
    assert_eq!(csv("a,b").batched().batch("x {b}", &["1,2", "3,4"]), ["2", "4"]);
}

#[test]
fn json_is_an_array_even_for_one_record() {
    assert_eq!(lines().batched().fill("x {:json}", "a"), [r#"["a"]"#]);
    let filled = csv("a").batched().batch(r#"x '{"rows":{:json},"all":{a:json}}'"#, &["1", "2"]);
    assert_eq!(filled, [r#"{"rows":[{"a":"1"},{"a":"2"}],"all":["1","2"]}"#]);
    assert_eq!(jsonl().batched().batch("x {:json}", &["{\"a\":1}", " 2 "]), [r#"[{"a":1},2]"#]);
}

#[test]
fn the_key_is_given_once() {
    let mut setup = csv("id,team").batched();
    setup.options.key = Some(Key::ColumnName("Team".into()));
    let filled = setup.batch(r#"x http://h/{team} '{"t":"{2}","ids":{id:json}}'"#, &["1,a", "2,a"]);
    assert_eq!(filled, ["http://h/a", r#"{"t":"a","ids":["1","2"]}"#]);
}

#[test]
fn a_body_or_script_is_never_repeated() {
    csv("id").batched().assert_refused(r#"x '{"ids":[{id}]}'"#, "{id:json}");
    lines().batched().assert_refused("sh -c 'rm {:sh}'", "\"$@\"");
}

#[test]
fn stdin_has_all_the_records() {
    let stdin = |setup: Setup| {
        setup.batched().stdin().invocation("x", &["1", "2"]).unwrap().stdin.map(|it| it.concat())
    };
    assert_eq!(stdin(lines()).unwrap(), b"1\n2\n");
    assert_eq!(stdin(csv("a")).unwrap(), b"a\n1\n2\n");
    assert_eq!(stdin(of(Format::NulEnded)).unwrap(), b"1\x002\0");
    assert_eq!(stdin(of(Format::Chunks)).unwrap(), b"12");
}

#[test]
fn a_record_is_checked_and_measured_before_it_joins() {
    let room = |command, text: &str| {
        let template = lines().batched().template(command).unwrap();
        template.room_for(Numbered { number: 1, text: text.as_bytes() }).ok()
    };
    assert_eq!(room("x -v", "abc"), Some(4 + size_of::<usize>()));
    assert_eq!(room("x body={:json}", "a\"c"), Some(r#"["a\"c"]"#.len()));
    assert_eq!(room("x", "-f"), None);
}
