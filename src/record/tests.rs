use proptest::prelude::*;

use super::*;
use crate::limit::{Allowance, Items};
use crate::simulation::{pace, seeded};
use crate::units::{Cost, Unit};

#[track_caller]
fn assert_keys(options: &str, table: &[(&[u8], Option<&[u8]>)]) {
    let pace = pace(&format!("1/s --key {options}"));
    let mut key = pace.schedule.key.unwrap();
    for &(record, expected) in table {
        let found = key.of(Records::new(record, 1, pace.input.source.framing));
        assert_eq!(found.as_deref(), expected, "{}", record.escape_ascii());
    }
}

#[test]
fn field_keys() {
    assert_keys(
        "field:1",
        &[
            (b"a b\n", Some(b"a")),
            (b"\xef\xbb\xbfa\r\n", Some(b"a")),
            (b" \t\xff", Some(b"\xff")),
            (b"\n", None),
        ],
    );
    assert_keys(
        "field:2",
        &[(b"  a \t b c\n", Some(b"b")), (b"a b\r\n", Some(b"b")), (b"a \n", None)],
    );
    assert_keys(
        "field:3 --delimiter ,",
        &[(b"a,,c d,e\n", Some(b"c d")), (b"a,b,\r\n", None), (b"a,b\n", None)],
    );
    assert_keys("field:2 --delimiter ¦ -0", &[("a¦b\r\n\0".as_bytes(), Some(b"b"))]);
}

#[test]
fn csv_keys() {
    let header = Header::new(b"Name,Org,site\n", b',', "line 1".into());
    let key_of = |mut key: Key, row: &str| {
        key.bind(&header).unwrap();
        key.find(row.as_bytes()).map(|key| String::from_utf8(key.into()).unwrap())
    };
    for name in ["2", "org"] {
        for row in [r#""Doe, Jo",acme,"#, r#""a"",""b","acme",x"#, "\"two\nlines\",acme,x"] {
            assert_eq!(key_of(Key::ColumnName(name.into()), row).unwrap(), "acme");
        }
        assert_eq!(key_of(Key::ColumnName(name.into()), r#"a,"",b"#), None);
    }
    assert_eq!(key_of(Key::Host, "http://a.example,jo@b.example,").unwrap(), "a.example");
}

#[test]
fn regex_keys() {
    assert_keys(
        r"'regex:user=(\w+)'",
        &[
            (b"x user=al y\n", Some(b"al")),
            ("user=josé\n".as_bytes(), Some("josé".as_bytes())),
            (b"x\n", None),
        ],
    );
    assert_keys(r"'regex:\S+$'", &[(b"x a\xffb\r\n", Some(b"a\xffb"))]);
    assert_keys("'regex:a=(.)|b=(.)'", &[(b"b=2\n", Some(b"2"))]);
}

#[test]
fn json_keys() {
    let seven = Some(&b"7"[..]);
    assert_keys(
        "json:user.id",
        &[
            (br#"{"id":1,"user":{"name":"x","id":7}}"#, seven),
            (b"\xef\xbb\xbf{\"user\": {\"id\": \"7\"}}\r\n", seven),
            (br#"{"us\u0065r":{"id":"\u0037"}}"#, seven),
            (br#"{"user.id":7}"#, seven),
            (br#"{"user":"anon","user.id":7}"#, seven),
            (br#"{"user.id":7,"user":null}"#, seven),
            (br#"{"user":-1.5,"user":true,"user":3,"user":[],"user.id":7}"#, seven),
            (b"{\"text\":\"\xff\",\"user\":{\"id\":7}}", seven),
            (br#"{"user":{"id":null}}"#, None),
            (br#"{"user":"id"}"#, None),
            (br#"{"user":{"id":7}"#, None),
            (b"plain text", None),
        ],
    );
    assert_keys("json:.tags.1", &[(br#"{"tags":[6,7,8]}"#, seven), (br#"{"tags":[6]}"#, None)]);
}

#[test]
fn host_keys() {
    let host = Some(&b"example.com"[..]);
    assert_keys(
        "host",
        &[
            (b"https://example.com\r\n", host),
            (b"at 12:00 GET \"HTTP://user:p@ss@Example.COM.:8080/a?b=http://other\"", host),
            (b"(see ftp://example.com), then", host),
            (b"http://example.com?mail=a@b", host),
            (b"http://[::1]:80/", Some(b"[::1]")),
            (b"file:///etc/passwd", None),
            (b"example.com/page", None),
        ],
    );
}

#[test]
fn terminators_are_counted_at_any_length_and_density() {
    for length in [0, 1, 16_383, 16_384, 16_385, 100_000] {
        for every in [1, 2, 128, 1001] {
            let bytes: Vec<u8> = (0..length).map(|at| u8::from(at % every > 0)).collect();
            assert_eq!(count(0, &bytes), u64::div_ceil(length, every), "{length}, {every}");
        }
    }
}

proptest! {
    #![proptest_config(seeded(2000))]

    #[test]
    fn a_slice_is_cut_as_if_record_by_record(
        lengths in prop::collection::vec(prop_oneof![0..5usize, 0..700usize], 1..40),
        framing in prop_oneof![Just(Framing::LINES), (1..300usize).prop_map(Framing::Chunk)],
        (in_bytes, fits, burst) in (any::<bool>(), prop_oneof![0..40u64, 0..5000u64], 1..200u64),
        (records, bytes) in (0..60u64, 0..9000usize),
    ) {
        let input = lengths.iter().map(|&length| "x".repeat(length)).collect::<Vec<_>>().join("\n");
        let slice = Records::counted(input.as_bytes(), framing);
        let unit = if in_bytes { Unit::Bytes } else { Unit::Records };
        let allowance = Allowance { unit, fits, empty_until: fits.checked_sub(burst), ceiling: cost_of(records, bytes) };
        let mut expected = Cost::ZERO;
        for record in slice.records() {
            if !allowance.after(expected).admits(record.cost) {
                break;
            }
            expected += record.cost;
        }
        prop_assert_eq!(slice.fit(&allowance), expected);
    }

    #[test]
    fn no_record_upsets_a_key(record in prop_oneof![r#"[\[\]{}":,a0-9. \\u@/é-]{0,40}"#.prop_map(String::into_bytes), any::<Vec<u8>>()]) {
        for (mut key, start) in [(Key::Json("a.0".into()), &b"{\"a\":["[..]), (Key::Host, b"x://")] {
            let record = [start, &record].concat();
            let found = key.of(Records::new(&record, 1, Framing::LINES));
            prop_assert!(found.is_none_or(|key| !key.is_empty()));
        }
    }
}

fn any_json() -> impl Strategy<Value = serde_json::Value> {
    use serde_json::Value;
    let text = "[ab\"\\\\{}\\[\\],: \né]{0,40}";
    let plain = prop_oneof![
        any::<i32>().prop_map(Value::from),
        any::<bool>().prop_map(Value::from),
        text.prop_map(Value::from)
    ];
    plain.prop_recursive(3, 30, 4, |inner| {
        prop_oneof![
            prop::collection::vec(inner.clone(), 0..3).prop_map(Value::from),
            prop::collection::vec(("[ab\"]", inner), 0..4).prop_map(Value::from_iter),
        ]
    })
}

proptest! {
    #![proptest_config(seeded(3000))]

    #[test]
    fn a_json_value_is_the_one_that_a_full_parser_finds(
        value in any_json(),
        names in prop::collection::vec("[ab\"01]", 1..3),
        is_spaced: bool,
    ) {
        let line = if is_spaced { format!("{value:#}") } else { value.to_string() };
        let (path, pointer) = (names.join("."), format!("/{}", names.join("/")));
        let found = json::value_at(line.as_bytes(), &path).map(|it| serde_json::from_str(it).unwrap());
        prop_assert_eq!(found, value.pointer(&pointer).cloned());
        for cut in 0..line.len() {
            prop_assert_eq!(json::value_at(&line.as_bytes()[..cut], &path), None);
        }
    }
}
