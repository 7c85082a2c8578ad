use percent_encoding::percent_decode_str;
use proptest::prelude::*;
use serde_json::json;

use super::support::*;
use crate::simulation::{fuzzed, seeded};
use crate::template::{Channel, Mark, Numbered};

/// Pieces of words that bring out every branch of the parser.
const PIECES: &[&str] = &[
    "{", "}", "{}", "{v}", "{v", "{#}", "{/.}", "{:json}", ":url}", ":sh}", ":json}", ":raw}", ":",
    "{key}", "{count}", "%", "$", "\"", "'", "\\", "[", "]", "{\"a\":", ",", "=", "http://", "/",
    "@", "?", " ", "-", ".", "1", "é", "\n", "-d",
];

fn any_word() -> impl Strategy<Value = String> {
    prop::collection::vec(prop::sample::select(PIECES), 0..8).prop_map(|pieces| pieces.concat())
}

fn any_value() -> impl Strategy<Value = String> {
    prop_oneof![r#"[-"'&/?#%+=\\$`;*~!{}\[\], \t\r\n.a1é日🙂]{0,12}"#, "[^\0]{0,12}"]
}

proptest! {
    #![proptest_config(seeded(1000))]

    #[test]
    fn any_value_comes_back_from_a_url_a_json_body_and_a_shell_word(value in any_value()) {
        let row = format!("1,\"{}\"", value.replace('"', "\"\""));
        let line = json!({"id": "1", "v": value}).to_string();
        for (setup, record) in [(csv("id,v"), row), (jsonl(), line)] {
            let command = r#"x http://h/_{v}?q={v} '{"a":"{v}","b":{v:json},"c":{:json}}' {v:sh}"#;
            let [url, body, word] = setup.fill(command, &record).try_into().unwrap();
            let components: Vec<_> = url["http://h/".len()..].split(['/', '?', '=', '&', '#', '+', ' ']).collect();
            let decoded: Vec<_> = components.iter().map(|part| percent_decode_str(part).decode_utf8().unwrap()).collect();
            prop_assert_eq!(decoded, [&format!("_{value}"), "q", &value]);
            let body: serde_json::Value = serde_json::from_str(&body).unwrap();
            prop_assert_eq!(body, json!({"a": value, "b": value, "c": {"id": "1", "v": value}}));
            prop_assert_eq!(shlex::split(&format!("x {word} y")).unwrap(), ["x", &value, "y"]);
        }
    }
}

proptest! {
    #![proptest_config(fuzzed(5000))]

    #[test]
    fn whatever_is_typed_is_refused_or_sound(
        program in prop::sample::select(vec!["x", "x --", "ssh h", "sh -c", "sh -c : _", "perl -e", "curl -d", "curl -F", "curl", "env"]),
        words in prop::collection::vec(any_word(), 1..4),
        (format, is_batched) in (0..3usize, any::<bool>()),
        channel in proptest::sample::select(&[Channel::Arguments, Channel::Stdin, Channel::Worker][..]),
        value in any_value(),
    ) {
        let row = format!("\"{}\"", value.replace('"', "\"\""));
        let choices = [(lines(), value.clone()), (csv("v"), row), (jsonl(), json!({"v": value}).to_string())];
        let (mut setup, text) = choices[format].clone();
        (setup.options.is_batched, setup.options.channel) = (is_batched, channel);
        let command: Vec<String> = program.split(' ').map(String::from).chain(words.clone()).collect();
        if let Ok(template) = setup.template_of(command.clone()) {
            let record = Numbered { number: 1, text: text.as_bytes() };
            let filled = template.fill(&[record]);
            prop_assert_eq!(filled.as_ref().err().cloned(), template.room_for(record).err());
            if let Ok(job) = filled {
                // One record never splits an argument, and never touches one that has no braces.
                prop_assert!((command.len()..=command.len() + 1).contains(&job.arguments.len()));
                for (typed, argument) in command.iter().zip(&job.arguments) {
                    let has_braces = typed.contains('{');
 prop_assert!(has_braces || typed.as_bytes() == argument.as_bytes());
                }
                prop_assert_eq!(job.describe().lines().count(), 1);
                prop_assert!(!is_batched || template.fill(&[record, record]).is_ok());
            }
        }
        if let Ok(mark) = Mark::new(Some(words[0].as_bytes()), "line") && !words[0].contains(":raw") {
            prop_assert!(!mark.render(2, Some(value.as_bytes())).contains(&b'\n'));
        }
    }
}
