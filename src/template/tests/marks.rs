use crate::template::Mark;

fn render(template: Option<&str>, count: u64, key: Option<&[u8]>) -> String {
    let mark = Mark::new(template.map(str::as_bytes), "line").unwrap();
    String::from_utf8(mark.render(count, key)).unwrap()
}

#[test]
fn the_default_mark_has_the_count_and_any_key() {
    assert_eq!(render(None, 412, None), "[dripfeed: dropped 412 lines]");
    assert_eq!(render(None, 1, Some(b"web1")), "[dripfeed: dropped 1 line from web1]");
}

#[test]
fn a_json_template_gives_json_for_any_key() {
    let template = Some(r#"{"n":{count},"key":{key},"text":"{count} of {key}"}"#);
    assert_eq!(render(template, 3, None), r#"{"n":3,"key":null,"text":"3 of "}"#);
    assert_eq!(render(template, 3, Some(b"7")), r#"{"n":3,"key":"7","text":"3 of 7"}"#);
    assert_eq!(
        render(template, 3, Some(b"\"\n\xff")),
        r#"{"n":3,"key":"\"\n�","text":"3 of \"\n�"}"#
    );
}

#[test]
fn a_key_cannot_add_a_line() {
    for template in [None, Some("-- {key} --"), Some("{key:sh}"), Some("{key:url}")] {
        assert!(!render(template, 2, Some(b"a\nb\0")).contains(['\n', '\0']));
    }
}

#[test]
fn a_template_that_is_not_one_line_of_known_names_is_refused() {
    for (template, part) in [("{cnt}", "{count} and {key}"), ("a\nb", "one line"), ("", "default")]
    {
        let why = Mark::new(Some(template.as_bytes()), "line").unwrap_err().to_string();
        assert!(why.contains(part), "{why}");
    }
}
