use proptest::prelude::*;

use super::*;
use crate::record::{Content, Following, Framing};
use crate::simulation::seeded;

type Table = Vec<Vec<String>>;

/// The rows that were accepted, and the message that stopped the rest. The reader is shown `step`
/// more lines whenever it asks for more.
fn read_in_steps(files: &[&[u8]], separator: Option<u8>, step: usize) -> (Table, Option<String>) {
    let (mut csv, mut rows) = (Csv::new(separator, Some(Vec::new())), Vec::new());
    for (number, file) in files.iter().enumerate() {
        csv.start_file(format!("{}.csv", number + 1));
        let (mut start, mut end) = (0, 0);
        while start < file.len() {
            let following = if end == file.len() { Following::FileEnd } else { Following::More };
            let piece = match csv.next(&file[start..end], following) {
                Err(error) => return (rows, Some(error.to_string())),
                Ok(Some(piece)) => piece,
                Ok(None) => {
                    let lines = file[end..].split_inclusive(|&byte| byte == b'\n');
                    end += lines.take(step).map(<[u8]>::len).sum::<usize>();
                    continue;
                }
            };
            let bytes = &file[start..start + piece.lines.bytes as usize];
            let lines: Vec<_> = bytes.split_inclusive(|&byte| byte == b'\n').collect();
            assert_eq!(lines.len() as u64, piece.lines.records);
            let found = match piece.content {
                Content::Records => lines,
                Content::Group => vec![bytes],
                Content::Header | Content::Surplus | Content::EmptyRows => vec![],
            };
            for row in found {
                let fields =
                    csv.header.as_ref().unwrap().dialect().fields(Framing::LINES.text(row));
                rows.push(fields.map(|field| String::from_utf8(field.into()).unwrap()).collect());
            }
            start += piece.lines.bytes as usize;
        }
    }
    (rows, None)
}

#[track_caller]
fn assert_rows(files: &[&[u8]], expected: &[&[&str]]) {
    for step in [1, 2, usize::MAX] {
        let (rows, fault) = read_in_steps(files, None, step);
        assert_eq!(fault, None);
        assert_eq!(rows, expected);
    }
}

#[track_caller]
fn assert_stops(files: &[&[u8]], sound_rows: usize, parts: &[&str]) {
    let (rows, fault) = read_in_steps(files, None, usize::MAX);
    let fault = fault.expect("it was accepted");
    assert!(parts.iter().all(|part| fault.contains(part)), "{fault}");
    assert_eq!(rows.len(), sound_rows);
}

#[test]
fn files_as_people_save_them_give_the_same_rows() {
    let files: [&[u8]; 12] = [
        b"sep=;\r\nid;name,,\n1;Doe, Jo\n2;\"two\nlines\"",
        b"id|name\n1|Doe, Jo\n2|\"two\nlines\"",
        b"id,name,\n1,\"Doe, Jo\"\n2,\"two\nlines\"",
        b"\"id\", \"name\"\n1, \"Doe, Jo\"\n2,  \"two\nlines\"\n",
        b"id,name\n1,\"Doe, Jo\"\n2,\"two\nlines\"\n",
        b"id;name\n1;Doe, Jo\n2;\"two\nlines\"",
        b"id\tname\n1\tDoe, Jo\n2\t\"two\nlines\"\n",
        b"\xef\xbb\xbf\"id\",\"name\"\r\n\"1\",\"Doe, Jo\"\r\n\"2\",\"two\nlines\"\r\n",
        b"id,name\r\n1,\"Doe, Jo\"\r\n2,\"two\r\nlines\"\r\n\r\n",
        b"\n,\nid,name\n \n1,\"Doe, Jo\"\n,\n\"\",\"\"\n,,,\n2,\"two\nlines\"\n\n",
        b"id;name, full\n1;Doe, Jo\n2;\"two\nlines\"\n",
        b"id,name\n1,\"Doe, Jo\"\n\xef\xbb\xbfid,name\n2,\"two\nlines\"\n",
    ];
    for file in files {
        assert_rows(&[file], &[&["1", "Doe, Jo"], &["2", "two\nlines"]]);
    }
}

#[test]
fn quotes_are_data_when_doubled_or_in_the_middle_of_a_field() {
    assert_rows(&[b"a,b\n5\" disk,\"\"\"\"\n,\"\"\"\"\n"], &[&["5\" disk", "\""], &["", "\""]]);
}

#[test]
fn between_tabs_quotes_count_only_around_a_whole_field_with_no_tab() {
    let file =
        b"id\tt\n1\t\"Quiet night\n2\t\"Hi\" there\n3\tPipe 12\"\n\"4\"\t\"a \"\"b\"\"\"\n5\t\"End";
    let texts = ["\"Quiet night", "\"Hi\" there", "Pipe 12\"", "a \"b\"", "\"End"];
    assert_rows(
        &[file],
        &[&["1", texts[0]], &["2", texts[1]], &["3", texts[2]], &["4", texts[3]], &["5", texts[4]]],
    );
}

#[test]
fn spaces_after_a_separator_are_data_unless_the_header_has_them_too() {
    assert_rows(&[b"a,b\n1, x\n"], &[&["1", " x"]]);
    assert_rows(&[b"a, b\n1, x\n2, \" y\"\n3, \n"], &[&["1", "x"], &["2", " y"], &["3", ""]]);
}

#[test]
fn a_single_column_may_hold_its_own_name() {
    assert_rows(&[b"word\nword\n\"a,b\"\n"], &[&["word"], &["a,b"]]);
}

#[test]
fn each_file_has_its_header() {
    assert_rows(&[b"a,b\n1,2", b"", b"A ,b\r\n3,4\r\n"], &[&["1", "2"], &["3", "4"]]);
    assert_stops(&[b"a,b\n1,2\n", b"b,a\n3,4\n"], 1, &["line 1 of 2.csv", "one at a time"]);
    assert_stops(&[b"a,b\n1,2\n", b"a;b\n3;4\n"], 1, &["line 1 of 2.csv", "`a;b` after `a,b`"]);
    assert_stops(&[b"a,b\n1,2\n", b"3,4\n5,6\n"], 1, &["line 1 of 2.csv"]);
}

#[test]
fn a_title_is_named_before_any_row_is_used() {
    let files: [&[u8]; 5] = [
        b"Users\nid,name\n1,a\n",
        b"Users\n\nid;name\n1;a\n",
        b"Users\nAs of March\nid,name\n1,a\n",
        b"Users,,\nAs of March,,\nid,name,mail\n1,a,b\n",
        b"Users, March\nid,name,mail\n1,a,b\n",
    ];
    for file in files {
        assert_stops(&[file], 0, &["line 1 of 1.csv", "title", "delete"]);
    }
}

#[test]
fn a_first_row_that_is_plainly_data_is_no_header() {
    for file in ["1,-2.5\n3,4\n", "7\n8\n", "1,ann@x.test\n", "https://x.test/\n"] {
        assert_stops(&[file.as_bytes()], 0, &["line 1 of 1.csv", "add a line"]);
    }
    assert_rows(&[b"@id,2024,inf\n1,2,3\n"], &[&["1", "2", "3"]]);
}

#[test]
fn a_row_that_could_be_misread_stops_the_input_at_its_line() {
    assert_stops(&[b"a,b\n\"1\n\",2\n3,4,5\n6,7\n"], 1, &["line 4 of", "3 fields", "put quotes"]);
    assert_stops(&[b"a,b\n1,2\n3\n"], 1, &["line 3 of", "1 field,", "add a `,`"]);
    assert_stops(&[b"a,b\n1,2\n3,\"x\n4,y\n"], 1, &["line 3 of", "never closed"]);
    assert_stops(&[b"a,b\n1,2\n3,\"x\n4,\"y\"\n"], 1, &["line 3 of", "not closed"]);
    assert_stops(&[b"a,b\n1,2\n3,4\n5,Jos\xe9\n6,7\n"], 2, &["line 4 of", "not UTF-8", "iconv"]);
    assert_stops(&[b"a\0,\0b\0\n\0"], 0, &["line 1 of", "UTF-16"]);
    assert_stops(&[b"PK\x03\x04\x14\0"], 0, &["workbook"]);
}

#[test]
fn a_quote_left_open_in_an_endless_stream_is_refused() {
    let mut csv = Csv::new(None, None);
    csv.next(b"a,b\n", Following::More).unwrap();
    let lines = [&b"1,\"\n"[..], &[b'x'; 1 << 24], b"\n"].concat();
    assert!(csv.next(&lines, Following::More).unwrap_err().to_string().contains("16 MiB"));
}

#[test]
fn a_column_is_found_by_name_and_then_by_number() {
    let header = Header::new(" É-mail ,id,ID,1,x,x\n".as_bytes(), b',', "line 1 of a.csv".into());
    let found =
        ["é-MAIL", " id", "ID", "1", "2", "7", "0", ""].map(|name| header.find(name).unwrap());
    assert_eq!(found, [Some(0), Some(1), Some(2), Some(3), Some(1), None, None, None]);
    assert!(header.find("x").unwrap_err().to_string().contains("columns 5 and 6"));
    assert!(
        header.column("mail").unwrap_err().to_string().contains(r#""É-mail", "id", "ID", "1""#)
    );
}

proptest! {
    #![proptest_config(seeded(1000))]

    #[test]
    fn any_table_is_read_back(
        values in prop::collection::vec(prop::array::uniform2("[a\",;\t\r\n é]{0,6}|x{60,70}\""), 0..8),
        separator in prop::sample::select(vec![",", ";", "\t"]),
        quotes_all: bool,
        step in 1..9usize,
    ) {
        // Between tabs, no field holds one.
        let fitted = |value: String| if separator == "\t" { value.replace('\t', " ") } else { value };
        let rows: Table = values.into_iter().map(|[a, b]| vec![fitted(a), "7".into(), fitted(b)]).collect();
        let written = |value: &String| {
            let needs_quotes = quotes_all || value.contains(separator) || value.contains(['"', '\r', '\n']);
            if needs_quotes { format!("\"{}\"", value.replace('"', "\"\"")) } else { value.clone() }
        };
        let header = vec!["x".to_owned(), "y".into(), "z".into()];
        let lines = std::iter::once(&header).chain(&rows);
        let file: String = lines.map(|row| row.iter().map(written).collect::<Vec<_>>().join(separator) + "\n").collect();
        prop_assert_eq!(read_in_steps(&[file.as_bytes()], None, step), (rows, None));
    }

    #[test]
    fn whatever_is_accepted_has_the_header_s_width(body in "[a\",\r\n]{0,30}", step in 1..4usize) {
        let file = format!("x,y\n{body}");
        let (rows, fault) = read_in_steps(&[file.as_bytes()], Some(b','), step);
        prop_assert!(rows.iter().all(|row| row.len() == 2));
        prop_assert_eq!((rows, fault), read_in_steps(&[file.as_bytes()], Some(b','), usize::MAX));
    }
}
